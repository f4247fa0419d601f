"""After any sequence of changes, pages, counts and summaries agree with a reference implementation."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import product
from unittest.mock import patch

from archive_helpers import build_verdict, create_archive, store_story
from hypothesis import given, settings
from hypothesis import strategies as st

from newscat.storage import assignments, counters, search, writing

LABELS = [
    "business",
    "business/autos",
    "science/space",
    "science/space|business/autos",
    "misc/crime",
    "unplaced",
]
FILTERS = ["business", "business/autos", "science", "science/space", "misc", "unplaced"]
DATES = [
    "2024-12-31T23:59:59Z",
    "2025-01-01T00:00:00Z",
    "2025-01-01T10:00:00Z",
    "2025-02-02T00:00:00Z",
    "1969-07-20T20:17:00Z",
]
TITLES = ["red fox runs", "red hen sits", "blue fox sits", "C++ and 北京", "fox"]


@dataclass
class ReferenceStory:
    title: str
    label: str
    confidence: float
    feed: int | None
    published: str
    corrected: str | None = None

    def get_categories(self):
        paths = (self.corrected or self.label).split("|")
        return {*paths, *(path.split("/")[0] for path in paths)}

    def get_confidence(self):
        return 1 if self.corrected else 0.3 if self.label == "unplaced" else self.confidence


stories = st.builds(
    ReferenceStory,
    *map(st.sampled_from, (TITLES, LABELS, [0.6, 0.9], [None, 1, 2, 3], DATES)),
    corrected=st.none(),
)
steps = st.tuples(
    st.sampled_from(["add"] * 5 + ["edit", "delete", "correct", "uncorrect", "rescore"]),
    st.integers(0, 50),
    stories,
)
searches = st.fixed_dictionaries(
    {
        "query": st.sampled_from(["", "", "", "fox", "red -hen", "-fox", "北京"]),
        "order": st.sampled_from(["newest", "oldest", "added"]),
        "category": st.lists(st.sampled_from(FILTERS), max_size=2),
    },
    optional={
        "exclude": st.lists(st.sampled_from(FILTERS), max_size=2),
        "feed": st.sampled_from([1, 2]),
        "since": st.sampled_from(DATES),
        "min_confidence": st.just(0.9),
    },
)


def apply_change(archive, reference, action, target_index, story):
    target = sorted(reference)[target_index % len(reference)] if reference and action != "add" else None
    if target is None or action == "edit":
        fields = {"feed_id": story.feed, "published": story.published, "id": target}
        story.corrected = reference[target].corrected if target else None
        reference[store_story(archive, story.title, story.label, story.confidence, **fields)] = story
        return
    with archive.database.write_transaction() as connection:
        if action == "delete":
            writing.delete_stories(connection, [target])
            del reference[target]
        elif action == "correct":
            assignments.set_label(connection, target, ("business", "markets"))
            reference[target].corrected = "business/markets"
        elif action == "uncorrect":
            assignments.clear_label(connection, target)
            reference[target].corrected = None
        else:
            assignments.write_verdicts(
                connection, [target], [build_verdict(story.label, story.confidence)], 1
            )
            reference[target].label, reference[target].confidence = story.label, story.confidence


def compute_expected(
    reference, groups, query, order, category, exclude=(), feed=None, since="", min_confidence=0
):
    matching = {
        story_id: story
        for story_id, story in sorted(reference.items())
        if all((word.lstrip("-") in story.title.split()) != word.startswith("-") for word in query.split())
        and story.get_categories().isdisjoint(exclude)
        and feed in (None, story.feed)
        and story.published >= since
        and story.get_confidence() >= min_confidence
    }
    pairs = {
        (groups[story_id], path) for story_id, story in matching.items() for path in story.get_categories()
    }
    first_ids = {}
    for story_id, story in matching.items():
        if not category or not story.get_categories().isdisjoint(category):
            first_ids.setdefault(groups[story_id], story_id)
    ids = sorted(
        first_ids.values(),
        key=lambda id: (order != "added" and reference[id].published, id),
        reverse=order != "oldest",
    )
    return ids, Counter(path for _, path in pairs)


@settings(max_examples=30)
@given(st.lists(steps, min_size=12, max_size=30), st.lists(searches, min_size=10, max_size=12))
def test_pages_and_counts_are_exact_after_any_changes(tmp_path_factory, changes, queries):
    with create_archive(tmp_path_factory.mktemp("any") / "news.db") as archive:
        reference = {}
        with archive.database.write_transaction() as connection:
            for change in changes:
                apply_change(archive, reference, *change)
            groups = dict(connection.execute("SELECT id, group_id FROM stories"))
            labels = {groups[id]: story.corrected for id, story in reference.items() if story.corrected}
            reference = {
                id: replace(story, corrected=labels.get(groups[id])) for id, story in reference.items()
            }
            connection.execute(
                "CREATE VIRTUAL TABLE temp.indexed USING fts5vocab(main, search_index, instance)"
            )
            assert {row[0] for row in connection.execute("SELECT doc FROM indexed")} == reference.keys()
            assert not connection.execute("SELECT * FROM tallies WHERE stories <= 0").fetchall()
        browse_queries = [
            {"query": "", "order": order, "category": [name]}
            for name in FILTERS
            for order in ("newest", "oldest")
        ]
        for options in queries + browse_queries:
            ids, counts = compute_expected(reference, groups, **options)
            pages = [
                archive.search(**options, limit=3, offset=offset) for offset in range(0, len(ids) + 1, 3)
            ]
            assert [story.id for page in pages for story in page.stories] == ids
            assert [story.id for story in archive.search(**options, limit=99, counts=False).stories] == ids
            assert (pages[0].total, pages[0].unplaced) == (len(ids), counts.pop("unplaced", 0))
            assert pages[0].categories == counts
        for feed, since in product((None, 1), (None, "1900-01-01")):
            results, summary = archive.search(feed=feed, since=since), archive.summary(feed, since=since)
            assert (summary.total, summary.unplaced) == (results.total, results.unplaced)
            assert summary.categories | summary.subcategories == results.categories
            assert sum(period.total for period in summary.timeline) == results.total


@settings(max_examples=25)
@given(
    st.lists(steps, min_size=15, max_size=30),
    st.lists(st.tuples(*[st.lists(st.sampled_from(FILTERS), max_size=2)] * 2), min_size=4, max_size=4),
    st.sampled_from([3, 2**16 - 1]),
    st.sampled_from([1, 3]),
)
def test_packed_codes_give_the_same_results_as_a_join(tmp_path_factory, changes, filters, max_code, block):
    with create_archive(tmp_path_factory.mktemp("packed") / "news.db") as archive:
        reference = {}
        with (
            archive.database.write_transaction() as connection,
            patch.object(counters, "_MAX_CODE", max_code),
        ):
            before_block = block * counters.BLOCK_SIZE - 5
            connection.execute("INSERT INTO sqlite_sequence VALUES ('articles', ?)", [before_block])
            for label in ("business", "science/space"):
                apply_change(archive, reference, "add", 0, ReferenceStory("fox", label, 0.9, None, DATES[0]))
            for change in changes:
                apply_change(archive, reference, *change)
        queries = [
            {"query": query, "category": category, "exclude": exclude, "limit": limit, "offset": offset}
            for query in ("fox", "red OR fox -hen")
            for category, exclude in [([], []), *filters]
            for limit, offset in ((99, 0), (2, 1))
        ]
        by_join = [archive.search(**options) for options in queries]
        with (
            patch.object(search, "_MIN_PACKED_MATCHES", 1),
            patch.object(counters, "read_codes", wraps=counters.read_codes) as read_codes,
        ):
            assert [archive.search(**options) for options in queries] == by_join
        assert read_codes.called or sum("fox" in story.title for story in reference.values()) < 2
