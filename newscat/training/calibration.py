"""Calibration folds, and temperature scaling fitted to their out-of-fold scores."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from newscat.model.calibration import IDENTITY, LIMIT_KNOTS, Calibration, Coefficients, ScoredBatch
from newscat.model.weights import UNTRAINED_BIAS, Layout
from newscat.training.heads import NO_HOLDOUT, Holdout
from newscat.training.options import MEDIUM_CORPUS
from newscat.utils.jit import Array

_MAX_FOLD_STORIES = 10_000
_MAX_FOLD_SCORES = 2_000_000
_MAX_UNUSED_SHARE = 0.025
"""The share of the stories that may serve only the calibration, which saves a second fit."""
_COVERAGE_QUANTILE = 0.01
_MIN_STORIES_FOR_LIMIT, _MIN_CATEGORIES_FOR_LIMIT = 100, 4
"""With fewer categories, the lead over the mean says no more than the probability."""
_LOWERED_SHARES = (0.016, 0.09)
"""The shares of the held-out stories whose confidence the limit takes below 0.5, and below 0.8."""
_SHORT_QUANTILE = 0.05


class FoldBudget(NamedTuple):
    """Of `fold_count` folds, only as many are fitted as it takes to hold out `min_stories` stories."""

    fold_count: int
    min_stories: int


SGD_FOLDS = FoldBudget(5, 400)
LBFGS_FOLDS = FoldBudget(4, 300)


def plan_holdouts(story_count: int, category_count: int, budget: FoldBudget) -> list[Holdout]:
    """Return the holdout of each fit. The last fit is the model, and has one only from MEDIUM_CORPUS on."""
    max_stories = min(_MAX_FOLD_STORIES, max(budget.min_stories, _MAX_FOLD_SCORES // category_count))
    share = min(1 / budget.fold_count, max_stories / story_count)
    if story_count >= MEDIUM_CORPUS:
        return [(0, min(share, _MAX_UNUSED_SHARE))]
    fold_count = min(budget.fold_count, -(-budget.min_stories * budget.fold_count // story_count))
    return [*((fold * share, (fold + 1) * share) for fold in range(fold_count)), NO_HOLDOUT]


def fit_calibration(
    scored: ScoredBatch, labels: Array, weights: Array, layout: Layout, multilabel: bool
) -> Calibration:
    """Fit to out-of-fold `scored`, with `labels` [category, story] and sample `weights` [story]."""
    # A story whose label was untrained in its fold says nothing about the temperature.
    if not (is_usable := ~(labels * (scored.scores < UNTRAINED_BIAS / 2)).any(axis=0)).all():
        scored = ScoredBatch(*(array[..., is_usable] for array in scored))
        labels, weights = labels[:, is_usable], weights[is_usable]
    covariates = scored.covariate_matrix

    def fit_level(blocks: list[tuple[slice, Array]]) -> Coefficients:
        levels = []
        for columns, stories in blocks:
            trained = scored.scores[columns].max(axis=1, initial=-np.inf) > UNTRAINED_BIAS / 2
            scores, targets = (table[columns][trained][:, stories] for table in (scored.scores, labels))
            if scores.size:
                levels.append(_LevelScores(scores, targets, covariates[:, stories], weights[stories]))
        return _maximize_likelihood(levels, multilabel)

    all_stories = np.ones(len(weights), bool)
    return Calibration(
        top=fit_level([(layout.tops, all_stories)]),
        sub=fit_level([(branch, labels[branch].sum(axis=0) > 0) for branch in layout.branches.values()]),
        min_words=int(np.clip(np.quantile(scored.word_counts, 0.01) - 1, 1, 3)) if len(weights) else 1,
        familiar=float(np.quantile(scored.vocabulary_coverage, _COVERAGE_QUANTILE)) if len(weights) else 0.5,
    )


def fit_confidence_limit(calibration: Calibration, scored: ScoredBatch, layout: Layout) -> Calibration:
    """Add the limit on the confidence of texts on unknown topics, fitted to out-of-fold `scored`."""
    scores = scored.scores[layout.tops]
    category_count = np.count_nonzero((scores > UNTRAINED_BIAS / 2).any(axis=1))
    if scores.shape[1] < _MIN_STORIES_FOR_LIMIT or category_count < _MIN_CATEGORIES_FOR_LIMIT:
        return calibration
    min_term_count = round(float(np.quantile(scored.term_counts, _SHORT_QUANTILE)))
    evidence = scored.compute_evidence(layout, min_term_count)
    confidences = calibration.compute_probabilities(scored, layout, False)[layout.tops].max(axis=0)
    knots = []
    for level, share in zip(LIMIT_KNOTS[1:-1], _LOWERED_SHARES, strict=True):
        candidates, count = np.sort(evidence[confidences >= level]), int(share * len(evidence))
        # A model that is seldom this confident loses at most a quarter of those stories.
        knots.append(candidates[min(count, len(candidates) // 4)] if len(candidates) else 0)
    low, high = knots[0], max(knots)
    # Rounded like the coefficients.
    evidence_knots = tuple(round(float(knot), 3) for knot in (low, high, high + (high - low) / 5))
    return replace(calibration, evidence_knots=evidence_knots, min_term_count=min_term_count)


class _LevelScores(NamedTuple):
    scores: Array
    targets: Array
    covariates: Array
    weights: Array

    def compute_loss(self, coefficients: Array, multilabel: bool) -> tuple[float, Array, Array]:
        """The log loss, its gradient and its Hessian."""
        scores, covariates = self.scores.astype(np.float64), self.covariates
        logits = scores * (coefficients[:3] @ covariates)
        gradient, hessian = np.zeros(4), np.zeros((4, 4))
        if multilabel:
            logits += coefficients[3]
            loss = (np.logaddexp(0, logits) - self.targets * logits).sum(axis=0)
            probabilities = 0.5 + 0.5 * np.tanh(logits / 2)
            errors, variances = probabilities - self.targets, probabilities * (1 - probabilities)
            score_gradient, score_curvature = (
                (errors * scores).sum(axis=0),
                (variances * scores**2).sum(axis=0),
            )
            gradient[3] = errors.sum(axis=0) @ self.weights
            hessian[3, 3] = variances.sum(axis=0) @ self.weights
            hessian[3, :3] = hessian[:3, 3] = covariates @ ((variances * scores).sum(axis=0) * self.weights)
        else:
            # Label smoothing keeps a few perfectly classified stories from implying certainty.
            smoothing = 1 / (len(self.weights) + 2)
            targets = (1 - smoothing) * self.targets / np.maximum(
                self.targets.sum(axis=0), 1
            ) + smoothing / len(scores)
            logits -= logits.max(axis=0)
            logits -= np.log(np.exp(logits).sum(axis=0))
            probabilities, loss = np.exp(logits), -(targets * logits).sum(axis=0)
            mean, mass = (probabilities * scores).sum(axis=0), targets.sum(axis=0)
            score_gradient = mass * mean - (targets * scores).sum(axis=0)
            score_curvature = mass * ((probabilities * scores**2).sum(axis=0) - mean**2)
        gradient[:3] = covariates @ (score_gradient * self.weights)
        hessian[:3, :3] = (covariates * (score_curvature * self.weights)) @ covariates.T
        return float(loss @ self.weights), gradient, hessian


def _maximize_likelihood(levels: list[_LevelScores], multilabel: bool) -> Coefficients:
    """Newton's method, with a weak L2 penalty towards IDENTITY."""
    penalties = np.array([0.02, 0.5, 0.5, 0.1])

    def compute_objective(coefficients: Array) -> tuple[float, Array, Array]:
        deviations = coefficients - IDENTITY
        parts = [level.compute_loss(coefficients, multilabel) for level in levels]
        parts.append((float(penalties @ deviations**2 / 2), penalties * deviations, np.diag(penalties)))
        loss, gradient, hessian = map(sum, zip(*parts, strict=True))
        return loss, np.asarray(gradient), np.asarray(hessian)

    best = np.array(IDENTITY)
    loss, gradient, hessian = compute_objective(best)
    step = np.linalg.solve(hessian, gradient)
    for _ in range(40):
        if abs(step @ gradient) < 0.01:
            break
        candidate = compute_objective(best - step)
        if candidate[0] < loss:
            best, (loss, gradient, hessian) = best - step, candidate
            step = np.linalg.solve(hessian, gradient)
        else:
            step /= 4
    # Rounded, so that the last bits of a BLAS sum do not make two machines' models differ.
    base, brevity, coverage, offset = best.round(4).tolist()
    return base, brevity, coverage, offset
