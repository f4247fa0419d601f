"""XML parsing within the limits: strict first, with a repair pass for ill-formed documents."""

import re
from collections import Counter
from html import escape
from html.entities import html5
from typing import NamedTuple

from lxml import etree

from newscat.feeds.limits import (
    MAX_ELEMENTS,
    MAX_ENTITY_EXPANSION,
    MAX_NAMESPACE_LENGTH,
    MAX_NESTING,
    FeedError,
)
from newscat.feeds.markup import HTML_ELEMENTS, is_in_sentence

type Element = etree.Element

_MAX_ENTITY_DEPTH = 16
_NESTING_MESSAGE = f"Its XML nests more than {MAX_NESTING:,} deep, which no real feed needs."
_EXCEEDS_NESTING = etree.XPath(f"boolean({'/*' * (MAX_NESTING + 1)})")
_LONG_NAMESPACE = re.compile(
    rf"""xmlns(?<=\sxmlns)[^\s=]*+\s*+=\s*+(["'])(?:(?!\1).){{{MAX_NAMESPACE_LENGTH + 1}}}""", re.DOTALL
)
_ILLEGAL_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_CDATA_OR_COMMENT = re.compile(r"(<!\[CDATA\[.*?(?:\]\]>|\Z)|<!--.*?(?:-->|\Z))", re.DOTALL)
_SECTION_START = re.compile(r"<!\[CDATA\[|<!--")
_PROLOG_TOKEN = re.compile(
    r"""<!--.*?(?:-->|\Z)|<!ENTITY\s++([^\s<]++)\s++("[^"]*+"|'[^']*+')|<(?=[^\W\d])""", re.DOTALL
)
_REFERENCE = re.compile(r"&(?!(?:amp|lt|gt|quot|apos);)(?:(#\d{1,8}|#[xX][0-9a-fA-F]{1,8}|[\w.-]{1,64});)?")
_LETTER = "A-Za-z_\xc0-\xd6\xd8-\xf6\xf8-\u02ff\u037f-\u1fff\u3001-\ud7ff"
_NAME = f"[{_LETTER}][{_LETTER}0-9.:-]*+"
# Groups: slash, name, attributes, closing bracket. An unterminated tag also matches, which keeps it linear.
_TAG = re.compile(
    rf"""<(/?)({_NAME})((?:[\s/](?:[^<>=]++|=\s*+(?:"[^"<]*+"|'[^'<]*+'|"[^"=]*+"(?=[\s/>]))?+)*+)?+)(>?)"""
    r"|<\?[^<>]*+>|<!(?i:doctype)[^<>]*+>"
)
_ATTRIBUTE = re.compile(rf"""({_NAME})(?:\s*+=\s*+(?:"([^"]*+)"|'([^']*+)'|(\S++)))?""")
_ENTRY_ELEMENTS = frozenset({"item", "entry"})
_CONTAINER_ELEMENTS = _ENTRY_ELEMENTS.union(
    ("rss", "rdf", "feed", "channel", "items", "author", "group", "opml", "body", "outline", "urlset", "news")
)


class XmlDocument(NamedTuple):
    root: Element
    is_truncated: bool = False
    partial_entry: Element | None = None
    """The entry element inside which the document is truncated."""


class _OpenElement(NamedTuple):
    name: str
    local_name: str
    output_index: int
    source: str


def split_prolog(text: str) -> tuple[dict[str, str], str]:
    """Return the internal entities that `text` declares, and `text` from its first element on."""
    entities = {}
    for token in _PROLOG_TOKEN.finditer(text):
        if token[1]:
            entities[token[1]] = token[2][1:-1]
        elif token[0] == "<":
            return entities, text[token.start() :]
    return entities, ""


def parse_xml(text: str, entities: dict[str, str]) -> XmlDocument:
    """Parse `text`, which starts at its root element, so libxml2 never receives a DTD.

    Raises:
        FeedError: A limit on elements, nesting, namespaces or the expansion of `entities` is exceeded.
    """
    if text.count("<") > MAX_ELEMENTS:
        markup = _CDATA_OR_COMMENT.sub("", text)
        if markup.count("<") - markup.count("</") > MAX_ELEMENTS:
            raise FeedError(f"It has more than {MAX_ELEMENTS:,} XML elements, which no real feed needs.")
    try:
        document = XmlDocument(_build_tree(text, recover=False))
    except etree.XMLSyntaxError:
        document = _TagBalancer().parse(_repair_references(text, entities))
    if _EXCEEDS_NESTING(document.root):
        raise FeedError(_NESTING_MESSAGE)
    return document


