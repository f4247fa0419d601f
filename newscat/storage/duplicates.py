"""Near-duplicate detection: grouping stories by link, headline and lead."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, compress
from operator import attrgetter, or_
from typing import NamedTuple

from newscat.storage.database import Connection, fetch_column, to_json_array
from newscat.storage.records import blank_spans, parse_spans
from newscat.storage.timestamps import DAY, HOUR
from newscat.text.similarity import Similarity, compare_titles, have_same_lead

HEADLINE_WINDOW = 3 * DAY
_LINK_WINDOW = 30 * DAY
_REPOST_WINDOW = 12 * HOUR
_MAX_CANDIDATES = 20
_SAME_LINK = "link_key = ? ORDER BY articles.id DESC"
_SAME_HEADLINE = "headline_key = ? AND articles.published BETWEEN ? AND ? ORDER BY articles.published DESC"


class _Candidate(NamedTuple):
    id: int
    feed_id: int | None
    published: int
    link_key: int | None
    headline_key: int | None
    url: str
    title: str
    summary: str
    boilerplate: str | None

    @property
    def lead_text(self) -> str:
        """The summary without boilerplate, whose ranges hold for it wherever it opens the full text."""
        return blank_spans(self.summary, parse_spans(self.boilerplate)).strip()


class _Group(NamedTuple):
    id: int
    published: int
    """The Unix time of its first story."""


def find_groups(connection: Connection, articles: Sequence[object]) -> dict[int, int]:
    """Return, by story id, the group id of each new duplicate and of the story that it duplicates.

    `articles` have the fields of `_Candidate`, and are about to be stored in this order.
    """
    link_keys, headline_keys = (
        list(map(attrgetter(name), articles)) for name in ("link_key", "headline_key")
    )
    links = _find_repeated_keys(connection, link_keys, "link_key")
    headlines = _find_repeated_keys(connection, headline_keys, "headline_key")
    is_repeated = map(or_, map(links.__contains__, link_keys), map(headlines.__contains__, headline_keys))
    stories = map(_Candidate._make, map(attrgetter(*_Candidate._fields), compress(articles, is_repeated)))
    by_link: dict[object, list[_Candidate]] = defaultdict(list)
    by_headline: dict[object, list[_Candidate]] = defaultdict(list)
    groups: dict[int, _Group] = {}

    def join_group(
        story: _Candidate, stored: dict[_Candidate, _Group], new: Iterable[_Candidate], window: float
    ) -> None:
        """`window` starts at the group's first story, so that a recurring headline does not chain."""
        candidates = stored | {
            other: groups.get(other.id) or _Group(other.id, other.published) for other in new
        }
        earlier = {
            other: group for other, group in candidates.items() if _get_time_gap(story, group) <= window
        }
        if original := _find_original(story, earlier):
            groups[story.id] = groups[original.id] = earlier[original]

    for story in stories:
        if story.link_key in links:
            key = story.link_key
            stored = _read_candidates(connection, _SAME_LINK, key) if links[key] else {}
            join_group(story, stored, by_link[story.link_key][-_MAX_CANDIDATES:], math.inf)
            by_link[story.link_key].append(story)
        if story.headline_key in headlines:
            key, period = story.headline_key, story.published // HEADLINE_WINDOW
            if story.id not in groups:
                dates = (story.published - HEADLINE_WINDOW, story.published + HEADLINE_WINDOW)
                buckets = (by_headline[key, period + step][-_MAX_CANDIDATES:] for step in (-1, 0, 1))
                new = (other for other in chain(*buckets) if _get_time_gap(story, other) <= HEADLINE_WINDOW)
                stored = _read_candidates(connection, _SAME_HEADLINE, key, *dates) if headlines[key] else {}
                join_group(story, stored, new, HEADLINE_WINDOW)
            by_headline[key, period].append(story)
    return {story_id: group.id for story_id, group in groups.items()}


def regroup_edited_stories(connection: Connection, story_ids: Iterable[int]) -> dict[int, int | None]:
    """Return new group ids that separate edited stories from groups which they no longer resemble.

    Where the first story leaves, the group takes the id of its next story. None is no group.
    """
    new_groups: dict[int, int | None] = {}
    edited = "group_id IS NOT NULL AND articles.id IN (SELECT value FROM json_each(?))"
    for story, group in _read_candidates(connection, edited, to_json_array(story_ids), limit=-1).items():
        others = [
            other
            for other in _read_candidates(connection, "group_id = ? ORDER BY articles.id", group.id, limit=-1)
            if other.id != story.id and new_groups.get(other.id, group.id) is not None
        ]
        if others and not any(_is_similar(story, other) for other in others):
            if new_groups.get(story.id, group.id) == story.id:
                new_groups |= dict.fromkeys((other.id for other in others), others[0].id)
            new_groups[story.id] = None
    return new_groups


