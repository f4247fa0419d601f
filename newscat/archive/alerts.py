"""Alerts: filters whose new stories are sent to a target."""

import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Unpack, cast

from newscat.archive.delivery import AlertReport, DeliveryRun, build_message
from newscat.archive.locks import acquire_lock
from newscat.archive.rules import SavedSearchService
from newscat.archive.search import SearchService
from newscat.exceptions import UsageError
from newscat.notifications.messages import DeliveryError, Target, parse_target
from newscat.storage import outbox, saved_searches, timestamps
from newscat.storage.credentials import Credential, edit_credentials, read_credentials
from newscat.storage.database import Connection, Database
from newscat.storage.filter_spec import FilterArguments, FilterSpec
from newscat.storage.outbox import Alert, Delivery, StoredTarget
from newscat.storage.saved_searches import Reference
from newscat.storage.story_filter import list_matching_ids
from newscat.storage.subscriptions import get_private_hosts
from newscat.types import ProgressCallback

_KEY_PREFIX = "alert:"
_TEST_STORY_COUNT = 3


@dataclass(frozen=True, slots=True)
class AlertService:
    database: Database
    search: SearchService
    saved_searches: SavedSearchService

    def list_alerts(self) -> list[Alert]:
        """Return every alert with the state of its outbox, in order of name."""
        with self.database.read_transaction() as connection:
            return outbox.list_alerts(connection)

    def get_alert(self, alert: Reference) -> Alert:
        """Return the alert with this name or id, or raise `NotFoundError`."""
        with self.database.read_transaction() as connection:
            return outbox.list_alerts(connection, saved_searches.find_id(connection, "alerts", alert))[0]

    def add_alert(
        self,
        name: str,
        query: str | None = "",
        *,
        to: str,
        per_event: bool = False,
        trusted: bool = False,
        **filters: Unpack[FilterArguments],
    ) -> Alert:
        """Send the stories that arrive from now on and match the filter. Duplicates are sent once.

        Args:
            name: A name that no other alert has.
            query: With `filters`, the stories to send, as for `search`.
            to: A webhook's http(s) URL, or an Apprise URL. It is kept in the credentials file.
            per_event: Send only the first matching story of each event.
            trusted: `to` comes from the operator, so it may be a private address.

        Raises:
            UsageError: An argument is invalid.
            NotFoundError: The filter names an unknown feed, folder, tag or saved search.
        """
        spec, target = (
            self.saved_searches.build_stored_filter(query, filters),
            parse_target(to, trusted=trusted),
        )
        with self.database.write_transaction() as connection, self._store_target(target) as stored:
            alert_id = saved_searches.insert_named_filter(
                *(connection, "alerts", name, spec),
                per_event=bool(per_event),
                target=target.masked_url,
                target_key=stored.key,
                trusted=stored.trusted,
                last_story_id=outbox.get_last_story_id(connection),
            )
            return self.get_alert(alert_id)

    def set_target(self, alert: Reference, to: str, *, trusted: bool = False) -> Alert:
        """Change an alert's target, for its pending messages too. The arguments are as for `add_alert`."""
        target, alert_id = parse_target(to, trusted=trusted), self.get_alert(alert).id
        with self._release_target(alert_id) as connection, self._store_target(target) as stored:
            outbox.set_target(connection, alert_id, target.masked_url, stored)
        return self.get_alert(alert_id)

    def remove_alert(self, alert: Reference) -> None:
        """Delete an alert with its target, pending messages and history. Raises `NotFoundError`."""
        alert_id = self.get_alert(alert).id
        with self._release_target(alert_id) as connection:
            saved_searches.delete_row(connection, "alerts", alert_id)

    @contextmanager
    def _store_target(self, target: Target) -> Iterator[StoredTarget]:
        """Save the URL if the block succeeds. Alerts with the same URL share its key."""
        with edit_credentials(self.database.path) as credentials:
            keys = (key for key, credential in credentials.items() if credential.url == target.url)
            key = next((key for key in keys if key.startswith(_KEY_PREFIX)), f"{_KEY_PREFIX}{uuid.uuid4()}")
            credentials[key] = Credential(url=target.url)
            yield StoredTarget(key, target.trusted)

    @contextmanager
    def _release_target(self, alert_id: int) -> Iterator[Connection]:
        """Yield a write transaction. After its commit, delete the alert's former URL if it is unused."""
        with self.database.write_transaction() as connection:
            key = outbox.get_target(connection, saved_searches.find_id(connection, "alerts", alert_id)).key
            yield connection
        with (
            self.database.write_transaction() as connection,
            edit_credentials(self.database.path) as credentials,
        ):
            if not outbox.is_target_used(connection, key):
                credentials.pop(key, None)

    def list_deliveries(self, alert: Reference | None = None, *, limit: int = 50) -> list[Delivery]:
        """Return the latest `limit` messages of `alert`, or of all alerts. Sent ones are kept 30 days."""
        if not 0 <= limit < 2**63:
            raise UsageError(f"`limit` must be 0 or more, not {limit}.")
        with self.database.read_transaction() as connection:
            return outbox.list_deliveries(
                connection, None if alert is None else self.get_alert(alert).id, limit
            )

    def send_test(self, alert: Reference) -> str | None:
        """Send a test message with the latest matching stories. Return why it failed, or None."""
        from newscat.notifications.sender import open_sender

        with self.database.read_transaction() as connection:
            record = self.get_alert(alert)
            stored, private_hosts = outbox.get_target(connection, record.id), get_private_hosts(connection)
            story_filter = self.search.resolve_filter(cast(FilterSpec, record.filter), strict=False)
            ids = list_matching_ids(connection, story_filter)[-_TEST_STORY_COUNT:]
            stories = self.search.get_stories(ids)
        target = Target(read_credentials(self.database.path)[stored.key].url, stored.trusted)
        message = build_message(
            str(uuid.uuid4()), record.name, timestamps.get_current_time(), stories, is_test=True
        )
        with open_sender(private_hosts) as send_message:
            try:
                send_message(target, message).result()
            except DeliveryError as error:
                return str(error)
        return None

    def has_due_work(self) -> bool:
        """Return whether `send_alerts(due_only=True)` has stories to match or messages to send."""
        with self.database.read_transaction() as connection:
            return outbox.has_unmatched_stories(connection) or bool(
                outbox.count_pending(connection, timestamps.get_current_time())
            )

    def queue_deliveries(self) -> None:
        """Match the alerts with the stories that have arrived, and put their messages in the outbox."""
        while True:
            with self.database.read_transaction() as connection:
                if not outbox.has_unmatched_stories(connection):
                    return
            with self.database.write_transaction() as connection:
                outbox.queue_deliveries(connection)

    def send_alerts(
        self,
        *,
        due_only: bool = False,
        stop: threading.Event | None = None,
        report: ProgressCallback | None = None,
    ) -> AlertReport:
        """Match the alerts with new stories, and deliver the outbox. A failing target is in the result.

        Args:
            due_only: Respect the back-off of failing targets, and do not wait for another run that is
                delivering. Without it, every pending message is tried now.
            stop: Once it is set, the remaining messages stay in the outbox.
            report: Receives the progress in messages.
        """
        self.queue_deliveries()
        stop = stop or threading.Event()
        run = DeliveryRun(self.database, self.search, stop, report)
        due_time = timestamps.get_current_time() if due_only else timestamps.LATEST
        with self.database.read_transaction() as connection:
            if not outbox.count_pending(connection, due_time):
                return run.build_report(is_busy=False)
        with acquire_lock(self.database.path, "alerts.lock", wait=not due_only, stop=stop) as is_locked:
            if is_locked:
                run.deliver_outbox(due_time)
        return run.build_report(is_busy=not is_locked)
