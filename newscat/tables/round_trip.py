"""Writes input tables out again with added or changed cells, keeping all that the output format can hold."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pyarrow as pa

from newscat.exceptions import UsageError
from newscat.frames.cells import Cells, as_list, replace_cells
from newscat.frames.roles import find_unused_name
from newscat.tables.raw import ColumnBatch, RawTable
from newscat.tables.writing import OUTPUT_SUFFIXES, TableFormat
from newscat.tables.xlsx import CellRange, SheetOrigin
from newscat.utils.files import StrPath

_log = logging.getLogger(__name__)
ROUND_TRIP_SUFFIXES = (*OUTPUT_SUFFIXES, ".xlsm")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
type CellChanges = Mapping[int, Mapping[int, object]]
"""New values by row number, then by column index. Added columns follow the table's own."""


def index_columns(names: Sequence[str]) -> dict[tuple[str, int], int]:
    """Return each column's index, by its name and its occurrence number."""
    seen: Counter[str] = Counter()
    column_indices = {}
    for index, name in enumerate(names):
        column_indices[name, seen[name]] = index
        seen[name] += 1
    return column_indices


@dataclass(frozen=True)
class BatchEncoder:
    """Encodes the rows of one table for the output, on any worker."""

    table_format: TableFormat | None
    """None for a workbook that is edited, which needs only the added cells."""
    column_indices: Sequence[int | None]
    """For each input column of the output, its index in this table."""

    def encode(self, batch: ColumnBatch, added: Sequence[Cells]) -> Any:
        if self.table_format is None:
            return ColumnBatch(list(added), batch.row_numbers)
        missing = pa.nulls(len(batch.row_numbers))
        columns = [missing if index is None else batch.columns[index] for index in self.column_indices]
        return self.table_format.encode([*columns, *added])


class RoundTrip:
    """The output for `tables` in the format `kind`, such as ".csv", with further columns.

    Args:
        added_names: Each gets a prefix if an input column has its name.
        added_texts: What the new cells may hold, which a legacy encoding must cover. None selects UTF-8.
    """

    def __init__(
        self,
        tables: Sequence[RawTable],
        kind: str,
        added_names: Sequence[str],
        added_texts: Iterable[str] | None,
    ) -> None:
        self.tables, first = tables, tables[0]
        self._keys = list(dict.fromkeys(key for table in tables for key in index_columns(table.names)))
        names = [name for name, _ in self._keys]
        if kind not in (".csv", ".tsv", *_WORKBOOK_SUFFIXES):  # These formats find a column by its name.
            names = [f"{name}.{number}" if number else name for name, number in self._keys]
        self.added_names = [find_unused_name(name, names) for name in added_names]
        self._origins = _find_origins(tables, kind)
        encoding = "utf-8"
        if kind in (".csv", ".tsv") and added_texts is not None:
            encoding = _select_encoding(tables, added_texts)
        self.table_format = TableFormat(
            kind,
            [*names, *self.added_names],
            separator=";" if first.separator == ";" else ",",
            marked=first.from_spreadsheet and encoding == "utf-8",
            encoding=encoding,
        )
        if kind == ".xlsx" and not self._origins:
            from newscat.tables.workbook_writing import check_size

            check_size(sum(table.row_count for table in tables), len(self.table_format.names))

    def create_encoder(self, table: RawTable) -> BatchEncoder:
        column_indices = list(map(index_columns(table.names).get, self._keys))
        return BatchEncoder(None if self._origins else self.table_format, column_indices)

    def write(self, output: StrPath, encoded: Iterator[Any]) -> None:
        """Write the result of `BatchEncoder.encode` for each piece of each table, in order."""
        if not self._origins:
            self.table_format.write(output, encoded)
            return
        from newscat.tables.xlsx.editing import SheetEdit, edit_workbook

        edits = [
            SheetEdit(origin, self.added_names, _iterate_added_cells(table, encoded))
            for table, origin in zip(self.tables, self._origins, strict=True)
        ]
        edit_workbook(output, self.table_format.kind, edits)

    def write_changes(self, output: StrPath, changes: Sequence[CellChanges]) -> None:
        """Write the tables with the `changes` of each. Added columns are otherwise empty."""
        pairs = list(zip(self.tables, changes, strict=True))
        if not self._origins:
            self.table_format.write(output, (part for pair in pairs for part in self._encode_changed(*pair)))
            return
        from newscat.tables.xlsx.editing import SheetEdit, edit_workbook

        edits = []
        for (table, table_changes), origin in zip(pairs, self._origins, strict=True):
            rows, unmerged = _split_merged_cells(table, origin, table_changes)
            edits.append(SheetEdit(origin, self.added_names, iter(sorted(rows.items())), unmerged))
        edit_workbook(output, self.table_format.kind, edits)

    def _encode_changed(self, table: RawTable, changes: CellChanges) -> Iterator[Any]:
        encoder, width = self.create_encoder(table), len(table.names)
        for batch in table.batches():
            columns = [
                *batch.columns,
                *[pa.nulls(len(batch.row_numbers), pa.string())] * len(self.added_names),
            ]
            values_by_column: dict[int, dict[int, object]] = {}
            for row_index, row_number in enumerate(batch.row_numbers):
                for column_index, value in changes.get(int(row_number), {}).items():
                    values_by_column.setdefault(column_index, {})[row_index] = value
            for column_index, values in values_by_column.items():
                columns[column_index] = replace_cells(columns[column_index], values)
            yield encoder.encode(ColumnBatch(columns[:width], batch.row_numbers), columns[width:])


