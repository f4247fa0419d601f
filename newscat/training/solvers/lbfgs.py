"""L2-regularized logistic regression by L-BFGS, from initial scores: the solver for small datasets."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from newscat.model.calibration import Calibration, ScoredBatch
from newscat.model.weights import UNTRAINED_BIAS, Layout
from newscat.utils.jit import Array

type Matrix = Array | sparse.csr_array
_MAX_ITERATIONS = 60
_HISTORY_SIZE = 5
_TOLERANCE = 2e-5
_MAX_WEIGHTS = 8_000_000


class FeatureGroup(NamedTuple):
    """Features whose weights share a zero-mean Gaussian prior."""

    values: Matrix
    """[story, feature], dense or sparse."""
    prior_variance: float | Array
    """One number, or one for each category."""


class Solution(NamedTuple):
    tables: list[Matrix]
    """[feature, category] for each group of inputs; sparse where the inputs are."""
    biases: Array

    def add_solution(self, other: Solution) -> Solution:
        tables = [left + right for left, right in zip(self.tables, other.tables, strict=True)]
        return Solution(tables, self.biases + other.biases)

    def compute_scores(self, values: Sequence[Matrix]) -> Array:
        parts = (group @ table for group, table in zip(values, self.tables, strict=True))
        scores: Array = sum(
            (part if isinstance(part, np.ndarray) else part.toarray() for part in parts), self.biases
        )
        return scores


class Objective(NamedTuple):
    targets: Array
    """[story, category]: P(top) for a top category, and P(top, sub) for a subcategory."""
    weights: Array
    """[story, level of the layout]"""
    initial_scores: Array
    """[story, category]: the scores that the solution adds to."""


def compute_path_probabilities(scores: Array, layout: Layout, multilabel: bool) -> Array:
    """Convert `scores` [story, category] to the form of `Objective.targets`; 0 if untrained."""
    ones = np.ones(len(scores), np.float32)
    probabilities = (
        Calibration()
        .compute_probabilities(ScoredBatch(scores.T.astype(np.float32), ones, ones, ones), layout, multilabel)
        .T
    )
    probabilities[scores < UNTRAINED_BIAS / 100] = 0
    probabilities[:, layout.top_count :] *= probabilities[:, layout.top_index[layout.top_count :]]
    return probabilities


def fit_heads(
    inputs: Sequence[FeatureGroup],
    objective: Objective,
    layout: Layout,
    trained: Array,
    multilabel: bool,
    *,
    intercept_variance: float = 100.0,
) -> Solution:
    """Fit one classifier per level of `layout`, over the categories in the mask `trained`.

    `intercept_variance` is the prior variance of the intercepts, with dense features centred.
    """
    tables: list[Matrix] = [
        (sparse.csr_array if sparse.issparse(group.values) else np.zeros)(
            (group.values.shape[1], layout.size), dtype=np.float32
        )
        for group in inputs
    ]
    biases = np.zeros(layout.size, np.float32)
    for level, top, weights in zip(layout.levels, [None, *layout.branches], objective.weights.T, strict=True):
        columns = level.start + np.flatnonzero(trained[level])
        targets = objective.targets[:, columns]
        if multilabel:
            mass = np.ones(len(targets)) if top is None else objective.targets[:, top] * targets.any(axis=1)
        else:
            mass = targets.sum(axis=1)
        rows = np.flatnonzero((mass > 0.1) & (weights > 0))
        if not len(rows) or len(columns) < 2 - multilabel:
            continue
        head = Objective(
            targets[rows] / mass[rows, None],
            (weights * mass)[rows, None],
            objective.initial_scores[rows][:, columns],
        )
        variances = [np.broadcast_to(group.prior_variance, layout.size)[columns] for group in inputs]
        head_inputs = [
            FeatureGroup(group.values[rows], variance)
            for group, variance in zip(inputs, variances, strict=True)
        ]
        fitted, biases[columns] = _fit_head(head_inputs, head, multilabel, intercept_variance)
        for index, (features, table) in enumerate(fitted):
            coordinates = np.repeat(features, len(columns)), np.tile(columns, len(features))
            tables[index] = tables[index] + sparse.csr_array(
                (table.ravel(), coordinates), tables[index].shape
            )
    return Solution(tables, biases)


def _fit_head(
    inputs: list[FeatureGroup], objective: Objective, multilabel: bool, intercept_variance: float
) -> tuple[list[tuple[Array, Array]], Array]:
    """For each group of inputs, the features in use and their weights; and the biases."""
    targets, weights = objective.targets.astype(np.float32), objective.weights.astype(np.float32)
    width = targets.shape[1]
    intercept = FeatureGroup(np.ones((len(targets), 1), np.float32), np.full(width, intercept_variance))
    groups = [
        _PreconditionedGroup(group, weights[:, 0], centred=group is not intercept)
        for group in (*inputs, intercept)
    ]
    cuts = np.cumsum([group.step_scales.size for group in groups])

    def unpack_tables(flat: Array) -> list[Array]:
        parts = np.split(flat, cuts[:-1])
        return [
            part.reshape(-1, width) * group.step_scales for part, group in zip(parts, groups, strict=True)
        ]

    def compute_loss(flat: Array) -> tuple[float, Array]:
        tables = unpack_tables(flat)
        scores = sum(
            (group.values @ table for group, table in zip(groups, tables, strict=True)),
            objective.initial_scores,
        )
        if multilabel:
            probabilities, losses = special.expit(scores), np.logaddexp(0, scores) - targets * scores
        else:
            scores -= scores.max(axis=1, keepdims=True)
            probabilities = np.exp(scores)
            totals = probabilities.sum(axis=1, keepdims=True)
            probabilities /= totals
            losses = targets * (np.log(totals) - scores)
        loss, errors, gradients = (
            np.sum(losses * weights, dtype=np.float64),
            (probabilities - targets) * weights,
            [],
        )
        for group, table in zip(groups, tables, strict=True):
            penalty_gradient = table * group.precision
            loss += np.sum(penalty_gradient * table, dtype=np.float64) / 2
            gradients.append(((group.values.T @ errors + penalty_gradient) * group.step_scales).ravel())
        return float(loss), np.concatenate(gradients, dtype=np.float32)

    *tables, biases = unpack_tables(_minimize_lbfgs(compute_loss, cuts[-1]))
    pairs = list(zip(groups, tables, strict=False))
    fitted = [(group.features, group.merge_matrix @ table) for group, table in pairs]
    return fitted, biases[0] - sum(group.mean @ table for group, table in pairs)


def _minimize_lbfgs(compute_loss: Callable[[Array], tuple[float, Array]], size: int) -> Array:
    """L-BFGS from zero in float32. SciPy's float64 bookkeeping costs more than `compute_loss`."""
    position, history = np.zeros(size, np.float32), deque[tuple[Array, Array, float]](maxlen=_HISTORY_SIZE)
    loss, gradient = compute_loss(position)
    for _ in range(_MAX_ITERATIONS):
        step, coefficients = -gradient, []
        for position_change, gradient_change, curvature in reversed(history):
            coefficients.append(float(position_change @ step) / curvature)
            step -= coefficients[-1] * gradient_change
        step *= history[-1][2] / float(history[-1][1] @ history[-1][1]) if history else 0.1
        for (position_change, gradient_change, curvature), coefficient in zip(
            history, reversed(coefficients), strict=True
        ):
            step += (coefficient - float(gradient_change @ step) / curvature) * position_change
        for _ in range(12):
            new_loss, new_gradient = compute_loss(position + step)
            if new_loss < loss + 1e-4 * float(gradient @ step):
                break
            step *= 0.3
        else:
            break
        position += step
        if loss - new_loss < _TOLERANCE * loss:
            break
        if (curvature := float(step @ (gradient_change := new_gradient - gradient))) > 1e-12:
            history.append((step, gradient_change, curvature))
        loss, gradient = new_loss, new_gradient
    return position


