"""Numba kernels that tokenize UTF-8 into hashed words and terms. Callers allocate every array."""

from collections.abc import Iterable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from newscat.text.language import LANGUAGES
from newscat.text.tokenizer import MAX_WORD_LENGTH, TABLE_SIZE
from newscat.utils.jit import BLOCK, LANES, Array, borrow_arrays, bytes_between, kernel, lowest_bit

_LETTER, _STANDALONE, _IGNORED = 1, 2, 3  # CharacterClass
_SPACE = 32
_FIRST_IDEOGRAPH = 0x3400
_SEED = 0x2545F4914F6CDD1D
_MULTIPLIER = 0x5851F42D4C957F2D
UNIT_STRENGTH = 32
NGRAM, PIECE, TITLE_WORD = 0, 1, 2
JOINED, STOPPED, PROPER_NAME = 1, 2, 4
"""Token flags. A JOINED word forms one token with the word before it."""
MAX_JOINED_WORDS = 8


def _hash_bigrams(bigrams: Iterable[str]) -> tuple[tuple[int, ...], ...]:
    """Return the hashes that the kernel computes for the two words of each bigram."""
    return tuple(tuple(map(_hash_word, bigram.split())) for bigram in bigrams)


def _hash_word(word: str) -> int:
    state = _SEED
    for character in word:
        state = (state ^ ord(character)) * _MULTIPLIER % 2**64
    return state - (state >> 63 << 64)


_HTTP, _HTTPS = _hash_word("http"), _hash_word("https")
_FOOTER_OPENINGS = _hash_bigrams(chain(*(language.footer_openings for language in LANGUAGES.values())))
_ATTRIBUTIONS = _hash_bigrams(chain(*(language.footer_attributions for language in LANGUAGES.values())))
_TEASERS = _hash_bigrams(chain(*(language.teasers for language in LANGUAGES.values())))
_TEASER_WORDS = 6


class TokenizerConfig(NamedTuple):
    """TermSettings as the kernels need them."""

    classes: Array
    folded: Array
    text_strengths: Array
    title_strength: int
    ngrams: int
    shortest_piece: int
    longest_piece: int
    stem: int
    title_terms: bool
    repeats: bool
    max_words: int
    piece_weight: float
    name_weight: float
    emits_characters: bool


class WordBuffer(NamedTuple):
    """One story's words: the title's, then the text's. `letters` has their code points, space-delimited."""

    letters: Array
    hashes: Array
    begins: Array
    byte_starts: Array
    byte_ends: Array


class TermBuffer(NamedTuple):
    """One story's terms, repeats included. A term is `letters[begin:end]`, and starts in word `word`."""

    hashes: Array
    strengths: Array
    kinds: Array
    words: Array
    begins: Array
    ends: Array


@kernel
def _mix_hash(state: int, code: int | np.int64) -> int:
    # Unsigned, because the compiler may assume that a signed product never overflows.
    return np.int64(np.uint64(state ^ code) * np.uint64(_MULTIPLIER))  # type: ignore[return-value]


@kernel
def _combine_hashes(left: int, right: int) -> int:
    return _mix_hash(_mix_hash(left, left >> 29), right)


@kernel
def _truncate_hash(hash64: int) -> int:
    return (_mix_hash(hash64, hash64 >> 32) >> 32) & 0xFFFFFFFF


