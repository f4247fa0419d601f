"""One interface to pandas and polars frames, Arrow tables, dicts of columns and lists of row dicts."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from newscat.exceptions import UsageError
from newscat.frames import NativeFrame
from newscat.frames.cells import Cells, as_list, replace_cells, to_array

FRAME_LOCATION = "The table"
"""What messages call a table that has no file."""
_EXPECTED = "Expected a file, a data frame, an Arrow table, a dict of equally long columns or a list of dicts"


class Frame(ABC):
    """A caller's table. No method changes `native`, and each result is of its type, with its index."""

    native: NativeFrame
    names: list[str]
    row_count: int

    @abstractmethod
    def read_column(self, index: int) -> Cells: ...

    @abstractmethod
    def with_columns(self, columns: Mapping[str, Cells]) -> NativeFrame:
        """Return the table with `columns`. Each replaces the column of its name, or else is appended."""

    @abstractmethod
    def take_rows(self, row_indices: Sequence[int]) -> NativeFrame: ...

    def with_cells(self, column_index: int, values: Mapping[int, object]) -> NativeFrame:
        """Return the table with `values`, by row index, in one column, whose type is kept if possible."""
        return self.with_columns(
            {self.names[column_index]: replace_cells(self.read_column(column_index), values)}
        )

    def read_index(self) -> dict[str, Cells]:
        """Return the levels of a pandas index by name, unless it only counts the rows."""
        return {}


def open_frame(source: NativeFrame) -> Frame:
    """Wrap `source`; a lazy frame is collected. Raises UsageError if it is not a table."""
    try:
        if isinstance(source, Mapping):
            return _ColumnDict(source)
        if isinstance(source, list | tuple):
            return _RowList(source)
        if isinstance(source, pa.Table | pa.RecordBatch):
            return _ArrowFrame(source)
        import narwhals.stable.v2 as nw

        frame = nw.from_native(source, pass_through=True)
        if isinstance(frame, nw.DataFrame | nw.LazyFrame):
            return _NarwhalsFrame(frame)
        return _ArrowFrame(pa.table(source))
    except UsageError:
        raise
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise UsageError(f"{_EXPECTED}: {error}") from error


def _validate_array(cells: pa.Table | pa.RecordBatch | pa.Array | pa.ChunkedArray) -> None:
    """Arrow's kernels do not check offsets."""
    try:
        cells.validate(full=True)
    except pa.ArrowException as error:
        raise UsageError(f"The Arrow table is damaged: {error}") from error


def _to_cells(column: Any) -> Cells:
    """Return an Arrow array, or Python values if the column mixes types that Arrow would reject or coerce."""
    if isinstance(column, pa.Array | pa.ChunkedArray):
        _validate_array(column)
        return column
    try:
        if hasattr(column, "__arrow_c_stream__"):
            return pa.chunked_array(column)
        return pa.array(column, from_pandas=True)
    except pa.ArrowException, TypeError, ValueError, OverflowError:
        if hasattr(column, "notna"):  # pandas has missing values of its own.
            column = column.astype(object).where(column.notna(), None)
        return list(column)


class _ArrowFrame(Frame):
    def __init__(self, table: pa.Table | pa.RecordBatch) -> None:
        _validate_array(table)
        self.native, self.names, self.row_count = table, table.column_names, len(table)

    def read_column(self, index: int) -> Cells:
        return self.native.column(index)

    def with_columns(self, columns: Mapping[str, Cells]) -> NativeFrame:
        table = self.native
        for name, cells in columns.items():
            array = to_array(cells)
            if name in self.names:
                table = table.set_column(self.names.index(name), name, array)
            else:
                table = table.append_column(name, array)
        return table

    def take_rows(self, row_indices: Sequence[int]) -> NativeFrame:
        with suppress(pa.ArrowNotImplementedError):  # For string views.
            return self.native.take(np.asarray(row_indices, np.int64))
        concatenate = pa.concat_tables if isinstance(self.native, pa.Table) else pa.concat_batches
        return concatenate([self.native[:0], *(self.native.slice(index, 1) for index in row_indices)])


