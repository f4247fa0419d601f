"""Events as records: ranked by their number of sources, each with a representative headline and a lead."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain
from typing import NamedTuple

from newscat.storage import timestamps
from newscat.storage.categories import CategoryTable, parse_category_ids
from newscat.storage.database import Connection, fetch_integer, to_json_array
from newscat.storage.keys import SEARCH_TOKENIZER
from newscat.storage.records import Record, Source, Story, blank_spans, parse_spans
from newscat.storage.stories import FEED_NAME, read_stories
from newscat.storage.story_filter import StoryFilter
from newscat.text.similarity import SENTENCE_BOUNDARY

_MAX_HEADLINE_CANDIDATES = 25
_MIN_HEADLINE_WORDS = 7
"""A shorter headline gains nothing by its brevity."""
_MIN_LEAD_LENGTH, _MAX_LEAD_LENGTH = 60, 280
_MIN_LEAD_WORDS = 4
_TITLE_SEPARATOR = re.compile(r"\s+[-|>–—»·:]+\s+|:\s+")
_HOST = "substr({0}, instr({0}, '://') + 3, instr(substr({0}, instr({0}, '://') + 3) || '/', '/') - 1)"
_POOR_HEADLINE = re.compile(r"(?:\.\.\.|…|\?)$|^[A-Z][A-Z\d &/]{3,}[-:]|\| ")
"""Cut off, a question, or with a label such as `UPDATE 2-` or a site's name."""


@dataclass(frozen=True, slots=True)
class Event(Record):
    """The stories on one event that pass a filter."""

    id: int
    headline: str
    summary: str
    """A sentence or two from one of its stories, or empty."""
    story: Story
    """The story whose headline is the most like the others'."""
    category: str | None
    """The top category of most of its stories."""
    source_count: int
    story_count: int
    """Duplicates count too."""
    first_published: str
    last_published: str
    sources: tuple[Source, ...]
    """One story of each publisher: `story`, then in order of publication."""


@dataclass(frozen=True, slots=True)
class Events(Record):
    events: tuple[Event, ...]
    total: int
    """All that match, on every page."""
    offset: int
    limit: int

    def __iter__(self) -> Iterator[Event]:
        return iter(self.events)

    def __len__(self) -> int:
        return len(self.events)


@dataclass(frozen=True, slots=True)
class EventTimeline(Record):
    event: Event
    stories: tuple[Story, ...]
    """Oldest first, duplicates too."""


class RankedEvent(NamedTuple):
    id: int
    source_count: int
    source: int | str
    """One of its sources."""
    story_ids: str
    category_lists: str
    """Both joined by spaces."""
    confidence: int
    """The highest of its stories'."""
    total: int
    """The number of events in the ranking."""


class _Member(NamedTuple):
    id: int
    source: int | str
    feed_id: int | None
    feed: str
    url: str
    title: str
    published: int
    confidence: int
    summary: str
    boilerplate: str | None


def create_section_finder(sections: Mapping[int, str]) -> Callable[[str], str | None]:
    """Return a function from `RankedEvent.category_lists` to a name in `sections`, or None.

    Each story votes for the first of its categories that is a section.
    """

    @cache
    def find_section(category_lists: str) -> str | None:
        if " " not in category_lists:
            return next(filter(None, map(sections.get, parse_category_ids(category_lists))), None)
        votes = list(filter(None, map(find_section, category_lists.split())))
        return max(sorted(set(votes)), key=votes.count, default=None)

    return find_section


@lru_cache(maxsize=4)
def _find_publishers(feeds: tuple[tuple[int, str, str], ...]) -> dict[int, tuple[int, str]]:
    """Map feed ids to their publisher's first feed id and its name. `feeds` are ids, site hosts and titles.

    One publisher's feeds have one site and a part of their titles in common, as "BBC News - World" and "BBC
    News - Business" do. The site alone would merge all the channels of a platform.
    """
    by_name, publishers = defaultdict(list), dict[int, tuple[int, str]]()
    for feed_id, host, title in feeds:
        for name in dict.fromkeys(filter(None, _TITLE_SEPARATOR.split(title))):
            by_name[host.removeprefix("www."), name].append(feed_id)
    for (host, name), feed_ids in sorted(by_name.items(), key=lambda item: -len(item[1])):
        remaining = [feed_id for feed_id in feed_ids if feed_id not in publishers]
        # A lone feed's title is cut down only to the part that spells its site, such as "Al Jazeera".
        spells_host = re.sub(r"^the |[^\w.]", "", name.lower()).partition(".")[0] in host.split(".")[:-1]
        if len(remaining) > 1 or (remaining and spells_host):
            publishers |= dict.fromkeys(remaining, (remaining[0], name))
    return publishers