@kernel
def _read_ascii_words(
    data: Array, position: int, end: int, words: WordBuffer, count: int, limit: int
) -> tuple[int, int]:
    """A fast path for ASCII letters and digits between separators, which are nearly all of the work.

    Returns the offset of the first word that needs the slow path, and the new word count.
    """
    one, written = np.uint64(1), words.begins[np.uint64(count)]
    # `&` and `|` compile to fewer branches than `and` and `or`.
    while (position < end) & (position + BLOCK + LANES <= len(data)):
        inside = ~np.uint64(0) >> np.uint64(max(BLOCK - (end - position), 0))
        alphanumeric = bytes_between(data, position, ord("a"), ord("z")) | bytes_between(
            data, position, ord("A"), ord("Z")
        )
        alphanumeric = (alphanumeric | bytes_between(data, position, ord("0"), ord("9"))) & inside
        special = bytes_between(data, position, ord("!"), ord("%")) | bytes_between(
            data, position, ord(":"), ord("?")
        )
        special = (special | bytes_between(data, position, 0x80, 0xFF)) & inside
        starts, stops = (
            alphanumeric & ~(alphanumeric << one),
            ~alphanumeric & alphanumeric << one & ~special & special - one,
        )
        while stops:
            start, stop = position + lowest_bit(starts), position + lowest_bit(stops)
            if (stop - start > MAX_WORD_LENGTH) | (count == limit):
                return start, count
            # Always whole LANES, keeping each step's hash: a loop over the letters would mispredict its end.
            state, slot, offset = _SEED, np.uint64(count), 0
            while offset < stop - start:
                for lane in range(LANES):
                    lower = data[np.uint64(start + offset + lane)] | 32
                    words.letters[np.uint64(written + offset + lane)] = lower
                    state = words.hashes[slot + np.uint64(lane)] = _mix_hash(state, lower)
                offset += LANES
            words.hashes[slot] = words.hashes[slot + np.uint64((stop - start - 1) & (LANES - 1))]
            words.byte_starts[slot], words.byte_ends[slot] = start, stop
            written += stop - start + 1
            words.letters[np.uint64(written - 1)] = _SPACE
            words.begins[slot + one] = written
            starts, stops, count = starts & starts - one, stops & stops - one, count + 1
        skipped = lowest_bit(starts | special)
        position = min(position + skipped, end)
        if special or not skipped:
            break
    return position, count


@kernel
def _read_words(
    data: Array, position: int, end: int, config: TokenizerConfig, words: WordBuffer, count: int
) -> int:
    """Append the words of `data[at:end]` to the `count` already in `words`; return the new count."""
    classes, folded, letters = config.classes, config.folded, words.letters
    limit = count + config.max_words
    begin = written = words.begins[count]
    state = _SEED
    word_start = position
    while count < limit:
        if (word_start == position) & (position < end) and data[np.uint64(position)] < 0x80:
            position, count = _read_ascii_words(data, position, end, words, count, limit)
            begin = written = words.begins[np.uint64(count)]
            word_start = position
            if count == limit:
                break

        max_end = begin + MAX_WORD_LENGTH
        size, character_class, code = 1, 0, np.int64(_SPACE)
        if position < end:
            code = np.int64(data[np.uint64(position)])
            if code >= 0x80:
                size = 1 if code < 0xC0 else 2 if code < 0xE0 else 3 if code < 0xF0 else 4
                if size == 1 or position + size > end:
                    size, code = 1, np.int64(_SPACE)
                else:
                    code &= 0xFF >> (size + 1)
                    for extra in range(1, size):
                        code = code << 6 | data[position + extra] & 0x3F
            character_class = classes[np.uint64(code)] if code < TABLE_SIZE else 0

        word_end = position
        if character_class == _IGNORED:
            position += size
            continue
        if character_class == _LETTER or (character_class == _STANDALONE and written == begin):
            packed_fold = folded[code] or code
            while packed_fold and written < max_end:
                state = _mix_hash(state, packed_fold & 0x1FFFFF)
                letters[written] = packed_fold & 0x1FFFFF
                written += 1
                packed_fold >>= 21
            word_end = position = position + size
            if character_class == _LETTER:
                continue
        elif character_class != _STANDALONE:
            position += size
            is_scheme = code == ord(":") and ((state == _HTTP) | (state == _HTTPS))
            if is_scheme and position + 1 < end and data[position] == data[position + 1] == ord("/"):
                while position < end and _SPACE < data[position] < 0x7F:
                    position += 1
                written = begin

        if written > begin:
            slot = np.uint64(count)
            words.hashes[slot] = state
            words.byte_starts[slot] = word_start
            words.byte_ends[slot] = word_end
            letters[np.uint64(written)] = _SPACE
            begin = written = written + 1
            count += 1
            words.begins[np.uint64(count)] = begin
        state = _SEED
        word_start = position
        if position > end:
            break
    return count


@kernel
def _is_bigram_in(bigrams: tuple[tuple[int, ...], ...], first: int, second: int) -> bool:
    is_match = False
    for bigram in bigrams:
        is_match |= (first == bigram[0]) & (second == bigram[1])
    return is_match


