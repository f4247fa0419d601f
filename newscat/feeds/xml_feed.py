"""RSS 0.9x, 1.0 and 2.0, Atom 0.3 and 1.0, CDF and news sitemaps."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from urllib.parse import urljoin

from newscat.feeds.addresses import MAX_URL_LENGTH
from newscat.feeds.cleaning import clean_line, extract_paragraphs, is_excerpt, merge_texts
from newscat.feeds.dates import DateParser
from newscat.feeds.documents import (
    Entry,
    FeedDocument,
    check_entry_count,
    join_authors,
    make_entry,
    make_feed,
    resolve_link,
)
from newscat.feeds.limits import FeedError
from newscat.feeds.xml_fields import FieldCollector, Fields, get_text, get_typed_text
from newscat.feeds.xml_repair import Element, XmlDocument, get_attribute, get_local_name

_XML_BASE = "{http://www.w3.org/XML/1998/namespace}base"
_PUBLICATION_DATE_FIELDS = ("published", "created", "date")
_EMAIL = re.compile(r"(?<![\w.+-])(?:mailto:)?[\w.+-]++@[\w-]++(?:\.[\w-]++)++(?:\?subject=\S++)?")
_WORD = re.compile(r"\w+")
_PARAMETER_AS_ENTITY = re.compile(r"&(\w++);", re.ASCII)
_EXTRA_SLASHES = re.compile(r"^([A-Za-z][A-Za-z0-9+.-]*+://)/+")


def read_xml_feed(document: XmlDocument, url: str, has_xml_base: bool) -> FeedDocument:
    """Read an RSS, Atom or CDF `document` served at `url`.

    Args:
        has_xml_base: Whether the source contains `xml:base`. Only then are ids resolved as URLs.

    Raises:
        FeedError: It is RDF but not a feed, is truncated before its first entry, or has too many entries.
    """
    return _FeedReader(document, url, has_xml_base).read_feed()


def read_news_sitemap(document: XmlDocument, url: str) -> FeedDocument:
    """Read the `<news:news>` entries of a sitemap `document` served at `url`.

    Raises:
        FeedError: It is a plain sitemap, is truncated before its first entry, or has too many entries.
    """
    check_entry_count(len(document.root))
    collector = FieldCollector()
    pages = [collector.collect_fields(element) for element in document.root]
    articles = [fields for fields in pages if "news_title" in fields]
    declares_news = any("sitemap-news" in uri for uri in document.root.nsmap.values())
    if not articles and not document.is_truncated and (pages or not declares_news):
        raise FeedError("It is a sitemap without <news:news> entries. Use the site's news sitemap or feed.")
    first = articles[0] if articles else {}
    date_parser = DateParser(_iter_date_texts(articles), _get_line(first, "language"))
    entries = (
        make_entry(
            url=resolve_link(_get_first_text(fields, "location"), url),
            title=_get_line(fields, "news_title"),
            tags=_iter_tags(fields, collector),
            published=_get_date(fields, date_parser, "published"),
            modified=_get_date(fields, date_parser, "modified"),
            partial=document.partial_entry is not None and fields is pages[-1],
        )
        for fields in articles
    )
    return make_feed(
        title=_get_line(first, "publication"),
        language=_get_line(first, "language"),
        entries=entries,
        is_truncated=document.is_truncated,
    )


class _FeedReader:
    def __init__(self, document: XmlDocument, url: str, has_xml_base: bool) -> None:
        self._document, self._url, self._has_xml_base = document, url.partition("?")[0], has_xml_base
        self._base_urls: dict[Element, str] = {}
        self._collector = collector = FieldCollector()
        self._channel = channel = collector.collect_fields(document.root)
        self._items = [(element, collector.collect_fields(element)) for element in collector.entries]
        all_fields = [channel, *(fields for _, fields in self._items)]
        self._language = _get_first_text(channel, "language") or get_attribute(document.root, "lang")
        self._date_parser = DateParser(_iter_date_texts(all_fields), self._language)
        self._format = get_local_name(str(document.root.tag))
        # An Atom entry without an author inherits the feed's.
        self._default_author = _get_author(channel) if self._format == "feed" else ""
        self._site = self._get_link(document.root, channel, url)
        self._podcast_summary_counts = Counter(
            _get_first_text(fields, "podcast_summary") for fields in all_fields
        )
        self._podcast_summary_counts[_get_first_text(channel, "summary")] += 1

    def read_feed(self) -> FeedDocument:
        document, channel = self._document, self._channel
        if self._format == "rdf" and not (self._items or "channel" in channel or document.is_truncated):
            raise FeedError("It is RDF, but not a feed. Check the address.")
        self_links = (self._get_href(link) for link in channel.get("link", ()) if link.get("rel") == "self")
        ttl_minutes = _get_first_text(channel, "ttl")
        return make_feed(
            title=_get_line(channel, "title", "media_title"),
            description=_get_line(channel, "summary", "abstract", "podcast_subtitle", "podcast_summary"),
            site=self._site,
            language=self._language,
            self_url=resolve_link(next(self_links, ""), self._url),
            ttl_seconds=60 * int(ttl_minutes) if ttl_minutes.isdecimal() and len(ttl_minutes) < 10 else 0,
            entries=(self._read_entry(*item) for item in self._items),
            is_truncated=document.is_truncated,
        )

    def _read_entry(self, element: Element, fields: Fields) -> Entry:
        guid, permalink = "", ""
        for id_element in fields.get("id", ()):
            value = get_text(id_element)
            if value and get_attribute(id_element, "ispermalink") in ("", "true"):
                value = self._resolve_url(id_element, value)
                permalink = permalink or value
            guid = value or guid
        summary, text = self._get_summary_and_text(fields)
        return make_entry(
            guid=guid or get_attribute(element, "about"),
            url=self._get_link(element, fields, self._url or self._site, permalink),
            title=_get_line(fields, "title", "media_title"),
            summary=summary,
            text=text,
            author=_get_author(fields) if "author" in fields else self._default_author,
            tags=_iter_tags(fields, self._collector),
            published=_get_date(fields, self._date_parser, *_PUBLICATION_DATE_FIELDS),
            modified=_get_date(fields, self._date_parser, "modified")
            or self._date_parser.parse(get_attribute(element, "lastmod")),
            partial=element is self._document.partial_entry,
            media_url=self._get_media_url(fields),
        )

    def _get_media_url(self, fields: Fields) -> str:
        """An image is not the entry's own: it may be replaced in an edit."""
        for link in fields.get("link", ()):
            is_enclosure = "enclosure" in (self._collector.get_name(link), get_attribute(link, "rel").lower())
            if is_enclosure and not get_attribute(link, "type").lower().startswith("image"):
                return self._get_href(link)
        return ""

    def _get_summary_and_text(self, fields: Fields) -> tuple[str, str]:
        summary, *other_summaries = _get_paragraphs(fields, "summary", "abstract") or [""]
        texts = _get_paragraphs(fields, "content") + [
            text for text in other_summaries if len(text) > len(summary)
        ]
        text = max(texts, key=len, default="")
        story = max(text, summary, key=len)
        if not story:
            fallbacks = _get_paragraphs(fields, "podcast_summary", "caption", "podcast_subtitle")
            return fallbacks[0] if fallbacks else "", ""
        # A caption or a podcast summary can extend the story, but never replaces it.
        for field in ("podcast_summary", "caption"):
            for extension in _get_paragraphs(fields, field)[:1]:
                if len(extension) > len(story) and is_excerpt(story, extension):
                    return summary, extension
                if field == "podcast_summary" and self._describes_episode(fields):
                    known_words = set(_WORD.findall(f"{summary} {text}"))
                    if not known_words.issuperset(_WORD.findall(extension)):
                        return summary, merge_texts(text or summary, extension)
        return summary, text

    def _describes_episode(self, fields: Fields) -> bool:
        """Return whether the `itunes:summary` is specific to this entry; a show's description recurs."""
        return (
            len(self._items) > 1
            and self._podcast_summary_counts[_get_first_text(fields, "podcast_summary")] == 1
        )

    def _get_link(self, parent: Element, fields: Fields, base_url: str, permalink: str = "") -> str:
        """Return the first of: FeedBurner's original link, a web page, `permalink`, any enclosed resource."""
        pages, resources = [get_attribute(parent, "href")], []
        for link in fields.get("link", ()):
            is_enclosure = self._collector.get_name(link) == "enclosure"
            relation = "enclosure" if is_enclosure else get_attribute(link, "rel").lower() or "alternate"
            if relation == "alternate" and "html" in (get_attribute(link, "type").lower() or "html"):
                pages.append(self._get_href(link))
            elif relation in ("alternate", "enclosure") and parent is not self._document.root:
                resources.append(self._get_href(link))
        if not permalink.startswith(("http:", "https:", "/")):
            permalink = ""
        candidates = (_get_first_text(fields, "original_link"), *pages, permalink, *resources)
        return resolve_link(next(filter(None, candidates), ""), base_url)

    def _get_href(self, link: Element) -> str:
        href = get_attribute(link, "href") or get_attribute(link, "url") or get_attribute(link, "uri")
        if not href:
            href = _PARAMETER_AS_ENTITY.sub(r"&\1", get_text(link).replace("&amp;", "&"))
        return href and self._resolve_url(link, href)

    def _resolve_url(self, element: Element, reference: str) -> str:
        reference = _EXTRA_SLASHES.sub(r"\1", reference)
        if self._has_xml_base:
            with suppress(ValueError):
                return urljoin(self._get_base_url(element), reference)
        return reference

    def _get_base_url(self, element: Element) -> str:
        """Return the `xml:base` in scope at `element`, cached so that each ancestor is resolved once."""
        ancestors = []
        ancestor: Element | None = element
        while ancestor is not None and ancestor not in self._base_urls:
            ancestors.append(ancestor)
            ancestor = ancestor.getparent()
        base_url = self._url if ancestor is None else self._base_urls[ancestor]
        for ancestor in reversed(ancestors):
            if reference := ancestor.get(_XML_BASE):
                base_url = (resolve_link(reference, base_url) or base_url)[:MAX_URL_LENGTH]
            self._base_urls[ancestor] = base_url
        return base_url


