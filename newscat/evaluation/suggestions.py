"""Suggested labels for some rows of a table, beside their own columns, for a person to answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from newscat.frames import NativeFrame
from newscat.frames.adapter import open_frame
from newscat.frames.roles import find_unused_name
from newscat.tables.formats import get_extension
from newscat.tables.serialization import build_arrow_table, flatten_cell
from newscat.tables.source_rows import SourceRows, take_cells
from newscat.tables.writing import OUTPUT_SUFFIXES, TableFormat, check_output
from newscat.tables.xlsx import MAX_CELL_UNITS, count_utf16_units
from newscat.utils.files import StrPath

NEW_LABEL_COLUMN = "category"
"""The label column that a table without one gets."""
_CUT_MARK = "… (cut to fit a cell)"


@dataclass(frozen=True, eq=False)
class Suggestions:
    """A table for `apply_corrections`: `row`, `fields`, `accept`, then the input's columns."""

    rows: SourceRows
    indices: Sequence[int]
    fields: Mapping[str, list[object]]
    """Columns such as `given`, `suggested` and `confidence`, with one value for each of `indices`."""

    def _build_own_columns(self) -> dict[str, list[object]]:
        columns: dict[str, list[object]] = {
            "row": list(map(self.rows.format_location, self.indices)),
            **self.fields,
        }
        columns["accept"] = [""] * len(self.indices)
        if not any("category" in roles for roles in self.rows.source.roles):
            columns[NEW_LABEL_COLUMN] = columns["accept"]
        return {find_unused_name(name, self.rows.names): cells for name, cells in columns.items()}

    def build_columns(self, *, fit_cells: bool = False) -> tuple[list[str], list[list[object]]]:
        """Return the names and the columns. `fit_cells` visibly shortens texts that a sheet cannot hold."""
        columns = self._build_own_columns()
        if frame := self.rows.source.frame:
            for name, cells in frame.read_index().items():
                columns[find_unused_name(name, [*columns, *self.rows.names])] = take_cells(
                    cells, self.indices
                )
        input_columns = self.rows.read_cells(self.indices)
        if fit_cells:
            input_columns = [list(map(_fit_cell, cells)) for cells in input_columns]
        return [*columns, *self.rows.names], [*columns.values(), *input_columns]

    def to_frame(self) -> NativeFrame:
        """Return the rows as the input's type of frame, with its index, or as an Arrow table for a file."""
        if frame := self.rows.source.frame:
            return open_frame(frame.take_rows(self.indices)).with_columns(self._build_own_columns())
        names, columns = self.build_columns()
        return build_arrow_table(columns, names)

    def save(self, path: StrPath) -> None:
        """Write the table in the format of the extension of `path`. Raises NewscatError on failure."""
        check_output(path, [table.location for table in self.rows.source.tables], OUTPUT_SUFFIXES)
        names, columns = self.build_columns(fit_cells=get_extension(path) == ".xlsx")
        separator = ";" if self.rows.source.tables[0].separator == ";" else ","
        table_format = TableFormat(get_extension(path), names, separator, marked=True)
        table_format.write(path, [table_format.encode(columns)] if self.indices else [])


def _fit_cell(cell: object) -> object:
    if isinstance(text := flatten_cell(cell), str) and count_utf16_units(text) > MAX_CELL_UNITS:
        return text[: MAX_CELL_UNITS // 2 - len(_CUT_MARK)] + _CUT_MARK
    return cell
