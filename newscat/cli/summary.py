"""`newscat summary`: what stories are about, as an overview or as a briefing."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from newscat.cli.events import print_event
from newscat.cli.filters import add_filter_flags
from newscat.cli.inputs import open_existing_archive
from newscat.cli.options import AsJson, Database
from newscat.cli.output import format_bar, print_json, print_stderr, print_table, print_text, to_one_line
from newscat.exceptions import UsageError
from newscat.storage.filter_spec import FilterSpec, list_values
from newscat.utils import pluralize

if TYPE_CHECKING:
    from newscat.archive.briefing_formats import DocumentFormat
    from newscat.storage.distributions import FeedShare
    from newscat.storage.summaries import Briefing, Summary

app = typer.Typer()
_MAX_CATEGORIES, _MAX_SUBCATEGORIES = 20, 3
_PANEL = "Briefing"
_FORMATS: dict[str, DocumentFormat] = {".md": "markdown", ".html": "html", ".htm": "html"}
_LEVELS = "·▁▂▃▄▅▆▇█"


@app.command("summary")
@add_filter_flags()
def summarize_stories(
    filters: FilterSpec,
    feed: Annotated[
        str | None, typer.Argument(help="A feed's id, address or title.", show_default="all feeds")
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(min=0, help="Stories per category, or feeds.", show_default="3 stories, 20 feeds"),
    ] = None,
    max_per_source: Annotated[
        int, typer.Option(min=0, help="The most stories of one source in a category. 0 is no cap.")
    ] = 2,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Write a briefing in Markdown.", rich_help_panel=_PANEL)
    ] = False,
    html: Annotated[
        bool, typer.Option("--html", help="Write a briefing in HTML.", rich_help_panel=_PANEL)
    ] = False,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Write it to a .md or .html file.", rich_help_panel=_PANEL
        ),
    ] = None,
    title: Annotated[str | None, typer.Option(help="Its heading.", rich_help_panel=_PANEL)] = None,
    since_last: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Only the stories that arrived after the last briefing of this name.",
            rich_help_panel=_PANEL,
        ),
    ] = None,
    preview: Annotated[
        bool, typer.Option("--preview", help="Do not record it as the last briefing.", rich_help_panel=_PANEL)
    ] = False,
    db: Database = None,
    as_json: AsJson = False,
) -> None:
    """Show what stories are about, or write a briefing. --category alone ranks the feeds."""
    if markdown + html + as_json > 1:
        raise UsageError("Give only one of --json, --markdown and --html.")
    if as_json and output:
        raise UsageError("--output writes Markdown or HTML, so it does not go with --json.")
    if feed:
        filters["feed"] = [feed, *list_values(filters.get("feed"))]
    categories, count = list_values(filters.get("category")), 3 if limit is None else limit
    with open_existing_archive(db) as archive:
        if markdown or html or output or title or since_last is not None:
            briefing = archive.briefing(
                title=title, since_last=since_last, limit=count, max_per_source=max_per_source, **filters
            )
            if as_json:
                print_json(briefing.as_dict())
            else:
                _write_briefing(
                    briefing, output, "html" if html else "markdown" if markdown else None, archive.path
                )
            sys.stdout.flush()  # A briefing that could not be written must not count as delivered.
            if since_last and not preview:
                archive.mark_briefing(briefing)
        elif len(categories) == 1 and filters.keys() <= {"category", "since"}:
            ranked = archive.rank_feeds(
                categories[0], since=filters.get("since"), limit=20 if limit is None else limit
            )
            _print_ranking(categories[0], ranked, as_json)
        else:
            summary = archive.summary(leading=count, max_per_source=max_per_source, **filters)
            if as_json:
                print_json(summary.as_dict())
            else:
                _print_summary(summary, is_filtered=not filters.keys() <= {"since"})


def _write_briefing(
    briefing: Briefing, output: Path | None, format: DocumentFormat | None, database: Path
) -> None:
    """Without a `format`, the suffix of `output` selects it."""
    from newscat.archive.briefing_formats import render_briefing
    from newscat.utils.files import atomic_path

    if output is None:
        print_text(render_briefing(briefing, format or "markdown").rstrip("\n"))
        return
    if not (format := format or _FORMATS.get(output.suffix.lower())):
        raise UsageError(f"--output must end in .md or .html, or go with --markdown or --html: {output}.")
    if output.resolve() == database.resolve():
        raise UsageError(f"--output {output} is the database. Name another file.")
    with atomic_path(output) as path:
        path.write_text(render_briefing(briefing, format), encoding="utf-8")
    print_stderr(f"Wrote a briefing on {pluralize(briefing.story_count, 'story')} to {output}.")


def _print_ranking(category: str, ranked: list[FeedShare], as_json: bool) -> None:
    if as_json:
        print_json({"category": category, "feeds": [feed.as_dict() for feed in ranked]})
    elif ranked:
        rows = (
            (
                feed.feed_id,
                feed.feed,
                f"{feed.stories:,} of {feed.total:,}",
                f"{feed.share:.0%}",
                format_bar(feed.share),
            )
            for feed in ranked
        )
        print_table(["id", "feed", "stories", "share", ""], rows, ["id", "stories", "share"])
    else:
        print_text(f"No feed has stories in {to_one_line(category)}.")


def _print_summary(summary: Summary, *, is_filtered: bool) -> None:
    since = f" since {summary.since[:16].replace('T', ' ')} UTC" if summary.since else ""
    subject = summary.feed or ("Matches" if is_filtered else "All feeds")
    print_text(f"{to_one_line(subject)}: {pluralize(summary.total, 'story')}{since}")
    if not summary.total:
        return
    for event in summary.events:
        print_text()
        print_event(event)
    print_text()
    print_table(["category", "stories", "share", ""], _build_distribution_rows(summary), ["stories", "share"])
    if len(summary.timeline) > 1:
        first = summary.timeline[0].start + " and earlier" * bool(summary.earlier)
        last = summary.timeline[-1].start + " and later" * bool(summary.later)
        print_text(f"\nBy {summary.step}, {first} to {last}")
        tops = [to_one_line(top) for top in summary.categories][:_MAX_CATEGORIES]
        for name, top in zip(tops, summary.categories, strict=False):
            line = _format_sparkline([period.categories.get(top, 0) for period in summary.timeline])
            print_text(f"{name:<{max(map(len, tops))}}  {line}")
    if summary.terms:
        print_text(f"\nTelling words: {to_one_line(', '.join(summary.terms))}")
    for top, stories in summary.leading.items():
        print_text(f"\n{to_one_line(top)}")
        for story in stories:
            copies = f", {len(story.other_sources) + 1} sources" if story.other_sources else ""
            source = f"{story.feed}, " if story.feed and not summary.feed else ""
            print_text(
                f"  {to_one_line(f'#{story.id} {story.headline} ({source}{story.published[:10]}{copies})')}"
            )


def _build_distribution_rows(summary: Summary) -> list[tuple[str, str, str, str]]:
    counts = []
    for top, count in list(summary.categories.items())[:_MAX_CATEGORIES]:
        subs = [item for item in summary.subcategories.items() if item[0].startswith(f"{top}/")]
        counts += [(top, count), *subs[:_MAX_SUBCATEGORIES]]
    if others := list(summary.categories.values())[_MAX_CATEGORIES:]:
        counts.append((f"{len(others):,} others", sum(others)))
    if summary.unplaced:
        counts.append(("unplaced", summary.unplaced))
    return [
        (name, f"{count:,}", f"{count / summary.total:.0%}", format_bar(count / summary.total))
        for name, count in counts
    ]


def _format_sparkline(counts: list[int]) -> str:
    highest = max(*counts, 1)
    return "".join(_LEVELS[-(-count * 8 // highest)] for count in counts)
