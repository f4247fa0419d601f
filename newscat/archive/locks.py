"""File locks beside the database, which let one run at a time poll feeds or deliver alerts."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from newscat.exceptions import NewscatError


@contextmanager
def acquire_lock(database: Path, suffix: str, *, wait: bool, stop: threading.Event) -> Iterator[bool]:
    """Yield whether this run holds the lock `suffix`. The operating system releases that of a killed run."""
    from filelock import FileLock, Timeout

    lock = FileLock(f"{database.resolve()}.{suffix}")
    try:
        while not lock.is_locked and not stop.is_set():
            try:
                lock.acquire(timeout=0.1 if wait else 0)
            except Timeout:
                if not wait:
                    break
            except OSError as error:
                raise NewscatError(f"Cannot create {lock.lock_file}: {error.strerror}.") from error
        yield lock.is_locked
    finally:
        lock.release()
