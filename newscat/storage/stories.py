"""Stored stories as records."""

import json
from collections import defaultdict
from collections.abc import Sequence

from newscat.storage.categories import CategoryTable, parse_category_ids
from newscat.storage.connections import SCORED_TEXT
from newscat.storage.database import IN_JSON_ARRAY, Connection, fetch_column, to_json_array
from newscat.storage.keys import build_searchable_text
from newscat.storage.query import Phrase
from newscat.storage.records import CONFIDENCE_SCALE, Source, Story, build_story
from newscat.storage.snippets import MAX_HIGHLIGHTED_LENGTH, Highlighter
from newscat.types import BASES, UNPLACED_BASES

_MAX_OTHER_SOURCES = 100
FEED_NAME = "coalesce(nullif(feeds.title, ''), feeds.url, '')"
RUNNER_UP = f"""iif(filings.basis = {BASES.index("person")}
    OR filings.basis = {BASES.index("rule")} AND verdicts.basis != 'rule', NULL, runner_up_id)"""
"""Under a person's or a feed's label, the rest of the model's verdict no longer applies."""
TAG_NAMES = """(SELECT group_concat(name, char(0)) FROM story_tags JOIN tags ON tags.id = tag_id
    WHERE story_tags.story_id = filings.id)"""
_ISO = "strftime('%Y-%m-%dT%H:%M:%SZ', articles.{}, 'unixepoch')"
_SELECT_STORIES = f"""
SELECT articles.id, coalesce(group_id, articles.id), external_id, articles.feed_id, {FEED_NAME},
    articles.url, articles.title, summary, author, language,
    {", ".join(map(_ISO.format, ("published", "first_seen", "updated")))},
    CASE WHEN :with_text THEN content
    WHEN :has_phrases OR summary = '' THEN substr(content, 1, {MAX_HIGHLIGHTED_LENGTH}) ELSE '' END,
    publisher_tags, group_id, shelves,
    filings.category_id, filings.confidence, filings.basis, {RUNNER_UP}, {TAG_NAMES},
    (SELECT iptc FROM categories WHERE id = filings.category_id),
    undated, iif(:with_text, {SCORED_TEXT}, NULL), filings.event_id, muted
FROM json_each(:ids) AS requested
CROSS JOIN articles ON articles.id = requested.value
CROSS JOIN filings ON filings.id = articles.id
LEFT JOIN feeds ON feeds.id = articles.feed_id
LEFT JOIN verdicts ON verdicts.story_id = articles.id AND verdicts.rank = 0
"""


def read_stories(
    connection: Connection,
    categories: CategoryTable,
    ids: Sequence[int],
    phrases: Sequence[Phrase] = (),
    *,
    with_text: bool = False,
) -> list[Story]:
    """Return the stories of `ids` that exist, in order, with `phrases` highlighted and optionally text."""
    if not ids:
        return []
    rows = connection.execute(
        _SELECT_STORIES, {"ids": to_json_array(ids), "with_text": with_text, "has_phrases": bool(phrases)}
    ).fetchall()
    groups = _read_group_sources(connection, {row[15] for row in rows} - {None})
    highlighter, stories, names = Highlighter(phrases), [], categories.names
    for row in rows:
        story_id, title, summary = row[0], row[6], row[7]
        content, publisher_tags, group, category_list, category_id, confidence, code, runner_up, tags = row[
            13:-5
        ]
        iptc_code, undated, scored_text, event_id, muted = row[-5:]
        path, basis = categories.paths.get(category_id, ()), BASES[code]
        snippet, snippet_spans = highlighter.build_snippet(build_searchable_text(summary, content))
        stories.append(
            build_story(
                *row[:13],
                path[0] if path else None,
                path[1] if len(path) > 1 else None,
                confidence / CONFIDENCE_SCALE,
                basis,
                basis not in UNPLACED_BASES,
                names.get(category_id, ""),
                names.get(runner_up, ""),
                list_secondary_categories(category_list, categories),
                () if publisher_tags == "[]" else tuple(json.loads(publisher_tags)),
                parse_tag_names(tags),
                tuple(source for source in groups[group] if source.id != story_id) if group else (),
                snippet,
                highlighter.find_spans(title),
                snippet_spans,
                content or summary if with_text else None,
                scored_text,
                bool(undated),
                "" if basis in UNPLACED_BASES else iptc_code,
                event_id,
                bool(muted),
            )
        )
    return stories


def parse_tag_names(joined: str | None) -> tuple[str, ...]:
    """Parse a value of `TAG_NAMES`."""
    return tuple(sorted(joined.split("\x00"))) if joined else ()


def list_secondary_categories(category_list: str, categories: CategoryTable) -> tuple[str, ...]:
    """Return the paths in `category_list` other than the primary category and any parents."""
    ids = parse_category_ids(category_list)
    if len(ids) == 1 or len(ids) == len(categories.paths[ids[0]]):
        return ()
    parents = {categories.paths[category_id][:-1] for category_id in ids}
    return tuple(
        categories.names[category_id]
        for category_id in ids[1:]
        if categories.paths[category_id] not in parents
    )


def _read_group_sources(connection: Connection, group_ids: set[int]) -> dict[int, list[Source]]:
    groups = defaultdict(list)
    if group_ids:
        for group_id, *source in connection.execute(
            f"""SELECT requested.value, articles.id, feed_id, {FEED_NAME}, articles.url, articles.title
                FROM json_each(?) AS requested CROSS JOIN articles LEFT JOIN feeds ON feeds.id = feed_id
                WHERE articles.id IN (SELECT id FROM filings WHERE group_id = requested.value
                                      ORDER BY id LIMIT {_MAX_OTHER_SOURCES})""",
            [to_json_array(group_ids)],
        ):
            groups[group_id].append(Source(*source))
    return groups


def read_feed_names(connection: Connection) -> dict[int, str]:
    """Return each feed's title, or its URL if it has none, by feed id."""
    return dict(connection.execute(f"SELECT id, {FEED_NAME} FROM feeds"))


def find_first_of_groups(connection: Connection, story_ids: list[int]) -> list[int]:
    """Return the lowest of `story_ids` in each group of duplicates."""
    query = f"SELECT min(id) FROM filings WHERE id {IN_JSON_ARRAY} GROUP BY coalesce(group_id, id)"
    return fetch_column(connection, query, [to_json_array(story_ids)])
