"""Polling many feeds at once on a background thread, while the caller stores what has arrived."""

import asyncio
import hashlib
import importlib
import queue
import threading
import time
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import fields, replace
from datetime import datetime
from typing import IO, TYPE_CHECKING, NamedTuple

from newscat.feeds import addresses
from newscat.feeds.documents import Document, Entry, FeedDocument, FeedList, Page
from newscat.feeds.limits import MEBIBYTE, FeedError
from newscat.feeds.requests import FetchOptions, PollError, PollOutcome, RedirectChain, Request, Response
from newscat.feeds.sources import is_file_url, open_file, url_to_path
from newscat.feeds.workers import ParserPool
from newscat.utils.url_secrets import Redactor, is_masked, mask_url

if TYPE_CHECKING:
    from newscat.feeds.fetching import Fetcher

_MAX_QUEUED_BYTES = 8 * MEBIBYTE
_BATCH_BYTES = 2 * MEBIBYTE
_BATCH_FEEDS = 500
_BATCH_SECONDS = 0.2
_MAX_OPEN_FILES = 16
_TASKS_PER_FETCH_SLOT = 5  # Enough that feeds waiting for a busy host leave no fetch idle.
_DNS_THREAD_COUNT = 64
_MAX_DISCOVERED_URLS = 3
_MIN_FIRST_POLLS_FOR_WORKERS = 20


class _FetchedPage(NamedTuple):
    feed_urls: tuple[str, ...]
    chain: RedirectChain | None


def poll_feeds(
    requests: Sequence[Request],
    options: FetchOptions,
    retry_times: dict[str, datetime],
    stop: threading.Event,
) -> Generator[list[PollOutcome]]:
    """Yield one outcome per request, in batches as they complete; files in the order of `requests`.

    The first batch is empty and comes as soon as fetching has started, so that the caller can prepare.
    """
    poller = _Poller(options, retry_times)
    if sum(not request.digest for request in requests) >= _MIN_FIRST_POLLS_FOR_WORKERS:
        poller.parsers.start_workers()
    if not all(is_file_url(request.url) for request in requests):
        # On the background thread, this import would share the GIL with the caller and delay all parsing.
        importlib.import_module("newscat.feeds.fetching")
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner, ThreadPoolExecutor(1) as background:
        loop = runner.get_loop()
        loop.set_default_executor(ThreadPoolExecutor(_DNS_THREAD_COUNT))
        task = loop.create_task(poller.poll_all(requests))
        finished = background.submit(loop.run_until_complete, task)
        remaining = len(requests)
        try:
            yield []
            while remaining and not stop.is_set():
                if batch := poller.take_batch(remaining):
                    remaining -= len(batch)
                    yield batch
                elif finished.done():
                    finished.result()
        finally:
            if remaining:
                loop.call_soon_threadsafe(task.cancel)
            finished.exception()
            poller.parsers.close()
            # The caller's thread may be running a loop of its own, as in a notebook.
            background.submit(runner.close).result()


