"""Options that several commands share, and decorators that expand a parameter into flags."""

import functools
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from newscat.exceptions import UsageError
from newscat.tables.columns import Columns
from newscat.types import NO_MODEL

Database = Annotated[
    Path | None,
    typer.Option("--db", envvar="NEWSCAT_DB", help="The database.", show_default="in your data directory"),
]
ModelPath = Annotated[
    str, typer.Option("--model", metavar="PATH", help="A model file, or 'bundled' for newscat's own.")
]
ModelChoice = Annotated[
    str | None,
    typer.Option(
        "--model",
        metavar="PATH",
        help=f"A model file, 'bundled' for newscat's own, or '{NO_MODEL}' for the keywords of --tree alone.",
    ),
]
TreePath = Annotated[
    Path | None, typer.Option("--tree", help="Categories and their keywords, as YAML or CSV.")
]
Threshold = Annotated[
    float,
    typer.Option(min=0, max=1, help="Under this confidence, keywords decide. 0 always gives the best guess."),
]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="A running Dask scheduler.", show_default="this machine's cores"),
]
Tag = Annotated[str | None, typer.Option(metavar="NAME", help="Only stories with this tag.")]
Since = Annotated[
    str | None, typer.Option(metavar="TIME", help="Published from then on: 24h, 7d, 2026-01-31 (UTC).")
]
LabelledFiles = Annotated[
    list[str], typer.Argument(metavar="FILE...", help="Labelled tables, directories of them, or a database.")
]
ModelOutput = Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model to write.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]

Command = Callable[..., None]


def expand_parameter(
    command: Command, name: str, flags: Sequence[inspect.Parameter], build_value: Callable[..., object]
) -> Command:
    """Return `command` with `flags` in place of its parameter `name`, which gets `build_value(**flags)`."""

    @functools.wraps(command)
    def run_command(**values: object) -> None:
        value = build_value(**{flag.name: values.pop(flag.name) for flag in flags})
        command(**values, **{name: value})

    signature = inspect.signature(command)
    remaining = [parameter for parameter in signature.parameters.values() if parameter.name != name]
    run_command.__signature__ = signature.replace(parameters=[*remaining, *flags])  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in (*remaining, *flags)}
    return run_command


_COLUMN_FLAGS = {
    "title": ("--title-column", "The column of titles. Repeat it to join several."),
    "text": ("--text-column", "The column of texts. Repeat it to join several."),
    "category": ("--category-column", "The column of labels. Repeat it for several, or for one-hot columns."),
    "subcategory": ("--subcategory-column", "The column of second-level labels."),
    "publisher": ("--publisher-column", "The column that says which stories share a source."),
    "sheet": ("--sheet", "The sheet of a workbook. Repeat it to read several."),
    "encoding": ("--encoding", "The encoding of a text file, such as cp1251."),
    "flat": ("--flat", "A '/' in a label is part of its name."),
}
_REPEATABLE_FLAGS = ("title", "text", "category", "sheet")
_LABEL_FLAGS = ("category", "subcategory", "publisher", "flat")


def _build_parameter(field: str) -> inspect.Parameter:
    flag, help_text = _COLUMN_FLAGS[field]
    annotation, default, metavar = (
        (bool, False, None) if field == "flat" else (list[str] | None, None, "NAME")
    )
    option = typer.Option(flag, metavar=metavar, help=help_text, rich_help_panel="Reading tables")
    return inspect.Parameter(
        f"column_{field}",
        inspect.Parameter.KEYWORD_ONLY,
        default=default,
        annotation=Annotated[annotation, option],
    )


def _convert_flag(field: str, values: list[str] | bool | None) -> Any:
    """Return a flag's one value, or the tuple of a repeated flag's values."""
    if not isinstance(values, list):
        return values
    if len(set(values)) > 1 and field not in _REPEATABLE_FLAGS:
        raise UsageError(f"{_COLUMN_FLAGS[field][0]} takes one value, not {' and '.join(values)}.")
    return tuple(values) if len(set(values)) > 1 else next(iter(values), None)


def add_column_flags(*, labelled: bool) -> Callable[[Command], Command]:
    """Turn a command's `columns: Columns` parameter into flags. Put it under `@app.command()`."""
    fields = [field for field in _COLUMN_FLAGS if labelled or field not in _LABEL_FLAGS]

    def build_columns(**values: Any) -> Columns:
        return Columns(**{field: _convert_flag(field, values[f"column_{field}"]) for field in fields})

    return lambda command: expand_parameter(
        command, "columns", list(map(_build_parameter, fields)), build_columns
    )
