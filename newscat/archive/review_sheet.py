"""Review questions as a spreadsheet, and the answers that come back in it."""

import os
from collections.abc import Callable, Iterator, Sequence

from newscat.exceptions import NewscatError, UsageError
from newscat.storage.review import Question
from newscat.tables.columns import Columns, normalize_column_name
from newscat.tables.formats import get_extension, open_tables
from newscat.tables.raw import as_strings
from newscat.tables.writing import OUTPUT_SUFFIXES, TableFormat, check_output
from newscat.taxonomy.tree import Tree
from newscat.types import CategoryPath, path_text

_COLUMN_NAMES = ("id", "category", "suggestion", "alternatives", "title", "text", "url", "database")
_ACCEPT_ANSWERS = ("y", "yes")
_MAX_LISTED_ERRORS = 10
_MAX_CELL_LENGTH = 2000


def write_questions(
    path: str | os.PathLike[str], questions: Sequence[Question], identity: str, first_seen: dict[int, str]
) -> None:
    """Write one row for each question. Raises `UsageError` if `path` exists.

    Each row names the database's `identity` and the story's `first_seen`, since a restored backup reuses ids.
    """
    check_output(path, suffixes=OUTPUT_SUFFIXES)
    if os.path.lexists(path):
        raise UsageError(f"{path} exists, and may hold answers. Delete it, or give another name.")
    rows = [
        (
            question.id,
            "",
            question.choices[0].path,
            ", ".join(choice.path for choice in question.choices[1:]),
            *(cell[:_MAX_CELL_LENGTH] for cell in (question.title, question.text, question.url)),
            f"db-{identity[:8]} {first_seen[question.id]}",
        )
        for question in questions
    ]
    table_format = TableFormat(get_extension(path), _COLUMN_NAMES, marked=True)
    table_format.write(path, [table_format.encode(list(map(list, zip(*rows, strict=True))))])


def read_answers(
    path: str | os.PathLike[str],
    columns: Columns | None,
    tree: Tree,
    identity: str,
    get_first_seen: Callable[[list[int]], dict[int, str]],
) -> tuple[dict[int, CategoryPath], int]:
    """Return the label of each answered story by id, and the number of unanswered rows.

    Raises `NewscatError`, naming the rows, if any answer is invalid or is about another database's story.
    """
    answers: dict[int, CategoryPath] = {}
    blank_count, errors = 0, []
    for row_number, row in _read_rows(path, columns or Columns()):
        database_id, _, first_seen = row.get("database", "").partition(" ")
        if database_id not in ("", f"db-{identity[:8]}"):
            raise NewscatError(f"{path} came from another database. Name that one.")
        if not row["category"]:
            blank_count += 1
            continue
        try:
            story_id, label = _parse_answer(row, tree)
            if first_seen and get_first_seen([story_id]).get(story_id, first_seen) != first_seen:
                raise UsageError(f"Story {story_id} is another story since the database was restored.")
            if answers.setdefault(story_id, label) != label:
                raise UsageError(f"An earlier row puts story {story_id} in {path_text(answers[story_id])}.")
        except UsageError as error:
            errors.append(f"  row {row_number}: {error}")
    if len(errors) > _MAX_LISTED_ERRORS:
        errors[_MAX_LISTED_ERRORS:] = [f"  and {len(errors) - _MAX_LISTED_ERRORS:,} more"]
    if errors:
        raise NewscatError("\n".join([f"No answer in {path} was stored:", *errors]))
    return answers, blank_count


def _read_rows(path: str | os.PathLike[str], columns: Columns) -> Iterator[tuple[int, dict[str, str]]]:
    for table in open_tables(path, columns):
        indices = {
            normalize_column_name(name): index
            for index, name in enumerate(table.names)
            if normalize_column_name(name) in _COLUMN_NAMES
        }
        indices |= {
            role: index
            for role, index in columns.roles(table.names, table.location).items()
            if "category" in role
        }
        if not {"id", "category"} <= indices.keys():
            raise NewscatError(
                f"{table.location} needs the columns 'id' and 'category' of an exported review."
            )
        for piece in table.pieces:
            batch = piece(list(indices.values()))
            values = (as_strings(column).to_pylist() for column in batch.columns)
            for row_number, *cells in zip(batch.row_numbers, *values, strict=True):
                yield (
                    row_number,
                    {name: (cell or "").strip() for name, cell in zip(indices, cells, strict=True)},
                )


def _parse_answer(row: dict[str, str], tree: Tree) -> tuple[int, CategoryPath]:
    story_id = row["id"].removesuffix(".0")
    if not (story_id.isdecimal() and len(story_id) < 19):
        raise UsageError(f"The id {row['id'][:40]!r} is not a story's number.")
    answer = path_text(tuple(filter(None, (row["category"], row.get("subcategory")))))
    if answer.casefold() in _ACCEPT_ANSWERS and row.get("suggestion") and not tree.find(answer):
        answer = row["suggestion"]
    return int(story_id), tree.resolve(answer)
