"""Format version 2: secrets leave feed URLs, tables gain columns, and keys and tokens are recomputed.

Keys and tokens come from the current code, since they must match those of stories that are stored later.
tests/storage/test_migrations.py pins their values.
"""

import json
import sqlite3
from collections import defaultdict
from pathlib import Path

from newscat.storage.credentials import Credentials, edit_credentials
from newscat.storage.keys import build_index_row, compute_headline_key, compute_link_key
from newscat.utils.url_secrets import PLACEHOLDER, Redactor, find_secrets, has_unescaped_password
from newscat.utils.urls import compute_hash, normalize_link

_FEED_STATEMENTS = (
    "ALTER TABLE feeds ADD COLUMN failure_code TEXT",
    "ALTER TABLE feed_polls ADD COLUMN source_url TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE feed_polls ADD COLUMN ttl_seconds INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE feed_polls ADD COLUMN max_age_seconds INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE feed_polls ADD COLUMN redirect_url TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE feed_polls ADD COLUMN redirect_since TEXT",
)
# The failure messages of format version 1 as LIKE patterns. The first match decides.
_FAILURE_PATTERNS = {
    "private_address": ("%--allow-private%",),
    "unauthorized": ("%server answered 401%", "%server answered 403%"),
    "not_found": ("%server answered 404%",),
    "gone": ("%server answered 410%",),
    "rate_limited": ("%server answered 429%",),
    "connection": (
        *("%proxy%", "%certificate of%", "%secure connection%", "%was not found. Check%", "%Cannot connect%"),
        *("%The download%", "%closed the connection%", "%valid HTTP%"),
    ),
    "http_status": ("%server answered%",),
    "timeout": ("%--timeout%",),
    "redirect": ("%redirects%",),
    "internal": ("%could not be read (%", "%could not be stored (%"),
    "content": ("%",),
}
_IPTC_COLUMN = "    iif(filings.basis < 3, categories.iptc, '') AS iptc\n"
_HEADLINE_KEY = """compute_headline_key(
    title, coalesce((SELECT feeds.title || feeds.url FROM feeds WHERE feeds.id = feed_id), ''), url)"""
_STORY_STATEMENTS = (
    "ALTER TABLE articles ADD COLUMN undated INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE articles ADD COLUMN boilerplate TEXT",
    "ALTER TABLE filings ADD COLUMN backlog INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE feed_entries ADD COLUMN migrated INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE feed_entries ADD COLUMN media INTEGER",
    # The next poll parses each feed again, which repairs dates and texts that version 1 misread.
    "UPDATE feed_polls SET digest = 'migrated', etag = '', modified = '' WHERE digest != ''",
    "ALTER TABLE feed_polls ADD COLUMN description TEXT",
    "ALTER TABLE feed_polls ADD COLUMN entry_hashes TEXT",
    "ALTER TABLE changes ADD COLUMN feed_id INTEGER",
    "ALTER TABLE changes ADD COLUMN feed TEXT",
    "DROP INDEX articles_by_external_id",
    """CREATE UNIQUE INDEX articles_by_external_id ON articles (external_id, coalesce(feed_id, 0))
       WHERE external_id IS NOT NULL""",
    "DROP INDEX feed_entries_by_link",
    "CREATE INDEX feed_entries_by_link ON feed_entries (feed_id, link) WHERE link IS NOT NULL",
    "CREATE INDEX feed_entries_by_wording ON feed_entries (feed_id, coalesce(title, words))",
    "DROP INDEX filings_by_date",
    "CREATE INDEX filings_by_date ON filings (published, id, shelves, group_id, backlog)",
    "CREATE INDEX filings_in_backlog ON filings (published) WHERE backlog",
    """CREATE TABLE change_batches (  -- a random token for each run of changes, which their cursors repeat
        first_number INTEGER PRIMARY KEY,
        token TEXT NOT NULL
    )""",
    "INSERT INTO change_batches SELECT 0, substr(value, 2, 8) FROM settings WHERE name = 'identity'",
    """CREATE TABLE feed_statistics (  -- the sum of a feed's predictions, from which its prior follows
        feed_id INTEGER PRIMARY KEY REFERENCES feeds (id) ON DELETE CASCADE,
        model_id INTEGER NOT NULL,
        rescored_to INTEGER NOT NULL,  -- stories with ids between these two were scored under an earlier sum
        current_from INTEGER NOT NULL,
        story_count INTEGER NOT NULL,
        totals BLOB NOT NULL
    )""",
    "ALTER TABLE categories ADD COLUMN iptc TEXT NOT NULL DEFAULT ''",
    "UPDATE feed_entries SET migrated = 1",
    """UPDATE articles SET undated = 1 WHERE id IN (SELECT story_id FROM feed_entries WHERE date IS NULL)
       AND abs(first_seen - published) < 600 OR external_id IS NOT NULL AND published = first_seen""",
    "UPDATE articles SET link_key = compute_link_key(url) WHERE link_key IS NOT compute_link_key(url)",
    f"UPDATE articles SET headline_key = {_HEADLINE_KEY} WHERE headline_key IS NOT {_HEADLINE_KEY}",
    """UPDATE feed_entries SET link = compute_entry_link(url) FROM articles
       WHERE articles.id = story_id AND link IS NOT compute_entry_link(url)""",
)