class EventReader:
    """Ranks and reads events within one transaction.

    A source is a feed or a publisher's feeds. For a story without a feed it is its link's host.
    """

    def __init__(self, connection: Connection, categories: CategoryTable) -> None:
        self._connection, self._categories = connection, categories
        self._find_top = create_section_finder({index: path[0] for index, path in categories.paths.items()})
        feeds = connection.execute(
            f"SELECT id, {_HOST.format('site')}, title FROM feeds WHERE site != '' ORDER BY id"
        )
        self._publishers = _find_publishers(tuple(feeds))
        cases = "".join(
            f" WHEN {key} THEN {value[0]}" for key, value in self._publishers.items() if key != value[0]
        )
        feed = f"CASE filings.feed_id{cases} ELSE filings.feed_id END" if cases else "filings.feed_id"
        self._source = f"""coalesce({feed}, (SELECT iif(url = '', -filings.id, {_HOST.format("url")})
            FROM articles WHERE articles.id = filings.id))"""

    def rank_events(
        self,
        story_filter: StoryFilter,
        *,
        event_ids: Iterable[int] | None = None,
        min_sources: int = 1,
        limit: int = -1,
        offset: int = 0,
    ) -> list[RankedEvent]:
        """Return the events of the stories that pass `story_filter`: by most sources, then the latest.

        `event_ids` limits them to these. Only with a `limit` do they have their `total`.
        """
        flat = story_filter.flatten_conditions()
        conditions = flat.build_conditions(use_indexes=event_ids is None)
        if event_ids is not None:
            conditions += " AND event_id IN (SELECT value FROM json_each(:event_ids))"
        parameters = {"event_ids": to_json_array(event_ids or ()), "min_sources": min_sources}
        rows = self._connection.execute(
            f"""SELECT event_id, count(DISTINCT source) AS source_count, min(source), group_concat(id, ' '),
                    group_concat(shelves, ' '), max(confidence), {"0" if limit < 0 else "count(*) OVER ()"}
                FROM (SELECT *, {self._source} AS source FROM filings WHERE {conditions})
                GROUP BY +event_id HAVING source_count >= :min_sources
                ORDER BY source_count DESC, min(backlog), max(published) DESC, event_id DESC
                LIMIT :limit OFFSET :offset""",
            flat.sql_parameters | parameters | {"limit": limit, "offset": offset},
        )
        return list(map(RankedEvent._make, rows))

    def count_sources(self, story_filter: StoryFilter) -> int:
        flat = story_filter.flatten_conditions()
        conditions = flat.build_conditions()
        if story_filter == StoryFilter():  # One story of each feed saves reading the whole archive.
            first_story = f"SELECT id FROM filings WHERE feed_id = feeds.id AND {conditions} LIMIT 1"
            conditions = f"id IN (SELECT ({first_story}) FROM feeds) OR (feed_id IS NULL AND {conditions})"
        query = f"SELECT count(DISTINCT {self._source}) FROM filings WHERE {conditions}"
        return fetch_integer(self._connection, query, flat.sql_parameters) or 0

    def read_events(
        self, ranked: Sequence[RankedEvent], max_per_source: int = 0, *, min_confidence: int = 0
    ) -> tuple[Event, ...]:
        """Return the records of `ranked`.

        Where there is a choice, a headline is that of a story with `min_confidence`, and not from a source
        that has given `max_per_source` headlines.
        """
        member_ids = [list(map(int, event.story_ids.split())) for event in ranked]
        members = self._read_members(chain.from_iterable(member_ids))
        usage = Counter(event.source for event in ranked if event.source_count == 1)
        candidates = []
        for event, story_ids in zip(ranked, member_ids, strict=True):
            ordered = _order_by_centrality([members[story_id] for story_id in story_ids])
            if max_per_source and event.source_count > 1:
                ordered.sort(key=lambda member: usage[member.source] >= max_per_source)
            ordered.sort(key=lambda member: member.confidence < min_confidence)
            usage[ordered[0].source] += event.source_count > 1
            candidates.append(ordered)
        stories = read_stories(self._connection, self._categories, [ordered[0].id for ordered in candidates])
        return tuple(map(self._build_event, ranked, candidates, stories))

    def _read_members(self, story_ids: Iterable[int]) -> dict[int, _Member]:
        rows = self._connection.execute(
            f"""SELECT filings.id, {self._source}, filings.feed_id, {FEED_NAME}, articles.url, articles.title,
                    filings.published, confidence, substr(summary, 1, 600), boilerplate
                FROM json_each(?) AS requested CROSS JOIN filings ON filings.id = requested.value
                CROSS JOIN articles ON articles.id = filings.id
                LEFT JOIN feeds ON feeds.id = filings.feed_id""",
            [to_json_array(story_ids)],
        )
        return {row[0]: _Member._make(row) for row in rows}

    def _build_event(self, event: RankedEvent, members: list[_Member], story: Story) -> Event:
        by_time = sorted(members, key=lambda member: (member.published, member.id))
        sources: dict[int | str, Source] = {}
        for member in (members[0], *by_time):
            if member.source not in sources:
                _, name = self._publishers.get(member.feed_id or 0, (0, member.feed))
                name = member.source.removeprefix("www.") if isinstance(member.source, str) else name
                sources[member.source] = Source(member.id, member.feed_id, name, member.url, member.title)
        return Event(
            event.id,
            story.headline,
            next(filter(None, map(_extract_lead, members[:3])), ""),
            story,
            self._find_top(event.category_lists),
            event.source_count,
            len(members),
            timestamps.format_iso(by_time[0].published),
            timestamps.format_iso(by_time[-1].published),
            tuple(sources.values()),
        )


