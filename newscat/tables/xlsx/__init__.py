"""The XML inside an xlsx file: what calamine and XlsxWriter leave undone."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from newscat.exceptions import NewscatError

MAX_COLUMNS = 16_384
MAX_CELL_UNITS = 32_767
_REFERENCE = re.compile(r"\$?([A-Za-z]{1,3})\$?([0-9]{1,10})")


class CellRange(NamedTuple):
    """Inclusive bounds. Rows are numbered from 1, as in a sheet, and columns are indices from 0."""

    first_row: int
    first_column: int
    last_row: int
    last_column: int

    @classmethod
    def parse(cls, reference: str) -> CellRange:
        """Parse `A1:B2` or `A1`. Raises ValueError for anything else."""
        corners = [_REFERENCE.fullmatch(corner) for corner in reference.split(":")]
        if not (first := corners[0]) or not (last := corners[-1]):
            raise ValueError(f"{reference[:40]!r} is not a cell reference")
        return cls(int(first[2]), parse_column(first[1]), int(last[2]), parse_column(last[1]))

    def __str__(self) -> str:
        first, last = format_column(self.first_column), format_column(self.last_column)
        return f"{first}{self.first_row}:{last}{self.last_row}"


@dataclass(frozen=True, eq=False)
class SheetOrigin:
    """Where a table lies in an xlsx file. Rows are numbered from 1, and columns are indices from 0."""

    content: bytes = field(repr=False)
    """The whole file."""
    name: str
    header_row: int
    last_header_column: int
    column_indices: Sequence[int]
    """The sheet column of each of the table's columns."""
    used_columns: set[int]
    merged: Sequence[CellRange]


@cache
def parse_column(letters: str) -> int:
    """Return the 0-based index of a column such as `AB`."""
    number = 0
    for letter in letters.upper():
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1


@cache
def format_column(index: int) -> str:
    """Return the letters of the column at the 0-based `index`."""
    return (format_column(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def count_utf16_units(text: str) -> int:
    """Return the length of `text` as a spreadsheet counts it: an emoji is two."""
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2


def check_cell_length(text: str, row_number: int) -> None:
    """Raise NewscatError if a cell cannot hold `text`."""
    if 2 * len(text) > MAX_CELL_UNITS and (unit_count := count_utf16_units(text)) > MAX_CELL_UNITS:
        raise NewscatError(
            f"Row {row_number} has a text of {unit_count:,} characters (an emoji counts as two), and a "
            f"spreadsheet cell holds {MAX_CELL_UNITS:,}. Write CSV or Parquet."
        )
