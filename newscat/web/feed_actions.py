"""What pages and the API share when they add or repair a feed. No address from a request is trusted."""

import re
from ipaddress import ip_address

from starlette.exceptions import HTTPException
from starlette.requests import Request

from newscat.archive import Archive
from newscat.archive.ingest_report import SourceResult
from newscat.exceptions import UsageError
from newscat.storage.subscriptions import Feed
from newscat.web.auth import get_access_policy
from newscat.web.polling import Poller, PollJob

_BARE_ADDRESS = re.compile(r"(?P<host>[\w-]+(?:\.[\w-]+)*|\[[\da-fA-F:]+\])(?::(?P<port>\d+))?(?:[/?#].*)?")
_REFUSED_HOST = re.compile(r"`allow_private\('([^']+)'\)`\.$")


def complete_address(address: str) -> str:
    """Give a bare site name such as `example.org/news` a scheme, and return any other text unchanged.

    As in a browser, the scheme is https unless the host is `localhost` or an IP address, or has a port.
    """
    address = address.strip()
    if not (match := _BARE_ADDRESS.fullmatch(address)):
        return address
    host, port = match["host"].strip("[]"), match["port"]
    if port:
        return f"{'https' if port.endswith('443') else 'http'}://{address}"
    if host == "localhost" or _is_ip_address(host):
        return f"http://{address}"
    return f"https://{address}" if "." in host else address


def _is_ip_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


def import_feed_list(archive: Archive, poller: Poller, document: bytes) -> tuple[list[int], PollJob]:
    """Subscribe to the feeds of an OPML `document`, and return their ids and the job that reports on them.

    Raises `UsageError` if `document` is not an OPML list.
    """
    problems: list[SourceResult] = []
    feed_ids = list(dict.fromkeys(archive.import_opml(document, on_result=problems.append)))
    return feed_ids, poller.submit_job(feed_ids if poller.is_automatic else [], problems=problems)


def start_fetch(poller: Poller, feed: Feed) -> PollJob:
    """Fetch `feed` now, even if the server does not poll. Raises `UsageError` unless it is active."""
    if feed.state == "pushed":
        raise UsageError(f"Feed {feed.id} holds pushed stories, and has no address to fetch.")
    if feed.state != "active":
        raise UsageError(f"Feed {feed.id} is {feed.state}. Resume it first.")
    return poller.submit_job([feed.id], allow_lists=True)


def fetch_automatically(poller: Poller, feed: Feed) -> PollJob | None:
    """Fetch a feed that was just added or repaired, if the server polls and the feed is active."""
    return start_fetch(poller, feed) if poller.is_automatic and feed.state == "active" else None


def get_refused_host(feed: Feed) -> str | None:
    """Return the private host that the last poll of `feed` was refused, which a redirect may have named."""
    is_refused = feed.failures and feed.failure_code == "private_address"
    match = _REFUSED_HOST.search(feed.failure or "") if is_refused else None
    return match[1] if match else None


def set_private_host(request: Request, archive: Archive, host: str, *, allowed: bool) -> None:
    """Allow or deny one private `host`. Raises status 403 unless the request has proved who sent it."""
    if not get_access_policy(request).token:
        raise HTTPException(
            403, "Only the signed-in owner can change private hosts. Start the server with a token."
        )
    if allowed and host == "*":
        raise UsageError("Name one host. Only the command line can allow all private hosts.")
    if not allowed and host != "*" and "*" in archive.private_hosts:
        raise UsageError("All private hosts are allowed. Deny * first, then allow single hosts.")
    archive.allow_private(host, allowed=allowed)
