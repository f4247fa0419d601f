"""The mapping between category paths and their stored ids."""

from functools import lru_cache

from newscat.storage.database import Connection, DamageError
from newscat.storage.models import get_active_model, get_model_tree
from newscat.types import CategoryPath, Verdict, path_text

UNPLACED_ID = 0
ALL_CATEGORIES_ID = -1
type Assignment = tuple[str, int | None, int, int]
"""The category list, category id, confidence and basis."""


class _CategoryMap[Value](dict[int, Value]):
    def __missing__(self, category_id: int) -> Value:
        raise DamageError(f"there is no category {category_id}")


class CategoryTable:
    """The table `categories` as one transaction sees it. An unknown id raises `DamageError`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        rows = connection.execute("SELECT id, category, subcategory FROM categories")
        self.paths = _CategoryMap[CategoryPath](
            {id: (top,) if sub is None else (top, sub) for id, top, sub in rows}
        )
        self.ids = {path: id for id, path in self.paths.items()}
        self.names = _CategoryMap[str]({id: path_text(path) for id, path in self.paths.items()})

    def is_current(self, connection: Connection) -> bool:
        """Committed paths never change, so a table that has all of them is current."""
        (last_id,) = connection.execute("SELECT coalesce(max(id), 0) FROM categories").fetchone()
        return len(self.paths) == int(last_id)

    def add_path(self, path: CategoryPath) -> int | None:
        """Return the id of `path`, inserting it if it is new. The empty path has None."""
        if path and path not in self.ids:
            top_id = self.add_path(path[:1]) if len(path) > 1 else None
            new_id = len(self.paths) + 1
            active = get_active_model(self._connection)
            iptc_code = get_model_tree(self._connection, active.id).get_iptc_code(path) if active else ""
            self._connection.execute(
                "INSERT INTO categories VALUES (?, ?, ?, ?, ?)",
                [new_id, top_id or new_id, path[0], path[1] if top_id else None, iptc_code],
            )
            self.paths[new_id], self.ids[path], self.names[new_id] = path, new_id, path_text(path)
        return self.ids.get(path)

    def build_category_list(self, verdict: Verdict) -> str:
        """Return the category list of `verdict`, which includes each subcategory's parent."""
        if not verdict.placed:
            return f",{UNPLACED_ID},"
        paths = dict.fromkeys(part for path in (verdict.path, *verdict.also) for part in (path, path[:1]))
        return f",{','.join([str(self.add_path(path)) for path in paths])},"


@lru_cache(maxsize=2**14)
def parse_category_ids(category_list: str) -> tuple[int, ...]:
    """Return the ids in `category_list`, the primary category first. Raises `DamageError`."""
    try:
        return tuple(map(int, category_list[1:-1].split(",")))
    except TypeError, ValueError:
        raise DamageError("a story's categories are unreadable") from None
