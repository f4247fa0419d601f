"""Workbook reader for xlsx, xls and ods, with calamine."""

import io
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from newscat.exceptions import NewscatError, UsageError
from newscat.frames.cells import format_cell
from newscat.frames.roles import normalize_column_name, to_name_list
from newscat.tables import ods
from newscat.tables.columns import HEADER_SEARCH_ROWS, Columns
from newscat.tables.input_files import InputFile
from newscat.tables.raw import RawTable, split_pieces
from newscat.tables.xlsx import CellRange, SheetOrigin
from newscat.tables.xlsx.number_formats import find_padded_cells, pad_number
from newscat.tables.xlsx.package import DAMAGE_ERRORS, WORKBOOK_PART, Package
from newscat.tables.xlsx.sparsity import compact_sheet, measure_shared_strings, measure_sheet

MAX_UNPACKED_BYTES = 2 * 2**30
_FREE_TEXT_BYTES, _MAX_TEXT_EXPANSION = 2**27, 4
_FREE_CELLS, _MAX_CELLS_PER_FILLED = 5_000_000, 100


@dataclass
class _Sheet:
    """A sheet's non-blank rows."""

    name: str
    rows: list[list[Any]]
    row_numbers: list[int]
    column_indices: list[int]
    """The sheet column of each cell of a row, ascending."""
    merged: list[CellRange]
    used_columns: set[int]
    """Includes those of formulas without a value."""


class _Workbook:
    def __init__(self, address: InputFile) -> None:
        with address.open() as file:
            self.address, self.content = address, file.read()
        package = Package(self.content) if zipfile.is_zipfile(io.BytesIO(self.content)) else None
        self.unpacked_bytes = sum(entry.file_size for entry in package.entries.values()) if package else 0
        if self.unpacked_bytes > MAX_UNPACKED_BYTES:
            raise NewscatError(f"{address} unpacks to over 2 GiB. Save it as CSV or Parquet.")
        self.package = package if package and WORKBOOK_PART in package.entries else None
        self._is_ods = package is not None and "content.xml" in package.entries
        if package and self._is_ods:
            with package.open_part("content.xml") as content:
                for extent in ods.measure_sheets(content):
                    self._check_density(*extent)
        self._reader = CalamineWorkbook.from_filelike(io.BytesIO(self.content))
        sheets = [sheet for sheet in self._reader.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        self.sheet_names = [sheet.name for sheet in sheets]
        self.visible_names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]

    def resolve_name(self, name: str) -> str:
        key = normalize_column_name(name)
        matches = [other for other in self.sheet_names if normalize_column_name(other) == key]
        if not matches:
            raise UsageError(f"{self.address} has no sheet '{name}'. It has: {', '.join(self.sheet_names)}.")
        return name if name in matches else matches[0]

    def _check_density(self, name: str, cell_count: int, row_count: int, column_count: int) -> None:
        if row_count * column_count > _FREE_CELLS + _MAX_CELLS_PER_FILLED * cell_count:
            raise NewscatError(
                f"{self.address}, sheet '{name}': its {cell_count:,} cells are scattered over {row_count:,} "
                f"rows and {column_count:,} columns. Delete those outside the table, or save it as CSV."
            )

    def load_sheet(self, name: str) -> _Sheet:
        if self.package is None:
            return self._read_cells(self._reader, name)
        sheet = self._load_xlsx_sheet(self.package, name)
        positions = {column: index for index, column in enumerate(sheet.column_indices)}
        if padded_cells := find_padded_cells(self.package, self.package.sheet_parts[name]):
            rows = dict(zip(sheet.row_numbers, sheet.rows, strict=True))
            for (row_number, column), code in padded_cells.items():
                if row_number in rows and column in positions:
                    rows[row_number][positions[column]] = pad_number(
                        rows[row_number][positions[column]], code
                    )
        return sheet

    def _load_xlsx_sheet(self, package: Package, name: str) -> _Sheet:
        part, location = package.sheet_parts[name], f"{self.address}, sheet '{name}'"
        extent = measure_sheet(package, part, self._string_sizes)
        if extent.shared_text_bytes > _FREE_TEXT_BYTES + _MAX_TEXT_EXPANSION * self.unpacked_bytes:
            raise NewscatError(
                f"{location} repeats long texts, {extent.shared_text_bytes / 2**20:,.0f} MiB in all. "
                "Remove the duplicates, or save it as CSV or Parquet."
            )
        if not extent.is_sparse:
            sheet = self._read_cells(self._reader, name)
            return replace(sheet, used_columns=extent.columns)
        content, row_numbers, columns = compact_sheet(package, part)
        self._check_density(name, extent.cell_count, len(row_numbers), len(columns))
        sheet = self._read_cells(CalamineWorkbook.from_filelike(io.BytesIO(content)), name)
        original_columns = [columns[index] for index in sheet.column_indices]
        order = sorted(range(len(original_columns)), key=original_columns.__getitem__)
        rows = [[row[index] for index in order] for row in sheet.rows]
        row_numbers = [row_numbers[number - 1] for number in sheet.row_numbers]
        return _Sheet(name, rows, row_numbers, sorted(original_columns), sheet.merged, set(columns))

    @cached_property
    def _string_sizes(self) -> NDArray[np.int64]:
        assert self.package is not None
        return measure_shared_strings(self.package)

    def _read_cells(self, reader: CalamineWorkbook, name: str) -> _Sheet:
        content = reader.get_sheet_by_name(name, load_merged_cells=not self._is_ods)
        top, left = content.start or (0, 0)
        numbered_rows = [
            (number, row)
            for number, row in enumerate(content.to_python(empty_as_none=True), top + 1)
            if row.count(None) < len(row) and any(cell is not None and str(cell).strip() for cell in row)
        ]
        merged = [
            CellRange(first_row + 1, first_column, last_row + 1, last_column)
            for (first_row, first_column), (last_row, last_column) in (
                () if self._is_ods else content.merged_cell_ranges
            )
        ]
        rows, row_numbers = [row for _, row in numbered_rows], [number for number, _ in numbered_rows]
        return _Sheet(name, rows, row_numbers, list(range(left, left + content.width)), merged, set())


