"""Review: choosing questions, and storing their answers so that each can be taken back."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Unpack

from newscat.archive.models import ModelService
from newscat.archive.search import SearchService
from newscat.archive.subscriptions import SubscriptionService
from newscat.exceptions import NewscatError, NotFoundError, UsageError
from newscat.storage import review
from newscat.storage.assignments import clear_label, set_label
from newscat.storage.database import Database
from newscat.storage.filter_spec import FilterArguments
from newscat.storage.records import Record
from newscat.storage.review import Question, Scope
from newscat.types import path_text

if TYPE_CHECKING:
    from newscat.tables.columns import Columns

MAX_QUESTIONS = 2000
_POOL_SIZE = 10_000


@dataclass(frozen=True, slots=True)
class Answered(Record):
    labelled: int
    blank: int
    gone: int
    """Answers about stories that have since been deleted."""


@dataclass(frozen=True, slots=True)
class Answer(Record):
    stored: bool
    """False if someone else has labelled the story or the feed in the meantime."""
    category: str
    """The label that it has now."""


@dataclass(frozen=True, slots=True)
class ReviewService:
    database: Database
    models: ModelService
    search: SearchService
    subscriptions: SubscriptionService

    def choose_questions(
        self,
        limit: int = 20,
        *,
        query: str | None = "",
        ask_feeds: bool = True,
        **filters: Unpack[FilterArguments],
    ) -> list[Question]:
        """Return the `limit` most informative questions about the recent stories that pass the filters.

        With `ask_feeds`, a feed that the model doubts as a whole gets one question in place of its stories.
        """
        if not 1 <= limit <= MAX_QUESTIONS:
            raise UsageError(f"`limit` must be between 1 and {MAX_QUESTIONS:,}, not {limit}.")
        with self.database.read_transaction() as connection:
            pool = review.read_pool(connection, _POOL_SIZE, self.search.resolve_flat_filter(query, filters))
            if not pool.ids:
                return []
            from newscat.archive.questions import build_questions

            is_targeted = bool(filters.get("feed") or filters.get("language"))
            return build_questions(
                connection,
                self.models,
                self.search,
                pool,
                limit,
                ask_feeds=ask_feeds,
                is_targeted=is_targeted,
            )

    def store_answer(self, story_id: int, category: str, token: str, scope: Scope = "story") -> Answer:
        """Label the story, or with the `scope` "feed" its feed, unless someone else already has.

        `token` is any text that identifies this answer, for `undo_answer` and for a safe retry. Raises
        `NotFoundError` for an unknown story, and `UsageError` for an unknown `category`.
        """
        path, subject_id = self.models.get_tree().resolve(category), self._get_subject_id(story_id, scope)
        with self.database.write_transaction() as connection:
            if scope == "feed":
                label = self.subscriptions.get_feed(subject_id).label
            else:
                label = (
                    story.predicted if (story := self.search.get_story(story_id)).basis == "person" else ""
                )
            if label and review.get_answer_token(connection, scope, subject_id) != token:
                return Answer(False, label)
            if scope == "feed":
                self.subscriptions.label_feed(subject_id, path_text(path))
            else:
                set_label(connection, story_id, path)
            review.save_answer_token(connection, scope, subject_id, token)
        return Answer(True, path_text(path))

    def undo_answer(self, story_id: int, token: str, scope: Scope = "story") -> bool:
        """Withdraw the answer `token`. Return False, and change nothing, if another has replaced it."""
        subject_id = self._get_subject_id(story_id, scope)
        with self.database.write_transaction() as connection:
            if review.get_answer_token(connection, scope, subject_id) != token:
                return False
            if scope == "feed":
                self.subscriptions.label_feed(subject_id, None)
            else:
                clear_label(connection, story_id)
        return True

    def _get_subject_id(self, story_id: int, scope: Scope) -> int:
        story = self.search.get_story(story_id)
        if scope == "story":
            return story.id
        if story.feed_id is None:
            raise UsageError(f"Story {story_id} has no feed to label.")
        return story.feed_id

    def skip_question(self, story_id: int, scope: Scope = "story", *, skipped: bool = True) -> None:
        """Stop asking about the story, or about its feed as a whole. `skipped=False` reverses that."""
        with self.database.write_transaction() as connection:
            review.set_skip(connection, story_id, scope, skipped)

    def count_skips(self) -> int:
        with self.database.read_transaction() as connection:
            return review.count_skips(connection)

    def clear_skips(self) -> int:
        """Let review ask every skipped question again. Return their number."""
        with self.database.write_transaction() as connection:
            return review.clear_skips(connection)

    def export_review(
        self,
        path: str | os.PathLike[str],
        limit: int = 100,
        *,
        query: str | None = "",
        **filters: Unpack[FilterArguments],
    ) -> int:
        """Write the questions as a spreadsheet with an empty `category` column. Return their count."""
        from newscat.archive.review_sheet import write_questions

        if questions := self.choose_questions(limit, query=query, ask_feeds=False, **filters):
            first_seen = self._get_first_seen([question.id for question in questions])
            write_questions(path, questions, self.database.get_identity(), first_seen)
        return len(questions)

    def import_review(self, path: str | os.PathLike[str], columns: Columns | None = None) -> Answered:
        """Store the answers in a spreadsheet: all of them, or none if one is wrong."""
        from newscat.archive.review_sheet import read_answers

        if not self.models.get_active_model():
            raise NewscatError(f"{self.database.path} has no stories to label. Name the questions' database.")
        answers, blank_count = read_answers(
            path, columns, self.models.get_tree(), self.database.get_identity(), self._get_first_seen
        )
        deleted_count = 0
        with self.database.write_transaction() as connection:
            for story_id, label in answers.items():
                try:
                    set_label(connection, story_id, label)
                except NotFoundError:
                    deleted_count += 1
        return Answered(len(answers) - deleted_count, blank_count, deleted_count)

    def _get_first_seen(self, story_ids: list[int]) -> dict[int, str]:
        return {story.id: story.first_seen for story in self.search.get_stories(story_ids)}
