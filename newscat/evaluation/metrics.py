"""Classification metrics. They take plain labels, so they apply to any classifier."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from newscat.tables.labels import Labels
from newscat.types import CategoryPath

PairCounts = Mapping[tuple[Labels, Labels], int]
"""Row count by (true labels, predicted labels)."""
CALIBRATION_BINS = 10


def safe_divide(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else 0.0


@dataclass(frozen=True)
class ConfusionCounts:
    """One category's true and false positives and negatives."""

    tp: int
    fp: int
    fn: int
    tn: int

    @property
    def rows(self) -> int:
        return self.tp + self.fn

    @property
    def precision(self) -> float:
        return safe_divide(self.tp, self.tp + self.fp)

    @property
    def recall(self) -> float:
        return safe_divide(self.tp, self.rows)

    @property
    def f1(self) -> float:
        return safe_divide(2 * self.tp, 2 * self.tp + self.fp + self.fn)


@dataclass(frozen=True)
class LevelMetrics:
    """Metrics at one depth of the tree: top categories, or whole paths."""

    rows: int
    correct_count: int
    """A multilabel row is correct if its whole label set is."""
    categories: dict[CategoryPath, ConfusionCounts]

    @property
    def accuracy(self) -> float:
        return safe_divide(self.correct_count, self.rows)

    @property
    def macro_f1(self) -> float:
        """The mean over the categories that some row is labelled with."""
        scores = [counts.f1 for counts in self.categories.values() if counts.rows]
        return safe_divide(sum(scores), len(scores))

    @property
    def micro_f1(self) -> float:
        categories = self.categories.values()
        tp = sum(counts.tp for counts in categories)
        return safe_divide(2 * tp, 2 * tp + sum(counts.fp + counts.fn for counts in categories))


@lru_cache(maxsize=2**16)
def truncate_labels(labels: Labels, depth: int) -> frozenset[CategoryPath]:
    return frozenset(path[:depth] for path in labels if len(path) >= depth)


def score_level(pairs: PairCounts, depth: int) -> LevelMetrics:
    """Score `pairs` at `depth`. Depth 2 skips labels without a subcategory; a top-only answer is wrong."""
    tp, fp, fn = (Counter[CategoryPath]() for _ in range(3))
    rows = correct = 0
    for (labels, predicted), count in pairs.items():
        expected, actual = truncate_labels(labels, depth), truncate_labels(predicted, depth)
        if expected:
            rows += count
            correct += count * (expected == actual)
            for counter, paths in ((tp, expected & actual), (fp, actual - expected), (fn, expected - actual)):
                for path in paths:
                    counter[path] += count
    cells = {path: (tp[path], fp[path], fn[path]) for path in sorted({*tp, *fp, *fn})}
    return LevelMetrics(
        rows, correct, {path: ConfusionCounts(*counts, rows - sum(counts)) for path, counts in cells.items()}
    )


def count_confusions(pairs: PairCounts, depth: int) -> Counter[tuple[CategoryPath, CategoryPath]]:
    """Count rows by (label, prediction); () is no prediction. A missed tag pairs with each wrong one."""
    cells = Counter[tuple[CategoryPath, CategoryPath]]()
    for (labels, predicted), count in pairs.items():
        expected, actual = truncate_labels(labels, depth), truncate_labels(predicted, depth)
        for path in sorted(expected):
            for other in [path] if path in actual else sorted(actual - expected) or [()]:
                cells[path, other] += count
    return cells


def compute_wilson_interval(rate: float, row_count: int) -> tuple[float, float]:
    """Return the 95% Wilson interval of a proportion `rate` that was measured on `row_count` rows."""
    correction = 1.96**2 / row_count
    center, margin = rate + correction / 2, (correction * rate * (1 - rate) + correction**2 / 4) ** 0.5
    return max(0.0, (center - margin) / (1 + correction)), min(1.0, (center + margin) / (1 + correction))


def bin_confidences(confidences: ArrayLike, correct: ArrayLike) -> list[NDArray[np.number]]:
    """Return the row counts, confidence sums and correct counts, each of shape (CALIBRATION_BINS,)."""
    confidences = np.asarray(confidences, np.float64)
    bins = np.minimum((confidences * CALIBRATION_BINS).astype(np.int64), CALIBRATION_BINS - 1)
    return [
        np.bincount(bins, weights, CALIBRATION_BINS) for weights in (None, confidences, np.asarray(correct))
    ]


def compute_calibration_error(confidences: ArrayLike, correct: ArrayLike) -> float:
    """Return the expected calibration error of `confidences` (0 to 1) against `correct` (bool)."""
    rows, confidence_sums, correct_counts = bin_confidences(confidences, correct)
    return safe_divide(float(np.abs(confidence_sums - correct_counts).sum()), int(rows.sum()))


@dataclass(frozen=True)
class Scores:
    accuracy: float
    macro_f1: float
    path_accuracy: float | None
    """None where no row is labelled with a subcategory."""
    calibration_error: float | None


def measure(
    labels: Iterable[CategoryPath | str],
    predicted: Iterable[CategoryPath | str],
    confidences: ArrayLike | None = None,
) -> Scores:
    """Score one label per row: a path, or `top/sub` as text. An empty prediction is a miss."""
    expected, actual = _parse_paths(labels), _parse_paths(predicted)
    pairs: PairCounts = Counter(
        ((label,), (prediction,)) for label, prediction in zip(expected, actual, strict=True)
    )
    tops, subs = score_level(pairs, 1), score_level(pairs, 2)
    correct = [label[:1] == prediction[:1] for label, prediction in zip(expected, actual, strict=True)]
    return Scores(
        tops.accuracy,
        tops.macro_f1,
        subs.accuracy if subs.rows else None,
        None if confidences is None else compute_calibration_error(confidences, correct),
    )


def _parse_paths(labels: Iterable[CategoryPath | str]) -> Sequence[CategoryPath]:
    return [tuple(filter(None, label.split("/"))) if isinstance(label, str) else label for label in labels]
