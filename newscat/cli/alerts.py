"""`newscat alerts`: sending new matching stories to a webhook, to email or to chat."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from newscat.cli.feeds import translate_failure
from newscat.cli.filters import add_filter_flags
from newscat.cli.inputs import forward_options, open_group_archive
from newscat.cli.options import AsJson, Database
from newscat.cli.output import print_json, print_line, print_stderr, print_table, to_one_line, track_progress
from newscat.cli.rules import Name, QueryWords, add_query, format_filter
from newscat.exceptions import NewscatError
from newscat.storage.filter_spec import FilterSpec
from newscat.utils import pluralize

if TYPE_CHECKING:
    from newscat.archive.delivery import AlertReport

app, alerts = typer.Typer(), typer.Typer()
app.add_typer(alerts, name="alerts")
TargetUrl = Annotated[
    str,
    typer.Option(
        "--to",
        metavar="URL",
        help="A webhook's URL, or an Apprise URL for email or chat. With -, it is read from standard input.",
    ),
]


def _read_target(to: str) -> str:
    return sys.stdin.readline() if to == "-" else to


def describe_failures(report: AlertReport) -> list[str]:
    """Return one line for each alert that failed in the run."""
    return [
        to_one_line(f"failed alert '{name}': {translate_failure(cause)}")
        for name, cause in report.failures.items()
    ]


@alerts.callback(invoke_without_command=True)
def _run_default_command(context: typer.Context, db: Database = None, as_json: AsJson = False) -> None:
    """Send new stories that match a filter to a webhook, to email or to chat."""
    forward_options(context)
    if context.invoked_subcommand is None:
        list_alerts(context, db, as_json)


@alerts.command("add")
@add_filter_flags(omit=["query"])
def add_alert(
    filters: FilterSpec,
    context: typer.Context,
    name: Name,
    to: TargetUrl,
    query: QueryWords = None,
    per_event: Annotated[
        bool, typer.Option("--per-event", help="Send only each event's first story.")
    ] = False,
    db: Database = None,
    as_json: AsJson = False,
) -> None:
    """Add an alert for the stories that arrive from now on."""
    with open_group_archive(context, db) as archive:
        alert = archive.add_alert(
            name, to=_read_target(to), per_event=per_event, trusted=True, **add_query(filters, query)
        )
    if as_json:
        print_json(alert.as_dict())
    else:
        print_line(f"Added the alert '{alert.name}'. Each ingest sends its new stories to {alert.target}.")


@alerts.command("list")
def list_alerts(context: typer.Context, db: Database = None, as_json: AsJson = False) -> None:
    """Show the alerts, their pending messages and their failures."""
    with open_group_archive(context, db) as archive:
        records = archive.alerts()
    if as_json:
        print_json({"alerts": [alert.as_dict() for alert in records]})
        return
    if not records:
        print_stderr("There are no alerts. Add one with `newscat alerts add NAME QUERY --to URL`.")
        return
    rows = [
        (
            *(alert.name, alert.target, "event" if alert.per_event else "story", f"{alert.pending:,}"),
            *(alert.last_sent or "never", format_filter(alert.filter)),
        )
        for alert in records
    ]
    print_table(["name", "to", "once per", "pending", "last sent", "filter"], rows, ["pending"])
    for alert in records:
        if alert.failure:
            print_line(f"{alert.name}: {translate_failure(alert.failure)} Next attempt: {alert.next_attempt}")


@alerts.command("remove")
def remove_alert(context: typer.Context, name: Name, db: Database = None, as_json: AsJson = False) -> None:
    """Delete an alert, its target and its pending messages."""
    with open_group_archive(context, db) as archive:
        alert = archive.alert(name)
        archive.remove_alert(alert.id)
    if as_json:
        print_json({"removed": alert.name, "pending": alert.pending})
    else:
        pending = f" and {pluralize(alert.pending, 'pending message')}" if alert.pending else ""
        print_line(f"Removed the alert '{alert.name}'{pending}.")


@alerts.command("edit")
def edit_alert(
    context: typer.Context, name: Name, to: TargetUrl, db: Database = None, as_json: AsJson = False
) -> None:
    """Change an alert's target. Its pending messages go to the new one."""
    with open_group_archive(context, db) as archive:
        alert = archive.set_alert_target(name, _read_target(to), trusted=True)
    if as_json:
        print_json(alert.as_dict())
    else:
        print_line(f"The alert '{alert.name}' now sends to {alert.target}.")


@alerts.command("send")
def send_alerts(
    context: typer.Context,
    due: Annotated[bool, typer.Option("--due", help="Respect the back-off of failing targets.")] = False,
    db: Database = None,
    as_json: AsJson = False,
) -> None:
    """Deliver the pending messages now. The exit status is 1 if a target fails."""
    with open_group_archive(context, db) as archive, track_progress() as report:
        result = archive.send_alerts(due_only=due, report=report)
    if as_json:
        print_json(result.as_dict())
    else:
        for line in describe_failures(result):
            print_stderr(line)
        if result.busy:
            print_stderr("Another run is delivering this database's alerts.")
        print_line(f"Sent {pluralize(result.sent, 'message')}; {result.pending:,} pending.")
    if result.failed:
        raise typer.Exit(1)


@alerts.command("test")
def send_test(context: typer.Context, name: Name, db: Database = None, as_json: AsJson = False) -> None:
    """Send a test message with the alert's latest matching stories."""
    with open_group_archive(context, db) as archive:
        if failure := archive.test_alert(name):
            raise NewscatError(f"The test message was not delivered. {translate_failure(failure)}")
    if as_json:
        print_json({"sent": 1})
    else:
        print_line("The target accepted the test message.")


@alerts.command("history")
def list_deliveries(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Only this alert.")] = None,
    limit: Annotated[int, typer.Option(min=0, help="The most messages.")] = 50,
    db: Database = None,
    as_json: AsJson = False,
) -> None:
    """Show the pending messages and those of the last 30 days, latest first."""
    with open_group_archive(context, db) as archive:
        deliveries = archive.alert_deliveries(name, limit=limit)
    if as_json:
        print_json({"deliveries": [delivery.as_dict() for delivery in deliveries]})
    elif deliveries:
        rows = [
            (
                item.created,
                item.alert,
                len(item.story_ids),
                item.state,
                item.attempts,
                translate_failure(item.failure or ""),
            )
            for item in deliveries
        ]
        print_table(
            ["queued", "alert", "stories", "state", "attempts", "failure"], rows, ["stories", "attempts"]
        )
    else:
        print_stderr("No message has been queued.")
