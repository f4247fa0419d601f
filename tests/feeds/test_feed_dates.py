"""Date formats, time zones and the order of day and month."""

from datetime import UTC, datetime

import pytest

from newscat.feeds.dates import DateParser, parse_date
from newscat.feeds.limits import MAX_DATE_FAILURES
from newscat.feeds.parsing import parse_document

NOON = datetime(2024, 7, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    "text",
    [
        *("Mon, 1 Jul 2024 14:00:00 +0200 (CEST)", "Mon, 01 Jul 24 08:00 edt", "2024-07-01 17:30:00 IST"),
        *(
            "July 1, 2024 8:00 AM ET",
            "01.07.2024 12:00",
            "lun., 1 juil. 2024 14:00:00 +0200",
            "2024-07-01T12:00:00.5Z",
        ),
        *(
            "Mon, 01 Jul 2024 14:00:00 +02:00",
            "Mon Jul 01 2024 07:00:00 GMT-0500 (Central)",
            "Mon, 01 Jul 2024 12:00:00 -0000",
        ),
    ],
)
def test_standard_dates(text):
    assert parse_date(text) == NOON


@pytest.mark.parametrize(
    "text", ["", "soon", "12:00", "0001-01-01T00:00:00+01:00", "Thu, 01 Jan 1970 00:00:00 GMT"]
)
def test_placeholder_is_not_a_date(text):
    assert parse_date(text) is None


@pytest.mark.parametrize(
    "text",
    [
        *("Lundi, 1 Juillet, 2024 - 12:00", "1. Juli 2024 14:00 Uhr MESZ", "1 июля 2024 15:00 МСК"),
        *("2024年7月1日 21時00分 JST", "2024년 7월 1일 오후 9:00 KST", "2024/07/01 19:00 GMT+7"),
        *("Mon, 01 Jul 2024 05:00:00 America/Vancouver", "Mon Jul 1 08:00:00 EDT 2024"),
        *("1719835200", "1719835200000", "20240701120000", "Mon, 07/01/2024 - 12:00"),
    ],
)
def test_localized_dates_zones_and_timestamps(text):
    assert parse_date(text) == NOON


@pytest.mark.parametrize(
    "text",
    [
        *("2024", "July 2024", "1 July 10:00", "2024年7月", "31 Feb 2024", "2 days ago", "04/03/2026"),
        *("04 03/2026", "1 Jul 2024 25:00", "1 Jul 2024 12:00 XYZ", "1 Jul 2024 12:00 Nowhere/City"),
    ],
)
def test_incomplete_or_ambiguous_date_is_none(text):
    assert parse_date(text) is None


@pytest.mark.parametrize(
    ("other_dates", "language", "expected_month"),
    [
        (["25/02/2026"], "en-US", 3),
        (["02/25/2026"], "fr", 4),
        (["25/02/2026", "02/25/2026"], "fr", None),
        ([], "en-US", 4),
        ([], "en-GB", 3),
        ([], "de", 3),
        ([], "en", None),
        (["2026-03-05"], "", 3),
        (["2026-01-01", "2026-06-01"], "", None),
    ],
)
def test_day_and_month_order(other_dates, language, expected_month):
    items = "".join(
        f"<item><title>T</title><pubDate>{text}</pubDate></item>" for text in ["04/03/2026", *other_dates]
    )
    date = (
        parse_document(f"<rss><channel><language>{language}</language>{items}</channel></rss>".encode())
        .entries[0]
        .date
    )
    assert (date and date.month) == expected_month


@pytest.mark.parametrize(
    ("fields", "is_modified"),
    [
        ("<updated>2024-07-01T12:00Z</updated>", True),
        ("<published>soon</published><updated>2024-07-01T12:00Z</updated>", True),
        ("<published>2024-07-01T12:00Z</published><updated>2025-01-01</updated>", False),
        ("<dc:date>2024-07-01T12:00Z</dc:date>", False),
    ],
)
def test_date_is_modified(fields, is_modified):
    (entry,) = parse_document(f"<feed><entry><title>T</title>{fields}</entry></feed>".encode()).entries
    assert (entry.date, entry.date_is_modified) == (NOON, is_modified)


def test_failure_limit_disables_only_localized_formats():
    parser = DateParser()
    for index in range(MAX_DATE_FAILURES):
        assert parser.parse(f"issue {index} of 2024") is None
    assert parser.parse("1 juillet 2024 12:00") is None
    assert parser.parse("1 July 2024 12:00 GMT") == NOON
