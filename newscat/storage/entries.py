"""Story identity: the entries that feeds have listed, pushed external ids, and retention."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import NamedTuple

from newscat.storage import timestamps
from newscat.storage.bulk import fetch_columns
from newscat.storage.database import IN_JSON_ARRAY, Connection, fetch_column, to_json_array
from newscat.storage.outbox import UNDELIVERED_STORY_IDS
from newscat.storage.records import NewStory, parse_spans
from newscat.storage.writing import DELETE_BATCH_SIZE, delete_stories
from newscat.types import Fingerprint

_PRUNED_ENTRY_LIFETIME = timedelta(days=90)
_IS_EXPIRED = f"published < ? AND id NOT IN (SELECT story_id FROM labels UNION ALL {UNDELIVERED_STORY_IDS})"
_SELECT_STORIES = """SELECT id, feed_id, iif(undated, NULL, published), publisher_tags, boilerplate,
    title, summary, content, url, author FROM articles"""


class StoredEntry(NamedTuple):
    id: int
    story_id: int | None
    """None once the story has been deleted."""
    fingerprint: Fingerprint
    is_migrated: bool
    """The fingerprint was computed by the parser of format version 1."""
    first_seen: datetime | None


class SnapshotCandidate(NamedTuple):
    feed_id: int
    url: str
    description: str | None
    """None, like `entry_hashes`, until the file has been read in format version 2."""
    entry_hashes: list[int] | None
    """Hashes of the ids and titles in the feed's latest snapshot."""
    is_current: bool
    """The file is already a snapshot of this feed."""


def find_entries(
    connection: Connection, feed_id: int, fingerprints: Sequence[Fingerprint]
) -> list[StoredEntry]:
    """Return the feed's entries that share an id, link or wording with a fingerprint, latest first."""
    matching = (
        "SELECT id FROM feed_entries WHERE feed_id = :feed_id AND {} IN (SELECT value FROM json_each(:{}))"
    )
    rows = connection.execute(
        f"""SELECT entry.id, story_id, guid, link, entry.title, words, entry.content, media, date,
                migrated, first_seen
            FROM feed_entries AS entry LEFT JOIN articles ON articles.id = story_id WHERE entry.id IN (
                {matching.format("guid", "guids")} UNION {matching.format("link", "links")}
                UNION {matching.format("coalesce(title, words)", "wordings")}
                UNION SELECT id FROM feed_entries WHERE :has_bare_text AND feed_id = :feed_id AND migrated
                    AND coalesce(guid, link, title) IS NULL
            ) ORDER BY entry.id DESC""",
        {
            "feed_id": feed_id,
            "has_bare_text": not all(any(fingerprint[:3]) for fingerprint in fingerprints),
            "guids": to_json_array(filter(None, (fingerprint.guid for fingerprint in fingerprints))),
            "links": to_json_array(filter(None, (fingerprint.link for fingerprint in fingerprints))),
            "wordings": to_json_array(fingerprint.title or fingerprint.text for fingerprint in fingerprints),
        },
    )
    return [
        StoredEntry(
            entry_id,
            story_id,
            Fingerprint._make((*hashes, date and datetime.fromisoformat(date))),
            bool(is_migrated),
            _to_datetime(first_seen),
        )
        for entry_id, story_id, *hashes, date, is_migrated, first_seen in rows
    ]


def read_stories(connection: Connection, story_ids: Iterable[int | None]) -> dict[int | None, NewStory]:
    """Return the stored stories by id, in the form that an edit takes. An undated one has no `published`."""
    rows = connection.execute(f"{_SELECT_STORIES} WHERE id {IN_JSON_ARRAY}", [to_json_array(story_ids)])
    return {row[0]: _build_story(*row) for row in rows}


def _build_story(
    story_id: int, feed_id: int, published: int | None, tags: str, boilerplate: str | None, *texts: str
) -> NewStory:
    title, summary, content, url, author = texts
    fields = title, summary, content, url, author, tuple(json.loads(tags)), _to_datetime(published), feed_id
    return NewStory(*fields, id=story_id, boilerplate=parse_spans(boilerplate))


def read_recent_stories(connection: Connection, feed_id: int, limit: int) -> list[NewStory]:
    """Return the `limit` stories of the feed that were stored last, and at least one if it has any."""
    query = "SELECT id FROM articles WHERE feed_id = ? ORDER BY id DESC LIMIT ?"
    return list(read_stories(connection, fetch_column(connection, query, [feed_id, max(limit, 1)])).values())


def save_entries(
    connection: Connection, feed_id: int, entries: Iterable[tuple[int | None, int | None, Fingerprint]]
) -> None:
    """Insert or update entries, each given as (entry id or None, story id, fingerprint)."""
    connection.executemany(
        """INSERT INTO feed_entries (id, feed_id, story_id, guid, link, title, words, content, media, date)
           VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10) ON CONFLICT DO UPDATE
           SET (story_id, guid, link, title, words, content, media, date, unlisted, migrated)
             = (?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, NULL, 0)""",
        [
            (entry_id, feed_id, story_id, *fingerprint[:-1], timestamps.format_datetime(fingerprint.date))
            for entry_id, story_id, fingerprint in entries
        ],
    )


def forget_unlisted(connection: Connection, feed_id: int, listed_ids: Iterable[int], now: datetime) -> None:
    """Delete the entries of pruned stories that the feed stopped listing over 90 days ago."""
    is_pruned = "story_id IS NULL AND feed_id = ?"
    updated = connection.execute(
        f"""UPDATE feed_entries SET unlisted = iif(id {IN_JSON_ARRAY}, NULL, coalesce(unlisted, ?))
            WHERE {is_pruned}""",
        [to_json_array(listed_ids), timestamps.format_datetime(now), feed_id],
    )
    if updated.rowcount:
        connection.execute(
            f"DELETE FROM feed_entries WHERE {is_pruned} AND unlisted < ?",
            [feed_id, timestamps.format_datetime(now - _PRUNED_ENTRY_LIFETIME)],
        )


