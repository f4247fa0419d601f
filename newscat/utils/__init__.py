"""Helpers that depend on no other part of newscat: the CPU count, and counts and lists in messages."""

import os
from collections.abc import Sequence


def get_cpu_count() -> int:
    """Return the number of CPUs that this process may use."""
    return os.process_cpu_count() or 1


def pluralize(number: int, noun: str) -> str:
    """Return text such as "1 story" or "1,200 stories"."""
    plural = f"{noun[:-1]}ies" if noun.endswith("y") and noun[-2] not in "aeou" else f"{noun}s"
    return f"{number:,} {noun if number == 1 else plural}"


def format_list(items: Sequence[object], max_items: int = 10, total: int | None = None) -> str:
    """Return text such as "a, b and 7 more". `total` is the full count if `items` is only a prefix."""
    omitted_count = (total or len(items)) - len(items[:max_items])
    return ", ".join(map(str, items[:max_items])) + (f" and {omitted_count:,} more" if omitted_count else "")
