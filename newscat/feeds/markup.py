"""Detection and removal of HTML tags in feed text, in linear time.

An HTML5 tree builder is unsuitable here. It is quadratic in nesting depth and misnested formatting
elements, and it discards the text after `k<n`, `List<String>` or an unclosed `<textarea>`.
"""

import html
import re
from functools import lru_cache
from itertools import compress

PARAGRAPH_SEPARATOR = "\u2029"

_BLOCK_NAMES = """address article aside blockquote br caption center dd details div dl dt fieldset
    figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr legend li main ol p pre section summary
    table td th tr ul"""
# Scripts, controls, fallback content and ruby annotations.
_HIDDEN_NAMES = """audio button iframe nav noembed noframes noscript object rp rt script select style svg
    template textarea video"""
_OTHER_NAMES = """a abbr acronym area b base bdi bdo big blink body canvas circle cite code col colgroup
    data datalist del dfn dialog em embed font g head html i img input ins kbd label line link map mark
    marquee math menu meta meter nobr optgroup option output param path picture polygon progress q rb rect
    ruby s samp small source span strike strong sub sup tbody tfoot thead time title track tt u use var
    wbr"""
_BLOCK_ELEMENTS = frozenset(_BLOCK_NAMES.split())
_HIDDEN_ELEMENTS = frozenset(_HIDDEN_NAMES.split())
HTML_ELEMENTS = _BLOCK_ELEMENTS.union(_HIDDEN_ELEMENTS, _OTHER_NAMES.split())
_CODE_ELEMENTS = frozenset({"code", "kbd", "pre", "samp", "tt"})
# The classes of sharing and related-post widgets.
_WIDGET_NAMES = ("feedflare", "sharedaddy", "yarpp-related", "mf-viral", "screen-reader-text")
_WIDGET_CLASS = re.compile(rf"""class=["']?(?:[^"'=]*\s)?(?:{"|".join(_WIDGET_NAMES)})(?![\w-])""")
_HIDDEN_ATTRIBUTE = re.compile(r"""(?:\s++[\w-]++(?:="[^"]*+"|='[^']*+')?+)*?\s++hidden(?![\w-])""")
# Groups: source, slash, name, attributes, closing bracket. An unterminated tag or comment also matches,
# so no character is scanned twice.
_TOKEN = re.compile(
    r"""(<(?:(/?)([a-zA-Z][\w:-]*+)((?:[\s/](?:[^<>=]++|=\s*+(?:"[^"]*+"|'[^']*+')?+)*+)?+)(>?)"""
    r"|!--.*?(?:-->|\Z)|(?:!(?i:doctype)|!\[(?:end)?if|\?xml)[^<>]*+>))",
    re.DOTALL,
)
_ATTRIBUTE_SYNTAX = re.compile(r"""^[\s/]*+[\w-]*+[\s/]*+$|^\s++[\w:-]{2,}+\s*+=|=["']""")
_QUOTED_VALUE = re.compile(r"""=["']""")
_UP_TO_LAST_VALUE = re.compile(r"""\A.*=(?:"[^"]*+"?|'[^']*+'?)""", re.DOTALL)
_ENTITY = re.compile(r"&(?:#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|[a-zA-Z]\w{1,30});")
_ENTITY_EXCEPT_BRACKETS = re.compile(rf"(?!&[lg]t;){_ENTITY.pattern}")
_PROSE_BEFORE = re.compile(r"[\w,] $|[`“‘]$")
_PROSE_AFTER = re.compile(r" [^\W\d_]|[,.?:`”’]")
_unescape_reference = lru_cache(1024)(html.unescape)


def unescape_entities(text: str, *, repeat: bool = True) -> str:
    """Decode character references that end in `;`, which leaves `?a=1&copy=2` intact.

    With `repeat`, decode doubly escaped references too, except `&lt;` and `&gt;`.
    """
    if "&" in text:
        text = _ENTITY.sub(_decode_entity, text)
        if repeat and "&" in text:
            text = _ENTITY_EXCEPT_BRACKETS.sub(_decode_entity, text)
    return text


def _decode_entity(match: re.Match[str]) -> str:
    return _unescape_reference(match[0])


