"""The subcommands of `newscat feeds` that change a feed and keep its stories."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from newscat.cli.inputs import open_group_archive
from newscat.cli.options import AsJson, Database
from newscat.cli.output import print_json, print_line, print_stderr, print_table
from newscat.exceptions import UsageError

if TYPE_CHECKING:
    from newscat.storage.subscriptions import Feed

app = typer.Typer()
FeedName = Annotated[str, typer.Argument(metavar="FEED", help="A feed's id, address or title.")]
FeedNames = Annotated[list[str], typer.Argument(metavar="FEED...", help="Ids, addresses or titles.")]


def print_feed(feed: Feed, message: str, as_json: bool) -> None:
    if as_json:
        print_json(feed.as_dict())
    else:
        print_line(f"{feed.title or feed.url} {message}.")


def _print_feeds(feeds: list[Feed], message: str, as_json: bool) -> None:
    if as_json:
        print_json({"feeds": [feed.as_dict() for feed in feeds]})
    else:
        for feed in feeds:
            print_feed(feed, message, as_json=False)


@app.command("rename")
def rename_feed(
    context: typer.Context,
    name: FeedName,
    title: Annotated[str | None, typer.Argument(metavar="[TITLE]", help="The new title.")] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Use the publisher's title again.")] = False,
    db: Database = None,
    as_json: AsJson = False,
) -> None:
    """Give a feed a title of your own."""
    if clear == bool(title):
        raise UsageError("Give a title, such as `newscat feeds rename 3 'Local news'`, or --clear.")
    with open_group_archive(context, db) as archive:
        feed = archive.rename_feed(name, title)
    print_feed(feed, f"is the name of feed {feed.id}", as_json)


@app.command("move")
def move_feed(
    context: typer.Context,
    name: FeedName,
    folders: Annotated[
        list[str] | None, typer.Argument(metavar="[FOLDER]...", help="Such as News/Local.")
    ] = None,
    add: Annotated[bool, typer.Option("--add", help="Keep it in its present folders too.")] = False,
    clear: Annotated[bool, typer.Option("--clear", help="Take it out of every folder.")] = False,
    db: Database = None,
    as_json: AsJson = False,
) -> None:
    """Put a feed in one or more folders."""
    if clear == bool(folders) or (clear and add):
        raise UsageError("Give folders, such as `newscat feeds move 3 News/Local Daily`, or --clear.")
    with open_group_archive(context, db) as archive:
        feed = archive.feed(name)
        feed = archive.set_feed_folders(feed.id, [*(feed.folders if add else ()), *(folders or ())])
    print_feed(feed, f"is in {', '.join(feed.folders) or 'no folder'}", as_json)


@app.command("folders")
def list_folders(context: typer.Context, db: Database = None, as_json: AsJson = False) -> None:
    """Show the folders, with their numbers of feeds."""
    with open_group_archive(context, db) as archive:
        folders = archive.folders()
    if as_json:
        print_json({"folders": [folder.as_dict() for folder in folders]})
    elif folders:
        print_table(
            ["folder", "feeds"], ((folder.name, f"{len(folder.feed_ids):,}") for folder in folders), ["feeds"]
        )
    else:
        print_stderr("There are no folders. Import an OPML list, or run `newscat feeds move FEED FOLDER`.")


@app.command("pause")
def pause_feeds(
    context: typer.Context, names: FeedNames, db: Database = None, as_json: AsJson = False
) -> None:
    """Stop polling feeds until they are resumed."""
    with open_group_archive(context, db) as archive, archive.database.write_transaction():
        feeds = [archive.pause_feed(name) for name in names]
    _print_feeds(feeds, "is paused", as_json)


@app.command("resume")
def resume_feeds(
    context: typer.Context, names: FeedNames, db: Database = None, as_json: AsJson = False
) -> None:
    """Poll paused, gone or removed feeds again, from the next ingest on."""
    with open_group_archive(context, db) as archive, archive.database.write_transaction():
        feeds = [archive.resume_feed(name, trusted=True) for name in names]
    _print_feeds(feeds, "is due", as_json)


@app.command("address")
def set_feed_address(
    context: typer.Context,
    name: FeedName,
    url: Annotated[str, typer.Argument(metavar="ADDRESS", help="It may have a password or a key.")],
    db: Database = None,
    as_json: AsJson = False,
) -> None:
    """Change a feed's address or key. It keeps its stories, label and folders."""
    with open_group_archive(context, db) as archive:
        feed = archive.set_feed_url(name, url, trusted=True)
    print_feed(feed, f"now has the address {feed.url}", as_json)


@app.command("password")
def set_feed_password(
    context: typer.Context,
    name: FeedName,
    user: Annotated[str | None, typer.Argument(metavar="[USER]", help="The user name.")] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Delete the user name and password.")] = False,
    db: Database = None,
    as_json: AsJson = False,
) -> None:
    """Store a feed's password, which is asked for or read from standard input."""
    if clear == (user is not None):
        raise UsageError("Give a user name, such as `newscat feeds password 3 jo`, or --clear.")
    with open_group_archive(context, db) as archive:
        feed_id = archive.feed(name).id
        feed = archive.set_feed_login(feed_id, user, "" if clear else _read_password())
    print_feed(feed, "has no password" if clear else "has a new password", as_json)


def _read_password() -> str:
    if sys.stdin.isatty():
        return str(typer.prompt("Password", default="", show_default=False, hide_input=True, err=True))
    if not (line := sys.stdin.readline()):
        raise UsageError("Standard input has no password.")
    return line.rstrip("\r\n")