def migrate_feed_urls(connection: sqlite3.Connection) -> None:
    """Add the poll state columns, and move secrets from the database to the credentials file.

    The credentials file is saved before the transaction commits. If that never happens, the database still
    has its secrets, and the next attempt gives the same result.
    """
    connection.execute("PRAGMA secure_delete = ON")
    for statement in _FEED_STATEMENTS:
        connection.execute(statement)
    connection.executemany(
        "UPDATE feeds SET failure_code = ? WHERE failure_code IS NULL AND failure LIKE ?",
        [(code, pattern) for code, patterns in _FAILURE_PATTERNS.items() for pattern in patterns],
    )
    urls_by_feed = defaultdict(list)
    for feed_id, url, was_fetched in connection.execute(
        """SELECT id, url, last_success IS NOT NULL FROM feeds
           UNION ALL SELECT feed_id, url, 1 FROM feed_aliases"""
    ):
        is_misparsed = not was_fetched and has_unescaped_password(url)
        if url.startswith(("http://", "https://")) and (is_misparsed or find_secrets(url)):
            urls_by_feed[feed_id].append(url)
    if not urls_by_feed:
        return
    if path := connection.execute("PRAGMA database_list").fetchone()[2]:
        with edit_credentials(Path(path)) as credentials:
            _mask_urls(connection, urls_by_feed, credentials)
    else:  # A temporary copy of a read-only database, which is never polled.
        _mask_urls(connection, urls_by_feed, Credentials())
    for feed_id, urls in urls_by_feed.items():
        if redactor := Redactor(*urls):
            _redact_feed(connection, feed_id, redactor)
            _redact_stories(connection, feed_id, urls, redactor)


def _mask_urls(
    connection: sqlite3.Connection, urls_by_feed: dict[int, list[str]], credentials: Credentials
) -> None:
    def is_taken(url: str) -> object:
        query = "SELECT 1 FROM feeds WHERE url = ?1 UNION ALL SELECT 1 FROM feed_aliases WHERE url = ?1"
        return connection.execute(query, [url]).fetchone()

    for feed_id, urls in sorted(urls_by_feed.items()):
        feed_url, state, last_success = connection.execute(
            "SELECT url, state, last_success FROM feeds WHERE id = ?", [feed_id]
        ).fetchone()
        for url in urls:
            if url == feed_url and not last_success and has_unescaped_password(url):
                stored_url = f"{url.partition(':')[0]}://{PLACEHOLDER}-{feed_id}.invalid/"
                credentials.set_url(stored_url, url)
            else:
                stored_url = credentials.register_url(url, is_taken)
            if login := credentials[url].login:
                credentials.set_login(stored_url, login)
                del credentials[url]
            if url != feed_url or state == "removed":
                credentials.delete_secrets(stored_url)
            for table in ("feeds", "feed_aliases"):
                connection.execute(f"UPDATE {table} SET url = ? WHERE url = ?", [stored_url, url])