def _find_origins(tables: Sequence[RawTable], kind: str) -> list[SheetOrigin]:
    """Return each table's sheet if the output is an edited copy of their one workbook, and otherwise none."""
    if kind not in _WORKBOOK_SUFFIXES:
        return []
    origins = [table.origin for table in tables if table.origin]
    if len(origins) == len(tables) and all(origin.content is origins[0].content for origin in origins):
        return origins
    if kind == ".xlsm":
        raise UsageError("An .xlsm output needs one .xlsm or .xlsx workbook as its input. Write .xlsx.")
    if any(table.sheet for table in tables):
        _log.warning(
            "The output has the cells' values only. Formats, formulas and other sheets are kept where the "
            "input is one .xlsx or .xlsm workbook."
        )
    return []


def _select_encoding(tables: Sequence[RawTable], added_texts: Iterable[str]) -> str:
    """Return the tables' detected legacy encoding, in which a wrong detection changes no byte, or UTF-8."""
    encoding, *others = {table.detected_encoding for table in tables}
    if others or encoding is None:
        return "utf-8"
    try:
        "".join(added_texts).encode(encoding)
    except UnicodeEncodeError:
        _log.warning("The output is UTF-8, as the input's %s lacks characters of the categories.", encoding)
        return "utf-8"
    return encoding


def _iterate_added_cells(
    table: RawTable, batches: Iterator[ColumnBatch]
) -> Iterator[tuple[int, Mapping[int, object]]]:
    for batch in islice(batches, len(table.pieces)):
        for row_number, *cells in zip(batch.row_numbers, *map(as_list, batch.columns), strict=True):
            yield int(row_number), dict(enumerate(cells, len(table.names)))


def _split_merged_cells(
    table: RawTable, origin: SheetOrigin, changes: CellChanges
) -> tuple[CellChanges, list[CellRange]]:
    """Return `changes` with a value for each row of the merged ranges that they touch, and those ranges."""
    rows = {row_number: dict(values) for row_number, values in changes.items()}
    unmerged = []
    for index in {index for values in changes.values() for index in values if index < len(table.names)}:
        if not (
            spans := [span for span in origin.merged if span.first_column == origin.column_indices[index]]
        ):
            continue
        batches = [piece([index]) for piece in table.pieces]
        cells = {
            int(number): cell
            for batch in batches
            for number, cell in zip(batch.row_numbers, batch.columns[0], strict=True)
        }
        for span in spans:
            row_numbers = range(span.first_row, span.last_row + 1)
            if any(index in changes.get(number, ()) for number in row_numbers):
                unmerged.append(span)
                for number in filter(cells.__contains__, row_numbers):
                    rows.setdefault(number, {}).setdefault(index, cells[number])
    return rows, unmerged
