"""API routes for subscriptions: adding, importing, repairing and removing them."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from pydantic import BaseModel, Field

from newscat.archive.ingest_report import SourceResult
from newscat.exceptions import NewscatError
from newscat.storage.folders import Folder
from newscat.storage.subscriptions import Feed
from newscat.web import feed_actions
from newscat.web.archives import RequestArchive
from newscat.web.bodies import build_body_config
from newscat.web.filters import Id, Name, Names
from newscat.web.polling import RequestPoller

router = APIRouter()
_EXAMPLE_OPML = (
    '<opml version="2.0"><body>\n  <outline xmlUrl="https://example.org/feed.xml"/>\n</body></opml>'
)


class OpmlResponse(Response):
    media_type = "text/x-opml"


class Subscription(BaseModel):
    model_config = build_body_config({"url": "https://example.org/feed.xml"})
    url: Name = Field(description="The address of a feed, a site or an OPML list, or a bare site name.")


class Login(BaseModel):
    user: Name
    password: Name


class FeedChanges(BaseModel):
    model_config = build_body_config({"title": "Example News", "folders": ["World"]})
    url: Name | None = Field(None, description="A new address. The feed keeps its stories and label.")
    login: Login | None = Field(None, description="An empty user and password remove the stored ones.")
    title: Name | None = Field(None, description="An empty title restores the publisher's.")
    folders: Names | None = Field(None, description="These replace its folders.")


class Label(BaseModel):
    model_config = build_body_config({"category": "sports/tennis"})
    category: Name | None = Field(description="null removes the label.")


class Removed(BaseModel):
    deleted_stories: int


class ImportedFeeds(BaseModel):
    feeds: list[Feed]
    problems: list[SourceResult] = Field(description="The parts of the list that were not imported, and why.")


@router.get("/feeds", name="feeds")
def list_feeds(archive: RequestArchive, include_removed: bool = False) -> list[Feed]:
    """Every subscription, with its health. include_removed adds the removed feeds that still have stories."""
    return archive.feeds(include_removed=include_removed)


@router.post("/feeds", name="subscribe")
def add_feed(body: Subscription, archive: RequestArchive, poller: RequestPoller) -> Feed:
    """Subscribe, and fetch in the background. A private host must be allowed first.

    A password in the address replaces the stored one.
    """
    feed = archive.subscribe(feed_actions.complete_address(body.url), trusted=False)
    feed_actions.fetch_automatically(poller, feed)
    return feed


@router.get("/feeds.opml", response_class=OpmlResponse, name="feeds_as_opml")
def export_feeds(archive: RequestArchive) -> Response:
    """The subscriptions, for a feed reader, without passwords and keys."""
    return OpmlResponse(
        archive.export_opml(), headers={"Content-Disposition": 'attachment; filename="feeds.opml"'}
    )


async def _read_body(request: Request) -> bytes:
    return await request.body()


@router.post(
    "/feeds.opml",
    openapi_extra={
        "requestBody": {
            "required": True,
            "content": {OpmlResponse.media_type: {"schema": {"type": "string", "examples": [_EXAMPLE_OPML]}}},
        }
    },
)
def import_feeds(
    document: Annotated[bytes, Depends(_read_body)], archive: RequestArchive, poller: RequestPoller
) -> ImportedFeeds:
    """Subscribe to the feeds of the OPML list in the body, with their folders, and fetch them."""
    feed_ids, job = feed_actions.import_feed_list(archive, poller, document)
    feeds = {feed.id: feed for feed in archive.feeds()}
    return ImportedFeeds(feeds=list(filter(None, map(feeds.get, feed_ids))), problems=job.problems)


@router.get("/feeds/{id}", name="feed")
def get_feed(id: Id, archive: RequestArchive) -> Feed:
    """One subscription, with its health."""
    return archive.feed(id)


@router.patch("/feeds/{id}")
def change_feed(id: Id, body: FeedChanges, archive: RequestArchive, poller: RequestPoller) -> Feed:
    """Change a feed's address, password, title or folders. What is left out, or null, stays as it is."""
    if body.url is not None:
        archive.set_feed_url(id, feed_actions.complete_address(body.url))
    if body.login is not None:
        archive.set_feed_login(id, body.login.user, body.login.password)
    if body.title is not None:
        archive.rename_feed(id, body.title)
    if body.folders is not None:
        archive.set_feed_folders(id, body.folders)
    feed = archive.feed(id)
    if body.url is not None or body.login is not None:
        feed_actions.fetch_automatically(poller, feed)
    return feed


@router.delete("/feeds/{id}", name="unsubscribe")
def remove_feed(id: Id, archive: RequestArchive, stories: bool = False) -> Removed:
    """Stop polling a feed. With stories=true, also delete its stories but those that a person labelled."""
    return Removed(deleted_stories=archive.remove_feed(id, stories=stories))


@router.put("/feeds/{id}/label")
def label_feed(id: Id, body: Label, archive: RequestArchive) -> Feed:
    """Say what a feed is about. That places its unplaced stories, and makes them all training data."""
    return archive.label_feed(id, body.category)


@router.post("/feeds/{id}/fetch")
def fetch_feed(id: Id, archive: RequestArchive, poller: RequestPoller) -> list[SourceResult]:
    """Fetch a feed now, and wait for the result. An OPML list gives a result for each of its feeds."""
    job = feed_actions.start_fetch(poller, archive.feed(id))
    job.finished.wait()
    if job.error:
        raise NewscatError(job.error)
    return job.results


@router.post("/feeds/{id}/pause")
def pause_feed(id: Id, archive: RequestArchive) -> Feed:
    """Stop polling a feed until it is resumed."""
    return archive.pause_feed(id)


@router.post("/feeds/{id}/resume")
def resume_feed(id: Id, archive: RequestArchive, poller: RequestPoller) -> Feed:
    """Poll a feed again that was paused, removed, or retired with status 410."""
    feed = archive.resume_feed(id)
    feed_actions.fetch_automatically(poller, feed)
    return feed


@router.get("/folders", name="folders")
def list_folders(archive: RequestArchive) -> list[Folder]:
    """The names that the `folder` filter takes, with their feeds."""
    return archive.folders()


@router.get("/private-hosts")
def list_private_hosts(archive: RequestArchive) -> list[str]:
    """The hosts that feeds and alerts may reach at a private address. * is all."""
    return sorted(archive.private_hosts)


@router.put("/private-hosts/{host}")
def allow_private_host(request: Request, host: Name, archive: RequestArchive) -> list[str]:
    """Allow one private host. A server without a token refuses."""
    feed_actions.set_private_host(request, archive, host, allowed=True)
    return sorted(archive.private_hosts)


@router.delete("/private-hosts/{host}")
def deny_private_host(request: Request, host: Name, archive: RequestArchive) -> list[str]:
    """Take that permission back."""
    feed_actions.set_private_host(request, archive, host, allowed=False)
    return sorted(archive.private_hosts)
