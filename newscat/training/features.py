"""Features: term weighting, term selection, and in-memory feature matrices."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from newscat.model.embedding import Encoder
from newscat.model.model import Model
from newscat.model.vocabulary import Vocabulary
from newscat.model.weights import CsrTable, round_to_bfloat16
from newscat.text.stories import Stories
from newscat.text.terms import Terms, decode_terms, extract_terms
from newscat.text.tokenizer import TermSettings
from newscat.training.counting import ClassCounts, DocumentFrequencies, find_first_occurrences, prune_table
from newscat.training.heads import Head
from newscat.training.options import TrainOptions
from newscat.types import ProgressCallback
from newscat.utils.jit import Array

EMBEDDING_VARIANCE = 30.0
"""The prior variance of the weights on sentence embeddings."""
_ODDS_SMOOTHING = 0.5
_EMBEDDING_BATCH_SIZE = 500


def compute_idf(document_frequencies: Array, story_count: int, dtype: type = np.float32) -> Array:
    """Return the smoothed inverse document frequency [term], as scikit-learn defines it."""
    idf: Array = 1 + np.log((1 + story_count) / (1 + document_frequencies), dtype=dtype)
    return idf


def compute_term_scales(
    frequencies: Array,
    story_count: int,
    options: TrainOptions,
    counts: ClassCounts | None = None,
    term_mask: Array | bool = True,
) -> Array:
    """Return the weights [term] that `options.scale` names, from document `frequencies`.

    The scale "clarity" needs the top head's `counts`. Terms absent from those or from `term_mask` get 0.
    """
    scales = np.ones(len(frequencies), np.float32) * term_mask * (counts is None or counts.by_term > 0)
    if options.scale != "none":
        scales *= compute_idf(frequencies, story_count)
    if options.scale == "clarity":
        assert counts
        scales *= counts.compute_divergences() ** (options.clarity or 0)
    return round_to_bfloat16(scales)


def score_terms(counts: ClassCounts, head: Head, criterion: str) -> Array:
    """Return each term's "gain-ratio" or "odds-ratio" for `head`, for feature selection."""
    total, present = head.class_weights.sum(), counts.by_term.astype(np.float64)
    entries = prune_table(counts.table, head, np.zeros(len(present)), recentre=False)
    terms, inside = entries.entry_rows, entries.values.astype(np.float64)
    sizes = head.class_weights[np.searchsorted(head.columns, entries.columns)]
    if criterion == "odds-ratio":
        scores, outside = np.zeros(len(present)), present[terms] - inside
        outside_odds = _compute_log_odds(outside, total - sizes - outside)
        np.maximum.at(scores, terms, _compute_log_odds(inside, sizes - inside) - outside_odds)
        # In a head with one class, every term has high odds against the empty complement.
        return scores * (len(head.columns) > 1)
    scores = -np.bincount(terms, _compute_split_entropy(inside, sizes), len(present))
    split_entropy = _compute_split_entropy(present, total)
    gain = np.maximum(scores + split_entropy, 0)
    # The ratio alone favours terms seen once. As in C4.5, terms with above-average gain rank first.
    ratio: Array = gain / np.maximum(split_entropy, 1e-9) + (gain > gain.mean())
    return ratio


def select_terms(scores_by_head: list[Array], count: int) -> Array:
    """Return the mask of the `count` terms with the highest score in any head."""
    scores = np.max(scores_by_head, axis=0)
    mask = np.zeros(len(scores), bool)
    mask[np.argsort(-scores, kind="stable")[:count]] = True
    return mask


def _compute_log_odds(present: Array, absent: Array) -> Array:
    return np.log((np.maximum(present, 0) + _ODDS_SMOOTHING) / (np.maximum(absent, 0) + _ODDS_SMOOTHING))


def _compute_split_entropy(part: Array, total: Array | float) -> Array:
    """`total` times the binary entropy of `part / total`."""
    share = np.clip(part / total, 1e-12, 1 - 1e-12)
    entropy: Array = -total * (share * np.log(share) + (1 - share) * np.log1p(-share))
    return entropy


class StoryFeatures(NamedTuple):
    terms: sparse.csr_array
    """[story, term], with L2-normalized rows."""
    embeddings: Array
    """[story, dimension], with no dimensions if there is no encoder."""

    def append_rows(self, other: StoryFeatures) -> StoryFeatures:
        terms = sparse.vstack([self.terms, other.terms], "csr")
        return StoryFeatures(terms, np.vstack([self.embeddings, other.embeddings]))


def to_csr_array(table: CsrTable, column_count: int) -> sparse.csr_array:
    """Convert `table` to a SciPy array with `column_count` columns."""
    return _build_csr_array(table.starts, table.columns, table.values, column_count)


def _build_csr_array(offsets: Array, columns: Array, values: Array, column_count: int) -> sparse.csr_array:
    parts = values, columns.astype(np.int32), offsets.astype(np.int32)
    return sparse.csr_array(parts, (len(offsets) - 1, column_count))


def binarize_matrix(matrix: sparse.csr_array) -> sparse.csr_array:
    """Return `matrix` with 1 for each stored entry."""
    return sparse.csr_array((np.ones(matrix.nnz, np.float32), matrix.indices, matrix.indptr), matrix.shape)


def build_term_matrix(model: Model, stories: Stories) -> sparse.csr_array:
    """Return the term features [story, term] that `model` computes for `stories`."""
    features, _ = model.compute_features(extract_terms(stories, model.terms))
    return _build_csr_array(*features, len(model.vocabulary))


def build_presence_matrix(terms: Terms, vocabulary: Vocabulary, dtype: type = np.float32) -> sparse.csr_array:
    """Return [story, term of `vocabulary`]: 1 where the story has the term."""
    offsets, ids, _ = vocabulary.encode_terms(terms)
    return _build_csr_array(offsets, ids, np.ones(len(ids), dtype), len(vocabulary))


def compute_embeddings(encoder: Encoder | None, stories: Stories, report: ProgressCallback) -> Array:
    """Return sentence embeddings [story, dimension], with no dimensions if `encoder` is None."""
    embeddings = np.zeros((len(stories), encoder.dimension_count if encoder else 0), np.float32)
    if encoder:
        for start in range(0, len(stories), _EMBEDDING_BATCH_SIZE):
            report("Embedding", start, len(stories))
            rows = slice(start, start + _EMBEDDING_BATCH_SIZE)
            embeddings[rows] = encoder.embed_stories(stories[rows])
    return embeddings


def find_frequent_terms(
    stories: Stories, settings: TermSettings, terms: Terms, min_count: int
) -> tuple[Array, pa.StringArray, Array]:
    """Return the hashes, names and document frequencies of the `terms` in at least `min_count` `stories`."""
    hashes, counts = DocumentFrequencies.from_terms(terms).drop_rare(min_count)
    ids, first_rows = find_first_occurrences(Vocabulary(hashes).encode_terms(terms), len(hashes))
    return hashes[ids], decode_terms(stories, settings, hashes[ids], first_rows), counts[ids]
