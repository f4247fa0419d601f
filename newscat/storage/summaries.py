"""Summaries and briefings: what a selection of stories is about, and its leading events."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import NamedTuple

from newscat.storage import distributions, keyness, timestamps
from newscat.storage.categories import CategoryTable
from newscat.storage.database import Connection, fetch_column, to_json_array
from newscat.storage.distributions import Period, Step
from newscat.storage.events import Event, EventReader, RankedEvent, create_section_finder
from newscat.storage.keyness import Trend
from newscat.storage.records import CONFIDENCE_SCALE, Record, Story
from newscat.storage.search import browse_stories
from newscat.storage.stories import FEED_NAME
from newscat.storage.story_filter import MAX_STORY_ID, StoryFilter, find_first_id_since

OTHER_SECTION = "other"
"""The section of a briefing for the stories whose category is unknown or unsure."""
_MIN_CONFIDENCE = round(0.8 * CONFIDENCE_SCALE)
"""From this value of `filings.confidence` on, a story may stand for its category."""
_MAX_SECTIONS = 20
_TOP_EVENTS = 5
_RECENT_STORIES, _RECENT_SECTION_STORIES = 1000, 30
_MAX_BRIEFING_STORIES = 200_000


@dataclass(frozen=True, slots=True)
class Summary(Record):
    """Each count is the total of the search with the same filter and that category."""

    feed_id: int | None
    feed: str | None
    since: str | None
    total: int
    categories: dict[str, int]
    """Top categories, or those that the filter names. Largest first."""
    subcategories: dict[str, int]
    unplaced: int
    step: Step
    timeline: tuple[Period, ...]
    """Oldest first, with no gaps. The totals add up to `total`."""
    earlier: int
    """How many stories of the first period are older than its start."""
    later: int
    """How many stories of the last period are dated after its end."""
    terms: tuple[str, ...]
    """Keywords, by keyness against the other stories."""
    leading: dict[str, tuple[Story, ...]]
    """By category: one story for each recent event, those with most sources first."""
    events: tuple[Event, ...]
    """The recent events that most sources carry."""


@dataclass(frozen=True, slots=True)
class Briefing(Record):
    title: str
    since: str | None
    until: str
    """The period, by arrival if `by_arrival` and otherwise by publication."""
    by_arrival: bool
    story_count: int
    """The total of the search with the same filter."""
    source_count: int
    top_events: tuple[Event, ...]
    """Those that most sources carry, and at least two."""
    sections: dict[str, tuple[Event, ...]]
    """Further events by category, the largest category first, and `other` last."""
    rising: tuple[Trend, ...]
    name: str | None
    """The value of `since_last`."""
    first_id: int
    last_id: int
    """The range of story ids that it covers."""


class BriefingMark(NamedTuple):
    first_id: int
    last_id: int
    created: int


def get_briefing_mark(connection: Connection, name: str) -> BriefingMark | None:
    query = "SELECT first_story_id, last_story_id, created FROM briefings WHERE name = ?"
    return next(map(BriefingMark._make, connection.execute(query, [name]).fetchall()), None)


def save_briefing_mark(connection: Connection, briefing: Briefing) -> None:
    """Record where `briefing` ended, unless a later one of its name has been recorded."""
    connection.execute(
        """INSERT INTO briefings VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE
           SET (first_story_id, last_story_id, created) = (?2, ?3, ?4) WHERE last_story_id < ?3""",
        [briefing.name, briefing.first_id, briefing.last_id, timestamps.to_unix_time(briefing.until)],
    )


def get_feed_name(connection: Connection, feed_id: int | None) -> str | None:
    row = connection.execute(f"SELECT {FEED_NAME} FROM feeds WHERE id = ?", [feed_id]).fetchone()
    return row[0] if row else None


def _list_recent_events(
    connection: Connection, story_filter: StoryFilter, limit: int, section_ids: Iterable[int], count: int
) -> list[int]:
    """Return the event ids of the newest `limit` stories, and of at least `count` in each section."""
    story_ids = browse_stories(connection, story_filter.flatten_conditions(), "newest", limit)
    for section_id in section_ids if len(story_ids) == limit else ():
        section = replace(story_filter, include=frozenset([section_id]))
        section = section.flatten_conditions() if section.query.match else section
        story_ids += browse_stories(connection, section, "newest", max(count, _RECENT_SECTION_STORIES))
    query = "SELECT DISTINCT event_id FROM json_each(?) CROSS JOIN filings ON filings.id = value"
    return fetch_column(connection, query, [to_json_array(story_ids)])


def _select_events(ranked: Iterable[RankedEvent], count: int, max_per_source: int) -> list[RankedEvent]:
    """Return the first `count` events, of which at most `max_per_source` have the same single source."""
    usage = Counter[int | str]()

    def is_within_cap(event: RankedEvent) -> bool:
        usage[event.source] += event.source_count == 1
        return event.source_count > 1 or not max_per_source or usage[event.source] <= max_per_source

    return list(islice(filter(is_within_cap, ranked), count))


def _group_by_section(
    ranked: Iterable[RankedEvent], sections: dict[int, str]
) -> defaultdict[str | None, list[RankedEvent]]:
    """An event with no confident story is under None."""
    by_section, find_section = defaultdict(list), create_section_finder(sections)
    for event in ranked:
        is_confident = event.confidence >= _MIN_CONFIDENCE
        by_section[find_section(event.category_lists) if is_confident else None].append(event)
    return by_section


def _has_one_source(ranked: list[RankedEvent]) -> bool:
    return all(event.source_count == 1 and event.source == ranked[0].source for event in ranked)


def build_summary(
    connection: Connection,
    story_filter: StoryFilter,
    categories: CategoryTable,
    count: int,
    max_per_source: int,
) -> Summary:
    """Summarize the stories of `story_filter`, with `count` leading stories for each category."""
    distribution = distributions.get_distribution(connection, story_filter, categories)
    feed_name = get_feed_name(connection, story_filter.feed_id)
    leading, top_events = {}, tuple[Event, ...]()
    if count:
        sections = distributions.select_sections(story_filter, categories)
        names = list(distribution.categories)[:_MAX_SECTIONS]
        section_ids = [index for index, name in sections.items() if name in names]
        reader = EventReader(connection, categories)
        event_ids = _list_recent_events(connection, story_filter, _RECENT_STORIES, section_ids, count)
        ranked = reader.rank_events(story_filter, event_ids=event_ids)
        cap = 0 if _has_one_source(ranked) else max_per_source
        top_events = reader.read_events(
            [event for event in ranked[:_TOP_EVENTS] if event.source_count > 1], cap
        )
        by_section = _group_by_section(ranked, sections)
        for name in filter(by_section.__contains__, names):
            selected = _select_events(by_section[name], count, cap)
            events = reader.read_events(selected, cap, min_confidence=_MIN_CONFIDENCE)
            leading[name] = tuple(event.story for event in events)
    return Summary(
        story_filter.feed_id,
        feed_name,
        None if story_filter.since is None else timestamps.format_iso(story_filter.since),
        distribution.total,
        distribution.categories,
        distribution.subcategories,
        distribution.unplaced,
        *distributions.build_timeline(connection, story_filter, categories, distribution.total),
        tuple(keyness.find_keywords(connection, story_filter, feed_name or "")),
        leading,
        top_events,
    )


class BriefingPeriod(NamedTuple):
    story_filter: StoryFilter
    previous_filter: StoryFilter | None
    """The same filter for the period before, if it has a start."""
    start: int | None
    end: int
    by_arrival: bool


def plan_period(
    connection: Connection, story_filter: StoryFilter, added_since: int | None, mark: BriefingMark | None
) -> BriefingPeriod:
    """Return the period that follows `mark`, or else starts at the Unix time `added_since` or `since`."""
    now = timestamps.get_current_time()
    if mark:
        previous = replace(story_filter, first_id=mark.first_id, last_id=mark.last_id)
        current = story_filter.intersect(StoryFilter(first_id=mark.last_id + 1))
        return BriefingPeriod(current, previous, mark.created, now, by_arrival=True)
    if added_since is not None:
        first_id = find_first_id_since(connection, added_since)
        previous_id = find_first_id_since(connection, 2 * added_since - now)
        previous = replace(story_filter, first_id=previous_id, last_id=first_id - 1)
        return BriefingPeriod(
            replace(story_filter, first_id=first_id), previous, added_since, now, by_arrival=True
        )
    start, end = story_filter.since, min(now, now if story_filter.until is None else story_filter.until)
    earlier = None if start is None else replace(story_filter, since=2 * start - end - 1, until=start - 1)
    return BriefingPeriod(story_filter, earlier, start, end, by_arrival=False)


def build_briefing(
    connection: Connection,
    period: BriefingPeriod,
    categories: CategoryTable,
    *,
    title: str,
    name: str | None,
    count: int,
    max_per_source: int,
) -> Briefing:
    """Return the briefing of `period`, with `count` events for each category."""
    story_filter, previous = period.story_filter, period.previous_filter
    distribution = distributions.get_distribution(connection, story_filter, categories)
    sections, reader = (
        distributions.select_sections(story_filter, categories),
        EventReader(connection, categories),
    )
    section_ids = [index for index, section in sections.items() if section in distribution.categories]
    limit = _RECENT_STORIES if period.start is None else _MAX_BRIEFING_STORIES
    event_ids = None
    if distribution.total > limit:
        event_ids = _list_recent_events(connection, story_filter, limit, section_ids, count)
    ranked = reader.rank_events(story_filter, event_ids=event_ids)
    cap = 0 if _has_one_source(ranked) else max_per_source
    top_events = [event for event in ranked[:_TOP_EVENTS] if event.source_count > 1]
    by_section = _group_by_section(ranked[len(top_events) :], sections)
    # A tree may have a category of that name.
    by_section[OTHER_SECTION] += by_section.pop(None, [])
    names = [section for section in distribution.categories if section != OTHER_SECTION]
    selected = {
        section: reader.read_events(events, cap)
        for section in chain(names, [OTHER_SECTION])
        if (events := _select_events(by_section[section], count, cap))
    }
    (last_id,) = connection.execute("SELECT coalesce(max(id), 0) FROM filings").fetchone()
    last_id = min(last_id, MAX_STORY_ID if story_filter.last_id is None else story_filter.last_id)
    return Briefing(
        title,
        None if period.start is None else timestamps.format_iso(period.start),
        timestamps.format_iso(period.end),
        period.by_arrival,
        distribution.total,
        reader.count_sources(story_filter),
        reader.read_events(top_events, cap),
        selected,
        keyness.find_trends(connection, story_filter, previous) if previous else (),
        name,
        min(story_filter.first_id or 1, last_id + 1),
        last_id,
    )
