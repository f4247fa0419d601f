"""`newscat ingest` beside lemon24/reader, against a loopback server.

Needs the `bench` dependency group. The many-feeds case needs Linux, where all of 127/8 is loopback.
"""

import argparse
import asyncio
import csv
import hashlib
import json
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.measuring import BASELINES, NEWSCAT, ROOT, SHARED, ProcessResult, markdown_table, run_process

DELAY_SECONDS = 0.2
HOSTS = 250
STORIES_PER_FEED = 3
CONCURRENCY = 200


def list_real_feeds() -> list[str]:
    with (SHARED / "feeds" / "index.csv").open() as index:
        return [row["file"] for row in csv.DictReader(index) if not row["file"].startswith("polls-")]


def build_synthetic_feed(number: int) -> bytes:
    items = "".join(
        f"<item><title>Team {number} wins match {story} of the season</title>"
        f"<link>https://example.org/{number}/{story}</link>"
        f"<pubDate>0{story + 1} Mar 2026 12:00:00 GMT</pubDate>"
        f"<description>The coach praised the players of club {number} after a late goal.</description></item>"
        for story in range(STORIES_PER_FEED)
    )
    return f'<rss version="2.0"><channel><title>Feed {number}</title>{items}</channel></rss>'.encode()


async def serve_feeds() -> None:
    """Print the port, then answer on each loopback address until the input closes."""
    from aiohttp import web

    bodies = {name: (SHARED / "feeds" / name).read_bytes() for name in list_real_feeds()}
    etags = {name: f'"{hashlib.sha256(body).hexdigest()}"' for name, body in bodies.items()}

    async def handle_request(request: web.BaseRequest) -> web.Response:
        name = request.path[1:]
        if name not in bodies:
            await asyncio.sleep(DELAY_SECONDS)
        etag = etags.get(name, '"1"')
        if request.headers.get("If-None-Match") == etag:
            return web.Response(status=304, headers={"ETag": etag})
        content_type = "application/feed+json" if name.endswith(".json") else "application/xml"
        return web.Response(
            body=bodies.get(name) or build_synthetic_feed(int(name)),
            content_type=content_type,
            headers={"ETag": etag},
        )

    runner = web.ServerRunner(web.Server(handle_request, access_log=None))
    await runner.setup()
    port = 0
    for host in range(1, HOSTS + 1 if sys.platform == "linux" else 2):
        await web.TCPSite(runner, f"127.0.0.{host}", port).start()
        port = runner.addresses[0][1]
    print(port, flush=True)
    await asyncio.to_thread(sys.stdin.read)


@contextmanager
def run_feed_server() -> Iterator[int]:
    command = [sys.executable, "-m", __name__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        yield int(process.stdout.readline())


def run_ingest(database: Path, *arguments: object) -> tuple[ProcessResult, int]:
    """Run `newscat ingest`, and return its result and the number of new stories."""
    result = run_process(*NEWSCAT, "ingest", "--db", database, "--json", *arguments)
    report = json.loads(result.output)
    if report["failed"]:
        failures = [source for source in report["sources"] if source["message"]]
        sys.exit(f"{report['failed']} feeds failed: {failures[:3]}")
    return result, report["new"]


def compare_with_reader(directory: Path, port: int, repeats: int, with_reader: bool) -> str:
    urls = [f"http://127.0.0.1:{port}/{name}" for name in list_real_feeds()]
    newscat_runs, reader_runs, stored_count, reader_count = [], [], 0, "-"
    for repeat in range(repeats):
        database = directory / f"real-{repeat}.db"
        first, stored_count = run_ingest(database, *urls)
        newscat_runs.append((first.seconds, run_ingest(database, "--all")[0].seconds))
        if with_reader:
            command = (sys.executable, BASELINES / "reader_poll.py", directory / f"reader-{repeat}.db")
            first = run_process(*command, *urls)
            reader_runs.append((first.seconds, run_process(*command).seconds))
            reader_count = f"{int(first.output):,}"
    rows = []
    for column, name in enumerate(("first poll", "unchanged poll (all 304)")):
        seconds = min(run[column] for run in newscat_runs)
        reader_seconds = min((run[column] for run in reader_runs), default=0)
        rows.append(
            (
                name,
                f"{reader_seconds:.2f} s" if reader_seconds else "-",
                f"{seconds:.2f} s",
                f"{reader_seconds / seconds:.1f}x" if reader_seconds else "-",
            )
        )
    rows.append(("stories stored", reader_count, f"{stored_count:,}", ""))
    return markdown_table((f"{len(urls)} real feeds, whole process", "reader", "newscat", "faster"), rows)


@contextmanager
def track_peak_memory() -> Iterator[list[int]]:
    """Yield the peak total RSS of new child processes, in bytes, sampled five times a second."""
    peak, done, existing_children = [0], threading.Event(), set(psutil.Process().children())

    def sample_memory() -> None:
        while not done.wait(0.2):
            try:
                running = set(psutil.Process().children(recursive=True)) - existing_children
                peak[0] = max(peak[0], sum(process.memory_info().rss for process in running))
            except psutil.Error:
                continue

    sampler = threading.Thread(target=sample_memory)
    sampler.start()
    try:
        yield peak
    finally:
        done.set()
        sampler.join()


def measure_many_feeds(directory: Path, port: int, count: int) -> list[tuple[str, ...]]:
    opml, database = directory / "many.opml", directory / f"many-{count}.db"
    outlines = "".join(f'<outline xmlUrl="http://127.0.0.{n % HOSTS + 1}:{port}/{n}"/>' for n in range(count))
    opml.write_text(f'<opml version="2.0"><body>{outlines}</body></opml>')
    rows = []
    for name, arguments in (("first poll", (opml, "--allow-private")), ("unchanged", ("--all",))):
        with track_peak_memory() as peak:
            result, new = run_ingest(database, *arguments, "--concurrency", CONCURRENCY)
        seconds = (count * DELAY_SECONDS, count * DELAY_SECONDS / CONCURRENCY, result.seconds)
        memory = f"{max(peak[0], result.peak_bytes) / 1e6:.0f} MB"
        rows.append((f"{count:,}, {name}", f"{new:,}", *(f"{value:,.1f} s" for value in seconds), memory))
    return rows


def main(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--repeats", type=int, default=3, help="of the real feeds; the minimum counts")
    parser.add_argument("--many", type=int, nargs="*", default=[1000, 10_000], help="numbers of slow feeds")
    parser.add_argument("--no-reader", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory, run_feed_server() as port:
        directory = Path(temporary_directory)
        run_ingest(directory / "warm-up.db", ROOT / "samples" / "feeds")  # Fills the cache of compiled code.
        if options.repeats:
            print(compare_with_reader(directory, port, options.repeats, not options.no_reader))
        if rows := [row for count in options.many for row in measure_many_feeds(directory, port, count)]:
            feeds = f"feeds on {HOSTS} hosts, {DELAY_SECONDS * 1000:.0f} ms each"
            headers = (
                feeds,
                "new stories",
                "sum of the waits",
                f"at {CONCURRENCY} at once",
                "newscat",
                "memory",
            )
            print(markdown_table(headers, rows))


if __name__ == "__main__":
    asyncio.run(serve_feeds())
