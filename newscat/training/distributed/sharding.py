"""Assigning stories to shards. Each must be a representative sample, since their weights are averaged."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from newscat.model.vocabulary import TermRows
from newscat.parallel.task_graph import LazyValue, create_task
from newscat.tables.stories import Partition, StorySource
from newscat.text.buffers import compute_offsets
from newscat.training import kernels
from newscat.training.distributed.scanning import PartitionStats, Samples, allocate_rows
from newscat.training.options import TrainOptions
from newscat.utils.jit import Array

TARGET_SHARD_STORIES = 170_000
MAX_SHARD_STORIES = 850_000
_SOFT_MAX_SHARDS = 16
_SIZE_TOLERANCE = 0.5
_SHARE_TOLERANCE = 0.25
_MAX_REDUCED_CHI_SQUARE = 1.5
"""Of a bundle's term histogram against the corpus's. Sampling noise gives up to 1."""


@dataclass(frozen=True, eq=False)
class ShardPlan:
    """Partitions are assigned round-robin to one bundle per shard, and one worker reads a bundle."""

    partitions: list[Partition]
    """Ordered by bundle."""
    source_indices: Array
    bundle_sizes: Array
    options: TrainOptions

    @classmethod
    def from_source(cls, source: StorySource, options: TrainOptions) -> ShardPlan:
        partitions = source.partitions
        count = min(_count_shards(source.row_count, options), len(partitions))
        # Each round is permuted, because the files may repeat with the same period.
        rounds = np.tile(np.arange(count), (-(-len(partitions) // count), 1))
        bundles = np.random.default_rng(options.seed).permuted(rounds, axis=1).ravel()[: len(partitions)]
        order = np.argsort(bundles, kind="stable")
        return cls([partitions[index] for index in order], order, np.bincount(bundles), options)

    def get_positions(self) -> list[float]:
        """Return each partition's `LazyValue.position`, within its bundle's range."""
        sizes = self.bundle_sizes.tolist()
        return [
            (bundle + (part + 0.5) / size) / len(sizes)
            for bundle, size in enumerate(sizes)
            for part in range(size)
        ]

    def group_by_bundle[T](self, items: list[T]) -> list[list[T]]:
        """Split `items`, one per partition, into bundles."""
        return [items[start:end] for start, end in pairwise(compute_offsets(self.bundle_sizes))]

    def build_shards(
        self, parts: list[LazyValue], stats: list[PartitionStats], group_ids: list[Array], group_sizes: Array
    ) -> list[LazyValue]:
        """Shuffle the Samples `parts` into shards, across workers only if a bundle is unrepresentative."""
        count, seed = _count_shards(int(group_sizes.sum()), self.options), self.options.seed
        histogram = np.sum([part.term_histogram for part in stats], axis=0)

        def is_representative(bundle: list[PartitionStats], ids: list[Array]) -> bool:
            sizes = np.concatenate([part.group_sizes for part in bundle])
            counts = np.bincount(np.concatenate(ids), sizes, len(group_sizes))
            terms = np.sum([part.term_histogram for part in bundle], axis=0)
            return _matches_groups(counts, group_sizes, count) and _matches_histogram(terms, histogram)

        bundles = self.group_by_bundle(parts)
        checks = map(is_representative, self.group_by_bundle(stats), self.group_by_bundle(group_ids))
        if len(bundles) != count or not all(checks):
            splits = [
                create_task(_split_randomly, bundle, count, (seed, 3, index))
                for index, bundle in enumerate(bundles)
            ]
            bundles = [[split[shard] for split in splits] for shard in range(count)]
        return [
            create_task(_shuffle_samples, bundle, (seed, 1, index), position=(index + 0.5) / count)
            for index, bundle in enumerate(bundles)
        ]


def _count_shards(story_count: int, options: TrainOptions) -> int:
    count = max(
        min(-(-story_count // TARGET_SHARD_STORIES), _SOFT_MAX_SHARDS), -(-story_count // MAX_SHARD_STORIES)
    )
    return min(count, options.max_shards or count)


def _matches_groups(counts: Array, totals: Array, shard_count: int) -> bool:
    """Whether a bundle's group `counts` are about `totals / shard_count`."""
    share = counts.sum() / totals.sum()
    expected = share * totals
    tolerance = _SHARE_TOLERANCE * expected + (4 * np.sqrt(expected) + 2)
    return bool(
        (abs(counts - expected) <= tolerance).all() and abs(share * shard_count - 1) <= _SIZE_TOLERANCE
    )


def _matches_histogram(counts: Array, totals: Array) -> bool:
    """A chi-square test of a bundle's term `counts` against `totals`. One year of an archive fails it."""
    expected = totals * (counts.sum() / max(1, totals.sum()))
    return bool(np.mean((counts - expected) ** 2 / (expected + 1)) <= _MAX_REDUCED_CHI_SQUARE)


def _split_randomly(parts: list[Samples], shard_count: int, seed: tuple[int, ...]) -> list[Samples]:
    bundle = concatenate_samples(parts)
    shards = np.random.default_rng(seed).integers(shard_count, size=len(bundle.metadata))
    return [bundle.take_rows(np.flatnonzero(shards == shard)) for shard in range(shard_count)]


def _shuffle_samples(parts: Sequence[Samples], seed: tuple[int, ...]) -> Samples:
    """Concatenate and shuffle `parts` with a single copy."""
    sizes = np.concatenate([np.diff(part.rows.offsets) for part in parts])
    order = np.random.default_rng(seed).permutation(len(sizes))
    rows, remaining = allocate_rows(sizes[order]), np.empty_like(order)
    remaining[order] = np.arange(len(order))
    for part in parts:
        destinations, remaining = np.split(remaining, [len(part.metadata)])
        kernels.copy_rows(tuple(part.rows), np.arange(len(destinations)), tuple(rows), destinations)
    return Samples(rows, np.concatenate([part.metadata for part in parts])[order])


def concatenate_samples(parts: Sequence[Samples]) -> Samples:
    """Concatenate one or more `parts` in order."""
    if len(parts) == 1:
        return parts[0]
    rows = TermRows(
        compute_offsets(np.concatenate([np.diff(part.rows.offsets) for part in parts])),
        np.concatenate([part.rows.ids for part in parts]),
        np.concatenate([part.rows.strengths for part in parts]),
    )
    return Samples(rows, np.concatenate([part.metadata for part in parts]))
