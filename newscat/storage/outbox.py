"""Alerts and their outbox.

An alert records the last story id that it has been matched with. One transaction advances that id and
queues the deliveries, so a process that is killed loses no story and queues none twice.
"""

import json
import uuid
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import batched
from typing import Any, Literal, NamedTuple

from newscat.storage import timestamps
from newscat.storage.categories import CategoryTable
from newscat.storage.database import IN_JSON_ARRAY, Connection, fetch_integer, to_json_array
from newscat.storage.filter_resolver import FilterResolver
from newscat.storage.records import Record
from newscat.storage.rules import list_matches_in_range

MAX_MESSAGE_STORIES = 50
HISTORY_SECONDS = 30 * timestamps.DAY
_MATCH_BATCH_SIZE = 50_000
_NEXT_ATTEMPT = "max(coalesce(next_attempt, deliveries.created), coalesce(paused_until, 0))"
_PENDING = "deliveries CROSS JOIN alerts ON alerts.id = alert_id WHERE state = 'pending'"
UNDELIVERED_STORY_IDS = """SELECT value FROM deliveries, json_each(story_ids) WHERE state = 'pending'
    UNION ALL SELECT id FROM filings WHERE id > (SELECT min(last_story_id) FROM alerts)"""
"""A query for the stories that an alert has yet to send or to be matched with."""


@dataclass(frozen=True, slots=True)
class Alert(Record):
    id: int
    name: str
    filter: dict[str, Any]
    """The keyword arguments of `Archive.search`."""
    target: str
    """The URL without its secrets."""
    per_event: bool
    created: str
    pending: int
    """The number of messages in the outbox."""
    last_sent: str | None
    failure: str | None
    """Why its pending messages have not been delivered."""
    next_attempt: str | None


@dataclass(frozen=True, slots=True)
class Delivery(Record):
    id: int
    alert_id: int
    alert: str
    key: str
    """The idempotency key."""
    story_ids: tuple[int, ...]
    state: Literal["pending", "sent", "dropped"]
    """It is dropped if all its stories were deleted or muted before it could be sent."""
    attempts: int
    created: str
    last_attempt: str | None
    next_attempt: str | None
    failure: str | None


class StoredTarget(NamedTuple):
    key: str
    """The key of its URL in the credentials file."""
    trusted: bool


class PendingDelivery(NamedTuple):
    id: int
    alert_id: int
    alert_name: str
    key: str
    story_ids: list[int]
    created: int
    attempts: int
    includes_muted: bool
    target: StoredTarget


def _format_time(seconds: int | None) -> str | None:
    return None if seconds is None else timestamps.format_iso(seconds)


def list_alerts(connection: Connection, alert_id: int | None = None) -> list[Alert]:
    """Return all alerts in order of name, or only `alert_id`."""
    rows = connection.execute(
        f"""SELECT alerts.id, name, filter, target, per_event, alerts.created, count(deliveries.id),
                last_sent, coalesce(alerts.failure, max(deliveries.failure)), min({_NEXT_ATTEMPT})
            FROM alerts LEFT JOIN deliveries ON alert_id = alerts.id AND +state = 'pending'
            WHERE alerts.id = coalesce(?, alerts.id) GROUP BY alerts.id ORDER BY name""",
        [alert_id],
    )
    return [
        Alert(
            *(row_id, name, json.loads(spec), target, bool(per_event), timestamps.format_iso(created)),
            *(pending, _format_time(last_sent), failure if pending else None, _format_time(next_attempt)),
        )
        for row_id, name, spec, target, per_event, created, pending, last_sent, failure, next_attempt in rows
    ]


