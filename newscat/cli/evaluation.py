"""`newscat evaluate` and `newscat audit`."""

import shutil
import sys
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from newscat.cli.inputs import choose_model, open_input
from newscat.cli.options import AsJson, LabelledFiles, ModelChoice, Threshold, TreePath, add_column_flags
from newscat.cli.output import (
    print_json,
    print_stderr,
    print_table,
    print_text,
    to_one_line,
    track_progress,
    translate_parameters,
    truncate_text,
)
from newscat.cli.table_review import apply_answers
from newscat.cli.train import add_training_flags
from newscat.evaluation.report import REPORT_SUFFIXES, Document, Report, Table, format_cell, is_number
from newscat.exceptions import UsageError
from newscat.tables.columns import Columns
from newscat.tables.writing import check_output
from newscat.training.options import TrainOptions
from newscat.types import DEFAULT_THRESHOLD
from newscat.utils.files import redact_address

if TYPE_CHECKING:
    from newscat.tables.stories import StorySource

app = typer.Typer()
Reports = Annotated[
    list[Path] | None,
    typer.Option("--output", "-o", metavar="FILE", help="Also write the report: .html, .xlsx or .json."),
]


@app.command("evaluate")
@add_column_flags(labelled=True)
@add_training_flags
def evaluate_model(
    files: LabelledFiles,
    model: ModelChoice = None,
    test: Annotated[
        str | None, typer.Option(metavar="FILE", help="Train on FILE... and test on this.")
    ] = None,
    split: Annotated[
        str | None, typer.Option(metavar="SHARE", help="How much to train on, such as 0.8 or 80/20.")
    ] = None,
    folds: Annotated[
        int | None, typer.Option(min=2, max=100, help="Cross-validate in so many folds.")
    ] = None,
    threshold: Threshold = DEFAULT_THRESHOLD,
    tree: TreePath = None,
    base: Annotated[str | None, typer.Option(metavar="MODEL", help="As for `train`.")] = None,
    separate: Annotated[bool, typer.Option("--separate", help="As for `train`.")] = False,
    unlabelled: Annotated[list[str] | None, typer.Option(metavar="FILE", help="As for `train`.")] = None,
    curve: Annotated[bool, typer.Option(help="Also train on fewer rows, for the learning curve.")] = True,
    outputs: Reports = None,
    as_json: AsJson = False,
    *,
    options: TrainOptions,
    columns: Columns,
) -> None:
    """Measure a --model on labelled rows; or train on some of them (70%) and measure on the rest.

    Rows marked Test are the ones measured. With no flags, the bundled model's categories measure that model.
    """
    is_training = bool(test or split or folds or base or separate or unlabelled) or options != TrainOptions()
    if model and is_training:
        raise UsageError("--model measures a finished model: leave out the flags that train one.")
    _check_outputs(outputs, [*files, *filter(None, (test, model, tree, base))], REPORT_SUFFIXES)
    fraction = _parse_split(split) if split else None
    from newscat.evaluation.evaluator import evaluate
    from newscat.model.file import BUNDLED_PATH, read_tree
    from newscat.model.verdict_columns import get_remembered_columns
    from newscat.tables.labelled import is_test_for

    chosen = choose_model(model, tree) if model else None
    if chosen:
        columns = columns.with_remembered(get_remembered_columns(chosen[0]))
    source = _open_checked(files, columns, outputs)
    if not (model or is_training or tree) and is_test_for(source, read_tree(BUNDLED_PATH)):
        print_stderr(
            "These are the bundled model's categories. To train on them instead, give --split or --folds."
        )
        chosen = choose_model("bundled", None)
    if chosen:
        loaded, name = chosen
        print_stderr(f"Model: {name}")
        result = evaluate(source, loaded, threshold=threshold)
    else:
        name = f"trained here, on top of {base}" if base else "trained here"
        print_stderr(f"Model: {name}. To measure a saved one, give --model.")
        unlabelled_source = (
            _open_checked(unlabelled, columns, outputs, labelled=False) if unlabelled else None
        )
        with track_progress() as report:
            result = evaluate(
                source,
                test=test and _open_checked([test], columns, outputs),
                split=fraction,
                folds=folds,
                threshold=threshold,
                tree=tree,
                options=options,
                base=base,
                separate=separate,
                unlabelled=unlabelled_source,
                curve=curve,
                report=report,
            )
    _output_report(replace(result, model_name=name, translate_message=translate_parameters), outputs, as_json)


