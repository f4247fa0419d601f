"""Assigns stories to events as they are stored, inside the caller's write transaction.

The table `event_terms` is all the state there is, so every process and every rollback sees the same.
A migration calls this module, so it cannot import `database`.
"""

import json
import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from itertools import batched, pairwise
from sqlite3 import Connection

import numpy as np

from newscat.storage import timestamps
from newscat.storage.bulk import execute_with_rows
from newscat.storage.records import CONFIDENCE_SCALE
from newscat.text import event_clustering as clustering
from newscat.text.buffers import compute_offsets
from newscat.text.event_clustering import (
    MAX_HEADLINE_LENGTH,
    STORY_RECORD,
    TERM_TYPE,
    Headlines,
    concatenate_headlines,
)
from newscat.text.similarity import compute_overlap
from newscat.types import BASES, UNPLACED_BASES
from newscat.utils.jit import Array
from newscat.utils.threads import run_concurrently

BLOCK_SIZE = 128
"""Story ids per row of `event_terms`."""
MAX_BLOCKS = 192
"""The most blocks that are compared with. As many are kept of the latest stored and the latest published."""
_MIN_BLOCKS = 16
"""Blocks outside the time window are read up to this number, for their term frequencies."""
_BATCH_SIZE = 20_000
_MIN_THREAD_STORIES = 200
_MIN_EDIT_OVERLAP = 0.15
_logger = logging.getLogger(__name__)
_COLUMNS = {
    "id": "story.id",
    "published": "story.published",
    "event_id": """coalesce(event_id, iif(group_id IS NULL, NULL,
        (SELECT event_id FROM filings WHERE group_id = story.group_id ORDER BY id LIMIT 1)), 0)""",
    "feed_id": "coalesce(story.feed_id, 0)",
    "category_id": "coalesce(top_id, 0)",
    "confidence": f"iif(basis < {BASES.index(UNPLACED_BASES[0])}, confidence, 0)",
    "group_id": "coalesce(group_id, 0)",
}
_HEADLINE = f"substr(coalesce(nullif(title, ''), nullif(summary, ''), content), 1, {MAX_HEADLINE_LENGTH})"
_SELECT_STORIES = f"""
SELECT json_group_array({_HEADLINE}), json_group_array(language),
    {", ".join(f"group_concat({column})" for column in _COLUMNS.values())}
FROM json_each(?) AS requested CROSS JOIN filings AS story ON story.id = requested.value
CROSS JOIN articles ON articles.id = story.id LEFT JOIN categories ON categories.id = category_id
"""
"""One row of whole columns, which is several times faster to fetch than a row for each story."""


def assign_events(connection: Connection, story_ids: Collection[int]) -> None:
    """Set `filings.event_id` of new stories, and of edited ones that have become another story."""
    for batch_ids in batched(sorted(story_ids), _BATCH_SIZE, strict=False):
        with _assign_batch(connection, batch_ids):
            pass


@contextmanager
def assign_events_concurrently(connection: Connection, story_ids: Collection[int]) -> Iterator[None]:
    """Run `assign_events`, clustering in a thread during the block, which must not use events."""
    sorted_ids = sorted(story_ids)
    last_start = max(0, len(sorted_ids) - 1) // _BATCH_SIZE * _BATCH_SIZE
    assign_events(connection, sorted_ids[:last_start])
    with _assign_batch(connection, sorted_ids[last_start:]) if sorted_ids else nullcontext():
        yield


