"""API routes for events and briefings."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import JSONResponse
from pydantic import Field

from newscat.archive.briefing_formats import render_briefing
from newscat.archive.summaries import MAX_NAME_LENGTH, MAX_PER_SOURCE
from newscat.storage.events import Events, EventTimeline
from newscat.storage.summaries import Briefing
from newscat.web import limits
from newscat.web.archives import RequestArchive
from newscat.web.filters import FilterParameters, Id, Name, Offset

router = APIRouter()
_MEDIA_TYPES = {"markdown": "text/markdown", "html": "text/html"}
_FILE_NAMES = {"markdown": "briefing.md", "html": "briefing.html"}
_RESPONSES: dict[int | str, dict[str, object]] = {
    200: {"content": {media_type: {"schema": {"type": "string"}} for media_type in _MEDIA_TYPES.values()}}
}


class EventParameters(FilterParameters):
    min_sources: int = Field(1, ge=1, le=limits.LARGEST_ID, description="Only events with this many sources.")
    limit: int = Field(20, ge=1, le=limits.PAGE_STORIES, description="Events on one page.")
    offset: Offset = Field(0, description="Events to pass over.")


class BriefingParameters(FilterParameters):
    title: Name | None = None
    since_last: str | None = Field(
        None,
        max_length=MAX_NAME_LENGTH,
        description="The name of a recurring briefing: only the stories that arrived after its last one.",
    )
    limit: int = Field(3, ge=0, le=limits.LEADING_STORIES, description="Events for each category.")
    max_per_source: int = Field(
        MAX_PER_SOURCE, ge=0, le=limits.LEADING_STORIES, description="In each category. 0 is no cap."
    )
    format: Literal["json", "markdown", "html"] = "json"


@router.get("/events", name="events")
def list_events(parameters: Annotated[EventParameters, Query()], archive: RequestArchive) -> Events:
    """The events of the matching stories, by their number of sources."""
    return archive.events(**parameters.get_search_arguments())


@router.get("/events/{id}", name="event")
def get_event(id: Id, archive: RequestArchive) -> EventTimeline:
    """One event, with its stories oldest first."""
    return archive.event(id)


def _build_briefing(parameters: BriefingParameters, archive: RequestArchive) -> tuple[Briefing, Response]:
    arguments = parameters.get_search_arguments()
    del arguments["format"]
    briefing = archive.briefing(**arguments)
    if parameters.format == "json":
        return briefing, JSONResponse(briefing.as_dict())
    # As a download, the document keeps its styles, which this site's content security policy would block.
    headers = {"Content-Disposition": f'attachment; filename="{_FILE_NAMES[parameters.format]}"'}
    document = render_briefing(briefing, parameters.format)
    return briefing, Response(document, media_type=_MEDIA_TYPES[parameters.format], headers=headers)


@router.get("/briefing", name="briefing", response_model=Briefing, responses=_RESPONSES)
def get_briefing(parameters: Annotated[BriefingParameters, Query()], archive: RequestArchive) -> Response:
    """The leading events and rising terms, as JSON or as a document. It records nothing."""
    return _build_briefing(parameters, archive)[1]


@router.post("/briefing", response_model=Briefing, responses=_RESPONSES)
def deliver_briefing(parameters: Annotated[BriefingParameters, Query()], archive: RequestArchive) -> Response:
    """The same, and the next briefing with this `since_last` starts where this one ends."""
    briefing, response = _build_briefing(parameters, archive)
    archive.mark_briefing(briefing)
    return response
