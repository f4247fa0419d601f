"""The metrics, warnings and per-row results of an evaluation."""

import math
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np

from newscat.evaluation.metrics import (
    LevelMetrics,
    compute_calibration_error,
    compute_wilson_interval,
    count_confusions,
    score_level,
    truncate_labels,
)
from newscat.evaluation.predictions import Predictions
from newscat.exceptions import did_you_mean
from newscat.model.model import Model
from newscat.tables.labelled import LabelledTable, Rows
from newscat.tables.labels import format_labels
from newscat.tables.stories import MAX_REPORTED_SKIPS, StorySource
from newscat.types import BASES, CategoryPath, path_text
from newscat.utils import format_list, pluralize

ROW_FIELDS = ("row", "given", "predicted", "right", "confidence", "basis", "text")
_BATCH_SIZE = 2000
_WEAK_F1_GAP = 0.2
_MIN_USEFUL_GAIN = 0.01


@dataclass(frozen=True)
class ThresholdPoint:
    threshold: float
    coverage: float
    precision: float | None
    """None where no row is placed."""

    @classmethod
    def from_predictions(cls, threshold: float, predictions: Predictions) -> ThresholdPoint:
        return cls(
            float(threshold), predictions.coverage, predictions.precision if predictions.coverage else None
        )


@dataclass(frozen=True)
class CurvePoint:
    training_rows: int
    score: float
    """Accuracy, or for tags micro-F1."""
    macro_f1: float

    @classmethod
    def from_predictions(cls, training_rows: int, predictions: Predictions, multilabel: bool) -> CurvePoint:
        return cls(
            training_rows,
            predictions.top_level.micro_f1 if multilabel else predictions.top_level.accuracy,
            predictions.top_level.macro_f1,
        )


def format_prediction(path: CategoryPath, depth: int) -> str:
    return path_text(path) or ("(unplaced)" if depth == 1 else "(no subcategory)")


