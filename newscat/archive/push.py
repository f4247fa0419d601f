"""Stories pushed by another crawler, under its own ids."""

from __future__ import annotations

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from newscat.archive.models import ModelService
from newscat.exceptions import NewscatError
from newscat.storage import entries
from newscat.storage.database import Database
from newscat.storage.entries import PushedStory
from newscat.storage.records import CategorizedStories, Record
from newscat.tables.columns import Columns
from newscat.tables.formats import TABLE_READERS, get_extension
from newscat.types import ProgressCallback
from newscat.utils import format_list, pluralize
from newscat.utils.threads import run_concurrently, tune_interpreter

if TYPE_CHECKING:
    from newscat.archive.pushed_rows import PushedRow, PushSource

_NAMED_SKIPS = 10
_NO_TEXT = "It has neither a title nor a text."
_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Pushed(Record):
    added: int = 0
    updated: int = 0
    unchanged: int = 0
    deleted: int = 0
    skipped: int = 0
    """Rows with neither a title nor a text."""
    superseded: int = 0
    """Rows whose id and feed a later row of the same batch repeats."""

    def __str__(self) -> str:
        counts = [f"{count:,} {name}" for name, count in self.as_dict().items() if count or name == "added"]
        return f"Pushed stories: {', '.join(counts)}."


@dataclass(frozen=True, slots=True)
class RowOutcome(Record):
    """What a push did with one row."""

    row: int
    """The row's number in its table, from 1."""
    external_id: str
    status: Literal["added", "updated", "unchanged", "deleted", "skipped", "superseded"]
    id: int | None = None
    """The story's id. None if the row names no stored story."""
    reason: str = ""
    """Why the row was not applied."""


def is_table(source: str | os.PathLike[str]) -> bool:
    """Return whether `source` is a table's path or URL, or a directory of nothing but tables."""
    if os.fspath(source).lower().startswith("s3://"):  # No feed is fetched from there.
        return True
    if not os.path.isdir(source):  # noqa: PTH112 (Path.is_dir raises for a name that is too long.)
        return get_extension(source) in TABLE_READERS
    files = [file for file in Path(source).rglob("[!._]*") if file.is_file()]
    return bool(files) and all(get_extension(file) in TABLE_READERS for file in files)


@dataclass(frozen=True, slots=True)
class PushService:
    database: Database
    models: ModelService

    def push_stories(
        self,
        source: PushSource,
        *,
        columns: Columns | None = None,
        report: ProgressCallback | None = None,
        on_outcome: Callable[[RowOutcome], None] | None = None,
    ) -> Pushed:
        """Add, replace or delete stories by the operator's own ids. Pushing the same again changes nothing.

        `source` is a list of dicts, an Arrow table, or table files. Each batch of rows is stored as a whole.
        `on_outcome` receives the outcome of each row, after its batch has been stored.
        """
        from newscat.archive.pushed_rows import BATCH_ROWS, open_sources, read_rows

        tables = open_sources(source, columns)
        counts, skipped = Counter[str](), list[str]()
        done, total = 0, sum(table.row_count for table, _ in tables)
        batches = (
            _Batch(table.location, rows) for table, roles in tables for rows in read_rows(table, roles)
        )
        with tune_interpreter() if total > BATCH_ROWS else nullcontext():
            for batch in self._store_batches(batches):
                counts.update(_report_batch(batch, on_outcome))
                named_rows = batch.skipped_rows[: _NAMED_SKIPS - len(skipped)]
                skipped += [f"{batch.table_name}, row {row.number}" for row in named_rows]
                done += len(batch.rows) + len(batch.skipped_rows)
                _log.debug("Stored %d of %d rows", done, total)
                if report:
                    report("Storing stories", done, total)
        if skipped:
            _log.warning(
                "Skipped %s with no title or text: %s",
                pluralize(counts["skipped"], "row"),
                "; ".join(skipped),
            )
        return Pushed(**counts)

    def _store_batches(self, batches: Iterator[_Batch]) -> Iterator[_Batch]:
        """Store and yield `batches` in order. While one is written, a thread categorizes the next."""
        pending: _Batch | None = None
        while True:
            try:
                batch = next(batches, None)
                # A row's meaning may depend on an earlier row with its id, which must then be stored first.
                if pending and not (batch and set(pending.ids).isdisjoint(batch.ids)):
                    stored, pending = pending, None
                    yield self._store_batch(stored)
                if not batch:
                    return
                categorize = self._plan_batch(batch, pending.categorized if pending else None)
            except NewscatError:
                if pending:  # The batches before an invalid row are stored.
                    yield self._store_batch(pending)
                raise
            with run_concurrently(categorize, use_thread=bool(pending)) as get_result:
                if pending:
                    yield self._store_batch(pending)
                batch.categorized = get_result()
            pending = batch

    def _plan_batch(
        self, batch: _Batch, pending: CategorizedStories | None = None
    ) -> Callable[[], CategorizedStories | None]:
        """Compare `batch` with the stored stories. Return a function that categorizes the changed ones.

        That function does not use the database. `pending` is to be stored before `batch`.
        """
        from newscat.archive.pushed_rows import resolve_rows
        from newscat.storage.writing import compute_story_keys, read_feed_names

        with self.database.read_transaction() as connection:
            batch.stored = entries.find_by_external_id(connection, batch.ids)
        batch.targets = resolve_rows(batch.rows, batch.stored, batch.table_name)
        batch.deleted_ids = [old.story_id for row, old in batch.targets if row.deleted and old]
        batch.changed = [
            pair for pair in batch.targets if not pair[0].deleted and pair[0].differs_from(pair[1])
        ]
        if not batch.changed:
            return lambda: None
        with self.database.write_transaction() as connection:
            feed_ids = entries.add_pushed_feeds(connection, {row.feed for row, _ in batch.changed} - {""})
            feed_names = read_feed_names(connection, feed_ids.values())
        stories = [row.build_story(old, feed_ids.get(row.feed)) for row, old in batch.changed]
        categorize = self.models.plan_categorization(stories, pending)

        def prepare_stories() -> CategorizedStories:
            categorized = categorize()
            return replace(categorized, keys=compute_story_keys(categorized.stories, feed_names))

        return prepare_stories

    def _store_batch(self, batch: _Batch) -> _Batch:
        """Store the planned and categorized `batch`, all or none, and return it."""
        from newscat.storage.writing import delete_stories

        while batch.changed or batch.deleted_ids:
            with self.database.write_transaction() as connection:
                if entries.find_by_external_id(connection, batch.ids) == batch.stored:
                    delete_stories(connection, batch.deleted_ids)
                    batch.story_ids = (
                        self.models.store_stories(batch.categorized) if batch.categorized else []
                    )
                    break
            batch.categorized = self._plan_batch(batch)()  # Another process has pushed some of these ids.
        return batch


