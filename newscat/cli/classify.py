"""`newscat classify`: verdicts for one text, or for every row of a table."""

import json
import os
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from newscat.cli.inputs import choose_model
from newscat.cli.options import AsJson, ModelChoice, Scheduler, Threshold, TreePath, add_column_flags
from newscat.cli.output import (
    format_bar,
    print_json,
    print_stderr,
    print_table,
    print_text,
    sanitize_text,
    to_one_line,
    track_progress,
)
from newscat.exceptions import UsageError
from newscat.tables.columns import Columns
from newscat.tables.formats import TABLE_READERS, get_extension
from newscat.types import DEFAULT_THRESHOLD, UNPLACED_BASES, Evidence, Explanation, Reason, path_text
from newscat.utils import pluralize

if TYPE_CHECKING:
    from newscat.parallel.bulk_scoring import VerdictCounts
    from newscat.taxonomy.tree import Tree

app = typer.Typer()
_MAX_CATEGORIES = 15
_MAX_TERMS = 8


@app.command("classify")
@add_column_flags(labelled=False)
def classify_input(
    text: Annotated[str | None, typer.Argument(help="One text; '-' reads it from standard input.")] = None,
    title: Annotated[str | None, typer.Option(help="The text's title.")] = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option("--input", "-i", metavar="FILE", help="A table of texts, or a directory of tables."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Where the table goes with its verdicts: .csv, .tsv, .xlsx, .jsonl or .parquet.",
            show_default="CSV on standard output",
        ),
    ] = None,
    model: ModelChoice = None,
    tree: TreePath = None,
    threshold: Threshold = DEFAULT_THRESHOLD,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show the words for and against; with --input, in a column.")
    ] = False,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
    *,
    columns: Columns,
) -> None:
    """Categorize one text, or every row of a table. Without --model, by the bundled news model."""
    if bool(inputs) == (text is not None or title is not None):
        raise UsageError('Give one text, such as `newscat classify "Fed holds rates"`, or --input FILE.')
    if inputs:
        _classify_table(inputs, columns, output, model, tree, threshold, explain, scheduler, as_json)
        return
    if output or scheduler:
        raise UsageError("--output and --scheduler go with --input FILE.")
    if text and get_extension(text) in TABLE_READERS and os.path.isfile(text):  # noqa: PTH113 (Path's may raise.)
        raise UsageError(f"{text} is a file. To classify its rows, put --input before it.")
    text = sys.stdin.buffer.read().decode(errors="replace") if text == "-" else text or ""

    title = title or ""  # None would import Arrow's compute functions.
    loaded, name = choose_model(model, tree)
    print_stderr(f"Model: {name}")
    explanation = loaded.explain(text, title, threshold=threshold) if explain else None
    verdict = explanation.verdict if explanation else loaded.classify(text, title, threshold=threshold)
    paths = (verdict.path, *verdict.also) if loaded.multilabel else (verdict.path,)
    fields = {**verdict.as_dict(), "predicted": "|".join(map(path_text, paths))}  # Tags join as in labels.
    if as_json:
        iptc_code = loaded.tree.get_iptc_code(verdict.path) if verdict.placed else ""
        print_json(
            {
                **fields,
                "iptc": iptc_code,
                "model": name,
                **(_serialize_explanation(explanation) if explanation else {}),
            }
        )
        return
    fields |= {
        "confidence": f"{verdict.confidence:.2f}",
        "also": "" if loaded.multilabel else "|".join(fields["also"]),
    }
    for field, value in (fields | {"predicted": fields["predicted"] or "(unplaced)"}).items():
        if value:
            print_text(f"{field:<11} {to_one_line(value)}")
    if explanation:
        _print_explanation(explanation)


def _serialize_explanation(explanation: Explanation) -> dict[str, object]:
    reasons = [
        {
            "category": path_text(reason.path),
            "score": reason.score,
            "bias": reason.bias,
            "terms": [{"term": item.term, "weight": item.weight} for item in reason.evidence],
        }
        for reason in explanation.reasons
    ]
    return {"reasons": reasons, "keywords": [item.term for item in explanation.keywords]}


def _print_explanation(explanation: Explanation) -> None:
    if explanation.keywords:
        print_text(
            f"\nKeywords that decided: {', '.join(to_one_line(item.term) for item in explanation.keywords)}"
        )
    elif not explanation.reasons:
        print_text("\nNo keyword rule matched.")
    for reason in explanation.reasons:
        print_text(f"\n{to_one_line(path_text(reason.path))}: score {reason.score:+.2f}")
        for item in _select_evidence(reason):
            print_text(f"  {item.weight:+6.2f}  {to_one_line(item.term)}")


