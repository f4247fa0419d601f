"""Sets cells in a copy of a workbook. Every other part of the file is copied as it is."""

import copy
import html
import io
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, lru_cache
from tempfile import TemporaryFile
from typing import IO

from lxml import etree

from newscat.exceptions import NewscatError
from newscat.frames.cells import format_cell
from newscat.tables.xlsx import (
    MAX_COLUMNS,
    CellRange,
    SheetOrigin,
    check_cell_length,
    format_column,
    parse_column,
)
from newscat.tables.xlsx.package import (
    DAMAGE_ERRORS,
    WORKBOOK_PART,
    Element,
    Package,
    PartContent,
    assemble_sheet,
    get_range,
    get_relationships_part,
    iterate_cells,
    serialize_part,
)
from newscat.utils.files import StrPath, atomic_path

_log = logging.getLogger(__name__)
_NEW_COLUMN_WIDTH = "18"
_CONTENT_TYPES_PART = "[content_types].xml"
_WORKBOOK_TYPES = {
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet.main+xml",
    ".xlsm": "application/vnd.ms-excel.sheet.macroEnabled.main+xml",
}
_NEEDS_ESCAPE = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


@dataclass(frozen=True)
class SheetEdit:
    origin: SheetOrigin
    added_names: Sequence[str]
    rows: Iterator[tuple[int, Mapping[int, object]]]
    """(row number, values by the table's column index), in ascending order. Added columns come last."""
    unmerged: Sequence[CellRange] = ()

    @cached_property
    def added_columns(self) -> range:
        """The first run of unused sheet columns to the right of the header."""
        origin, start = self.origin, self.origin.last_header_column + 1
        used_spans = [(column, column) for column in origin.used_columns]
        used_spans += [
            (span.first_column, span.last_column)
            for span in origin.merged
            if span.last_row >= origin.header_row
        ]
        for first, last in sorted(used_spans):
            if last >= start and first < start + len(self.added_names):
                start = last + 1
        if self.added_names and start + len(self.added_names) > MAX_COLUMNS:
            raise NewscatError(f"The sheet '{origin.name}' has no free columns. Write CSV or Parquet.")
        return range(start, start + len(self.added_names))


def edit_workbook(output: StrPath, extension: str, edits: Sequence[SheetEdit]) -> None:
    """Write the workbook that all `edits` come from to `output`, atomically.

    `extension` is ".xlsx" or ".xlsm". Raises NewscatError if a cell cannot be written.
    """
    with atomic_path(output) as temporary_path, ExitStack() as stack:
        try:
            package = Package(edits[0].origin.content)
            replacements = _convert_type(package, extension)
            for edit in edits:
                rows_file = stack.enter_context(TemporaryFile(dir=temporary_path.parent))
                replacements |= _edit_sheet(package, edit, rows_file)
            with temporary_path.open("wb") as file:
                package.write_copy(file, replacements)
        except NewscatError:
            raise
        except DAMAGE_ERRORS as error:
            raise NewscatError(
                f"The workbook is damaged, and cannot be copied: {error}. Write CSV."
            ) from error


