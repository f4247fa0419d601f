"""Tags: marks that a model, a rule or a person gives to stories, beside their categories."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import compress

from newscat.archive.models import ModelContent, ModelService, ModelSource, read_model_source
from newscat.exceptions import NewscatError, UsageError, did_you_mean
from newscat.storage import corpus, learning, models, tags
from newscat.storage.assignments import reapply_rules
from newscat.storage.database import Connection, Database
from newscat.storage.rules import check_tag_unused
from newscat.storage.tags import Tag, TagModel
from newscat.types import DEFAULT_THRESHOLD, ProgressCallback

_RECENT_STORIES = 2000


@dataclass(frozen=True, slots=True)
class TagService:
    database: Database
    models: ModelService

    def list_tags(self) -> list[Tag]:
        """Return every tag with its story count, in order of name."""
        with self.database.read_transaction() as connection:
            return tags.list_tags(connection)

    def list_tag_names(self) -> list[str]:
        with self.database.read_transaction() as connection:
            return [tag.name for tag in tags.list_tag_models(connection)]

    def add_tag(
        self,
        name: str,
        model: ModelSource | None = None,
        *,
        threshold: float = DEFAULT_THRESHOLD,
        report: ProgressCallback | None = None,
    ) -> Tag:
        """Run `model` on the stored stories and on all later ones, and mark those that reach `threshold`.

        Without `model`, a new tag starts empty and an existing one keeps its model. The same call again
        finishes an interrupted run; another model replaces the tag's, and people's labels stay. Raises
        `UsageError` if `name` is invalid, or is not one of the categories of a model that has several.
        """
        if source := model and read_model_source(model):
            _check_tag_category(name.strip(), *source)
        with self.database.write_transaction() as connection:
            tag_id = tags.ensure_tag(connection, name)
            if source:
                tags.set_tag_model(connection, tag_id, self.models.add_model(*source, threshold=threshold).id)
                models.drop_unused_files(connection)
        return self._get_tag(self._update_tag(tag_id, report))

    def set_tag_label(self, name: str, story_id: int | Iterable[int], member: bool | None = True) -> Tag:
        """Add one story or several to the tag, or with `member=False` remove them. None withdraws either.

        It overrides the tag's model and rules at once, and `learn` extends it to similar stories. Raises
        `NotFoundError` for an unknown tag or id, and stores nothing.
        """
        story_ids = corpus.require_stories(self.database, story_id)
        with self.database.write_transaction() as connection:
            tag = tags.get_tag_model(connection, tags.find_tag_id(connection, name))
            reapply_rules(connection, tags.set_tag_labels(connection, tag.id, story_ids, member))
        return self._get_tag(tag.name)

    def learn_tags(self, report: ProgressCallback | None) -> tuple[str, ...]:
        """Adapt each tag that has new labels, run it on the stored stories, and return their names."""
        with self.database.read_transaction() as connection:
            tag_ids = tags.list_outdated_tags(connection)
        return tuple(self._update_tag(tag_id, report) for tag_id in tag_ids)

    def remove_tag(self, name: str) -> int:
        """Delete a tag and return how many stories had it. Raises `NotFoundError` if there is none."""
        with self.database.read_transaction() as connection:
            tag_id = tags.find_tag_id(connection, name)
        with self.database.write_transaction() as connection:
            check_tag_unused(connection, tags.get_tag_model(connection, tag_id).name)
            story_count = tags.delete_tag(connection, tag_id)
            models.drop_unused_files(connection)
        return story_count

    def _get_tag(self, name: str) -> Tag:
        return next(tag for tag in self.list_tags() if tag.name == name)

    def _update_tag(self, tag_id: int, report: ProgressCallback | None) -> str:
        """Learn from any new labels, and finish running the tag. Return its name."""
        with self.database.read_transaction() as connection:
            tag, adaptation = tags.get_tag_model(connection, tag_id), None
            if has_new_labels := tags.has_new_labels(connection, tag_id):
                labels, labelled = learning.read_tag_labels(connection, tag_id)
                other_ids = set(learning.list_unlabelled_ids(connection, _RECENT_STORIES)) - labels.keys()
                if labels:
                    others = corpus.iterate_stories(connection, other_ids)
                    adaptation = self.models.load_tag_scorer(tag).fit_adaptation(labels, labelled, others)
        if has_new_labels:
            with self.database.write_transaction() as connection:
                tags.set_tag_adaptation(connection, tag, adaptation.to_bytes() if adaptation else None)
                tag = tags.get_tag_model(connection, tag_id)
        if tag.scored_to != tags.ALL_STORIES_SCORED:
            self._tag_stored_stories(tag, report)
        return tag.name

    def _tag_stored_stories(self, tag: TagModel, report: ProgressCallback | None) -> None:
        scorer, done_count = self.models.load_tag_scorer(tag), 0
        total, batches = corpus.iterate_stories_after(self.database, tag.scored_to)
        for batch in batches:
            hits = scorer.predict_members(batch.texts, batch.titles)
            with self.database.write_transaction() as connection:
                # A story that was edited in the meantime has been tagged by its new text.
                unedited_ids = set(corpus.find_unedited(connection, zip(*batch, strict=True)))
                _save_progress(connection, tag, batch.ids[-1])
                matched_ids = unedited_ids.intersection(compress(batch.ids, hits))
                reapply_rules(
                    connection, tags.save_matches(connection, tag.id, "model", unedited_ids, matched_ids)
                )
            done_count += len(batch.ids)
            if report:
                report("Tagging", done_count, total)
        with self.database.write_transaction() as connection:
            _save_progress(connection, tag, tags.ALL_STORIES_SCORED)


def _save_progress(connection: Connection, tag: TagModel, scored_to: int) -> None:
    if not tags.save_progress(connection, tag, scored_to):
        raise NewscatError(f"Another command has removed or replaced the tag '{tag.name}'.")


def _check_tag_category(name: str, content: ModelContent, model_name: str) -> None:
    """A model of several categories would tag nearly every story, unless `name` selects one."""
    from newscat.archive.tag_scoring import find_tag_category
    from newscat.model.file import read_tree

    tree = read_tree(content, model_name)
    top_names = [top.name for top in tree.tops if (top.name,) != tree.unplaced]
    if len(top_names) != 1 and not find_tag_category(tree, name):
        hint = (
            did_you_mean(name, (path[-1] for path in tree.paths)) or f" It has {', '.join(top_names[:10])}."
        )
        raise UsageError(
            f"{model_name} has several categories, so name the tag after the one that you mean.{hint}"
        )
