"""SQLite connections: pragmas, lock waits, transactions, and the migration to the current format."""

import logging
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from sqlite3 import Connection

from newscat.exceptions import NewscatError
from newscat.storage.records import build_scored_text, parse_spans

APPLICATION_ID = int.from_bytes(b"nCat", "big")
VERSION = 3
BUSY_TIMEOUT_SECONDS = 60.0
RETRY_INTERVAL_SECONDS = 0.005
CHECKPOINT_WAL_BYTES = 16 * 2**20
_CACHE_KIB = 32 * 1024
SCORED_TEXT = """CASE WHEN articles.boilerplate IS NOT NULL OR articles.content != ''
    THEN scored_text(articles.summary, articles.content, articles.boilerplate) ELSE articles.summary END"""
"""`NewStory.text` of a stored story. `open_connection` registers the SQL function."""
_logger = logging.getLogger(__name__)


def open_connection(uri: str) -> Connection:
    """Connect to the SQLite `uri` in autocommit mode. Raises `NewscatError` if SQLite is too old."""
    if sqlite3.sqlite_version_info < (3, 35):
        raise NewscatError(
            f"newscat needs SQLite 3.35 or later, and this Python has {sqlite3.sqlite_version}."
        )
    connection = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
    try:
        execute_with_retry(connection, f"PRAGMA cache_size = -{_CACHE_KIB}")
        connection.execute("PRAGMA foreign_keys = ON")
        # A WAL that restarts is truncated to this size, so a larger one has frames to checkpoint.
        connection.execute(f"PRAGMA journal_size_limit = {CHECKPOINT_WAL_BYTES}")
        connection.execute("PRAGMA wal_autocheckpoint = 0")  # See Database._checkpoint_wal.
        connection.create_function(
            "scored_text",
            3,
            lambda summary, content, spans: build_scored_text(summary, content, parse_spans(spans)),
            deterministic=True,
        )
    except BaseException:
        connection.close()
        raise
    return connection


def get_error_code(error: sqlite3.Error) -> int:
    """Return the primary SQLite result code of `error`, or 0."""
    if str(error).startswith("Could not decode to UTF-8"):
        return sqlite3.SQLITE_CORRUPT
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def set_busy_timeout(connection: Connection, seconds: float) -> None:
    connection.execute(f"PRAGMA busy_timeout = {round(seconds * 1000)}")


def execute_with_retry(connection: Connection, statement: str) -> list[tuple[int, ...]]:
    """Return the rows of `statement`. It polls for locks, since Ctrl-C cannot interrupt a busy timeout."""
    deadline = time.monotonic() + BUSY_TIMEOUT_SECONDS
    set_busy_timeout(connection, 0)
    try:
        while True:
            try:
                return connection.execute(statement).fetchall()
            except sqlite3.OperationalError as error:
                if get_error_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(RETRY_INTERVAL_SECONDS)
    finally:
        set_busy_timeout(connection, BUSY_TIMEOUT_SECONDS)


@contextmanager
def immediate_transaction(connection: Connection) -> Iterator[None]:
    """Hold the write lock for the block. Commit if it succeeds, and otherwise roll back."""
    if connection.in_transaction:
        raise RuntimeError("A write cannot begin inside a read.")
    try:
        execute_with_retry(connection, "BEGIN IMMEDIATE")
        yield
        connection.commit()
    finally:
        connection.rollback()


def migrate_schema(connection: Connection) -> None:
    """Bring an empty or older database up to `VERSION` in one transaction, unless another process has."""
    import sqlite_utils  # Imported late, like the migrations, to keep startup fast.

    from newscat.storage.migrations import version_1, version_2
    from newscat.storage.migrations.version_3 import events, feedback, rules, search

    migrations = sqlite_utils.Migrations("newscat")
    # The names are stored.
    migrations(name="first_version")(lambda _: version_1.create_schema(connection))
    migrations(name="feed_urls")(lambda _: version_2.migrate_feed_urls(connection))
    migrations(name="stories")(lambda _: version_2.migrate_stories(connection))
    migrations(name="feedback")(lambda _: feedback.migrate_tables(connection))
    migrations(name="search")(lambda _: search.migrate_tables(connection))
    migrations(name="rules")(lambda _: rules.migrate_tables(connection))
    migrations(name="events")(lambda _: events.migrate_tables(connection))
    with immediate_transaction(connection):
        if (version := connection.execute("PRAGMA user_version").fetchone()[0]) < VERSION:
            _logger.debug("Migrating the database from format %d to %d", version, VERSION)
            migrations.apply(
                sqlite_utils.Database(connection, recursive_triggers=False, execute_plugins=False)
            )
            connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            connection.execute(f"PRAGMA user_version = {VERSION}")
