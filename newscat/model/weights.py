"""Quantized weights [term, category], their sparse storage and their column layout."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from newscat.model import kernels
from newscat.model.vocabulary import FeatureRows
from newscat.taxonomy.tree import Tree
from newscat.types import CategoryPath
from newscat.utils.jit import LANES, Array, allocate_aligned, round_up_to_lanes

UNTRAINED_BIAS = -1e4
"""The bias of a category without training samples. Only keyword rules can assign it."""
_MAX_DENSE_BYTES = 96 * 2**20
_MIN_TERMS_FOR_DENSE, _USUAL_COLUMNS = 20_000, 96
MAX_NARROW_COLUMNS = 256
"""With more categories, each story's scores are contiguous in memory, instead of each category's."""
_NO_DENSE_LEVELS = np.zeros(0, np.int32), np.zeros((0, LANES), np.int8)


def round_to_bfloat16(values: Array) -> Array:
    """Return float32 `values` with the low 16 bits zero, which compress well. The error is under 0.4%."""
    rounded: Array = (values.astype(np.float32).view(np.uint32) + 0x8000 & 0xFFFF0000).view(np.float32)
    return rounded


class Layout:
    """The mapping from a tree's categories to weight columns, in the order of `Tree.paths`."""

    def __init__(self, tree: Tree) -> None:
        self.size = len(tree.paths)
        self.top_count = len(tree.tops)
        self.tops = slice(0, self.top_count)
        self.columns: dict[CategoryPath, int] = {path: column for column, path in enumerate(tree.paths)}
        self.top_index = np.array([self.columns[path[:1]] for path in tree.paths])
        """[category]: the column of its top category."""
        ends = self.top_count + np.cumsum([len(top.children) for top in tree.tops])
        self.branches: dict[int, slice] = {
            column: slice(int(end) - len(top.children), int(end))
            for column, (top, end) in enumerate(zip(tree.tops, ends, strict=True))
            if top.children
        }
        """The columns of each top category's subcategories, where it has any."""
        self.levels = (self.tops, *self.branches.values())
        """The columns of each set of siblings."""


