"""API routes that say what feeds are about."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import PlainTextResponse
from pydantic import Field

from newscat.archive.briefing_formats import render_briefing
from newscat.storage.distributions import FeedShare
from newscat.storage.summaries import Summary
from newscat.web import limits
from newscat.web.archives import RequestArchive
from newscat.web.filters import TIME_DESCRIPTION, FilterParameters, Name, Parameters

router = APIRouter()


class SummaryParameters(FilterParameters):
    leading: int = Field(3, ge=0, le=limits.LEADING_STORIES, description="Stories for each category.")


class RankingParameters(Parameters):
    category: Name
    since: Name | None = Field(None, description=TIME_DESCRIPTION)
    limit: int = Field(20, ge=1)


@router.get("/summary", name="summary")
def get_summary(parameters: Annotated[SummaryParameters, Query()], archive: RequestArchive) -> Summary:
    """What the matching stories are about: the mix over time, telling terms and leading stories."""
    return archive.summary(**parameters.get_search_arguments())


@router.get("/summary.md", response_class=PlainTextResponse, name="digest")
def get_digest(parameters: Annotated[SummaryParameters, Query()], archive: RequestArchive) -> str:
    """The briefing as Markdown, with `leading` events for each category."""
    return render_briefing(archive.briefing(limit=parameters.leading, **parameters.get_spec()))


@router.get("/ranking")
def rank_feeds(parameters: Annotated[RankingParameters, Query()], archive: RequestArchive) -> list[FeedShare]:
    """Feeds by their share of a category, with a correction for feeds that have few stories."""
    return archive.rank_feeds(**parameters.model_dump())
