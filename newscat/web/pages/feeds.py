"""Pages of feeds: the list with each one's category distribution and health, and one feed's settings."""

from contextlib import suppress
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response, UploadFile

from newscat.archive import Archive
from newscat.exceptions import NotFoundError, UsageError
from newscat.storage.subscriptions import Feed
from newscat.utils import pluralize
from newscat.web import feed_actions
from newscat.web.archives import RequestArchive
from newscat.web.filter_view import resolve_category
from newscat.web.filters import Id, Name, Offset
from newscat.web.forms import PageParameters, confirm_action
from newscat.web.polling import PollJob, RequestPoller
from newscat.web.rendering import build_url, render_page

router = APIRouter(include_in_schema=False)
_PAGE_SIZE = 50
FormText = Annotated[Name, Form()]


class FeedListParameters(PageParameters):
    name: Name = ""
    category: Name = ""
    folder: Name = ""
    offset: Offset = 0
    job: Name = ""


def _get_sort_key(feed: Feed) -> tuple[bool, bool, str]:
    """Feeds that need repair come first, and removed ones last."""
    return (
        feed.state == "removed",
        feed.health not in ("failing", "gone"),
        (feed.title or feed.url).casefold(),
    )


def _find_job_feed(archive: Archive, job: PollJob | None) -> Feed | None:
    """Return the feed that a job fetched, if it was one. Autodiscovery may have merged it into another."""
    if job and len(job.results) == 1:
        with suppress(NotFoundError, UsageError):
            return archive.feed(job.results[0].source)
    return None


@router.get("/feeds")
def show_feeds(
    request: Request,
    parameters: Annotated[FeedListParameters, Query()],
    archive: RequestArchive,
    poller: RequestPoller,
) -> Response:
    job = poller.get_job(parameters.job)
    # Read first: a page that shows the job as finished must also show all its effects.
    is_job_finished = bool(job and job.finished.is_set())
    is_fetching = poller.get_fetch_predicate()
    tree, all_feeds = archive.tree, archive.feeds(include_removed=True)
    folders = {folder.name: set(folder.feed_ids) for folder in archive.folders()}
    matching_feeds = {
        feed.id: feed
        for feed in all_feeds
        if parameters.name.casefold() in f"{feed.title} {feed.url}".casefold()
        and (not parameters.folder or feed.id in folders.get(parameters.folder, ()))
    }
    if parameters.category:
        ranking = archive.rank_feeds(parameters.category, limit=len(all_feeds) or 1)
        shares = {share.feed_id: share for share in ranking if share.feed_id in matching_feeds}
        feeds = [matching_feeds[feed_id] for feed_id in shares]
    else:
        shares, feeds = {}, sorted(matching_feeds.values(), key=_get_sort_key)
    return render_page(
        request,
        "feeds.html",
        tree=tree,
        parameters=parameters,
        path=resolve_category(tree, parameters.category) if parameters.category else (),
        has_feeds=bool(all_feeds),
        subscribed_count=sum(feed.state != "removed" for feed in all_feeds),
        feeds=feeds,
        shares=shares,
        folders=list(folders),
        distributions=archive.feed_mixes(),
        private_hosts=sorted(archive.private_hosts),
        job=job,
        is_job_finished=is_job_finished,
        job_feed=_find_job_feed(archive, job),
        is_fetching=is_fetching,
        get_refused_host=feed_actions.get_refused_host,
        size=_PAGE_SIZE,
        paged=partial(build_url, request, "/feeds", **parameters.model_dump(exclude={"offset", "job"})),
    )


@router.get("/feeds/{id}")
def show_feed(request: Request, id: Id, archive: RequestArchive, poller: RequestPoller) -> Response:
    return render_page(
        request,
        "feed.html",
        is_fetching=poller.get_fetch_predicate(),
        tree=archive.tree,
        feed=archive.feed(id),
        folders=[folder.name for folder in archive.folders()],
        get_refused_host=feed_actions.get_refused_host,
    )


@router.post("/feeds")
def add_feed(request: Request, url: FormText, archive: RequestArchive, poller: RequestPoller) -> Response:
    feed = archive.subscribe(feed_actions.complete_address(url), trusted=False)
    job = feed_actions.fetch_automatically(poller, feed)
    return confirm_action(
        request, f"Added {feed.url}.", f"/feeds?job={job.id}" if job else f"/feeds/{feed.id}"
    )


