"""Conversions between Unix time, ISO 8601 in UTC, and the times that users enter."""

import re
import time
from datetime import UTC, date, datetime, timedelta

from newscat.exceptions import UsageError

TimeSpec = str | datetime | date | timedelta
"""`2026-01-31`, `2026-01-31T08:00Z`, or a time ago such as `24h`. With no zone, UTC."""

HOUR, DAY = 3600, 86400
EARLIEST, LATEST = (int(datetime(year, 1, 1, tzinfo=UTC).timestamp()) for year in (1000, 9999))
_EPOCH = datetime(1970, 1, 1)
_UNITS = {"m": 60, "h": HOUR, "d": DAY, "w": 7 * DAY, "y": 365 * DAY}
_AGO = re.compile(
    r"(\d{1,9}(?:\.\d{1,9})?) ?(m(?:in|inute)?|h(?:our|r)?|d(?:ay)?|w(?:eek)?|y(?:ear)?)s?", re.I | re.A
)


def get_current_time() -> int:
    return int(time.time())


def to_datetime(seconds: int) -> datetime:
    """Return Unix time `seconds` as a naive datetime in UTC."""
    return _EPOCH + timedelta(seconds=seconds)


def format_iso(seconds: int) -> str:
    return f"{to_datetime(seconds).isoformat()}Z"


def format_datetime(moment: datetime | None) -> str | None:
    return format_iso(to_unix_time(moment)) if moment else None


def to_unix_time(moment: TimeSpec, name: str = "The time", *, end_of_day: bool = False) -> int:
    """Return `moment` clamped to `EARLIEST` and `LATEST`. With `end_of_day`, a date means its last second.

    Raises `UsageError`, naming the parameter `name`, if a string cannot be parsed.
    """
    if isinstance(moment, str):
        moment = _parse_time_spec(moment.strip(), name)
    if isinstance(moment, timedelta):
        seconds = get_current_time() - moment.total_seconds()
    elif isinstance(moment, datetime):
        seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    else:
        seconds = (moment - _EPOCH.date()).days * DAY + (DAY - 1 if end_of_day else 0)
    return min(max(int(seconds), EARLIEST), LATEST)


def _parse_time_spec(text: str, name: str) -> datetime | date | timedelta:
    if len(text) < 30 and (ago := _AGO.fullmatch(text)):
        return timedelta(seconds=min(float(ago[1]) * _UNITS[ago[2][0].lower()], LATEST))
    try:
        return date.fromisoformat(text) if len(text) <= 10 else datetime.fromisoformat(text)
    except ValueError:
        raise UsageError(
            f"{name} must be a date such as 2026-01-31, a time such as 2026-01-31T08:00Z, "
            f"or a time ago such as 24h or 7d, not {text[:60]!r}."
        ) from None
