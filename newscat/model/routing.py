"""Each story's language, and with it the weights that score the story."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from newscat.model import identifier
from newscat.model.calibration import ScoredBatch
from newscat.model.identifier import NO_LANGUAGE, identify_languages
from newscat.model.linear import LinearModel
from newscat.text.stories import Stories
from newscat.utils.jit import Array

_MIN_FEED_STORIES, _MIN_FEED_SHARE = 3, 0.6


class LanguageHints(NamedTuple):
    """What an archive knows of its stories' languages. It decides where a text is too short to tell."""

    expected: Sequence[str | None]
    """[story]: its stored language, or its feed's usual or declared one."""
    feed_ids: Sequence[int | None] | None = None
    """[story]: the language of most of a feed's stories in the batch replaces `expected`."""


class Route(NamedTuple):
    model: LinearModel
    rows: Array


class StoryLanguages:
    """The languages of `stories`, as far as `model` needs them.

    Identification costs as much as scoring. So a story whose terms the model knows well, by the counts in
    `scored`, is taken to be in one of the model's own languages.
    """

    def __init__(
        self, model: LinearModel, stories: Stories, scored: ScoredBatch, hints: LanguageHints | None
    ) -> None:
        self._model, self._stories = model, stories
        self._indices = np.full(len(stories), NO_LANGUAGE)
        self._is_foreign, self._is_pending = np.zeros(len(stories), bool), np.ones(len(stories), bool)
        is_familiar = scored.vocabulary_coverage > model.calibration.familiar
        if len(model.languages) == 1:
            self._indices[is_familiar] = identifier.get_language_indices(model.languages)
            self._is_pending &= ~is_familiar
        if hints:
            self._identify_rows(self._is_pending)
            expected = identifier.get_language_indices(hints.expected)
            if hints.feed_ids:
                expected = _replace_by_majority(expected, self._indices, hints.feed_ids)
            self._identify_rows((expected != NO_LANGUAGE) & (expected != self._indices), expected)
        elif model.languages:
            self._identify_rows(~is_familiar & (scored.word_counts > 0))

    def _identify_rows(self, mask: Array, expected: Array | None = None) -> None:
        if len(rows := np.flatnonzero(mask)):
            self._indices[rows], self._is_foreign[rows] = identify_languages(
                self._stories[rows], self._model.languages, None if expected is None else expected[rows]
            )
            self._is_pending[rows] = False

    def list_codes(self) -> list[str | None]:
        """Return each story's ISO 639 code, or None where its text does not tell."""
        self._identify_rows(self._is_pending)
        return identifier.get_language_codes(self._indices)

    def iterate_routes(self) -> Iterator[Route]:
        """Yield the weights of each other language that the model reads, with the rows of its stories."""
        present = np.unique(self._indices[self._is_foreign])
        for index, code in zip(present, identifier.get_language_codes(present), strict=True):
            if language_model := self._model.language_models.get(code or ""):
                yield Route(language_model.model, np.flatnonzero(self._is_foreign & (self._indices == index)))

    def find_unread_rows(self) -> Array:
        """Return the rows of the stories in languages that the model does not read."""
        readable = identifier.get_language_indices(tuple(self._model.language_models))
        return np.flatnonzero(self._is_foreign & ~np.isin(self._indices, readable))


def _replace_by_majority(expected: Array, languages: Array, feed_ids: Sequence[int | None]) -> Array:
    """Return `expected` [story], with each feed's clear majority among `languages` [story] instead."""
    ids, feeds = np.unique([feed_id or 0 for feed_id in feed_ids], return_inverse=True)
    counts = np.zeros((len(ids), len(identifier.list_languages()) + 1))
    np.add.at(counts, (feeds, languages), 1)
    counts[:, NO_LANGUAGE] = 0
    min_counts = np.maximum(_MIN_FEED_STORIES, _MIN_FEED_SHARE * counts.sum(axis=1))
    has_majority = (counts.max(axis=1) >= min_counts) & (ids > 0)
    return np.where(has_majority[feeds], counts.argmax(axis=1)[feeds], expected)
