"""Naive Bayes self-training, from the stories that keywords match (the seeds) to labels for the others.

Scores are leave-one-out; otherwise a story's rare words would keep it in its current class.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from newscat.training.features import compute_idf
from newscat.training.weak_supervision.unlabelled_dataset import NO_CLASS, UnlabelledDataset, WordScores
from newscat.utils.jit import Array

_MAX_ASSIGNMENT_ROUNDS = 20
_ASSIGNMENT_SMOOTHING = 1.5
_SEED_BONUS = 0.4
_CONVERGENCE_SHARE = 0.002
_UNCERTAIN_SHARE = 0.1

_MAX_EXPANSION_ROUNDS = 10
_EXPANSION_RECALL_EXPONENT = 2.0
_FINAL_RECALL_EXPONENT = 1.25
_DRIFT_RATIO, _CHECKPOINT_RATIO = 0.55, 0.85
_CORE_RECALL = 0.3
_PRIOR_SEEDS = 12
"""Pseudo-counts, so that a category with few seeds grows less."""
_GROWTH_EXPONENT = 1.3
"""Above 1, since the stories most like the seeds have a keyword more often than the rest of the class."""
_MIN_FIT = 1.15
_BASE_WEIGHT = 0.5
_MIN_BASE_LIFT = 0.25
_ONE_KEYWORD_DISCOUNT = 0.8

_MIN_KEYWORD_STORIES = 5
_MIN_RELATIVE_SIMILARITY = 0.4


class PseudoLabels(NamedTuple):
    classes: Array
    confident: Array
    """Whether the story is used to train the final model."""


def compute_word_weights(dataset: UnlabelledDataset, masked_words: Array) -> Array:
    """Return the IDF [word], with 0 for `masked_words` so that the keywords' context decides."""
    weights = compute_idf(dataset.frequencies, len(dataset))
    weights[masked_words] = 0
    return weights


def _compute_word_scores(counts: Array, size: float, smoothing: Array, weights: Array) -> WordScores:
    """`counts` is [word, class]; each class is scaled to `size` words."""
    factors = (size / np.maximum(counts.sum(axis=0), 1)).astype(np.float32) / smoothing[:, None]
    table, leave_one_out = (
        weights[:, None] * np.log1p(values * factors) for values in (counts, np.maximum(counts - 1, 0))
    )
    return WordScores(table, leave_one_out, weights)


def assign_classes(
    dataset: UnlabelledDataset, seeds: Array, class_count: int, masked_words: Array
) -> PseudoLabels:
    """Assign every story to one of `class_count` classes, starting from `seeds` [story]."""
    smoothing = _ASSIGNMENT_SMOOTHING * np.maximum(dataset.frequencies, 1) ** 0.8
    classes = seeds
    for round_index in range(_MAX_ASSIGNMENT_ROUNDS):
        counts = dataset.count_words(classes, class_count).T.toarray(order="C")
        weights = compute_word_weights(dataset, masked_words[:0] if round_index else masked_words)
        word_scores = _compute_word_scores(counts, counts.sum() / class_count, smoothing, weights)
        previous = classes
        classes, margins = dataset.predict_classes(
            word_scores._replace(seed_bonus=_SEED_BONUS), previous, seeds
        )
        classes[margins == 0] = NO_CLASS
        if (classes != previous).mean() < _CONVERGENCE_SHARE:
            break
    confident = np.zeros(len(dataset), bool)
    for members in (classes == number for number in range(class_count)):
        if members.any():
            confident[members] = margins[members] >= np.quantile(margins[members], _UNCERTAIN_SHARE)
    return PseudoLabels(classes, confident)


def expand_positives(
    dataset: UnlabelledDataset, seeds: Array, masked_words: Array, lifts: Array | None = None
) -> PseudoLabels:
    """Separate one class (True) from the rest by positive-unlabelled learning from the mask `seeds`.

    `lifts` come from `compute_base_lifts`. Self-training tends to drift, as from basketball to all sport;
    the density of seeds among the positives then falls, and an earlier round is kept. Into a close
    neighbour it drifts without such a fall, so the number of positives is limited as well.
    """
    weights, positives = compute_word_weights(dataset, masked_words), seeds
    best_fit, checkpoint, max_added = 0.0, None, 0
    for _ in range(_MAX_EXPANSION_ROUNDS):
        scores = _score_positives(dataset, positives, weights)
        if lifts is not None:
            scores += _BASE_WEIGHT * np.log(np.clip(lifts, 0.01, 1))
        if checkpoint is None:
            max_added = _estimate_missed_count(scores, seeds)
        threshold, fit = _choose_threshold(scores, seeds, _EXPANSION_RECALL_EXPONENT)
        best_fit = max(best_fit, fit)
        if fit >= _CHECKPOINT_RATIO * best_fit:
            checkpoint = scores
        if fit < _DRIFT_RATIO * best_fit:
            assert checkpoint is not None
            scores = checkpoint
            break
        previous, positives = positives, _limit_positives(scores >= threshold, scores, seeds, max_added)
        if (positives != previous).sum() < _CONVERGENCE_SHARE * positives.sum():
            break
    if best_fit < _MIN_FIT:
        return PseudoLabels(seeds, np.ones(len(dataset), bool))
    inside = scores >= _choose_threshold(scores, seeds, _FINAL_RECALL_EXPONENT)[0]
    # A seed that scores below the average story probably has its keyword in another sense.
    is_outlier = seeds & ~inside & (scores < np.median(scores))
    positives = _limit_positives(inside, scores, seeds, max_added)
    # The stories beyond the limit are too like the positives to serve as negatives.
    return PseudoLabels(positives & ~is_outlier, ~is_outlier & (positives | ~inside))


