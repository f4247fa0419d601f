"""Rules: the stories that each one matches, and the tags and muting that follow.

Rules run in three stages: categories, tags, muting. Each stage sees the effects of the earlier ones and
not its own, so the result does not depend on the order in which stories and rules were added.
`assignments` runs the stages, since it has the categories that the first one starts from.
"""

import heapq
import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from newscat.exceptions import UsageError
from newscat.storage import timestamps
from newscat.storage.categories import Assignment, CategoryTable
from newscat.storage.change_log import record_changes
from newscat.storage.counters import update_counters
from newscat.storage.database import IN_JSON_ARRAY, Connection, fetch_column, to_json_array
from newscat.storage.filter_resolver import FilterResolver
from newscat.storage.filter_spec import FilterSpec, list_values
from newscat.storage.models import get_active_model, get_model_tree
from newscat.storage.query_syntax import Node, Operation, parse_query
from newscat.storage.records import Record
from newscat.storage.story_filter import StoryFilter, list_matching_ids
from newscat.storage.tags import ensure_tag, save_matches
from newscat.types import CategoryPath

Action = Literal["mute", "tag", "category"]
_ASSIGNMENT_KEYS = frozenset({"category", "exclude", "min_confidence"})
_MAX_RANGES, _MIN_RANGE_GAP = 4, 1000
"""Stories are matched by ranges of ids, and each range costs one query for each rule."""


@dataclass(frozen=True, slots=True)
class Rule(Record):
    id: int
    name: str
    filter: dict[str, Any]
    """The keyword arguments of `Archive.search`."""
    action: Action
    value: str | None
    """The tag's name or the category's path."""
    stories: int
    """How many stored stories it matches."""
    created: str


class StoredRule(NamedTuple):
    id: int
    name: str
    spec: FilterSpec
    action: Action
    value: str

    @property
    def depends_on_assignments(self) -> bool:
        """Whether a change of a story's category or tags can change the match."""
        return not _ASSIGNMENT_KEYS.isdisjoint(self.spec) or bool(self.filtered_tags)

    @property
    def filtered_tags(self) -> set[str]:
        """The casefolded names of the tags in its filter."""
        names = (*list_values(self.spec.get("tag")), *list_values(self.spec.get("exclude_tag")))
        query = self.spec.get("query") or ""
        query_names = _list_tag_terms(parse_query(query)) if ":" in query else []
        return {name.casefold() for name in (*names, *query_names)}


def _list_tag_terms(node: Node | None) -> list[str]:
    if isinstance(node, Operation):
        return [name for operand in node.operands for name in _list_tag_terms(operand)]
    return [node.text] if node and node.field == "tag" else []


type RuleSelector = Callable[[StoredRule], bool]


def list_rules(connection: Connection, rule_id: int | None = None) -> list[Rule]:
    """Return all rules, oldest first, or only `rule_id`."""
    rows = connection.execute(
        """SELECT id, name, filter, action, value, (SELECT count(*) FROM rule_matches WHERE rule_id = id),
           created FROM rules WHERE id = coalesce(?, id) ORDER BY id""",
        [rule_id],
    )
    return [
        Rule(row_id, name, json.loads(spec), action, value, count, timestamps.format_iso(created))
        for row_id, name, spec, action, value, count, created in rows
    ]


def has_rules(connection: Connection) -> bool:
    return connection.execute("SELECT 1 FROM rules LIMIT 1").fetchone() is not None


def read_rules(connection: Connection) -> list[StoredRule]:
    rows = connection.execute("SELECT id, name, filter, action, coalesce(value, '') FROM rules ORDER BY id")
    return [StoredRule(row_id, name, json.loads(spec), *action) for row_id, name, spec, *action in rows]


