"""Query parameters that select stories, shared by pages, the API and output feeds."""

from typing import Annotated, Any, Self

from fastapi import Path
from pydantic import BaseModel, ConfigDict, Field, model_validator

from newscat.storage.filter_spec import MAX_FILTER_VALUES, FilterSpec, MutedMode, build_filter_spec
from newscat.storage.query_syntax import MAX_QUERY_LENGTH
from newscat.storage.records import Fold, Order
from newscat.web import limits

Id = Annotated[int, Path(ge=1, le=limits.LARGEST_ID)]
Name = Annotated[str, Field(max_length=limits.PARAMETER_CHARACTERS)]
Names = Annotated[list[Name], Field(max_length=MAX_FILTER_VALUES)]
Offset = Annotated[int, Field(ge=0, le=10**9)]
TIME_DESCRIPTION = "A date, an ISO 8601 time, or a time ago such as 24h or 7d."


class Parameters(BaseModel):
    # Ignoring a misspelled filter would match every story.
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_values(cls, values: dict[str, object]) -> dict[str, object]:
        """HTML forms submit empty fields too."""
        return {name: value for name, value in values.items() if value not in ("", [""])}

    def get_explicit_values(self) -> dict[str, object]:
        return self.model_dump(exclude_defaults=True)


class FilterParameters(Parameters):
    """The keys of `FilterSpec`, with `q` for `query`."""

    q: str = Field(
        "",
        max_length=MAX_QUERY_LENGTH,
        description='Words, "phrases", prefix*, AND, OR, NOT, brackets, and fields such as title:word.',
    )
    category: list[Name] = Field(
        [], max_length=limits.CATEGORY_FILTERS, description="Any of these, such as sports/tennis or unplaced."
    )
    exclude: list[Name] = Field(
        [], max_length=limits.CATEGORY_FILTERS, description="None of these categories."
    )
    feed: Names = Field([], description="Any of these feeds, by id, address or title.")
    exclude_feed: Names = Field([], description="None of these feeds.")
    folder: Names = Field([], description="The feeds of these folders and their subfolders.")
    exclude_folder: Names = Field([], description="None of the feeds of these folders.")
    tag: Names = Field([], description="Any of these tags.")
    exclude_tag: Names = Field([], description="None of these tags.")
    language: Names = Field([], description="Any of these ISO 639 codes, such as en or de.")
    since: Name | None = Field(None, description=TIME_DESCRIPTION)
    added_since: Name | None = Field(None, description=f"By the time of storing. {TIME_DESCRIPTION}")
    until: Name | None = Field(None, description=TIME_DESCRIPTION)
    min_confidence: float | None = Field(None, ge=0, le=1, description="Only verdicts at least this sure.")
    event: int | None = Field(None, ge=1, le=limits.LARGEST_ID, description="Only this event's stories.")
    muted: MutedMode = Field("hide", description="What to do with the stories that rules have muted.")
    saved: Name | None = Field(None, description="The name of a saved search.")

    @classmethod
    def from_spec(cls, spec: FilterSpec) -> Self:
        values = build_filter_spec(filters=spec)
        return cls.model_validate({"q" if key == "query" else key: value for key, value in values.items()})

    def get_spec(self) -> FilterSpec:
        return build_filter_spec(
            self.q, self.model_dump(include=FilterParameters.model_fields.keys() - {"q"})
        )

    def get_filters(self) -> dict[str, object]:
        return self.model_dump(include=set(FilterParameters.model_fields), exclude_defaults=True)

    def get_search_arguments(self) -> dict[str, Any]:
        """Return the keyword arguments of `Archive.search`."""
        return {"query" if name == "q" else name: value for name, value in self.model_dump().items()}


class OrderedParameters(FilterParameters):
    order: Order | None = Field(None, description="By default relevance, or newest where there are no words.")
    fold: Fold | None = Field(None, description="What to show only once: by default, duplicates.")


class SearchParameters(OrderedParameters):
    limit: int = Field(25, ge=1, le=limits.PAGE_STORIES, description="Stories on one page.")
    offset: Offset = Field(0, description="Stories to pass over.")
    last_id: int | None = Field(
        None,
        ge=0,
        le=limits.LARGEST_ID,
        description="That of the first page's result, so that no story repeats.",
    )
    seen: list[int] = Field(
        [], max_length=limits.PAGE_STORIES, description="The ids on the previous page, in case ranks change."
    )