@dataclass(frozen=True, eq=False, repr=False)
class EvaluationMetrics:
    data: LabelledTable
    predictions: Predictions
    method: str
    """Which rows were measured, as a phrase that follows "measured"."""
    threshold: float
    model: Model
    """The measured model; with folds, the last one."""
    thresholds: tuple[ThresholdPoint, ...] = ()
    learning_curve: tuple[CurvePoint, ...] = ()
    model_name: str | None = None
    translate_message: Callable[[str], str] = str
    """Rewrites the backticked parameter names in warnings and notes, for a front end."""
    test_source: StorySource | None = None
    """Where the measured rows come from, if not from `data.source`."""

    def __repr__(self) -> str:
        return f"<{self.format_summary()}>"

    @cached_property
    def levels(self) -> dict[int, LevelMetrics]:
        """By depth: 1 for top categories, and 2 for whole paths where both labels and model have them."""
        paths = score_level(self.predictions.pairs, 2)
        two_levels = paths.rows and len(self.model.tree.paths) > len(self.model.tree.tops)
        return {1: self.predictions.top_level} | ({2: paths} if two_levels else {})

    @property
    def accuracy(self) -> float:
        return self.levels[1].accuracy

    @property
    def macro_f1(self) -> float:
        return self.levels[1].macro_f1

    @property
    def micro_f1(self) -> float:
        return self.levels[1].micro_f1

    @property
    def path_accuracy(self) -> float | None:
        return self.levels[2].accuracy if 2 in self.levels else None

    @cached_property
    def calibration_error(self) -> float | None:
        return (
            compute_calibration_error(self.predictions.confidences, self.predictions.top_correct)
            if self.model.trained
            else None
        )

    def format_summary(self) -> str:
        low, high = compute_wilson_interval(self.accuracy, len(self.predictions.rows))
        result = f"{self.accuracy:.1%} right (likely {low:.0%} to {high:.0%})"
        if self.model.multilabel:
            result = f"micro-F1 {self.micro_f1:.1%}, every tag right in {self.accuracy:.1%}"
        paths = "" if self.path_accuracy is None else f", whole path {self.path_accuracy:.1%}"
        unplaced = 1 - self.predictions.coverage
        missed = f"; {unplaced:.1%} are unplaced and count as misses" if unplaced else ""
        return f"Measured {self.method}: {result}{paths}{missed}."

    @cached_property
    def gain_per_doubling(self) -> float | None:
        """Between the learning curve's last two points."""
        if len(self.learning_curve) < 2:
            return None
        previous, last = self.learning_curve[-2:]
        doublings = math.log2(last.training_rows / previous.training_rows)
        return (last.score - previous.score) / doublings if doublings else None

    @property
    def advice(self) -> str | None:
        """Whether more labels would help."""
        if (gain := self.gain_per_doubling) is None:
            return None
        last = f"the last doubling of the training rows changed the score by {100 * gain:+.1f} points"
        if gain >= _MIN_USEFUL_GAIN and self.learning_curve[-1].score < 1 - _MIN_USEFUL_GAIN:
            return f"More labels would probably help: {last}."
        return f"More labels of the same kind would probably help little: {last}. Try `newscat audit`."

    @cached_property
    def warnings(self) -> list[str]:
        data, warnings = self.data, []
        labels = sorted({path for paths, _ in self.predictions.pairs for path in paths})
        if unknown := [path_text(path) for path in labels if not self._has_category(path)]:
            hint = did_you_mean(unknown[0], map(path_text, self.model.tree.paths))
            warnings.append(
                f"The model does not have {format_list(unknown)}, so those rows count as misses.{hint}"
            )
        for depth, results in self.levels.items():
            scores = {
                path: counts.f1
                for path, counts in results.categories.items()
                if counts.rows >= 3 and self._has_category(path)
            }
            total, other_count = sum(scores.values()), max(1, len(scores) - 1)
            if weak := [
                f"{path_text(path)} (F1 {score:.0%})"
                for path, score in sorted(scores.items(), key=lambda item: item[1])
                if score < (total - score) / other_count - _WEAK_F1_GAP
            ]:
                warnings.append(
                    f"Some {'categories' if depth == 1 else 'subcategories'} do far worse than the others: "
                    f"{format_list(weak)}. Add examples, or merge each with the one it is confused with."
                )
        if self._leaked_row_count:
            warnings.append(
                f"{self._leaked_row_count:,} test rows have the text of a training row, which flatters "
                "the result. Delete one copy of each."
            )
        if self.model.about.get("stories") == len(self.predictions.rows) == len(data):
            warnings.append(
                f"The model was trained on {len(data):,} rows too. If these are the same rows, the result is "
                "far too good: leave out `model` to measure on rows that a model has not seen."
            )
        if len(data.skipped):
            locations = format_list(data.skipped_places(MAX_REPORTED_SKIPS), total=len(data.skipped))
            rows = pluralize(len(data.skipped), "row")
            warnings.append(f"Skipped {rows} with no text or no label: {locations}.")
        return list(map(self.translate_message, warnings))

    @cached_property
    def _leaked_row_count(self) -> int:
        held_out = self.data.held_out
        if not np.array_equal(np.flatnonzero(held_out), self.predictions.rows) or held_out.all():
            return 0
        return int(np.isin(self.data.text_ids[held_out], self.data.text_ids[~held_out]).sum())

    def _has_category(self, path: CategoryPath) -> bool:
        return self.model.tree.find(path_text(path[: len(self.levels)])) is not None

    @cached_property
    def _formatted_outcomes(self) -> list[tuple[str, str, bool]]:
        """Per outcome: labels, prediction, and whether they agree at every depth that both have."""
        return [
            (
                format_labels(labels),
                format_labels(predicted),
                all(
                    truncate_labels(labels, depth) in (frozenset(), truncate_labels(predicted, depth))
                    for depth in self.levels
                ),
            )
            for labels, predicted, _ in self.predictions.outcomes
        ]

    def find_mistakes(self) -> Rows:
        """Return the indices into `predictions` of the wrongly placed rows, most confident first."""
        wrong = np.array(
            [bool(predicted) and not correct for _, predicted, correct in self._formatted_outcomes]
        )
        indices = np.flatnonzero(wrong[self.predictions.outcome_ids])
        return indices[np.argsort(-self.predictions.confidences[indices], kind="stable")]

    def iterate_rows(self, order: Rows | None = None) -> Iterator[tuple[object, ...]]:
        """Yield the ROW_FIELDS of each row, in file order or at the `predictions` indices in `order`."""
        order = np.argsort(self.predictions.rows) if order is None else order
        for start in range(0, len(order), _BATCH_SIZE):
            batch = self.predictions[order[start : start + _BATCH_SIZE]]
            numbers = (array.tolist() for array in (batch.outcome_ids, batch.confidences, batch.bases))
            for location, text, outcome, confidence, basis in zip(
                self.data.places(batch.rows), self.data.get_excerpts(batch.rows), *numbers, strict=True
            ):
                yield location, *self._formatted_outcomes[outcome], round(confidence, 4), BASES[basis], text

    def as_dict(self) -> dict[str, object]:
        metric_names = ("accuracy", "macro_f1", "micro_f1", "path_accuracy", "calibration_error")
        return {
            "model": self.model_name,
            "measured": self.method,
            "threshold": self.threshold,
            "tags": self.model.multilabel,
            "rows": len(self.predictions.rows),
            "skipped": len(self.data.skipped),
            **{name: getattr(self, name) for name in metric_names},
            "coverage": self.predictions.coverage,
            "precision": self.predictions.precision,
            "warnings": self.warnings,
            "advice": self.advice,
            "levels": {("top", "path")[depth - 1]: self._build_level_dict(depth) for depth in self.levels},
            "thresholds": list(map(asdict, self.thresholds)),
            "learning_curve": list(map(asdict, self.learning_curve)),
            "predictions": [dict(zip(ROW_FIELDS, row, strict=True)) for row in self.iterate_rows()],
        }

    def _build_level_dict(self, depth: int) -> dict[str, object]:
        results = self.levels[depth]
        matrix: dict[str, dict[str, int]] = {}
        for (labels, predicted), count in sorted(count_confusions(self.predictions.pairs, depth).items()):
            matrix.setdefault(path_text(labels), {})[format_prediction(predicted, depth)] = count
        names = ("rows", "precision", "recall", "f1", "tp", "fp", "fn", "tn")
        return {
            **{name: getattr(results, name) for name in ("rows", "accuracy", "macro_f1", "micro_f1")},
            "categories": {
                path_text(path): {name: getattr(counts, name) for name in names}
                for path, counts in results.categories.items()
            },
            "confusion": matrix,
        }
