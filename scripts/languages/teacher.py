"""The teacher: one linear classifier of subword tokens for all languages, over the encoder's embeddings."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from sklearn.preprocessing import normalize

from newscat.utils.jit import Array
from scripts.bundled_weights import LAYOUT, TOP_COUNT, build_candidate_mask, get_label_columns
from scripts.languages.encoder import StaticEncoder
from scripts.languages.hierarchy import (
    compute_conditionals,
    compute_log_priors,
    draw_rows,
    fit_dense,
    fit_sparse,
)

BALANCE = 0.6
"""The exponent of the inverse size of each language's top categories, in the sample weights."""
DENSE_SAMPLE_COUNT, SPARSE_SAMPLE_COUNT, SPARSE_RATE, DROPOUT = 500_000, 1_000_000, 2.0, 0.2
SPARSE_FACTOR = 0.5
"""The factor on the tokens' own weights, beside 1 on the scores of their embeddings."""
MIN_PUBLISHER_STORIES = 3000
"""A publisher of this size has its own category prior. Smaller ones share their language's."""
LABEL_NOISE = 0.01


class Samples(NamedTuple):
    """What the teacher learned from, with one row for each story."""

    targets: Array
    offsets: Array
    weights: Array
    norms: Array
    """The L2 norm of its tokens' norms."""
    scores: Array
    """[story, category]: the teacher's, without its biases."""

    def take_rows(self, rows: Array) -> Samples:
        return Samples(*(array[rows] for array in self))


class Teacher(NamedTuple):
    token_scores: Array
    """[token, category]: a text's scores are the sum of these, over the L2 norm of its tokens' norms."""
    biases: Array
    samples: Samples


def fit_teacher(
    encoder: StaticEncoder, stories: pa.Table, token_counts: sparse.csr_array, english_targets: Array
) -> Teacher:
    """Fit to `stories`, of which the first are English and labelled with `english_targets`."""
    weighted_counts = token_counts.copy()
    weighted_counts.data *= encoder.norms[weighted_counts.indices]
    features = normalize(weighted_counts)
    embeddings, columns = features @ encoder.directions, get_label_columns(stories)
    languages, publishers = (
        pc.dictionary_encode(stories[name]).combine_chunks().indices.to_numpy()
        for name in ("language", "publisher")
    )
    groups = languages * TOP_COUNT + LAYOUT.top_index[columns]
    weights, english_count = np.bincount(groups)[groups] ** -BALANCE, len(english_targets)
    has_own_prior = (np.bincount(publishers)[publishers] >= MIN_PUBLISHER_STORIES) & (
        languages != languages[0]
    )
    sources = np.unique(np.where(has_own_prior, -1 - publishers, languages), return_inverse=True)[1]

    # A head that knows English alone gives the other languages' stories their subcategories.
    no_offsets, rows = np.zeros_like(english_targets), draw_rows(weights[:english_count], DENSE_SAMPLE_COUNT)
    coefficients, biases = fit_dense(embeddings, english_targets, no_offsets, rows)
    conditionals = compute_conditionals(embeddings[english_count:] @ coefficients + biases)
    targets = np.vstack([english_targets, soften_labels(columns[english_count:], conditionals)])
    masks = (sources == source for source in range(sources.max() + 1))
    offsets = np.stack([compute_log_priors(targets[mask], weights[mask]) for mask in masks])[sources]

    coefficients, biases = fit_dense(embeddings, targets, offsets, draw_rows(weights, DENSE_SAMPLE_COUNT))
    token_scores = fit_sparse(
        features, targets, offsets, draw_rows(weights, SPARSE_SAMPLE_COUNT), SPARSE_RATE, DROPOUT
    )
    token_scores = (SPARSE_FACTOR * token_scores + encoder.directions @ coefficients) * encoder.norms[:, None]
    norms = sparse.linalg.norm(weighted_counts, axis=1)
    scores = token_counts @ token_scores / norms.clip(min=1e-6)[:, None]
    return Teacher(token_scores, biases, Samples(targets, offsets, weights, norms, scores))


def soften_labels(columns: Array, conditionals: Array) -> Array:
    """Return targets: the posterior of a classifier's `conditionals`, given the publishers' labels `columns`.

    A label's top category is wrong with probability LABEL_NOISE. Its subcategory may be missing, or coarse.
    """
    likelihoods = np.full((len(columns), TOP_COUNT), LABEL_NOISE / TOP_COUNT, np.float32)
    likelihoods[np.arange(len(columns)), LAYOUT.top_index[columns]] += 1 - LABEL_NOISE
    allowed = build_candidate_mask() | (LAYOUT.top_index[:, None] != LAYOUT.top_index)
    targets = (conditionals + np.float32(1e-9)) * np.hstack([likelihoods, allowed[columns, TOP_COUNT:]])
    for level in LAYOUT.levels:
        targets[:, level] /= targets[:, level].sum(axis=1, keepdims=True)
    targets[:, TOP_COUNT:] *= targets[:, LAYOUT.top_index[TOP_COUNT:]]
    return targets
