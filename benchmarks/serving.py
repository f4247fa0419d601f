"""A loopback server, and a browser restricted to loopback, for tests and benchmarks."""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from playwright.sync_api import Browser

_OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def run_server(database: Path, *options: str) -> Iterator[str]:
    """Run `newscat serve` in a subprocess, and yield its base URL. Only `--poll` makes it poll."""
    command = [sys.executable, "-m", "newscat", "serve", "--db", str(database), "--port", "0"]
    command += ["--no-poll", *options]
    with (
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process,
        ThreadPoolExecutor() as pool,
    ):
        assert process.stderr
        try:
            if not (address := re.search(r"http://[\d.]+:\d+", process.stderr.readline())):
                raise RuntimeError(f"The server did not start:\n{process.stderr.read()}")
            stderr = pool.submit(process.stderr.read)
            yield address[0]
        finally:
            process.terminate()
        if "Traceback" in stderr.result():
            raise RuntimeError(stderr.result()[-3000:])


@contextmanager
def launch_chromium() -> Iterator[Browser]:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=_OFFLINE_FLAGS,
            ignore_default_args=["--disable-back-forward-cache"],
        )
