"""Addresses single rows of opened tables, to show them with their own columns and to change their labels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from newscat.frames.cells import Cells, as_list
from newscat.tables.raw import RawTable
from newscat.tables.round_trip import index_columns
from newscat.tables.stories import StorySource


@dataclass(frozen=True, eq=False)
class SourceRows:
    """All rows of `source`, usable or not. A row's index counts through the tables in order."""

    source: StorySource
    stories: pa.Table
    """The result of `source.read()`."""

    @cached_property
    def _table_starts(self) -> NDArray[np.int64]:
        return np.cumsum([0, *(table.row_count for table in self.source.tables)])

    @cached_property
    def _row_numbers(self) -> NDArray[np.int64]:
        return np.asarray(self.stories["row"].to_numpy())

    @cached_property
    def _prefixes(self) -> list[str]:
        """What each table's locations start with: nothing, its base name, or if need be its number too."""
        names = [PurePath(table.unique_location).name for table in self.source.tables]
        if len(set(names)) < len(names):
            names = [f"{number}-{name}" for number, name in enumerate(names, 1)]
        return [f"{name}:" for name in names] if len(names) > 1 else [""]

    def get_table_indices(self, table_index: int) -> range:
        """Return the indices of the rows of one table."""
        return range(*self._table_starts[table_index : table_index + 2])

    def locate(self, index: int) -> tuple[int, int]:
        """Return the index of the table of the row `index`, and the row's number there."""
        return int(np.searchsorted(self._table_starts, index, "right")) - 1, int(self._row_numbers[index])

    def format_location(self, index: int) -> int | str:
        """Return the row's number, as `file:number` if there are several tables."""
        table_index, row_number = self.locate(index)
        return f"{prefix}{row_number}" if (prefix := self._prefixes[table_index]) else row_number

    def find_row(self, location: str) -> int | None:
        """The inverse of `format_location`. Returns None if there is no such row."""
        name, separator, number = location.strip().removesuffix(".0").rpartition(":")
        if name + separator not in self._prefixes or not (number.isdecimal() and len(number) < 19):
            return None
        indices = self.get_table_indices(self._prefixes.index(name + separator))
        index = indices.start + int(
            np.searchsorted(self._row_numbers[indices.start : indices.stop], int(number))
        )
        return index if index in indices and self._row_numbers[index] == int(number) else None

    @cached_property
    def _column_keys(self) -> list[tuple[str, int]]:
        return list(dict.fromkeys(key for table in self.source.tables for key in index_columns(table.names)))

    @property
    def names(self) -> list[str]:
        """The union of the tables' column names."""
        return [name for name, _ in self._column_keys]

    def read_cells(self, indices: Sequence[int]) -> list[list[object]]:
        """Return the cells of the rows `indices`, as one list for each of `names`."""
        positions: dict[int, dict[int, int]] = {}
        for index in indices:
            table_index, row_number = self.locate(index)
            positions.setdefault(table_index, {})[row_number] = index
        rows: dict[int, list[object]] = {}
        for table_index, indices_by_number in positions.items():
            table = self.source.tables[table_index]
            column_indices = list(map(index_columns(table.names).get, self._column_keys))
            for row_number, cells in iterate_rows(table, indices_by_number):
                rows[indices_by_number[row_number]] = [
                    None if index is None else cells[index] for index in column_indices
                ]
        return [[rows[index][column] for index in indices] for column in range(len(self._column_keys))]


def take_cells(cells: Cells, indices: Sequence[int]) -> list[object]:
    """Return the Python values of `cells` at `indices`."""
    if isinstance(cells, list):
        return [cells[index] for index in indices]
    # `take` does not support the string views of polars.
    return [as_list(cells.slice(index, 1))[0] for index in indices]


def iterate_rows(
    table: RawTable, row_numbers: Mapping[int, object]
) -> Iterator[tuple[int, Sequence[object]]]:
    """Yield (row number, cells) for those rows of `table` whose number is a key of `row_numbers`."""
    for batch in table.batches():
        indices = np.flatnonzero(np.isin(batch.row_numbers, list(row_numbers))).tolist()
        rows = zip(*(take_cells(cells, indices) for cells in batch.columns), strict=True)
        yield from zip((int(batch.row_numbers[index]) for index in indices), rows, strict=True)