def _estimate_missed_count(scores: Array, seeds: Array) -> int:
    """The most stories of the class that its keywords can have missed, from the first round's `scores`.

    The share of seeds among the top-scoring stories estimates the keywords' recall (Elkan and Noto, 2008).
    """
    core = seeds[scores >= np.quantile(scores[seeds], 1 - _CORE_RECALL)]
    recall = (core.sum() + _PRIOR_SEEDS) / (len(core) + _PRIOR_SEEDS)
    return int(seeds.sum() * (recall**-_GROWTH_EXPONENT - 1))


def _limit_positives(candidates: Array, scores: Array, seeds: Array, max_added: int) -> Array:
    """The mask of the `seeds`, and of the `max_added` other `candidates` with the highest `scores`."""
    positives, added = seeds.copy(), np.flatnonzero(candidates & ~seeds)
    positives[added[np.argsort(-scores[added], kind="stable")[:max_added]]] = True
    return positives


def _score_positives(dataset: UnlabelledDataset, positives: Array, weights: Array) -> Array:
    inside = dataset.count_words(np.where(positives, 0, NO_CLASS), 1).toarray()[0]
    counts, size = np.column_stack([dataset.frequencies - inside, inside]), inside.sum()
    smoothing = (1 + dataset.frequencies * size / max(dataset.frequencies.sum(), 1)) ** 0.25
    classes, margins = dataset.predict_classes(
        _compute_word_scores(counts, size, smoothing, weights), positives, np.full(len(dataset), NO_CLASS)
    )
    return np.where(classes == 1, margins, -margins)


def _choose_threshold(scores: Array, seeds: Array, recall_exponent: float) -> tuple[float, float]:
    """The score threshold for positives, and its fit to the seeds (1 is chance level).

    Precision is unknown, but proportional to the recall of seeds over the share of all stories selected. At a
    `recall_exponent` of 2 the fit is thus precision times recall (Lee and Liu, 2003); less favours precision.
    """
    thresholds = np.sort(scores[seeds])
    positive_counts = len(scores) - np.searchsorted(np.sort(scores), thresholds)
    recalls = 1 - np.searchsorted(thresholds, thresholds) / len(thresholds)
    # Smoothing keeps a few top-scoring seeds from determining the threshold.
    smoothing = len(thresholds) ** 0.5 * 5
    fits = recalls**recall_exponent * (len(scores) + smoothing) / (positive_counts + smoothing)
    return float(thresholds[fits.argmax()]), float(fits.max())


def compute_base_lifts(probabilities: csr_array, matches: csr_array) -> tuple[Array, Array]:
    """Return each story's relative seed rate, given its base `probabilities`, and the plausible seeds.

    "Jazz" also matches music, but more of the basketball stories have a keyword, and not always the same one.
    """
    seeds, by_keyword = np.diff(matches.indptr) > 0, matches.T @ probabilities
    matched = by_keyword.sum(axis=0) - _ONE_KEYWORD_DISCOUNT * by_keyword.max(axis=0).toarray().ravel()
    rates = matched / (probabilities.sum(axis=0) + _MIN_KEYWORD_STORIES)
    lifts = probabilities @ rates
    lifts /= max(np.quantile(lifts[seeds], 0.75), 1e-9)
    return lifts, seeds & (lifts >= _MIN_BASE_LIFT)


def find_outlier_keywords(dataset: UnlabelledDataset, sole: Array, count: int, masked_words: Array) -> Array:
    """Return the mask of a category's `count` keywords whose stories differ from the other keywords'.

    `sole` [story] is the story's only keyword, or NO_CLASS.
    """
    sizes = np.bincount(sole[sole != NO_CLASS], minlength=count)
    testable, is_outlier = np.flatnonzero(sizes >= _MIN_KEYWORD_STORIES), np.zeros(count, bool)
    if len(testable) < 3:
        return is_outlier
    counts, weights = dataset.count_words(sole, count), compute_word_weights(dataset, masked_words)
    expected, total_counts = dataset.frequencies / dataset.frequencies.sum(), counts.sum(axis=0)
    similarities, errors = np.empty((2, len(testable)))
    for index, keyword in enumerate(testable):
        keyword_counts = counts[[keyword]].toarray()[0]
        others = total_counts - keyword_counts
        keyness = weights * np.log((others + 1) / (expected * others.sum() + 1))
        similarities[index] = (keyword_counts / max(keyword_counts.sum(), 1) - expected) @ keyness
        errors[index] = np.sqrt(expected @ keyness**2 / max(keyword_counts.sum(), 1))
    # Only a difference beyond the standard errors marks an outlier.
    reference = np.quantile(
        similarities - errors, 0.75, weights=np.sqrt(sizes[testable]), method="inverted_cdf"
    )
    is_outlier[testable] = similarities + errors < _MIN_RELATIVE_SIMILARITY * reference
    # A keyword that has most of the stories defines the category.
    is_outlier &= sizes <= sizes.sum() / 2
    return is_outlier
