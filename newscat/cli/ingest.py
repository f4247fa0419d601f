"""`newscat ingest`: subscribe, fetch, categorize, store."""

import logging
import os
import signal
import sys
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from newscat.cli.alerts import describe_failures
from newscat.cli.feeds import NO_FEEDS_MESSAGE, translate_failure
from newscat.cli.inputs import open_archive
from newscat.cli.options import AsJson, Database, TreePath, add_column_flags
from newscat.cli.output import (
    format_bar,
    print_json,
    print_stderr,
    print_table,
    print_text,
    to_one_line,
    track_progress,
)
from newscat.exceptions import NewscatError, UsageError
from newscat.feeds import limits
from newscat.tables.columns import Columns
from newscat.utils import pluralize

if TYPE_CHECKING:
    from newscat.archive import Archive
    from newscat.archive.ingest_report import IngestReport, SourceResult

app = typer.Typer()
_log = logging.getLogger(__name__)
_fetch_option: Callable[..., object] = partial(typer.Option, rich_help_panel="Fetching")
_persistent_option: Callable[..., object] = partial(
    typer.Option, rich_help_panel="Remembered in the database"
)
_MAX_SUBCATEGORIES = 3


@app.command("ingest")
@add_column_flags(labelled=False)
def ingest_sources(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SOURCE]...",
            help="Feed or site addresses, feed files, directories, OPML lists or tables of stories.",
        ),
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Poll every feed, due or not.")] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Keep polling feeds as they fall due.")] = False,
    no_fetch: Annotated[bool, typer.Option("--no-fetch", help="Only subscribe, or change settings.")] = False,
    folder_labels: Annotated[
        bool, typer.Option("--folder-labels", help="Label an OPML list's feeds with their folders' names.")
    ] = False,
    timeout: Annotated[
        float, _fetch_option(metavar="SECONDS", help="The deadline for one whole fetch.")
    ] = limits.TIMEOUT_SECONDS,
    max_size: Annotated[
        int, _fetch_option(metavar="MIB", help="The largest feed, after decompression.")
    ] = limits.MAX_MEBIBYTES,
    concurrency: Annotated[int, _fetch_option(metavar="N", help="Fetches at once.")] = limits.CONCURRENCY,
    per_host: Annotated[
        int, _fetch_option(metavar="N", help="Fetches at once from one host.")
    ] = limits.PER_HOST,
    allow_private: Annotated[
        bool | None,
        _persistent_option(
            "--allow-private/--no-allow-private",
            help="Let addresses from lists, redirects and pages reach private networks.",
            show_default=False,
        ),
    ] = None,
    allow_private_host: Annotated[
        list[str] | None, _persistent_option(metavar="HOST", help="The same for one host.")
    ] = None,
    deny_private_host: Annotated[
        list[str] | None, _persistent_option(metavar="HOST", help="Take that back.")
    ] = None,
    keep_days: Annotated[
        int | None,
        _persistent_option(
            metavar="DAYS",
            min=0,
            max=36_500,
            help="Delete older stories from now on. 0 keeps all, the default.",
        ),
    ] = None,
    model: Annotated[
        str | None, _persistent_option(metavar="PATH", help="A new database's model.", show_default="bundled")
    ] = None,
    tree: TreePath = None,
    threshold: Annotated[
        float | None,
        _persistent_option(min=0, max=1, help="A new database's confidence under which keywords decide."),
    ] = None,
    db: Database = None,
    as_json: AsJson = False,
    *,
    columns: Columns,
) -> None:
    """Fetch feeds, then categorize and store their stories. With no source: the feeds that are due."""
    if watch and (no_fetch or as_json):
        raise UsageError(f"--watch cannot go with {'--json' if as_json else '--no-fetch'}.")
    from newscat.feeds.requests import FetchOptions

    FetchOptions(timeout, max_size, concurrency, per_host)  # Refuse a wrong value before changing anything.
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    with open_archive(db) as archive:
        if model or tree or threshold is not None:
            from newscat.tables.taxonomy import load_tree

            archive.start_with(model, tree=load_tree(tree) if tree else None, threshold=threshold)
        _save_settings(archive, allow_private, allow_private_host or [], deny_private_host or [], keep_days)
        if keep_days is not None:
            print_stderr(_format_retention_notice(keep_days, fetching=not no_fetch))
        poll = partial(
            archive.ingest,
            fetch=not no_fetch,
            folder_labels=folder_labels,
            timeout=timeout,
            max_size=max_size,
            concurrency=concurrency,
            per_host=per_host,
            columns=columns,
            stop=stop,
        )
        unattended = watch or not (sources or every or sys.stderr.isatty())
        with nullcontext() if unattended else track_progress() as report:
            result = poll(
                sources or (), every=every, on_result=partial(_log_result, unattended), report=report
            )
        if as_json:
            results = [replace(item, message=translate_failure(item.message)) for item in result.results]
            failures = {name: translate_failure(cause) for name, cause in result.alerts.failures.items()}
            alerts = replace(result.alerts, failures=failures)
            print_json(replace(result, results=results, alerts=alerts).as_dict())
        else:
            _print_report(archive, result, unattended, fetched=not no_fetch)
        if result.newer_model:
            print_stderr(
                "This newscat brings a newer bundled model. `newscat rescore --model bundled` would apply it."
            )
        if watch:
            _watch_feeds(archive, partial(poll, on_result=partial(_log_result, True)), stop)
        elif stop.is_set():
            raise NewscatError("Stopped early. What was stored is kept, and the next run does the rest.")
        elif result.all_failed:
            raise typer.Exit(1)


