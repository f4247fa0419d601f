"""Document frequencies and per-class term counts. Both are additive across partitions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from newscat.model.vocabulary import TermRows
from newscat.model.weights import CsrTable
from newscat.text.buffers import compute_offsets
from newscat.text.terms import Terms
from newscat.training import kernels
from newscat.training.heads import Head, Pattern
from newscat.utils.jit import Array

SMOOTHING = 0.3
_MAX_TOTAL_SMOOTHING = 30
"""With thousands of classes, SMOOTHING for each would outweigh the counts of a discriminative term."""


class DocumentFrequencies(NamedTuple):
    hashes: Array
    """Sorted and distinct."""
    counts: Array

    @classmethod
    def from_terms(cls, terms: Terms) -> DocumentFrequencies:
        size = len(terms.hashes)
        hashes, counts = np.empty(size, np.uint32), np.empty(size, np.uint32)
        # NumPy's sort takes several times as long on some processors.
        kernels.radix_sort(terms.hashes, np.empty(kernels.RADIX_BUCKETS, np.uint32), hashes, counts)
        size = kernels.count_runs(hashes, counts) if size else 0
        return cls(hashes[:size].copy(), counts[:size].copy())

    def merge_with(self, other: DocumentFrequencies) -> DocumentFrequencies:
        hashes, counts = np.empty((2, len(self.hashes) + len(other.hashes)), np.uint32)
        size = kernels.merge_counts(self[:], other[:], (hashes, counts))
        return DocumentFrequencies(hashes[:size], counts[:size])

    def split_ranges(self, range_count: int) -> list[DocumentFrequencies]:
        """Split into `range_count` equal hash ranges, which can be merged independently."""
        bounds = self._find_bounds(range_count)
        return list(map(DocumentFrequencies, np.split(self.hashes, bounds), np.split(self.counts, bounds)))

    def sum_ranges(self, range_count: int) -> Array:
        """Return the total count in each of `range_count` equal hash ranges."""
        return np.diff(compute_offsets(self.counts)[[0, *self._find_bounds(range_count), len(self.hashes)]])

    def _find_bounds(self, count: int) -> Array:
        return np.searchsorted(self.hashes, (np.arange(1, count) * 2**32 // count).astype(np.uint32))

    def drop_rare(self, min_count: int) -> DocumentFrequencies:
        indices = np.flatnonzero(self.counts >= min_count)
        return DocumentFrequencies(self.hashes[indices], self.counts[indices])

    def keep_most_frequent(self, max_terms: int) -> DocumentFrequencies:
        if len(self.hashes) <= max_terms:
            return self
        indices = np.sort(np.argsort(~self.counts, kind="stable")[:max_terms])
        return DocumentFrequencies(self.hashes[indices], self.counts[indices])


def merge_frequencies(parts: Sequence[DocumentFrequencies]) -> DocumentFrequencies:
    """Sum one or more `parts`, pairwise."""
    half = len(parts) // 2
    return merge_frequencies(parts[:half]).merge_with(merge_frequencies(parts[half:])) if half else parts[0]


def find_first_occurrences(rows: TermRows, term_count: int) -> tuple[Array, Array]:
    """Return the term ids in `rows` in order of first occurrence, and the row of each occurrence."""
    ids, first_rows = np.empty((2, term_count + 1), np.uint32)
    count = kernels.find_first_occurrences(*rows[:2], np.zeros(term_count, np.uint8), ids, first_rows)
    return ids[:count].copy(), first_rows[:count]


class ClassCounts(NamedTuple):
    """One head's weighted story counts, in a table of `Head.get_table_shape`, with their marginals."""

    table: Array
    by_class: Array
    by_term: Array
    support: Array | float = 1.0
    """`Head.class_support`"""
    pattern: Pattern | None = None

    @classmethod
    def from_table(cls, table: Array, head: Head) -> ClassCounts:
        return cls(table, head.sum_by_class(table), head.sum_by_term(table), head.class_support, head.pattern)

    @property
    def class_support(self) -> Array:
        return np.full(len(self.by_class), self.support, np.float32)

    @property
    def balancing_factors(self) -> Array:
        """[class]: the factors that give all classes the same total count, times their support."""
        total = np.average(self.by_class, weights=self.class_support)
        factors: Array = (self.class_support * total / np.maximum(self.by_class, 1e-9)).astype(np.float32)
        return factors

    def compute_divergences(self) -> Array:
        """Return each term's KL divergence from the balanced class distribution; 0 if it has no counts."""
        divergences, support = np.empty(len(self.by_term), np.float32), self.class_support
        priors = support * np.float32(min(SMOOTHING, _MAX_TOTAL_SMOOTHING / support.sum()))
        kernels.compute_divergences(self.table, self.pattern, self.balancing_factors, priors, divergences)
        return divergences

    def add_log_likelihoods(self, factor: float, output: Array) -> None:
        """Add `factor` times the naive Bayes weights to `output`, which has the shape of `table`."""
        rates = self.balancing_factors / np.float32(SMOOTHING)
        kernels.add_log_likelihoods(self.table, self.pattern, len(self.by_term), rates, float(factor), output)


def prune_table(table: Array, head: Head, thresholds: Array, recentre: bool) -> CsrTable:
    """Return the entries of the head's `table` above `thresholds` [term], in the model's columns."""
    capacity = min(int(np.count_nonzero(thresholds < np.inf)) * len(head.columns), table.size) + 1
    sizes = np.empty(len(thresholds), np.uint32)
    columns, values = np.empty(capacity, np.uint16), np.empty(capacity, np.float32)
    size = kernels.prune_rows(
        table, head.columns, thresholds.astype(np.float32), recentre, (sizes, columns, values), head.pattern
    )
    return CsrTable.from_sizes(sizes, columns[:size].copy(), values[:size].copy())
