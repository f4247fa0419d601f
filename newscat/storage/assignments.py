"""Verdicts, labels, and the category assignments that result from them.

The precedence is: a person's label, the latest label of a duplicate, a rule, the verdict, the feed's label.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import batched
from typing import Literal, NamedTuple

from newscat.exceptions import NotFoundError
from newscat.storage import rules, timestamps
from newscat.storage.bulk import build_upsert, fetch_columns, insert_rows, update_rows
from newscat.storage.categories import Assignment, CategoryTable, parse_category_ids
from newscat.storage.change_log import record_changes
from newscat.storage.connections import SCORED_TEXT
from newscat.storage.counters import update_counters
from newscat.storage.database import IN_JSON_ARRAY, Connection, fetch_column, fetch_integer, to_json_array
from newscat.storage.models import get_active_model, get_model_tree
from newscat.storage.records import CONFIDENCE_SCALE
from newscat.storage.rules import Action, RuleSelector, StoredRule
from newscat.storage.saved_searches import delete_row
from newscat.types import BASES, CategoryPath, Verdict, path_text

_BATCH_SIZE = 20_000
_ASSIGNMENT_COLUMNS = ("shelves", "category_id", "confidence", "basis")


class Override(NamedTuple):
    kind: Literal["label", "duplicate", "rule", "feed"]
    story_id: int | None = None
    """For `label` and `duplicate`, the story that a person labelled."""
    rule_name: str | None = None


class _Label(NamedTuple):
    story_id: int
    path: CategoryPath


class CategoryAssigner:
    """Applies the precedence: a person's label, then the verdict, then the feed's label."""

    def __init__(self, connection: Connection, feed_ids: Iterable[int | None]) -> None:
        self.categories = CategoryTable(connection)
        self._cache: dict[object, tuple[str, int | None, int]] = {}
        self._feed_labels: dict[int | None, CategoryPath | None] = {}
        feed_labels = connection.execute(
            f"SELECT id, label FROM feeds WHERE label != '' AND id {IN_JSON_ARRAY}",
            [to_json_array(set(feed_ids))],
        ).fetchall()
        if feed_labels and (model := get_active_model(connection)):
            tree = get_model_tree(connection, model.id)
            self._feed_labels = {feed_id: tree.find(label) for feed_id, label in feed_labels}

    def build_assignment(
        self, verdict: Verdict, feed_id: int | None, label: CategoryPath | None = None
    ) -> Assignment:
        if label:
            verdict = Verdict(label, 1.0, basis="person")
        elif (path := self._feed_labels.get(feed_id)) and not verdict.placed:
            verdict = Verdict(path, 1.0, basis="rule")
        key = (verdict.path, verdict.also, verdict.basis)
        if not (stored := self._cache.get(key)):
            stored = self._cache[key] = (
                self.categories.build_category_list(verdict),
                self.categories.add_path(verdict.path),
                BASES.index(verdict.basis),
            )
        return stored[0], stored[1], round(verdict.confidence * CONFIDENCE_SCALE), stored[2]


def save_verdicts(connection: Connection, verdicts: dict[int, Verdict], model_id: int) -> None:
    """Store `verdicts`, by story id, without updating the assignments."""
    get_id = cache(CategoryTable(connection).add_path)

    def build_rows() -> Iterator[tuple[object, ...]]:
        for story_id, verdict in verdicts.items():
            confidence = round(verdict.confidence * CONFIDENCE_SCALE) / CONFIDENCE_SCALE
            yield (
                story_id,
                0,
                model_id,
                get_id(verdict.path),
                confidence,
                verdict.basis,
                get_id(verdict.runner_up),
            )
            if verdict.also:
                for rank, path in enumerate(verdict.also, 1):
                    yield story_id, rank, model_id, get_id(path), None, None, None

    (last_id,) = connection.execute("SELECT coalesce(max(story_id), 0) FROM verdicts").fetchone()
    replaced_ids = to_json_array(story_id for story_id in verdicts if story_id <= last_id)
    connection.execute(f"DELETE FROM verdicts WHERE story_id {IN_JSON_ARRAY} AND rank > 0", [replaced_ids])
    columns = ["model_id", "category_id", "confidence", "basis", "runner_up_id"]
    insert_rows(
        connection, f"verdicts (story_id, rank, {', '.join(columns)})", build_rows(), build_upsert(columns)
    )


def read_verdicts(connection: Connection, story_ids: Iterable[int]) -> dict[int, Verdict]:
    """Return the model's verdicts by story id, ignoring labels."""
    paths, verdicts = CategoryTable(connection).paths, {}
    for story_id, rank, category_id, confidence, basis, runner_up_id in connection.execute(
        f"""SELECT story_id, rank, category_id, confidence, basis, runner_up_id FROM verdicts
           WHERE story_id {IN_JSON_ARRAY} ORDER BY story_id, rank""",
        [to_json_array(story_ids)],
    ):
        if rank == 0:
            verdicts[story_id] = Verdict(
                paths.get(category_id, ()), confidence, paths.get(runner_up_id, ()), basis
            )
        else:
            verdicts[story_id] = replace(
                verdicts[story_id], also=(*verdicts[story_id].also, paths[category_id])
            )
    return verdicts


