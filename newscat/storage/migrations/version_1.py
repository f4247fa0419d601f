"""The schema of format version 1, from which every database is migrated. It never changes."""

import sqlite3

# Times in these tables are UTC in ISO 8601.
_FEED_SCHEMA = """
CREATE TABLE feeds (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    url TEXT NOT NULL UNIQUE,  -- never holds a password
    title TEXT NOT NULL DEFAULT '',
    site TEXT NOT NULL DEFAULT '',
    folder TEXT NOT NULL DEFAULT '',  -- where an OPML list had it
    label TEXT,  -- the category path that the operator says it is about
    -- active; gone (the server retired it); removed (unsubscribed, stories kept); pushed (never polled)
    state TEXT NOT NULL DEFAULT 'pushed',
    last_success TEXT,
    next_poll TEXT,
    last_failure TEXT,
    failure TEXT,
    failures INTEGER NOT NULL DEFAULT 0  -- in a row
);
CREATE TABLE feed_polls (
    feed_id INTEGER PRIMARY KEY REFERENCES feeds (id) ON DELETE CASCADE,
    trusted INTEGER NOT NULL DEFAULT 0,  -- the operator typed its host
    etag TEXT NOT NULL DEFAULT '',
    modified TEXT NOT NULL DEFAULT '',
    digest TEXT NOT NULL DEFAULT '',  -- of the last body that was stored
    last_body TEXT,  -- when the server last sent a body
    unmodified INTEGER NOT NULL DEFAULT 0,  -- answers of 304 since then
    false_validators INTEGER NOT NULL DEFAULT 0,
    pace REAL,  -- seconds between its recent stories
    last_story TEXT,
    publication TEXT,  -- the same for files that are snapshots of one feed
    snapshot_of INTEGER REFERENCES feeds (id) ON DELETE SET NULL  -- the first, which takes the stories
);
CREATE INDEX feed_polls_by_publication ON feed_polls (publication) WHERE publication IS NOT NULL;
CREATE INDEX feed_polls_by_original ON feed_polls (snapshot_of) WHERE snapshot_of IS NOT NULL;
CREATE TABLE feed_aliases (  -- addresses that led to a feed: its site, and where it was before it moved
    url TEXT PRIMARY KEY,
    feed_id INTEGER NOT NULL REFERENCES feeds (id) ON DELETE CASCADE
) WITHOUT ROWID;
CREATE TABLE feed_entries (  -- hashes that recognize an entry; they outlive a pruned story
    id INTEGER PRIMARY KEY,
    feed_id INTEGER NOT NULL REFERENCES feeds (id) ON DELETE CASCADE,
    story_id INTEGER,
    guid INTEGER,
    link INTEGER,
    title INTEGER,
    words INTEGER NOT NULL,
    content INTEGER NOT NULL,
    date TEXT,
    unlisted TEXT  -- since when the feed has not listed the pruned story
);
CREATE INDEX feed_entries_by_guid ON feed_entries (feed_id, guid) WHERE guid IS NOT NULL;
CREATE INDEX feed_entries_by_link ON feed_entries (feed_id, coalesce(link, words));
CREATE INDEX feed_entries_by_story ON feed_entries (story_id, feed_id);
CREATE TABLE hosts (
    host TEXT PRIMARY KEY,  -- '*' stands for all
    allow_private INTEGER NOT NULL DEFAULT 0,
    wait_until TEXT
) WITHOUT ROWID;
"""
_STORY_SCHEMA = """
CREATE TABLE settings (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL  -- JSON
) WITHOUT ROWID;
CREATE TABLE categories (  -- every path in use, under this tree or an earlier one
    id INTEGER PRIMARY KEY,
    top_id INTEGER NOT NULL,
    category TEXT NOT NULL,
    subcategory TEXT
);
CREATE TABLE model_files (
    digest TEXT PRIMARY KEY,  -- SHA-256 of the content
    content BLOB NOT NULL
);
CREATE TABLE models (  -- a model file with the rules and threshold that it is used with
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    digest TEXT NOT NULL,
    name TEXT NOT NULL,
    threshold REAL NOT NULL,
    added TEXT NOT NULL,
    tree TEXT NOT NULL  -- JSON: the categories, with the keywords in force
);
CREATE TABLE articles (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    feed_id INTEGER REFERENCES feeds (id),
    external_id TEXT,  -- the operator's own id for a pushed story
    published INTEGER NOT NULL,  -- Unix time, as are the next two
    first_seen INTEGER NOT NULL,
    updated INTEGER NOT NULL,
    link_key INTEGER,  -- this hash and the next find duplicates
    headline_key INTEGER,
    language TEXT,
    url TEXT NOT NULL,
    author TEXT NOT NULL,
    publisher_tags TEXT NOT NULL,  -- JSON
    title TEXT NOT NULL,
    summary TEXT NOT NULL,
    content TEXT NOT NULL  -- the full text, where there is more than the summary
);
CREATE UNIQUE INDEX articles_by_external_id ON articles (external_id) WHERE external_id IS NOT NULL;
CREATE INDEX articles_by_feed ON articles (feed_id);
CREATE INDEX articles_by_first_seen ON articles (first_seen);
CREATE INDEX articles_by_link ON articles (link_key) WHERE link_key IS NOT NULL;
CREATE INDEX articles_by_headline ON articles (headline_key, published) WHERE headline_key IS NOT NULL;
CREATE TABLE verdicts (  -- what a model said: rank 0 is the verdict, later ranks its further categories
    story_id INTEGER NOT NULL,
    rank INTEGER NOT NULL,
    model_id INTEGER NOT NULL REFERENCES models (id),
    category_id INTEGER REFERENCES categories (id),
    confidence REAL,
    basis TEXT,
    runner_up_id INTEGER REFERENCES categories (id),
    PRIMARY KEY (story_id, rank)
) WITHOUT ROWID;
CREATE TABLE labels (  -- what a person said, and of which text; a row outlives its story
    story_id INTEGER PRIMARY KEY,
    category TEXT NOT NULL,
    subcategory TEXT,
    title TEXT NOT NULL,
    text TEXT NOT NULL,
    created TEXT NOT NULL
);
CREATE TABLE filings (  -- where each story stands now, in rows small enough to scan
    id INTEGER PRIMARY KEY,
    group_id INTEGER,  -- the first id of its group of duplicates
    shelves TEXT NOT NULL,  -- ',3,17,': every category whose filter finds it; ',0,' is unplaced
    category_id INTEGER REFERENCES categories (id),
    feed_id INTEGER,
    published INTEGER NOT NULL,
    confidence INTEGER NOT NULL,  -- in ten-thousandths
    basis INTEGER NOT NULL
);
CREATE INDEX filings_by_date ON filings (published, id, shelves, group_id);
CREATE INDEX filings_by_feed ON filings (feed_id, published);
CREATE INDEX filings_by_group ON filings (group_id) WHERE group_id IS NOT NULL;
CREATE TABLE tallies (  -- running counts of the filings
    scope INTEGER NOT NULL,  -- a feed's id, 0 for all stories, or -1 for search results
    period INTEGER NOT NULL,  -- 20260131, 202601, 2026, or 0 for all time
    shelf INTEGER NOT NULL,
    stories INTEGER NOT NULL,
    PRIMARY KEY (scope, period, shelf)
) WITHOUT ROWID;
CREATE TABLE shelvings (  -- running counts for filters on several categories
    shelves TEXT PRIMARY KEY,  -- a story's, or the different ones of a group of duplicates, joined by '|'
    stories INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TABLE shelf_codes (  -- a number for each value of filings.shelves
    code INTEGER PRIMARY KEY,
    shelves TEXT NOT NULL UNIQUE
);
CREATE TABLE packed_shelves (  -- the code of each story, by id
    block INTEGER PRIMARY KEY,
    codes BLOB NOT NULL
);
CREATE TABLE tags (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE COLLATE NOCASE,
    model_id INTEGER NOT NULL REFERENCES models (id),
    scored_to INTEGER NOT NULL DEFAULT 0  -- how far it has been run on the stories older than itself
);
CREATE TABLE story_tags (
    story_id INTEGER NOT NULL,
    tag_id INTEGER NOT NULL REFERENCES tags (id) ON DELETE CASCADE,
    PRIMARY KEY (story_id, tag_id)
) WITHOUT ROWID;
CREATE INDEX story_tags_by_tag ON story_tags (tag_id);
CREATE TABLE changes (  -- each story's latest change
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    story_id INTEGER NOT NULL UNIQUE,
    deleted INTEGER NOT NULL DEFAULT 0,
    external_id TEXT  -- of a deleted story
);
CREATE VIRTUAL TABLE search_index USING fts5 (
    title, text, content = '', tokenize = "unicode61 remove_diacritics 2 categories 'L* N* M* Co'"
);
CREATE VIEW stories AS
SELECT
    articles.id,
    articles.feed_id,
    articles.url,
    articles.title,
    articles.summary,
    strftime('%Y-%m-%dT%H:%M:%SZ', articles.published, 'unixepoch') AS published,
    categories.category,
    categories.subcategory,
    filings.confidence / 10000.0 AS confidence,
    CASE filings.basis
        WHEN 0 THEN 'model' WHEN 1 THEN 'rule' WHEN 2 THEN 'person'
        WHEN 3 THEN 'too-few-words' WHEN 4 THEN 'other-language' WHEN 5 THEN 'low-confidence'
    END AS basis,
    articles.author,
    articles.publisher_tags,
    articles.language,
    iif(length(articles.content) > length(articles.summary), articles.content, articles.summary) AS text,
    strftime('%Y-%m-%dT%H:%M:%SZ', articles.first_seen, 'unixepoch') AS first_seen,
    strftime('%Y-%m-%dT%H:%M:%SZ', articles.updated, 'unixepoch') AS updated,
    articles.external_id,
    coalesce(filings.group_id, articles.id) AS group_id
FROM articles
JOIN filings ON filings.id = articles.id
LEFT JOIN categories ON categories.id = filings.category_id;
INSERT INTO settings VALUES ('identity', json_quote(lower(hex(randomblob(16)))));
"""


def create_schema(connection: sqlite3.Connection) -> None:
    """Execute the statements one by one, since `executescript` would end the transaction."""
    statement = ""
    for line in (_FEED_SCHEMA + _STORY_SCHEMA).splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            connection.execute(statement)
            statement = ""
