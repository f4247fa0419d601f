"""Spelling corrections for a query, from the words of the index."""

import re
import string
from collections.abc import Iterator
from difflib import get_close_matches

from newscat.storage import search_index
from newscat.storage.database import Connection
from newscat.storage.keys import SEARCH_TOKENIZER, build_searchable_text
from newscat.storage.query import Phrase
from newscat.storage.query_syntax import MAX_QUERY_LENGTH, Node, Term, parse_query
from newscat.storage.snippets import MAX_HIGHLIGHTED_LENGTH, Highlighter

MAX_SUGGESTIONS = 3
_MIN_WORD_LENGTH, _MAX_WORD_LENGTH = 3, 30
_MAX_CHECKED_WORDS, _MAX_MISSPELLED_WORDS = 50, 4
_MIN_SIMILARITY = 0.75
_PREFIX_LENGTH = 2
_WORD = re.compile(r"[^\s!-@\[-`{-~’]+")


def list_corrected_queries(connection: Connection, text: str) -> list[str]:
    """Return variants of the query `text` in which words that no story has are corrected, likeliest first."""
    corrections: list[tuple[int, int, list[str]]] = []
    matches = [
        (term.start, match) for term in _list_terms(parse_query(text)) for match in _WORD.finditer(term.text)
    ]
    for offset, match in matches[:_MAX_CHECKED_WORDS]:
        tokens = SEARCH_TOKENIZER.tokenize_text(match[0])
        if len(tokens) != 1 or not _MIN_WORD_LENGTH <= len(tokens[0]) <= _MAX_WORD_LENGTH:
            continue
        if search_index.select_indexed_words(connection, tokens):
            continue
        words = [_find_spelling(connection, word) for word in _find_similar_words(connection, tokens[0])]
        words = [word.lower() if match[0].islower() else word for word in words]
        corrections.append((offset + match.start(), offset + match.end(), words or [match[0]]))
        if len(corrections) == _MAX_MISSPELLED_WORDS:
            break
    queries = []
    for rank in range(MAX_SUGGESTIONS):
        query = text
        for start, end, words in reversed(corrections):
            query = query[:start] + words[rank if rank < len(words) else 0] + query[end:]
        queries.append(query)
    return [query for query in dict.fromkeys(queries) if query != text and len(query) <= MAX_QUERY_LENGTH]


def _list_terms(node: Node | None) -> Iterator[Term]:
    """Yield the terms that a story's words must match, in the order of the query."""
    if isinstance(node, Term):
        if node.field in ("", "title") and not node.is_prefix:
            yield node
    elif node and node.operator != "NOT":
        for operand in node.operands:
            yield from _list_terms(operand)


def _list_edits(word: str) -> set[str]:
    """Return the strings that are one deletion, transposition, substitution or insertion from `word`."""
    block = ord(max(word)) & ~0x7F
    letters = string.ascii_lowercase if word.isascii() else list(map(chr, range(block, block + 0x80)))
    edits = set()
    for head, tail in ((word[:index], word[index:]) for index in range(len(word) + 1)):
        edits |= {head + tail[1:], head + tail[1:2] + tail[:1] + tail[2:]}
        edits.update(head + letter + rest for letter in letters for rest in (tail, tail[1:]))
    return edits


def _find_similar_words(connection: Connection, word: str) -> list[str]:
    """Return the indexed words one edit from `word`, commonest first, or else the most similar ones."""
    prefix, edits = word[:_PREFIX_LENGTH], _list_edits(word)
    counts = search_index.count_words(connection, prefix, len(word) + 2)
    counts |= search_index.count_listed_words(connection, (edit for edit in edits if edit[:2] != prefix))
    words = sorted(edits & counts.keys())
    words = words or get_close_matches(word, counts, MAX_SUGGESTIONS, _MIN_SIMILARITY)
    return sorted(words, key=counts.__getitem__, reverse=True)[:MAX_SUGGESTIONS]


def _find_spelling(connection: Connection, word: str) -> str:
    """Return the normalized `word` as a story spells it, with its accents."""
    rows = connection.execute(
        """SELECT articles.title, summary, content FROM search_index(?)
           CROSS JOIN articles ON articles.id = search_index.rowid LIMIT 1""",
        [f'"{word}"'],
    )
    for title, summary, content in rows.fetchall():
        text = f"{title}\n{build_searchable_text(summary, content)[:MAX_HIGHLIGHTED_LENGTH]}"
        for start, end in Highlighter([Phrase(word)]).find_spans(text):
            # In capitals it could be an operator.
            return text[start:end].lower() if text[start:end].isupper() else text[start:end]
    return word
