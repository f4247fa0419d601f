"""Delivering the outbox. A message is marked as sent only after its target has accepted it."""

import logging
import threading
from collections import defaultdict, deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from newscat.archive.search import SearchService
from newscat.notifications.messages import DeliveryError, Message, Target
from newscat.storage import outbox, timestamps
from newscat.storage.credentials import read_credentials
from newscat.storage.database import Connection, Database
from newscat.storage.outbox import PendingDelivery
from newscat.storage.records import Record, Story
from newscat.storage.subscriptions import get_private_hosts
from newscat.types import ProgressCallback
from newscat.utils import pluralize

if TYPE_CHECKING:
    from newscat.notifications.sender import SendFunction

_FIRST_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 30, timestamps.HOUR
_MAX_SUBJECT_LENGTH = 150
_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class AlertReport(Record):
    sent: int = 0
    """The messages that this run delivered."""
    failed: int = 0
    """The attempts that failed."""
    pending: int = 0
    """The messages that remain in the outbox."""
    failures: dict[str, str] = field(default_factory=dict)
    """By alert name, the cause of its failure in this run."""
    busy: bool = False
    """Nothing was sent, because another run is delivering."""


def build_message(
    key: str, alert_name: str, created: int, stories: Sequence[Story], *, is_test: bool = False
) -> Message:
    """Return the message for `stories`. `created` is Unix time."""
    document: dict[str, object] = {
        "idempotency_key": key,
        "alert": alert_name,
        "created": timestamps.format_iso(created),
        "test": is_test,
        "stories": [story.as_dict() for story in stories],
    }
    paragraphs = []
    for story in stories:
        details = " · ".join(
            filter(None, (story.feed, story.predicted if story.placed else "", story.published[:10]))
        )
        lines = (story.headline, details, story.snippet if story.title else "")
        paragraphs.append(
            ("\n".join(" ".join(line.split()) for line in lines if line), "".join(story.url.split()))
        )
    topic = stories[0].headline if len(stories) == 1 else pluralize(len(stories), "new story")
    if is_test:
        topic = "test message"
        paragraphs.insert(0, ("This is a test of a newscat alert, with its latest matching stories.", ""))
    subject = " ".join(f"{alert_name}: {topic}".split())[:_MAX_SUBJECT_LENGTH]
    return Message(key, document, subject, tuple(paragraphs))


def compute_retry_time(failure_count: int, error: DeliveryError) -> int:
    """Return the Unix time of the next attempt, after `failure_count` earlier failures and `error`."""
    backoff = min(_FIRST_BACKOFF_SECONDS * 2 ** min(failure_count, 20), _MAX_BACKOFF_SECONDS)
    requested_time = timestamps.to_unix_time(error.retry_time) if error.retry_time else 0
    return max(timestamps.get_current_time() + int(backoff), requested_time)


class DeliveryRun:
    """Each target gets its messages in order, one at a time, and none after a failure in this run."""

    def __init__(
        self,
        database: Database,
        search: SearchService,
        stop: threading.Event,
        report: ProgressCallback | None,
    ) -> None:
        self._database, self._search, self._stop, self._report = database, search, stop, report
        self._sent_count = self._failed_count = 0
        self._failures: dict[str, str] = {}

    def build_report(self, *, is_busy: bool) -> AlertReport:
        with self._database.read_transaction() as connection:
            pending_count = outbox.count_pending(connection)
        return AlertReport(self._sent_count, self._failed_count, pending_count, self._failures, is_busy)

    def deliver_outbox(self, due_time: int) -> None:
        """Try the messages that are due at the Unix time `due_time`. The caller holds the delivery lock."""
        from newscat.notifications.sender import CONCURRENCY, open_sender

        with self._database.read_transaction() as connection:
            deliveries, private_hosts = (
                outbox.list_pending(connection, due_time),
                get_private_hosts(connection),
            )
        credentials = read_credentials(self._database.path)
        queues: dict[Target, deque[PendingDelivery]] = defaultdict(deque)
        for delivery in deliveries:
            queues[Target(credentials[delivery.target.key].url, delivery.target.trusted)].append(delivery)
        idle_targets = deque(queues)
        attempts: dict[Future[None], Target] = {}
        with open_sender(private_hosts) as send_message:
            while (idle_targets or attempts) and not self._stop.is_set():
                while idle_targets and len(attempts) < CONCURRENCY:
                    target = idle_targets.popleft()
                    if future := self._start_next(send_message, target, queues[target]):
                        attempts[future] = target
                if finished := wait(attempts, 0.2, FIRST_COMPLETED).done:
                    with self._database.write_transaction() as connection:
                        for future in finished:
                            idle_targets.append(target := attempts.pop(future))
                            self._record_attempt(connection, future, queues[target])
                    if self._report:
                        self._report("Sending alerts", self._sent_count + self._failed_count, len(deliveries))

    def _start_next(
        self, send_message: SendFunction, target: Target, queue: deque[PendingDelivery]
    ) -> Future[None] | None:
        """Start the first message of `queue` that still has stories, which stays at its head."""
        while queue:
            delivery = queue[0]
            with self._database.read_transaction() as connection:
                is_pending = outbox.is_pending(connection, delivery)
                stories = self._search.get_stories(delivery.story_ids) if is_pending else []
            if stories := [story for story in stories if delivery.includes_muted or not story.muted]:
                return send_message(
                    target, build_message(delivery.key, delivery.alert_name, delivery.created, stories)
                )
            if is_pending:
                with self._database.write_transaction() as connection:
                    outbox.record_success(connection, delivery, is_dropped=True)
            queue.popleft()
        return None

    def _record_attempt(
        self, connection: Connection, future: Future[None], queue: deque[PendingDelivery]
    ) -> None:
        delivery = queue.popleft()
        if (cause := future.exception()) is None:
            outbox.record_success(connection, delivery, is_dropped=False)
            self._sent_count += 1
            return
        # Any other exception's text may quote the target.
        error = (
            cause
            if isinstance(cause, DeliveryError)
            else DeliveryError(f"It could not be sent ({type(cause).__name__}).")
        )
        _log.debug("Alert %s failed: %s", delivery.alert_name, error)
        self._failed_count += 1
        self._failures[delivery.alert_name] = str(error)
        next_attempt = compute_retry_time(delivery.attempts, error) if error.is_rejection else None
        outbox.record_failure(connection, delivery.id, str(error), next_attempt)
        if not error.is_rejection:
            names = {waiting.alert_id: waiting.alert_name for waiting in (delivery, *queue)}
            retry_time = compute_retry_time(outbox.count_failures(connection, names), error)
            outbox.pause_alerts(connection, names, str(error), retry_time)
            self._failures |= dict.fromkeys(names.values(), str(error))
            queue.clear()
