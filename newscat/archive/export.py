"""Exports: changes since a cursor, and stories as a table."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from newscat.exceptions import UsageError
from newscat.storage import change_log
from newscat.storage.database import Database
from newscat.storage.records import Record, Story

MAX_CHANGES = 10_000


@dataclass(frozen=True, slots=True)
class Changes(Record):
    stories: list[dict[str, Any]]
    """Each story once, as it is now, in the order of their latest changes."""
    cursor: str
    """The value of `after` for the next page."""
    more: bool


@dataclass(frozen=True, slots=True)
class ExportService:
    database: Database

    def read_changes(self, after: str | None = None, limit: int = 1000) -> Changes:
        """Return up to `limit` stories that were added, edited, rescored, corrected, tagged or deleted.

        `after` is the cursor of an earlier call. Raises `UsageError` if this database did not issue it.
        """
        if not 1 <= limit <= MAX_CHANGES:
            raise UsageError(f"limit must be between 1 and {MAX_CHANGES:,}, not {limit}.")
        with self.database.read_transaction() as connection:
            number = change_log.parse_cursor(connection, after)
            stories = change_log.read_changes(connection, number, limit)
            cursor = stories[-1]["cursor"] if stories else str(after).strip() if number else "0"
            has_more = change_log.parse_cursor(connection, cursor) < change_log.get_last_change_number(
                connection
            )
        return Changes(stories, cursor, has_more)

    def iterate_change_pages(self, after: str | None = None, limit: int | None = None) -> Iterator[Changes]:
        """Yield pages of changes until none is left or `limit` stories have been yielded."""
        remaining = limit or 2**63
        while True:
            page = self.read_changes(after, min(remaining, MAX_CHANGES // 5))
            yield page
            after, remaining = page.cursor, remaining - len(page.stories)
            if not page.more or not remaining:
                return


STORY_COLUMNS = (
    *("id", "published", "feed", "title", "summary", "url", "author", "language"),
    *("predicted", "confidence", "runner_up", "basis", "also", "tags", "external_id", "undated", "iptc"),
    *("event_id", "text"),
)
"""None is called `category`, so that a model's verdicts are not taken for labels."""


def build_columns(stories: Sequence[Story]) -> list[list[object]]:
    columns = ([getattr(story, name) for story in stories] for name in STORY_COLUMNS)
    return [["|".join(cell) if isinstance(cell, tuple) else cell for cell in column] for column in columns]


def encode_csv(batches: Iterable[Sequence[Story]], *, marked: bool = False) -> Iterator[bytes]:
    """Yield UTF-8 CSV. If `marked`, it starts with the byte-order mark that Excel needs."""
    from newscat.tables.writing import TableFormat

    table = TableFormat(".csv", STORY_COLUMNS, marked=marked)
    return map(bytes, table.chunks(table.encode(build_columns(batch)) for batch in batches if batch))
