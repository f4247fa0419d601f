"""Saved searches, rules and alerts."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import AliasChoices, BaseModel, Field, model_validator

from newscat.archive.delivery import AlertReport
from newscat.archive.rules import RulePreview
from newscat.feeds.addresses import MAX_URL_LENGTH
from newscat.storage.outbox import Alert, Delivery
from newscat.storage.query_syntax import MAX_QUERY_LENGTH
from newscat.storage.rules import Action, Rule
from newscat.storage.saved_searches import SavedSearch
from newscat.web import limits
from newscat.web.archives import RequestArchive
from newscat.web.bodies import build_body_config
from newscat.web.filters import FilterParameters, Id, Name

router = APIRouter()
TargetUrl = Annotated[
    str,
    Field(
        max_length=MAX_URL_LENGTH,
        description="A webhook's URL, or an Apprise URL. It needs --allow-private to lead to a private host.",
    ),
]


class _FilterBody(FilterParameters):
    q: str = Field(
        "",
        max_length=MAX_QUERY_LENGTH,
        validation_alias=AliasChoices("query", "q"),
        description="As for search.",
    )

    @model_validator(mode="before")
    @classmethod
    def _require_object(cls, values: object) -> object:
        if not isinstance(values, dict):
            raise ValueError("The body must be a JSON object")
        return values


class NewSavedSearch(_FilterBody):
    model_config = build_body_config({"name": "chips", "query": "semiconductor OR chipmaker"})
    name: Name


class RuleDraft(_FilterBody):
    model_config = build_body_config({"query": "horoscope", "action": "mute"})
    action: Action
    value: Name | None = Field(None, description="The tag's name or the category's path.")


class NewRule(RuleDraft):
    model_config = build_body_config({"name": "horoscopes", "query": "horoscope", "action": "mute"})
    name: Name


class NewAlert(_FilterBody):
    model_config = build_body_config({"name": "acme", "query": "Acme", "to": "https://example.org/hook"})
    name: Name
    to: TargetUrl
    per_event: bool = Field(False, description="Send only the first matching story of each event.")


class AlertTarget(BaseModel):
    model_config = build_body_config({"to": "https://example.org/hook"})
    to: TargetUrl


class RemovedRule(BaseModel):
    stories: int = Field(description="How many stories it matched.")


class AlertTest(BaseModel):
    failure: str | None = Field(description="null if the target accepted the message.")


@router.get("/searches")
def list_saved_searches(archive: RequestArchive) -> list[SavedSearch]:
    """The saved searches. /api/search?saved=NAME runs one."""
    return archive.saved_searches()


@router.post("/searches")
def add_saved_search(body: NewSavedSearch, archive: RequestArchive) -> SavedSearch:
    """Save a query and its filters under a name."""
    return archive.save_search(body.name, **body.get_spec())


@router.delete("/searches/{id}", status_code=204)
def remove_saved_search(id: Id, archive: RequestArchive) -> None:
    """Delete a saved search. Rules and alerts that were made from it stay."""
    archive.remove_search(id)


@router.get("/rules")
def list_rules(archive: RequestArchive) -> list[Rule]:
    """The rules, oldest first, and how many stories each matches."""
    return archive.rules()


@router.post("/rules")
def add_rule(body: NewRule, archive: RequestArchive) -> Rule:
    """Mute, tag or categorize the stored and future stories that match a filter."""
    return archive.add_rule(body.name, action=body.action, value=body.value, **body.get_spec())


@router.post("/rules/preview")
def preview_rule(body: RuleDraft, archive: RequestArchive) -> RulePreview:
    """How many stored stories a rule would match, and the latest 20. Nothing changes."""
    return archive.preview_rule(action=body.action, value=body.value, **body.get_spec())


@router.delete("/rules/{id}")
def remove_rule(id: Id, archive: RequestArchive) -> RemovedRule:
    """Delete a rule, and undo what it did."""
    return RemovedRule(stories=archive.remove_rule(id))


@router.get("/alerts")
def list_alerts(archive: RequestArchive) -> list[Alert]:
    """The alerts, with their pending messages and failures. Targets are masked."""
    return archive.alerts()


@router.post("/alerts")
def add_alert(body: NewAlert, archive: RequestArchive) -> Alert:
    """Send the stories that arrive from now on and match a filter."""
    return archive.add_alert(body.name, to=body.to, per_event=body.per_event, **body.get_spec())


@router.post("/alerts/send")
def send_alerts(archive: RequestArchive) -> AlertReport:
    """Deliver the pending messages now, whatever their back-off."""
    return archive.send_alerts()


@router.delete("/alerts/{id}", status_code=204)
def remove_alert(id: Id, archive: RequestArchive) -> None:
    """Delete an alert, its target and its pending messages."""
    archive.remove_alert(id)


@router.put("/alerts/{id}/target")
def set_alert_target(id: Id, body: AlertTarget, archive: RequestArchive) -> Alert:
    """Change an alert's target. Its pending messages go to the new one."""
    return archive.set_alert_target(id, body.to)


@router.post("/alerts/{id}/test")
def test_alert(id: Id, archive: RequestArchive) -> AlertTest:
    """Send a test message with the alert's latest matching stories."""
    return AlertTest(failure=archive.test_alert(id))


@router.get("/alerts/{id}/deliveries")
def list_alert_deliveries(
    id: Id, archive: RequestArchive, limit: Annotated[int, Query(ge=1, le=limits.PAGE_STORIES)] = 50
) -> list[Delivery]:
    """An alert's pending messages and those of the last 30 days, latest first."""
    return archive.alert_deliveries(id, limit=limit)
