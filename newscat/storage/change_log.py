"""The change log: each story's latest change, and the cursors that point into it."""

import json
import re
from collections.abc import Collection
from typing import Any

from newscat.exceptions import UsageError
from newscat.storage.categories import CategoryTable
from newscat.storage.database import IN_JSON_ARRAY, Connection, to_json_array
from newscat.storage.stories import (
    FEED_NAME,
    RUNNER_UP,
    TAG_NAMES,
    list_secondary_categories,
    parse_tag_names,
)

_FROM_VIEW = (
    *("url", "title", "summary", "text", "author", "published", "language"),
    *("category", "subcategory", "confidence", "basis"),
)
_APPENDED_FROM_VIEW = ("group_id", "event_id", "publisher_tags", "first_seen", "muted")
FIELDS = (
    *("cursor", "id", "external_id", "deleted", "feed_id", "feed", *_FROM_VIEW),
    *("model", "predicted", "runner_up", "also", "tags", "undated", "iptc"),
    *_APPENDED_FROM_VIEW,
)
_CURSOR = re.compile(r"([0-9a-f]{8})-([0-9]{1,18})")
_BATCH_TOKEN = (
    "(SELECT token FROM change_batches WHERE first_number <= {} ORDER BY first_number DESC LIMIT 1)"
)


def record_changes(connection: Connection, story_ids: Collection[int]) -> None:
    """Move these stories to the end of the change log."""
    if story_ids:
        _start_batch(connection)
        connection.execute(
            "REPLACE INTO changes (story_id) SELECT value FROM json_each(?)", [to_json_array(story_ids)]
        )


def record_deletions(connection: Connection, story_ids: Collection[int]) -> None:
    """Log these stories as deleted. Call this while they still exist."""
    if story_ids:
        _start_batch(connection)
        # An external id is unique only within its feed.
        connection.execute(
            f"""REPLACE INTO changes (story_id, deleted, external_id, feed_id, feed)
                SELECT articles.id, 1, external_id, feeds.id, feeds.title FROM articles
                LEFT JOIN feeds ON feeds.id = feed_id AND external_id IS NOT NULL
                WHERE articles.id {IN_JSON_ARRAY}""",
            [to_json_array(story_ids)],
        )


def _start_batch(connection: Connection) -> None:
    """Give the next changes a random token. A restored backup reuses their numbers, but not their token."""
    connection.execute(
        """INSERT INTO change_batches SELECT coalesce(max(seq), 0) + 1, lower(hex(randomblob(4)))
           FROM sqlite_sequence WHERE name = 'changes' ON CONFLICT DO UPDATE SET token = excluded.token"""
    )


def parse_cursor(connection: Connection, cursor: str | None) -> int:
    """Return the change number of `cursor`, or raise `UsageError` unless this history issued it."""
    if (text := str(cursor or 0).strip()) == "0":
        return 0
    if not (match := _CURSOR.fullmatch(text)):
        raise UsageError(f"`after` must be the cursor of an earlier export, not {text[:40]!r}.")
    number = int(match[2])
    (token,) = connection.execute(f"SELECT {_BATCH_TOKEN.format('?')}", [number]).fetchone()
    if token != match[1] or number > get_last_change_number(connection):
        raise UsageError(
            f"`after`: the cursor {text} is from another database, or is newer than the backup that this one "
            "was restored from. Export everything again, with no cursor."
        )
    return number


def get_last_change_number(connection: Connection) -> int:
    return int(connection.execute("SELECT coalesce(max(number), 0) FROM changes").fetchone()[0])


def compute_revision(connection: Connection, story_ids: list[int]) -> str:
    """Return a string that changes with these stories, their duplicates and their feeds' names."""
    numbers, feed_ids = connection.execute(
        f"""WITH page AS MATERIALIZED (SELECT id, feed_id, group_id FROM filings WHERE id {IN_JSON_ARRAY})
            SELECT group_concat(number), json_group_array(DISTINCT story.feed_id) FROM (
                SELECT id, feed_id FROM page UNION ALL
                SELECT id, feed_id FROM filings WHERE group_id IN (SELECT group_id FROM page)
            ) AS story CROSS JOIN changes ON story_id = id""",
        [to_json_array(story_ids)],
    ).fetchone()
    return to_json_array(
        [numbers, *connection.execute(f"SELECT {FEED_NAME} FROM feeds WHERE id {IN_JSON_ARRAY}", [feed_ids])]
    )


def read_changes(connection: Connection, after: int, limit: int) -> list[dict[str, Any]]:
    """Return dicts of `FIELDS` for the changes numbered above `after`. A deleted story has only its ids."""
    rows = connection.execute(
        f"""WITH page AS MATERIALIZED (SELECT * FROM changes WHERE number > ? ORDER BY number LIMIT ?)
            SELECT number, {_BATCH_TOKEN.format("number")}, stories.id, stories.external_id, FALSE,
                   stories.feed_id, {FEED_NAME},
                   {", ".join(f"stories.{name}" for name in _FROM_VIEW)}, substr(digest, 1, 12),
                   filings.category_id, {RUNNER_UP}, shelves, {TAG_NAMES}, stories.undated, stories.iptc,
                   {", ".join(f"stories.{name}" for name in _APPENDED_FROM_VIEW)}
            FROM page CROSS JOIN stories ON stories.id = page.story_id
            CROSS JOIN filings ON filings.id = page.story_id
            CROSS JOIN verdicts ON verdicts.story_id = page.story_id AND rank = 0
            CROSS JOIN models ON models.id = model_id
            LEFT JOIN feeds ON feeds.id = stories.feed_id
            UNION ALL
            SELECT number, {_BATCH_TOKEN.format("number")}, story_id, external_id, TRUE, feed_id, feed
                   {", NULL" * (len(FIELDS) - 6)}
            FROM page WHERE deleted""",
        [after, limit],
    )
    categories, stories = CategoryTable(connection), []
    for number, token, *row in sorted(rows):
        story: dict[str, Any] = dict(zip(FIELDS, (f"{token}-{number}", *row), strict=True))
        category_id, runner_up_id, category_list, tags, undated, _ = row[-11:-5]
        story["deleted"] = deleted = bool(story["deleted"])
        story["also"] = [] if deleted else list(list_secondary_categories(category_list, categories))
        story["tags"] = list(parse_tag_names(tags))
        story["publisher_tags"] = json.loads(story["publisher_tags"] or "[]")
        if not deleted:
            story["undated"], story["muted"] = bool(undated), bool(story["muted"])
            story["predicted"] = categories.names.get(category_id, "")
            story["runner_up"] = categories.names.get(runner_up_id, "")
        stories.append(story)
    return stories
