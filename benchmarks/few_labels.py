"""Accuracy from 20 examples a category, and of a subcategory added to a trained model.

Embedding the sets takes minutes, so their vectors are kept in --cache for the next run.
"""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import newscat
from benchmarks.measuring import NEWS, SHARED, markdown_table, sample_news, time_call
from newscat.model.embedding import DEFAULT_ENCODER, open_encoder
from newscat.text.stories import Stories
from newscat.training.options import TrainOptions
from newscat.utils.jit import Array

EXAMPLES = 20
TARGETS = {"ag_news": "82%", "banking77": "85%"}
ADDED_PATH = "technology/security"
VARIANTS = {
    "the examples alone": ("maxent", False),
    "`--unlabelled`": ("maxent", True),
    "`--method embed`": ("embed", False),
    "both": ("embed", True),
}


@contextmanager
def cache_embeddings(directory: Path) -> Iterator[None]:
    """The real encoder embeds each distinct text once."""
    encoder = open_encoder(DEFAULT_ENCODER, download=True)
    file, embed = directory / f"newscat-vectors-{encoder.digest[:16]}.parquet", encoder.embed_stories
    cached = pq.read_table(file) if file.exists() else None
    vectors: dict[str, Array] = {}
    if cached:
        rows = cached["vector"].combine_chunks().flatten().to_numpy().reshape(len(cached), -1)
        vectors = dict(zip(cached["text"].to_pylist(), rows, strict=True))

    def embed_with_cache(stories: Stories) -> Array:
        texts = [stories.get_text(row) for row in range(len(stories))]
        new = np.array([row for row, text in enumerate(texts) if text not in vectors], np.int64)
        vectors.update(zip((texts[row] for row in new), embed(stories[new]), strict=True))
        return np.array([vectors[text] for text in texts], np.float32).reshape(
            len(texts), encoder.dimension_count
        )

    try:
        with mock.patch.object(encoder, "embed_stories", embed_with_cache):
            yield
    finally:
        pq.write_table(pa.table({"text": list(vectors), "vector": list(vectors.values())}), file)


def get_labels(table: pa.Table) -> Array:
    return np.array(table["category"].to_pylist())


def predict_paths(model: newscat.Model, table: pa.Table) -> Array:
    verdicts = model.classify(table["text"], table["title"], threshold=0)
    return np.array(verdicts.to_arrow()["predicted"].to_pylist())


def sample_examples(table: pa.Table, seed: int) -> pa.Table:
    labels, random = get_labels(table), np.random.default_rng(seed)
    rows = [random.permutation(np.flatnonzero(labels == label))[:EXAMPLES] for label in np.unique(labels)]
    return table.take(np.concatenate(rows))


def measure_few_labels(name: str, variants: list[str], draw_count: int) -> list[str]:
    train, test = (pq.read_table(SHARED / "sets" / name / f"{part}.parquet") for part in ("train", "test"))
    cells = []
    for method, with_unlabelled in map(VARIANTS.__getitem__, variants):
        unlabelled = train.select(["title", "text"]) if with_unlabelled else None
        models = (
            newscat.train(
                sample_examples(train, seed), unlabelled=unlabelled, options=TrainOptions(method=method)
            )
            for seed in range(draw_count)
        )
        accuracies = [(predict_paths(model, test) == get_labels(test)).mean() for model in models]
        cells.append(f"{np.mean(accuracies):.1%} ({min(accuracies):.1%} to {max(accuracies):.1%})")
    return [name, *cells, TARGETS[name]]


def measure_added_subcategory(story_count: int | None, draw_count: int) -> str:
    columns = ["title", "text", "category", "publisher"]
    train = sample_news(story_count, *columns[2:]) if story_count else pq.read_table(NEWS, columns=columns)
    dev = pq.read_table(SHARED / "news" / "dev.parquet")
    dev = dev.filter(pc.match_substring(dev["category"], "/"))
    is_added, labels = pc.equal(train["category"], ADDED_PATH), get_labels(dev)
    base, examples, expected = (
        newscat.train(train.filter(pc.invert(is_added))),
        train.filter(is_added),
        labels == ADDED_PATH,
    )
    base_accuracy, results = (predict_paths(base, dev) == labels)[~expected].mean(), []
    for seed in range(draw_count):
        sample = sample_examples(examples, seed)
        seconds, model = time_call(lambda: newscat.train(sample, base=base))  # noqa: B023
        paths = predict_paths(model, dev)
        predicted, accuracy_loss = paths == ADDED_PATH, base_accuracy - (paths == labels)[~expected].mean()
        true_positives = (predicted & expected).sum()
        scores = (
            2 * true_positives / (predicted.sum() + expected.sum()),
            true_positives / max(predicted.sum(), 1),
            true_positives / expected.sum(),
        )
        results.append([*(100 * np.array([*scores, accuracy_loss])), seconds])
    named_results = [*enumerate(results, 1), ("mean", np.mean(results, axis=0))]
    rows = [
        [name, *(f"{n:.1f}" for n in row[:3]), f"{row[3]:.2f}", f"{row[4]:.1f}"]
        for name, row in named_results
    ]
    headers = ["draw", f"F1 on {ADDED_PATH}", "precision", "recall", "points that the rest lose", "seconds"]
    return markdown_table(headers, [*rows, ["target", "70", "", "", "0.3", ""]])


def main(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("parts", nargs="*", default=["few", "extend"])
    parser.add_argument(
        "--variants", nargs="+", type=int, default=range(len(VARIANTS)), help="Columns, from 0."
    )
    parser.add_argument("--sets", nargs="+", choices=TARGETS, default=TARGETS)
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir()))
    parser.add_argument("--draws", type=int, default=5, help="random samples of the examples")
    parser.add_argument("--stories", type=int, help="train the base of `extend` on a sample of this size")
    arguments = parser.parse_args()
    if "few" in arguments.parts:
        variants = [list(VARIANTS)[number] for number in arguments.variants]
        embeds = any(VARIANTS[variant][0] == "embed" for variant in variants)
        with cache_embeddings(arguments.cache) if embeds else nullcontext():
            rows = [measure_few_labels(name, variants, arguments.draws) for name in arguments.sets]
        print(markdown_table([f"{EXAMPLES} examples a category", *variants, "target"], rows))
    if "extend" in arguments.parts:
        print(measure_added_subcategory(arguments.stories, arguments.draws))