def get_local_name(name: str) -> str:
    """Return an element or attribute `name` in lower case, without its namespace or prefix."""
    return name.rpartition("}")[2].rpartition(":")[2].lower()


def get_attribute(element: Element, local_name: str) -> str:
    """Return the stripped value of the attribute `local_name`, in any letter case or namespace, or ""."""
    keys = element.keys()  # `items()` is quadratic in the number of attributes.
    if local_name in keys:
        return element.get(local_name, "").strip()
    for key in keys:
        if key.lower().endswith(local_name) and get_local_name(key) == local_name:
            return element.get(key, "").strip()
    return ""


def _build_tree(text: str, *, recover: bool) -> Element:
    parser = etree.XMLParser(
        recover=recover,
        resolve_entities=False,
        no_network=True,
        huge_tree=True,
        remove_comments=True,
        remove_pis=True,
        collect_ids=False,
    )
    root = etree.fromstring(text.encode(), parser)
    # lxml copies the namespace URI into the name of every element that uses it.
    if _LONG_NAMESPACE.search(text):  # The match can also be inside escaped content.
        declarations = etree.iterwalk(root, ("start-ns",))
        if any(namespace and len(namespace[1]) > MAX_NAMESPACE_LENGTH for _, namespace in declarations):
            raise FeedError(f"It has an XML namespace of more than {MAX_NAMESPACE_LENGTH:,} characters.")
    return root


def _repair_references(text: str, entities: dict[str, str]) -> str:
    """Return `text` without comments, CDATA sections, bare ampersands, entities and illegal characters."""
    remaining_size = MAX_ENTITY_EXPANSION

    def resolve_reference(reference: re.Match[str], depth: int = 0) -> str:
        nonlocal remaining_size
        name = reference[1]
        if name is None:
            return "&amp;"
        if name[0] == "#":
            code = int(name[2:], 16) if name[1] in "xX" else int(name[1:])
            is_legal = code in (9, 10, 13) or 32 <= code < 0xD800 or 0xE000 <= code < 0xFFFE
            return f"&#{code};" if is_legal or 0xFFFF < code <= 0x10FFFF else ""
        if name in entities:
            remaining_size -= len(entities[name]) + 16
            if remaining_size < 0 or depth > _MAX_ENTITY_DEPTH:
                raise FeedError("Its XML entities expand to more than 1 MiB, which no real feed needs.")
            return _REFERENCE.sub(lambda inner: resolve_reference(inner, depth + 1), entities[name])
        if characters := html5.get(f"{name};"):
            return "".join(f"&#{ord(character)};" for character in characters)
        return f"&amp;{name};"

    pieces, offset = [], 0
    last_offsets = {"]]>": text.rfind("]]>"), "-->": text.rfind("-->")}
    while opening := _SECTION_START.search(text, offset):
        pieces.append(_REFERENCE.sub(resolve_reference, text[offset : opening.start()]))
        offset, terminator = opening.end(), "-->" if opening[0] == "<!--" else "]]>"
        if offset <= last_offsets[terminator]:
            end = text.index(terminator, offset)
            pieces.append(escape(text[offset:end]) if terminator == "]]>" else "")
            offset = end + len(terminator)
        elif terminator == "-->":  # An unterminated section must not consume the entries after it.
            pieces.append("&lt;!--")
    pieces.append(_REFERENCE.sub(resolve_reference, text[offset:]))
    return _ILLEGAL_CHARACTER.sub(" ", "".join(pieces))


def _escape_brackets(text: str) -> str:
    return text.replace("<", "&lt;").replace(">", "&gt;")