@kernel
def _find_footer(hashes: Array, first: int, count: int) -> int:
    """Return the index of the first word of the footer (see `Language`), or `count` if there is none."""
    opening = -1
    for word in range(first, count - 1):
        current, following = hashes[np.uint64(word)], hashes[np.uint64(word + 1)]
        if _is_bigram_in(_FOOTER_OPENINGS, current, following):
            opening = word
        elif opening >= 0 and _is_bigram_in(_ATTRIBUTIONS, current, following):
            return opening
        elif count - word - 2 <= _TEASER_WORDS <= word - first and _is_bigram_in(
            _TEASERS, current, following
        ):
            return word
    return count


@kernel
def _read_story(
    buffers: tuple[Array, ...], row: int, config: TokenizerConfig, words: WordBuffer
) -> tuple[int, int]:
    """Fill `words`. Return the title's word count and the total."""
    titles, title_starts, title_ends, texts, text_starts, text_ends = buffers[:6]
    words.letters[0] = _SPACE
    words.begins[0] = 1
    title_count = _read_words(titles, title_starts[row], title_ends[row], config, words, 0)
    count = _read_words(texts, text_starts[row], text_ends[row], config, words, title_count)
    return title_count, _find_footer(words.hashes, title_count, count)


@kernel
def _append_term(
    terms: TermBuffer,
    count: int,
    hash64: int,
    strength: int,
    location: tuple[int, int, int, int],
    locate: bool,
) -> int:
    slot = np.uint64(count)
    terms.hashes[slot] = _truncate_hash(hash64)
    terms.strengths[slot] = strength
    if locate:
        terms.kinds[slot], terms.words[slot], terms.begins[slot], terms.ends[slot] = location
    return count + 1


@kernel
def _find_token_end(flags: Array | None, word: int, limit: int) -> int:
    """Return the index after `word` and the words that are JOINED to it."""
    token_end = word + 1
    if flags is not None:
        while token_end < min(limit, word + MAX_JOINED_WORDS) and flags[token_end] & JOINED:
            token_end += 1
    return token_end


@kernel
def _is_stopped(flags: Array | None, word: int) -> bool:
    return False if flags is None else bool(flags[word] & STOPPED)


@kernel
def _get_story_flags(flag_buffers: tuple[Array, Array] | None, row: int) -> Array | None:
    if flag_buffers is None:
        return None
    return flag_buffers[0][flag_buffers[1][row] :]


@kernel
def _find_terms(
    words: WordBuffer,
    title_count: int,
    total: int,
    flags: Array | None,
    config: TokenizerConfig,
    terms: TermBuffer,
    locate: bool,
) -> int:
    hashes, letters, begins = words.hashes, words.letters, words.begins
    count = token_end = 0
    while token_end < total:
        word = token_end
        is_title = word < title_count
        limit = title_count if is_title else total
        token_end = _find_token_end(flags, word, limit)
        strength = config.title_strength if is_title else config.text_strengths[np.uint64(word - title_count)]
        hash64 = hashes[np.uint64(word)]
        if flags is not None:
            if flags[word] & STOPPED:
                continue
            if flags[word] & PROPER_NAME:
                strength = max(1, min(255, int(strength * config.name_weight)))
            for part in range(word, token_end if token_end > word + 1 else word):
                hash64 = _combine_hashes(hash64, hashes[part]) if part > word else hash64
                if config.emits_characters and letters[begins[part]] >= _FIRST_IDEOGRAPH:
                    location = (NGRAM, part, begins[part], begins[part + 1] - 1)
                    count = _append_term(terms, count, hashes[part], strength, location, locate)
        begin, end = begins[np.uint64(word)], begins[np.uint64(token_end)] - 1
        count = _append_term(terms, count, hash64, strength, (NGRAM, word, begin, end), locate)
        # A text with no title is its own headline, so long as it is as short as one.
        if config.title_terms and (is_title or (title_count == 0 and word < 12)):
            title_hash = _combine_hashes(hash64, TITLE_WORD)
            count = _append_term(terms, count, title_hash, strength, (TITLE_WORD, word, begin, end), locate)
        last = token_end
        for _ in range(config.ngrams - 1):
            if last == limit or _is_stopped(flags, last):
                break
            first, last = last, _find_token_end(flags, last, limit)
            hash64 = _combine_hashes(hash64, hashes[np.uint64(first)])
            for part in range(first + 1, last):
                hash64 = _combine_hashes(hash64, hashes[part])
            location = (NGRAM, word, begin, begins[np.uint64(last)] - 1)
            count = _append_term(terms, count, hash64, strength, location, locate)
        if token_end > word + 1:
            continue
        if config.stem and end - begin >= config.stem:
            hash64 = _mix_hash(_SEED + PIECE, _SPACE)
            for letter in range(begin, begin + config.stem):
                hash64 = _mix_hash(hash64, letters[np.uint64(letter)])
            count = _append_term(
                terms, count, hash64, strength, (PIECE, word, begin - 1, begin + config.stem), locate
            )
        if config.longest_piece and end - begin > 1:
            strength = max(1, min(255, int(strength * config.piece_weight + 0.5)))
            for first in range(begin - 1, min(end, end + 2 - config.shortest_piece)):
                hash64 = _SEED + PIECE
                for letter in range(first, min(first + config.longest_piece, end + 1)):
                    hash64 = _mix_hash(hash64, letters[np.uint64(letter)])
                    if letter - first + 1 >= config.shortest_piece:
                        count = _append_term(
                            terms, count, hash64, strength, (PIECE, word, first, letter + 1), locate
                        )
    return count


