"""Ingestion: subscribe, poll, categorize, store."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from newscat.archive.alerts import AlertService
from newscat.archive.ingest_report import IngestReport, SourceResult, Status
from newscat.archive.locks import acquire_lock
from newscat.archive.models import ModelService
from newscat.archive.push import PushService, is_table
from newscat.archive.subscriptions import SubscriptionService
from newscat.exceptions import NewscatError, NotFoundError, UsageError
from newscat.feed_records import PollState
from newscat.feeds import addresses, limits, schedule, sources
from newscat.feeds.documents import FeedList
from newscat.feeds.limits import FeedError
from newscat.feeds.requests import CacheHeaders, FetchOptions, PollOutcome, Request
from newscat.storage import entries, outbox, polls, subscriptions
from newscat.storage.credentials import Credential, read_credentials
from newscat.storage.database import Database, get_setting, set_setting
from newscat.types import ProgressCallback
from newscat.utils.files import redact_address
from newscat.utils.url_secrets import Redactor, mask_url, redact_source

if TYPE_CHECKING:
    from newscat.tables.columns import Columns

Source = str | os.PathLike[str]
_log = logging.getLogger(__name__)
_MAX_RETENTION_DAYS = 36_500
_SCHEDULE_CHECK_SECONDS = 10
_WARM_UP_TEXT = "The central bank held interest rates steady as inflation slowed"


@dataclass(frozen=True, slots=True)
class IngestionService:
    database: Database
    models: ModelService
    subscriptions: SubscriptionService
    push: PushService
    alerts: AlertService

    def ingest_sources(
        self,
        sources: Source | Iterable[Source] = (),
        *,
        every: bool = False,
        fetch: bool = True,
        folder_labels: bool = False,
        timeout: float = limits.TIMEOUT_SECONDS,
        max_size: int = limits.MAX_MEBIBYTES,
        concurrency: int = limits.CONCURRENCY,
        per_host: int = limits.PER_HOST,
        columns: Columns | None = None,
        on_result: Callable[[SourceResult], None] | None = None,
        report: ProgressCallback | None = None,
        stop: threading.Event | None = None,
    ) -> IngestReport:
        """Subscribe to addresses, feed files, directories and OPML lists, and store their stories.

        With no source, poll the feeds that are due, or with `every` all. Then deliver the alerts that are
        due. A source or target that fails is in the report; only a fault of the database or the model raises.
        The sources count as typed by the operator: give an address from anyone else to `subscribe`.
        """
        requested_sources = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
        options = FetchOptions(timeout, max_size, concurrency, per_host)
        run = _IngestRun(
            self, options, IngestReport(on_result=on_result), folder_labels, report, stop or threading.Event()
        )
        feed_ids = run.subscribe_sources(requested_sources, columns)
        if not fetch:
            for feed_id in feed_ids:
                run.report.add(SourceResult(run.get_source_name(feed_id), "subscribed"))
        elif self.database.exists:
            with acquire_lock(
                self.database.path, "lock", wait=bool(requested_sources) or every, stop=run.stop
            ) as is_locked:
                run.report.busy = not is_locked
                if is_locked:
                    run.poll_feeds(
                        feed_ids + (self._get_due_feed_ids(every) if every or not requested_sources else [])
                    )
                    run.prune_stories()
        if fetch or run.report.new:
            run.send_alerts()
        run.report.newer_model = bool(run.report.results) and self.models.has_older_bundled_model()
        return run.report

    def poll_feeds(
        self,
        feed_ids: Iterable[int],
        *,
        allow_lists: bool = False,
        on_result: Callable[[SourceResult], None] | None = None,
        report: ProgressCallback | None = None,
        stop: threading.Event | None = None,
    ) -> IngestReport:
        """Poll the active feeds of `feed_ids` now, whether or not they are due. They gain no trust.

        It does not wait for another run: a feed's stories commit only if its poll state is unchanged.
        With `allow_lists`, a subscription that serves an OPML list is replaced by the list's feeds.
        """
        run = _IngestRun(
            self, FetchOptions(), IngestReport(on_result=on_result), False, report, stop or threading.Event()
        )
        with acquire_lock(self.database.path, "lock", wait=False, stop=run.stop):
            run.poll_feeds(list(feed_ids), allow_lists=allow_lists)
        run.send_alerts()
        return run.report

    def import_opml(
        self, document: bytes, *, on_result: Callable[[SourceResult], None] | None = None
    ) -> list[int]:
        """Subscribe to the feeds of an OPML `document` without fetching them, and return their ids.

        `on_result` receives each outline that is invalid or skipped. Raises UsageError if `document` is
        not an OPML list.
        """
        run = _IngestRun(
            self, FetchOptions(), IngestReport(on_result=on_result), False, None, threading.Event()
        )
        try:
            return run.import_list("The list", _parse_list(lambda: document))
        except FeedError as error:
            raise UsageError(f"The document cannot be imported. {error}") from None

    def wait_until_due(self, stop: threading.Event, *, at_least: float = 1) -> bool:
        """Sleep until a feed or alert is due, even one from another program. False once `stop` is set."""
        _sleep_unless_stopped(at_least, stop)
        while not stop.is_set() and not (self._get_due_feed_ids(every=False) or self.alerts.has_due_work()):
            with self.database.read_transaction() as connection:
                poll_times = filter(None, polls.get_next_poll_times(connection).values())
                delays = [(poll_time - datetime.now(UTC)).total_seconds() for poll_time in poll_times]
            _sleep_unless_stopped(min([_SCHEDULE_CHECK_SECONDS, *delays]), stop)
        return not stop.is_set()

    def get_retention(self) -> int | None:
        """For how many days stories are kept; None is for ever."""
        with self.database.read_transaction() as connection:
            return int(get_setting(connection, "keep_days", 0)) or None

    def set_retention(self, days: int | None) -> None:
        """From now on each ingest deletes older stories, but none that a person has labelled."""
        if not 0 <= (days or 0) <= _MAX_RETENTION_DAYS:
            raise UsageError(f"`days` must be from 0 (for ever) to {_MAX_RETENTION_DAYS}, not {days}.")
        with self.database.write_transaction() as connection:
            set_setting(connection, "keep_days", days or 0)

    def _get_due_feed_ids(self, every: bool) -> list[int]:
        now = datetime.now(UTC)
        with self.database.read_transaction() as connection:
            poll_times = polls.get_next_poll_times(connection)
        return [
            feed_id for feed_id, poll_time in poll_times.items() if every or schedule.is_due(poll_time, now)
        ]


class _IngestRun:
    def __init__(
        self,
        service: IngestionService,
        options: FetchOptions,
        report: IngestReport,
        folder_labels: bool,
        on_progress: ProgressCallback | None,
        stop: threading.Event,
    ) -> None:
        self.report, self.stop = report, stop
        self._service, self._options = service, options
        self._folder_labels, self._on_progress = folder_labels, on_progress

    def get_source_name(self, feed_id: int) -> str:
        return sources.format_source(self._service.subscriptions.get_feed(feed_id).url)

    def subscribe_sources(self, requested_sources: list[Source], columns: Columns | None) -> list[int]:
        """Subscribe to feeds and push tables. Return the ids of the feeds to poll."""
        urls_with_logins: list[tuple[str, str]] = []
        listed_ids: list[int] = []
        for source in requested_sources:
            name = os.fspath(source)
            try:
                if name.startswith("file://"):
                    source = sources.url_to_path(name)
                if name.lower().startswith(("http://", "https://")):
                    addresses.split_login(name)  # An ambiguous password must not reach a table reader.
                if is_table(source):
                    self._push_table(source, columns)
                elif isinstance(source, str) and (addresses.has_scheme(source) or not source.strip()):
                    urls_with_logins.append(addresses.split_login(source))
                else:
                    for path in sources.find_feed_files(Path(source)):
                        if path.suffix.lower() == ".opml":
                            listed_ids += self._import_file(path)
                        else:
                            urls_with_logins.append((sources.path_to_url(path), ""))
            except (FeedError, UsageError) as error:
                self._add_failure(redact_source(name), error)
        if not urls_with_logins:
            return listed_ids
        return self._service.subscriptions.add_urls(urls_with_logins, trusted=True) + listed_ids

    def poll_feeds(self, feed_ids: list[int], *, allow_lists: bool = False) -> None:
        if not feed_ids:
            return
        from newscat.archive.recording import record_outcomes
        from newscat.feeds.polling import poll_feeds

        service, now, listed_ids, done_count = self._service, datetime.now(UTC), [], 0
        with service.database.read_transaction() as connection:
            states = polls.get_poll_states(connection, feed_ids)
            options = replace(self._options, private_hosts=subscriptions.get_private_hosts(connection))
            retry_times = {
                server: until
                for server, until in polls.get_retry_times(connection).items()
                if not schedule.is_due(until, now)
            }
        credentials = read_credentials(service.database.path)
        requests = [
            _build_request(state, credentials[state.url], now, allow_lists)
            for state in filter(None, map(states.get, dict.fromkeys(feed_ids)))
        ]
        _log.debug("Polling %d feeds", len(requests))
        with closing(poll_feeds(requests, options, retry_times, self.stop)) as batches:
            next(batches)  # Fetching and parsing have started in the background.
            if any(not state.digest and not state.failures for state in states.values()):
                service.models.load_active_model().classify(
                    _WARM_UP_TEXT
                )  # A first poll will need the model and its kernels.
            for batch in batches:
                feed_outcomes = [outcome for outcome in batch if not isinstance(outcome.document, FeedList)]
                record_outcomes(service.models, feed_outcomes, self.report)
                for outcome in batch:
                    listed_ids += self._import_fetched_list(outcome, states[outcome.feed_id].url)
                done_count += len(batch)
                if self._on_progress:
                    self._on_progress("Polling feeds", done_count, len(requests))
        self.poll_feeds([feed_id for feed_id in listed_ids if feed_id not in states])

    def send_alerts(self) -> None:
        self.report.alerts = self._service.alerts.send_alerts(
            due_only=True, stop=self.stop, report=self._on_progress
        )

    def prune_stories(self) -> None:
        if (days := self._service.get_retention()) and not self.stop.is_set():
            before = datetime.now(UTC) - timedelta(days=days)
            self._service.alerts.queue_deliveries()  # Stories that an alert has yet to see are kept.
            with self._service.database.write_transaction() as connection:
                outbox.forget_subjects(connection, int(before.timestamp()) - outbox.HISTORY_SECONDS)
            with self._service.database.read_transaction() as connection:
                step = partial(
                    entries.prune_stories,
                    before=before,
                    candidates=iter(entries.find_expired_stories(connection, before)),
                )
            for deleted in self._service.database.repeat_in_transactions(step):
                self.report.pruned += deleted
                if self.stop.is_set():
                    return

    def _push_table(self, source: Source, columns: Columns | None) -> None:
        def report_progress(step: str, done_count: int, total: int) -> None:
            if self.stop.is_set():
                raise NewscatError(f"Stopped after {done_count:,} rows.")
            if self._on_progress:
                self._on_progress(step, done_count, total)

        location = os.fspath(source)
        name = redact_address(location)
        try:
            pushed = self._service.push.push_stories(source, columns=columns, report=report_progress)
        except NewscatError as error:
            self._add_failure(name, Redactor(location).redact_text(str(error).replace(location, name)))
            return
        status: Status = "updated" if pushed.added or pushed.updated or pushed.deleted else "unchanged"
        self.report.add(SourceResult(name, status, pushed.added, pushed.updated, str(pushed)))

    def _import_fetched_list(self, outcome: PollOutcome, stored_url: str) -> list[int]:
        if not isinstance(outcome.document, FeedList):
            return []
        with suppress(NotFoundError):  # It may have been removed during its poll.
            self._service.subscriptions.remove_feed(outcome.feed_id)
        list_urls = outcome.chain.urls if outcome.chain else ()
        return self.import_list(sources.format_source(stored_url), outcome.document, list_urls)

    def _import_file(self, path: Path) -> list[int]:
        try:
            with sources.open_file(path, self._options.max_size) as file:
                document = _parse_list(file.read)
        except FeedError as error:
            self._add_failure(str(path), error)
            return []
        return self.import_list(str(path), document)

    def import_list(self, name: str, document: FeedList, list_urls: tuple[str, ...] = ()) -> list[int]:
        feed_ids, errors = self._service.subscriptions.add_outlines(
            document.feeds, folder_labels=self._folder_labels, list_urls=list_urls
        )
        for error in errors:
            self._add_failure(name, Redactor(*list_urls).redact_text(str(error)))
        for url in document.included_urls:
            message = (
                f"{name} includes this list, which was not fetched. Ingest it to subscribe to its feeds."
            )
            self.report.add(
                SourceResult(mask_url(redact_source(url), *list_urls), "skipped", message=message)
            )
        if document.is_truncated:
            self._add_failure(
                name, f"It breaks off in the middle; the {len(feed_ids):,} feeds before that point were read."
            )
        return feed_ids

    def _add_failure(self, name: str, error: object) -> None:
        self.report.add(SourceResult(name, "failed", message=str(error)))


def _build_request(state: PollState, credential: Credential, now: datetime, allows_list: bool) -> Request:
    is_conditional = schedule.should_send_validators(state, now)
    return Request(
        state.feed_id,
        credential.url or state.url,
        state.trusted,
        credential.login,
        CacheHeaders(state.etag, state.modified) if is_conditional else CacheHeaders(),
        state.source_url,
        state.digest,
        allows_list,
    )


def _parse_list(read: Callable[[], bytes]) -> FeedList:
    from newscat.feeds.workers import ParserPool

    with closing(ParserPool()) as parsers:
        document = parsers.submit(read, "", "").result()
    if not isinstance(document, FeedList):
        raise FeedError("It is not an OPML list.")
    return document


def _sleep_unless_stopped(seconds: float, stop: threading.Event) -> None:
    # Not stop.wait: a signal handler that sets the event could then deadlock on the event's own lock.
    end = time.monotonic() + seconds
    while not stop.is_set() and time.monotonic() < end:
        time.sleep(0.1)
