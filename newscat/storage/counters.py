"""Denormalized category counts and packed codes, so that browsing and counting do not scan the archive.

Muted stories are in no counter.
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import date
from functools import lru_cache
from itertools import compress, groupby, repeat
from typing import NamedTuple

from newscat.storage import timestamps
from newscat.storage.bulk import execute_with_rows, fetch_columns, insert_rows
from newscat.storage.categories import ALL_CATEGORIES_ID, parse_category_ids
from newscat.storage.database import (
    IN_JSON_ARRAY,
    Connection,
    DamageError,
    fetch_column,
    fetch_integer,
    to_json_array,
)

SEARCH_RESULTS = -1
"""The scope that counts as search does: a duplicate group once per category, at its first story there.

A feed's id is the scope that counts its own stories in the same way, but not by day.
"""
ALL_TIME = 0
_NO_DAY = -(2**40)
"""Undated stories of a feed's first poll follow all others in results, so they count under no date."""
BLOCK_SIZE = 2000
"""Codes per row of `packed_shelves`, which fill one page. They count many matches without a join."""
UNPACKED = 0
"""The code of a story that is muted or has duplicates, or whose category list exceeded `_MAX_CODE`."""
_BLOCK_BYTES = 2 * BLOCK_SIZE
_MAX_CODE = 2**16 - 1
type _Counters = Counter[tuple[int, int, tuple[int, ...]]]


class _Filings(NamedTuple):
    ids: list[int]
    group_ids: list[int | None]
    category_lists: list[str]
    feed_ids: list[int | None]
    days: list[int]
    """Since 1970, or `_NO_DAY`."""

    def select_ungrouped(self) -> _Filings:
        mask = [group_id is None for group_id in self.group_ids]
        return _Filings._make(list(compress(column, mask)) for column in self)


@lru_cache(maxsize=2**14)
def get_periods(day: int) -> tuple[int, int, int, int]:
    """Return the keys of the day, month, year and all time that contain `day`, in days since 1970."""
    start = timestamps.to_datetime(day * timestamps.DAY)
    month = start.year * 100 + start.month
    return month * 100 + start.day, month, start.year, ALL_TIME


@contextmanager
def update_counters(connection: Connection, story_ids: Collection[int]) -> Iterator[None]:
    """Keep counters and codes correct while the block inserts, updates or deletes these assignments."""
    duplicate_ids = fetch_column(
        connection,
        """SELECT id FROM filings WHERE group_id IN
           (SELECT group_id FROM json_each(?) JOIN filings ON filings.id = value)""",
        [to_json_array(story_ids)],
    )
    ids = sorted({*duplicate_ids, *story_ids})
    before = _count_stories(_read_filings(connection, ids))
    yield
    filings = _read_filings(connection, ids)
    _update_codes(connection, sorted(story_ids), filings)
    by_day, by_signature = _count_stories(filings)
    by_day.subtract(before[0])
    by_signature.subtract(before[1])
    _apply_deltas(connection, "tallies", ("scope", "period", "shelf"), _sum_by_period(by_day))
    _apply_deltas(connection, "shelvings", ("shelves",), {(key,): by_signature[key] for key in by_signature})


def build_signature(category_lists: set[str]) -> str:
    """Return the key of a duplicate group whose stories have `category_lists`."""
    return "|".join(sorted(category_lists))


def _read_filings(connection: Connection, ids: list[int]) -> _Filings:
    """Read the stories of `ids` that exist and are not muted, in that order."""
    day = f"(published - {timestamps.EARLIEST}) / {timestamps.DAY} + {timestamps.EARLIEST // timestamps.DAY}"
    query = f"""SELECT filings.id, group_id, shelves, feed_id, iif(backlog, {_NO_DAY}, {day})
        FROM json_each(?) CROSS JOIN filings ON filings.id = value WHERE NOT muted"""
    return _Filings._make(fetch_columns(connection, query, len(_Filings._fields), [to_json_array(ids)]))


