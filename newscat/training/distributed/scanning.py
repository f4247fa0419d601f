"""The tasks that read one partition: scanning it for statistics, then encoding it as term ids."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from newscat.exceptions import NewscatError
from newscat.model.vocabulary import TermRows, Vocabulary
from newscat.tables.stories import MAX_REPORTED_SKIPS, Partition
from newscat.text.buffers import compute_offsets
from newscat.text.stories import Stories
from newscat.text.terms import Terms, extract_terms
from newscat.text.tokenizer import TermSettings
from newscat.training import kernels
from newscat.training.counting import DocumentFrequencies, find_first_occurrences
from newscat.training.dataset import GroupKey, count_languages, find_groups, split_rows, to_stories
from newscat.utils.jit import Array

_HISTOGRAM_BINS = 1024
_METADATA = np.dtype(
    [("group", np.int32), ("draw", np.float32), ("term_count", np.int32), ("word_count", np.int32)]
)


class Samples(NamedTuple):
    """Labelled stories as rows of term ids."""

    rows: TermRows
    metadata: Array
    """By story: its group, its holdout draw, and its term and word counts before vocabulary lookup."""

    def take_rows(self, indices: Array) -> Samples:
        rows = allocate_rows(self.rows.offsets[indices + 1] - self.rows.offsets[indices])
        kernels.copy_rows(tuple(self.rows), indices, tuple(rows), np.arange(len(indices)))
        return Samples(rows, self.metadata[indices])


def allocate_rows(sizes: Array) -> TermRows:
    """Return uninitialized rows with `sizes` [story] terms."""
    offsets = compute_offsets(sizes)
    return TermRows(offsets, np.empty(offsets[-1], np.uint32), np.empty(offsets[-1], np.uint8))


class ScannedPartition(NamedTuple):
    partition: Partition
    terms: Terms | None
    """None if only a sample was tokenized."""
    groups: Array
    """By story: an index into `PartitionStats.group_keys`."""
    rows: Array
    """By story: its row in the partition."""


@dataclass(frozen=True)
class PartitionStats:
    """What the coordinator needs to know of a partition."""

    group_keys: list[GroupKey]
    group_sizes: Array
    term_histogram: Array
    """Term counts by hash range: a fingerprint of the partition's topics."""
    language_counts: dict[str, float]
    held_out_count: int
    skipped_count: int
    skipped_locations: list[str]


class EncodedPartition(NamedTuple):
    samples: Samples
    first_occurrences: tuple[Array, Array]
    """Term ids, and the partition row in which each first occurs."""


def scan_partition(
    partition: Partition, settings: TermSettings, sampling_interval: int, seed: tuple[int, ...]
) -> tuple[ScannedPartition, PartitionStats, DocumentFrequencies]:
    """Read `partition`. The document frequencies count one story in `sampling_interval`."""
    table = partition.read()
    stories, (rows, skipped) = to_stories(table), split_rows(table)
    locations = [f"{partition}, row {row}" for row in table["row"].to_numpy()[skipped[:MAX_REPORTED_SKIPS]]]
    held_out_count = len(table) - len(rows) - len(skipped)
    if len(rows) < len(stories):
        table, stories = table.drop_columns(["title", "text"]).take(rows), stories[rows]
    # Random rather than strided, because a file may cycle through its categories.
    sample = np.flatnonzero(np.random.default_rng(seed).integers(sampling_interval, size=len(stories)) == 0)
    terms = extract_terms(stories[sample], settings)
    keys, groups = find_groups(table)
    frequencies = DocumentFrequencies.from_terms(terms)
    histogram, languages = frequencies.sum_ranges(_HISTOGRAM_BINS), count_languages(stories)
    stats = PartitionStats(
        keys, np.bincount(groups), histogram, languages, held_out_count, len(skipped), locations
    )
    scanned = ScannedPartition(
        partition, terms if sampling_interval == 1 else None, groups.astype(np.int32), rows
    )
    return scanned, stats, frequencies


def reread_stories(partition: Partition, rows: Array) -> Stories:
    """Read all stories of `partition` again. Raises NewscatError if it no longer has `rows`."""
    stories = to_stories(partition.read(only=("title", "text")))
    if len(rows) and rows.max() >= len(stories):
        raise NewscatError(f"{partition} changed during training.")
    return stories


def encode_partition(
    scanned: ScannedPartition,
    settings: TermSettings,
    vocabulary: Vocabulary,
    group_ids: Array,
    seed: tuple[int, ...],
) -> EncodedPartition:
    """Convert `scanned` to term ids. `group_ids` maps the partition's groups to the dataset's."""
    terms = scanned.terms or extract_terms(
        reread_stories(scanned.partition, scanned.rows)[scanned.rows], settings
    )
    rows, metadata = vocabulary.encode_terms(terms), np.empty(len(scanned.groups), _METADATA)
    metadata["group"] = group_ids[scanned.groups]
    metadata["draw"] = np.random.default_rng(seed).random(len(metadata), np.float32)
    metadata["term_count"], metadata["word_count"] = np.diff(terms.offsets), terms.word_counts
    ids, first_rows = find_first_occurrences(rows, len(vocabulary))
    return EncodedPartition(Samples(rows, metadata), (ids, scanned.rows[first_rows].astype(np.uint32)))
