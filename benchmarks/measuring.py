"""Shared by the benchmarks: data locations, timers, subprocesses and Markdown output."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import pyarrow as pa

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
NEWSCAT = (sys.executable, "-m", "newscat")
BASELINES = ROOT / "benchmarks" / "baselines"
SIZE_NAMES = ("tiny", "usual", "large")
NEWS = SHARED / "news" / "train"


class ProcessResult(NamedTuple):
    seconds: float
    peak_bytes: int
    output: str

    def format_usage(self) -> str:
        return f"{self.seconds:.1f} s, {self.peak_bytes / 1e9:.1f} GB"


def time_call[Result](function: Callable[[], Result], repeats: int = 1) -> tuple[float, Result]:
    """Call `function` `repeats` times, and return the minimum seconds and the last result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def run_process(*command: object) -> ProcessResult:
    """Run `command` and return its time, peak memory and standard output. Exit if it fails.

    On Linux a child inherits its parent's peak, so load large data with `call_in_subprocess`.
    """
    # An installed package has its bytecode, so start-up is measured with it.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as stderr:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=stderr, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        stderr.seek(0)
        if process.returncode:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{stderr.read()}")
        return ProcessResult(seconds, usage.ru_maxrss * 1024, output.read())


def markdown_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [headers, ["---"] * len(headers), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def call_in_subprocess[Result](function: Callable[..., Result], *arguments: object) -> Result:
    """Return `function(*arguments)` from a new interpreter, so that this process's memory stays small."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(function, *arguments).result()


def sample_news(count: int, *columns: str, offset: int = 0) -> pa.Table:
    """Return the title, text and `columns` of `count` training stories, from `offset` in a seeded shuffle."""
    import numpy as np
    import pyarrow.parquet as pq

    table = pq.read_table(NEWS, columns=["title", "text", *columns])
    return table.take(np.random.default_rng(0).permutation(len(table))[offset : offset + count])
