"""Multi-phrase matching in stories, with the tokenizer of model terms."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from newscat.text import kernels
from newscat.text.buffers import allocate_buffers, build_config
from newscat.text.stories import Stories
from newscat.text.tokenizer import TermSettings
from newscat.utils.jit import Array

_FIRST_WORD_SLOTS = 2**16


class PhraseHashes(NamedTuple):
    phrase_hashes: Array
    first_words: Array
    terms: Array
    """The hash that each has as a model's term."""
    lengths: Array


class PhraseMatches(NamedTuple):
    """Every occurrence, in the order of the stories."""

    rows: Array
    phrases: Array
    first_words: Array
    last_words: Array


def hash_phrases(phrases: Sequence[str]) -> PhraseHashes:
    """Return the hashes and word counts of `phrases`, each an array [phrase]."""
    stories, config = Stories.from_texts(list(phrases)), build_config(TermSettings())
    hashes = PhraseHashes(*np.zeros((4, len(phrases)), np.int64))
    kernels.hash_phrases(stories.buffers, config, allocate_buffers(stories, config)[0], tuple(hashes))
    return hashes._replace(terms=hashes.terms.astype(np.uint32))


class PhraseFinder:
    def __init__(self, phrases: Sequence[str], settings: TermSettings | None = None) -> None:
        hashes = hash_phrases(phrases)
        self._recipe = build_config(settings or TermSettings())
        self._sorted_hashes, ids = np.unique(hashes.phrase_hashes, return_inverse=True)
        self.ids: Array = ids
        """The index of each input phrase in matches. Phrases that normalize alike share one."""
        self.count = len(self._sorted_hashes)
        self._max_lengths = np.zeros(_FIRST_WORD_SLOTS, np.int64)
        np.maximum.at(self._max_lengths, (hashes.first_words >> 32) % _FIRST_WORD_SLOTS, hashes.lengths)

    def find_matches(self, stories: Stories) -> PhraseMatches:
        """Return every occurrence of a phrase in `stories`, with word indices counted from the title."""
        words, _ = allocate_buffers(stories, self._recipe)
        parts = [np.empty((0, 4), np.int64)]
        row, capacity = 0, len(stories) + 64
        while row < len(stories):
            hits = np.empty((capacity, 4), np.int64)
            row, count = kernels.match_phrases(
                stories.buffers, row, self._recipe, words, self._sorted_hashes, self._max_lengths, hits
            )
            parts.append(hits[:count])
            capacity *= 2
        return PhraseMatches(*np.concatenate(parts).T)