class _PreconditionedGroup:
    """A FeatureGroup without unused features, centred if dense, with a diagonal preconditioner."""

    def __init__(self, inputs: FeatureGroup, weights: Array, *, centred: bool) -> None:
        values = inputs.values.astype(np.float32)
        self.features = np.arange(values.shape[1])
        self.mean = np.zeros(values.shape[1], np.float32)
        self.merge_matrix = sparse.eye_array(values.shape[1], dtype=np.float32)
        if not isinstance(values, np.ndarray):
            counts = np.bincount(values.indices, minlength=values.shape[1])
            used = np.flatnonzero(counts)
            max_features = _MAX_WEIGHTS // np.size(inputs.prior_variance)
            # Sorting by frequency keeps the most used weights in the CPU cache.
            self.features = used[np.argsort(-counts[used], kind="stable")[:max_features]]
            shared_count = int(np.count_nonzero(counts[self.features] > 1))
            values, self.merge_matrix = _merge_singletons(values[:, self.features], shared_count)
            self.mean = np.zeros(values.shape[1], np.float32)
        elif centred:
            self.mean = weights @ values / weights.sum()
            values -= self.mean
        self.values = values
        self.precision = 1 / np.maximum(inputs.prior_variance, 1e-12).astype(np.float32)
        curvature = (values * values).T @ weights * np.float32(0.1 / len(self.precision))
        self.step_scales = 1 / np.sqrt(curvature[:, None] + self.precision)


def _merge_singletons(
    values: sparse.csr_array, shared_count: int
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Merge each story's singleton features into one column. Also return the map [feature, column].

    Singletons are all but the first `shared_count` features. Their optimal weights are proportional to their
    values, so one weight per story determines them.
    """
    singletons = values[:, shared_count:]
    norms = np.sqrt((singletons * singletons).sum(axis=1))
    rows = np.flatnonzero(norms)
    directions = singletons[rows].T @ sparse.diags_array(1 / norms[rows])
    columns = sparse.diags_array(norms, format="csc")[:, rows].tocsr()
    merge_matrix = sparse.block_diag([sparse.eye_array(shared_count, dtype=np.float32), directions], "csr")
    return sparse.hstack([values[:, :shared_count], columns], "csr"), merge_matrix
