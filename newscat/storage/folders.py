"""Folders of feeds. A folder is a path such as `News/Local`, and exists while a feed is in it."""

import json
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from newscat.exceptions import NotFoundError, did_you_mean
from newscat.storage.database import Connection, to_json_array
from newscat.storage.records import Record

MAX_FOLDER_DEPTH = 20


@dataclass(frozen=True, slots=True)
class Folder(Record):
    name: str
    """Its whole path."""
    feed_ids: tuple[int, ...]
    """Its feeds and those of its subfolders."""


def normalize_folder(name: str) -> str:
    """Return `name` without empty levels, surplus whitespace and levels past `MAX_FOLDER_DEPTH`."""
    levels = [" ".join(level.split()) for level in name.split("/") if level.strip()]
    return "/".join(levels[:MAX_FOLDER_DEPTH])


def list_folders(connection: Connection) -> list[Folder]:
    """Return every folder and parent folder by name. Names that differ only in letter case are one."""
    members: dict[str, tuple[str, dict[int, None]]] = {}
    for feed_id, names in connection.execute(
        "SELECT id, folders FROM feeds WHERE folders != '[]' ORDER BY 1"
    ):
        for name in json.loads(names):
            while name:
                members.setdefault(name.casefold(), (name, {}))[1][feed_id] = None
                name = name.rpartition("/")[0]
    return [Folder(name, tuple(feed_ids)) for _, (name, feed_ids) in sorted(members.items())]


def match_folder_feeds(folders: list[Folder], name: str, *, is_partial: bool = False) -> set[int]:
    """Return the feed ids of the folder `name`: a whole path or, failing that, the end of one.

    With `is_partial`, the start of a folder's name is the last resort.
    """
    key = f"/{normalize_folder(name).casefold()}"
    tests: list[Callable[[str, str], bool]] = [operator.eq, str.endswith, operator.contains]
    for is_match in tests if is_partial else tests[:-1]:
        if matches := [folder for folder in folders if is_match(f"/{folder.name.casefold()}", key)]:
            return {feed_id for folder in matches for feed_id in folder.feed_ids}
    return set()


def find_folder_feeds(connection: Connection, name: str) -> set[int]:
    """Return the feed ids of the folder `name`, or raise `NotFoundError`."""
    folders = list_folders(connection)
    if feed_ids := match_folder_feeds(folders, name):
        return feed_ids
    hint = did_you_mean(name, (folder.name for folder in folders)) or " `newscat feeds folders` lists them."
    raise NotFoundError(f"There is no folder {name[:200]!r}.{hint}")


def set_folders(connection: Connection, feed_id: int, names: Iterable[str]) -> None:
    """Replace a feed's folders. The column `folder` has the first."""
    by_key: dict[str, str] = {}
    for name in filter(None, map(normalize_folder, names)):
        by_key.setdefault(name.casefold(), name)
    connection.execute(
        "UPDATE feeds SET folders = ?, folder = ? WHERE id = ?",
        [to_json_array(by_key.values()), next(iter(by_key.values()), ""), feed_id],
    )


def get_folders(connection: Connection, feed_id: int) -> list[str]:
    query = "SELECT value FROM feeds, json_each(folders) WHERE feeds.id = ? ORDER BY key"
    return [name for (name,) in connection.execute(query, [feed_id])]


def add_folders(connection: Connection, feed_id: int, names: Iterable[str]) -> bool:
    """Put a feed in the folders `names` too, and return whether any is new to it."""
    stored = get_folders(connection, feed_id)
    set_folders(connection, feed_id, [*stored, *names])
    return get_folders(connection, feed_id) != stored