def list_deliveries(connection: Connection, alert_id: int | None, limit: int) -> list[Delivery]:
    """Return the latest `limit` deliveries of the alert `alert_id`, or of all alerts."""
    rows = connection.execute(
        f"""SELECT deliveries.id, alert_id, name, key, story_ids, state, attempts, deliveries.created,
                last_attempt, iif(state = 'pending', {_NEXT_ATTEMPT}, NULL), deliveries.failure
            FROM deliveries CROSS JOIN alerts ON alerts.id = alert_id
            WHERE {"alert_id = :alert_id" if alert_id else "1"} ORDER BY deliveries.id DESC LIMIT :limit""",
        {"alert_id": alert_id, "limit": limit},
    )
    return [
        Delivery(
            *(row[0], row[1], row[2], row[3], tuple(json.loads(row[4])), row[5], row[6]),
            *(timestamps.format_iso(row[7]), _format_time(row[8]), _format_time(row[9]), row[10]),
        )
        for row in rows
    ]


def get_last_story_id(connection: Connection) -> int:
    """Return the highest id that a story has ever had."""
    return fetch_integer(connection, "SELECT seq FROM sqlite_sequence WHERE name = 'articles'") or 0


def get_target(connection: Connection, alert_id: int) -> StoredTarget:
    key, trusted = connection.execute(
        "SELECT target_key, trusted FROM alerts WHERE id = ?", [alert_id]
    ).fetchone()
    return StoredTarget(key, bool(trusted))


def is_target_used(connection: Connection, key: str) -> bool:
    return bool(fetch_integer(connection, "SELECT 1 FROM alerts WHERE target_key = ?", [key]))


def set_target(connection: Connection, alert_id: int, masked_url: str, target: StoredTarget) -> None:
    """Change the alert's target, and make its pending deliveries due."""
    connection.execute(
        """UPDATE alerts SET (target, target_key, trusted, failures, failure, paused_until)
           = (?, ?, ?, 0, NULL, NULL) WHERE id = ?""",
        [masked_url, *target, alert_id],
    )
    connection.execute("UPDATE deliveries SET next_attempt = NULL WHERE alert_id = ?", [alert_id])


def has_unmatched_stories(connection: Connection) -> bool:
    query = "SELECT 1 FROM alerts WHERE last_story_id < ?"
    return bool(fetch_integer(connection, query, [get_last_story_id(connection)]))


def queue_deliveries(connection: Connection) -> int:
    """Match the alerts with the next batch of new stories, and return its size. 0 means that none is left.

    An alert fires once for each group of duplicates or, with `per_event`, once for each event.
    """
    after_id = fetch_integer(connection, "SELECT last_story_id FROM alerts ORDER BY 1 LIMIT 1")
    if after_id is None or after_id >= (
        last_id := min(get_last_story_id(connection), after_id + _MATCH_BATCH_SIZE)
    ):
        return 0
    subjects = {
        story_id: (group_id, event_id)
        for story_id, group_id, event_id in connection.execute(
            """SELECT id, coalesce(group_id, id), coalesce(event_id, -id) FROM filings
               WHERE id > ? AND id <= ?""",
            [after_id, last_id],
        )
    }
    resolver, now = FilterResolver(connection, CategoryTable(connection)), timestamps.get_current_time()
    for alert_id, spec, per_event, matched_to in connection.execute(
        "SELECT id, filter, per_event, last_story_id FROM alerts WHERE last_story_id < ?", [last_id]
    ).fetchall():
        ids = list_matches_in_range(
            connection, resolver.resolve_spec(json.loads(spec)), matched_to + 1, last_id
        )
        if first_ids := {subjects[story_id][per_event]: story_id for story_id in reversed(ids)}:
            _queue_new_subjects(connection, alert_id, first_ids, now)
    connection.execute("UPDATE alerts SET last_story_id = ?1 WHERE last_story_id < ?1", [last_id])
    connection.execute(
        "DELETE FROM deliveries WHERE state IN ('sent', 'dropped') AND last_attempt < ?",
        [now - HISTORY_SECONDS],
    )
    return last_id - after_id


