"""`newscat.apply_corrections`: reads the answers to suggested labels, and writes the corrected table."""

import re
from collections.abc import Iterator
from typing import Unpack

from newscat.evaluation.suggestions import NEW_LABEL_COLUMN
from newscat.exceptions import NewscatError, UsageError
from newscat.frames import NativeFrame
from newscat.frames.cells import as_strings
from newscat.frames.roles import find_unused_name
from newscat.tables.columns import ColumnArguments, Columns
from newscat.tables.formats import open_tables
from newscat.tables.labels import Labels, format_labels
from newscat.tables.raw import RawTable
from newscat.tables.relabelling import Relabeller
from newscat.tables.source_rows import SourceRows
from newscat.tables.stories import StorySource, derive_role_columns, open_stories, resolve_columns
from newscat.taxonomy import label_key
from newscat.training.dataset import StoryInput
from newscat.types import CategoryPath
from newscat.utils.files import StrPath

SUSPECTS_TITLE, SPELLINGS_TITLE = "Possibly mislabelled", "Possible misspellings"
"""The sheets of an audit that take answers."""
_ANSWERS = {
    **dict.fromkeys(("y", "yes", "x", "ok", "true", "1"), True),
    **dict.fromkeys(("n", "no", "false", "0"), False),
}
_MAX_LISTED_ERRORS = 10
_COMPARED_CHARACTERS = 200
type _Record = dict[str, str]


def apply_corrections(
    source: StoryInput,
    corrections: StoryInput,
    output: StrPath | None = None,
    **column_arguments: Unpack[ColumnArguments],
) -> NativeFrame | None:
    """Give the rows of `source` the labels that `corrections` accepts. `source` itself is not changed.

    Args:
        corrections: A table from `audit` or `review` of `source`. Under `accept`, a row has `y` or True for
            its `suggested` label, or another category. A label that was changed in its own column counts too.
        output: The table to write. Without it, `source` must be a frame, and a corrected one is returned.
        column_arguments: How to read `source`, as in `train`.

    Raises:
        NewscatError: An answer is invalid, or its row of `source` has changed. Nothing is written.
    """
    stories = open_stories(source, resolve_columns(source, column_arguments, {}), labelled=None)
    if output is None and stories.frame is None:
        raise UsageError("Give `output`, the table to write.")
    relabeller, labels = read_corrections(stories, corrections)
    if output is None:
        return relabeller.relabel_frame(labels)
    relabeller.write(output, labels)
    return None


def read_corrections(stories: StorySource, corrections: StoryInput) -> tuple[Relabeller, dict[int, Labels]]:
    """Return the writer for `stories`, and the new labels by row index. Raises as `apply_corrections`."""
    rows = SourceRows(stories, stories.read())
    reader = _AnswerReader(rows, Relabeller(rows, NEW_LABEL_COLUMN))
    tables = open_tables(corrections, Columns())
    if sheets := [
        name
        for name in (SPELLINGS_TITLE, SUSPECTS_TITLE)
        if name in (tables[0].sheet, *tables[0].other_sheets)
    ]:
        tables = open_tables(corrections, Columns(sheet=sheets))
    renamed: dict[int, Labels] = {}
    answered: dict[int, Labels] = {}
    errors = []
    for table in tables:
        is_spelling = table.sheet == SPELLINGS_TITLE
        for row_number, record in reader.read_records(table):
            try:
                for index, labels in reader.rename(record) if is_spelling else reader.answer(record):
                    if is_spelling:
                        renamed[index] = labels
                    elif answered.setdefault(index, labels) != labels:
                        raise UsageError(
                            f"An earlier row gives the label '{format_labels(answered[index])}'."
                        )
            except NewscatError as error:
                errors.append(f"  {table.unique_location}, row {row_number}: {error}")
    if len(errors) > _MAX_LISTED_ERRORS:
        errors[_MAX_LISTED_ERRORS:] = [f"  and {len(errors) - _MAX_LISTED_ERRORS:,} more"]
    if errors:
        raise NewscatError("\n".join(["No correction was applied:", *errors]))
    relabeller = reader.relabeller
    labels_by_row = {index: reader.apply_renames(labels) for index, labels in (renamed | answered).items()}
    return relabeller, {
        index: labels for index, labels in labels_by_row.items() if labels != relabeller.get_labels(index)
    }


def _get_name_keys(*cells: str) -> set[str]:
    """Return the category names in `cells`, however they are joined or spelled."""
    return {label_key(name) for cell in cells for name in re.split(r"[|/,;\[\]{}]", cell.lstrip("'"))} - {""}


def _normalize_text(text: str | None) -> str:
    """Return what survives of `text` in a spreadsheet."""
    return "".join(filter(str.isalpha, label_key((text or "")[: 10 * _COMPARED_CHARACTERS])))[
        :_COMPARED_CHARACTERS
    ]


