"""When to poll a feed next, and whether to send its validators. No I/O."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta

from newscat.feed_records import PollState
from newscat.feeds.requests import CacheHeaders

MIN_INTERVAL = timedelta(minutes=10)
DEFAULT_INTERVAL = timedelta(hours=1)
MAX_INTERVAL = timedelta(hours=12)
MAX_BACKOFF = timedelta(hours=24)
_RECENT_STORY_COUNT = 20
_MAX_UNMODIFIED_COUNT = 12


def update_story_interval(
    state: PollState, dates: Iterable[datetime | None], new_count: int, now: datetime
) -> PollState:
    """Return `state` after a poll that listed stories with `dates`, `new_count` of them new."""
    recent = sorted({date for date in dates if date and date <= now})[-_RECENT_STORY_COUNT:]
    if len(recent) > 1:
        pace = (recent[-1] - recent[0]).total_seconds() / (len(recent) - 1)
        return replace(state, pace=pace, last_story=now if new_count and state.digest else recent[-1])
    if not new_count:
        return state
    # Without dates, the arrival times give the interval.
    interval = (now - state.last_story).total_seconds() / new_count if state.last_story else None
    return replace(state, pace=interval, last_story=now)


def compute_next_poll(state: PollState, now: datetime) -> datetime:
    """Return the time of the next poll: about twice per story, and less often while the feed is inactive.

    The server's `max-age` and `<ttl>` lengthen the interval up to `MAX_INTERVAL`. Failures back off
    exponentially.
    """
    interval = DEFAULT_INTERVAL if state.pace is None else timedelta(seconds=state.pace / 2)
    if state.last_story:
        interval = max(interval, (now - state.last_story) / 8)
    # Feeds that were imported together drift apart.
    jitter = 1 - state.feed_id * 37 % 100 / 1000
    lifetime = min(max(state.ttl_seconds, state.max_age_seconds), MAX_INTERVAL.total_seconds())
    interval = max(MIN_INTERVAL, timedelta(seconds=lifetime), min(interval, MAX_INTERVAL) * jitter)
    if state.failures:
        interval = min(MIN_INTERVAL * 2 ** min(state.failures, 10), MAX_BACKOFF) * jitter
    return now + interval


def is_due(scheduled: datetime | None, now: datetime) -> bool:
    # A time beyond any interval was scheduled while the clock was wrong.
    return scheduled is None or scheduled <= now or scheduled > now + 2 * MAX_BACKOFF


def should_send_validators(state: PollState, now: datetime) -> bool:
    """Return False periodically: an unconditional request detects a server that always answers 304."""
    if state.false_validators or state.last_body is None:
        return False
    return state.unmodified < _MAX_UNMODIFIED_COUNT and now - state.last_body < MAX_BACKOFF


def update_cache_state(
    state: PollState, headers: CacheHeaders, *, has_body: bool, has_changed: bool, now: datetime
) -> PollState:
    """Return `state` after a response with `headers`. `has_changed` says whether its stories changed."""
    if not has_body:  # A 304 response updates the headers that it carries (RFC 9111, 4.3.4).
        max_age = state.max_age_seconds if headers.max_age_seconds is None else headers.max_age_seconds
        return replace(
            state,
            etag=headers.etag or state.etag,
            modified=headers.modified or state.modified,
            max_age_seconds=max_age,
            unmodified=state.unmodified + 1,
        )
    is_same_validator = (
        headers.etag == state.etag if headers.etag else "" != headers.modified == state.modified
    )
    return replace(
        state,
        etag=headers.etag,
        modified=headers.modified,
        max_age_seconds=headers.max_age_seconds or 0,
        false_validators=is_same_validator if has_changed else state.false_validators,
        last_body=now,
        unmodified=0,
    )


def parse_retry_after(retry_after: str, now: datetime, server_date: str = "") -> datetime | None:
    """Return when the delay in a Retry-After header ends, at most `MAX_BACKOFF` after `now`.

    A date is measured from `server_date`, the response's Date header, so that clock skew cancels out.
    Returns None if `retry_after` is neither a number of seconds nor a date.
    """
    from newscat.feeds.dates import parse_date

    value = retry_after.strip()
    if value.isascii() and value.isdigit():
        return now + timedelta(seconds=min(float(value), MAX_BACKOFF.total_seconds()))
    if not (date := parse_date(value)):
        return None
    return now + max(timedelta(0), min(date - (parse_date(server_date) or now), MAX_BACKOFF))
