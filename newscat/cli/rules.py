"""`newscat searches` and `newscat rules`: saved filters, and the actions that they trigger."""

import shlex
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated

import typer

from newscat.cli.filters import add_filter_flags
from newscat.cli.inputs import forward_options, open_group_archive
from newscat.cli.options import AsJson, Database
from newscat.cli.output import print_json, print_line, print_stderr, print_table
from newscat.exceptions import UsageError
from newscat.storage.filter_spec import FilterSpec, list_values
from newscat.utils import pluralize

if TYPE_CHECKING:
    from newscat.storage.rules import Action

app, searches, rules = typer.Typer(), typer.Typer(), typer.Typer()
app.add_typer(searches, name="searches")
app.add_typer(rules, name="rules")
Name = Annotated[str, typer.Argument(metavar="NAME", show_default=False)]
QueryWords = Annotated[list[str] | None, typer.Argument(metavar="[QUERY]", help="As for `newscat search`.")]
_PREVIEW_SIZE = 10


def add_query(filters: FilterSpec, words: list[str] | None) -> FilterSpec:
    return filters | {"query": " ".join(words or ())}


def format_filter(spec: Mapping[str, object]) -> str:
    """Return a stored filter as the arguments of `newscat search`."""
    arguments = list_values(spec.get("query"))
    for key in sorted(spec.keys() - {"query"}):
        for value in list_values(spec[key]):
            arguments += [f"--{key.replace('_', '-')}", value]
    return shlex.join(arguments) or "every story"


@searches.callback(invoke_without_command=True)
def _run_default_search_command(context: typer.Context, db: Database = None, as_json: AsJson = False) -> None:
    """Save filters under a name, for `--saved NAME`."""
    forward_options(context)
    if context.invoked_subcommand is None:
        list_searches(context, db, as_json)


@searches.command("add")
@add_filter_flags(omit=["query"])
def add_search(
    filters: FilterSpec,
    context: typer.Context,
    name: Name,
    query: QueryWords = None,
    db: Database = None,
    as_json: AsJson = False,
) -> None:
    """Save a query and its filters."""
    with open_group_archive(context, db) as archive:
        search = archive.save_search(name, **add_query(filters, query))
    if as_json:
        print_json(search.as_dict())
    else:
        print_line(f"Saved. `newscat search --saved {shlex.quote(search.name)}` runs it.")


@searches.command("list")
def list_searches(context: typer.Context, db: Database = None, as_json: AsJson = False) -> None:
    """Show the saved searches."""
    with open_group_archive(context, db) as archive:
        records = archive.saved_searches()
    if as_json:
        print_json({"searches": [search.as_dict() for search in records]})
    elif records:
        print_table(["name", "filter"], [(search.name, format_filter(search.filter)) for search in records])
    else:
        print_stderr("There are no saved searches. Add one with `newscat searches add NAME QUERY`.")


@searches.command("remove")
def remove_search(context: typer.Context, name: Name, db: Database = None, as_json: AsJson = False) -> None:
    """Delete a saved search. Rules and alerts that were made from it stay."""
    with open_group_archive(context, db) as archive:
        archive.remove_search(name)
    if as_json:
        print_json({"removed": name})
    else:
        print_line(f"Removed the saved search '{name}'.")


@rules.callback(invoke_without_command=True)
def _run_default_rule_command(context: typer.Context, db: Database = None, as_json: AsJson = False) -> None:
    """Mute, tag or categorize the stored and future stories that match a filter."""
    forward_options(context)
    if context.invoked_subcommand is None:
        list_rules(context, db, as_json)


@rules.command("add")
@add_filter_flags(omit=["query", "muted"])
def add_rule(
    filters: FilterSpec,
    context: typer.Context,
    name: Name,
    query: QueryWords = None,
    mute: Annotated[bool, typer.Option("--mute", help="Hide them. They stay stored.")] = False,
    add_tag: Annotated[str | None, typer.Option(metavar="NAME", help="Give them this tag.")] = None,
    set_category: Annotated[
        str | None, typer.Option(metavar="PATH", help="Put them in this category.")
    ] = None,
    preview: Annotated[bool, typer.Option("--preview", help="Show the matches, and change nothing.")] = False,
    db: Database = None,
    as_json: AsJson = False,
) -> None:
    """Add a rule, with one of --mute, --add-tag and --set-category."""
    if [mute, add_tag is not None, set_category is not None].count(True) != 1:
        raise UsageError("Give exactly one action: --mute, --add-tag NAME or --set-category PATH.")
    action: Action = "mute" if mute else "category" if add_tag is None else "tag"
    value, spec = add_tag or set_category, add_query(filters, query)
    with open_group_archive(context, db) as archive:
        if preview:
            matches = archive.preview_rule(action=action, value=value, limit=_PREVIEW_SIZE, **spec)
        else:
            rule = archive.add_rule(name, action=action, value=value, **spec)
    if as_json:
        print_json(matches.as_dict() if preview else rule.as_dict())
    elif preview:
        rows = [
            (story.id, story.predicted if story.placed else "unplaced", story.feed[:30], story.headline)
            for story in matches.stories
        ]
        if rows:
            print_table(["id", "category", "feed", "title"], rows, ["id"])
        print_line(f"It would match {pluralize(matches.total, 'stored story')}. Nothing was changed.")
    else:
        print_line(
            f"Added the rule, which matches {pluralize(rule.stories, 'stored story')}. "
            f"`newscat rules remove {shlex.quote(rule.name)}` undoes it."
        )


@rules.command("list")
def list_rules(context: typer.Context, db: Database = None, as_json: AsJson = False) -> None:
    """Show the rules, oldest first, and how many stories each matches."""
    with open_group_archive(context, db) as archive:
        records = archive.rules()
    if as_json:
        print_json({"rules": [rule.as_dict() for rule in records]})
    elif records:
        rows = [
            (rule.name, f"{rule.action} {rule.value or ''}", f"{rule.stories:,}", format_filter(rule.filter))
            for rule in records
        ]
        print_table(["name", "action", "stories", "filter"], rows, ["stories"])
    else:
        print_stderr("There are no rules. Add one with `newscat rules add NAME QUERY --mute`.")


@rules.command("remove")
def remove_rule(context: typer.Context, name: Name, db: Database = None, as_json: AsJson = False) -> None:
    """Delete a rule, and undo what it did."""
    with open_group_archive(context, db) as archive:
        story_count = archive.remove_rule(name)
    if as_json:
        print_json({"removed": name, "stories": story_count})
    else:
        print_line(f"Removed the rule '{name}', which matched {pluralize(story_count, 'story')}.")
