"""Storing the outcomes of polls. A feed's stories and its validators commit together or not at all."""

import logging
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from newscat.archive.entry_plan import EntryPlan, plan_entries, resolve_snapshot_feed
from newscat.archive.ingest_report import IngestReport, SourceResult
from newscat.archive.models import ModelService
from newscat.archive.redirects import RedirectRouter, RoutedOutcome, get_source_url, is_indirect
from newscat.exceptions import NewscatError
from newscat.feed_records import PollState
from newscat.feeds import schedule, sources
from newscat.feeds.documents import FeedDocument
from newscat.feeds.requests import PollError, PollOutcome, PostponedError, RateLimitError
from newscat.storage import polls, subscriptions
from newscat.storage.credentials import edit_credentials
from newscat.storage.database import Connection
from newscat.storage.entries import count_by_category
from newscat.storage.records import UNPLACED

_log = logging.getLogger(__name__)
_TRUNCATION_MESSAGE = "It breaks off in the middle; the stories before that point were read."


@dataclass(slots=True)
class _Plan:
    """The changes that one outcome will make."""

    routed: RoutedOutcome
    state: PollState
    entries: EntryPlan


def record_outcomes(models: ModelService, outcomes: list[PollOutcome], report: IngestReport) -> None:
    """Store `outcomes` in as few transactions as possible, and add their results to `report`."""
    group: list[RoutedOutcome] = []
    feed_ids: set[int] = set()
    for routed in _route_outcomes(models, outcomes):
        if routed.target_id in feed_ids:  # Its plan must see the stories of the earlier outcome.
            _record_group(models, group, report)
            group, feed_ids = [], set()
        group.append(routed)
        feed_ids.add(routed.target_id)
    if group:
        _record_group(models, group, report)


def _route_outcomes(models: ModelService, outcomes: list[PollOutcome]) -> list[RoutedOutcome]:
    """Resolve redirects and snapshots, so that each outcome is compared with the right feed's history."""
    routed = []
    with (
        models.database.write_transaction() as connection,
        edit_credentials(models.database.path) as credentials,
    ):
        router = RedirectRouter(connection, credentials, outcomes, datetime.now(UTC))
        states = polls.get_poll_states(connection, (outcome.feed_id for outcome in outcomes))
        for outcome in outcomes:
            if not (state := states.get(outcome.feed_id)):
                continue  # The feed was removed during its poll.
            if is_indirect(outcome):
                routed.append(router.route_outcome(outcome, state))
                continue
            target_id = state.feed_id
            if state.redirect_url and not isinstance(outcome.error, PostponedError):
                polls.set_redirect(connection, state.feed_id)
            if isinstance(outcome.document, FeedDocument) and sources.is_file_url(state.url):
                target_id = resolve_snapshot_feed(connection, state.feed_id, state.url, outcome.document)
            routed.append(RoutedOutcome(outcome, target_id))
    return routed


def _record_group(models: ModelService, group: list[RoutedOutcome], report: IngestReport) -> None:
    try:
        results, categories = _commit_group(models, group)
    except NewscatError:
        raise  # The database or the model is at fault, not a feed.
    except Exception as error:
        if not any(routed.outcome.document for routed in group):
            raise
        failure = PollError(
            "internal", f"Its stories could not be stored ({type(error).__name__}); newscat will try again."
        )
        for routed in group:
            failed = replace(routed, outcome=PollOutcome(routed.outcome.feed_id, error=failure))
            _record_group(models, [routed if len(group) > 1 else failed], report)
        return
    report.categories.update({path or UNPLACED: count for path, count in categories.items()})
    for result in results:
        _log.debug("%s %s: %d new, %d edited", result.status, result.source, result.new, result.edited)
        report.add(result)


