"""Adding, editing and deleting stories, inside the caller's write transaction."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import batched
from typing import NamedTuple

from newscat.storage import timestamps
from newscat.storage.assignments import (
    CategoryAssigner,
    find_label_sharers,
    reassign_stories,
    save_verdicts,
)
from newscat.storage.bulk import execute_with_rows, fetch_columns, insert_rows, update_rows
from newscat.storage.change_log import record_changes, record_deletions
from newscat.storage.counters import update_counters
from newscat.storage.database import IN_JSON_ARRAY, Connection, to_json_array
from newscat.storage.duplicates import find_groups, regroup_edited_stories
from newscat.storage.feed_statistics import save_statistics
from newscat.storage.keys import build_index_columns, compute_headline_key, compute_link_key
from newscat.storage.records import CategorizedStories, NewStory, StoryKeys
from newscat.storage.rules import has_rules
from newscat.storage.search_index import add_to_index, delete_from_index
from newscat.storage.tags import save_matches

DELETE_BATCH_SIZE = 5000
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


class _Article(NamedTuple):
    id: int
    feed_id: int | None
    external_id: str | None
    published: int
    first_seen: int
    updated: int
    link_key: int | None
    headline_key: int | None
    language: str | None
    url: str
    author: str
    publisher_tags: str
    undated: int
    """0 or 1, since `sqlite3` looks for an adapter for each bool."""
    boilerplate: str | None
    title: str
    summary: str
    content: str


_COLUMNS = ", ".join(_Article._fields)


def sanitize_story(story: NewStory) -> NewStory:
    """Return `story` with U+FFFD for NUL and surrogates, which SQLite or UTF-8 cannot hold."""
    text = f"{story.title}{story.summary}{story.content}{story.url}{story.author}"
    if ("\x00" not in text and text.isascii()) or not _UNSTORABLE.search(text):
        return story
    names = ("title", "summary", "content", "url", "author")
    return replace(story, **{name: _UNSTORABLE.sub("\ufffd", getattr(story, name)) for name in names})  # type: ignore[arg-type]


def write_stories(connection: Connection, batch: CategorizedStories) -> list[int]:
    """Store `batch` and return each story's id. A story with an id or a stored external id is an edit."""
    from newscat.storage.event_index import assign_events_concurrently  # Imported late, since it loads Numba.

    (last_id,) = connection.execute(
        "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'articles'"
    ).fetchone()
    ids = _assign_ids(connection, batch.stories, last_id)
    old = _read_articles(connection, (story_id for story_id in ids if story_id <= last_id))
    # Of two versions in one batch the later wins, and an edit of a deleted story is dropped.
    rows = {
        story_id: row for row, story_id in enumerate(ids) if story_id in old or batch.stories[row].id is None
    }
    keys = batch.keys or compute_story_keys(
        batch.stories, read_feed_names(connection, {story.feed_id for story in batch.stories})
    )
    articles = _build_articles(batch, keys, rows, old)
    former_sharers = find_label_sharers(connection, old)  # An edit may leave its group.
    if old:
        _update_articles(connection, [article for article in articles if article.id in old], old)
    _insert_articles(connection, [article for article in articles if article.id not in old], batch, rows)
    clustered_ids = [new.id for new in articles if new.id not in old or _has_new_headline(new, old[new.id])]
    with assign_events_concurrently(connection, clustered_ids):
        verdicts = {story_id: batch.verdicts[row] for story_id, row in rows.items()}
        save_verdicts(connection, verdicts, batch.model_id)
        add_to_index(connection, {story_id: keys.index_rows[row] for story_id, row in rows.items()})
    for tag_id, hits in batch.tag_hits.items():
        save_matches(
            connection, tag_id, "model", old, (story_id for story_id, row in rows.items() if hits[row])
        )
    written_ids = set(rows if has_rules(connection) else old)
    reassign_stories(connection, written_ids, lambda _: True)
    reassign_stories(connection, {*former_sharers, *find_label_sharers(connection, rows)} - written_ids)
    save_statistics(connection, batch.model_id, batch.new_statistics, last_id + 1)
    record_changes(connection, rows)
    return ids


def read_feed_names(connection: Connection, feed_ids: Iterable[int | None]) -> dict[int | None, str]:
    """Return the `feed_name` of `compute_headline_key` for each of `feed_ids`."""
    query = f"SELECT id, title || url FROM feeds WHERE id {IN_JSON_ARRAY}"
    return dict(zip(*fetch_columns(connection, query, 2, [to_json_array(feed_ids)]), strict=True))


def compute_story_keys(stories: Sequence[NewStory], feed_names: dict[int | None, str]) -> StoryKeys:
    """Return the duplicate keys and index rows of sanitized `stories`."""
    return StoryKeys(
        [compute_link_key(story.url) for story in stories],
        [
            compute_headline_key(story.title, feed_names.get(story.feed_id, ""), story.url)
            for story in stories
        ],
        [
            build_index_columns(story.title, story.summary, story.content, story.author, _encode_tags(story))
            for story in stories
        ],
    )


def _encode_tags(story: NewStory) -> str:
    return json.dumps(story.publisher_tags) if story.publisher_tags else "[]"


