"""Subscriptions: adding, finding, listing and removing them."""

import json
from dataclasses import dataclass
from typing import Any, Literal

from newscat.feed_records import FailureCode
from newscat.storage.database import IN_JSON_ARRAY, Connection, fetch_integer, to_json_array
from newscat.storage.folders import add_folders, get_folders
from newscat.storage.records import Record
from newscat.storage.writing import DELETE_BATCH_SIZE, delete_stories
from newscat.utils.url_secrets import PLACEHOLDER, strip_placeholder_numbers, strip_secrets

Health = Literal["ok", "new", "failing", "gone", "paused", "snapshot", "removed", "pushed"]


@dataclass(frozen=True, slots=True)
class Feed(Record):
    id: int
    url: str
    """Without a password, and with secret parameters masked."""
    title: str
    site: str
    folder: str
    """The first of `folders`, or an empty string."""
    label: str | None
    state: str
    last_success: str | None
    next_poll: str | None
    last_failure: str | None
    failure: str | None
    """The message of the last failure. The feed has recovered if `failures` is 0."""
    failures: int
    """The number of consecutive failures."""
    health: Health
    stories: int
    failure_code: FailureCode | None
    redirect_url: str
    """The target of a redirect that has not replaced `url`, or an empty string."""
    folders: tuple[str, ...]


_SELECT_FEEDS = """
SELECT id, url, title, site, folder, label, state, last_success, next_poll, last_failure, failure, failures,
    CASE
        WHEN state != 'active' THEN state
        WHEN failures THEN 'failing'
        WHEN last_success IS NULL THEN 'new'
        WHEN snapshot_of THEN 'snapshot'
        ELSE 'ok'
    END,
    (SELECT coalesce(sum(stories), 0) FROM tallies WHERE (scope, period, shelf) = (feeds.id, 0, -1))
        + (SELECT count(*) FROM filings WHERE muted AND filings.feed_id = feeds.id),
    failure_code, coalesce(redirect_url, ''), folders
FROM feeds LEFT JOIN feed_polls ON feed_id = id
"""


def _build_feed(row: tuple[Any, ...]) -> Feed:
    values: list[Any] = [*row[:-1], tuple(json.loads(row[-1]))]
    return Feed(*values)


def list_feeds(connection: Connection, *, include_removed: bool = False) -> list[Feed]:
    rows = connection.execute(f"{_SELECT_FEEDS} WHERE ? OR state != 'removed' ORDER BY id", [include_removed])
    return list(map(_build_feed, rows))


def get_feed(connection: Connection, feed_id: int) -> Feed | None:
    row = 0 < feed_id < 2**63 and connection.execute(f"{_SELECT_FEEDS} WHERE id = ?", [feed_id]).fetchone()
    return _build_feed(row) if row else None


def find_alias(connection: Connection, url: str) -> int | None:
    """Return the id of the feed whose site or former URL is `url`."""
    return fetch_integer(connection, "SELECT feed_id FROM feed_aliases WHERE url = ?", [url])


def find_feed_id(connection: Connection, url: str, *, include_aliases: bool = False) -> int | None:
    """Return the id of the feed whose stored URL is `url`, or failing that, optionally, whose alias is."""
    feed_id = fetch_integer(connection, "SELECT id FROM feeds WHERE url = ?", [url])
    return feed_id or (find_alias(connection, url) if include_aliases else None)


def find_key_variants(connection: Connection, masked_url: str) -> list[Feed]:
    """Return the feeds whose URLs differ from `masked_url` only in their secret values."""
    prefix = masked_url.partition(PLACEHOLDER)[0] + PLACEHOLDER
    rows = connection.execute(f"{_SELECT_FEEDS} WHERE url >= ?1 AND url < ?1 || char(1114111)", [prefix])
    return [_build_feed(row) for row in rows if strip_placeholder_numbers(row[1]) == masked_url]


