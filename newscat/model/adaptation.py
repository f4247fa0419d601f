"""What an archive has learned from labels: a sparse linear correction to a model's log odds.

Its features are a story's terms, its feed, and its feed crossed with the predicted categories. It reads
only the model's probabilities, so it suits any model and any language.
"""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from newscat.model.decision import AdaptedPosterior, PredictionBatch
from newscat.model.feed_prior import apply_log_odds
from newscat.model.verdicts import Verdicts
from newscat.model.weights import Layout
from newscat.text.stories import Stories
from newscat.text.terms import extract_terms
from newscat.text.tokenizer import TermSettings
from newscat.utils.jit import Array

PROBABILITY_FLOOR = 1e-3
"""Labels raise a category from at least this probability, so that they can reach an untrained one."""
NO_FEED = 0
HASH_COUNT = 2**32
"""A feature's key is a term's hash, or `feed_id * HASH_COUNT` plus 0 or 1 + a category's column."""
_TERM_SETTINGS = TermSettings(ngrams=1, stem=5, max_words=100)
_MIN_FEATURE_PROBABILITY = 0.05
_MIN_LOG_ODDS = 0.1
"""A smaller correction is dropped, which leaves unrelated stories' verdicts exactly as they are."""
_MAX_LOG_ODDS = 30.0
_MIN_SUPPORT_LOG_ODDS = 2.0


class Observations(NamedTuple):
    """All that an adaptation reads of some stories. Probabilities are P(top) or P(sub | top)."""

    posterior: Array
    """[story, category], under the feed's prior; uniform for a language that the model lacks."""
    prior_free: Array
    """[story, category], likewise without the prior."""
    feed_ids: Array
    terms: sparse.csr_array
    """[story, term hash]"""

    @classmethod
    def from_batch(
        cls, batch: PredictionBatch, feed_statistics: Array | None, feed_ids: Sequence[int | None]
    ) -> Observations:
        """`feed_statistics` are as in `PredictionBatch.classify`."""
        layout, prior_free = batch.model.layout, batch.probabilities.copy()
        if len(rows := batch.other_language_rows):
            for level in layout.levels:
                prior_free[level, rows] = 1 / max(level.stop - level.start, 2)
        prior = batch.compute_prior(feed_statistics)
        posterior = prior_free if prior is None else apply_log_odds(prior_free, prior, layout)
        ids = np.array([feed_id or NO_FEED for feed_id in feed_ids], np.int64)
        return cls(posterior.T, prior_free.T, ids, extract_term_matrix(batch.stories))

    @classmethod
    def from_probabilities(cls, probabilities: Array, stories: Stories) -> Observations:
        """Observe `stories` without their feeds, with `probabilities` [story, category]."""
        return cls(
            probabilities, probabilities, np.zeros(len(stories), np.int64), extract_term_matrix(stories)
        )

    @classmethod
    def concatenate_parts(cls, parts: Sequence[Observations]) -> Observations:
        posterior, prior_free, feed_ids, terms = zip(*parts, strict=True)
        return cls(
            np.vstack(posterior), np.vstack(prior_free), np.hstack(feed_ids), sparse.vstack(terms, "csr")
        )

    def take_rows(self, rows: Array) -> Observations:
        return Observations._make(field[rows] for field in self)


class Features(NamedTuple):
    """A sparse matrix [story, feature key] in coordinate form."""

    rows: Array
    keys: Array
    values: Array

    def to_matrix(self, story_count: int, keys: Array) -> sparse.csr_array:
        """Return the matrix [story, index in the sorted `keys`], without the other features."""
        columns, is_known = _find_keys(keys, self.keys)
        entries = self.values[is_known].astype(np.float32), (self.rows[is_known], columns[is_known])
        return sparse.csr_array(entries, (story_count, len(keys)))


class IdfTable(NamedTuple):
    hashes: Array
    """Sorted."""
    values: Array
    """One for each of `hashes`, and last that of every other term."""

    @classmethod
    def from_terms(cls, terms: sparse.csr_array) -> IdfTable:
        hashes, counts = np.unique(terms.indices, return_counts=True)
        # Without the usual added 1, a word that most stories have makes no two of them similar.
        values = np.log((terms.shape[0] + 2) / (1 + np.append(counts[counts > 1], 1)))
        return cls(hashes[counts > 1], values.astype(np.float32))

    def build_features(self, terms: sparse.csr_array) -> Features:
        """Return the stories' TF-IDF vectors, of unit length."""
        indices, is_known = _find_keys(self.hashes, terms.indices)
        values = self.values[np.where(is_known, indices, -1)]
        rows = np.repeat(np.arange(terms.shape[0]), np.diff(terms.indptr))
        return Features(rows, terms.indices, values / np.sqrt(np.bincount(rows, values**2))[rows])


def extract_term_matrix(stories: Stories) -> sparse.csr_array:
    """Return [story, term hash] for the words and word stems that open each of `stories`."""
    terms = extract_terms(stories, _TERM_SETTINGS)
    entries = np.ones(len(terms.hashes), np.int8), terms.hashes.astype(np.int64), terms.offsets
    return sparse.csr_array(entries, (len(stories), HASH_COUNT))


