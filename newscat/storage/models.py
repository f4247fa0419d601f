"""The models that a database keeps, and which of them is active."""

import io
import json
import shutil
from functools import lru_cache
from pathlib import Path

from newscat.exceptions import NewscatError
from newscat.storage import timestamps
from newscat.storage.database import (
    IN_JSON_ARRAY,
    Connection,
    fetch_integer,
    get_setting,
    set_setting,
    to_json_array,
)
from newscat.storage.records import StoredModel
from newscat.taxonomy.tree import Tree


def store_model_file(connection: Connection, digest: str, content: bytes | Path) -> None:
    """Store a model file, unless one with the SHA-256 `digest` is there. A path is streamed."""
    if connection.execute("SELECT 1 FROM model_files WHERE digest = ?", [digest]).fetchone():
        return
    with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as file:
        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        cursor = connection.execute("INSERT INTO model_files VALUES (?, zeroblob(?))", [digest, size])
        with connection.blobopen("model_files", "content", cursor.lastrowid or 0) as blob:
            shutil.copyfileobj(file, blob)


def add_model(connection: Connection, digest: str, name: str, tree: Tree, threshold: float) -> int:
    """Return the id of the stored file `digest` with these settings, which is the same for equal ones."""
    tree_json = json.dumps(tree.as_dict())
    key = [digest, threshold, tree_json]
    query = "SELECT id FROM models WHERE (digest, threshold, tree) = (?, ?, ?) AND adaptation IS NULL"
    if not (row := connection.execute(query, key).fetchone()):
        now = timestamps.format_iso(timestamps.get_current_time())
        (row,) = connection.execute(
            """INSERT INTO models (digest, threshold, tree, name, added, base_id) VALUES (?1, ?2, ?3, ?4, ?5,
               (SELECT base_id FROM models WHERE digest = ?1 AND adaptation IS NULL)) RETURNING id""",
            [*key, name.encode(errors="replace").decode(), now],
        )
    return int(row[0])


def add_adapted_model(connection: Connection, base_id: int, name: str, adaptation: bytes) -> int:
    """Store the model `base_id` with a serialized `adaptation` as a new model, and return its id."""
    (row,) = connection.execute(
        """INSERT INTO models (digest, threshold, tree, name, added, base_id, adaptation)
           SELECT digest, threshold, tree, ?, ?, id, ? FROM models WHERE id = ? RETURNING id""",
        [name, timestamps.format_iso(timestamps.get_current_time()), adaptation, base_id],
    )
    return int(row[0])


def read_adaptation(connection: Connection, model: StoredModel) -> bytes | None:
    (content,) = connection.execute("SELECT adaptation FROM models WHERE id = ?", [model.id]).fetchone()
    return bytes(content) if content else None


def get_base_model(connection: Connection, model: StoredModel) -> StoredModel:
    """Return the model from which `model` was learned, or else `model`.

    Their files differ only if `model` was learned in database format 1 or 2.
    """
    query = """SELECT base.id FROM models JOIN models AS base ON base.id = models.base_id
        JOIN model_files ON model_files.digest = base.digest WHERE models.id = ?"""
    return get_model(connection, fetch_integer(connection, query, [model.id])) or model


def get_model(connection: Connection, model_id: int | None) -> StoredModel | None:
    row = connection.execute(
        "SELECT id, digest, name, threshold, added FROM models WHERE id = ?", [model_id]
    ).fetchone()
    return StoredModel(*row) if row else None


def get_active_model(connection: Connection) -> StoredModel | None:
    return get_model(connection, get_setting(connection, "active_model"))


def get_previous_model(connection: Connection) -> StoredModel | None:
    return get_model(connection, get_setting(connection, "previous_model"))


def get_previous_sibling(connection: Connection) -> StoredModel | None:
    """Return the previous model, if it differs from the active one only in its adaptation."""
    previous = get_previous_model(connection)
    query = "SELECT count(*) FROM (SELECT DISTINCT digest, threshold, tree FROM models WHERE id IN (?, ?))"
    ids = [previous and previous.id, get_setting(connection, "active_model")]
    return previous if fetch_integer(connection, query, ids) == 1 else None


def activate_model(connection: Connection, model_id: int, *, keep_previous: bool = False) -> None:
    if (active := get_setting(connection, "active_model")) != model_id:
        if not keep_previous:
            set_setting(connection, "previous_model", active)
        set_setting(connection, "active_model", model_id)
        tree = get_model_tree(connection, model_id)
        paths = connection.execute("SELECT id, category, subcategory FROM categories").fetchall()
        connection.executemany(
            "UPDATE categories SET iptc = ? WHERE id = ?",
            [(tree.get_iptc_code(tuple(filter(None, path))), category_id) for category_id, *path in paths],
        )
        drop_unused_files(connection)


def drop_unused_files(connection: Connection) -> None:
    """Keep the files of the active, previous, base and tag models. The rows that verdicts name all stay."""
    used = to_json_array(get_setting(connection, name, 0) or 0 for name in ("active_model", "previous_model"))
    connection.execute(
        f"""DELETE FROM model_files WHERE digest NOT IN (SELECT digest FROM models WHERE id {IN_JSON_ARRAY}
            OR id IN (SELECT base_id FROM models WHERE id {IN_JSON_ARRAY})
            OR id IN (SELECT model_id FROM tags))""",
        [used, used],
    )
    # Every run of learning adds a row, so those that are out of use keep nothing large.
    connection.execute(
        f"""UPDATE models SET adaptation = x'', tree = '{{}}'
            WHERE length(adaptation) AND NOT id {IN_JSON_ARRAY}""",
        [used],
    )


def read_model_file(connection: Connection, model: StoredModel) -> bytes:
    """Return the content of the file of `model`. Raises `NewscatError` if it has been deleted."""
    row = connection.execute("SELECT content FROM model_files WHERE digest = ?", [model.digest]).fetchone()
    if row is None:
        raise NewscatError(f"The database no longer holds the model {model.name}. Run `newscat rescore`.")
    return bytes(row[0])


def get_model_tree(connection: Connection, model_id: int) -> Tree:
    (tree_json,) = connection.execute("SELECT tree FROM models WHERE id = ?", [model_id]).fetchone()
    return _parse_tree(tree_json)


@lru_cache(maxsize=16)
def _parse_tree(tree_json: str) -> Tree:
    return Tree.from_dict(json.loads(tree_json))
