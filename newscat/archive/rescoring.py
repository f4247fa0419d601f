"""Changing an archive's model, and categorizing its stories again."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING

from newscat.archive.models import (
    ModelContent,
    ModelService,
    ModelSource,
    build_keyword_model,
    read_model_source,
)
from newscat.exceptions import NewscatError, UsageError
from newscat.storage import change_log, corpus, feed_statistics, learning, models
from newscat.storage.assignments import write_verdicts
from newscat.storage.corpus import TextBatch
from newscat.storage.database import Connection, Database
from newscat.storage.learning import MovedStory
from newscat.storage.records import UNPLACED, FeedStatistics, Record, StoredModel
from newscat.taxonomy.tree import Node, Tree
from newscat.types import NO_MODEL, CategoryPath, ProgressCallback, ignore_progress, path_text
from newscat.utils import format_list

if TYPE_CHECKING:
    from distributed import Client

    from newscat.model.adaptation import Adaptation
    from newscat.model.model import Model
    from newscat.model.verdicts import Decisions

_CONFIDENCE_TOLERANCE = 1e-4
_MAX_MOVED_STORIES, _MAX_TITLE_LENGTH = 500, 200


@dataclass(frozen=True, slots=True)
class Move(Record):
    before: str
    after: str
    stories: int


@dataclass(frozen=True, slots=True)
class Rescored(Record):
    model: StoredModel
    stories: int
    """How many got a new verdict in this run."""
    moved: int
    moves: tuple[Move, ...]
    """The commonest first."""
    corrections: int
    """People's labels, which all stand."""
    labels_outside_tree: tuple[str, ...]
    """The categories of people's and feeds' labels that the model does not have."""


