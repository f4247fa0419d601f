"""Model compression: term pruning, 6-bit weights, and counts for frequent terms only."""

from dataclasses import replace

import numpy as np

from newscat.exceptions import UsageError
from newscat.model.model import Model
from newscat.model.weights import Weights
from newscat.training.model_updates import keep_terms

_MAX_LEVEL = 31
_FREQUENT_SHARE = 0.01
"""The share of terms kept by frequency alone, so that `word_shares` knows stop words."""
_COUNTED_SHARE = 0.1
_MIN_FILL_RATIO = 0.97
_MAX_ATTEMPTS = 6


def compress_model(model: Model, max_size: int, effort: int = 1) -> Model:
    """Keep the most important terms that fit in a file of `max_size` bytes at Zstandard level `effort`.

    The models of further languages are dropped. Raises UsageError if not even one term fits.
    """
    weights, frequencies = model.weights.to_float(), model.lexicon.document_frequencies
    # Dropping a weight costs about (weight × scale)² for each story that has the term.
    importance = (
        np.bincount(weights.entry_rows, weights.values**2, len(frequencies)) * model.scales**2 * frequencies
    )
    by_importance, by_frequency = (
        np.argsort(-importance, kind="stable"),
        np.argsort(~frequencies, kind="stable"),
    )
    model = replace(model, weights=_requantize_weights(model.weights), language_models={})

    def build_candidate(count: int) -> tuple[Model, int]:
        mask = np.zeros(len(frequencies), bool)
        mask[by_importance[:count]] = mask[by_frequency[: int(count * _FREQUENT_SHARE)]] = True
        smaller = _drop_rare_counts(keep_terms(model, np.flatnonzero(mask)))
        return smaller, len(smaller.to_bytes(effort=effort))

    best, min_size = build_candidate(1)
    if min_size > max_size:
        raise UsageError(f"`max_size` must be at least {min_size:,} bytes for this model, not {max_size:,}.")
    count, best_size, attempts = min(len(frequencies), max_size // 10), min_size, 0
    while attempts < _MAX_ATTEMPTS or (best_size == min_size and count > 1):
        candidate, size = build_candidate(count)
        if best_size <= size <= max_size:
            best, best_size = candidate, size
            if count == len(frequencies) or size >= _MIN_FILL_RATIO * max_size:
                break
        ratio = (1 + _MIN_FILL_RATIO) / 2 * (max_size - min_size) / max(size - min_size, 1)
        count, attempts = int(np.clip(count * ratio, 1, len(frequencies))), attempts + 1
    return best


def _requantize_weights(weights: Weights) -> Weights:
    factor = max(1, int(np.abs(weights.levels.values).max(initial=0)) / _MAX_LEVEL)
    levels = replace(weights.levels, values=np.rint(weights.levels.values / factor).astype(np.int8))
    return Weights(
        levels.filter_entries(levels.values != 0), weights.steps * np.float32(factor), weights.biases
    )


def _drop_rare_counts(model: Model) -> Model:
    lexicon = model.lexicon
    counted = lexicon.document_frequencies >= np.quantile(lexicon.document_frequencies, 1 - _COUNTED_SHARE)
    counts = lexicon.counts.filter_entries(np.repeat(counted, lexicon.counts.row_sizes))
    return replace(model, lexicon_source=replace(lexicon, counts=counts))
