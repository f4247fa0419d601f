"""An in-memory labelled dataset."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from newscat.exceptions import NewscatError
from newscat.tables.labels import Labels, parse_labels
from newscat.tables.raw import from_arrow
from newscat.tables.stories import TEXT_ROLES, StorySource, distinct_rows, is_example
from newscat.taxonomy.tree import Tree
from newscat.utils import format_list

type Rows = NDArray[np.integer]
"""Row indices into a `Labelled`."""
_EXCERPT_CHARACTERS = 300
_LABEL_ROLES = ("category", "subcategory")


@dataclass(frozen=True, eq=False)
class LabelledTable:
    """The rows that have both text and a label."""

    source: StorySource
    table: pa.Table
    tree: Tree
    labellings: list[Labels]
    """Each distinct set of labels, in order."""
    label_ids: NDArray[np.int64]
    """Each row's index in `labellings`."""
    skipped: pa.Table
    """The `file` and `row` of the unusable rows."""
    source_indices: Rows
    """Each row's index in the table that was read, which includes the unusable rows."""

    @classmethod
    def of(
        cls, source: StorySource, table: pa.Table, tree: Tree | None, *, extend: bool = True
    ) -> LabelledTable:
        """Build from `table`, read from `source`. Labels take `tree`'s spelling; `extend` allows new ones."""
        is_usable = is_example(table)
        if not is_usable.any():
            raise NewscatError(f"No row of {source.tables[0].location} has both a text and a category.")
        skipped = table.select(["file", "row"]).filter(~is_usable)
        table = (table.filter(is_usable) if len(skipped) else table).combine_chunks()
        cells, cell_ids = distinct_rows(table, _LABEL_ROLES)
        cell_counts = dict(zip(cells, np.bincount(cell_ids).tolist(), strict=True))
        tree, paths = parse_labels(cell_counts, tree, flat=source.columns.flat, extend=extend)
        ids_by_labels = {labels: index for index, labels in enumerate(sorted(set(paths.values())))}
        label_ids = np.array([ids_by_labels[paths[cell]] for cell in cells])[cell_ids]
        return cls(source, table, tree, list(ids_by_labels), label_ids, skipped, np.flatnonzero(is_usable))

    def __len__(self) -> int:
        return len(self.label_ids)

    @property
    def subject(self) -> str:
        """A sentence naming the data files, without their directories, for reports."""
        return f"Data: {format_list([PurePath(file).name for file in self._file_names], max_items=3)}."

    @cached_property
    def held_out(self) -> NDArray[np.bool_]:
        return np.asarray(self.table["held_out"].to_numpy())

    @cached_property
    def text_ids(self) -> NDArray[np.int32]:
        """Shape (rows,). Rows whose texts differ only in case and white space share an id."""
        folded = pc.utf8_lower(_join_title_and_text(self.table))
        keys = pc.utf8_trim_whitespace(pc.replace_substring_regex(folded, r"\s\s+|[\t\n\r\xa0]", " "))
        return np.asarray(pc.dictionary_encode(keys.combine_chunks()).indices)

    def labels(self, row: int) -> Labels:
        return self.labellings[int(self.label_ids[row])]

    def sizes(self, rows: Rows | slice = slice(None)) -> dict[Labels, int]:
        """Return the number of `rows` with each set of labels."""
        counts = np.bincount(self.label_ids[rows]).tolist()
        return {self.labellings[index]: count for index, count in enumerate(counts) if count}

    def texts(self, rows: Rows) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
        """Return the texts and the titles of `rows`, as `Model.classify` takes them."""
        return self.table["text"].take(rows), self.table["title"].take(rows)

    def get_excerpts(self, rows: Rows | Sequence[int]) -> list[str]:
        texts = _join_title_and_text(self.table.select(["title", "text"]).take(np.asarray(rows, np.int64)))
        starts = pc.utf8_slice_codeunits(
            pc.utf8_trim_whitespace(texts), 0, _EXCERPT_CHARACTERS + 1
        ).to_pylist()
        return [
            text if len(text) <= _EXCERPT_CHARACTERS else f"{text[: _EXCERPT_CHARACTERS - 1]}…"
            for text in starts
        ]

    def places(self, rows: Rows | Sequence[int]) -> list[int | str]:
        return self._format_locations(self.table.select(["file", "row"]).take(np.asarray(rows, np.int64)))

    def skipped_places(self, most: int) -> list[int | str]:
        return self._format_locations(self.skipped.slice(0, most))

    def part(self, rows: Rows) -> StorySource:
        """Return `rows` as a source for training."""
        if not len(rows):
            raise NewscatError("Too few different texts are left to train on.")
        table = self.table.select(TEXT_ROLES).take(rows)
        roles = {role: index for index, role in enumerate(TEXT_ROLES) if table[index].null_count < len(table)}
        return StorySource([from_arrow(table, self.source.tables[0].location)], [roles], self.source.columns)

    def _format_locations(self, table: pa.Table) -> list[int | str]:
        """Return row numbers, as `file:row` if there are several files."""
        row_numbers: list[int | str] = table["row"].to_pylist()
        if len(self._file_names) == 1:
            return row_numbers
        files = map(self._file_names.get, table["file"].to_pylist())
        return [f"{file}:{row}" for file, row in zip(files, row_numbers, strict=True)]

    @cached_property
    def _file_names(self) -> dict[str, str]:
        """Base names by path, or whole paths if the base names are not unique."""
        files = [
            file for table in (self.table, self.skipped) for file in pc.unique(table["file"]).to_pylist()
        ]
        names = {file: PurePath(file).name for file in files}
        return names if len(set(names.values())) == len(names) else {file: file for file in files}


def is_test_for(source: StorySource, tree: Tree) -> bool:
    """Return whether every label of `source` is in `tree` and no row is held out."""
    for partition in source.partitions:
        table = partition.read(only=("category", "subcategory", "split"))
        label_tree, _ = parse_labels(
            dict.fromkeys(distinct_rows(table, _LABEL_ROLES)[0], 1),
            tree,
            flat=source.columns.flat,
            extend=True,
        )
        if len(label_tree.paths) > len(tree.paths) or pc.any(table["held_out"]).as_py():
            return False
    return True


def _join_title_and_text(table: pa.Table) -> pa.ChunkedArray:
    space = pa.scalar(" ", pa.large_string())
    return pc.binary_join_element_wise(table["title"].fill_null(""), table["text"].fill_null(""), space)
