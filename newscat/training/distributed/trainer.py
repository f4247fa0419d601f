"""Training on shards, as Dask graphs. Sums have a fixed order, so any workers give the same model."""

import math
from dataclasses import asdict, dataclass, replace
from itertools import accumulate, batched, chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse

from newscat.model.calibration import ScoredBatch
from newscat.model.lexicon import Lexicon
from newscat.model.model import Model
from newscat.model.vocabulary import scale_rows
from newscat.model.weights import UNTRAINED_BIAS, CsrTable, Weights, round_to_bfloat16
from newscat.parallel.executor import GraphExecutor
from newscat.parallel.task_graph import LazyValue, create_task, reduce_pairwise, share_value, split_evenly
from newscat.tables.stories import StorySource, warn_skipped
from newscat.taxonomy.tree import Tree
from newscat.training import cooccurrence, features, kernels
from newscat.training.calibration import SGD_FOLDS
from newscat.training.counting import ClassCounts, prune_table
from newscat.training.dataset import Dataset, to_stories
from newscat.training.distributed.corpus import Corpus, prepare_corpus
from newscat.training.distributed.scanning import Samples
from newscat.training.distributed.sharding import MAX_SHARD_STORIES, concatenate_samples
from newscat.training.heads import Head, Holdout, is_held_out
from newscat.training.model_updates import keep_terms
from newscat.training.options import LARGE_CORPUS, TrainOptions
from newscat.training.pipeline import FitResult
from newscat.training.solvers.closed_form import HeadWeights, compute_initial_weights
from newscat.training.solvers.sgd import SHARD_SOLVERS, Shard
from newscat.types import ProgressCallback
from newscat.utils.jit import Array, allocate_aligned

if TYPE_CHECKING:
    from distributed import Client

_MAX_COUNTED_TERMS = 100_000
_MIN_COUNT_SHARE = 0.03
_MAX_PIECE_SCORES = 5_000_000
"""The most stories times classes for which character n-grams are a default."""


def create_sharded_trainer(
    source: StorySource,
    tree: Tree | None,
    options: TrainOptions,
    client: Client | None,
    report: ProgressCallback,
) -> ShardedTrainer:
    """Scan `source` on the workers of `client`, or on local threads, and prepare its shards."""
    executor, mean_bytes = GraphExecutor(client, report), 0.0
    if source.row_count < LARGE_CORPUS:
        sample = to_stories(source.partitions[0].read(only=("title", "text")))
        mean_bytes = sample.size / max(1, len(sample))
    resolved = options.with_size_defaults(source.row_count, mean_bytes)
    corpus = prepare_corpus(source, tree, resolved, executor)
    # The time grows with stories × classes × terms per story, and most terms are character n-grams.
    is_slow = max(head.story_count * len(head.columns) for head in corpus.dataset.heads) > _MAX_PIECE_SCORES
    if is_slow and (words_only := options.with_size_defaults(source.row_count, math.inf)) != resolved:
        resolved, corpus = words_only, prepare_corpus(source, tree, words_only, executor)
    warn_skipped(corpus.excluded_counts["skipped"], corpus.skipped_locations)
    return ShardedTrainer(_adapt_heads(corpus, executor), resolved, executor)


def _adapt_heads(corpus: Corpus, executor: GraphExecutor) -> Corpus:
    """Apply `cooccurrence.adapt_head` to the heads that need it, which takes a pass over the shards."""
    heads, term_count, tasks = dict(enumerate(corpus.dataset.heads)), len(corpus.vocabulary), {}
    for index, head in heads.items():
        if cooccurrence.needs_pairs(head, term_count):
            shared_head = share_value(head)
            parts = [
                create_task(_count_shard_pairs, shard, shared_head, term_count) for shard in corpus.shards
            ]
            pairs = reduce_pairwise(cooccurrence.merge_pairs, parts)
            tasks[index] = create_task(cooccurrence.adapt_head, shared_head, pairs)
    if tasks:
        step = "Shuffling and counting"
        executor.persist_values(step, [*corpus.shards, *corpus.name_dependencies])
        heads.update(zip(tasks, executor.compute_values(step, list(tasks.values())), strict=True))
    return replace(corpus, dataset=replace(corpus.dataset, heads=list(heads.values())))


def _count_shard_pairs(shard: Samples, head: Head, term_count: int) -> sparse.csr_array:
    return cooccurrence.count_pairs(shard.rows, shard.metadata["group"], head, term_count)


class _FittedHead(NamedTuple):
    weights: Weights
    """Extends to the head's last column; only the head's own columns are set."""
    counts: CsrTable
    totals: Array


