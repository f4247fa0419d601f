"""Classifier heads and sample weights.

A model has one head for the top categories, and one for each top category's subcategories.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from newscat.model.weights import CsrTable, Layout
from newscat.training.options import TrainOptions
from newscat.utils.jit import Array, round_up_to_lanes

type Holdout = tuple[float, float]
"""A half-open interval. Each story has a seeded draw from [0, 1), and is held out if that is inside."""
NO_HOLDOUT: Holdout = (0.0, 0.0)
MAX_SAMPLE_WEIGHT = 10.0
_SUBCATEGORY_BALANCE = 0.5
_MAX_RARE_STORIES, _MAX_RARE_RATIO = 20, 0.25
"""A class is rare below both: this many stories, and this share of the size of a typical story's class."""


def is_held_out(draws: Array, holdout: Holdout) -> Array:
    """Return the mask of the `draws` [story] that are inside `holdout`."""
    return (holdout[0] <= draws) & (draws < holdout[1])


@dataclass(frozen=True, eq=False)
class StoryGroups:
    """Stories grouped by label and publisher, which determine their weight. Arrays are by group."""

    labels: Array
    publishers: Array
    sizes: Array
    label_columns: CsrTable
    """[label, category]: 1 for the label's paths and their top categories. No row is empty."""
    weights: Array
    """The caller's sample weights, 1 by default. They apply after balancing."""


class Pattern(NamedTuple):
    """A sparse table: term t has an entry for each of `classes[starts[t]:starts[t + 1]]`, sorted."""

    starts: Array
    classes: Array


type OptionalPattern = Pattern | None


class Targets(NamedTuple):
    """Story i has weight `weights[i]` and the head's classes `classes[class_starts[labels[i]]:...]`."""

    labels: Array
    weights: Array
    class_starts: Array
    classes: Array


@dataclass(frozen=True, eq=False)
class Head:
    level: int
    """The index into `Layout.levels`; 0 for the top categories."""
    columns: Array
    """By class: its column in the model. Categories without samples are no class."""
    multilabel: bool
    resample: bool
    label_classes: CsrTable
    group_labels: Array
    group_weights: Array
    """0 for a group with no label in this head."""
    story_count: int
    class_sizes: Array
    class_weights: Array
    """By class: the sum of its stories' weights."""
    class_support: Array
    """By class, from 0 to 1: how far it is treated as a real category rather than a stray label."""
    pattern: Pattern | None = None
    """If set, the head's tables are [entry, 1]; otherwise they are [term, padded_width]."""

    @property
    def padded_width(self) -> int:
        return round_up_to_lanes(len(self.columns))

    @property
    def median_class_size(self) -> float:
        """The median of `class_sizes`, in which a stray label hardly counts."""
        return float(np.quantile(self.class_sizes, 0.5, weights=self.class_support, method="inverted_cdf"))

    def get_table_shape(self, term_count: int) -> tuple[int, int]:
        return (len(self.pattern.classes), 1) if self.pattern else (term_count, self.padded_width)

    def broadcast_terms(self, values: Array) -> Array:
        """Return `values` [term] in a shape that broadcasts against the head's tables."""
        return (np.repeat(values, np.diff(self.pattern.starts)) if self.pattern else values)[:, None]

    def broadcast_classes(self, values: Array) -> Array:
        """Return `values` [class] in a shape that broadcasts against the head's tables."""
        if self.pattern:
            return values[self.pattern.classes][:, None]
        return np.pad(values, (0, self.padded_width - len(values)))

    def sum_by_term(self, table: Array) -> Array:
        if not self.pattern:
            return np.asarray(np.einsum("tc->t", table))
        return np.diff(np.append(0, table.cumsum(dtype=np.float64))[self.pattern.starts]).astype(np.float32)

    def sum_by_class(self, table: Array) -> Array:
        if not self.pattern:
            return np.asarray(np.einsum("tc->c", table)[: len(self.columns)])
        return np.bincount(self.pattern.classes, table.ravel(), len(self.columns)).astype(np.float32)

    def get_targets(self, groups: Array, draws: Array, holdout: Holdout) -> Targets:
        """Return the targets of stories with these `groups` and `draws`. Those in `holdout` weigh 0."""
        weights = self.group_weights[groups] * ~is_held_out(draws, holdout)
        if self.resample:
            # Stochastic rounding; the draw's low bits are an independent draw.
            weights = np.floor(weights + draws * 1024 % 1)
        classes = self.label_classes
        return Targets(self.group_labels[groups], weights, classes.starts, classes.columns)


