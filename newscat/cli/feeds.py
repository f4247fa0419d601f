"""`newscat feeds`: subscriptions and their health."""

import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from newscat.cli import feed_settings
from newscat.cli.feed_settings import FeedName, FeedNames, print_feed
from newscat.cli.inputs import forward_options, open_group_archive
from newscat.cli.options import AsJson, Database
from newscat.cli.output import (
    known_flags,
    print_json,
    print_line,
    print_stderr,
    print_table,
    print_text,
    translate_parameters,
)
from newscat.exceptions import UsageError
from newscat.utils import pluralize

if TYPE_CHECKING:
    from newscat.storage.subscriptions import Feed

app = typer.Typer()
feeds = typer.Typer()
app.add_typer(feeds, name="feeds")
feeds.add_typer(feed_settings.app)
NO_FEEDS_MESSAGE = "There are no feeds yet. Add some with `newscat ingest ADDRESS`."
_MIN_WIDTH_WITH_URLS = 150
Failing = Annotated[bool, typer.Option("--failing", help="Only the feeds that need attention.")]


def translate_failure(message: str) -> str:
    """Return a feed's failure `message` with the flags of `newscat ingest` in place of Python names."""
    known_flags.update(("--timeout", "--max-size"))
    return re.sub(
        r"allow it with `allow_private\('(.*)'\)`",
        r"run `newscat ingest --allow-private-host \1`, or --allow-private for all hosts",
        translate_parameters(message),
    )


@feeds.callback(invoke_without_command=True)
def _run_default_command(
    context: typer.Context, failing: Failing = False, db: Database = None, as_json: AsJson = False
) -> None:
    """Show subscriptions and their health; repair, organize, remove or export them."""
    forward_options(context)
    if context.invoked_subcommand is None:
        list_feeds(context, failing, db=db, as_json=as_json)


@feeds.command("list")
def list_feeds(
    context: typer.Context,
    failing: Failing = False,
    removed: Annotated[
        bool, typer.Option("--removed", help="Also the removed feeds that have stories.")
    ] = False,
    db: Database = None,
    as_json: AsJson = False,
) -> None:
    """Show each feed's last success, next poll and last failure."""
    from newscat.feeds.sources import format_source

    with open_group_archive(context, db) as archive:
        subscriptions = [
            replace(feed, failure=feed.failure and translate_failure(feed.failure))
            for feed in archive.feeds(include_removed=removed)
            if (feed.failures and feed.state != "paused") or not failing
        ]
        private, days = sorted(archive.private_hosts), archive.retention
    if as_json:
        print_json(
            {"feeds": [feed.as_dict() for feed in subscriptions], "private_hosts": private, "keep_days": days}
        )
        return
    if not subscriptions:
        print_stderr("No feed is failing." if failing else NO_FEEDS_MESSAGE)
    else:
        _print_health(subscriptions)
    for index, feed in enumerate(feed for feed in subscriptions if feed.failures):
        repetition = f", {feed.failures} times in a row" if feed.failures > 1 else ""
        if index == 0:
            print_text()
        source, time = format_source(feed.url), _format_minute(feed.last_failure)
        print_line(f"{feed.id} {source} failed at {time}{repetition}: {feed.failure}")
    for feed in subscriptions:
        if feed.redirect_url:
            print_line(f"{feed.id} {feed.url} redirects to {feed.redirect_url}")
    if private:
        print_stderr(
            f"Private addresses are allowed for: {'all hosts' if '*' in private else ', '.join(private)}."
        )
    if days:
        print_stderr(f"Stories are kept for {days:,} days.")


def _print_health(subscriptions: list[Feed]) -> None:
    from newscat.feeds.sources import format_source

    has_url_column = not sys.stdout.isatty() or shutil.get_terminal_size().columns >= _MIN_WIDTH_WITH_URLS
    columns = {
        "id": [str(feed.id) for feed in subscriptions],
        "feed": [
            feed.title[:40] or ("" if has_url_column else format_source(feed.url)) for feed in subscriptions
        ],
        "health": [str(feed.health) for feed in subscriptions],
        "stories": [f"{feed.stories:,}" for feed in subscriptions],
        "last success": [_format_minute(feed.last_success) or "never" for feed in subscriptions],
        "next poll": [
            _format_minute(feed.next_poll) or ("now" if feed.state == "active" else "never")
            for feed in subscriptions
        ],
        "label": [feed.label or "" for feed in subscriptions],
        "folders": [", ".join(feed.folders)[:40] for feed in subscriptions],
        "address": [format_source(feed.url) for feed in subscriptions if has_url_column],
    }
    nonempty_columns = {name: cells for name, cells in columns.items() if any(cells)}
    print_table(list(nonempty_columns), zip(*nonempty_columns.values(), strict=True), ["id", "stories"])


