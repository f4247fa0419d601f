"""Term statistics that scoring does not need: names, counts and related words."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from newscat.model.weights import CsrTable
from newscat.text.tokenizer import format_term, split_words
from newscat.utils.jit import Array

NEIGHBOUR_COUNT = 10
SIMILARITY_SCALE = 100


@dataclass(frozen=True, eq=False)
class Lexicon:
    names: pa.StringArray
    """By term id."""
    document_frequencies: Array
    """How many training stories had each term."""
    counts: CsrTable
    """Weighted story counts [term, category]. Large models keep them for frequent terms only."""
    totals: Array
    """Each category's weighted count of all terms."""

    def __post_init__(self) -> None:
        self.counts.check_shape(len(self.names), len(self.totals))
        if len(self.document_frequencies) != len(self.names):
            raise ValueError("the terms' names and document frequencies differ in length")
        if not all(((part >= 0) & (part < np.inf)).all() for part in (self.counts.values, self.totals)):
            raise ValueError("a count is negative or not finite")

    @classmethod
    def create_empty(cls, column_count: int) -> Lexicon:
        empty = np.zeros(0, np.uint32)
        counts = CsrTable.from_sizes(empty, empty, np.zeros(0, np.float32))
        return cls(pa.array([], pa.string()), empty, counts, np.zeros(column_count, np.float32))

    def take_terms(self, terms: Array) -> Lexicon:
        return Lexicon(
            self.names.take(terms),
            self.document_frequencies[terms],
            self.counts.take_rows(terms),
            self.totals,
        )


@dataclass(frozen=True, eq=False)
class RelatedWords:
    """Each common word's nearest neighbours by word vector."""

    names: tuple[str, ...]
    neighbours: Array
    """[word, rank]: indices into `names`."""
    similarities: Array
    """[word, rank]: cosine similarity times SIMILARITY_SCALE."""

    def __post_init__(self) -> None:
        has_shape = self.neighbours.shape == self.similarities.shape == (len(self.names), NEIGHBOUR_COUNT)
        if not has_shape or self.neighbours.dtype != np.uint16 or self.neighbours.max() >= len(self.names):
            raise ValueError("the related words' names and neighbours are inconsistent")

    def find_similar(self, word: str) -> list[tuple[str, float]]:
        """Return (neighbour, similarity from 0 to 1) pairs, nearest first; none for an unknown `word`."""
        index = self._word_indices.get(" ".join(split_words(word)))
        if index is None:
            return []
        pairs = zip(self.neighbours[index].tolist(), self.similarities[index].tolist(), strict=True)
        return [(format_term(self.names[other]), level / SIMILARITY_SCALE) for other, level in pairs if level]

    @cached_property
    def _word_indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}
