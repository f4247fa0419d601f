"""Word-overlap comparison of two titles or two texts."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from enum import Enum, auto
from functools import lru_cache
from itertools import chain, pairwise

from newscat.text.tokenizer import split_words

SENTENCE_BOUNDARY = re.compile(r"([.!?…।؟\n。！？](?:(?<=[\n。！？])|\]? +))")
"""Its one group captures a sentence's final punctuation and spaces, so `split` keeps every character."""
_COMPARED_LENGTH = 5000
_MIN_TITLE_OVERLAP = 0.6
_MIN_BIGRAM_OVERLAP = 0.4
_LONG_TEXT_WORDS = 200
_MAX_REPLACED_SHARE = 0.1
_LEAD_LENGTH = 300
_MIN_TRIGRAM_OVERLAP = 0.6
_MIN_LEAD_WORDS = 2
_MIN_OFF_TOPIC_LEAD_WORDS = 8
_MIN_TOPIC_WORD_LENGTH = 4
_NAME_OR_NUMBER = re.compile(r"(?:^|(?<=\w ))[^\W_a-z]\w*")


class Similarity(Enum):
    EQUAL = auto()
    SIMILAR = auto()
    DIFFERENT = auto()
    UNKNOWN = auto()
    """One side has no words."""


def compute_overlap[T](first: Iterable[T], second: Iterable[T]) -> float:
    """Return the overlap coefficient: the share of the smaller set that is in the larger, from 0 to 1."""
    first_set, second_set = set(first), set(second)
    return len(first_set & second_set) / max(1, min(len(first_set), len(second_set)))


def replaces_number(old: str, new: str) -> bool:
    """Return whether each text has a number that the other lacks, as dated or numbered editions do."""
    old_numbers, new_numbers = (set(re.findall(r"\d+", text[:_COMPARED_LENGTH])) for text in (old, new))
    return bool(old_numbers - new_numbers and new_numbers - old_numbers)


def replaces_word(old: str, new: str) -> bool:
    """Return whether each text has a word that the other lacks, other than by a change of spelling."""
    old_words, new_words = (set(split_words(text[:_COMPARED_LENGTH])) for text in (old, new))
    removed, added = old_words - new_words, new_words - old_words
    return bool(added) and any(
        word.isdigit() or not get_close_matches(word, added, 1, 0.75) for word in removed
    )


def count_topic_words(title: str, text: str) -> int:
    """Return how many of the longer words of `title` occur near the start of `text`."""
    topic_words = {
        word for word in split_words(title) if len(word) >= _MIN_TOPIC_WORD_LENGTH or not word.isascii()
    }
    return len(topic_words.intersection(split_words(text[:1000])))


def compare_titles(old: str, new: str) -> Similarity:
    """Compare two titles. Titles that differ in a number are `DIFFERENT`."""
    old_words, new_words = split_words(old), split_words(new)
    if old_words == new_words:
        return Similarity.EQUAL
    if not old_words or not new_words:
        return Similarity.UNKNOWN
    if compute_overlap(old_words, new_words) >= _MIN_TITLE_OVERLAP and not replaces_number(old, new):
        return Similarity.SIMILAR
    return Similarity.DIFFERENT


def compare_texts(old: str, new: str) -> Similarity:
    """Compare two texts. `SIMILAR` means that `new` could be an edit of `old`.

    Shared sentences are excluded first, so that a fixed introduction does not make two editions similar.
    """
    old_sentences, new_sentences = _split_sentences(old), _split_sentences(new)
    if not old_sentences or not new_sentences:
        return Similarity.UNKNOWN
    if old_sentences == new_sentences:
        return Similarity.EQUAL
    removed, added = old_sentences - new_sentences, new_sentences - old_sentences
    word_count = sum(map(len, old_sentences))
    is_minor = word_count >= _LONG_TEXT_WORDS and sum(map(len, removed)) <= _MAX_REPLACED_SHARE * word_count
    if not removed or not added or is_minor:
        return Similarity.SIMILAR
    overlap = compute_overlap(chain(*map(pairwise, removed)), chain(*map(pairwise, added)))
    return Similarity.SIMILAR if overlap >= _MIN_BIGRAM_OVERLAP else Similarity.DIFFERENT


def have_same_lead(first: str, second: str, title: str) -> bool:
    """Return whether two texts open alike, as copies of one report do.

    Words of `title` are no evidence, and leads that name different places, people or numbers do not match.
    """
    first_words, second_words = _split_lead(first[:_LEAD_LENGTH]), _split_lead(second[:_LEAD_LENGTH])
    shared_words = set(first_words).intersection(second_words).difference(_split_lead(title))
    if len(shared_words) < _MIN_LEAD_WORDS:
        return False
    if len(shared_words) < _MIN_OFF_TOPIC_LEAD_WORDS and not count_topic_words(title, first):
        return False  # Such as "Click here to read the full story."
    if first_words == second_words:
        return True
    if compute_overlap(_list_trigrams(first_words), _list_trigrams(second_words)) < _MIN_TRIGRAM_OVERLAP:
        return False
    length = min(len(first), len(second), _LEAD_LENGTH)
    return not (_has_other_name(first[:length], second) and _has_other_name(second[:length], first))


@lru_cache(maxsize=256)
def _split_sentences(text: str) -> frozenset[tuple[str, ...]]:
    sentences = SENTENCE_BOUNDARY.split(text[:_COMPARED_LENGTH])[::2]
    return frozenset(filter(None, (tuple(split_words(sentence)) for sentence in sentences)))


@lru_cache(maxsize=4096)
def _split_lead(text: str) -> tuple[str, ...]:
    return tuple(split_words(text))


def _list_trigrams(tokens: Sequence[str]) -> Iterable[tuple[str, str, str]]:
    return zip(tokens, tokens[1:], tokens[2:], strict=False)


def _has_other_name(text: str, other: str) -> bool:
    return any(name not in other for name in _NAME_OR_NUMBER.findall(text) if not name.islower())
