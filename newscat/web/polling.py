"""Fetching inside the server: feeds as they fall due, feeds that a request names, and pending alerts."""

import logging
import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request

from newscat.archive import Archive
from newscat.archive.ingest_report import SourceResult
from newscat.exceptions import NewscatError
from newscat.storage.subscriptions import Feed

_log = logging.getLogger(__name__)
_SCHEDULE_CHECK_SECONDS = 5
_ERROR_DELAY_SECONDS = 60
_MAX_RUNNING_JOBS = 8
_MAX_FINISHED_JOBS = 50


@dataclass(slots=True)
class PollJob:
    """A fetch that a request started. A worker thread updates it."""

    feed_ids: frozenset[int]
    id: str = field(default_factory=lambda: secrets.token_hex(4))
    results: list[SourceResult] = field(default_factory=list)
    """One for each feed that has been fetched."""
    problems: list[SourceResult] = field(default_factory=list)
    """The parts of an uploaded list that were not imported."""
    done_count: int = 0
    total_count: int = 0
    error: str = ""
    """Why the whole job ended early, such as a full disk."""
    finished: threading.Event = field(default_factory=threading.Event)

    def record_progress(self, _step: str, done_count: int, total_count: int) -> None:
        self.done_count, self.total_count = done_count, total_count


class Poller:
    """Runs fetches on background threads, each with an archive of its own on `database`.

    Attributes:
        is_automatic: Whether due feeds, new feeds and alerts are handled without an explicit request.
    """

    def __init__(self, database: Path, *, is_automatic: bool) -> None:
        self.database, self.is_automatic = database, is_automatic
        self._stop, self._lock = threading.Event(), threading.Lock()
        self._jobs: dict[str, PollJob] = {}
        self._workers = ThreadPoolExecutor(_MAX_RUNNING_JOBS, "newscat-poll")
        self._scheduler = threading.Thread(target=self._run_schedule, name="newscat-schedule", daemon=True)

    def start(self) -> None:
        if self.is_automatic:
            self._scheduler.start()

    def close(self) -> None:
        """Cancel the fetches and wait for the threads. Unfetched feeds stay due."""
        self._stop.set()
        self._workers.shutdown()
        if self._scheduler.is_alive():
            self._scheduler.join()

    def submit_job(
        self, feed_ids: Sequence[int], *, allow_lists: bool = False, problems: Sequence[SourceResult] = ()
    ) -> PollJob:
        """Start fetching `feed_ids`, or return the job that is already fetching exactly those.

        Args:
            feed_ids: The feeds. With none, the job only reports `problems`.
            allow_lists: Whether an address that serves an OPML list is replaced by the list's feeds.
            problems: The parts of an uploaded list that were not imported.
        """
        job = PollJob(frozenset(feed_ids), problems=list(problems), total_count=len(set(feed_ids)))
        with self._lock:
            finished_ids = [other.id for other in self._jobs.values() if other.finished.is_set()]
            for job_id in finished_ids[:-_MAX_FINISHED_JOBS]:
                del self._jobs[job_id]
            for other in self._jobs.values():
                if feed_ids and other.feed_ids == job.feed_ids and not other.finished.is_set():
                    return other
            self._jobs[job.id] = job
        self._workers.submit(self._run_job, job, allow_lists)
        return job

    def get_job(self, job_id: str) -> PollJob | None:
        return self._jobs.get(job_id)

    def has_running_job(self) -> bool:
        return bool(self._list_running_jobs())

    def get_fetch_predicate(self) -> Callable[[Feed], bool]:
        """Return a function that tells whether a feed was waiting for a fetch at the time of this call."""
        jobs = self._list_running_jobs()
        job_feed_ids = frozenset[int]().union(*(job.feed_ids for job in jobs))
        fetched_urls = {result.source for job in jobs for result in job.results}

        def is_fetching(feed: Feed) -> bool:
            if feed.id in job_feed_ids:
                return feed.state == "active" and feed.url not in fetched_urls
            return self.is_automatic and feed.health == "new" and not feed.next_poll

        return is_fetching

    def _list_running_jobs(self) -> list[PollJob]:
        with self._lock:
            return [job for job in self._jobs.values() if not job.finished.is_set()]

    def _run_job(self, job: PollJob, allow_lists: bool) -> None:
        try:
            with _log_errors() as errors, Archive(self.database) as archive:
                archive.poll(
                    sorted(job.feed_ids),
                    allow_lists=allow_lists,
                    on_result=job.results.append,
                    report=job.record_progress,
                    stop=self._stop,
                )
            job.error = "".join(errors)
        finally:
            job.finished.set()

    def _run_schedule(self) -> None:
        delay_seconds = 0
        with Archive(self.database) as archive:
            while not self._stop.wait(delay_seconds):
                with _log_errors() as errors:
                    archive.ingest(stop=self._stop)
                delay_seconds = _ERROR_DELAY_SECONDS if errors else _SCHEDULE_CHECK_SECONDS


@contextmanager
def _log_errors() -> Iterator[list[str]]:
    """Log an exception and append its message to the yielded list, so that the thread keeps running."""
    messages: list[str] = []
    try:
        yield messages
    except NewscatError as error:
        _log.error("%s", error)
        messages.append(str(error))
    except Exception:
        _log.exception("Polling failed")
        messages.append("An internal error stopped it. The server's log has the details.")


async def _get_poller(request: Request) -> Poller:
    poller: Poller = request.app.state.poller
    return poller


RequestPoller = Annotated[Poller, Depends(_get_poller)]
