"""The tables and plots of an evaluation report."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from newscat.evaluation.metrics import CALIBRATION_BINS, ConfusionCounts, bin_confidences, count_confusions
from newscat.evaluation.report import Document, Percentage, Plot, Report, Table
from newscat.evaluation.results import ROW_FIELDS, EvaluationMetrics, format_prediction
from newscat.frames import NativeFrame
from newscat.frames.adapter import open_frame
from newscat.frames.roles import find_unused_name
from newscat.types import path_text

_THRESHOLDS_NOTE = "The share of rows that each `threshold` places, and how many of those are right."
_MAX_TERMINAL_MATRIX_SIZE, _MAX_MATRIX_SIZE = 10, 150


class Evaluation(EvaluationMetrics, Report):
    """The result of `newscat.evaluate`: its metrics, and their report."""

    def to_frame(self) -> NativeFrame:
        """Return the measured rows with `given`, `predicted`, `right`, `confidence` and `basis`.

        A frame comes back as its own type, with its columns and index. A file gives an Arrow table.
        """
        columns = dict(zip(ROW_FIELDS, map(list, zip(*self.iterate_rows(), strict=True)), strict=True))
        if (frame := (self.test_source or self.data.source).frame) is None:
            return pa.table(columns)
        row_numbers = self.data.table["row"].take(np.sort(self.predictions.rows)).to_numpy()
        added = {find_unused_name(name, frame.names): columns[name] for name in ROW_FIELDS[1:-1]}
        return open_frame(frame.take_rows(row_numbers - 1)).with_columns(added)

    def build_document(self) -> Document:
        multilabel = self.model.multilabel
        figures = {
            "every tag right" if multilabel else "accuracy": self.accuracy,
            "micro-F1": self.micro_f1 if multilabel else None,
            "macro-F1": self.macro_f1,
            "whole-path accuracy": self.path_accuracy,
            "calibration error": self.calibration_error,
            "placed": self.predictions.coverage,
            "right among those placed": self.predictions.precision,
        }
        tables = [table for depth in self.levels for table in _build_level_tables(self, depth)]
        tables += [
            _build_threshold_table(self),
            _build_calibration_table(self),
            _build_curve_table(self),
            *_build_row_tables(self),
        ]
        return Document(
            "Evaluation",
            f"{self.data.subject}{f' Model: {self.model_name}.' if self.model_name else ''}",
            f"Measured {self.method}, at threshold {self.threshold:g}. An unplaced row counts as a miss.",
            {name: Percentage(figure) for name, figure in figures.items() if figure is not None},
            self.warnings,
            [table for table in tables if table.row_count],
        )


def _build_level_tables(result: Evaluation, depth: int) -> Iterator[Table]:
    results, cells = result.levels[depth], count_confusions(result.predictions.pairs, depth)
    title, prefix = ("Categories", "Category") if depth == 1 else ("Subcategories", "Subcategory")
    yield Table(
        title,
        ("category", "rows", "precision", "recall", "F1", "TP", "FP", "FN", "TN"),
        [
            (path_text(path), counts.rows, *_get_rates(counts), counts.tp, counts.fp, counts.fn, counts.tn)
            for path, counts in results.categories.items()
        ],
        note="" if depth == 1 else f"On the {results.rows:,} rows that are labelled with a subcategory.",
    )
    labels = [path for path, counts in results.categories.items() if counts.rows]
    answers = [*results.categories, *([()] if any(not answer for _, answer in cells) else [])]
    small = len(results.categories) <= _MAX_TERMINAL_MATRIX_SIZE
    if len(answers) <= _MAX_MATRIX_SIZE:
        yield Table(
            f"{prefix} confusion",
            ["given", *(format_prediction(answer, depth) for answer in answers)],
            [[path_text(path), *(cells[path, answer] for answer in answers)] for path in labels],
            note="Each row is a given label, and each column what was predicted.",
            terminal_rows=_MAX_TERMINAL_MATRIX_SIZE * small,
            matrix=True,
        )
    if not small:
        yield Table(
            f"{prefix} mix-ups",
            ("given", "predicted", "rows"),
            [
                (path_text(label), format_prediction(answer, depth), count)
                for (label, answer), count in cells.most_common()
                if label != answer
            ],
            terminal_rows=10,
        )


def _get_rates(counts: ConfusionCounts) -> tuple[Percentage | None, ...]:
    """Return precision, recall and F1; None where the denominator is 0."""
    rates = (counts.precision, counts.tp + counts.fp), (counts.recall, counts.rows), (counts.f1, counts.rows)
    return tuple(Percentage(rate) if defined else None for rate, defined in rates)


def _build_threshold_table(result: Evaluation) -> Table:
    points = [point for point in result.thresholds if point.precision is not None]
    line = [(point.coverage, point.precision or 0.0, f"{point.threshold:g}") for point in points]
    return Table(
        "Thresholds",
        ("threshold", "coverage", "precision"),
        [(point.threshold, Percentage(point.coverage), Percentage(point.precision or 0)) for point in points],
        note=result.translate_message(_THRESHOLDS_NOTE),
        plot=Plot("coverage", "precision", {"threshold": line}),
    )


def _build_calibration_table(result: Evaluation) -> Table:
    bins = zip(
        *(
            column.tolist()
            for column in bin_confidences(result.predictions.confidences, result.predictions.top_correct)
        ),
        strict=True,
    )
    rows = [
        (
            f"{index / CALIBRATION_BINS:.1f} to {(index + 1) / CALIBRATION_BINS:.1f}",
            count,
            Percentage(confidence / count),
            Percentage(correct / count),
        )
        for index, (count, confidence, correct) in enumerate(bins)
        if count and result.model.trained
    ]
    line = [(float(confidence), float(correct), "") for _, _, confidence, correct in rows]
    return Table(
        "Calibration",
        ("confidence", "rows", "mean confidence", "right"),
        rows,
        note="Confidence can be trusted where the points lie on the diagonal. Bins with few rows say little.",
        terminal_rows=0,
        plot=Plot("confidence", "right", {"best guess": line}, diagonal=True),
    )


def _build_curve_table(result: Evaluation) -> Table:
    points, score = result.learning_curve, "micro-F1" if result.model.multilabel else "accuracy"
    lines: dict[str, list[tuple[float, float, str]]] = {
        score: [(point.training_rows, point.score, "") for point in points],
        "macro-F1": [(point.training_rows, point.macro_f1, "") for point in points],
    }
    return Table(
        "Learning curve",
        ("training rows", score, "macro-F1"),
        [(point.training_rows, Percentage(point.score), Percentage(point.macro_f1)) for point in points],
        note=result.advice or "",
        plot=Plot("training rows", "score", lines),
    )


def _build_row_tables(result: Evaluation) -> Iterator[Table]:
    order = result.find_mistakes()
    yield Table(
        "Mistakes",
        ("row", "given", "predicted", "confidence", "text"),
        (
            (location, labels, predicted, confidence, text)
            for location, labels, predicted, _, confidence, _, text in result.iterate_rows(order)
        ),
        lazy_row_count=len(order),
        note="The most confident first. Here it is often the label that is wrong.",
        terminal_rows=5,
    )
    yield Table(
        "Rows",
        ROW_FIELDS,
        result.iterate_rows(),
        lazy_row_count=len(result.predictions.rows),
        terminal_rows=0,
    )
