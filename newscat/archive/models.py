"""An archive's models: loading and adding them, and running them on the stories that are stored."""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from newscat.exceptions import UsageError
from newscat.storage import models, tags
from newscat.storage.database import Connection, Database
from newscat.storage.feed_statistics import read_statistics
from newscat.storage.records import CategorizedStories, NewStory, StoredModel
from newscat.taxonomy.tree import Tree
from newscat.types import DEFAULT_THRESHOLD, NO_MODEL

if TYPE_CHECKING:
    from newscat.archive.tag_scoring import TagScorer
    from newscat.model.adaptation import Adaptation
    from newscat.model.model import Model

type ModelSource = Model | str | os.PathLike[str]
"""A model, its file, or 'bundled'."""
type ModelContent = bytes | Path
"""A model file, or the path of the bundled one, which is read only as far as needed."""
_log = logging.getLogger(__name__)
_MAX_CACHED_MODELS = 16
_model_cache: dict[tuple[str, Tree], Model] = {}
"""By file digest and keyword tree, least recently used first. All archives of the process share it."""
_model_cache_lock = threading.Lock()


@dataclass(frozen=True, slots=True)
class _CategorizedBatch(CategorizedStories):
    tag_revisions: dict[int, int] = field(default_factory=dict)
    """By tag id, those under which `tag_hits` were predicted."""


@dataclass(frozen=True, slots=True)
class ModelService:
    database: Database

    def get_active_model(self) -> StoredModel | None:
        """The model that categorizes new stories, or None until the first stories are stored."""
        with self.database.read_transaction() as connection:
            return models.get_active_model(connection)

    def get_tree(self, stored: StoredModel | None = None) -> Tree:
        """The categories of `stored`, by default the active model, read without loading it."""
        with self.database.read_transaction() as connection:
            stored = stored or models.get_active_model(connection)
            return models.get_model_tree(connection, stored.id) if stored else _read_bundled_tree()

    def get_threshold(self) -> float:
        """The confidence, from 0 to 1, under which keywords decide."""
        active = self.get_active_model()
        return active.threshold if active else DEFAULT_THRESHOLD

    def load_active_model(self) -> Model:
        """The active model with its keywords but without its adaptation; by default the bundled model."""
        active = self.get_active_model()
        return self.load_model(active) if active else _load_bundled_model()

    def load_model(self, stored: StoredModel) -> Model:
        key = stored.digest, self.get_tree(stored)
        with _model_cache_lock:
            model = _model_cache.pop(key, None)
            if model is None:
                _log.debug("Loading the model %s", stored.name)
                name = f"The model {stored.name} in {self.database.path}"
                model = _parse_model(self.read_model_content(stored), name).with_rules(key[1])
            _model_cache[key] = model
            if len(_model_cache) > _MAX_CACHED_MODELS:
                del _model_cache[next(iter(_model_cache))]
            return model

    def read_model_content(self, stored: StoredModel) -> ModelContent:
        from newscat.model.file import BUNDLED_PATH, compute_bundled_digest

        with self.database.read_transaction() as connection:
            is_bundled = stored.digest == compute_bundled_digest()
            return BUNDLED_PATH if is_bundled else models.read_model_file(connection, stored)

    def load_adaptation(self, stored: StoredModel) -> Adaptation | None:
        """Return what `stored` has learned from labels, beside its model file."""
        with self.database.read_transaction() as connection:
            return _parse_adaptation(models.read_adaptation(connection, stored))

    def load_tag_scorer(self, tag: tags.TagModel) -> TagScorer:
        from newscat.archive.tag_scoring import TagScorer

        with self.database.read_transaction() as connection:
            adaptation = _parse_adaptation(tags.read_tag_adaptation(connection, tag.id))
            return TagScorer(
                tag.name, tag.threshold, self.load_model(tag.model) if tag.model else None, adaptation
            )

    def add_model(
        self,
        content: ModelContent,
        name: str,
        *,
        rules: Tree | None = None,
        threshold: float = DEFAULT_THRESHOLD,
    ) -> StoredModel:
        """Validate and store a model file. Activate it, or give it to a tag, in the same transaction."""
        from newscat.model.file import compute_bundled_digest, compute_digest

        if not 0 <= threshold <= 1:
            raise UsageError(f"The threshold must be between 0 and 1, not {threshold}.")
        model = _parse_model(content, name)
        digest = compute_bundled_digest() if isinstance(content, Path) else compute_digest(content)
        model = model.with_rules(rules) if rules else model
        with self.database.write_transaction() as connection:
            models.store_model_file(connection, digest, content)
            stored = models.get_model(
                connection, models.add_model(connection, digest, name, model.tree, threshold)
            )
        assert stored is not None
        with _model_cache_lock:
            _model_cache.setdefault((stored.digest, model.tree), model)
        return stored

    def ensure_model(
        self,
        source: str | os.PathLike[str] | None = None,
        *,
        rules: Tree | None = None,
        threshold: float = DEFAULT_THRESHOLD,
    ) -> StoredModel:
        """Return the active model. A database without one takes `source`, by default the bundled model."""
        if active := self.get_active_model():
            return active
        from newscat.model.file import BUNDLED

        content, name = (
            build_keyword_model(rules) if source == NO_MODEL else read_model_source(source or BUNDLED)
        )
        with self.database.write_transaction() as connection:
            if active := models.get_active_model(connection):
                return active
            added = self.add_model(content, name, rules=rules, threshold=threshold)
            models.activate_model(connection, added.id)
            return added

    def set_initial_model(
        self,
        model: str | os.PathLike[str] | None = None,
        *,
        tree: Tree | None = None,
        threshold: float | None = None,
    ) -> None:
        """Choose a new database's model, keywords and threshold.

        Raises `UsageError` if the database already has different ones; `rescore` changes those.
        """
        from newscat.model.file import BUNDLED, compute_bundled_digest, compute_digest, read_model_bytes

        active = self.ensure_model(
            model, rules=tree, threshold=DEFAULT_THRESHOLD if threshold is None else threshold
        )
        differences = {
            "`model`": self.load_model(active).trained
            if model == NO_MODEL
            else model is not None
            and active.digest
            != (compute_bundled_digest() if model == BUNDLED else compute_digest(read_model_bytes(model))),
            "`tree`": tree is not None and self.load_model(active).with_rules(tree).tree != self.get_tree(),
            "`threshold`": threshold not in (None, active.threshold),
        }
        if names := " and ".join(name for name, differs in differences.items() if differs):
            raise UsageError(
                f"{self.database.path} already has its model ({active.name}), and ingest never changes that. "
                f"Leave out {names} here, and give it to `newscat rescore`."
            )

    def has_older_bundled_model(self) -> bool:
        from newscat.model.file import BUNDLED, compute_bundled_digest

        with self.database.read_transaction() as connection:
            active = models.get_active_model(connection)
            base = active and models.get_base_model(connection, active)
        return bool(base and base.name == BUNDLED and base.digest != compute_bundled_digest())

    def categorize_stories(self, stories: Iterable[NewStory]) -> CategorizedStories:
        """Run the active model and the tags' models. Call this before taking the write lock."""
        return self.plan_categorization(stories)()

    def plan_categorization(
        self, stories: Iterable[NewStory], pending: CategorizedStories | None = None
    ) -> Callable[[], CategorizedStories]:
        """Return `categorize_stories` as a function that does not use the database, for any thread to call.

        `pending` are other stories that will be stored before `stories`.
        """
        from newscat.archive.feed_priors import classify_new_stories, read_feed_context
        from newscat.storage.writing import sanitize_story

        self.ensure_model()
        sanitized = list(map(sanitize_story, stories))
        with self.database.read_transaction() as connection:
            active = self.ensure_model()
            model, adaptation = self.load_model(active), self.load_adaptation(active)
            tag_scorers = {tag.id: self.load_tag_scorer(tag) for tag in _list_scored_tags(connection)}
            tag_revisions = {tag.id: tag.revision for tag in _list_scored_tags(connection)}
            context = read_feed_context(connection, model, active.id, sanitized, pending)

        def categorize() -> CategorizedStories:
            texts, titles = [story.text for story in sanitized], [story.title for story in sanitized]
            verdicts, languages, new_statistics = classify_new_stories(
                model, adaptation, active.threshold, sanitized, texts, context
            )
            return _CategorizedBatch(
                sanitized,
                list(verdicts),
                languages,
                active.id,
                {tag_id: scorer.predict_members(texts, titles) for tag_id, scorer in tag_scorers.items()},
                context.stored_statistics,
                new_statistics,
                tag_revisions=tag_revisions,
            )

        return categorize

    def store_stories(self, stories: CategorizedStories | Iterable[NewStory]) -> list[int]:
        """Add or edit stories, as part of any open write transaction, and return their ids."""
        from newscat.storage.writing import write_stories

        batch = stories if isinstance(stories, CategorizedStories) else self.categorize_stories(stories)
        with self.database.write_transaction() as connection:
            # Another process may have changed the model, the tags or the feeds' statistics in the meantime.
            tag_revisions = {tag.id: tag.revision for tag in _list_scored_tags(connection)}
            batch_revisions = batch.tag_revisions if isinstance(batch, _CategorizedBatch) else {}
            statistics = read_statistics(connection, batch.model_id, batch.new_statistics)
            if (batch.model_id, batch_revisions, batch.stored_statistics) != (
                self.ensure_model().id,
                tag_revisions,
                statistics,
            ):
                batch = self.categorize_stories(batch.stories)
            return write_stories(connection, batch)


