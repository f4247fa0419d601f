"""Kernels of the stochastic solvers. A table is dense, or follows a `pattern`; see `heads.Head`."""

from typing import NamedTuple

import numpy as np

from newscat.training.heads import OptionalPattern, Pattern
from newscat.utils.jit import LANES, Array, add_lanes, approximate_exp, borrow_arrays, kernel, prefetch

_MIN_GRADIENT = 0.002
_SEARCH_COST = 16
"""The cost of finding one entry of a sparse row, in entries scanned."""


class EpochConfig(NamedTuple):
    first_rate: float
    last_rate: float
    bias_factor: float
    dropout: float
    distrust: float
    multilabel: bool
    seed: int


@kernel
def _add_sparse_scores(
    ids: Array, values: Array, table: Array, pattern: Pattern, class_count: int, scores: Array
) -> None:
    (starts, classes), flat = pattern, table.reshape(-1)
    for term in range(len(ids)):
        start, end, value = np.uint64(starts[ids[term]]), np.uint64(starts[ids[term] + 1]), values[term]
        vectorized = class_count // LANES * LANES if end - start == class_count else 0
        for lane in range(0, vectorized, LANES):
            add_lanes(scores, lane, flat, starts[ids[term]] + lane, value)
        for entry in range(start + np.uint64(vectorized), end):
            scores[classes[entry]] += value * flat[entry]


@kernel
def _update_sparse_weights(
    ids: Array,
    values: Array,
    table: Array,
    pattern: Pattern,
    changes: Array,
    rate: np.float32,
    min_change: float,
) -> None:
    (starts, classes), flat = pattern, table.reshape(-1)
    active_count = 0
    for change in changes:
        active_count += abs(change) > min_change
    # With few classes to update, searching the rows for them is faster than scanning the rows.
    min_searched_size = _SEARCH_COST * active_count
    for term in range(len(ids)):
        start, end = starts[ids[term]], starts[ids[term] + 1]
        for entry in range(np.uint64(start), np.uint64(end if end - start < min_searched_size else start)):
            flat[entry] += rate * values[term] * changes[classes[entry]]
    for column in range(len(changes) if min_searched_size <= len(changes) else 0):
        for term in range(len(ids) if abs(changes[column]) > min_change else 0):
            start, end = starts[ids[term]], starts[ids[term] + 1]
            if end - start >= min_searched_size:
                entry = start + (
                    column if end - start == len(changes) else np.searchsorted(classes[start:end], column)
                )
                if entry < end and classes[entry] == column:
                    flat[entry] += rate * values[term] * changes[column]


@kernel
def _compute_scores(
    ids: Array, values: Array, table: Array, pattern: OptionalPattern, biases: Array, scores: Array
) -> None:
    for column in range(len(biases)):
        scores[column] = biases[column]
    for column in range(len(biases), len(scores)):
        scores[column] = 0
    if pattern is not None:
        _add_sparse_scores(ids, values, table, pattern, len(biases), scores)
        return
    width = table.shape[1]
    for term in range(np.uint64(len(ids))):
        for lane in range(0, width, LANES):
            add_lanes(scores, lane, table, ids[term] * width + lane, values[term])


@kernel
def _update_weights(
    ids: Array, values: Array, table: Array, changes: Array, rate: np.float32, min_change: float
) -> None:
    width = table.shape[1]
    for lane in range(0, width, LANES):
        largest = np.float32(0)
        for column in range(lane, lane + LANES):
            largest = max(largest, abs(changes[column]))
        # Most gradients are negligible: the story is classified correctly, or the class is improbable.
        if largest > min_change:
            for term in range(np.uint64(len(ids))):
                add_lanes(table, ids[term] * width + lane, changes, lane, rate * values[term])


@kernel
def _prefetch_rows(features: tuple[Array, ...], order: Array, step: int, table: Array) -> None:
    offsets, ids, values = features
    second_next = offsets[order[min(step + 2, len(order) - 1)]]
    prefetch(ids, second_next)
    prefetch(values, second_next)
    next_row = order[min(step + 1, len(order) - 1)]
    for term in range(np.uint64(offsets[next_row]), np.uint64(offsets[next_row + 1])):
        prefetch(table, ids[term] * table.shape[1])


@kernel
def _apply_dropout(values: Array, dropout: float, seed: int, output: Array) -> None:
    """Write `values` to `output`, zeroed with probability `dropout` and L2-normalized again."""
    state, squared_norm = np.uint64(seed) * np.uint64(0x2545F4914F6CDD1D), np.float32(1e-20)
    for term in range(len(values)):
        state = (state ^ state >> np.uint64(29)) * np.uint64(0x5851F42D4C957F2D) + np.uint64(1)
        output[term] = values[term] * (state >> np.uint64(32) >= np.uint64(dropout * 2**32))
        squared_norm += output[term] * output[term]
    factor = np.float32(1) / np.sqrt(squared_norm)
    for term in range(len(values)):
        output[term] *= factor


