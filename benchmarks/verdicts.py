"""Accuracy and calibration of the bundled model, on stories that it never saw."""

import argparse
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import newscat
from benchmarks.measuring import SHARED, markdown_table
from newscat.evaluation.metrics import compute_calibration_error, measure
from newscat.model.model import Model
from newscat.types import CategoryPath, Verdict

BBC_NAMES = {"sport": "sports", "tech": "technology"}
MIN_CATEGORY_STORIES = 20
type JudgedStories = list[tuple[Verdict, list[str]]]
"""Each story's verdict and its acceptable paths."""


def parse_path(text: str) -> CategoryPath:
    return tuple(filter(None, text.split("/")))


def get_top(path: str) -> str:
    return path.partition("/")[0]


def classify_feeds(model_path: str | None) -> dict[str, Verdict]:
    """Ingest the real feeds into a new archive, and return the stored verdict for each title."""
    with tempfile.TemporaryDirectory() as directory, newscat.Archive(Path(directory) / "news.db") as archive:
        archive.start_with(model_path)
        archive.ingest(SHARED / "feeds")
        with archive.database.read_transaction() as connection:
            ids = [story_id for (story_id,) in connection.execute("SELECT id FROM stories ORDER BY id DESC")]
        return {
            story.title: Verdict(
                parse_path(story.predicted), story.confidence, parse_path(story.runner_up), story.basis
            )
            for story in archive.stories(ids)
        }


def classify_judged_sets(model: Model, model_path: str | None) -> dict[str, JudgedStories]:
    """A judged title that ingestion did not store counts as a miss."""
    feeds, news = (
        pq.read_table(SHARED / "judged" / f"{name}.parquet").to_pydict() for name in ("feeds", "news")
    )
    by_title, missing = classify_feeds(model_path), Verdict((), 0.0, basis="low-confidence")
    print(f"Judged titles not stored: {sum(title not in by_title for title in feeds['title'])}\n")
    sets = {
        "feeds": ([by_title.get(title, missing) for title in feeds["title"]], feeds["acceptable"]),
        "news": (model.classify(news["text"], news["title"]), news["acceptable"]),
    }
    return {
        name: [(verdict, paths.split("|")) for verdict, paths in zip(*columns, strict=True)]
        for name, columns in sets.items()
    }


def format_judged_row(name: str, stories: JudgedStories) -> list[str]:
    """An unplaced story is right only where plain misc is acceptable. Its confidence is its best guess's."""
    is_placed = np.array([verdict.placed for verdict, _ in stories])
    has_path = np.array([verdict.predicted in paths for verdict, paths in stories])
    guesses = ((verdict.path if verdict.placed else verdict.runner_up, paths) for verdict, paths in stories)
    is_accepted = np.array([guess[:1] in {(get_top(path),) for path in paths} for guess, paths in guesses])
    confidences = np.array([verdict.confidence for verdict, _ in stories])
    shares = np.where(is_placed, is_accepted, has_path), has_path, is_placed & ~is_accepted, ~is_placed
    errors = (
        compute_calibration_error(confidences[rows], is_accepted[rows]) for rows in (slice(None), is_placed)
    )
    return [
        name,
        f"{len(stories):,}",
        *(f"{share.mean():.1%}" for share in shares),
        *(f"{100 * error:.1f}" for error in errors),
    ]


def format_category_rows(stories: JudgedStories) -> list[list[str]]:
    """Precision and recall by path. A story counts against recall only if its verdict is not acceptable."""
    predicted, hits, misses = Counter[str](), Counter[str](), Counter[str]()
    for verdict, paths in stories:
        for depth in (1, 2):
            acceptable = {"/".join(parts[:depth]) for path in paths if len(parts := path.split("/")) >= depth}
            label = "/".join(verdict.path[:depth]) if verdict.placed and len(verdict.path) >= depth else ""
            predicted[label] += 1
            if label in acceptable:
                hits[label] += 1
            elif verdict.predicted not in paths:
                misses.update(acceptable)
    return [
        [label, str(count), f"{hits[label] / max(predicted[label], 1):.0%}", f"{hits[label] / count:.0%}"]
        for label, count in sorted((hits + misses).items())
        if count >= MIN_CATEGORY_STORIES
    ]


def format_agreement_row(name: str, labels: Sequence[str], verdicts: Sequence[Verdict]) -> list[str]:
    confidences = [verdict.confidence for verdict in verdicts]
    metrics = measure(labels, [verdict.path for verdict in verdicts])
    return [
        name,
        f"{len(labels):,}",
        f"{metrics.accuracy:.1%}",
        f"{100 * metrics.macro_f1:.1f}",
        f"{np.mean(confidences):.1%}",
    ]


def print_section_agreement(model: Model) -> None:
    """Agreement with publishers' own sections, at threshold 0."""
    dev = pq.read_table(SHARED / "news" / "dev.parquet").to_pydict()
    bbc = pq.read_table(SHARED / "sets" / "bbc" / "test.parquet").to_pydict()
    labels, bbc_labels = dev["category"], [BBC_NAMES.get(label, label) for label in bbc["category"]]
    verdicts = list(model.classify(dev["text"], dev["title"], threshold=0))
    rows = [
        format_agreement_row("17 publishers", labels, verdicts),
        format_agreement_row("their titles alone", labels, model.classify(None, dev["title"], threshold=0)),
        format_agreement_row(
            "BBC, whole articles", bbc_labels, model.classify(bbc["text"], bbc.get("title"), threshold=0)
        ),
    ]
    print(markdown_table(["stories", "number", "top category", "macro-F1", "mean confidence"], rows))

    tops, guesses = np.array(list(map(get_top, labels))), np.array([verdict.category for verdict in verdicts])
    rows = [
        [
            top,
            f"{(tops == top).sum():,}",
            f"{(tops[guesses == top] == top).mean():.0%}",
            f"{(guesses[tops == top] == top).mean():.0%}",
        ]
        for top in sorted(set(tops))
    ]
    print(markdown_table(["category", "stories", "precision", "recall"], rows))


def main(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", help="a model file to measure instead of the bundled model")
    model_path = parser.parse_args().model
    model = newscat.load(model_path)
    judged = classify_judged_sets(model, model_path)
    headers = ["set", "stories", "top", "path", "wrong", "unplaced", "calibration error", "of placed stories"]
    print(markdown_table(headers, [format_judged_row(name, stories) for name, stories in judged.items()]))
    rows = format_category_rows(judged["feeds"] + judged["news"])
    print(markdown_table(["category", "stories", "precision", "recall"], rows))
    print_section_agreement(model)


if __name__ == "__main__":
    main()
