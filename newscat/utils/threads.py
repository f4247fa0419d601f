"""Running one function beside the calling thread, for work that releases the GIL."""

import gc
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

_GC_THRESHOLD = 500_000
_SWITCH_INTERVAL_SECONDS = 0.0002
_tuning_lock = threading.Lock()


@contextmanager
def tune_interpreter() -> Iterator[None]:
    """During the block, collect garbage less often and switch threads sooner, in the whole process.

    A large batch of rows would be scanned several times, though it has no cycles, and a thread that returns
    from SQLite or a kernel would wait 5 ms for the GIL. Of overlapping blocks only the first has an effect.
    """
    if not _tuning_lock.acquire(blocking=False):
        yield
        return
    thresholds, interval = gc.get_threshold(), sys.getswitchinterval()
    try:
        gc.set_threshold(thresholds[0] and max(thresholds[0], _GC_THRESHOLD))
        sys.setswitchinterval(min(interval, _SWITCH_INTERVAL_SECONDS))
        yield
    finally:
        gc.set_threshold(*thresholds)
        sys.setswitchinterval(interval)
        _tuning_lock.release()


@contextmanager
def run_concurrently[Result](
    function: Callable[[], Result], *, use_thread: bool
) -> Iterator[Callable[[], Result]]:
    """Run `function` in a thread during the block. Yield a callable, for one call, that returns its result.

    That call raises what `function` raises. Without `use_thread`, it is `function` itself.
    """
    if not use_thread:
        yield function
        return
    with ThreadPoolExecutor(1, "newscat-worker") as executor:
        yield executor.submit(function).result
