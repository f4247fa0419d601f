"""Opening the databases, models and tables that a command names."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from newscat.cli.output import print_stderr
from newscat.exceptions import NewscatError, UsageError
from newscat.tables.columns import Columns
from newscat.types import NO_MODEL
from newscat.utils import format_list

if TYPE_CHECKING:
    from newscat.archive import Archive
    from newscat.model.model import Model
    from newscat.tables.stories import StorySource


_log = logging.getLogger(__name__)


def check_model_output(output: Path, inputs: Iterable[object]) -> None:
    """Raise UsageError if writing a model to `output` would overwrite an input, a database or a table."""
    from newscat.storage.corpus import is_database
    from newscat.tables.formats import TABLE_READERS, get_extension
    from newscat.tables.writing import check_output

    check_output(output, inputs)
    if is_database(output) or (output.exists() and get_extension(output) in TABLE_READERS):
        raise UsageError(f"{output} holds data, not a model. Give the output another name.")


def choose_model(path: str | None, tree_path: Path | None) -> tuple[Model, str]:
    """Return the model that --model and --tree select, and its description.

    A tree replaces a model's keyword rules. Without `path`, a tree of other categories is used alone.
    """
    from newscat.model.file import BUNDLED
    from newscat.model.model import Model, load

    if tree_path is None:
        if path == NO_MODEL:
            raise UsageError(f"--model {NO_MODEL} needs a --tree with keywords.")
        return load(path), path or BUNDLED
    from newscat.tables.taxonomy import load_tree

    tree, description = load_tree(tree_path), f"the keywords of {tree_path} alone"
    if path == NO_MODEL:
        return Model.from_rules(tree), description
    try:
        return load(path).with_rules(tree), f"{path or BUNDLED}, with the keywords of {tree_path}"
    except UsageError:
        if path is not None:
            raise
    return Model.from_rules(tree), f"{description}, as its categories are not the bundled model's"


def open_input(sources: list[str], columns: Columns, *, labelled: bool) -> StorySource:
    """Open tables or a database, and print the columns that were selected."""
    from newscat.training.api import open_source

    selected = columns if labelled else replace(columns, category=None, subcategory=None, publisher=None)
    source = open_source(sources, selected, labelled=labelled)
    report_input(source, None if labelled else ("title", "text"))
    return source


def report_input(source: StorySource, roles: tuple[str, ...] | None = None) -> None:
    """Print which sheets of `source` were read, and the columns of `roles`, by default of all."""
    print_stderr(source.describe(roles))
    if source.other_sheets:
        sheets = format_list([f"'{name}'" for name in source.other_sheets])
        print_stderr(f"Sheets not read: {sheets}. To include them, name each sheet with --sheet.")


def open_archive(path: Path | None) -> Archive:
    from newscat.archive import Archive

    archive = Archive(path)
    _log.debug("Database: %s", archive.path)
    return archive


def open_existing_archive(path: Path | None) -> Archive:
    """Open the database at `path`. Raises NewscatError if there is none."""
    archive = open_archive(path)
    if not archive.database.exists:
        raise NewscatError(f"There is no database at {archive.path}. `newscat ingest FEED` makes one.")
    return archive


def forward_options(context: typer.Context) -> None:
    """Make a group's options the defaults of its subcommand."""
    context.default_map = {context.invoked_subcommand or "": context.params}


def open_group_archive(context: typer.Context, db: Path | None) -> Archive:
    """Open a subcommand's database. A `--db` before the subcommand overrides NEWSCAT_DB too."""
    source = context.get_parameter_source("db")
    group_value = context.parent and context.parent.params.get("db")
    return open_archive(db if source and source.name == "COMMANDLINE" else group_value or db)