def plan_heads(groups: StoryGroups, layout: Layout, multilabel: bool, options: TrainOptions) -> list[Head]:
    """Return a head for each of `layout.levels` that has labelled stories, the top head first."""
    table, entry_labels, heads = groups.label_columns, groups.label_columns.entry_rows, []
    for level, span in enumerate(layout.levels):
        inside = (table.columns >= span.start) & (table.columns < span.stop)
        if not inside.any():
            continue
        columns, classes = np.unique(table.columns[inside], return_inverse=True)
        label_classes = CsrTable.from_entries(len(table.row_sizes), entry_labels[inside], classes, classes)
        members = np.flatnonzero(label_classes.row_sizes[groups.labels])
        targets, sizes = label_classes.take_rows(groups.labels[members]), groups.sizes[members]
        balance = 0 if multilabel else (options.balance or 0) * (_SUBCATEGORY_BALANCE if level else 1)
        weights = np.zeros(len(groups.sizes), np.float32)
        weights[members] = groups.weights[members] * compute_sample_weights(
            targets.columns[targets.starts[:-1]],
            groups.publishers[members],
            sizes,
            balance,
            options.publisher_balance or 0,
        )
        class_sizes, class_weights = (
            np.bincount(targets.columns, amounts[targets.entry_rows])
            for amounts in (sizes, sizes * weights[members])
        )
        head = Head(
            level=level,
            columns=columns,
            multilabel=multilabel,
            resample=options.resample,
            label_classes=label_classes,
            group_labels=groups.labels,
            group_weights=weights,
            story_count=int(sizes.sum()),
            class_sizes=class_sizes,
            class_weights=class_weights,
            class_support=np.ones(len(columns)) if multilabel else _compute_support(class_sizes),
        )
        heads.append(head)
    return heads


def compute_sample_weights(
    classes: Array, publishers: Array, sizes: Array, balance: float, publisher_balance: float
) -> Array:
    """Return the weight of one story of each group: 1 on average, before clipping at 10.

    `classes`, `publishers` and `sizes` are by group. `balance` and `publisher_balance` are the exponents of
    the inverse frequency of a class, and of a publisher within its class. A rare class, which may be a
    stray label, is weighted as if it had the size at which a class stops being rare.
    """
    class_sizes = _sum_by_key(classes, sizes)
    sources = classes.astype(np.int64) * (publishers.max() + 1) + publishers
    weights = _sum_by_key(sources, sizes) ** -publisher_balance
    # Restore each class's total, so that only `balance` changes the class prior.
    weights *= class_sizes / _sum_by_key(classes, sizes * weights)
    _, indices = np.unique(classes, return_inverse=True)
    weights *= (class_sizes / _compute_support(np.bincount(indices, sizes))[indices]) ** -balance
    clipped: Array = np.minimum(weights / np.average(weights, weights=sizes), MAX_SAMPLE_WEIGHT)
    return clipped


def _compute_support(class_sizes: Array) -> Array:
    """[class]: its size relative to that at which a class stops being rare, at most 1."""
    typical = np.quantile(class_sizes, 0.5, weights=class_sizes, method="inverted_cdf")
    support: Array = np.minimum(1, class_sizes / min(_MAX_RARE_STORIES, _MAX_RARE_RATIO * typical))
    # Beside a single frequent class, the rare ones are what the model is for.
    return support if np.count_nonzero(support == 1) > 1 else np.ones(len(support))


def _sum_by_key(keys: Array, amounts: Array) -> Array:
    """For each entry, the sum of the `amounts` that share its key."""
    _, indices = np.unique(keys, return_inverse=True)
    return np.bincount(indices, amounts)[indices]
