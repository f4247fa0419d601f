"""API routes that classify texts without storing them."""

from collections.abc import Mapping
from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.config import JsonDict
from pydantic_core import to_json

from newscat.exceptions import UsageError
from newscat.taxonomy.tree import Tree
from newscat.types import Basis, Verdict, path_text
from newscat.web import limits
from newscat.web.archives import RequestArchive
from newscat.web.bodies import Text, build_body_config

router = APIRouter()
Threshold = Annotated[
    float | None, Field(ge=0, le=1, description="By default the database's. 0 always gives the best guess.")
]
_EXAMPLE_STORY: JsonDict = {"title": "Central bank holds interest rates as inflation eases"}


class StoryInput(BaseModel):
    model_config = ConfigDict(extra="forbid")
    title: Text | None = None
    text: Text | None = None


def _wrap_plain_text(value: object) -> object:
    return {"text": value} if isinstance(value, str) else value


StoryOrText = Annotated[
    StoryInput, BeforeValidator(_wrap_plain_text, json_schema_input_type=str | StoryInput)
]


class ClassifyRequest(StoryInput):
    model_config = build_body_config(_EXAMPLE_STORY)
    threshold: Threshold = None


class ClassifyBatchRequest(BaseModel):
    model_config = build_body_config({"stories": [_EXAMPLE_STORY, "Qualifier reaches the Wimbledon final"]})
    stories: list[StoryOrText] = Field(max_length=limits.BATCH_STORIES, fail_fast=True)
    threshold: Threshold = None


class VerdictResponse(BaseModel):
    predicted: str = Field(description="The category's path.")
    confidence: float = Field(description="The probability that the top category is right.")
    runner_up: str
    basis: Basis
    also: list[str] = Field(description="Further categories that it clearly fits.")
    iptc: str = Field(description="The code of the category's nearest IPTC Media Topic, or empty.")


class VerdictListResponse(BaseModel):
    verdicts: list[VerdictResponse]


def _serialize_verdict(tree: Tree, verdict: Verdict) -> dict[str, object]:
    return {**verdict.as_dict(), "iptc": tree.get_iptc_code(verdict.path) if verdict.placed else ""}


@router.post("/classify", response_model=VerdictResponse, name="classify")
def classify_story(body: ClassifyRequest, archive: RequestArchive) -> Mapping[str, object]:
    """The verdict of the database's model on a title, a text or both. Nothing is stored."""
    if body.title is None and body.text is None:
        raise UsageError("Give a title, a text or both.")
    (verdict,) = archive.classify([body.text], [body.title], threshold=body.threshold)
    return _serialize_verdict(archive.tree, verdict)


@router.post("/classify/batch", response_model=VerdictListResponse)
def classify_many(body: ClassifyBatchRequest, archive: RequestArchive) -> Response:
    """A verdict for each story, in the same order. A story is a plain string, or has a title and a text."""
    texts, titles = [story.text for story in body.stories], [story.title for story in body.stories]
    tree, verdicts = archive.tree, archive.classify(texts, titles, threshold=body.threshold)
    # Bypasses response validation, which would take as long as the scoring.
    document = to_json({"verdicts": [_serialize_verdict(tree, verdict) for verdict in verdicts]})
    return Response(document, media_type="application/json")


@router.get("/categories", name="categories")
def list_categories(archive: RequestArchive) -> list[str]:
    """The paths in the database's tree: top categories first, then subcategories."""
    return list(map(path_text, archive.tree.paths))