def read_model_source(source: ModelSource) -> tuple[ModelContent, str]:
    """Return a model's file content, and the name under which to store it."""
    from newscat.model.file import BUNDLED, BUNDLED_PATH, read_model_bytes

    if isinstance(source, str | os.PathLike):
        if str(source) == BUNDLED:
            return BUNDLED_PATH, BUNDLED
        return read_model_bytes(source), Path(source).name
    return source.to_bytes(), "unnamed"


def build_keyword_model(rules: Tree | None) -> tuple[bytes, str]:
    """Return the file content and name of a model that has only the keywords of `rules`."""
    from newscat.model.model import Model

    if rules is None:
        raise UsageError(f'`model="{NO_MODEL}"` needs a `tree` with keywords.')
    return Model.from_rules(rules).to_bytes(), "keywords"


def _parse_model(content: ModelContent, name: str) -> Model:
    from newscat.model.model import Model

    return _load_bundled_model() if isinstance(content, Path) else Model.from_bytes(content, name)


def _list_scored_tags(connection: Connection) -> list[tags.TagModel]:
    return [tag for tag in tags.list_tag_models(connection) if tag.model or tag.has_adaptation]


@lru_cache(_MAX_CACHED_MODELS)
def _parse_adaptation(content: bytes | None) -> Adaptation | None:
    if content is None:
        return None
    from newscat.model.adaptation import Adaptation
    from newscat.model.file import report_corruption

    with report_corruption("What the database has learned from labels"):
        return Adaptation.from_bytes(content)


@cache
def _read_bundled_tree() -> Tree:
    from newscat.model.file import BUNDLED_PATH, read_tree

    return read_tree(BUNDLED_PATH)


@cache
def _load_bundled_model() -> Model:
    from newscat.model.model import load

    return load()
