"""The rows that an operator pushes, checked and turned into stories."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime
from hashlib import blake2b
from typing import Any, NamedTuple

import pyarrow as pa

from newscat.exceptions import NewscatError, UsageError
from newscat.feeds.cleaning import split_summary_and_text
from newscat.feeds.dates import parse_date
from newscat.storage import timestamps
from newscat.storage.entries import PushedContent, PushedStory
from newscat.storage.records import NewStory, build_new_story
from newscat.tables.columns import Columns, normalize_column_name
from newscat.tables.formats import open_tables
from newscat.tables.raw import Cells, ColumnBatch, InMemoryPiece, RawTable, as_list, as_strings
from newscat.tables.stories import derive_role_columns
from newscat.utils import format_list

type PushSource = str | os.PathLike[str] | pa.Table | Iterable[str | os.PathLike[str] | Mapping[str, object]]
MAX_ID_LENGTH = 2000
BATCH_ROWS = 20_000
_RECORDS = "The records"
_COLUMN_NAMES = {
    "id": ("id", "externalid", "guid", "uuid", "uid"),
    "summary": ("summary", "description", "abstract"),
    "url": ("url", "link"),
    "author": ("author",),
    "feed": ("feed", "publisher"),
    "date": ("published", "publishedat", "pubdate", "date"),
    "deleted": ("deleted",),
}
_TEXT_ROLES = ("id", "title", "summary", "text", "url", "author", "feed", "deleted")
_FLAGS = dict.fromkeys(("true", "yes", "1"), True) | dict.fromkeys(("false", "no", "0", ""), False)
_DAY_OR_MONTH_FIRST = re.compile(r"\d\d?[-/. ]+\d\d?\b")
"""04/03/2026 is in March or in April, so it is refused."""
_MIN_UNIX_SECONDS, _MIN_UNIX_MILLISECONDS = 10**8, 10**11


class PushedRow(NamedTuple):
    number: int
    """The row's number in its table, for messages."""
    id: str
    feed: str
    deleted: bool
    published: int | None
    fields: PushedContent

    def differs_from(self, old: PushedStory | None) -> bool:
        """A row without a date keeps the stored one."""
        return old is None or self.fields != old.fields or self.published not in (None, old.published)

    def build_story(self, old: PushedStory | None, feed_id: int | None) -> NewStory:
        story_id = old.story_id if old else None
        return build_new_story(*self.fields, (), self.published, feed_id, self.id, story_id, (), False, "")


def resolve_rows(
    rows: list[PushedRow], stored: list[PushedStory], table_name: str
) -> list[tuple[PushedRow, PushedStory | None]]:
    """Pair each story that `rows` name with its last row and its stored version.

    A row without a feed names the story that was pushed without one, or else the only story with its id.
    Raises `UsageError` if several feeds have that id.
    """
    by_key = {(story.external_id, story.feed): story for story in stored}
    ambiguous_ids = {row.id for row in rows if not row.feed}
    ambiguous_ids &= {row.id for row in rows if row.feed} | {
        story.external_id for story in stored if story.feed
    }
    feeds_by_id: dict[str, set[str]] = {external_id: set() for external_id in ambiguous_ids}
    for external_id, feed in by_key:
        if external_id in feeds_by_id:
            feeds_by_id[external_id].add(feed)
    latest: dict[tuple[str, str], PushedRow] = {}
    for row in rows:
        if (feeds := feeds_by_id.get(row.id)) is not None:
            if not row.feed and feeds and "" not in feeds:
                if len(feeds) > 1:
                    raise _build_row_error(
                        table_name,
                        row.number,
                        f"the id {row.id[:100]!r} is in the feeds {format_list(sorted(map(repr, feeds)))}. "
                        "Name one of them in the column 'feed'.",
                    )
                row = row._replace(feed=next(iter(feeds)))
            if not row.deleted:
                feeds.add(row.feed)
        latest[row.id, row.feed] = row
    return [(row, by_key.get(key)) for key, row in latest.items()]


def _build_row_error(table_name: str, number: int, message: object) -> NewscatError:
    error_type = UsageError if table_name == _RECORDS else NewscatError
    return error_type(f"{table_name}, row {number}: {message}")


def open_sources(source: PushSource, columns: Columns | None) -> list[tuple[RawTable, dict[str, int]]]:
    """Each table with the column for each role."""
    columns = columns or Columns()
    if isinstance(source, Iterator):
        source = list(source)
    if isinstance(source, list | tuple) and any(isinstance(item, Mapping) for item in source):
        tables = [_build_records_table(source)]
    else:
        tables = open_tables(source, columns)
    return [_find_column_roles(table, columns) for table in tables if table.row_count]


def _build_records_table(records: Sequence[Any]) -> RawTable:
    names: dict[str, object] = {"id": None}
    for number, record in enumerate(records, 1):
        if not isinstance(record, Mapping):
            raise UsageError(
                f'The records, row {number}: expected an object such as {{"id": "a1", "title": "..."}}.'
            )
        names.update(record)
    batch = ColumnBatch(
        [[record.get(name) for record in records] for name in names], range(1, len(records) + 1)
    )
    return RawTable(_RECORDS, list(map(str, names)), [InMemoryPiece(batch)], len(records))


