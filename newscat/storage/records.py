"""The records that storage accepts and returns."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, Literal, NamedTuple

from newscat.types import CategoryPath, Spans, Verdict, make_fast_constructor

Order = Literal["relevance", "newest", "oldest", "added"]
Fold = Literal["duplicates", "event"]
"""What search results show once."""
CONFIDENCE_SCALE = 10_000
"""A confidence of 1 in the column `filings.confidence`."""
UNPLACED = "unplaced"
"""As a category filter, this finds the stories that have no category."""


class Record:
    __slots__ = ()

    def as_dict(self) -> dict[str, Any]:
        """Return the record in the JSON form of the command line and the API."""
        return {item.name: _to_json_value(getattr(self, item.name)) for item in fields(self)}  # type: ignore[arg-type]


def _to_json_value(value: object) -> object:
    if isinstance(value, tuple):
        return [_to_json_value(item) for item in value]
    if isinstance(value, dict):
        return {key: _to_json_value(item) for key, item in value.items()}
    return value.as_dict() if isinstance(value, Record) else value


@dataclass(frozen=True, slots=True)
class NewStory:
    title: str = ""
    summary: str = ""
    content: str = ""
    """The full text."""
    url: str = ""
    author: str = ""
    publisher_tags: tuple[str, ...] = ()
    published: datetime | str | int | None = None
    """An integer is Unix time. None is the time of storing, or for an edit the date that the story has."""
    feed_id: int | None = None
    external_id: str | None = None
    id: int | None = None
    """The stored story of which this is an edit."""
    boilerplate: Spans = ()
    """The ranges of `content`, or of `summary` if there is no content, that are left out of scoring."""
    is_backlog: bool = False
    """It came with its feed's first poll, so without a date its age is unknown."""
    language: str = ""
    """The ISO 639 code that its feed declares, which helps where the text is too short to tell."""

    @property
    def text(self) -> str:
        """The model's input beside the title."""
        return build_scored_text(self.summary, self.content, self.boilerplate)


build_new_story = make_fast_constructor(NewStory)


def build_scored_text(summary: str, content: str, boilerplate: Spans) -> str:
    """Return the full text without boilerplate, followed by the summary if that is the longer of the two."""
    text = blank_spans(content or summary, boilerplate) if boilerplate else content or summary
    return f"{text}\n{summary}" if 0 < len(content) < len(summary) else text


def blank_spans(text: str, spans: Spans) -> str:
    """Replace the ranges `spans` with spaces, which keeps every character offset."""
    for start, end in spans:
        text = f"{text[:start]}{' ' * (end - start)}{text[end:]}"
    return text


def parse_spans(value: str | None) -> Spans:
    """Parse the column `articles.boilerplate`."""
    return tuple((start, end) for start, end in json.loads(value)) if value else ()


@dataclass(frozen=True, slots=True)
class StoredModel(Record):
    id: int
    digest: str
    name: str
    threshold: float
    added: str


class FeedStatistics(NamedTuple):
    """The sum of the prior-free predictions for a feed's stories."""

    story_count: int
    """The number of stories that were summed. Deleting a story subtracts nothing."""
    totals: bytes
    """Little-endian int64, one for each category of the model."""


class StoryKeys(NamedTuple):
    """What storage derives from stories' texts. The lists are parallel."""

    link_keys: list[int | None]
    headline_keys: list[int | None]
    index_rows: list[tuple[str, str, str]]


@dataclass(frozen=True, slots=True)
class CategorizedStories:
    """Stories that are ready to store. The lists are parallel."""

    stories: list[NewStory]
    verdicts: list[Verdict]
    languages: list[str | None]
    model_id: int
    tag_hits: dict[int, list[bool]]
    """By tag id."""
    stored_statistics: dict[int, FeedStatistics] = field(default_factory=dict)
    """By feed id, as they were stored before `stories` were scored."""
    new_statistics: dict[int, FeedStatistics] = field(default_factory=dict)
    """By feed id, with `stories` included."""
    keys: StoryKeys | None = None
    """None if they are yet to be computed."""


@dataclass(frozen=True, slots=True)
class Source(Record):
    """Another copy of a story."""

    id: int
    feed_id: int | None
    feed: str
    url: str
    title: str


@dataclass(frozen=True, slots=True)
class Story(Record):
    id: int
    group_id: int
    """The id of the first story of its group of duplicates. It never changes."""
    external_id: str | None
    feed_id: int | None
    feed: str
    """The feed's title, or its URL."""
    url: str
    title: str
    summary: str
    author: str
    language: str | None
    published: str
    first_seen: str
    updated: str
    """When its text or category last changed."""
    category: str | None
    subcategory: str | None
    confidence: float
    basis: str
    placed: bool
    predicted: str
    """The full category path."""
    runner_up: str
    also: tuple[str, ...]
    publisher_tags: tuple[str, ...]
    tags: tuple[str, ...]
    other_sources: tuple[Source, ...]
    snippet: str
    """A short part of the text, around the query's words."""
    title_spans: Spans
    snippet_spans: Spans
    text: str | None
    """The full text, or the summary if there is none. `Archive.story` gives it; lists do not."""
    scored_text: str | None
    """The model's input: `text` with spaces in place of boilerplate. Only `Archive.story` gives it."""
    undated: bool
    """The publisher gave no usable date, so `published` is the time when the story was first seen."""
    iptc: str
    """The eight-digit code of its category's nearest IPTC Media Topic, or empty."""
    event_id: int | None
    """The same for all stories about one event."""
    muted: bool
    """A rule hides it, unless a filter asks for muted stories."""

    @property
    def path(self) -> CategoryPath:
        return tuple(name for name in (self.category, self.subcategory) if name is not None)

    @property
    def headline(self) -> str:
        """The title, or for a story without one the start of its text."""
        return self.title or self.snippet[:100] or "(no title)"


build_story = make_fast_constructor(Story)


@dataclass(frozen=True, slots=True)
class Results(Record):
    stories: tuple[Story, ...]
    total: int | None
    """All that match, on every page. None when counts were not asked for."""
    categories: dict[str, int]
    """By `top` and `top/sub`: what the search finds with that category as its filter. Zeros are omitted."""
    unplaced: int
    offset: int
    limit: int
    last_id: int = 0
    """Pass it with the next `offset`, so that stories that arrive meanwhile do not shift the pages."""
    suggestions: tuple[str, ...] = ()
    """Corrected queries that find stories, the likeliest first."""

    def __iter__(self) -> Iterator[Story]:
        return iter(self.stories)

    def __len__(self) -> int:
        return len(self.stories)