@kernel
def _tokenize_story(
    buffers: tuple[Any, ...],
    row: int,
    config: TokenizerConfig,
    words: WordBuffer,
    terms: TermBuffer,
    locate: bool,
) -> tuple[int, int, int]:
    """Fill `words` and `terms`; return the counts of title words, words and terms."""
    title_count, total = _read_story(buffers, row, config, words)
    flags = _get_story_flags(buffers[6], row)
    return title_count, total, _find_terms(words, title_count, total, flags, config, terms, locate)


@kernel
def list_words(
    buffers: tuple[Array, ...], config: TokenizerConfig, words: WordBuffer, sizes: Array, spans: Array
) -> None:
    """Write word counts to `sizes` [story, (title, text)], and byte ranges to `spans` until it is full."""
    buffers, config, words = borrow_arrays((buffers, config, words))
    count = 0
    for row in range(len(sizes)):
        title_count, total = _read_story(buffers, row, config, words)
        sizes[row, 0], sizes[row, 1] = title_count, total - title_count
        for word in range(min(total, len(spans) - count)):
            spans[count, 0], spans[count, 1] = words.byte_starts[word], words.byte_ends[word]
            count += 1


@kernel
def extract_terms(
    buffers: tuple[Array, ...],
    row: int,
    config: TokenizerConfig,
    words: WordBuffer,
    terms: TermBuffer,
    hash_table: Array,
    output: tuple[Array, Array, Array, Array],
) -> int:
    """Write the distinct terms of each story from `row` on, until the output is full; return the next row."""
    buffers, config, words, terms = borrow_arrays((buffers, config, words, terms))
    hashes, strengths, sizes, word_counts = output
    # Term locations are not requested, so their arrays are free.
    written, occurrences, repeated = 0, terms.words, terms.begins
    while row < len(sizes):
        _, total, count = _tokenize_story(buffers, row, config, words, terms, False)
        if written + count > len(hashes):
            break
        # `hash_table` holds output indices, so earlier stories' entries are empty without clearing.
        first, repeats, mask = written, 0, 4095
        while mask < 8 * count and 2 * mask < len(hash_table):
            mask = 2 * mask + 1
        for term in range(np.uint64(count)):
            hash32 = terms.hashes[term]
            slot = hash32 & mask
            earlier = hash_table[np.uint64(slot)]
            while earlier >= first and hashes[np.uint64(earlier)] != hash32:
                slot = (slot + 1) & mask
                earlier = hash_table[np.uint64(slot)]
            if earlier < first:
                hash_table[np.uint64(slot)] = written
                hashes[np.uint64(written)] = hash32
                strengths[np.uint64(written)] = terms.strengths[term]
                occurrences[np.uint64(written - first)] = 1
                written += 1
            elif config.repeats or config.name_weight != 1:
                index = np.uint64(earlier)
                occurrences[np.uint64(earlier - first)] += 1
                strengths[index] = max(strengths[index], terms.strengths[term])
                repeated[np.uint64(repeats)] = index
                repeats += occurrences[np.uint64(earlier - first)] == 2
        for index in repeated[: repeats if config.repeats else 0]:
            gain = 1 + np.log(np.float32(occurrences[np.uint64(index - first)]))
            strengths[np.uint64(index)] = min(255, int(strengths[np.uint64(index)] * gain))
        sizes[row] = written - first
        word_counts[row] = total
        row += 1
    return row


