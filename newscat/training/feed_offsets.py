"""Detecting that a whole feed belongs to one category, and the log odds that move its stories there.

A Gaussian prior cannot both ignore one correction and let five move a feed, so this step precedes the fit.
"""

import math

import numpy as np
from scipy import special

from newscat.model.adaptation import PROBABILITY_FLOOR, Observations
from newscat.model.weights import Layout
from newscat.utils.jit import Array

_MIN_LABELS = 4
_MIN_AGREEMENT = 0.9
_MIN_MISPLACED_SHARE = 0.4
_MIN_MEAN_RANK = 0.25
"""Among a feed's other stories, a story that is off topic ranks near 0 and a typical one near 0.5."""
_MIN_NARROW_LOG_PROBABILITY = -2.75
_COVERED_SHARE = 0.98
_MARGIN_LOG_ODDS = 1.5
_MIN_OFFSET = 2.5
"""Enough to place a story that the model cannot read."""
_CLEAR_PROBABILITY, _MAX_UNREPRESENTED_SHARE = 0.7, 0.25


def is_narrow(probabilities: Array) -> bool:
    """Return whether one category is plausible for all stories of `probabilities` [story, sibling].

    That holds for a feed about one subject, whether or not the model knows it, and not for a newspaper.
    """
    best = np.log(probabilities + PROBABILITY_FLOOR).mean(axis=0).max()
    return bool(best >= min(_MIN_NARROW_LOG_PROBABILITY, -math.log(probabilities.shape[1]) - 0.5))


def find_feed_category(
    labelled: Observations, columns: Array, others: Observations, layout: Layout
) -> list[int]:
    """Return the columns, of a top category and of a subcategory, to which a whole feed should move.

    Args:
        labelled: The feed's labelled stories.
        columns: [story]: their labels.
        others: A sample of its other stories.
    """
    top = _find_consensus(layout.top_index[columns])
    if top is None or not len(others.feed_ids) or not _is_uniform(labelled, others, layout.tops, top):
        return []
    subcategory = _find_consensus(columns[columns >= layout.top_count])
    if subcategory is not None and layout.top_index[subcategory] != top:
        subcategory = None
    if _is_mostly_misplaced(labelled.posterior[:, top], others.posterior[:, top]):
        return [top] if subcategory is None else [top, subcategory]
    if (
        subcategory is not None
        and _is_uniform(labelled, others, layout.branches[top], subcategory)
        and _is_mostly_misplaced(labelled.posterior[:, subcategory], others.posterior[:, subcategory])
    ):
        return [subcategory]
    return []


def compute_offset(probabilities: Array) -> float:
    """Return the log odds that place nearly all stories in a category, given its `probabilities` [story]."""
    deficits = -special.logit(probabilities.clip(PROBABILITY_FLOOR, 1 - PROBABILITY_FLOOR))
    return max(_MIN_OFFSET, float(np.quantile(deficits, _COVERED_SHARE, method="higher")) + _MARGIN_LOG_ODDS)


def _find_consensus(columns: Array) -> int | None:
    counts = np.bincount(columns, minlength=1)
    return int(counts.argmax()) if counts.max() >= max(_MIN_LABELS, _MIN_AGREEMENT * len(columns)) else None


def _is_uniform(labelled: Observations, others: Observations, level: slice, column: int) -> bool:
    """Whether the feed is narrow, with few stories clearly in a category from which none was corrected."""
    probabilities = others.prior_free[:, level]
    represented = [*labelled.prior_free[:, level].argmax(axis=1), column - level.start]
    is_unrepresented = (
        np.delete(probabilities, represented, axis=1).max(axis=1, initial=0) >= _CLEAR_PROBABILITY
    )
    return is_narrow(probabilities) and bool(is_unrepresented.mean() <= _MAX_UNREPRESENTED_SHARE)


def _is_mostly_misplaced(labelled: Array, others: Array) -> bool:
    """Whether the corrected stories are typical of the feed, by their probabilities of the category."""
    labelled, others = labelled.clip(PROBABILITY_FLOOR), others.clip(PROBABILITY_FLOOR)
    corrected, misplaced = labelled[labelled <= 0.5], np.sort(others[others <= 0.5])
    if len(corrected) < _MIN_LABELS - 1 or len(misplaced) < _MIN_MISPLACED_SHARE * len(others):
        return False
    below = (
        np.searchsorted(misplaced, corrected, "left") + np.searchsorted(misplaced, corrected, "right")
    ) / 2
    return bool(1 - below.mean() / len(misplaced) >= _MIN_MEAN_RANK)
