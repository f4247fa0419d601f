"""JSON Feed 1 and 1.1 (https://jsonfeed.org/version/1.1)."""

import json
import re

from newscat.feeds.cleaning import clean_line, extract_paragraphs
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
from newscat.feeds.limits import MAX_ELEMENTS, FeedError
from newscat.feeds.markup import unescape_entities

type _JsonObject = dict[str, object]

_SURROGATE = re.compile("[\ud800-\udfff]")


def read_json_feed(text: str, url: str) -> FeedDocument:
    """Parse `text`, which starts with `{`, and resolve its links against `url`.

    Raises:
        FeedError: It is not a valid JSON Feed, or exceeds a limit.
    """
    if text.count("{") + text.count("[") > MAX_ELEMENTS:
        raise FeedError(f"It has more than {MAX_ELEMENTS:,} JSON objects, which no real feed needs.")
    try:
        # An id can be a number, and must keep its spelling.
        feed = json.loads(text, strict=False, parse_int=str, parse_float=str)
    except json.JSONDecodeError as error:
        raise FeedError(
            f"Its JSON is broken at line {error.lineno}, column {error.colno}. "
            "If that lasts, tell the publisher."
        ) from None
    except RecursionError:
        raise FeedError("Its JSON nests deeper than any real feed needs.") from None
    if not isinstance(feed.get("items"), list) or not ("version" in feed or "title" in feed):
        raise FeedError("It is JSON, but not a JSON Feed. Check the address.")
    check_entry_count(len(feed["items"]))
    items = [item for item in feed["items"] if isinstance(item, dict)]
    site = resolve_link(_get_string(feed, "home_page_url"), url)
    date_texts = (_get_string(item, key) for item in items for key in ("date_published", "date_modified"))
    date_parser = DateParser(date_texts, _get_string(feed, "language"))
    feed_author = _get_author(feed)
    return make_feed(
        title=_get_title(feed),
        description=clean_line(_get_string(feed, "description"), "plain"),
        site=site,
        language=_get_string(feed, "language"),
        self_url=resolve_link(_get_string(feed, "feed_url"), url),
        entries=(_read_item(item, url or site, feed_author, date_parser) for item in items),
    )


def _read_item(item: _JsonObject, base_url: str, feed_author: str, date_parser: DateParser) -> Entry:
    guid = _get_string(item, "id")
    link = _get_string(item, "url") or _get_string(item, "external_url")
    attachments = [
        attachment for attachment in _get_list(item, "attachments") if isinstance(attachment, dict)
    ]
    return make_entry(
        guid=guid,
        url=resolve_link(link, base_url) or resolve_link(guid, ""),
        title=_get_title(item),
        summary=extract_paragraphs(_get_string(item, "summary"), "plain"),
        text=extract_paragraphs(_get_string(item, "content_html"), "html")
        or extract_paragraphs(_get_string(item, "content_text"), "plain"),
        author=_get_author(item) or feed_author,
        tags=[tag for tag in _get_list(item, "tags") if isinstance(tag, str)],
        published=date_parser.parse(_get_string(item, "date_published")),
        modified=date_parser.parse(_get_string(item, "date_modified")),
        media_url=_get_string(attachments[0], "url") if attachments else "",
    )


def _get_title(parent: _JsonObject) -> str:
    # A title is plain text, but blog software writes character references in it.
    return clean_line(unescape_entities(_get_string(parent, "title"), repeat=False), "plain")


def _get_author(parent: _JsonObject) -> str:
    authors = _get_list(parent, "authors") or [parent.get("author")]
    return join_authors(_get_string(author, "name") for author in authors if isinstance(author, dict))


def _get_string(parent: _JsonObject, key: str) -> str:
    value = parent.get(key)
    # JSON can contain a lone surrogate, which UTF-8 cannot encode.
    return _SURROGATE.sub("", value) if isinstance(value, str) else ""


def _get_list(parent: _JsonObject, key: str) -> list[object]:
    value = parent.get(key)
    return value if isinstance(value, list) else []
