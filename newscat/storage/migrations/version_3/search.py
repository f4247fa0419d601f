"""Format version 3: folders, feed settings and the search index."""

import sqlite3

from newscat.storage.keys import build_index_columns

_STATEMENTS: tuple[str, ...] = (
    "ALTER TABLE feeds ADD COLUMN folders TEXT NOT NULL DEFAULT '[]'",
    "UPDATE feeds SET folders = json_array(folder) WHERE folder != ''",
    # It is NULL unless the operator has renamed the feed.
    "ALTER TABLE feeds ADD COLUMN publisher_title TEXT",
    "CREATE INDEX articles_by_language ON articles (language) WHERE language IS NOT NULL",
    "DROP TABLE search_index",
    """CREATE VIRTUAL TABLE search_index USING fts5 (
        title, text, markers, content = '',
        tokenize = "unicode61 remove_diacritics 2 categories 'L* N* M* Co'"
    )""",
    "CREATE VIRTUAL TABLE search_words USING fts5vocab (search_index, row)",
)


def migrate_tables(connection: sqlite3.Connection) -> None:
    for statement in _STATEMENTS:
        connection.execute(statement)
    rows = connection.execute(
        "SELECT id, title, summary, content, author, publisher_tags FROM articles ORDER BY id"
    )
    connection.executemany(
        "INSERT INTO search_index (rowid, title, text, markers) VALUES (?, ?, ?, ?)",
        ((story_id, *build_index_columns(*texts)) for story_id, *texts in rows),
    )
