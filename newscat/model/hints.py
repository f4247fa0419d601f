"""A publisher's own labels for a story, which are scored as the first words of its text."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice

HINT_EVIDENCE = "(the publisher's tags and link)"
"""The term under which an explanation lists a hint's words."""
_MAX_WORDS = 12
_LINK_DIRECTORIES = re.compile(r"https?://[^/?#]*/([^?#]*)/[^/?#]")
_SECTION_NAME = re.compile(r"(?![a-z]{2}-[a-z]{2}$)[a-z-]{3,}", re.IGNORECASE)
"""A directory that is shorter, has digits or is a locale such as en-us names no subject."""


def build_hint(tags: Iterable[str], link: str = "") -> str:
    """Return the first distinct words of an entry's `<category>` `tags`, and of its `link`'s directories."""
    match = _LINK_DIRECTORIES.match(link)
    sections = list(filter(_SECTION_NAME.fullmatch, match[1].split("/"))) if match else []
    return _select_words(" ".join([*tags, *sections]))


@lru_cache(4096)
def _select_words(labels: str) -> str:
    words = re.sub(r"[/_,-]", " ", labels).split()
    return " ".join(islice(dict.fromkeys(word.lower() for word in words), _MAX_WORDS))


def prepend_hint(hint: str, text: str | None) -> str:
    """Return the text to score for a story's `hint` and `text`."""
    return f"{hint}. {text or ''}" if hint else text or ""
