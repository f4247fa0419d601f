"""Weights from class counts alone: the result of bayes and shares, and the initial weights of maxent."""

from typing import NamedTuple

import numpy as np

from newscat.training.counting import SMOOTHING, ClassCounts
from newscat.training.heads import Head
from newscat.training.options import TrainOptions
from newscat.utils.jit import Array, allocate_aligned

_PRIOR_FACTOR = 0.15
"""L2 normalization shrinks a story's log-likelihood by about this factor, so the log prior shrinks alike."""
_MAX_USUAL_IMBALANCE = 4
"""The ratio of the largest class to the median one in data without a long tail."""


class HeadWeights(NamedTuple):
    table: Array
    """Float32, of `Head.get_table_shape`."""
    biases: Array

    def copy_aligned(self) -> HeadWeights:
        table = allocate_aligned(*self.table.shape)
        table[:] = self.table
        return HeadWeights(table, self.biases.copy())

    def add_weights(self, other: HeadWeights) -> HeadWeights:
        return HeadWeights(self.table + other.table, self.biases + other.biases)


def compute_initial_weights(counts: ClassCounts, head: Head, options: TrainOptions) -> HeadWeights:
    """Return the weights that `options.method` derives from `counts`; zeros for svm."""
    size, priors = len(head.columns), head.class_weights / head.class_weights.sum()
    table, biases = np.zeros(counts.table.shape, np.float32), np.zeros(size, np.float32)
    match options.method, head.multilabel:
        case "maxent", True:
            biases = np.log(head.class_sizes / head.story_count, dtype=np.float32)
        case "maxent", False if factor := compute_start_factor(head, options):
            counts.add_log_likelihoods(factor, table)
        case "bayes", True:
            # The log ratio of a tag's count to its expected count under independence.
            expected = head.broadcast_terms(counts.by_term) * head.broadcast_classes(
                priors.astype(np.float32)
            )
            np.log((counts.table + SMOOTHING) / (expected + SMOOTHING), out=table)
            biases = np.log(priors, dtype=np.float32)
        case "bayes", False:
            counts.add_log_likelihoods(1, table)
            biases = (_PRIOR_FACTOR * np.log(priors)).astype(np.float32)
        case "shares", _:
            factors = 1 if head.multilabel else head.broadcast_classes(counts.balancing_factors)
            np.multiply(counts.table, factors, out=table)
            table /= head.broadcast_terms(head.sum_by_term(table)) + SMOOTHING * size
    return HeadWeights(table, biases)


def compute_start_factor(head: Head, options: TrainOptions) -> float:
    """Return `options.start`, reduced for a long tail of small classes, whose counts overfit."""
    evenness = min(1, _MAX_USUAL_IMBALANCE * head.median_class_size / head.class_sizes.max())
    return float((options.start or 0) * (evenness if options.leave_out else 1))
