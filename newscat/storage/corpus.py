"""Bulk reads of story texts, for rescoring and training. A model's verdict is never a label."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from newscat.exceptions import NewscatError, NotFoundError
from newscat.storage.connections import SCORED_TEXT
from newscat.storage.database import (
    IN_JSON_ARRAY,
    Connection,
    Database,
    fetch_column,
    resolve_database_path,
    to_json_array,
)
from newscat.storage.feed_statistics import HAS_OLDER_PRIOR
from newscat.storage.models import get_active_model, get_model_tree
from newscat.storage.records import UNPLACED
from newscat.types import BASES, UNPLACED_BASES, CategoryPath
from newscat.utils import format_list

if TYPE_CHECKING:
    import pyarrow as pa

type LabelledStory = tuple[str, str, CategoryPath]
"""A title, a text and their category."""
_SQLITE_MAGIC = b"SQLite format 3\0"
_UNLABELLED = "id NOT IN (SELECT story_id FROM labels)"
_BATCH_ROWS = 20_000


def read_story_labels(connection: Connection) -> list[LabelledStory]:
    """Return the labels, latest first, each with the text at the time of labelling."""
    rows = connection.execute(
        "SELECT title, text, category, subcategory FROM labels ORDER BY created DESC, story_id DESC"
    )
    return [(title, text, (top, sub) if sub else (top,)) for title, text, top, sub in rows]


def read_feed_labels(connection: Connection) -> dict[int, CategoryPath]:
    active = get_active_model(connection)
    tree = get_model_tree(connection, active.id) if active else None
    rows = connection.execute("SELECT id, label FROM feeds WHERE label != '' ORDER BY id")
    return {feed_id: (tree and tree.find(label)) or tuple(label.split("/", 1)) for feed_id, label in rows}


def read_feed_texts(connection: Connection, feed_id: int) -> Iterator[tuple[str, str]]:
    """Return (title, text) of the unlabelled stories of the feed, latest first."""
    return connection.execute(
        f"""SELECT title, {SCORED_TEXT} FROM articles WHERE feed_id = ? AND {_UNLABELLED}
            ORDER BY id DESC""",
        [feed_id],
    )


def count_labels(connection: Connection) -> dict[str, int]:
    """Return the number of story labels by category path, with 0 for a path that only labels a feed."""
    feed_labels = connection.execute("SELECT label, 0 FROM feeds WHERE label != ''")
    query = "SELECT category || coalesce('/' || subcategory, ''), count(*) FROM labels GROUP BY 1"
    return dict(feed_labels) | dict(connection.execute(query))


def find_labelled(connection: Connection, story_ids: Iterable[int]) -> list[int]:
    """Return those of `story_ids` that have a label of their own."""
    query = f"SELECT story_id FROM labels WHERE story_id {IN_JSON_ARRAY}"
    return fetch_column(connection, query, [to_json_array(story_ids)])


def require_stories(
    database: Database, story_id: int | Iterable[int], *, or_label: bool = False
) -> list[int]:
    """Return one id or several as a list. Raises `NotFoundError`, naming those that no story has.

    With `or_label`, the id of a deleted story whose label remains is accepted.
    """
    story_ids = list(dict.fromkeys(map(int, story_id if isinstance(story_id, Iterable) else [story_id])))
    with database.read_transaction() as connection:
        query = f"SELECT id FROM filings WHERE id {IN_JSON_ARRAY}"
        known_ids = set(fetch_column(connection, query, [to_json_array(story_ids)]))
        known_ids.update(find_labelled(connection, story_ids) if or_label else ())
    if unknown_ids := [story_id for story_id in story_ids if story_id not in known_ids]:
        raise NotFoundError(
            f"There is no story {format_list(unknown_ids)}. `newscat search` shows the stories' ids."
        )
    return story_ids


def is_database(source: object) -> bool:
    """Return whether `source` is the path of a SQLite file."""
    if not isinstance(source, str | os.PathLike):
        return False
    try:
        path = resolve_database_path(source)
        # A database in use is not read here: closing the file would drop this process's SQLite locks.
        if Path(f"{path.resolve()}-wal").exists():
            return True
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC
    except OSError, ValueError:
        return False


def read_labelled_stories(path: str | os.PathLike[str]) -> pa.Table:
    """Return labelled stories and those of labelled feeds, with the feed as publisher.

    Raises `NewscatError` if there are none.
    """

    def read_rows(connection: Connection) -> Iterator[tuple[str | None, ...]]:
        for title, text, label in read_story_labels(connection):
            yield title, text, *(*label, None)[:2], None
        for feed_id, label in read_feed_labels(connection).items():
            source = (*(*label, None)[:2], f"feed {feed_id}")
            yield from (story + source for story in read_feed_texts(connection, feed_id))

    table = _read_table(path, ("title", "text", "category", "subcategory", "publisher"), read_rows)
    if not len(table):
        raise NewscatError(
            f"{path} has no labelled stories. Give some with `newscat review`, `newscat correct` or "
            "`newscat feeds label`: the model's own verdicts are not labels."
        )
    return table


def read_all_stories(path: str | os.PathLike[str]) -> pa.Table:
    """Return every stored story, without labels. Raises `NewscatError` if there are none."""
    query = f"SELECT title, {SCORED_TEXT}, 'feed ' || feed_id FROM articles ORDER BY id"
    table = _read_table(path, ("title", "text", "publisher"), lambda connection: connection.execute(query))
    if not len(table):
        raise NewscatError(f"{path} has no stories yet. Add some with `newscat ingest`.")
    return table


def replace_databases_with_tables(sources: Any, *, labelled: bool) -> Any:
    """Return `sources`, as `open_stories` takes them, with each database replaced by its table."""
    if isinstance(sources, list | tuple):
        return [replace_databases_with_tables(source, labelled=labelled) for source in sources]
    return (
        (read_labelled_stories if labelled else read_all_stories)(sources)
        if is_database(sources)
        else sources
    )


def _read_table(
    path: str | os.PathLike[str],
    names: tuple[str, ...],
    read: Callable[[Connection], Iterable[tuple[str | None, ...]]],
) -> pa.Table:
    import pyarrow as pa

    schema = pa.schema([(name, pa.large_string()) for name in names], {"place": os.fsencode(path)})
    batches = []
    with closing(Database(path)) as database, database.read_transaction() as connection:
        rows = iter(read(connection))
        while batch := list(islice(rows, _BATCH_ROWS)):
            batches.append(pa.record_batch(list(map(list, zip(*batch, strict=True))), schema=schema))
    return pa.Table.from_batches(batches, schema)


type _TextRow = tuple[int, int | None, str, str, str, str, str | None]
BATCH_STORIES = 10_000
_LANGUAGE_SAMPLE_SIZE = 30
_BATCH_CHARACTERS = 2**22
_SELECT_TEXTS = f"SELECT id, feed_id, title, {SCORED_TEXT}, publisher_tags, url, language FROM articles"
_HAS_OTHER_MODEL = "(SELECT model_id FROM verdicts WHERE story_id = id AND rank = 0) != ?"


class TextBatch(NamedTuple):
    ids: list[int]
    feed_ids: list[int | None]
    titles: list[str]
    texts: list[str]
    publisher_tags: list[str]
    """As JSON arrays."""
    urls: list[str]
    languages: list[str | None]


def read_text_batch(connection: Connection, story_ids: Iterable[int]) -> TextBatch:
    """Return those of `story_ids` that exist."""
    rows = connection.execute(f"{_SELECT_TEXTS} WHERE id {IN_JSON_ARRAY}", [to_json_array(story_ids)])
    return take_batch(rows, is_bounded=False)


def iterate_feed_stories(connection: Connection, feed_ids: Iterable[int]) -> Iterator[TextBatch]:
    rows = connection.execute(f"{_SELECT_TEXTS} WHERE feed_id {IN_JSON_ARRAY}", [to_json_array(feed_ids)])
    return iterate_rows(rows)


def iterate_stories(connection: Connection, story_ids: Iterable[int]) -> Iterator[TextBatch]:
    """Yield those of `story_ids` that exist, latest first."""
    query = f"{_SELECT_TEXTS} WHERE id {IN_JSON_ARRAY} ORDER BY id DESC"
    return iterate_rows(connection.execute(query, [to_json_array(story_ids)]))


def iterate_rows(rows: Iterator[_TextRow]) -> Iterator[TextBatch]:
    while (batch := take_batch(rows)).ids:
        yield batch


def read_feed_languages(connection: Connection, feed_ids: Iterable[int]) -> dict[int, str | None]:
    """Return the most common language among each feed's latest stories, or None."""
    query = f"""SELECT value, (SELECT language FROM (SELECT language FROM articles WHERE feed_id = value
                                                    ORDER BY id DESC LIMIT {_LANGUAGE_SAMPLE_SIZE})
        WHERE language NOT NULL GROUP BY 1 ORDER BY count(*) DESC LIMIT 1) FROM json_each(?)"""
    return dict(connection.execute(query, [to_json_array(feed_ids)]))


