"""The flags of the one story filter, for every command that selects stories."""

import inspect
from collections.abc import Callable, Collection
from typing import Annotated

import typer

from newscat.cli.options import Command, expand_parameter
from newscat.storage.filter_spec import FilterSpec, MutedMode, build_filter_spec

_LIST, _TEXT = list[str] | None, str | None
_FLAGS: dict[str, tuple[object, str | None, str]] = {
    "query": (_TEXT, "QUERY", "Only stories that match this search query."),
    "category": (_LIST, "PATH", "Only this category, or 'unplaced'. Repeat it for any of several."),
    "exclude": (_LIST, "PATH", "Not this category."),
    "feed": (_LIST, "FEED", "Only this feed: its id, address or title. Repeat it for any of several."),
    "exclude_feed": (_LIST, "FEED", "Not this feed."),
    "folder": (_LIST, "NAME", "Only the feeds of this folder and its subfolders."),
    "exclude_folder": (_LIST, "NAME", "Not the feeds of this folder."),
    "tag": (_LIST, "NAME", "Only stories with this tag. Repeat it for any of several."),
    "exclude_tag": (_LIST, "NAME", "Not stories with this tag."),
    "language": (_LIST, "CODE", "Only this language, such as en or de. Repeat it for any of several."),
    "since": (_TEXT, "TIME", "Published from then on: 24h, 7d, 2026-01-31 (UTC)."),
    "until": (_TEXT, "TIME", "Published up to then."),
    "added_since": (_TEXT, "TIME", "Stored from then on."),
    "min_confidence": (float | None, None, "At least this sure."),
    "event": (int | None, "ID", "Only this event's stories."),
    "muted": (MutedMode, None, "What to do with the stories that rules have muted."),
    "saved": (_TEXT, "NAME", "Only stories that match this saved search."),
}
"""The type, metavariable and help text for each key of `FilterSpec`."""


def _build_parameter(key: str) -> inspect.Parameter:
    annotation, metavar, help_text = _FLAGS[key]
    minimum, maximum = (0, 1) if key == "min_confidence" else (None, None)
    option = typer.Option(
        f"--{key.replace('_', '-')}",
        metavar=metavar,
        min=minimum,
        max=maximum,
        help=help_text,
        rich_help_panel="Filters",
    )
    return inspect.Parameter(
        f"filter_{key}",
        inspect.Parameter.KEYWORD_ONLY,
        default="hide" if key == "muted" else None,
        annotation=Annotated[annotation, option],
    )


def add_filter_flags(*, omit: Collection[str] = ()) -> Callable[[Command], Command]:
    """Turn a command's `filters: FilterSpec` parameter into flags. Put it under `@app.command()`.

    `omit` has the keys for which the command has an argument or flag of its own, such as `query`.
    """
    keys = [key for key in _FLAGS if key not in omit]

    def build_spec(**values: object) -> FilterSpec:
        return build_filter_spec(filters={key: values[f"filter_{key}"] for key in keys})

    return lambda command: expand_parameter(command, "filters", list(map(_build_parameter, keys)), build_spec)
