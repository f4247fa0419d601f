"""A summary's counts equal those of the lists that they link to."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import pytest
from archive_helpers import build_verdict, create_archive
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from newscat.storage import distributions
from newscat.storage.migrations.version_3 import events as migration
from newscat.storage.records import CategorizedStories, NewStory

END = datetime(2024, 1, 2, tzinfo=UTC)
LABELS = ["science/space", "science", "business/autos", "business/autos|science/biology", "unplaced"]
offsets = st.sampled_from(
    [0, 1, 86_400, 86_401, *(days * 86_400 for days in (2, 32, 33, 366, 400, 5000, 30_000))]
)
stories = st.tuples(
    st.sampled_from(LABELS),
    st.sampled_from([1, 1, 2, 3, None]),
    st.one_of(offsets, offsets, offsets, st.sampled_from([None, -(10**9)])),
    st.one_of(st.none(), st.integers(0, 2)),
)
filters = st.fixed_dictionaries(
    {},
    optional={
        "since": offsets.map(lambda seconds: END - timedelta(seconds=seconds)),
        "feed": st.sampled_from([1, 1, 2, [1, 2]]),
        "category": st.sampled_from(["science", "space", "unplaced", ["space", "business"]]),
    },
)
rare_filters = st.sampled_from(
    [{"query": "copy"}, {"exclude": "biology"}, {"until": END - timedelta(days=2)}]
)


def store_stories(archive, rows):
    """A row is a label, a feed id, the seconds before `END` or None, and a duplicate group or None."""
    batch = [
        NewStory(
            f"Story {index}" if group is None else f"A copy of report {group}",
            url="" if group is None else f"https://a.example/{group}",
            feed_id=feed_id,
            published=None if seconds is None else END - timedelta(seconds=seconds),
            is_backlog=True,
        )
        for index, (_, feed_id, seconds, group) in enumerate(rows)
    ]
    verdicts = [build_verdict(row[0]) for row in rows]
    archive.store(CategorizedStories(batch, verdicts, ["en"] * len(rows), archive.active_model.id, {}))


def check_summary(archive, spec):
    def count_results(**changes):
        return archive.search(**spec | changes, limit=0).total

    summary = archive.summary(**spec, leading=0)
    counts = summary.categories | summary.subcategories
    assert summary.total == count_results()
    assert counts == {name: count_results(category=name) for name in counts}
    if "category" not in spec:
        assert counts == archive.search(**spec).categories
    assert summary.unplaced == (spec.get("category", "unplaced") == "unplaced") * count_results(
        category="unplaced"
    )
    assert sum(period.total for period in summary.timeline) == summary.total
    assert sum(period.unplaced for period in summary.timeline) == summary.unplaced
    assert sum((Counter(period.categories) for period in summary.timeline), Counter()) == summary.categories
    dates = [story.published for story in archive.search(**spec, limit=99)]
    for period in summary.timeline[1:-1]:
        assert period.total == sum(date.startswith(period.start) for date in dates)


@settings(max_examples=20, phases=[Phase.generate])  # Shrinking would take minutes.
@given(st.lists(stories, min_size=12, max_size=24), st.lists(filters, min_size=3, max_size=3), rare_filters)
def test_counts_equal_the_lists_with_counters_and_with_scans(tmp_path_factory, rows, specs, rare):
    with create_archive(tmp_path_factory.mktemp("counts") / "news.db") as archive:
        store_stories(archive, rows[:6])
        store_stories(archive, rows[6:])
        check_summary(archive, specs[0] | rare)
        for max_scanned in (0, 99):
            with patch.object(distributions, "_MAX_SCANNED_STORIES", max_scanned):
                for spec in specs:
                    check_summary(archive, spec)
                    since = spec.get("since")
                    results = {feed: archive.search(feed=feed, since=since) for feed in (1, 2, 3)}
                    ranked = archive.rank_feeds("science", since=since)
                    assert {share.feed_id: (share.stories, share.total) for share in ranked} == {
                        feed: (result.categories["science"], result.total)
                        for feed, result in results.items()
                        if "science" in result.categories
                    }
        for feed_id, distribution in archive.feed_mixes().items():
            result = archive.search(feed=feed_id)
            assert distribution.categories | distribution.subcategories == result.categories
            assert distribution.total == result.total == archive.feed(feed_id).stories
        with archive.database.write_transaction() as connection:
            counters = connection.execute("SELECT * FROM tallies").fetchall()
            for statement in migration.RECOUNT_STATEMENTS:
                connection.execute(statement)
            assert connection.execute("SELECT * FROM tallies").fetchall() == counters


@pytest.fixture
def archive(tmp_path):
    with create_archive(tmp_path / "news.db") as archive:
        yield archive


def test_the_outer_periods_take_in_outlying_dates(archive):
    seconds = [9000 * 86_400, *(day * 86_400 for day in range(12)), -(10**9)]
    store_stories(archive, [("science", 1, offset, None) for offset in seconds])
    summary = archive.summary()
    assert (summary.step, summary.earlier, summary.later) == ("day", 1, 1)
    assert [period.total for period in summary.timeline] == [2, *[1] * 10, 2]


def test_six_of_eight_outrank_one_of_one_and_removed_feeds_are_left_out(archive):
    labels = {1: ["science"], 2: ["science"] * 6 + ["business"] * 2, 3: ["science"] * 9}
    store_stories(archive, [(label, feed, 0, None) for feed in labels for label in labels[feed]])
    assert [share.feed_id for share in archive.rank_feeds("science")] == [3, 2, 1]
    archive.remove_feed(3)
    assert [(share.feed_id, share.share) for share in archive.rank_feeds("science")] == [(2, 0.75), (1, 1)]
