"""Parsing in worker processes, so that a timeout or a crash fails only one feed.

multiprocessing would either fork a threaded program or run the caller's script again, and its workers
outlive a killed parent. These workers exit when their standard input closes, even during a job.
"""

import faulthandler
import gc
import importlib
import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue

from newscat.feeds import limits
from newscat.feeds.documents import Document
from newscat.feeds.limits import FeedError
from newscat.utils import get_cpu_count

_MAX_WORKERS = 3  # The database writer is the bottleneck beyond this.
# The first small bodies are parsed in this process, which is faster than starting a worker.
_MAX_INLINE_BODY_BYTES, _MAX_INLINE_TOTAL_BYTES = 12_000, 100_000
_BATCH_BYTES = 32_000
_NICENESS = 5
"""Where cores are few, the database writer gets a whole one."""
_GC_THRESHOLD = 50_000
_Job = tuple[bytes, str, str]
_Result = Document | Exception
_WORKER_COMMAND = (
    f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import run_worker; "
    "run_worker(float(sys.argv[1]))"
)


class ParserPool:
    """A pool of parser processes, started on demand."""

    def __init__(self) -> None:
        self._worker_count = min(get_cpu_count(), _MAX_WORKERS)
        self._threads = ThreadPoolExecutor(self._worker_count, "newscat-parse")
        self._unused_processes: list[subprocess.Popen[bytes]] = []
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self._pending: deque[tuple[Future[Document], Callable[[], bytes], str, str]] = deque()
        self._total_bytes = 0
        self._closed = False

    def start_workers(self) -> None:
        """Start the processes ahead of the first job. Call this before `submit`."""
        with suppress(OSError):  # A job that needs a process reports the error.
            while len(self._unused_processes) < self._worker_count:
                self._unused_processes.append(_start_process())

    def submit(self, read: Callable[[], bytes], url: str, charset: str) -> Future[Document]:
        """Schedule `parse(read(), url, charset)`. `read` is called when a worker is free, to bound memory."""
        future: Future[Document] = Future()
        self._pending.append((future, read, url, charset))
        self._threads.submit(self._parse_batch)
        return future

    def close(self) -> None:
        """Kill the workers and cancel the pending jobs."""
        self._closed = True
        for process in list(self._processes.values()):
            process.kill()
        self._threads.shutdown(cancel_futures=True)
        for process in (*self._processes.values(), *self._unused_processes):
            _terminate_process(process)

    def _parse_batch(self) -> None:
        """Parse pending bodies in one batch, because each round trip to a worker contends for the GIL."""
        futures: list[Future[Document]] = []
        jobs: list[_Job] = []
        size = 0
        try:
            with suppress(IndexError):
                while size < _BATCH_BYTES:
                    future, read, url, charset = self._pending.popleft()
                    if future.set_running_or_notify_cancel():
                        futures.append(future)
                        jobs.append((read(), url, charset))
                        size += len(jobs[-1][0])
            self._total_bytes += size
            is_inline = self._total_bytes < _MAX_INLINE_TOTAL_BYTES and all(
                len(body) < _MAX_INLINE_BODY_BYTES for body, _, _ in jobs
            )
            results = [_run_job(*job) for job in jobs] if is_inline or not jobs else self._call_worker(jobs)
        except Exception as error:
            results = [error] * len(futures)
        for future, result in zip(futures, results, strict=True):
            if isinstance(result, Exception):
                future.set_exception(result)
            else:
                future.set_result(result)

    def _call_worker(self, jobs: list[_Job]) -> list[_Result]:
        thread = threading.get_ident()
        if thread not in self._processes:
            try:
                self._processes[thread] = self._unused_processes.pop()
            except IndexError:
                self._processes[thread] = _start_process()
        process = self._processes[thread]
        assert process.stdin and process.stdout
        if self._closed:
            process.kill()
        try:
            pickle.dump(jobs, process.stdin)
            process.stdin.flush()
            results: list[_Result] = pickle.load(process.stdout)
        except OSError, EOFError, pickle.UnpicklingError:
            _terminate_process(self._processes.pop(thread))
            if len(jobs) > 1 and not self._closed:  # Retry separately to isolate the failing job.
                return [self._call_worker([job])[0] for job in jobs]
            reason = f"Parsing it took more than {limits.MAX_PARSE_SECONDS} seconds, or too much memory."
            return [FeedError(f"{reason} Ask the publisher for a shorter feed.") for _ in jobs]
        return results


def _start_process() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-c", _WORKER_COMMAND, str(limits.MAX_PARSE_SECONDS), *sys.path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        process_group=0,  # Ctrl-C is for the parent to handle.
    )


def _terminate_process(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), process:
        process.kill()


def _run_job(body: bytes, url: str, charset: str) -> _Result:
    from newscat.feeds.parsing import parse_document

    try:
        return parse_document(body, url, charset)
    except FeedError as error:
        return error
    except Exception as error:  # One document must not fail the other jobs of its batch.
        return FeedError(f"It is too ill-formed to read ({type(error).__name__}). Tell the publisher.")


def run_worker(timeout_seconds: float) -> None:
    """Parse batches from standard input. Exit if one takes longer than `timeout_seconds`."""
    if sys.platform != "win32":
        os.nice(_NICENESS)
    gc.set_threshold(_GC_THRESHOLD)
    batches: SimpleQueue[list[_Job]] = SimpleQueue()

    def receive_batches() -> None:
        try:
            while True:
                batches.put(pickle.load(sys.stdin.buffer))
        finally:  # End of file: the parent has exited.
            os._exit(0)

    threading.Thread(target=receive_batches, daemon=True).start()
    importlib.import_module("newscat.feeds.parsing")  # While the first bodies are fetched.
    while True:
        jobs = batches.get()
        faulthandler.dump_traceback_later(timeout_seconds, exit=True)
        results = [_run_job(*job) for job in jobs]
        faulthandler.cancel_dump_traceback_later()
        pickle.dump(results, sys.stdout.buffer)
        sys.stdout.buffer.flush()