@dataclass(frozen=True, slots=True)
class RescoringService:
    database: Database
    models: ModelService

    def rescore_stories(
        self,
        model: ModelSource | None = None,
        *,
        tree: Tree | str | os.PathLike[str] | None = None,
        threshold: float | None = None,
        change_tree: bool = False,
        client: Client | None = None,
        report: ProgressCallback | None = None,
    ) -> Rescored:
        """Make `model` the archive's, with the keywords of `tree`, and categorize the stories again.

        What was learned from labels is learned again over the new model.
        Omitted arguments keep their stored value, so a bare call finishes an interrupted run. The workers of
        a Dask `client` do the scoring. Raises `UsageError` if categories are lost without `change_tree`.
        """
        if tree is not None and not isinstance(tree, Tree):
            from newscat.tables.taxonomy import load_tree

            tree = load_tree(tree)
        if client is not None:
            from newscat.parallel.cluster import check_workers

            check_workers(client)
        if model is not None or tree is not None or threshold is not None:
            self._switch_model(
                model,
                tree,
                self.models.get_threshold() if threshold is None else threshold,
                change_tree,
                report,
            )
        return self.rescore_stale_stories(client, report)

    def restore_model(
        self, *, client: Client | None = None, report: ProgressCallback | None = None
    ) -> Rescored:
        """Go back to the model that the last `rescore` or `learn` replaced. Doing it twice undoes it."""
        self.activate_previous_model()
        return self.rescore_stale_stories(client, report)

    def activate_previous_model(self) -> None:
        with self.database.read_transaction() as connection:
            previous = models.get_previous_model(connection)
        if previous is None:
            raise NewscatError(f"{self.database.path} has no previous model to restore.")
        self.models.load_model(previous)
        with self.database.write_transaction() as connection:
            active, run = models.get_active_model(connection), learning.get_last_run(connection)
            models.activate_model(connection, previous.id)
            if active and run and run.model_id in (active.id, previous.id):
                learning.save_run(connection, replace(run, undone=run.model_id == active.id))
            # This keeps a job from replacing the restored model until there are new labels.
            inputs, learned = learning.get_inputs(connection), learning.get_learned_inputs(connection)
            if inputs and learned:
                learning.save_learned_inputs(connection, learned._replace(base_digest=inputs.base_digest))

    def _switch_model(
        self,
        source: ModelSource | None,
        rules: Tree | None,
        threshold: float,
        change_tree: bool,
        report: ProgressCallback | None,
    ) -> None:
        from newscat.model.file import BUNDLED, read_tree

        with self.database.read_transaction() as connection:
            active, current_tree = self.models.get_active_model(), self.models.get_tree()
            base = active and models.get_base_model(connection, active)
            adaptation = active and models.read_adaptation(connection, active)
            current_file = (
                (self.models.read_model_content(active), base.name if adaptation else active.name)
                if active and base
                else read_model_source(BUNDLED)
            )
        content: ModelContent
        if source == NO_MODEL or (source is None and rules and not self.models.load_active_model().trained):
            content, name = build_keyword_model(rules)
        elif source is not None:
            content, name = read_model_source(source)
        else:
            content, name = current_file
        new_tree = read_tree(content, name)
        if set(current_tree.paths) <= set(new_tree.paths):
            # The operator's own keywords outlast a change of model.
            if rules is None and source is None:
                rules = current_tree
            elif rules is None and current_tree != (stored_tree := read_tree(current_file[0])):
                rules = _carry_over_rules(current_tree, stored_tree, new_tree)
        elif active and not change_tree:
            raise UsageError(
                f"The model {name} has another tree: {_describe_differences(current_tree, new_tree)}. Saved "
                "searches and output feeds may name the old categories. "
                "Give `change_tree=True` to use it anyway."
            )
        with self.database.write_transaction() as connection:
            added = self.models.add_model(content, name, rules=rules, threshold=threshold)
            model_id, has_same_file = added.id, bool(active and added.digest == active.digest)
            if active and adaptation and has_same_file:
                model_id = (
                    active.id
                    if added == base
                    else models.add_adapted_model(connection, added.id, active.name, adaptation)
                )
            models.activate_model(connection, model_id)
        if active != base and not has_same_file:
            from newscat.archive.adaptations import adapt_active_model

            self.refresh_statistics(added.id, self.models.load_model(added))
            adapt_active_model(self.models, report or ignore_progress, keep_previous=True)

    def rescore_stale_stories(
        self, client: Client | None, report: ProgressCallback | None, *, include_older_priors: bool = True
    ) -> Rescored:
        """Rescore the stories whose verdict is from another model, which resumes an interrupted run.

        With `include_older_priors`, every verdict then depends only on the model and the stored stories.
        Without, a story on which a change of adaptation has no effect keeps its verdict.
        """
        from newscat.model.verdicts import Verdicts
        from newscat.parallel.streaming import map_with_model

        with self.database.read_transaction() as connection:
            if (active := self.models.get_active_model()) is None:
                raise NewscatError(
                    f"{self.database.path} has no stories yet. Add some with `newscat ingest`."
                )
            model, adaptation = self.models.load_model(active), self.models.load_adaptation(active)
            sibling = None if include_older_priors else models.get_previous_sibling(connection)
            adaptations = [adaptation, self.models.load_adaptation(sibling)] if sibling else [adaptation]
        statistics, change_number = self.refresh_statistics(active.id, model)
        total, batches = corpus.iterate_stale_stories(
            self.database, active.id, include_older_priors=include_older_priors
        )
        tasks = (
            (
                batch,
                {feed_id: statistics[feed_id] for feed_id in set(batch.feed_ids) if feed_id in statistics},
            )
            for batch in batches
        )
        done_count, moves = 0, Counter[tuple[CategoryPath, CategoryPath]]()
        for ids, used_statistics, decisions, unaffected_ids in map_with_model(
            partial(_score_batch, active.threshold, adaptations), model, tasks, client
        ):
            verdicts = dict(zip(ids, Verdicts(model.tree, decisions), strict=True))
            with self.database.write_transaction() as connection:
                if self.models.get_active_model() != active:
                    raise NewscatError("Another command has changed the model, and takes over the rescoring.")
                if sibling:
                    done_count += corpus.reattribute_verdicts(
                        connection, unaffected_ids, sibling.id, active.id
                    )
                # A story that was edited in the meantime already has a verdict on its new text.
                stale_ids = corpus.find_stale(
                    connection, ids, active.id, change_number if include_older_priors else -1
                )
                with _record_moves(connection, stale_ids, active.id):
                    moves.update(
                        write_verdicts(connection, stale_ids, map(verdicts.__getitem__, stale_ids), active.id)
                    )
                if include_older_priors:
                    feed_statistics.record_rescoring(connection, used_statistics, ids[-1])
            done_count += len(stale_ids)
            if report:
                report("Rescoring", done_count, total)
        self._complete_run(active.id)
        move_records = tuple(
            Move(path_text(before) or UNPLACED, path_text(after) or UNPLACED, count)
            for (before, after), count in moves.most_common()
        )
        with self.database.read_transaction() as connection:
            label_counts = corpus.count_labels(connection)
        unknown_labels = tuple(sorted(label for label in label_counts if not model.tree.find(label)))
        return Rescored(
            active, done_count, moves.total(), move_records, sum(label_counts.values()), unknown_labels
        )

    def _complete_run(self, model_id: int) -> None:
        with self.database.read_transaction() as connection:
            run = learning.get_last_run(connection)
        if run and run.model_id == model_id and not run.complete:
            with self.database.write_transaction() as connection:
                if (latest := learning.get_last_run(connection)) and latest.id == run.id:
                    learning.save_run(connection, replace(latest, complete=True))

    def refresh_statistics(self, model_id: int, model: Model) -> tuple[dict[int, FeedStatistics], int]:
        """Return every feed's statistics and the last change that they include.

        Those that are missing, or that include deleted stories, are computed and stored.
        """
        from newscat.archive.feed_priors import compute_statistics

        with self.database.read_transaction() as connection:
            story_counts = feed_statistics.count_feed_stories(connection)
            stored = feed_statistics.read_statistics(connection, model_id, story_counts)
            outdated_ids = [
                feed_id
                for feed_id, count in story_counts.items()
                if feed_id not in stored or stored[feed_id].story_count != count
            ]
            computed = compute_statistics(connection, model, outdated_ids)
            change_number = change_log.get_last_change_number(connection)
        if computed:
            with self.database.write_transaction() as connection:
                # A concurrent poll's statistics include more stories.
                latest = feed_statistics.read_statistics(connection, model_id, computed)
                unchanged = {
                    key: value for key, value in computed.items() if latest.get(key) == stored.get(key)
                }
                feed_statistics.save_statistics(
                    connection, model_id, unchanged, feed_statistics.NO_CURRENT_STORY
                )
        return stored | computed, change_number


@contextmanager
def _record_moves(connection: Connection, story_ids: list[int], model_id: int) -> Iterator[None]:
    """Add the stories that the block moves to the last run of learning, if it is what they move for."""
    run = learning.get_last_run(connection)
    if not run or run.model_id != model_id:
        yield
        return
    before = corpus.read_assigned_paths(connection, corpus.find_unscored(connection, story_ids, model_id))
    yield
    known_ids = {story.id for story in run.moved_stories}
    after = corpus.read_assigned_paths(connection, before.keys() - known_ids)
    moved_ids = [story_id for story_id, path in after.items() if path != before[story_id]]
    listed = corpus.read_text_batch(connection, moved_ids[: _MAX_MOVED_STORIES - len(known_ids)])
    stories = (
        MovedStory(story_id, (title or text)[:_MAX_TITLE_LENGTH], before[story_id], after[story_id])
        for story_id, title, text in zip(listed.ids, listed.titles, listed.texts, strict=True)
    )
    learning.save_run(
        connection,
        replace(run, moved=run.moved + len(moved_ids), moved_stories=(*run.moved_stories, *stories)),
    )


def _score_batch(
    threshold: float,
    adaptations: list[Adaptation | None],
    model: Model,
    task: tuple[TextBatch, dict[int, FeedStatistics]],
) -> tuple[list[int], dict[int, FeedStatistics], Decisions, list[int]]:
    """Decide under the first of `adaptations`. Also return the ids for which the last decides the same."""
    from newscat.archive.feed_priors import classify_batch, score_stored_stories

    stories, statistics = task
    batch = score_stored_stories(model, stories)
    results = [
        classify_batch(batch, adaptation, threshold, stories.feed_ids, statistics).decisions
        for adaptation in adaptations
    ]
    new, old = results[0], results[-1]
    is_same = (new.paths == old.paths) & (new.bases == old.bases) & (new.runners_up == old.runners_up)
    is_same &= (new.also_counts == old.also_counts) & (
        abs(new.confidences - old.confidences) < _CONFIDENCE_TOLERANCE
    )
    return stories.ids, statistics, new, list(compress(stories.ids, is_same))


def _carry_over_rules(current_tree: Tree, stored_tree: Tree, new_tree: Tree) -> Tree:
    """Return `new_tree` with the nodes that the operator's `current_tree` has changed from `stored_tree`."""

    def copy_node(node: Node, parent: CategoryPath) -> Node:
        path = (*parent, node.name)
        current, stored = current_tree.nodes.get(path), stored_tree.nodes.get(path)
        is_changed = current and stored and replace(current, children=()) != replace(stored, children=())
        return replace(
            current if current and is_changed else node,
            children=tuple(copy_node(child, path) for child in node.children),
        )

    return Tree(tuple(copy_node(top, ()) for top in new_tree.tops))


def _describe_differences(old: Tree, new: Tree) -> str:
    parts = []
    for verb, tree, other_tree in (("adds", new, old), ("drops", old, new)):
        if names := [path_text(path) for path in tree.paths if path not in other_tree.nodes]:
            parts.append(f"{verb} {format_list(names, 5)}")
    return f"it {', and '.join(parts)}"
