"""From files to a vocabulary and shuffled shards, which stay on the workers."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from newscat.exceptions import NewscatError
from newscat.model.vocabulary import Vocabulary
from newscat.parallel.executor import GraphExecutor
from newscat.parallel.task_graph import (
    IDLE_POSITION,
    LazyValue,
    create_task,
    reduce_pairwise,
    share_value,
    split_evenly,
)
from newscat.tables.stories import Partition, StorySource
from newscat.taxonomy.tree import Tree
from newscat.text.terms import decode_terms
from newscat.text.tokenizer import TermSettings
from newscat.training.cooccurrence import get_max_terms
from newscat.training.counting import DocumentFrequencies, merge_frequencies
from newscat.training.dataset import Dataset, GroupKey, build_dataset, select_languages
from newscat.training.distributed.scanning import (
    EncodedPartition,
    PartitionStats,
    ScannedPartition,
    encode_partition,
    reread_stories,
    scan_partition,
)
from newscat.training.distributed.sharding import ShardPlan
from newscat.training.options import TrainOptions
from newscat.utils.jit import Array

MAX_VOCABULARY_STORIES = 3_000_000
"""A larger corpus takes its vocabulary from a sample, which bounds the memory for rare terms."""
_MIN_SAMPLED_COUNT = 8
_PARTITIONS_PER_REDUCER = 16
_MAX_HASH_RANGES = 8


@dataclass(frozen=True, eq=False)
class Corpus:
    dataset: Dataset
    languages: tuple[str, ...]
    vocabulary: Vocabulary
    document_frequencies: Array
    shards: list[LazyValue]
    """Samples. Their number and content depend only on the data and the seed."""
    term_names: LazyValue
    name_dependencies: list[LazyValue]
    """To persist together with `shards`, since they share inputs."""
    excluded_counts: dict[str, int]
    skipped_locations: list[str]


def prepare_corpus(
    source: StorySource, tree: Tree | None, options: TrainOptions, executor: GraphExecutor
) -> Corpus:
    """Scan `source` and plan its shards. Raises NewscatError if it has too few labels or no terms."""
    sampling_interval, plan = (
        max(1, -(-source.row_count // MAX_VOCABULARY_STORIES)),
        ShardPlan.from_source(source, options),
    )
    scanned, stats, frequencies = _scan_partitions(plan, sampling_interval, executor)
    group_sizes: Counter[GroupKey] = Counter()
    for part in stats:
        group_sizes.update(dict(zip(part.group_keys, part.group_sizes.tolist(), strict=True)))
    dataset = build_dataset(group_sizes, tree, options, flat=source.columns.flat, extend=False)
    dataset.check_label_count()
    ids_by_key = {key: index for index, key in enumerate(group_sizes)}
    group_ids = [np.array([ids_by_key[key] for key in part.group_keys], np.int32) for part in stats]
    frequencies = _limit_terms(frequencies, dataset, options)
    vocabulary = Vocabulary(frequencies.hashes)

    shared_vocabulary = share_value(vocabulary)
    encoded = [
        create_task(encode_partition, part, options.terms, shared_vocabulary, ids, (options.seed, 0, index))
        for index, (part, ids) in enumerate(zip(scanned, group_ids, strict=True))
    ]
    # Terms are hashes so far. Each is decoded from the first story that has it.
    claims, names, claim = [], [], None
    for parts, partitions in zip(
        plan.group_by_bundle(encoded), plan.group_by_bundle(plan.partitions), strict=True
    ):
        # Deduplicating within the bundle first shortens the serial chain across bundles.
        occurrences = create_task(_deduplicate_bundle, parts, shared_vocabulary)
        claims.append(claim := create_task(_claim_terms, occurrences, claim, shared_vocabulary))
        names.append(
            create_task(
                _decode_terms, partitions, options.terms, shared_vocabulary, claim, position=IDLE_POSITION
            )
        )
    return Corpus(
        dataset,
        select_languages(part.language_counts for part in stats),
        vocabulary,
        np.minimum(frequencies.counts * sampling_interval, dataset.story_count),
        plan.build_shards([part[0] for part in encoded], stats, group_ids, dataset.groups.sizes),
        create_task(_sort_names, names),
        [shared_vocabulary, *claims],
        {
            "held_out": sum(part.held_out_count for part in stats),
            "skipped": sum(part.skipped_count for part in stats),
        },
        [
            location
            for index in np.argsort(plan.source_indices)
            for location in stats[index].skipped_locations
        ],
    )


def _scan_partitions(
    plan: ShardPlan, sampling_interval: int, executor: GraphExecutor
) -> tuple[list[LazyValue], list[PartitionStats], DocumentFrequencies]:
    """Each partition's ScannedPartition and statistics, and the terms that reach `min_stories`."""
    options = plan.options
    assert options.min_stories
    scans = [
        create_task(
            scan_partition,
            part,
            options.terms,
            sampling_interval,
            (options.seed, 4, index),
            position=position,
        )
        for index, (part, position) in enumerate(zip(plan.partitions, plan.get_positions(), strict=True))
    ]
    summaries = [create_task(_summarize_bundle, bundle) for bundle in plan.group_by_bundle(scans)]
    # Each worker sums its own counts before any transfer. Integer sums do not depend on the order.
    reducer_count = min(len(summaries), max(executor.thread_count, len(scans) // _PARTITIONS_PER_REDUCER))
    range_count = min(reducer_count, _MAX_HASH_RANGES)
    sums = [
        create_task(
            DocumentFrequencies.split_ranges,
            reduce_pairwise(DocumentFrequencies.merge_with, parts),
            range_count,
        )
        for parts in split_evenly([summary[1] for summary in summaries], reducer_count)
    ]
    min_count = max(min(options.min_stories, _MIN_SAMPLED_COUNT), options.min_stories // sampling_interval)
    ranges = [
        create_task(
            _merge_range, [part[index] for part in sums], min_count, position=(index + 0.5) / range_count
        )
        for index in range(range_count)
    ]
    scanned, stats = [scan[0] for scan in scans], [summary[0] for summary in summaries]
    executor.persist_values("Counting words", [*scanned, *stats, *ranges])
    frequencies = DocumentFrequencies(*map(np.concatenate, zip(*executor.gather_values(ranges), strict=True)))
    return scanned, [part for bundle in executor.gather_values(stats) for part in bundle], frequencies


def _summarize_bundle(
    scans: list[tuple[ScannedPartition, PartitionStats, DocumentFrequencies]],
) -> tuple[list[PartitionStats], DocumentFrequencies]:
    _, stats, frequencies = zip(*scans, strict=True)
    return list(stats), merge_frequencies(frequencies)


def _merge_range(parts: list[DocumentFrequencies], min_count: int) -> DocumentFrequencies:
    return merge_frequencies(parts).drop_rare(min_count)


def _limit_terms(
    frequencies: DocumentFrequencies, dataset: Dataset, options: TrainOptions
) -> DocumentFrequencies:
    if not len(frequencies.hashes):
        raise NewscatError(
            f"No word occurs in {options.min_stories} or more stories: there is nothing to learn."
        )
    # The other selection criteria need more than `max_terms` candidates.
    max_terms = max(options.max_terms, 0 if options.select == "frequency" else TrainOptions.max_terms)
    capacity = get_max_terms(max(len(head.columns) for head in dataset.heads))
    return frequencies.keep_most_frequent(int(min(max_terms, capacity)))


class _TermClaim(NamedTuple):
    occurrences: list[tuple[Array, Array]]
    """For each partition of a bundle: the ids and rows of the terms that no earlier partition has."""
    claimed_bits: Array
    """A bit per term: whether this bundle or an earlier one has it."""


def _deduplicate_bundle(parts: list[EncodedPartition], vocabulary: Vocabulary) -> list[tuple[Array, Array]]:
    return _claim_terms([part.first_occurrences for part in parts], None, vocabulary).occurrences


def _claim_terms(
    occurrences: list[tuple[Array, Array]], previous: _TermClaim | None, vocabulary: Vocabulary
) -> _TermClaim:
    claimed = np.unpackbits(previous.claimed_bits) if previous else np.zeros(len(vocabulary), np.uint8)
    unique = []
    for ids, rows in occurrences:
        indices = np.flatnonzero(claimed[ids] == 0)
        claimed[ids[indices]] = 1
        unique.append((ids[indices], rows[indices]))
    return _TermClaim(unique, np.packbits(claimed))


def _decode_terms(
    partitions: list[Partition], settings: TermSettings, vocabulary: Vocabulary, claim: _TermClaim
) -> list[tuple[Array, pa.StringArray]]:
    """Term ids and their names. Reading a partition again is cheaper than keeping it in memory."""
    return [
        (ids, decode_terms(reread_stories(partition, rows), settings, vocabulary.hashes[ids], rows))
        for partition, (ids, rows) in zip(partitions, claim.occurrences, strict=True)
        if len(ids)
    ]


def _sort_names(bundles: list[list[tuple[Array, pa.StringArray]]]) -> pa.StringArray:
    id_parts, names = zip(*(part for bundle in bundles for part in bundle), strict=True)
    ids = np.concatenate(id_parts)
    indices = np.empty(len(ids), np.int64)
    indices[ids] = np.arange(len(ids))
    return pa.concat_arrays(names).take(indices)
