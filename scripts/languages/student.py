"""One language's model: the teacher distilled into newscat's terms, plus weights from its stories."""

import re
from collections import Counter
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import wordfreq
from scipy import sparse
from sklearn.preprocessing import normalize

from newscat.model.lexicon import Lexicon
from newscat.model.model import Model
from newscat.model.vocabulary import Vocabulary
from newscat.model.weights import CsrTable, Weights
from newscat.text.kernels import UNIT_STRENGTH
from newscat.text.stories import Stories
from newscat.text.terms import Terms, decode_terms, extract_terms
from newscat.text.tokenizer import SCRIPTS, TermSettings
from newscat.utils.jit import Array
from scripts.bundled_weights import LAYOUT, TOP_COUNT, TREE, is_plain_term
from scripts.languages.encoder import WORD_START, StaticEncoder
from scripts.languages.hierarchy import draw_rows, fit_sparse
from scripts.languages.teacher import Samples, Teacher

_COMMON = TermSettings(repeats=True, title_weight=1.5, half_weight_after=120)
_BY_CHARACTER = replace(_COMMON, ngrams=3, half_weight_after=240)
TERM_SETTINGS = {
    "ja": _BY_CHARACTER,
    "zh": _BY_CHARACTER,
    # Headlines join nouns and particles without spaces. Five jamo are about two syllables.
    "ko": replace(_COMMON, ngrams=1, shortest_piece=4, longest_piece=5, piece_weight=0.5),
}
DEFAULT_TERM_SETTINGS = replace(_COMMON, stem=5)
_HAN = SCRIPTS["Han"].ranges
TOKEN_SCRIPTS = {
    "el": "\u0370-\u03ff",
    "hi": "\u0900-\u097f",
    "ja": _HAN + SCRIPTS["Kana"].ranges,
    "ko": SCRIPTS["Hangul"].ranges,
    "mr": "\u0900-\u097f",
    "zh": _HAN,
}
"""Where the frequency list is short, the encoder's tokens in the language's script are words too."""
LIST_SIZE, TOKEN_FREQUENCY, ENGLISH_LIST_SIZE, ENGLISH_SHARE = 150_000, 1e-6, 20_000, 0.01
WORDS_PER_STORY, MIN_STORIES, MIN_IDF_FREQUENCY = 25, 3, 1e-4
FREQUENCY_POWER, RIDGE_PENALTY, SOLVER_STEPS = 0.3, 0.3, 10
STORY_WEIGHT, EPOCHS, RATE, DROPOUT = 3, 8, 3.0, 0.4
ENTRY_COUNT, SUBCATEGORY_IMPORTANCE, MAX_LEVEL = 550_000, 0.5, 24
IMPORTANCE_POWER = 0.7
"""The exponent of a term's frequency in its importance. Under 1, since other publishers use other words."""
TYPICAL_NORM = 30
"""The L2 norm of a short story's scales."""
COUNTED_TERMS, MIN_COUNT_SHARE = 6_000, 0.05
_WORD = re.compile(r"[^\s\d!-/:-@\[-`{-~\u00a1-\u00bf\u2010-\u2030\u060c\u061f\u0964]+")


class WordList(NamedTuple):
    words: list[str]
    frequencies: Array
    scores: Array
    """[word, category]: the sum of the teacher's scores of the word's tokens."""
    squared_norms: Array


def list_words(language: str, stories: pa.Table, tokens: list[str]) -> Counter[str]:
    """Return the relative frequencies of the words of the frequency lists, and of those in `stories`."""
    frequencies: Counter[str] = Counter()
    if language in wordfreq.available_languages():
        frequencies.update(dict(islice(wordfreq.get_frequency_dict(language).items(), LIST_SIZE)))
    for word, frequency in islice(wordfreq.get_frequency_dict("en").items(), ENGLISH_LIST_SIZE):
        frequencies[word] += ENGLISH_SHARE * frequency
    if script := TOKEN_SCRIPTS.get(language):
        is_word = re.compile(
            f"{WORD_START}{'' if language in ('el', 'hi', 'mr') else '?'}[{script}]+"
        ).fullmatch
        frequencies.update({token.lstrip(WORD_START): TOKEN_FREQUENCY for token in filter(is_word, tokens)})
    texts = " ".join(filter(None, stories["title"].to_pylist() + stories["text"].to_pylist()))
    counts = Counter(_WORD.findall(re.sub(f"[{script}]+", " ", texts) if language in ("ja", "zh") else texts))
    total = max(counts.total(), 1 / TOKEN_FREQUENCY)
    for word, count in counts.items():
        frequencies[word.lower()] += count / total
    return frequencies


