"""`Archive.push` beside plain SQLite inserts and an FTS5 rebuild of the same stories, and `rescore`."""

import argparse
import sqlite3
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import pyarrow as pa

from benchmarks.measuring import markdown_table, sample_news
from newscat import Archive

PLAIN_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE stories (id INTEGER PRIMARY KEY, title, text, publisher, external_id UNIQUE, url, published);
CREATE VIRTUAL TABLE fts USING fts5 (title, text, content = stories, content_rowid = id);
"""
FIRST_TIME, SECONDS_APART = 1_760_000_000, 30


def read_stories(count: int) -> pa.Table:
    """Return training stories with generated ids, links and Unix times."""
    stories = sample_news(count, "publisher")
    numbers = range(len(stories))
    return (
        stories.append_column("id", pa.array(map(str, numbers)))
        .append_column("url", pa.array(f"https://news.example/{number}/story" for number in numbers))
        .append_column("published", pa.array(FIRST_TIME + number * SECONDS_APART for number in numbers))
    )


def insert_plainly(path: Path, stories: pa.Table) -> None:
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.executescript(PLAIN_SCHEMA)
        rows = zip(*stories.to_pydict().values(), strict=True)
        connection.executemany("INSERT INTO stories VALUES (NULL, ?, ?, ?, ?, ?, ?)", rows)
        connection.execute("INSERT INTO fts (fts) VALUES ('rebuild')")


def measure_seconds(function: Callable[[], object]) -> tuple[float, float]:
    """Return the elapsed time and the CPU time of `function`."""
    start, cpu_start = time.perf_counter(), time.process_time()
    function()
    return time.perf_counter() - start, time.process_time() - cpu_start


def main(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--count", type=int, default=200_000)
    stories = read_stories(parser.parse_args().count)
    with tempfile.TemporaryDirectory() as directory:
        with Archive(Path(directory, "warm-up.db")) as archive:
            archive.push(stories[:1000])
        plain = measure_seconds(lambda: insert_plainly(Path(directory, "plain.db"), stories))
        with Archive(Path(directory, "news.db")) as archive:
            pushed = measure_seconds(lambda: archive.push(stories))
            rescored = measure_seconds(lambda: archive.rescore(threshold=0.6))
    rows = [
        (
            name,
            f"{plain_seconds:.1f} s",
            f"{seconds:.1f} s",
            f"{seconds / plain_seconds:.1f}x",
            f"{rescore_seconds:.1f} s ({rescore_seconds / seconds:.0%} of the push)",
        )
        for name, plain_seconds, seconds, rescore_seconds in zip(
            ("elapsed", "CPU"), plain, pushed, rescored, strict=True
        )
    ]
    print(markdown_table((f"{len(stories):,} stories", "plain SQLite", "push", "ratio", "rescore"), rows))
