"""The labels of a training set, and small training sets read into memory."""

import math
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from newscat.exceptions import NewscatError
from newscat.model.identifier import get_language_codes, identify_languages
from newscat.model.weights import CsrTable, Layout
from newscat.tables.labels import include_top_categories, parse_labels
from newscat.tables.stories import (
    MAX_REPORTED_SKIPS,
    StorySource,
    distinct_rows,
    has_text,
    is_example,
    warn_skipped,
)
from newscat.taxonomy.tree import Tree
from newscat.text.stories import Stories
from newscat.training.calibration import LBFGS_FOLDS
from newscat.training.heads import NO_HOLDOUT, Head, StoryGroups, plan_heads
from newscat.training.options import TrainOptions
from newscat.types import path_text
from newscat.utils.jit import Array

type _Location = str | os.PathLike[str]
type StoryInput = _Location | Sequence[_Location] | Mapping[str, Sequence[object]] | pa.Table | StorySource
type GroupKey = tuple[str | None, str | None, str | None, *tuple[float, ...]]
"""The category, subcategory and publisher; then the sample weight, if the source has any."""
_GROUP_COLUMNS = ("category", "subcategory", "publisher", "weight")
MAX_STORIES_IN_MEMORY = 200_000
MAX_UNLABELLED_STORIES = 100_000
_MAX_STRAY_SUPPORT = 0.1
_MAX_LABEL_CELLS = 50_000_000
_LANGUAGE_SAMPLE_SIZE = 300
_MIN_LANGUAGE_SHARE = 0.02


@dataclass(frozen=True, eq=False)
class Dataset:
    """A training set's categories, label counts and sample weights, without its texts."""

    tree: Tree
    layout: Layout
    groups: StoryGroups
    multilabel: bool
    heads: list[Head]

    @property
    def story_count(self) -> int:
        return int(self.groups.sizes.sum())

    @property
    def stray_labels(self) -> list[str]:
        """The labels that `adapt_head` discounted so much that they are hardly ever predicted."""
        columns = [head.columns[head.class_support < _MAX_STRAY_SUPPORT] for head in self.heads]
        return [path_text(self.tree.paths[column]) for part in columns for column in part]

    def get_label_matrix(self, groups: Array) -> Array:
        """Return [story, category] for stories in `groups`: 1 for each label and for its top category."""
        return self.groups.label_columns.to_dense(self.groups.labels[groups], self.layout.size)

    def check_label_count(self) -> None:
        """Raise NewscatError unless there are two distinct labels, as training without a base requires."""
        if (count := len(self.groups.label_columns.row_sizes)) < 2:
            raise NewscatError(f"Training needs stories of at least two categories, and these have {count}.")


def build_dataset(
    group_sizes: Mapping[GroupKey, int], tree: Tree | None, options: TrainOptions, *, flat: bool, extend: bool
) -> Dataset:
    """Parse the labels in `group_sizes`, whose order numbers the groups.

    With `flat`, "/" does not separate levels. A label missing from `tree` is added if `extend`, and
    otherwise raises NewscatError.
    """
    cell_sizes: Counter[tuple[str | None, str | None]] = Counter()
    for key, size in group_sizes.items():
        cell_sizes[key[:2]] += size
    if not cell_sizes:
        raise NewscatError("No row has both a text and a category to learn from.")
    tree, cell_labels = parse_labels(cell_sizes, tree, flat=flat, extend=extend)
    layout = Layout(tree)
    label_ids = {label: index for index, label in enumerate(sorted(set(cell_labels.values())))}
    rows = [sorted(layout.columns[path] for path in include_top_categories(label)) for label in label_ids]
    columns = np.concatenate(rows)
    publisher_ids = {name: index for index, name in enumerate(dict.fromkeys(key[2] for key in group_sizes))}
    groups = StoryGroups(
        np.array([label_ids[cell_labels[key[:2]]] for key in group_sizes], np.int32),
        np.array([publisher_ids[key[2]] for key in group_sizes]),
        np.array(list(group_sizes.values())),
        CsrTable.from_sizes(np.array(list(map(len, rows))), columns, np.ones(len(columns), np.float32)),
        np.array([math.prod(key[3:]) for key in group_sizes]),
    )
    multilabel_count = sum(size for cell, size in cell_sizes.items() if len(cell_labels[cell]) > 1)
    multilabel = options.is_multilabel(multilabel_count, cell_sizes.total())
    return Dataset(tree, layout, groups, multilabel, plan_heads(groups, layout, multilabel, options))