def read_assigned_paths(connection: Connection, story_ids: Iterable[int]) -> dict[int, str]:
    """Return the category path that each story shows, or "unplaced"."""
    query = f"""SELECT filings.id, iif(basis < {BASES.index(UNPLACED_BASES[0])},
            category || coalesce('/' || subcategory, ''), '{UNPLACED}')
        FROM filings LEFT JOIN categories ON categories.id = category_id WHERE filings.id {IN_JSON_ARRAY}"""
    return dict(connection.execute(query, [to_json_array(story_ids)]))


def iterate_stories_after(database: Database, story_id: int) -> tuple[int, Iterator[TextBatch]]:
    """Return the count and the batches of the stories that are stored now with an id above `story_id`."""
    with database.read_transaction() as connection:
        query = "SELECT count(*), max(id) FROM filings WHERE id > ?"
        count, last_id = connection.execute(query, [story_id]).fetchone()
    return count, _iterate_batches(database, "id <= ?", last_id, story_id)


def iterate_stale_stories(
    database: Database, model_id: int, *, include_older_priors: bool
) -> tuple[int, Iterator[TextBatch]]:
    """Return the count and the batches of the stories whose verdict is not from the model `model_id`.

    With `include_older_priors`, a verdict from before its feed's latest stories is stale too.
    """
    condition = f"({_HAS_OTHER_MODEL} OR {HAS_OLDER_PRIOR if include_older_priors else 0})"
    with database.read_transaction() as connection:
        query = f"SELECT count(*) FROM filings WHERE {condition.format('filings')}"
        (count,) = connection.execute(query, [model_id]).fetchone()
    return count, _iterate_batches(database, condition.format("articles"), model_id, 0) if count else iter(())