@contextmanager
def _assign_batch(connection: Connection, story_ids: Sequence[int]) -> Iterator[None]:
    titles, languages, *joined = connection.execute(_SELECT_STORIES, [json.dumps(story_ids)]).fetchone()
    columns = {
        name: np.fromstring(text, np.int64, sep=",") for name, text in zip(_COLUMNS, joined, strict=True)
    }
    group_ids = columns.pop("group_id")
    records = np.zeros(len(group_ids), STORY_RECORD)
    for name, values in (columns | {"event_start": columns["published"]}).items():
        records[name] = values / CONFIDENCE_SCALE if name == "confidence" else values
    replaced = _read_blocks(connection, {story_id // BLOCK_SIZE for story_id in story_ids})
    context = _read_blocks(connection, _select_context_blocks(connection, records["published"]))
    is_replaced = np.isin(replaced.records["id"], records["id"])
    if is_replaced.any():
        context = context.select(~np.isin(context.records["id"], records["id"]))
    (last_event_id,) = connection.execute(
        "SELECT CAST(total(value) AS INTEGER) FROM settings WHERE name = 'last_event_id'"
    ).fetchone()

    def cluster_stories() -> Headlines:
        new, term_counts = clustering.vectorize_titles(
            records, json.loads(titles), json.loads(languages), context
        )
        _apply_edits(new, replaced.select(is_replaced), group_ids)
        clustering.cluster_headlines(
            new, np.where(group_ids, group_ids, records["id"]), context, term_counts, last_event_id
        )
        return new

    with run_concurrently(cluster_stories, use_thread=len(records) >= _MIN_THREAD_STORIES) as get_result:
        yield
        new = get_result()
    last_event_id = max(last_event_id, int(records["event_id"].max()))
    connection.execute("REPLACE INTO settings VALUES ('last_event_id', ?)", [last_event_id])
    connection.execute(
        "UPDATE filings SET event_id = value FROM json_each(?) WHERE filings.id = CAST(key AS INTEGER)",
        [json.dumps(dict(zip(records["id"].tolist(), records["event_id"].tolist(), strict=True)))],
    )
    _write_blocks(connection, concatenate_headlines([replaced.select(~is_replaced), new]))
    connection.execute(
        f"""DELETE FROM event_terms WHERE block IN (
                SELECT block FROM event_terms
                EXCEPT SELECT * FROM (SELECT block FROM event_terms ORDER BY block DESC LIMIT {MAX_BLOCKS})
                EXCEPT SELECT * FROM (SELECT block FROM event_terms WHERE first_published <= ?
                                      ORDER BY last_published DESC LIMIT {MAX_BLOCKS}))""",
        [timestamps.get_current_time() + clustering.SETTINGS.window],
    )


def _apply_edits(new: Headlines, old: Headlines, group_ids: Array) -> None:
    """Clear the event of each story in `new` that has no duplicate and shares almost no term with `old`."""
    if not len(old.records):
        return
    rows, new_hashes = np.searchsorted(new.records["id"], old.records["id"]), new.split_hashes()
    for name in ("event_start", "echo"):
        new.records[name][rows] = old.records[name]
    for row, old_hashes in zip(rows.tolist(), old.split_hashes(), strict=True):
        overlap = compute_overlap(old_hashes.tolist(), new_hashes[row].tolist())
        if not group_ids[row] and len(old_hashes) and overlap < _MIN_EDIT_OVERLAP:
            new.records["event_id"][row] = 0


def remove_from_events(connection: Connection, story_ids: Collection[int]) -> None:
    """Stop comparing new stories with these, which are being deleted."""
    blocks = {story_id // BLOCK_SIZE for story_id in story_ids}
    stored = _read_blocks(connection, blocks)
    connection.executemany("DELETE FROM event_terms WHERE block = ?", zip(blocks))
    _write_blocks(connection, stored.select(~np.isin(stored.records["id"], list(story_ids))))


def _select_context_blocks(connection: Connection, published: Array) -> list[int]:
    window = clustering.SETTINGS.window
    rows = connection.execute(
        f"""SELECT block, last_published >= ? AND first_published <= ? AS is_near FROM event_terms
            ORDER BY is_near DESC, block DESC LIMIT {MAX_BLOCKS}""",
        [int(published.min()) - window, int(published.max()) + window],
    )
    return [block for index, (block, is_near) in enumerate(rows) if is_near or index < _MIN_BLOCKS]


def _read_blocks(connection: Connection, blocks: Collection[int]) -> Headlines:
    """Damaged blocks empty the table: they would take the kernels, which check no bounds, out of range."""
    rows = connection.execute(
        "SELECT stories, terms FROM json_each(?) CROSS JOIN event_terms ON block = value",
        [json.dumps(sorted(blocks))],
    ).fetchall()
    with suppress(TypeError, ValueError):
        records = np.frombuffer(b"".join(row[0] for row in rows), STORY_RECORD)
        terms = np.frombuffer(bytearray().join(row[1] for row in rows), TERM_TYPE)
        counts = records["term_count"]
        if counts.sum() == len(terms) and (counts >= 0).all() and (records["event_id"] > 0).all():
            return Headlines(records, terms)
    _logger.warning("The table event_terms is damaged and was emptied. New stories start new events.")
    connection.execute("DELETE FROM event_terms")
    return concatenate_headlines([])


def _write_blocks(connection: Connection, headlines: Headlines) -> None:
    """Replace each block that `headlines` has stories of."""
    records, terms = headlines
    offsets, blocks = compute_offsets(records["term_count"]), records["id"] // BLOCK_SIZE
    runs: dict[int, list[Headlines]] = {}
    for start, end in pairwise([*np.flatnonzero(np.diff(blocks, prepend=-1)).tolist(), len(blocks)]):
        run = Headlines(records[start:end], terms[offsets[start] : offsets[end]])
        runs.setdefault(int(blocks[start]), []).append(run)
    rows = []
    for block, parts in runs.items():
        records, terms = concatenate_headlines(parts)
        dates = int(records["published"].min()), int(records["published"].max())
        rows.append((block, *dates, records.tobytes(), terms.tobytes()))
    execute_with_rows(connection, "REPLACE INTO event_terms SELECT * FROM {rows}", rows)
