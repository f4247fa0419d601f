"""Atom output feeds for any search, paged as in RFC 5005."""

import hashlib
import re
import uuid
from collections import OrderedDict
from collections.abc import Iterator
from functools import partial
from itertools import batched
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field
from pydantic_core import to_json
from yarl import URL

from newscat import __version__
from newscat.archive import Archive
from newscat.storage import timestamps
from newscat.storage.filter_spec import FilterSpec
from newscat.storage.records import Story
from newscat.web import limits
from newscat.web.archives import StreamingArchive
from newscat.web.auth import FEED_PATH, get_access_policy
from newscat.web.filter_view import iterate_labels
from newscat.web.filters import FilterParameters
from newscat.web.rendering import build_url, get_origin, get_template, sanitize_url

router = APIRouter()
_INVALID_XML_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_HOST = re.compile(r"[\w.~:-]+", re.ASCII)
_OLDER_PAGE_STORIES = 1000
_BATCH_STORIES = 500
_CHUNK_FRAGMENTS = 10_000
_MAX_TRACKED_FEEDS = 10_000


class AtomResponse(StreamingResponse):
    media_type = "application/atom+xml"


class FeedParameters(FilterParameters):
    token: str = Field("", exclude=True, description="The feed token, where the server has a token.")
    last_id: int | None = Field(
        None, ge=0, le=limits.LARGEST_ID, description="Selects an older page. The link rel=next sets it."
    )


class RevisionTimes:
    """When each feed document first had its present digest. No entry's time shows that another has left."""

    def __init__(self) -> None:
        self._revisions: OrderedDict[str, tuple[str, int]] = OrderedDict()

    def record_digest(self, url: str, digest: str) -> str:
        """Return the ISO 8601 time of the document at `url`, which increases whenever `digest` changes."""
        last_digest, seconds = self._revisions.pop(url, ("", 0))
        if digest != last_digest:
            seconds = max(timestamps.get_current_time(), seconds + 1)
        self._revisions[url] = digest, seconds
        if len(self._revisions) > _MAX_TRACKED_FEEDS:
            self._revisions.popitem(last=False)
        return timestamps.format_iso(seconds)


def build_feed_url(request: Request, filters: FilterParameters, last_id: int | None = None) -> str:
    """Return the absolute URL of the output feed for `filters`, including the feed token."""
    token = get_access_policy(request).feed_token
    return get_origin(request) + build_url(
        request, FEED_PATH, **filters.get_filters(), last_id=last_id, token=token
    )


def get_source_name(feed: str) -> str:
    """Return a feed's name, or an empty string if the name is its possibly private URL or path."""
    return "" if "://" in feed or feed.startswith("/") else feed


def encode_iri(url: str) -> str:
    """Return a publisher's http(s) `url` as a valid IRI, or an empty string if it cannot be one."""
    try:
        parsed_url = URL(sanitize_url(url))
        return str(parsed_url) if _HOST.fullmatch(parsed_url.raw_host or "") else ""
    except ValueError:
        return ""


def _build_title(filters: FilterParameters, archive: Archive) -> str:
    labels = iterate_labels(filters, lambda feed: get_source_name(archive.feed(feed).title) or "one feed")
    return f"newscat: {' · '.join(label.text for label in labels) or 'all stories'}"


def _list_category_terms(story: Story) -> list[str]:
    paths = [story.category, story.predicted, *story.also] if story.placed else []
    return list(dict.fromkeys(filter(None, paths)))


def _find_next_id(archive: Archive, spec: FilterSpec, story_ids: list[int]) -> int | None:
    """Return the highest matching id that the page `story_ids` lacks, if there is one."""
    if not story_ids:
        return None
    # A story that has arrived since the page was selected belongs to the next version of the page.
    matching_ids = archive.search_ids(
        **spec | {"last_id": story_ids[0]}, order="added", limit=len(story_ids) + 1
    )
    return max(set(matching_ids).difference(story_ids), default=None)


def _iterate_entries(archive: Archive, story_ids: list[int]) -> Iterator[tuple[Story, str]]:
    """Yield each story with its full text, and the last time that it or a duplicate changed."""
    for batch in batched(story_ids, _BATCH_STORIES, strict=False):
        stories = archive.stories(batch, with_text=True)
        duplicate_ids = [source.id for story in stories for source in story.other_sources]
        times = {duplicate.id: duplicate.updated for duplicate in archive.stories(duplicate_ids)}
        for story in stories:
            yield story, max([story.updated, *(times.get(source.id, "") for source in story.other_sources)])


@router.get(
    FEED_PATH,
    response_class=AtomResponse,
    responses={304: {"description": "Nothing has changed."}},
    name="output_feed",
)
def get_output_feed(
    request: Request, filters: Annotated[FeedParameters, Query()], archive: StreamingArchive
) -> Response:
    """The matching stories that arrived in the last 48 hours, and no fewer than the latest 50, as Atom.

    The link rel=next leads through all older matches.
    """
    arguments = filters.get_search_arguments()
    story_ids = (
        archive.recent_ids(**arguments)
        if filters.last_id is None
        else archive.search_ids(**arguments, order="added", limit=_OLDER_PAGE_STORIES)
    )
    namespace, title = uuid.UUID(archive.database.get_identity()), _build_title(filters, archive)
    get_feed_url = partial(build_feed_url, request, filters)
    feed_url = get_feed_url(filters.last_id)
    # The ETag is computed without loading the stories, so a 304 is cheap.
    state = [__version__, namespace, title, feed_url, story_ids, archive.revision(story_ids)]
    digest = hashlib.sha256(to_json(state)).hexdigest()[:32]
    headers = {"ETag": f'"{digest}"'}
    # A proxy that compresses turns "x" into W/"x" or "x-gzip".
    if digest in (client_etags := request.headers.get("if-none-match", "")) or client_etags == "*":
        return Response(status_code=304, headers=headers)
    next_id = _find_next_id(archive, filters.get_spec(), story_ids)
    stream = get_template("feed.xml").stream(
        title=title,
        key=urlencode(filters.get_filters(), doseq=True),
        urn=lambda name: uuid.uuid5(namespace, name).urn,
        feed_url=feed_url,
        first_url=get_feed_url(),
        next_url=next_id and get_feed_url(next_id),
        page_url=get_origin(request) + build_url(request, "/", **filters.get_filters()),
        base_url=get_origin(request) + build_url(request, ""),
        updated=request.app.state.revision_times.record_digest(feed_url, digest),
        entries=_iterate_entries(archive, story_ids),
        terms=_list_category_terms,
        source_name=get_source_name,
        encode_iri=encode_iri,
    )
    stream.enable_buffering(_CHUNK_FRAGMENTS)
    return AtomResponse(
        (_INVALID_XML_CHARACTER.sub("", chunk) for chunk in stream),
        headers=headers,
        media_type=f"{AtomResponse.media_type}; charset=utf-8",
    )