@kernel
def locate_terms(
    buffers: tuple[Array, ...], config: TokenizerConfig, words: WordBuffer, terms: TermBuffer
) -> tuple[int, int, int]:
    return _tokenize_story(buffers, 0, config, words, terms, True)


@kernel
def decode_terms(
    buffers: tuple[Array, ...],
    config: TokenizerConfig,
    words: WordBuffer,
    terms: TermBuffer,
    hashes: Array,
    rows: Array,
    output: tuple[Array, Array],
) -> None:
    """Write the UTF-8 name of each of `hashes` from its story in `rows`. Both are in extraction order."""
    buffers, config, words, terms = borrow_arrays((buffers, config, words, terms))
    letters, ends = output
    written = term = count = 0
    for index in range(len(hashes)):
        if index == 0 or rows[index] != rows[index - 1]:
            count = _tokenize_story(buffers, rows[index], config, words, terms, True)[2]
            term = 0
        while term < count and terms.hashes[term] != hashes[index]:
            term += 1
        if term < count:
            kind = terms.kinds[term]
            if kind != NGRAM:
                letters[written] = ord("~") if kind == PIECE else ord("^")
                written += 1
            for letter in range(terms.begins[term], terms.ends[term]):
                code = words.letters[letter]
                size = 1 if code < 0x80 else 2 if code < 0x800 else 3 if code < 0x10000 else 4
                for extra in range(size - 1, 0, -1):
                    letters[written + extra] = 0x80 | code & 0x3F
                    code >>= 6
                letters[written] = code if size == 1 else 0xF00 >> size | code
                written += size
        ends[index] = written


@kernel
def hash_phrases(
    buffers: tuple[Array, ...], config: TokenizerConfig, words: WordBuffer, output: tuple[Array, ...]
) -> None:
    """Write the columns of `PhraseHashes` for each text."""
    buffers, config, words = borrow_arrays((buffers, config, words))
    phrase_hashes, first_hashes, term_hashes, lengths = output
    texts, starts, ends = buffers[3], buffers[4], buffers[5]
    words.begins[0] = 1
    for row in range(len(phrase_hashes)):
        lengths[row] = _read_words(texts, starts[row], ends[row], config, words, 0)
        hash64 = first_hashes[row] = words.hashes[0] if lengths[row] else 0
        for word in range(1, lengths[row]):
            hash64 = _combine_hashes(hash64, words.hashes[word])
        phrase_hashes[row], term_hashes[row] = hash64, _truncate_hash(hash64)


@kernel
def match_phrases(
    buffers: tuple[Array, ...],
    row: int,
    config: TokenizerConfig,
    words: WordBuffer,
    phrases: Array,
    max_lengths: Array,
    hits: Array,
) -> tuple[int, int]:
    """Write (row, phrase, first word, last word) for each of the sorted `phrases` in each story.

    `max_lengths`, by a word's hash, is the length of the longest phrase that may start with it.
    Stops before a story that might not fit; returns the next row and the number of hits.
    """
    buffers, config, words = borrow_arrays((buffers, config, words))
    count = 0
    while row < len(buffers[1]):
        title_count, total = _read_story(buffers, row, config, words)
        previous_count = count
        for word in range(total):
            hash64 = words.hashes[word]
            max_length = max_lengths[(hash64 >> 32) & (len(max_lengths) - 1)]
            for last in range(word, min(word + max_length, title_count if word < title_count else total)):
                if last > word:
                    hash64 = _combine_hashes(hash64, words.hashes[last])
                low, high = 0, len(phrases) - 1
                while low < high:
                    middle = (low + high) >> 1
                    low, high = (middle + 1, high) if phrases[middle] < hash64 else (low, middle)
                if phrases[low] == hash64:
                    if count == len(hits):
                        return row, previous_count
                    hits[count, 0], hits[count, 1], hits[count, 2], hits[count, 3] = row, low, word, last
                    count += 1
        row += 1
    return row, count
