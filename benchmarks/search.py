"""Search, browsing and summaries on a million stored stories, beside plain FTS5 queries.

The first run builds three databases in --cache, which takes some minutes and 1.5 GB. Later runs reuse them.
"""

import argparse
import multiprocessing
import shutil
import sqlite3
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing
from functools import partial
from pathlib import Path

from benchmarks.measuring import markdown_table, sample_news, time_call
from newscat import Archive

COMMON_QUERIES = {"new": "technology", "says": "politics", "trump": "business", "apple": "technology"}
RARE_QUERIES = {
    "nasa": "science",
    "volcano": "science",
    "jaguar": "business",
    "tsunami": "science",
    "quasar": "science",
    "narwhal": "science",
}
BROWSED_CATEGORIES = ("sports", "science/space")
READERS = 20

PLAIN_SCHEMA = """
CREATE TABLE stories (id INTEGER PRIMARY KEY, feed_id, url, title, summary, published, category, subcategory,
    confidence, basis);
INSERT INTO stories SELECT id, feed_id, url, title, summary, published, category, subcategory, confidence,
    basis FROM archive.stories;
CREATE VIRTUAL TABLE fts USING fts5 (title, summary, content = stories, content_rowid = id);
INSERT INTO fts (fts) VALUES ('rebuild');
"""
PLAIN_PAGE = """
SELECT stories.*, highlight(fts, 0, '[', ']'), snippet(fts, 1, '[', ']', '…', 32)
FROM fts JOIN stories ON stories.id = fts.rowid WHERE fts MATCH ? AND category = ? ORDER BY {} LIMIT 20
"""
PLAIN_COUNTS = """
SELECT category, subcategory, count(*) FROM fts JOIN stories ON stories.id = fts.rowid
WHERE fts MATCH ? GROUP BY category, subcategory
"""


def populate_archive(path: Path, count: int, offset: int = 0, batch_size: int = 20_000) -> None:
    """Push `sample_news(count, offset=offset)` in date order, with one feed per publisher."""
    import pyarrow as pa
    import pyarrow.compute as pc

    table = sample_news(count, "publisher", "date", offset=offset).sort_by("date")
    ids = range(offset, offset + len(table))
    stories = table.select(["title", "text"])
    for name, column in {
        "id": pa.array(ids),
        "url": pa.array(f"https://news.invalid/{story_id}" for story_id in ids),
        "feed": table["publisher"],
        "published": pc.fill_null(table["date"].cast(pa.string()), "2015-01-01"),
    }.items():
        stories = stories.append_column(name, column)
    with Archive(path) as archive:
        for start in range(0, len(stories), batch_size):
            archive.push(stories.slice(start, batch_size))


def borrow_connection(archive: Archive) -> AbstractContextManager[sqlite3.Connection]:
    """Return the archive's read connection. It has no public API, and `--checkout` may name it either way."""
    return (getattr(archive.database, "read_transaction", None) or archive.database.reading)()


def ensure_cached(path: Path, build: Callable[[Path], None]) -> Path:
    if not path.exists():
        partial_path = path.with_suffix(".part")
        for stale_path in path.parent.glob(f"{partial_path.name}*"):
            stale_path.unlink()
        seconds, _ = time_call(lambda: build(partial_path))
        partial_path.rename(path)
        print(f"Built {path} in {seconds:.0f} s.", file=sys.stderr)
    return path


def copy_database(cache: Path, directory: Path, size: int) -> Path:
    """Return a writable copy, in `directory`, of the cached database of `size` stories."""
    cache.mkdir(parents=True, exist_ok=True)
    return Path(
        shutil.copy(ensure_cached(cache / f"{size}.db", partial(populate_archive, count=size)), directory)
    )


def build_baseline_database(archive: Path, path: Path) -> None:
    with closing(sqlite3.connect(path)) as plain:
        plain.execute("ATTACH ? AS archive", [str(archive)])
        plain.executescript(PLAIN_SCHEMA)


def measure_milliseconds(
    *functions: Callable[[], object], rounds: int, setup: Callable[[], object] = int
) -> list[float]:
    """Return each function's median milliseconds over interleaved `rounds`. `setup` is not timed."""

    def time_once(function: Callable[[], object]) -> float:
        setup()
        return time_call(function)[0] * 1000

    runs = [list(map(time_once, functions)) for _ in range(rounds + 1)]
    return [statistics.median(times[1:]) for times in zip(*runs, strict=True)]


