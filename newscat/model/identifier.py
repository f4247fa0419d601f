"""Language identification, by a linear model whose categories are ISO 639 codes."""

from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from newscat.model.file import ModelFile
from newscat.model.linear import LinearModel
from newscat.model.serialization import decode_model
from newscat.text.stories import Stories
from newscat.utils.jit import Array

IDENTIFIER_PATH = Path(__file__).parent.parent / "data" / "languages.newscat"
NO_LANGUAGE = -1
_OWN_ODDS, _EXPECTED_ODDS = 4.0, 50.0
"""The prior odds of a model's own languages, and of the language of a story's feed."""
_BREVITY_LOG_ODDS = 30.0
"""Divided by the count of known terms, this adds to the former. One or two odd words are mostly names."""
_MAX_OWN_PROBABILITY = 0.2
"""A story is foreign if a model's own languages are together less probable than this."""
_MIN_PROBABILITY = 0.5
_MIN_FOREIGN_WORDS = 2


class Identification(NamedTuple):
    languages: Array
    """[story]: an index into `list_languages()`, or NO_LANGUAGE where the text does not tell."""
    is_foreign: Array
    """[story]: it is in none of the languages that were named as the model's own."""


@cache
def _load_identifier() -> LinearModel:
    return LinearModel(**decode_model(ModelFile(IDENTIFIER_PATH, str(IDENTIFIER_PATH))))


@cache
def list_languages() -> tuple[str, ...]:
    """Return the codes of the languages that can be identified."""
    return tuple(ModelFile(IDENTIFIER_PATH, str(IDENTIFIER_PATH)).header["tree"])


def get_language_indices(codes: Sequence[str | None]) -> Array:
    """Return the index of each of `codes` in `list_languages()`, or NO_LANGUAGE."""
    indices: dict[str | None, int] = {code: index for index, code in enumerate(list_languages())}
    return np.array([indices.get(code, NO_LANGUAGE) for code in codes], np.int64)


def get_language_codes(indices: Array) -> list[str | None]:
    """The inverse of `get_language_indices`."""
    codes: list[str | None] = np.array([*list_languages(), None], object)[indices].tolist()
    return codes


def identify_languages(
    stories: Stories, own_languages: Collection[str] = (), expected: Array | None = None
) -> Identification:
    """Identify each story's language from the first words of its title and its text.

    `own_languages` are favoured a little, and `expected` [story], indices or NO_LANGUAGE, more. If any of
    `own_languages` cannot be identified, or there are none, no story is foreign.
    """
    identifier, rows = _load_identifier(), np.arange(len(stories))
    scored, own = identifier.score_stories(stories), get_language_indices(tuple(own_languages))
    odds = identifier.calibration.compute_probabilities(scored, identifier.layout, multilabel=False)
    odds[own[own >= 0]] *= _OWN_ODDS * np.exp(_BREVITY_LOG_ODDS / np.maximum(scored.known_term_counts, 1))
    if expected is not None:
        odds[expected, rows] *= np.where(expected >= 0, _EXPECTED_ODDS, 1)
    totals, best, has_evidence = odds.sum(axis=0), odds.argmax(axis=0), scored.known_term_counts > 0
    is_foreign = odds[own].sum(axis=0) < _MAX_OWN_PROBABILITY * totals
    is_foreign &= (scored.word_counts >= _MIN_FOREIGN_WORDS) & bool(len(own) and own.min() >= 0)
    is_known = has_evidence & (is_foreign | (odds[best, rows] >= _MIN_PROBABILITY * totals))
    return Identification(np.where(is_known, best, NO_LANGUAGE), is_foreign)
