"""Vectorized serialization of columns to CSV, JSON Lines and Arrow. Arrow's CSV writer quotes all text."""

import json
from collections.abc import Buffer, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from newscat.frames.cells import Cells, as_list, as_strings, format_cell

# A mention such as `@name` calls nothing without a parenthesis or a DDE bar.
_FORMULA_START = r"^\s*(?:[-+=]|@[\s\S]*[(|])"
_NUMBER = r"^\s*(?:[-+][\d.,\s%\p{Sc}]*(?:[eE][-+]?\d+)?|[-+\s]+)$"
_dump_json = json.JSONEncoder(ensure_ascii=False, default=format_cell, separators=(",", ":")).encode


def flatten_cell(cell: object) -> object:
    """Return a list or dict as JSON text, and any other value unchanged."""
    return _dump_json(cell) if isinstance(cell, list | dict) else cell


def _to_string_array(cells: Cells) -> pa.Array:
    """Return one large-string array, in which missing values are null."""
    if isinstance(cells, list) or pa.types.is_nested(cells.type):
        cells = list(map(flatten_cell, as_list(cells)))
    elif pa.types.is_floating(cells.type) or pa.types.is_timestamp(cells.type):
        cells = cells.cast(pa.large_string())
    texts = as_strings(cells).cast(pa.large_string())
    return texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts


def _concatenate(*parts: str | pa.Array, separator: str = "") -> pa.Array:
    arrays = (
        pa.scalar(part, pa.large_string()) if isinstance(part, str) else part for part in (*parts, separator)
    )
    return pc.binary_join_element_wise(*arrays)


def _get_data_buffer(lines: pa.Array) -> Buffer:
    _, offsets, data = lines.buffers()
    bounds = np.frombuffer(offsets, np.int64)[lines.offset :]
    buffer: Buffer = data[bounds[0] : bounds[len(lines)]] if len(lines) else b""
    return buffer


def _match_any_byte(texts: pa.Array, characters: bytes) -> NDArray[np.bool_]:
    """Return a mask of the texts that contain any of the ASCII `characters`, in one pass over the buffer."""
    byte_flags = bytes(_get_data_buffer(texts)).translate(bytes(byte in characters for byte in range(256)))
    ends = np.cumsum(pc.binary_length(texts).to_numpy())
    matches = np.zeros(len(texts), bool)
    matches[np.searchsorted(ends, np.flatnonzero(np.frombuffer(byte_flags, bool)), "right")] = True
    return matches


def serialize_csv(batch: Sequence[Cells], separator: str) -> Buffer:
    """Return UTF-8 CSV rows. A cell that a spreadsheet would run as a formula gets a leading apostrophe."""
    columns = []
    for cells in batch:
        texts = _to_string_array(cells).fill_null("")
        if pc.any(is_formula := pc.match_substring_regex(texts, _FORMULA_START)).as_py():
            is_formula = pc.and_not(is_formula, pc.match_substring_regex(texts, _NUMBER))
            texts = pc.if_else(is_formula, _concatenate("'", texts), texts)
        if (needs_escaping := _match_any_byte(texts, f'{separator}"\r\n'.encode())).any():
            quoted = _concatenate('"', pc.replace_substring(texts.filter(needs_escaping), '"', '""'), '"')
            texts = pc.replace_with_mask(texts, needs_escaping, quoted)
        columns.append(texts)
    return _get_data_buffer(_concatenate(_concatenate(*columns, separator=separator), "\n"))


def _serialize_json_values(cells: Cells) -> pa.Array:
    if isinstance(cells, list) or pa.types.is_nested(cells.type):
        return _to_string_array([_dump_json(None if cell != cell else cell) for cell in as_list(cells)])
    if pa.types.is_floating(cells.type):
        return _to_string_array(pc.if_else(pc.is_finite(cells), cells, None)).fill_null("null")
    if pa.types.is_integer(cells.type) or pa.types.is_boolean(cells.type):
        return _to_string_array(cells.cast(pa.string())).fill_null("null")
    texts = _to_string_array(cells)
    values = _concatenate('"', texts, '"').fill_null("null")
    if (needs_escaping := _match_any_byte(texts.fill_null(""), bytes(range(32)) + b'"\\')).any():
        values = pc.replace_with_mask(
            values,
            needs_escaping,
            _to_string_array(list(map(_dump_json, as_list(texts.filter(needs_escaping))))),
        )
    return values


def serialize_json_lines(batch: Sequence[Cells], names: Sequence[str]) -> Buffer:
    """Return one UTF-8 JSON object per row, with `names` as its keys."""
    parts = []
    for index, (name, cells) in enumerate(zip(names, batch, strict=True)):
        parts += [f"{',' if index else '{'}{_dump_json(name)}:", _serialize_json_values(cells)]
    return _get_data_buffer(_concatenate(*parts, "}\n"))


def build_arrow_table(batch: Sequence[Cells], names: Sequence[str]) -> pa.Table:
    """Return `batch` as a table. A column of mixed types or of objects becomes text."""

    def to_array(cells: Cells) -> pa.Array:
        if not isinstance(cells, list):
            return cells
        types = set(map(type, cells)) - {type(None)}
        try:
            array = pa.array(cells) if len(types) <= 1 or types == {int, float} else None
        except pa.ArrowException, OverflowError, UnicodeError:
            array = None
        return (
            _to_string_array(cells).cast(pa.string())
            if array is None or "struct<" in str(array.type)
            else array
        )

    return pa.table(list(map(to_array, batch)), list(names))


def unify_types(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    """Return a type that represents the values of both types, or else large string."""
    try:
        schemas = [pa.schema([("", data_type)]) for data_type in (first, second)]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.large_string()


def cast_table(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Cast `table` to `schema`, whose types come from `unify_types`."""
    columns = [
        _to_string_array(cells) if data_type == pa.large_string() else cells.cast(data_type)
        for cells, data_type in zip(table.columns, schema.types, strict=True)
    ]
    return pa.table(columns, schema.names)