def _find_column_roles(table: RawTable, columns: Columns) -> tuple[RawTable, dict[str, int]]:
    keys = [normalize_column_name(name) for name in table.names]
    indices_by_role = columns.find_role_columns(table.names, table.location)
    table, roles = derive_role_columns(
        table, {role: indices for role, indices in indices_by_role.items() if role in ("title", "text")}
    )
    for role, names in _COLUMN_NAMES.items():
        if matches := [keys.index(name) for name in names if name in keys]:
            roles[role] = matches[0]
    if not {"title", "text"} & roles.keys() and not {"id", "deleted"} <= roles.keys():
        listing = ", ".join(repr(name[:40]) for name in table.names[:30])
        raise UsageError(f"{table.location}: there is no title or text, only {listing}.")
    return table, roles


def read_rows(table: RawTable, roles: dict[str, int]) -> Iterator[list[PushedRow]]:
    """Yield batches of checked rows."""
    for piece in table.pieces:
        batch = piece(list(roles.values()))
        for start in range(0, len(batch.row_numbers), BATCH_ROWS):
            part = slice(start, start + BATCH_ROWS)
            cells = {role: column[part] for role, column in zip(roles, batch.columns, strict=True)}
            yield _build_rows(cells, list(map(int, batch.row_numbers[part])), table.location)


def _build_rows(cells: dict[str, Cells], numbers: list[int], table_name: str) -> list[PushedRow]:
    """Check and convert `cells`, which are columns by role."""

    def parse_column[Cell, Value](parse: Callable[[Cell], Value], column: Iterable[Cell]) -> list[Value]:
        values: list[Value] = []
        try:
            for cell in column:
                values.append(parse(cell))
        except UsageError as error:
            raise _build_row_error(table_name, numbers[len(values)], error) from None
        return values

    ids, titles, summaries, texts, urls, authors, feeds, flags = (
        _read_texts(cells[role]) if role in cells else [""] * len(numbers) for role in _TEXT_ROLES
    )
    if "id" not in cells:
        ids = list(map(_generate_id, urls, titles, summaries, texts))
    ids, flags_deleted = parse_column(_check_id, ids), parse_column(_parse_deleted, flags)
    dates = cells.get("date", [None] * len(numbers))
    is_timestamp = not isinstance(dates, list) and pa.types.is_timestamp(dates.type)
    times = _read_timestamps(dates) if is_timestamp else parse_column(_parse_published, as_list(dates))
    summaries, texts = map(list, zip(*map(split_summary_and_text, summaries, texts), strict=True))
    contents = map(PushedContent._make, zip(titles, summaries, texts, urls, authors, strict=True))
    rows = list(map(PushedRow._make, zip(numbers, ids, feeds, flags_deleted, times, contents, strict=True)))
    return rows if "id" in cells else _separate_dates(rows)


def _separate_dates(rows: list[PushedRow]) -> list[PushedRow]:
    """Rows with the same words get the same generated id, but are other stories if their dates differ."""
    first_dates: dict[str, int | None] = {}
    return [
        row
        if first_dates.setdefault(row.id, row.published) == row.published
        else row._replace(id=f"{row.id}-{row.published}")
        for row in rows
    ]


def _read_texts(cells: Cells) -> list[str]:
    return [text.strip().replace("\0", "\ufffd") if text else "" for text in as_strings(cells).to_pylist()]


def _read_timestamps(cells: pa.Array) -> list[int | None]:
    seconds = cells.cast(pa.timestamp("s"), safe=False).cast(pa.int64()).to_pylist()
    return [value and min(max(value, timestamps.EARLIEST), timestamps.LATEST) for value in seconds]


def _generate_id(*texts: str) -> str:
    return blake2b("\n".join(texts).encode(), digest_size=12).hexdigest()


def _check_id(external_id: str) -> str:
    if not 0 < len(external_id) <= MAX_ID_LENGTH:
        raise UsageError(f"id must have 1 to {MAX_ID_LENGTH:,} characters.")
    return external_id


def _parse_deleted(flag: str) -> bool:
    if (deleted := _FLAGS.get(flag.lower())) is None:
        raise UsageError(f"deleted must be true or false, not {flag[:40]!r}.")
    return deleted


def _parse_published(cell: object) -> int | None:
    if isinstance(cell, str):
        cell = cell.strip()
        if len(cell) in (9, 10, 13) and cell.isdecimal():
            cell = int(cell)
    if cell is None or cell == "" or cell != cell:
        return None
    moment = _read_time(cell) if isinstance(cell, str) else cell
    if isinstance(moment, date):
        return timestamps.to_unix_time(moment)
    if isinstance(moment, (int, float)) and moment >= _MIN_UNIX_SECONDS:
        seconds = moment if moment < _MIN_UNIX_MILLISECONDS else moment // 1000
        if seconds <= timestamps.LATEST:
            return int(seconds)
    raise UsageError(
        f"published must be a time such as 2026-01-31T08:00:00Z, or Unix time, not {str(cell)[:40]!r}."
    )


def _read_time(text: str) -> datetime | None:
    """An archive may go back further than any feed does."""
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return None if _DAY_OR_MONTH_FIRST.match(text) else parse_date(text)
