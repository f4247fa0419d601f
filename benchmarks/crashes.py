"""Inject faults into `newscat ingest`, and check that the next run stores the same stories as a clean one.

Each round starts from an empty directory and polls a loopback server that answers conditional requests.
"""

import argparse
import functools
import random
import resource
import signal
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from benchmarks.measuring import NEWSCAT, SHARED, markdown_table, run_process
from newscat.feeds.sources import find_feed_files

STORIES_QUERY = """SELECT feeds.url, stories.url, stories.title, summary, text, category, subcategory, basis
             FROM stories JOIN feeds ON feeds.id = feed_id"""


class _Handler(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


class _Server(ThreadingHTTPServer):
    def handle_error(self, *_: object) -> None:
        """Killed clients break their connections."""


@contextmanager
def serve_directory(directory: Path) -> Iterator[list[str]]:
    with _Server(("127.0.0.1", 0), functools.partial(_Handler, directory=str(directory))) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield [
            f"http://127.0.0.1:{server.server_port}/{file.relative_to(directory)}"
            for file in find_feed_files(directory)
        ]
        server.shutdown()


def read_stories(database: Path) -> list[str]:
    """Return the sorted stories of `database`. Exit if it fails an integrity check."""
    with closing(sqlite3.connect(database)) as connection:
        if connection.execute("PRAGMA integrity_check").fetchall() != [("ok",)]:
            sys.exit(f"{database} fails its integrity check.")
        if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'stories'").fetchone():
            return []
        connection.execute("INSERT INTO search_index (search_index) VALUES ('integrity-check')")
        return sorted(map(repr, connection.execute(STORIES_QUERY)))


def has_stories(database: Path) -> bool:
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as connection,
    ):
        return bool(connection.execute("SELECT 1 FROM stories").fetchone())
    return False


def inject_fault(command: list[str], fault: str, seconds: float, size: int, after_first_commit: bool) -> bool:
    """Run `command` with `fault` injected, and return whether the fault interrupted it."""
    limit = functools.partial(resource.setrlimit, resource.RLIMIT_FSIZE, (size, size))
    with subprocess.Popen(
        command,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=limit if fault == "full disk" else None,
    ) as process:
        if fault != "full disk":
            while after_first_commit and process.poll() is None and not has_stories(Path(command[-1])):
                time.sleep(0.01)
            time.sleep(seconds)
            process.send_signal(signal.SIGKILL if fault == "kill -9" else signal.SIGINT)
        stderr = process.communicate(timeout=120)[1]
    if "Traceback" in stderr:
        sys.exit(f"After {fault}:\n{stderr}")
    return process.returncode != 0


def main(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--feeds", type=Path, default=SHARED / "feeds" / "rsparser", help="a directory of feeds"
    )
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--others", type=int, default=5, help="rounds of Ctrl-C, and of a full disk")
    options = parser.parse_args()
    random_generator, rows = random.Random(0), []
    with tempfile.TemporaryDirectory() as temporary_directory, serve_directory(options.feeds) as urls:
        ingest, reference = [*NEWSCAT, "ingest", *urls, "--db"], Path(temporary_directory) / "reference.db"
        seconds = min(
            run_process(*ingest, path).seconds for path in (reference.with_stem("warm-up"), reference)
        )
        expected = read_stories(reference)
        for fault, rounds in (
            ("kill -9", options.kills),
            ("Ctrl-C", options.others),
            ("full disk", options.others),
        ):
            injected_count = partial_count = 0
            while injected_count < rounds:
                with tempfile.TemporaryDirectory() as directory:
                    database = Path(directory) / "news.db"
                    size = int(reference.stat().st_size * random_generator.uniform(0.6, 1))
                    # Most of a short run is start-up, so most faults wait until it has something to lose.
                    late = injected_count % 4 != 3
                    delay = seconds * (
                        random_generator.uniform(0, 0.25) if late else random_generator.uniform(0.2, 1)
                    )
                    if not inject_fault([*ingest, str(database)], fault, delay, size, late):
                        continue
                    injected_count += 1
                    partial_count += 0 < len(read_stories(database)) < len(expected)
                    run_process(*ingest, database)
                    if read_stories(database) != expected:
                        sys.exit(f"After {fault}, the next run ended with other stories.")
                    print(f"{fault}: {injected_count} of {rounds}", file=sys.stderr)
            rows.append((fault, injected_count, partial_count, f"the same {len(expected):,} stories"))
    print(markdown_table(("fault", "rounds", "with some stories stored", "after the next run"), rows))