def write_verdicts(
    connection: Connection, story_ids: Sequence[int], verdicts: Iterable[Verdict], model_id: int
) -> list[tuple[CategoryPath, CategoryPath]]:
    """Store new verdicts and reassign. Return (old path, new path) of each moved story; unplaced is ()."""
    by_id = dict(zip(story_ids, verdicts, strict=True))
    query = "SELECT filings.id FROM json_each(?) JOIN filings ON filings.id = value"
    stored_verdicts = {
        story_id: by_id[story_id] for story_id in fetch_column(connection, query, [to_json_array(by_id)])
    }
    save_verdicts(connection, stored_verdicts, model_id)
    return _update_assignments(connection, stored_verdicts)


def _depends_on_assignments(rule: StoredRule) -> bool:
    return rule.depends_on_assignments


def reassign_stories(
    connection: Connection, story_ids: Collection[int], select_rule: RuleSelector = _depends_on_assignments
) -> None:
    """Recompute the stories' assignments, matching them again with the rules that `select_rule` accepts."""
    for batch_ids in batched(sorted(story_ids), _BATCH_SIZE, strict=False):
        _update_assignments(connection, read_verdicts(connection, batch_ids), select_rule)


def reapply_rules(connection: Connection, story_ids: Collection[int]) -> None:
    """Match the stories again with the rules that filter by tag. Call it after their tags have changed."""
    if story_ids and any(rule.filtered_tags for rule in rules.read_rules(connection)):
        reassign_stories(connection, story_ids)


def reapply_rules_to_feed(connection: Connection, feed_id: int) -> None:
    """Match the feed's stories again with every rule. Call it after its folders or title have changed."""
    if rules.has_rules(connection):
        story_ids = fetch_column(connection, "SELECT id FROM filings WHERE feed_id = ?", [feed_id])
        reassign_stories(connection, story_ids, lambda _: True)


def reassign_feed(connection: Connection, feed_id: int) -> None:
    """Recompute the assignments that a change of the feed's label can affect."""
    rows = connection.execute("SELECT id FROM filings WHERE feed_id = ? AND basis != 0", [feed_id])
    reassign_stories(connection, [row[0] for row in rows])


def list_rule_matches(connection: Connection, rule: StoredRule) -> list[int]:
    """Return the ids of all stored stories that `rule` matches, in ascending order. It need not be stored."""
    candidate_ids, story_filter = rules.list_candidates(connection, rule)
    if rule.action != "category" or not rule.depends_on_assignments:
        return candidate_ids
    ids = []
    for batch_ids in batched(candidate_ids, _BATCH_SIZE, strict=False):
        base = _compute_base_assignments(connection, read_verdicts(connection, batch_ids))
        ids += [story_id for story_id in batch_ids if rules.accepts_assignment(story_filter, base[story_id])]
    return ids


def apply_rule(connection: Connection, rule_id: int) -> None:
    """Apply a new rule to the stored stories."""
    rule = next(rule for rule in rules.read_rules(connection) if rule.id == rule_id)
    story_ids = list_rule_matches(connection, rule)
    reassign_stories(connection, story_ids, lambda other: other.id == rule_id or other.depends_on_assignments)


