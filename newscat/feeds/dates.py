"""Date parsing that is independent of the current date and of the local time zone."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from email.utils import parsedate_to_datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from newscat.feeds.limits import MAX_DATE_FAILURES, MAX_LOCALIZED_DATES

# An ambiguous abbreviation has its most frequent meaning in feeds: IST is India, CST Chicago, BST Britain.
_ZONES_BY_OFFSET = {
    "-1000": "HST",
    "-0900": "AKST",
    "-0800": "PST AKDT",
    "-0700": "MST PDT",
    "-0600": "CST MDT",
    "-0500": "EST CDT COT PET",
    "-0400": "EDT AST CLT",
    "-0330": "NST",
    "-0300": "ADT BRT ART CLST",
    "-0230": "NDT",
    "+0000": "GMT UTC UT Z WET",
    "+0100": "CET MEZ MET BST WEST WAT",
    "+0200": "CEST MESZ MEST EET SAST CAT",
    "+0300": "EEST MSK МСК EAT IDT TRT",
    "+0330": "IRST",
    "+0400": "GST",
    "+0500": "PKT",
    "+0530": "IST",
    "+0545": "NPT",
    "+0700": "ICT WIB",
    "+0800": "HKT SGT AWST PHT MYT WITA",
    "+0900": "JST KST WIT",
    "+0930": "ACST",
    "+1000": "AEST",
    "+1030": "ACDT",
    "+1100": "AEDT",
    "+1200": "NZST",
    "+1300": "NZDT",
}
_OFFSETS = {name: offset for offset, names in _ZONES_BY_OFFSET.items() for name in names.split()}
_REGIONS = {
    "ET": "America/New_York",
    "CT": "America/Chicago",
    "MT": "America/Denver",
    "PT": "America/Los_Angeles",
}
_MAX_LENGTH = 100
# An earlier date is a zero timestamp that means "unknown"; a later one is a placeholder or not Gregorian.
_MIN_YEAR, _MAX_YEAR = 1971, 2200
_NEIGHBOUR_MARGIN = timedelta(days=7)
_ISO_8601 = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d|$)|\d{8}(?:T|$)|\d{4}-W\d\d-\d")
_RFC_822 = re.compile(
    r"(?:[^\W\d]+\.?(?:, ?| ))?(\d\d? [A-Za-z]{3,9} (?:\d\d){1,2} \d\d?:\d\d(?::\d\d)?)( [+-]\d{4}| GMT)?"
)
_TIMESTAMP = re.compile(r"(\d{9,10})(?:\.\d+|\d{3})?")
_TIME = re.compile(r"\d(?::\d\d){1,2}(?:[.,]\d+)?(?: ?[ap]\.?m\b\.?)?|\d ?[ap]m\b|\dh\d\d|\d[分秒분초]", re.I)
_ZONE = re.compile(
    rf"(?<![^\W\d])[(\[]?(?:(?P<region>[A-Z][A-Za-z]+(?:/[A-Z][\w+-]+)+)|(?P<name>(?i:{'|'.join(_OFFSETS)})"
    rf"|{'|'.join(_REGIONS)})(?![^\W\d]))[)\]]?"
)
_OFFSET = re.compile(
    r"(?:(?:GMT|UTC?) ?|(?<![^\W\d])|(?<=[AP]M))([+-])(\d\d?):?(\d\d)?(?::00)?(?![\d:])", re.I
)
_ZONE_COMMENT = re.compile(r" ?\([^()]*\)$|^ [A-Z]{1,5}$")
_DAY_AND_TIME = re.compile(r"([^:]+ \d{4}),? (?:- )?(\d\d?):(\d\d)(?::(\d\d))?")
_WORD = re.compile(r"[^\W\d]{2}|[^\W\da-zA-Z]")
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_YEAR_FIRST = re.compile(r"(?<![\d:])(\d{4})([/.-]) ?(\d\d?)\2 ?(\d\d?)(?![\d:])\.?")
_YEAR_LAST = re.compile(r"(?<![\d:])(\d\d?)([/. -]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d:])")
# dateparser needs 10 ms to load a language, so trying all 200 would take seconds in every worker.
_LATIN_SCRIPT_LANGUAGES = (
    "en es fr de it pt nl pl tr cs sk ro hu sv da nb fi id ms hr sl ca et lv lt sq sw tl vi"
)
_OTHER_LANGUAGES = "zh ja ko ru uk bg sr el ar fa ur he hi bn mr ta th vi ka hy"
# Languages whose tag does not determine the order of day and month.
_UNKNOWN_ORDER = re.compile(r"$|en$|en-(?:ca|en|ph|za)|english|(?:zh|ja|ko|hu|mn|lt|fa|fil|tl|und)\b")


def parse_date(text: str) -> datetime | None:
    """Return the UTC time that `text` states, or None if it is incomplete, ambiguous or invalid."""
    return DateParser().parse(text)


class DateParser:
    """Parses the dates of one feed, with a bounded number of dateparser calls.

    Args:
        texts: All date strings of the feed, from which the order of day and month is inferred.
        language: The feed's language tag, such as "en-GB".
    """

    def __init__(self, texts: Iterable[str] = (), language: str = "") -> None:
        self._texts = texts
        self._language = language[:_MAX_LENGTH].strip().lower().replace("_", "-")
        self._results: dict[tuple[str, str], datetime | None] = {}
        self._failure_count = 0
        self._order: str | None = None

    def parse(self, text: str) -> datetime | None:
        """Return the UTC time that `text` states, or None. A time without a zone is taken as UTC."""
        return self._parse(text, order=None)

    def _parse(self, text: str, order: str | None) -> datetime | None:
        text = " ".join(text.split())
        if not 0 < len(text) <= _MAX_LENGTH:
            return None
        with suppress(ValueError, ArithmeticError, KeyError, OSError):
            if date := _parse_standard_format(text) or self._parse_free_format(text, order):
                date = date.astimezone(UTC) if date.tzinfo else date.replace(tzinfo=UTC)
                return date.replace(microsecond=0) if _MIN_YEAR <= date.year <= _MAX_YEAR else None
        return None

    def _parse_free_format(self, text: str, order: str | None) -> datetime | None:
        text, zone = _split_zone(text)
        if match := _YEAR_FIRST.search(text):
            year, month, day = map(int, match.group(1, 3, 4))
        elif match := _YEAR_LAST.search(text):
            day, month, year = map(int, match.group(1, 3, 4))
            order = _get_explicit_order(match) or ("DMY" if match[2] == "." or day == month else order)
            if not (order := self._get_order() if order is None else order):
                return None
            if order == "MDY":
                day, month = month, day
            if year < 100:
                year += 1900 if year > 68 else 2000
        if match:
            text = f"{text[: match.start()]}{datetime(year, month, day):%Y-%m-%d}{text[match.end() :]}"
        date = _parse_standard_format(text)
        if not date and (match or _WORD.search(text)):
            date = self._parse_localized(text, "YMD" if match else "")
        return date.replace(tzinfo=zone) if date and zone else date

    def _parse_localized(self, text: str, order: str) -> datetime | None:
        if match := _DAY_AND_TIME.fullmatch(text):  # All times of one day share a dateparser call.
            day = self._parse_localized(match[1], order)
            return day and day.replace(hour=int(match[2]), minute=int(match[3]), second=int(match[4] or 0))
        key = text, order
        if (
            key not in self._results
            and len(self._results) < MAX_LOCALIZED_DATES
            and self._failure_count < MAX_DATE_FAILURES
            and len(re.findall(r"\d+", text)) > 1
        ):
            self._results[key] = _call_dateparser(text, order, self._language.partition("-")[0])
            self._failure_count += self._results[key] is None
        return self._results.get(key)

    def _get_order(self) -> str:
        """Return "DMY" or "MDY" for a date such as 04/03/2026, or "" if nothing determines it."""
        if self._order is None:
            self._order = self._infer_order()
        return self._order

    def _infer_order(self) -> str:
        matches = {
            text: None if _YEAR_FIRST.search(text) else _YEAR_LAST.search(text)
            for text in self._texts
            if len(text) <= _MAX_LENGTH
        }
        if orders := {_get_explicit_order(match) for match in matches.values() if match} - {""}:
            return orders.pop() if len(orders) == 1 else ""
        if not _UNKNOWN_ORDER.match(self._language):
            return "MDY" if self._language == "en-us" else "DMY"
        # Accept the only order that puts every numeric date within the period of the other dates.
        dates = [date for text, match in matches.items() if not match and (date := self._parse(text, ""))]
        if not dates:
            return ""
        start, end = min(dates) - _NEIGHBOUR_MARGIN, max(dates) + _NEIGHBOUR_MARGIN
        numeric_texts = [text for text, match in matches.items() if match]
        orders = {
            order
            for order in ("DMY", "MDY")
            if all(start <= (self._parse(text, order) or start) <= end for text in numeric_texts)
        }
        return orders.pop() if len(orders) == 1 else ""


def _get_explicit_order(match: re.Match[str]) -> str:
    """Return the order that a number above 12 or an English weekday implies, or ""."""
    first, second, year = map(int, match.group(1, 3, 4))
    weekday = match.string[:3].lower()
    if weekday in _WEEKDAYS and year >= _MIN_YEAR and 0 < first <= 12 and 0 < second <= 12:
        dates = {"DMY": datetime(year, second, first), "MDY": datetime(year, first, second)}
        orders = [order for order, date in dates.items() if _WEEKDAYS[date.weekday()] == weekday]
        return orders[0] if len(orders) == 1 else ""
    return "DMY" if second <= 12 < first <= 31 else "MDY" if first <= 12 < second <= 31 else ""


def _parse_standard_format(text: str) -> datetime | None:
    """Parse ISO 8601, RFC 822 or a Unix timestamp in seconds or milliseconds."""
    with suppress(ValueError):
        if _ISO_8601.match(text):
            return datetime.fromisoformat(text)
        if match := _RFC_822.fullmatch(text):
            return parsedate_to_datetime(match[1] + (match[2] or ""))
        if match := _TIMESTAMP.fullmatch(text):
            return datetime.fromtimestamp(int(match[1]), UTC)
        if len(text) == len("YYYYMMDDhhmmss") and text.isdecimal():
            return datetime.fromisoformat(f"{text[:8]}T{text[8:]}")
    return None


def _split_zone(text: str) -> tuple[str, tzinfo | None]:
    """Return `text` without the zone that follows its time of day, and that zone.

    Raises:
        KeyError: The IANA zone name is unknown.
    """
    time = _TIME.search(text)
    start = time.end() if time else max(text.rfind(" "), 0)
    head, tail = text[:start], text[start:]
    zone: tzinfo
    if (match := _OFFSET.search(tail)) and (time or match[0][0].isalpha()) and "/GMT" not in tail:
        zone = _make_zone(match[1], match[2], match[3] or "0")
        tail = _ZONE.sub("", tail[: match.start()] + _ZONE_COMMENT.sub("", tail[match.end() :]))
    elif match := _ZONE.search(tail):
        if offset := _OFFSETS.get((match["name"] or "").upper()):
            zone = _make_zone(offset[0], offset[1:3], offset[3:])
        else:
            zone = ZoneInfo(match["region"] or _REGIONS[match["name"]])
        tail = tail[: match.start()] + _ZONE_COMMENT.sub("", tail[match.end() :])
    else:
        return text, None
    return " ".join((head + tail).split()), zone


def _make_zone(sign: str, hours: str, minutes: str) -> timezone:
    return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))


@lru_cache(maxsize=4096)
def _call_dateparser(text: str, order: str, language: str) -> datetime | None:
    """Parse `text` in `language`, else in the common languages. The import is deferred: it takes 0.1 s."""
    from dateparser.date import DateDataParser

    settings = {
        "PARSERS": ["absolute-time"],
        "STRICT_PARSING": True,
        "RELATIVE_BASE": datetime(2000, 1, 1),
        "TIMEZONE": "UTC",
    } | ({"DATE_ORDER": order} if order else {})
    is_latin = all(character < "\u0250" or not character.isalpha() for character in text)
    fallback_languages = (_LATIN_SCRIPT_LANGUAGES if is_latin else _OTHER_LANGUAGES).split()
    for languages in ([language or "en"], fallback_languages):
        with suppress(ValueError, ArithmeticError):  # An unknown language raises ValueError.
            date: datetime | None = DateDataParser(languages, settings=settings).get_date_data(text).date_obj
            if date:
                return date
    return None
