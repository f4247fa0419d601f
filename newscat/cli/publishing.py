"""`newscat serve` and `newscat export`: stored stories for browsers and other programs."""

import gc
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from newscat.cli.inputs import open_existing_archive
from newscat.cli.options import AsJson, Database
from newscat.cli.output import print_json, print_stderr

app = typer.Typer()


@app.command("serve")
def serve_archive(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Any but loopback needs a token.")
    ] = "127.0.0.1",
    public_url: Annotated[
        str, typer.Option(metavar="URL", help="The address that people use, such as a reverse proxy's.")
    ] = "",
    token: Annotated[
        str, typer.Option(envvar="NEWSCAT_TOKEN", help="A secret that every request must then bring.")
    ] = "",
    feed_token: Annotated[
        str,
        typer.Option(
            envvar="NEWSCAT_FEED_TOKEN",
            help="A read-only secret for the addresses of output feeds.",
            show_default="made from the token",
        ),
    ] = "",
    poll: Annotated[
        bool, typer.Option("--poll/--no-poll", help="Fetch feeds and deliver alerts in the background.")
    ] = True,
    db: Database = None,
) -> None:
    """Serve web pages, a JSON API and an Atom feed of any category or search, and poll the feeds."""
    from newscat.web.auth import AccessPolicy

    access = AccessPolicy(host, public_url, token, feed_token)
    from newscat.web.app import bind_socket, create_app, create_server

    application = create_app(db, access, poll=poll)
    with bind_socket(host, port) as listener, suppress(KeyboardInterrupt):
        application.state.sessions.prune_sessions(listener.getsockname()[1])
        application.state.archives.preload_model()
        gc.freeze()  # Otherwise each full collection, during some request, traverses the model and Numba.
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        suffix = f" for {public_url}" if public_url else ""
        print_stderr(f"Serving {application.state.archives.path} at {address}{suffix}")
        print_stderr("Ctrl-C stops it.")
        create_server(application).run([listener])


@app.command("export")
def export_changes(
    after: Annotated[
        str | None, typer.Option(metavar="CURSOR", help="Only what changed since an earlier export's cursor.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Stop after so many stories.")] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write JSON Lines, Parquet, CSV or xlsx here."),
    ] = None,
    db: Database = None,
    as_json: AsJson = False,
) -> None:
    """Print the stories that were added, edited, rescored, corrected or deleted, one JSON object a line."""
    from newscat.storage.change_log import FIELDS
    from newscat.tables.writing import OUTPUT_SUFFIXES, check_output, write_table

    with open_existing_archive(db) as archive:
        if output:
            check_output(output, [archive.path], OUTPUT_SUFFIXES)
        pages = archive.change_pages(after, limit)
        # A wrong cursor is refused before anything is written.
        last, count = next(pages), 0

        def iterate_batches() -> Iterator[list[dict[str, object]]]:
            nonlocal last, count
            for page in chain([last], pages):
                last, count = page, count + len(page.stories)
                if page.stories:
                    yield page.stories

        if output:
            write_table(
                output,
                FIELDS,
                ([[story[name] for story in batch] for name in FIELDS] for batch in iterate_batches()),
            )
            if as_json:
                print_json({"output": str(output), "count": count, "cursor": last.cursor, "more": last.more})
        elif as_json:
            sys.stdout.write('{"stories": [')
            for number, stories in enumerate(iterate_batches()):
                sys.stdout.write((",\n" if number else "\n") + ",\n".join(map(json.dumps, stories)))
            print(f'\n], "cursor": "{last.cursor}", "more": {json.dumps(last.more)}}}')
        else:
            for stories in iterate_batches():
                print("\n".join(map(json.dumps, stories)))
    if not as_json:
        waiting = ", and more are waiting" if last.more else ""
        print_stderr(f"Changed stories: {count:,}{waiting}. Next: --after {last.cursor}")
