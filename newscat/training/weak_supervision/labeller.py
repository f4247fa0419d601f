"""Pseudo-labelling for a whole tree: the top categories first, then each one's subcategories."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from newscat.taxonomy.tree import Tree
from newscat.text.phrases import hash_phrases
from newscat.text.tokenizer import split_words
from newscat.training.weak_supervision.matching import Keyword, KeywordMatches, list_keywords, list_vetoes
from newscat.training.weak_supervision.self_training import (
    PseudoLabels,
    assign_classes,
    compute_base_lifts,
    expand_positives,
    find_outlier_keywords,
)
from newscat.training.weak_supervision.sibling_groups import SiblingGroup
from newscat.training.weak_supervision.unlabelled_dataset import NO_CLASS, UnlabelledDataset
from newscat.types import CategoryPath
from newscat.utils.jit import Array


def select_under(keywords: Sequence[Keyword], path: CategoryPath) -> Array:
    """Return the mask of the `keywords` that belong to `path` or its subcategories."""
    return np.array([keyword.path[: len(path)] == path for keyword in keywords], bool)


def find_sole_keywords(table: csr_array) -> Array:
    """The column of each row's only entry, or NO_CLASS."""
    sole, has_one = np.full(table.shape[0], NO_CLASS), np.diff(table.indptr) == 1
    sole[has_one] = table.indices[table.indptr[:-1][has_one]]
    return sole


@dataclass(frozen=True, eq=False)
class Labeller:
    tree: Tree
    dataset: UnlabelledDataset
    matches: KeywordMatches

    @cached_property
    def keywords(self) -> list[Keyword]:
        return list_keywords(self.tree)

    @property
    def has_base(self) -> bool:
        return bool(self.matches.base_probabilities.shape[1])

    def count_hits(self, used: Array) -> Array:
        """Return the number of the keywords in the mask `used` that each story has."""
        counts: Array = self.matches.keywords @ used.astype(np.int32)
        return counts

    def select_keywords(self, sibling_groups: Sequence[SiblingGroup]) -> Array:
        """Return the mask of the keywords to use: all but the outliers of their category.

        In an exhaustive group the other classes reclaim an outlier's stories, so no keyword is dropped there.
        """
        trusted = np.ones(len(self.keywords), bool)
        if self.has_base:  # The base filters individual seeds instead.
            return trusted
        one_vs_rest = {path for group in sibling_groups if not group.exhaustive for path in group.classes}
        for path, node in self.tree.nodes.items():
            if node.keywords and not node.children and {path, path[:1]} & one_vs_rest:
                mask = select_under(self.keywords, path)
                sole = find_sole_keywords(self.matches.keywords[:, np.flatnonzero(mask)])
                trusted[mask] = ~find_outlier_keywords(
                    self.dataset, sole, int(mask.sum()), self._get_keyword_words(mask)
                )
        return trusted

    def label_stories(self, sibling_groups: Sequence[SiblingGroup], used: Array) -> PseudoLabels:
        """Label each story with an index into `tree.paths`, by the keywords in the mask `used`.

        A parent's group must precede its children's in `sibling_groups`.
        """
        columns = {path: column for column, path in enumerate(self.tree.paths)}
        labels = PseudoLabels(np.full(len(self.dataset), NO_CLASS), np.zeros(len(self.dataset), bool))
        for group in sibling_groups:
            scope = (
                labels.classes == columns[group.parent] if group.parent else np.ones(len(self.dataset), bool)
            )
            if not scope.any():
                continue
            classes, confident = self._label_group(group, scope, used)
            stories = np.flatnonzero(scope)
            class_columns = np.array(
                [*(columns[path] for path in group.classes), columns.get(group.rest, NO_CLASS)]
            )
            if group.parent:
                # A story with an uncertain subcategory keeps its top label.
                is_clear = confident & (class_columns[classes] != NO_CLASS)
                labels.classes[stories[is_clear]] = class_columns[classes[is_clear]]
            else:
                labels.classes[stories], labels.confident[stories] = class_columns[classes], confident
        return labels

    def _label_group(self, group: SiblingGroup, scope: Array, used: Array) -> PseudoLabels:
        dataset, keyword_masks = (
            self.dataset.filter_stories(scope),
            [used & select_under(self.keywords, path) for path in group.classes],
        )
        masked_words = self._get_keyword_words(np.any(keyword_masks, axis=0))
        seeds, max_hits = np.full(len(dataset), NO_CLASS), np.zeros(len(dataset), np.int32)
        is_positive, confident = np.full(len(dataset), group.exhaustive), np.ones(len(dataset), bool)
        for number, (path, mask) in enumerate(zip(group.classes, keyword_masks, strict=True)):
            hits, lifts = self.count_hits(mask)[scope], None
            if self.has_base and hits.any():
                rows, matches = np.flatnonzero(scope), self.matches.keywords[:, np.flatnonzero(mask)]
                lifts, true_seeds = compute_base_lifts(self.matches.base_probabilities[rows], matches[rows])
                hits *= true_seeds
            if not group.exhaustive and hits.any():
                expanded = expand_positives(dataset, hits > 0, self._get_keyword_words(mask), lifts)
                is_positive |= expanded.classes & ~self._find_vetoed(path)[scope]
                confident &= expanded.confident
            seeds[hits == max_hits] = NO_CLASS
            seeds[hits > max_hits] = number
            max_hits = np.maximum(max_hits, hits)

        classes = np.where(is_positive, 0, NO_CLASS)
        if len(group.classes) > 1 and is_positive.any():
            assigned = assign_classes(
                dataset.filter_stories(is_positive), seeds[is_positive], len(group.classes), masked_words
            )
            classes[is_positive] = assigned.classes
            confident[is_positive] &= assigned.confident
        for number, path in enumerate(group.classes):
            vetoed = (classes == number) & self._find_vetoed(path)[scope]
            classes[vetoed], confident[vetoed] = NO_CLASS, False
        return PseudoLabels(classes, confident)

    def _find_vetoed(self, path: CategoryPath) -> Array:
        mask = [veto.path == path[: len(veto.path)] for veto in list_vetoes(self.tree)]
        vetoed: Array = self.matches.vetoes @ np.array(mask, bool)
        return vetoed

    def _get_keyword_words(self, used: Array) -> Array:
        """The vocabulary ids of the words in the keywords `used`."""
        chosen = [self.keywords[index] for index in np.flatnonzero(used)]
        phrases = {phrase for path, keyword in chosen for phrase in (keyword, *self.tree.nodes[path].must)}
        singles = list({word for phrase in phrases for word in split_words(phrase)})
        ids = self.dataset.vocabulary.get_ids(hash_phrases(singles).terms)
        known: Array = ids[ids >= 0]
        return known
