"""Bounds calamine's memory: it allocates a sheet's whole rectangle, and copies a shared string per use."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from tempfile import TemporaryFile

import numpy as np
from numpy.typing import NDArray

from newscat.tables.xlsx import format_column, parse_column
from newscat.tables.xlsx.package import Element, Package, assemble_sheet, iterate_cells

_SHARED_STRINGS_PART = "xl/sharedstrings.xml"
_CHUNK_BYTES = 2**22
# A parser takes ten times as long as these patterns, which only estimate sizes.
_FILLED_CELL = re.compile(
    rb"""<(?:\w+:)?c(?=[\s>])(?:[^<>]*?\sr=["']([A-Z]{1,3})(\d{1,10})["'])?[^<>]*+(?<!/)>(?!</)"""
)
_SHARED_STRING_USE = re.compile(rb"""t=["']s["'][^<>]*+>\s*+<(?:\w+:)?v>(\d{1,18})""")
_SHARED_STRING_START = re.compile(rb"<(?:\w+:)?si[\s/>]")


@dataclass
class SheetExtent:
    cell_count: int = 0
    """The cells with a value or a formula."""
    last_row: int = 0
    columns: set[int] = field(default_factory=set)
    """The indices of the columns that have such cells."""
    has_implicit_references: bool = False
    shared_text_bytes: int = 0
    """The size of the shared strings, counted once per use."""

    @property
    def is_sparse(self) -> bool:
        area = self.last_row * (max(self.columns, default=0) + 1)
        return self.has_implicit_references or area > 2**20 + 10 * self.cell_count


def _iterate_chunks(package: Package, part: str, delimiter: bytes) -> Iterator[bytes]:
    """Yield the XML of `part` in chunks that end with `delimiter`, but for the last."""
    with package.open_part(part) as stream:
        pending: list[bytes] = []
        while chunk := stream.read(_CHUNK_BYTES):
            head, separator, tail = chunk.rpartition(delimiter)
            if separator:
                yield b"".join([*pending, head, separator])
                pending.clear()
            pending.append(tail)
        yield b"".join(pending)


def measure_shared_strings(package: Package) -> NDArray[np.int64]:
    """Return the size in bytes of each shared string, with its markup."""
    starts, offset = [], 0
    if _SHARED_STRINGS_PART in package.entries:
        for chunk in _iterate_chunks(package, _SHARED_STRINGS_PART, b">"):
            starts += [offset + match.start() for match in _SHARED_STRING_START.finditer(chunk)]
            offset += len(chunk)
    return np.diff([*starts, offset]).astype(np.int64)


def measure_sheet(package: Package, part: str, string_sizes: NDArray[np.int64]) -> SheetExtent:
    """Measure the sheet `part`. `string_sizes` are from `measure_shared_strings`."""
    extent = SheetExtent()
    for chunk in _iterate_chunks(package, part, b"row>"):
        if references := _FILLED_CELL.findall(chunk):
            letters, numbers = map(set, zip(*references, strict=True))
            extent.cell_count += len(references)
            extent.has_implicit_references |= b"" in letters
            extent.columns.update(parse_column(column.decode()) for column in letters - {b""})
            extent.last_row = max([extent.last_row, *map(int, numbers - {b""})])
        string_ids = np.array(list(map(int, _SHARED_STRING_USE.findall(chunk))), np.int64)
        extent.shared_text_bytes += int(string_sizes[string_ids[string_ids < len(string_sizes)]].sum())
    return extent


def compact_sheet(package: Package, part: str) -> tuple[bytes, list[int], list[int]]:
    """Return a workbook whose sheet `part` has no empty row or column, and where each remaining one was.

    Returns:
        The file's content, the original row numbers, and the original column indices in no particular order.
    """
    row_numbers: list[int] = []
    new_columns: dict[int, int] = {}

    def renumber_row(row_number: int, row: Element) -> str | None:
        for column, cell in iterate_cells(row):
            if len(cell):
                new_column = new_columns.setdefault(column, len(new_columns))
                cell.set("r", f"{format_column(new_column)}{len(row_numbers) + 1}")
            else:
                row.remove(cell)
        if len(row):
            row_numbers.append(row_number)
            row.set("r", str(len(row_numbers)))
        return "" if len(row) else None

    with TemporaryFile() as rows_file:
        root = package.rewrite_rows(part, renumber_row, rows_file)
        other_sheets = dict.fromkeys(set(package.sheet_parts.values()) - {part})
        package.write_copy(
            content := io.BytesIO(), {**other_sheets, part: assemble_sheet(root, rows_file)}, 1
        )
    return content.getvalue(), row_numbers, list(new_columns)
