"""Word vectors from unlabelled stories: the truncated SVD of the words' positive PMI matrix."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from newscat.exceptions import NewscatError
from newscat.model.lexicon import NEIGHBOUR_COUNT, SIMILARITY_SCALE, RelatedWords
from newscat.model.model import Model
from newscat.model.vocabulary import Vocabulary
from newscat.tables.stories import open_stories
from newscat.text.stories import Stories
from newscat.text.terms import extract_terms
from newscat.text.tokenizer import TermSettings
from newscat.training.dataset import MAX_UNLABELLED_STORIES, StoryInput, read_unlabelled
from newscat.training.features import build_presence_matrix, find_frequent_terms
from newscat.utils.jit import Array

_MIN_STORIES = 100
_MAX_WORDS = 20_000
MIN_COUNT = 3
_MAX_STORY_WORDS = 100
_MAX_PAIRS = 150_000_000
_DIMENSIONS = 128
_BLOCK_SIZE = 256
_CONTEXT_SMOOTHING = 0.75
_UNSPACED_PAIR = r"^[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}] [\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]$"


class WordVectors(NamedTuple):
    hashes: Array
    names: pa.StringArray
    vectors: Array
    """[word, dimension], L2-normalized."""

    def find_related(self) -> RelatedWords:
        neighbours, cosines = find_nearest(self.vectors, NEIGHBOUR_COUNT)
        similarities = np.rint(cosines.clip(0, 1) * SIMILARITY_SCALE).astype(np.uint8)
        return RelatedWords(tuple(self.names.to_pylist()), neighbours.astype(np.uint16), similarities)


def learn_word_vectors(
    stories: Stories, settings: TermSettings, seed: int, min_count: int = MIN_COUNT
) -> WordVectors:
    """Embed the words in at least `min_count` of `stories`. Raises NewscatError if there are too few."""
    word_settings = replace(
        settings,
        ngrams=2,
        shortest_piece=0,
        longest_piece=0,
        stem=0,
        title_terms=False,
        max_words=_MAX_STORY_WORDS,
    )
    terms = extract_terms(stories, word_settings)
    hashes, names, counts = find_frequent_terms(stories, word_settings, terms, min_count)
    # In a script without spaces, a pair of characters approximates a word.
    wordlike = pc.or_(
        pc.invert(pc.match_substring(names, " ")), pc.match_substring_regex(names, _UNSPACED_PAIR)
    )
    words = np.flatnonzero(wordlike.to_numpy(zero_copy_only=False))
    words = words[np.argsort(-counts[words], kind="stable")[:_MAX_WORDS]]
    words = words[np.argsort(hashes[words])]
    if len(stories) < _MIN_STORIES or len(words) <= NEIGHBOUR_COUNT:
        raise NewscatError(
            f"{len(stories):,} stories with {len(words):,} recurring words are too few to learn "
            f"related words from. It takes at least {_MIN_STORIES}, and works well from a few thousand."
        )

    presence = build_presence_matrix(terms, Vocabulary(hashes[words]))
    presence = presence[
        : np.searchsorted(np.cumsum(np.diff(presence.indptr).astype(np.int64) ** 2), _MAX_PAIRS) + 1
    ]
    cooccurrences = sparse.coo_array(presence.T @ presence)
    totals = cooccurrences.sum(axis=1)
    contexts = totals**_CONTEXT_SMOOTHING
    expected = totals[cooccurrences.row] * (contexts / contexts.sum())[cooccurrences.col]
    is_positive = (cooccurrences.data > expected) & (cooccurrences.row != cooccurrences.col)
    indices = cooccurrences.row[is_positive], cooccurrences.col[is_positive]
    ppmi = sparse.csr_array(
        (np.log(cooccurrences.data[is_positive] / expected[is_positive]), indices), cooccurrences.shape
    )
    size = min(_DIMENSIONS, len(words) // 4)
    factors = _compute_svd_factors(ppmi, size, seed)
    return WordVectors(hashes[words], names.take(words), normalize_rows(factors))


def _compute_svd_factors(table: sparse.csr_array, size: int, seed: int) -> Array:
    from sklearn.utils.extmath import randomized_svd

    factors, singular_values, _ = randomized_svd(table, size, n_iter=2, random_state=seed % 2**32)
    scaled: Array = (factors * singular_values).astype(np.float32)
    return scaled


def add_related_words(model: Model, source: StoryInput, seed: int = 0) -> Model:
    """Return `model` with related words learned from `source`. Its predictions do not change."""
    stories = read_unlabelled(open_stories(source, labelled=False), MAX_UNLABELLED_STORIES, seed)
    return replace(model, related=learn_word_vectors(stories, model.terms, seed).find_related())


def normalize_rows(vectors: Array) -> Array:
    """Return `vectors` [row, dimension] with L2-normalized rows."""
    unit: Array = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return unit


def find_nearest(vectors: Array, count: int) -> tuple[Array, Array]:
    """Return the indices and cosines [row, rank] of each unit vector's `count` nearest other rows."""
    indices, cosines = np.empty((len(vectors), count), np.int32), np.empty((len(vectors), count), np.float32)
    for start in range(0, len(vectors), _BLOCK_SIZE):
        block = slice(start, start + _BLOCK_SIZE)
        similarities = vectors[block] @ vectors.T
        rows = np.arange(len(similarities))
        similarities[rows, start + rows] = -2
        # A few passes of argmax are several times quicker than one partition.
        for rank in range(count):
            best = indices[block, rank] = similarities.argmax(axis=1)
            cosines[block, rank], similarities[rows, best] = similarities[rows, best], -2
    return indices, cosines