def _is_similar(story: _Candidate, other: _Candidate) -> bool:
    return (
        _has_same_link(story, other)
        or compare_titles(other.title, story.title) in (Similarity.EQUAL, Similarity.SIMILAR)
        or have_same_lead(story.lead_text, other.lead_text, story.title)
    )


def _find_repeated_keys(
    connection: Connection, keys: list[int | None], column: str
) -> dict[int | None, bool]:
    """Return the `keys` that occur twice or are in `articles.column`, each with whether it is stored."""
    counts = Counter(filter(None, keys))
    query = f"SELECT value FROM json_each(?) WHERE EXISTS (SELECT 1 FROM articles WHERE {column} = value)"
    stored = fetch_column(connection, query, [to_json_array(counts)])
    return {key: False for key, count in counts.items() if count > 1} | dict.fromkeys(stored, True)


def _read_candidates(
    connection: Connection, clauses: str, *values: object, limit: int = _MAX_CANDIDATES
) -> dict[_Candidate, _Group]:
    rows = connection.execute(
        f"""SELECT articles.id, articles.feed_id, articles.published, link_key, headline_key, url,
                title, summary, boilerplate,
                coalesce(assignment.group_id, assignment.id),
                coalesce((SELECT published FROM filings WHERE group_id = assignment.group_id ORDER BY id),
                    assignment.published)
            FROM articles CROSS JOIN filings AS assignment USING (id) WHERE {clauses} LIMIT {limit}""",
        values,
    )
    return {_Candidate._make(row[:-2]): _Group._make(row[-2:]) for row in rows}


def _find_original(story: _Candidate, earlier: dict[_Candidate, _Group]) -> _Candidate | None:
    """Return the story that `story` repeats. A feed may reuse one link or headline for many stories."""
    excluded_groups = {
        group
        for other, group in earlier.items()
        if story.feed_id is not None and other.feed_id == story.feed_id and not _is_repost(story, other)
    }
    link_is_shared = bool(excluded_groups) or len(set(earlier.values())) > 1

    def is_duplicate(other: _Candidate, group: _Group) -> bool:
        if not _has_same_link(story, other):
            return _has_same_headline(story, other) and have_same_lead(
                story.lead_text, other.lead_text, story.title
            )
        if _has_same_headline(story, other) and not (link_is_shared and _has_other_text(story, other)):
            return True
        # After some days, a link such as /live may be another story's.
        is_related = compare_titles(other.title, story.title) is not Similarity.DIFFERENT or have_same_lead(
            story.lead_text, other.lead_text, story.title
        )
        window = _LINK_WINDOW if is_related else HEADLINE_WINDOW
        return not link_is_shared and _get_time_gap(story, group) <= window

    nearest_first = sorted(earlier, key=lambda other: (_get_time_gap(story, other), other.id))
    return next(
        (
            other
            for other in nearest_first
            if earlier[other] not in excluded_groups and is_duplicate(other, earlier[other])
        ),
        None,
    )


def _has_same_link(story: _Candidate, other: _Candidate) -> bool:
    return story.link_key is not None and story.link_key == other.link_key


def _has_other_text(story: _Candidate, other: _Candidate) -> bool:
    lead_text, other_lead = story.lead_text, other.lead_text
    return (
        bool(lead_text and other_lead)
        and lead_text != other_lead
        and not have_same_lead(lead_text, other_lead, story.title)
    )


def _get_time_gap(story: _Candidate, other: _Candidate | _Group) -> int:
    return abs(other.published - story.published)


def _has_same_headline(story: _Candidate, other: _Candidate) -> bool:
    return story.headline_key is not None and other.headline_key == story.headline_key


def _is_repost(story: _Candidate, other: _Candidate) -> bool:
    """Return whether two stories of one feed are duplicates."""
    if _get_time_gap(story, other) > HEADLINE_WINDOW or _has_other_text(story, other):
        return False
    if _has_same_link(story, other) and story.url != other.url:
        return True
    return _has_same_headline(story, other) and (
        _get_time_gap(story, other) <= _REPOST_WINDOW or story.lead_text == other.lead_text != ""
    )
