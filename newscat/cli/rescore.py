"""`newscat rescore` and `newscat tags`: the database's main model, and the extra models beside it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from newscat.archive.rescoring import Rescored
from newscat.cli.inputs import forward_options, open_existing_archive, open_group_archive
from newscat.cli.options import AsJson, Database, Scheduler, TreePath
from newscat.cli.output import (
    print_json,
    print_line,
    print_stderr,
    print_table,
    print_text,
    to_one_line,
    track_progress,
)
from newscat.exceptions import UsageError
from newscat.types import DEFAULT_THRESHOLD
from newscat.utils import pluralize

app = typer.Typer()
_MAX_MOVES = 15


@app.command("rescore")
def rescore_stories(
    model: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="A model file, or 'bundled'.", show_default="the database's"),
    ] = None,
    tree: TreePath = None,
    threshold: Annotated[
        float | None,
        typer.Option(
            min=0, max=1, help="Under this confidence, keywords decide.", show_default="the database's"
        ),
    ] = None,
    change_tree: Annotated[
        bool,
        typer.Option("--change-tree", help="Accept a model whose categories differ from the present ones."),
    ] = False,
    restore: Annotated[
        bool, typer.Option("--restore", help="Go back to the model that the last rescore or learn replaced.")
    ] = False,
    scheduler: Scheduler = None,
    db: Database = None,
    as_json: AsJson = False,
) -> None:
    """Make another model the database's, and categorize its stories again. Corrections stay."""
    if restore and (model or tree or threshold is not None):
        raise UsageError("--restore brings back a model with its keywords and threshold, so give it alone.")
    from newscat.parallel.cluster import connect_client

    resume_command = "`newscat rescore`" if restore else "the same command"
    with (
        open_existing_archive(db) as archive,
        connect_client(scheduler) as client,
        handle_interrupt(resume_command),
        track_progress() as report,
    ):
        if restore:
            result = archive.restore_model(client=client, report=report)
        else:
            result = archive.rescore(
                model, tree=tree, threshold=threshold, change_tree=change_tree, client=client, report=report
            )
    if as_json:
        print_json(result.as_dict())
    else:
        print_rescored(result)


@contextmanager
def handle_interrupt(command: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print_stderr(f"Stopped. What was done is kept, and {command} does the rest.")
        raise


def print_rescored(result: Rescored) -> None:
    model = to_one_line(f"{result.model.name} ({result.model.digest[:12]})")
    if not result.stories:
        print_text(f"Every story already has the verdict of {model}.")
    else:
        suffix = f" Corrections kept: {result.corrections:,}." if result.corrections else ""
        print_text(
            f"Rescored {pluralize(result.stories, 'story')} with {model}: {result.moved:,} moved.{suffix}"
        )
    if result.moves:
        rows = [(f"{move.stories:,}", move.before, move.after) for move in result.moves[:_MAX_MOVES]]
        if others := sum(move.stories for move in result.moves[_MAX_MOVES:]):
            rows.append((f"{others:,}", "in other moves", ""))
        print_table(["stories", "from", "to"], rows, ["stories"])
    if unknown_labels := ", ".join(result.labels_outside_tree):
        print_stderr(
            to_one_line(f"Labels that this tree lacks are kept, but teach nothing: {unknown_labels}.")
        )


tags = typer.Typer()
app.add_typer(tags, name="tags")
TagName = Annotated[str, typer.Argument(metavar="NAME", help="The tag's name.")]


@tags.callback(invoke_without_command=True)
def _run_default_command(context: typer.Context, db: Database = None, as_json: AsJson = False) -> None:
    """Named extra models, such as an NBA filter, that run beside the main one."""
    if context.invoked_subcommand is None:
        list_tags(context, db, as_json)
    forward_options(context)


@tags.command("list")
def list_tags(context: typer.Context, db: Database = None, as_json: AsJson = False) -> None:
    """Show the tags, and how many stories have each."""
    with open_group_archive(context, db) as archive:
        stored_tags = archive.tags()
    if as_json:
        print_json({"tags": [tag.as_dict() for tag in stored_tags]})
    elif not stored_tags:
        print_stderr("There are no tags. Add one with `newscat tags add NAME --model MODEL`.")
    else:
        rows = [
            (tag.name, f"{tag.stories:,}", f"{tag.labels:,}", tag.model, tag.threshold) for tag in stored_tags
        ]
        print_table(
            ["tag", "stories", "labels", "model", "threshold"], rows, ["stories", "labels", "threshold"]
        )
    for tag in stored_tags:
        if not tag.complete:
            print_stderr(
                to_one_line(f"'{tag.name}' has not reached all the older stories. Add it again to finish.")
            )


@tags.command("add")
def add_tag(
    context: typer.Context,
    name: TagName,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="PATH", help="A model file, or 'bundled'. Without one, people and rules give the tag."
        ),
    ] = None,
    threshold: Annotated[
        float, typer.Option(min=0, max=1, help="How sure the model must be. Higher tags fewer stories.")
    ] = DEFAULT_THRESHOLD,
    db: Database = None,
    as_json: AsJson = False,
) -> None:
    """Add a tag, and run its model on the stored stories and all new ones. Their categories stay."""
    with (
        open_group_archive(context, db) as archive,
        handle_interrupt("the same command"),
        track_progress() as report,
    ):
        tag = archive.add_tag(name, model, threshold=threshold, report=report)
    if as_json:
        print_json(tag.as_dict())
    else:
        print_line(f"Stories with the tag '{tag.name}': {tag.stories:,}. Filter by it with --tag.")
        print_stderr("`newscat correct ID --add-tag NAME` and `--remove-tag NAME` teach it.")


@tags.command("remove")
def remove_tag(context: typer.Context, name: TagName, db: Database = None, as_json: AsJson = False) -> None:
    """Take a tag off every story, and forget its model."""
    with open_group_archive(context, db) as archive:
        count = archive.remove_tag(name)
    if as_json:
        print_json({"removed": name, "stories": count})
    else:
        print_line(f"Removed the tag '{name}'. Stories that had it: {count:,}.")
