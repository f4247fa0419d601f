"""Finds the numbers that a sheet displays with leading zeros, since calamine reports no formats."""

import io
import re

from newscat.tables.xlsx.package import Element, Package, iterate_cells

_STYLES_PART = "xl/styles.xml"
_PADDED_FORMAT = re.compile(r"0[-0 ]*0")


def find_padded_cells(package: Package, part: str) -> dict[tuple[int, int], str]:
    """Return formats such as `00000` or `000-00-0000` by (row number, column index) in the sheet `part`."""
    if _STYLES_PART not in package.entries:
        return {}
    styles = package.parse_part(_STYLES_PART)
    codes = {
        element.get("numFmtId"): re.sub(r'[\\"]', "", element.get("formatCode", ""))
        for element in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    formats = {
        str(index): code
        for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        if _PADDED_FORMAT.fullmatch(code := codes.get(style.get("numFmtId"), ""))
    }
    cells = {}

    def collect_cells(row_number: int, row: Element) -> None:
        for column, cell in iterate_cells(row):
            if len(cell) and (code := formats.get(cell.get("s", "0"))):
                cells[row_number, column] = code

    if formats:
        package.rewrite_rows(part, collect_cells, io.BytesIO())
    return cells


def pad_number(cell: object, code: str) -> object:
    """Return a whole number as the text that the format `code` displays, and any other `cell` unchanged."""
    if (
        not isinstance(cell, int | float)
        or isinstance(cell, bool)
        or cell < 0
        or not float(cell).is_integer()
    ):
        return cell
    digits = str(int(cell)).zfill(width := code.count("0"))
    return digits[:-width] + code.replace("0", "{}").format(*digits[-width:])