def score_words(frequencies: Counter[str], encoder: StaticEncoder, teacher: Teacher) -> WordList:
    """The encoder is case-sensitive, so each word takes the case in which it has fewer tokens."""
    words = [word for word in frequencies if any(map(str.isalpha, word))]
    counts = encoder.count_tokens(words)
    cased = np.flatnonzero([word != word.capitalize() for word in words])
    if len(cased):
        capitalized = encoder.count_tokens([words[index].capitalize() for index in cased])
        rows, is_shorter = np.arange(len(words)), capitalized.sum(axis=1) < counts[cased].sum(axis=1)
        rows[cased[is_shorter]] = len(words) + np.flatnonzero(is_shorter)
        counts = sparse.vstack([counts, capitalized], "csr")[rows]
    shares = np.array([frequencies[word] for word in words], np.float32)
    return WordList(words, shares / shares.sum(), counts @ teacher.token_scores, counts @ encoder.norms**2)


def build_matrix(vocabulary: Vocabulary, terms: Terms) -> sparse.csr_array:
    """Return the strengths [text, term] of `terms`, where 1 is that of a text's first word."""
    offsets, ids, strengths = vocabulary.encode_terms(terms)
    values = strengths.astype(np.float32) / UNIT_STRENGTH
    return sparse.csr_array((values, ids.astype(np.int64), offsets), (len(offsets) - 1, len(vocabulary)))


def solve_ridge(matrix: sparse.csr_array, targets: Array, weights: Array) -> Array:
    """Return the weighted ridge regression of each column of `targets`, by conjugate gradients.

    SciPy's iterative solvers take one column at a time, which is ten times slower.
    """
    transposed = (matrix * weights[:, None]).T.tocsr()
    preconditioner = 1 / ((matrix * matrix).T @ weights + np.float32(RIDGE_PENALTY))[:, None]
    residuals = transposed @ targets
    solution, direction = np.zeros_like(residuals), residuals * preconditioner
    norms = np.einsum("ij,ij->j", residuals, direction)
    for _ in range(SOLVER_STEPS):
        product = transposed @ (matrix @ direction) + RIDGE_PENALTY * direction
        step_sizes = norms / np.einsum("ij,ij->j", direction, product)
        solution += step_sizes * direction
        residuals -= step_sizes * product
        scaled = residuals * preconditioner
        previous_norms, norms = norms, np.einsum("ij,ij->j", residuals, scaled)
        direction = scaled + norms / previous_norms * direction
    return solution


class Student(NamedTuple):
    """A language's unpruned parts."""

    settings: TermSettings
    vocabulary: Vocabulary
    scales: Array
    frequencies: Array
    """[term]: the estimated share of the language's stories that have it."""
    table: Array
    """[term, category]"""
    lexicon: Lexicon


def fit_student(language: str, table: pa.Table, word_list: WordList, samples: Samples) -> Student:
    """`table` has the language's training stories, if any, and `samples` the teacher's rows for them."""
    settings, stories = (
        TERM_SETTINGS.get(language, DEFAULT_TERM_SETTINGS),
        Stories.from_texts(table["text"], table["title"]),
    )
    word_terms, story_terms = (
        extract_terms(Stories.from_texts(word_list.words), settings),
        extract_terms(stories, settings),
    )
    hashes, story_counts = np.unique(story_terms.hashes, return_counts=True)
    vocabulary = Vocabulary(np.union1d(word_terms.hashes, hashes[story_counts >= MIN_STORIES]))
    by_word, by_story = build_matrix(vocabulary, word_terms), build_matrix(vocabulary, story_terms)

    story_counts = np.bincount(by_story.indices, minlength=len(vocabulary))
    frequencies = np.maximum(
        WORDS_PER_STORY * word_list.frequencies @ (by_word > 0),
        story_counts / max(len(stories), 1 / MIN_IDF_FREQUENCY),
    ).clip(max=1)
    scales = np.rint(1 - np.log(frequencies + MIN_IDF_FREQUENCY)).astype(np.float32)
    weights = (word_list.frequencies / word_list.frequencies.mean()) ** FREQUENCY_POWER
    # The teacher and the student divide a story's sum by different norms.
    if len(stories):
        features = (by_story * scales).tocsr()
        norms = sparse.linalg.norm(features, axis=1)
        norm_ratio = np.median(norms / samples.norms)
        # Only whole stories teach the terms that span words, or that tell apart words which fold alike.
        distilled = solve_ridge(
            sparse.vstack([by_word, by_story], "csr"),
            np.vstack([word_list.scores, samples.scores * (norms / norm_ratio)[:, None]], dtype=np.float32),
            np.append(weights, STORY_WEIGHT / np.diff(by_story.indptr).clip(min=1)).astype(np.float32),
        )
        rows = draw_rows(samples.weights, EPOCHS * len(stories))
        fitted = fit_sparse(normalize(features), samples.targets, samples.offsets, rows, RATE, DROPOUT)
    else:
        squared_norms = (
            np.stack([(by_word * by_word) @ scales**2, word_list.squared_norms]) @ word_list.frequencies
        )
        norm_ratio = np.sqrt(squared_norms[0] / squared_norms[1])
        distilled, fitted = solve_ridge(by_word, word_list.scores, weights), np.float32(0)
    table = distilled * (norm_ratio / scales[:, None]) + fitted
    lexicon = build_lexicon(stories, settings, vocabulary, by_story, samples.targets)
    return Student(settings, vocabulary, scales, frequencies, table, lexicon)


