"""A report as tables and plots, and its HTML, workbook and JSON output."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence, Sized
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from newscat.tables.formats import get_extension
from newscat.tables.writing import check_output
from newscat.utils.files import StrPath, atomic_path


class Percentage(float):
    """A number from 0 to 1 that is formatted as a percentage."""


class Plot(NamedTuple):
    x_title: str
    y_title: str
    lines: dict[str, list[tuple[float, float, str]]]
    """By name: each point's x, y and label. A y is a share, and so is an x unless it is a whole number."""
    diagonal: bool = False


@dataclass(frozen=True)
class Table:
    title: str
    """Also the name of its sheet."""
    headers: Sequence[str]
    rows: Iterable[Sequence[object]]
    """A list, or an iterator of `lazy_row_count` rows that can be read once."""
    note: str = ""
    terminal_rows: int = 100
    """0 leaves it out of the terminal."""
    matrix: bool = False
    plot: Plot | None = None
    lazy_row_count: int = 0

    @property
    def row_count(self) -> int:
        return len(self.rows) if isinstance(self.rows, Sized) else self.lazy_row_count


@dataclass(frozen=True)
class Document:
    title: str
    subject: str
    lead: str
    figures: dict[str, float]
    warnings: Sequence[str]
    tables: Sequence[Table]


def format_cell(cell: object, header: str = "") -> str:
    if header in ("row", "training row"):
        return str(cell)
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, Percentage):
        return f"{cell:.1%}"
    if isinstance(cell, int | float):
        return f"{cell:,}" if isinstance(cell, int) else f"{cell:.2f}"
    return "" if cell is None else str(cell)


def is_number(cell: object) -> bool:
    return isinstance(cell, int | float) and not isinstance(cell, bool)


REPORT_SUFFIXES = (".html", ".xlsx", ".json")
_MAX_PAGE_ROWS, _MAX_NOTEBOOK_ROWS = 2000, 20
_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 450, 30, 240
_LABEL_DISTANCE = 26


@dataclass(frozen=True)
class Finding:
    kind: str
    """A fixed name for programs, such as `small-categories`."""
    title: str
    problem: str
    advice: str
    items: list[dict[str, object]] = field(default_factory=list)
    """The categories or rows concerned, most severe first. All have the same keys."""


class Report(ABC):
    @abstractmethod
    def as_dict(self) -> dict[str, object]: ...

    @abstractmethod
    def build_document(self) -> Document: ...

    def expand_table(self, table: Table, *, is_editable: bool) -> Table:
        """Return `table` with the columns for which a terminal has no room. A sheet `is_editable`."""
        return table

    def _build_expanded(self, *, is_editable: bool) -> Document:
        document = self.build_document()
        return replace(
            document, tables=[self.expand_table(table, is_editable=is_editable) for table in document.tables]
        )

    def _repr_html_(self) -> str:
        """The report as a notebook displays it."""
        return _render_html(self._build_expanded(is_editable=False), is_page=False)

    def save(self, path: StrPath) -> None:
        """Write HTML, xlsx or JSON, by the extension of `path`. Raises UsageError for any other."""
        check_output(path, suffixes=REPORT_SUFFIXES)
        if get_extension(path) == ".xlsx":
            _write_workbook(self._build_expanded(is_editable=True), path)
            return
        if get_extension(path) == ".html":
            text = _render_html(self._build_expanded(is_editable=False), is_page=True)
        else:
            text = json.dumps(self.as_dict(), ensure_ascii=False, indent=2)
        with atomic_path(path) as temporary_path:
            temporary_path.write_text(text, encoding="utf-8", errors="replace")


def _write_workbook(document: Document, path: StrPath) -> None:
    from newscat.tables.workbook_writing import MAX_SHEET_ROWS, Sheet, write_workbook

    summary: list[Sequence[object]] = [
        [document.subject],
        [document.lead],
        *map(_round_cells, document.figures.items()),
    ]
    summary += [["warning", warning] for warning in document.warnings]
    sheets: dict[str, Sheet] = {"Summary": ([document.title, ""], summary)}
    for table in document.tables:
        if table.row_count:
            sheets[table.title] = table.headers, map(_round_cells, islice(table.rows, MAX_SHEET_ROWS))
        truncation_note = (
            f" Only the first {MAX_SHEET_ROWS:,} rows fit." if table.row_count > MAX_SHEET_ROWS else ""
        )
        if table.note or truncation_note:
            summary.append([table.title, table.note + truncation_note])
    write_workbook(path, sheets)


def _round_cells(row: Sequence[object]) -> list[object]:
    return [round(float(cell), 4) if isinstance(cell, Percentage) else cell for cell in row]


def _render_html(document: Document, *, is_page: bool) -> str:
    """A page, or a fragment for a notebook, with SVG plots. It loads nothing and runs no script."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(format_cell=format_cell, lay_out=_lay_out_plot)
    environment.tests.update(number=is_number, percentage=lambda cell: isinstance(cell, Percentage))
    max_rows = _MAX_PAGE_ROWS if is_page else _MAX_NOTEBOOK_ROWS
    tables = [
        (table, list(islice(table.rows, None if table.matrix else max_rows))) for table in document.tables
    ]
    return environment.get_template("page.html").render(document=document, tables=tables, is_page=is_page)


def _choose_ticks(values: list[float]) -> list[float]:
    """Return round axis ticks that enclose `values`."""
    are_counts = isinstance(values[0], int)
    low, high = (0, max(values)) if are_counts else (min(*values, max(values) - 0.04), max(*values, 0.04))
    power = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * 5 >= high - low - 1e-9)
    step = max(1, round(step)) if are_counts else step
    first, last = max(0, math.floor(low / step + 1e-9)), math.ceil(high / step - 1e-9)
    return [index * step for index in range(first, last + 1)]


def _lay_out_plot(plot: Plot) -> dict[str, object]:
    """Return the ticks and points of `plot` in SVG coordinates."""
    points = [point for line in plot.lines.values() for point in line]
    corners = [0.0, 1.0] if plot.diagonal else []
    x_ticks = _choose_ticks([x for x, _, _ in points] + corners)
    y_ticks = _choose_ticks([y for _, y, _ in points] + corners)

    def scale_value(value: float, ticks: list[float], start: int, end: int) -> float:
        return round(start + (end - start) * (value - ticks[0]) / (ticks[-1] - ticks[0]), 1)

    def label_ticks(ticks: list[float], start: int, end: int) -> list[tuple[float, str]]:
        return [
            (scale_value(tick, ticks, start, end), f"{tick:,}" if isinstance(tick, int) else f"{tick:.0%}")
            for tick in ticks
        ]

    lines: dict[str, list[tuple[float, float, str]]] = {}
    for name, line in plot.lines.items():
        last_labelled = (-math.inf, -math.inf)
        for x, y, label in line:
            position = scale_value(x, x_ticks, _LEFT, _RIGHT), scale_value(y, y_ticks, _BOTTOM, _TOP)
            overlaps = math.dist(position, last_labelled) < _LABEL_DISTANCE
            last_labelled = last_labelled if overlaps else position
            lines.setdefault(name, []).append((*position, "" if overlaps else label))
    frame = {"left": _LEFT, "right": _RIGHT, "top": _TOP, "bottom": _BOTTOM}
    return {
        **frame,
        "x_ticks": label_ticks(x_ticks, _LEFT, _RIGHT),
        "y_ticks": label_ticks(y_ticks, _BOTTOM, _TOP),
        "lines": lines,
    }