def measure_searches(archive: Archive, plain: sqlite3.Connection) -> str:
    """A fresh query finds none of its pages in SQLite's cache, and a repeated one all that fit.

    The baseline has the same cache, and is the faster of the two ways to order by BM25. It matches only the
    word as typed, where newscat also finds and counts its other forms.
    """

    def run_baseline(word: str, category: str, order: str) -> int:
        plain.execute(PLAIN_PAGE.format(order), [word, category]).fetchall()
        return sum(row[2] for row in plain.execute(PLAIN_COUNTS, [word]))

    def clear_page_caches() -> None:
        with borrow_connection(archive) as archive_connection:
            for connection in (archive_connection, plain):
                connection.execute("PRAGMA shrink_memory")

    rows = []
    for word, category in (COMMON_QUERIES | RARE_QUERIES).items():
        functions = [partial(run_baseline, word, category, order) for order in ("rank", "bm25(fts)")]
        row = [f"{word} in {category}", f"{functions[0]():,}"]
        for setup in (clear_page_caches, int):
            search = partial(archive.search, word, category=category)
            *baseline_ms, newscat_ms = measure_milliseconds(
                *functions, search, rounds=5 if word in COMMON_QUERIES else 25, setup=setup
            )
            row += [f"{min(baseline_ms):.2f}", f"{newscat_ms:.2f}", f"{min(baseline_ms) / newscat_ms:.1f}x"]
        rows.append(row)
    headers = [
        f"{kind}: {name}" for kind in ("fresh", "repeated") for name in ("FTS5, ms", "newscat, ms", "speed")
    ]
    return markdown_table(["page and counts", "matches", *headers], rows)


def measure_growth(small: Archive, large: Archive, sizes: tuple[int, int]) -> str:
    def bind_middle_page(archive: Archive, category: str) -> Callable[[], object]:
        middle = (archive.search(category=category).total or 0) // 2
        return partial(archive.search, category=category, offset=middle)

    jobs: dict[str, list[Callable[[], object]]] = {}
    for category in BROWSED_CATEGORIES:
        jobs[f"browse {category}"] = [
            partial(archive.search, category=category) for archive in (small, large)
        ]
        jobs[f"halfway through {category}"] = [
            bind_middle_page(archive, category) for archive in (small, large)
        ]
    jobs["browse all but sports"] = [partial(archive.search, exclude="sports") for archive in (small, large)]
    jobs["summary of all feeds"] = [small.summary, large.summary]
    rows = []
    for name, functions in jobs.items():
        small_ms, large_ms = measure_milliseconds(*functions, rounds=15)
        rows.append((name, f"{small_ms:.2f}", f"{large_ms:.2f}", f"{large_ms / small_ms:.1f}x"))
    return markdown_table(["job", *(f"{size:,} stories, ms" for size in sizes), "growth"], rows)


def measure_concurrent_readers(source: Path, offset: int) -> str:
    path = Path(shutil.copy(source, source.with_name("scratch.db")))
    writer = multiprocessing.get_context("spawn").Process(
        target=populate_archive, args=(path, 10_000, offset, 500)
    )

    def run_reader(number: int) -> tuple[int, int]:
        with Archive(path) as archive:
            functions: list[Callable[[], object]] = [
                archive.summary,
                partial(archive.search, category="sports"),
            ]
            functions += [partial(archive.search, word, category=top) for word, top in RARE_QUERIES.items()]
            functions += [partial(archive.search, "apple")]
            reads = errors = 0
            while writer.is_alive():
                reads += 1
                try:
                    functions[(number + reads) % len(functions)]()
                except Exception as error:
                    errors += 1
                    print(error, file=sys.stderr)
                time.sleep(0.05)
            return reads, errors

    def count_stories() -> int:
        with Archive(path) as archive:
            return archive.summary(leading=0).total

    initial_count = count_stories()
    writer.start()
    with ThreadPoolExecutor(READERS) as pool:
        reads, errors = map(sum, zip(*pool.map(run_reader, range(READERS)), strict=True))
    added_count = count_stories() - initial_count
    for temporary_path in path.parent.glob(f"{path.name}*"):
        temporary_path.unlink()
    return markdown_table(
        ["readers", "stories stored meanwhile", "reads", "errors"],
        [(READERS, f"{added_count:,}", f"{reads:,}", errors)],
    )


def main(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cache", type=Path, required=True, help="where the databases are kept")
    parser.add_argument("--stories", type=int, default=1_000_000)
    parts = ("search", "growth", "readers")
    parser.add_argument("--only", nargs="*", choices=parts, default=parts)
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    sizes = (options.stories // 10, options.stories)
    small, large = (
        ensure_cached(options.cache / f"{size}.db", partial(populate_archive, count=size)) for size in sizes
    )
    plain = ensure_cached(options.cache / f"{sizes[1]}-plain.db", partial(build_baseline_database, large))
    with (
        Archive(small) as small_archive,
        Archive(large) as large_archive,
        closing(sqlite3.connect(plain)) as connection,
    ):
        with borrow_connection(large_archive) as archive_connection:
            for pragma in ("cache_size", "mmap_size"):
                connection.execute(
                    f"PRAGMA {pragma} = {archive_connection.execute(f'PRAGMA {pragma}').fetchone()[0]}"
                )
        if "search" in options.only:
            print(measure_searches(large_archive, connection))
        if "growth" in options.only:
            print(measure_growth(small_archive, large_archive, sizes))
    if "readers" in options.only:
        print(measure_concurrent_readers(large, sizes[1]))
    print(f"The database takes {large.stat().st_size / sizes[1]:.0f} bytes a story.")
