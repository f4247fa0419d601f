"""Why a stored story has its category, and verdicts on other texts under what the archive has learned."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from newscat.archive.causes import StoryExplanation, explain_new_text, explain_stored_story
from newscat.archive.models import ModelService
from newscat.archive.search import SearchService
from newscat.storage.database import Database
from newscat.types import Explanation, Verdict


@dataclass(frozen=True, slots=True)
class ExplanationService:
    database: Database
    models: ModelService
    search: SearchService

    def explain_story(self, story_id: int) -> StoryExplanation:
        """Return a story's present verdict, what decided it, and the weight of each term and of its feed.

        The feed's prior is the current one. Raises `NotFoundError` if there is no such story.
        """
        with self.database.read_transaction() as connection:
            return explain_stored_story(connection, self.models, self.search.get_story(story_id))

    def explain_text(self, text: str | None, title: str | None = None) -> Explanation:
        """Like `Model.explain`, with the archive's threshold and what it has learned about terms."""
        return explain_new_text(self.models, text or "", title or "")

    def classify_texts(
        self,
        texts: Sequence[str | None],
        titles: Sequence[str | None] | None = None,
        *,
        threshold: float | None = None,
    ) -> Sequence[Verdict]:
        """Like `Model.classify`, with what the archive has learned about terms. Nothing is stored.

        `threshold` defaults to the archive's.
        """
        active, model = self.models.get_active_model(), self.models.load_active_model()
        threshold = self.models.get_threshold() if threshold is None else threshold
        if not (texts and active and (adaptation := self.models.load_adaptation(active))):
            return model.classify(texts, titles, threshold=threshold)
        return adaptation.classify_batch(
            model.score_batch(texts, titles), threshold, None, [None] * len(texts)
        )
