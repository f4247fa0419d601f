"""Tags: their models, and the stories that have them.

A story has a tag if a person gave it, or if a rule or the tag's model matches and no person removed it.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from newscat.exceptions import NotFoundError, UsageError, did_you_mean
from newscat.storage import timestamps
from newscat.storage.change_log import record_changes
from newscat.storage.connections import SCORED_TEXT
from newscat.storage.database import IN_JSON_ARRAY, Connection, fetch_column, to_json_array
from newscat.storage.models import get_model
from newscat.storage.records import Record, StoredModel
from newscat.types import DEFAULT_THRESHOLD, NO_MODEL

ALL_STORIES_SCORED = 2**63 - 1
"""The value of `tags.scored_to` once a tag has been run on every older story."""
MAX_NAME_LENGTH = 60


@dataclass(frozen=True, slots=True)
class Tag(Record):
    name: str
    model: str
    """'none' for a tag that only rules and people give."""
    threshold: float
    stories: int
    complete: bool
    """False until it has been run on all the stories that are older than itself."""
    labels: int = 0
    """How many stories a person has added or removed."""


class TagModel(NamedTuple):
    id: int
    name: str
    scored_to: int
    """The highest id of the older stories that it has been run on."""
    revision: int
    """It changes with the model and with the adaptation."""
    label_revision: int
    """It changes with people's labels."""
    has_adaptation: bool
    model: StoredModel | None

    @property
    def threshold(self) -> float:
        return self.model.threshold if self.model else DEFAULT_THRESHOLD


def list_tags(connection: Connection) -> list[Tag]:
    story_counts, label_counts = (
        dict(connection.execute(f"SELECT tag_id, count(*) FROM {table} GROUP BY 1"))
        for table in ("story_tags", "tag_labels")
    )
    return [
        Tag(
            tag.name,
            tag.model.name if tag.model else NO_MODEL,
            tag.threshold,
            story_counts.get(tag.id, 0),
            tag.scored_to == ALL_STORIES_SCORED,
            label_counts.get(tag.id, 0),
        )
        for tag in list_tag_models(connection)
    ]


def list_tag_models(connection: Connection) -> list[TagModel]:
    rows = connection.execute(
        """SELECT id, name, scored_to, revision, label_revision, adaptation NOT NULL, model_id FROM tags
           ORDER BY name"""
    )
    return [TagModel._make((*row, get_model(connection, model_id))) for *row, model_id in rows.fetchall()]


def get_tag_model(connection: Connection, tag_id: int) -> TagModel:
    """Raises `NotFoundError` if the tag has been deleted."""
    for tag in list_tag_models(connection):
        if tag.id == tag_id:
            return tag
    raise NotFoundError("Another command has removed the tag.")


def find_tag_id(connection: Connection, name: str) -> int:
    """Return the id of the tag `name`, in any letter case, or raise `NotFoundError`."""
    ids = dict(connection.execute("SELECT name, id FROM tags"))
    for stored_name, tag_id in ids.items():
        if stored_name == name or (name not in ids and stored_name.casefold() == name.casefold()):
            return int(tag_id)
    hint = did_you_mean(name, ids) or " `newscat tags` lists them."
    raise NotFoundError(f"There is no tag {name[:200]!r}.{hint}")


def ensure_tag(connection: Connection, name: str) -> int:
    """Return the id of the tag `name`, which is added without a model if it is new.

    Raises `UsageError` if `name` is empty, too long or not printable.
    """
    name = name.strip()
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
        raise UsageError(f"A tag's name must have 1 to {MAX_NAME_LENGTH} printable characters.")
    try:
        return find_tag_id(connection, name)
    except NotFoundError:
        insert = "INSERT INTO tags (name, scored_to) VALUES (?, ?) RETURNING id"
        return int(connection.execute(insert, [name, ALL_STORIES_SCORED]).fetchall()[0][0])


def set_tag_model(connection: Connection, tag_id: int, model_id: int) -> None:
    """Give the tag the model `model_id`. If that is a change, it drops the adaptation and is to be rerun."""
    connection.execute(
        """UPDATE tags SET (model_id, adaptation, learned_revision, scored_to, revision)
           = (?1, NULL, 0, 0, revision + 1) WHERE id = ?2 AND model_id IS NOT ?1""",
        [model_id, tag_id],
    )


def list_outdated_tags(connection: Connection) -> list[int]:
    """Return the ids of the tags that have new labels, or that have not reached all stories since then."""
    query = "SELECT id FROM tags WHERE label_revision != learned_revision OR label_revision AND scored_to < ?"
    return fetch_column(connection, query, [ALL_STORIES_SCORED])


def has_new_labels(connection: Connection, tag_id: int) -> bool:
    query = "SELECT 1 FROM tags WHERE id = ? AND label_revision != learned_revision"
    return connection.execute(query, [tag_id]).fetchone() is not None