def _format_minute(timestamp: str | None) -> str:
    return f"{timestamp[:16]}Z" if timestamp else ""


@feeds.command("retry")
def retry_feeds(
    context: typer.Context, names: FeedNames, db: Database = None, as_json: AsJson = False
) -> None:
    """Poll feeds now, even paused or gone ones."""
    with open_group_archive(context, db) as archive:
        feed_ids = [archive.feed(name).id for name in names]
        report = archive.poll([archive.resume_feed(feed_id, trusted=True).id for feed_id in feed_ids])
    results = [replace(result, message=translate_failure(result.message)) for result in report.results]
    if as_json:
        print_json(replace(report, results=results).as_dict())
    else:
        for result in results:
            counts = f"{result.new:,} new, {result.edited:,} edited" if result.status == "updated" else ""
            details = ". ".join(filter(None, (counts, result.message)))
            print_line(f"{result.status} {result.source}{f': {details}' if details else ''}")
    if report.all_failed:
        raise typer.Exit(1)


@feeds.command("remove")
def remove_feeds(
    context: typer.Context,
    names: FeedNames,
    stories: Annotated[
        bool,
        typer.Option("--stories", help="Delete its stories too, except those that a person has labelled."),
    ] = False,
    db: Database = None,
    as_json: AsJson = False,
) -> None:
    """Stop polling a feed. Its stories stay."""
    removed = []
    with open_group_archive(context, db) as archive:
        feeds_by_id = {feed.id: feed for feed in map(archive.feed, names)}
        # Snapshots go with their original, so they must go first.
        for feed in sorted(feeds_by_id.values(), key=lambda feed: feed.health != "snapshot"):
            deleted_count = archive.remove_feed(feed.id, stories=stories)
            kept_count = feed.stories - deleted_count
            removed.append(
                {
                    "id": feed.id,
                    "url": feed.url,
                    "title": feed.title,
                    "kept_stories": kept_count,
                    "deleted_stories": deleted_count,
                }
            )
            if not as_json:
                counts = f"Stories kept: {kept_count:,}; deleted: {deleted_count:,}."
                print_line(f"Removed {feed.title or feed.url}. {counts}")
    if as_json:
        print_json({"removed": removed})


@feeds.command("label")
def label_feed(
    context: typer.Context,
    name: FeedName,
    category: Annotated[str | None, typer.Argument(metavar="[PATH]", help="Such as sports/tennis.")] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Take the label away.")] = False,
    db: Database = None,
    as_json: AsJson = False,
) -> None:
    """Say what a feed is about: its unplaced stories take that category, and all become training data."""
    if clear == (category is not None):
        raise UsageError("Give a category, such as `newscat feeds label 3 sports/tennis`, or --clear.")
    with open_group_archive(context, db) as archive:
        feed = archive.label_feed(name, category)
    print_feed(feed, f"is about {feed.label}" if feed.label else "has no label", as_json)


@feeds.command("export")
def export_feeds(
    context: typer.Context,
    output: Annotated[
        Path | None, typer.Option(help="The file to write.", show_default="standard output")
    ] = None,
    include_secrets: Annotated[
        bool, typer.Option("--include-secrets", help="Include passwords and keys. The file gets mode 600.")
    ] = False,
    db: Database = None,
    as_json: AsJson = False,
) -> None:
    """Write the subscriptions as an OPML list, without passwords and keys."""
    from newscat.storage.credentials import get_credentials_path
    from newscat.utils.files import atomic_path

    with open_group_archive(context, db) as archive:
        for path, role in (
            (archive.path, "itself"),
            (get_credentials_path(archive.path), "credentials file"),
        ):
            if output and output.exists() and path.exists() and output.samefile(path):
                raise UsageError(f"--output {output} is the database {role}.")
        opml = archive.export_opml(include_secrets=include_secrets)
        omitted_count = 0 if include_secrets else archive.count_feeds_with_secrets()
    if output:
        with atomic_path(output) as temporary_path:
            if include_secrets:
                temporary_path.chmod(0o600)
            temporary_path.write_text(opml, encoding="utf-8")
    if as_json:
        result = {"output": str(output)} if output else {"opml": opml}
        print_json({**result, "omitted_secrets": omitted_count} if omitted_count else result)
    elif not output:
        typer.echo(opml.encode(), nl=False)
    if omitted_count:
        print_stderr(
            f"Left out the secrets of {pluralize(omitted_count, 'feed')}. --include-secrets includes them."
        )
