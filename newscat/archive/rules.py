"""Saved searches, and rules that mute, tag or categorize the stories that match a filter."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Unpack, cast, get_args

from newscat.archive.models import ModelService
from newscat.archive.search import SearchService
from newscat.exceptions import UsageError
from newscat.storage import assignments, rules, saved_searches
from newscat.storage.database import Database
from newscat.storage.filter_spec import FilterArguments, FilterSpec, build_filter_spec
from newscat.storage.records import Record, Story
from newscat.storage.rules import Action, Rule
from newscat.storage.saved_searches import Reference, SavedSearch
from newscat.storage.story_filter import StoryFilter
from newscat.storage.tags import ensure_tag, get_tag_model
from newscat.types import path_text


@dataclass(frozen=True, slots=True)
class RulePreview(Record):
    total: int
    """How many stored stories the rule would match. Each duplicate counts."""
    stories: tuple[Story, ...]
    """Those that were stored last, as they are now."""


@dataclass(frozen=True, slots=True)
class SavedSearchService:
    database: Database
    search: SearchService

    def list_searches(self) -> list[SavedSearch]:
        """Return every saved search, in order of name."""
        with self.database.read_transaction() as connection:
            return saved_searches.list_saved_searches(connection)

    def get_search(self, search: Reference) -> SavedSearch:
        """Return the saved search with this name or id, or raise `NotFoundError`."""
        with self.database.read_transaction() as connection:
            search_id = saved_searches.find_id(connection, "saved_searches", search)
            return saved_searches.list_saved_searches(connection, search_id)[0]

    def save_search(
        self, name: str, query: str | None = "", **filters: Unpack[FilterArguments]
    ) -> SavedSearch:
        """Save a filter, for use as `saved=name` wherever stories are filtered.

        Raises `UsageError` if `name` is invalid or taken, and whatever `search` would for the filter.
        """
        spec = self.build_stored_filter(query, filters)
        with self.database.write_transaction() as connection:
            return self.get_search(
                saved_searches.insert_named_filter(connection, "saved_searches", name, spec)
            )

    def remove_search(self, search: Reference) -> None:
        """Delete a saved search. Rules and alerts that were made from it keep their copy of its filter."""
        search_id = self.get_search(search).id
        with self.database.write_transaction() as connection:
            saved_searches.delete_row(connection, "saved_searches", search_id)

    def build_stored_filter(self, query: str | None, filters: FilterArguments) -> FilterSpec:
        """Validate a filter and return its stored form, in which `saved` becomes that search's keys."""
        spec = build_filter_spec(query, filters)
        spec.pop("last_id", None)  # It belongs to one page of results.
        if name := spec.pop("saved", None):
            spec = _merge_filters(dict(spec), self.get_search(name))
        return self.search.pin_filter(spec)


def _merge_filters(spec: dict[str, Any], search: SavedSearch) -> FilterSpec:
    for key in search.filter:
        # Feeds and folders are alternatives, so one cannot narrow the other.
        rivals = spec.keys() & ({"feed", "folder"} if key in ("feed", "folder") else {key})
        if rivals and key != "query" and not key.startswith("exclude"):
            raise UsageError(
                f"The saved search {search.name!r} has `{key}`, so `{min(rivals)}` cannot be added."
            )
    merged = search.filter | spec
    for key in search.filter.keys() & spec.keys():
        value = search.filter[key]
        merged[key] = f"({value}) AND ({spec[key]})" if key == "query" else [*value, *spec[key]]
    return cast(FilterSpec, merged)


@dataclass(frozen=True, slots=True)
class RuleService:
    database: Database
    models: ModelService
    search: SearchService
    saved_searches: SavedSearchService

    def list_rules(self) -> list[Rule]:
        """Return every rule with the number of stories that it matches, oldest first."""
        with self.database.read_transaction() as connection:
            return rules.list_rules(connection)

    def add_rule(
        self,
        name: str,
        query: str | None = "",
        *,
        action: Action,
        value: str | None = None,
        **filters: Unpack[FilterArguments],
    ) -> Rule:
        """Apply `action` to the stored and future stories that match the filter.

        Args:
            name: A name that no other rule has.
            query: With `filters`, the stories to act on, as for `search`. Times must be absolute.
            action: `mute`, `tag` or `category`.
            value: The tag's name, which is added if it is new, or the category's path.

        Raises:
            UsageError: An argument is invalid, or the filter is empty.
            NotFoundError: The filter names an unknown feed, folder, tag or saved search.
        """
        spec, value = self._build_filter(query, filters), self._resolve_value(action, value)
        with self.database.write_transaction() as connection:
            if action == "tag":
                value = get_tag_model(connection, ensure_tag(connection, value or "")).name
            rule_id = saved_searches.insert_named_filter(
                connection, "rules", name, spec, action=action, value=value
            )
            rules.check_tag_order(connection)
            assignments.apply_rule(connection, rule_id)
            return rules.list_rules(connection, rule_id)[0]

    def preview_rule(
        self,
        query: str | None = "",
        *,
        action: Action = "mute",
        value: str | None = None,
        limit: int = 20,
        **filters: Unpack[FilterArguments],
    ) -> RulePreview:
        """Return how many stored stories `add_rule` would act on, and the latest `limit`. Nothing changes."""
        if limit < 0:
            raise UsageError(f"`limit` must be 0 or more, not {limit}.")
        with self.database.read_transaction() as connection:
            spec = self._build_filter(query, filters)
            self._resolve_value(action, value)
            ids = assignments.list_rule_matches(connection, rules.StoredRule(0, "", spec, action, ""))
            return RulePreview(len(ids), tuple(self.search.get_stories(ids[::-1][:limit])))

    def remove_rule(self, rule: Reference) -> int:
        """Delete a rule and undo its action. Return how many stories it matched. Raises `NotFoundError`."""
        with self.database.read_transaction() as connection:
            rule_id = saved_searches.find_id(connection, "rules", rule)
        with self.database.write_transaction() as connection:
            return assignments.delete_rule(connection, saved_searches.find_id(connection, "rules", rule_id))

    def _build_filter(self, query: str | None, filters: FilterArguments) -> FilterSpec:
        spec = self.saved_searches.build_stored_filter(query, filters)
        spec.pop("muted", None)  # A rule sees every story.
        if self.search.resolve_filter(spec).flatten_conditions() == StoryFilter():
            raise UsageError("A rule needs a query or a filter. Without one it would act on every story.")
        for key in ("since", "until", "added_since"):
            try:
                datetime.fromisoformat(str(spec.get(key) or datetime.min).strip())
            except ValueError:
                raise UsageError(
                    f"A rule's `{key}` must be a date or a time such as 2026-01-31, not {spec.get(key)!r}: "
                    "rules do not run again as stories age."
                ) from None
        return spec

    def _resolve_value(self, action: Action, value: str | None) -> str | None:
        if action not in get_args(Action):
            raise UsageError(f"`action` must be one of {', '.join(get_args(Action))}, not {action!r:.60}.")
        if bool(value) == (action == "mute"):
            raise UsageError(f"The action {action!r} {'takes no' if value else 'needs a'} `value`.")
        return (
            path_text(self.models.get_tree().resolve(value))
            if value and action == "category"
            else value or None
        )