def set_tag_adaptation(connection: Connection, tag: TagModel, content: bytes | None) -> None:
    """Store what was learned from the labels of `tag`, and have it rerun, unless it has since changed."""
    connection.execute(
        """UPDATE tags SET (adaptation, learned_revision, scored_to, revision) = (?, ?, 0, revision + 1)
           WHERE id = ? AND revision = ?""",
        [content, tag.label_revision, tag.id, tag.revision],
    )


def read_tag_adaptation(connection: Connection, tag_id: int) -> bytes | None:
    (content,) = connection.execute("SELECT adaptation FROM tags WHERE id = ?", [tag_id]).fetchone()
    return bytes(content) if content else None


def delete_tag(connection: Connection, tag_id: int) -> int:
    """Delete the tag and return how many stories had it."""
    story_ids = fetch_column(connection, "SELECT story_id FROM story_tags WHERE tag_id = ?", [tag_id])
    connection.execute("DELETE FROM tags WHERE id = ?", [tag_id])
    _record_updates(connection, story_ids)
    return len(story_ids)


def save_progress(connection: Connection, tag: TagModel, scored_to: int) -> bool:
    """Record that `tag` has been run up to the story `scored_to`. Return False if it has since changed."""
    update = "UPDATE tags SET scored_to = max(scored_to, ?) WHERE id = ? AND revision = ?"
    return connection.execute(update, [scored_to, tag.id, tag.revision]).rowcount > 0


def save_matches(
    connection: Connection,
    tag_id: int,
    source: Literal["model", "rule"],
    story_ids: Collection[int],
    matched_ids: Iterable[int],
) -> list[int]:
    """Record that of the stored `story_ids`, `source` gives the tag to exactly `matched_ids`.

    Return the ids of the stories that gained or lost the tag, which are entered in the change log.
    """
    deleted = connection.execute(
        f"""DELETE FROM tag_matches WHERE story_id {IN_JSON_ARRAY} AND tag_id = ? AND source = ?
            RETURNING story_id""",
        [to_json_array(story_ids), tag_id, source],
    ).fetchall()
    matched_ids = list(matched_ids)
    connection.execute(
        "INSERT OR IGNORE INTO tag_matches SELECT value, ?, ? FROM json_each(?)",
        [tag_id, source, to_json_array(matched_ids)],
    )
    return _update_members(connection, tag_id, {row[0] for row in deleted} ^ set(matched_ids))


def set_tag_labels(
    connection: Connection, tag_id: int, story_ids: Collection[int], is_member: bool | None
) -> list[int]:
    """Store that a person added `story_ids` to the tag or removed them; None withdraws that.

    Return the ids of the stories that gained or lost the tag.
    """
    ids = to_json_array(story_ids)
    connection.execute(f"DELETE FROM tag_labels WHERE tag_id = ? AND story_id {IN_JSON_ARRAY}", [tag_id, ids])
    connection.execute("UPDATE tags SET label_revision = label_revision + 1 WHERE id = ?", [tag_id])
    if is_member is not None:
        connection.execute(
            f"INSERT INTO tag_labels SELECT ?, id, ?, title, {SCORED_TEXT}, ? FROM articles "
            f"WHERE id {IN_JSON_ARRAY}",
            [tag_id, is_member, timestamps.format_iso(timestamps.get_current_time()), ids],
        )
    return _update_members(connection, tag_id, story_ids)


def _update_members(connection: Connection, tag_id: int, story_ids: Collection[int]) -> list[int]:
    if not story_ids:
        return []
    rows = connection.execute(
        """SELECT id, coalesce((SELECT is_member FROM tag_labels WHERE tag_id = ?1 AND story_id = filings.id),
                EXISTS (SELECT 1 FROM tag_matches WHERE story_id = filings.id AND tag_id = ?1)) AS is_due
           FROM filings WHERE id IN (SELECT value FROM json_each(?2))
           AND is_due != EXISTS (SELECT 1 FROM story_tags WHERE story_id = filings.id AND tag_id = ?1)""",
        [tag_id, to_json_array(story_ids)],
    ).fetchall()
    for statement, is_due in (
        ("INSERT INTO story_tags VALUES (?, ?)", True),
        ("DELETE FROM story_tags WHERE story_id = ? AND tag_id = ?", False),
    ):
        connection.executemany(statement, [(row[0], tag_id) for row in rows if row[1] == is_due])
    changed_ids = [row[0] for row in rows]
    _record_updates(connection, changed_ids)
    return changed_ids


def _record_updates(connection: Connection, story_ids: list[int]) -> None:
    update = f"UPDATE articles SET updated = ?1 WHERE updated != ?1 AND id {IN_JSON_ARRAY}"
    connection.execute(update, [timestamps.get_current_time(), to_json_array(story_ids)])
    record_changes(connection, story_ids)
