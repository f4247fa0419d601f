"""Labelling a table: `newscat review --input`, and applying its answers or those to an audit."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

from newscat.cli.inputs import report_input
from newscat.cli.output import print_json, print_stderr, print_table, print_text, truncate_text
from newscat.exceptions import UsageError
from newscat.tables.columns import Columns
from newscat.tables.writing import OUTPUT_SUFFIXES, check_output
from newscat.utils import pluralize
from newscat.utils.files import redact_address

if TYPE_CHECKING:
    from newscat.evaluation.suggestions import Suggestions
    from newscat.tables.stories import StorySource

_TERMINAL_LIMIT = 20


def review_table(
    inputs: list[str],
    columns: Columns,
    model_path: str | None,
    *,
    limit: int | None,
    export: Path | None,
    answers: Path | None,
    output: Path | None,
    as_json: bool,
) -> None:
    """List or `export` the rows of `inputs` to label next, or write `output` with the labels in `answers`."""
    if bool(answers) != bool(output):
        raise UsageError(
            "With --input, --import reads the answers and --output names the labelled table. Give both."
        )
    if export:
        check_output(export, inputs, OUTPUT_SUFFIXES)
        if os.path.lexists(export):
            raise UsageError(f"{export} exists, and may hold answers. Delete it, or give another name.")
    from newscat.evaluation.review import DEFAULT_LIMIT, select_rows
    from newscat.model.verdict_columns import get_remembered_columns
    from newscat.tables.serialization import serialize_json_lines
    from newscat.training.api import resolve_model

    if model := resolve_model(model_path):
        columns = columns.with_remembered(get_remembered_columns(model))
    if answers and output:
        apply_answers(inputs, columns, answers, output, as_json)
        return
    suggestions = select_rows(
        _open_tables(inputs, columns), model, limit or (DEFAULT_LIMIT if export else _TERMINAL_LIMIT)
    )
    count = len(suggestions.indices)
    if export:
        suggestions.save(export)
    if export and as_json:
        print_json({"output": redact_address(export), "count": count})
    elif export:
        print_text(
            f"Wrote {pluralize(count, 'row')} to {redact_address(export)}. Under 'accept' type y for the "
            "suggestion, or the right category. Then repeat this command with --import and --output."
        )
    elif as_json:
        names, cells = suggestions.build_columns()
        print_json({"rows": list(map(json.loads, bytes(serialize_json_lines(cells, names)).splitlines()))})
    else:
        _print_suggestions(suggestions)


def _print_suggestions(suggestions: Suggestions) -> None:
    stories = suggestions.rows.stories.take(suggestions.indices).to_pylist()
    excerpts = [truncate_text(f"{story['title'] or ''} {story['text'] or ''}".strip()) for story in stories]
    locations = map(suggestions.rows.format_location, suggestions.indices)
    confidences = [f"{confidence:.2f}" for confidence in suggestions.fields["confidence"]]
    rows = zip(locations, suggestions.fields["suggested"], confidences, excerpts, strict=True)
    print_table(["row", "suggested", "confidence", "text"], rows, ["row", "confidence"])
    print_stderr("To answer in a spreadsheet, add --export FILE.")


def apply_answers(inputs: list[str], columns: Columns, answers: Path, output: Path, as_json: bool) -> None:
    """Write `inputs` to `output` with the labels that the table `answers` accepts."""
    from newscat.evaluation.corrections import read_corrections
    from newscat.tables.round_trip import ROUND_TRIP_SUFFIXES

    check_output(output, [*inputs, answers], ROUND_TRIP_SUFFIXES)
    relabeller, labels = read_corrections(_open_tables(inputs, columns), answers)
    relabeller.write(output, labels)
    if as_json:
        print_json({"output": redact_address(output), "changed": len(labels)})
    else:
        hint = "" if labels else " To accept a suggestion, type y under 'accept'."
        print_text(
            f"Wrote {redact_address(output)}, with new labels in {pluralize(len(labels), 'row')}.{hint}"
        )


def _open_tables(inputs: list[str], columns: Columns) -> StorySource:
    from newscat.tables.stories import open_stories

    stories = open_stories(inputs, columns, labelled=None)
    report_input(stories)
    return stories
