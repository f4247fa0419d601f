"""Data frames of any library, and the roles of their columns. `model` and `tables` both build on them."""

from collections.abc import Mapping
from typing import Any, Protocol

type NativeFrame = Any
"""A pandas or polars frame, an Arrow table or stream, a dict of columns or a list of row dicts."""


class HasColumns(Protocol):
    @property
    def columns(self) -> object: ...


def is_record(source: object) -> bool:
    """Return whether `source` is one row as a dict, as opposed to a dict of columns."""
    return isinstance(source, Mapping) and any(
        isinstance(cell, str | float | None) for cell in source.values()
    )


def is_frame(source: object) -> bool:
    """Return whether `source` has named columns, as opposed to being one column or one text."""
    if isinstance(source, list | tuple):
        return bool(source) and isinstance(source[0], Mapping)
    # A pandas Series has its index labels as attributes, so its type is inspected instead.
    return isinstance(source, Mapping) or any(
        hasattr(type(source), name) for name in ("columns", "column_names", "schema")
    )
