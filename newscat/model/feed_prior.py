"""A prior over the categories, from the predictions for the other stories of a story's feed.

A feed's statistics are the sum of its stories' sharpened prior-free probabilities, one for each of
`Tree.paths`. Those of the top categories sum to the story count. The prior adds a bounded amount to each
category's log odds, in proportion to its share of the feed, so that a story's own strong evidence decides.
"""

import numpy as np

from newscat.model.weights import Layout
from newscat.utils.jit import Array

FEED_EVIDENCE = "(the feed's other stories)"
"""The term under which an explanation lists the prior."""
_STORY_MASS = 2**16
"""Statistics are fixed-point integers, so that their sums are exact in any order."""
_MAX_TOP_LOG_ODDS, _MAX_SUBCATEGORY_LOG_ODDS = 4.5, 6.0
_TOP_PSEUDOCOUNT, _SUBCATEGORY_PSEUDOCOUNT = 1.5, 6.0
_BROAD_CONCENTRATION, _NARROW_CONCENTRATION = 0.05, 0.25
"""The prior has no strength up to the first concentration, and its full strength from the second."""
_BLOCK_STORIES = 256
"""The temporary arrays of this many stories stay in the CPU cache."""


def compute_statistics(probabilities: Array, layout: Layout) -> Array:
    """Return int64 statistics [story, category] for `probabilities` [category, story].

    `probabilities` hold P(top) for a top category and P(sub | top) for a subcategory.
    """
    # Squaring keeps the uncertainty about single stories from making a narrow feed look broad.
    shares = np.square(probabilities, dtype=np.float64)
    for level in layout.levels:
        shares[level] /= shares[level].sum(axis=0)
    shares[layout.top_count :] *= shares[layout.top_index[layout.top_count :]]
    shares *= _STORY_MASS
    return np.rint(shares, out=shares).T.astype(np.int64, order="C")


def compute_log_odds(statistics: Array, layout: Layout) -> Array:
    """Return the prior's log odds [category, story], at least 0, for `statistics` [story, category]."""
    concentrations = _compute_concentration(np.maximum(statistics[:, layout.tops], 0) / _STORY_MASS)
    strengths = np.interp(concentrations, (_BROAD_CONCENTRATION, _NARROW_CONCENTRATION), (0, 1))
    result = np.zeros(statistics.shape[::-1], np.float32)
    narrow_rows = np.flatnonzero(strengths)
    for start in range(0, len(narrow_rows), _BLOCK_STORIES):
        rows = narrow_rows[start : start + _BLOCK_STORIES]
        counts = np.maximum(statistics[rows], 0) / _STORY_MASS
        top_counts = counts[:, layout.tops]
        story_counts = top_counts.sum(axis=1, keepdims=True)
        log_odds = (
            _MAX_SUBCATEGORY_LOG_ODDS * counts / (counts[:, layout.top_index] + _SUBCATEGORY_PSEUDOCOUNT)
        )
        log_odds[:, layout.tops] = _MAX_TOP_LOG_ODDS * top_counts / (story_counts + _TOP_PSEUDOCOUNT)
        result[:, rows] = np.multiply(log_odds.T, strengths[rows], dtype=np.float32)
    return result


def _compute_concentration(top_counts: Array) -> Array:
    """The normalized Herfindahl index [story] of `top_counts`: 0 for an even feed, 1 for one category."""
    category_count = top_counts.shape[1]
    if category_count == 1:
        return np.ones(len(top_counts))
    # The pseudocounts are spread evenly, so that a few stories do not make a feed narrow.
    shares = top_counts + _TOP_PSEUDOCOUNT / category_count
    shares /= shares.sum(axis=1, keepdims=True)
    concentrations: Array = (category_count * (shares**2).sum(axis=1) - 1) / (category_count - 1)
    return concentrations


def apply_log_odds(probabilities: Array, log_odds: Array, layout: Layout) -> Array:
    """Return the posterior of `probabilities` under the prior's `log_odds`. All are [category, story]."""
    posterior: Array = probabilities * np.exp(log_odds)
    for level in layout.levels:
        posterior[level] /= posterior[level].sum(axis=0)
    return np.where(log_odds.any(axis=0), posterior, probabilities)