@dataclass(frozen=True, eq=False)
class ShardedTrainer:
    """Fits each head on each shard, from initial weights that the class counts give, and averages."""

    corpus: Corpus
    options: TrainOptions
    executor: GraphExecutor
    fold_budget = SGD_FOLDS

    @property
    def dataset(self) -> Dataset:
        return self.corpus.dataset

    def fit_weights(self, holdouts: list[Holdout], term_hashes: Array | None) -> FitResult:
        """See `pipeline.Trainer`. Releases the shards unless `max_size` may need another call."""
        corpus, dataset, options = self.corpus, self.dataset, self.options
        term_mask = None if term_hashes is None else np.isin(corpus.vocabulary.hashes, term_hashes)
        if term_mask is not None and options.method == "maxent" and options.rate and options.epochs != 1:
            # Fewer terms share each update, so the same learning rate would overfit.
            options = replace(options, rate=options.rate / 2)
        heads = [share_value(head) for head in dataset.heads]
        folds = [_FoldGraph(corpus, heads, options, holdout) for holdout in holdouts]
        # Each shard is counted while it is still in memory, and is read only once more after that.
        scaling = [fold.build_scaling(term_mask) for fold in folds]
        persisted = chain(corpus.shards, corpus.name_dependencies, heads, *scaling)
        self.executor.persist_values("Shuffling and counting", list(persisted))
        graphs = [fold.build_fit(*scaling.pop(0), is_final=fold is folds[-1]) for fold in folds]
        if term_mask is not None or not options.max_size:
            # Each shard is then freed after its last use instead of being spilled.
            corpus.shards.clear()
        names, *results = self.executor.compute_values(
            "Fitting weights", [corpus.term_names, *chain(*graphs)]
        )

        validation, validation_groups = [], []
        for scales, (rows, metadata), *fitted in batched(results, len(graphs[0]), strict=True):
            weights, totals = _merge_heads(dataset, fitted)
            inputs, known_counts = scale_rows(rows, scales)
            scores = weights.compute_scores(inputs)
            validation.append(
                ScoredBatch(scores, known_counts, metadata["term_count"], metadata["word_count"])
            )
            validation_groups.append(metadata["group"])
        counts = CsrTable.stack_columns([head.counts for head in fitted])
        recorded = {name: value for name, value in asdict(options).items() if not name.startswith("term")}
        assert options.terms
        model = Model(
            dataset.tree,
            options.terms,
            corpus.vocabulary,
            scales,
            weights,
            Lexicon(names, corpus.document_frequencies, counts, totals),
            dataset.multilabel,
            languages=corpus.languages,
            about={
                "stories": dataset.story_count,
                **corpus.excluded_counts,
                "stray_labels": dataset.stray_labels,
                "options": recorded,
            },
        )
        if term_mask is not None or options.select != "frequency":
            model = keep_terms(model, np.flatnonzero(model.scales))
        return FitResult(model, validation, validation_groups)


def _merge_heads(dataset: Dataset, fitted: list[_FittedHead]) -> tuple[Weights, Array]:
    """The model's weights, and its total counts [category]."""
    size = dataset.layout.size
    steps, totals = np.ones(size, np.float32), np.zeros(size, np.float32)
    biases = np.full(size, UNTRAINED_BIAS, np.float32)
    for head, (weights, _, head_totals) in zip(dataset.heads, fitted, strict=True):
        columns = head.columns
        steps[columns], biases[columns], totals[columns] = (
            weights.steps[columns],
            weights.biases[columns],
            head_totals,
        )
    return Weights(CsrTable.stack_columns([head.weights.levels for head in fitted]), steps, biases), totals