def _commit_group(
    models: ModelService, group: list[RoutedOutcome]
) -> tuple[list[SourceResult], dict[str | None, int]]:
    feed_ids = [routed.outcome.feed_id for routed in group]
    while True:
        now = datetime.now(UTC)
        with models.database.read_transaction() as connection:
            states = polls.get_poll_states(connection, feed_ids)
            plans = [
                _Plan(routed, state, plan_entries(connection, routed.target_id, routed.outcome.document, now))
                for routed in group
                if (state := states.get(routed.outcome.feed_id))
            ]
        stories = [story for plan in plans for story in plan.entries.stories]
        categorized = models.categorize_stories(stories) if stories else None
        with models.database.write_transaction() as connection:
            if polls.get_poll_states(connection, feed_ids) != states:
                continue  # A feed was removed meanwhile.
            for plan in plans:  # Before the stories, since a rule may name the feed by its title.
                if (
                    isinstance(document := plan.routed.outcome.document, FeedDocument)
                    and not plan.routed.is_foreign
                ):
                    polls.update_metadata(connection, plan.state.feed_id, document.title, document.site)
            ids = models.store_stories(categorized) if categorized else []
            story_ids = iter(ids)
            results = [
                _apply_plan(connection, plan, [next(story_ids) for _ in plan.entries.stories], now)
                for plan in plans
            ]
            new_ids = [story_id for story_id, story in zip(ids, stories, strict=True) if story.id is None]
            return results, count_by_category(connection, new_ids)


def _apply_plan(connection: Connection, plan: _Plan, story_ids: list[int], now: datetime) -> SourceResult:
    outcome, state = plan.routed.outcome, replace(plan.state, failures=0)
    if outcome.error:
        return _apply_failure(connection, plan.state, outcome.error, now)
    document, is_foreign = outcome.document, plan.routed.is_foreign
    new_count, edited_count = plan.entries.new_count, plan.entries.edited_count
    is_truncated = bool(document and document.is_truncated)
    if isinstance(document, FeedDocument):
        is_complete = bool(state.digest) and not is_truncated and not is_foreign
        plan.entries.save(connection, story_ids, is_complete=is_complete)
    if not is_foreign:
        if isinstance(document, FeedDocument):
            state = schedule.update_story_interval(
                state, (entry.date for entry in document.entries), new_count, now
            )
            state = replace(state, ttl_seconds=min(document.ttl_seconds, 2**31))
        state = _update_validators(state, outcome, bool(new_count or edited_count), now)
    polls.record_success(connection, state, now, schedule.compute_next_poll(state, now))
    return SourceResult(
        sources.format_source(state.url),
        "updated" if new_count or edited_count else "unchanged",
        new_count,
        edited_count,
        f"{plan.routed.message} {_TRUNCATION_MESSAGE if is_truncated else ''}".strip(),
    )


def _update_validators(state: PollState, outcome: PollOutcome, has_changed: bool, now: datetime) -> PollState:
    if outcome.chain and (source_url := get_source_url(outcome.chain)) != state.source_url:
        state = replace(state, source_url=source_url, etag="", modified="")
    if (
        outcome.document and outcome.document.is_truncated
    ):  # The complete body would have the same validators.
        return replace(state, etag="", modified="", digest=f"part of {outcome.digest}")
    state = schedule.update_cache_state(
        state, outcome.cache_headers, has_body=bool(outcome.digest), has_changed=has_changed, now=now
    )
    return replace(state, digest=outcome.digest) if outcome.document else state


def _apply_failure(connection: Connection, state: PollState, error: PollError, now: datetime) -> SourceResult:
    source = sources.format_source(state.url)
    if isinstance(error, PostponedError):
        polls.set_next_poll(connection, state.feed_id, error.until)
        return SourceResult(source, "waiting", message=str(error))
    next_poll = schedule.compute_next_poll(replace(state, failures=state.failures + 1), now)
    if isinstance(error, RateLimitError):
        polls.set_retry_time(connection, error.server, error.until)
        next_poll = max(next_poll, error.until) if state.failures else error.until
    polls.record_failure(connection, state.feed_id, error.code, str(error), now, next_poll)
    if sources.is_file_url(state.url) and not state.digest:
        subscriptions.unsubscribe(connection, state.feed_id)  # A file that never was a feed.
    return SourceResult(source, "failed", message=str(error))
