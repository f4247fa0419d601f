"""Which terms occur in which classes: the layout of a sparse head, and the test for stray labels.

Both start from `pairs`, a sparse matrix [term, class] of unweighted story counts.
"""

import math
from dataclasses import replace

import numpy as np
from scipy import sparse

from newscat.model.vocabulary import TermRows
from newscat.text.buffers import compute_offsets
from newscat.training.features import to_csr_array
from newscat.training.heads import Head, Pattern
from newscat.utils.jit import Array

MAX_WEIGHTS = 40_000_000
"""A head with more terms times classes is sparse, and has at most this many pairs."""
_AMPLE_TERMS = 200_000
_MIN_FILL_FOR_FULL_ROW = 0.25
"""From this share of the classes on, a term has weights for all of them, which SIMD makes as fast."""
_FULL_COHERENCE = 0.2
"""Relative to that of the frequent classes. A stray label's is about 0."""
_MIN_SUPPORT_STORIES = 0.3
"""The least support makes a class count as much as this many stories of a frequent one."""
_SIZE_EXPONENT = 3
"""Size alone gives a class this power of its support, so that a nearly frequent one keeps most of it."""


def get_max_terms(class_count: int) -> float:
    """Return the vocabulary size that keeps a head of `class_count` classes dense, if that is ample."""
    capacity = MAX_WEIGHTS // class_count
    return capacity if capacity >= _AMPLE_TERMS else math.inf


def needs_pairs(head: Head, term_count: int) -> bool:
    """Whether `adapt_head` would change `head`, given a vocabulary of `term_count` terms."""
    return _is_sparse(head, term_count) or _has_rare_classes(head)


def _is_sparse(head: Head, term_count: int) -> bool:
    return term_count * len(head.columns) > MAX_WEIGHTS


def _has_rare_classes(head: Head) -> bool:
    return bool((head.class_support < 1).any())


def count_pairs(rows: TermRows, groups: Array, head: Head, term_count: int) -> sparse.csr_array:
    """Return the pairs of the stories that have the terms `rows` and the `groups` [story]."""
    classes = head.label_classes.take_rows(head.group_labels[groups])
    members = to_csr_array(
        replace(classes, values=np.ones(len(classes.columns), np.float32)), len(head.columns)
    )
    parts = np.ones(len(rows.ids), np.float32), rows.ids.view(np.int32), rows.offsets
    return _limit_pairs((members.T.tocsr() @ sparse.csr_array(parts, (len(groups), term_count))).T.tocsr())


def merge_pairs(left: sparse.csr_array, right: sparse.csr_array) -> sparse.csr_array:
    """Return the sum of two shards' pairs."""
    return _limit_pairs(left + right)


def _limit_pairs(pairs: sparse.csr_array) -> sparse.csr_array:
    """Keep the MAX_WEIGHTS pairs that have the largest share of their term's count."""
    if pairs.nnz > MAX_WEIGHTS:
        shares = pairs.data / np.repeat(pairs.sum(axis=1), np.diff(pairs.indptr))
        pairs.data[np.argpartition(shares, -MAX_WEIGHTS)[:-MAX_WEIGHTS]] = 0
        pairs.eliminate_zeros()
    return pairs


def adapt_head(head: Head, pairs: sparse.csr_array) -> Head:
    """Return `head` with its stray classes discounted, and with a Pattern if a dense table is too large."""
    if _has_rare_classes(head):
        head = _discount_stray_classes(head, pairs)
    return replace(head, pattern=_build_pattern(pairs)) if _is_sparse(head, pairs.shape[0]) else head


def _build_pattern(pairs: sparse.csr_array) -> Pattern:
    class_count, sizes = pairs.shape[1], np.diff(pairs.indptr)
    full = np.flatnonzero(sizes >= _MIN_FILL_FOR_FULL_ROW * class_count)
    full = full[np.argsort(-sizes[full], kind="stable")[: MAX_WEIGHTS // class_count]]
    row_sizes = np.zeros(len(sizes), np.int64)
    row_sizes[full] = class_count
    classes = np.tile(np.arange(class_count, dtype=np.int32), len(full))
    parts = np.ones(len(classes), np.float32), classes, compute_offsets(row_sizes)
    union = pairs + sparse.csr_array(parts, pairs.shape)
    union.sort_indices()
    return Pattern(union.indptr.astype(np.int64), union.indices.astype(np.uint16))


def _discount_stray_classes(head: Head, pairs: sparse.csr_array) -> Head:
    """Give a rare class full support if its stories share terms, and almost none if they do not."""
    coherence, is_rare = _compute_coherence(head, pairs), head.class_support < 1
    if (typical := np.median(coherence[~is_rare])) <= 0:
        return head
    # Coherence grows with the class's size, as `class_support` does.
    relative = coherence / (typical * head.class_support)
    support = np.maximum(relative / _FULL_COHERENCE, head.class_support**_SIZE_EXPONENT).clip(
        _MIN_SUPPORT_STORIES / head.class_sizes[~is_rare].mean(), 1
    )
    classes = head.label_classes
    label_factors = np.zeros(len(classes.row_sizes), np.float32)
    np.maximum.at(label_factors, classes.entry_rows, support[classes.columns])
    return replace(
        head,
        group_weights=head.group_weights * label_factors[head.group_labels],
        class_weights=head.class_weights * support,
        class_support=support,
    )


def _compute_coherence(head: Head, pairs: sparse.csr_array) -> Array:
    """[class]: how far above chance another story with one of a story's terms is in the story's class."""
    other_counts = np.repeat(pairs.sum(axis=1), np.diff(pairs.indptr)) - 1
    counts = pairs.data * (other_counts > 0)
    matches, totals = (
        np.bincount(pairs.indices, amounts, len(head.columns))
        for amounts in (counts * (pairs.data - 1) / np.maximum(other_counts, 1), counts)
    )
    coherence: Array = matches / np.maximum(totals, 1) - head.class_sizes / head.story_count
    return coherence
