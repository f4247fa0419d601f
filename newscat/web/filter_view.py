"""A story filter as a page shows it: links that change it, a label for each value, and stable paging."""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import Response

from newscat.archive import Archive
from newscat.exceptions import NotFoundError, UsageError
from newscat.storage.records import UNPLACED, Results
from newscat.taxonomy.tree import Tree
from newscat.types import CategoryPath, path_text
from newscat.utils.url_secrets import redact_source
from newscat.web.filters import FilterParameters, SearchParameters
from newscat.web.forms import PageParameters
from newscat.web.rendering import build_url, render_page

_PAGING_KEYS = ("offset", "last_id", "seen")
_MAX_PAGED_SEARCHES = 256
_LABEL_FORMATS = {
    "q": "{}",
    "saved": "saved as {}",
    "category": "{}",
    "exclude": "not {}",
    "feed": "from {}",
    "exclude_feed": "not from {}",
    "folder": "in {}",
    "exclude_folder": "not in {}",
    "tag": "#{}",
    "exclude_tag": "not #{}",
    "language": "language {}",
    "since": "since {}",
    "added_since": "stored since {}",
    "until": "until {}",
    "min_confidence": "{:.0%} sure",
    "event": "event {}",
    "muted": "{} muted",
}


class PageFilter(FilterParameters, PageParameters):
    pass


class FilterLabel(NamedTuple):
    key: str
    value: object
    text: str


def iterate_labels(filters: FilterParameters, get_feed_name: Callable[[str], str]) -> Iterator[FilterLabel]:
    """Yield a label for each value of `filters`. `get_feed_name` takes an id, address or title."""
    values = filters.get_filters()
    for key, label_format in _LABEL_FORMATS.items():
        value = values.get(key, [])
        for item in value if isinstance(value, list) else [value]:
            name = get_feed_name(str(item)) if key.endswith("feed") else item
            yield FilterLabel(key, item, label_format.format(name))


class FilterView:
    """The `parameters` of the page at `path`. No attribute raises an error for an invalid filter."""

    def __init__(self, request: Request, archive: Archive, parameters: FilterParameters, path: str) -> None:
        self.parameters, self.path = parameters, path
        self._request, self._archive = request, archive
        self.error_message = ""
        self.values: dict[str, object] = {
            key: value for key, value in parameters.get_explicit_values().items() if key not in _PAGING_KEYS
        }
        """The explicit parameters, apart from the position in the list."""
        self.filters = parameters.get_filters()
        """Those of `values` that select stories."""

    @contextmanager
    def capture_errors(self) -> Iterator[None]:
        """Store the error of an invalid filter, so that the page shows it beside the form as it was typed."""
        try:
            yield
        except (NotFoundError, UsageError) as error:
            self.error_message = str(error)

    def render_page(self, template: str, /, **context: object) -> Response:
        status = 422 if self.error_message else 200
        return render_page(self._request, template, status=status, tree=self.tree, view=self, **context)

    def build_url(self, **changes: object) -> str:
        """Return the URL of this page with `changes` to its parameters. None removes one."""
        return build_url(self._request, self.path, **self.values | changes)

    def build_filter_url(self, path: str, /, **changes: object) -> str:
        """Return the URL of another page, with the same filter apart from `changes`."""
        return build_url(self._request, path, **self.filters | changes)

    def build_removal_url(self, label: FilterLabel) -> str:
        values = self.values[label.key]
        remaining = [item for item in values if item != label.value] if isinstance(values, list) else None
        return self.build_url(**{label.key: remaining})

    def build_exclusion_url(self, category: str) -> str:
        """Return the URL that hides `category`, and so no longer selects it or its subcategories."""
        selected = [path for path in self.categories if not _is_within(path, category)]
        return self.build_url(exclude=[*self.parameters.exclude, category], category=selected)

    def narrow_query(self, term: str) -> str:
        """Return the query that matches both the present one and `term`."""
        return f"({self.parameters.q}) {term}" if self.parameters.q else term

    def has_selection_in(self, category: str) -> bool:
        return any(_is_within(path, category) for path in self.categories)

    def list_fields(self, *omitted_keys: str) -> list[tuple[str, str]]:
        """Return the names and values of the hidden inputs with which a form keeps the other parameters."""
        return _flatten_values({key: value for key, value in self.values.items() if key not in omitted_keys})

    def list_filter_fields(self) -> list[tuple[str, str]]:
        return _flatten_values(self.filters)

    @cached_property
    def tree(self) -> Tree:
        return self._archive.tree

    @cached_property
    def tags(self) -> list[str]:
        return self._archive.tag_names()

    @cached_property
    def labels(self) -> list[FilterLabel]:
        return list(iterate_labels(self.parameters, self._get_feed_name))

    @cached_property
    def categories(self) -> list[str]:
        """The selected categories as whole paths, where they are valid."""
        return [path_text(resolve_category(self.tree, name)) for name in self.parameters.category]

    def _get_feed_name(self, reference: str) -> str:
        with suppress(NotFoundError, UsageError):
            feed = self._archive.feed(reference)
            return feed.title or feed.url
        return redact_source(reference)


def resolve_category(tree: Tree, name: str) -> CategoryPath:
    """Return the whole path of the category `name`, or else `name` itself."""
    try:
        return (UNPLACED,) if name.casefold() == UNPLACED else tree.resolve(name)
    except UsageError:
        return (name,)


def _is_within(path: str, category: str) -> bool:
    return f"{path}/".startswith(f"{category}/")


def _flatten_values(values: Mapping[str, object]) -> list[tuple[str, str]]:
    return [
        (key, redact_source(str(item)) if key.endswith("feed") else str(item))
        for key, value in values.items()
        for item in (value if isinstance(value, list) else [value])
    ]


class PagingHistory:
    """The ids that the pages of recent ranked searches have shown.

    `last_id` keeps new stories out of later pages, but they still change term statistics, and so the order.
    """

    def __init__(self) -> None:
        self._shown_ids: OrderedDict[tuple[str, int | None], list[int]] = OrderedDict()

    def search_page(self, archive: Archive, parameters: SearchParameters) -> Results:
        """Return the page of `parameters`, without the stories that its preceding pages showed."""
        arguments, offset = parameters.get_search_arguments(), parameters.offset
        if not parameters.q or parameters.order not in (None, "relevance"):
            return archive.search(**arguments)
        search_key = parameters.model_dump_json(exclude=set(_PAGING_KEYS))
        shown_ids = self._shown_ids.pop((search_key, parameters.last_id), [])
        if is_contiguous := offset <= len(shown_ids):
            arguments["seen"] = shown_ids[:offset]
        results = archive.search(**arguments)
        if is_contiguous:
            shown_ids[offset : offset + len(results)] = [story.id for story in results]
        # Another reader's first page must not erase the history of one who is further on.
        self._shown_ids.setdefault((search_key, results.last_id), shown_ids)
        if len(self._shown_ids) > _MAX_PAGED_SEARCHES:
            self._shown_ids.popitem(last=False)
        return results