def _has_new_headline(new: _Article, old: _Article) -> bool:
    return (new.title or new.summary, new.published) != (old.title or old.summary, old.published)


def _assign_ids(connection: Connection, stories: Sequence[NewStory], last_id: int) -> list[int]:
    external_ids = to_json_array(story.external_id for story in stories if story.external_id and not story.id)
    query = "SELECT feed_id, external_id, articles.id FROM json_each(?) JOIN articles ON external_id = value"
    *key_columns, stored_ids = fetch_columns(connection, query, 3, [external_ids])
    id_by_key = dict(zip(zip(*key_columns, strict=True), stored_ids, strict=True))
    ids = []
    for story in stories:
        story_id = story.id or id_by_key.get((story.feed_id, story.external_id))
        if story_id is None:
            story_id = last_id = last_id + 1
            if story.external_id is not None:
                id_by_key[story.feed_id, story.external_id] = story_id
        ids.append(story_id)
    return ids


def _read_articles(connection: Connection, ids: Iterable[int]) -> dict[int, _Article]:
    rows = connection.execute(
        f"SELECT {_COLUMNS} FROM articles WHERE id {IN_JSON_ARRAY} ORDER BY id", [to_json_array(ids)]
    )
    return {row[0]: _Article._make(row) for row in rows}


def _build_articles(
    batch: CategorizedStories, keys: StoryKeys, rows: dict[int, int], old: dict[int, _Article]
) -> list[_Article]:
    now, articles = timestamps.get_current_time(), []
    for story_id, row in rows.items():
        story, previous = batch.stories[row], old.get(story_id)
        published, is_undated = story.published, story.published in (None, "")
        if not isinstance(published, int):
            published = (
                timestamps.to_unix_time(published) if published else previous.published if previous else now
            )
        values = (
            story_id,
            story.feed_id,
            story.external_id,
            published,
            previous.first_seen if previous else now,
            now,
            keys.link_keys[row],
            keys.headline_keys[row],
            batch.languages[row],
            story.url,
            story.author,
            _encode_tags(story),
            (previous.undated if previous else 1) if is_undated else 0,
            json.dumps(story.boilerplate) if story.boilerplate else None,
            story.title,
            story.summary,
            "" if story.content == story.summary else story.content,
        )
        articles.append(_Article._make(values))
    return articles


def _insert_articles(
    connection: Connection, articles: list[_Article], batch: CategorizedStories, rows: dict[int, int]
) -> None:
    groups = find_groups(connection, articles)
    insert_rows(connection, f"articles ({_COLUMNS})", articles)
    assigner = CategoryAssigner(connection, (article.feed_id for article in articles))
    new_ids = {article.id for article in articles}
    with update_counters(connection, new_ids.union(groups)):
        originals = (item for item in groups.items() if item[0] not in new_ids)
        update_rows(connection, "filings", ["group_id"], originals)
        insert_rows(
            connection,
            "filings (id, group_id, feed_id, published, backlog, shelves, category_id, confidence, basis)",
            (
                (
                    new.id,
                    groups.get(new.id),
                    new.feed_id,
                    new.published,
                    new.undated and batch.stories[rows[new.id]].is_backlog,
                    *assigner.build_assignment(batch.verdicts[rows[new.id]], new.feed_id),
                )
                for new in articles
            ),
        )


def _update_articles(connection: Connection, articles: list[_Article], old: dict[int, _Article]) -> None:
    delete_from_index(connection, old.values())
    # REPLACE would delete the rows first, and with them the rows of users' tables that cascade.
    update_rows(connection, "articles", _Article._fields[1:], articles)
    new_groups = regroup_edited_stories(
        connection, (new.id for new in articles if new.title != old[new.id].title)
    )
    record_changes(connection, new_groups)
    with update_counters(connection, old.keys() | new_groups.keys()):
        update_rows(connection, "filings", ["group_id"], new_groups.items())
        execute_with_rows(
            connection,
            """UPDATE filings SET feed_id = column2, published = column3, backlog = backlog AND column4
               FROM {rows} WHERE id = column1""",
            ((article.id, article.feed_id, article.published, article.undated) for article in articles),
        )


def delete_stories(connection: Connection, story_ids: Iterable[int]) -> list[int]:
    """Delete the stories, but not their labels. Return the ids that existed."""
    from newscat.storage.event_index import remove_from_events

    deleted = []
    for batch_ids in batched(sorted(set(story_ids)), DELETE_BATCH_SIZE, strict=False):
        articles = _read_articles(connection, batch_ids)
        ids = [to_json_array(articles)]
        sharers = find_label_sharers(connection, articles)
        record_deletions(connection, list(articles))
        delete_from_index(connection, articles.values())
        remove_from_events(connection, articles)
        with update_counters(connection, articles):
            connection.execute(f"DELETE FROM filings WHERE id {IN_JSON_ARRAY}", ids)
        for table, column in (
            ("verdicts", "story_id"),
            ("story_tags", "story_id"),
            ("rule_matches", "story_id"),
            ("articles", "id"),
        ):
            connection.execute(f"DELETE FROM {table} WHERE {column} {IN_JSON_ARRAY}", ids)
        reassign_stories(connection, sharers)
        deleted += list(articles)
    return deleted
