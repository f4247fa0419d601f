"""One column's cells, as Python values or as text."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, time
from typing import Any

import numpy as np
import pyarrow as pa

type Cells = pa.Array | pa.ChunkedArray | list[Any]
"""One column: an Arrow array, or a list of Python values with the source's own types."""


def format_cell(cell: object) -> str | None:
    """Return a cell as text, or None if it is missing. List items are joined by `|`."""
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, list | tuple | set | np.ndarray):
        return "|".join(format_cell(item) or "" for item in cell)
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        return None if cell != cell else str(int(cell)) if cell.is_integer() else str(cell)
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return cell.isoformat() if isinstance(cell, date | time) else str(cell)


def as_list(cells: Cells) -> list[Any]:
    """Return a column as Python values."""
    if isinstance(cells, list):
        return cells
    if getattr(cells.type, "unit", None) == "ns":  # `datetime` has microsecond resolution.
        data_type = cells.type
        target_type = pa.timestamp("us", data_type.tz) if pa.types.is_timestamp(data_type) else pa.string()
        cells = cells.cast(target_type, safe=False)
    return list(cells.to_pylist(maps_as_pydicts="lossy"))


def as_strings(cells: Cells) -> pa.Array | pa.ChunkedArray:
    """Return a column as an Arrow string array, formatted as by `format_cell`."""
    if not isinstance(cells, list) and cells.type in (pa.string(), pa.large_string()):
        return cells
    if not isinstance(cells, list) and _can_cast_to_string(cells.type):
        return cells.cast(pa.large_string())
    if not isinstance(cells, list) and pa.types.is_boolean(cells.type):
        return pa.array(["FALSE", "TRUE"], pa.large_string()).take(cells.cast(pa.int8()))
    try:
        return pa.array(as_list(cells), pa.large_string())
    except pa.ArrowException, UnicodeError:
        texts = map(format_cell, as_list(cells))
        return pa.array([text and text.encode(errors="replace") for text in texts], pa.large_string())


def _can_cast_to_string(data_type: pa.DataType) -> bool:
    """Return whether Arrow's cast to string agrees with `format_cell`."""
    if pa.types.is_dictionary(data_type):
        return bool(pa.types.is_string(data_type.value_type))
    return bool(pa.types.is_integer(data_type) or data_type in (pa.null(), pa.string_view(), pa.date32()))


def to_array(cells: Cells) -> pa.Array:
    """Return `cells` as one Arrow array. Values of mixed types become text."""
    if not isinstance(cells, list):
        return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    try:
        return pa.array(cells)
    except pa.ArrowException:
        return as_strings(cells)


def replace_cells(cells: Cells, values: Mapping[int, object]) -> Cells:
    """Return `cells` with `values` by row index. An Arrow array keeps its type if that can hold them."""
    replaced = list(as_list(cells))
    for row_index, value in values.items():
        replaced[row_index] = value
    if not isinstance(cells, list):
        with suppress(pa.ArrowException, TypeError):
            return pa.array(replaced, cells.type)
    return replaced


def join_cells(columns: Sequence[Cells], separator: str = "\n") -> pa.Array | pa.ChunkedArray:
    """Return each row's non-empty cells of `columns` as one string, with `separator` between them."""
    import pyarrow.compute as pc

    joined, *others = (as_strings(cells).cast(pa.large_string()) for cells in columns)
    for texts in others:
        joined, texts = joined.fill_null(""), texts.fill_null("")
        has_both = pc.and_(pc.not_equal(joined, ""), pc.not_equal(texts, ""))
        separators = pc.if_else(has_both, separator, "").cast(pa.large_string())
        joined = pc.binary_join_element_wise(joined, texts, separators)
    return joined