def find_ids_without_key(connection: Connection, url: str) -> list[int]:
    """Return the ids of the feeds whose URL or alias is `url` apart from its secret parameters."""
    rows = connection.execute(
        """SELECT id, url FROM feeds WHERE instr(url, ?1)
           UNION SELECT feed_id, url FROM feed_aliases WHERE instr(url, ?1)""",
        [PLACEHOLDER],
    )
    return sorted({feed_id for feed_id, stored_url in rows if strip_secrets(stored_url) == url})


def get_titles(connection: Connection) -> list[tuple[int, str]]:
    return connection.execute("SELECT id, title FROM feeds WHERE title != ''").fetchall()


def add_unsubscribed_feed(connection: Connection, url: str) -> int:
    """Return the id of the feed at `url`. A new one can hold stories, but is neither listed nor polled."""
    feed_id = find_feed_id(connection, url)
    if feed_id is None:
        feed_id = connection.execute("INSERT INTO feeds (url, state) VALUES (?, 'removed')", [url]).lastrowid
        assert feed_id
    return feed_id


def subscribe(connection: Connection, url: str, *, trusted: bool, is_import: bool = False) -> int:
    """Add or reactivate the feed at the stored `url`, and return its id.

    With `is_import`, `url` may be an alias, and a feed that is gone or paused stays so.
    """
    feed_id = find_feed_id(connection, url, include_aliases=is_import)
    feed_id = feed_id or add_unsubscribed_feed(connection, url)
    connection.execute("INSERT OR IGNORE INTO feed_polls (feed_id) VALUES (?)", [feed_id])
    connection.execute(
        """UPDATE feeds SET state = 'active', next_poll = NULL
           WHERE id = ? AND state != 'active' AND NOT (? AND state IN ('gone', 'paused'))""",
        [feed_id, is_import],
    )
    if trusted:
        connection.execute("UPDATE feed_polls SET trusted = 1 WHERE feed_id = ?", [feed_id])
    return feed_id


def pause_feed(connection: Connection, feed_id: int) -> bool:
    """Return False if the feed is neither active nor paused."""
    update = (
        "UPDATE feeds SET state = 'paused', next_poll = NULL WHERE id = ? AND state IN ('active', 'paused')"
    )
    return bool(connection.execute(update, [feed_id]).rowcount)


def fill_metadata(connection: Connection, feed_id: int, title: str, site: str) -> None:
    """Set `title` and `site` where the feed has none."""
    connection.execute(
        "UPDATE feeds SET title = iif(title = '', ?1, title), site = iif(site = '', ?2, site) WHERE id = ?3",
        [title, site, feed_id],
    )


def set_title(connection: Connection, feed_id: int, title: str) -> None:
    """Replace the publisher's title with `title`, or restore it if `title` is empty."""
    connection.execute(
        """UPDATE feeds SET title = iif(?1 = '', coalesce(publisher_title, title), ?1),
           publisher_title = iif(?1 = '', NULL, coalesce(publisher_title, title)) WHERE id = ?2""",
        [title, feed_id],
    )


def get_publisher_title(connection: Connection, feed_id: int) -> str:
    query = "SELECT coalesce(publisher_title, title) FROM feeds WHERE id = ?"
    return str(connection.execute(query, [feed_id]).fetchone()[0])


def set_label(connection: Connection, feed_id: int, label: str | None) -> None:
    connection.execute("UPDATE feeds SET label = ? WHERE id = ?", [label, feed_id])


def change_url(connection: Connection, feed_id: int, url: str, *, trusted: bool) -> None:
    """Give a feed the stored `url`, which no other feed may have. Its old URL becomes an alias."""
    connection.execute("DELETE FROM feed_aliases WHERE url = ?", [url])
    connection.execute("REPLACE INTO feed_aliases SELECT url, id FROM feeds WHERE id = ?", [feed_id])
    connection.execute("UPDATE feeds SET url = ? WHERE id = ?", [url, feed_id])
    connection.execute("UPDATE feed_polls SET trusted = ? WHERE feed_id = ?", [trusted, feed_id])


