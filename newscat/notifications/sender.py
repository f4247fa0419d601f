"""Concurrent delivery: webhooks through the feeds' HTTP client, other targets through Apprise workers."""

import asyncio
import http
import json
import pickle
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import UTC, datetime
from functools import partial

from anyio.from_thread import start_blocking_portal

from newscat.feeds import addresses, schedule
from newscat.feeds.failures import build_untrusted_host_error
from newscat.feeds.fetching import Fetcher
from newscat.feeds.requests import FetchOptions, PollError, Request
from newscat.notifications import messages
from newscat.notifications.messages import DeliveryError, Message, Target

CONCURRENCY = 32
_MAX_APPRISE_WORKERS = 2
_APPRISE_TIMEOUT_SECONDS = 90
"""A long message is split into several requests, which Apprise spaces by the service's rate limit."""
_WORKER_COMMAND = (
    "import sys; sys.path[:] = sys.argv[1:]; "
    "from newscat.notifications.apprise_worker import run_worker; run_worker()"
)
_REJECTION_STATUSES = (400, 409, 413, 422)
type SendFunction = Callable[[Target, Message], Future[None]]
"""Starts a delivery. The future's exception is a `DeliveryError`."""


@contextmanager
def open_sender(private_hosts: frozenset[str]) -> Iterator[SendFunction]:
    """Yield a function that delivers in a background thread. Leaving the block cancels what is unfinished.

    `private_hosts` may be private even for an untrusted target; `*` is all.
    """
    with start_blocking_portal() as portal:
        try:
            with portal.wrap_async_context_manager(_Sender.open(private_hosts)) as sender:
                yield partial(portal.start_task_soon, sender.send_message)
        finally:
            portal.call(portal.stop, True)


class _Sender:
    def __init__(self, private_hosts: frozenset[str]) -> None:
        self._private_hosts = private_hosts
        options = FetchOptions(messages.TIMEOUT_SECONDS, concurrency=CONCURRENCY, private_hosts=private_hosts)
        self._fetcher = Fetcher(options, {})
        self._worker_slots = asyncio.Semaphore(_MAX_APPRISE_WORKERS)
        self._idle_workers: list[Process] = []

    @classmethod
    @asynccontextmanager
    async def open(cls, private_hosts: frozenset[str]) -> AsyncIterator[_Sender]:
        sender = cls(private_hosts)
        try:
            yield sender
        finally:
            await sender._fetcher.close()
            for worker in sender._idle_workers:
                await _kill_worker(worker)

    async def send_message(self, target: Target, message: Message) -> None:
        if not target.url:
            raise DeliveryError("Its target is not in the credentials file. Give the alert its target again.")
        await (self._post_webhook if target.is_webhook else self._send_with_apprise)(target, message)

    async def _post_webhook(self, target: Target, message: Message) -> None:
        url, login = addresses.split_login(target.url)
        host = addresses.get_host(url)
        headers = {"Content-Type": "application/json", "Accept": "*/*", "Idempotency-Key": message.key}
        body = json.dumps(message.document, ensure_ascii=False).encode()
        try:
            response = await self._fetcher.post(Request(0, url, target.trusted, login), headers, body)
        except PollError as error:
            timeout_message = f"{host} did not answer in {messages.TIMEOUT_SECONDS:g} seconds."
            raise DeliveryError(timeout_message if error.code == "timeout" else str(error)) from None
        if 200 <= (status := response.status) < 300:
            return
        phrase = {code.value: f" {code.phrase}" for code in http.HTTPStatus}.get(status, "")
        advice = " Redirects are not followed: give the alert the final URL." if 300 <= status < 400 else ""
        raise DeliveryError(
            f"{host} answered {status}{phrase}.{advice}",
            is_rejection=status in _REJECTION_STATUSES,
            retry_time=schedule.parse_retry_after(
                response.headers.get("Retry-After", ""), datetime.now(UTC), response.headers.get("Date", "")
            ),
        )

    async def _send_with_apprise(self, target: Target, message: Message) -> None:
        async with self._worker_slots:
            worker = self._idle_workers.pop() if self._idle_workers else await _start_worker()
            assert worker.stdin and worker.stdout
            line = b""
            try:
                with suppress(OSError):  # This includes the timeout.
                    async with asyncio.timeout(_APPRISE_TIMEOUT_SECONDS):
                        worker.stdin.write(pickle.dumps((target, message, self._private_hosts)))
                        line = await worker.stdout.readline()
            finally:
                if line:
                    self._idle_workers.append(worker)
                else:
                    await _kill_worker(worker)
        result, _, host = line.decode().strip().partition(" ")
        if result == "refused":
            raise DeliveryError(str(build_untrusted_host_error(host)))
        if result != "sent":
            # Apprise's log may quote the target's secrets, so it is not passed on.
            raise DeliveryError(
                f"Apprise could not deliver to the {target.scheme}:// target. "
                "`apprise -vv -b test URL` shows the cause."
            )


async def _start_worker() -> Process:
    try:
        return await asyncio.create_subprocess_exec(
            *(sys.executable, "-c", _WORKER_COMMAND, *sys.path),
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,
            process_group=0,  # Ctrl-C is for the parent to handle.
        )
    except OSError as error:
        raise DeliveryError(f"The process for Apprise could not be started: {error.strerror}.") from None


async def _kill_worker(worker: Process) -> None:
    with suppress(ProcessLookupError):
        worker.kill()
    await worker.communicate(b"")
