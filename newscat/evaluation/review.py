"""`newscat.review`: selects the unlabelled rows of a table whose labels would teach a model most."""

import logging
from typing import Unpack

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from newscat.evaluation.suggestions import Suggestions
from newscat.exceptions import NewscatError, UsageError
from newscat.frames import NativeFrame
from newscat.model.model import Model, load
from newscat.tables.columns import ColumnArguments
from newscat.tables.labelled import LabelledTable
from newscat.tables.source_rows import SourceRows
from newscat.tables.stories import StorySource, has_text, is_example, open_stories
from newscat.training.active_learning import select_queries
from newscat.training.api import ModelOrFile, build_columns, resolve_model, train
from newscat.training.dataset import StoryInput
from newscat.types import path_text

DEFAULT_LIMIT, MAX_LIMIT = 100, 1000
_MAX_POOL_ROWS, _MAX_POOL_SCORES, _MAX_COMPARED_ROWS = 50_000, 20_000_000, 5000
_log = logging.getLogger(__name__)


def review(
    source: StoryInput,
    model: ModelOrFile | None = None,
    *,
    limit: int = DEFAULT_LIMIT,
    **column_arguments: Unpack[ColumnArguments],
) -> NativeFrame:
    """Return up to `limit` unlabelled rows of `source` to label next, most informative first.

    The result is of the type of `source` (an Arrow table for a file), with the columns `row`, `given`,
    `suggested`, `confidence`, `alternatives` and `accept`, for `apply_corrections`. Without `model`, one is
    trained on the labelled rows. `column_arguments` are as in `train`.

    Raises:
        NewscatError: `source` is unreadable, or has no unlabelled row with a text.
    """
    model = resolve_model(model)
    stories = open_stories(source, build_columns(source, column_arguments, model), labelled=None)
    return select_rows(stories, model, limit).to_frame()


def select_rows(stories: StorySource, model: Model | None, limit: int) -> Suggestions:
    """Select the rows for `review`."""
    if not 1 <= limit <= MAX_LIMIT:
        raise UsageError(f"`limit` must be from 1 to {MAX_LIMIT:,}, not {limit}.")
    table = stories.read()
    is_labelled = is_example(table)
    if not len(pool := np.flatnonzero(has_text(table) & ~is_labelled)):
        raise NewscatError(
            f"{stories.tables[0].location} has no unlabelled row with a text. To check its labels, use audit."
        )
    model = model or _train_on_labelled(stories, table)
    pool = _sample_rows(pool, min(_MAX_POOL_ROWS, _MAX_POOL_SCORES // len(model.tree.paths)))
    # One answer does for all copies of a text.
    rows_by_story = dict(zip(_read_stories(table, pool[::-1]), pool[::-1].tolist(), strict=True))
    labelled = _read_stories(table, _sample_rows(np.flatnonzero(is_labelled), _MAX_COMPARED_ROWS))
    queries, pool_rows = (
        select_queries(model, list(rows_by_story), labelled, limit),
        list(rows_by_story.values()),
    )
    fields: dict[str, list[object]] = {
        "given": [""] * len(queries),
        "suggested": [path_text(choices[0][0]) for _, choices in queries],
        "confidence": [round(choices[0][1], 4) for _, choices in queries],
        "alternatives": [", ".join(path_text(path) for path, _ in choices[1:3]) for _, choices in queries],
    }
    return Suggestions(SourceRows(stories, table), [pool_rows[index] for index, _ in queries], fields)


def _train_on_labelled(stories: StorySource, table: pa.Table) -> Model:
    if is_example(table).any() and len((data := LabelledTable.of(stories, table, None)).labellings) > 1:
        return train(data.part(np.arange(len(data))))
    _log.warning(
        "The rows have under two categories, so the bundled news model makes the suggestions. "
        "For your own categories, label a few rows of each, or give `model`."
    )
    return load()


def _sample_rows(rows: NDArray[np.int64], max_count: int) -> NDArray[np.int64]:
    return np.sort(np.random.default_rng(0).permutation(rows)[:max_count])


def _read_stories(table: pa.Table, rows: NDArray[np.int64]) -> list[tuple[str, str]]:
    titles, texts = (table[role].take(rows).fill_null("").to_pylist() for role in ("title", "text"))
    return list(zip(titles, texts, strict=True))
