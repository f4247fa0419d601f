import dask
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster, get_worker
from training_stories import compute_accuracy, generate_stories, train_model

import newscat
from newscat.parallel.executor import GraphExecutor
from newscat.parallel.task_graph import create_task
from newscat.tables.stories import open_stories
from newscat.training import options as defaults
from newscat.training.distributed import corpus, sharding
from newscat.training.options import TrainOptions


@pytest.fixture
def large_options(monkeypatch):
    """Split a few thousand stories into several shards, with the defaults of a large corpus."""
    monkeypatch.setattr(sharding, "TARGET_SHARD_STORIES", 1000)
    return TrainOptions(min_stories=2).with_size_defaults(defaults.LARGE_CORPUS)


def write_partitions(stories, directory):
    directory.mkdir()
    table = pa.table(stories)
    for start in range(0, len(table), 1000):
        pq.write_table(table.slice(start, 1000), directory / f"{start:06}.parquet")
    return directory


def test_the_same_model_on_any_workers(tmp_path, large_options):
    directory = write_partitions(generate_stories(4000), tmp_path / "stories")
    assert (
        len(
            corpus.prepare_corpus(
                open_stories(directory, labelled=True), None, large_options, GraphExecutor()
            ).shards
        )
        == 4
    )
    choices = [large_options, TrainOptions(max_size=40_000, dropout=0.1), TrainOptions(method="svm")]

    def models(client=None):
        return [newscat.train(directory, options=options, client=client).to_bytes() for options in choices]

    with dask.config.set(num_workers=1):
        expected = models()
    with dask.config.set(num_workers=5):
        assert models() == expected
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        assert models(client) == expected
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

        # Without a position, Dask would run these on the worker that holds their input.
        executor, workers = GraphExecutor(client), sorted(client.nthreads())
        executor.persist_values("", [large := create_task(np.ones, 10**6, position=0)])
        for position, worker in zip((0.2, 0.7), workers, strict=True):
            assert executor.compute_values(
                "", [create_task(lambda _: get_worker().address, large, position=position)]
            ) == [worker]


def test_sorted_input_keeps_accuracy(tmp_path, large_options):
    stories, test_stories = (
        generate_stories(8000, signal_share=0.4),
        generate_stories(10_000, seed=1, signal_share=0.4),
    )
    by_label = pa.table(stories).sort_by("category")
    mixed, ordered = (
        compute_accuracy(
            newscat.train(write_partitions(given, tmp_path / name), options=large_options), test_stories
        )
        for name, given in (("mixed", stories), ("sorted", by_label))
    )
    assert 0.85 < mixed < 0.99
    assert ordered > mixed - 0.003


@pytest.mark.parametrize(
    "ordering", ["mixed", "sorted", "a rare label last", "by year", "one file", "mostly unlabelled"]
)
def test_every_shard_is_representative(tmp_path, large_options, monkeypatch, ordering):
    stories = generate_stories(4000)
    if ordering == "a rare label last":
        stories["category"][-80:] = ["rare"] * 80
    if ordering == "by year":
        stories["text"] = [
            f"{text} topic{index // 1000}x{index % 30}" for index, text in enumerate(stories["text"])
        ]
    if ordering == "mostly unlabelled":
        stories["category"][:2000] = [None] * 2000
    table = pa.table(stories).sort_by("category") if ordering == "sorted" else pa.table(stories)
    source = table if ordering == "one file" else write_partitions(table, tmp_path / "stories")
    shuffles, split_randomly = [], sharding._split_randomly
    monkeypatch.setattr(
        sharding, "_split_randomly", lambda *given: shuffles.append(1) or split_randomly(*given)
    )

    prepared = corpus.prepare_corpus(
        open_stories(source, labelled=True), None, large_options, GraphExecutor()
    )
    sizes = prepared.dataset.groups.sizes
    group_counts = [
        np.bincount(shard.metadata["group"], minlength=len(sizes))
        for shard in GraphExecutor().compute_values("", prepared.shards)
    ]
    assert bool(shuffles) == (ordering != "mixed")
    assert len(group_counts) == prepared.dataset.story_count // 1000
    assert sum(group_counts).tolist() == sizes.tolist()
    for counts in group_counts:
        assert counts == pytest.approx(sizes / len(group_counts), rel=0.6)


def test_seed_determines_the_model():
    stories = generate_stories(200)
    first, again, other = (train_model(stories, seed=seed).weights.levels.values for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_max_shards_limits_the_shard_count(large_options):
    options = TrainOptions(max_shards=1).with_size_defaults(2500)
    assert (
        len(
            corpus.prepare_corpus(
                open_stories(generate_stories(2500), labelled=True), None, options, GraphExecutor()
            ).shards
        )
        == 1
    )
