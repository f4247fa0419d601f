"""When a feed is due."""

from datetime import UTC, datetime, timedelta

from newscat.feed_records import PollState
from newscat.feeds import schedule

NOW = datetime(2026, 3, 1, tzinfo=UTC)
DAY, HOUR = timedelta(days=1), timedelta(hours=1)


def interval(gap, silence=timedelta(0), failures=0):
    dates = [NOW - silence - gap * n for n in range(10)]
    return (
        schedule.compute_next_poll(
            schedule.update_story_interval(PollState(0, "", failures=failures), dates, 0, NOW), NOW
        )
        - NOW
    )


def test_the_interval_follows_the_feed_within_bounds():
    assert interval(HOUR / 60) == timedelta(minutes=10)
    assert interval(4 * HOUR) == 2 * HOUR
    assert interval(30 * DAY) == 12 * HOUR
    assert interval(HOUR, silence=2 * DAY) == 6 * HOUR


def test_failures_back_off():
    waits = [interval(HOUR, failures=count) / timedelta(minutes=1) for count in (1, 2, 3, 10_000)]
    assert waits == [20, 40, 80, 24 * 60]


def test_an_undated_feed_is_paced_by_its_arrivals():
    state = schedule.update_story_interval(PollState(0, "", last_story=NOW - 2 * HOUR), [None] * 9, 2, NOW)
    assert schedule.compute_next_poll(state, NOW) == NOW + HOUR / 2


def test_a_plan_made_by_a_wrong_clock_is_due():
    assert [schedule.is_due(NOW + DAY * days, NOW) for days in (-1, 1, 400)] == [True, False, True]


def test_validators_are_left_out_once_a_day():
    sent = [
        schedule.should_send_validators(PollState(0, "", last_body=NOW - HOUR * hours), NOW)
        for hours in (23, 25)
    ]
    assert sent == [True, False]