@dataclass(frozen=True, eq=False)
class CsrTable:
    """A CSR matrix [term, category] with the compact index types that the kernels take."""

    starts: Array
    columns: Array
    values: Array

    def __post_init__(self) -> None:
        has_dtypes = self.starts.dtype == np.uint32 and self.columns.dtype == np.uint16 and len(self.starts)
        if not has_dtypes or self.starts[0] or not self.starts[-1] == len(self.columns) == len(self.values):
            raise ValueError("a table's starts, columns and values are inconsistent")
        if (self.starts[1:] < self.starts[:-1]).any():
            raise ValueError("a table's starts are not sorted")

    @classmethod
    def from_sizes(cls, sizes: Array, columns: Array, values: Array) -> CsrTable:
        starts = np.zeros(len(sizes) + 1, np.uint32)
        np.cumsum(sizes, out=starts[1:])
        return cls(starts, columns.astype(np.uint16, copy=False), values)

    @classmethod
    def from_entries(cls, term_count: int, terms: Array, columns: Array, values: Array) -> CsrTable:
        order = np.argsort(terms, kind="stable")
        return cls.from_sizes(np.bincount(terms, minlength=term_count), columns[order], values[order])

    @classmethod
    def stack_columns(cls, tables: Sequence[CsrTable]) -> CsrTable:
        """Merge `tables` that have the same rows and disjoint columns."""
        sizes = sum((table.row_sizes for table in tables[1:]), tables[0].row_sizes)
        total = int(sizes.sum())
        joined = cls.from_sizes(sizes, np.empty(total, np.uint16), np.empty(total, tables[0].values.dtype))
        cursors = joined.starts.copy()
        for table in tables:
            kernels.append_rows(
                table.starts, table.columns, table.values, cursors, joined.columns, joined.values
            )
        return joined

    @property
    def row_sizes(self) -> Array:
        return np.diff(self.starts)

    @property
    def entry_rows(self) -> Array:
        """The row index of each stored entry."""
        return np.repeat(np.arange(len(self.starts) - 1, dtype=np.uint32), self.row_sizes)

    def check_shape(self, term_count: int, column_count: int) -> None:
        if len(self.starts) != term_count + 1 or self.columns.max(initial=0) >= column_count:
            raise ValueError("a table's shape does not match the term and category counts")

    def to_dense(self, terms: Array, column_count: int) -> Array:
        """Return the rows `terms` as a float32 array [len(terms), column_count]."""
        rows = self.take_rows(terms)
        table = np.zeros((len(terms), column_count), np.float32)
        table[rows.entry_rows, rows.columns] = rows.values
        return table

    def take_rows(self, terms: Array) -> CsrTable:
        sizes = (self.starts[terms + 1] - self.starts[terms]).astype(np.int64)
        entries = np.repeat(self.starts[terms] - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
        return CsrTable.from_sizes(sizes, self.columns[entries], self.values[entries])

    def filter_entries(self, mask: Array) -> CsrTable:
        """Keep the stored entries where `mask` [entry] is true."""
        kept_offsets = np.concatenate([np.zeros(1, np.uint32), np.cumsum(mask, dtype=np.uint32)])
        return CsrTable(kept_offsets[self.starts], self.columns[mask], self.values[mask])


@dataclass(frozen=True, eq=False)
class Weights:
    """Int8-quantized weights: `levels[term, category] * steps[category]`."""

    levels: CsrTable
    steps: Array
    biases: Array

    def __post_init__(self) -> None:
        if self.levels.values.dtype != np.int8 or self.steps.shape != self.biases.shape:
            raise ValueError("the weights' levels, steps and biases are inconsistent")
        if not ((abs(self.steps) < 1e6).all() and (abs(self.biases) < 1e6).all()):
            raise ValueError("a step or bias is out of range")
        self.levels.check_shape(len(self.levels.starts) - 1, len(self.steps))

    @classmethod
    def from_float(cls, table: CsrTable, biases: Array, steps: Array | None = None) -> Weights:
        """Quantize `table`. By default, `steps` [category] map each column's largest weight to 127."""
        if steps is None:
            steps = np.full(len(biases), 1e-9, np.float32)
            np.maximum.at(steps, table.columns, np.abs(table.values) / np.float32(127))
        levels = np.rint(table.values / steps[table.columns]).clip(-127, 127).astype(np.int8)
        quantized = CsrTable(table.starts, table.columns, levels).filter_entries(levels != 0)
        return cls(quantized, steps, biases.astype(np.float32))

    def to_float(self) -> CsrTable:
        levels = self.levels
        return CsrTable(levels.starts, levels.columns, levels.values * self.steps[levels.columns])

    def __reduce__(self) -> tuple[type[Weights], tuple[CsrTable, Array, Array]]:
        return Weights, (self.levels, self.steps, self.biases)

    @cached_property
    def _dense_levels(self) -> tuple[Array, Array]:
        """The `dense_indices` and `dense` of `accumulate_sparse`; no indices if all terms have a dense row.

        A dense row scores several times faster, unless it is wide and nearly empty.
        """
        levels, width, indices = self.levels, round_up_to_lanes(len(self.steps)), _NO_DENSE_LEVELS[0]
        sizes = levels.row_sizes.astype(np.int64)
        if width > MAX_NARROW_COLUMNS or len(sizes) * width > _MAX_DENSE_BYTES:
            terms = np.flatnonzero(sizes >= width // LANES)
            terms = terms[np.argsort(-sizes[terms], kind="stable")[: _MAX_DENSE_BYTES // width]]
            levels, indices = levels.take_rows(terms), np.full(len(sizes), -1, np.int32)
            indices[terms] = np.arange(len(terms))
        # Aligned, a row of up to 96 columns spans no more than the two cache lines that are prefetched.
        table = allocate_aligned(len(levels.starts) - 1, width // 4).view(np.int8)
        kernels.scatter_rows(levels.starts, levels.columns, levels.values, table)
        return indices, table

    def compute_scores(self, features: FeatureRows) -> Array:
        """Return uncalibrated scores [category, story], in the memory order that NumPy reduces fastest."""
        levels, size = self.levels, len(self.steps)
        # A wide model's batches are smaller, and its few dense rows are quick to build.
        is_worthwhile = len(features.ids) * max(1, size // _USUAL_COLUMNS) >= _MIN_TERMS_FOR_DENSE
        indices, dense = self._dense_levels if is_worthwhile else _NO_DENSE_LEVELS
        sums = allocate_aligned(len(features.offsets) - 1, round_up_to_lanes(size))
        if len(dense) and not len(indices):
            kernels.accumulate_dense(tuple(features), dense, sums)
        else:
            weights = levels.starts, levels.columns, levels.values
            kernels.accumulate_sparse(tuple(features), weights, indices, dense, sums)
        kernels.dequantize_sums(sums, self.steps, self.biases)
        return sums.T[:size] if size > MAX_NARROW_COLUMNS else sums.T[:size].copy()
