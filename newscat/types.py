"""Records that the model, the store and the front ends share."""

from collections.abc import Callable
from dataclasses import dataclass, fields, make_dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple, cast, get_args

CategoryPath = tuple[str, ...]
Basis = Literal["model", "rule", "person", "too-few-words", "other-language", "low-confidence"]

Spans = tuple[tuple[int, int], ...]
"""Half-open character ranges."""
ProgressCallback = Callable[[str, int, int], None]
"""Called with progress as (step, done, total); a total of 0 is unknown."""

BASES: tuple[Basis, ...] = get_args(Basis)
"""Databases store a basis as its index here."""
UNPLACED_BASES: tuple[Basis, ...] = ("too-few-words", "other-language", "low-confidence")
NO_MODEL = "none"
"""The value of `model` that uses only a tree's keywords."""
DEFAULT_THRESHOLD = 0.5


def ignore_progress(step: str, done: int, total: int) -> None:
    """The default `ProgressCallback`."""


def path_text(path: CategoryPath) -> str:
    return "/".join(path)


def make_fast_constructor[Frozen](record_type: type[Frozen]) -> Callable[..., Frozen]:
    """Return a faster constructor for a frozen dataclass, which would set each field by a call."""
    names = [field.name for field in fields(cast(Any, record_type))]
    mutable_type = make_dataclass("Draft", names, bases=record_type.__bases__, slots=True)

    def create_record(*values: object) -> Frozen:
        record: Frozen = mutable_type(*values)
        record.__class__ = record_type
        return record

    return create_record


@dataclass(frozen=True, slots=True)
class Verdict:
    """The predicted category of one story, with its confidence and basis."""

    path: CategoryPath
    """`(top, sub)` or `(top,)`. Unplaced: `("misc",)`, or `()` where the tree has no misc."""
    confidence: float
    """The probability that the top category is right. Unplaced: that of the best guess."""
    runner_up: CategoryPath = ()
    """The next best path. Unplaced: the best guess."""
    basis: Basis = "model"
    also: tuple[CategoryPath, ...] = ()
    """Further categories that the story clearly fits: a second category, or a tag model's other tags."""

    @property
    def placed(self) -> bool:
        return self.basis not in UNPLACED_BASES

    @property
    def category(self) -> str | None:
        return self.path[0] if self.path else None

    @property
    def subcategory(self) -> str | None:
        return self.path[1] if len(self.path) > 1 else None

    @property
    def predicted(self) -> str:
        return path_text(self.path)

    def as_dict(self) -> dict[str, str | float | list[str]]:
        """The verdict under the names that files and JSON use."""
        return {
            "predicted": self.predicted,
            "confidence": round(self.confidence, 4),
            "runner_up": path_text(self.runner_up),
            "basis": self.basis,
            "also": [path_text(path) for path in self.also],
        }


@dataclass(frozen=True, slots=True)
class Evidence:
    """What one term adds to a category's score: positive is for, negative against."""

    term: str
    weight: float
    title_spans: Spans = ()
    """The term's occurrences."""
    text_spans: Spans = ()


@dataclass(frozen=True, slots=True)
class Reason:
    """One level's score: `bias` and the weights of `evidence` add up to `score`."""

    path: CategoryPath
    score: float
    bias: float
    evidence: tuple[Evidence, ...]
    """In order of decreasing weight."""


@dataclass(frozen=True, slots=True)
class Explanation:
    verdict: Verdict
    reasons: tuple[Reason, ...]
    """For the top category of the model's best guess, then for its subcategory."""
    keywords: tuple[Evidence, ...] = ()
    """The keywords that matched, where a rule decided."""


class Fingerprint(NamedTuple):
    """Hashes of an entry's parts, by which it is recognized when the feed lists it again."""

    guid: int | None
    link: int | None
    title: int | None
    text: int
    content: int
    """The hash of every stored field but the date, so it differs after an edit."""
    media: int | None
    """The hash of the enclosure's file name."""
    date: datetime | None


class StoryVersion(NamedTuple):
    """A listed entry or a stored story, as the identity decision sees it."""

    fingerprint: Fingerprint
    title: str
    text: str
    """Without boilerplate. Like `title`, it is empty for a story that has been pruned."""
    has_own_id: bool = False
    """The entry's id is not merely its link."""
    date_is_modified: bool = False
    """Its date is the time of its last edit."""
    is_migrated: bool = False
    """It was stored in database format 1."""
