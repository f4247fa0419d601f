"""`newscat.evaluate`: measure a model on labelled rows, or train on some rows and measure on the rest."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Unpack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newscat.evaluation.evaluation_report import Evaluation
from newscat.evaluation.metrics import safe_divide
from newscat.evaluation.predictions import (
    Predictions,
    Split,
    draw_quantiles,
    predict_at_thresholds,
    split_folds,
)
from newscat.evaluation.results import CurvePoint, ThresholdPoint
from newscat.exceptions import NewscatError, UsageError
from newscat.model.model import Model
from newscat.tables.columns import ColumnArguments
from newscat.tables.labelled import LabelledTable, Rows
from newscat.tables.stories import StorySource
from newscat.tables.taxonomy import TreeInput, load_tree
from newscat.training.api import (
    ModelOrFile,
    build_columns,
    open_source,
    open_unlabelled,
    resolve_model,
    train,
)
from newscat.training.dataset import StoryInput
from newscat.training.options import LARGE_CORPUS, TrainOptions
from newscat.types import DEFAULT_THRESHOLD, CategoryPath, ProgressCallback, ignore_progress, path_text
from newscat.utils import pluralize

DEFAULT_SPLIT = 0.7
_THRESHOLDS = (0, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_MAX_SWEEP_ROWS = 30_000
_CURVE_FRACTIONS = (0.125, 0.25, 0.5)
_MIN_CURVE_TEST_ROWS = 500
_MIN_KNOWN_FRACTION = 0.2
_MAX_ESTIMATE_BYTES, _MAX_ESTIMATE_ROWS, _MIN_ESTIMATE_ROWS = 4 * 2**20, 20_000, 20
_FOLDED_ESTIMATE_ROWS = 600
Trainer = Callable[[StorySource], Model]


def evaluate(
    source: StoryInput,
    model: ModelOrFile | None = None,
    *,
    test: StoryInput | None = None,
    split: float | None = None,
    folds: int | None = None,
    threshold: float = DEFAULT_THRESHOLD,
    tree: TreeInput | None = None,
    options: TrainOptions | None = None,
    base: ModelOrFile | None = None,
    separate: bool = False,
    unlabelled: StoryInput | None = None,
    curve: bool = True,
    report: ProgressCallback | None = None,
    **column_arguments: Unpack[ColumnArguments],
) -> Evaluation:
    """Measure `model` on the rows of `source` that are marked Test, or on all rows if none is.

    Without `model`, train as `newscat.train` does, with its arguments. Test on the table `test`, on the rows
    marked Test, on the rest of a stratified `split` (the training fraction), or in `folds` (2 to 100).
    Unplaced rows at `threshold` count as misses. `curve` also trains on subsets, for a learning curve.
    `column_arguments` are as in `train`, and default to the columns that `model` was trained on.
    Raises UsageError for conflicting arguments, and NewscatError for too few rows or unrelated labels.
    """
    options, report = options or TrainOptions(), report or ignore_progress
    if sum(choice is not None for choice in (model, test, split, folds)) > 1:
        raise UsageError("Give only one of `model`, `test`, `split` and `folds`.")
    if (split is not None and not 0 < split < 1) or (folds is not None and not 2 <= folds <= 100):
        raise UsageError("`split` must be between 0 and 1, such as 0.7, and `folds` from 2 to 100.")
    tree = None if tree is None else load_tree(tree)
    model, base = resolve_model(model), resolve_model(base)
    stories = open_source(source, build_columns(source, column_arguments, model or base), labelled=True)
    if model is not None:
        if options != TrainOptions() or separate or base is not None or unlabelled is not None:
            raise UsageError("A finished model is measured as it is: leave out what would train one.")
        data = LabelledTable.of(stories, stories.read(), model.tree)
        return _evaluate_model(model.with_rules(tree) if tree else model, data, threshold)

    if test is not None:
        test = open_source(test, stories.columns, labelled=True)
    data = LabelledTable.of(
        stories, stories.read() if test is None else _append_test_rows(stories, test), tree
    )
    method, splits = _split_rows(data, test is not None, split, folds, options.seed)
    fit = partial(
        train,
        tree=tree,
        options=options,
        base=base,
        separate=separate,
        unlabelled=None if unlabelled is None else open_unlabelled(unlabelled, stories),
    )
    model, results, thresholds = _train_and_test(data, splits, fit, threshold, report)
    result = Evaluation(
        data, Predictions.concatenate(results), method, threshold, model, thresholds, test_source=test
    )
    if not curve:
        return result
    if base is None:
        fit = partial(fit, options=_freeze_defaults(options, model, len(splits[0][0])))
    return replace(result, learning_curve=_compute_curve(result, splits, results, fit, report))


def _append_test_rows(stories: StorySource, test: StorySource) -> pa.Table:
    """Return one table in which the rows of `test` are the only held-out ones."""
    table, column = stories.read(), "held_out"
    parts = table.filter(pc.invert(table[column])), test.read()
    return pa.concat_tables(
        part.drop_columns(column).append_column(column, pa.array(np.full(len(part), held_out)))
        for part, held_out in zip(parts, (False, True), strict=True)
    )


def estimate_quality(source: StorySource, fit: Trainer, model: Model | None = None) -> str | None:
    """Describe the held-out accuracy of `fit` on `source` in a sentence; None if that would be slow.

    `model`, trained on `source`, is measured directly if rows are marked Test.
    """
    if not _MIN_ESTIMATE_ROWS <= source.row_count <= _MAX_ESTIMATE_ROWS:
        return None
    # A training split that is too small must not fail the training itself.
    with suppress(NewscatError):
        data = LabelledTable.of(source, source.read(), model.tree if model else None)
        if model is not None and data.held_out.any():
            return _evaluate_model(model, data, DEFAULT_THRESHOLD, sweep=False).format_summary()
        if data.table["text"].nbytes + data.table["title"].nbytes <= _MAX_ESTIMATE_BYTES:
            method, splits = _split_rows(
                data, False, None, 5 if len(data) < _FOLDED_ESTIMATE_ROWS else None, 0
            )
            results = []
            for train_rows, test_rows in splits:
                model = fit(data.part(train_rows))
                results.append(Predictions.from_model(model, data, test_rows, DEFAULT_THRESHOLD))
            assert model is not None
            return Evaluation(
                data, Predictions.concatenate(results), method, DEFAULT_THRESHOLD, model
            ).format_summary()
    return None


def _evaluate_model(model: Model, data: LabelledTable, threshold: float, sweep: bool = True) -> Evaluation:
    marked = data.held_out.any()
    rows = np.flatnonzero(data.held_out) if marked else np.arange(len(data))
    _check_label_overlap(model, data, rows)
    size = pluralize(len(rows), "row")
    method = f"on the {size} marked Test" if marked else f"on {size}"
    thresholds = _merge_sweeps([_sweep_thresholds(model, data, rows, len(rows), threshold)]) if sweep else ()
    return Evaluation(
        data, Predictions.from_model(model, data, rows, threshold), method, threshold, model, thresholds
    )


def _split_rows(
    data: LabelledTable, test_file: bool, split: float | None, folds: int | None, seed: int
) -> tuple[str, list[Split]]:
    rows = np.arange(len(data))
    if folds:
        method, splits = f"on {len(rows):,} rows in {folds} folds", split_folds(data, folds, seed)
    else:
        marked = split is None and (test_file or data.held_out.any())
        test_rows = data.held_out if marked else draw_quantiles(data, rows, seed) >= (split or DEFAULT_SPLIT)
        kind = "test rows" if test_file else "rows marked Test" if marked else "held-out rows"
        method = f"on {test_rows.sum():,} {kind}, after training on {(~test_rows).sum():,}"
        splits = [(rows[~test_rows], rows[test_rows])]
    if not all(len(part) for part in splits[0]):
        raise NewscatError(
            f"Cannot measure {method}: {data.source.tables[0].location} needs more rows, or give a `model`."
        )
    return method, splits


def _train_and_test(
    data: LabelledTable, splits: list[Split], fit: Trainer, threshold: float, report: ProgressCallback
) -> tuple[Model, list[Predictions], tuple[ThresholdPoint, ...]]:
    """Return the last split's model, each split's predictions, and the merged threshold sweep."""
    total = sum(len(test_rows) for _, test_rows in splits)
    results: list[Predictions] = []
    sweeps = []
    for train_rows, test_rows in splits:
        report("Training and testing", len(results), len(splits))
        model = fit(data.part(train_rows))
        if data.held_out[test_rows].all():
            _check_label_overlap(model, data, test_rows)
        results.append(Predictions.from_model(model, data, test_rows, threshold))
        sweeps.append(_sweep_thresholds(model, data, test_rows, total, threshold))
    return model, results, _merge_sweeps(sweeps)


def _freeze_defaults(options: TrainOptions, model: Model, row_count: int) -> TrainOptions:
    """Fix the size-dependent defaults, which would otherwise vary along the learning curve."""
    options = replace(options, terms=model.terms)
    return options.with_size_defaults(row_count) if row_count >= LARGE_CORPUS else options


def _compute_curve(
    result: Evaluation,
    splits: list[Split],
    results: list[Predictions],
    fit: Trainer,
    report: ProgressCallback,
) -> tuple[CurvePoint, ...]:
    data, multilabel = result.data, result.model.multilabel
    # Every point is measured on the same rows: enough folds for a stable score.
    splits = splits[: -(-_MIN_CURVE_TEST_ROWS // len(splits[0][1]))]
    fold_quantiles = [draw_quantiles(data, train_rows, 0) for train_rows, _ in splits]
    points: list[CurvePoint] = []
    for fraction in _CURVE_FRACTIONS:
        report("Learning curve", len(points), len(_CURVE_FRACTIONS))
        subsets = [
            (train_rows[quantiles < fraction], test_rows)
            for (train_rows, test_rows), quantiles in zip(splits, fold_quantiles, strict=True)
        ]
        with suppress(NewscatError):  # A small subset may hold only one category.
            parts = [
                Predictions.from_model(fit(data.part(train_rows)), data, test_rows, result.threshold)
                for train_rows, test_rows in subsets
            ]
            points.append(
                CurvePoint.from_predictions(len(subsets[0][0]), Predictions.concatenate(parts), multilabel)
            )
    return *points, CurvePoint.from_predictions(
        len(splits[0][0]), Predictions.concatenate(results[: len(splits)]), multilabel
    )


def _sweep_thresholds(
    model: Model, data: LabelledTable, rows: Rows, total: int, threshold: float
) -> dict[float, Predictions]:
    """Return the predictions by threshold, keyword rules included; on a sample if `total` is large."""
    if total > _MAX_SWEEP_ROWS:
        rows = np.sort(np.random.default_rng(0).permutation(rows)[: len(rows) * _MAX_SWEEP_ROWS // total])
    thresholds = sorted({*_THRESHOLDS, threshold})
    return dict(zip(thresholds, predict_at_thresholds(model, data, rows, thresholds), strict=True))


def _merge_sweeps(sweeps: list[dict[float, Predictions]]) -> tuple[ThresholdPoint, ...]:
    return tuple(
        ThresholdPoint.from_predictions(value, Predictions.concatenate([sweep[value] for sweep in sweeps]))
        for value in sweeps[0]
    )


def _check_label_overlap(model: Model, data: LabelledTable, rows: Rows) -> None:
    tops = Counter[CategoryPath]()
    for labels, count in data.sizes(rows).items():
        for path in labels:
            tops[path[:1]] += count
    known = sum(count for top, count in tops.items() if model.tree.find(path_text(top)))
    if safe_divide(known, tops.total()) < _MIN_KNOWN_FRACTION:
        label_names = ", ".join(path_text(top) for top, _ in tops.most_common(5))
        model_names = ", ".join(top.name for top in model.tree.tops[:8])
        raise NewscatError(
            f"The labels to test on ({label_names}) are not the model's categories ({model_names}). "
            "Check the model and `category_column`, or leave out `model` to train on these labels."
        )
