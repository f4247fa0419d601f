"""Auxiliary features: linear projections of a story's terms, whose weights fold back into term weights.

They let a category with 20 samples generalize to terms that none of its samples has.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from newscat.model.model import Model
from newscat.training.features import binarize_matrix, to_csr_array
from newscat.training.generative_replay import estimate_priors, get_counted_story_count
from newscat.utils.jit import Array

type Projection = Array | sparse.csr_array
"""[term, feature]"""
_MAX_SOURCE_CATEGORIES = 200
_STEM_LENGTH = 5
_BACKGROUND_FACTOR = 25.0
"""A term has keyness once its rate in the samples is about this multiple of its background rate."""
_EXPECTED_COUNT_FLOOR = 1.0
_DISCOUNT = 0.5
_MIN_EFFECT = 0.02
_MAX_WEIGHTS = 4_000_000
_COLUMN_BATCH_SIZE = 8
_SHARE_SMOOTHING = 3.0
_MIN_DENSE_COUNT = 8


def build_model_projection(model: Model) -> sparse.csr_array:
    """Return [term, feature]: the weights of `model`, then each term's category distribution."""
    layout, lexicon = model.layout, model.lexicon
    columns = np.sort(np.argsort(-lexicon.totals, kind="stable")[:_MAX_SOURCE_CATEGORIES])
    leaves = estimate_priors(model) > 0
    balancing_factors = (
        lexicon.totals[leaves].mean() / np.maximum(lexicon.totals, 1) if leaves.any() else leaves
    )
    rates = to_csr_array(lexicon.counts, layout.size) @ sparse.diags_array(
        balancing_factors * leaves, dtype=np.float32
    )
    shares = sparse.diags_array(1 / (rates.sum(axis=1) + np.float32(_SHARE_SMOOTHING))) @ rates
    weights = to_csr_array(model.weights.to_float(), layout.size)
    if len(columns) < layout.size:
        weights, shares = weights[:, columns], shares[:, columns]
    return sparse.hstack([weights, shares], format="csr", dtype=np.float32)


def project_terms(terms: sparse.csr_array, projection: Projection) -> Array:
    """Return the dense product [story, feature] of `terms` [story, term] and `projection`."""
    if isinstance(projection, np.ndarray):
        return np.asarray(terms @ projection)
    # The rows of frequent terms are nearly dense, and dense products are several times faster.
    counts = np.bincount(terms.indices, minlength=projection.shape[0])
    common = np.flatnonzero(
        (counts >= _MIN_DENSE_COUNT) & (np.diff(projection.indptr) * _MIN_DENSE_COUNT >= projection.shape[1])
    )
    rest = terms.copy()
    rest.data[np.isin(rest.indices, common, kind="table")] = 0
    rest.eliminate_zeros()
    return np.asarray(terms[:, common] @ projection[common].toarray() + (rest @ projection).toarray())


def compute_deviations(values: Array) -> Array:
    """Return the smoothed standard deviation of each column of `values` [story, feature]."""
    deviations: Array = values.std(axis=0) + np.float32(1e-3)
    return deviations


def fold_into_terms(projection: Projection, weights: Array, model: Model) -> sparse.csr_array:
    """Return the product [term, category] of `projection` and `weights`, without negligible entries."""
    median_scale = np.median(model.scales) if len(model.scales) else 1
    # Dropping a weight costs about (weight × scale)² for each story that has the term.
    frequencies = np.maximum(model.lexicon.document_frequencies, 1)
    importance = (model.scales / median_scale * np.sqrt(frequencies / np.median(frequencies))).astype(
        np.float32
    )[:, None]
    term_weights = sparse.csr_array((projection.shape[0], weights.shape[1]), dtype=np.float32)
    used = np.flatnonzero(weights.any(axis=0))
    for start in range(0, len(used), _COLUMN_BATCH_SIZE):
        columns = used[start : start + _COLUMN_BATCH_SIZE]
        dense = projection @ weights[:, columns].astype(np.float32)
        effects, max_count = (np.abs(dense) * importance).ravel(), _MAX_WEIGHTS * len(columns) // len(used)
        threshold = np.partition(effects, -max_count)[-max_count] if len(effects) > max_count else 0
        terms, indices = np.divmod(np.flatnonzero(effects > max(threshold, _MIN_EFFECT)), len(columns))
        term_weights += sparse.csr_array(
            (dense[terms, indices], (terms, columns[indices])), term_weights.shape
        )
    return term_weights


def build_keyness_projection(
    model: Model, terms: sparse.csr_array, labels: Array
) -> tuple[sparse.csr_array, Array]:
    """Return each term's keyness [term, category] in the samples `terms` with `labels`, and its leakage.

    The leakage [story, category] is a sample's contribution to its own features. Subtracting it gives
    leave-one-out features.
    """
    names = model.lexicon.names
    if not labels.shape[1]:
        return sparse.csr_array((len(names), 0), dtype=np.float32), labels
    phrases = pc.match_substring(names, " ").to_numpy(zero_copy_only=False)
    words = np.flatnonzero(~phrases)
    stems = pc.dictionary_encode(pc.utf8_slice_codeunits(names.take(pa.array(words)), 0, _STEM_LENGTH))
    by_stem = sparse.csr_array(
        (np.ones(len(words), np.float32), (words, stems.indices.to_numpy())),
        (len(names), len(stems.dictionary)),
    )
    # A word counts once as itself and once as its stem, which "hacker" shares with "hacked".
    by_term = sparse.diags_array(np.ones(len(names), np.float32), format="csr")
    groups = sparse.hstack([by_term, by_stem], format="csr") * np.float32(0.5)

    amounts = terms @ groups
    rates = binarize_matrix(groups).T @ (model.lexicon.document_frequencies / get_counted_story_count(model))
    counts = sparse.coo_array(binarize_matrix(amounts).T @ sparse.csr_array(labels))
    expected = _BACKGROUND_FACTOR * rates[counts.row] * labels.sum(axis=0)[counts.col] + _EXPECTED_COUNT_FLOOR
    keyness, keyness_left_out = (
        np.log1p(np.maximum(counts.data - left_out - _DISCOUNT, 0) / expected).astype(np.float32)
        for left_out in (0, 1)
    )
    projection, leakage = (
        sparse.csr_array((values, counts.coords), counts.shape)
        for values in (keyness, keyness - keyness_left_out)
    )
    return groups @ projection, (amounts @ leakage).toarray() * labels
