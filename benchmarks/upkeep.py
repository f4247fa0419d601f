"""Seconds to push, export, rescore, tag, review, learn, label and delete, at two sizes of archive."""

import argparse
import tempfile
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benchmarks.measuring import markdown_table, sample_news, time_call
from newscat import Archive

LABEL_COUNT = 200


def write_stories(path: Path, size: int) -> None:
    stories = sample_news(size, "category", "publisher", "date")
    pq.write_table(stories.append_column("id", [np.arange(len(stories))]), path, row_group_size=50_000)


def measure_jobs(directory: Path, size: int) -> dict[str, float]:
    table = directory / "stories.parquet"
    write_stories(table, size)
    with Archive(directory / "news.db") as archive:

        def correct_and_learn() -> None:
            labels = pq.read_table(table, columns=["category"])["category"][:LABEL_COUNT].to_pylist()
            for story_id, label in enumerate(labels, 1):
                archive.correct(story_id, label)
            archive.learn()

        def find_largest_feed() -> int:
            return max(archive.feeds(), key=lambda feed: feed.stories).id

        def prune_oldest_tenth() -> None:
            (story,) = archive.search(order="oldest", offset=size // 10, limit=1)
            archive.set_retention((datetime.now(UTC) - datetime.fromisoformat(story.published)).days)
            assert archive.ingest().pruned

        archive.rescore("bundled")
        archive.model.classify("Loads the compiled code")
        jobs: dict[str, Callable[[], object]] = {
            "push a Parquet table": lambda: archive.push(table),
            "push it again, unchanged": lambda: archive.push(table),
            "read every change": lambda: sum(len(page.stories) for page in archive.change_pages()),
            "read every story of a category": lambda: sum(map(len, archive.search_all(category="sports"))),
            "rescore": lambda: archive.rescore(threshold=0.6),
            "add a tag": lambda: archive.add_tag("tennis", "bundled"),
            "remove it": lambda: archive.remove_tag("tennis"),
            "choose 20 stories to review": archive.review,
            f"correct {LABEL_COUNT}, learn, and rescore if adopted": correct_and_learn,
            "label the largest feed": lambda: archive.label_feed(find_largest_feed(), "business"),
            "delete the oldest tenth": prune_oldest_tenth,
            "remove the largest feed with its stories": lambda: archive.remove_feed(
                find_largest_feed(), stories=True
            ),
        }
        return {name: time_call(job)[0] for name, job in jobs.items()}


def main(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000, 1_000_000])
    sizes, results = parser.parse_args().sizes, []
    for size in sizes:
        with tempfile.TemporaryDirectory() as directory:
            results.append(measure_jobs(Path(directory), size))
    rows = [(job, *(f"{result[job]:.1f} s" for result in results)) for job in results[0]]
    print(markdown_table(["job", *(f"{size:,} stories" for size in sizes)], rows))
