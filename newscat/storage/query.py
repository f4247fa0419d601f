"""Translation of a parsed query into an FTS5 expression and an SQL condition."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from newscat.exceptions import UsageError
from newscat.storage import keys
from newscat.storage.conditions import Condition, build_match_condition, join_conditions
from newscat.storage.keys import SEARCH_TOKENIZER
from newscat.storage.query_syntax import SOURCE_FIELDS, Node, Term, parse_query

MAX_PREFIXES, MAX_SHORT_PREFIXES = 30, 3
"""FTS5 reads all of a prefix's matches before it can be stopped, and a letter or two match most stories."""
_MARKERS = {"author": keys.AUTHOR_MARKER, "tag": keys.TAG_MARKER}


@dataclass(frozen=True, slots=True)
class Phrase:
    """Words to highlight."""

    text: str
    is_prefix: bool = False
    is_acronym: bool = False
    """It matches only in capitals, or with periods."""
    forms: tuple[str, ...] = ()
    """Other normalized forms of a single word."""


@dataclass(frozen=True, slots=True)
class Query:
    phrases: tuple[Phrase, ...] = ()
    match: str = ""
    """The FTS5 expression that a story must match. Empty if the query requires no words."""
    typed_match: str = ""
    """The part of `match` that has the words as typed, and so ranks first. It may equal `match`."""
    condition: Condition | None = None
    """What else a story must meet: the part of the query that FTS5 cannot express."""
    has_prefix: bool = False
    is_simple: bool = field(default=True, compare=False)
    """It has at most one word, and so costs at most one pass over the stories for each form."""

    def intersect(self, other: Query) -> Query:
        """Return the query for the stories that match both."""
        conditions = list(filter(None, (self.condition, other.condition)))
        return Query(
            self.phrases + other.phrases,
            _join_matches("AND", (self.match, other.match)),
            _join_matches("AND", (self.typed_match, other.typed_match)),
            join_conditions("AND", conditions) if conditions else None,
            self.has_prefix or other.has_prefix,
            self.is_simple and other.is_simple and not (self.match and other.match),
        )


class _Clause(NamedTuple):
    """A translated node: an FTS5 expression, which may be negated, or an SQL condition, or both."""

    match: str = ""
    typed_match: str = ""
    is_negated: bool = False
    """It applies to `match` alone."""
    condition: Condition | None = None

    def to_condition(self) -> Condition:
        conditions = [self.condition] if self.condition else []
        if self.match:
            matching = build_match_condition(self.match)
            conditions.append(matching.negate() if self.is_negated else matching)
        return conditions[0] if len(conditions) == 1 else join_conditions("AND", conditions)

    def negate(self) -> _Clause:
        if self.condition:
            return _Clause(condition=self.to_condition().negate())
        return self._replace(is_negated=not self.is_negated)


def _join_matches(operator: str, matches: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(filter(None, matches)))
    return f"({f' {operator} '.join(distinct)})" if len(distinct) > 1 else "".join(distinct)


def _intersect_clauses(clauses: Sequence[_Clause]) -> _Clause:
    def combine(matches: list[str]) -> str:
        pairs = list(zip(matches, clauses, strict=True))
        required = _join_matches("AND", (match for match, clause in pairs if not clause.is_negated))
        excluded = _join_matches("OR", (match for match, clause in pairs if clause.is_negated))
        return f"({required} NOT {excluded})" if required and excluded else required or excluded

    conditions = [clause.condition for clause in clauses if clause.condition]
    return _Clause(
        combine([clause.match for clause in clauses]),
        combine([clause.typed_match for clause in clauses]),
        all(clause.is_negated for clause in clauses if clause.match),
        join_conditions("AND", conditions) if conditions else None,
    )


def _unite_clauses(clauses: Sequence[_Clause]) -> _Clause:
    """FTS5 has only the binary NOT, so De Morgan's law moves negations outward."""
    matches = [clause.negate() for clause in clauses if not clause.condition]
    united = [_intersect_clauses(matches).negate()] if matches else []
    if others := [clause for clause in clauses if clause.condition]:
        return _Clause(condition=join_conditions("OR", map(_Clause.to_condition, united + others)))
    return united[0]


