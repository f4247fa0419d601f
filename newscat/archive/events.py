"""Events: the stories of different publishers on one occurrence."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Unpack

from newscat.archive.search import SearchService, check_count
from newscat.exceptions import NotFoundError
from newscat.storage.categories import UNPLACED_ID, parse_category_ids
from newscat.storage.database import Database
from newscat.storage.distributions import select_sections
from newscat.storage.events import EventReader, Events, EventTimeline, create_section_finder
from newscat.storage.filter_spec import FilterArguments, build_filter_spec
from newscat.storage.records import UNPLACED
from newscat.storage.story_filter import MAX_STORY_ID, StoryFilter


@dataclass(frozen=True, slots=True)
class EventService:
    database: Database
    search: SearchService

    def list_events(
        self,
        query: str | None = "",
        *,
        min_sources: int = 1,
        limit: int = 20,
        offset: int = 0,
        **filters: Unpack[FilterArguments],
    ) -> Events:
        """Return one page of the events of the matching stories: by most sources, then the latest.

        Only matching stories count towards an event. Raises `UsageError` for an invalid argument, and
        `NotFoundError` for an unknown feed or tag.
        """
        limit, offset = check_count(limit, "limit"), check_count(offset, "offset")
        min_sources = check_count(min_sources, "min_sources")
        with self.database.read_transaction() as connection:
            story_filter = self.search.resolve_filter(build_filter_spec(query, filters))
            reader = EventReader(connection, self.search.get_categories(connection))
            ranked = reader.rank_events(story_filter, min_sources=min_sources, limit=limit, offset=offset)
            # An empty page has no row to carry the total.
            is_past_end = not ranked and (offset or not limit)
            counted = (
                reader.rank_events(story_filter, min_sources=min_sources, limit=1) if is_past_end else ranked
            )
            return Events(reader.read_events(ranked), counted[0].total if counted else 0, offset, limit)

    def list_events_by_category(
        self, query: str | None = "", *, limit: int = 5, **filters: Unpack[FilterArguments]
    ) -> dict[str, Events]:
        """Return the first `limit` events of each top category and `unplaced`, the largest category first.

        An event is listed once, under the category of most of its stories. Each `total` is that of
        `list_events` with the category as its filter.
        """
        limit = check_count(limit, "limit")
        with self.database.read_transaction() as connection:
            story_filter = self.search.resolve_filter(build_filter_spec(query, filters))
            categories = self.search.get_categories(connection)
            reader, sections = EventReader(connection, categories), select_sections(story_filter, categories)
            ranked = reader.rank_events(story_filter)
            list_counts = Counter(event.category_lists for event in ranked)
            totals = Counter[int]()
            for category_lists, count in list_counts.items():
                for category_id in set().union(*map(parse_category_ids, category_lists.split())):
                    totals[category_id] += count
            by_name, find_section = defaultdict(list), create_section_finder(sections)
            for event in ranked:
                by_name[find_section(event.category_lists) or UNPLACED].append(event)
            ordered = [(sections[index], total) for index, total in totals.most_common() if index in sections]
            return {
                name: Events(reader.read_events(by_name[name][:limit]), total, 0, limit)
                for name, total in (*ordered, (UNPLACED, totals[UNPLACED_ID]))
                if name in by_name
            }

    def get_event(self, event_id: int) -> EventTimeline:
        """Return an event with all its stories that are not muted, or raise `NotFoundError`."""
        with self.database.read_transaction() as connection:
            reader = EventReader(connection, self.search.get_categories(connection))
            is_valid = 0 < event_id < MAX_STORY_ID
            if not (ranked := reader.rank_events(StoryFilter(), event_ids=[event_id] * is_valid)):
                raise NotFoundError(f"There is no event {event_id}.")
            stories = self.search.get_stories(list(map(int, ranked[0].story_ids.split())))
            stories.sort(key=lambda story: (story.published, story.id))
            return EventTimeline(reader.read_events(ranked)[0], tuple(stories))
