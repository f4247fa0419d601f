"""Reading and writing many rows with few statements.

`executemany` and a cursor release the GIL for each row, and each time wait for any other thread to return it.
`executemany` also opens every index once for each row. Migrations use this module, so it cannot import
`database`.
"""

import json
from collections.abc import Iterable, Sequence
from itertools import chain
from sqlite3 import Connection
from typing import Any

_MAX_PARAMETERS = 32_766
"""SQLite's default limit for one statement."""
_MAX_ROWS = 4096
_MIN_BULK_ROWS = 32
"""Fewer rows are inserted faster one by one."""


def build_upsert(columns: Sequence[str]) -> str:
    """Return the ON CONFLICT clause that gives an existing row the new values of `columns`."""
    return f"ON CONFLICT DO UPDATE SET {', '.join(f'{column} = excluded.{column}' for column in columns)}"


def execute_with_rows(connection: Connection, statement: str, rows: Iterable[Sequence[object]]) -> None:
    """Run `statement` for `rows`, in parts. `{rows}` in it is a subquery of `column1`, `column2` and so on.

    A part is padded to a power of two, so that few statements are compiled and cached.
    """
    iterator = iter(rows)
    if (first_row := next(iterator, None)) is None:
        return
    width, values = len(first_row), [*first_row, *chain.from_iterable(iterator)]
    max_rows = min(_MAX_ROWS, 2 ** (((_MAX_PARAMETERS - 1) // width).bit_length() - 1))
    for start in range(0, len(values), max_rows * width):
        parameters = values[start : start + max_rows * width]
        row_count = len(parameters) // width
        padded_count = 2 ** (row_count - 1).bit_length()
        parameters += [0] * ((padded_count - row_count) * width) + [row_count]
        placeholders = ",".join([f"({','.join('?' * width)})"] * padded_count)
        # SQLite would compile the statement again for each value of a bare parameter in LIMIT.
        subquery = f"(SELECT * FROM (VALUES {placeholders}) LIMIT ? + 0)"
        connection.execute(statement.replace("{rows}", subquery), parameters)


def insert_rows(
    connection: Connection, target: str, rows: Iterable[Sequence[object]], upsert: str = ""
) -> None:
    """Insert `rows` in order into `target`, a table and its columns. `upsert` is an ON CONFLICT clause."""
    rows = list(rows)
    if len(rows) >= min(_MIN_BULK_ROWS, _MAX_ROWS):
        execute_with_rows(
            connection, f"INSERT INTO {target} SELECT * FROM {{rows}} WHERE TRUE {upsert}", rows
        )
    elif rows:
        connection.executemany(f"INSERT INTO {target} VALUES ({','.join('?' * len(rows[0]))}) {upsert}", rows)


def update_rows(
    connection: Connection, table: str, columns: Sequence[str], rows: Iterable[Sequence[object]]
) -> None:
    """Update `table` from `rows`, each a distinct `id` followed by the new values of `columns`."""
    assignments = ", ".join(f"{name} = column{number}" for number, name in enumerate(columns, 2))
    execute_with_rows(connection, f"UPDATE {table} SET {assignments} FROM {{rows}} WHERE id = column1", rows)


def fetch_columns(
    connection: Connection, query: str, column_count: int, parameters: Sequence[object] = ()
) -> list[list[Any]]:
    """Return the `column_count` columns of `query`, which are fetched as one row. None may hold a BLOB."""
    names = [f"column{number}" for number in range(column_count)]
    arrays = ", ".join(f"json_group_array({name})" for name in names)
    aggregate = f"WITH result ({', '.join(names)}) AS ({query}) SELECT {arrays} FROM result"
    return list(map(json.loads, connection.execute(aggregate, parameters).fetchone()))
