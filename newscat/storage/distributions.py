"""Story counts by category: overall, by feed and over time.

They count as search does: a story under each of its categories, and a group of duplicates once.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import dropwhile
from typing import Literal, NamedTuple

from newscat.storage import counters, timestamps
from newscat.storage.categories import ALL_CATEGORIES_ID, UNPLACED_ID, CategoryTable, parse_category_ids
from newscat.storage.database import Connection, fetch_column, fetch_integer, to_json_array
from newscat.storage.records import Record
from newscat.storage.stories import FEED_NAME
from newscat.storage.story_filter import StoryFilter
from newscat.types import CategoryPath, path_text

Step = Literal["hour", "day", "month", "year"]
type _Counts = defaultdict[int, Counter[int]]
"""By period, feed id or 0, then by category id."""
_MAX_HOURLY_STORIES = 20_000
_MAX_SCANNED_STORIES = 5000
"""Up to this many stories since a date, a scan is faster than correcting the counters."""
_WILSON_Z = 1.96


@dataclass(frozen=True, slots=True)
class CategoryDistribution(Record):
    """Story counts by category. Each is the total of the search with that category as its filter."""

    total: int
    categories: dict[str, int]
    """Top categories, or those that the filter names. Largest first."""
    subcategories: dict[str, int]
    """By `top/sub`, largest first."""
    unplaced: int

    def share(self, path: CategoryPath) -> float:
        """Return the fraction of the stories in `path`, or unplaced if `path` is empty."""
        count = (self.categories if len(path) == 1 else self.subcategories).get(path_text(path), 0)
        return (count if path else self.unplaced) / max(self.total, 1)


@dataclass(frozen=True, slots=True)
class Period(Record):
    start: str
    """`2026`, `2026-01`, `2026-01-31` or `2026-01-31T08`."""
    total: int
    categories: dict[str, int]
    """A story with two categories is in both counts."""
    unplaced: int


@dataclass(frozen=True, slots=True)
class FeedShare(Record):
    feed_id: int
    feed: str
    stories: int
    total: int
    share: float


class Timeline(NamedTuple):
    step: Step
    periods: tuple[Period, ...]
    earlier: int
    """How many stories of the first period are older than its start."""
    later: int
    """How many stories of the last period are dated after its end."""


class _Scale(NamedTuple):
    pattern: str
    seconds: int
    """The minimum length of a period."""
    max_periods: int
    digits: int
    """The length of a period's key, such as 202601."""


_SCALES: dict[Step, _Scale] = {
    "hour": _Scale("%Y-%m-%dT%H", timestamps.HOUR, 49, 10),
    "day": _Scale("%Y-%m-%d", timestamps.DAY, 62, 8),
    "month": _Scale("%Y-%m", 28 * timestamps.DAY, 48, 6),
    "year": _Scale("%Y", 365 * timestamps.DAY, 40, 4),
}


def select_sections(story_filter: StoryFilter, categories: CategoryTable) -> dict[int, str]:
    """Return, by id, the names of the widest categories that lie wholly within `story_filter.include`."""
    include = story_filter.include
    return {
        category_id: categories.names[category_id]
        for category_id, path in categories.paths.items()
        if (not include or category_id in include)
        and (len(path) == 1 or (include and categories.ids[path[:1]] not in include))
    }


def _build_distributions(
    counts: _Counts, story_filter: StoryFilter, categories: CategoryTable
) -> Iterator[tuple[int, CategoryDistribution]]:
    sections = select_sections(story_filter, categories)
    subcategories = {
        category_id: categories.names[category_id]
        for category_id, path in categories.paths.items()
        if len(path) > 1 and (category_id in sections or categories.ids[path[:1]] in sections)
    }
    for key, by_id in counts.items():
        ids = sorted(sorted(by_id), key=by_id.__getitem__, reverse=True)
        by_name = (
            {names[index]: by_id[index] for index in ids if index in names}
            for names in (sections, subcategories)
        )
        yield (
            key,
            CategoryDistribution(by_id[ALL_CATEGORIES_ID], next(by_name), next(by_name), by_id[UNPLACED_ID]),
        )


