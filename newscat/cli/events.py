"""`newscat events`: what several publishers are reporting."""

from typing import TYPE_CHECKING, Annotated

import typer

from newscat.cli.filters import add_filter_flags
from newscat.cli.inputs import open_existing_archive
from newscat.cli.options import AsJson, Database
from newscat.cli.output import print_json, print_text, to_one_line
from newscat.storage.filter_spec import FilterSpec
from newscat.utils import format_list, pluralize

if TYPE_CHECKING:
    from newscat.storage.events import Event, Events, EventTimeline

app = typer.Typer()
_MAX_SOURCES = 5


@app.command("events")
@add_filter_flags(omit=["query", "event"])
def list_events(
    filters: FilterSpec,
    query: Annotated[
        list[str] | None, typer.Argument(metavar="[QUERY]", help="Only stories that match this search query.")
    ] = None,
    event: Annotated[
        int | None, typer.Option(metavar="ID", help="Show all the stories of this event, oldest first.")
    ] = None,
    min_sources: Annotated[int, typer.Option(min=1, help="Only events that this many sources carry.")] = 1,
    limit: Annotated[int, typer.Option(min=0, help="The most events.")] = 20,
    offset: Annotated[int, typer.Option(min=0, help="Skip this many events.")] = 0,
    db: Database = None,
    as_json: AsJson = False,
) -> None:
    """List events by their number of sources, each with its best headline."""
    filters["query"] = " ".join(query or ())
    with open_existing_archive(db) as archive:
        if event is not None:
            timeline = archive.event(event)
            return print_json(timeline.as_dict()) if as_json else _print_timeline(timeline)
        events = archive.events(min_sources=min_sources, limit=limit, offset=offset, **filters)
    return print_json(events.as_dict()) if as_json else _print_events(events)


def print_event(event: Event) -> None:
    dates = " to ".join(dict.fromkeys((event.first_published[:10], event.last_published[:10])))
    names = [source.feed for source in event.sources if source.feed]
    fields = (
        f"event {event.id}",
        f"{pluralize(event.source_count, 'source')}, {pluralize(event.story_count, 'story')}",
        event.category or "unplaced",
        dates,
    )
    print_text(to_one_line(event.headline))
    for line in (" · ".join(fields), event.summary, format_list(names, _MAX_SOURCES), event.story.url):
        if line:
            print_text(f"  {to_one_line(line)}")


def _print_events(events: Events) -> None:
    for event in events:
        print_event(event)
        print_text()
    last = events.offset + len(events)
    if len(events) in (0, events.total):
        print_text(f"{pluralize(events.total, 'event')}." if events.total else "No event matches.")
    else:
        more = f" The next page: --offset {last}" if last < events.total else ""
        print_text(f"Events {events.offset + 1:,} to {last:,} of {events.total:,}.{more}")


def _print_timeline(timeline: EventTimeline) -> None:
    print_event(timeline.event)
    print_text()
    for story in timeline.stories:
        moment = "undated" if story.undated else story.published[:16].replace("T", " ")
        source = f" ({story.feed})" if story.feed else ""
        print_text(f"{moment:<16}  {to_one_line(f'#{story.id} {story.headline}{source}')}")
