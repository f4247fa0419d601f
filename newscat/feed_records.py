"""Records shared by `newscat.feeds` and `newscat.storage`, which do not import each other."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

FailureCode = Literal[
    "private_address",
    "unauthorized",
    "not_found",
    "gone",
    "rate_limited",
    "http_status",
    "timeout",
    "connection",
    "redirect",
    "content",
    "internal",
]
"""The kind of a poll's failure. The values are stored in `feeds.failure_code`."""


@dataclass(frozen=True, slots=True)
class PollState:
    """The state that one poll of a feed saves for the next. Its URLs have their secrets masked."""

    feed_id: int
    url: str
    trusted: bool = False
    """The operator typed its host."""
    etag: str = ""
    modified: str = ""
    digest: str = ""
    """The hash of the last body whose stories were stored; empty until one was."""
    last_body: datetime | None = None
    """When the server last sent a body."""
    unmodified: int = 0
    """The number of 304 responses since `last_body`."""
    false_validators: bool = False
    """The stories changed while the validators did not."""
    pace: float | None = None
    """The mean interval between its recent stories, in seconds."""
    last_story: datetime | None = None
    failures: int = 0
    """The number of consecutive failures."""
    source_url: str = ""
    """The URL that served the last body, after redirects, and so issued the validators."""
    ttl_seconds: int = 0
    max_age_seconds: int = 0
    redirect_url: str = ""
    """The target of a redirect that has not been adopted."""
    redirect_since: datetime | None = None
    """Since when every poll has got this feed through a permanent redirect to `redirect_url`."""
