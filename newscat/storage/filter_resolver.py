"""Resolution of a filter's names, times and query to a `StoryFilter`."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import get_args

from newscat.exceptions import NotFoundError, UsageError
from newscat.storage import conditions, timestamps
from newscat.storage.categories import CategoryTable
from newscat.storage.conditions import Condition
from newscat.storage.database import Connection
from newscat.storage.filter_spec import FilterSpec, MutedMode, build_filter_spec, list_values
from newscat.storage.folders import find_folder_feeds, list_folders, match_folder_feeds
from newscat.storage.keys import SEARCH_TOKENIZER
from newscat.storage.query import QueryTranslator
from newscat.storage.records import CONFIDENCE_SCALE
from newscat.storage.saved_searches import read_saved_filter
from newscat.storage.story_filter import (
    MAX_STORY_ID,
    UNUSED_CATEGORY_ID,
    StoryFilter,
    find_category_id,
    find_first_id_since,
)
from newscat.storage.tags import find_tag_id
from newscat.storage.timestamps import TimeSpec
from newscat.storage.word_forms import WordForms
from newscat.taxonomy.tree import Tree
from newscat.text.language import normalize_language

MAX_CATEGORY_FILTERS = 200
_LANGUAGE_TAG = re.compile(r"[A-Za-z]{2,3}(?:[-_][A-Za-z0-9]+)*")


@dataclass(slots=True)
class FilterResolver:
    """Resolves filters inside one transaction.

    The defaults suit a stored filter, as `SearchService.pin_filter` returns it.
    """

    connection: Connection
    categories: CategoryTable
    get_tree: Callable[[], Tree | None] = lambda: None
    """Without a tree, a category must be a whole path."""
    find_feed_id: Callable[[str], int] = int
    is_strict: bool = False
    """An unknown feed, folder, tag or category raises an error. Otherwise it matches no story."""
    _word_forms: WordForms = field(init=False)

    def __post_init__(self) -> None:
        self._word_forms = WordForms(self.connection)

    def resolve_spec(self, spec: FilterSpec) -> StoryFilter:
        """Raises `UsageError` for an invalid value, and `NotFoundError` for an unknown name."""
        spec = build_filter_spec(filters=spec)
        confidence = spec.get("min_confidence")
        if confidence is not None and not 0 <= confidence <= 1:
            raise UsageError(f"min_confidence must be between 0 and 1, not {confidence}.")
        if (muted := spec.get("muted") or "hide") not in get_args(MutedMode):
            raise UsageError(f"`muted` must be one of {', '.join(get_args(MutedMode))}, not {muted!r:.60}.")
        feed_ids = self._find_feed_ids(spec.get("feed"), spec.get("folder"))
        has_single_feed = feed_ids is not None and len(feed_ids) == 1
        added = parse_time(spec.get("added_since"), "added_since")
        story_filter = StoryFilter(
            QueryTranslator(self._word_forms.find_forms, self._resolve_field).translate_query(
                spec.get("query") or ""
            ),
            self._find_category_ids(spec.get("category")),
            self._find_category_ids(spec.get("exclude")),
            feed_id=min(feed_ids) if feed_ids and has_single_feed else None,
            since=parse_time(spec.get("since"), "since"),
            until=parse_time(spec.get("until"), "until"),
            first_id=None if added is None else find_first_id_since(self.connection, added),
            confidence=math.ceil(round(confidence * CONFIDENCE_SCALE, 6)) if confidence else None,
            conditions=tuple(self._build_conditions(spec, None if has_single_feed else feed_ids)),
            last_id=None if (last_id := spec.get("last_id")) is None else _clamp_id(last_id),
            muted=muted,
        )
        if name := spec.get("saved"):
            return story_filter.intersect(self._resolve_saved_search(name))
        return story_filter

    def _resolve_saved_search(self, name: str) -> StoryFilter:
        """A stored filter has no key `saved`, and its names may have vanished since it was stored."""
        resolver = replace(self, find_feed_id=int, is_strict=False)
        return resolver.resolve_spec(read_saved_filter(self.connection, name))

    def _resolve_field(self, name: str, value: str) -> Condition | None:
        """A query may be half-typed, so part of a name is enough, and an unknown one matches no story."""
        if name == "feed":
            return conditions.build_feed_condition(_match_feeds(self.connection, value))
        if name == "folder":
            return conditions.build_feed_condition(
                match_folder_feeds(list_folders(self.connection), value, is_partial=True)
            )
        if name == "lang":
            codes = [normalize_language(value)] if _LANGUAGE_TAG.fullmatch(value) else [""]
            return conditions.build_language_condition(codes)
        try:
            return conditions.build_tag_condition([find_tag_id(self.connection, value)])
        except NotFoundError:
            return None

    def _build_conditions(self, spec: FilterSpec, feed_ids: set[int] | None) -> Iterable[Condition]:
        if feed_ids is not None:
            yield conditions.build_feed_condition(feed_ids)
        if excluded_ids := self._find_feed_ids(spec.get("exclude_feed"), spec.get("exclude_folder")):
            yield conditions.build_feed_condition(excluded_ids).negate()
        if event_id := spec.get("event"):
            yield conditions.build_event_condition(_clamp_id(event_id))
        if "tag" in spec:
            yield conditions.build_tag_condition(self._find_tag_ids(spec["tag"]))
        if "exclude_tag" in spec:
            yield conditions.build_tag_condition(self._find_tag_ids(spec["exclude_tag"])).negate()
        if "language" in spec:
            yield conditions.build_language_condition(map(parse_language, list_values(spec["language"])))

    def _find_ids(self, names: object, find: Callable[[str], Iterable[int]]) -> set[int]:
        ids: set[int] = set()
        for name in list_values(names):
            try:
                ids.update(find(name))
            except NotFoundError, UsageError:
                if self.is_strict:
                    raise
        return ids

    def _find_feed_ids(self, feeds: object, folders: object) -> set[int] | None:
        if not feeds and not folders:
            return None
        ids = self._find_ids(feeds, lambda name: [self.find_feed_id(name)])
        return ids | self._find_ids(folders, lambda name: find_folder_feeds(self.connection, name))

    def _find_tag_ids(self, names: object) -> set[int]:
        return self._find_ids(names, lambda name: [find_tag_id(self.connection, name)])

    def _find_category_ids(self, labels: object) -> frozenset[int]:
        if not labels:
            return frozenset()
        if len(list_values(labels)) > MAX_CATEGORY_FILTERS:
            raise UsageError(f"A filter may name {MAX_CATEGORY_FILTERS} categories at most.")
        tree = self.get_tree()
        ids = self._find_ids(labels, lambda label: [find_category_id(label, tree, self.categories)])
        return frozenset(ids or [UNUSED_CATEGORY_ID])


def _match_feeds(connection: Connection, text: str) -> list[int]:
    """Return the feeds whose id, title or URL is `text` or, failing that, has words that start with it."""
    key, partial_ids, exact_ids = _build_name_key(text), [], []
    for feed_id, title, url in connection.execute("SELECT id, title, url FROM feeds"):
        title_key = _build_name_key(title)
        if text in (str(feed_id), url) or key == title_key:
            exact_ids.append(feed_id)
        elif key in title_key or (url.startswith("http") and key in _build_name_key(url)):
            partial_ids.append(feed_id)
    return exact_ids or ([] if text.isdigit() else partial_ids)


@lru_cache(10_000)
def _build_name_key(name: str) -> str:
    return "".join(f" {token}" for token in SEARCH_TOKENIZER.tokenize_text(name))


def _clamp_id(value: int) -> int:
    return min(max(int(value), 0), MAX_STORY_ID)


def parse_language(text: str) -> str:
    """Return the ISO 639 code of a language tag such as `de` or `pt-BR`, or raise `UsageError`."""
    if _LANGUAGE_TAG.fullmatch(text.strip()):
        return normalize_language(text)
    raise UsageError(f"`language` must be an ISO 639 code such as en or de, not {text[:60]!r}.")


def parse_time(moment: TimeSpec | None, name: str) -> int | None:
    """Return the parameter `name` as Unix time, or None if it is empty. `until` includes its whole day."""
    if moment is None or moment == "":
        return None
    return timestamps.to_unix_time(moment, name, end_of_day=name == "until")
