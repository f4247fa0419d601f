"""The stochastic solvers, which each fit one shard. The shards' weights are then averaged."""

from typing import NamedTuple

import numpy as np

from newscat.exceptions import UsageError
from newscat.model.vocabulary import FeatureRows
from newscat.training.counting import SMOOTHING, ClassCounts
from newscat.training.heads import MAX_SAMPLE_WEIGHT, Head, Targets
from newscat.training.kernels import compute_self_influence
from newscat.training.options import TrainOptions
from newscat.training.solvers import kernels
from newscat.training.solvers.closed_form import HeadWeights, compute_start_factor
from newscat.utils.jit import Array

_BIAS_RATE = 0.01
_MIN_STORIES_FOR_FULL_LEAN = 200
_MAX_DUALS = 500_000_000
_SVM_BIAS_FACTOR = 0.1
_SVM_LOG_ODDS_AT_MARGIN = 3


class Shard(NamedTuple):
    """The part of a head's stories that one worker fits."""

    features: FeatureRows
    targets: Targets
    seed: tuple[int, ...]
    shard_count: int
    counts: ClassCounts | None
    """The whole head's counts, if `blend` or `leave_out` needs them."""


def fit_maxent(initial: HeadWeights, shard: Shard, head: Head, options: TrainOptions) -> HeadWeights:
    """Minimize the log loss on `shard` by SGD, starting from a copy of `initial`."""
    assert options.epochs and options.rate
    weights, features, targets = initial.copy_aligned(), shard.features, shard.targets
    max_length = np.diff(features.offsets).max(initial=0)
    state = (*weights, np.empty(head.padded_width, np.float32), np.empty(max_length, np.float32))
    margins = _compute_margins(shard, head, options)
    rows, random = np.flatnonzero(targets.weights), np.random.default_rng(shard.seed)
    # One step with a large weight would overshoot, so such a story takes several.
    repeats = np.ceil(targets.weights / (1 if head.resample else MAX_SAMPLE_WEIGHT)).clip(min=1)
    if head.resample or repeats.max(initial=1) > 1:
        rows = random.permutation(np.repeat(rows, repeats[rows].astype(np.int64)))
        targets = targets._replace(weights=targets.weights / repeats)
    # Averaging the shards reduces their variance, which allows a higher learning rate.
    rates = np.linspace(options.rate * shard.shard_count**0.5, 0, options.epochs + 1).tolist()
    for epoch in range(options.epochs):
        # A shard is already shuffled, and sequential access is much faster.
        order = random.permutation(rows) if epoch else rows
        config = kernels.EpochConfig(
            first_rate=rates[epoch],
            last_rate=rates[epoch + 1],
            bias_factor=_BIAS_RATE,
            dropout=float(options.dropout),
            distrust=float(options.distrust * (head.level == 0 and not head.multilabel)),
            multilabel=bool(head.multilabel),
            seed=int(random.integers(2**62)),
        )
        kernels.run_sgd_epoch(tuple(features), tuple(targets), order, margins, config, state, head.pattern)
    if head.multilabel:
        return weights
    weights.biases[:] += np.log(head.class_support)
    if options.lean:
        # Scaled by support, or a long tail of small classes would take too much from the large ones.
        support = np.minimum(head.class_sizes / _MIN_STORIES_FOR_FULL_LEAN, 1)
        rarity = np.log(head.median_class_size / head.class_sizes).clip(0, 1)
        weights.biases[:] += (options.balance or 0) * options.lean * rarity * support
    return weights


def _compute_margins(shard: Shard, head: Head, options: TrainOptions) -> Array:
    """[story]: `margin`, plus a leave-one-out correction for the story's own part in the initial weights."""
    margins = np.zeros(len(shard.targets.weights), np.float32)
    if shard.counts and options.start and options.leave_out and not head.multilabel:
        factors = shard.counts.balancing_factors / np.float32(SMOOTHING)
        features, targets = tuple(shard.features), tuple(shard.targets)
        compute_self_influence(features, targets, shard.counts.table, head.pattern, factors, margins)
        margins *= compute_start_factor(head, options) * options.leave_out
    return margins + np.float32(options.margin)


def fit_svm(initial: HeadWeights, shard: Shard, head: Head, options: TrainOptions) -> HeadWeights:
    """Fit a one-vs-rest linear SVM to `shard` by stochastic dual coordinate descent. `initial` is zero."""
    assert options.epochs and options.rate
    if (story_count := len(shard.targets.weights)) * len(head.columns) > _MAX_DUALS:
        raise UsageError(
            f'{story_count:,} stories in {len(head.columns):,} categories are too many for `method="svm"`.'
        )
    table, biases = initial.copy_aligned()
    duals = np.zeros((story_count, len(biases)), np.float32)
    state = table, biases, np.empty(head.padded_width, np.float32), duals
    rows, random = np.flatnonzero(shard.targets.weights), np.random.default_rng(shard.seed)
    # Each shard approximates the loss over all shards.
    penalty = float(options.rate * shard.shard_count)
    features, targets = tuple(shard.features), tuple(shard.targets)
    for _ in range(options.epochs):
        kernels.run_dual_epoch(
            features, targets, random.permutation(rows), penalty, _SVM_BIAS_FACTOR, state, head.pattern
        )
    table *= _SVM_LOG_ODDS_AT_MARGIN
    return HeadWeights(table, biases * _SVM_LOG_ODDS_AT_MARGIN)


SHARD_SOLVERS = {"maxent": fit_maxent, "svm": fit_svm}
"""By method. The other methods keep their initial weights."""
