"""Verdicts for every row of a table of any size, beside its own columns."""

from __future__ import annotations

import logging
import os
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Unpack

import pyarrow as pa
import pyarrow.compute as pc

from newscat.frames.cells import Cells, as_strings
from newscat.model.model import Model
from newscat.model.verdict_columns import (
    EXPLANATION_COLUMN,
    VERDICT_COLUMNS,
    build_verdict_columns,
    format_explanation,
    get_remembered_columns,
)
from newscat.parallel.cluster import check_workers
from newscat.parallel.streaming import map_with_model
from newscat.tables.columns import ColumnArguments
from newscat.tables.formats import get_extension
from newscat.tables.raw import Piece, subdivide_pieces
from newscat.tables.round_trip import ROUND_TRIP_SUFFIXES, BatchEncoder, RoundTrip
from newscat.tables.stories import StorySource, open_stories, resolve_columns
from newscat.tables.writing import check_output
from newscat.types import DEFAULT_THRESHOLD, UNPLACED_BASES, ProgressCallback, path_text
from newscat.utils import format_list

if TYPE_CHECKING:
    from distributed import Client

_log = logging.getLogger(__name__)
_EXPLAINED_ROWS = 1000


@dataclass
class VerdictCounts:
    """Verdict counts for a table."""

    columns: list[str]
    """The names that the VERDICT_COLUMNS got."""
    categories: Counter[str] = field(default_factory=Counter)
    """The placed rows, by their best path."""
    bases: Counter[str] = field(default_factory=Counter)
    other_sheets: list[str] = field(default_factory=list)
    """The sheets of a workbook that were not classified."""

    @property
    def rows(self) -> int:
        return self.bases.total()


@dataclass(frozen=True, eq=False)
class _ScoringTask:
    piece: Piece
    roles: dict[str, int]
    width: int
    encoder: BatchEncoder
    threshold: float
    threads: int | None
    explain: bool


def _score_piece(model: Model, task: _ScoringTask) -> tuple[object, Counter[str], Counter[str]]:
    roles = {role: index for role, index in task.roles.items() if role in ("text", "title")}
    indices = sorted({*range(task.width), *roles.values()})
    batch = task.piece(indices)
    text, title = (
        as_strings(batch.columns[indices.index(roles[role])]) if role in roles else None
        for role in ("text", "title")
    )
    verdicts = model.classify(text, title, threshold=task.threshold, threads=task.threads).to_arrow()
    added: list[Cells] = list(build_verdict_columns(verdicts, model.multilabel).values())
    if task.explain:
        texts, titles = (
            [None] * len(verdicts) if cells is None else cells.to_pylist() for cells in (text, title)
        )
        explanations = map(partial(model.explain, threshold=task.threshold), texts, titles)
        added.append(pa.array(map(format_explanation, explanations), pa.string()))
    placed = pc.invert(pc.is_in(verdicts["basis"], pa.array(UNPLACED_BASES)))
    return (
        task.encoder.encode(batch, added),
        _count_values(verdicts["predicted"].filter(placed)),
        _count_values(verdicts["basis"]),
    )


def _count_values(texts: pa.ChunkedArray) -> Counter[str]:
    return Counter({entry["values"]: entry["counts"] for entry in pc.value_counts(texts).to_pylist()})


class Scoring:
    """A source's rows with their verdicts, in the format that `kind` names, such as ".csv".

    `explain` adds each verdict's strongest terms. With `is_stream`, text is UTF-8 whatever the input was.
    """

    def __init__(
        self, model: Model, source: StorySource, kind: str, *, explain: bool = False, is_stream: bool = False
    ) -> None:
        if explain:  # Small tasks keep progress reports and Ctrl-C prompt.
            source = replace(
                source, tables=[subdivide_pieces(table, _EXPLAINED_ROWS) for table in source.tables]
            )
        self.model, self.source, self.explain = model, source, explain
        names = [*VERDICT_COLUMNS, EXPLANATION_COLUMN] if explain else VERDICT_COLUMNS
        self.output = RoundTrip(
            source.tables, kind, names, None if is_stream else map(path_text, model.tree.paths)
        )
        self.counts = VerdictCounts(self.output.added_names, other_sheets=source.other_sheets)
        if source.other_sheets:
            sheets = format_list([f"'{name}'" for name in source.other_sheets])
            _log.warning("Sheets not classified: %s. To include them, name each sheet with `sheet`.", sheets)

    def encode_batches(
        self, threshold: float, client: Client | None = None, report: ProgressCallback | None = None
    ) -> Generator[object]:
        """One encoded batch after another. Workers read their own pieces, and `counts` grows."""
        threads = None if client is None and len(self.source.partitions) == 1 else 1
        tasks = []
        for table, roles in zip(self.source.tables, self.source.roles, strict=True):
            encoder = self.output.create_encoder(table)
            tasks += [
                _ScoringTask(piece, roles, len(table.names), encoder, threshold, threads, self.explain)
                for piece in table.pieces
            ]
        for part, categories, bases in map_with_model(_score_piece, self.model, tasks, client):
            self.counts.categories.update(categories)
            self.counts.bases.update(bases)
            if report:
                report("Classifying", self.counts.rows, self.source.row_count)
            yield part


def classify_file(
    model: Model,
    source: StorySource | str | os.PathLike[str] | Sequence[str] | pa.Table,
    output: str | os.PathLike[str],
    *,
    threshold: float = DEFAULT_THRESHOLD,
    explain: bool = False,
    client: Client | None = None,
    report: ProgressCallback | None = None,
    **column_arguments: Unpack[ColumnArguments],
) -> VerdictCounts:
    """Write the rows of `source` to the table `output`, in order, each with its verdict at `threshold`.

    `explain` adds a column of each verdict's strongest terms. `column_arguments` default to the columns that
    `model` was trained on. Returns the verdict counts.
    Raises NewscatError if reading, writing or the cluster fails.
    """
    columns = resolve_columns(source, column_arguments, get_remembered_columns(model))
    stories = open_stories(source, columns, labelled=False)
    check_output(output, (table.location for table in stories.tables), ROUND_TRIP_SUFFIXES)
    scoring = Scoring(model, stories, get_extension(output), explain=explain)
    if client is not None:
        check_workers(client)
    with closing(scoring.encode_batches(threshold, client, report)) as batches:
        scoring.output.write(output, batches)
    return scoring.counts
