"""Per-word statistics from a model's counts and weights."""

from dataclasses import dataclass, field, replace

import numpy as np

from newscat.model.decision import PredictionBatch
from newscat.model.linear import LinearModel
from newscat.model.weights import CsrTable
from newscat.text.phrases import hash_phrases
from newscat.text.stories import Stories
from newscat.text.terms import PIECE_PREFIX, TITLE_PREFIX
from newscat.text.tokenizer import format_term, split_words
from newscat.types import CategoryPath
from newscat.utils.jit import Array

_FREQUENT_SHARE = 1e-4
"""A document frequency, relative to that of the most frequent term."""
_MIN_DIVERGENCE = 0.1
"""The KL divergence from uniform, as a fraction of its maximum, that gives a word a `home`."""


@dataclass(frozen=True)
class WordShares:
    word: str
    stories: int
    """How many training stories had it; 0 for a word that the model does not know."""
    home: CategoryPath
    """The dominant category. Without one: misc, or () in a tree without misc."""
    shares: dict[CategoryPath, float] = field(default_factory=dict)
    """Largest first. The tops' add up to 1, as if all were equally large; their subcategories split them."""
    languages: tuple[str, ...] = ()
    """The ISO 639 codes of the languages of those stories."""


def select_language_model(model: LinearModel, word: str) -> LinearModel:
    """Return `model` if `word` is frequent there, or else the language model whose stories use it most."""

    def compute_story_share(candidate: LinearModel) -> float:
        (term,) = candidate.vocabulary.get_ids(hash_phrases([word]).terms)
        if term < 0:
            return 0
        frequencies = candidate.lexicon.document_frequencies
        return float(frequencies[term] / max(1, frequencies.max()))

    if not model.language_models or compute_story_share(model) >= _FREQUENT_SHARE:
        return model
    return max([model, *(part.model for part in model.language_models.values())], key=compute_story_share)


def compute_word_shares(model: LinearModel, word: str) -> WordShares:
    """Return the distribution of `word`, or of a pair of words, over the categories."""
    return replace(_compute_shares(model, word), languages=model.languages)


def _compute_shares(model: LinearModel, word: str) -> WordShares:
    layout, lexicon, name = model.layout, model.lexicon, format_term(" ".join(split_words(word))) or word
    term = model.vocabulary.get_ids(hash_phrases([word]).terms)
    if term[0] < 0:
        return WordShares(name, 0, model.tree.unplaced)
    stories = int(lexicon.document_frequencies[term[0]])
    shares = lexicon.counts.to_dense(term, layout.size)[0] / np.maximum(lexicon.totals, 1e-9)
    if not shares[layout.tops].any():
        # A rare phrase has weights but no stored counts.
        (verdict,) = PredictionBatch(model, Stories.from_texts([word])).classify(threshold=0)
        return WordShares(name, stories, verdict.path[:1])
    tops = shares[layout.tops]
    tops /= tops.sum()
    for top, branch in layout.branches.items():
        shares[branch] *= tops[top] / max(shares[branch].sum(), 1e-30)

    uniform = 1 / max(2, int(np.count_nonzero(lexicon.totals[layout.tops])))
    divergence = tops @ np.log(np.maximum(tops, 1e-9) / uniform)
    home = model.tree.unplaced
    if divergence >= _MIN_DIVERGENCE * -np.log(uniform):
        column = int(tops.argmax())
        branch = layout.branches.get(column, slice(0, 0))
        if shares[branch].max(initial=0) > tops[column] / 2:
            column = branch.start + int(shares[branch].argmax())
        home = model.tree.paths[column]
    order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)].tolist()
    return WordShares(
        name, stories, home, {model.tree.paths[column]: float(shares[column]) for column in order}
    )


def find_discriminative_terms(model: LinearModel, path: CategoryPath, count: int) -> list[tuple[str, float]]:
    """Return the `count` terms with the highest keyness for `path`, with their weights."""
    layout, lexicon, levels = model.layout, model.lexicon, model.weights.levels

    def get_column(table: CsrTable, column: int) -> Array:
        entries = np.flatnonzero(table.columns == column).astype(np.uint32)
        terms = np.searchsorted(table.starts, entries, side="right") - 1
        return np.bincount(terms, table.values[entries], len(model.vocabulary))

    column = layout.columns[path]
    weights, counts = (
        get_column(levels, column) * model.weights.steps[column],
        get_column(lexicon.counts, column),
    )
    keyness = np.maximum(weights, 0) * model.scales * np.log1p(counts) ** 2
    if len(path) == 2:
        # A subcategory's weights only separate it from its siblings, so require a positive parent weight.
        keyness *= get_column(levels, layout.top_index[column]) > 0
    selected: list[tuple[str, float]] = []
    candidates = np.flatnonzero(keyness)
    for term in candidates[np.argsort(-keyness[candidates], kind="stable")]:
        if len(selected) >= count:
            break
        name = lexicon.names[int(term)].as_py()
        if not name.startswith((PIECE_PREFIX, TITLE_PREFIX)):
            selected.append((format_term(name), float(weights[term])))
    return selected
