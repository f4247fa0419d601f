import sqlite3
from contextlib import closing

import pytest

from newscat.storage.bulk import fetch_columns, insert_rows, update_rows


@pytest.mark.parametrize("row_count", [0, 1, 3, 64, 4097, 4099])
def test_bulk_statements_write_exactly_their_rows(row_count):
    rows = [(number, f"é'\"\n{number}", number % 2 or None) for number in range(1, row_count + 1)]
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT, flag INTEGER)")
        connection.execute("INSERT INTO items VALUES (0, 'has the id of a padding row', 7)")
        insert_rows(connection, "items", iter(rows))
        update_rows(connection, "items", ["flag"], [(row[0], -(2**62)) for row in rows[::2]])
        columns = fetch_columns(connection, "SELECT * FROM items ORDER BY id", 3)
    expected = [(number, name, flag and -(2**62)) for number, name, flag in rows]
    assert list(zip(*columns, strict=True)) == [(0, "has the id of a padding row", 7), *expected]
