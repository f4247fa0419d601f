"""The public description of a story filter: the keyword arguments, flags and HTTP parameters as one dict."""

import os
from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from typing import Literal, TypedDict, cast

from newscat.exceptions import UsageError
from newscat.storage.timestamps import TimeSpec

MAX_FILTER_VALUES = 1000
MutedMode = Literal["hide", "include", "only"]
type Names = str | Iterable[str] | None
type FeedReferences = int | str | Iterable[int | str] | None


class NonFeedFilterArguments(TypedDict, total=False):
    category: Names
    """Any of these: `top`, `top/sub` or `unplaced`."""
    exclude: Names
    """None of these categories."""
    exclude_feed: FeedReferences
    folder: Names
    """The feeds in any of these folders or their subfolders, in addition to those of `feed`."""
    exclude_folder: Names
    tag: Names
    exclude_tag: Names
    language: Names
    """ISO 639 codes."""
    since: TimeSpec | None
    until: TimeSpec | None
    added_since: TimeSpec | None
    """By the time of storing, where `since` goes by the time of publishing."""
    min_confidence: float | None
    event: int | None
    """An event's id."""
    muted: MutedMode | None
    """What to do with the stories that rules have muted. The default is `hide`."""
    last_id: int | None
    """Only stories up to this id, such as an earlier page's `Results.last_id`."""
    saved: str | None
    """The name of a saved search, which a story must also match."""


class FilterArguments(NonFeedFilterArguments, total=False):
    """The one story filter, as keyword arguments beside `query`. Several values mean any of them."""

    feed: FeedReferences
    """Ids, addresses or titles."""


class FilterSpec(FilterArguments, total=False):
    """A whole filter, to be passed on as `**spec`. `build_filter_spec` makes it JSON-serializable."""

    query: str | None


_LIST_KEYS = (
    *("category", "exclude", "feed", "exclude_feed", "folder", "exclude_folder"),
    *("tag", "exclude_tag", "language"),
)


def build_filter_spec(query: str | None = "", filters: Mapping[str, object] | None = None) -> FilterSpec:
    """Return the canonical form of a filter, which survives a JSON round trip.

    Empty values are omitted, keys that take several values have lists, and times are strings. A relative
    time stays relative. `filters` may have the key `query`, which a non-empty `query` replaces.

    Raises:
        TypeError: A key is no filter.
        UsageError: A key has more than `MAX_FILTER_VALUES` values.
    """
    spec: dict[str, object] = {}
    for key, value in (filters or {}).items():
        if key not in FilterSpec.__optional_keys__:
            raise TypeError(f"There is no filter {key!r}.")
        if key in _LIST_KEYS:
            value = list_values(value)
            if len(value) > MAX_FILTER_VALUES:
                raise UsageError(f"`{key}` has {len(value):,} values. The limit is {MAX_FILTER_VALUES:,}.")
        elif isinstance(value, date):
            value = value.isoformat()
        elif isinstance(value, timedelta):
            value = f"{value.total_seconds() / 60:f}m"
        if (value and (key, value) != ("muted", "hide")) or (key, value) == ("last_id", 0):
            spec[key] = value
    if query:
        spec["query"] = query
    return cast(FilterSpec, spec)


def list_values(value: object) -> list[str]:
    """Return one value or an iterable of them as distinct, non-blank strings."""
    if value is None:
        return []
    is_iterable = isinstance(value, Iterable) and not isinstance(value, str | os.PathLike)
    items = cast(Iterable[object], value) if is_iterable else [value]
    return list(dict.fromkeys(text for text in map(str, items) if text.strip()))
