"""Search and browsing: a page of story ids and facet counts. A duplicate group shows its first match."""

import heapq
import json
import sqlite3
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from itertools import chain, compress
from operator import itemgetter, not_
from typing import NamedTuple

from newscat.exceptions import UsageError
from newscat.storage import counters, timestamps
from newscat.storage.categories import ALL_CATEGORIES_ID, parse_category_ids
from newscat.storage.conditions import Condition
from newscat.storage.connections import get_error_code
from newscat.storage.database import Connection, fetch_column, fetch_integer, to_json_array
from newscat.storage.records import Order
from newscat.storage.story_filter import StoryFilter

_TIMEOUT_SECONDS = 5.0
"""CPU time per million stories, and for any smaller archive."""
_PROGRESS_INTERVAL = 50_000
_TITLE_WEIGHT = 3.0
_SORT_KEYS: dict[Order, str] = {
    # Integers, because SQLite is slow to print fractions. The commonest words score about 1e-6.
    "relevance": f"CAST(bm25(search_index, {_TITLE_WEIGHT}, 1.0, 0.0) * -1e9 AS INTEGER)",
    "newest": "published - backlog * (1 << 40)",
    "oldest": "published + backlog * (1 << 40)",
    "added": "id",
}
_TYPED_BONUS = "(1 << 50) * (+id IN (SELECT rowid FROM search_index(:typed_match)))"
"""BM25 alone would rank the rarest form of a word first, so the words as typed come before it."""
_EVENT_KEY = "coalesce(-event_id, group_id)"
_ORDERS: dict[Order, str] = {
    "relevance": "published DESC, id DESC",
    "newest": "published DESC, id DESC",
    "oldest": "published, id",
    "added": "id DESC",
}
_SIGNATURES = """group_concat(shelves, ' ') FILTER (WHERE group_id IS NULL),
    group_concat(group_id || ' ' || id || ' ' || shelves, ' ') FILTER (WHERE group_id IS NOT NULL)"""
_MIN_PACKED_MATCHES, _MAX_PACKED_ID_GAP = 1000, 1000
"""Packed codes are faster than a join from this many matches, up to this mean gap between their ids."""
_MIN_SCANNED_RESULTS = 5000
"""From this many results, a scan in date order fills a page sooner than sorting them all."""
_Member = tuple[str, str, str]
"""A story that has duplicates: its group id, id and category list."""


class Counts(NamedTuple):
    total: int
    by_category: dict[int, int]
    """By category id: the total if that category replaced `StoryFilter.include`."""


def search_stories(
    connection: Connection, story_filter: StoryFilter, order: Order, limit: int, offset: int, *, counts: bool
) -> tuple[list[int], Counts | None]:
    """Return a page of story ids and, with `counts`, the facet counts. Raises `UsageError` on a timeout."""
    with nullcontext() if story_filter.query.is_simple else _enforce_timeout(connection):
        if story_filter.query.match:
            if order == "relevance" and not story_filter.query.phrases:
                order = "newest"
            if order == "relevance" and (matches := _list_dense_matches(connection, story_filter)):
                ids, by_signature = _rank_by_codes(connection, story_filter, matches, limit, offset)
            else:
                ids, by_signature = _rank_by_join(connection, story_filter, order, limit, offset)
            return ids, _sum_signatures(by_signature, story_filter) if counts else None
        if totals := _count_unranked(connection, story_filter) if counts else None:
            # A limit beyond the last result would scan the rest of the index.
            limit = min(limit, totals.total - offset)
            if totals.total >= _MIN_SCANNED_RESULTS and story_filter.conditions:
                conditions = tuple(Condition(sql, sql) for _, sql in story_filter.conditions)
                story_filter = replace(story_filter, conditions=conditions)
        return browse_stories(connection, story_filter, order, limit, offset) if limit > 0 else [], totals


