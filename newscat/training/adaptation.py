"""Fitting an `Adaptation`: L2-regularized logistic regression on the residuals of a model's posterior.

The variances were chosen on training publishers that the base model had not seen.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from newscat.model.adaptation import (
    HASH_COUNT,
    NO_FEED,
    PROBABILITY_FLOOR,
    Adaptation,
    Features,
    IdfTable,
    Observations,
    build_feed_features,
)
from newscat.model.weights import Layout
from newscat.training.feed_offsets import compute_offset, find_feed_category
from newscat.training.solvers.lbfgs import FeatureGroup, Objective, fit_heads
from newscat.utils.jit import Array

_TERM_VARIANCE, _FEED_VARIANCE, _FEED_CATEGORY_VARIANCE = 8.0, 3.0, 14.0
_FULL_FEED_LABELS = 8
"""With fewer labels, a feed's variances are proportionally smaller, so that one label moves little."""
_MIN_BROAD_INFORMATION = 0.7
_PLAUSIBLE_PROBABILITY, _MIN_INFLUENCE = 0.25, 0.2
_MIN_WEIGHT = 0.03
_MAX_FEED_STORY_WEIGHT = 50
"""The total weight of one labelled feed's stories, in people's labels."""
_MAX_FEED_ANCHORS, _MAX_TERM_ANCHORS = 50, 1000
_MIN_ANCHOR_PROBABILITY = 0.7
_ANCHOR_WEIGHT = 0.8
_USUAL_ERROR_RATE = 0.6
"""Of review's questions. Labels that contradict the model more often were chosen for being its errors."""


class _Samples(NamedTuple):
    rows: Array
    targets: Array
    """[sample, category], as in `Objective`."""
    weights: Array
    uses_feed: Array
    scores: Array
    """[sample, category]: the model's."""


