"""Fitting an adaptation to an archive's labels, and making it part of the active model."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from newscat.archive.feed_priors import observe_stored_stories, read_or_compute_statistics
from newscat.archive.models import ModelService
from newscat.model.adaptation import Observations
from newscat.storage import corpus, learning, models, timestamps
from newscat.storage.database import Connection
from newscat.storage.learning import LearningRun
from newscat.storage.records import StoredModel
from newscat.training.adaptation import AdaptationTrainer
from newscat.training.feedback import LearningOutcome, Validation, learn_adaptation
from newscat.types import ProgressCallback, path_text
from newscat.utils import pluralize

if TYPE_CHECKING:
    from newscat.model.model import Model

_MAX_STORY_LABELS = 100_000
_RECENT_STORIES = 2000
_MAX_FEED_STORIES = 20_000
_MAX_STORIES_PER_LABELLED_FEED, _MAX_STORIES_PER_CORRECTED_FEED = 500, 100


def adapt_active_model(
    model_service: ModelService, report: ProgressCallback, *, keep_previous: bool = False
) -> LearningRun | None:
    """Learn from all labels, starting from the active model's base, and activate the result if it passes.

    Return the recorded run, or None if another process changed the model meanwhile. Stories are not
    rescored. With `keep_previous`, the model that a restore brings back stays the same.
    """
    database = model_service.database
    with database.read_transaction() as connection:
        active, inputs = models.get_active_model(connection), learning.get_inputs(connection)
        assert active is not None
        base = models.get_base_model(connection, active)
        model, tree = model_service.load_model(base), model_service.get_tree(active)
        trainer, texts = _create_trainer(connection, model, base)
    label_count = len(texts)
    if trainer:
        label_count += sum(len(trainer.get_feed_rows(feed_id)) for feed_id in trainer.feed_labels)
    outcome = (
        learn_adaptation(trainer, texts, report) if trainer else LearningOutcome(None, Validation(0, 0, 0, 0))
    )
    is_adopted = outcome.adaptation is not None or (trainer is None and base != active)
    now = timestamps.format_iso(timestamps.get_current_time())
    with database.write_transaction() as connection:
        if models.get_active_model(connection) != active:
            return None
        model_id = None
        if is_adopted:
            # The active tree has the keywords as last edited.
            tree = tree if tree.paths == model.tree.paths else model.tree
            model_id = models.add_model(connection, base.digest, base.name, tree, active.threshold)
            if outcome.adaptation:
                model_id = models.add_adapted_model(
                    connection, model_id, f"learned-{now}", outcome.adaptation.to_bytes()
                )
            models.activate_model(connection, model_id, keep_previous=keep_previous)
        last_run, validation = learning.get_last_run(connection), outcome.validation
        run = LearningRun(
            last_run.id + 1 if last_run else 1,
            now,
            is_adopted,
            _describe_outcome(outcome, is_adopted),
            label_count,
            validation.held_out,
            validation.right_before,
            validation.right_after,
            round((validation.wins - validation.losses) / max(validation.held_out, 1), 4),
            model_id,
            complete=not is_adopted,
        )
        learning.save_run(connection, run)
        learning.save_learned_inputs(connection, inputs)
    return run


def _describe_outcome(outcome: LearningOutcome, is_adopted: bool) -> str:
    validation = outcome.validation
    if outcome.refusal:
        return outcome.refusal
    if not is_adopted:
        return (
            "There are no labels in this model's categories. Give some with `newscat correct`, "
            "`newscat review` or `newscat feeds label`."
        )
    if outcome.adaptation is None:
        return "Every label has been withdrawn, and so has what was learned."
    if validation.held_out < 2:
        return "There are too few labelled stories to measure a gain."
    return (
        f"Cross-validated, {validation.right_after:,} of {pluralize(validation.held_out, 'label')} come out "
        f"right, against {validation.right_before:,} without learning."
    )


def _create_trainer(
    connection: Connection, model: Model, stored: StoredModel
) -> tuple[AdaptationTrainer | None, list[str]]:
    """Return a trainer, unless there is nothing to learn from, and the text of each labelled story.

    Labels from an earlier tree stay on their stories, but are not training data for this one.
    """
    layout = model.layout
    story_columns, feed_columns = (
        {
            key: layout.columns[path]
            for key, label in labels.items()
            if (path := model.tree.find(path_text(label)))
        }
        for labels in (
            learning.read_label_paths(connection, _MAX_STORY_LABELS),
            corpus.read_feed_labels(connection),
        )
    )
    labelled = list(learning.iterate_labelled_texts(connection, story_columns))
    feed_ids = {feed_id for batch in labelled for feed_id in batch.feed_ids if feed_id} | feed_columns.keys()
    sample_ids = set(learning.list_unlabelled_ids(connection, _RECENT_STORIES))
    for feed_id in feed_ids:
        limit = _MAX_STORIES_PER_LABELLED_FEED if feed_id in feed_columns else _MAX_STORIES_PER_CORRECTED_FEED
        limit = max(1, min(limit, _MAX_FEED_STORIES // len(feed_ids)))
        sample_ids.update(learning.list_unlabelled_ids(connection, limit, feed_id))
    if not (labelled or (feed_columns and sample_ids)):
        return None, []
    parts = []
    for batch in (*labelled, *corpus.iterate_stories(connection, sample_ids)):
        statistics = read_or_compute_statistics(connection, model, stored.id, batch.feed_ids)
        parts.append(observe_stored_stories(model, batch, statistics)[1])
    columns = np.array([story_columns[story_id] for batch in labelled for story_id in batch.ids], np.intp)
    targets = np.zeros((len(columns), layout.size), np.float32)
    targets[np.arange(len(columns)), np.stack([columns, layout.top_index[columns]])] = 1
    trainer = AdaptationTrainer(
        Observations.concatenate_parts(parts), targets, layout, model.multilabel, feed_columns
    )
    return trainer, [
        title or text for batch in labelled for title, text in zip(batch.titles, batch.texts, strict=True)
    ]
