"""Token flags for the term kernel: stop words, proper names, and runs of words that form one token."""

import logging
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newscat.exceptions import NewscatError, UsageError
from newscat.text import kernels
from newscat.text.buffers import allocate_buffers, build_config, compute_offsets
from newscat.text.kernels import JOINED, MAX_JOINED_WORDS, PROPER_NAME, STOPPED
from newscat.text.phrases import PhraseFinder, hash_phrases
from newscat.text.stories import Stories, TextColumn
from newscat.text.tokenizer import TermSettings
from newscat.utils.jit import Array

_IDEOGRAPHS = re.compile("[\u3400-\u9fff]{2,}")
_OPEN, _CLOSE = 1, 2
_BRACKETS_TO_SPACES = bytes.maketrans(bytes([_OPEN, _CLOSE]), b"  ")
_CAPITALS = np.array([chr(code).isupper() for code in range(0x800)])
_MAX_CAPITALIZED_SHARE = 0.6
"""Above this share of capitalized words, a text is in title case and capitals identify no names."""


def compute_token_flags(stories: Stories, settings: TermSettings) -> tuple[Array, Array]:
    """Return uint8 flags [word] for all `stories`, and each story's offset in them [story + 1].

    Raises `UsageError` for an invalid entry of `settings.dictionary`.
    """
    config, sizes = build_config(settings), np.zeros((len(stories), 2), np.int64)
    words, _ = allocate_buffers(stories, config)
    kernels.list_words(stories.buffers, config, words, sizes, np.empty((0, 2), np.int64))
    word_spans = np.empty((sizes.sum(), 2), np.int64)
    kernels.list_words(stories.buffers, config, words, sizes, word_spans)
    offsets, flags = compute_offsets(sizes.sum(axis=1)), np.zeros(len(word_spans), np.uint8)
    stop_words, phrases, pattern = _compile_settings(settings)

    joined = np.zeros(len(flags), bool)
    if phrases:
        hits = phrases.find_matches(stories)
        joined |= _build_range_mask(
            offsets[hits.rows] + hits.first_words + 1, offsets[hits.rows] + hits.last_words + 1, len(flags)
        )
    in_text = np.repeat(np.arange(sizes.size) % 2, sizes.ravel())
    for part, column in enumerate((stories.titles, stories.texts)):
        indices, counts = np.flatnonzero(in_text == part), sizes[:, part]
        if not len(indices):
            continue
        if settings.name_weight != 1:
            flags[indices[_find_proper_names(column, word_spans[indices], counts)]] |= PROPER_NAME
        # Offsets in the concatenation of the column's strings.
        starts = word_spans[indices, 0] + np.repeat(
            compute_offsets(column.ends - column.starts)[:-1] - column.starts, counts
        )
        for spans in _find_joined_spans(column, pattern, settings.segment_chinese):
            joined[indices] |= _build_range_mask(
                np.searchsorted(starts, spans[:, 0], "right"),
                np.searchsorted(starts, spans[:, 1]),
                len(indices),
            )
    flags[joined] |= JOINED
    if stop_words:
        hits = stop_words.find_matches(stories)
        stopped = _build_range_mask(
            offsets[hits.rows] + hits.first_words, offsets[hits.rows] + hits.last_words + 1, len(flags)
        )
        # "The Who" in the dictionary outranks "the" among the stop words.
        flags[stopped & ~joined & ~np.roll(joined, -1)] |= STOPPED
    return flags, offsets


@lru_cache(maxsize=8)
def _compile_settings(settings: TermSettings) -> tuple[PhraseFinder | None, PhraseFinder | None, str]:
    """Return finders for the stop words and the dictionary's phrases, and its patterns as one regex."""
    patterns, phrases = [], []
    for entry in settings.dictionary:
        if len(entry) > 2 and entry[0] == entry[-1] == "/":
            patterns.append(f"(?i:{entry[1:-1]})")
            _bracket_matches([b""], entry[1:-1])
        else:
            phrases.append(entry)
    if phrases and (lengths := hash_phrases(phrases).lengths).max() > MAX_JOINED_WORDS:
        raise UsageError(
            f"The dictionary's '{phrases[lengths.argmax()][:200]}' has over {MAX_JOINED_WORDS} words."
        )
    stop_words, phrase_finder = (
        PhraseFinder(entries, settings) if entries else None for entries in (settings.stop_words, phrases)
    )
    return stop_words, phrase_finder, "|".join(patterns)


