"""Summaries, briefings and the ranking of feeds."""

from dataclasses import dataclass
from typing import Unpack

from newscat.archive.models import ModelService
from newscat.archive.search import SearchService, check_count
from newscat.exceptions import UsageError
from newscat.storage import distributions, summaries
from newscat.storage.database import Database
from newscat.storage.distributions import CategoryDistribution, FeedShare
from newscat.storage.filter_resolver import parse_time
from newscat.storage.filter_spec import (
    FeedReferences,
    FilterArguments,
    NonFeedFilterArguments,
    build_filter_spec,
)
from newscat.storage.story_filter import find_category_id
from newscat.storage.summaries import Briefing, Summary
from newscat.storage.timestamps import TimeSpec

MAX_PER_SOURCE = 2
MAX_NAME_LENGTH = 200
_FIRST_PERIOD = "24h"


@dataclass(frozen=True, slots=True)
class SummaryService:
    database: Database
    models: ModelService
    search: SearchService

    def build_summary(
        self,
        feed: FeedReferences = None,
        *,
        query: str | None = "",
        leading: int = 3,
        max_per_source: int = MAX_PER_SOURCE,
        **filters: Unpack[NonFeedFilterArguments],
    ) -> Summary:
        """Summarize the matching stories of `feed`, or of all feeds.

        Each category has `leading` stories, of which at most `max_per_source` are from one source; 0 is no
        cap. Raises `UsageError` for an invalid argument, and `NotFoundError` for an unknown feed or tag.
        """
        leading, cap = check_count(leading, "leading"), check_count(max_per_source, "max_per_source")
        with self.database.read_transaction() as connection:
            story_filter = self.search.resolve_filter(build_filter_spec(query, {"feed": feed, **filters}))
            categories = self.search.get_categories(connection)
            return summaries.build_summary(connection, story_filter, categories, leading, cap)

    def build_briefing(
        self,
        query: str | None = "",
        *,
        title: str | None = None,
        since_last: str | None = None,
        limit: int = 3,
        max_per_source: int = MAX_PER_SOURCE,
        **filters: Unpack[FilterArguments],
    ) -> Briefing:
        """Return the leading events of the matching stories, and the rising terms. It writes nothing.

        Parameters:
            title: by default it names the query, saved search or feed.
            since_last: the name of a recurring briefing. It covers the stories that arrived after the last
                one that `mark_briefing` recorded. The first covers 24 hours of arrivals, unless a filter
                gives its start.
            limit: the events for each category.
            max_per_source: the most that one source alone adds to a category; 0 is no cap.

        Raises `UsageError` for an invalid argument, and `NotFoundError` for an unknown feed or tag.
        """
        limit, cap = check_count(limit, "limit"), check_count(max_per_source, "max_per_source")
        name = None if since_last is None else since_last.strip()
        if name is not None and not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
            raise UsageError(f"`since_last` must be a name of 1 to {MAX_NAME_LENGTH} printable characters.")
        spec = build_filter_spec(query, filters)
        with self.database.read_transaction() as connection:
            mark = summaries.get_briefing_mark(connection, name) if name else None
            default_start = _FIRST_PERIOD if name and "since" not in spec else None
            added_since = parse_time(spec.pop("added_since", default_start), "added_since")
            story_filter = self.search.resolve_filter(spec)
            feed_name = summaries.get_feed_name(connection, story_filter.feed_id)
            subject = spec.get("saved") or spec.get("query") or feed_name
            return summaries.build_briefing(
                connection,
                summaries.plan_period(connection, story_filter, added_since, mark),
                self.search.get_categories(connection),
                title=title or (f"Briefing: {subject}" if subject else "News briefing"),
                name=name,
                count=limit,
                max_per_source=cap,
            )

    def mark_briefing(self, briefing: Briefing) -> None:
        """Record `briefing` as delivered, so that the next of its name starts where it ended.

        Raises `UsageError` if it was made without `since_last`.
        """
        if not briefing.name:
            raise UsageError("Only a briefing that was made with `since_last` can be marked as delivered.")
        with self.database.write_transaction() as connection:
            summaries.save_briefing_mark(connection, briefing)

    def get_feed_distributions(self) -> dict[int, CategoryDistribution]:
        """Return the category distribution of each feed that has stories, by feed id."""
        with self.database.read_transaction() as connection:
            return distributions.get_feed_distributions(connection, self.search.get_categories(connection))

    def rank_feeds(self, category: str, *, since: TimeSpec | None = None, limit: int = 20) -> list[FeedShare]:
        """Return the feeds that have stories in `category`, without removed ones.

        They are ordered by the lower bound of that category's share, so that 6 of 8 outranks 1 of 1.
        """
        limit = check_count(limit, "limit")
        with self.database.read_transaction() as connection:
            categories = self.search.get_categories(connection)
            category_id = find_category_id(category, self.models.get_tree(), categories)
            story_filter = self.search.resolve_filter({"since": since})
            return distributions.rank_feeds(connection, story_filter, category_id)[:limit]
