"""The mapping from the elements of RSS, Atom and their extensions to fields, and their text values."""

import base64
from collections import defaultdict
from contextlib import suppress
from html import escape

from lxml import etree

from newscat.feeds.cleaning import TextType, repair_latin1
from newscat.feeds.documents import check_entry_count
from newscat.feeds.xml_repair import Element, get_attribute, get_local_name

type Fields = dict[str, list[Element]]

# Namespace URIs in lower case, without scheme and trailing "/" or "#". Others keep the document's prefix.
_NAMESPACES_BY_PREFIX = {
    "": """www.w3.org/2005/atom purl.org/atom/ns purl.org/rss/1.0 purl.org/rss/1.0/modules/rss091
        purl.org/echo purl.org/pie my.netscape.com/rdf/simple/0.9 backend.userland.com/rss
        backend.userland.com/rss2 blogs.law.harvard.edu/tech/rss""",
    "content": "purl.org/rss/1.0/modules/content",
    "dc": "purl.org/dc/elements/1.1",
    "dcterms": "purl.org/dc/terms",
    "feedburner": "rssnamespace.org/feedburner/ext/1.0",
    "itunes": "www.itunes.com/dtds/podcast-1.0.dtd",
    "media": "search.yahoo.com/mrss",
    "news": "www.google.com/schemas/sitemap-news/0.9",
    "xhtml": "www.w3.org/1999/xhtml",
}
_PREFIXES = {uri: prefix for prefix, uris in _NAMESPACES_BY_PREFIX.items() for uri in uris.split()}
_ELEMENTS_BY_FIELD = {
    "entry": "item entry",
    "channel": "channel feed",
    "id": "guid id",
    "link": "link enclosure",
    "original_link": "feedburner:origlink",
    "title": "title dc:title",
    "media_title": "media:title itunes:title",
    "summary": "description summary subtitle tagline",
    "abstract": "abstract dc:description",
    "podcast_summary": "itunes:summary",
    "podcast_subtitle": "itunes:subtitle",
    "caption": "media:description",
    "content": "content content:encoded fullitem body xhtml:body",
    "author": "author managingeditor dc:author dc:creator itunes:author",
    "tag": """category keywords tags dc:subject itunes:category itunes:keywords media:category media:keywords
        news:keywords""",
    "published": "pubdate published issued dcterms:issued news:publication_date",
    "created": "created dcterms:created",
    "date": "dc:date",
    "modified": "updated modified lastbuilddate lastmod dcterms:modified",
    "language": "language dc:language news:language",
    "ttl": "ttl",
    "location": "loc",
    "news_title": "news:title",
    "publication": "news:name",
    # Their children describe something other than the parent.
    "ignored": "source image textinput contributor itunes:owner",
}
_FIELDS = {name: field for field, names in _ELEMENTS_BY_FIELD.items() for name in names.split()}
_CUMULATIVE_FIELDS = ("author", "tag")


class FieldCollector:
    """Groups the elements of one document by field.

    Attributes:
        entries: The entry elements found so far. Collecting an entry appends the entries nested in it.
    """

    def __init__(self) -> None:
        self.entries: list[Element] = []
        self._names: dict[object, str] = {}

    def get_name(self, element: Element) -> str:
        """Return the lower-case name of `element`, with the conventional prefix of its namespace."""
        tag = element.tag
        if (name := self._names.get(tag)) is None:
            uri, _, qualified_name = str(tag).lower().rpartition("}")
            undeclared_prefix, _, name = qualified_name.rpartition(":")
            prefix = _PREFIXES.get(uri.partition("//")[2].rstrip("/#"), element.prefix or undeclared_prefix)
            if prefix.lower() not in ("", "rss", "atom"):
                name = f"{prefix.lower()}:{name}"
            self._names[tag] = name
        return name

    def collect_fields(self, parent: Element) -> Fields:
        """Return the descendants of `parent` by field, in document order.

        Children take precedence over deeper elements, except that authors and tags accumulate.

        Raises:
            FeedError: The document has too many entries.
        """
        fields: Fields = defaultdict(list)
        nested_fields: Fields = defaultdict(list)
        stack = [(iter(parent), fields)]
        while stack:
            children, target = stack[-1]
            for element in children:
                field = _FIELDS.get(self.get_name(element))
                if field == "entry":
                    self.entries.append(element)
                    check_entry_count(len(self.entries))
                    continue
                if field:
                    (fields if field in _CUMULATIVE_FIELDS else target)[field].append(element)
                if field in (None, "channel", "tag") and len(element):
                    stack.append((iter(element), target if field == "channel" else nested_fields))
                    break
            else:
                stack.pop()
        return nested_fields | fields


def get_text(element: Element) -> str:
    """Return the stripped text of `element` and its descendants."""
    text = "".join(element.itertext()) if len(element) else element.text
    return repair_latin1(text.strip()) if text else ""


def get_typed_text(element: Element) -> tuple[str, TextType]:
    """Return the content of a text construct and its type. Binary content gives ""."""
    media_type = get_attribute(element, "type").lower().partition(";")[0].strip()
    if "/" in media_type and not (media_type.startswith("text/") or media_type.endswith(("xml", "html"))):
        return "", "plain"
    if len(element):
        return repair_latin1(_serialize_content(element)), "html"
    text = get_text(element)
    if element.get("mode") == "base64":
        with suppress(ValueError):
            text = base64.b64decode(text).decode()
    if media_type in ("text", "plain", "text/plain"):
        return text, "plain"
    return text, "html" if "html" in media_type or str(element.tag).endswith("encoded") else "undeclared"


def _serialize_content(parent: Element) -> str:
    """Return the content of `parent` as HTML, with only the attributes that affect visibility."""
    output = []
    for event, element in etree.iterwalk(parent, ("start", "end")):
        name = get_local_name(str(element.tag))
        if element is parent:
            tag, text = "", element.text if event == "start" else ""
        elif event == "start":
            class_names = element.get("class")
            attributes = f' class="{escape(class_names)}"' if class_names else ""
            tag, text = f"<{name}{attributes}{' hidden' * ('hidden' in element.attrib)}>", element.text
        else:
            tag, text = f"</{name}>", element.tail
        output.append(tag + escape(text or "", quote=False))
    return "".join(output)