class _Poller:
    def __init__(self, options: FetchOptions, retry_times: dict[str, datetime]) -> None:
        self.parsers = ParserPool()
        self._options, self._retry_times = options, retry_times
        self._outcomes: queue.SimpleQueue[PollOutcome] = queue.SimpleQueue()
        self._enqueued_bytes = self._dequeued_bytes = 0
        self._open_files = asyncio.Semaphore(_MAX_OPEN_FILES)

    def take_batch(self, max_count: int) -> list[PollOutcome]:
        """Collect outcomes for `_BATCH_SECONDS`: one transaction per feed would take twice as long."""
        end = time.monotonic() + _BATCH_SECONDS
        batch: list[PollOutcome] = []
        size = 0
        with suppress(queue.Empty):
            while size < _BATCH_BYTES and len(batch) < min(max_count, _BATCH_FEEDS):
                batch.append(self._outcomes.get(timeout=max(0, end - time.monotonic())))
                size += batch[-1].size
        self._dequeued_bytes += size
        return batch

    async def poll_all(self, requests: Sequence[Request]) -> None:
        fetcher, task_slots = None, asyncio.Semaphore(self._options.concurrency * _TASKS_PER_FETCH_SLOT)
        if not all(is_file_url(request.url) for request in requests):
            from newscat.feeds.fetching import Fetcher

            fetcher = Fetcher(self._options, self._retry_times)
        try:
            async with asyncio.TaskGroup() as tasks:
                last_file = None
                for request in _interleave_by_server(requests):
                    await task_slots.acquire()
                    if fetcher and not is_file_url(request.url):
                        task = tasks.create_task(self._poll_url(request, fetcher))
                    else:
                        task = last_file = tasks.create_task(self._poll_file(request, last_file))
                    task.add_done_callback(lambda _: task_slots.release())
        finally:
            if fetcher:
                await fetcher.close()

    def _put_outcome(self, outcome: PollOutcome) -> None:
        self._enqueued_bytes += outcome.size
        self._outcomes.put(outcome)

    async def _poll_file(self, request: Request, previous: asyncio.Task[None] | None) -> None:
        async with self._open_files:
            try:
                with open_file(url_to_path(request.url), self._options.max_size) as body:
                    outcome = await self._read_response(request, Response(body))
                if isinstance(outcome, _FetchedPage):
                    raise FeedError("It is a web page, not a feed. Give the address of its site instead.")
            except Exception as error:
                outcome = _build_failure(request, error)
            if previous:
                await previous
            self._put_outcome(outcome)

    async def _poll_url(self, request: Request, fetcher: Fetcher) -> None:
        try:
            if is_masked(request.url):
                raise PollError(
                    "unauthorized", "Its key is not in the credentials file. Ingest its address with the key."
                )
            outcome = await self._fetch_url(request, fetcher)
            if isinstance(outcome, _FetchedPage):
                outcome = await self._discover_feed(request, outcome, fetcher)
            outcome = _redact_outcome(outcome)
        except Exception as error:
            outcome = _build_failure(request, error)
        self._put_outcome(outcome)

    async def _fetch_url(self, request: Request, fetcher: Fetcher) -> PollOutcome | _FetchedPage:
        async with fetcher.fetch(request) as response:
            return await self._read_response(request, response)

    async def _discover_feed(self, request: Request, page: _FetchedPage, fetcher: Fetcher) -> PollOutcome:
        if request.digest:
            raise FeedError(
                "It now gives a web page, not a feed. If that lasts, look for the feed's new address."
            )
        errors = []
        for link in page.feed_urls[:_MAX_DISCOVERED_URLS]:
            url = addresses.declare_secrets(addresses.normalize_url(link), request.url)
            login = request.login if addresses.shares_login(request.url, url) else ""
            try:
                outcome = await self._fetch_url(Request(request.feed_id, url, login=login), fetcher)
                if isinstance(outcome, PollOutcome) and not isinstance(outcome.document, FeedList):
                    return replace(outcome, page_chain=page.chain)
            except FeedError as error:
                error.args = (f"Its page names the feed {mask_url(url)}. {error}",)
                errors.append(error)
        if errors:
            raise errors[0]
        raise FeedError("It is a web page that names no feed. Look on the site for the feed's own address.")

    async def _read_response(self, request: Request, response: Response) -> PollOutcome | _FetchedPage:
        outcome = PollOutcome(request.feed_id, response.chain, cache_headers=response.cache_headers)
        if response.body is None:
            return outcome
        digest, size = _hash_body(response.body)
        if digest == request.digest:
            return replace(outcome, digest=digest)
        document = await self._parse_body(response.body, response)
        if isinstance(document, Page):
            return _FetchedPage(document.feed_urls, response.chain)
        if isinstance(document, FeedList) and (
            request.digest or not (request.trusted or request.allows_list)
        ):
            raise FeedError("It is a list of feeds, not a feed. To subscribe to them, ingest it yourself.")
        return replace(outcome, document=document, digest=digest, size=size)

    async def _parse_body(self, body: IO[bytes], response: Response) -> Document:
        # Backpressure: parsing, and with it fetching, waits while storing is behind.
        while self._enqueued_bytes - self._dequeued_bytes > _MAX_QUEUED_BYTES:
            await asyncio.sleep(0.05)
        base_url = response.chain.urls[-1] if response.chain else ""
        return await asyncio.wrap_future(self.parsers.submit(body.read, base_url, response.charset))


def _interleave_by_server(requests: Sequence[Request]) -> Iterator[Request]:
    by_server = defaultdict(list)
    for request in requests:
        by_server[addresses.get_server(request.url)].append(request)
    indexed = [pair for server_requests in by_server.values() for pair in enumerate(server_requests)]
    return (request for _, request in sorted(indexed, key=lambda pair: pair[0]))


def _hash_body(body: IO[bytes]) -> tuple[str, int]:
    """Return the digest of `body` and its size in bytes."""
    body.seek(0)
    digest = hashlib.sha256()
    while chunk := body.read(MEBIBYTE):
        digest.update(chunk)
    size = body.tell()
    body.seek(0)
    return digest.hexdigest()[:32], size


def _redact_outcome(outcome: PollOutcome) -> PollOutcome:
    """Redact the fetched URLs' secrets in the document: relative links inherit them, and feeds echo them."""
    document = outcome.document
    if not isinstance(document, FeedDocument):
        return outcome
    chains = filter(None, (outcome.chain, outcome.page_chain))
    if not (redactor := Redactor(*(url for chain in chains for url in chain.urls))):
        return outcome
    entries = tuple(_redact_fields(entry, redactor) for entry in document.entries)
    return replace(outcome, document=replace(_redact_fields(document, redactor), entries=entries))


def _redact_fields[T: (Entry, FeedDocument)](record: T, redactor: Redactor) -> T:
    changes = {}
    for field in fields(record):
        value = getattr(record, field.name)
        if field.name in ("url", "site", "self_url"):
            value = redactor.redact_link(value)
        elif field.name == "tags":
            value = tuple(map(redactor.redact_text, value))
        elif isinstance(value, str) and field.name != "guid":  # Only a hash of the GUID is stored.
            value = redactor.redact_text(value)
        changes[field.name] = value
    return replace(record, **changes)


def _build_failure(request: Request, error: Exception) -> PollOutcome:
    """Turn any exception into an outcome, so that one feed never ends the run."""
    if isinstance(error, PollError):
        failure = error.with_traceback(None)  # A traceback would keep the body alive.
    elif isinstance(error, FeedError):
        failure = PollError("content", str(error))
    else:
        failure = PollError(
            "internal", f"It could not be read ({type(error).__name__}); newscat will try again later."
        )
    failure.args = (Redactor(request.url).redact_text(str(failure)),)
    return PollOutcome(request.feed_id, error=failure)