def _iter_elements(fields: Fields, *names: str) -> Iterator[Element]:
    for name in names:
        yield from fields.get(name, ())


def _get_first_text(fields: Fields, name: str) -> str:
    return next(filter(None, map(get_text, fields[name])), "") if name in fields else ""


def _get_line(fields: Fields, *names: str) -> str:
    return next(
        filter(None, (clean_line(*get_typed_text(element)) for element in _iter_elements(fields, *names))), ""
    )


def _get_paragraphs(fields: Fields, *names: str) -> list[str]:
    elements = _iter_elements(fields, *names)
    return [text for element in elements if (text := extract_paragraphs(*get_typed_text(element)))]


def _iter_date_texts(all_fields: list[Fields]) -> Iterator[str]:
    for fields in all_fields:
        yield from map(get_text, _iter_elements(fields, *_PUBLICATION_DATE_FIELDS, "modified"))


def _get_date(fields: Fields, date_parser: DateParser, *names: str) -> datetime | None:
    for name in names:
        for element in reversed(fields.get(name, ())):
            if date := date_parser.parse(get_text(element)):
                return date
    return None


def _get_author(fields: Fields) -> str:
    """Return the authors' names, or an email address if no author has a name."""
    names, email = [], ""
    for element in fields.get("author", ()):
        children = {get_local_name(str(child.tag)): get_text(child) for child in element}
        if children.keys() & {"name", "email", "uri"}:
            name, email = children.get("name", ""), children.get("email", email)
        elif "@" in (name := get_text(element)) and (match := _EMAIL.search(name)):
            email = match[0]
            name = (name[: match.start()] + name[match.end() :]).replace("()", "").replace("<>", "").strip()
            if name.startswith("(") and name.endswith(")"):
                name = name[1:-1]
        names.append(name)
    return join_authors(names) or join_authors([email])


def _iter_tags(fields: Fields, collector: FieldCollector) -> Iterator[str]:
    for element in fields.get("tag", ()):
        text = (element.text or "") if len(element) else get_text(element)  # Categories can nest.
        if collector.get_name(element).endswith((":keywords", "tags")):
            yield from text.split(",")
        elif not element.attrib:
            yield text
        else:
            term = get_attribute(element, "term") or get_attribute(element, "text")
            yield get_attribute(element, "label") or term or text
            if term:
                yield text