def contains_markup(text: str, *, is_title: bool = False) -> bool:
    """Return whether `text`, of undeclared type, is HTML and not prose with angle brackets.

    `is_title` requires stronger evidence, because a title often starts or ends with the name of a tag.
    """
    opened_names = set()
    for token in _TOKEN.finditer(text):
        source, slash, name, attributes, bracket = token.groups()
        start, end = token.span()
        before, after = text[max(0, start - 2) : start], text[end : end + 2]
        if is_title:
            before, after = before or "a ", after or " a"
        is_quoted = is_in_sentence(before, after)
        if name is None:
            if not is_quoted and source.endswith(">"):
                return True
            continue
        name = name.lower()
        has_values = _QUOTED_VALUE.search(attributes)
        if not bracket:
            if has_values and name in HTML_ELEMENTS and end == len(text) and not is_title:
                return True
        elif slash:
            if name in opened_names and not (is_quoted and name in _HIDDEN_ELEMENTS):
                return True
            if name in HTML_ELEMENTS and not (is_quoted or is_title or before.endswith(" ")):
                return True
        elif len(name) > 1 or _ATTRIBUTE_SYNTAX.search(attributes):
            if name in HTML_ELEMENTS:
                opened_names.add(name)
                has_attributes = "=" in attributes or attributes.endswith("/")
                if has_attributes and (name == "img" or not (is_title or is_quoted)):
                    return True
                if not is_quoted and name in ("br", "hr", "p", "li"):
                    return True
                if not before and not _PROSE_AFTER.match(after):
                    return True
            elif has_values and not (is_quoted or is_title):
                return True
    return False


def is_in_sentence(before: str, after: str) -> bool:
    """Return whether a tag between the strings `before` and `after` is positioned like a word."""
    if before[-1:] + after[:1] in ('""', "''", "()"):
        return True
    return bool(_PROSE_AFTER.match(after) and _PROSE_BEFORE.search(before[-2:]))


def extract_text(markup: str) -> str:
    """Return the visible text of `markup`, with `PARAGRAPH_SEPARATOR` at block boundaries."""
    parts = _TOKEN.split(markup)
    closed_names = {name.lower() for name in set(compress(parts[3::6], parts[2::6]))}
    output = [unescape_entities(parts[0])]
    # Per element name, the output index of each open element, or None if the element is visible. Visible
    # elements are listed only inside a hidden one of their name.
    open_elements: dict[str, list[int | None]] = {}
    code_depth, has_widgets = 0, any(name in markup for name in _WIDGET_NAMES)
    for before, source, slash, name, attributes, bracket, text in zip(
        *(parts[offset::6] for offset in range(7)), strict=False
    ):
        name = name and name.lower()
        if name == "rb" or (name == "ruby" and slash):  # These imply the end tags of ruby annotations.
            _discard_unclosed(output, open_elements.pop("rp", []) + open_elements.pop("rt", []))
        if name is None:
            pass
        elif not bracket:
            # Of a truncated or malformed tag, keep only what follows its quoted attributes.
            is_tag = name in HTML_ELEMENTS and _QUOTED_VALUE.search(attributes)
            text = (_UP_TO_LAST_VALUE.sub("", source) if is_tag else source) + text
        elif slash:
            if open_elements and (stack := open_elements.get(name)) and (index := stack.pop()) is not None:
                del output[index:]
            if name in _BLOCK_ELEMENTS:
                output.append(PARAGRAPH_SEPARATOR)
            if code_depth and name in _CODE_ELEMENTS:
                code_depth -= 1
        elif not _is_element(name, attributes, name in closed_names, before, text):
            text = source + text
        else:
            if name in _BLOCK_ELEMENTS:
                output.append(PARAGRAPH_SEPARATOR)
            if attributes[-1:] != "/":
                if (
                    name in _HIDDEN_ELEMENTS
                    or (has_widgets and _WIDGET_CLASS.search(attributes))
                    or ("hidden" in attributes and _HIDDEN_ATTRIBUTE.match(attributes))
                ):
                    open_elements.setdefault(name, []).append(len(output))
                elif name in open_elements:
                    open_elements[name].append(None)
                code_depth += name in _CODE_ELEMENTS
        if text:
            output.append(unescape_entities(text, repeat=not code_depth) if "&" in text else text)
    # A description can be truncated inside a script or a style sheet.
    _discard_unclosed(output, open_elements.get("script", []) + open_elements.get("style", []))
    return "".join(output)


def _discard_unclosed(output: list[str], start_indices: list[int | None]) -> None:
    del output[min(filter(None, start_indices), default=len(output)) :]


def _is_element(name: str, attributes: str, has_end_tag: bool, before: str, after: str) -> bool:
    """Return whether a start tag is markup, as opposed to `<String>` or the `<b and c>` of an inequality."""
    if len(name) == 1 and attributes and not _ATTRIBUTE_SYNTAX.search(attributes):
        return False
    if has_end_tag or attributes.endswith("/"):
        return True
    if name in HTML_ELEMENTS:
        is_structural = name in _BLOCK_ELEMENTS or (bool(attributes) and name not in _HIDDEN_ELEMENTS)
        return is_structural or not is_in_sentence(before, after)
    return bool(_QUOTED_VALUE.search(attributes))
