"""Every HTTP route of a real server on loopback, on small and large archives and requests.

It runs on copies of the databases that the `search` benchmark keeps in --cache, and builds any missing ones.
"""

import argparse
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path

import httpx

from benchmarks.measuring import SHARED, markdown_table, time_call
from benchmarks.search import READERS, copy_database, populate_archive
from benchmarks.serving import run_server
from newscat import Archive, Model, Tree

ROUNDS, TIME_BUDGET_SECONDS = 7, 1.5
BROWSING = ["/", "/?category=sports", "/?q=apple&category=technology", "/api/search?q=volcano", "/stories/7"]
BROWSING += ["/summary", "/summary?feed=1", "/feeds"]
READS = [
    "/health",
    *BROWSING,
    "/?q=new",
    "/review",
    "/docs",
    "/api/search?q=new",
    "/api/search.csv?q=volcano",
]
READS += ["/api/stories/7", "/api/stories/7/explanation", "/api/summary", "/api/summary.md", "/api/feeds"]
READS += ["/api/feeds/1", "/api/feeds.opml", "/api/ranking?category=space", "/api/changes", "/api/review"]
READS += ["/api/categories", "/api/tags", "/try", "/login", "/openapi.json", "/static/base.css"]
READS += ["/?feed=1", "/summary?since=2010-01-15", "/api/ranking?category=space&since=2010-01-15"]
READS += ["/events", "/events?category=sports", "/events/7", "/briefing", "/?category=sports&fold=event"]
READS += [
    "/searches",
    "/rules",
    "/rules?q=volcano",
    "/alerts",
    "/learning",
    "/feeds/1",
    "/feeds?category=space",
]
READS += ["/feed.atom?q=volcano", "/feed.atom?feed=1", "/feed.atom?category=sports"]
TOKEN = "a-token-for-the-benchmark"
FEED_STORIES = 100
Request = Callable[[], httpx.Response]
_story_ids, _host_ports = count(), count(1)


def measure_milliseconds(request: Request, setup: Callable[[], object] = int) -> str:
    """The median, after one request that warms the server. `setup` is not timed."""
    seconds: list[float] = []
    while len(seconds) <= ROUNDS and sum(seconds[1:]) < TIME_BUDGET_SECONDS:
        setup()
        elapsed_seconds, response = time_call(request)
        if response.is_error:
            response.raise_for_status()
        seconds.append(elapsed_seconds)
    return f"{statistics.median(seconds[1:]) * 1000:,.1f}"


def fetch_unshared(client: httpx.Client, path: str) -> httpx.Response:
    """Get `path` with a Host header of its own, so that the server cannot reuse an earlier response."""
    return client.get(path, headers={"Host": f"127.0.0.1:{next(_host_ports)}"})


@contextmanager
def open_client(database: Path) -> Iterator[httpx.Client]:
    headers = {"Authorization": f"Bearer {TOKEN}"}
    with (
        run_server(database, "--token", TOKEN) as address,
        httpx.Client(base_url=address, headers=headers, timeout=300, trust_env=False) as client,
    ):
        yield client


def push_stories(client: httpx.Client, titles: list[str], feed: str | None = None) -> httpx.Response:
    stories = [
        {"id": (story_id := next(_story_ids)), "title": f"{title} {story_id}", "feed": feed}
        for title in titles
    ]
    return client.post("/api/stories", json={"stories": stories})


def measure_on_new_feed(client: httpx.Client, titles: list[str], route: str, **options: object) -> str:
    """Each request gets a feed of its own, with these stories, in place of the route's ID."""
    method, path = route.split()
    feed_ids = []

    def make_feed() -> None:
        push_stories(client, titles, f"Feed {next(_story_ids)}").raise_for_status()
        feed_ids.append(client.get("/api/feeds").json()[-1]["id"])

    return measure_milliseconds(
        lambda: client.request(method, path.replace("ID", str(feed_ids[-1])), **options), make_feed
    )