class _Batch:
    """The rows of one transaction. `_plan_batch` and `_store_batch` set the other attributes."""

    def __init__(self, table_name: str, rows: list[PushedRow]) -> None:
        self.table_name = table_name
        self.rows, self.skipped_rows = list["PushedRow"](), list["PushedRow"]()
        for row in rows:
            (
                self.rows if row.deleted or row.fields.title or row.fields.summary else self.skipped_rows
            ).append(row)
        self.ids = [row.id for row in self.rows]
        self.stored: list[PushedStory] = []
        """The stories with any of `ids`, as they were when the batch was planned."""
        self.targets: list[tuple[PushedRow, PushedStory | None]] = []
        self.changed: list[tuple[PushedRow, PushedStory | None]] = []
        self.deleted_ids: list[int] = []
        self.categorized: CategorizedStories | None = None
        self.story_ids: list[int] = []
        """One for each of `changed`."""


def _report_batch(batch: _Batch, on_outcome: Callable[[RowOutcome], None] | None) -> Counter[str]:
    """Pass the outcome of each row of the stored `batch` to `on_outcome`, and return the counts by status."""
    rows, targets, changed = batch.rows, batch.targets, batch.changed
    if on_outcome:
        for row in batch.skipped_rows:
            on_outcome(RowOutcome(row.number, row.id, "skipped", None, _NO_TEXT))
        stored_ids = {
            row.number: story_id for (row, _), story_id in zip(changed, batch.story_ids, strict=True)
        }
        versions = {row.number: old for row, old in targets}
        for row in rows:
            on_outcome(_build_outcome(row, versions, stored_ids))
    if len(targets) < len(rows):
        applied = {row.number for row, _ in targets}
        numbers = [row.number for row in rows if row.number not in applied]
        _log.warning(
            "%s: a later row has the same id and feed as row %s, and replaces it.",
            batch.table_name,
            format_list(numbers),
        )
    updated_count = sum(old is not None for _, old in changed)
    return Counter(
        added=len(changed) - updated_count,
        updated=updated_count,
        unchanged=len(targets) - len(changed) - len(batch.deleted_ids),
        deleted=len(batch.deleted_ids),
        skipped=len(batch.skipped_rows),
        superseded=len(rows) - len(targets),
    )


def _build_outcome(
    row: PushedRow, versions: dict[int, PushedStory | None], stored_ids: dict[int, int]
) -> RowOutcome:
    """`versions` has the earlier story of each applied row, and `stored_ids` the id of each written one."""
    if row.number not in versions:
        return RowOutcome(row.number, row.id, "superseded", None, "A later row has the same id and feed.")
    old = versions[row.number]
    if row.number in stored_ids:
        return RowOutcome(row.number, row.id, "updated" if old else "added", stored_ids[row.number])
    if not old:
        return RowOutcome(row.number, row.id, "unchanged", None, "No stored story has this id.")
    return RowOutcome(row.number, row.id, "deleted" if row.deleted else "unchanged", old.story_id)