def check_tag_order(connection: Connection) -> None:
    """Raise `UsageError` if a rule other than a muting one filters by a tag that a rule gives."""
    rules = read_rules(connection)
    tagging_rules = {rule.value.casefold(): rule for rule in rules if rule.action == "tag"}
    for rule in rules:
        if rule.action != "mute" and (names := rule.filtered_tags & tagging_rules.keys()):
            source = tagging_rules[min(names)]
            raise UsageError(
                f"The rule {rule.name!r} filters by the tag {source.value!r}, which the rule {source.name!r} "
                "gives. Only a rule that mutes can filter by such a tag, so give the tag another name."
            )


def check_tag_unused(connection: Connection, name: str) -> None:
    """Raise `UsageError` if a rule gives the tag `name` or filters by it."""
    for rule in read_rules(connection):
        if name.casefold() in rule.filtered_tags | {rule.value.casefold() if rule.action == "tag" else None}:
            raise UsageError(f"The rule {rule.name!r} uses the tag {name!r}. Remove that rule first.")


def list_matched_stories(connection: Connection, rule_id: int) -> list[int]:
    return fetch_column(connection, "SELECT story_id FROM rule_matches WHERE rule_id = ?", [rule_id])


def list_candidates(connection: Connection, rule: StoredRule) -> tuple[list[int], StoryFilter]:
    """Return the ids of all stored stories that `rule` may match, and its filter."""
    story_filter = FilterResolver(connection, CategoryTable(connection)).resolve_spec(rule.spec)
    return list_matching_ids(connection, _get_sql_filter(story_filter, rule)), story_filter


def _get_sql_filter(story_filter: StoryFilter, rule: StoredRule) -> StoryFilter:
    """`filings` already has the effects of category rules, so their own categories are tested apart."""
    if rule.action == "category":
        return replace(
            story_filter, include=frozenset(), exclude=frozenset(), confidence=None, muted="include"
        )
    return replace(story_filter, muted="include")


def accepts_assignment(story_filter: StoryFilter, assignment: Assignment) -> bool:
    """Return whether `assignment` passes the filter's categories and minimum confidence."""
    category_list, _, confidence, _ = assignment
    return story_filter.accepts_list(category_list) and confidence >= (story_filter.confidence or 0)


def match_rules(
    connection: Connection,
    rules: list[StoredRule],
    story_ids: Collection[int],
    base_assignments: Mapping[int, Assignment] | None = None,
) -> None:
    """Match the rules of one stage with the stored `story_ids`, and update tags and muting.

    Category rules need `base_assignments`: each story's assignment without them.
    """
    if not (rules and story_ids):
        return
    resolver, ranges = FilterResolver(connection, CategoryTable(connection)), _split_into_ranges(story_ids)
    matches: set[tuple[int, int]] = set()
    for rule in rules:
        story_filter = resolver.resolve_spec(rule.spec)
        sql_filter = _get_sql_filter(story_filter, rule)
        ids = [
            story_id
            for first_id, last_id in ranges
            for story_id in list_matches_in_range(connection, sql_filter, first_id, last_id)
            if story_id in story_ids
        ]
        if base_assignments and rule.depends_on_assignments:
            ids = [
                story_id for story_id in ids if accepts_assignment(story_filter, base_assignments[story_id])
            ]
        matches.update((story_id, rule.id) for story_id in ids)
    _save_matches(connection, rules, story_ids, matches)


def clear_matches(connection: Connection, rule: StoredRule, story_ids: Collection[int]) -> None:
    """Delete the matches of `rule` with `story_ids`, and update tags and muting."""
    _save_matches(connection, [rule], story_ids, set())


def list_matches_in_range(
    connection: Connection, story_filter: StoryFilter, first_id: int, last_id: int
) -> list[int]:
    """Return the ids from `first_id` to `last_id` that pass `story_filter`, in ascending order."""
    return list_matching_ids(
        connection, replace(story_filter, first_id=max(first_id, story_filter.first_id or 0), last_id=last_id)
    )


