"""The options, requests, outcomes and errors of polling."""

import math
from dataclasses import dataclass, field
from datetime import datetime
from typing import IO

from newscat.exceptions import UsageError
from newscat.feed_records import FailureCode
from newscat.feeds import limits
from newscat.feeds.documents import FeedDocument, FeedList
from newscat.feeds.limits import FeedError


@dataclass(frozen=True, slots=True)
class FetchOptions:
    timeout: float = limits.TIMEOUT_SECONDS
    max_size: int = limits.MAX_MEBIBYTES
    concurrency: int = limits.CONCURRENCY
    per_host: int = limits.PER_HOST
    private_hosts: frozenset[str] = frozenset()
    """Hosts that may be private wherever their URL came from; `*` is all."""

    def __post_init__(self) -> None:
        for name in ("timeout", "max_size", "concurrency", "per_host"):
            if not 0 < getattr(self, name) < math.inf:
                raise UsageError(f"`{name}` must be more than 0, not {getattr(self, name)}.")


@dataclass(frozen=True, slots=True)
class CacheHeaders:
    etag: str = ""
    modified: str = ""
    max_age_seconds: int | None = None
    """The remaining freshness lifetime; None without a Cache-Control header."""


@dataclass(frozen=True, slots=True)
class Request:
    feed_id: int
    url: str = field(repr=False)
    """With its secret parameters."""
    trusted: bool = False
    login: str = field(default="", repr=False)
    validators: CacheHeaders = CacheHeaders()
    validator_url: str = ""
    """The masked URL that issued `validators`. No other URL receives them."""
    digest: str = ""
    """A body with this digest needs no parsing. Empty until the URL has served a feed."""
    allows_list: bool = False
    """An OPML list is accepted even though the URL is not `trusted`."""


@dataclass(frozen=True, slots=True)
class RedirectChain:
    urls: tuple[str, ...] = field(repr=False)
    """The requested URL and each redirect target, with their secret parameters."""
    permanent_url: str = field(repr=False)
    """The last of `urls` that only permanent redirects led to."""
    trusted: bool
    """Whether `permanent_url` is trusted."""


@dataclass(frozen=True, slots=True)
class Response:
    body: IO[bytes] | None
    """None for status 304."""
    chain: RedirectChain | None = None
    """None for a local file."""
    charset: str = ""
    cache_headers: CacheHeaders = CacheHeaders()


@dataclass(frozen=True, slots=True)
class PollOutcome:
    feed_id: int
    chain: RedirectChain | None = None
    """None for a local file or a failure."""
    page_chain: RedirectChain | None = None
    """After autodiscovery, the chain of the HTML page that linked to the feed."""
    document: FeedDocument | FeedList | None = None
    """None if nothing has changed, or after a failure."""
    digest: str = ""
    """Empty if there was no body."""
    cache_headers: CacheHeaders = CacheHeaders()
    size: int = 0
    """The size in bytes of the body that `document` was parsed from."""
    error: PollError | None = None


class PollError(FeedError):
    """A feed's failure with its kind."""

    def __init__(self, code: FailureCode, message: str) -> None:
        super().__init__(message)
        self.code = code


class RateLimitError(PollError):
    """`server` asked for no requests before `until`."""

    def __init__(self, message: str, server: str, until: datetime) -> None:
        super().__init__("rate_limited", message)
        self.server, self.until = server, until


class PostponedError(RateLimitError):
    """No request was sent, because of an earlier RateLimitError. It is not a failure of the feed."""

    def __init__(self, server: str, until: datetime) -> None:
        super().__init__(f"{server} asked for a pause until {until:%Y-%m-%d %H:%M:%S} UTC.", server, until)
