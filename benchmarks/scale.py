"""Training on a real cluster: a second worker, ten times the stories, and a worker killed in each phase."""

import argparse
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import newscat
from benchmarks import clusters
from benchmarks.measuring import NEWS, ROOT, markdown_table, sample_news, time_call

MAX_RARE_COUNT = 3
RENAMED_SHARE = 0.3
SWAPPED_SHARE = 0.12


def perturb_texts(texts: pa.ChunkedArray, copy: int, random: np.random.Generator) -> pa.Array:
    """The texts with new rare words and new pairs of words, so that the vocabulary keeps growing."""
    split = pc.split_pattern(texts.combine_chunks().cast(pa.string()).fill_null(""), " ")
    encoded = split.values.dictionary_encode()
    words, ids = encoded.dictionary, encoded.indices.to_numpy().copy()
    renamed = (np.bincount(ids) <= MAX_RARE_COUNT) & (random.random(len(words)) < RENAMED_SHARE)
    words = pc.if_else(renamed, pc.binary_join_element_wise("bcdfghjklm"[copy], words, ""), words)
    swapped = np.flatnonzero(random.random(len(ids)) < SWAPPED_SHARE)
    ids[swapped] = random.choice(ids, len(swapped))
    return pc.binary_join(pa.ListArray.from_arrays(split.offsets, words.take(ids)), " ")


def build_large_corpus(small: Path, directory: Path, copy_count: int) -> Path:
    directory.mkdir(parents=True, exist_ok=True)
    for number, source in enumerate(sorted(small.glob("*.parquet"))):
        for copy in range(copy_count):
            if not (target := directory / f"{copy}-{source.name}").exists():
                columns = pq.read_table(source, columns=["title", "text", "category", "publisher"])
                random = np.random.default_rng((number, copy))
                for index, name in enumerate(("title", "text") if copy else ()):
                    columns = columns.set_column(index, name, perturb_texts(columns[name], copy, random))
                pq.write_table(columns, directory / ".part", compression="zstd")
                (directory / ".part").rename(target)
    return directory


def build_sorted_corpus(large: Path, directory: Path, copy_count: int) -> Path:
    """The same stories with each copy's in order of category, so that they have to cross workers."""
    directory.mkdir(exist_ok=True)
    for copy in range(copy_count):
        if not (target := directory / f"{copy}.parquet").exists():
            stories = pq.read_table(sorted(large.glob(f"{copy}-*.parquet"))).sort_by("category")
            pq.write_table(stories, directory / ".part", compression="zstd", row_group_size=81_000)
            (directory / ".part").rename(target)
    return directory


@contextmanager
def track_peak_memory(cluster: clusters.Cluster) -> Iterator[list[int]]:
    """Yield the peak memory of any one worker and the peak total spilled to disk, in bytes."""
    peaks, finished = [0, 0], threading.Event()

    def sample_metrics() -> None:
        while not finished.wait(1):
            metrics = [worker["metrics"] for worker in cluster.client.scheduler_info()["workers"].values()]
            peaks[0] = max(peaks[0], *(entry["memory"] for entry in metrics), 0)
            peaks[1] = max(peaks[1], sum(entry["spilled_bytes"]["disk"] for entry in metrics))

    sampler = threading.Thread(target=sample_metrics)
    sampler.start()
    try:
        yield peaks
    finally:
        finished.set()
        sampler.join()


def main(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cache", type=Path, help="where the generated corpora, up to 2 GB, are kept")
    parser.add_argument("--stories", type=int, help="start from a news sample of this size, instead of all")
    parser.add_argument("--copies", type=int, choices=range(2, 11), default=10, help="in the large corpus")
    options = parser.parse_args()
    small, cache = NEWS, options.cache / f"{options.stories or 'all'}-{options.copies}"
    if options.stories:
        (small := cache / "sample").mkdir(parents=True, exist_ok=True)
        sample = sample_news(options.stories, "category", "publisher")
        pq.write_table(sample, small / "news.parquet", row_group_size=50_000)
    large = build_large_corpus(small, cache / "mixed", options.copies)
    by_label = build_sorted_corpus(large, cache / "sorted", options.copies)
    rows, seconds = [], []

    def train_model(cluster: clusters.Cluster, source: Path, **keywords: object) -> newscat.Model:
        return newscat.train(source, tree=ROOT / "category_tree.yaml", client=cluster.client, **keywords)

    def measure_training(cluster: clusters.Cluster, source: Path, workers: int, repeats: int) -> bytes:
        with track_peak_memory(cluster) as peaks:
            elapsed, model = time_call(lambda: train_model(cluster, source), repeats)
        seconds.append(elapsed)
        sizes = (f"{peak / 1e9:.2f} GB" for peak in peaks)
        stories = f"{model.about['stories']:,}" + (", sorted by category" if source == by_label else "")
        rows.append([stories, workers, f"{elapsed:.1f} s", *sizes])
        return model.to_bytes()

    models = []
    for workers in (1, 2):
        with (
            tempfile.TemporaryDirectory() as directory,
            clusters.start_cluster(Path(directory), workers, "--memory-limit", "2GB") as cluster,
        ):
            models.append(measure_training(cluster, small, workers, repeats=3))
            measure_training(cluster, large, workers, repeats=1)
            if workers == 2:
                measure_training(cluster, by_label, workers, repeats=1)
                models.append(
                    train_model(cluster, small, report=(killer := clusters.WorkerKiller(cluster))).to_bytes()
                )
    print(markdown_table(["stories", "workers", "time", "most memory of a worker", "spilled to disk"], rows))
    small_alone, large_alone, small_pair, large_pair, _ = seconds
    print(
        f"Two workers are {small_alone / small_pair:.2f}x and {large_alone / large_pair:.2f}x as fast as one."
    )
    print(f"{options.copies}x the stories take two workers {large_pair / small_pair:.1f}x the time.")
    print(f"Same model on one worker, on two, and with one killed in {killer.steps}: {len(set(models)) == 1}")