@dataclass(frozen=True, eq=False)
class _FoldGraph:
    """Builds the tasks that fit all stories outside `holdout`."""

    corpus: Corpus
    heads: list[LazyValue]
    options: TrainOptions
    holdout: Holdout

    def build_scaling(self, term_mask: Array | None) -> tuple[LazyValue, LazyValue]:
        """The top head's ClassCounts, and the term scales."""
        corpus, options = self.corpus, self.options
        top_counts = self._build_counts(corpus.shards, self.heads[0])
        selected: Array | LazyValue | bool = True if term_mask is None else term_mask
        if term_mask is None and options.select != "frequency" and options.max_terms < len(corpus.vocabulary):
            counts = [top_counts, *map(self._build_counts, self._split_shards()[1], self.heads[1:])]
            scores = [
                create_task(features.score_terms, *pair, options.select)
                for pair in zip(counts, self.heads, strict=True)
            ]
            selected = create_task(features.select_terms, scores, options.max_terms)
        arguments = corpus.document_frequencies, corpus.dataset.story_count, options, top_counts, selected
        return top_counts, create_task(features.compute_term_scales, *arguments)

    def build_fit(self, top_counts: LazyValue, scales: LazyValue, *, is_final: bool) -> list[LazyValue]:
        """The scales, the held-out Samples, and a _FittedHead per head. Only the final fit stores counts."""
        options, frequencies = self.options, self.corpus.document_frequencies
        min_frequency = 0 if is_final else math.inf
        if is_final and len(frequencies) > _MAX_COUNTED_TERMS:
            min_frequency = np.partition(frequencies, -_MAX_COUNTED_TERMS)[-_MAX_COUNTED_TERMS]
        is_counted, (held_out, branch_shards) = (
            share_value(frequencies >= min_frequency),
            self._split_shards(),
        )
        results = [scales, held_out]
        for index, (head, shards) in enumerate(
            zip(self.heads, [self.corpus.shards, *branch_shards], strict=True)
        ):
            counts = self._build_counts(shards, head) if index else top_counts
            weights, divisor = create_task(compute_initial_weights, counts, head, options), 1
            if options.method in SHARD_SOLVERS:
                divisor, needed_counts = len(shards), counts if options.blend or options.leave_out else None
                common = weights, scales, needed_counts, head, options, self.holdout, divisor
                fits = [
                    create_task(_fit_shard, shard, *common, (options.seed, 2, index, number))
                    for number, shard in enumerate(shards)
                ]
                weights = reduce_pairwise(HeadWeights.add_weights, fits)
            results.append(
                create_task(_finalize_head, weights, divisor, counts, scales, is_counted, head, options)
            )
        return results

    def _build_counts(self, shards: list[LazyValue], head: LazyValue) -> LazyValue:
        term_count = len(self.corpus.vocabulary)
        tables = [create_task(_count_shard, shard, head, term_count, self.holdout) for shard in shards]
        return create_task(ClassCounts.from_table, reduce_pairwise(np.add, tables), head)

    def _split_shards(self) -> tuple[LazyValue, list[list[LazyValue]]]:
        """The held-out Samples, and each subcategory head's shards, positioned to balance the workers."""
        splits = [
            create_task(_split_shard, shard, self.heads[1:], self.holdout) for shard in self.corpus.shards
        ]
        sizes = [head.story_count for head in self.corpus.dataset.heads[1:]]
        branch_shards = []
        for index, (size, end) in enumerate(zip(sizes, accumulate(sizes), strict=True), 1):
            count, offset = min(-(-size // MAX_SHARD_STORIES), len(splits)), (end - size / 2) / sum(sizes)
            chunks = enumerate(split_evenly([parts[index] for parts in splits], count))
            branch_shards.append(
                [
                    create_task(concatenate_samples, chunk, position=(number + offset) / count)
                    for number, chunk in chunks
                ]
            )
        return create_task(concatenate_samples, [parts[0] for parts in splits]), branch_shards


def _split_shard(shard: Samples, heads: list[Head], holdout: Holdout) -> list[Samples]:
    """The held-out samples, then each head's. One task does all, since the shard may have been spilled."""
    groups = shard.metadata["group"]
    masks = [is_held_out(shard.metadata["draw"], holdout), *(head.group_weights[groups] for head in heads)]
    return [shard.take_rows(np.flatnonzero(mask)) for mask in masks]


def _count_shard(shard: Samples, head: Head, term_count: int, holdout: Holdout) -> Array:
    counts = allocate_aligned(*head.get_table_shape(term_count))
    targets = head.get_targets(shard.metadata["group"], shard.metadata["draw"], holdout)
    kernels.count_by_class(*shard.rows[:2], tuple(targets), counts, head.pattern)
    return counts


def _fit_shard(
    samples: Samples,
    initial: HeadWeights,
    scales: Array,
    counts: ClassCounts | None,
    head: Head,
    options: TrainOptions,
    holdout: Holdout,
    shard_count: int,
    seed: tuple[int, ...],
) -> HeadWeights:
    targets = head.get_targets(samples.metadata["group"], samples.metadata["draw"], holdout)
    shard = Shard(scale_rows(samples.rows, scales)[0], targets, seed, shard_count, counts)
    weights = SHARD_SOLVERS[options.method](initial, shard, head, options)
    if counts and options.blend and not head.multilabel:
        counts.add_log_likelihoods(options.blend, weights.table)
    return weights


def _finalize_head(
    total: HeadWeights,
    divisor: int,
    counts: ClassCounts,
    scales: Array,
    is_counted: Array,
    head: Head,
    options: TrainOptions,
) -> _FittedHead:
    """Average, prune and quantize the `total` of `divisor` shards' weights."""
    assert options.prune is not None
    with np.errstate(divide="ignore", invalid="ignore"):
        # Dropping a weight costs about (weight × scale)² for each story that has the term.
        thresholds = options.prune * divisor / (scales * np.sqrt(counts.by_term))
    table = prune_table(
        total.table, head, np.nan_to_num(thresholds, nan=np.inf, posinf=np.inf), not head.multilabel
    )
    biases = np.zeros(head.columns[-1] + 1, np.float32)
    biases[head.columns] = total.biases / divisor
    weights = Weights.from_float(replace(table, values=table.values / np.float32(divisor)), biases)

    min_counts = counts.by_term * (_MIN_COUNT_SHARE / len(head.columns))
    table = prune_table(
        counts.table, head, np.where(is_counted & (counts.by_term > 0), min_counts, np.inf), False
    )
    return _FittedHead(weights, replace(table, values=round_to_bfloat16(table.values)), counts.by_class)
