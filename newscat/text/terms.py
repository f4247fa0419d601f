"""Term extraction, shared by training and scoring."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from newscat.text import kernels
from newscat.text.buffers import allocate_buffers, build_config, compute_offsets
from newscat.text.kernels import WordBuffer
from newscat.text.stories import Stories, TextColumn
from newscat.text.tokenizer import MAX_WORD_LENGTH, TermSettings
from newscat.utils.jit import Array

PIECE_PREFIX, TITLE_PREFIX = "~", "^"
"""The prefixes of the names of character n-grams and of title terms."""
_MAX_NAME_BYTES = 4 * 3 * kernels.MAX_JOINED_WORDS * (MAX_WORD_LENGTH + 1)
_NAME_BATCH_SIZE = 10_000


class Terms(NamedTuple):
    """Story i has the distinct terms `hashes[offsets[i]:offsets[i + 1]]`."""

    offsets: Array
    hashes: Array
    strengths: Array
    """How much each counts, in units of 1 / UNIT_STRENGTH."""
    word_counts: Array


@dataclass(frozen=True)
class TermLocation:
    """A run of words in a story."""

    words: str
    in_title: bool
    span: tuple[int, int]
    """In characters."""


def _get_flagged_buffers(stories: Stories, settings: TermSettings) -> tuple[Any, ...]:
    """Return the buffers and token flags. With None for the flags, Numba compiles their handling away."""
    if not settings.needs_token_flags:
        return *stories.buffers, None
    from newscat.text.token_flags import compute_token_flags

    return *stories.buffers, compute_token_flags(stories, settings)


def extract_terms(stories: Stories, settings: TermSettings) -> Terms:
    """Return each story's distinct uint32 term hashes with their uint8 strengths, in CSR form."""
    config = build_config(settings)
    words, terms = allocate_buffers(stories, config)
    sizes, word_counts = np.zeros((2, len(stories)), np.int32)
    capacity = min(stories.size * (2 if settings.longest_piece else 1), 2**26) + len(terms.hashes)
    hashes, strengths = [np.empty(0, np.uint32)], [np.empty(0, np.uint8)]
    row, buffers = 0, _get_flagged_buffers(stories, settings)
    while row < len(stories):
        hash_table = np.full(max(4096, 1 << (2 * len(terms.hashes)).bit_length()), -1, np.int32)
        output = np.empty(capacity, np.uint32), np.empty(capacity, np.uint8), sizes, word_counts
        first, row = row, kernels.extract_terms(buffers, row, config, words, terms, hash_table, output)
        written = sizes[first:row].sum()
        hashes.append(output[0][:written])
        strengths.append(output[1][:written])
    if len(hashes) != 2:
        hashes, strengths = [np.concatenate(hashes)], [np.concatenate(strengths)]
    return Terms(compute_offsets(sizes), hashes[-1], strengths[-1], word_counts)


def decode_terms(stories: Stories, settings: TermSettings, hashes: Array, rows: Array) -> pa.StringArray:
    """Return the name of each of `hashes`, which occurs in its story in `rows`, in extraction order."""
    config = build_config(settings)
    words, terms = allocate_buffers(stories, config)
    letters = np.empty(min(len(hashes), _NAME_BATCH_SIZE) * _MAX_NAME_BYTES, np.uint8)
    parts, story_buffers = [], _get_flagged_buffers(stories, settings)
    for start in range(0, len(hashes), _NAME_BATCH_SIZE):
        batch_hashes, batch_rows = (column[start : start + _NAME_BATCH_SIZE] for column in (hashes, rows))
        offsets = np.zeros(len(batch_hashes) + 1, np.int32)
        output = letters, offsets[1:]
        kernels.decode_terms(
            story_buffers, config, words, terms, batch_hashes.copy(), batch_rows.astype(np.int64), output
        )
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(letters[: offsets[-1]].copy())]
        parts.append(pa.Array.from_buffers(pa.string(), len(batch_hashes), buffers))
    return pa.chunked_array(parts, pa.string()).combine_chunks()


class LocatedStory:
    """One story's words and terms with their locations, for explanations."""

    def __init__(self, story: Stories, settings: TermSettings) -> None:
        config = build_config(settings)
        words, terms = allocate_buffers(story, config)
        self._title_count, total, count = kernels.locate_terms(
            _get_flagged_buffers(story, settings), config, words, terms
        )
        self._words = "".join(map(chr, words.letters[: words.begins[total]].tolist())).split(" ")[1:]
        self._spans = [
            *_get_character_spans(story.titles, words, slice(0, self._title_count)),
            *_get_character_spans(story.texts, words, slice(self._title_count, total)),
        ]
        last_words = np.searchsorted(words.begins[:total], terms.ends[:count]) - 1
        runs = zip(
            terms.words[:count].tolist(), np.maximum(last_words, terms.words[:count]).tolist(), strict=True
        )
        self.terms: dict[int, list[TermLocation]] = {}
        """By term hash. A character n-gram has the location of its word."""
        for term, run in zip(terms.hashes[:count].tolist(), runs, strict=True):
            self.terms.setdefault(term, []).append(self.get_location(*run))

    def get_location(self, first: int, last: int) -> TermLocation:
        span = self._spans[first][0], self._spans[last][1]
        return TermLocation(" ".join(self._words[first : last + 1]), first < self._title_count, span)


def _get_character_spans(column: TextColumn, words: WordBuffer, word_range: slice) -> list[tuple[int, int]]:
    origin = column.starts[0]
    data = column.data[origin : words.byte_ends[word_range].max(initial=origin)]
    characters_before = compute_offsets(data & 0xC0 != 0x80)
    starts, ends = (characters_before[bytes_[word_range] - origin] for bytes_ in words[3:])
    return list(zip(starts.tolist(), ends.tolist(), strict=True))
