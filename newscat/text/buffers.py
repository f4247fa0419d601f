"""The configuration and scratch arrays that the tokenizer kernels take."""

from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from newscat.text.kernels import UNIT_STRENGTH, TermBuffer, TokenizerConfig, WordBuffer
from newscat.text.stories import Stories
from newscat.text.tokenizer import MAX_FOLD_LENGTH, MAX_WORD_LENGTH, TermSettings
from newscat.utils.jit import LANES, Array


@cache
def _load_character_table() -> tuple[Array, Array]:
    with np.load(Path(__file__).parent.parent / "data" / "characters.npz") as stored:
        classes = stored["kinds"]
        folded = np.zeros(len(classes), np.int64)
        folded[stored["changed"]] = stored["folded"]
    return classes, folded


@lru_cache(maxsize=16)
def build_config(settings: TermSettings) -> TokenizerConfig:
    decay = np.arange(settings.max_words) / (settings.half_weight_after or np.inf)
    return TokenizerConfig(
        *_load_character_table(),
        text_strengths=np.maximum(1, np.round(UNIT_STRENGTH / (1 + decay))).astype(np.int64),
        title_strength=round(UNIT_STRENGTH * settings.title_weight),
        ngrams=int(settings.ngrams),
        shortest_piece=int(settings.shortest_piece),
        longest_piece=int(settings.longest_piece),
        stem=int(settings.stem),
        title_terms=bool(settings.title_terms),
        repeats=bool(settings.repeats),
        max_words=int(settings.max_words),
        piece_weight=float(settings.piece_weight),
        name_weight=float(settings.name_weight),
        emits_characters=bool(settings.segment_chinese),
    )


def allocate_buffers(stories: Stories, config: TokenizerConfig) -> tuple[WordBuffer, TermBuffer]:
    """Return buffers large enough for the words and terms of the longest of `stories`."""
    columns = (stories.titles, stories.texts)
    max_sizes = [int((column.ends - column.starts).max(initial=0)) for column in columns]
    word_count = sum(min(size, config.max_words) for size in max_sizes) + 2 + LANES
    letter_count = min(MAX_FOLD_LENGTH * sum(max_sizes), MAX_WORD_LENGTH * word_count) + word_count
    piece_sizes = config.longest_piece - config.shortest_piece + 1 if config.longest_piece else 0
    term_count = word_count * (config.ngrams + 3) + letter_count * piece_sizes
    words = WordBuffer(np.empty(letter_count + LANES, np.int32), *np.empty((4, word_count), np.int64))
    terms = TermBuffer(
        np.empty(term_count, np.uint32), np.empty(term_count, np.uint8), *np.empty((4, term_count), np.int32)
    )
    return words, terms


def compute_offsets(sizes: Array) -> Array:
    """Return the int64 exclusive prefix sums of `sizes`, of length `len(sizes) + 1`."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets
