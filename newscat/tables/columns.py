"""The options for reading a table: its sheet, its encoding and the roles of its columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypedDict, Unpack

from newscat.exceptions import did_you_mean
from newscat.frames.roles import (
    DEFAULT_COLUMN_NAMES,
    ColumnNames,
    NamesByRole,
    RoleColumns,
    find_role_columns,
    to_name_list,
)
from newscat.frames.roles import normalize_column_name as normalize_column_name

HEADER_SEARCH_ROWS = 30


class ColumnArguments(TypedDict, total=False):
    """The keyword arguments that stand for `Columns` in the Python API, named as the flags are."""

    title_column: ColumnNames
    text_column: ColumnNames
    category_column: ColumnNames
    subcategory_column: str | None
    publisher_column: str | None
    sheet: ColumnNames
    encoding: str | None
    flat: bool


@dataclass(frozen=True)
class Columns:
    """Options for reading a table.

    `title`, `text`, `category`, `subcategory` and `publisher` name the column for that role; None selects it
    from `DEFAULT_COLUMN_NAMES`. `sheet` names a workbook's sheet, and `encoding` a text file's codec.
    Several names for `title`, `text`, `category` or `sheet` are combined.
    """

    title: ColumnNames = None
    text: ColumnNames = None
    category: ColumnNames = None
    subcategory: ColumnNames = None
    publisher: ColumnNames = None
    sheet: ColumnNames = None
    encoding: str | None = None
    flat: bool = False
    """A `/` in a label is part of its name."""
    lists: tuple[str, ...] = ()
    """The names of columns that hold comma-separated lists."""
    remembered: NamesByRole = field(default_factory=dict, hash=False)
    """The columns of a model's training data, which take precedence over the default names."""

    @classmethod
    def from_arguments(cls, **arguments: Unpack[ColumnArguments]) -> Columns:
        """Convert keyword arguments. Raises TypeError for an unknown one."""
        if unknown := arguments.keys() - ColumnArguments.__optional_keys__:
            hint = did_you_mean(name := min(unknown), ColumnArguments.__optional_keys__)
            raise TypeError(f"Unexpected keyword argument '{name}'.{hint}")
        fields: dict[str, Any] = {name.removesuffix("_column"): value for name, value in arguments.items()}
        return cls(**fields)

    def with_remembered(self, names: NamesByRole) -> Columns:
        return replace(self, remembered=names)

    def _get_explicit_names(self) -> dict[str, list[str]]:
        return {role: to_name_list(getattr(self, role, None)) for role in DEFAULT_COLUMN_NAMES}

    @cached_property
    def _known_keys(self) -> set[str]:
        name_lists = (*self._get_explicit_names().values(), *self.remembered.values(), self.lists)
        return {
            *" ".join(DEFAULT_COLUMN_NAMES.values()).split(),
            *(normalize_column_name(name) for names in name_lists for name in names),
        }

    def count_known_names(self, row: Sequence[object]) -> int:
        """Return how many distinct cells of `row` are recognized column names."""
        return len(self._known_keys & {normalize_column_name(str(cell)[:100]) for cell in row})

    def find_header_row(self, rows: Sequence[Sequence[object]]) -> int:
        """Return the index of the row with the most recognized names, or else of the first widest row."""
        filled_counts = [sum(cell not in (None, "") for cell in row) for row in rows[:HEADER_SEARCH_ROWS]]
        widest_index = filled_counts.index(max(filled_counts))
        # The header cannot be below the first full-width row.
        return max(
            range(widest_index + 1),
            key=lambda index: (self.count_known_names(rows[index]), filled_counts[index], -index),
        )

    def find_role_columns(self, names: Sequence[str], location: str) -> RoleColumns:
        """Return the indices in `names` of each role's columns. `location` names the table in errors.

        Raises:
            UsageError: An explicitly named column is missing, or a required role's name occurs twice.
        """
        return find_role_columns(names, location, self._get_explicit_names(), self.remembered)

    def roles(self, names: Sequence[str], location: str) -> dict[str, int]:
        """Like `find_role_columns`, but with only the first column of each role."""
        return {role: indices[0] for role, indices in self.find_role_columns(names, location).items()}
