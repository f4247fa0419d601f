"""Stratified train/test splits that keep duplicate texts together, and a model's predictions on test rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from newscat.evaluation.metrics import LevelMetrics, PairCounts, safe_divide, score_level, truncate_labels
from newscat.model.model import Model
from newscat.model.verdicts import NO_PATH
from newscat.tables.labelled import LabelledTable, Rows
from newscat.tables.labels import Labels
from newscat.types import CategoryPath, path_text


class RowOutcome(NamedTuple):
    labels: Labels
    predicted: Labels
    """Empty for an unplaced row."""
    top_correct: bool
    """Whether the most probable top category is correct, even if the row is unplaced."""


@dataclass(frozen=True, eq=False)
class Predictions:
    """Predictions on labelled rows. Each distinct outcome is stored once; arrays have shape (row_count,)."""

    outcomes: list[RowOutcome]
    outcome_ids: Rows
    rows: Rows
    confidences: NDArray[np.floating]
    bases: NDArray[np.integer]
    """Indices into BASES."""

    @classmethod
    def from_model(cls, model: Model, data: LabelledTable, rows: Rows, threshold: float) -> Predictions:
        verdicts = model.classify(*data.texts(rows), threshold=threshold)
        decisions, label_ids = verdicts.decisions, data.label_ids[rows]
        placed = decisions.paths != NO_PATH
        best = np.where(placed, decisions.paths, decisions.runners_up)
        paths = [*(data.tree.find(path_text(path)) or path for path in model.tree.paths), ()]
        keys = (label_ids * len(paths) + best % len(paths)) * 2 + placed
        if model.multilabel:
            tags = verdicts.to_arrow()["also"]
            keys = keys * len(rows) + pc.index_in(tags, pc.unique(tags)).to_numpy()
        _, first_indices, outcome_ids = np.unique(keys, return_index=True, return_inverse=True)
        ends, outcomes = np.cumsum(decisions.also_counts), []
        for index in first_indices.tolist():
            labels, best_path = data.labellings[label_ids[index]], paths[best[index]]
            predicted: Labels = (best_path,)
            if model.multilabel:
                predicted += tuple(
                    paths[tag]
                    for tag in decisions.also[ends[index] - decisions.also_counts[index] : ends[index]]
                )
            elif len(labels) > 1:
                labels = (_find_closest_label(labels, best_path),)
            outcomes.append(
                RowOutcome(
                    labels, predicted if placed[index] else (), best_path[:1] in truncate_labels(labels, 1)
                )
            )
        return cls(outcomes, outcome_ids, rows, decisions.confidences, decisions.bases)

    @classmethod
    def concatenate(cls, parts: Sequence[Predictions]) -> Predictions:
        outcomes: list[RowOutcome] = []
        arrays = []
        for predictions in parts:
            arrays.append(
                (
                    predictions.outcome_ids + len(outcomes),
                    predictions.rows,
                    predictions.confidences,
                    predictions.bases,
                )
            )
            outcomes += predictions.outcomes
        return cls(outcomes, *map(np.concatenate, zip(*arrays, strict=True)))

    def __getitem__(self, indices: Rows) -> Predictions:
        arrays = self.outcome_ids[indices], self.rows[indices], self.confidences[indices], self.bases[indices]
        return Predictions(self.outcomes, *arrays)

    @cached_property
    def top_correct(self) -> NDArray[np.bool_]:
        return np.array([outcome.top_correct for outcome in self.outcomes], bool)[self.outcome_ids]

    @cached_property
    def pairs(self) -> PairCounts:
        pairs = Counter[tuple[Labels, Labels]]()
        for index, count in enumerate(np.bincount(self.outcome_ids).tolist()):
            if count:
                pairs[self.outcomes[index][:2]] += count
        return pairs

    @cached_property
    def top_level(self) -> LevelMetrics:
        return score_level(self.pairs, 1)

    @cached_property
    def coverage(self) -> float:
        """The share of rows that are placed."""
        return safe_divide(
            sum(count for (_, predicted), count in self.pairs.items() if predicted), len(self.rows)
        )

    @property
    def precision(self) -> float:
        """The share of the predicted top categories that are right."""
        categories = self.top_level.categories.values()
        return safe_divide(
            sum(counts.tp for counts in categories), sum(counts.tp + counts.fp for counts in categories)
        )


def predict_at_thresholds(
    model: Model, data: LabelledTable, rows: Rows, thresholds: Sequence[float]
) -> list[Predictions]:
    """Return the predictions at each of the ascending `thresholds`, of which the first is 0."""
    if model.multilabel:
        return [Predictions.from_model(model, data, rows, threshold) for threshold in thresholds]
    # Above 0, a row has two possible verdicts, by whether its confidence reaches the threshold.
    unthresholded, lowest, highest = (
        Predictions.from_model(model, data, rows, thresholds[index]) for index in (0, 1, -1)
    )
    combined, indices = Predictions.concatenate([lowest, highest]), np.arange(len(rows))
    return [
        unthresholded,
        *(
            combined[indices + len(rows) * (unthresholded.confidences < threshold)]
            for threshold in thresholds[1:]
        ),
    ]


def _find_closest_label(labels: Labels, best_path: CategoryPath) -> CategoryPath:
    """A single-label prediction is correct if it matches any of a row's labels."""
    return max(labels, key=lambda path: (path == best_path, path[:1] == best_path[:1]))


Split = tuple[Rows, Rows]
"""Training rows and test rows."""


def draw_quantiles(data: LabelledTable, rows: Rows, seed: int) -> NDArray[np.floating]:
    """Return each row's random quantile (0 to 1) within its category, shape (len(rows),)."""
    indices, strata, text_indices = _shuffle_strata(data, rows, seed)
    sizes = np.bincount(strata)
    return ((indices - (np.cumsum(sizes) - sizes)[strata] + 0.5) / sizes[strata])[text_indices]


def split_folds(data: LabelledTable, fold_count: int, seed: int) -> list[Split]:
    rows = np.arange(len(data))
    indices, _, text_indices = _shuffle_strata(data, rows, seed)
    ids = indices[text_indices] % fold_count
    return [(rows[ids != fold], rows[ids == fold]) for fold in range(min(fold_count, len(indices)))]


def _shuffle_strata(data: LabelledTable, rows: Rows, seed: int) -> tuple[Rows, Rows, Rows]:
    """Return each distinct text's shuffled rank by category, its category, and each row's text index."""
    _, first_indices, text_indices = np.unique(data.text_ids[rows], return_index=True, return_inverse=True)
    ids = {path: index for index, path in enumerate(data.tree.paths)}
    strata = np.array([ids[labels[0]] for labels in data.labellings])[data.label_ids[rows[first_indices]]]
    order = np.lexsort((np.random.default_rng(seed).random(len(first_indices)), strata))
    return np.argsort(order), strata, text_indices