def _scan_stories(
    connection: Connection, conditions: str, parameters: dict[str, object], key: str, *, by_feed: bool
) -> _Counts:
    """Count the stories that meet the SQL `conditions` by the SQL expression `key`."""
    rows = connection.execute(
        f"""SELECT {key}, shelves, group_id, count(*) FROM filings WHERE {conditions}
            GROUP BY 1, 2, 3 ORDER BY min(id)""",
        parameters,
    )
    counts: _Counts = defaultdict(Counter)
    counted: dict[tuple[int, int], set[int]] = defaultdict(set)
    for bucket, category_list, group_id, count in rows:
        category_ids = {*parse_category_ids(category_list), ALL_CATEGORIES_ID}
        if group_id is not None:
            earlier = counted[group_id, max(bucket, ~bucket) if by_feed else 0]
            category_ids -= earlier
            earlier |= category_ids
        for category_id in category_ids:
            counts[bucket][category_id] += count if group_id is None else 1
    return counts


def _plan_periods(since: int | None, finest: int, coarsest: int) -> tuple[int, list[tuple[int, int]]]:
    """Return the Unix time at which complete periods begin, and the ranges of period keys from then on.

    `finest` and `coarsest` are the digits of the keys to use.
    """
    if since is None:
        return timestamps.EARLIEST, [(10 ** (coarsest - 1), 10**coarsest - 1)]
    day = since // timestamps.DAY + 1
    while finest == 6 and counters.get_periods(day)[0] % 100 != 1:
        day += 1
    key, ranges = counters.get_periods(day)[finest == 6], []
    for _ in range(finest, coarsest, -2):
        ranges.append((key, key // 100 * 100 + 99))
        key = key // 100 + 1
    return day * timestamps.DAY, [*ranges, (key, 10**coarsest - 1)]


def _has_counters(connection: Connection, story_filter: StoryFilter) -> bool:
    """Return whether the counters can give the counts of `story_filter`, and faster than a scan."""
    plain = StoryFilter(feed_id=story_filter.feed_id, since=story_filter.since)
    if len(story_filter.include) > 1 or story_filter != replace(plain, include=story_filter.include):
        return False
    probe = f"SELECT 1 FROM filings WHERE {plain.build_conditions()} LIMIT 1 OFFSET {_MAX_SCANNED_STORIES}"
    return plain.since is None or bool(fetch_integer(connection, probe, plain.sql_parameters))


def _count_stories(
    connection: Connection, story_filter: StoryFilter, step: Step | None = None, *, by_feed: bool = False
) -> _Counts:
    """Count by the periods of `step`, or with `by_feed` by feed id, or else under the key 0."""
    key = counter_key = "0 + 0"  # A bare integer would be a column number to GROUP BY.
    if step:
        digits = _SCALES[step].digits
        key = f"CAST(strftime('{'%Y%m%d%H'[: digits - 2]}', published, 'unixepoch') AS INTEGER)"
        counter_key = f"CAST(substr(period, 1, {digits}) AS INTEGER)"
    elif by_feed:
        key, counter_key = "coalesce(feed_id, 0)", "scope"
    finest, coarsest = 6 if by_feed or story_filter.feed_id else 8, _SCALES[step or "year"].digits
    if coarsest > finest or not _has_counters(connection, story_filter):
        flat = story_filter.flatten_conditions()
        return _scan_stories(connection, flat.build_conditions(), flat.sql_parameters, key, by_feed=by_feed)
    is_dated = bool(step) or story_filter.since is not None
    start, ranges = _plan_periods(story_filter.since, finest, coarsest)
    scopes = story_filter.feed_id or ("id FROM feeds" if by_feed else counters.SEARCH_RESULTS)
    counts: _Counts = defaultdict(Counter)
    values = ", ".join(map(str, ranges if is_dated else [(counters.ALL_TIME, counters.ALL_TIME)]))
    # All time is one period, which needs no sum.
    total, grouping = ("sum(stories)", "GROUP BY 1, 2") if is_dated else ("stories", "")
    for bucket, category_id, count in connection.execute(
        f"""WITH scopes (id) AS (SELECT {scopes}), ranges (first, last) AS (VALUES {values})
            SELECT {counter_key}, shelf, {total} FROM scopes CROSS JOIN ranges CROSS JOIN tallies
            WHERE scope = scopes.id AND period BETWEEN first AND last {grouping}"""
    ):
        counts[bucket][category_id] = count
    if is_dated:
        _correct_counts(connection, counts, story_filter, start, key, by_feed=by_feed)
    for category_id in story_filter.include:
        for bucket_counts in counts.values():
            bucket_counts[ALL_CATEGORIES_ID] = bucket_counts[category_id]
            bucket_counts[UNPLACED_ID] *= category_id == UNPLACED_ID
    if is_dated:  # Corrections leave zeros.
        counts.update({bucket: +bucket_counts for bucket, bucket_counts in counts.items()})
    return counts


def _correct_counts(
    connection: Connection, counts: _Counts, story_filter: StoryFilter, start: int, key: str, *, by_feed: bool
) -> None:
    """Add what the counters from Unix time `start` on lack: earlier stories and the undated backlog.

    They count a duplicate group at its first story, so the groups that they cover in part are recounted.
    """
    query = "SELECT group_id FROM filings INDEXED BY filings_in_backlog WHERE backlog AND group_id NOT NULL"
    if story_filter.since is not None:
        query += """ UNION SELECT group_id FROM filings WHERE group_id NOT NULL GROUP BY group_id
            HAVING min(published) < :start AND max(published) >= :start"""
    parameters = story_filter.sql_parameters | {"start": start}
    parameters["groups"] = to_json_array(fetch_column(connection, query, parameters))
    in_groups = "group_id IN (SELECT value FROM json_each(:groups))"
    indexed, per_row = (story_filter.build_conditions(use_indexes=flag) for flag in (True, False))
    for conditions in (
        f"{indexed} AND published < :start AND NOT coalesce(+{in_groups}, 0)",
        f"{per_row} AND backlog AND published >= :start AND +group_id IS NULL",
        f"{per_row} AND {in_groups}",
    ):
        for bucket, added in _scan_stories(connection, conditions, parameters, key, by_feed=by_feed).items():
            counts[bucket].update(added)
    # A story that the counters do not cover gets the complement of its key, which keeps its feed apart.
    covered_key = f"iif(published >= :start AND NOT backlog, {key}, ~({key}))"
    conditions = f"{replace(story_filter, since=None).build_conditions(use_indexes=False)} AND {in_groups}"
    for bucket, stale in _scan_stories(
        connection, conditions, parameters, covered_key, by_feed=by_feed
    ).items():
        if bucket > 0 or (bucket == 0 and not by_feed):
            counts[bucket].subtract(stale)


def get_distribution(
    connection: Connection, story_filter: StoryFilter, categories: CategoryTable
) -> CategoryDistribution:
    counts = defaultdict(Counter, {0: _count_stories(connection, story_filter)[0]})
    return dict(_build_distributions(counts, story_filter, categories))[0]


def get_feed_distributions(
    connection: Connection, categories: CategoryTable
) -> dict[int, CategoryDistribution]:
    """Return the distribution of each feed that has stories, by feed id."""
    by_feed = _count_stories(connection, StoryFilter(), by_feed=True)
    return dict(_build_distributions(by_feed, StoryFilter(), categories))


def rank_feeds(connection: Connection, story_filter: StoryFilter, category_id: int) -> list[FeedShare]:
    """Return the feeds, other than removed ones, that have stories in a category, the most devoted first."""
    by_feed = _count_stories(connection, story_filter, by_feed=True)
    shares = []
    for feed_id, name in connection.execute(f"SELECT id, {FEED_NAME} FROM feeds WHERE state != 'removed'"):
        if count := by_feed[feed_id][category_id]:
            total = by_feed[feed_id][ALL_CATEGORIES_ID]
            shares.append(FeedShare(feed_id, name, count, total, round(count / total, 4)))
    return sorted(shares, key=lambda feed: -compute_wilson_bound(feed.stories, feed.total))


def compute_wilson_bound(count: int, total: int) -> float:
    """Return the lower end of the 95% Wilson score interval of the share `count / total`."""
    spread = _WILSON_Z * math.sqrt(count * (total - count) / total + _WILSON_Z**2 / 4)
    return (count + _WILSON_Z**2 / 2 - spread) / (total + _WILSON_Z**2)


def build_timeline(
    connection: Connection, story_filter: StoryFilter, categories: CategoryTable, total: int
) -> Timeline:
    """Use the finest step that spans 90% of the `total` stories. The outer periods take in the others."""
    if not total:
        return Timeline("day", (), 0, 0)
    first, decile, last = _get_time_range(connection, story_filter.flatten_conditions(), total)
    fitting_steps = (
        step for step, scale in _SCALES.items() if last - decile <= scale.seconds * (scale.max_periods - 1)
    )
    step: Step = next(fitting_steps, "year")
    if step == "hour" and total > _MAX_HOURLY_STORIES and story_filter == StoryFilter():
        step = "day"
    counts, names = _count_stories(connection, story_filter, step), _list_periods(step, first, last)
    keys = list(dropwhile(lambda key: not counts[key][ALL_CATEGORIES_ID], names)) or [max(names)]
    outliers = Counter[int]()
    for key in [key for key in counts if not keys[0] <= key <= keys[-1]]:
        outliers[key > keys[-1]] += counts[key][ALL_CATEGORIES_ID]
        counts[keys[-1] if key > keys[-1] else keys[0]].update(counts[key])
    sections, periods = select_sections(story_filter, categories), []
    for key in keys:
        by_section = {
            sections[index]: count for index, count in counts[key].most_common() if index in sections
        }
        periods.append(
            Period(names[key], counts[key][ALL_CATEGORIES_ID], by_section, counts[key][UNPLACED_ID])
        )
    return Timeline(step, tuple(periods), outliers[False], outliers[True])


def _get_time_range(connection: Connection, story_filter: StoryFilter, total: int) -> tuple[int, int, int]:
    """Return the Unix times of the oldest story, the first decile, and the newest up to tomorrow."""

    def fetch_time(clauses: str) -> int | None:
        query = f"SELECT published FROM filings WHERE {story_filter.build_conditions()} {clauses}"
        return fetch_integer(connection, query, story_filter.sql_parameters)

    first = fetch_time("ORDER BY published LIMIT 1") or 0
    tomorrow = timestamps.get_current_time() + timestamps.DAY
    last = fetch_time(f"AND published <= {tomorrow} ORDER BY published DESC LIMIT 1")
    if story_filter == StoryFilter() and total > _MAX_HOURLY_STORIES:
        location = counters.locate_offset(connection, ALL_CATEGORIES_ID, total // 10, newest_first=False)
        decile = location[0] if location else first
    else:
        decile = fetch_time(f"ORDER BY published LIMIT 1 OFFSET {total // 10}") or 0
    return first, decile, first if last is None else last


def _list_periods(step: Step, first: int, last: int) -> dict[int, str]:
    """Return each period's name by its key, oldest first."""
    scale = _SCALES[step]
    names: dict[int, str] = {}
    moment = timestamps.to_datetime(last)
    while len(names) < scale.max_periods:
        parts = (moment.year, moment.month, moment.day, moment.hour)[: 4 - list(_SCALES).index(step)]
        start = datetime(*(*parts, *(1, 1, 0)[len(parts) - 1 :]))  # type: ignore[arg-type]
        names[int(start.strftime("%Y%m%d%H")[: scale.digits])] = start.strftime(scale.pattern)
        if timestamps.to_unix_time(start) <= first:
            break
        moment = start - timedelta(seconds=1)
    return dict(reversed(names.items()))
