"""The definition of a word: one table of scripts, one normalizer and one tokenizer.

Model terms, search, duplicates and summaries differ only in the parameters of `Tokenizer`. The kernel reads
a table built from `MODEL_TOKENIZER.classify_character`, and is tested against `split_words`.
"""

import re
import string
import unicodedata
from dataclasses import dataclass
from enum import IntEnum
from itertools import accumulate, batched
from typing import NamedTuple

from newscat.exceptions import UsageError

MAX_WORD_LENGTH = 40
MAX_FOLD_LENGTH = 3
TABLE_SIZE = 0x32400
"""Every code point from here on, past the last CJK ideograph, is a separator."""


class Script(NamedTuple):
    ranges: str
    """First and last characters, as in a regex character class."""
    has_spaces: bool = False
    """Its words are delimited but take particles, so only search segments it by character."""


SCRIPTS = {
    "Thai and Lao": Script("\u0e00-\u0eff"),
    "Myanmar": Script("\u1000-\u109f"),
    "Khmer": Script("\u1780-\u17ff"),
    "Kana": Script("\u3040-\u30ff"),
    "Han": Script("\u3005-\u3007\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"),
    "Hangul": Script("\uac00-\ud7a3", has_spaces=True),
}
"""The scripts that are segmented by character."""
UNSPACED_RANGES = "".join(script.ranges for script in SCRIPTS.values() if not script.has_spaces)
SEGMENTED_RANGES = "".join(script.ranges for script in SCRIPTS.values())
SYMBOL_RANGES = "\u20a0-\u20cf\u2300-\u2bff\U0001f000-\U0001faff"
"""Currency signs, dingbats and emoji."""
SEPARATORS = r"\x00-/:-@\[-`{-\x7f"
"""All that separates tokens in normalized text: ASCII other than letters and digits."""
LETTER = f"[^{SEPARATORS}]"

_IGNORED_RANGES = (
    "\u00ad-\u00ad\u200c-\u200f\u2060-\u2060\ufeff-\ufeff"  # soft hyphen, joiners and direction marks
    "\u0300-\u036f\u3099-\u309a\ufe00-\ufe0f"  # accents, kana voicing and variation selectors
    "\u0591-\u05bd\u05bf-\u05bf\u05c1-\u05c2\u0640-\u0640\u064b-\u065f"  # Hebrew and Arabic vowels, tatweel
)
_NON_LETTER_RANGES = f"{SYMBOL_RANGES}\u2064-\u2069\u20e3-\u20e3"
"""With bidirectional isolates and the keycap, which Unicode 3.2 would make part of a word."""
_COMPOSED_RANGES = f"{SCRIPTS['Kana'].ranges}{SCRIPTS['Hangul'].ranges}й-йї-їў-ў"
_DECOMPOSED = re.compile(
    "[иИіІуУ\u1100-\u1112\u3041-\u30fe\uff66-\uff9d][\u0306\u0308\u1161-\u11c2\u3099\u309a\uff9e\uff9f]+"
)
_ASCII_EQUIVALENTS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"}
    | dict.fromkeys("’‘ʼʻ", "'")
    | dict.fromkeys("–—−", "-")
)
_SEPARATORS_TO_SPACES = re.sub(f"[{SEPARATORS}]".encode(), b" ", bytes(range(256)))
_NON_ASCII = re.compile(r"[^\x00-\x7f]")
_NON_ASCII_RUN = re.compile(r"[^\x00-\x7f][^\x00-\x7f]*")
_MAX_REPLACEMENTS = 20
_MAX_SPARSE_BYTES = 1.2
"""UTF-8 bytes per character, up to which translating only the non-ASCII runs of a text is faster."""
_URL_SCHEME = re.compile(rf"(?<!{LETTER})https?\Z")
_URL_CHARACTERS = string.ascii_letters + string.digits + string.punctuation


class CharacterClass(IntEnum):
    SEPARATOR = 0
    LETTER = 1
    STANDALONE = 2
    """A token by itself: a character of a segmented script, an emoji or a currency sign."""
    IGNORED = 3
    """Dropped without ending the word: an accent or a soft hyphen."""


def _is_in_ranges(character: str, ranges: str) -> bool:
    return any(first <= character <= last for first, _, last in batched(ranges, 3, strict=True))


