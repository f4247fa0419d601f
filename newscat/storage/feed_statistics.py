"""Each feed's running sum of prior-free predictions, and which verdicts predate the current sum."""

from collections.abc import Iterable, Mapping

from newscat.storage.database import IN_JSON_ARRAY, Connection, to_json_array
from newscat.storage.records import FeedStatistics

HAS_OLDER_PRIOR = """EXISTS (SELECT 1 FROM feed_statistics AS feed WHERE feed.feed_id = {0}.feed_id
    AND {0}.id > rescored_to AND {0}.id < current_from)"""
"""The SQL condition that a story of the table `{0}` got its verdict under earlier statistics."""
NO_CURRENT_STORY = 2**63 - 1


def read_statistics(
    connection: Connection, model_id: int, feed_ids: Iterable[int]
) -> dict[int, FeedStatistics]:
    """Return the statistics of those of `feed_ids` that have any under the file of the model `model_id`."""
    rows = connection.execute(
        f"""SELECT feed_id, story_count, totals FROM feed_statistics
            WHERE (SELECT digest FROM models WHERE id = model_id) = (SELECT digest FROM models WHERE id = ?)
            AND feed_id {IN_JSON_ARRAY}""",
        [model_id, to_json_array(feed_ids)],
    )
    return {feed_id: FeedStatistics(story_count, totals) for feed_id, story_count, totals in rows}


def save_statistics(
    connection: Connection, model_id: int, statistics: Mapping[int, FeedStatistics], current_from: int
) -> None:
    """Store `statistics` by feed id. Stories with an id from `current_from` on were scored under them."""
    connection.executemany(
        """INSERT INTO feed_statistics SELECT id, ?2, 0, ?3, ?4, ?5 FROM feeds WHERE id = ?1
           ON CONFLICT DO UPDATE
           SET (model_id, rescored_to, current_from, story_count, totals) = (?2, 0, ?3, ?4, ?5)""",
        [(feed_id, model_id, current_from, *values) for feed_id, values in statistics.items()],
    )


def count_feed_stories(connection: Connection) -> dict[int, int]:
    """Return the number of stored stories of each feed that has any."""
    query = "SELECT feed_id, count(*) FROM filings WHERE feed_id IS NOT NULL GROUP BY 1"
    return dict(connection.execute(query))


def record_rescoring(connection: Connection, statistics: Mapping[int, FeedStatistics], story_id: int) -> None:
    """Record that stories up to `story_id` were rescored under `statistics`, where those are current."""
    connection.executemany(
        "UPDATE feed_statistics SET rescored_to = ? WHERE (feed_id, story_count, totals) = (?, ?, ?)",
        [(story_id, feed_id, *values) for feed_id, values in statistics.items()],
    )
