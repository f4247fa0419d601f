"""Presents any table as stories, with standard column names."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from newscat.exceptions import NewscatError, UsageError
from newscat.frames.adapter import Frame
from newscat.frames.cells import join_cells
from newscat.frames.roles import REMEMBERED_ROLES, NamesByRole, RoleColumns, format_names, require_text_column
from newscat.tables.columns import ColumnArguments, Columns
from newscat.tables.formats import open_tables
from newscat.tables.label_cells import decode_labels
from newscat.tables.labels import is_label
from newscat.tables.one_hot import find_one_hot_columns
from newscat.tables.raw import Cells, ColumnBatch, Piece, RawTable, add_derived_column, as_list, as_strings
from newscat.utils import format_list, pluralize

_log = logging.getLogger(__name__)
TEXT_ROLES = ("title", "text", "category", "subcategory", "publisher")
MAX_REPORTED_SKIPS = 10
_SPLIT_VALUES = {"test", "train", "", None}


@dataclass(frozen=True, eq=False)
class Partition:
    """A piece of a table that a worker can read independently."""

    location: str
    piece: Piece
    roles: dict[str, int]

    def __str__(self) -> str:
        return self.location

    def read(self, only: tuple[str, ...] | None = None) -> pa.Table:
        """Return the `TEXT_ROLES`, `held_out` and `row` columns. Roles absent or not in `only` are null."""
        roles = {role: index for role, index in self.roles.items() if only is None or role in only}
        batch = self.piece(list(roles.values()))
        return _build_story_table(dict(zip(roles, batch.columns, strict=True)), batch)


def _build_story_table(cells: dict[str, Cells], batch: ColumnBatch) -> pa.Table:
    null_column = pa.nulls(len(batch.row_numbers), pa.large_string())
    table = {role: as_strings(cells.get(role, null_column)).cast(pa.large_string()) for role in TEXT_ROLES}
    table["held_out"] = pc.fill_null(
        pc.equal(_normalize_splits(cells.get("split", null_column)), "test"), False
    )
    if "weight" in cells:
        table["weight"] = pa.array(as_list(cells["weight"]), pa.float64())
    return pa.table({**table, "row": batch.row_numbers})


def distinct_rows(table: pa.Table, roles: Sequence[str]) -> tuple[list[Any], NDArray[np.int64]]:
    """Return the distinct tuples of the `roles` columns in order of appearance, and each row's index."""
    columns, row_ids = [table[role] for role in roles], np.zeros(len(table), np.int64)
    for column in columns:
        encoded = pc.dictionary_encode(column.combine_chunks(), null_encoding="encode")
        combined = pa.array(row_ids * len(encoded.dictionary) + encoded.indices.to_numpy())
        row_ids = pc.dictionary_encode(combined).indices.to_numpy().astype(np.int64)
    example_indices = np.zeros(row_ids.max(initial=-1) + 1, np.int64)
    example_indices[row_ids] = np.arange(len(row_ids))
    return list(zip(*(column.take(example_indices).to_pylist() for column in columns), strict=True)), row_ids


def _normalize_splits(cells: Cells) -> pa.Array:
    return pc.utf8_lower(pc.utf8_trim_whitespace(as_strings(cells)))


@dataclass(frozen=True, eq=False)
class StorySource:
    """Opened tables with the roles of their columns."""

    tables: list[RawTable]
    roles: list[dict[str, int]]
    """For each table, the column index of each role."""
    columns: Columns
    role_columns: Sequence[RoleColumns] = ()
    """For each table, the indices in its `names` of the columns behind each role."""

    def get_column_names(self) -> dict[str, list[str]]:
        """Return the names of the first table's text and label columns by role, for a model to store."""
        indices_by_role = self.role_columns[0] if self.role_columns else {}
        return {
            role: [self.tables[0].names[index] for index in indices]
            for role, indices in indices_by_role.items()
            if role in REMEMBERED_ROLES
        }

    @property
    def partitions(self) -> list[Partition]:
        pairs = zip(self.tables, self.roles, strict=True)
        return [
            Partition(table.unique_location, piece, roles) for table, roles in pairs for piece in table.pieces
        ]

    @property
    def row_count(self) -> int:
        return sum(table.row_count for table in self.tables)

    def read(self) -> pa.Table:
        """Return all stories as one table, with the further column `file`."""
        parts = [(part.read(), part.location) for part in self.partitions]
        return pa.concat_tables(
            table.append_column(
                "file", pa.DictionaryArray.from_arrays(np.zeros(len(table), np.int32), [location])
            )
            for table, location in parts
        )

    @property
    def frame(self) -> Frame | None:
        """The data frame, if that is the whole source."""
        return self.tables[0].frame if len(self.tables) == 1 else None

    @property
    def other_sheets(self) -> list[str]:
        """The names of the workbooks' sheets that were not read."""
        return list(dict.fromkeys(name for table in self.tables for name in table.other_sheets))

    def describe(self, only: tuple[str, ...] | None = None) -> str:
        """Return a sentence naming the row count, the file and the columns of the roles in `only`."""
        first, other_count = self.tables[0], len({table.location for table in self.tables}) - 1
        sheets = [
            f"'{table.sheet}'" for table in self.tables if table.sheet and table.location == first.location
        ]
        location = first.location + (
            f", sheet{'s' * (len(sheets) > 1)} {format_list(sheets)}" if sheets else ""
        )
        location += f" (read as {first.encoding})" if first.encoding not in (None, "utf-8") else ""
        role_summary = ", ".join(
            f"{role} from {first.describe_column(index)}"
            for role, index in self.roles[0].items()
            if only is None or role in only
        )
        location += f" and {pluralize(other_count, 'more file')}" if other_count else ""
        return f"{pluralize(self.row_count, 'row')} in {location}: {role_summary}."


