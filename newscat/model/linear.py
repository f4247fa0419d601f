"""A linear model's parameters, and its raw scores."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from newscat.model.calibration import Calibration, ScoredBatch
from newscat.model.embedding import EmbeddingWeights
from newscat.model.keywords import KeywordRules
from newscat.model.lexicon import Lexicon, RelatedWords
from newscat.model.vocabulary import FeatureRows, Vocabulary, scale_rows
from newscat.model.weights import UNTRAINED_BIAS, Layout, Weights
from newscat.taxonomy.tree import Tree
from newscat.text.stories import Stories
from newscat.text.terms import Terms, extract_terms
from newscat.text.tokenizer import TermSettings
from newscat.utils.jit import Array


@dataclass(frozen=True, eq=False)
class LanguageModel:
    """The model of one further language: a model file inside a model file, parsed on first use."""

    read_content: Callable[[], bytes]
    parse_content: Callable[[bytes], LinearModel]

    @cached_property
    def model(self) -> LinearModel:
        return self.parse_content(self.read_content())


@dataclass(frozen=True, eq=False, repr=False)
class LinearModel:
    tree: Tree
    terms: TermSettings
    vocabulary: Vocabulary
    scales: Array
    """[term]: feature weights, such as IDF."""
    weights: Weights
    lexicon_source: Lexicon | Callable[[], Lexicon]
    multilabel: bool = False
    """Categories are independent tags (sigmoid), not mutually exclusive (softmax)."""
    calibration: Calibration = field(default_factory=Calibration)
    languages: tuple[str, ...] = ()
    """The ISO 639 codes of the languages that `weights` are for. Without any, they score every story."""
    language_models: Mapping[str, LanguageModel] = field(default_factory=dict)
    """By code: further languages' models, whose categories are among those of `tree`."""
    min_confidence: float = 0.0
    """A floor under the threshold, for a language model that had no training stories."""
    about: dict[str, Any] = field(default_factory=dict)
    """Training metadata, as JSON values."""
    embedding: EmbeddingWeights | None = None
    related: RelatedWords | None = None
    pooled_columns: tuple[int, ...] = ()
    """Max pooling: a top category's score includes the highest score of its subcategories among these."""

    def __post_init__(self) -> None:
        self.weights.levels.check_shape(len(self.vocabulary), len(self.tree.paths))
        if len(self.weights.biases) != len(self.tree.paths) or not self.tree.tops:
            raise ValueError("the weights do not match the tree's categories")
        has_shape = self.scales.dtype == np.float32 and self.scales.shape == self.vocabulary.hashes.shape
        if not has_shape or not ((self.scales >= 0) & (self.scales < 1e6)).all():
            raise ValueError("the terms' scales are invalid")
        if not all(len(self.tree.tops) <= column < len(self.tree.paths) for column in self.pooled_columns):
            raise ValueError("a pooled column is not a subcategory")

    def compute_features(self, terms: Terms) -> tuple[FeatureRows, Array]:
        """Return the L2-normalized features of `terms`, and each story's known term count."""
        return scale_rows(self.vocabulary.encode_terms(terms), self.scales)

    def score_stories(self, stories: Stories) -> ScoredBatch:
        """Return the uncalibrated scores of `stories`, with the counts that calibration needs."""
        terms = extract_terms(stories, self.terms)
        features, known_counts = self.compute_features(terms)
        scores, term_counts = self.weights.compute_scores(features), np.diff(terms.offsets)
        if self.embedding:
            scores, known_counts = scores + self.embedding.compute_scores(stories), term_counts
        if self.pooled_columns:
            scores[self.layout.tops] += self.pool_scores(scores)
        return ScoredBatch(scores, known_counts, term_counts, terms.word_counts)

    def count_terms(self, terms: Terms) -> tuple[Array, Array]:
        """Return each story's known and total term counts, as `score_stories` does."""
        term_counts = np.diff(terms.offsets)
        return term_counts if self.embedding else self.compute_features(terms)[1], term_counts

    def pool_scores(self, scores: Array) -> Array:
        """Return what the subcategories' `scores` [category, story] add to the tops' [top category, story].

        The amounts are centred, so that a top category without pooling, which gets 0, is comparable.
        """
        pooled = np.zeros_like(scores[self.layout.tops])
        for top, columns in self.pooled_branches.items():
            scores[columns].max(axis=0, out=pooled[top])
        if tops := list(self.pooled_branches):
            pooled[tops] -= pooled.sum(axis=0) / len(tops)
        return pooled

    @cached_property
    def pooled_branches(self) -> dict[int, Array]:
        """By top category: the columns of its `pooled_columns`, if it has any."""
        columns = np.array(self.pooled_columns, np.int64)
        tops = self.layout.top_index[columns]
        return {top: columns[tops == top] for top in np.unique(tops).tolist()}

    @cached_property
    def lexicon(self) -> Lexicon:
        source = self.lexicon_source
        return source if isinstance(source, Lexicon) else source()

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.tree)

    @cached_property
    def trained_columns(self) -> Array:
        return self.weights.biases > UNTRAINED_BIAS

    @cached_property
    def trained(self) -> bool:
        return bool(self.trained_columns.any())

    @cached_property
    def trained_branches(self) -> dict[int, slice]:
        branches = self.layout.branches.items()
        return {top: branch for top, branch in branches if self.trained_columns[branch].any()}

    @cached_property
    def has_rules(self) -> bool:
        return any(node.keywords or node.must for node in self.tree.nodes.values())

    @cached_property
    def rules(self) -> KeywordRules:
        return KeywordRules(self.tree, self.terms)