def _select_evidence(reason: Reason) -> list[Evidence]:
    """Return the strongest positive and negative terms, the sum of the others, and the bias."""
    strongest = [item for item in reason.evidence[:_MAX_TERMS] if item.weight >= 0.005]
    strongest += [item for item in reason.evidence[-_MAX_TERMS:] if item.weight <= -0.005]
    if others := [item.weight for item in reason.evidence if item not in strongest]:
        strongest.append(Evidence(f"({len(others):,} more)", sum(others)))
    return [*strongest, Evidence("(before any word)", reason.bias)]


def _classify_table(
    inputs: list[str],
    columns: Columns,
    output: Path | None,
    model_path: str | None,
    tree: Path | None,
    threshold: float,
    explain: bool,
    scheduler: str | None,
    as_json: bool,
) -> None:
    from newscat.tables.round_trip import ROUND_TRIP_SUFFIXES
    from newscat.tables.writing import check_output
    from newscat.utils.files import redact_address

    if output:
        check_output(output, [*inputs, *filter(None, (model_path, tree))], ROUND_TRIP_SUFFIXES)
    from newscat.model.verdict_columns import get_remembered_columns
    from newscat.parallel.bulk_scoring import Scoring, classify_file
    from newscat.parallel.cluster import connect_client
    from newscat.tables.stories import open_stories

    model, name = choose_model(model_path, tree)
    print_stderr(f"Model: {name}")
    with connect_client(scheduler) as client:
        source = open_stories(inputs, columns.with_remembered(get_remembered_columns(model)), labelled=False)
        print_stderr(source.describe(("title", "text")))
        if output:
            with track_progress() as report:
                totals = classify_file(
                    model, source, output, threshold=threshold, explain=explain, client=client, report=report
                )
        else:
            scoring = Scoring(model, source, ".jsonl" if as_json else ".csv", explain=explain, is_stream=True)
            chunks = scoring.output.table_format.chunks(scoring.encode_batches(threshold, client))
            texts = (bytes(chunk).decode().removeprefix("\ufeff") for chunk in chunks)
            _write_chunks(_wrap_json_lines(name, texts) if as_json else texts)
            totals = scoring.counts
    for column_name in totals.columns:
        if (default_name := column_name.replace("newscat_", "")) != column_name:
            print_stderr(f"The input has its own '{default_name}', so newscat's is '{column_name}'.")
    if output and as_json:
        counts: dict[str, object] = {
            "categories": dict(totals.categories.most_common()),
            "bases": totals.bases,
        }
        print_json(
            {
                "model": name,
                "output": redact_address(output),
                "rows": totals.rows,
                "columns": totals.columns,
                "other_sheets": totals.other_sheets,
                **counts,
            }
        )
    elif output:
        _print_counts(totals, model.tree)
        print_text(f"Wrote {pluralize(totals.rows, 'row')} to {redact_address(output)}.")


def _wrap_json_lines(model_name: str, json_lines: Iterable[str]) -> Iterable[str]:
    yield f'{{"model": {json.dumps(model_name)}, "rows": ['
    for number, lines in enumerate(json_lines):
        yield (",\n" if number else "\n") + lines[:-1].replace("\n", ",\n")
    yield "\n]}\n"


def _write_chunks(texts: Iterable[str]) -> None:
    for text in texts:
        sys.stdout.buffer.write((sanitize_text(text) if sys.stdout.isatty() else text).encode())
    sys.stdout.buffer.flush()


def _print_counts(totals: VerdictCounts, tree: Tree) -> None:
    counts: Counter[str] = Counter()
    for path, count in totals.categories.items():
        counts[tree.resolve(path)[0]] += count
    rows = counts.most_common(_MAX_CATEGORIES)
    if len(counts) > len(rows):
        rows.append((f"({len(counts) - len(rows):,} more)", counts.total() - sum(dict(rows).values())))
    rows += [(f"(unplaced: {basis})", totals.bases[basis]) for basis in UNPLACED_BASES if totals.bases[basis]]
    if rows:
        lines = [(name, f"{count:,}", format_bar(count / totals.rows)) for name, count in rows]
        print_table(["category", "rows", ""], lines, ["rows"])