def _count_stories(filings: _Filings) -> tuple[_Counters, Counter[str]]:
    """Count `filings` by (scope, day, ids of the categories that they count in), and by signature."""
    _, _, category_lists, feed_ids, days = filings.select_ungrouped()
    by_signature = Counter(category_lists)
    ids_by_list = {key: (*parse_category_ids(key), ALL_CATEGORIES_ID) for key in by_signature}
    id_tuples = list(map(ids_by_list.__getitem__, category_lists))
    by_day: _Counters = Counter(zip(repeat(SEARCH_RESULTS), days, id_tuples))
    by_month = Counter(zip(feed_ids, map(_get_month_start, days), id_tuples, strict=True))
    by_day.update({(feed_id, day, ids): count for (feed_id, day, ids), count in by_month.items() if feed_id})
    groups: dict[int, dict[int | None, set[str]]] = defaultdict(lambda: defaultdict(set))
    for _, group_id, category_list, feed_id, day in compress(zip(*filings, strict=True), filings.group_ids):
        for scope in (SEARCH_RESULTS,) if feed_id is None else (SEARCH_RESULTS, feed_id):
            category_ids = {*parse_category_ids(category_list), ALL_CATEGORIES_ID}
            if earlier := groups[scope][group_id]:
                category_ids.difference_update([ALL_CATEGORIES_ID], *map(parse_category_ids, earlier))
            earlier.add(category_list)
            by_day[scope, day, tuple(category_ids)] += 1
    by_signature.update(map(build_signature, groups[SEARCH_RESULTS].values()))
    return by_day, by_signature


@lru_cache(maxsize=2**14)
def _get_month_start(day: int) -> int:
    return day if day == _NO_DAY else day + 1 - get_periods(day)[0] % 100


def _sum_by_period(by_day: _Counters) -> dict[tuple[int, int, int], int]:
    """Return the counts by (scope, period, category id)."""
    by_category: dict[tuple[int, int], dict[int, int]] = defaultdict(lambda: defaultdict(int))
    for (scope, day, category_ids), count in by_day.items():
        counts = by_category[scope, day]
        for category_id in category_ids:
            counts[category_id] += count
    by_period: dict[tuple[int, int, int], int] = defaultdict(int)
    for (scope, day), counts in by_category.items():
        for period in (ALL_TIME,) if day == _NO_DAY else get_periods(day)[scope > 0 :]:
            for category_id, count in counts.items():
                by_period[scope, period, category_id] += count
    return by_period


def _apply_deltas[Key: tuple[object, ...]](
    connection: Connection, table: str, key_columns: tuple[str, ...], deltas: dict[Key, int]
) -> None:
    insert_rows(
        connection,
        table,
        ((*key, delta) for key, delta in deltas.items() if delta),
        "ON CONFLICT DO UPDATE SET stories = stories + excluded.stories",
    )
    execute_with_rows(
        connection,
        f"DELETE FROM {table} WHERE ({', '.join(key_columns)}) IN {{rows}} AND stories = 0",
        (key for key, delta in deltas.items() if delta < 0),
    )


def read_counts(connection: Connection, scope: int) -> dict[int, int]:
    """Return the all-time story counts of `scope` by category id."""
    rows = connection.execute(
        "SELECT shelf, stories FROM tallies WHERE scope = ? AND period = ?", [scope, ALL_TIME]
    )
    return dict(rows)


def read_count(connection: Connection, category_id: int) -> int:
    """Return the number of search results in one category."""
    query = "SELECT stories FROM tallies WHERE (scope, period, shelf) = (?, ?, ?)"
    return fetch_integer(connection, query, [SEARCH_RESULTS, ALL_TIME, category_id]) or 0


