"""Words that set some headlines apart: from the rest of the archive, or from the previous period."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import chain, islice, pairwise, permutations
from typing import NamedTuple

from newscat.storage.conditions import build_match_condition
from newscat.storage.database import Connection, fetch_column, fetch_integer, to_json_array
from newscat.storage.keys import build_index_text
from newscat.storage.query import Phrase
from newscat.storage.records import Record
from newscat.storage.search import browse_stories
from newscat.storage.snippets import Highlighter
from newscat.storage.story_filter import StoryFilter
from newscat.text.language import get_stop_words
from newscat.text.tokenizer import LETTER, SEGMENTED_RANGES, SEPARATORS, Tokenizer

_TARGET_HEADLINES, _REFERENCE_HEADLINES, _TREND_HEADLINES = 500, 1000, 1000
_MAX_KEYWORDS, _MAX_TRENDS = 12, 6
_MIN_TREND_STORIES, _MIN_TREND_RATIO = 3, 2
_MIN_PHRASE_SHARE = 0.6
_KEYWORD_TOKENIZER = Tokenizer(pattern=rf"[^{SEPARATORS}\d](?:{LETTER}++|[&-](?={LETTER}))++(?!'t\b)")
"""Two or more characters, starting with a letter. It keeps R&D and post-war whole, and omits don't."""
_SEGMENTED_RUN = f"([{SEGMENTED_RANGES}]+)"


@dataclass(frozen=True, slots=True)
class Trend(Record):
    """A word or name that more headlines have than in the previous period."""

    term: str
    count: int
    previous_count: int


class Headline(NamedTuple):
    title: str
    language: str | None = None
    feed_id: int | None = None


@cache
def _get_normalized_stop_words(language: str | None) -> frozenset[str]:
    return frozenset(map(_KEYWORD_TOKENIZER.normalize_text, get_stop_words(language)))


@lru_cache(maxsize=4096)
def _extract_words(title: str) -> frozenset[str]:
    """Return the words of `title`, with character bigrams for the segmented scripts."""
    text = _KEYWORD_TOKENIZER.normalize_text(title)
    if text.isascii():
        return frozenset(_KEYWORD_TOKENIZER.split_tokens(text))
    parts = re.split(_SEGMENTED_RUN, text)
    bigrams = (first + second for run in parts[1::2] for first, second in pairwise(run))
    return frozenset((*_KEYWORD_TOKENIZER.split_tokens(" ".join(parts[::2])), *bigrams))


def _index_headlines(headlines: Iterable[Headline]) -> dict[str, list[Headline]]:
    """Return the headlines that have each word, where it is not a stop word of their own language."""
    by_word = defaultdict(list)
    for headline in headlines:
        for word in _extract_words(headline.title) - _get_normalized_stop_words(headline.language):
            by_word[word].append(headline)
    return by_word


def _count_words(headlines: Iterable[Headline]) -> Counter[str]:
    return Counter(chain.from_iterable(_extract_words(headline.title) for headline in headlines))


def _list_spellings(term: str, headlines: Iterable[Headline]) -> list[str]:
    """Return how each of the first `headlines` that has the phrase `term` spells it."""
    find_spans, words = Highlighter([Phrase(term)]).find_spans, _extract_words(term)
    spans = ((title, span) for title, *_ in islice(headlines, 20) for span in find_spans(title)[:1])
    return [title[start:end] for title, (start, end) in spans if words <= _extract_words(title[start:end])]


def _choose_spelling(spellings: list[str], default: str) -> str:
    return max(spellings, key=spellings.count, default=default)


def _read_headlines(connection: Connection, story_ids: Iterable[int]) -> list[Headline]:
    rows = connection.execute(
        """SELECT substr(iif(title = '', summary, title), 1, 200), language, feed_id
           FROM json_each(?) AS requested CROSS JOIN articles ON articles.id = requested.value""",
        [to_json_array(story_ids)],
    )
    return list(map(Headline._make, rows))


