"""Verdicts as columns to put beside a table's own."""

from collections.abc import Callable

import pyarrow as pa

from newscat.frames import NativeFrame
from newscat.frames.adapter import FRAME_LOCATION, open_frame
from newscat.frames.cells import join_cells
from newscat.frames.roles import (
    ColumnNames,
    NamesByRole,
    find_role_columns,
    find_unused_name,
    require_text_column,
    to_name_list,
)
from newscat.model.linear import LinearModel
from newscat.model.verdicts import Verdicts
from newscat.text.stories import Texts
from newscat.types import Explanation

VERDICT_COLUMNS = ("predicted", "confidence", "runner_up", "basis", "also")
EXPLANATION_COLUMN = "explanation"
_MAX_POSITIVE_TERMS, _MAX_NEGATIVE_TERMS, _MIN_WEIGHT = 5, 3, 0.005
_MAX_TERM_LENGTH = 100


def get_remembered_columns(model: LinearModel) -> NamesByRole:
    """Return the names of the columns that `model` was trained on, by role."""
    columns = model.about.get("columns")
    if not isinstance(columns, dict):
        return {}
    return {role: list(map(str, names)) for role, names in columns.items() if isinstance(names, list)}


def build_verdict_columns(verdicts: pa.Table, multilabel: bool) -> dict[str, pa.ChunkedArray]:
    """Return the VERDICT_COLUMNS of `Verdicts.to_arrow`. With `multilabel`, `predicted` joins all tags."""
    columns = {name: verdicts[name] for name in VERDICT_COLUMNS}
    if multilabel:
        columns["predicted"] = join_cells([columns["predicted"], columns["also"]], "|").cast(pa.string())
    return columns


def format_explanation(explanation: Explanation) -> str:
    """Return the deciding keywords, or the strongest terms for and against the best top category."""
    if explanation.keywords:
        return f"keywords: {', '.join(item.term for item in explanation.keywords[:_MAX_POSITIVE_TERMS])}"
    evidence = explanation.reasons[0].evidence if explanation.reasons else ()
    strongest = [item for item in evidence[:_MAX_POSITIVE_TERMS] if item.weight >= _MIN_WEIGHT]
    strongest += [item for item in evidence[-_MAX_NEGATIVE_TERMS:] if item.weight <= -_MIN_WEIGHT]
    return ", ".join(f"{item.term[:_MAX_TERM_LENGTH]} {item.weight:+.2f}" for item in strongest)


def classify_frame(
    model: LinearModel,
    classify: Callable[[Texts | None, Texts | None], Verdicts],
    source: NativeFrame,
    text_column: ColumnNames,
    title_column: ColumnNames,
) -> NativeFrame:
    """Return `source` with the VERDICT_COLUMNS from `classify(texts, titles)`, as the same kind of table.

    Raises NewscatError if it has no title or text column.
    """
    frame, remembered = open_frame(source), get_remembered_columns(model)
    explicit = {"text": to_name_list(text_column), "title": to_name_list(title_column)}
    roles = find_role_columns(frame.names, FRAME_LOCATION, explicit, remembered)
    require_text_column(roles, frame.names, FRAME_LOCATION, remembered)
    texts, titles = (
        join_cells(list(map(frame.read_column, roles[role]))) if role in roles else None
        for role in ("text", "title")
    )
    columns = build_verdict_columns(classify(texts, titles).to_arrow(), model.multilabel)
    return frame.with_columns({find_unused_name(name, frame.names): cells for name, cells in columns.items()})
