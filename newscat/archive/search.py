"""Search and summaries of the stored stories."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import batched
from typing import Unpack, get_args

from newscat.archive.models import ModelService
from newscat.archive.subscriptions import SubscriptionService
from newscat.exceptions import NotFoundError, UsageError
from newscat.storage import change_log, search, timestamps
from newscat.storage.categories import UNPLACED_ID, CategoryTable
from newscat.storage.database import (
    Connection,
    Database,
    fetch_integer,
    get_setting,
)
from newscat.storage.filter_resolver import FilterResolver
from newscat.storage.filter_spec import FilterArguments as FilterArguments
from newscat.storage.filter_spec import (
    FilterSpec,
    build_filter_spec,
    list_values,
)
from newscat.storage.records import (
    Fold,
    Order,
    Results,
    Story,
)
from newscat.storage.stories import find_first_of_groups, read_stories
from newscat.storage.story_filter import StoryFilter, find_first_id_since
from newscat.storage.suggestions import list_corrected_queries
from newscat.taxonomy.tree import Tree
from newscat.types import path_text

_UNLIMITED = 2**53
_FEED_SECONDS = 48 * timestamps.HOUR
_MIN_FEED_STORIES, _MAX_BACKDATED_FEED_STORIES, _MAX_FEED_STORIES = 50, 5000, 50_000


class SearchService:
    def __init__(self, database: Database, models: ModelService, subscriptions: SubscriptionService) -> None:
        self.database, self.models, self.subscriptions = database, models, subscriptions
        self._cached_categories: CategoryTable | None = None
        self._cached_tree: tuple[int, Tree] | None = None

    def search_stories(
        self,
        query: str | None = "",
        *,
        order: Order | None = None,
        limit: int = 20,
        offset: int = 0,
        counts: bool = True,
        fold: Fold | None = None,
        seen: Collection[int] = (),
        **filters: Unpack[FilterArguments],
    ) -> Results:
        """Return one page of stories, by relevance if `query` has words and otherwise newest first.

        With `counts`, the result has the total and the counts per category. With `fold="event"`, each
        event counts and shows once. `seen` has the ids of the pages just before `offset`, which this page
        then omits even if their rank has changed. Raises `UsageError` for an
        invalid argument, and `NotFoundError` for an unknown feed or tag.
        """
        order, limit, offset = (
            _check_order(order),
            check_count(limit, "limit"),
            check_count(offset, "offset"),
        )
        with self.database.read_transaction() as connection:
            categories = self.get_categories(connection)
            spec = build_filter_spec(query, filters)
            story_filter = _apply_fold(self._create_resolver(connection).resolve_spec(spec), fold)
            last_id = self.get_last_story_id()
            if story_filter.last_id is None or story_filter.last_id >= last_id:
                story_filter = replace(story_filter, last_id=None)
            else:
                last_id = story_filter.last_id
            seen_ids = frozenset(seen if offset else ())
            ids, totals = search.search_stories(
                connection,
                story_filter,
                order,
                limit + len(seen_ids),
                max(offset - len(seen_ids), 0),
                counts=counts,
            )
            ids = [story_id for story_id in ids if story_id not in seen_ids][:limit]
            stories = read_stories(connection, categories, ids, story_filter.query.phrases)
            by_category = totals.by_category if totals else {}
            unplaced = by_category.pop(UNPLACED_ID, 0)
            largest_first = sorted(by_category, key=by_category.__getitem__, reverse=True)
            by_name = {
                categories.names[category_id]: by_category[category_id] for category_id in largest_first
            }
            suggestions = (
                () if ids or offset or (totals and totals.total) else self._suggest_queries(connection, spec)
            )
        return Results(
            tuple(stories),
            totals.total if totals else None,
            by_name,
            unplaced,
            offset,
            limit,
            last_id,
            suggestions,
        )

    def _suggest_queries(self, connection: Connection, spec: FilterSpec) -> tuple[str, ...]:
        """Return the spelling corrections of the query that find stories under the rest of `spec`."""
        queries = list_corrected_queries(connection, spec.get("query") or "")
        return tuple(
            query
            for query in queries
            if self.search_ids(**build_filter_spec(query, spec), order="added", limit=1)
        )

    def search_ids(
        self,
        query: str | None = "",
        *,
        order: Order | None = None,
        limit: int | None = None,
        offset: int = 0,
        fold: Fold | None = None,
        **filters: Unpack[FilterArguments],
    ) -> list[int]:
        """Return the id of every story that `search` would find, in its order."""
        order, offset = _check_order(order), check_count(offset, "offset")
        limit = _UNLIMITED if limit is None else check_count(limit, "limit")
        with self.database.read_transaction() as connection:
            story_filter = _apply_fold(self.resolve_filter(build_filter_spec(query, filters)), fold)
            return search.search_stories(connection, story_filter, order, limit, offset, counts=False)[0]

    def search_all(
        self,
        query: str | None = "",
        *,
        order: Order | None = None,
        limit: int | None = None,
        offset: int = 0,
        fold: Fold | None = None,
        with_text: bool = False,
        **filters: Unpack[FilterArguments],
    ) -> Iterator[list[Story]]:
        """Yield every story that `search` would find, in batches, with its whole text if `with_text`."""
        ids = self.search_ids(query, order=order, limit=limit, offset=offset, fold=fold, **filters)
        batches = batched(ids, 500 if with_text else 5000, strict=False)
        return (self.get_stories(batch, with_text=with_text) for batch in batches)

    def get_last_story_id(self) -> int:
        """The highest id of a stored story, or 0."""
        with self.database.read_transaction() as connection:
            return fetch_integer(connection, "SELECT id FROM filings ORDER BY id DESC LIMIT 1") or 0

    def list_recent_stories(
        self, query: str | None = "", **filters: Unpack[FilterArguments]
    ) -> tuple[Story, ...]:
        """Return an output feed's stories, latest first: all stored within 48 hours, and at least 50."""
        with self.database.read_transaction():
            return tuple(self.get_stories(self.list_recent_ids(query, **filters)))

    def list_recent_ids(self, query: str | None = "", **filters: Unpack[FilterArguments]) -> list[int]:
        with self.database.read_transaction() as connection:
            story_filter = self.resolve_filter(build_filter_spec(query, filters))

            def list_latest(limit: int, source_filter: StoryFilter, order: Order = "added") -> list[int]:
                return search.search_stories(connection, source_filter, order, limit, 0, counts=False)[0]

            start = timestamps.get_current_time() - _FEED_SECONDS
            recent_filter = replace(
                story_filter, first_id=max(find_first_id_since(connection, start), story_filter.first_id or 0)
            )
            ids = list_latest(_MAX_BACKDATED_FEED_STORIES, recent_filter)
            if len(ids) < _MIN_FEED_STORIES:
                ids += list_latest(_MIN_FEED_STORIES, story_filter)
            elif len(ids) == _MAX_BACKDATED_FEED_STORIES:
                # An imported back catalogue is not news, but all that was published in the time is.
                ids += list_latest(
                    _MAX_FEED_STORIES,
                    replace(recent_filter, since=max(start, recent_filter.since or start)),
                    "newest",
                )
            return sorted(find_first_of_groups(connection, ids), reverse=True)

    def compute_revision(self, ids: list[int]) -> str:
        """Return a string that changes whenever these stories' words, categories, tags or sources do."""
        with self.database.read_transaction() as connection:
            return change_log.compute_revision(connection, ids)

    def get_story(self, story_id: int) -> Story:
        """Return one story with its whole text, or raise `NotFoundError`."""
        with self.database.read_transaction() as connection:
            for story in read_stories(
                connection, self.get_categories(connection), [story_id], with_text=True
            ):
                return story
        raise NotFoundError(f"There is no story {story_id}.")

    def get_stories(
        self, ids: Sequence[int], query: str | None = "", *, with_text: bool = False
    ) -> list[Story]:
        """Return the stories of `ids` that exist, in their order, with the words of `query` highlighted."""
        with self.database.read_transaction() as connection:
            phrases = self.resolve_filter({"query": query}, strict=False).query.phrases if query else ()
            return read_stories(
                connection, self.get_categories(connection), ids, phrases, with_text=with_text
            )

    def resolve_filter(self, spec: FilterSpec, *, strict: bool = True) -> StoryFilter:
        """Return the filter that `spec` describes, as of now.

        Raises `UsageError` for an invalid value. With `strict`, an unknown name raises `NotFoundError` or
        `UsageError`; without, it matches no story, which suits a stored filter.
        """
        with self.database.read_transaction() as connection:
            return self._create_resolver(connection, strict=strict).resolve_spec(spec)

    def resolve_flat_filter(self, query: str | None, filters: FilterArguments) -> StoryFilter:
        """Return the filter for a consumer that neither ranks nor counts matches."""
        return self.resolve_filter(build_filter_spec(query, filters)).flatten_conditions()

    def _create_resolver(self, connection: Connection, *, strict: bool = True) -> FilterResolver:
        categories, get_tree = self.get_categories(connection), lambda: self._get_tree(connection)
        return FilterResolver(connection, categories, get_tree, self._find_feed_id, strict)

    def pin_filter(self, spec: FilterSpec) -> FilterSpec:
        """Validate `spec` and return it for storing as JSON: with feed ids and whole category paths."""
        spec = build_filter_spec(filters=spec)
        self.resolve_filter(spec)
        for key in ("feed", "exclude_feed"):
            if key in spec:
                spec[key] = [str(self._find_feed_id(name)) for name in list_values(spec[key])]
        for labels_key in ("category", "exclude"):
            if labels_key in spec:
                tree, labels = self.models.get_tree(), list_values(spec[labels_key])
                spec[labels_key] = [path_text(tree.find(label) or (label,)) for label in labels]
        return spec

    def _find_feed_id(self, reference: str) -> int:
        return self.subscriptions.get_feed(reference).id

    def get_categories(self, connection: Connection) -> CategoryTable:
        if self.database.is_writing:  # The transaction may still roll back.
            return CategoryTable(connection)
        if self._cached_categories is None or not self._cached_categories.is_current(connection):
            self._cached_categories = CategoryTable(connection)
        return self._cached_categories

    def _get_tree(self, connection: Connection) -> Tree:
        """Return the active tree with one short statement: a committed model's tree never changes."""
        model_id = get_setting(connection, "active_model")
        if model_id is None or self.database.is_writing:
            return self.models.get_tree()
        if self._cached_tree is None or self._cached_tree[0] != model_id:
            self._cached_tree = model_id, self.models.get_tree()
        return self._cached_tree[1]


def _apply_fold(story_filter: StoryFilter, fold: Fold | None) -> StoryFilter:
    if fold and fold not in get_args(Fold):
        raise UsageError(f"`fold` must be one of {', '.join(get_args(Fold))}, not {fold!r:.60}.")
    return replace(story_filter, folds_events=True) if fold == "event" else story_filter


def _check_order(order: Order | None) -> Order:
    if order and order not in get_args(Order):
        raise UsageError(f"order must be one of {', '.join(get_args(Order))}, not {order[:60]!r}.")
    return order or "relevance"


def check_count(value: int, name: str) -> int:
    if value < 0:
        raise UsageError(f"{name} must be 0 or more, not {value}.")
    return min(value, _UNLIMITED)
