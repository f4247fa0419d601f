"""The parser of search queries. Any text within the limits is valid, so that a half-typed query works."""

from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Literal

from newscat.exceptions import UsageError
from newscat.storage.keys import SEARCH_TOKENIZER

if TYPE_CHECKING:
    from lark import Lark, Token

MAX_QUERY_LENGTH = 1000
MAX_QUERY_DEPTH = 12
"""Of nested operators. The parsers of SQLite and FTS5 have stacks of 100 entries."""
SOURCE_FIELDS = frozenset(["feed", "folder", "lang"])
"""The fields whose value is a name, and not words."""
_QUOTES = str.maketrans(dict.fromkeys("“”„«»＂", '"'))
_GRAMMAR = r"""
?start: either+ -> conjunction
?either: both (_OR both)* -> disjunction
?both: operand (_AND operand)* -> conjunction
?operand: _NOT operand -> negation
    | FIELD operand -> field
    | _OPEN start _CLOSE
    | PHRASE -> phrase
    | WORD -> word
_OR.2: /(?<![^\s()"])OR(?![^\s()"])/
_AND.2: /(?<![^\s()"])AND(?![^\s()"])/
_NOT.2: /(?<![^\s()"])NOT(?![^\s()"])/ | /(?<!-)-(?=[^\s)-])/
FIELD.2: /(title|author|tag|feed|folder|lang):/i
PHRASE.1: /"[^"]*"\*?/
WORD: /[^\s()]+/
_OPEN: "("
_CLOSE: ")"
%ignore /\s+/
"""


@dataclass(frozen=True, slots=True)
class Term:
    """A word or a quoted phrase."""

    text: str
    start: int
    """The offset of `text` in the query."""
    is_quoted: bool = False
    is_prefix: bool = False
    field: str = ""


@dataclass(frozen=True, slots=True)
class Operation:
    operator: Literal["AND", "OR", "NOT"]
    operands: tuple[Node, ...]
    depth: int


type Node = Term | Operation


def _build_operation(operator: Literal["AND", "OR", "NOT"], nodes: list[Node | None]) -> Node | None:
    """Return the simplest equivalent node. None is an operand without words, which is ignored."""
    operands: list[Node] = []
    for node in filter(None, nodes):
        if isinstance(node, Term) or node.operator != operator:
            operands.append(node)
        elif operator == "NOT":
            return node.operands[0]
        else:
            operands += node.operands
    if not operands or (len(operands) == 1 and operator != "NOT"):
        return next(iter(operands), None)
    depth = 1 + max(node.depth if isinstance(node, Operation) else 0 for node in operands)
    if depth > MAX_QUERY_DEPTH:
        raise UsageError(f"The query nests more than {MAX_QUERY_DEPTH} operators. Use fewer brackets.")
    return Operation(operator, tuple(operands), depth)


def _apply_field(field: str, node: Node) -> Node:
    if isinstance(node, Term):
        return replace(node, field=node.field or field)
    return replace(node, operands=tuple(_apply_field(field, operand) for operand in node.operands))


def _build_term(text: str, start: int, *, is_quoted: bool, is_prefix: bool) -> Term | None:
    return Term(text, start, is_quoted, is_prefix) if SEARCH_TOKENIZER.tokenize_text(text) else None


class _TreeBuilder:
    """Lark calls the method that has the name of a rule's alias."""

    def conjunction(self, nodes: list[Node | None]) -> Node | None:
        return _build_operation("AND", nodes)

    def disjunction(self, nodes: list[Node | None]) -> Node | None:
        return _build_operation("OR", nodes)

    def negation(self, nodes: list[Node | None]) -> Node | None:
        return _build_operation("NOT", nodes)

    def field(self, children: tuple[Token, Node | None]) -> Node | None:
        name, node = children
        return node and _apply_field(SEARCH_TOKENIZER.normalize_text(name[:-1]), node)

    def phrase(self, tokens: list[Token]) -> Node | None:
        text, start = tokens[0].removesuffix("*")[1:-1], (tokens[0].start_pos or 0) + 1
        return _build_term(text, start, is_quoted=True, is_prefix=tokens[0].endswith("*"))

    def word(self, tokens: list[Token]) -> Node | None:
        text = tokens[0].lstrip('"')
        start = (tokens[0].start_pos or 0) + len(tokens[0]) - len(text)
        return _build_term(text.rstrip("*"), start, is_quoted=False, is_prefix=text.endswith("*"))


@cache
def _create_parser() -> Lark:
    from lark import Lark

    return Lark(_GRAMMAR, parser="lalr", lexer="basic", transformer=_TreeBuilder())


@lru_cache(4096)
def parse_query(text: str) -> Node | None:
    """Parse the syntax of docs/search.md, or return None if `text` has no word.

    An operator without an operand and an unopened bracket are ignored, and open brackets close at the end.
    Raises `UsageError` beyond `MAX_QUERY_LENGTH` or `MAX_QUERY_DEPTH`.
    """
    if len(text) > MAX_QUERY_LENGTH:
        raise UsageError(f"The query has {len(text):,} characters. The limit is {MAX_QUERY_LENGTH:,}.")
    if text.strip().isalnum():  # One word, even OR, needs no parser, which takes long to import.
        return _build_term(text.strip(), len(text) - len(text.lstrip()), is_quoted=False, is_prefix=False)
    from lark import Token

    parser = _create_parser().parse_interactive("")
    open_count, needs_operand = 0, True
    tokens = [*_create_parser().lex(text.translate(_QUOTES))]
    closers = [Token("_CLOSE", ")")] * sum(token.type == "_OPEN" for token in tokens)
    for token in (*tokens, *closers, Token("$END", "")):
        if token.type == "_CLOSE" and not open_count:
            continue
        if needs_operand and token.type in ("_OR", "_AND", "_CLOSE", "$END"):
            parser.feed_token(Token("WORD", ""))
        root: Node | None = parser.feed_token(token)
        open_count += (token.type == "_OPEN") - (token.type == "_CLOSE")
        needs_operand = token.type not in ("WORD", "PHRASE", "_CLOSE")
    return root
