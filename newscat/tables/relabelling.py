"""Changes the labels of single rows, in the form in which their table stores labels."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from newscat.exceptions import NewscatError, UsageError
from newscat.frames import NativeFrame
from newscat.frames.adapter import open_frame
from newscat.frames.roles import find_unused_name
from newscat.tables.formats import get_extension
from newscat.tables.label_cells import encode_labels
from newscat.tables.labels import Labels, parse_labels
from newscat.tables.round_trip import ROUND_TRIP_SUFFIXES, CellChanges, RoundTrip
from newscat.tables.source_rows import SourceRows, iterate_rows
from newscat.tables.stories import distinct_rows
from newscat.tables.writing import check_output
from newscat.types import CategoryPath, path_text
from newscat.utils.files import StrPath

_LABEL_ROLES = ("category", "subcategory")


class Relabeller:
    """The labels of `rows`, and copies with other labels. A table without labels gains `new_column`."""

    def __init__(self, rows: SourceRows, new_column: str) -> None:
        self.rows, self._source = rows, rows.source
        self._new_column = find_unused_name(new_column, rows.names)
        cells, self._cell_ids = distinct_rows(rows.stories, _LABEL_ROLES)
        self._cell_counts = np.bincount(self._cell_ids).tolist()
        self.tree, labels = parse_labels(
            dict(zip(cells, self._cell_counts, strict=True)), flat=self._source.columns.flat
        )
        self._cell_labels = [labels[cell] for cell in cells]

    def get_labels(self, index: int) -> Labels:
        return self._cell_labels[int(self._cell_ids[index])]

    def find_rows(self, path: CategoryPath) -> list[int]:
        """Return the indices of the rows labelled with `path` or with one of its subcategories."""
        matches = [any(label[: len(path)] == path for label in labels) for labels in self._cell_labels]
        return list(map(int, np.flatnonzero(np.array(matches)[self._cell_ids])))

    def resolve_labels(self, text: str) -> Labels:
        """Parse `a|b`. Raises UsageError for a label that no row has, since it may be a typing error."""
        try:
            return tuple(sorted({self.tree.resolve(label) for label in text.split("|")}))
        except UsageError as error:
            raise UsageError(f"{error} Type a new category in the label's own column.") from error

    def parse_labels(self, category: str, subcategory: str) -> Labels:
        """Parse a row's label cells, which may name new categories."""
        if not subcategory and (path := self.tree.find(category)):
            return (path,)
        cell = category, subcategory
        return parse_labels({cell: 1}, self.tree, flat=self._source.columns.flat, extend=True)[1][cell]

    def relabel_frame(self, labels_by_row: Mapping[int, Labels]) -> NativeFrame:
        """Return the source's frame with the new labels."""
        frame = self._source.frame
        assert frame is not None
        if "category" not in self._source.roles[0]:
            frame = open_frame(frame.with_columns({self._new_column: pa.nulls(frame.row_count, pa.string())}))
        values_by_column: dict[int, dict[int, object]] = defaultdict(dict)
        for row_number, values in self._build_changes(labels_by_row)[0].items():
            for column_index, value in values.items():
                values_by_column[column_index][row_number - 1] = value
        native = frame.with_columns({})
        for column_index, values in values_by_column.items():
            native = open_frame(native).with_cells(column_index, values)
        return native

    def write(self, output: StrPath, labels_by_row: Mapping[int, Labels]) -> None:
        """Write the source to `output` with the new labels. Raises NewscatError on failure."""
        tables = self._source.tables
        check_output(output, [table.location for table in tables], ROUND_TRIP_SUFFIXES)
        has_labels = ["category" in roles for roles in self._source.roles]
        if any(has_labels) and not all(has_labels):
            raise NewscatError(f"{tables[has_labels.index(False)].unique_location} has no category column.")
        names = {path_text(path) for labels in labels_by_row.values() for path in labels}
        round_trip = RoundTrip(
            tables, get_extension(output), [] if all(has_labels) else [self._new_column], names
        )
        round_trip.write_changes(output, self._build_changes(labels_by_row))

    def _build_changes(self, labels_by_row: Mapping[int, Labels]) -> list[CellChanges]:
        labels_by_table: list[dict[int, Labels]] = [{} for _ in self._source.tables]
        for index, labels in labels_by_row.items():
            table_index, row_number = self.rows.locate(index)
            labels_by_table[table_index][row_number] = labels
        changes: list[CellChanges] = []
        for table_index, table_labels in enumerate(labels_by_table):
            cells = self._encode_labellings(table_index, set(table_labels.values())) if table_labels else {}
            changes.append({row_number: cells[labels] for row_number, labels in table_labels.items()})
        return changes

    def _encode_labellings(
        self, table_index: int, labellings: set[Labels]
    ) -> dict[Labels, dict[int, object]]:
        """Return the label cells by column index for each of `labellings`.

        They are copied from a row with the same labels where there is one, which keeps their type and form.
        """
        table, role_columns = self._source.tables[table_index], self._source.role_columns[table_index]
        category_indices = role_columns.get("category", (len(table.names),))
        column_indices = [*category_indices, *role_columns.get("subcategory", ())]
        examples = self._find_examples(table_index)
        row_numbers = {number: labels for labels, number in examples.items()}
        example_cells = {
            row_numbers[number]: {index: cells[index] for index in column_indices}
            for number, cells in iterate_rows(table, row_numbers)
        }
        template = next(iter(example_cells.values()), dict.fromkeys(column_indices))
        names = [table.names[index] if index < len(table.names) else "" for index in category_indices]

        def encode_cells(labels: Labels) -> dict[int, object]:
            if "subcategory" not in role_columns or not any(path[1:] for path in labels):
                categories, subcategories = list(map(path_text, labels)), None
            else:
                categories, subcategories = (
                    [path[0] for path in labels],
                    "|".join(path[-1] for path in labels),
                )
            cells = encode_labels(categories, names, [template[index] for index in category_indices])
            return dict(zip(column_indices, [*cells, subcategories], strict=False))

        return {labels: example_cells.get(labels) or encode_cells(labels) for labels in labellings}

    def _find_examples(self, table_index: int) -> dict[Labels, int]:
        """Return for each set of labels the number of a row of the table that has its commonest spelling."""
        indices = self.rows.get_table_indices(table_index)
        cell_ids, offsets = np.unique(self._cell_ids[indices.start : indices.stop], return_index=True)
        ranked = sorted(
            zip(cell_ids.tolist(), offsets.tolist(), strict=True), key=lambda pair: self._cell_counts[pair[0]]
        )
        return {
            self._cell_labels[cell_id]: self.rows.locate(indices[offset])[1]
            for cell_id, offset in ranked
            if self._cell_labels[cell_id]
        }
