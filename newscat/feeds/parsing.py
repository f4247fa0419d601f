"""Detection of a document's format, and dispatch to its parser. No I/O."""

import re
from html.parser import HTMLParser

from newscat.feeds.decoding import decode_document
from newscat.feeds.documents import Document, Page, check_entry_count, resolve_link
from newscat.feeds.json_feed import read_json_feed
from newscat.feeds.limits import MAX_ENTRIES, FeedError
from newscat.feeds.opml import read_opml
from newscat.feeds.xml_feed import read_news_sitemap, read_xml_feed
from newscat.feeds.xml_repair import parse_xml, split_prolog

_ROOT = re.compile(
    r"<(?:[\w.-]+:)?(rss|feed|rdf|channel|opml|urlset|sitemapindex|html|head|body)[\s>/]", re.IGNORECASE
)
_ENTRY_START = re.compile(r"<(?:\w++:)?(?:item|entry)[\s>/]")
_HTML_FRAGMENT = re.compile(r"<(title|base|meta|link|h1|div|p|script)\b", re.IGNORECASE)
_FEED_MEDIA_TYPE = re.compile(
    r"\s*(application/(rss|atom|rdf)\+xml|application/feed\+json|(application|text)/xml)"
)
_MAX_ROOT_OFFSET = 10_000
_MAX_PAGE_LENGTH = 1_000_000


def parse_document(body: bytes, url: str = "", charset: str = "") -> Document:
    """Parse a feed, a subscription list or a web page.

    Args:
        body: The document, after decompression.
        url: The base URL for relative links.
        charset: The `charset` parameter of the Content-Type header.

    Raises:
        FeedError: The format is not supported, or a limit is exceeded.
    """
    if not body.strip():
        raise FeedError("It is empty. If that lasts, look for the feed's new address.")
    text = decode_document(body, charset).lstrip("\ufeff\0 \t\r\n")
    if text.startswith("{"):
        return read_json_feed(text, url)
    entities, text = split_prolog(text)
    # A server's warnings can precede the root element.
    root = _ROOT.search(text, 0, _MAX_ROOT_OFFSET)
    if not root and not _HTML_FRAGMENT.match(text):
        raise FeedError("It is not a feed (RSS, Atom, JSON Feed or news sitemap). Check the address.")
    if not root or (root_name := root[1].lower()) in ("html", "head", "body"):
        return _read_page(text, url)
    if root_name == "sitemapindex":
        raise FeedError("It is a sitemap index. Use the address of a news sitemap that it lists.")
    if text.count("<") > MAX_ENTRIES:  # Refuse before the slower repair of ill-formed XML.
        check_entry_count(len(_ENTRY_START.findall(text)))
    document = parse_xml(text[root.start() :], entities)
    if root_name == "opml":
        return read_opml(document)
    if root_name == "urlset":
        return read_news_sitemap(document, url)
    return read_xml_feed(document, url, has_xml_base="xml:base" in text)


class _FeedLinkParser(HTMLParser):
    """Collects a page's `<base>` and its `<link rel="alternate">` elements of a feed's media type."""

    def __init__(self) -> None:
        super().__init__()
        self.base_href = ""
        self.hrefs: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = {name: value or "" for name, value in reversed(attrs)}
        href, media_type = values.get("href", ""), values.get("type", "").lower()
        if tag == "base":
            self.base_href = self.base_href or href
        elif tag == "link" and "alternate" in values.get("rel", "").lower().split():
            # WordPress also announces its REST API as application/json.
            is_json_feed = media_type == "application/json" and "wp-json" not in href
            if is_json_feed or _FEED_MEDIA_TYPE.match(media_type):
                self.hrefs.append(href)


def _read_page(text: str, url: str) -> Page:
    parser = _FeedLinkParser()
    parser.feed(text[:_MAX_PAGE_LENGTH])
    base_url = resolve_link(parser.base_href, url) or url
    links = dict.fromkeys(filter(None, (resolve_link(href, base_url) for href in parser.hrefs)))
    return Page(tuple(sorted(links, key=lambda link: "comments" in link)))