def _build_range_mask(starts: Array, stops: Array, count: int) -> Array:
    """Return a mask [count] that is true in each range from `starts` to `stops`."""
    is_nonempty = starts < stops
    opened, closed = (np.bincount(edges[is_nonempty], minlength=count + 1) for edges in (starts, stops))
    mask: Array = np.cumsum(opened - closed)[:count] > 0
    return mask


def _find_proper_names(column: TextColumn, word_spans: Array, counts: Array) -> Array:
    """Return a mask [word] of the capitalized words, except at a sentence's start or in title case."""
    data, (starts, ends) = column.data, word_spans.T
    lead, second = data[starts].astype(np.int64), data[np.minimum(starts + 1, len(data) - 1)]
    codes = np.where(lead < 0x80, lead, np.where(lead >> 5 == 0b110, (lead & 0x1F) << 6 | second & 0x3F, 0))
    capital, rows = _CAPITALS[codes], np.repeat(np.arange(len(counts)), counts)
    is_sentence_case = np.bincount(rows, capital, len(counts)) <= _MAX_CAPITALIZED_SHARE * counts
    closing = np.isin(data[np.minimum(ends, len(data) - 1)], list(b".\n")) | np.isin(lead, list(b"?!"))
    opening = np.roll(closing, 1) | (np.diff(rows, prepend=-1) > 0)
    names: Array = capital & is_sentence_case[rows] & ~opening & (ends - starts > 1)
    return names


def _find_joined_spans(column: TextColumn, pattern: str, segment: bool) -> Iterator[Array]:
    """Yield byte ranges [span, (start, end)] in the concatenation of the column's strings."""
    texts = [column.get_bytes(row) for row in range(len(column.starts))] if pattern or segment else []
    if pattern:
        letters = _bracket_matches(texts, pattern)
        edges = np.flatnonzero((letters == _OPEN) | (letters == _CLOSE))
        yield (edges - np.arange(len(edges))).reshape(-1, 2)
    if segment:
        spans, origin = [], 0
        for text in texts:
            decoded, decoded_end, position = text.decode(errors="surrogateescape"), 0, origin
            for run in _IDEOGRAPHS.finditer(decoded):
                position += len(decoded[decoded_end : run.start()].encode(errors="surrogateescape"))
                decoded_end = run.end()
                for word in _load_segmenter().cut(run[0]):
                    spans.append((position, position := position + len(word.encode())))
            origin += len(text)
        yield np.array(spans, np.int64).reshape(-1, 2)


def _bracket_matches(texts: list[bytes], pattern: str) -> Array:
    """Concatenate `texts` with each match between _OPEN and _CLOSE. RE2 is linear on any pattern."""
    strings = pa.array([text.translate(_BRACKETS_TO_SPACES) for text in texts], pa.large_binary())
    try:
        replaced = pc.replace_substring_regex(
            strings.view(pa.large_string()), pattern, f"{_OPEN:c}\\0{_CLOSE:c}"
        )
    except pa.ArrowInvalid as error:
        raise UsageError(f"The dictionary's pattern /{pattern[:200]}/ is not usable: {error}") from error
    column = TextColumn.from_texts(replaced)
    return column.data[column.starts[0] : column.ends[-1]]


@cache
def _load_segmenter() -> Any:
    try:
        import jieba
    except ImportError as error:
        raise NewscatError(
            "Chinese word segmentation needs jieba: pip install 'newscat[chinese]'."
        ) from error
    jieba.setLogLevel(logging.ERROR)
    # Its own loading trusts a cache file in the shared temporary directory.
    segmenter = jieba.Tokenizer()
    segmenter.FREQ, segmenter.total = segmenter.gen_pfdict(segmenter.get_dict_file())
    segmenter.initialized = True
    return segmenter