def _save_settings(
    archive: Archive, allow_all: bool | None, allowed: list[str], denied: list[str], days: int | None
) -> None:
    if days is not None:
        archive.set_retention(days)
    if allow_all is not None:
        archive.allow_private(allowed=allow_all)
    for host in allowed:
        archive.allow_private(host)
    if denied and "*" in archive.private_hosts:
        raise UsageError("All private hosts are allowed. Use --no-allow-private, then allow single hosts.")
    for host in denied:
        archive.allow_private(host, allowed=False)


def _format_retention_notice(days: int, *, fetching: bool) -> str:
    if not days:
        return "Stories are kept for ever."
    when = "this one" if fetching else "the next one without --no-fetch"
    return (
        f"Stories are kept for {pluralize(days, 'day')}. Each ingest, starting with {when}, "
        "deletes older ones that no person has labelled."
    )


def _watch_feeds(archive: Archive, poll: Callable[[], IngestReport], stop: threading.Event) -> None:
    try:
        while archive.wait_until_due(stop):
            try:
                if not (result := poll()).busy:
                    _print_report(archive, result, unattended=True)
            except NewscatError as error:  # A full disk or a lock timeout may be transient.
                _log_line(f"newscat: {error}", unattended=True)
                archive.wait_until_due(stop, at_least=60)
    except KeyboardInterrupt:
        return


def _log_result(unattended: bool, result: SourceResult) -> None:
    _log.debug("%s %s: %d new, %d edited", result.status, result.source, result.new, result.edited)
    counts = (
        f"{result.new:,} new, {result.edited:,} edited" if unattended and result.status == "updated" else ""
    )
    if details := ". ".join(filter(None, (counts, translate_failure(result.message)))):
        _log_line(f"{result.status} {result.source}: {details}", unattended)


def _log_line(text: str, unattended: bool) -> None:
    # The journal of systemd adds its own times.
    if unattended and "JOURNAL_STREAM" not in os.environ:
        print_stderr(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} {to_one_line(text)}")
    else:
        print_stderr(to_one_line(text))


def _print_report(archive: Archive, result: IngestReport, unattended: bool, fetched: bool = True) -> None:
    statuses = Counter(result.status for result in result.results)
    if result.busy:
        _log_line("Another run is polling this database, so this one has nothing to do.", unattended)
    elif statuses["subscribed"]:
        print_text(f"Subscribed to {pluralize(statuses['subscribed'], 'feed')}.")
    elif result.results and not unattended:
        extra_counts = {
            "edited": result.edited,
            "failed": statuses["failed"],
            "waiting": statuses["waiting"],
            "skipped": statuses["skipped"],
        }
        details = ", ".join(f"{count:,} {name}" for name, count in extra_counts.items() if count)
        stories, source_count = (pluralize(result.new, "new story"), pluralize(len(result.results), "source"))
        print_text(f"{stories} from {source_count}{f' ({details})' if details else ''}.")
        _print_categories(result.categories)
    elif not (result.results or result.alerts.sent or result.alerts.failed or archive.feeds()):
        print_stderr(NO_FEEDS_MESSAGE)
    elif fetched and not unattended:
        print_text("No feed is due. --all polls them anyway.")
    for line in describe_failures(result.alerts):
        _log_line(line, unattended)
    if result.alerts.sent:
        _log_line(f"sent {pluralize(result.alerts.sent, 'alert message')}", unattended)
    if result.pruned:
        _log_line(
            f"pruned {pluralize(result.pruned, 'story')} older than {archive.retention} days", unattended
        )


def _print_categories(paths: Counter[str]) -> None:
    from newscat.storage.records import UNPLACED

    counts_by_category: dict[str, Counter[str]] = {}
    for path, count in paths.items():
        top, _, sub = path.partition("/")
        counts_by_category.setdefault(top, Counter())[sub] += count
    rows = []
    for top, counts in sorted(
        counts_by_category.items(), key=lambda item: (item[0] == UNPLACED, -item[1].total(), item[0])
    ):
        largest = [f"{sub} {count:,}" for sub, count in counts.most_common() if sub][:_MAX_SUBCATEGORIES]
        total = counts.total()
        rows.append((top, f"{total:,}", format_bar(total / paths.total()), ", ".join(largest)))
    if rows:
        print_table(["category", "new", "", "mostly"], rows, ["new"])
