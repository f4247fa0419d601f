"""What learning reads, and the record of its last run."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from newscat.storage import corpus, models
from newscat.storage.corpus import TextBatch
from newscat.storage.database import (
    IN_JSON_ARRAY,
    Connection,
    fetch_column,
    get_setting,
    set_setting,
    to_json_array,
)
from newscat.storage.records import Record
from newscat.types import BASES, CategoryPath

_UNLABELLED = f"basis != {BASES.index('person')}"
_SELECT_LABELLED_TEXTS = """SELECT story_id, {feed_id}, source.title, text,
    coalesce(publisher_tags, '[]'), coalesce(url, ''), language
    FROM {table} AS source LEFT JOIN articles ON id = story_id"""


@dataclass(frozen=True, slots=True)
class MovedStory(Record):
    id: int
    title: str
    before: str
    after: str


@dataclass(frozen=True, slots=True)
class LearningRun(Record):
    id: int
    """Runs are numbered from 1."""
    time: str
    adopted: bool
    reason: str
    labels: int
    """People's labels and labelled feeds' stories."""
    held_out: int
    """People's labels that were cross-validated."""
    right_before: int
    """How many of those the model gets right without any labels."""
    right_after: int
    gain: float
    """(`right_after` - `right_before`) / `held_out`."""
    model_id: int | None
    """The model that it activated."""
    moved: int = 0
    moved_stories: tuple[MovedStory, ...] = ()
    """Up to 500 of them."""
    undone: bool = False
    complete: bool = True
    """False until the stored stories have been rescored."""


class LearningInputs(NamedTuple):
    """Identifies what a run learns from."""

    base_digest: str
    label_revision: int
    last_feed_story_id: int
    """The latest story of any labelled feed."""


def get_inputs(connection: Connection) -> LearningInputs | None:
    """Return the present inputs, or None if the database has no model."""
    if (active := models.get_active_model(connection)) is None:
        return None
    query = "SELECT max((SELECT max(id) FROM articles WHERE feed_id = feeds.id)) FROM feeds WHERE label != ''"
    return LearningInputs(
        models.get_base_model(connection, active).digest,
        get_setting(connection, "label_revision", 0),
        connection.execute(query).fetchone()[0] or 0,
    )


def get_learned_inputs(connection: Connection) -> LearningInputs | None:
    """Return the inputs of the last run, or those at the time of a later restore."""
    values = get_setting(connection, "learned_inputs")
    return LearningInputs(*values) if values else None


def save_learned_inputs(connection: Connection, inputs: LearningInputs | None) -> None:
    set_setting(connection, "learned_inputs", inputs)


def get_last_run(connection: Connection) -> LearningRun | None:
    if (values := get_setting(connection, "learning_run")) is None:
        return None
    return LearningRun(
        **values | {"moved_stories": tuple(MovedStory(**row) for row in values["moved_stories"])}
    )


def save_run(connection: Connection, run: LearningRun) -> None:
    set_setting(connection, "learning_run", run.as_dict())


def count_labels(connection: Connection) -> tuple[int, int]:
    """Return the number of labelled stories and of labelled feeds."""
    query = "SELECT (SELECT count(*) FROM labels), (SELECT count(*) FROM feeds WHERE label != '')"
    story_count, feed_count = connection.execute(query).fetchone()
    return story_count, feed_count


def read_label_paths(connection: Connection, limit: int) -> dict[int, CategoryPath]:
    """Return the latest `limit` labels by story id."""
    rows = connection.execute(
        "SELECT story_id, category, subcategory FROM labels ORDER BY created DESC, story_id DESC LIMIT ?",
        [limit],
    )
    return {story_id: (top, sub) if sub else (top,) for story_id, top, sub in rows}


def iterate_labelled_texts(connection: Connection, story_ids: Iterable[int]) -> Iterator[TextBatch]:
    """Yield the labelled `story_ids` with the text at the time of labelling, deleted stories too."""
    select = _SELECT_LABELLED_TEXTS.format(
        table="labels", feed_id="coalesce(articles.feed_id, source.feed_id)"
    )
    query = f"{select} WHERE story_id {IN_JSON_ARRAY} ORDER BY story_id"
    return corpus.iterate_rows(connection.execute(query, [to_json_array(story_ids)]))


def read_tag_labels(connection: Connection, tag_id: int) -> tuple[dict[int, bool], Iterator[TextBatch]]:
    """Return by story id whether a person gave it the tag, and those stories' texts."""
    members = connection.execute("SELECT story_id, is_member FROM tag_labels WHERE tag_id = ?", [tag_id])
    select = _SELECT_LABELLED_TEXTS.format(table="tag_labels", feed_id="NULL")
    texts = connection.execute(f"{select} WHERE tag_id = ? ORDER BY story_id", [tag_id])
    return {story_id: bool(is_member) for story_id, is_member in members}, corpus.iterate_rows(texts)


def list_unlabelled_ids(connection: Connection, limit: int, feed_id: int | None = None) -> list[int]:
    """Return the latest `limit` stories that no person's label covers, of the feed or of all."""
    scope = "ORDER BY id" if feed_id is None else "AND feed_id = :feed_id ORDER BY published"
    query = f"SELECT id FROM filings WHERE {_UNLABELLED} {scope} DESC LIMIT :limit"
    return fetch_column(connection, query, {"limit": limit, "feed_id": feed_id})
