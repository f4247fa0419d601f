"""Pages of events: the front page, one event's sources and timeline, and the briefing."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response
from pydantic import Field

from newscat.archive import Archive
from newscat.storage.filter_spec import FilterSpec
from newscat.web import limits
from newscat.web.archives import RequestArchive
from newscat.web.filter_view import FilterView, PageFilter
from newscat.web.filters import Id, Name, Offset
from newscat.web.forms import confirm_action
from newscat.web.rendering import render_page

router = APIRouter(include_in_schema=False)
_TODAY = "24h"
_EVENTS_PER_CATEGORY, _PAGE_SIZE = 5, 25


class EventListParameters(PageFilter):
    offset: Offset = 0


class BriefingParameters(PageFilter):
    title: Name = ""
    since_last: Name = ""


class ShownBriefing(BriefingParameters):
    last_id: int = Field(ge=0, le=limits.LARGEST_ID)
    """A story that arrived while the page was open belongs to the next briefing."""


def _choose_default_since(archive: Archive, spec: FilterSpec) -> str | None:
    """Return the start of the last 24 hours that have a match, or None if `spec` has a period of its own."""
    if spec.keys() & {"since", "until", "added_since", "event"}:
        return None
    for story in archive.search(**spec, order="newest", limit=1, counts=False):
        if (published := datetime.fromisoformat(story.published)) < datetime.now(UTC) - timedelta(days=1):
            return f"{published - timedelta(days=1):%Y-%m-%dT%H:%MZ}"
    return _TODAY


@router.get("/events")
def show_events(
    request: Request, parameters: Annotated[EventListParameters, Query()], archive: RequestArchive
) -> Response:
    view, spec = FilterView(request, archive, parameters, "/events"), parameters.get_spec()
    default_since, events, sections = None, None, None
    with view.capture_errors():
        if default_since := _choose_default_since(archive, spec):
            spec["since"] = default_since
        if parameters.category:
            events = archive.events(**spec, limit=_PAGE_SIZE, offset=parameters.offset)
        else:
            sections = archive.events_by_category(**spec, limit=_EVENTS_PER_CATEGORY)
    return view.render_page(
        "events.html",
        default_since=default_since,
        is_today=default_since == _TODAY,
        since=spec.get("since"),
        events=events,
        sections=sections,
    )


@router.get("/events/{id}")
def show_event(request: Request, id: Id, archive: RequestArchive) -> Response:
    return render_page(request, "event.html", tree=archive.tree, timeline=archive.event(id))


@router.get("/briefing")
def show_briefing(
    request: Request, parameters: Annotated[BriefingParameters, Query()], archive: RequestArchive
) -> Response:
    view, spec, briefing = FilterView(request, archive, parameters, "/briefing"), parameters.get_spec(), None
    with view.capture_errors():
        if not parameters.since_last and (default_since := _choose_default_since(archive, spec)):
            spec["since"] = default_since
        briefing = archive.briefing(
            **spec, title=parameters.title or None, since_last=parameters.since_last or None
        )
    return view.render_page("briefing.html", briefing=briefing, since=spec.get("since"))


@router.post("/briefing")
def mark_briefing(
    request: Request, form: Annotated[ShownBriefing, Form()], archive: RequestArchive
) -> Response:
    spec = form.get_spec() | {"last_id": form.last_id}
    archive.mark_briefing(archive.briefing(**spec, since_last=form.since_last))
    return confirm_action(request, "Marked as sent. The next one starts here.", default="/briefing")