def delete_rule(connection: Connection, rule_id: int) -> int:
    """Delete a rule and undo its effects. Return the number of stories that it matched."""
    rule = next(rule for rule in rules.read_rules(connection) if rule.id == rule_id)
    story_ids = rules.list_matched_stories(connection, rule_id)
    for batch_ids in batched(story_ids, _BATCH_SIZE, strict=False):
        rules.clear_matches(connection, rule, batch_ids)
    delete_row(connection, "rules", rule_id)
    if rule.action != "mute":
        reassign_stories(connection, story_ids)
    return len(story_ids)


def _compute_base_assignments(connection: Connection, verdicts: dict[int, Verdict]) -> dict[int, Assignment]:
    """Return the assignments that the stories have without category rules."""
    query = "SELECT filings.id, feed_id FROM json_each(?) JOIN filings ON filings.id = value"
    feed_ids = dict(zip(*fetch_columns(connection, query, 2, [to_json_array(verdicts)]), strict=True))
    assigner = CategoryAssigner(connection, feed_ids.values())
    labels = {story_id: label.path for story_id, label in _read_labels(connection, verdicts).items()}
    return {
        story_id: assigner.build_assignment(verdicts[story_id], feed_id, labels.get(story_id))
        for story_id, feed_id in feed_ids.items()
    }


def _update_assignments(
    connection: Connection, verdicts: dict[int, Verdict], select_rule: RuleSelector = _depends_on_assignments
) -> list[tuple[CategoryPath, CategoryPath]]:
    assignments, all_rules = _compute_base_assignments(connection, verdicts), rules.read_rules(connection)
    stages: dict[Action, list[StoredRule]] = defaultdict(list)
    for rule in filter(select_rule, all_rules):
        stages[rule.action].append(rule)
    rules.match_rules(connection, stages["category"], assignments, assignments)
    if any(rule.action == "category" for rule in all_rules):
        assigner = CategoryAssigner(connection, ())
        for story_id, (path, _) in rules.read_rule_categories(connection, assignments).items():
            if BASES[assignments[story_id][3]] != "person":
                assignments[story_id] = assigner.build_assignment(Verdict(path, 1.0, basis="rule"), None)
    moves = _save_assignments(connection, assignments)
    rules.match_rules(connection, stages["tag"], assignments)
    rules.match_rules(connection, stages["mute"], assignments)
    return moves


def _save_assignments(
    connection: Connection, assignments: dict[int, Assignment]
) -> list[tuple[CategoryPath, CategoryPath]]:
    query = f"""SELECT filings.id, {", ".join(_ASSIGNMENT_COLUMNS)}
        FROM json_each(?) JOIN filings ON filings.id = value"""
    story_ids, *columns = fetch_columns(connection, query, 5, [to_json_array(assignments)])
    paths = CategoryTable(connection).paths
    changed, recategorized_ids, moves = {}, [], []
    for story_id, old in zip(story_ids, zip(*columns, strict=True), strict=True):
        if (new := assignments[story_id]) == old:
            continue
        changed[story_id] = new
        if new[0] != old[0]:
            recategorized_ids.append(story_id)
            old_path, new_path = (
                paths.get(parse_category_ids(category_list)[0], ()) for category_list in (old[0], new[0])
            )
            if old_path != new_path:
                moves.append((old_path, new_path))
    with update_counters(connection, recategorized_ids):
        rows = ((story_id, *assignment) for story_id, assignment in changed.items())
        update_rows(connection, "filings", _ASSIGNMENT_COLUMNS, rows)
    connection.execute(
        f"UPDATE articles SET updated = ? WHERE id {IN_JSON_ARRAY}",
        [timestamps.get_current_time(), to_json_array(recategorized_ids)],
    )
    record_changes(connection, changed)
    return moves


def set_label(connection: Connection, story_id: int, path: CategoryPath) -> None:
    """Label one story, as `set_labels` does. Raises `NotFoundError`."""
    if not set_labels(connection, [story_id], path):
        raise NotFoundError(f"There is no story {story_id}.")