def _edit_sheet(package: Package, edit: SheetEdit, rows_file: IO[bytes]) -> dict[str, PartContent]:
    origin, part = edit.origin, package.sheet_parts[edit.origin.name]
    sheet_columns = [*origin.column_indices, *edit.added_columns]
    pending = next(edit.rows, None)

    def edit_row(row_number: int, row: Element) -> str:
        nonlocal pending
        if row_number == origin.header_row:
            style = next(
                (cell.get("s") for column, cell in iterate_cells(row) if column == origin.last_header_column),
                None,
            )
            return _set_cells(
                row,
                row_number,
                dict(zip(edit.added_columns, edit.added_names, strict=True)),
                edit.added_columns,
                style,
            )
        if pending and pending[0] == row_number:
            values = {sheet_columns[index]: value for index, value in pending[1].items()}
            pending = next(edit.rows, None)
            return _set_cells(row, row_number, values, edit.added_columns)
        return ""

    root = package.rewrite_rows(part, edit_row, rows_file)
    if pending:
        raise ValueError(f"row {pending[0]} of the sheet '{origin.name}' is out of order")
    _remove_merges(root, edit.unmerged)
    replacements: dict[str, PartContent] = {}
    if edit.added_names:
        _show_columns(root, edit.added_columns)
        for dimension in root.iterfind("{*}dimension"):
            bounds = get_range(dimension)
            dimension.set(
                "ref", str(bounds._replace(last_column=max(bounds.last_column, edit.added_columns[-1])))
            )
        # Sorting a filter or a table moves only its own columns, so it must include the new ones.
        _extend_filter(root, edit)
        for table_part in package.find_related(part, "table").values():
            if _extend_table(table := package.parse_part(table_part), edit):
                replacements[table_part] = [io.BytesIO(serialize_part(table))]
    return {**replacements, part: assemble_sheet(root, rows_file)}


def _get_namespace(element: Element) -> str:
    """Return the `{uri}` with which the tag of `element` starts."""
    return str(element.tag)[: str(element.tag).find("}") + 1]


def _set_cells(
    row: Element,
    row_number: int,
    values: Mapping[int, object],
    added_columns: range,
    style: str | None = None,
) -> str:
    """Write `values` by sheet column. An existing column's cell keeps its style, and others get `style`.

    Returns the XML of the cells that remain to be appended to `row`.
    """
    row.attrib.pop("spans", "")
    last_reference = row[-1].get("r", "") if len(row) else ""
    is_appending = not row.prefix and 0 <= parse_column(last_reference.rstrip("0123456789")[:4]) < min(
        values, default=0
    )
    cells = {} if is_appending else dict(iterate_cells(row))
    markup = {}
    for column, value in sorted(values.items()):
        reference, cell_style = f"{format_column(column)}{row_number}", style
        if (previous := cells.pop(column, None)) is not None:
            if previous.find("{*}f") is not None:
                raise NewscatError(f"The cell {reference} holds a formula, which would be lost. Write CSV.")
            cell_style = style if column in added_columns else previous.get("s")
        text = value if isinstance(value, int | float) else format_cell(value)
        if isinstance(text, str):
            check_cell_length(text, row_number)
        if text not in (None, "") or cell_style:
            markup[column] = f'<c r="{reference}"{_serialize_content(text, cell_style)}</c>'
    if is_appending:
        return "".join(markup.values())
    new_cells = list(
        etree.fromstring(f'<row xmlns="{_get_namespace(row)[1:-1]}">{"".join(markup.values())}</row>')
    )
    for column, cell in cells.items():
        cell.set("r", f"{format_column(column)}{row_number}")
    cells.update(zip(markup, new_cells, strict=True))
    row[:] = [*map(cells.__getitem__, sorted(cells)), *row.findall("{*}extLst")]
    return ""