def list_snapshot_candidates(
    connection: Connection, feed_id: int, publication: str
) -> list[SnapshotCandidate]:
    """Return the feeds that the file `feed_id` may be a snapshot of: none once it has entries of its own."""
    rows = connection.execute(
        """SELECT feed_id, url, description, entry_hashes,
               feed_id IS (SELECT snapshot_of FROM feed_polls WHERE feed_id = ?1) AS is_current
           FROM feed_polls JOIN feeds ON id = feed_id
           WHERE publication = ?2 AND snapshot_of IS NULL AND feed_id != ?1
           AND NOT EXISTS (SELECT 1 FROM feed_entries WHERE feed_id = ?1)
           ORDER BY is_current DESC, feed_id""",
        [feed_id, publication],
    )
    return [
        SnapshotCandidate(other_id, url, description, hashes and json.loads(hashes), bool(is_current))
        for other_id, url, description, hashes, is_current in rows
    ]


def set_publication(
    connection: Connection,
    feed_id: int,
    original_id: int,
    publication: str | None,
    description: str,
    entry_hashes: Iterable[int],
) -> None:
    """Record what identifies a feed file, and the feed `original_id` that takes its stories."""
    connection.execute(
        """UPDATE feed_polls SET publication = ?, description = ?, snapshot_of = nullif(?, feed_id)
           WHERE feed_id = ?""",
        [publication, description, original_id, feed_id],
    )
    connection.execute(
        "UPDATE feed_polls SET entry_hashes = ? WHERE feed_id = ?", [to_json_array(entry_hashes), original_id]
    )


def find_expired_stories(connection: Connection, before: datetime) -> list[int]:
    """Return the ids of the stories published before `before` that no label or pending alert needs.

    They are in storage order. In date order, each call of `prune_stories` would write scattered pages.
    """
    return sorted(
        fetch_column(
            connection, f"SELECT id FROM filings WHERE {_IS_EXPIRED}", [timestamps.to_unix_time(before)]
        )
    )


def prune_stories(connection: Connection, before: datetime, candidates: Iterator[int]) -> int:
    """Delete the next batch of `candidates` that are still expired, and return their count."""
    rows = connection.execute(
        f"SELECT id FROM filings NOT INDEXED WHERE {_IS_EXPIRED} AND id {IN_JSON_ARRAY}",
        [timestamps.to_unix_time(before), to_json_array(islice(candidates, DELETE_BATCH_SIZE))],
    )
    deleted = delete_stories(connection, (row[0] for row in rows))
    connection.execute(
        f"UPDATE feed_entries SET story_id = NULL WHERE story_id {IN_JSON_ARRAY}", [to_json_array(deleted)]
    )
    return len(deleted)


def count_by_category(connection: Connection, story_ids: Iterable[int]) -> dict[str | None, int]:
    """Count the stories by category path, with the unplaced under None."""
    rows = connection.execute(
        f"""SELECT iif(basis IN ('model', 'rule', 'person'), category || coalesce('/' || subcategory, ''),
                NULL), count(*)
            FROM stories WHERE id {IN_JSON_ARRAY} GROUP BY 1""",
        [to_json_array(story_ids)],
    )
    return dict(rows)


def _to_datetime(seconds: int | None) -> datetime | None:
    return None if seconds is None else timestamps.to_datetime(seconds).replace(tzinfo=UTC)


_URL_PREFIX = "pushed:"


class PushedContent(NamedTuple):
    """The fields that decide whether a pushed story has changed."""

    title: str
    summary: str
    content: str
    url: str
    author: str


class PushedStory(NamedTuple):
    story_id: int
    external_id: str
    feed_id: int | None
    feed: str
    """The name that was pushed, or empty."""
    published: int | None
    """Unix time, or None if the story is undated."""
    fields: PushedContent


def find_by_external_id(connection: Connection, external_ids: Iterable[str]) -> list[PushedStory]:
    """Return the stories of every feed that have one of `external_ids`."""
    columns = fetch_columns(
        connection,
        """SELECT articles.id, external_id, feed_id, coalesce(substr(feeds.url, ?), ''),
               iif(undated, NULL, published), articles.title, summary, content, articles.url, author
           FROM json_each(?) JOIN articles ON external_id = value LEFT JOIN feeds ON feeds.id = feed_id""",
        10,
        [len(_URL_PREFIX) + 1, to_json_array(dict.fromkeys(external_ids))],
    )
    contents = map(PushedContent._make, zip(*columns[5:], strict=True))
    return list(map(PushedStory._make, zip(*columns[:5], contents, strict=True)))


def add_pushed_feeds(connection: Connection, names: Collection[str]) -> dict[str, int]:
    """Return the id of the never-polled feed of each name, adding or restoring it if necessary."""
    parameters = {"prefix": _URL_PREFIX, "names": to_json_array(sorted(names))}
    connection.execute(
        """INSERT INTO feeds (url, title, state) SELECT :prefix || value, value, 'pushed'
           FROM json_each(:names) WHERE :prefix || value NOT IN (SELECT url FROM feeds)""",
        parameters,
    )
    connection.execute(
        """UPDATE feeds SET state = 'pushed'
           WHERE state = 'removed' AND url IN (SELECT :prefix || value FROM json_each(:names))""",
        parameters,
    )
    query = "SELECT value, feeds.id FROM json_each(:names) JOIN feeds ON url = :prefix || value"
    return dict(connection.execute(query, parameters))
