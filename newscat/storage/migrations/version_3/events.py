"""Format version 3: events, briefings and the `stories` view."""

import sqlite3

_STATEMENTS = (
    "ALTER TABLE filings ADD COLUMN event_id INTEGER",
    "CREATE INDEX filings_by_event ON filings (event_id) WHERE event_id IS NOT NULL",
    "CREATE INDEX filings_by_group_date ON filings (group_id, published) WHERE group_id IS NOT NULL",
    """CREATE TABLE event_terms (  -- the hashed headline terms that new stories are compared with
        block INTEGER PRIMARY KEY,  -- a range of story ids
        first_published INTEGER NOT NULL,
        last_published INTEGER NOT NULL,
        stories BLOB NOT NULL,
        terms BLOB NOT NULL
    )""",
    "CREATE INDEX event_terms_by_date ON event_terms (last_published, first_published)",
    """CREATE TABLE briefings (  -- the stories that each recurring briefing last covered
        name TEXT PRIMARY KEY,
        first_story_id INTEGER NOT NULL,
        last_story_id INTEGER NOT NULL,
        created INTEGER NOT NULL  -- Unix time
    ) WITHOUT ROWID""",
)
# A feed's counters count as search does: by month, year and all time, with -1 for any category.
RECOUNT_STATEMENTS = (
    "DELETE FROM tallies WHERE scope >= 0",
    """WITH firsts AS (
           SELECT feed_id, value AS shelf, published, backlog, min(filings.id)
           FROM filings, json_each('[-1' || rtrim(shelves, ',') || ']') WHERE feed_id NOT NULL
           GROUP BY feed_id, coalesce(group_id, filings.id), value
       ), months AS (
           SELECT feed_id, shelf, count(*) AS stories,
               iif(backlog, NULL, CAST(strftime('%Y%m', published, 'unixepoch') AS INTEGER)) AS month
           FROM firsts GROUP BY feed_id, shelf, month
       )
       INSERT INTO tallies SELECT feed_id, iif(value, month / value, 0) AS period, shelf, sum(stories)
       FROM months, json_each('[1, 100, 0]') WHERE period NOT NULL GROUP BY 1, 2, 3""",
)
_VIEW_COLUMNS = ("filings.event_id", "filings.muted")


def migrate_tables(connection: sqlite3.Connection) -> None:
    for statement in (*_STATEMENTS, *RECOUNT_STATEMENTS):
        connection.execute(statement)
    (view,) = connection.execute("SELECT sql FROM sqlite_master WHERE name = 'stories'").fetchone()
    connection.execute("DROP VIEW stories")
    columns = "".join(f",\n    {column}" for column in _VIEW_COLUMNS)
    connection.execute(view.replace("\nFROM articles", f"{columns}\nFROM articles"))
    if story_ids := [row[0] for row in connection.execute("SELECT id FROM filings")]:
        from newscat.storage.event_index import assign_events  # It loads Numba, which an empty file can skip.

        assign_events(connection, story_ids)
