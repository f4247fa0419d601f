"""Parsed documents (a feed, a web page or a subscription list), and the rules that every format shares."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from newscat.feeds.addresses import resolve_http_url
from newscat.feeds.cleaning import SUMMARY_LENGTH, clean_line, merge_texts, split_summary_and_text
from newscat.feeds.limits import MAX_ENTRIES, FeedError
from newscat.text.language import normalize_language


@dataclass(frozen=True, slots=True)
class Entry:
    """One item of a feed, as plain text."""

    guid: str = ""
    url: str = ""
    title: str = ""
    summary: str = ""
    text: str = ""
    """The full text, one paragraph per line. Empty if it equals `summary`; it can be the shorter one."""
    author: str = ""
    tags: tuple[str, ...] = ()
    date: datetime | None = None
    partial: bool = False
    """The document is truncated inside this entry."""
    date_is_modified: bool = False
    """`date` is a modification date, which changes at every edit; the entry has no publication date."""
    media_name: str = ""
    """The file name of its audio, video or document enclosure, which tells episodes apart."""


@dataclass(frozen=True, slots=True)
class FeedDocument:
    title: str
    site: str
    self_url: str
    entries: tuple[Entry, ...]
    is_truncated: bool = False
    description: str = ""
    ttl_seconds: int = 0
    """The value of the RSS `<ttl>` element, or 0 if the feed has none."""
    language: str = ""
    """The ISO 639 code that the feed declares. It is often only the default of its software."""


@dataclass(frozen=True, slots=True)
class Page:
    feed_urls: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Outline:
    url: str
    title: str = ""
    folder: str = ""
    """Nested folders are joined by `/`."""
    site: str = ""
    other_folders: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class FeedList:
    feeds: tuple[Outline, ...]
    is_truncated: bool = False
    included_urls: tuple[str, ...] = ()
    """The URLs of `type="include"` outlines, which are reported but not fetched."""


Document = FeedDocument | Page | FeedList


_MAX_TITLE_LENGTH = 1000
_MAX_FEED_TITLE_LENGTH = 300
_MAX_NAME_LENGTH = 200
_MAX_NAME_COUNT = 100


def make_entry(
    *,
    url: str,
    title: str,
    guid: str = "",
    summary: str = "",
    text: str = "",
    author: str = "",
    tags: Iterable[str] = (),
    published: datetime | None = None,
    modified: datetime | None = None,
    partial: bool = False,
    media_url: str = "",
) -> Entry:
    """Return an `Entry` within the length limits. All strings except `tags` are already plain text."""
    summary, text = split_summary_and_text(summary, text)
    if 0 < len(text) < len(summary):  # Such as a caption, which must not stand in for the story.
        text = merge_texts(summary, text)
    if len(title) > _MAX_TITLE_LENGTH:
        summary, text = split_summary_and_text(summary, merge_texts(title, text or summary).rstrip())
        title = title[:_MAX_TITLE_LENGTH] + "…"
    date, date_is_modified = published or modified, bool(modified and not published)
    return Entry(
        guid.strip(),
        url,
        title,
        summary,
        text,
        author,
        _clean_names(tags),
        date,
        partial,
        date_is_modified,
        media_url.partition("?")[0].rpartition("/")[2],
    )


def make_feed(
    *,
    title: str,
    entries: Iterable[Entry],
    site: str = "",
    self_url: str = "",
    description: str = "",
    ttl_seconds: int = 0,
    language: str = "",
    is_truncated: bool = False,
) -> FeedDocument:
    """Return a `FeedDocument` without the empty entries.

    Raises:
        FeedError: `is_truncated` is true and no entry remains.
    """
    entries = tuple(filter(_is_storable, entries))
    if is_truncated and not entries:
        raise FeedError("It breaks off before its first story. If that lasts, tell the publisher.")
    title, description = title[:_MAX_FEED_TITLE_LENGTH], description[:SUMMARY_LENGTH]
    code = normalize_language(language)
    return FeedDocument(title, site, self_url, entries, is_truncated, description, ttl_seconds, code)


def check_entry_count(entry_count: int) -> None:
    """Raise `FeedError` if `entry_count` exceeds `MAX_ENTRIES`."""
    if entry_count > MAX_ENTRIES:
        raise FeedError(f"It lists more than {MAX_ENTRIES:,} entries. Ask the publisher for a shorter feed.")


def join_authors(names: Iterable[str]) -> str:
    """Return the distinct `names` as plain text, separated by commas."""
    return ", ".join(_clean_names(names))


def resolve_link(link: str, base_url: str) -> str:
    """Return `link` as an absolute HTTP URL, or "". It never inherits the query of `base_url`."""
    return resolve_http_url(link, base_url.partition("?")[0])


def _is_storable(entry: Entry) -> bool:
    if entry.partial:  # The complete entry must be matched to it at a later poll.
        return bool(entry.title and (entry.guid or entry.url))
    return bool(entry.title or entry.summary or entry.url)


def _clean_names(values: Iterable[str]) -> tuple[str, ...]:
    names = dict.fromkeys(filter(None, (clean_line(value)[:_MAX_NAME_LENGTH] for value in values)))
    return tuple(names)[:_MAX_NAME_COUNT]