def locate_offset(
    connection: Connection, category_id: int, offset: int, *, newest_first: bool
) -> tuple[int, int] | None:
    """Return the day, as Unix time, of the category's result at `offset`, and its offset in that day."""
    period = 0
    for first, last in ((1000, 9999), (1, 12), (1, 31)):
        rows = connection.execute(
            f"""SELECT period, stories FROM tallies WHERE scope = {SEARCH_RESULTS} AND period BETWEEN ? AND ?
                AND shelf = ? ORDER BY period {"DESC" if newest_first else "ASC"}""",
            [period * 100 + first, period * 100 + last, category_id],
        )
        for period, count in rows:  # noqa: B007
            if offset < count:
                break
            offset -= count
        else:
            return None
    return timestamps.to_unix_time(date(period // 10000, period // 100 % 100, period % 100)), offset


def _update_codes(connection: Connection, sorted_ids: list[int], filings: _Filings) -> None:
    """Update the packed codes of `sorted_ids`, whose assignments are now `filings`."""
    ids, _, category_lists, _, _ = filings.select_ungrouped()
    codes = map(_get_or_add_codes(connection, category_lists).__getitem__, category_lists)
    code_by_id = dict(zip(ids, codes, strict=True))
    for block, block_ids in groupby(sorted_ids, lambda story_id: story_id // BLOCK_SIZE):
        packed = read_codes(connection, block, block)
        for story_id in block_ids:
            packed[story_id % BLOCK_SIZE] = code_by_id.get(story_id, UNPACKED)
        if any(packed):
            connection.execute("REPLACE INTO packed_shelves VALUES (?, ?)", [block, packed])
        else:
            connection.execute("DELETE FROM packed_shelves WHERE block = ?", [block])


def read_codes(connection: Connection, first_block: int, last_block: int) -> memoryview:
    """Return the uint16 code of each story id from `first_block * BLOCK_SIZE` to the end of `last_block`."""
    packed = memoryview(bytearray((last_block - first_block + 1) * _BLOCK_BYTES))
    for index, codes in connection.execute(
        "SELECT block - :first, CAST(codes AS BLOB) FROM packed_shelves WHERE block BETWEEN :first AND :last",
        {"first": first_block, "last": last_block},
    ):
        if len(codes or b"") != _BLOCK_BYTES:
            raise DamageError("the stories' categories are unreadable")
        packed[index * _BLOCK_BYTES : (index + 1) * _BLOCK_BYTES] = codes
    return packed.cast("H")


def read_category_lists(connection: Connection, codes: Iterable[int]) -> dict[int, str]:
    """Return the category list of each of `codes` but `UNPACKED`. Raises `DamageError` if one is missing."""
    stored_codes = [_swap_to_little_endian(code) for code in codes if code != UNPACKED]
    rows = connection.execute(
        f"SELECT * FROM shelf_codes WHERE code {IN_JSON_ARRAY}", [to_json_array(stored_codes)]
    ).fetchall()
    if len(rows) != len(stored_codes):
        raise DamageError("a story's categories are missing")
    return {_swap_to_little_endian(code): category_list for code, category_list in rows}


def _get_or_add_codes(connection: Connection, category_lists: Iterable[str]) -> dict[str, int]:
    distinct_lists = [to_json_array(dict.fromkeys(category_lists))]
    connection.execute(
        "INSERT OR IGNORE INTO shelf_codes (shelves) SELECT value FROM json_each(?)", distinct_lists
    )
    query = f"SELECT shelves, code FROM shelf_codes WHERE shelves {IN_JSON_ARRAY}"
    return {
        category_list: _swap_to_little_endian(code) if code <= _MAX_CODE else UNPACKED
        for category_list, code in zip(*fetch_columns(connection, query, 2, distinct_lists), strict=True)
    }


def _swap_to_little_endian(code: int) -> int:
    """Convert between native byte order and the file's, in either direction."""
    return int.from_bytes(code.to_bytes(2, sys.byteorder), "little")
