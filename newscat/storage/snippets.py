"""Highlighting of a query's phrases, and snippet extraction."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from os.path import commonprefix

from newscat.storage.keys import ACRONYM_PERIOD, SEARCH_TOKENIZER
from newscat.storage.query import Phrase
from newscat.text.tokenizer import LETTER, SEPARATORS, SYMBOL_RANGES
from newscat.types import Spans

SNIPPET_LENGTH = 220
MAX_HIGHLIGHTED_LENGTH = 100_000
_LEADING_CONTEXT = 60
_MAX_MATCHES = 100
_LETTERS = re.compile(f"{LETTER}*")
_INSIDE_WORD = re.compile(f"(?<={LETTER}){LETTER}")
_GAP = re.compile(f"[{SEPARATORS}{SYMBOL_RANGES}]*")


class Highlighter:
    def __init__(self, phrases: Sequence[Phrase]) -> None:
        self._searches: list[tuple[str, list[list[str]], Phrase]] = []
        """For each phrase: a string that all its forms start with, and the tokens of each form."""
        for phrase in phrases:
            normalized = ACRONYM_PERIOD.sub("", SEARCH_TOKENIZER.normalize_text(phrase.text))
            if tokens := SEARCH_TOKENIZER.split_tokens(normalized):
                forms = [tokens, *([form] for form in phrase.forms)]
                self._searches.append((commonprefix([form[0] for form in forms]), forms, phrase))  # noqa: RUF071

    def find_spans(self, text: str) -> Spans:
        """Return the sorted, disjoint character ranges of the phrases in `text`."""
        if not self._searches or not text:
            return ()
        normalized, offsets = SEARCH_TOKENIZER.normalize_with_offsets(text)
        if ACRONYM_PERIOD.search(normalized):
            normalized, offsets = _remove_acronym_periods(normalized, offsets)
        spans: list[tuple[int, int]] = []
        for common_prefix, forms, phrase in self._searches:
            if common_prefix not in normalized:
                continue
            for tokens in forms:
                if (start := normalized.find(tokens[0])) < 0:
                    continue
                matches = _find_phrase(normalized, start, tokens[0], tokens[1:], phrase.is_prefix)
                if offsets:
                    matches = [_map_span(span, offsets) for span in matches]
                if phrase.is_acronym:
                    matches = [span for span in matches if _is_acronym_spelling(text[slice(*span)])]
                spans += matches
        if len(spans) < 2:
            return tuple(spans)
        merged: list[tuple[int, int]] = []
        for start, end in sorted(spans):
            if merged and start <= merged[-1][1]:
                merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
            else:
                merged.append((start, end))
        return tuple(merged)

    def build_snippet(self, text: str) -> tuple[str, Spans]:
        """Return about `SNIPPET_LENGTH` characters around the first match, and the spans within them."""
        spans = self.find_spans(text[:MAX_HIGHLIGHTED_LENGTH])
        if len(text) <= SNIPPET_LENGTH:
            return text.replace("\n", " "), spans
        start = 0
        if spans and spans[0][1] > SNIPPET_LENGTH - _LEADING_CONTEXT:
            start = max(0, min(spans[0][0] - _LEADING_CONTEXT, len(text) - SNIPPET_LENGTH))
            start = start and (text.find(" ", start, spans[0][0]) + 1 or start)
        end = start + SNIPPET_LENGTH
        if end < len(text) and (space := text.rfind(" ", end - 30, end)) > 0:
            end = space
        prefix, suffix = "…" * (start > 0), "…" * (end < len(text))
        shift = len(prefix) - start
        spans = tuple((first + shift, min(last, end) + shift) for first, last in spans if first < end)
        return f"{prefix}{text[start:end]}{suffix}".replace("\n", " "), spans


def _remove_acronym_periods(normalized: str, offsets: list[int] | None) -> tuple[str, list[int]]:
    """Return `normalized` as the index has it, and each original character's offset in that."""
    periods = [match.start() for match in ACRONYM_PERIOD.finditer(normalized)]
    shifted = [offset - bisect_left(periods, offset) for offset in offsets or range(len(normalized) + 1)]
    return ACRONYM_PERIOD.sub("", normalized), shifted


def _map_span(span: tuple[int, int], offsets: list[int]) -> tuple[int, int]:
    """Convert a range of the normalized text to one of the original."""
    start, end = span
    return bisect_right(offsets, start) - 1, bisect_right(offsets, offsets[bisect_left(offsets, end)]) - 1


def _is_acronym_spelling(text: str) -> bool:
    return text.isupper() or "." in text


def _find_phrase(
    text: str, start: int, first: str, rest: list[str], is_prefix: bool
) -> list[tuple[int, int]]:
    """Return the spans of the tokens `first, *rest`. `start` is the first offset of the string `first`."""
    spans: list[tuple[int, int]] = []
    while start >= 0 and len(spans) < _MAX_MATCHES:
        end = start + len(first)
        if not _INSIDE_WORD.match(text, start) and (not rest or (end := _match_tokens(text, end, rest))):
            if not _INSIDE_WORD.match(text, end):
                spans.append((start, end))
            elif is_prefix:
                spans.append((start, _skip_pattern(_LETTERS, text, end)))
        start = text.find(first, start + 1)
    return spans


def _match_tokens(text: str, offset: int, tokens: list[str]) -> int:
    """Return the end of `tokens` if they follow `offset`, and otherwise 0."""
    for token in tokens:
        start = _skip_pattern(_GAP, text, offset)
        if _INSIDE_WORD.match(text, start) or not text.startswith(token, start):
            return 0
        offset = start + len(token)
    return offset


def _skip_pattern(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start
