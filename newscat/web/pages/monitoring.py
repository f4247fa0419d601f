"""Pages of saved searches, rules and alerts. Each takes a story filter, which prefills its form."""

from contextlib import suppress
from functools import partial
from typing import Annotated, cast

from fastapi import APIRouter, Form, Query, Request, Response
from pydantic import Field

from newscat.archive import Archive
from newscat.exceptions import NotFoundError, UsageError
from newscat.feeds.addresses import MAX_URL_LENGTH
from newscat.storage.filter_spec import FilterSpec
from newscat.storage.rules import Action
from newscat.utils import pluralize
from newscat.web.archives import RequestArchive
from newscat.web.filter_view import FilterView, PageFilter
from newscat.web.filters import FilterParameters, Id, Name
from newscat.web.forms import confirm_action
from newscat.web.rendering import render_page

router = APIRouter(include_in_schema=False)
_PREVIEW_STORIES = 10
TargetUrl = Annotated[str, Field(max_length=MAX_URL_LENGTH)]


class NamedFilter(PageFilter):
    name: Name = ""


class RuleForm(NamedFilter):
    action: Action = "mute"
    tag_name: Name = ""
    category_path: Name = ""

    @property
    def value(self) -> str | None:
        return {"tag": self.tag_name, "category": self.category_path}.get(self.action)


class AlertForm(NamedFilter):
    to: TargetUrl = ""
    per_event: bool = False


def _create_stored_view(request: Request, archive: Archive, spec: dict[str, object]) -> FilterView:
    """Return the view of a stored filter, whose URL is the list of its stories."""
    return FilterView(request, archive, FilterParameters.from_spec(cast(FilterSpec, spec)), "/")


def _render_list(request: Request, archive: Archive, view: FilterView, **context: object) -> Response:
    return view.render_page(
        f"{view.path[1:]}.html", create_view=partial(_create_stored_view, request, archive), **context
    )


@router.get("/searches")
def show_searches(
    request: Request, form: Annotated[NamedFilter, Query()], archive: RequestArchive
) -> Response:
    view = FilterView(request, archive, form, "/searches")
    return _render_list(request, archive, view, searches=archive.saved_searches())


@router.post("/searches")
def add_search(request: Request, form: Annotated[NamedFilter, Form()], archive: RequestArchive) -> Response:
    search = archive.save_search(form.name, **form.get_spec())
    return confirm_action(request, f"Saved the search {search.name}.", "/searches")


@router.post("/searches/{id}/remove")
def remove_search(request: Request, id: Id, archive: RequestArchive) -> Response:
    with suppress(NotFoundError):  # The form was submitted twice.
        archive.remove_search(id)
    return confirm_action(request, "The saved search is removed.", default="/searches")


@router.get("/rules")
def show_rules(request: Request, form: Annotated[RuleForm, Query()], archive: RequestArchive) -> Response:
    view, preview = FilterView(request, archive, form, "/rules"), None
    if view.filters:
        with view.capture_errors():
            # The matches do not depend on the action, which may still be incomplete.
            preview = archive.preview_rule(**form.get_spec(), limit=_PREVIEW_STORIES)
    return _render_list(request, archive, view, rules=archive.rules(), preview=preview)


@router.post("/rules")
def add_rule(request: Request, form: Annotated[RuleForm, Form()], archive: RequestArchive) -> Response:
    if form.value == "":
        raise UsageError(f"Give the {form.action} that the stories should get.")
    rule = archive.add_rule(form.name, action=form.action, value=form.value, **form.get_spec())
    message = f"Added the rule {rule.name}, and applied it to {pluralize(rule.stories, 'story')}."
    return confirm_action(request, message, "/rules")


@router.post("/rules/{id}/remove")
def remove_rule(request: Request, id: Id, archive: RequestArchive) -> Response:
    with suppress(NotFoundError):
        archive.remove_rule(id)
    return confirm_action(request, "The rule is removed, and its action is undone.", default="/rules")


@router.get("/alerts")
def show_alerts(request: Request, form: Annotated[NamedFilter, Query()], archive: RequestArchive) -> Response:
    view = FilterView(request, archive, form, "/alerts")
    return _render_list(request, archive, view, alerts=archive.alerts())


@router.post("/alerts")
def add_alert(request: Request, form: Annotated[AlertForm, Form()], archive: RequestArchive) -> Response:
    alert = archive.add_alert(form.name, to=form.to.strip(), per_event=form.per_event, **form.get_spec())
    return confirm_action(request, f"Added the alert {alert.name}.", f"/alerts/{alert.id}")


@router.get("/alerts/{id}")
def show_alert(request: Request, id: Id, archive: RequestArchive) -> Response:
    deliveries = archive.alert_deliveries(id)
    alert = next((alert for alert in archive.alerts() if alert.id == id), None)
    if alert is None:
        raise NotFoundError(f"There is no alert {id}.")
    first_stories = archive.stories(
        [story_id for delivery in deliveries for story_id in delivery.story_ids[:1]]
    )
    return render_page(
        request,
        "alert.html",
        alert=alert,
        filter_view=_create_stored_view(request, archive, alert.filter),
        deliveries=deliveries,
        stories={story.id: story for story in first_stories},
        private_hosts=sorted(archive.private_hosts),
    )


@router.post("/alerts/send")
def send_alerts(request: Request, archive: RequestArchive) -> Response:
    report = archive.send_alerts()
    message = f"Sent {pluralize(report.sent, 'message')}; {report.pending:,} pending."
    return confirm_action(request, message, default="/alerts")


@router.post("/alerts/{id}/test")
def send_test(request: Request, id: Id, archive: RequestArchive) -> Response:
    if failure := archive.test_alert(id):
        raise UsageError(f"The test message was not delivered. {failure}")
    return confirm_action(request, "The test message was delivered.", default=f"/alerts/{id}")


@router.post("/alerts/{id}/target")
def change_target(
    request: Request, id: Id, to: Annotated[TargetUrl, Form()], archive: RequestArchive
) -> Response:
    alert = archive.set_alert_target(id, to.strip())
    return confirm_action(request, f"The alert now goes to {alert.target}.", default=f"/alerts/{id}")


@router.post("/alerts/{id}/remove")
def remove_alert(request: Request, id: Id, archive: RequestArchive) -> Response:
    with suppress(NotFoundError):
        archive.remove_alert(id)
    return confirm_action(request, "The alert is removed.", "/alerts")
