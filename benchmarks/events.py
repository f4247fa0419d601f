"""Events: BCubed F1 beside a TF-IDF centroid peer, and their cost in ingestion.

Needs the `bench` dependency group, and the event streams and news stories beside the checkout.
"""

import argparse
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from datetime import UTC, datetime
from functools import partial
from itertools import batched
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.measuring import SHARED, markdown_table, sample_news
from newscat import Archive
from newscat.storage import event_index

STREAMS = ("uci", "kite")
PEER_THRESHOLDS = (0.1, 0.125, 0.15, 0.175, 0.2, 0.225, 0.25, 0.3)
PEER_WINDOW_SECONDS = 3 * 86400
POLL_SIZE = 10
STORIES_PER_DAY, FEED_COUNT = 5000, 300


def compute_bcubed_f1(predicted: Sequence[object], expected: Sequence[object]) -> float:
    pairs = list(zip(predicted, expected, strict=True))
    overlaps, predicted_sizes, expected_sizes = Counter(pairs), Counter(predicted), Counter(expected)
    precision = statistics.fmean(overlaps[pair] / predicted_sizes[pair[0]] for pair in pairs)
    recall = statistics.fmean(overlaps[pair] / expected_sizes[pair[1]] for pair in pairs)
    return 2 * precision * recall / (precision + recall)


def read_stream(name: str, split: str) -> pa.Table:
    return pq.read_table(SHARED / "events" / name / f"{split}.parquet").sort_by("published")


def score_peer(stream: pa.Table, threshold: float) -> float:
    """One pass: a story joins the event of the last three days whose TF-IDF centroid is nearest."""
    vectors = TfidfVectorizer(stop_words="english").fit_transform(stream["title"].to_pylist())
    similarities, count = (vectors @ vectors.T).tocsr(), len(stream)
    times = np.array([moment.timestamp() for moment in stream["published"].to_pylist()])
    events, squared_norms, last_times = np.arange(count), np.zeros(count), np.full(count, -np.inf)
    for story in range(count):
        row = slice(*similarities.indptr[story : story + 2])
        others, values = similarities.indices[row], similarities.data[row]
        products = np.bincount(events[others], values * (others < story), count)
        is_open = times[story] - last_times <= PEER_WINDOW_SECONDS
        cosines = products * is_open / np.sqrt(squared_norms.clip(1))
        events[story] = event = cosines.argmax() if cosines.max() > threshold else story
        squared_norms[event] += 1 + 2 * products[event]
        last_times[event] = times[story]
    return compute_bcubed_f1(events.tolist(), stream["event"].to_pylist())


def score_newscat(stream: pa.Table, push_size: int) -> float:
    """Push each story's title, publisher and date in time order, `push_size` stories at a time."""
    rows = stream.select(["title", "publisher", "published"]).to_pylist()
    with tempfile.TemporaryDirectory() as directory, Archive(Path(directory) / "news.db") as archive:
        for batch in batched(enumerate(rows), push_size, strict=False):
            archive.push([{"id": index, **row} for index, row in batch])
        with archive.database.read_transaction() as connection:
            events = connection.execute("SELECT event_id FROM stories ORDER BY 0 + external_id").fetchall()
    return compute_bcubed_f1(events, stream["event"].to_pylist())


def measure_accuracy(split: str) -> str:
    rows = []
    for name in STREAMS:
        threshold = max(PEER_THRESHOLDS, key=partial(score_peer, read_stream(name, "tune")))
        stream = read_stream(name, split)
        scores = score_peer(stream, threshold), *(score_newscat(stream, n) for n in (len(stream), POLL_SIZE))
        rows.append((f"{name}/{split}", f"{len(stream):,}", *(f"{score:.3f}" for score in scores)))
    return markdown_table(("BCubed F1", "stories", "peer", "one push", f"pushes of {POLL_SIZE}"), rows)


def time_cpu(function: Callable[[], object]) -> float:
    start = time.process_time()
    function()
    return time.process_time() - start


def build_stories(count: int) -> pa.Table:
    """Return real stories in the order of their dates, redated to `STORIES_PER_DAY` up to now."""
    table = sample_news(count, "date").sort_by("date").select(["title", "text"])
    times = datetime.now(UTC).timestamp() - np.arange(count)[::-1] * 86400 / STORIES_PER_DAY
    feeds = np.random.default_rng(0).integers(FEED_COUNT, size=count)
    columns = {"id": np.arange(count), "feed": feeds.astype(str), "published": times.astype("datetime64[s]")}
    return pa.table({name: table[name] for name in table.column_names} | columns)


def measure_cost(path: Path, sizes: Sequence[int]) -> str:
    small_pushes = [1] * 20 + [100] * 5
    stories, rows, offset = build_stories(sizes[-1] + sum(small_pushes)), [], 0

    def push_next(name: str, counts: Sequence[int]) -> None:
        nonlocal offset
        parts = [stories.slice(offset + sum(counts[:index]), count) for index, count in enumerate(counts)]
        offset += sum(counts)
        with mock.patch.object(event_index, "assign_events_concurrently", lambda *_: nullcontext()):
            without = sum(time_cpu(partial(baseline.push, part)) for part in parts)
        total = sum(time_cpu(partial(archive.push, part)) for part in parts)
        other, events = (seconds / sum(counts) * 1e6 for seconds in (without, total - without))
        rows.append((name, f"{other:,.0f}", f"{events:,.0f}", f"{events / other:.0%}"))

    with Archive(path.with_suffix(".warm-up")) as archive:
        for start in (0, 100):
            archive.push(stories.slice(start, 100))
    with Archive(path) as archive, Archive(path.with_suffix(".baseline")) as baseline:
        for size in sizes:
            push_next(f"stories {offset + 1:,} to {size:,}", [size - offset])
        push_next("then 1 story at a time", small_pushes[:20])
        push_next("then 100 at a time", small_pushes[20:])
    return markdown_table(("CPU µs per pushed story", "without events", "events", "more"), rows)


def measure_reads(path: Path) -> str:
    with Archive(path) as archive:
        calls: dict[str, Callable[[], object]] = {
            "events of 24 hours": partial(archive.events, since="24h"),
            "the same by category": partial(archive.events_by_category, since="24h"),
            "briefing of 24 hours": partial(archive.briefing, since="24h"),
            "summary": archive.summary,
            "summary of 30 days": partial(archive.summary, since="30d"),
            "summary of a feed": partial(archive.summary, 1),
        }
        rows = [(name, f"{min(time_cpu(call) for _ in range(3)) * 1e3:.0f}") for name, call in calls.items()]
    return markdown_table((f"at {STORIES_PER_DAY:,} stories a day", "CPU ms"), rows)


def main(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--splits", nargs="*", choices=["tune", "test"], default=["test"])
    parser.add_argument("--sizes", type=int, nargs="*", default=[100_000, 1_000_000], help="ascending")
    parser.add_argument("--directory", type=Path, help="keep the database of --sizes here")
    options = parser.parse_args()
    for split in options.splits:
        print(measure_accuracy(split))
    if options.sizes:
        with tempfile.TemporaryDirectory() as directory:
            path = (options.directory or Path(directory)) / "events.db"
            print(measure_cost(path, options.sizes))
            print(measure_reads(path))