def _queue_new_subjects(connection: Connection, alert_id: int, first_ids: dict[int, int], now: int) -> None:
    """`first_ids` has the first matching story by subject id."""
    new_subjects = connection.execute(
        "INSERT OR IGNORE INTO alert_subjects SELECT ?, value, ? FROM json_each(?) RETURNING subject_id",
        [alert_id, now, to_json_array(first_ids)],
    )
    story_ids = sorted(first_ids[subject_id] for (subject_id,) in new_subjects)
    connection.executemany(
        "INSERT INTO deliveries (alert_id, key, story_ids, created) VALUES (?, ?, ?, ?)",
        [
            (alert_id, str(uuid.uuid4()), to_json_array(ids), now)
            for ids in batched(story_ids, MAX_MESSAGE_STORIES, strict=False)
        ],
    )


def forget_subjects(connection: Connection, before: int) -> None:
    """Let alerts fire again for the subjects that they fired for before the Unix time `before`."""
    connection.execute("DELETE FROM alert_subjects WHERE created < ?", [before])


def count_pending(connection: Connection, due_time: int = timestamps.LATEST) -> int:
    """Return the number of pending deliveries that are due at the Unix time `due_time`."""
    return (
        fetch_integer(connection, f"SELECT count(*) FROM {_PENDING} AND {_NEXT_ATTEMPT} <= ?", [due_time])
        or 0
    )


def list_pending(connection: Connection, due_time: int) -> list[PendingDelivery]:
    """Return the deliveries that are due at the Unix time `due_time`, oldest first.

    One that has failed five times goes after the others, in case its content is the cause.
    """
    rows = connection.execute(
        f"""SELECT deliveries.id, alert_id, name, key, story_ids, deliveries.created, attempts,
                json_extract(filter, '$.muted') IS NOT NULL, target_key, trusted
            FROM {_PENDING} AND {_NEXT_ATTEMPT} <= ? ORDER BY attempts / 5, deliveries.id""",
        [due_time],
    )
    return [
        PendingDelivery._make((*row[:4], json.loads(row[4]), *row[5:8], StoredTarget(row[8], bool(row[9]))))
        for row in rows
    ]


def is_pending(connection: Connection, delivery: PendingDelivery) -> bool:
    """Return whether the alert of `delivery` still exists, with the same target."""
    query = "SELECT 1 FROM alerts WHERE id = ? AND target_key = ?"
    return bool(fetch_integer(connection, query, [delivery.alert_id, delivery.target.key]))


def record_success(connection: Connection, delivery: PendingDelivery, *, is_dropped: bool) -> None:
    now = timestamps.get_current_time()
    connection.execute(
        """UPDATE deliveries SET (state, attempts, last_attempt, failure) = (?, attempts + ?, ?, NULL)
           WHERE id = ?""",
        ["dropped" if is_dropped else "sent", not is_dropped, now, delivery.id],
    )
    if not is_dropped:
        connection.execute(
            """UPDATE alerts SET (last_sent, failures, failure, paused_until) = (?, 0, NULL, NULL)
               WHERE id = ?""",
            [now, delivery.alert_id],
        )


def record_failure(connection: Connection, delivery_id: int, failure: str, next_attempt: int | None) -> None:
    """Record a failed attempt. `next_attempt` postpones this delivery alone."""
    connection.execute(
        """UPDATE deliveries SET (attempts, last_attempt, failure, next_attempt) = (attempts + 1, ?, ?, ?)
           WHERE id = ?""",
        [timestamps.get_current_time(), failure, next_attempt, delivery_id],
    )


def count_failures(connection: Connection, alert_ids: Iterable[int]) -> int:
    """Return the highest number of consecutive failures among the alerts."""
    query = f"SELECT coalesce(max(failures), 0) FROM alerts WHERE id {IN_JSON_ARRAY}"
    return fetch_integer(connection, query, [to_json_array(alert_ids)]) or 0


def pause_alerts(connection: Connection, alert_ids: Collection[int], failure: str, until: int) -> None:
    """Postpone all deliveries of the alerts to the Unix time `until`."""
    connection.execute(
        f"""UPDATE alerts SET (failures, failure, paused_until) = (failures + 1, ?, ?)
            WHERE id {IN_JSON_ARRAY}""",
        [failure, until, to_json_array(alert_ids)],
    )
