"""The stories that review may ask about, and its skips and answers."""

from dataclasses import dataclass
from typing import Literal

from newscat.storage import corpus
from newscat.storage.connections import SCORED_TEXT
from newscat.storage.corpus import TextBatch
from newscat.storage.database import Connection, fetch_column
from newscat.storage.records import Record
from newscat.storage.story_filter import StoryFilter
from newscat.types import BASES

Scope = Literal["story", "feed"]
_LEAD_LENGTH = 2000


@dataclass(frozen=True, slots=True)
class Choice(Record):
    path: str
    chance: float


@dataclass(frozen=True, slots=True)
class Question(Record):
    id: int
    """The story. In a question about a feed, its latest one."""
    title: str
    """In a question about a feed, the feed's."""
    text: str
    """Its start, if it is long. In a question about a feed, a line for each of its latest stories."""
    url: str
    feed: str
    choices: tuple[Choice, ...]
    """In order of decreasing probability."""
    scope: Scope
    feed_id: int | None
    language: str | None


def read_pool(connection: Connection, limit: int, story_filter: StoryFilter) -> TextBatch:
    """Return the start of each of the latest stories whose category no person, feed or rule has set.

    `story_filter` must be flat.
    """
    rows = connection.execute(
        f"""SELECT id, feed_id, title, substr({SCORED_TEXT}, 1, {_LEAD_LENGTH}), publisher_tags, url, language
            FROM articles WHERE coalesce(feed_id, 0) NOT IN (SELECT id FROM feeds WHERE label != '')
            AND EXISTS (SELECT 1 FROM filings WHERE id = articles.id AND basis != {BASES.index("person")}
                        AND {story_filter.build_conditions(use_indexes=False)})
            AND id NOT IN (SELECT story_id FROM rules CROSS JOIN rule_matches ON rule_id = rules.id
                           WHERE action = 'category')
            ORDER BY id DESC LIMIT :limit""",
        story_filter.sql_parameters | {"limit": limit},
    )
    return corpus.take_batch(rows, is_bounded=False)


def list_skipped_stories(connection: Connection) -> list[int]:
    return fetch_column(connection, "SELECT story_id FROM review_skips WHERE scope = 'story'", [])


def list_settled_feeds(connection: Connection) -> list[int]:
    """Return the feeds that are not asked about: the question was skipped, or a story has a label."""
    query = """SELECT feed_id FROM review_skips CROSS JOIN filings ON id = story_id WHERE scope = 'feed'
        UNION SELECT feed_id FROM labels"""
    return fetch_column(connection, query, [])


def count_skips(connection: Connection) -> int:
    return int(connection.execute("SELECT count(*) FROM review_skips").fetchone()[0])


def set_skip(connection: Connection, story_id: int, scope: Scope, is_skipped: bool) -> None:
    connection.execute(
        "INSERT OR IGNORE INTO review_skips SELECT id, ?2 FROM articles WHERE id = ?1"
        if is_skipped
        else "DELETE FROM review_skips WHERE story_id = ? AND scope = ?",
        [story_id, scope],
    )


def clear_skips(connection: Connection) -> int:
    return connection.execute("DELETE FROM review_skips").rowcount


def get_answer_token(connection: Connection, scope: Scope, subject_id: int) -> str | None:
    """Return the token of the answer that wrote the story's or the feed's present label, if one did."""
    query = "SELECT token FROM review_answers WHERE scope = ? AND subject_id = ?"
    return next((token for (token,) in connection.execute(query, [scope, subject_id]).fetchall()), None)


def save_answer_token(connection: Connection, scope: Scope, subject_id: int, token: str) -> None:
    """Call this after writing the label. Any later write of that label deletes the token."""
    connection.execute("INSERT OR REPLACE INTO review_answers VALUES (?, ?, ?)", [scope, subject_id, token])