class Tokenizer(dict[int, str]):
    """Folds case, accents and compatibility forms, and splits words. It is its own `str.translate` table.

    Parameters:
        segmented: ranges of the scripts in which each character is a token.
        symbols: ranges of the symbols that are tokens. None selects emoji, currency signs and `?!%`.
        pattern: regex for a token in normalized text.
        is_persistent: use Unicode 3.2 and treat newer characters as letters, so that no output depends
            on Python's version.
        keeps_composed: keep Hangul syllables, voiced kana and Cyrillic й, ї and ў as distinct letters.
    """

    def __init__(
        self,
        *,
        segmented: str = "",
        symbols: str | None = "",
        pattern: str = f"{LETTER}+",
        is_persistent: bool = True,
        keeps_composed: bool = True,
    ) -> None:
        self._segmented, self._symbols, self._pattern = segmented, symbols, re.compile(pattern)
        self._is_persistent, self._keeps_composed = is_persistent, keeps_composed
        self._unicode = unicodedata.ucd_3_2_0 if is_persistent else unicodedata
        folded_ascii = "".join(self.classify_character(chr(code))[1] for code in range(128))
        self._ascii_table = folded_ascii.encode() + bytes(range(128, 256))

    def __missing__(self, code: int) -> str:
        character_class, folded = self.classify_character(chr(code))
        self[code] = f" {folded} " if character_class is CharacterClass.STANDALONE else folded
        return self[code]

    def classify_character(self, character: str) -> tuple[CharacterClass, str]:
        """Return the class and the folded form. A separator folds to ASCII punctuation or a space."""
        if ord(character) >= TABLE_SIZE:
            return CharacterClass.SEPARATOR, " "
        normalize, category = self._unicode.normalize, self._unicode.category(character)
        folded = character if category == "Cn" else normalize("NFKC", normalize("NFKD", character).casefold())
        if not (self._keeps_composed and len(folded) == 1 and _is_in_ranges(folded, _COMPOSED_RANGES)):
            parts = (part for part in normalize("NFKD", folded) if not _is_in_ranges(part, _IGNORED_RANGES))
            folded = "".join(parts).translate(_ASCII_EQUIVALENTS)
        if not folded:
            return CharacterClass.IGNORED, ""
        if category[0] not in "SPZ" and all(map(self._is_letter, folded)):
            is_standalone = _is_in_ranges(folded[0], self._segmented)
            folded = folded if self._is_persistent else folded[:MAX_FOLD_LENGTH]
            return CharacterClass.STANDALONE if is_standalone else CharacterClass.LETTER, folded
        if len(folded) == 1 and self._is_symbol(character, folded):
            return CharacterClass.STANDALONE, folded
        return CharacterClass.SEPARATOR, folded if len(folded) == 1 and folded in string.punctuation else " "

    def _is_letter(self, character: str) -> bool:
        category = self._unicode.category(character)
        if not self._is_persistent:
            return category[0] in "LMN"
        return (category[0] in "LMN" or category == "Cn") and not _is_in_ranges(character, _NON_LETTER_RANGES)

    def _is_symbol(self, character: str, folded: str) -> bool:
        if self._symbols is not None:
            return _is_in_ranges(folded, self._symbols)
        is_emoji = self._unicode.category(character) == "So" and 0x2600 <= ord(character) != 0xFFFD
        return is_emoji or folded in "?!%" or self._unicode.category(folded) == "Sc"

    def _compose_letters(self, text: str) -> str:
        """Soft hyphens, which are ignored, replace the combining characters and so preserve offsets."""
        if not self._keeps_composed:
            return text
        return _DECOMPOSED.sub(
            lambda match: self._unicode.normalize("NFKC", match[0]).ljust(len(match[0]), "\xad"), text
        )

    def normalize_text(self, text: str) -> str:
        """Return `text` folded, with spaces around each non-ASCII character that is a token by itself."""
        if text.isascii():
            return text.lower()
        encoded = text.encode(errors="surrogatepass")
        if len(encoded) > _MAX_SPARSE_BYTES * len(text):
            return self._compose_letters(text).translate(self)
        text = encoded.translate(self._ascii_table).decode(errors="surrogatepass")
        return _NON_ASCII_RUN.sub(self._normalize_run, text)

    def _normalize_run(self, match: re.Match[str]) -> str:
        run = match[0]
        return self[ord(run)] if len(run) == 1 else self._compose_letters(run).translate(self)

    def normalize_with_offsets(self, text: str) -> tuple[str, list[int] | None]:
        """Return the normalized text and each character's offset in it, or None if no offset changes."""
        if text.isascii():
            return text.lower(), None
        text = self._compose_letters(text)
        non_ascii = set(_NON_ASCII.findall(text))
        if len(non_ascii) <= _MAX_REPLACEMENTS and all(len(self[ord(old)]) == 1 for old in non_ascii):
            for old in non_ascii:
                text = text.replace(old, self[ord(old)])
            return text.encode().lower().decode(), None
        parts = list(map(self.__getitem__, map(ord, text)))
        return "".join(parts), list(accumulate(map(len, parts), initial=0))

    def split_tokens(self, normalized_text: str) -> list[str]:
        """Return the tokens of a result of `normalize_text`."""
        return self._pattern.findall(normalized_text)

    def tokenize_text(self, text: str) -> list[str]:
        """Return the folded tokens of `text`."""
        return self.split_tokens(self.normalize_text(text))


MODEL_TOKENIZER = Tokenizer(
    segmented=UNSPACED_RANGES,
    symbols=None,
    pattern=f"{LETTER}+|[$?!%]",
    is_persistent=False,
    keeps_composed=False,
)


def split_at_separators(normalized_text: str) -> list[str]:
    """Return the runs of `LETTER` in a result of `normalize_text`."""
    encoded = normalized_text.encode(errors="surrogatepass").translate(_SEPARATORS_TO_SPACES)
    return list(filter(None, encoded.decode(errors="surrogatepass").split(" ")))


def split_words(text: str) -> list[str]:
    """Return the words of `text` as a model reads them, without `http://` and `https://` URLs."""
    head, *tails = text.split("://")
    parts, is_in_url = [MODEL_TOKENIZER.normalize_text(head)], False
    for tail in tails:
        parts[-1], scheme_count = _URL_SCHEME.subn("", parts[-1])
        if is_in_url or scheme_count:
            tail = tail.lstrip(_URL_CHARACTERS)
            is_in_url = not tail
        parts.append(MODEL_TOKENIZER.normalize_text(tail))
    return [word[:MAX_WORD_LENGTH] for word in MODEL_TOKENIZER.split_tokens(" ".join(parts))]


def format_term(term: str) -> str:
    """Return `term` for display: no spaces between characters of unspaced scripts, and Hangul composed."""
    joined, *parts = term.split(" ")
    for part in parts:
        is_unspaced = (
            part and joined and all(_is_in_ranges(edge, UNSPACED_RANGES) for edge in (joined[-1], part[0]))
        )
        joined += part if is_unspaced else f" {part}"
    return unicodedata.normalize("NFC", joined)


@dataclass(frozen=True)
class TermSettings:
    ngrams: int = 2
    """The maximum number of words in one term."""
    shortest_piece: int = 0
    longest_piece: int = 0
    """Character n-grams of each word, its two ends counting as characters; 0 for none."""
    piece_weight: float = 1.0
    stem: int = 0
    """A longer word also gives a prefix of this length; 0 for none."""
    title_terms: bool = False
    """A word of the title also gives a term of its own."""
    title_weight: float = 1.0
    half_weight_after: int = 0
    """A word this far into the text counts half, and later ones less still; 0 for no decay."""
    repeats: bool = False
    """A term counts 1 + ln(times), not once."""
    max_words: int = 5000
    """The maximum number of words read from the title, and from the text."""
    name_weight: float = 1.0
    """The weight of a word that its capitalization identifies as a proper name."""
    stop_words: tuple[str, ...] = ()
    """Words and phrases that are part of no term."""
    dictionary: tuple[str, ...] = ()
    """Phrases, and `/patterns/` in RE2's syntax, that count as one word."""
    segment_chinese: bool = False
    """The words that jieba finds count as one word, beside their characters."""

    @property
    def needs_token_flags(self) -> bool:
        return bool(self.stop_words or self.dictionary or self.segment_chinese or self.name_weight != 1)

    def __post_init__(self) -> None:
        limits = {
            "ngrams": (1, 3),
            "longest_piece": (0, 8),
            "shortest_piece": (min(1, self.longest_piece), self.longest_piece),
            "stem": (0, 20),
            "piece_weight": (0.1, 2),
            "name_weight": (0.1, 4),
            "title_weight": (0.1, 4),
            "half_weight_after": (0, 10_000),
            "max_words": (1, 10_000),
        }
        for name, (low, high) in limits.items():
            if not low <= getattr(self, name) <= high:
                raise UsageError(f"{name} must be between {low} and {high}, not {getattr(self, name)}.")
        for name in ("stop_words", "dictionary"):
            entries = getattr(self, name)
            if isinstance(entries, str) or not all(isinstance(entry, str) for entry in entries):
                raise UsageError(f"{name} must be a list of strings.")
            object.__setattr__(self, name, tuple(entries))