class _NarwhalsFrame(Frame):
    def __init__(self, frame: Any) -> None:
        self._is_lazy = hasattr(frame, "collect")
        self._frame = frame.collect() if self._is_lazy else frame
        self.native, self.row_count = frame.to_native(), len(self._frame)
        self.names = list(map(str, self._frame.columns))

    def read_column(self, index: int) -> Cells:
        return _to_cells(self._frame.get_column(self._frame.columns[index]).to_native())

    def with_columns(self, columns: Mapping[str, Cells]) -> NativeFrame:
        import narwhals.stable.v2 as nw

        if not columns:
            return self._to_native(self._frame.clone())
        backend, keys = self._frame.implementation, dict(zip(self.names, self._frame.columns, strict=True))
        added = nw.from_arrow(
            pa.table({name: to_array(cells) for name, cells in columns.items()}), backend=backend
        )
        # Narwhals assigns by position, where pandas would align on the index.
        return self._to_native(
            self._frame.with_columns(added[name].alias(keys.get(name, name)) for name in columns)
        )

    def with_cells(self, column_index: int, values: Mapping[int, object]) -> NativeFrame:
        import narwhals.stable.v2 as nw

        # A conversion through Arrow would lose pandas' own types, such as ordered categories.
        if self._frame.implementation.is_pandas() and not any(
            isinstance(value, list | dict) for value in values.values()
        ):
            column = self._frame.get_column(self._frame.columns[column_index]).to_native().copy()
            with suppress(TypeError, ValueError):
                column.iloc[list(values)] = list(values.values())
                return self._to_native(self._frame.with_columns(nw.from_native(column, series_only=True)))
        return super().with_cells(column_index, values)

    def take_rows(self, row_indices: Sequence[int]) -> NativeFrame:
        return self._to_native(self._frame[np.asarray(row_indices, np.int64), :])

    def read_index(self) -> dict[str, Cells]:
        import narwhals.stable.v2 as nw

        index = nw.maybe_get_index(self._frame)
        if index is None or (index.names == [None] and list(index) == list(range(self.row_count))):
            return {}
        return {
            str(name or f"index{level or ''}"): _to_cells(index.get_level_values(level))
            for level, name in enumerate(index.names)
        }

    def _to_native(self, frame: Any) -> NativeFrame:
        return (frame.lazy() if self._is_lazy else frame).to_native()


class _ColumnDict(Frame):
    def __init__(self, columns: Mapping[Any, Any]) -> None:
        if any(isinstance(cells, str | bytes | Mapping) for cells in columns.values()):
            raise TypeError("each value of the dict must be a list or an array")
        self.native, self.names, self._columns = columns, list(map(str, columns)), list(columns.values())
        lengths = sorted(set(map(len, self._columns)))
        if len(lengths) > 1:
            raise ValueError(f"the columns have from {lengths[0]:,} to {lengths[-1]:,} rows")
        self.row_count = max(lengths, default=0)

    def read_column(self, index: int) -> Cells:
        return _to_cells(self._columns[index])

    def with_columns(self, columns: Mapping[str, Cells]) -> NativeFrame:
        return {**self.native, **{name: as_list(cells) for name, cells in columns.items()}}

    def take_rows(self, row_indices: Sequence[int]) -> NativeFrame:
        columns = (as_list(self.read_column(index)) for index in range(len(self.names)))
        return {
            name: [cells[index] for index in row_indices]
            for name, cells in zip(self.native, columns, strict=True)
        }


class _RowList(Frame):
    def __init__(self, rows: Sequence[Mapping[Any, Any]]) -> None:
        if not all(isinstance(row, Mapping) for row in rows):
            raise TypeError("each item of the list must be a dict")
        self._keys = list(dict.fromkeys(key for row in rows for key in row))
        self.native, self.names, self.row_count = rows, list(map(str, self._keys)), len(rows)

    def read_column(self, index: int) -> Cells:
        return _to_cells([row.get(self._keys[index]) for row in self.native])

    def with_columns(self, columns: Mapping[str, Cells]) -> NativeFrame:
        rows = zip(self.native, *map(as_list, columns.values()), strict=True)
        return [{**row, **dict(zip(columns, cells, strict=True))} for row, *cells in rows]

    def take_rows(self, row_indices: Sequence[int]) -> NativeFrame:
        return [self.native[index] for index in row_indices]
