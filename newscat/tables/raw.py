"""A table's unprocessed rows and columns, split into independently readable pieces."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from newscat.exceptions import NewscatError
from newscat.frames.adapter import FRAME_LOCATION, Frame
from newscat.frames.cells import Cells as Cells
from newscat.frames.cells import as_list as as_list
from newscat.frames.cells import as_strings as as_strings
from newscat.tables.xlsx import SheetOrigin
from newscat.utils import format_list

PIECE_ROWS = 100_000
PIECE_BYTES = 32 * 2**20


class ColumnBatch(NamedTuple):
    columns: list[Cells]
    row_numbers: NDArray[np.int64] | range
    """1-based line or row numbers, as an editor displays them."""


class CellError(NewscatError):
    """An invalid cell at `row_index` of the columns that another is derived from."""

    def __init__(self, message: str, row_index: int) -> None:
        super().__init__(message)
        self.row_index = row_index


Piece = Callable[[Sequence[int]], ColumnBatch]
"""A picklable callable that reads the columns at the given indices for one range of rows."""


@dataclass(frozen=True, eq=False)
class RawTable:
    """One input table. `location` is its address without secrets, for messages."""

    location: str
    names: list[str]
    pieces: list[Piece]
    row_count: int
    sheet: str | None = None
    separator: str | None = None
    encoding: str | None = None
    from_spreadsheet: bool = False
    """The output is likely to be opened in a spreadsheet, which needs a byte-order mark to detect UTF-8."""
    detected_encoding: str | None = None
    """`encoding`, if it is a legacy one that the caller did not name."""
    origin: SheetOrigin | None = None
    other_sheets: tuple[str, ...] = ()
    """The workbook's sheets that were not read."""
    has_sibling_sheets: bool = False
    """Further sheets of the workbook were read, so `location` does not identify the table."""
    frame: Frame | None = None
    """The data frame that the table stands for."""
    derived_names: tuple[str, ...] = ()
    """Descriptions of the computed columns, whose indices follow those of `names`."""

    @property
    def unique_location(self) -> str:
        return f"{self.location}[{self.sheet}]" if self.has_sibling_sheets else self.location

    def describe_column(self, index: int) -> str:
        return (
            f"'{self.names[index]}'"
            if index < len(self.names)
            else self.derived_names[index - len(self.names)]
        )

    def batches(self) -> Iterator[ColumnBatch]:
        return (piece(range(len(self.names))) for piece in self.pieces)


@dataclass(frozen=True, eq=False)
class InMemoryPiece:
    """A piece whose rows are in memory."""

    batch: ColumnBatch

    def __call__(self, column_indices: Sequence[int]) -> ColumnBatch:
        return ColumnBatch([self.batch.columns[index] for index in column_indices], self.batch.row_numbers)


@dataclass(frozen=True, eq=False)
class _DerivingPiece:
    location: str
    piece: Piece
    derived_index: int
    source_indices: Sequence[int]
    derive: Callable[[list[Cells]], Cells]

    def __call__(self, column_indices: Sequence[int]) -> ColumnBatch:
        if self.derived_index not in column_indices:
            return self.piece(column_indices)
        indices = sorted({*column_indices, *self.source_indices} - {self.derived_index})
        batch = self.piece(indices)
        columns = dict(zip(indices, batch.columns, strict=True))
        try:
            columns[self.derived_index] = self.derive([columns[index] for index in self.source_indices])
        except CellError as error:
            raise NewscatError(
                f"{self.location}, row {batch.row_numbers[error.row_index]}: {error}"
            ) from None
        return ColumnBatch([columns[index] for index in column_indices], batch.row_numbers)


def add_derived_column(
    table: RawTable, source_indices: Sequence[int], derive: Callable[[list[Cells]], Cells]
) -> tuple[RawTable, int]:
    """Return `table` with a column that the picklable `derive` computes from others, and that one's index."""
    index = len(table.names) + len(table.derived_names)
    name = format_list(list(map(table.describe_column, source_indices)))
    pieces: list[Piece] = [
        _DerivingPiece(table.unique_location, piece, index, source_indices, derive) for piece in table.pieces
    ]
    return replace(table, pieces=pieces, derived_names=(*table.derived_names, name)), index


def _read_slice(piece: Piece, rows: slice, column_indices: Sequence[int]) -> ColumnBatch:
    batch = piece(column_indices)
    return ColumnBatch([cells[rows] for cells in batch.columns], batch.row_numbers[rows])


def subdivide_pieces(table: RawTable, max_rows: int) -> RawTable:
    """Return `table` in pieces of at most `max_rows`, for work that takes far longer than reading them."""
    pieces: list[Piece] = [
        partial(_read_slice, piece, slice(start, start + max_rows))
        for piece in table.pieces
        for start in range(0, len(piece([0]).row_numbers), max_rows)
    ]
    return replace(table, pieces=pieces)


def split_pieces(columns: Sequence[Cells], row_numbers: NDArray[np.int64], byte_count: int) -> list[Piece]:
    """Split `columns`, which hold about `byte_count` bytes, into pieces of a bounded size."""
    step = max(1, min(PIECE_ROWS, PIECE_BYTES * len(row_numbers) // (byte_count + 1)))
    return [
        InMemoryPiece(
            ColumnBatch([cells[start : start + step] for cells in columns], row_numbers[start : start + step])
        )
        for start in range(0, len(row_numbers), step)
    ]


def from_arrow(table: pa.Table, location: str | None = None) -> RawTable:
    """Wrap `table`. Messages call it `location`, which defaults to the schema's metadata `place`."""
    location = location or os.fsdecode((table.schema.metadata or {}).get(b"place", FRAME_LOCATION))
    pieces = split_pieces(table.columns, np.arange(1, len(table) + 1), table.nbytes)
    return RawTable(location, table.column_names, pieces, len(table))


def from_frame(frame: Frame) -> RawTable:
    """Wrap `frame`, whose rows are numbered from 1."""
    if isinstance(frame.native, pa.Table):
        return replace(from_arrow(frame.native), frame=frame)
    columns = list(map(frame.read_column, range(len(frame.names))))
    byte_count = sum(getattr(cells, "nbytes", 0) for cells in columns)
    pieces = split_pieces(columns, np.arange(1, frame.row_count + 1), byte_count)
    return RawTable(FRAME_LOCATION, frame.names, pieces, frame.row_count, frame=frame)
