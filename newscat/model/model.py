"""The public `Model` class, and `load`."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain, islice
from typing import overload

import numpy as np

from newscat.exceptions import NewscatError, UsageError, did_you_mean
from newscat.frames import HasColumns, NativeFrame, is_frame
from newscat.frames.roles import ColumnNames
from newscat.model import serialization
from newscat.model.decision import PredictionBatch
from newscat.model.explanation import explain_verdict
from newscat.model.file import BUNDLED, BUNDLED_PATH, ModelFile, read_model_bytes, report_corruption
from newscat.model.hints import prepend_hint
from newscat.model.lexicon import Lexicon
from newscat.model.linear import LinearModel
from newscat.model.routing import LanguageHints
from newscat.model.verdict_columns import classify_frame
from newscat.model.verdicts import Decisions, Verdicts
from newscat.model.vocabulary import Vocabulary
from newscat.model.weights import UNTRAINED_BIAS, CsrTable, Weights
from newscat.model.words import (
    WordShares,
    compute_word_shares,
    find_discriminative_terms,
    select_language_model,
)
from newscat.taxonomy.tree import Node, Tree
from newscat.text.language import normalize_language
from newscat.text.stories import Stories, TextColumn, Texts, iterate_batches, to_large_strings
from newscat.text.tokenizer import TermSettings
from newscat.types import DEFAULT_THRESHOLD, CategoryPath, Explanation, Verdict, path_text
from newscat.utils import get_cpu_count
from newscat.utils.files import atomic_path
from newscat.utils.jit import Array

_BATCH_STORIES = 10_000
_BATCH_BYTES = 2**22
_BATCH_SCORES = 2**20


def load(path: str | os.PathLike[str] | None = None) -> Model:
    """Load the model file `path`, or the bundled news model. Raises NewscatError for a bad file."""
    if path is None or str(path) == BUNDLED:
        return Model(**serialization.decode_model(ModelFile(BUNDLED_PATH, BUNDLED)))
    return Model.from_bytes(read_model_bytes(path), str(path))


class Model(LinearModel):
    """A trained classifier: the public interface to scoring, explanation and serialization."""

    def __repr__(self) -> str:
        return f"<newscat model: {len(self.tree.paths)} categories, {len(self.vocabulary):,} terms>"

    @classmethod
    def from_bytes(cls, content: bytes, name: str = "The file") -> Model:
        """Parse a model file's `content`. Raises NewscatError, naming `name`, if it is corrupt."""
        with report_corruption(name):
            return cls(**serialization.decode_model(ModelFile(content, name)))

    @classmethod
    def create_empty(cls, tree: Tree, settings: TermSettings) -> Model:
        """Return an untrained model of `tree` with an empty vocabulary."""
        no_terms, size = np.zeros(0, np.uint32), len(tree.paths)
        levels = CsrTable.from_sizes(no_terms, no_terms, no_terms.astype(np.int8))
        weights = Weights(levels, np.ones(size, np.float32), np.full(size, UNTRAINED_BIAS, np.float32))
        scales = no_terms.astype(np.float32)
        return cls(tree, settings, Vocabulary(no_terms), scales, weights, Lexicon.create_empty(size))

    @classmethod
    def from_rules(cls, tree: Tree | Mapping[str, object]) -> Model:
        """Return a model that uses only the keywords of `tree`. Raises NewscatError if it has none."""
        model = cls.create_empty(Tree.convert(tree), TermSettings())
        if not model.has_rules:
            raise NewscatError(
                "The tree has no keywords, so it cannot classify stories without a trained model."
            )
        return model

    def to_bytes(self, *, effort: int = 1) -> bytes:
        """Return the model file's content. `effort` is the Zstandard level, from 1 to 19."""
        return serialization.encode_model(self, effort)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file to `path` atomically."""
        with atomic_path(path) as temporary_path:
            temporary_path.write_bytes(self.to_bytes())

    def with_rules(self, tree: Tree | Mapping[str, object]) -> Model:
        """Return a copy with the keywords of `tree`. Raises UsageError if their categories differ."""
        tree = Tree.convert(tree)
        rule_nodes = {self.tree.find(path_text(path)) or path: node for path, node in tree.nodes.items()}
        if unknown := [path_text(path) for path in rule_nodes if path not in self.tree.nodes]:
            hint = did_you_mean(unknown[0], map(path_text, self.tree.paths))
            raise UsageError(f"The tree has '{unknown[0]}', which the model was not trained for.{hint}")
        if missing := [path_text(path) for path in self.tree.paths if path not in rule_nodes]:
            raise UsageError(f"The tree lacks the model's {', '.join(missing[:5])}. The names must match.")

        def copy_rules(node: Node, parent: CategoryPath) -> Node:
            path = (*parent, node.name)
            children = tuple(copy_rules(child, path) for child in node.children)
            rule_node = rule_nodes[path]
            return replace(rule_node, name=node.name, children=children, iptc=rule_node.iptc or node.iptc)

        return replace(self, tree=Tree(tuple(copy_rules(top, ()) for top in self.tree.tops)))

    @overload
    def classify(  # type: ignore[overload-overlap]
        self, text: str, title: str | None = None, *, threshold: float = ..., threads: int | None = None
    ) -> Verdict: ...
    @overload
    def classify[Table: HasColumns | Mapping[str, object]](  # type: ignore[overload-overlap]
        self,
        text: Table,
        *,
        threshold: float = ...,
        threads: int | None = None,
        text_column: ColumnNames = None,
        title_column: ColumnNames = None,
    ) -> Table: ...
    @overload
    def classify(
        self,
        text: Texts | None,
        title: Texts | None = None,
        *,
        threshold: float = ...,
        threads: int | None = None,
    ) -> Verdicts: ...
    def classify(
        self,
        text: Texts | None = None,
        title: Texts | None = None,
        *,
        threshold: float = DEFAULT_THRESHOLD,
        threads: int | None = None,
        text_column: ColumnNames = None,
        title_column: ColumnNames = None,
    ) -> Verdict | Verdicts | NativeFrame:
        """Return a Verdict for a string `text` and `title`, or Verdicts for lists or Arrow arrays of them.

        A data frame or a dict of columns comes back as the same type, with the verdicts as further columns.
        Its `text_column` and `title_column` default to those that the model was trained on.

        A story whose top category has a probability below `threshold` (0 to 1) falls back on keyword rules.
        `threads` defaults to all cores. Raises UsageError for a value out of range.
        """
        if threads is not None and threads < 1:
            raise UsageError(f"`threads` must be 1 or more, not {threads}.")
        if is_frame(text) and title is None:
            return classify_frame(
                self,
                lambda texts, titles: self.classify(texts, titles, threshold=threshold, threads=threads),
                text,
                text_column,
                title_column,
            )
        if text_column is not None or title_column is not None:
            raise UsageError("`text_column` and `title_column` apply to a data frame, given without `title`.")
        if isinstance(text, str) or isinstance(title, str):
            return self.classify([text or ""], [title or ""], threshold=threshold)[0]
        parts = self._map_batches(
            text, title, lambda batch: PredictionBatch(self, batch).classify(threshold).decisions, threads
        )
        return Verdicts(self.tree, Decisions(*map(np.concatenate, zip(*parts, strict=True))))

    def score_batch(
        self,
        texts: Texts | None,
        titles: Texts | None = None,
        hints: Sequence[str] | None = None,
        language_hints: LanguageHints | None = None,
    ) -> PredictionBatch:
        """Score the stories once, in memory, for their feed statistics and their verdicts under a prior.

        `hints` are from `hints.build_hint`, one for each story.
        """
        stories = Stories.from_texts(texts, titles)
        if not hints or not any(hints):
            return PredictionBatch(self, stories, None, language_hints)
        strings = [None] * len(stories) if texts is None else to_large_strings(texts).to_pylist()
        hinted_texts = [prepend_hint(hint, text) for hint, text in zip(hints, strings, strict=True)]
        hinted_stories = replace(stories, texts=TextColumn.from_texts(hinted_texts))
        return PredictionBatch(self, stories, hinted_stories, language_hints)

    @property
    def feed_statistics_size(self) -> int:
        """The length of one story's or one feed's statistics; see `PredictionBatch.feed_statistics`."""
        return self.layout.size

    def probabilities(self, texts: Texts | None, titles: Texts | None = None) -> Array:
        """Return calibrated probabilities [story, category], with columns in the order of `tree.paths`."""

        def compute_path_probabilities(batch: Stories) -> Array:
            probabilities = PredictionBatch(self, batch).probabilities
            for top, branch in self.layout.branches.items():
                probabilities[branch] *= probabilities[top] * (top in self.trained_branches)
            return probabilities.T

        return np.concatenate(self._map_batches(texts, titles, compute_path_probabilities))

    def explain(
        self,
        text: str | None,
        title: str | None = None,
        *,
        threshold: float = DEFAULT_THRESHOLD,
        feed_statistics: Array | None = None,
        hint: str = "",
        language: str | None = None,
        verdict: Verdict | None = None,
    ) -> Explanation:
        """Return the verdict on one story, as in `classify`, with each word's contribution to its score.

        `feed_statistics` [feed_statistics_size] are the sum of those of the other stories of its feed, and
        `hint` is as in `score_batch`. `language` is the ISO 639 code to expect, for a text too short to tell.
        A `verdict`, such as a stored one, is explained in place of a new one.
        """
        batch = self.score_batch([text or ""], [title or ""], [hint], LanguageHints([language]))
        statistics = None if feed_statistics is None else feed_statistics[None]
        return explain_verdict(batch, threshold, statistics, len(prepend_hint(hint, "")), verdict)

    def word_shares(self, word: str, *, language: str | None = None) -> WordShares:
        """Return the distribution of `word`, or of a pair of words, over the categories.

        `language` is an ISO 639 code. By default it is the one whose training stories use `word` most.
        """
        if language:
            return compute_word_shares(self._get_language_model(language), word)
        return compute_word_shares(select_language_model(self, word), word)

    def telling_terms(
        self, path: CategoryPath | str, count: int = 20, *, language: str | None = None
    ) -> list[tuple[str, float]]:
        """Return the `count` most discriminative terms of the category `path`, with their weights.

        `language` is an ISO 639 code, by default that of the model's main language.
        """
        model = self._get_language_model(language) if language else self
        return find_discriminative_terms(
            model, model.tree.resolve(path if isinstance(path, str) else path_text(path)), count
        )

    def _get_language_model(self, language: str) -> LinearModel:
        code = normalize_language(language)
        if code in self.language_models:
            return self.language_models[code].model
        if self.languages and code not in self.languages:
            codes = ", ".join(sorted([*self.languages, *self.language_models]))
            raise UsageError(f"`language` must be one of {codes} for this model, not '{language}'.")
        return self

    def related_words(self, word: str) -> list[tuple[str, float]]:
        """Return the nearest neighbours of `word`, with cosine similarities from 0 to 1.

        Raises NewscatError if the model was trained without unlabelled stories.
        """
        if self.related is None:
            raise NewscatError("This model has no related words. Train it with `unlabelled` stories.")
        return self.related.find_similar(word)

    def _map_batches[Result](
        self,
        texts: Texts | None,
        titles: Texts | None,
        function: Callable[[Stories], Result],
        threads: int | None = None,
    ) -> list[Result]:
        """Apply `function` to cache-sized batches on `threads` threads. The kernels release the GIL."""
        batch_size = max(16, min(_BATCH_STORIES, _BATCH_SCORES // self.layout.size))
        batches = iterate_batches(texts, titles, batch_size, _BATCH_BYTES)
        first = list(islice(batches, 2))
        if len(first) == 1:
            return [function(first[0])]
        with ThreadPoolExecutor(threads or get_cpu_count()) as pool:
            return list(pool.map(function, chain(first, batches)))
