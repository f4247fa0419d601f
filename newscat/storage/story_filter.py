"""The story filter that every consumer shares, and its SQL conditions on `filings`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from newscat.storage.categories import ALL_CATEGORIES_ID, UNPLACED_ID, CategoryTable, parse_category_ids
from newscat.storage.conditions import (
    ID_RANGE,
    Condition,
    build_category_condition,
    build_feed_condition,
    build_match_condition,
)
from newscat.storage.database import Connection, fetch_column, fetch_integer
from newscat.storage.filter_spec import MutedMode
from newscat.storage.query import Query
from newscat.storage.records import UNPLACED
from newscat.taxonomy.tree import Tree, label_key
from newscat.types import path_text

MAX_STORY_ID = 2**62
UNUSED_CATEGORY_ID = -2


@dataclass(frozen=True, slots=True)
class StoryFilter:
    query: Query = Query()  # noqa: RUF009
    include: frozenset[int] = frozenset()
    """Category ids, of which a story must have one."""
    exclude: frozenset[int] = frozenset()
    feed_id: int | None = None
    """The only feed. Several feeds are one of `conditions`."""
    since: int | None = None
    until: int | None = None
    first_id: int | None = None
    last_id: int | None = None
    """With `first_id`, the inclusive range of story ids."""
    confidence: int | None = None
    conditions: tuple[Condition, ...] = ()
    """Further conditions, all of which a story must meet."""
    muted: MutedMode = "hide"
    folds_events: bool = False
    """Search shows each event once, and not only each group of duplicates."""

    def flatten_conditions(self) -> StoryFilter:
        """Return an equivalent filter whose `build_conditions` is complete, for unranked consumers."""
        conditions = list(self.conditions)
        if self.include:
            conditions.append(build_category_condition(self.include))
        if self.query.match:
            conditions.append(build_match_condition(self.query.match))
        query = Query(condition=self.query.condition)
        return replace(self, query=query, include=frozenset(), conditions=tuple(conditions))

    def intersect(self, other: StoryFilter) -> StoryFilter:
        """Return the filter for the stories that pass both. Either may ask for muted stories."""
        conditions = [*self.conditions, *other.conditions]
        if self.include and other.include:
            conditions.append(build_category_condition(other.include))
        if self.feed_id and other.feed_id:
            conditions.append(build_feed_condition([other.feed_id]))
        return StoryFilter(
            self.query.intersect(other.query),
            self.include or other.include,
            self.exclude | other.exclude,
            self.feed_id or other.feed_id,
            _select_bound(max, self.since, other.since),
            _select_bound(min, self.until, other.until),
            _select_bound(max, self.first_id, other.first_id),
            _select_bound(min, self.last_id, other.last_id),
            _select_bound(max, self.confidence, other.confidence),
            tuple(conditions),
            other.muted if self.muted == "hide" else self.muted,
        )

    @property
    def has_limits(self) -> bool:
        """Whether it filters by anything other than `query.match` and categories."""
        # Muted stories are in no counter, so hiding them is not a limit.
        return self.muted != "hide" or self.folds_events or any(self._build_limits(use_indexes=True))

    @property
    def by_category_only(self) -> bool:
        return not (self.query.match or self.has_limits)

    @property
    def single_category_id(self) -> int | None:
        """The category id whose counters give this filter's counts, if there is one."""
        if self.exclude or len(self.include) > 1 or not self.by_category_only:
            return None
        return min(self.include, default=ALL_CATEGORIES_ID)

    @property
    def sql_parameters(self) -> dict[str, object]:
        return {
            "match": self.query.match,
            "typed_match": self.query.typed_match,
            "feed_id": self.feed_id,
            "since": self.since,
            "until": self.until,
            "first_id": self.first_id or 0,
            "last_id": MAX_STORY_ID if self.last_id is None else self.last_id,
            "confidence": self.confidence,
        }

    def accepts_list(self, category_list: str) -> bool:
        """Return whether a story with `category_list` passes `include` and `exclude`."""
        category_ids = parse_category_ids(category_list)
        return self.exclude.isdisjoint(category_ids) and not (
            self.include and self.include.isdisjoint(category_ids)
        )

    @property
    def include_condition(self) -> str:
        """The SQL condition for `include`."""
        return build_category_condition(self.include).per_row if self.include else "1"

    def build_conditions(self, *, use_indexes: bool = True) -> str:
        """Return SQL for all but `include` and `query.match`. `use_indexes` lets it drive the query."""
        conditions = list(self._build_limits(use_indexes=use_indexes))
        if self.muted != "include":
            conditions.append("NOT muted" if self.muted == "hide" else "muted" if use_indexes else "+muted")
        if self.exclude:
            conditions.append(f"NOT {build_category_condition(self.exclude).per_row}")
        return " AND ".join(conditions) or "1"

    def _build_limits(self, *, use_indexes: bool) -> Iterator[str]:
        for value, condition in (
            (self.feed_id, "feed_id = :feed_id"),
            (self.since, "published >= :since"),
            (self.until, "published <= :until"),
            (self.first_id, "id >= :first_id"),
            (self.confidence, "confidence >= :confidence"),
        ):
            if value is not None:
                yield condition if use_indexes else f"+{condition}"
        if self.last_id is not None:
            yield "id <= :last_id" if use_indexes and self.first_id else "+id <= :last_id"
        for extra in filter(None, (*self.conditions, self.query.condition)):
            yield extra.indexed if use_indexes else extra.per_row


def _select_bound(select: Callable[[list[int]], int], *bounds: int | None) -> int | None:
    values = [bound for bound in bounds if bound is not None]
    return select(values) if values else None


def list_matching_ids(connection: Connection, story_filter: StoryFilter) -> list[int]:
    """Return the id of every story that passes `story_filter`, duplicates too, in ascending order.

    With `first_id` and `last_id`, the time depends on the size of that range and not of the archive.
    """
    source, conditions = "filings", story_filter.build_conditions(use_indexes=not story_filter.query.match)
    if story_filter.query.match:  # As a parameter, it lets many filters share one prepared statement.
        source = "search_index(:match) CROSS JOIN filings ON id = search_index.rowid"
        conditions += f" AND search_index.rowid {ID_RANGE}"
    query = f"SELECT id FROM {source} WHERE {story_filter.include_condition} AND {conditions}"
    return sorted(fetch_column(connection, query, story_filter.sql_parameters))


def find_category_id(label: str, tree: Tree | None, categories: CategoryTable) -> int:
    """Return the id of `label`, or an id that no story has. Raises `UsageError` if it is unknown."""
    if tree and (path := tree.find(label)):
        return categories.ids.get(path, UNUSED_CATEGORY_ID)
    if label_key(label) == UNPLACED:
        return UNPLACED_ID
    # People's labels may use a category of an earlier tree.
    for path, category_id in categories.ids.items():
        if label_key(path_text(path)) == label_key(label):
            return category_id
    return categories.ids.get(tree.resolve(label), UNUSED_CATEGORY_ID) if tree else UNUSED_CATEGORY_ID


def find_first_id_since(connection: Connection, seconds: int) -> int:
    """Return the lowest id of the stories that were stored at Unix time `seconds` or later."""
    query = "SELECT id FROM articles WHERE first_seen >= ? ORDER BY first_seen, id LIMIT 1"
    return fetch_integer(connection, query, [seconds]) or MAX_STORY_ID
