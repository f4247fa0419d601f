"""One-hot labels: a column of indicators for each category, named after it."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from newscat.frames.cells import Cells, as_strings
from newscat.frames.roles import DEFAULT_COLUMN_NAMES, RoleColumns
from newscat.tables.raw import CellError, RawTable

NO_CATEGORY = "misc"
"""The label of a row whose indicators are all 0."""
_MAX_INVALID_SHARE, _MAX_DISTINCT_VALUES = 0.25, 1000
_COLUMN_PREFIX = re.compile(
    rf"(?:{DEFAULT_COLUMN_NAMES['category'].replace(' ', '|')})[_.:= ]+", re.IGNORECASE
)


class Indicator(IntEnum):
    FALSE = 0
    TRUE = 1
    BLANK = 2
    INVALID = 3


_INDICATORS_BY_WORD = {
    **dict.fromkeys(("true", "yes", "y", "x"), Indicator.TRUE),
    **dict.fromkeys(("false", "no", "n"), Indicator.FALSE),
    **dict.fromkeys(("", "nan"), Indicator.BLANK),
}


def _parse_indicator(text: str) -> Indicator:
    word = unicodedata.normalize("NFKC", text[:100]).strip().lower()
    with suppress(ValueError):
        if (number := float(word.replace(",", "."))) in (0, 1):
            return Indicator(int(number))
    return _INDICATORS_BY_WORD.get(word, Indicator.INVALID)


def parse_indicators(cells: Cells) -> NDArray[np.int8]:
    """Return the `Indicator` of each cell, with shape (rows,)."""
    texts = as_strings(cells).fill_null("")
    distinct = pc.unique(texts)
    if len(distinct) > _MAX_DISTINCT_VALUES:
        return np.full(len(texts), Indicator.INVALID, np.int8)
    indicators = np.array(list(map(_parse_indicator, distinct.to_pylist())), np.int8)
    return indicators.take(np.asarray(pc.index_in(texts, distinct)))


def is_indicator_column(indicators: NDArray[np.int8]) -> bool:
    """Return whether the filled cells are indicators, apart from a few."""
    counts = np.bincount(indicators, minlength=len(Indicator))
    filled_count = len(indicators) - counts[Indicator.BLANK]
    return bool(filled_count and counts[Indicator.INVALID] <= _MAX_INVALID_SHARE * filled_count)


def get_category_names(column_names: Sequence[str]) -> Sequence[str]:
    """Return `column_names` without the `label_` that pandas puts before each."""
    if all(map(_COLUMN_PREFIX.match, column_names)):
        return [_COLUMN_PREFIX.sub("", name, count=1) or name for name in column_names]
    return column_names


def decode_one_hot(names: Sequence[str], columns: Sequence[Cells]) -> pa.Array | None:
    """Return each row's labels joined by `|`, or None if the `columns` called `names` are not one-hot.

    Raises:
        CellError: They are one-hot, except for a few cells.
    """
    matrix = np.array(list(map(parse_indicators, columns)))
    if len(invalid := np.argwhere(matrix == Indicator.INVALID)):
        if not is_indicator_column(matrix.ravel()):
            return None
        column, row = invalid[0].tolist()
        raise CellError(
            f"the one-hot column '{names[column]}' holds {as_strings(columns[column])[row].as_py()!r:.40}, "
            "where 0 or 1 is expected. Correct it, or name each label column with `category_column`.",
            row,
        )
    row_labels: list[list[str]] = [[] for _ in range(matrix.shape[1])]
    for name, indicators in zip(get_category_names(names), matrix, strict=True):
        for row in np.flatnonzero(indicators == Indicator.TRUE).tolist():
            row_labels[row].append(name)
    for row in np.flatnonzero((matrix == Indicator.FALSE).all(axis=0)).tolist():
        row_labels[row].append(NO_CATEGORY)
    return pa.array(list(map("|".join, row_labels)), pa.string())


def find_one_hot_columns(table: RawTable, roles: RoleColumns) -> tuple[int, ...]:
    """Return the indices of the one-hot columns of `table`, or none if they may be unrelated flags."""
    used = {index for indices in roles.values() for index in indices}
    indices = [index for index in range(len(table.names)) if index not in used]
    if len(indices) < 2 or not table.pieces:
        return ()
    columns = dict(zip(indices, table.pieces[0](indices).columns, strict=True))
    parsed = {index: parse_indicators(cells) for index, cells in columns.items()}
    candidates = tuple(index for index in indices if is_indicator_column(parsed[index]))
    if len(prefixed := tuple(index for index in candidates if _COLUMN_PREFIX.match(table.names[index]))) > 1:
        return prefixed
    valid = tuple(index for index in candidates if Indicator.INVALID not in parsed[index])
    if len(valid) > 1 and (np.sum([parsed[index] == Indicator.TRUE for index in valid], axis=0) == 1).all():
        return valid
    has_label_column = any(
        1 < len(pc.unique(as_strings(cells))) <= len(cells) / 2
        for index, cells in columns.items()
        if index not in candidates
    )
    return () if has_label_column or len(candidates) < 2 else candidates