@dataclass(slots=True)
class QueryTranslator:
    """Translates one query."""

    find_forms: Callable[[str], Sequence[str]]
    """Returns the other normalized forms of a word as typed."""
    resolve_field: Callable[[str, str], Condition | None]
    """Returns the condition for the value of a source field, or for the operator's tag if there is one."""
    _phrases: list[Phrase] = field(default_factory=list)
    _terms: list[Term] = field(default_factory=list)

    def translate_query(self, text: str) -> Query:
        """Raises `UsageError` beyond the limits on length, depth and prefixes."""
        if not text.strip():
            return Query()
        if (root := parse_query(text)) is None:
            return Query(match='""', typed_match='""')  # The empty phrase matches no story.
        clause = self._translate_node(root, is_negated=False)
        if clause.is_negated:
            clause = _Clause(condition=clause.to_condition())
        prefixes = [term for term in self._terms if term.is_prefix]
        _check_prefixes(prefixes)
        query = Query(tuple(dict.fromkeys(self._phrases)), clause.match, clause.typed_match, clause.condition)
        is_simple = isinstance(root, Term) and root.text.isalnum() and len(_tokenize(root.text)) == 1
        return replace(query, has_prefix=bool(prefixes), is_simple=is_simple and not prefixes)

    def _translate_node(self, node: Node, *, is_negated: bool) -> _Clause:
        if isinstance(node, Term):
            return self._translate_term(node, is_negated=is_negated)
        if node.operator == "NOT":
            return self._translate_node(node.operands[0], is_negated=not is_negated).negate()
        clauses = [self._translate_node(operand, is_negated=is_negated) for operand in node.operands]
        return _intersect_clauses(clauses) if node.operator == "AND" else _unite_clauses(clauses)

    def _translate_term(self, term: Term, *, is_negated: bool) -> _Clause:
        if term.field in SOURCE_FIELDS:
            return _Clause(condition=self.resolve_field(term.field, term.text))
        self._terms.append(term)
        star = "*" if term.is_prefix else ""
        if marker := _MARKERS.get(term.field):
            match = f'"{keys.mark_tokens(marker, term.text)}"{star}'
            if term.field == "tag" and (condition := self.resolve_field("tag", term.text)):
                return _unite_clauses([_Clause(match, match), _Clause(condition=condition)])
            return _Clause(match, match)
        phrase = self._build_phrase(term)
        column = "title:" if term.field == "title" else ""
        typed = f'{column}"{keys.build_index_text(term.text).replace('"', " ")}"{star}'
        if phrase.is_acronym:
            typed = f'({typed} AND "{keys.mark_tokens(keys.ACRONYM_MARKER, term.text)}")'
        match = _join_matches("OR", [typed, *(f'{column}"{form}"' for form in phrase.forms)])
        if not is_negated:
            self._phrases.append(phrase)
        return _Clause(match, match if is_negated else typed)

    def _build_phrase(self, term: Term) -> Phrase:
        if term.is_prefix:
            return Phrase(term.text, is_prefix=True)
        if keys.is_dotted_acronym(term.text) or (term.is_quoted and keys.is_acronym(term.text)):
            return Phrase(term.text, is_acronym=True)
        return Phrase(term.text, forms=() if term.is_quoted else tuple(self.find_forms(term.text)))


def _tokenize(text: str) -> list[str]:
    return SEARCH_TOKENIZER.tokenize_text(text)


def _check_prefixes(prefixes: list[Term]) -> None:
    if len(prefixes) > MAX_PREFIXES:
        raise UsageError(f"The query has {len(prefixes)} prefixes (word*). The limit is {MAX_PREFIXES}.")
    last_tokens = (_tokenize(term.text)[-1].rstrip("+#") for term in prefixes)
    # Normalization pads a character that is a token by itself, so that it does not count as short.
    short_count = sum(len(SEARCH_TOKENIZER.normalize_text(token)) <= 2 for token in last_tokens)
    if short_count > MAX_SHORT_PREFIXES:
        raise UsageError(
            f"The query has {short_count} prefixes of one or two letters. The limit is {MAX_SHORT_PREFIXES}. "
            "Type more letters before the *."
        )