def read_workbook(address: InputFile, columns: Columns) -> list[RawTable]:
    """Read each of `columns.sheet` whole, or else the first visible sheet with the best-recognized header.

    Raises `NewscatError` if the workbook is unreadable, empty or over a limit.
    """
    try:
        workbook = _Workbook(address)
        names = list(dict.fromkeys(map(workbook.resolve_name, to_name_list(columns.sheet))))
        sheets = list(map(workbook.load_sheet, names)) or _select_sheet(
            map(workbook.load_sheet, workbook.visible_names), columns
        )
    except NewscatError:
        raise
    except (CalamineError, *DAMAGE_ERRORS) as error:
        raise NewscatError(f"{address} is not a readable spreadsheet: {error}.") from error
    if not any(sheet.rows for sheet in sheets):
        raise NewscatError(f"{address} is empty.")
    selected_names = {sheet.name for sheet in sheets}
    other_sheets = tuple(name for name in workbook.sheet_names if name not in selected_names)
    return [
        replace(
            _build_table(workbook, sheet, columns),
            other_sheets=other_sheets,
            has_sibling_sheets=len(sheets) > 1,
        )
        for sheet in sheets
        if sheet.rows
    ]


def _select_sheet(sheets: Iterable[_Sheet], columns: Columns) -> list[_Sheet]:
    best, best_count = [], -1
    for sheet in sheets:
        if (
            sheet.rows
            and (count := columns.count_known_names(sheet.rows[_find_header(sheet, columns)])) > best_count
        ):
            best, best_count = [sheet], count
            if count >= 2:
                break
    return best


def _find_header(sheet: _Sheet, columns: Columns) -> int:
    return columns.find_header_row(sheet.rows[:HEADER_SEARCH_ROWS])


def _build_table(workbook: _Workbook, sheet: _Sheet, columns: Columns) -> RawTable:
    header_index = _find_header(sheet, columns)
    names = [format_cell(cell) or "" for cell in sheet.rows[header_index]]
    _fill_merged_cells(sheet, [columns.count_known_names([name]) > 0 for name in names])
    header = sheet.rows[header_index]
    indices = [
        index
        for index in range(header_index + 1, len(sheet.rows))
        if sheet.rows[index] != header or len(header) - header.count(None) == 1
    ]
    cells = list(map(list, zip(*(sheet.rows[index] for index in indices), strict=True)))
    character_count = sum(len(cell) for column in cells for cell in column if type(cell) is str)
    pieces = split_pieces(cells, np.array(sheet.row_numbers, np.int64)[indices], character_count)
    origin = SheetOrigin(
        workbook.content,
        sheet.name,
        sheet.row_numbers[header_index],
        max((column for column, name in zip(sheet.column_indices, names, strict=True) if name), default=0),
        sheet.column_indices,
        sheet.used_columns,
        sheet.merged,
    )
    location = str(workbook.address)
    return RawTable(
        location,
        names,
        pieces,
        len(indices),
        sheet=sheet.name,
        from_spreadsheet=True,
        origin=origin if workbook.package else None,
    )


def _fill_merged_cells(sheet: _Sheet, has_role: list[bool]) -> None:
    """Copy the value of a vertically merged range to each of its rows.

    A number is copied only in a column that has a role, since a repeated amount would change a total.
    """
    positions = {column: index for index, column in enumerate(sheet.column_indices)}
    for span in sheet.merged:
        start, end = (
            bisect_left(sheet.row_numbers, span.first_row),
            bisect_right(sheet.row_numbers, span.last_row),
        )
        if (
            (index := positions.get(span.first_column)) is None
            or start == end
            or sheet.row_numbers[start] != span.first_row
        ):
            continue
        value = sheet.rows[start][index]
        if has_role[index] or type(value) not in (int, float):
            for row in sheet.rows[start + 1 : end]:
                row[index] = value