@router.post("/feeds/import")
def import_feeds(
    request: Request, file: UploadFile, archive: RequestArchive, poller: RequestPoller
) -> Response:
    feed_ids, job = feed_actions.import_feed_list(archive, poller, file.file.read())
    return confirm_action(request, f"Imported {pluralize(len(feed_ids), 'feed')}.", f"/feeds?job={job.id}")


def _confirm_change(request: Request, feed: Feed, message: str) -> Response:
    """`message` has `{}` in place of the feed's name."""
    return confirm_action(request, message.format(feed.title or feed.url), default=f"/feeds/{feed.id}")


@router.post("/feeds/{id}/fetch")
def fetch_feed(request: Request, id: Id, archive: RequestArchive, poller: RequestPoller) -> Response:
    job = feed_actions.start_fetch(poller, feed := archive.feed(id))
    if not feed.last_success:  # It may turn out to be a list, or the site of another feed, and be replaced.
        return confirm_action(request, f"Fetching {feed.url}.", f"/feeds?job={job.id}")
    return _confirm_change(request, feed, "Fetching {}.")


@router.post("/feeds/{id}/pause")
def pause_feed(request: Request, id: Id, archive: RequestArchive) -> Response:
    return _confirm_change(request, archive.pause_feed(id), "Paused {}.")


@router.post("/feeds/{id}/resume")
def resume_feed(request: Request, id: Id, archive: RequestArchive, poller: RequestPoller) -> Response:
    feed_actions.fetch_automatically(poller, feed := archive.resume_feed(id))
    return _confirm_change(request, feed, "{} is polled again.")


@router.post("/feeds/{id}/address")
def change_address(
    request: Request, id: Id, url: FormText, archive: RequestArchive, poller: RequestPoller
) -> Response:
    feed = archive.set_feed_url(id, feed_actions.complete_address(url))
    feed_actions.fetch_automatically(poller, feed)
    return _confirm_change(request, feed, "Saved the address of {}.")


@router.post("/feeds/{id}/login")
def change_login(
    request: Request,
    id: Id,
    archive: RequestArchive,
    poller: RequestPoller,
    user: FormText = "",
    password: FormText = "",
) -> Response:
    feed_actions.fetch_automatically(poller, feed := archive.set_feed_login(id, user, password))
    return _confirm_change(
        request, feed, f"{'Saved' if user or password else 'Removed'} the password of {{}}."
    )


@router.post("/feeds/{id}/title")
def rename_feed(request: Request, id: Id, archive: RequestArchive, title: FormText = "") -> Response:
    return _confirm_change(request, archive.rename_feed(id, title), "The feed is now called {}.")


@router.post("/feeds/{id}/folders")
def move_feed(
    request: Request, id: Id, archive: RequestArchive, folder: Annotated[list[Name] | None, Form()] = None
) -> Response:
    feed = archive.set_feed_folders(id, [name for name in folder or () if name.strip()])
    return _confirm_change(request, feed, "Saved the folders of {}.")


@router.post("/feeds/{id}/label")
def label_feed(request: Request, id: Id, archive: RequestArchive, category: FormText = "") -> Response:
    return _confirm_change(request, archive.label_feed(id, category or None), "Saved the label of {}.")


@router.post("/feeds/{id}/remove")
def remove_feed(
    request: Request, id: Id, archive: RequestArchive, stories: Annotated[bool, Form()] = False
) -> Response:
    try:
        feed = archive.feed(id)
    except NotFoundError:  # The form was submitted twice.
        return confirm_action(request, "The feed is removed.", "/feeds")
    deleted_count = archive.remove_feed(id, stories=stories)
    outcome = f"deleted {pluralize(deleted_count, 'story')}" if stories else "kept its stories"
    return confirm_action(request, f"Removed {feed.title or feed.url}, and {outcome}.", "/feeds")


@router.post("/feeds/private-hosts")
def change_private_host(
    request: Request,
    host: FormText,
    archive: RequestArchive,
    poller: RequestPoller,
    allowed: Annotated[bool, Form()] = True,
) -> Response:
    feed_actions.set_private_host(request, archive, host := host.strip(), allowed=allowed)
    refused_ids = [feed.id for feed in archive.feeds() if feed_actions.get_refused_host(feed) == host]
    message = f"{host} is {'allowed' if allowed else 'no longer allowed'}."
    if allowed and refused_ids and poller.is_automatic:
        job = poller.submit_job(refused_ids, allow_lists=len(refused_ids) == 1)
        return confirm_action(request, message, f"/feeds?job={job.id}")
    return confirm_action(request, message, default="/feeds")
