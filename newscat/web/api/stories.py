"""API routes for stored stories: search, corrections, pushes and the change log."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field

from newscat.archive.causes import StoryExplanation
from newscat.archive.export import MAX_CHANGES, Changes, encode_csv
from newscat.archive.push import Pushed, RowOutcome
from newscat.storage.records import Results, Story
from newscat.storage.tags import Tag
from newscat.web import limits
from newscat.web.archives import RequestArchive, StreamingArchive
from newscat.web.bodies import Text, build_body_config
from newscat.web.filters import Id, Name, OrderedParameters, Parameters, SearchParameters

router = APIRouter()


class CsvResponse(StreamingResponse):
    media_type = "text/csv"


class CorrectionRequest(BaseModel):
    model_config = build_body_config({"category": "sports/tennis"})
    category: Name


class PushedStoryInput(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)
    id: Name | int = Field(description="Your own id. Pushing it again replaces the story.")
    title: Text | None = None
    text: Text | None = None
    summary: Text | None = None
    url: Text | None = None
    author: Text | None = None
    feed: Name | None = Field(None, description="A name for its source.")
    published: Name | int | None = Field(None, description="ISO 8601, or Unix time.")
    deleted: bool = False


class PushRequest(BaseModel):
    model_config = build_body_config(
        {"stories": [{"id": "a1", "title": "Telescope finds water on a distant planet"}]}
    )
    stories: list[PushedStoryInput] = Field(max_length=limits.BATCH_STORIES, fail_fast=True)


@dataclass(frozen=True, slots=True)
class PushResponse(Pushed):
    stories: tuple[RowOutcome, ...] = ()
    """One for each story of the request, in the same order."""


class ChangesParameters(Parameters):
    after: Name | None = Field(None, description="The cursor of the last answer. Without one, everything.")
    limit: int = Field(1000, ge=1, le=MAX_CHANGES)


@router.get("/search", name="search")
def search_stories(parameters: Annotated[SearchParameters, Query()], archive: RequestArchive) -> Results:
    """A page of stories, with the number that each category's filter would find."""
    return archive.search(**parameters.get_search_arguments())


@router.get("/search.csv", response_class=CsvResponse)
def search_as_csv(parameters: Annotated[OrderedParameters, Query()], archive: StreamingArchive) -> Response:
    """Every matching story, for a spreadsheet."""
    chunks = encode_csv(archive.search_all(**parameters.get_search_arguments(), with_text=True), marked=True)
    return CsvResponse(chunks, headers={"Content-Disposition": 'attachment; filename="stories.csv"'})


@router.get("/stories/{id}", name="story")
def get_story(id: Id, archive: RequestArchive) -> Story:
    """One story, with its whole text."""
    return archive.story(id)


@router.get("/stories/{id}/explanation", name="explain")
def explain_story(id: Id, archive: RequestArchive) -> StoryExplanation:
    """What decided a story's verdict, with the words for and against it."""
    return archive.explain(id)


@router.put("/stories/{id}/correction", name="correct")
def correct_story(id: Id, body: CorrectionRequest, archive: RequestArchive) -> Story:
    """Store a person's label. It wins over the model's verdict at once."""
    archive.correct(id, body.category)
    return archive.story(id)


@router.delete("/stories/{id}/correction")
def undo_correction(id: Id, archive: RequestArchive) -> Story:
    """Withdraw a person's label, so that the model's verdict stands again."""
    archive.uncorrect(id)
    return archive.story(id)


@router.get("/tags", name="tags")
def list_tags(archive: RequestArchive) -> list[Tag]:
    """The names that the `tag` filter takes."""
    return archive.tags()


@router.post("/stories", name="push")
def push_stories(body: PushRequest, archive: RequestArchive) -> PushResponse:
    """Add, replace or delete stories under your own ids. Pushing the same again changes nothing.

    The answer gives each story's id, or why it was skipped.
    """
    records = [story.model_dump() for story in body.stories]
    outcomes: list[RowOutcome] = []
    counts = archive.push(records, on_outcome=outcomes.append) if records else Pushed()
    return PushResponse(**counts.as_dict(), stories=tuple(sorted(outcomes, key=lambda outcome: outcome.row)))


@router.get("/changes", name="changes")
def list_changes(parameters: Annotated[ChangesParameters, Query()], archive: RequestArchive) -> Changes:
    """The stories that were added, edited, rescored, corrected, tagged or deleted since a cursor."""
    return archive.changes(parameters.after, parameters.limit)