def find_stale(connection: Connection, story_ids: list[int], model_id: int, change_number: int) -> list[int]:
    """Return those of `story_ids` that the model `model_id` has not scored since change `change_number`."""
    query = """SELECT value FROM json_each(?) JOIN verdicts ON verdicts.story_id = value AND rank = 0
        JOIN changes ON changes.story_id = value WHERE model_id != ? OR number <= ?"""
    return fetch_column(connection, query, [to_json_array(story_ids), model_id, change_number])


def find_unscored(connection: Connection, story_ids: list[int], model_id: int) -> list[int]:
    """Return those of `story_ids` whose verdict is not from the model `model_id`."""
    query = f"SELECT story_id FROM verdicts WHERE story_id {IN_JSON_ARRAY} AND rank = 0 AND model_id != ?"
    return fetch_column(connection, query, [to_json_array(story_ids), model_id])


def reattribute_verdicts(connection: Connection, story_ids: list[int], old_id: int, new_id: int) -> int:
    """Make the verdicts of the model `old_id` on `story_ids` those of `new_id`. Return the story count."""
    update = f"UPDATE verdicts SET model_id = ? WHERE model_id = ? AND story_id {IN_JSON_ARRAY} AND rank {{}}"
    parameters = [new_id, old_id, to_json_array(story_ids)]
    connection.execute(update.format("> 0"), parameters)
    return connection.execute(update.format("= 0"), parameters).rowcount


def find_unedited(connection: Connection, stories: Iterable[tuple[object, ...]]) -> list[int]:
    """Return the ids of those `stories`, given as rows of a `TextBatch`, that are still stored so."""
    by_id = {story[0]: story for story in stories}
    rows = connection.execute(f"{_SELECT_TEXTS} WHERE id {IN_JSON_ARRAY}", [to_json_array(by_id)])
    return [row[0] for row in rows if row == by_id[row[0]]]


def _iterate_batches(
    database: Database, condition: str, parameter: int, after_id: int
) -> Iterator[TextBatch]:
    """No transaction is held between batches."""
    query = f"{_SELECT_TEXTS} WHERE id > ? AND {condition} ORDER BY id"
    while True:
        with (
            database.read_transaction() as connection,
            closing(connection.execute(query, [after_id, parameter])) as rows,
        ):
            batch = take_batch(rows)
        if not batch.ids:
            return
        after_id = batch.ids[-1]
        yield batch


def take_batch(rows: Iterable[_TextRow], *, is_bounded: bool = True) -> TextBatch:
    taken, character_count = [], 0
    for row in rows:
        taken.append(row)
        character_count += len(row[2]) + len(row[3])
        if is_bounded and (character_count > _BATCH_CHARACTERS or len(taken) == BATCH_STORIES):
            break
    return TextBatch._make([row[index] for row in taken] for index in range(len(TextBatch._fields)))