@kernel
def run_sgd_epoch(
    features: tuple[Array, ...],
    head_targets: tuple[Array, ...],
    order: Array,
    margins: Array,
    config: EpochConfig,
    state: tuple[Array, ...],
    pattern: OptionalPattern = None,
) -> None:
    """One SGD epoch on the log loss over the rows `order`, with a linearly decaying learning rate."""
    features, order, state = borrow_arrays((features, order, state))
    offsets, all_ids, all_values = features
    labels, weights, target_starts, targets = head_targets
    table, biases, errors, dropped_values = state
    for step in range(len(order)):
        row = order[step]
        _prefetch_rows(features, order, step, table)
        ids, values = all_ids[offsets[row] : offsets[row + 1]], all_values[offsets[row] : offsets[row + 1]]
        if config.dropout:
            _apply_dropout(values, config.dropout, config.seed + step, dropped_values)
            values = dropped_values[: len(ids)]
        _compute_scores(ids, values, table, pattern, biases, errors)

        first, end = target_starts[labels[row]], target_starts[labels[row] + 1]
        for target in range(first, end):
            errors[targets[target]] -= margins[row]
        _apply_link(errors, len(biases), config.multilabel)
        probability = 0.0
        for target in range(first, end):
            probability += errors[targets[target]]
            errors[targets[target]] -= 1 if config.multilabel else 1 / (end - first)

        noise_weight = probability / (probability + config.distrust) if config.distrust else 1.0
        learning_rate = config.first_rate + (config.last_rate - config.first_rate) * step / len(order)
        rate = np.float32(-weights[row] * noise_weight * learning_rate)
        bias_rate = np.float32(rate * config.bias_factor)
        for column in range(len(biases)):
            biases[column] += bias_rate * errors[column]
        if pattern is None:
            _update_weights(ids, values, table, errors, rate, _MIN_GRADIENT)
        else:
            _update_sparse_weights(ids, values, table, pattern, errors[: len(biases)], rate, _MIN_GRADIENT)


@kernel
def _apply_link(scores: Array, size: int, multilabel: bool) -> None:
    """Apply the sigmoid if `multilabel`, otherwise softmax, to `scores[:size]` in place."""
    one = np.float32(1)
    if multilabel:
        for column in range(len(scores)):
            odds = approximate_exp(-abs(scores[column]))
            scores[column] = (one if scores[column] > 0 else odds) / (one + odds)
    else:
        # The reductions are on integers, since those on floats are not vectorized.
        ceiling, total = np.int32(scores[0]), np.int64(0)
        for column in range(size):
            ceiling = max(ceiling, np.int32(scores[column]))
        for column in range(len(scores)):
            scores[column] = approximate_exp(min(scores[column] - np.float32(ceiling + 1), np.float32(0)))
        for column in range(size):
            total += np.int32(scores[column] * np.float32(2**30))
        for column in range(size):
            scores[column] *= np.float32(2**30 / total)
    for column in range(size, len(scores)):
        scores[column] = 0


@kernel
def run_dual_epoch(
    features: tuple[Array, ...],
    head_targets: tuple[Array, ...],
    order: Array,
    penalty: float,
    bias_factor: float,
    state: tuple[Array, ...],
    pattern: OptionalPattern = None,
) -> None:
    """One pass of dual coordinate descent on each class's squared hinge loss (Hsieh et al. 2008)."""
    features, order, state = borrow_arrays((features, order, state))
    offsets, all_ids, all_values = features
    labels, weights, target_starts, targets = head_targets
    table, biases, changes, duals = state
    for step in range(len(order)):
        row = order[step]
        _prefetch_rows(features, order, step, table)
        ids, values = all_ids[offsets[row] : offsets[row + 1]], all_values[offsets[row] : offsets[row + 1]]
        _compute_scores(ids, values, table, pattern, biases, changes)
        target, end = np.int64(target_starts[labels[row]]), np.int64(target_starts[labels[row] + 1])
        diagonal = 0.5 / (penalty * weights[row])
        for column in range(len(biases)):
            sign = -1
            if target < end and targets[target] == column:
                sign, target = 1, target + 1
            old = duals[row, column]
            new = max(0.0, old - (sign * changes[column] - 1 + diagonal * old) / (1 + bias_factor + diagonal))
            duals[row, column], changes[column] = new, sign * (new - old)
            biases[column] += bias_factor * changes[column]
        if pattern is None:
            _update_weights(ids, values, table, changes, np.float32(1), 0.0)
        else:
            _update_sparse_weights(ids, values, table, pattern, changes[: len(biases)], np.float32(1), 0.0)
