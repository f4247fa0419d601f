"""A tree's keyword rules: `keywords` (any), `must` (all) and `not` (none)."""

import numpy as np

from newscat.model.weights import CsrTable, Layout
from newscat.taxonomy.tree import Tree
from newscat.text.phrases import PhraseFinder
from newscat.text.stories import Stories
from newscat.text.tokenizer import TermSettings
from newscat.utils.jit import Array

_ANY, _MUST, _NOT = range(3)


class KeywordRules:
    def __init__(self, tree: Tree, settings: TermSettings | None = None) -> None:
        self._layout = Layout(tree)
        entries = [
            (phrase, column, role)
            for column, node in enumerate(tree.nodes.values())
            for role, phrases in enumerate((node.keywords, node.must, node.never))
            for phrase in phrases
        ]
        self.finder = PhraseFinder([phrase for phrase, _, _ in entries], settings)
        columns_and_roles = np.array([use[1:] for use in entries], np.int64).reshape(-1, 2)
        phrases, columns, roles = np.unique(np.column_stack([self.finder.ids, columns_and_roles]), axis=0).T
        self._entries = CsrTable.from_entries(self.finder.count, phrases, columns, roles)
        self._phrase_counts = np.zeros((3, self._layout.size, 1), np.int32)
        np.add.at(self._phrase_counts[:, :, 0], (roles, columns), 1)

    def count_matches(self, stories: Stories) -> Array:
        """[category, story]: the number of distinct keywords matched, or 0 where the rule is not met.

        A top category's count includes its subcategories', and its `must` and `not` bind them too.
        """
        layout, hits = self._layout, self.finder.find_matches(stories)
        rows, phrases = np.divmod(
            np.unique(hits.phrases + hits.rows * self.finder.count), self.finder.count or 1
        )
        entries = self._entries.take_rows(phrases)
        hit_counts = np.zeros((3, layout.size, len(stories)), np.int32)
        np.add.at(hit_counts, (entries.values, entries.columns, rows[entries.entry_rows]), np.int32(1))

        allowed = (hit_counts[_MUST] == self._phrase_counts[_MUST]) & (hit_counts[_NOT] == 0)
        allowed &= allowed[layout.top_index]
        has_any = (hit_counts[_ANY] > 0) | (self._phrase_counts[_ANY] == 0)
        counts: Array = (hit_counts[_ANY] + hit_counts[_MUST]) * (allowed & has_any)
        for top, branch in layout.branches.items():
            counts[top] += counts[branch].sum(axis=0)
        return counts

    def get_positive_phrases(self, columns: Array) -> Array:
        """Return the finder's ids of the `keywords` and `must` phrases of the categories `columns`."""
        entries = self._entries
        phrases: Array = entries.entry_rows[np.isin(entries.columns, columns) & (entries.values != _NOT)]
        return phrases