@app.command("audit")
@add_column_flags(labelled=True)
def audit_data(
    files: LabelledFiles,
    outputs: Annotated[
        list[Path] | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Also write the report: .html, .xlsx or .json; .csv has the possibly mislabelled rows. "
            "With --apply, the corrected table.",
        ),
    ] = None,
    answers: Annotated[
        Path | None,
        typer.Option("--apply", metavar="FILE", help="Apply the fixes that are accepted in this report."),
    ] = None,
    as_json: AsJson = False,
    *,
    columns: Columns,
) -> None:
    """Find what is wrong with labelled data and say what to do about it, or apply the accepted fixes."""
    if answers:
        if not outputs or len(outputs) > 1:
            raise UsageError("--apply needs one --output, for the corrected table.")
        apply_answers(files, columns, answers, outputs[0], as_json)
        return
    _check_outputs(outputs, files, (*REPORT_SUFFIXES, ".csv"))
    from newscat.evaluation.audit import audit

    source = _open_checked(files, columns, outputs)
    with track_progress() as report:
        result = audit(source, report=report)
    findings = [
        replace(item, problem=translate_parameters(item.problem), advice=translate_parameters(item.advice))
        for item in result.findings
    ]
    _output_report(replace(result, findings=findings), outputs, as_json)


def _check_outputs(
    outputs: list[Path] | None, inputs: Sequence[object], suffixes: Sequence[str] = ()
) -> None:
    for output in outputs or ():
        check_output(output, inputs, suffixes)


def _open_checked(
    files: list[str], columns: Columns, outputs: list[Path] | None, labelled: bool = True
) -> StorySource:
    source = open_input(files, columns, labelled=labelled)
    _check_outputs(outputs, [table.location for table in source.tables])
    return source


def _parse_split(value: str) -> float:
    try:
        first, *rest = map(float, value.removesuffix("%").replace(":", "/").split("/", 1))
        fraction = first / (first + rest[0]) if rest else first / 100 if first > 1 else first
    except ValueError, ZeroDivisionError:
        fraction = 0
    if not 0 < fraction < 1:
        raise UsageError(f"--split takes the share to train on, such as 0.8, 80% or 80/20, not '{value}'.")
    return fraction


def _output_report(result: Report, outputs: list[Path] | None, as_json: bool) -> None:
    if as_json:
        print_json(result.as_dict())
    else:
        _print_document(result.build_document())
    sys.stdout.flush()
    for output in outputs or ():
        result.save(output)
        print_stderr(f"Wrote {redact_address(output)}.")


def _print_document(document: Document) -> None:
    print_text(f"{to_one_line(document.lead)}\n")
    for name, figure in document.figures.items():
        print_text(f"{name:<25}{format_cell(figure):>9}")
    for table in document.tables:
        if table.terminal_rows:
            _print_report_table(table)
    for warning in document.warnings:
        print_text(f"\nWarning: {to_one_line(warning)}")


def _print_report_table(table: Table) -> None:
    print_text(f"\n{table.title}{'. ' if table.note else ''}{to_one_line(table.note)}")
    if not (rows := list(islice(table.rows, table.terminal_rows))):
        return
    headers = table.headers
    if (
        table.matrix
        and sys.stdout.isatty()
        and _get_matrix_width(headers) > shutil.get_terminal_size().columns
    ):
        numbers = {row[0]: str(index) for index, row in enumerate(rows, 1)}
        rows = [[f"{numbers[name]} {name}", *cells] for name, *cells in rows]
        headers = [headers[0], *(numbers.get(name, name) for name in headers[1:])]
    right_aligned = [
        header for header, cell in zip(headers, rows[0], strict=True) if is_number(cell) or cell is None
    ]
    print_table(
        headers, (list(map(truncate_text, map(format_cell, row, headers))) for row in rows), right_aligned
    )
    if table.row_count > len(rows):
        print_text(f"... and {table.row_count - len(rows):,} more: see --output or --json.")


def _get_matrix_width(headers: Sequence[str]) -> int:
    """Return the terminal columns of a matrix, whose first column repeats the other headers."""
    return sum(len(header) + 2 for header in headers[1:]) + max(map(len, headers))
