"""Writing the full-text index, and reading its vocabulary."""

import json
from collections.abc import Iterable, Mapping
from typing import Protocol

from newscat.storage.bulk import insert_rows
from newscat.storage.database import Connection, to_json_array
from newscat.storage.keys import build_index_columns

LANGUAGE_SAMPLE_SIZE = 5


class IndexedArticle(Protocol):
    """The columns of `articles` that the index derives from."""

    @property
    def id(self) -> int: ...
    @property
    def title(self) -> str: ...
    @property
    def summary(self) -> str: ...
    @property
    def content(self) -> str: ...
    @property
    def author(self) -> str: ...
    @property
    def publisher_tags(self) -> str: ...


def add_to_index(connection: Connection, rows: Mapping[int, tuple[str, str, str]]) -> None:
    """Index `rows`, the results of `build_index_columns` by story id."""
    # FTS5 flushes a segment whenever an id is lower than the one before.
    sorted_rows = ((story_id, *rows[story_id]) for story_id in sorted(rows))
    insert_rows(connection, "search_index (rowid, title, text, markers)", sorted_rows)


def delete_from_index(connection: Connection, articles: Iterable[IndexedArticle]) -> None:
    """`articles` must have the values with which they were added."""
    rows = (
        (
            "delete",
            old.id,
            *build_index_columns(old.title, old.summary, old.content, old.author, old.publisher_tags),
        )
        for old in articles
    )
    insert_rows(connection, "search_index (search_index, rowid, title, text, markers)", rows)


def count_words(connection: Connection, prefix: str, max_length: int) -> dict[str, int]:
    """Return the story count of each indexed word that starts with `prefix` and is not too long."""
    (counts,) = connection.execute(
        """SELECT json_group_object(term, doc) FROM search_words
           WHERE term >= ?1 AND term <= ?1 || char(1114111) AND length(term) <= ?2""",
        [prefix, max_length],
    ).fetchone()
    return dict(json.loads(counts))


def count_listed_words(connection: Connection, words: Iterable[str]) -> dict[str, int]:
    """Return the story count of each of the normalized `words` that is indexed."""
    query = "SELECT term, doc FROM json_each(?) CROSS JOIN search_words ON term = value"
    return dict(connection.execute(query, [to_json_array(words)]))


def select_indexed_words(connection: Connection, words: Iterable[str]) -> list[str]:
    """Return those of the normalized `words` that some story has, with one index lookup for each."""
    query = (
        """SELECT value FROM json_each(?) WHERE EXISTS (SELECT 1 FROM search_index('"' || value || '"'))"""
    )
    return [word for (word,) in connection.execute(query, [to_json_array(words)])]


def list_languages(connection: Connection) -> list[str]:
    """Return the distinct values of `articles.language`, with one index lookup for each."""
    rows = connection.execute(
        """WITH RECURSIVE codes (code) AS (
               SELECT '' UNION ALL
               SELECT (SELECT min(language) FROM articles WHERE language > code)
               FROM codes WHERE code NOT NULL)
           SELECT code FROM codes WHERE code != ''"""
    )
    return [code for (code,) in rows]


def sample_languages(connection: Connection, word: str) -> list[str]:
    """Return the languages of the first stories with the normalized `word`. Later ones never count."""
    rows = connection.execute(
        f"""SELECT language FROM search_index(?) CROSS JOIN articles ON articles.id = search_index.rowid
            WHERE language NOT NULL LIMIT {LANGUAGE_SAMPLE_SIZE}""",
        [f'"{word}"'],
    )
    return [code for (code,) in rows]
