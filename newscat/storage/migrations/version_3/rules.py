"""Format version 3: saved searches, rules and alerts."""

import sqlite3

# Times are Unix time, and each `filter` is the story filter as JSON.
_STATEMENTS = (
    "ALTER TABLE labels ADD COLUMN revision INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE filings ADD COLUMN muted INTEGER NOT NULL DEFAULT 0",
    "DROP INDEX filings_by_date",
    "CREATE INDEX filings_by_date ON filings (published, id, shelves, group_id, backlog, muted)",
    "CREATE INDEX filings_muted ON filings (feed_id) WHERE muted",
    """CREATE TABLE saved_searches (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        name TEXT NOT NULL UNIQUE COLLATE NOCASE,
        filter TEXT NOT NULL,
        created INTEGER NOT NULL
    )""",
    """CREATE TABLE rules (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        name TEXT NOT NULL UNIQUE COLLATE NOCASE,
        filter TEXT NOT NULL,
        created INTEGER NOT NULL,
        action TEXT NOT NULL,  -- mute, tag or category
        value TEXT  -- the tag's name or the category's path
    )""",
    """CREATE TABLE rule_matches (
        story_id INTEGER NOT NULL,
        rule_id INTEGER NOT NULL REFERENCES rules (id) ON DELETE CASCADE,
        PRIMARY KEY (story_id, rule_id)
    ) WITHOUT ROWID""",
    "CREATE INDEX rule_matches_by_rule ON rule_matches (rule_id)",
    """CREATE TABLE alerts (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        name TEXT NOT NULL UNIQUE COLLATE NOCASE,
        filter TEXT NOT NULL,
        created INTEGER NOT NULL,
        per_event INTEGER NOT NULL,
        target TEXT NOT NULL,  -- masked; the URL is in the credentials file, under target_key
        target_key TEXT NOT NULL,
        trusted INTEGER NOT NULL,  -- the operator typed the target
        last_story_id INTEGER NOT NULL,  -- stories up to this id have been matched
        last_sent INTEGER,
        failures INTEGER NOT NULL DEFAULT 0,  -- of its target, in a row
        failure TEXT,
        paused_until INTEGER
    )""",
    """CREATE TABLE alert_subjects (  -- the events, or groups of duplicates, that an alert has fired for
        alert_id INTEGER NOT NULL REFERENCES alerts (id) ON DELETE CASCADE,
        subject_id INTEGER NOT NULL,
        created INTEGER NOT NULL,
        PRIMARY KEY (alert_id, subject_id)
    ) WITHOUT ROWID""",
    """CREATE TABLE deliveries (  -- the outbox, and its history
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        alert_id INTEGER NOT NULL REFERENCES alerts (id) ON DELETE CASCADE,
        key TEXT NOT NULL,  -- the idempotency key
        story_ids TEXT NOT NULL,  -- JSON
        created INTEGER NOT NULL,
        state TEXT NOT NULL DEFAULT 'pending',  -- pending, sent, or dropped: its stories are deleted or muted
        attempts INTEGER NOT NULL DEFAULT 0,
        last_attempt INTEGER,
        next_attempt INTEGER,  -- after the target refused its content, which does not pause the alert
        failure TEXT
    )""",
    "CREATE INDEX deliveries_by_alert ON deliveries (alert_id)",
    "CREATE INDEX deliveries_by_state ON deliveries (state, last_attempt)",
)


def migrate_tables(connection: sqlite3.Connection) -> None:
    for statement in _STATEMENTS:
        connection.execute(statement)
