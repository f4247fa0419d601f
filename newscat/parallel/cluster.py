"""Connecting to a Dask cluster, and diagnosing its failures."""

import logging
import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from newscat import __version__
from newscat.exceptions import NewscatError

if TYPE_CHECKING:
    from distributed import Client, Future

CONNECT_SECONDS = 5
WORKER_WAIT_SECONDS = 20
PAUSE_SECONDS = 120
_SCHEDULER_GONE = "The scheduler went away, or cancelled the work."


@contextmanager
def connect_client(address: str | None) -> Iterator[Client | None]:
    """Yield a client of the scheduler at `address`, if any. Raises NewscatError if unreachable."""
    if address is None:
        yield None
        return
    import asyncio

    from distributed import Client, Security, comm

    class CloseOnceClient(Client):  # type: ignore[misc]
        """After a failed reconnection, `Client.close` raises that error, and again on garbage collection."""

        is_closed = False

        def close(self) -> None:
            if not self.is_closed:
                self.is_closed = True
                with suppress(Exception):
                    super().close()

    # A Client blocks indefinitely on a silent port, and one that fails is left half open.
    async def probe_scheduler() -> None:
        async with asyncio.timeout(CONNECT_SECONDS):
            connection = await comm.connect(address, **Security().get_connection_args("client"))
            await connection.close()

    # Dask would log a lost connection repeatedly, with a traceback.
    for name in ("distributed", "distributed.client", "tornado.application", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        asyncio.run(probe_scheduler())
        client = CloseOnceClient(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        cause = str(error) or f"no answer in {CONNECT_SECONDS} s"
        raise NewscatError(
            f"Cannot reach a Dask scheduler at {address}: {cause}. Is `dask scheduler` running there?"
        ) from error
    with closing(client):
        check_workers(client)
        yield client


@contextmanager
def report_lost_scheduler(client: Client) -> Iterator[None]:
    """Convert any error after `client` lost its scheduler to a NewscatError; Dask's own type varies."""
    from distributed.comm import CommClosedError

    try:
        yield
    except NewscatError:
        raise
    except Exception as error:
        if isinstance(error, CommClosedError | CancelledError) or not _is_responsive(client):
            raise NewscatError(_SCHEDULER_GONE) from error
        raise


def _is_responsive(client: Client) -> bool:
    with suppress(Exception):
        return client.status == "running" and client.nthreads() is not None
    return False


def _wait_for_worker(client: Client) -> None:
    try:
        if not client.nthreads():
            client.wait_for_workers(1, timeout=WORKER_WAIT_SECONDS)
    except TimeoutError as error:
        raise NewscatError("The scheduler has no workers. Start some with `dask worker`.") from error


def _find_blocking_workers(client: Client) -> set[str]:
    """The paused workers that block the computation. Dask does not reassign their tasks."""
    workers = client.scheduler_info(n_workers=-1)["workers"]
    paused = {address for address, worker in workers.items() if worker["status"] != "running"}
    if len(paused) in (0, len(workers)):
        return paused
    return {address for address, tasks in client.processing().items() if tasks} & paused


def _get_next_completed(client: Client, completed: SimpleQueue[Future]) -> Future:
    paused_since: dict[str, float] = {}
    while True:
        with suppress(Empty):
            return completed.get(timeout=1)
        _wait_for_worker(client)
        # A worker near its memory limit pauses. It may spill and resume, or never resume.
        now = time.monotonic()
        paused_since = {worker: paused_since.get(worker, now) for worker in _find_blocking_workers(client)}
        for worker, since in paused_since.items():
            if now - since > PAUSE_SECONDS:
                raise NewscatError(
                    f"The worker {worker} stays paused, probably short of memory. "
                    "Give the workers a higher --memory-limit."
                )


def check_workers(client: Client) -> None:
    """Raise NewscatError unless `client` has workers, all with this newscat version."""

    # Nested, so that it is pickled by value for workers without newscat.
    def get_installed_version() -> str:
        try:
            import newscat
        except ImportError:
            return "no newscat"
        return f"newscat {newscat.__version__}"

    with report_lost_scheduler(client):
        _wait_for_worker(client)
        versions = client.run(get_installed_version)
    for worker, version in versions.items():
        if version != f"newscat {__version__}":
            raise NewscatError(
                f"The worker {worker} has {version}, but this is newscat {__version__}. They must match."
            )


def iter_completed(client: Client, futures: Sequence[Future]) -> Iterator[Future]:
    """Yield `futures` as they succeed. Raises a task's error, or NewscatError if the cluster is stuck."""
    from distributed import KilledWorker

    completed: SimpleQueue[Future] = SimpleQueue()
    for future in futures:
        future.add_done_callback(completed.put)
    for _ in futures:
        future = _get_next_completed(client, completed)
        if future.status == "cancelled":
            raise NewscatError(_SCHEDULER_GONE)
        if future.status == "error":
            error = future.exception()
            if isinstance(error, KilledWorker):
                raise NewscatError(f"Workers keep dying, probably short of memory. {error}")
            raise error
        yield future


@contextmanager
def allow_large_graphs() -> Iterator[None]:
    """Silence Dask's advice to scatter large values: scattered data is lost with its worker."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield
