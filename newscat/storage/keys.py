"""Stored values that derive from a story's text: search index tokens and duplicate keys.

The index is contentless, so deleting a story requires the tokens that it was inserted with. No output here
may depend on Python's version, and changing one needs a migration that recomputes it.
"""

import json
import re
from functools import lru_cache
from itertools import filterfalse

from newscat.text.language import LANGUAGES
from newscat.text.tokenizer import (
    LETTER,
    SEGMENTED_RANGES,
    SYMBOL_RANGES,
    CharacterClass,
    Tokenizer,
    split_at_separators,
)
from newscat.utils.urls import compute_hash, normalize_link

_PLUSES = r"\+\+(?<=[a-z]\+\+)"
_SHARP = r"#(?<=[a-z]#)(?<![a-z0-9]{2}#)(?![a-z0-9])"
_LETTER_VARIANTS = str.maketrans(
    {"ð": "d", "þ": "th", "ħ": "h", "ŧ": "t"}
    | {"\u06a9": "\u0643", "\u0671": "\u0627", "\u0670": ""}  # Persian kaf, alef wasla, superscript alef
    | dict.fromkeys("\u06cc\u0649", "\u064a")  # Persian yeh and alef maksura
    | dict.fromkeys("\u0629\u06c1\u06c3\u06d5", "\u0647")  # teh marbuta and the variants of heh
    | {"\u0901": "\u0902", "\u093c": ""}  # Devanagari candrabindu and nukta
    | {chr(zero + digit): str(digit) for zero in (0x660, 0x6F0, 0x966) for digit in range(10)}
)


class _SearchTokenizer(Tokenizer):
    """It also folds the letters and digits that readers of a script type in several ways."""

    def classify_character(self, character: str) -> tuple[CharacterClass, str]:
        character_class, folded = super().classify_character(character)
        folded = folded.translate(_LETTER_VARIANTS)
        return character_class if folded else CharacterClass.IGNORED, folded


SEARCH_TOKENIZER = _SearchTokenizer(
    segmented=SEGMENTED_RANGES, symbols=SYMBOL_RANGES, pattern=f"{LETTER}+(?:{_PLUSES}|{_SHARP})?"
)
# FTS5 would drop the signs of C++, C# and AT&T, but private-use characters are letters to it.
_SIGN_ENCODINGS = (
    ("++", re.compile(_PLUSES), "\ue000 "),
    ("#", re.compile(_SHARP), "\ue001 "),
    ("&", re.compile(r"&(?<=[a-z]&)(?=[a-z])"), " \ue002 "),
)
AUTHOR_MARKER, TAG_MARKER, ACRONYM_MARKER = "\ue003", "\ue004", "\ue005"
"""The first character of each token in the column `markers`, which no word of a query can match."""
ACRONYM_PERIOD = re.compile(rf"\.(?<=[a-z]\.)(?<!{LETTER}[a-z]\.)(?=[a-z](?!{LETTER}))")
"""In normalized text, the inner periods of U.S.A., which the index omits."""
_DOTTED_ACRONYM = re.compile(rf"(?<!{LETTER})[a-z](?:\.[a-z](?!{LETTER}))+")
_PERIOD_BEFORE_LETTER = re.compile(r"\.[A-Za-z](?![A-Za-z0-9])")
_CAPITAL = "[A-ZÀ-ÖØ-ÞΑ-ΩЀ-Я]"
_CAPITALS = re.compile(f"{_CAPITAL}{_CAPITAL}+")
_MAX_ACRONYM_LENGTH = 4
_INDEX_TOKEN = re.compile(f"{LETTER}+")

_HEADLINE_TOKENIZER = Tokenizer(
    symbols="£-£€-€¥-¥",
    pattern=rf"(?:(?<!{LETTER})[-+])?\d+(?:[.,:]\d+)+|(?<!{LETTER})[-+]\d+|{LETTER}+[+#]*|\$",
)
_NUMBER_OR_SIGN = re.compile(r"[-.,:+#$](?:\d|(?<=[+#$]))")
"""It matches wherever a token of `_HEADLINE_TOKENIZER` is more than a run of letters and digits."""
_INTRAWORD_PUNCTUATION = re.compile(r"'|\.(?<=\b[a-z]\.)(?=[a-z]\b)|,(?<=\d,)(?=\d{3}\b)")
"""Apostrophes, the period in U.S. and the comma in 1,000."""
_NOTICE = re.compile(
    rf"(?:{'|'.join(language.notice_pattern for language in LANGUAGES.values())}) ?(?::|- |(?<=\d)-)"
)
_SUFFIX = re.compile(r" (?:[-|] ((?:(?! - )[^|]){2,60})|\(([^()]{2,60})\))$")
_PUBLISHER = re.compile("|".join(language.publisher_pattern for language in LANGUAGES.values()))
_FILLER_WORDS = {word for language in LANGUAGES.values() for word in language.headline_filler_words.split()}
_SEGMENTED_CHARACTER = re.compile(f"[{SEGMENTED_RANGES}]")
_MIN_HEADLINE_WORDS, _MIN_HEADLINE_CHARACTERS = 3, 8


