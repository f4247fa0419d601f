"""Titles and texts as the UTF-8 buffers that the kernels read. All input is validated here."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import Any

import numpy as np
import pyarrow as pa

from newscat.exceptions import UsageError
from newscat.frames import is_frame
from newscat.utils.jit import Array

Texts = Iterable[str | None] | Any
"""A list, NumPy array, pandas Series or Arrow array of strings; a missing one reads as empty."""


@dataclass(frozen=True)
class TextColumn:
    """UTF-8 bytes, and where each string starts and ends in them."""

    data: Array
    starts: Array
    ends: Array

    @classmethod
    def from_texts(cls, texts: Texts) -> TextColumn:
        array = to_large_strings(texts)
        _, offsets, data = array.buffers()
        if not len(array) or data is None:
            return cls.create_empty(len(array))
        bounds = np.frombuffer(offsets, np.int64, len(array) + 1, array.offset * 8)
        if bounds[0] < 0 or bounds[-1] > data.size or (bounds[1:] < bounds[:-1]).any():
            raise UsageError("The Arrow array of texts is damaged: its offsets are out of order.")
        starts, ends = bounds[:-1].copy(), bounds[1:].copy()
        if array.null_count:
            missing = array.is_null().to_numpy(zero_copy_only=False)
            ends[missing] = starts[missing]
        return cls(make_read_only(np.frombuffer(data, np.uint8)), starts, ends)

    @classmethod
    def create_empty(cls, count: int) -> TextColumn:
        return cls(
            make_read_only(np.zeros(1, np.uint8)), np.zeros(count, np.int64), np.zeros(count, np.int64)
        )

    def __getitem__(self, rows: slice | Array) -> TextColumn:
        return TextColumn(self.data, self.starts[rows], self.ends[rows])

    def get_bytes(self, row: int) -> bytes:
        return self.data[self.starts[row] : self.ends[row]].tobytes()


@dataclass(frozen=True)
class Stories:
    titles: TextColumn
    texts: TextColumn

    @classmethod
    def from_texts(cls, texts: Texts | None, titles: Texts | None = None) -> Stories:
        """Convert `texts` and `titles`. Raises `UsageError` unless they are strings, equal in number."""
        if texts is None and titles is None:
            raise UsageError("Give texts, titles or both.")
        present = [None if column is None else TextColumn.from_texts(column) for column in (titles, texts)]
        counts = [len(column.starts) for column in present if column]
        if counts[0] != counts[-1]:
            raise UsageError(f"There are {counts[0]:,} titles for {counts[-1]:,} texts.")
        return cls(*(column or TextColumn.create_empty(counts[0]) for column in present))

    def __len__(self) -> int:
        return len(self.titles.starts)

    def __getitem__(self, rows: slice | Array) -> Stories:
        return Stories(self.titles[rows], self.texts[rows])

    def split_batches(self, size: int) -> Iterator[Stories]:
        return (self[start : start + size] for start in range(0, len(self), size))

    def get_text(self, row: int) -> str:
        return b" ".join((self.titles.get_bytes(row), self.texts.get_bytes(row))).decode(errors="replace")

    @property
    def size(self) -> int:
        """In bytes."""
        return sum(int((column.ends - column.starts).sum()) for column in (self.titles, self.texts))

    @property
    def buffers(self) -> tuple[Array, ...]:
        titles, texts = self.titles, self.texts
        return titles.data, titles.starts, titles.ends, texts.data, texts.starts, texts.ends


def iterate_batches(
    texts: Texts | None, titles: Texts | None, max_count: int, max_bytes: int
) -> Iterator[Stories]:
    """Yield at least one batch of up to `max_count` stories and about `max_bytes`. Lists convert lazily."""
    columns: tuple[Any, Any] = texts, titles
    present = [column for column in columns if column is not None]
    parts: Iterable[Iterable[Any]] = [columns]
    if all(isinstance(column, list) for column in present) and len({len(column) for column in present}) == 1:
        starts = range(0, max(1, len(present[0])), max_count)
        parts = ([column and column[start : start + max_count] for column in columns] for start in starts)
    for stories in starmap(Stories.from_texts, parts):
        size = max(16, min(max_count, max_bytes * len(stories) // (stories.size + 1)))
        yield from stories.split_batches(size) if len(stories) > size else [stories]


def make_read_only(array: Array) -> Array:
    """Numba compiles a kernel again for each combination of writable and read-only arrays."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def to_large_strings(texts: Texts) -> pa.LargeStringArray:
    """Return `texts` as one Arrow array. Raises `UsageError` unless they are strings or missing."""
    if isinstance(texts, str | bytes):
        raise UsageError("Expected a list of texts, not a single one.")
    if is_frame(texts):
        raise UsageError("Expected a list of texts, not a whole table. Give one of its columns.")
    try:
        if not isinstance(texts, pa.Array | pa.ChunkedArray):
            return _from_python(texts if isinstance(texts, list) else list(texts))
        if texts.type != pa.large_string():
            texts.validate(full=True)
            texts = texts.cast(pa.large_string())
        return texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
    except (pa.ArrowException, TypeError) as error:
        raise UsageError(f"Texts must be strings: {error}") from error


def _from_python(texts: Sequence[object]) -> pa.LargeStringArray:
    try:
        return pa.array(texts, pa.large_string(), from_pandas=True)
    except UnicodeEncodeError:  # Half of a surrogate pair, as JSON cut mid-emoji leaves.
        cleaned = [text.encode(errors="ignore") if isinstance(text, str) else text for text in texts]
        return pa.array(cleaned, pa.large_string(), from_pandas=True)
