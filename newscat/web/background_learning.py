"""A thread that learns from new labels, whichever process stored them."""

import logging
import threading
import time
from contextlib import suppress
from pathlib import Path

from newscat.archive import Archive
from newscat.exceptions import NewscatError

_log = logging.getLogger(__name__)
POLL_SECONDS = 1.0
DEBOUNCE_SECONDS = 2.0
"""A run starts once no label has been added for this long."""
_MAX_DEBOUNCE_COUNT = 30
_IDLE_RATIO = 3
"""A run rescores every story, so this many times its duration is left to requests before the next one."""
_RETRY_SECONDS = 60.0


class _ShutdownError(Exception):
    pass


class Learner:
    """Runs `Archive.learn` on the database at `path`, from `start` until `close`."""

    def __init__(self, path: Path) -> None:
        self.error_message = ""
        """Why the last attempt failed, or empty."""
        self._path, self._is_closing = path, threading.Event()
        self._thread = threading.Thread(target=self._run_loop, name="learner", daemon=True)

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        """Stop after the current batch. The next start finishes an interrupted run."""
        self._is_closing.set()
        if self.is_running:
            self._thread.join()

    def _run_loop(self) -> None:
        with suppress(_ShutdownError):
            while True:
                try:
                    with Archive(self._path) as archive:
                        while True:
                            self._sleep(POLL_SECONDS)
                            if archive.needs_learning():
                                self._learn_labels(archive)
                            self.error_message = ""
                except _ShutdownError:
                    raise
                except Exception as error:
                    is_expected = isinstance(error, NewscatError)
                    message = (
                        str(error) if is_expected else "An internal error. The server's log has details."
                    )
                    if message != self.error_message:
                        _log.warning("Learning from labels failed: %s", error, exc_info=not is_expected)
                    self.error_message = message
                    self._sleep(_RETRY_SECONDS)

    def _learn_labels(self, archive: Archive) -> None:
        for _ in range(_MAX_DEBOUNCE_COUNT):
            label_count = archive.learning_status().labels
            self._sleep(DEBOUNCE_SECONDS)
            if archive.learning_status().labels == label_count:
                break
        start = time.thread_time()
        archive.learn(report=lambda *_: self._sleep(0))
        self._sleep(_IDLE_RATIO * (time.thread_time() - start))

    def _sleep(self, seconds: float) -> None:
        if self._is_closing.wait(seconds):
            raise _ShutdownError