def measure_archive_routes(database: Path, titles: list[str]) -> dict[str, str]:
    with open_client(database) as client:
        times = {f"GET {path}": measure_milliseconds(partial(fetch_unshared, client, path)) for path in READS}
        conditional_headers = {"If-None-Match": client.get(READS[-1]).headers["etag"]}
        assert client.get(READS[-1], headers=conditional_headers).status_code == 304
        times[f"GET {READS[-1]}, unchanged"] = measure_milliseconds(
            partial(client.get, READS[-1], headers=conditional_headers)
        )
        return times | measure_write_routes(client, titles[:FEED_STORIES])


def measure_write_routes(client: httpx.Client, titles: list[str]) -> dict[str, str]:
    label, correction = {"category": "golf"}, "/api/stories/7/correction"
    correct, undo = partial(client.put, correction, json=label), partial(client.delete, correction)
    addresses = ({"url": f"https://feeds.invalid/added/{number}"} for number in count())
    on_feeds: dict[str, dict[str, object]] = {
        "PUT /api/feeds/ID/label": {"json": label},
        "POST /feeds/ID/label": {"data": label},
        "DELETE /api/feeds/ID": {},
        "DELETE /api/feeds/ID?stories=true": {},
        "POST /feeds/ID/remove": {},
    }
    return {
        f"PUT {correction}": measure_milliseconds(correct, undo),
        f"DELETE {correction}": measure_milliseconds(undo, correct),
        "POST /stories/7/correction": measure_milliseconds(
            partial(client.post, "/stories/7/correction", data=label), undo
        ),
        "POST /stories/7/undo": measure_milliseconds(partial(client.post, "/stories/7/undo"), correct),
        f"POST /api/stories, {len(titles)}": measure_milliseconds(partial(push_stories, client, titles)),
        "POST /api/feeds": measure_milliseconds(lambda: client.post("/api/feeds", json=next(addresses))),
        "POST /feeds": measure_milliseconds(lambda: client.post("/feeds", data=next(addresses))),
        **{
            f"{route}, {len(titles)} stories": measure_on_new_feed(client, titles, route, **options)
            for route, options in on_feeds.items()
        },
        "POST /login": measure_milliseconds(partial(client.post, "/login", data={"token": TOKEN})),
        "POST /logout": measure_milliseconds(partial(client.post, "/logout")),
    }


def measure_request_sizes(database: Path, titles: list[str]) -> str:
    prose, chinese = (
        " ".join(read_column("sets/bbc/test.parquet")),
        "".join(read_column("sets/thucnews/test.parquet")),
    )
    with open_client(database) as client:

        def classify_text(text: str, size: int) -> httpx.Response:
            return client.post("/api/classify", json={"text": text[:size]})

        def classify_batch(size: int) -> httpx.Response:
            return client.post("/api/classify/batch", json={"stories": titles[:size]})

        def fetch_page(path: str, size: int) -> httpx.Response:
            return fetch_unshared(client, f"{path}?limit={size}")

        lengths, batches, pages = (80, 10_000, 100_000), (10, 1000, 10_000), (10, 100, 1000)
        requests: dict[str, tuple[Callable[[int], httpx.Response], tuple[int, ...]]] = {
            "POST /api/classify, characters": (partial(classify_text, prose), lengths),
            "POST /api/classify, Chinese characters": (partial(classify_text, chinese), lengths),
            "POST /try, characters": (lambda size: client.post("/try", data={"text": prose[:size]}), lengths),
            "POST /api/classify/batch, stories": (classify_batch, batches),
            "GET /api/changes, stories": (partial(fetch_page, "/api/changes"), batches),
            "GET /api/search, stories": (partial(fetch_page, "/api/search"), pages),
            "GET /, stories": (partial(fetch_page, "/"), pages),
            "POST /api/stories, stories": (lambda size: push_stories(client, titles[:size]), batches),
        }
        rows = [
            [
                name,
                " / ".join(f"{size:,}" for size in sizes),
                *(measure_milliseconds(partial(send, size)) for size in sizes),
            ]
            for name, (send, sizes) in requests.items()
        ]
    return markdown_table(["ms by size of request", "sizes", "tiny", "usual", "large"], rows)