def resolve_columns(source: object, arguments: ColumnArguments, remembered: NamesByRole) -> Columns:
    """Return the options for reading `source`. Raises UsageError for `arguments` with an opened source."""
    if not isinstance(source, StorySource):
        return Columns.from_arguments(**arguments).with_remembered(remembered)
    if arguments:
        raise UsageError(f"`{min(arguments)}` does not apply to the result of open_stories.")
    return source.columns


def open_stories(sources: object, columns: Columns | None = None, *, labelled: bool | None) -> StorySource:
    """Open tables as stories.

    Args:
        sources: A path, directory or fsspec URL, a data frame, a dict of columns, a list of row dicts, or a
            list of any of these. A `StorySource` is returned unchanged.
        columns: The options for reading. By default, columns are recognized by name.
        labelled: Whether to require a category column and at least one row. None requires only a row,
            but looks for labels too.

    Raises:
        NewscatError: A source cannot be read, or lacks a required column.
    """
    if isinstance(sources, StorySource):
        return sources
    columns = columns or Columns()
    tables = open_tables(sources, columns)
    if not tables or (labelled is not False and not any(table.row_count for table in tables)):
        raise NewscatError(f"{tables[0].location if tables else 'The input'} has no rows.")
    role_columns = [_find_role_columns(table, columns, labelled) for table in tables]
    tables, roles = map(list, zip(*map(derive_role_columns, tables, role_columns), strict=True))
    return StorySource(tables, roles, columns, role_columns)


def derive_role_columns(table: RawTable, role_columns: RoleColumns) -> tuple[RawTable, dict[str, int]]:
    """Return `table` with one column for each role, and their indices. Texts are joined, labels decoded."""
    roles = {}
    for role, indices in role_columns.items():
        if role == "category":
            names = [table.names[index] for index in indices]
            table, roles[role] = add_derived_column(table, indices, partial(decode_labels, names))
        elif len(indices) > 1:
            table, roles[role] = add_derived_column(table, indices, join_cells)
        else:
            roles[role] = indices[0]
    return table, roles


def _find_role_columns(table: RawTable, columns: Columns, labelled: bool | None) -> RoleColumns:
    roles = columns.find_role_columns(table.names, table.unique_location)
    require_text_column(roles, table.names, table.unique_location, columns.remembered)
    if labelled is not False and "category" not in roles:
        if indicator_indices := find_one_hot_columns(table, roles):
            roles["category"] = indicator_indices
        elif labelled:
            raise NewscatError(
                f"{table.unique_location} has no category column, only {format_names(table.names)}. "
                "Name it with `category_column`, or for one-hot columns each of them."
            )
    if "split" in roles:
        values: set[str | None] = set()
        for piece in table.pieces if labelled else table.pieces[:1]:
            values.update(pc.unique(_normalize_splits(piece(roles["split"]).columns[0])).to_pylist())
            if values - _SPLIT_VALUES:
                break
        if unknown_values := sorted(filter(None, values - _SPLIT_VALUES)):
            name = table.names[roles.pop("split")[0]]
            if labelled and values & {"test", "train"}:
                _log.warning(
                    "%s: column '%s' has '%s' besides Test and Train, so no rows are held out.",
                    *(table.location, name, unknown_values[0][:40]),
                )
    return roles


def has_text(table: pa.Table) -> NDArray[np.bool_]:
    """Return a mask, of shape (rows,), of the rows with a non-blank title or text."""
    return _is_non_blank(table["title"]) | _is_non_blank(table["text"])


def is_example(table: pa.Table) -> NDArray[np.bool_]:
    """Return a mask, of shape (rows,), of the rows with both a text and a label."""
    cells = table["category"]
    labels = pa.array(list(filter(is_label, pc.unique(cells).to_pylist())), cells.type)
    return has_text(table) & np.asarray(pc.is_in(cells, labels).to_numpy(), np.bool_)


def warn_skipped(count: int, first_locations: Sequence[str]) -> None:
    """Log a warning that `count` rows were skipped, naming up to `MAX_REPORTED_SKIPS` of them."""
    if count:
        locations = "; ".join(first_locations[:MAX_REPORTED_SKIPS])
        _log.warning("Skipped %s with no text or no label: %s", pluralize(count, "row"), locations)


def _is_non_blank(texts: pa.ChunkedArray) -> NDArray[np.bool_]:
    return np.asarray(
        pc.invert(pc.or_(pc.equal(texts, ""), pc.utf8_is_space(texts))).fill_null(False).to_numpy()
    )
