"""The results of one run of `ingest`."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from newscat.archive.delivery import AlertReport
from newscat.storage.records import Record

Status = Literal["updated", "unchanged", "waiting", "subscribed", "skipped", "failed"]


@dataclass(frozen=True, slots=True)
class SourceResult(Record):
    source: str
    """A file, or a URL without its password and with its keys masked."""
    status: Status
    new: int = 0
    edited: int = 0
    message: str = ""


@dataclass(slots=True)
class IngestReport:
    results: list[SourceResult] = field(default_factory=list)
    categories: Counter[str] = field(default_factory=Counter)
    """The new stories by path, with the unplaced under `unplaced`."""
    pruned: int = 0
    busy: bool = False
    """Nothing was polled, because another run holds the poll lock."""
    newer_model: bool = False
    """The database uses a bundled model, and this newscat brings another."""
    alerts: AlertReport = field(default_factory=AlertReport)
    on_result: Callable[[SourceResult], None] | None = field(default=None, repr=False)

    def add(self, result: SourceResult) -> None:
        self.results.append(result)
        if self.on_result:
            self.on_result(result)

    @property
    def new(self) -> int:
        return sum(result.new for result in self.results)

    @property
    def edited(self) -> int:
        return sum(result.edited for result in self.results)

    @property
    def failures(self) -> list[SourceResult]:
        return [result for result in self.results if result.status == "failed"]

    @property
    def all_failed(self) -> bool:
        return len(self.failures) == len(self.results) > 0

    def as_dict(self) -> dict[str, object]:
        return {
            "new": self.new,
            "edited": self.edited,
            "pruned": self.pruned,
            "failed": len(self.failures),
            "categories": dict(self.categories.most_common()),
            "sources": [result.as_dict() for result in self.results],
            "busy": self.busy,
            "newer_model": self.newer_model,
            "alerts": self.alerts.as_dict(),
        }