def _redact_feed(connection: sqlite3.Connection, feed_id: int, redactor: Redactor) -> None:
    connection.create_function("redact_text", 1, lambda text: text and redactor.redact_text(text))
    connection.create_function("redact_link", 1, redactor.redact_link)
    for statement in (
        """UPDATE feeds SET title = redact_text(title), site = redact_link(site),
           folder = redact_text(folder), failure = redact_text(failure) WHERE id = ?""",
        "UPDATE feed_polls SET etag = '' WHERE feed_id = ? AND etag != redact_text(etag)",
        # A label outlives its story, and then no longer names its feed.
        """UPDATE labels SET title = redact_text(title), text = redact_text(text)
           WHERE NOT EXISTS (SELECT 1 FROM articles WHERE id = story_id AND feed_id IS NOT ?)
           AND (title, text) != (redact_text(title), redact_text(text))""",
    ):
        connection.execute(statement, [feed_id])


def _redact_stories(
    connection: sqlite3.Connection, feed_id: int, feed_urls: list[str], redactor: Redactor
) -> None:
    """Redact a feed's stories and update their version 1 hashes. `migrate_stories` rebuilds the index."""
    story_ids = connection.execute("SELECT id FROM articles WHERE feed_id = ?", [feed_id]).fetchall()
    columns = "url, publisher_tags, author, title, summary, content"
    for (story_id,) in story_ids:
        row = connection.execute(f"SELECT {columns} FROM articles WHERE id = ?", [story_id]).fetchone()
        page_url, hash_sign, fragment = row[0].partition("#")
        if fragment and page_url in feed_urls:  # The parser resolves `#fragment` without the feed's query.
            page_url = page_url.partition("?")[0]
        url = redactor.redact_link(f"{page_url}{hash_sign}{fragment}")
        tags = list(map(redactor.redact_text, json.loads(row[1])))
        author, title, summary, content = map(redactor.redact_text, row[2:])
        redacted_row = (url, json.dumps(tags), author, title, summary, content)
        if redacted_row == row:
            continue
        connection.execute(
            f"UPDATE articles SET ({columns}) = (?, ?, ?, ?, ?, ?) WHERE id = ?", [*redacted_row, story_id]
        )
        link = "\n".join(normalize_link(url))
        connection.execute(
            "UPDATE feed_entries SET (link, title, words, content) = (?, ?, ?, ?) WHERE story_id = ?",
            [
                _hash_entry_link(url),
                compute_hash(title.casefold()) if title else None,
                compute_hash(content or summary),
                compute_hash(link, title, summary, content, author, *sorted(tags)),
                story_id,
            ],
        )


def migrate_stories(connection: sqlite3.Connection) -> None:
    """Add story identity, boilerplate, undated stories and export cursors. Recompute keys and tokens."""
    connection.create_function("compute_link_key", 1, compute_link_key)
    connection.create_function("compute_headline_key", 3, compute_headline_key)
    connection.create_function("compute_entry_link", 1, _hash_entry_link)
    for statement in _STORY_STATEMENTS:
        connection.execute(statement)
    # Keeping the rest of the stored definition keeps every column of the view.
    (view,) = connection.execute("SELECT sql FROM sqlite_master WHERE name = 'stories'").fetchone()
    connection.execute("DROP VIEW stories")
    connection.execute(
        view.replace("length(articles.content) > length(articles.summary)", "articles.content != ''").replace(
            " AS group_id\n", " AS group_id,\n    articles.undated,\n" + _IPTC_COLUMN
        )
    )
    # FTS5 keeps the tokens of deleted rows in its segments, so only a rebuild also removes redacted secrets.
    connection.execute("INSERT INTO search_index (search_index) VALUES ('delete-all')")
    rows = connection.execute("SELECT id, title, summary, content FROM articles ORDER BY id")
    connection.executemany(
        "INSERT INTO search_index (rowid, title, text) VALUES (?, ?, ?)",
        ((story_id, *build_index_row(*texts)) for story_id, *texts in rows),
    )


def _hash_entry_link(url: str) -> int | None:
    parts = normalize_link(url)
    return compute_hash("\n".join(parts)) if parts else None