def measure_wide_tree(directory: Path, categories: int) -> dict[str, str]:
    """A flat tree, with ten feeds for each category and a story in each feed."""
    tree = Tree.from_dict(
        {f"topic {number}": {"keywords": [f"word{number}"]} for number in range(categories)}
    )
    Model.from_rules(tree).save(directory / "wide.newscat")
    with Archive(directory / f"wide-{categories}.db") as archive:
        archive.start_with(directory / "wide.newscat")
        archive.push(
            [
                {
                    "id": index,
                    "title": f"Story {index} is about word{index % categories}",
                    "feed": f"Feed {index}",
                }
                for index in range(categories * 10)
            ]
        )
    with open_client(archive.path) as client:
        paths = ["/", "/summary", "/feeds", "/feeds?category=topic+1", "/stories/7", "/review", "/api/feeds"]
        return {f"GET {path}": measure_milliseconds(partial(fetch_unshared, client, path)) for path in paths}


def measure_concurrent_readers(database: Path, offset: int, *, is_shared: bool) -> str:
    """Without `is_shared`, no two requests are equal, so that each page is computed."""
    writer = multiprocessing.get_context("spawn").Process(
        target=populate_archive, args=(database, 10_000, offset, 500)
    )

    def send_requests(number: int) -> list[tuple[float, int]]:
        responses = []
        for path in islice(cycle(BROWSING), number, None):
            seconds, response = time_call(
                partial(client.get, path) if is_shared else partial(fetch_unshared, client, path)
            )
            responses.append((seconds, response.status_code))
            if not writer.is_alive():
                break
            time.sleep(0.05)
        return responses

    with open_client(database) as client, ThreadPoolExecutor(READERS) as pool:
        initial_count = client.get("/api/summary").json()["total"]
        writer.start()
        responses = [response for reader in pool.map(send_requests, range(READERS)) for response in reader]
        added = client.get("/api/summary").json()["total"] - initial_count
    errors, median = (
        sum(status != 200 for _, status in responses),
        statistics.median(elapsed_seconds for elapsed_seconds, _ in responses),
    )
    return (
        f"{READERS} readers of {'the same' if is_shared else 'distinct'} pages "
        f"while {added:,} stories joined {initial_count:,}: "
        f"{len(responses):,} requests, {errors} errors, "
        f"median {median * 1000:.0f} ms, slowest {max(responses)[0] * 1000:.0f} ms."
    )


def read_column(file: str, name: str = "text") -> list[str]:
    import pyarrow.parquet as pq

    return [text for text in pq.read_table(SHARED / file)[name].to_pylist() if text]


def format_comparison_table(corner_heading: str, columns: dict[str, dict[str, str]]) -> str:
    names = next(iter(columns.values()))
    return markdown_table(
        [corner_heading, *columns], ([name, *(cells[name] for cells in columns.values())] for name in names)
    )


def main(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cache", type=Path, required=True, help="where the databases are kept")
    parser.add_argument("--stories", type=int, nargs="+", default=[100, 100_000, 1_000_000])
    parser.add_argument("--categories", type=int, nargs="+", default=[10, 100, 1000])
    parts = ("archives", "requests", "categories", "readers")
    parser.add_argument("--only", nargs="*", choices=parts, default=parts)
    options = parser.parse_args()
    titles = read_column("news/dev.parquet", "title")
    with tempfile.TemporaryDirectory() as temporary_directory:
        copy = partial(copy_database, options.cache, Path(temporary_directory))
        if "archives" in options.only:
            print(
                format_comparison_table(
                    "ms by stored stories",
                    {f"{size:,}": measure_archive_routes(copy(size), titles) for size in options.stories},
                )
            )
        if "requests" in options.only:
            print(measure_request_sizes(copy(statistics.median_low(options.stories)), titles))
        if "categories" in options.only:
            print(
                format_comparison_table(
                    "ms by categories / feeds",
                    {
                        f"{size:,} / {size * 10:,}": measure_wide_tree(Path(temporary_directory), size)
                        for size in options.categories
                    },
                )
            )
        if "readers" in options.only:
            for is_shared in (True, False):
                size = options.stories[-1]
                print(measure_concurrent_readers(copy(size), size, is_shared=is_shared))
