"""Hierarchical softmax regression on soft labels, with logit adjustment.

Targets are [story, category]: P(top) for a top category, and P(top, sub) for a subcategory. Offsets are added
to the scores during training only. As log priors they keep the category shares of a language's stories out of
the weights, and leave a category that those stories lack untouched (Menon et al. 2021).
"""

import numba
import numpy as np
from scipy import sparse, special

from newscat.utils.jit import Array
from scripts.bundled_weights import LAYOUT, TOP_COUNT

LEVEL_BOUNDS = np.array([(level.start, level.stop) for level in LAYOUT.levels])
_MINIBATCH_SIZE, _DENSE_RATE, _DENSE_PENALTY = 512, 0.25, 1e-6
_PRIOR_FLOOR = 1e-5


def compute_log_priors(targets: Array, weights: Array) -> Array:
    """Return [category]: the log share of each top category, and of each subcategory in its branch."""
    masses = weights @ targets / weights.sum()
    masses[:TOP_COUNT] += _PRIOR_FLOOR
    masses[TOP_COUNT:] += 100 * _PRIOR_FLOOR
    for level in LAYOUT.levels:
        masses[level] /= masses[level].sum()
    return np.log(masses).astype(np.float32)


def compute_conditionals(scores: Array) -> Array:
    """Return [story, category]: the softmax of `scores` within each set of siblings."""
    return np.hstack([special.softmax(scores[:, level], axis=1) for level in LAYOUT.levels])


def draw_rows(weights: Array, count: int) -> Array:
    """Draw about `count` rows in proportion to `weights`, in random order."""
    random = np.random.default_rng(0)
    repeats = (weights * (count / weights.sum()) + random.random(len(weights))).astype(int)
    return random.permutation(np.repeat(np.arange(len(weights)), repeats))


def fit_dense(inputs: Array, targets: Array, offsets: Array, rows: Array) -> tuple[Array, Array]:
    """Return coefficients [dimension, category] and biases, after RMSProp on minibatches of `rows`."""
    coefficients, mean_squares = np.zeros((2, inputs.shape[1], LAYOUT.size), np.float32)
    biases, starts = np.zeros(LAYOUT.size, np.float32), range(0, len(rows), _MINIBATCH_SIZE)
    for step, start in enumerate(starts, 1):
        batch, rate = rows[start : start + _MINIBATCH_SIZE], _DENSE_RATE * (1 - step / len(starts))
        errors, expected = (
            compute_conditionals(inputs[batch] @ coefficients + biases + offsets[batch]),
            targets[batch],
        )
        errors[:, TOP_COUNT:] *= expected[:, LAYOUT.top_index[TOP_COUNT:]]
        errors -= expected
        gradient = inputs[batch].T @ errors / len(batch) + _DENSE_PENALTY * coefficients
        mean_squares += 0.02 * (gradient**2 - mean_squares)
        coefficients -= rate * gradient / (np.sqrt(mean_squares / (1 - 0.98**step)) + 1e-8)
        biases -= rate * errors.mean(axis=0)
    return coefficients, biases


def fit_sparse(
    features: sparse.csr_array, targets: Array, offsets: Array, rows: Array, rate: float, dropout: float
) -> Array:
    """Return weights [feature, category], after SGD with `dropout` on `rows`, from zero."""
    weights = np.zeros((features.shape[1], LAYOUT.size), np.float32)
    _run_sgd(
        (features.indptr, features.indices, features.data),
        targets,
        offsets,
        rows,
        rate,
        dropout,
        LEVEL_BOUNDS,
        weights,
    )
    return weights


@numba.njit(nogil=True)
def _run_sgd(
    features: tuple[Array, ...],
    targets: Array,
    offsets: Array,
    rows: Array,
    rate: float,
    dropout: float,
    bounds: Array,
    weights: Array,
) -> None:
    starts, ids, values = features
    np.random.seed(0)
    errors = np.empty(weights.shape[1], np.float32)
    for step in range(len(rows)):
        row, step_size = rows[step], np.float32(rate * (1 - step / len(rows)))
        row_ids, row_values = ids[starts[row] : starts[row + 1]], values[starts[row] : starts[row + 1]].copy()
        errors[:] = offsets[row]
        for index in range(len(row_ids)):
            row_values[index] *= (np.random.random() >= dropout) / (1 - dropout)
            value, feature_weights = row_values[index], weights[row_ids[index]]
            for column in range(len(errors)):
                errors[column] += value * feature_weights[column]
        for level in range(len(bounds)):
            start, stop = bounds[level, 0], bounds[level, 1]
            odds, expected = np.exp(errors[start:stop] - errors[start:stop].max()), targets[row, start:stop]
            errors[start:stop] = step_size * (odds * (expected.sum() / odds.sum()) - expected)
        for index in range(len(row_ids)):
            value, feature_weights = row_values[index], weights[row_ids[index]]
            for column in range(len(errors)):
                feature_weights[column] -= value * errors[column]