def build_feed_features(stories: Observations, layout: Layout) -> Features:
    """Return for each story with a feed a constant, and its prior-free P(leaf path) at unit length."""
    leaves, parents = stories.prior_free.copy(), layout.top_index[layout.top_count :]
    leaves[:, layout.top_count :] *= leaves[:, parents]
    leaves[:, list(layout.branches)] = 0
    norms = np.linalg.norm(leaves, axis=1, keepdims=True)
    values = np.hstack([np.ones_like(norms), leaves / np.maximum(norms, 1e-9)])
    rows, columns = np.nonzero((values >= _MIN_FEATURE_PROBABILITY) & (stories.feed_ids != NO_FEED)[:, None])
    return Features(rows, stories.feed_ids[rows] * HASH_COUNT + columns, values[rows, columns])


@dataclass(frozen=True, eq=False)
class Adaptation:
    idf: IdfTable
    keys: Array
    """The sorted feature keys."""
    weights: sparse.csr_array
    """[feature, category]"""

    @classmethod
    def from_bytes(cls, content: bytes) -> Adaptation:
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            weights = sparse.csr_array(
                (arrays["weights"], arrays["columns"], arrays["starts"]), tuple(arrays["shape"])
            )
            weights.check_format()
            return cls(IdfTable(arrays["hashes"], arrays["idf"]), arrays["keys"], weights)

    def to_bytes(self) -> bytes:
        buffer, weights = io.BytesIO(), self.weights
        np.savez(
            buffer,
            hashes=self.idf.hashes,
            idf=self.idf.values,
            keys=self.keys,
            weights=weights.data,
            columns=weights.indices,
            starts=weights.indptr,
            shape=weights.shape,
        )
        return buffer.getvalue()

    def compute_parts(self, stories: Observations, layout: Layout) -> tuple[Array, Array]:
        """Return the log odds [story, category] that are due to the terms, and those due to the feed."""
        by_terms, by_feed = (
            (features.to_matrix(len(stories.feed_ids), self.keys) @ self.weights).toarray()
            for features in (self.idf.build_features(stories.terms), build_feed_features(stories, layout))
        )
        return by_terms, by_feed

    def compute_log_odds(self, stories: Observations, layout: Layout) -> Array:
        """Return the correction [story, category] to the log odds."""
        log_odds: Array = np.add(*self.compute_parts(stories, layout)).clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS)
        log_odds[np.abs(log_odds) < _MIN_LOG_ODDS] = 0
        return log_odds

    def compute_probabilities(self, stories: Observations, layout: Layout, multilabel: bool) -> Array:
        """Return the adapted posterior [story, category]."""
        return _apply_correction(
            stories.posterior, self.compute_log_odds(stories, layout), layout, multilabel
        )

    def classify_batch(
        self,
        batch: PredictionBatch,
        threshold: float,
        feed_statistics: Array | None,
        feed_ids: Sequence[int | None],
    ) -> Verdicts:
        """Return the verdicts of `batch.classify`, with the adaptation applied."""
        model, stories = batch.model, Observations.from_batch(batch, feed_statistics, feed_ids)
        layout, rows = model.layout, np.arange(len(feed_ids))
        log_odds = self.compute_log_odds(stories, layout)
        probabilities = _apply_correction(stories.posterior, log_odds, layout, model.multilabel)
        tops = probabilities[:, layout.tops].argmax(axis=1)
        is_supported = log_odds[rows, tops] >= _MIN_SUPPORT_LOG_ODDS
        foreign_rows = [row for row in batch.other_language_rows if not is_supported[row]]
        probabilities[foreign_rows] = batch.probabilities.T[foreign_rows]
        adapted = AdaptedPosterior(np.ascontiguousarray(probabilities.T), is_supported)
        verdicts = batch.classify(threshold, feed_statistics, adapted)
        # The decision rule selects no subcategory of a branch that the model was not trained on.
        paths = verdicts.decisions.paths
        for top in layout.branches.keys() - model.trained_branches.keys():
            best = layout.branches[top].start + log_odds[:, layout.branches[top]].argmax(axis=1)
            np.copyto(paths, best, where=(paths == top) & (log_odds[rows, best] >= _MIN_SUPPORT_LOG_ODDS / 2))
        return verdicts


def _apply_correction(probabilities: Array, log_odds: Array, layout: Layout, multilabel: bool) -> Array:
    """All arrays are [story, category]. A story without a correction keeps its exact probabilities."""
    factors = np.exp(log_odds)
    adapted = probabilities * factors + PROBABILITY_FLOOR * np.maximum(factors - 1, 0)
    if multilabel:
        adapted /= adapted + np.maximum(1 - probabilities, PROBABILITY_FLOOR * (log_odds < 0))
    else:
        for level in layout.levels:
            adapted[:, level] /= adapted[:, level].sum(axis=1, keepdims=True)
    return np.where(log_odds.any(axis=1, keepdims=True), adapted, probabilities)


def _find_keys(sorted_keys: Array, keys: Array) -> tuple[Array, Array]:
    """Return the index of each of `keys` in `sorted_keys`, and whether it is there."""
    indices = np.searchsorted(sorted_keys, keys)
    return indices, np.append(sorted_keys, -1)[indices] == keys