def build_lexicon(
    stories: Stories,
    settings: TermSettings,
    vocabulary: Vocabulary,
    by_story: sparse.csr_array,
    targets: Array,
) -> Lexicon:
    """Return the names and category counts of the most frequent terms, for `newscat words`."""
    story_counts = np.bincount(by_story.indices, minlength=len(vocabulary))
    ids, first_entries = np.unique(by_story.indices, return_index=True)
    ids, first_entries = ids[order := np.argsort(first_entries)], first_entries[order]
    rows = np.searchsorted(by_story.indptr, first_entries, side="right") - 1
    term_names = decode_terms(stories, settings, vocabulary.hashes[ids], rows)
    selected = np.argsort(-story_counts[ids] * is_plain_term(term_names), kind="stable")[:COUNTED_TERMS]
    names = np.full(len(vocabulary), "", object)
    names[ids[selected]] = term_names.take(selected).to_pylist()

    counts = (by_story > 0).T.astype(np.float32) @ targets
    totals = counts.sum(axis=0)
    counts *= (names != "")[:, None] & (counts >= MIN_COUNT_SHARE * story_counts[:, None])
    terms, columns = np.nonzero(counts := np.rint(counts))
    table = CsrTable.from_entries(len(vocabulary), terms, columns, counts[terms, columns])
    return Lexicon(pa.array(names, pa.string()), story_counts.astype(np.uint32), table, totals)


def prune_student(language: str, student: Student, biases: Array) -> Model:
    """Return a model of the ENTRY_COUNT weights that matter most."""
    table = student.table.copy()
    # A softmax ignores a constant, and most weights are near the median of their siblings.
    for level in LAYOUT.levels:
        table[:, level] -= np.median(table[:, level], axis=1, keepdims=True)
    # A subcategory's weight matters as often as its term occurs in that branch.
    top_scores = table[:, :TOP_COUNT] * (student.scales[:, None] / TYPICAL_NORM)
    branch_shares = np.exp(top_scores - top_scores.max(axis=1, keepdims=True))
    branch_shares /= branch_shares.sum(axis=1, keepdims=True)
    importance = table**2 * (student.scales**2 * student.frequencies**IMPORTANCE_POWER)[:, None].astype(
        np.float32
    )
    importance[:, TOP_COUNT:] *= SUBCATEGORY_IMPORTANCE * branch_shares[:, LAYOUT.top_index[TOP_COUNT:]]
    threshold = np.partition(importance.ravel(), -ENTRY_COUNT)[-ENTRY_COUNT]
    is_kept = importance > threshold
    ids = np.flatnonzero(is_kept.any(axis=1) | (student.lexicon.counts.row_sizes > 0))
    terms, columns = np.nonzero(is_kept[ids])
    values = table[ids[terms], columns]
    steps = np.full(LAYOUT.size, np.quantile(abs(values), 0.999) / MAX_LEVEL, np.float32)
    weights = Weights.from_float(CsrTable.from_entries(len(ids), terms, columns, values), biases, steps)
    vocabulary, lexicon = Vocabulary(student.vocabulary.hashes[ids]), student.lexicon.take_terms(ids)
    return Model(
        TREE, student.settings, vocabulary, student.scales[ids], weights, lexicon, languages=(language,)
    )
