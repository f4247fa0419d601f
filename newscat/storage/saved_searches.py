"""Saved searches, and what rules and alerts share with them: a unique name and a stored filter."""

import json
from dataclasses import dataclass
from typing import Any, Literal, cast

from newscat.exceptions import NotFoundError, UsageError, did_you_mean
from newscat.storage import timestamps
from newscat.storage.database import Connection, fetch_integer
from newscat.storage.filter_spec import FilterSpec
from newscat.storage.records import Record

type Table = Literal["saved_searches", "rules", "alerts"]
type Reference = int | str
"""An id, or a name in any letter case."""
MAX_NAME_LENGTH = 100
_NOUNS: dict[Table, str] = {"saved_searches": "saved search", "rules": "rule", "alerts": "alert"}


@dataclass(frozen=True, slots=True)
class SavedSearch(Record):
    id: int
    name: str
    filter: dict[str, Any]
    """The keyword arguments of `Archive.search`."""
    created: str


def insert_named_filter(
    connection: Connection, table: Table, name: str, spec: FilterSpec, **columns: object
) -> int:
    """Insert a row with the further `columns`, and return its id. Raises `UsageError` for a bad `name`."""
    name = " ".join(name.split())
    if not (
        0 < len(name) <= MAX_NAME_LENGTH and name.replace("\u200c", "").replace("\u200d", "").isprintable()
    ):
        raise UsageError(f"`name` must have 1 to {MAX_NAME_LENGTH} printable characters.")
    if name.casefold() in _read_ids(connection, table):
        raise UsageError(f"The {_NOUNS[table]} {name!r} exists already. Remove it, or choose another name.")
    values = {"name": name, "filter": json.dumps(spec), "created": timestamps.get_current_time(), **columns}
    insert = f"INSERT INTO {table} ({', '.join(values)}) VALUES (:{', :'.join(values)})"
    return cast(int, connection.execute(insert, values).lastrowid)


def find_id(connection: Connection, table: Table, reference: Reference) -> int:
    """Return the id of the row `reference`, or raise `NotFoundError`."""
    if isinstance(reference, int):
        if abs(reference) < 2**63 and fetch_integer(
            connection, f"SELECT 1 FROM {table} WHERE id = ?", [reference]
        ):
            return reference
        raise NotFoundError(f"There is no {_NOUNS[table]} {reference}.")
    ids = _read_ids(connection, table)
    if row_id := ids.get(" ".join(reference.split()).casefold()):
        return row_id
    raise NotFoundError(f"There is no {_NOUNS[table]} {reference[:200]!r}.{did_you_mean(reference, ids)}")


def _read_ids(connection: Connection, table: Table) -> dict[str, int]:
    return {name.casefold(): row_id for name, row_id in connection.execute(f"SELECT name, id FROM {table}")}


def delete_row(connection: Connection, table: Table, row_id: int) -> None:
    connection.execute(f"DELETE FROM {table} WHERE id = ?", [row_id])


def list_saved_searches(connection: Connection, search_id: int | None = None) -> list[SavedSearch]:
    """Return all saved searches in order of name, or only `search_id`."""
    rows = connection.execute(
        "SELECT id, name, filter, created FROM saved_searches WHERE id = coalesce(?, id) ORDER BY name",
        [search_id],
    )
    return [
        SavedSearch(row_id, name, json.loads(spec), timestamps.format_iso(created))
        for row_id, name, spec, created in rows
    ]


def read_saved_filter(connection: Connection, name: str) -> FilterSpec:
    """Return a saved search's filter, which never has the key `saved`. Raises `NotFoundError`."""
    (search,) = list_saved_searches(connection, find_id(connection, "saved_searches", name))
    return cast(FilterSpec, search.filter)
