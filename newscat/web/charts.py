"""Geometry of the SVG charts. A template is slow to compute it for hundreds of rectangles."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from newscat.storage.distributions import Period
from newscat.storage.records import UNPLACED
from newscat.storage.summaries import Summary

_PERIOD_FORMATS = {4: "%Y", 7: "%b %Y", 10: "%d %b %Y", 13: "%d %b %H:00"}


class Segment(NamedTuple):
    """`top` and `height` are percentages of the chart."""

    css_class: str
    top: float
    height: float
    title: str


class Bar(NamedTuple):
    label: str
    story_count: int
    center: float
    """A percentage of the chart's width."""
    segments: list[Segment]


@dataclass(frozen=True, slots=True)
class TimelineChart:
    """One stacked bar for each period of a summary."""

    maximum: int
    bar_width: float
    bars: list[Bar]

    @classmethod
    def from_summary(cls, summary: Summary, get_css_class: Callable[[str], str]) -> TimelineChart:
        """`summary` must have a period. `get_css_class` takes a category's name, or `unplaced`."""
        periods, bars = summary.timeline, []
        maximum, slot = round_axis_maximum(max(period.total for period in periods)), 100 / len(periods)
        css_classes = {name: get_css_class(name) for name in (*summary.categories, UNPLACED)}
        for index, period in enumerate(periods):
            title = label = format_period(period.start)
            title += " and earlier" if summary.earlier and index == 0 else ""
            title += " and later" if summary.later and index == len(periods) - 1 else ""
            segments = list(_stack_segments(period, title, 100 * period.total / maximum, css_classes))
            bars.append(Bar(label, period.total, round(slot * (index + 0.5), 2), segments))
        return cls(maximum, round(min(slot * 0.8, 10), 2), bars)


def _stack_segments(
    period: Period, title: str, bar_height: float, css_classes: dict[str, str]
) -> Iterator[Segment]:
    """The segments fill `bar_height`, although a story with two categories is in two of them."""
    counts, top = period.categories | {UNPLACED: period.unplaced}, 100.0
    scale = bar_height / (sum(counts.values()) or 1)
    for name, css_class in css_classes.items():
        if count := counts.get(name):
            top -= count * scale
            text = f"{title}: {count:,} {name}, of {period.total:,}"
            yield Segment(css_class, round(top, 2), round(count * scale, 2), text)


def round_axis_maximum(count: int) -> int:
    """Return a round number of at least `count` whose half is also round."""
    step = 2 * int(10 ** (len(str(count // 4)) - 1))
    return max(1, -(-count // step)) * step


def format_period(start: str) -> str:
    """Format `2026-01-31T08`, or a prefix of it, for display."""
    date_format = _PERIOD_FORMATS[len(start)]
    return datetime.fromisoformat(start + "0000-01-01T00"[len(start) :]).strftime(date_format).lstrip("0")
