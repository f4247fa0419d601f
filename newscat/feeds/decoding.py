"""Selection of a document's character encoding, following RFC 7303 section 3."""

import codecs
import re
from contextlib import suppress

_SIGNATURES = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (b"<\0", "utf-16-le"),
    (b"\0<", "utf-16-be"),
)
_DECLARATION = re.compile(rb"""<\?xml[^>]{0,100}encoding\s*=\s*["']([\w.:-]+)""")
_SUPERSETS = {
    "iso8859-1": "cp1252",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
}
# Encodings that `decode_document` has excluded before it reads a label, and codecs that are not charsets.
_EXCLUDED_CODECS = re.compile(r"ascii|utf-|.*escape|idna|punycode|undefined")


def decode_document(body: bytes, charset: str = "") -> str:
    """Decode `body` by its BOM, else the HTTP `charset`, else its XML declaration.

    A label that the bytes contradict is skipped. An invalid byte affects only its own character.
    """
    for signature, encoding in _SIGNATURES:
        if body.startswith(signature):
            return body.decode(encoding, "replace")
    body = body.removeprefix(codecs.BOM_UTF8)
    if b"\x1b$" not in body:  # ISO-2022 uses seven bits, so it is also valid UTF-8.
        with suppress(UnicodeDecodeError):
            return body.decode()
    valid_text = body.decode(errors="ignore")
    invalid_count = len(body) - len(valid_text.encode())
    multibyte_count = len(body) - invalid_count - len(valid_text.encode("ascii", "ignore"))
    if multibyte_count >= max(1, 2 * invalid_count):  # UTF-8 with some Windows-1252 bytes.
        table = {0xDC00 + byte: bytes([byte]).decode("cp1252", "ignore") for byte in range(128, 256)}
        return body.decode(errors="surrogateescape").translate(table)
    declaration = _DECLARATION.search(body[:1000])
    labels = (charset, declaration[1].decode() if declaration else "")
    encodings = list(dict.fromkeys(filter(None, map(_get_encoding, labels))))
    encodings = [encoding for encoding in encodings if _is_valid(body, encoding)] or encodings
    if encodings and encodings[0] != "cp1252":
        return body.decode(encodings[0], "replace")
    # Servers send Latin-1 by default, and almost any bytes are valid in it, so it needs a statistical test.
    # Western text has isolated non-ASCII bytes; long runs of them indicate another script.
    if len(encodings) > 1 or 2 * sum(map(len, re.findall(rb"[\x80-\xff]{4,}", body))) > invalid_count > 20:
        return body.decode(_detect_encoding(body, encodings), "replace")
    return body.decode("cp1252", "replace")


def _get_encoding(label: str) -> str:
    """Return the codec name for `label`, or "" if it is unknown or excluded."""
    with suppress(LookupError, ValueError):
        name = codecs.lookup(label).name
        if not _EXCLUDED_CODECS.match(name) and b"<rss".decode(name) == "<rss":
            return _SUPERSETS.get(name, name)
    return ""


def _is_valid(body: bytes, encoding: str) -> bool:
    try:
        body.decode(encoding)
    except UnicodeDecodeError:
        return False
    return True


def _detect_encoding(body: bytes, labelled_encodings: list[str]) -> str:
    """Return the more probable of two `labelled_encodings`, or with fewer the most probable of all."""
    import chardet

    sample = b" ".join(piece for piece in re.split(rb"[<>]", body[:200_000]) if not piece.isascii())
    results = chardet.detect_all(sample, ignore_threshold=True, prefer_superset=True, compat_names=False)
    ranking = [_get_encoding(result["encoding"] or "") for result in results]
    if len(labelled_encodings) < 2:
        return next(filter(None, ranking), "cp1252")
    # Compare decoded text, because the detector may name another encoding that agrees on these bytes.
    by_text = {sample.decode(encoding, "replace"): encoding for encoding in reversed(labelled_encodings)}
    matches = (by_text.get(sample.decode(encoding, "replace")) for encoding in ranking if encoding)
    return next(filter(None, matches), labelled_encodings[1])