@contextmanager
def _enforce_timeout(connection: Connection) -> Iterator[None]:
    """The timeout is in thread CPU time, so that it does not depend on the machine's load."""
    story_count = counters.read_count(connection, ALL_CATEGORIES_ID)
    seconds = _TIMEOUT_SECONDS * max(1, story_count / 1e6)
    deadline = time.thread_time() + seconds
    connection.set_progress_handler(lambda: time.thread_time() > deadline, _PROGRESS_INTERVAL)
    try:
        yield
    except sqlite3.OperationalError as error:
        if get_error_code(error) != sqlite3.SQLITE_INTERRUPT:
            raise
        if time.thread_time() <= deadline:
            # Ctrl-C arrived in the handler, whose exceptions sqlite3 discards.
            raise KeyboardInterrupt from None
        raise UsageError(
            f"The search was stopped at its limit of {seconds:.0f} seconds. "
            "Use fewer or rarer words, or longer prefixes."
        ) from None
    finally:
        connection.set_progress_handler(None, 0)


def _list_dense_matches(connection: Connection, story_filter: StoryFilter) -> list[int] | None:
    """Return the matching ids if packed codes are the fastest way to filter and count them."""
    # A prefix's matches take too long to list twice.
    if story_filter.query.has_prefix or replace(story_filter, last_id=None).has_limits:
        return None
    (joined_ids,) = connection.execute(
        "SELECT group_concat(rowid) FROM search_index(:match) WHERE rowid <= :last_id",
        story_filter.sql_parameters,
    ).fetchone()
    if not joined_ids or joined_ids.count(",") < _MIN_PACKED_MATCHES:
        return None
    ids: list[int] = json.loads(f"[{joined_ids}]")
    return ids if ids[-1] - ids[0] < len(ids) * _MAX_PACKED_ID_GAP else None