def set_labels(connection: Connection, story_ids: Iterable[int], path: CategoryPath) -> list[int]:
    """Store a person's label with each story's current text, and apply it to their duplicates too.

    Return those of `story_ids` that exist.
    """
    now = timestamps.format_iso(timestamps.get_current_time())
    columns = ["category", "subcategory", "title", "text", "created", "revision"]
    rows = connection.execute(
        f"""INSERT INTO labels (story_id, {", ".join(columns)})
            SELECT id, ?, ?, title, {SCORED_TEXT}, ?, (
                SELECT coalesce(max(revision), 0) + 1 FROM filings AS duplicate
                CROSS JOIN labels ON story_id = duplicate.id WHERE duplicate.group_id = filings.group_id)
            FROM articles CROSS JOIN filings USING (id) WHERE id {IN_JSON_ARRAY}
            {build_upsert(columns)} RETURNING story_id""",
        [path[0], path_text(path[1:]) or None, now, to_json_array(story_ids)],
    )
    labelled_ids = [row[0] for row in rows]
    reassign_stories(connection, {*labelled_ids, *find_label_sharers(connection, labelled_ids)})
    return labelled_ids


def clear_label(connection: Connection, story_id: int) -> bool:
    """Delete the story's label, as `clear_labels` does. Return whether it had one."""
    return clear_labels(connection, [story_id]) > 0


def clear_labels(connection: Connection, story_ids: Collection[int]) -> int:
    """Delete the stories' labels, and their effect on duplicates. Return the number of labels deleted."""
    affected_ids = {*story_ids, *find_label_sharers(connection, story_ids)}
    cleared = connection.execute(
        f"DELETE FROM labels WHERE story_id {IN_JSON_ARRAY}", [to_json_array(story_ids)]
    )
    reassign_stories(connection, affected_ids)
    return cleared.rowcount


def find_label_sharers(connection: Connection, story_ids: Iterable[int]) -> list[int]:
    """Return all members of those duplicate groups of `story_ids` in which some story has a label."""
    if not _has_labels(connection):
        return []
    return fetch_column(
        connection,
        f"""SELECT id FROM filings WHERE group_id IN (
                SELECT group_id FROM filings CROSS JOIN labels ON story_id = id
                WHERE group_id IN (SELECT group_id FROM filings WHERE id {IN_JSON_ARRAY}))""",
        [to_json_array(story_ids)],
    )


def _has_labels(connection: Connection) -> bool:
    return bool(fetch_integer(connection, "SELECT 1 FROM labels LIMIT 1"))


def _read_labels(connection: Connection, story_ids: Iterable[int]) -> dict[int, _Label]:
    """Return by story id the label that applies: the story's own, or else the latest of its duplicates'."""
    if not _has_labels(connection):
        return {}
    rows = connection.execute(
        """WITH story AS MATERIALIZED (SELECT filings.id, group_id FROM json_each(?)
               CROSS JOIN filings ON filings.id = value),
           latest AS MATERIALIZED (
               SELECT group_id, story_id, max(revision) FROM filings CROSS JOIN labels ON story_id = id
               WHERE group_id IN (SELECT group_id FROM story) GROUP BY group_id)
           SELECT story.id, labels.story_id, category, subcategory FROM story
           LEFT JOIN latest USING (group_id) CROSS JOIN labels ON labels.story_id
               = coalesce((SELECT story_id FROM labels WHERE story_id = story.id), latest.story_id)""",
        [to_json_array(story_ids)],
    )
    return {
        story_id: _Label(source_id, (top, sub) if sub else (top,)) for story_id, source_id, top, sub in rows
    }


def find_override(connection: Connection, story_id: int) -> Override | None:
    """Return what decided the story's category in place of its verdict, or None if the verdict did."""
    if label := _read_labels(connection, [story_id]).get(story_id):
        return Override("label" if label.story_id == story_id else "duplicate", label.story_id)
    if match := rules.read_rule_categories(connection, [story_id]).get(story_id):
        return Override("rule", rule_name=match[1])
    verdict = read_verdicts(connection, [story_id]).get(story_id)
    basis = fetch_integer(connection, "SELECT basis FROM filings WHERE id = ?", [story_id])
    return Override("feed") if verdict and not verdict.placed and basis == BASES.index("rule") else None
