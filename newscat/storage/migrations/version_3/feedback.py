"""Format version 3: what is learned from labels, the state of review, and the sources of tags."""

import sqlite3

_COUNT_REVISION = "UPDATE settings SET value = value + 1 WHERE name = 'label_revision'"
_OLD_STORY, _OLD_FEED = "'story' AND subject_id = old.story_id", "'feed' AND subject_id = old.id"
_STATEMENTS = (
    "ALTER TABLE models ADD COLUMN base_id INTEGER",
    "ALTER TABLE models ADD COLUMN adaptation BLOB",
    # Format 2 fine-tuned whole model files, and recorded each one's base in a setting.
    """UPDATE models SET base_id = json_extract(origin.value, '$.base')
       FROM json_each((SELECT value FROM settings WHERE name = 'learned')) AS origin
       WHERE origin.key = digest""",
    "DELETE FROM settings WHERE name IN ('learned', 'base_models', 'learning_attempt')",
    """CREATE TABLE review_skips (  -- questions that are not asked again
        story_id INTEGER NOT NULL REFERENCES articles (id) ON DELETE CASCADE,
        scope TEXT NOT NULL,  -- 'story', or 'feed' for the question about the story's feed
        PRIMARY KEY (story_id, scope)
    ) WITHOUT ROWID""",
    """CREATE TABLE review_answers (  -- which answer wrote a label, so that an undo withdraws no other
        scope TEXT NOT NULL,
        subject_id INTEGER NOT NULL,  -- a story's id or a feed's
        token TEXT NOT NULL,
        PRIMARY KEY (scope, subject_id)
    ) WITHOUT ROWID""",
    "ALTER TABLE labels ADD COLUMN feed_id INTEGER",
    "UPDATE labels SET feed_id = (SELECT feed_id FROM articles WHERE id = story_id)",
    """INSERT INTO settings SELECT 'label_revision',
       EXISTS (SELECT 1 FROM labels) OR EXISTS (SELECT 1 FROM feeds WHERE label != '')""",
    f"""CREATE TRIGGER label_added AFTER INSERT ON labels BEGIN {_COUNT_REVISION};
        UPDATE labels SET feed_id = (SELECT feed_id FROM articles WHERE id = new.story_id)
        WHERE story_id = new.story_id; END""",
    *(
        f"""CREATE TRIGGER {name} AFTER {event} BEGIN {_COUNT_REVISION};
            DELETE FROM review_answers WHERE scope = {scope_and_id}; END"""
        for name, event, scope_and_id in (
            ("label_changed", "UPDATE OF category, subcategory ON labels", _OLD_STORY),
            ("label_deleted", "DELETE ON labels", _OLD_STORY),
            (
                "feed_label_changed",
                "UPDATE OF label ON feeds WHEN coalesce(old.label, new.label) NOT NULL",
                _OLD_FEED,
            ),
            ("labelled_feed_deleted", "DELETE ON feeds WHEN old.label != ''", _OLD_FEED),
        )
    ),
    # A tag of rules or labels alone has no model, and SQLite cannot drop NOT NULL in place.
    "ALTER TABLE tags RENAME COLUMN model_id TO required_model_id",
    "ALTER TABLE tags ADD COLUMN model_id INTEGER REFERENCES models (id)",
    "UPDATE tags SET model_id = required_model_id",
    "ALTER TABLE tags DROP COLUMN required_model_id",
    "ALTER TABLE tags ADD COLUMN adaptation BLOB",
    "ALTER TABLE tags ADD COLUMN revision INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE tags ADD COLUMN label_revision INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE tags ADD COLUMN learned_revision INTEGER NOT NULL DEFAULT 0",
    """CREATE TABLE tag_matches (  -- with tag_labels, what story_tags is derived from
        story_id INTEGER NOT NULL REFERENCES articles (id) ON DELETE CASCADE,
        tag_id INTEGER NOT NULL REFERENCES tags (id) ON DELETE CASCADE,
        source TEXT NOT NULL,  -- 'model' or 'rule'
        PRIMARY KEY (story_id, tag_id, source)
    ) WITHOUT ROWID""",
    "INSERT INTO tag_matches SELECT story_id, tag_id, 'model' FROM story_tags JOIN articles ON id = story_id",
    """CREATE TABLE tag_labels (  -- whether a person gave a story a tag; a row outlives its story
        tag_id INTEGER NOT NULL REFERENCES tags (id) ON DELETE CASCADE,
        story_id INTEGER NOT NULL,
        is_member INTEGER NOT NULL,
        title TEXT NOT NULL,
        text TEXT NOT NULL,
        created TEXT NOT NULL,
        PRIMARY KEY (tag_id, story_id)
    )""",
)


def migrate_tables(connection: sqlite3.Connection) -> None:
    for statement in _STATEMENTS:
        connection.execute(statement)