class _AnswerReader:
    def __init__(self, rows: SourceRows, relabeller: Relabeller) -> None:
        self.rows, self.relabeller = rows, relabeller
        self._renames: dict[CategoryPath, CategoryPath] = {}

    def read_records(self, table: RawTable) -> Iterator[tuple[int, _Record]]:
        """Yield (row number, cells) by the default name of newscat's columns, and by role for others."""
        is_spelling, input_names = table.sheet == SPELLINGS_TITLE, self.rows.names
        fields = ("label", "like", "accept") if is_spelling else ("row", "given", "suggested", "accept")
        keys = [name.strip().casefold() for name in table.names]
        names = {field: find_unused_name(field, [] if is_spelling else input_names) for field in fields}
        if missing := [name for name in names.values() if name not in keys]:
            raise NewscatError(
                f"{table.unique_location} has no column '{missing[0]}'. Give a table from audit or review."
            )
        role_names = {
            "category": [find_unused_name(NEW_LABEL_COLUMN, input_names)]
        } | self.rows.source.get_column_names()
        role_columns = {
            role: tuple(map(table.names.index, column_names))
            for role, column_names in role_names.items()
            if not is_spelling and set(column_names) <= set(table.names)
        }
        table, indices = derive_role_columns(table, role_columns)
        indices |= {field: keys.index(name) for field, name in names.items()}
        for piece in table.pieces:
            batch = piece(list(indices.values()))
            columns = (as_strings(cells).to_pylist() for cells in batch.columns)
            for row_number, *cells in zip(batch.row_numbers, *columns, strict=True):
                yield (
                    int(row_number),
                    {name: (cell or "").strip() for name, cell in zip(indices, cells, strict=True)},
                )

    def rename(self, record: _Record) -> list[tuple[int, Labels]]:
        """Return the rows with a misspelled label whose replacement `record` accepts."""
        if not (labels := self._parse_accept(record["accept"], record["like"])):
            return []
        old_path = self.relabeller.resolve_labels(record["label"].lstrip("'"))[0]
        self._renames.setdefault(old_path, labels[0])
        return [(index, self.relabeller.get_labels(index)) for index in self.relabeller.find_rows(old_path)]

    def apply_renames(self, labels: Labels) -> Labels:
        """A top category's new name applies to its subcategories too."""
        paths = map(self._follow_renames, labels)
        return tuple(sorted({(*self._follow_renames(path[:1]), *path[1:])[:2] for path in paths}))

    def _follow_renames(self, path: CategoryPath) -> CategoryPath:
        """A misspelling's replacement may be replaced in turn."""
        visited = set()
        while path in self._renames and path not in visited:
            visited.add(path)
            path = self._renames[path]
        return path

    def answer(self, record: _Record) -> list[tuple[int, Labels]]:
        """Return the row that `record` is about with its new labels, unless it has no answer."""
        labels = self._parse_accept(record["accept"], record["suggested"])
        typed = record.get("category", ""), record.get("subcategory", "")
        if typed[0] and _get_name_keys(*typed) != _get_name_keys(record["given"]):
            typed_labels = self.relabeller.parse_labels(*typed)
            if labels and labels != typed_labels:
                raise UsageError(f"It accepts '{format_labels(labels)}', but its label is '{typed[0]}'.")
            labels = typed_labels
        if not labels:
            return []
        if (index := self.rows.find_row(record["row"])) is None:
            raise UsageError(f"The input has no row '{record['row'][:100]}'.")
        if any(
            _normalize_text(record[role]) != _normalize_text(self.rows.stories[role][index].as_py())
            for role in ("title", "text")
            if role in record
        ):
            raise UsageError(f"Row {record['row']} of the input has another text. Was it sorted or edited?")
        current = self.relabeller.get_labels(index)
        if current != labels and _get_name_keys(format_labels(current)) != _get_name_keys(record["given"]):
            raise UsageError(f"Row {record['row']} of the input has since become '{format_labels(current)}'.")
        return [(index, labels)]

    def _parse_accept(self, answer: str, suggested: str) -> Labels:
        """Return the labels that `answer` selects, or none if it is blank or declines."""
        if (is_accepted := _ANSWERS.get(label_key(answer))) is None:
            return self.relabeller.resolve_labels(answer) if answer else ()
        if (path := self.relabeller.tree.find(answer)) and is_accepted != (
            label_key(answer) == label_key(suggested)
        ):
            raise UsageError(
                f"'{answer}' may mean the category '{path[0]}'. Type y, or leave the cell empty."
            )
        return self.relabeller.parse_labels(re.sub("^'(?=[-+=@])", "", suggested), "") if is_accepted else ()
