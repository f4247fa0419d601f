"""Terminal output: results on standard output, messages and progress on standard error."""

import json
import logging
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from newscat.types import ProgressCallback

_log = logging.getLogger(__name__)
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_PROGRESS_INTERVAL_SECONDS = 10
_PARAMETER = re.compile(r"`([a-z][a-z_]*)(?:=([^`]+))?`")
_FLAG_ALIASES = {
    "client": "--scheduler",
    "repeats": "--tf",
    "half_weight_after": "--first-words",
    "shortest_piece": "--char-ngrams",
    "longest_piece": "--char-ngrams",
}
known_flags: set[str] = set()
"""The flags of the running command, which `main` registers."""


def sanitize_text(text: object) -> str:
    """Return `text` with terminal control characters replaced."""
    return _CONTROLS.sub("\ufffd", str(text))


def to_one_line(text: object) -> str:
    return sanitize_text(" ".join(str(text).split()))


def truncate_text(text: str, max_length: int = 90) -> str:
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


def translate_parameters(message: str) -> str:
    """Replace each backticked parameter (`max_size`, `method="embed"`) with the command's flag for it."""

    def substitute_flag(match: re.Match[str]) -> str:
        flag = _FLAG_ALIASES.get(match[1]) or f"--{match[1].replace('_', '-')}"
        if flag not in known_flags:
            return match[0]
        return flag if match[2] in (None, "True") else f"{flag} {match[2].strip('\'"')}"

    return _PARAMETER.sub(substitute_flag, message)


def print_line(text: object) -> None:
    """Print `text` with its whitespace collapsed, so that stored text cannot add lines."""
    print(to_one_line(text))


def print_text(text: object = "") -> None:
    print(sanitize_text(text))


def print_stderr(message: object) -> None:
    print(sanitize_text(message), file=sys.stderr)


def print_json(document: object) -> None:
    text = json.dumps(document, ensure_ascii=False, indent=2, default=str)
    print(_CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text))


def format_bar(fraction: float, width: int = 20) -> str:
    eighths = round(fraction * width * 8)
    return "█" * (eighths // 8) + ("", *"▏▎▍▌▋▊▉")[eighths % 8]


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], right_aligned: Sequence[str] = ()
) -> None:
    """Print a table. `right_aligned` names headers."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="bold")
    for header in headers:
        table.add_column(
            Text(to_one_line(header)), justify="right" if header in right_aligned else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(to_one_line("" if cell is None else cell)) for cell in row))
    # A pipe has no width to fold at.
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)


@contextmanager
def track_progress() -> Iterator[ProgressCallback]:
    """Yield `report(step, done, total)`: a bar on a terminal; otherwise, or with --verbose, log lines."""
    if not sys.stderr.isatty() or _log.isEnabledFor(logging.DEBUG):
        last_time, last_step = time.monotonic(), ""

        def log_progress(step: str, done: int, total: int) -> None:
            nonlocal last_time, last_step
            if step != last_step:
                _log.debug("%s", last_step := step)
            if time.monotonic() - last_time >= _PROGRESS_INTERVAL_SECONDS:
                last_time = time.monotonic()
                print_stderr(f"{step}: {done:,} of {total:,}" if total else f"{step}: {done:,}")

        yield log_progress
        return

    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        task = bars.add_task("Starting", total=None)
        yield lambda step, done, total: bars.update(
            task, description=escape(to_one_line(step)), completed=done, total=total or None
        )