@lru_cache(maxsize=1024, typed=True)
def _serialize_content(value: str | float | None, style: str | None) -> str:
    """Return a cell's XML from its reference up to its end tag. Text is never a formula."""
    attributes = f' s="{int(style)}"' if style else ""
    if isinstance(value, bool):
        return f'{attributes} t="b"><v>{value:d}</v>'
    if not isinstance(value, str):
        return f"{attributes}>" if value is None else f"{attributes}><v>{value}</v>"
    text = html.escape(_NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", value), quote=False)
    return f'{attributes} t="inlineStr"><is><t xml:space="preserve">{text}</t></is>'


def _remove_merges(root: Element, ranges: Sequence[CellRange]) -> None:
    removed = set(ranges)
    for merges in root.findall("{*}mergeCells") if removed else ():
        merges[:] = [merge for merge in merges.iterfind("{*}mergeCell") if get_range(merge) not in removed]
        merges.set("count", str(len(merges)))
        if not len(merges):
            root.remove(merges)


def _show_columns(root: Element, columns: range) -> None:
    """Give `columns` a readable width. They may lie in a span of hidden or narrow columns, which is split."""
    namespace, first, last = _get_namespace(root), columns[0] + 1, columns[-1] + 1
    if (spans := root.find("{*}cols")) is None:
        spans = etree.SubElement(root, f"{namespace}cols")
        next(root.iterfind("{*}sheetData")).addprevious(spans)
    parts = []
    for span in spans.iterfind("{*}col"):
        low, high = int(span.attrib["min"]), int(span.attrib["max"])
        for start, end in ((low, min(high, first - 1)), (max(low, last + 1), high)):
            if start <= end:
                parts.append(part := copy.deepcopy(span))
                part.attrib.update({"min": str(start), "max": str(end)})
    for number in map(str, range(first, last + 1)):
        parts.append(
            etree.SubElement(
                spans, f"{namespace}col", min=number, max=number, width=_NEW_COLUMN_WIDTH, customWidth="1"
            )
        )
    spans[:] = sorted(parts, key=lambda part: int(part.attrib["min"]))


def _extend_range(element: Element, edit: SheetEdit) -> bool:
    """Add the new columns to the range of `element` if it starts at the header and adjoins them."""
    bounds = get_range(element)
    is_adjacent = (bounds.first_row, bounds.last_column + 1) == (
        edit.origin.header_row,
        edit.added_columns[0],
    )
    if is_adjacent:
        element.set("ref", str(bounds._replace(last_column=edit.added_columns[-1])))
    return is_adjacent


def _extend_filter(parent: Element, edit: SheetEdit) -> None:
    for auto_filter in parent.iterfind("{*}autoFilter[@ref]"):
        if re.fullmatch(r"\w+\d:\w+\d", auto_filter.get("ref", "")):
            _extend_range(auto_filter, edit)


def _extend_table(table: Element, edit: SheetEdit) -> bool:
    """Return whether `table` gained the new columns. One that a query fills, or with totals, does not."""
    columns = table.find("{*}tableColumns")
    shape = (
        table.get("tableType", "worksheet"),
        table.get("headerRowCount", "1"),
        table.get("totalsRowCount", "0"),
    )
    if columns is None or shape != ("worksheet", "1", "0") or not _extend_range(table, edit):
        return False
    _extend_filter(table, edit)
    last_id = max(int(column.get("id", 0)) for column in columns)
    for column_id, name in enumerate(edit.added_names, last_id + 1):
        etree.SubElement(columns, f"{_get_namespace(table)}tableColumn", id=str(column_id), name=name)
    columns.set("count", str(len(columns)))
    return True


def _convert_type(package: Package, extension: str) -> dict[str, PartContent]:
    """Return the changes that make the workbook's type `extension`. Excel refuses a mismatch."""
    types = package.parse_part(_CONTENT_TYPES_PART)
    declarations = [element for element in types if element.get("ContentType") in _WORKBOOK_TYPES.values()]
    if all(element.get("ContentType") == _WORKBOOK_TYPES[extension] for element in declarations):
        return {}
    for element in declarations:
        element.set("ContentType", _WORKBOOK_TYPES[extension])
    replacements: dict[str, PartContent] = {}
    if extension == ".xlsx" and (macros := package.find_related(WORKBOOK_PART, "vbaProject")):
        _log.warning("An .xlsx file cannot hold the workbook's macros. To keep them, write .xlsm.")
        relationships = package.parse_part(part := get_relationships_part(WORKBOOK_PART))
        relationships[:] = [element for element in relationships if element.get("Id") not in macros]
        replacements = dict.fromkeys(name for name in package.entries if "/vbaproject" in name)
        types[:] = [
            element for element in types if element.get("PartName", "")[1:].lower() not in replacements
        ]
        replacements[part] = [io.BytesIO(serialize_part(relationships))]
    return {**replacements, _CONTENT_TYPES_PART: [io.BytesIO(serialize_part(types))]}
