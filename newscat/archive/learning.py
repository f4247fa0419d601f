"""Learning from labels on request, the state of that learning, and going back."""

from dataclasses import dataclass

from newscat.archive.models import ModelService
from newscat.archive.rescoring import Rescored, RescoringService
from newscat.archive.tags import TagService
from newscat.exceptions import NewscatError, UsageError
from newscat.storage import learning, models, tags
from newscat.storage.database import Connection, Database
from newscat.storage.learning import LearningRun
from newscat.storage.records import Record
from newscat.types import ProgressCallback, ignore_progress

_MAX_ATTEMPTS = 3


@dataclass(frozen=True, slots=True)
class Learned(Record):
    """The counts are those of `LearningRun`."""

    adopted: bool
    reason: str
    labels: int
    held_out: int = 0
    right_before: int = 0
    right_after: int = 0
    gain: float = 0.0
    tags: tuple[str, ...] = ()
    """The tags that have learned from new labels."""


@dataclass(frozen=True, slots=True)
class LearningStatus(Record):
    labels: int
    """Stories that people have labelled."""
    labelled_feeds: int
    pending: bool
    """Labels have changed since the last run, or that run is unfinished."""
    last_run: LearningRun | None
    can_undo: bool


@dataclass(frozen=True, slots=True)
class LearningService:
    database: Database
    models: ModelService
    rescoring: RescoringService
    tags: TagService

    def learn_from_labels(self, *, report: ProgressCallback | None = None) -> tuple[Learned, Rescored | None]:
        """Adapt the model and the tags to the labels, and rescore if the result is adopted.

        Rescoring that was stopped is finished.
        """
        if self.models.get_active_model() is None:
            return Learned(False, "The database has no stories yet.", 0), None
        tag_names = self.tags.learn_tags(report)
        if run := self._run_if_changed(report or ignore_progress):
            counts = run.labels, run.held_out, run.right_before, run.right_after, run.gain
            learned = Learned(run.adopted, run.reason, *counts, tag_names)
        else:
            status = self.get_status()
            reason = "There are no new labels since the last time."
            if status.last_run and not status.last_run.adopted:
                reason = f"{reason} {status.last_run.reason}"
            learned = Learned(
                False, reason, status.last_run.labels if status.last_run else status.labels, tags=tag_names
            )
        rescored = self.rescoring.rescore_stale_stories(None, report, include_older_priors=False)
        return learned, rescored if rescored.stories else None

    def _run_if_changed(self, report: ProgressCallback) -> LearningRun | None:
        # `serve` may be learning from the same labels.
        for _ in range(_MAX_ATTEMPTS):
            with self.database.read_transaction() as connection:
                if learning.get_inputs(connection) == learning.get_learned_inputs(connection):
                    return None
            from newscat.archive.adaptations import adapt_active_model

            active = self.models.ensure_model()
            self.rescoring.refresh_statistics(active.id, self.models.load_model(active))
            if run := adapt_active_model(self.models, report):
                return run
        raise NewscatError("Other commands kept changing the model while this one was learning. Try again.")

    def get_status(self) -> LearningStatus:
        """Return the label counts and the last run, with its gain and the stories that it moved."""
        with self.database.read_transaction() as connection:
            run = learning.get_last_run(connection)
            return LearningStatus(
                *learning.count_labels(connection), self.is_pending(), run, _can_undo(connection, run)
            )

    def is_pending(self) -> bool:
        """Return whether labels or the base model have changed since the last run, or it is unfinished."""
        with self.database.read_transaction() as connection:
            inputs, learned = learning.get_inputs(connection), learning.get_learned_inputs(connection)
            if inputs and inputs.label_revision and (not learned or inputs[:2] != learned[:2]):
                return True
            run, active = learning.get_last_run(connection), models.get_active_model(connection)
            is_interrupted = run and active and run.model_id == active.id and not run.complete
            return bool(is_interrupted or tags.list_outdated_tags(connection))

    def undo_learning(self, run_id: int | None = None, *, report: ProgressCallback | None = None) -> Rescored:
        """Go back to the model from before the last run, until there are new labels. The labels stay.

        Undoing a run again changes nothing. Raises `UsageError` if the last run is not `run_id`, or if its
        model is not the active one.
        """
        with self.database.write_transaction() as connection:
            run = learning.get_last_run(connection)
            if run and run_id not in (None, run.id):
                raise UsageError(f"Run {run_id} is no longer the last one. Look at run {run.id} first.")
            if _can_undo(connection, run):
                self.rescoring.activate_previous_model()
            elif not (run and run.undone):
                raise UsageError("The present model is not the result of the last run, so nothing is undone.")
        return self.rescoring.rescore_stale_stories(None, report, include_older_priors=False)


def _can_undo(connection: Connection, run: LearningRun | None) -> bool:
    active, previous = models.get_active_model(connection), models.get_previous_model(connection)
    if not (run and active and previous and run.model_id == active.id):
        return False
    # After a change of model, going back would bring back the other model too.
    return (
        previous.digest == active.digest
        or models.get_base_model(connection, previous).digest == active.digest
    )
