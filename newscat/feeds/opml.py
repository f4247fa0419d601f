"""Subscription lists in OPML."""

from collections.abc import Iterable
from dataclasses import replace
from xml.etree import ElementTree

from newscat.feeds.documents import FeedList, Outline
from newscat.feeds.limits import FeedError
from newscat.feeds.xml_repair import XmlDocument, get_attribute, get_local_name

_MAX_FOLDER_LENGTH = 1000
_MAX_FOLDERS = 100


def read_opml(document: XmlDocument) -> FeedList:
    """Return the feeds and the included lists of `document`, without commented outlines.

    Raises:
        FeedError: It has neither.
    """
    feeds: dict[str, Outline] = {}
    included_urls = []
    stack = [(document.root, "")]
    while stack:
        element, folder = stack.pop()
        if get_local_name(str(element.tag)) == "outline":
            if get_attribute(element, "iscomment").lower() == "true":
                continue
            title = get_attribute(element, "text") or get_attribute(element, "title")
            outline_type, url = get_attribute(element, "type").lower(), get_attribute(element, "xmlurl")
            target_url = get_attribute(element, "url") or url
            # OPML 2.0 also defines a link to an `.opml` file as an inclusion.
            if outline_type in ("include", "source") or (
                outline_type == "link" and target_url.lower().endswith(".opml")
            ):
                included_urls.append(target_url)
            elif url:
                feeds[url] = _add_folders(
                    feeds.get(url, Outline(url, title)), folder, get_attribute(element, "category")
                )
            elif title:
                folder = (f"{folder}/{title}" if folder else title)[:_MAX_FOLDER_LENGTH]
        stack += [(child, folder) for child in reversed(element)]
    unique_urls = tuple(dict.fromkeys(filter(None, included_urls)))
    if not feeds and not unique_urls:
        raise FeedError(
            "It breaks off before its first feed." if document.is_truncated else "It lists no feeds."
        )
    return FeedList(tuple(feeds.values()), document.is_truncated, unique_urls)


def _add_folders(outline: Outline, parent_folder: str, category_attribute: str) -> Outline:
    """Add the folders of one occurrence of a feed. The last one becomes `Outline.folder`."""
    categories = [
        "/".join(filter(None, map(str.strip, category[:_MAX_FOLDER_LENGTH].split("/"))))
        for category in category_attribute.split(",")[-_MAX_FOLDERS:]
    ]
    names = [*outline.other_folders, outline.folder, *([parent_folder] if parent_folder else categories)]
    if categories[-1] in names:  # `write_opml` marks the main folder this way.
        names.append(categories[-1])
    main_folder, *others = [*dict.fromkeys(filter(None, reversed(names)))][:_MAX_FOLDERS] or [""]
    return replace(outline, folder=main_folder, other_folders=tuple(reversed(others)))


def write_opml(feeds: Iterable[Outline]) -> str:
    """Return `feeds` as an OPML 2.0 document, with one nested outline per folder."""
    root = ElementTree.Element("opml", version="2.0")
    ElementTree.SubElement(ElementTree.SubElement(root, "head"), "title").text = "newscat subscriptions"
    folders = {"": ElementTree.SubElement(root, "body")}

    def get_outline(folder: str) -> ElementTree.Element:
        if folder not in folders:
            parent, _, name = folder.rpartition("/")
            folders[folder] = ElementTree.SubElement(get_outline(parent), "outline", text=name, title=name)
        return folders[folder]

    for feed in feeds:
        name = feed.title or feed.url
        attributes = {"type": "rss", "text": name, "title": name, "xmlUrl": feed.url}
        if feed.site:
            attributes["htmlUrl"] = feed.site
        if feed.other_folders:
            attributes["category"] = f"/{feed.folder}"
        for folder in (feed.folder, *feed.other_folders):
            ElementTree.SubElement(get_outline(folder), "outline", attributes)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