def _rank_by_codes(
    connection: Connection, story_filter: StoryFilter, matches: list[int], limit: int, offset: int
) -> tuple[list[int], Counter[str]]:
    """Count by packed codes, then rank only the visible stories. Neither step joins a table."""
    first_block = matches[0] // counters.BLOCK_SIZE
    start = first_block * counters.BLOCK_SIZE
    packed = counters.read_codes(connection, first_block, matches[-1] // counters.BLOCK_SIZE)
    indices = [story_id - start for story_id in matches] if start else matches
    codes = itemgetter(*indices)(packed)
    counts = Counter(codes)
    category_lists = counters.read_category_lists(connection, counts)
    accepted_codes = {code for code in category_lists if story_filter.accepts_list(category_lists[code])}
    is_visible = bytearray(len(packed))
    for index in compress(indices, map(accepted_codes.__contains__, codes)):
        is_visible[index] = 1
    (grouped,) = connection.execute(
        f"""SELECT group_concat(coalesce(group_id, filings.id) || ' ' || filings.id || ' ' || shelves, ' ')
            FROM json_each(?) CROSS JOIN filings ON filings.id = value
            WHERE {replace(story_filter, last_id=None).build_conditions(use_indexes=False)}""",
        [to_json_array(compress(matches, map(not_, codes)) if counters.UNPACKED in counts else ())],
    ).fetchone()
    by_signature, members = _parse_signatures(None, grouped)
    by_signature.update({category_lists[code]: counts[code] for code in category_lists})
    hidden = _find_later_duplicates(members, story_filter.include)
    for _, story_id, category_list in members:
        is_visible[int(story_id) - start] = story_id not in hidden and story_filter.accepts_list(
            category_list
        )
    query, ranked = story_filter.query, list[int]()
    other_forms = [f"{query.match} NOT {query.typed_match}"] if query.match != query.typed_match else []
    for match in (query.typed_match, *other_forms):
        if len(ranked) < offset + limit:
            ranked += fetch_column(
                connection,
                f"""SELECT rowid FROM search_index(?) WHERE substr(?, rowid - ?, 1) = x'01'
                    ORDER BY {_SORT_KEYS["relevance"]} DESC, rowid DESC LIMIT ?4""",
                [match, is_visible, start - 1, offset + limit - len(ranked)],
            )
    return ranked[offset:], by_signature


def _rank_by_join(
    connection: Connection, story_filter: StoryFilter, order: Order, limit: int, offset: int
) -> tuple[list[int], Counter[str]]:
    """One pass over the matches serves the page and the counts. LIMIT keeps bm25 in the inner query."""
    sort_key, query = _SORT_KEYS[order], story_filter.query
    if order == "relevance" and query.match != query.typed_match:
        sort_key = f"{sort_key} + {_TYPED_BONUS}"
    ungrouped, grouped, ids, keys = connection.execute(
        f"""SELECT {_SIGNATURES}, group_concat(id) FILTER (WHERE key IS NOT NULL), group_concat(key) FROM (
                SELECT id, {_EVENT_KEY if story_filter.folds_events else "group_id"} AS group_id, shelves,
                    CASE WHEN {story_filter.include_condition} THEN {sort_key} END AS key
                FROM search_index(:match) CROSS JOIN filings ON id = search_index.rowid
                WHERE {story_filter.build_conditions(use_indexes=False)} LIMIT -1)""",
        story_filter.sql_parameters,
    ).fetchone()
    by_signature, members = _parse_signatures(ungrouped, grouped)
    hidden = _find_later_duplicates(members, story_filter.include)
    match_ids, sort_keys = (ids or "").split(","), json.loads(f"[{keys or ''}]")
    # The ids are ascending, and ties keep the order in which they are given.
    select_top, indices = (heapq.nsmallest, range(len(sort_keys)))
    if order != "oldest":
        select_top, indices = heapq.nlargest, indices[::-1]
    top_indices = select_top(offset + limit + len(hidden), indices, sort_keys.__getitem__)
    visible_ids = [int(match_ids[index]) for index in top_indices if match_ids[index] not in hidden]
    return visible_ids[offset : offset + limit], by_signature


def _parse_signatures(ungrouped: str | None, grouped: str | None) -> tuple[Counter[str], list[_Member]]:
    """Parse the values of `_SIGNATURES`."""
    by_signature = Counter((ungrouped or "").split())
    if not grouped:
        return by_signature, []
    fields = grouped.split()
    members = list(zip(fields[::3], fields[1::3], fields[2::3], strict=True))
    groups: dict[str, set[str]] = defaultdict(set)
    for group, _, category_list in members:
        groups[group].add(category_list)
    by_signature.update(map(counters.build_signature, groups.values()))
    return by_signature, members


def _find_later_duplicates(members: list[_Member], include: frozenset[int]) -> set[str]:
    seen, later = set(), set()
    for group, story_id, category_list in members:
        if not include or not include.isdisjoint(parse_category_ids(category_list)):
            if group in seen:
                later.add(story_id)
            seen.add(group)
    return later


def _count_unranked(connection: Connection, story_filter: StoryFilter) -> Counts:
    if (category_id := replace(story_filter, feed_id=None).single_category_id) is not None:
        by_category = counters.read_counts(connection, story_filter.feed_id or counters.SEARCH_RESULTS)
        total = by_category.get(category_id, 0)
        by_category.pop(ALL_CATEGORIES_ID, None)
        return Counts(total, by_category)
    if story_filter.by_category_only:
        return _count_by_category_filter(connection, story_filter)
    if story_filter.last_id and (current := replace(story_filter, last_id=None)).by_category_only:
        last_id = fetch_integer(connection, "SELECT coalesce(max(id), 0) FROM filings") or 0
        if last_id - story_filter.last_id < story_filter.last_id:
            return _subtract_later_stories(connection, _count_unranked(connection, current), story_filter)
    return _count_by_scan(connection, story_filter)


def _count_by_scan(connection: Connection, story_filter: StoryFilter) -> Counts:
    source, parameters = f"filings WHERE {story_filter.build_conditions()}", story_filter.sql_parameters
    if story_filter.folds_events:
        query = f"""SELECT replace(signature, ',,,', ',|,'), count(*) FROM (
            SELECT group_concat(DISTINCT shelves) AS signature FROM {source}
            GROUP BY coalesce({_EVENT_KEY}, id)) GROUP BY signature"""
        return _sum_signatures(dict(connection.execute(query, parameters)), story_filter)
    row = connection.execute(f"SELECT {_SIGNATURES} FROM {source}", parameters).fetchone()
    return _sum_signatures(_parse_signatures(*row)[0], story_filter)


def _subtract_later_stories(connection: Connection, current: Counts, story_filter: StoryFilter) -> Counts:
    """Return the counts as of `last_id`, by counting again only the groups that have a later story."""
    later = f"filings WHERE id > {story_filter.last_id}"
    sql = f"""id IN (SELECT id FROM {later}
        UNION ALL SELECT id FROM filings WHERE group_id IN (SELECT group_id FROM {later}))"""
    changed = replace(story_filter, conditions=(Condition(sql, sql),))
    before, after = (_count_by_scan(connection, part) for part in (changed, replace(changed, last_id=None)))
    by_category = Counter(current.by_category) + Counter(before.by_category) - Counter(after.by_category)
    return Counts(current.total + before.total - after.total, by_category)


def _count_by_category_filter(connection: Connection, story_filter: StoryFilter) -> Counts:
    """Adjust the counts of all stories by only the signatures that contain a filtered category."""
    condition = StoryFilter(include=story_filter.include | story_filter.exclude).include_condition
    by_signature = dict(connection.execute(f"SELECT * FROM shelvings WHERE {condition}"))
    by_category = Counter(counters.read_counts(connection, counters.SEARCH_RESULTS))
    other_count = by_category.pop(ALL_CATEGORIES_ID, 0) - sum(by_signature.values())
    filtered = _sum_signatures(by_signature, story_filter)
    by_category.subtract(_sum_signatures(by_signature, StoryFilter()).by_category)
    by_category.update(filtered.by_category)
    return Counts(filtered.total + (0 if story_filter.include else other_count), +by_category)


def _sum_signatures(by_signature: dict[str, int], story_filter: StoryFilter) -> Counts:
    include, exclude = story_filter.include, story_filter.exclude
    total, by_category = 0, defaultdict[int, int](int)
    for signature, count in by_signature.items():
        if exclude or "|" in signature:
            members = filter(exclude.isdisjoint, map(parse_category_ids, signature.split("|")))
            category_ids = tuple(set(chain(*members)))
        else:
            category_ids = parse_category_ids(signature)
        for category_id in category_ids:
            by_category[category_id] += count
        if category_ids and not (include and include.isdisjoint(category_ids)):
            total += count
    return Counts(total, by_category)


def browse_stories(
    connection: Connection, story_filter: StoryFilter, order: Order, limit: int, offset: int = 0
) -> list[int]:
    """Return a page of ids, ignoring `query.match`. In date order, the undated backlog comes last."""
    if order == "added":
        return _browse_range(connection, story_filter, "id <= :last_id", order, limit, offset)
    dated, dated_offset = "NOT backlog", offset
    if (category_id := story_filter.single_category_id) is not None:
        location = counters.locate_offset(connection, category_id, offset, newest_first=order != "oldest")
        day, dated_offset = location or (0, 0)
        bound = f"published >= {day}" if order == "oldest" else f"published < {day + timestamps.DAY}"
        dated = f"NOT backlog AND {bound}" if location else "0"
    ids = _browse_range(connection, story_filter, dated, order, limit, dated_offset)
    if len(ids) == limit or not connection.execute("SELECT 1 FROM filings WHERE backlog LIMIT 1").fetchone():
        return ids
    offset -= offset if ids else len(_browse_range(connection, story_filter, "NOT backlog", order, offset, 0))
    return ids + _browse_range(connection, story_filter, "backlog", order, limit - len(ids), offset)


def _browse_range(
    connection: Connection, story_filter: StoryFilter, condition: str, order: Order, limit: int, offset: int
) -> list[int]:
    source = "filings AS story"
    if order == "added" and story_filter.feed_id is not None:
        # Only this table's index has a feed's stories in order of id.
        source = f"(SELECT id FROM articles WHERE feed_id = :feed_id) CROSS JOIN {source} USING (id)"

    def build_first_condition(key: str, index: str) -> str:
        return f"""{key} IS NULL OR (SELECT 1 FROM filings INDEXED BY {index} WHERE {key} = story.{key}
            AND id < story.id AND {story_filter.include_condition}
            AND {story_filter.build_conditions(use_indexes=False)} ORDER BY id DESC) IS NULL"""

    return fetch_column(
        connection,
        f"""SELECT id FROM {source}
            WHERE {condition} AND {story_filter.include_condition} AND {story_filter.build_conditions()}
            AND (group_id = id OR {build_first_condition("group_id", "filings_by_group")})
            AND ({build_first_condition("event_id", "filings_by_event") if story_filter.folds_events else 1})
            ORDER BY {_ORDERS[order]} LIMIT :limit OFFSET :offset""",
        story_filter.sql_parameters | {"limit": limit, "offset": offset},
    )
