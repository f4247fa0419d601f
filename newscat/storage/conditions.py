"""SQL conditions on a row of `filings`. Their only parameters are those of `ID_RANGE`."""

from collections.abc import Iterable
from typing import NamedTuple

ID_RANGE = "BETWEEN :first_id AND :last_id"
"""It keeps a subquery from reading the whole archive when only new stories are tested."""


class Condition(NamedTuple):
    """One condition in two equivalent forms."""

    indexed: str
    """The form that may drive a query through an index."""
    per_row: str
    """The form for a query that something else drives."""

    def negate(self) -> Condition:
        sql = f"NOT coalesce({self.per_row}, 0)"
        return Condition(sql, sql)


def join_conditions(operator: str, conditions: Iterable[Condition]) -> Condition:
    """Combine one or more `conditions` with the SQL `operator`, AND or OR."""
    return Condition(*(f"({f' {operator} '.join(forms)})" for forms in zip(*conditions, strict=True)))


def quote_literal(text: str) -> str:
    """Return `text`, which has no NUL, as an SQL string literal."""
    return "'" + text.replace("'", "''") + "'"


def _join_integers(values: Iterable[int]) -> str:
    return ", ".join(map(str, sorted(values)))


def build_feed_condition(feed_ids: Iterable[int]) -> Condition:
    sql = f"feed_id IN ({_join_integers(feed_ids)})"
    return Condition(sql, f"+{sql}")


def build_event_condition(event_id: int) -> Condition:
    return Condition(f"event_id = {event_id:d}", f"+event_id = {event_id:d}")


def build_tag_condition(tag_ids: Iterable[int]) -> Condition:
    source = f"FROM story_tags WHERE tag_id IN ({_join_integers(tag_ids)})"
    return Condition(
        f"id IN (SELECT story_id {source} AND story_id {ID_RANGE})",
        f"EXISTS (SELECT 1 {source} AND story_id = id)",
    )


def build_language_condition(codes: Iterable[str]) -> Condition:
    condition = f"language IN ({', '.join(map(quote_literal, sorted(codes)))})"
    # The column is renamed, so that `id` is that of the outer query.
    articles = "(SELECT id AS story_id, language FROM articles INDEXED BY articles_by_language)"
    source = f"FROM {articles} WHERE {condition}"
    return Condition(
        f"id IN (SELECT story_id {source} AND story_id {ID_RANGE})",
        f"EXISTS (SELECT 1 {source} AND story_id = id)",
    )


def build_match_condition(match: str) -> Condition:
    """Return the condition that a story matches the FTS5 expression `match`."""
    sql = f"id IN (SELECT rowid FROM search_index({quote_literal(match)}) WHERE rowid {ID_RANGE})"
    return Condition(sql, f"+{sql}")


def build_category_condition(category_ids: Iterable[int]) -> Condition:
    """Return the condition that a story has any of `category_ids`, of which there is at least one."""
    sql = f"""({" OR ".join(f"instr(shelves, ',{category_id},')" for category_id in sorted(category_ids))})"""
    return Condition(sql, sql)