def _split_into_ranges(story_ids: Iterable[int]) -> list[tuple[int, int]]:
    """Return inclusive ranges that cover `story_ids` and omit the widest gaps between them."""
    ids = sorted(story_ids)
    gaps = [(low, high) for low, high in pairwise(ids) if high - low > _MIN_RANGE_GAP]
    widest = sorted(heapq.nlargest(_MAX_RANGES - 1, gaps, key=lambda gap: gap[1] - gap[0]))
    bounds = [ids[0], *(bound for gap in widest for bound in gap), ids[-1]]
    return list(zip(bounds[::2], bounds[1::2], strict=True))


def _save_matches(
    connection: Connection, rules: list[StoredRule], story_ids: Collection[int], matches: set[tuple[int, int]]
) -> None:
    """`matches` has (story id, rule id) for all the matches of `rules` with `story_ids`."""
    rules_by_id = {rule.id: rule for rule in rules}
    stored = set(
        connection.execute(
            f"""SELECT story_id, rule_id FROM rule_matches
                WHERE story_id {IN_JSON_ARRAY} AND +rule_id {IN_JSON_ARRAY}""",
            [to_json_array(story_ids), to_json_array(rules_by_id)],
        )
    )
    connection.executemany("DELETE FROM rule_matches WHERE (story_id, rule_id) = (?, ?)", stored - matches)
    connection.executemany("INSERT INTO rule_matches VALUES (?, ?)", sorted(matches - stored))
    changed_ids: dict[tuple[Action, str], set[int]] = defaultdict(set)
    for story_id, rule_id in stored ^ matches:
        changed_ids[rules_by_id[rule_id].action, rules_by_id[rule_id].value].add(story_id)
    for (action, value), ids in changed_ids.items():
        if action == "mute":
            _update_muting(connection, ids)
        elif action == "tag":
            matched_ids = _select_matched(connection, ids, action, value)
            save_matches(connection, ensure_tag(connection, value), "rule", ids, matched_ids)


def _select_matched(
    connection: Connection, story_ids: Iterable[int], action: Action, value: str | None
) -> list[int]:
    """Return those of `story_ids` that some rule with `action` and `value` matches."""
    return fetch_column(
        connection,
        """SELECT story.value FROM json_each(?) AS story WHERE EXISTS (
               SELECT 1 FROM rule_matches CROSS JOIN rules ON rules.id = rule_id
               WHERE story_id = story.value AND action = ? AND rules.value IS ?)""",
        [to_json_array(story_ids), action, value],
    )


def _update_muting(connection: Connection, story_ids: set[int]) -> None:
    query = f"SELECT id FROM filings WHERE id {IN_JSON_ARRAY} AND +muted"
    muted_ids = fetch_column(connection, query, [to_json_array(story_ids)])
    changed_ids = sorted(set(muted_ids) ^ set(_select_matched(connection, story_ids, "mute", None)))
    with update_counters(connection, changed_ids):
        connection.execute(
            f"UPDATE filings SET muted = NOT muted WHERE id {IN_JSON_ARRAY}", [to_json_array(changed_ids)]
        )
    record_changes(connection, changed_ids)


def read_rule_categories(
    connection: Connection, story_ids: Iterable[int]
) -> dict[int, tuple[CategoryPath, str]]:
    """Return by story id the path and name of the latest matching category rule that the tree allows."""
    if not (model := get_active_model(connection)):
        return {}
    tree = get_model_tree(connection, model.id)
    rows = connection.execute("SELECT id, name, value FROM rules WHERE action = 'category'")
    rules = {rule_id: (path, name) for rule_id, name, value in rows if (path := tree.find(value))}
    matches = connection.execute(
        f"""SELECT story_id, max(rule_id) FROM rule_matches
            WHERE story_id {IN_JSON_ARRAY} AND +rule_id {IN_JSON_ARRAY} GROUP BY story_id""",
        [to_json_array(story_ids), to_json_array(rules)],
    )
    return {story_id: rules[rule_id] for story_id, rule_id in matches}
