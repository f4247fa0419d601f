"""Character encoding detection for text tables, with chardet."""

import codecs
from collections.abc import Iterable
from itertools import chain

import chardet

_CANDIDATE_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"),
    *("gb18030", "big5hkscs", "cp932", "euc_jis_2004", "cp949", "iso8859-2", "koi8-r", "mac-roman"),
)
_MIN_UTF8_LINE_SHARE = 0.05
"""Lines in a legacy encoding are rarely valid UTF-8, so from this share on a file is read as UTF-8."""
_CHECKED_LINE_BYTES = 2**16


def detect_encoding(first_block: bytes, later_blocks: Iterable[bytes]) -> str | None:
    """Return a file's codec name, or None if it is not text. Blocks are consumed up to the first non-ASCII.

    A file that mixes UTF-8 with another encoding is reported as UTF-8, so that decoding names the bad line.
    """
    if b"\0" in first_block:  # UTF-16 and UTF-32 cannot be split into lines before decoding.
        sample = first_block
    else:
        block = next((block for block in chain([first_block], later_blocks) if not block.isascii()), b"")
        # ASCII lines are the same in every candidate, and would outweigh the few lines that differ.
        lines = [line for line in block.splitlines(keepends=True) if not line.isascii()]
        if sum(map(_is_utf8, lines)) >= _MIN_UTF8_LINE_SHARE * len(lines):
            return "utf-8"
        sample = b"".join(lines)
    results = chardet.detect_all(
        sample, ignore_threshold=True, include_encodings=_CANDIDATE_ENCODINGS, compat_names=False
    )
    return max(results, key=_score_with_prior)["encoding"]


def _is_utf8(line: bytes) -> bool:
    """Only the start of a long line is checked, since a block may end inside one of its characters."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        decoder.decode(line[:_CHECKED_LINE_BYTES], final=len(line) < _CHECKED_LINE_BYTES)
    except UnicodeDecodeError:
        return False
    return True


def _score_with_prior(result: chardet.DetectionDict) -> float:
    """On a few words confidences nearly tie, so the most common legacy encoding gets a small bonus."""
    confidence = result["confidence"]
    return confidence + (min(max(confidence, 0.01), 0.05) if result["encoding"] == "cp1252" else 0)
