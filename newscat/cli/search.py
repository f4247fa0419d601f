"""`newscat search`: stored stories by their words and categories."""

import os
import sys
from collections.abc import Iterable
from enum import StrEnum
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from newscat.cli.filters import add_filter_flags
from newscat.cli.inputs import open_existing_archive
from newscat.cli.options import AsJson, Database
from newscat.cli.output import print_json, print_stderr, print_text, sanitize_text, to_one_line
from newscat.exceptions import UsageError
from newscat.storage.filter_spec import FilterSpec
from newscat.utils import format_list, pluralize

if TYPE_CHECKING:
    from newscat.storage.records import Results, Story
    from newscat.types import Spans

app = typer.Typer()
_PAGE_SIZE = 20
_MAX_CATEGORIES, _MAX_SUBCATEGORIES, _MAX_SOURCES = 12, 5, 4


class SortOrder(StrEnum):
    relevance = "relevance"
    newest = "newest"
    oldest = "oldest"
    added = "added"


class _SearchCommand(typer.core.TyperCommand):
    def parse_args(self, ctx: typer.Context, args: list[str]) -> list[str]:  # type: ignore[override]
        """`-word` is part of the query, while a mistyped `--option` is still an error."""
        ctx.ignore_unknown_options = True
        flags = {name for option in self.get_params(ctx) for name in option.opts}
        for index, argument in enumerate(args[: args.index("--") if "--" in args else None]):
            if argument == "-h":
                args[index] = "--help"
            elif (
                argument.startswith("--")
                and argument[2:3].isalpha()
                and argument.partition("=")[0] not in flags
            ):
                ctx.ignore_unknown_options = False
        return super().parse_args(ctx, args)


# As an option, -h would be found inside -hockey.
@app.command("search", cls=_SearchCommand, context_settings={"help_option_names": ["--help"]})
@add_filter_flags(omit=["query"])
def search_stories(
    filters: FilterSpec,
    query: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[QUERY]", help='Words, "a phrase", prefix*, AND, OR, NOT, (brackets), title:word.'
        ),
    ] = None,
    order: Annotated[
        SortOrder, typer.Option(help="With no words, relevance is newest.")
    ] = SortOrder.relevance,
    fold: Annotated[
        Literal["duplicates", "event"], typer.Option(help="What to show only once.")
    ] = "duplicates",
    limit: Annotated[
        int | None, typer.Option(min=0, help="The most stories.", show_default="20; all for a file or CSV")
    ] = None,
    offset: Annotated[int, typer.Option(min=0, help="Skip this many stories.")] = 0,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a CSV, xlsx, JSON Lines or Parquet file.")
    ] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    db: Database = None,
    as_json: AsJson = False,
) -> None:
    """Find stored stories, with counts per category."""
    if as_csv and (as_json or output):
        raise UsageError("--csv does not go with --json or --output.")
    filters["query"] = " ".join(query or ())
    with open_existing_archive(db) as archive:
        if output or as_csv:
            batches = archive.search_all(
                order=order.value, fold=fold, limit=limit, offset=offset, with_text=True, **filters
            )
            _export_stories(batches, output, archive.path, as_json)
            return
        results = archive.search(
            order=order.value,
            fold=fold,
            limit=_PAGE_SIZE if limit is None else limit,
            offset=offset,
            **filters,
        )
    if as_json:
        print_json(results.as_dict())
    else:
        _print_results(results)


def _export_stories(
    batches: Iterable[list[Story]], output: Path | None, database: Path, as_json: bool
) -> None:
    from newscat.archive.export import STORY_COLUMNS, build_columns, encode_csv
    from newscat.tables.writing import check_output, write_table

    if output is None:
        for chunk in encode_csv(batches):
            sys.stdout.buffer.write(
                sanitize_text(chunk.decode().replace("\r\n", "\n")).encode() if sys.stdout.isatty() else chunk
            )
        return
    check_output(output, [database])
    sizes = []

    def convert_batch(batch: list[Story]) -> list[list[object]]:
        sizes.append(len(batch))
        return build_columns(batch)

    write_table(output, STORY_COLUMNS, map(convert_batch, filter(None, batches)))
    if as_json:
        print_json({"output": str(output), "count": sum(sizes)})
    else:
        print_stderr(f"Wrote {pluralize(sum(sizes), 'story')} to {output}.")


def _print_results(results: Results) -> None:
    for story in results.stories:
        _print_story(story)
    total, shown = results.total or 0, len(results.stories)
    if results.suggestions:
        print_text(to_one_line(f"Did you mean: {' | '.join(results.suggestions)}"))
    if not total:
        print_text(
            "No story matches." + (" In other categories:" if results.categories or results.unplaced else "")
        )
    elif shown in (0, total):
        print_text(f"{pluralize(total, 'story')}.")
    else:
        last = results.offset + shown
        more = f" The next page: --offset {last}" if last < total else ""
        print_text(f"Stories {results.offset + 1:,} to {last:,} of {total:,}.{more}")
    counts = results.categories
    tops = [name for name in counts if name.partition("/")[0] not in counts.keys() - {name}]
    lines = []
    for top in tops[:_MAX_CATEGORIES]:
        subs = [f"{name[len(top) + 1 :]} {counts[name]:,}" for name in counts if name.startswith(f"{top}/")]
        lines.append((to_one_line(top), counts[top], to_one_line(", ".join(subs[:_MAX_SUBCATEGORIES]))))
    lines += [("unplaced", results.unplaced, "")] if results.unplaced else []
    for name, count, subcounts in lines:
        width, digits = max(len(line[0]) for line in lines), max(len(f"{line[1]:,}") for line in lines)
        print_text(f"  {name:<{width}}  {count:>{digits},}  {subcounts}".rstrip())


def _print_story(story: Story) -> None:
    category = f"{story.predicted} {story.confidence:.0%}" if story.placed else f"unplaced ({story.basis})"
    if story.basis == "person":
        category = f"{story.predicted} (corrected)"
    fields = [
        f"#{story.id}",
        ", ".join([category, *story.also, *story.tags]),
        "undated" if story.undated else story.published[:10],
        story.feed,
        "muted" if story.muted else "",
    ]
    others = list(
        dict.fromkeys(source.feed or source.url or f"#{source.id}" for source in story.other_sources)
    )
    print(_highlight_spans(story.title, story.title_spans, bold=True) or "(no title)")
    for line in (
        to_one_line(" · ".join(filter(None, fields))),
        _highlight_spans(story.snippet, story.snippet_spans),
        to_one_line(story.url),
        to_one_line(f"Also in {format_list(others, _MAX_SOURCES)}") if others else "",
    ):
        if line:
            print(f"  {line}")
    print()


def _highlight_spans(text: str, spans: Spans, *, bold: bool = False) -> str:
    """Return `text` on one line, with `spans` in colour on a terminal."""
    if not text or not sys.stdout.isatty() or os.environ.get("NO_COLOR"):
        return to_one_line(text)
    text, edges = sanitize_text(text), [0, *(edge for span in spans for edge in span), len(text)]
    parts = (
        typer.style(text[start:end], fg="yellow" if number % 2 else None, bold=bold or number % 2 == 1)
        for number, (start, end) in enumerate(pairwise(edges))
    )
    return " ".join("".join(parts).split())