def _order_by_centrality(members: list[_Member]) -> list[_Member]:
    """Order `members` by how many words their headlines share with the others', the best first."""
    if len(members) == 1:
        return members
    members.sort(key=lambda member: (-member.published, member.id))
    recent = members[:_MAX_HEADLINE_CANDIDATES]
    scores = _score_headlines(tuple(member.title[:300] for member in recent))
    by_id = {
        member.id: score * (1 if member.summary else 0.85)
        for member, score in zip(recent, scores, strict=True)
    }
    return sorted(members, key=lambda member: -by_id.get(member.id, 0))


@lru_cache(maxsize=512)
def _score_headlines(titles: tuple[str, ...]) -> list[float]:
    word_sets = [set(SEARCH_TOKENIZER.tokenize_text(title)) for title in titles]
    counts = Counter(chain.from_iterable(word_sets))
    weights = {word: (count - 0.9) * min(len(word), 5) for word, count in counts.items()}
    return [
        math.fsum(map(weights.__getitem__, words))
        / math.sqrt(max(len(words), _MIN_HEADLINE_WORDS))
        * (0.6 if _POOR_HEADLINE.search(title) or title.isupper() else 1)
        for title, words in zip(titles, word_sets, strict=True)
    ]


def _extract_lead(member: _Member) -> str:
    """Return the first sentences of the summary, or nothing if they are links or repeat the title."""
    text = " ".join(blank_spans(member.summary, parse_spans(member.boilerplate)).split())
    lead, parts = "", SENTENCE_BOUNDARY.split(text)
    for sentence, ending in zip(parts[::2], [*parts[1::2], ""], strict=True):
        lead += sentence + ending
        # A short last word, as in "Mr." and "U.S.", is an abbreviation.
        if len(lead) >= _MIN_LEAD_LENGTH and (ending[:1] != "." or len(re.split(r"[ .]", sentence)[-1]) > 3):
            break
    if len(lead := lead.strip()) > _MAX_LEAD_LENGTH:
        lead = re.sub(r"[\s,;:]+\S{0,20}$", "", lead[:_MAX_LEAD_LENGTH]) + "…"
    new_words = set(SEARCH_TOKENIZER.tokenize_text(lead)) - set(SEARCH_TOKENIZER.tokenize_text(member.title))
    return lead if member.title and len(new_words) >= _MIN_LEAD_WORDS and "://" not in lead else ""