@dataclass(frozen=True, eq=False)
class LabelledStories:
    """A training set in memory, for the L-BFGS solver."""

    stories: Stories
    story_groups: Array
    """[story]: indices into `group_sizes`."""
    group_sizes: dict[GroupKey, int]
    flat: bool
    excluded_counts: dict[str, int]
    """The numbers of `held_out` and `skipped` rows."""

    def to_dataset(self, tree: Tree | None, options: TrainOptions, *, extend: bool) -> InMemoryDataset:
        """Parse the labels as `build_dataset` does. Raises NewscatError if the label matrix is too large."""
        dataset = build_dataset(self.group_sizes, tree, options, flat=self.flat, extend=extend)
        if len(self.stories) * dataset.layout.size > _MAX_LABEL_CELLS:
            raise NewscatError(
                f"{len(self.stories):,} rows in {dataset.layout.size:,} categories are too many for "
                '`base`, `unlabelled` or `method="embed"`.'
            )
        return InMemoryDataset(**vars(dataset), samples=self, seed=options.seed)


@dataclass(frozen=True, eq=False)
class InMemoryDataset(Dataset):
    samples: LabelledStories
    seed: int

    @cached_property
    def label_matrix(self) -> Array:
        return self.get_label_matrix(self.samples.story_groups)

    @cached_property
    def holdout_draws(self) -> Array:
        """[story]: draws from [0, 1), stratified so that no fold takes all of a small category."""
        random, labels, fold_count = (
            np.random.default_rng(self.seed),
            self.label_matrix,
            LBFGS_FOLDS.fold_count,
        )
        shuffled = random.permutation(len(labels))
        order = shuffled[np.argsort(labels[shuffled] @ np.arange(labels.shape[1]), kind="stable")]
        draws: Array = (np.argsort(order) % fold_count + random.random(len(order))) / fold_count
        return draws

    @cached_property
    def sample_weights(self) -> Array:
        """[story, level of the layout]"""
        groups, draws = self.samples.story_groups, self.holdout_draws
        weights = np.zeros((len(groups), len(self.layout.levels)), np.float32)
        for head in self.heads:
            weights[:, head.level] = head.get_targets(groups, draws, NO_HOLDOUT).weights
        return weights


def to_stories(table: pa.Table) -> Stories:
    """Return the `text` and `title` columns of `table`."""
    return Stories.from_texts(table["text"], table["title"])


def find_groups(table: pa.Table) -> tuple[list[GroupKey], Array]:
    """Return the distinct groups of the rows of `table`, and each row's index into them."""
    return distinct_rows(table, [name for name in _GROUP_COLUMNS if name in table.column_names])


def split_rows(table: pa.Table) -> tuple[Array, Array]:
    """Return the indices of the usable training rows, and of those without text or label."""
    is_usable, is_training = is_example(table), ~table["held_out"].to_numpy()
    return np.flatnonzero(is_usable & is_training), np.flatnonzero(~is_usable & is_training)


def read_labelled(source: StorySource) -> LabelledStories:
    """Read the training rows of `source`. Raises NewscatError above MAX_STORIES_IN_MEMORY rows."""
    if source.row_count > MAX_STORIES_IN_MEMORY:
        raise NewscatError(
            f"{source.row_count:,} labelled rows are more than the limit of {MAX_STORIES_IN_MEMORY:,} for "
            '`base`, `unlabelled` and `method="embed"`. That many are enough to train without them.'
        )
    table = source.read()
    rows, skipped = split_rows(table)
    locations = table.select(["file", "row"]).take(skipped[:MAX_REPORTED_SKIPS]).to_pylist()
    warn_skipped(len(skipped), [f"{location['file']}, row {location['row']}" for location in locations])
    excluded_counts = {"held_out": len(table) - len(rows) - len(skipped), "skipped": len(skipped)}
    table = table.take(rows)
    keys, groups = find_groups(table)
    sizes = dict(zip(keys, np.bincount(groups).tolist(), strict=True))
    return LabelledStories(to_stories(table), groups, sizes, source.columns.flat, excluded_counts)


def read_unlabelled(source: StorySource | None, max_count: int, seed: int) -> Stories:
    """Return a shuffled uniform sample of at most `max_count` stories of `source`, ignoring any labels."""
    if source is None or not source.partitions:
        return Stories.from_texts([])
    random, parts = np.random.default_rng(seed), []
    for partition in source.partitions:
        table = partition.read(only=("title", "text")).select(["title", "text"])
        count = -(-len(table) * max_count // max(source.row_count, 1))
        parts.append(table.take(np.sort(random.permutation(len(table))[:count])))
    table = pa.concat_tables(parts)
    return to_stories(table)[random.permutation(np.flatnonzero(has_text(table)))[:max_count]]


def count_languages(stories: Stories) -> dict[str, float]:
    """Estimate from a sample how many of `stories` are in each language."""
    sample = np.random.default_rng(0).permutation(len(stories))[:_LANGUAGE_SAMPLE_SIZE]
    counts = Counter(get_language_codes(identify_languages(stories[sample]).languages))
    return {language: count * len(stories) / len(sample) for language, count in counts.items() if language}


def select_languages(estimates: Iterable[dict[str, float]]) -> tuple[str, ...]:
    """Return the languages with at least 2% of the stories in the sum of `estimates`."""
    counts: Counter[str] = Counter()
    for estimate in estimates:
        counts.update(estimate)
    return tuple(sorted(code for code in counts if counts[code] >= _MIN_LANGUAGE_SHARE * counts.total()))