def release_url(connection: Connection, url: str) -> bool:
    """Free the stored `url` of a removed feed, which keeps its stories. Return False if it is subscribed."""
    update = "UPDATE feeds SET url = url || '#removed-' || id WHERE url = ? AND state = 'removed'"
    return bool(connection.execute(update, [url]).rowcount)


def replace_with_alias(connection: Connection, feed_id: int, target_id: int) -> None:
    """Delete a feed that has no stories, make its URL an alias of `target_id`, and subscribe to that feed."""
    connection.execute("INSERT OR IGNORE INTO feed_polls (feed_id) VALUES (?)", [target_id])
    connection.execute("UPDATE feeds SET state = 'active' WHERE id = ? AND state != 'paused'", [target_id])
    add_folders(connection, target_id, get_folders(connection, feed_id))
    connection.execute(
        "REPLACE INTO feed_aliases SELECT url, ? FROM feeds WHERE id = ?", [target_id, feed_id]
    )
    unsubscribe(connection, feed_id)


def unsubscribe(connection: Connection, feed_id: int) -> None:
    connection.execute(
        "DELETE FROM feeds WHERE id IN (SELECT feed_id FROM feed_polls WHERE snapshot_of = ?)"
        " AND NOT EXISTS (SELECT 1 FROM articles WHERE feed_id = feeds.id)",
        [feed_id],
    )
    connection.execute("DELETE FROM feed_polls WHERE feed_id = ?", [feed_id])
    connection.execute(
        "UPDATE feeds SET state = 'removed', next_poll = NULL, failures = 0 WHERE id = ?", [feed_id]
    )
    _delete_if_empty(connection, feed_id)


def delete_story_batch(connection: Connection, feed_id: int) -> int:
    """Delete a batch of a removed feed's stories that no person has labelled. Return their count."""
    rows = connection.execute(
        """SELECT articles.id FROM feeds CROSS JOIN articles ON feed_id = feeds.id
           WHERE feeds.id = ? AND state = 'removed'
           AND articles.id NOT IN (SELECT story_id FROM labels) LIMIT ?""",
        [feed_id, DELETE_BATCH_SIZE],
    )
    deleted = delete_stories(connection, (row[0] for row in rows))
    connection.execute(f"DELETE FROM feed_entries WHERE story_id {IN_JSON_ARRAY}", [to_json_array(deleted)])
    _delete_if_empty(connection, feed_id)
    return len(deleted)


def _delete_if_empty(connection: Connection, feed_id: int) -> None:
    """A removed feed that has stories stays, so that they keep their source."""
    connection.execute(
        """DELETE FROM feeds WHERE id = ?1 AND state = 'removed'
           AND NOT EXISTS (SELECT 1 FROM articles WHERE feed_id = ?1)""",
        [feed_id],
    )


def get_private_hosts(connection: Connection) -> frozenset[str]:
    return frozenset(row[0] for row in connection.execute("SELECT host FROM hosts WHERE allow_private"))


def set_private_host(connection: Connection, host: str, allowed: bool) -> None:
    """Allow or deny private addresses for `host`. `*` is every host, and denying it denies each one."""
    if not allowed:
        connection.execute("UPDATE hosts SET allow_private = 0 WHERE ?1 IN (host, '*')", [host])
    elif host not in get_private_hosts(connection):
        connection.execute(
            "INSERT INTO hosts VALUES (?, 1, NULL) ON CONFLICT DO UPDATE SET allow_private = 1",
            [host],
        )
        # The feeds that were refused are due at once, despite their backoff.
        connection.execute(
            "UPDATE feeds SET next_poll = NULL WHERE failures AND failure_code = 'private_address'"
        )
