"""API routes for review, for labels in bulk and on tags, and for learning from them."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from newscat.archive.learning import LearningStatus
from newscat.archive.review import MAX_QUESTIONS, Answer
from newscat.storage.records import Story
from newscat.storage.review import Question, Scope
from newscat.web import limits
from newscat.web.archives import RequestArchive
from newscat.web.bodies import build_body_config
from newscat.web.filters import FilterParameters, Id, Name

router = APIRouter()
Token = Annotated[
    str, Field(min_length=1, max_length=200, description="Any text that identifies this answer for its undo.")
]


class ReviewParameters(FilterParameters):
    limit: int = Field(20, ge=1, le=MAX_QUESTIONS)


class SkipRequest(BaseModel):
    model_config = build_body_config({"scope": "story"})
    scope: Scope = Field("story", description="That of the question.")


class UndoAnswerRequest(SkipRequest):
    model_config = build_body_config({"token": "f3a9c1"})
    token: Token


class AnswerRequest(UndoAnswerRequest):
    model_config = build_body_config({"category": "sports/tennis", "token": "f3a9c1"})
    category: Name


class UndoAnswerResponse(BaseModel):
    withdrawn: bool = Field(description="False if the label is not, or no longer, that of this answer.")


class BulkCorrectionRequest(BaseModel):
    model_config = build_body_config({"ids": [1, 2], "category": "sports/tennis"})
    ids: list[Annotated[int, Field(ge=1, le=limits.LARGEST_ID)]] = Field(
        min_length=1, max_length=limits.BATCH_STORIES, fail_fast=True
    )
    category: Name | None = Field(description="null withdraws the labels.")


class TagLabelRequest(BaseModel):
    model_config = build_body_config({"tag": "nba", "member": True})
    tag: Name
    member: bool | None = Field(description="true adds the story, false removes it, null withdraws either.")


class UndoLearningRequest(BaseModel):
    model_config = build_body_config({"run": None})
    run: int | None = Field(None, description="The id of the last run. If a later one exists, it is refused.")


@router.get("/review", name="review")
def list_questions(
    parameters: Annotated[ReviewParameters, Query()], archive: RequestArchive
) -> list[Question]:
    """The stories, and whole feeds, whose labels would teach the model most."""
    return archive.review(parameters.limit, **parameters.get_spec())


@router.post("/review/{id}/answer")
def answer_question(id: Id, body: AnswerRequest, archive: RequestArchive) -> Answer:
    """Label a question's story or feed, unless someone else has done so in the meantime."""
    return archive.answer(id, body.category, body.token, body.scope)


@router.post("/review/{id}/skip", status_code=204)
def skip_question(id: Id, body: SkipRequest, archive: RequestArchive) -> None:
    """Do not ask this question again."""
    archive.skip(id, body.scope)


@router.post("/review/{id}/undo")
def undo_answer(id: Id, body: UndoAnswerRequest, archive: RequestArchive) -> UndoAnswerResponse:
    """Take back a skip or an answer. Another person's label stays."""
    archive.skip(id, body.scope, skipped=False)
    return UndoAnswerResponse(withdrawn=archive.undo_answer(id, body.token, body.scope))


@router.post("/corrections")
def correct_stories(body: BulkCorrectionRequest, archive: RequestArchive) -> list[Story]:
    """Label several stories, or none if an id is unknown."""
    if body.category is None:
        archive.uncorrect(body.ids)
    else:
        archive.correct(body.ids, body.category)
    return archive.stories(body.ids)


@router.put("/stories/{id}/tags")
def correct_tag(id: Id, body: TagLabelRequest, archive: RequestArchive) -> Story:
    """Add a story to a tag or remove it. The tag learns from that."""
    archive.correct_tag(body.tag, id, body.member)
    return archive.story(id)


@router.get("/learning", name="learning")
def get_learning_status(archive: RequestArchive) -> LearningStatus:
    """The label count and the last run, with its cross-validated gain and the stories that it moved."""
    return archive.learning_status()


@router.post("/learning", name="learn")
def learn_from_labels(archive: RequestArchive) -> LearningStatus:
    """Learn from new labels now. The server also does so by itself, a few seconds after the last one."""
    archive.learn()
    return archive.learning_status()


@router.post("/learning/undo")
def undo_learning(archive: RequestArchive, body: UndoLearningRequest | None = None) -> LearningStatus:
    """Go back to the model from before the last run, until there are new labels."""
    archive.undo_learning(body.run if body else None)
    return archive.learning_status()
