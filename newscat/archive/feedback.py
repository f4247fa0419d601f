"""Corrections: people's labels on stories."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Unpack

from newscat.archive.models import ModelService
from newscat.archive.search import SearchService
from newscat.storage import assignments, corpus
from newscat.storage.database import Database
from newscat.storage.filter_spec import FilterArguments, build_filter_spec
from newscat.storage.story_filter import list_matching_ids
from newscat.types import CategoryPath, path_text


@dataclass(frozen=True, slots=True)
class FeedbackService:
    database: Database
    models: ModelService
    search: SearchService

    def find_matches(self, query: str | None = "", **filters: Unpack[FilterArguments]) -> list[int]:
        """Return the id of every story that passes the filters, duplicates too, in ascending order."""
        with self.database.read_transaction() as connection:
            return list_matching_ids(
                connection, self.search.resolve_filter(build_filter_spec(query, filters))
            )

    def set_label(self, story_id: int | Iterable[int], path: str | CategoryPath) -> CategoryPath:
        """Label one story or several, and so their duplicates, with the category `path`.

        Raises `NotFoundError` for an unknown id and `UsageError` for an unknown `path`, and stores nothing.
        """
        label = self.models.get_tree().resolve(path if isinstance(path, str) else path_text(path))
        story_ids = corpus.require_stories(self.database, story_id)
        with self.database.write_transaction() as connection:
            assignments.set_labels(connection, story_ids, label)
        return label

    def clear_label(self, story_id: int | Iterable[int]) -> int:
        """Withdraw the labels that cover one story or several, duplicates' too, and return their number.

        Raises `NotFoundError` for an id that has neither a story nor a label, and withdraws nothing.
        """
        story_ids = corpus.require_stories(self.database, story_id, or_label=True)
        with self.database.write_transaction() as connection:
            # A story without a label of its own may show that of a duplicate.
            inheriting_ids = set(story_ids) - set(corpus.find_labelled(connection, story_ids))
            duplicate_ids = assignments.find_label_sharers(connection, inheriting_ids)
            return assignments.clear_labels(connection, {*story_ids, *duplicate_ids})