@dataclass(frozen=True, eq=False)
class AdaptationTrainer:
    """Fits adaptations to subsets of one archive's labels."""

    stories: Observations
    """The labelled stories, then a sample of the others."""
    targets: Array
    """[labelled story, category]: 1 for the label and for its top category."""
    layout: Layout
    multilabel: bool
    feed_labels: Mapping[int, int] = field(default_factory=dict)
    """The column of each labelled feed's category, by feed id."""
    term_variance: float = _TERM_VARIANCE

    @cached_property
    def idf(self) -> IdfTable:
        return IdfTable.from_terms(self.stories.terms)

    @cached_property
    def unlabelled_rows(self) -> Array:
        return np.arange(len(self.targets), len(self.stories.feed_ids))

    @cached_property
    def label_columns(self) -> Array:
        """[labelled story]: the column of the whole path."""
        columns: Array = self.layout.size - 1 - self.targets[:, ::-1].argmax(axis=1)
        return columns

    @cached_property
    def is_correction(self) -> Array:
        """[labelled story]: the label contradicts the model's top category."""
        tops, targets = (
            array[: len(self.targets), self.layout.tops] for array in (self.stories.posterior, self.targets)
        )
        contradicts: Array = (
            ((tops >= 0.5) != targets).any(axis=1)
            if self.multilabel
            else tops.argmax(axis=1) != targets.argmax(axis=1)
        )
        return contradicts

    @cached_property
    def broad_feed_ids(self) -> list[int]:
        """The feeds with labels whose stories the model tells apart, by mutual information in nats."""
        broad_ids = []
        for feed_id in np.unique(self.stories.feed_ids[: len(self.targets)]).tolist():
            tops = self.stories.prior_free[self.stories.feed_ids == feed_id, self.layout.tops]
            information = special.entr(tops.mean(axis=0)).sum() - special.entr(tops).sum(axis=1).mean()
            if information >= _MIN_BROAD_INFORMATION:
                broad_ids.append(feed_id)
        return broad_ids

    def get_feed_rows(self, feed_id: int) -> Array:
        """Return the rows of the feed's unlabelled stories."""
        rows: Array = self.unlabelled_rows[self.stories.feed_ids[self.unlabelled_rows] == feed_id]
        return rows

    def find_offsets(self, label_rows: Array) -> dict[int, Array]:
        """Return by feed id the log odds [category] of each feed that moves as a whole."""
        stories, layout, offsets = self.stories, self.layout, {}
        for feed_id in {*stories.feed_ids[label_rows].tolist(), *self.feed_labels} - {NO_FEED}:
            others, rows = self.get_feed_rows(feed_id), label_rows[stories.feed_ids[label_rows] == feed_id]
            if (column := self.feed_labels.get(feed_id)) is not None:
                columns = [layout.top_index[column], column]
            else:
                columns = find_feed_category(
                    stories.take_rows(rows), self.label_columns[rows], stories.take_rows(others), layout
                )
            if columns and len(others):
                offsets[feed_id] = np.zeros(layout.size, np.float32)
                for column in columns:
                    offsets[feed_id][column] = compute_offset(stories.posterior[[*others, *rows], column])
        return offsets

    def fit_adaptation(self, label_rows: Array, *, uses_feed_stories: bool = True) -> Adaptation:
        """Fit the labels in `label_rows`. With `uses_feed_stories`, labelled feeds also teach their terms."""
        offsets = self.find_offsets(label_rows)
        parts = [self._select_labels(label_rows, offsets), *self._select_feed_anchors(label_rows, offsets)]
        if uses_feed_stories and self.feed_labels:
            parts += self._select_feed_stories()
        samples = _Samples._make(map(np.concatenate, zip(*parts, strict=True)))
        blocks = [(np.array([feed_id * HASH_COUNT]), values[None]) for feed_id, values in offsets.items()]
        if len(samples.rows):
            blocks += self._fit_weights(samples, label_rows)
        blocks.append((np.zeros(0, np.int64), np.zeros((0, self.layout.size))))
        entries = sparse.vstack([sparse.coo_array(table) for _, table in blocks], "coo")
        is_kept = np.abs(entries.data) >= _MIN_WEIGHT
        keys, rows = np.unique(
            np.hstack([keys for keys, _ in blocks])[entries.row[is_kept]], return_inverse=True
        )
        weights = entries.data[is_kept].astype(np.float32), (rows, entries.col[is_kept])
        return Adaptation(self.idf, keys, sparse.csr_array(weights, (len(keys), self.layout.size)))

    def _compute_scores(self, probabilities: Array) -> Array:
        scores: Array = (
            special.logit(probabilities.clip(PROBABILITY_FLOOR, 1 - PROBABILITY_FLOOR))
            if self.multilabel
            else np.log(probabilities + PROBABILITY_FLOOR)
        )
        return scores

    def _select_labels(self, rows: Array, offsets: Mapping[int, Array]) -> _Samples:
        scores = self._compute_scores(self.stories.posterior[rows])
        for feed_id, offset in offsets.items():
            scores[self.stories.feed_ids[rows] == feed_id] += offset
        return _Samples(rows, self.targets[rows], np.ones(len(rows)), np.ones(len(rows), bool), scores)

    def _select_anchors(self, rows: Array, total_weight: float, *, uses_feed: bool) -> _Samples:
        """Samples whose target is the model's own confident prediction, which limits drift."""
        layout, weight = self.layout, total_weight / max(len(rows), 1)
        if not self.multilabel:
            rows = rows[self.stories.posterior[rows, layout.tops].max(axis=1) >= _MIN_ANCHOR_PROBABILITY]
        targets = self.stories.posterior[rows]
        scores = self._compute_scores(targets)
        targets[:, layout.top_count :] *= targets[:, layout.top_index[layout.top_count :]]
        return _Samples(rows, targets, np.full(len(rows), weight), np.full(len(rows), uses_feed), scores)

    def _select_feed_anchors(self, label_rows: Array, offsets: Mapping[int, Array]) -> list[_Samples]:
        """Stand-ins for the right verdicts that nobody confirms, where the labels are mostly corrections."""
        corrected = label_rows[self.is_correction[label_rows]]
        excess = (len(corrected) / max(len(label_rows), 1) - _USUAL_ERROR_RATE) / (1 - _USUAL_ERROR_RATE)
        feed_ids, counts = np.unique(self.stories.feed_ids[corrected], return_counts=True)
        return [
            self._select_anchors(
                self.get_feed_rows(feed_id)[: _MAX_TERM_ANCHORS if feed_id == NO_FEED else _MAX_FEED_ANCHORS],
                _ANCHOR_WEIGHT * excess * count,
                uses_feed=True,
            )
            for feed_id, count in zip(feed_ids.tolist(), counts.tolist(), strict=True)
            if excess > 0 and feed_id not in offsets
        ]

    def _select_feed_stories(self) -> list[_Samples]:
        """The labelled feeds' stories, and anchors that keep their categories from absorbing the rest."""
        parts = []
        for feed_id, column in self.feed_labels.items():
            rows = self.get_feed_rows(feed_id)
            targets = np.zeros((len(rows), self.layout.size), np.float32)
            targets[:, [self.layout.top_index[column], column]] = 1
            weights = np.full(len(rows), min(1, _MAX_FEED_STORY_WEIGHT / max(len(rows), 1)))
            scores = self._compute_scores(self.stories.prior_free[rows])
            parts.append(_Samples(rows, targets, weights, np.zeros(len(rows), bool), scores))
        is_free = ~np.isin(self.stories.feed_ids[self.unlabelled_rows], list(self.feed_labels))
        rows = self.unlabelled_rows[is_free][::2][:_MAX_TERM_ANCHORS]
        total_weight = min(len(rows), 4 * sum(part.weights.sum() for part in parts))
        return [*parts, self._select_anchors(rows, total_weight, uses_feed=False)]

    def _compute_feed_influence(self, label_rows: Array) -> Array:
        """A label that the model finds implausible says little about the rest of a broad feed."""
        tops = self.layout.top_index[self.label_columns[label_rows]]
        plausibility = np.minimum(self.stories.posterior[label_rows, tops] / _PLAUSIBLE_PROBABILITY, 1)
        is_broad = np.isin(self.stories.feed_ids[label_rows], self.broad_feed_ids)
        return np.where(is_broad, np.maximum(plausibility, _MIN_INFLUENCE), 1)

    def _fit_weights(self, samples: _Samples, label_rows: Array) -> list[tuple[Array, sparse.csr_array]]:
        """Return blocks of feature keys with their weights [key, category]."""
        layout, stories, size = self.layout, self.stories.take_rows(samples.rows), len(samples.rows)
        stories = stories._replace(feed_ids=np.where(samples.uses_feed, stories.feed_ids, NO_FEED))
        terms = self.idf.build_features(stories.terms)
        term_keys = np.unique(terms.keys)
        term_group = FeatureGroup(terms.to_matrix(size, term_keys), self.term_variance)
        label_keys = stories.feed_ids[: len(label_rows)] * HASH_COUNT

        top_features = build_feed_features(stories, layout)
        influence = np.ones(size)
        influence[: len(label_rows)] = self._compute_feed_influence(label_rows)
        top_features = top_features._replace(values=top_features.values * influence[top_features.rows])
        top_keys = np.unique(top_features.keys)
        top_variances = np.where(top_keys % HASH_COUNT, _FEED_CATEGORY_VARIANCE, _FEED_VARIANCE)
        top_variances *= _compute_shrinkage(top_keys - top_keys % HASH_COUNT, label_keys)

        # Within a branch the feed has one weight for each subcategory, shrunk by that branch's own labels.
        rows = np.flatnonzero(label_keys)
        branch_keys = label_keys[rows] + layout.top_index[self.label_columns[label_rows[rows]]]
        sub_keys = np.unique(branch_keys)
        sub_variances = _FEED_VARIANCE * _compute_shrinkage(sub_keys, branch_keys)
        sub_features = Features(rows, branch_keys, np.ones(len(rows)))

        weights = np.repeat(samples.weights[:, None], len(layout.levels), axis=1)
        objective = Objective(samples.targets, weights, samples.scores.astype(np.float32))
        is_top = np.arange(layout.size) < layout.top_count
        # Anchors alone leave a branch as it is.
        is_labelled = (samples.targets == 1).any(axis=0) & ~is_top
        in_labelled_branch = np.isin(layout.top_index, layout.top_index[is_labelled]) & ~is_top
        blocks = []
        for is_fitted, features, keys, variances, stored_keys in (
            (is_top, top_features, top_keys, top_variances, top_keys),
            (in_labelled_branch, sub_features, sub_keys, sub_variances, sub_keys - sub_keys % HASH_COUNT),
        ):
            scales = sparse.diags_array(np.sqrt(variances), shape=(len(keys), len(keys)))
            groups = [term_group, FeatureGroup(features.to_matrix(size, keys) @ scales, 1.0)]
            solution = fit_heads(
                groups, objective, layout, is_fitted, self.multilabel, intercept_variance=1e-6
            )
            blocks += [(term_keys, solution.tables[0]), (stored_keys, scales @ solution.tables[1])]
        return blocks


def _compute_shrinkage(keys: Array, label_keys: Array) -> Array:
    """Return a factor from 0 to 1 for each of `keys`, by how often it occurs in `label_keys`."""
    ordered = np.sort(label_keys)
    counts = np.searchsorted(ordered, keys, "right") - np.searchsorted(ordered, keys, "left")
    factors: Array = np.minimum(counts / _FULL_FEED_LABELS, 1)
    return factors
