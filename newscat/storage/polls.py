"""Poll state of each feed: validators, schedule, redirects and failures."""

from collections.abc import Iterable
from dataclasses import fields
from datetime import datetime

from newscat.feed_records import FailureCode, PollState
from newscat.storage.database import IN_JSON_ARRAY, Connection, fetch_integer, to_json_array
from newscat.storage.timestamps import format_datetime

_STATE_COLUMNS = [field.name for field in fields(PollState)]
_SAVED_COLUMNS = (
    *("etag", "modified", "digest", "last_body", "unmodified", "false_validators", "pace", "last_story"),
    *("source_url", "ttl_seconds", "max_age_seconds"),
)
_SAVE_STATE = f"UPDATE feed_polls SET {', '.join(f'{name} = ?' for name in _SAVED_COLUMNS)} WHERE feed_id = ?"


def _parse_time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


def get_next_poll_times(connection: Connection) -> dict[int, datetime | None]:
    """Return the next poll time of each active feed by id; None means at once."""
    rows = connection.execute("SELECT id, next_poll FROM feeds WHERE state = 'active' ORDER BY id")
    return {feed_id: _parse_time(next_poll) for feed_id, next_poll in rows}


def get_poll_states(connection: Connection, feed_ids: Iterable[int]) -> dict[int, PollState]:
    """Return the poll state of those of `feed_ids` that are active, by id."""
    rows = connection.execute(
        f"""SELECT {", ".join(_STATE_COLUMNS)} FROM feeds JOIN feed_polls ON feed_id = id
            WHERE state = 'active' AND id {IN_JSON_ARRAY}""",
        [to_json_array(feed_ids)],
    )
    states = {}
    for row in rows:
        values = dict(zip(_STATE_COLUMNS, row, strict=True))
        for name in ("trusted", "false_validators"):
            values[name] = bool(values[name])
        for name in ("last_body", "last_story", "redirect_since"):
            values[name] = _parse_time(values[name])
        states[values["feed_id"]] = PollState(**values)
    return states


def record_success(connection: Connection, state: PollState, now: datetime, next_poll: datetime) -> None:
    connection.execute(
        "UPDATE feeds SET last_success = ?, next_poll = ?, failures = 0 WHERE id = ?",
        [format_datetime(now), format_datetime(next_poll), state.feed_id],
    )
    values = (getattr(state, name) for name in (*_SAVED_COLUMNS, "feed_id"))
    connection.execute(
        _SAVE_STATE, [format_datetime(value) if isinstance(value, datetime) else value for value in values]
    )


def record_failure(
    connection: Connection, feed_id: int, code: FailureCode, message: str, now: datetime, next_poll: datetime
) -> None:
    """Count a failure. The code `gone` retires the feed, so that `next_poll` is ignored."""
    connection.execute(
        """UPDATE feeds SET last_failure = ?1, failure_code = ?2, failure = ?3, failures = failures + 1,
           next_poll = iif(?2 = 'gone', NULL, ?4), state = iif(?2 = 'gone', 'gone', state) WHERE id = ?5""",
        [format_datetime(now), code, message, format_datetime(next_poll), feed_id],
    )


def set_next_poll(connection: Connection, feed_id: int, next_poll: datetime | None) -> None:
    connection.execute("UPDATE feeds SET next_poll = ? WHERE id = ?", [format_datetime(next_poll), feed_id])


def clear_validators(connection: Connection, feed_id: int) -> None:
    connection.execute("UPDATE feed_polls SET etag = '', modified = '' WHERE feed_id = ?", [feed_id])


def reset_poll_state(connection: Connection, feed_id: int) -> None:
    """Make a feed due at once, without the failures, validators and redirect of its former settings."""
    connection.execute("UPDATE feeds SET next_poll = NULL, failures = 0 WHERE id = ?", [feed_id])
    clear_validators(connection, feed_id)
    set_redirect(connection, feed_id)


def is_trusted(connection: Connection, feed_id: int) -> bool:
    return bool(fetch_integer(connection, "SELECT trusted FROM feed_polls WHERE feed_id = ?", [feed_id]))


def set_redirect(connection: Connection, feed_id: int, url: str = "", since: datetime | None = None) -> None:
    """Set `PollState.redirect_url` and `PollState.redirect_since`; by default, clear them."""
    connection.execute(
        "UPDATE feed_polls SET redirect_url = ?, redirect_since = ? WHERE feed_id = ?",
        [url, format_datetime(since), feed_id],
    )


def is_source_of_other_feed(connection: Connection, feed_id: int, source_url: str) -> bool:
    """Return whether a feed other than `feed_id` was last served from `source_url`."""
    query = "SELECT 1 FROM feed_polls WHERE source_url = ? AND feed_id != ?"
    return bool(connection.execute(query, [source_url, feed_id]).fetchone())


def update_metadata(connection: Connection, feed_id: int, title: str, site: str) -> None:
    """Store the `title` and `site` of a feed document. An empty value keeps the stored one."""
    connection.execute(
        """UPDATE feeds SET title = iif(?1 = '' OR publisher_title IS NOT NULL, title, ?1),
           publisher_title = iif(?1 = '' OR publisher_title IS NULL, publisher_title, ?1),
           site = iif(?2 = '', site, ?2) WHERE id = ?3""",
        [title, site, feed_id],
    )


def get_retry_times(connection: Connection) -> dict[str, datetime]:
    """Return the earliest time of the next request to each server that has asked for a pause."""
    rows = connection.execute("SELECT host, wait_until FROM hosts WHERE wait_until IS NOT NULL")
    return {server: datetime.fromisoformat(until) for server, until in rows}


def set_retry_time(connection: Connection, server: str, until: datetime) -> None:
    connection.execute(
        "INSERT INTO hosts (host, wait_until) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET wait_until = ?2",
        [server, format_datetime(until)],
    )
