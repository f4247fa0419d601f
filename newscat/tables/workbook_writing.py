"""xlsx writer, which never stores text as a formula or a link."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from typing import Any

import xlsxwriter
from xlsxwriter.format import Format
from xlsxwriter.worksheet import Worksheet

from newscat.exceptions import NewscatError
from newscat.frames.cells import Cells, as_list, format_cell
from newscat.tables.serialization import flatten_cell
from newscat.tables.xlsx import MAX_COLUMNS, check_cell_length
from newscat.utils.files import atomic_path

MAX_SHEET_ROWS = 1_048_575
"""Excluding the header row."""
_EXACT_DIGITS = 15
_DATE_FORMATS = {date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm:ss", time: "hh:mm:ss"}
Sheet = tuple[Sequence[str], Iterable[Sequence[Any]]]
"""Column names and rows."""


def check_size(rows: int, columns: int) -> None:
    """Raise `NewscatError` if `rows` data rows or `columns` columns exceed a sheet's limits."""
    if rows > MAX_SHEET_ROWS or columns > MAX_COLUMNS:
        raise NewscatError(
            f"A sheet holds {MAX_SHEET_ROWS:,} rows and {MAX_COLUMNS:,} columns. Write CSV or Parquet."
        )


def iter_batch_rows(batches: Iterable[Sequence[Cells]]) -> Iterator[tuple[object, ...]]:
    for batch in batches:
        yield from zip(*map(as_list, batch), strict=True)


def write_workbook(path: str | os.PathLike[str], sheets: Mapping[str, Sheet]) -> None:
    """Write `sheets`, keyed by title, to `path` atomically. Raises `NewscatError` on failure."""
    options = {"constant_memory": True, "remove_timezone": True, "use_zip64": True}
    with atomic_path(path) as temporary_path:
        # Not a context manager: `Workbook.__exit__` would assemble the whole file after an exception.
        book = xlsxwriter.Workbook(str(temporary_path), {**options, "tmpdir": str(temporary_path.parent)})
        try:
            bold = book.add_format({"bold": True})
            date_formats = {
                cell_type: book.add_format({"num_format": pattern})
                for cell_type, pattern in _DATE_FORMATS.items()
            }
            for title, (names, rows) in sheets.items():
                check_size(0, len(names))
                sheet = book.add_worksheet(title)
                sheet.freeze_panes(1, 0)
                sheet.set_column(0, len(names) - 1, 18)
                for column_index, name in enumerate(names):
                    _write_text(sheet, 0, column_index, name, bold)
                _write_rows(sheet, rows, date_formats)
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        finally:
            for sheet in book.worksheets():
                with suppress(OSError):
                    sheet.row_data_fh.close()


def _write_rows(sheet: Worksheet, rows: Iterable[Sequence[Any]], date_formats: dict[type, Format]) -> None:
    for row_index, row in enumerate(rows, 1):
        check_size(row_index, 0)
        for column_index, cell in enumerate(row):
            cell_type = type(cell)
            if cell_type is str:
                _write_text(sheet, row_index, column_index, cell)
            elif (cell_type is int and abs(cell) < 10**_EXACT_DIGITS) or (
                cell_type is float and abs(cell) < 1e308
            ):
                sheet.write_number(row_index, column_index, cell)
            elif cell_type is bool:
                sheet.write_boolean(row_index, column_index, cell)
            elif cell_type in date_formats and getattr(cell, "year", 1900) >= 1900:
                sheet.write_datetime(row_index, column_index, cell, date_formats[cell_type])
            elif cell is not None:
                _write_text(sheet, row_index, column_index, format_cell(flatten_cell(cell)) or "")


def _write_text(
    sheet: Worksheet, row_index: int, column_index: int, text: str, cell_format: Format | None = None
) -> None:
    check_cell_length(text, row_index + 1)
    text = text if text.isascii() else text.encode(errors="replace").decode()
    if text.startswith("<r>"):
        # XlsxWriter would treat this as rich text markup, and not escape it.
        sheet.write_rich_string(row_index, column_index, text[0], text[1], text[2:])
    elif text:
        sheet.write_string(row_index, column_index, text, cell_format)
