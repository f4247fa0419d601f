"""Conversion of a feed's text fields to plain text."""

import re
from contextlib import suppress
from typing import Literal

from newscat.feeds.markup import PARAGRAPH_SEPARATOR, contains_markup, extract_text, unescape_entities

type TextType = Literal["plain", "html", "undeclared"]

SUMMARY_LENGTH = 600
_BLANK_LINE = re.compile(r"\n[^\S\n]*+\n")
_ESCAPED_MARKUP = re.compile(
    r"^\s*+&lt;(?:p|div|img|a|h\d|span|b|strong|table|ul|figure)(?:\s|&gt;)|&lt;a href=(?:\"|&quot;)http"
)
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f-\x9f\xad\u200b\ufeff\ufffc\ud800-\udfff]")
_C1_CONTROL = re.compile("[\x80-\x9f]")
# UTF-8 punctuation and accents that the publisher's software decoded as Windows-1252.
_MOJIBAKE = re.compile("â€[™œ\x9d˜“”¦¢]|Ã[¡-¼]|Â[\xa0£©«®°·»]")


def clean_line(value: str, text_type: TextType = "undeclared") -> str:
    """Return a title or a name as one line of plain text.

    A `value` whose `text_type` is "plain" keeps its tags and character references.
    """
    if text_type != "plain":
        value = _strip_cdata_markers(value)
        has_markup = "<" in value and contains_markup(value, is_title=True)
        value = extract_text(value) if has_markup else unescape_entities(value)
    return " ".join(_repair_characters(value).split())


def extract_paragraphs(value: str, text_type: TextType = "undeclared") -> str:
    """Return the text of a story with one paragraph per line.

    A `value` whose `text_type` is "plain" keeps its tags and character references.
    """
    has_markup = False
    if text_type != "plain":
        value = _strip_cdata_markers(value)
        if "<" in value:
            has_markup = text_type == "html" or contains_markup(value)
        elif "&lt;" in value and _ESCAPED_MARKUP.search(value):
            unescaped = unescape_entities(value, repeat=False)
            if has_markup := contains_markup(unescaped):
                value = unescaped
    if has_markup:
        value = extract_text(value)
    else:
        value = _BLANK_LINE.sub(
            PARAGRAPH_SEPARATOR, value if text_type == "plain" else unescape_entities(value)
        )
    paragraphs = _repair_characters(value).split(PARAGRAPH_SEPARATOR)
    return "\n".join([" ".join(words) for paragraph in paragraphs if (words := paragraph.split())])


def split_summary_and_text(summary: str, text: str) -> tuple[str, str]:
    """Return a one-line summary of at most `SUMMARY_LENGTH` characters and an ellipsis, and the full text.

    Every word of both arguments is in one of the results. The text is empty if it equals the summary.
    """
    if not text or f" {_join_lines(text)} " in f" {_join_lines(summary)} ":
        text = max(text, summary, key=len)
    elif len(summary) > SUMMARY_LENGTH:
        text = merge_texts(summary, text)
    summary = _join_lines(summary or text)
    if len(summary) > SUMMARY_LENGTH:
        head = summary[:SUMMARY_LENGTH]
        summary = head[: head.rfind(" ", SUMMARY_LENGTH // 2)].rstrip(",;:") + "…"
    return summary, "" if text == summary else text


def is_excerpt(excerpt: str, text: str) -> bool:
    """Return whether `text` contains `excerpt`, ignoring line breaks and a trailing ellipsis."""
    return _join_lines(excerpt).rstrip(" .…[]") in _join_lines(text)


def merge_texts(first: str, second: str) -> str:
    """Return `second`, preceded by the paragraphs of `first` that it lacks."""
    if is_excerpt(first, second):
        return second
    paragraphs = set(second.split("\n"))
    return "\n".join([*(paragraph for paragraph in first.split("\n") if paragraph not in paragraphs), second])


def repair_latin1(value: str) -> str:
    """Undo the publisher's decoding of UTF-8 or Windows-1252 as Latin-1."""
    if value.isascii():
        return value
    with suppress(UnicodeError):
        value = value.encode("latin-1").decode()
    return _C1_CONTROL.sub(
        lambda match: match[0].encode("latin-1").decode("cp1252", "ignore") or match[0], value
    )


def _join_lines(text: str) -> str:
    return text.replace("\n", " ")


def _strip_cdata_markers(value: str) -> str:
    """Remove the markers of a CDATA section that was escaped along with its content."""
    if "<![CDATA[" in value and value.lstrip().startswith("<![CDATA["):
        return value.replace("<![CDATA[", "").replace("]]>", "")
    if "&lt;![CDATA[" in value and value.lstrip().startswith("&lt;![CDATA["):
        return value.replace("&lt;![CDATA[", "").replace("]]&gt;", "")
    return value


def _repair_characters(value: str) -> str:
    if "â€" in value or "Ã" in value or "Â" in value:
        value = _MOJIBAKE.sub(_decode_mojibake, value)
    return _INVISIBLE.sub("", value)


def _decode_mojibake(match: re.Match[str]) -> str:
    return b"".join(character.encode("cp1252", "ignore") or b"\x9d" for character in match[0]).decode()
