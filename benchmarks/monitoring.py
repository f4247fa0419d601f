"""The cost of 1,000 rules and alerts on 10,000 new stories, and of delivering their messages.

Queries are names and phrases from other headlines, and a tenth are common words.
"""

import argparse
import random
import re
import shutil
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pyarrow as pa

from benchmarks.measuring import markdown_table, sample_news
from newscat import Archive
from newscat.storage import outbox


class _WebhookHandler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


def read_stories(count: int) -> pa.Table:
    stories = sample_news(count, "publisher")
    return stories.append_column("id", pa.array(range(len(stories))))


def build_queries(titles: list[str], count: int) -> list[str]:
    generator, text = random.Random(0), "\n".join(titles)
    common, names, phrases = (
        [term for term, _ in Counter(re.findall(pattern, text)).most_common(limit)]
        for pattern, limit in (
            (r" ([a-z]{5,})\b", 100),
            (r" ([A-Z][a-z]{4,})\b", 3000),
            (r" ([A-Z]\w+ [A-Z]\w+)", 1000),
        )
    )
    forms = [
        "{0}",
        "{0}",
        "{0}",
        "{0} OR {1}",
        "{0} NOT {1}",
        "({0} OR {1}) {2}",
        '"{3}"',
        '"{3}"',
        "title:{0}",
        "{2}",
    ]
    return [
        forms[index % len(forms)].format(
            *generator.sample(names, 2), generator.choice(common), generator.choice(phrases)
        )
        for index in range(count)
    ]


def add_monitors(archive: Archive, queries: list[str], url: str) -> None:
    """Half are alerts, and the rest mute, tag and categorize in equal parts."""
    for index, query in enumerate(queries):
        if (kind := index // 10 % 6) < 3:
            archive.add_alert(str(index), query, to=f"{url}/{index % 20}", per_event=not kind, trusted=True)
        elif kind == 3:
            archive.add_rule(str(index), query, action="mute")
        elif kind == 4:
            archive.add_rule(str(index), query, action="tag", value=f"tag {index}")
        else:
            archive.add_rule(str(index), query, action="category", value="business")


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    start = time.process_time()
    function()
    return time.process_time() - start


def store_stories(path: Path, stories: pa.Table, batch_count: int = 1) -> tuple[float, float]:
    """Return the CPU seconds of pushing `stories`, and of queueing their alerts."""
    size = -(-len(stories) // batch_count)
    batches = [stories[start : start + size] for start in range(0, len(stories), size)]
    with Archive(path) as archive:
        push_seconds = measure_cpu_seconds(lambda: list(map(archive.push, batches)))
        with archive.database.write_transaction() as connection:
            return push_seconds, measure_cpu_seconds(lambda: outbox.queue_deliveries(connection))


def main(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--stored", type=int, default=10_000, help="stories that the archive already has")
    parser.add_argument("--new", type=int, default=10_000)
    parser.add_argument("--monitors", type=int, default=1000, help="rules and alerts together")
    parser.add_argument("--batches", type=int, default=1, help="transactions in which the new stories arrive")
    options = parser.parse_args()
    stories = read_stories(options.stored + options.new)
    stored, new = stories[: options.stored], stories[options.stored :]
    with (
        tempfile.TemporaryDirectory() as directory,
        ThreadingHTTPServer(("127.0.0.1", 0), _WebhookHandler) as server,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        plain_path, path = Path(directory, "plain.db"), Path(directory, "monitored.db")
        store_stories(plain_path, stored)
        with Archive(shutil.copy(plain_path, path)) as archive:
            queries = build_queries(stored["title"].to_pylist(), options.monitors)
            url = f"http://127.0.0.1:{server.server_port}"
            adding_seconds = measure_cpu_seconds(lambda: add_monitors(archive, queries, url))
        plain_seconds, _ = store_stories(plain_path, new, options.batches)
        push_seconds, alert_seconds = store_stories(path, new, options.batches)
        with Archive(path) as archive:
            message_count = sum(alert.pending for alert in archive.alerts())
            delivery_seconds = measure_cpu_seconds(archive.send_alerts)
        server.shutdown()
    rows = {
        f"push {len(new):,} stories with no rules": plain_seconds,
        "rules add to that": push_seconds - plain_seconds,
        "match and queue alerts": alert_seconds,
        f"all {len(queries):,} rules and alerts": push_seconds - plain_seconds + alert_seconds,
        f"deliver {message_count:,} webhook messages, server included": delivery_seconds,
        f"add them one by one, over {len(stored):,} stories": adding_seconds,
    }
    print(markdown_table(("work", "CPU time"), [(name, f"{value:.2f} s") for name, value in rows.items()]))
