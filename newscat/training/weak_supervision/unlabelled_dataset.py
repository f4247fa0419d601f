"""Unlabelled stories as bags of words. The rows stay on the workers; only counts and scores move."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from newscat.model.vocabulary import Vocabulary
from newscat.parallel.executor import GraphExecutor
from newscat.parallel.task_graph import LazyValue, create_task, reduce_pairwise, share_value
from newscat.text.buffers import compute_offsets
from newscat.text.stories import make_read_only
from newscat.training.counting import DocumentFrequencies
from newscat.training.features import build_presence_matrix
from newscat.utils.jit import Array, kernel

NO_CLASS = -1
_STEP = "Self-training"
_MAX_WORDS = 200_000
_MAX_TABLE_ENTRIES = 10_000_000


class WordScores(NamedTuple):
    """Naive Bayes weights [word, class]."""

    table: Array
    leave_one_out: Array
    """`table` with one count removed, for a story's current class."""
    weights: Array
    """[word]: a story's score is divided by the L2 norm of its words' weights."""
    seed_bonus: float = 0


@dataclass(frozen=True, eq=False)
class UnlabelledDataset:
    executor: GraphExecutor
    parts: list[LazyValue]
    """Persisted binary matrices [story, word]."""
    bounds: Array
    vocabulary: Vocabulary
    frequencies: Array
    """[word]: document frequencies."""

    @classmethod
    def from_terms(
        cls, terms: list[LazyValue], sizes: Sequence[int], class_count: int, executor: GraphExecutor
    ) -> UnlabelledDataset:
        """Build the dataset from each partition's Terms and story count, for up to `class_count` classes."""
        total = reduce_pairwise(
            DocumentFrequencies.merge_with,
            [create_task(DocumentFrequencies.from_terms, part) for part in terms],
        )
        max_words = min(_MAX_WORDS, _MAX_TABLE_ENTRIES // class_count)
        (frequent,) = executor.compute_values(
            "Counting words", [create_task(_select_frequent, total, max_words)]
        )
        vocabulary = Vocabulary(frequent.hashes)
        shared_vocabulary = share_value(vocabulary)
        parts = [create_task(build_presence_matrix, part, shared_vocabulary, bool) for part in terms]
        executor.persist_values("Counting words", parts)
        return cls(
            executor, parts, compute_offsets(np.array(sizes)), vocabulary, frequent.counts.astype(np.float32)
        )

    def __len__(self) -> int:
        return int(self.bounds[-1])

    def _iter_partitions(self) -> Iterator[tuple[LazyValue, slice]]:
        return zip(self.parts, (slice(*ends) for ends in pairwise(self.bounds.tolist())), strict=True)

    def filter_stories(self, mask: Array) -> UnlabelledDataset:
        if mask.all():
            return self
        parts = [create_task(_filter_rows, part, mask[rows]) for part, rows in self._iter_partitions()]
        self.executor.persist_values(_STEP, parts)
        frequencies = self.count_words(np.where(mask, 0, NO_CLASS), 1).toarray()[0]
        return UnlabelledDataset(
            self.executor, parts, compute_offsets(mask)[self.bounds], self.vocabulary, frequencies
        )

    def count_words(self, classes: Array, class_count: int) -> csr_array:
        """Return the document frequencies [class, word] of the stories in `classes` [story]."""
        classes = classes.astype(np.int32)
        tables = [
            create_task(_count_partition, part, classes[rows], class_count)
            for part, rows in self._iter_partitions()
        ]
        return self.executor.compute_values(_STEP, [create_task(sum, tables)])[0]

    def predict_classes(
        self, word_scores: WordScores, current_classes: Array, seeds: Array
    ) -> tuple[Array, Array]:
        """Return each story's best class and its margin over the second, by leave-one-out scores."""
        shared_scores = share_value(word_scores)
        predictions = [
            create_task(_predict_partition, part, shared_scores, current_classes[rows], seeds[rows])
            for part, rows in self._iter_partitions()
        ]
        classes, margins = map(
            np.concatenate, zip(*self.executor.compute_values(_STEP, predictions), strict=True)
        )
        return classes, margins


def _select_frequent(frequencies: DocumentFrequencies, max_words: int) -> DocumentFrequencies:
    return frequencies.drop_rare(2).keep_most_frequent(max_words)


def _filter_rows(matrix: csr_array, mask: Array) -> csr_array:
    return matrix[np.flatnonzero(mask)]


def _count_partition(matrix: csr_array, classes: Array, class_count: int) -> csr_array:
    rows = np.flatnonzero(classes != NO_CLASS).astype(np.int32)
    if class_count == 1:  # The common case, for which bincount is several times faster.
        return csr_array(
            np.bincount(matrix[rows].indices, minlength=matrix.shape[1]).astype(np.float32)[None]
        )
    members = csr_array((np.ones(len(rows), np.float32), (classes[rows], rows)), (class_count, len(classes)))
    return members @ matrix


def _predict_partition(
    matrix: csr_array, word_scores: WordScores, current_classes: Array, seeds: Array
) -> tuple[Array, Array]:
    tables = tuple(make_read_only(table.astype(np.float32, copy=False)) for table in word_scores[:3])
    columns = (matrix.indptr, matrix.indices, current_classes, seeds)
    rows = tuple(make_read_only(column.astype(np.int32, copy=False)) for column in columns)
    output = np.empty(len(seeds), np.int32), np.empty(len(seeds), np.float32)
    compute_margins(
        rows, tables, float(word_scores.seed_bonus), np.empty(word_scores.table.shape[1], np.float32), output
    )
    return output


@kernel
def compute_margins(
    rows: tuple[Array, ...], tables: tuple[Array, ...], bonus: float, sums: Array, output: tuple[Array, Array]
) -> None:
    offsets, ids, current_classes, seeds = rows
    table, leave_one_out, weights = tables
    best_classes, margins = output
    for row in range(len(seeds)):
        for column in range(len(sums)):
            sums[column] = 0
        current, left_out_sum, squared_norm = current_classes[row], np.float32(0), np.float32(1e-9)
        for entry in range(offsets[row], offsets[row + 1]):
            word = np.uint32(ids[np.uint64(entry)])
            squared_norm += weights[word] * weights[word]
            left_out_sum += leave_one_out[word, max(current, 0)]
            for column in range(len(sums)):
                sums[column] += table[word, column]
        norm = np.sqrt(squared_norm)
        if current >= 0:
            sums[current] = left_out_sum
        if seeds[row] >= 0:
            sums[seeds[row]] += bonus * norm
        best, second = 0, np.float32(-np.inf)
        for column in range(1, len(sums)):
            second = max(second, min(sums[column], sums[best]))
            best = column if sums[column] > sums[best] else best
        best_classes[row], margins[row] = best, (sums[best] - second) / norm