def build_index_text(text: str) -> str:
    """Return `text` in the form that FTS5 splits into the tokens of `SEARCH_TOKENIZER`."""
    text = SEARCH_TOKENIZER.normalize_text(text)
    for sign, pattern, encoding in _SIGN_ENCODINGS:
        if sign in text:
            text = pattern.sub(encoding, text)
    return (ACRONYM_PERIOD.sub("", text) if "." in text else text).replace("\x00", " ")


def is_acronym(text: str) -> bool:
    """Return whether `text` is a short word in capitals, whose letter case the index records."""
    return len(text) <= _MAX_ACRONYM_LENGTH and bool(_CAPITALS.fullmatch(text))


def is_dotted_acronym(text: str) -> bool:
    """Return whether `text` is like `U.S.`, in any letter case."""
    return "." in text and bool(_DOTTED_ACRONYM.fullmatch(text.lower().removesuffix(".")))


@lru_cache(10_000)
def mark_tokens(marker: str, text: str) -> str:
    """Return the tokens of `text`, each starting with `marker`."""
    return " ".join(marker + token for token in _INDEX_TOKEN.findall(build_index_text(text)))


def build_index_columns(
    title: str, summary: str, content: str, author: str, publisher_tags: str
) -> tuple[str, str, str]:
    """Return the columns `title`, `text` and `markers` of `search_index`. `publisher_tags` is JSON."""
    text = build_searchable_text(summary, content)
    whole_text = f"{title}\n{text}"
    acronyms = [word for word in _CAPITALS.findall(whole_text) if len(word) <= _MAX_ACRONYM_LENGTH]
    if _PERIOD_BEFORE_LETTER.search(whole_text):
        acronyms += _DOTTED_ACRONYM.findall(SEARCH_TOKENIZER.normalize_text(whole_text))
    markers = acronyms and [mark_tokens(ACRONYM_MARKER, acronym) for acronym in dict.fromkeys(acronyms)]
    if author:
        markers.append(mark_tokens(AUTHOR_MARKER, author))
    if publisher_tags != "[]":
        # The separator keeps a phrase from spanning two tags.
        markers.append(
            f" {TAG_MARKER} ".join(mark_tokens(TAG_MARKER, tag) for tag in json.loads(publisher_tags))
        )
    return build_index_text(title), build_index_text(text), " ".join(markers)


def build_index_row(title: str, summary: str, content: str) -> tuple[str, str]:
    """Return the columns `title` and `text` of `search_index`, which are all that format version 2 has."""
    return build_index_text(title), build_index_text(build_searchable_text(summary, content))


def build_searchable_text(summary: str, content: str) -> str:
    """Return `content`, preceded by `summary` unless it contains it."""
    return f"{summary}\n{content}" if content and summary not in content else content or summary


def compute_link_key(url: str) -> int | None:
    """Return a hash of `url` without tracking parameters, or None for a site's front page."""
    parts = normalize_link(url)
    return compute_hash("\n".join(parts)) if any(parts[1:]) else None


def compute_headline_key(title: str, feed_name: str = "", url: str = "") -> int | None:
    """Return a hash of the word sequence of `title`, or None if it is too short.

    Filler words, a leading notice and a trailing publisher are ignored. The publisher is a well-known one,
    or part of `feed_name` (the feed's title and URL) or of the host of `url`.
    """
    title = _INTRAWORD_PUNCTUATION.sub("", _HEADLINE_TOKENIZER.normalize_text(title[:1000])).strip()
    if notice := _NOTICE.match(title):
        title = title[notice.end() :]
    if (suffix := _SUFFIX.search(title)) and _is_publisher(suffix[1] or suffix[2], feed_name, url):
        title = title[: suffix.start()]
    if _NUMBER_OR_SIGN.search(title):
        tokens = _HEADLINE_TOKENIZER.split_tokens(title)
    else:  # The same tokens, three times as fast.
        tokens = split_at_separators(title)
    words = list(filterfalse(_FILLER_WORDS.__contains__, tokens))
    if not title.isascii() and len(_SEGMENTED_CHARACTER.findall(title)) >= _MIN_HEADLINE_CHARACTERS:
        return compute_hash("".join(words))
    return compute_hash(" ".join(words)) if len(words) >= _MIN_HEADLINE_WORDS else None


def _is_publisher(suffix: str, feed_name: str, url: str) -> bool:
    source = _HEADLINE_TOKENIZER.normalize_text(feed_name + "".join(url.split("/", 3)[2:3]))
    name, source = ("".join(filter(str.isalnum, text)) for text in (suffix.removeprefix("the "), source))
    return (len(name) > 2 and name in source) or bool(_PUBLISHER.fullmatch(suffix))