class _TagBalancer:
    """Rewrites ill-formed tags as well-formed XML. The recovery mode of libxml2 would discard text."""

    def __init__(self) -> None:
        # Tags at even indices, each followed by its text.
        self._output: list[str] = []
        self._stack: list[_OpenElement] = []
        self._open_counts: Counter[str] = Counter()
        self._is_complete = False

    def parse(self, text: str) -> XmlDocument:
        """Parse `text`, whose references are valid. The root stays open, so trailing entries are kept."""
        offset = 0
        for tag in _TAG.finditer(text):
            slash, name, attributes, bracket = tag.groups()
            if name and not bracket:
                continue
            if self._output:
                self._output.append(_escape_brackets(text[offset : tag.start()]))
            offset = tag.end()
            if name and not slash:
                self._open_element(name.lower(), attributes, tag[0])
            elif self._output:
                self._output.append(self._close_element(name.lower(), tag[0]) if name else "")
        if not self._stack:
            return XmlDocument(etree.Element("feed"), is_truncated=True)
        entry_depths = [depth for depth, element in enumerate(self._stack) if self._is_entry(element)]
        ends_inside_entry = bool(entry_depths) and not self._is_complete
        if ends_inside_entry and (fields := self._stack[entry_depths[-1] + 1 :]):
            # A truncated link or title would be a wrong value.
            del self._output[fields[0].output_index :], self._stack[entry_depths[-1] + 1 :]
        self._output += [f"</{element.name}>" for element in reversed(self._stack)]
        # Only namespace errors remain, such as an undeclared prefix.
        root = _build_tree("".join(self._output), recover=True)
        if not ends_inside_entry:
            return XmlDocument(root, not self._is_complete)
        partial_entry = root
        for _ in range(entry_depths[-1]):
            partial_entry = partial_entry[-1]
        return XmlDocument(root, True, partial_entry)

    def _is_entry(self, element: _OpenElement) -> bool:
        is_sitemap = self._stack[0].local_name == "urlset"
        return element.local_name == "url" if is_sitemap else element.local_name in _ENTRY_ELEMENTS

    def _open_element(self, name: str, attributes: str, source: str) -> None:
        local_name, is_empty = get_local_name(name), attributes.endswith("/") and bool(self._stack)
        end_tag = ""
        if not is_empty:
            if local_name in _ENTRY_ELEMENTS and len(self._stack) > 1 and self._stack[-1].name == name:
                end_tag = self._close_element(name, "")
            self._stack.append(_OpenElement(name, local_name, len(self._output), source))
            self._open_counts[name] += 1
            if len(self._stack) > MAX_NESTING:
                raise FeedError(_NESTING_MESSAGE)
        values = {
            key.lower(): _escape_brackets("".join(value)).replace('"', "&quot;")
            for key, *value in _ATTRIBUTE.findall(attributes.removesuffix("/"))
        }
        attributes = "".join(f' {key}="{value}"' for key, value in values.items())
        self._output.append(f"{end_tag}<{name}{attributes}{'/' * is_empty}>")

    def _close_element(self, name: str, source: str) -> str:
        """Close `name` and the unclosed elements inside it, and return the end tags to append."""
        local_name, root = get_local_name(name), self._stack[0]
        if name == root.name or (root.local_name, local_name) in (("rss", "channel"), ("opml", "body")):
            self._is_complete = True
        if not self._open_counts[name]:
            is_prose = name in HTML_ELEMENTS and is_in_sentence(self._output[-1], " a")
            return _escape_brackets(source) if is_prose else ""
        end_tags = []
        is_container = local_name in _CONTAINER_ELEMENTS or name == root.name
        while (element := self._stack[-1]).name != name:
            self._open_counts[self._stack.pop().name] -= 1
            index = element.output_index
            is_html = element.name in HTML_ELEMENTS and local_name != "title"
            if is_html and element.name not in ("br", "img", "li", "p"):
                is_html = not is_in_sentence(self._output[index - 1], self._output[index + 1])
            if is_container and element.local_name in _CONTAINER_ELEMENTS:
                end_tags.append(f"</{element.name}>")
            elif is_container or is_html:
                self._output[index + 1] += f"</{element.name}>"
            else:
                self._output[index] = _escape_brackets(element.source)
        if len(self._stack) > 1:
            self._open_counts[self._stack.pop().name] -= 1
            end_tags.append(f"</{name}>")
        return "".join(end_tags)