def find_keywords(connection: Connection, story_filter: StoryFilter, excluded_text: str) -> list[str]:
    """Compare the newest headlines of `story_filter` with an evenly spaced sample of the other stories'."""
    story_filter = story_filter.flatten_conditions()
    target_ids = browse_stories(connection, story_filter, "newest", _TARGET_HEADLINES)
    first, last = connection.execute(
        "SELECT coalesce((SELECT min(id) FROM filings), 1), coalesce((SELECT max(id) FROM filings), 0)"
    ).fetchone()
    sample = set(range(first, last + 1, (last - first) // _REFERENCE_HEADLINES + 1 or 1)) - set(target_ids)
    is_target = "0" if story_filter == StoryFilter() else story_filter.build_conditions(use_indexes=False)
    reference_ids = fetch_column(
        connection,
        f"""SELECT id FROM filings WHERE id IN (SELECT value FROM json_each(:sample))
            AND NOT coalesce({is_target}, 0) AND coalesce(group_id, id) = id""",
        story_filter.sql_parameters | {"sample": to_json_array(sample)},
    )
    target, reference = (_read_headlines(connection, ids) for ids in (target_ids, reference_ids))
    return rank_keywords(target, reference, excluded_text)


def rank_keywords(
    headlines: Sequence[Headline], reference: Sequence[Headline], excluded_text: str = ""
) -> list[str]:
    """Return up to 12 words of `headlines` that are not in `excluded_text`, each in its commonest spelling.

    Keyness is a word's document frequency times the log ratio of its rates in `headlines` and `reference`.
    """
    distinct = {headline.title: headline for headline in headlines}.values()
    by_word, reference_counts = _index_headlines(distinct), _count_words(reference)
    reference_size = (len(reference) or 1000) + 1
    excluded, scores = _extract_words(excluded_text), {}
    # Against a small reference, any word that occurs twice would score high.
    min_count = 2 if len(reference) >= 200 else 3
    for word, examples in by_word.items():
        if len(examples) >= min_count and word not in excluded:
            ratio = len(examples) / len(distinct) / ((reference_counts[word] + 1) / reference_size)
            if ratio > 1.5:
                scores[word] = len(examples) * math.log(ratio)
    keywords = sorted(scores, key=lambda word: (-scores[word], word))[:_MAX_KEYWORDS]
    return [_choose_spelling(_list_spellings(word, by_word[word]), word) for word in keywords]


def find_trends(connection: Connection, current: StoryFilter, previous: StoryFilter) -> tuple[Trend, ...]:
    """Return the terms whose share of the headlines has at least doubled from `previous` to `current`.

    Samples of both periods propose the terms, and the search index then counts them as search would.
    """
    filters, all_ids = [], []
    for story_filter in (current.flatten_conditions(), previous.flatten_conditions()):
        query = f"SELECT id FROM filings WHERE {story_filter.build_conditions()}"
        if not (ids := fetch_column(connection, query, story_filter.sql_parameters)):
            return ()
        # With the range of ids, the search index reads only this period's matches of a word.
        filters.append(replace(story_filter, first_id=min(ids), last_id=max(ids)))
        all_ids.append(browse_stories(connection, story_filter, "oldest", len(ids)))
    headlines, reference = (
        _read_headlines(connection, ids[:: len(ids) // _TREND_HEADLINES + 1]) for ids in all_ids
    )
    by_word, reference_counts = _index_headlines(headlines), _count_words(reference)
    min_feeds = min(2, len({headline.feed_id for headline in headlines}))
    scores = {
        word: _score_trend(len(examples), reference_counts[word], len(headlines) / len(reference))
        for word, examples in by_word.items()
        if len(examples) >= _MIN_TREND_STORIES and len({example.feed_id for example in examples}) >= min_feeds
    }
    words = sorted(filter(scores.get, scores), key=lambda word: (-scores[word], word))[: 20 * _MAX_TRENDS]
    trends: list[Trend] = []
    for _ in range(3 * _MAX_TRENDS):
        if not words or len(trends) == _MAX_TRENDS:
            break
        examples = by_word[words[0]]
        # Words of mostly the same headlines are one subject.
        covered = set(examples)
        related = [
            word
            for word in words
            if sum(map(covered.__contains__, by_word[word])) >= _MIN_PHRASE_SHARE * len(by_word[word])
        ]
        words = [word for word in words if word not in related]
        term = _spell_subject(related, examples)
        count, previous_count = (_count_headlines(connection, story_filter, term) for story_filter in filters)
        if _is_significant_rise(count, previous_count, *map(len, all_ids)):
            trends.append(Trend(term, count, previous_count))
    return tuple(trends)


def _score_trend(count: int, previous_count: int, size_ratio: float) -> float:
    """Return the keyness of a rise, or 0. `size_ratio` is that of the current period to the previous one."""
    expected_count = previous_count * max(size_ratio, 1)
    if count < _MIN_TREND_RATIO * expected_count:
        return 0
    return count * math.log(1 + count / (expected_count + 1))


def _is_significant_rise(count: int, previous_count: int, size: int, previous_size: int) -> bool:
    """Longer periods have more words that double by chance, so the required z-score grows with `size`."""
    if count < _MIN_TREND_STORIES or not _score_trend(count, previous_count, size / previous_size):
        return False
    ratio = max(size / previous_size, 1)
    z_score = (count - previous_count * ratio) / math.sqrt(count + previous_count * ratio**2)
    return z_score >= 1.2 * math.sqrt(math.log(size)) - 0.5


def _spell_subject(words: list[str], examples: list[Headline]) -> str:
    """Return the first of `words`, with another if most `examples` have the two in a row, as in a name."""
    min_count = _MIN_PHRASE_SHARE * min(len(examples), 20)
    for first, second in chain.from_iterable(permutations((words[0], other)) for other in words[1:8]):
        overlaps = not first.isascii() and first[-1] == second[0] and re.fullmatch(_SEGMENTED_RUN, first)
        spellings = _list_spellings(first + second[1:] if overlaps else f"{first} {second}", examples)
        if len(spellings) >= max(min_count, _MIN_TREND_STORIES):
            return _choose_spelling(spellings, words[0])
    return _choose_spelling(_list_spellings(words[0], examples), words[0])


def _count_headlines(connection: Connection, story_filter: StoryFilter, term: str) -> int:
    match = build_match_condition(f'title:"{build_index_text(term).replace('"', " ")}"')
    matching = replace(story_filter, conditions=(*story_filter.conditions, match))
    query = f"SELECT count(DISTINCT coalesce(group_id, id)) FROM filings WHERE {matching.build_conditions()}"
    return fetch_integer(connection, query, matching.sql_parameters) or 0
