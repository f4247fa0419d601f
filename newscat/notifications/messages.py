"""Targets, messages and delivery errors."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING

from newscat.exceptions import UsageError
from newscat.feeds import addresses
from newscat.utils.url_secrets import PLACEHOLDER

if TYPE_CHECKING:
    from apprise import NotifyBase

TIMEOUT_SECONDS = 20.0
"""The deadline for one request to a target."""
_SCHEME = re.compile(r"([a-z][a-z0-9]{0,30})://", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Target:
    url: str = field(repr=False)
    """An http(s) URL, or an Apprise URL. All of it but the scheme and an http(s) server is secret."""
    trusted: bool = False
    """The operator typed it, so it may be a private address."""

    @property
    def scheme(self) -> str:
        return match[1].lower() if (match := _SCHEME.match(self.url)) else ""

    @property
    def is_webhook(self) -> bool:
        return self.scheme in ("http", "https")

    @property
    def masked_url(self) -> str:
        """The URL without its secrets. The host of an Apprise URL is often a token."""
        server = f"{addresses.get_server(addresses.normalize_url(self.url))}/" if self.is_webhook else ""
        return f"{self.scheme}://{server}{PLACEHOLDER}"


@dataclass(frozen=True, slots=True)
class Message:
    key: str
    """The idempotency key, which is the same in every attempt."""
    document: dict[str, object]
    """A webhook's JSON body."""
    subject: str
    paragraphs: tuple[tuple[str, str], ...]
    """The body for Apprise: pairs of plain text and a link, which may be empty."""


class DeliveryError(Exception):
    """A failed attempt. Its message has no secret, and can be stored and shown."""

    def __init__(
        self, message: str, *, is_rejection: bool = False, retry_time: datetime | None = None
    ) -> None:
        super().__init__(message)
        self.is_rejection = is_rejection
        """The target refused this message's content, and may accept others."""
        self.retry_time = retry_time
        """The target asked for no request before then."""


def create_apprise_service(target: Target) -> NotifyBase | None:
    """Return Apprise's service for `target`, or None if the URL is invalid."""
    from apprise import Apprise, AppriseAsset, OverflowMode

    # A URL's options can name templates, keys and attachments to read.
    rejected = None if target.trusted else "*"
    asset = AppriseAsset(http_redirects=False, reject_path=rejected, reject_url=rejected)
    service = Apprise.instantiate(target.url, asset)
    if service is not None and service.overflow_mode == OverflowMode.UPSTREAM:
        service.overflow_mode = (
            OverflowMode.SPLIT
        )  # The service would refuse a long message in every attempt.
    return service


def parse_target(url: str, *, trusted: bool) -> Target:
    """Return `url` as a target. Raises `UsageError`, which does not quote `url`, if it is invalid."""
    target = Target(url.strip(), trusted)
    if not (target.scheme and target.url.isprintable() and len(url) <= addresses.MAX_URL_LENGTH):
        raise UsageError(
            "`to` must be a webhook's http or https URL, or an Apprise URL such as mailto://... or "
            f"slack://..., of at most {addresses.MAX_URL_LENGTH:,} characters."
        )
    if target.is_webhook:
        try:
            addresses.split_login(target.url)
        except UsageError:
            raise UsageError(
                "`to` is not a valid http or https URL. Check its host and port, and percent-encode any "
                "/, ? or # in its password."
            ) from None
        return target
    if create_apprise_service(target) is None:
        raise UsageError(
            f"`to` is not a valid Apprise URL for {target.scheme}://. `apprise --details` lists the "
            "services, their URLs and the packages that they need."
        )
    return target
