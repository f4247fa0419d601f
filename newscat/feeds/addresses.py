"""URL normalization and comparison, and the check for private IP addresses. No I/O."""

import ipaddress
import re
from urllib.parse import urljoin, urlsplit

from newscat.exceptions import UsageError
from newscat.utils.url_secrets import (
    find_secrets,
    has_unescaped_password,
    mask_url,
    redact_source,
    strip_secrets,
)

MAX_URL_LENGTH = 4096
_DEFAULT_PORTS = {"http": 80, "https": 443}
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]+://|feed:", re.IGNORECASE)
# IPv6 ranges whose last 32 bits are an IPv4 address: compatible, mapped, translated and NAT64.
_IPV4_EMBEDDING_NETWORKS = tuple(
    map(ipaddress.IPv6Network, ("::/96", "::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b::/96"))
)


def has_scheme(source: str) -> bool:
    return bool(_SCHEME.match(source.strip()))


def normalize_url(url: str) -> str:
    """Return `url` without user information, default port or fragment. The query is unchanged.

    Raises UsageError unless it is an http(s) or `feed:` URL.
    """
    return _split_url(url)[0]


def split_login(url: str) -> tuple[str, str]:
    """Return the normalized form of a user's `url`, and its `user:password` or an empty string.

    Raises UsageError, with a message that has no secret, if `url` is invalid or its password is ambiguous.
    """
    if len(url) <= MAX_URL_LENGTH and has_unescaped_password(url):
        raise UsageError(
            f"{redact_source(url)[:200]!r} is not a valid http or https address: its password seems to "
            "contain /, ? or #. Write those as %2F, %3F and %23, and an @ that follows the host as %40."
        )
    return _split_url(url)


def _split_url(url: str) -> tuple[str, str]:
    unwrapped = re.sub(r"(?i)^feed:(?=https?:)", "", url.strip())
    try:
        parts = urlsplit(re.sub(r"(?i)^feed://", "http://", unwrapped))
        host, port = parts.hostname, parts.port
        url.encode()
    except ValueError:
        host = None
    if not host or parts.scheme not in _DEFAULT_PORTS or " " in host or len(url) > MAX_URL_LENGTH:
        raise UsageError(f"{redact_source(url)[:200]!r} is not an http or https address.")
    server = f"[{host}]" if ":" in host else host
    if port not in (None, _DEFAULT_PORTS[parts.scheme]):
        server += f":{port}"
    normalized = parts._replace(netloc=server, path=parts.path or "/", fragment="").geturl()
    return normalized, parts.netloc.rpartition("@")[0]


def declare_secrets(url: str, *referrer_urls: str) -> str:
    """Return `url`, which was found at `referrer_urls`, in a form that names the secrets it inherits.

    A secret in a path is not recognizable, so its parameter is added as a fragment, which is never sent.
    """
    secrets = [secret for referrer_url in referrer_urls for secret in find_secrets(referrer_url)]
    if not secrets or mask_url(url) == mask_url(url, *referrer_urls):
        return url
    return f"{url}#{'&'.join(dict.fromkeys(f'{secret.name}={secret.value}' for secret in secrets))}"


def get_host(url: str) -> str:
    return urlsplit(url).hostname or ""


def get_server(url: str) -> str:
    """Return the host of a normalized `url`, with its port unless that is the default."""
    return urlsplit(url).netloc


def shares_login(url: str, other_url: str) -> bool:
    """Return whether the password for `url` may go to `other_url`: the same server, and no TLS downgrade."""
    is_downgrade = url.startswith("https:") and not other_url.startswith("https:")
    return get_server(url) == get_server(other_url) and not is_downgrade


def is_same_location(url: str, other_url: str) -> bool:
    """Return whether two URLs differ at most in scheme, `www.`, a trailing slash and secret parameters."""
    first, second = (
        (parts.netloc.removeprefix("www."), parts.path.rstrip("/"), parts.query)
        for parts in (urlsplit(strip_secrets(url)), urlsplit(strip_secrets(other_url)))
    )
    return first == second


def resolve_http_url(link: str, base: str) -> str:
    """Return `link` resolved against `base`, without user information; empty unless it is http(s)."""
    link = link.strip()
    if not link or len(link) > MAX_URL_LENGTH:
        return ""
    try:
        parts = urlsplit(link if link.startswith(("http://", "https://")) else urljoin(base, link))
    except ValueError:
        return ""
    if parts.scheme not in _DEFAULT_PORTS or not parts.netloc:
        return ""
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def is_public(address: str) -> bool:
    """Return whether the IP `address` is globally routable."""
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        if any(ip in network for network in _IPV4_EMBEDDING_NETWORKS):
            ip = ipaddress.IPv4Address(int(ip) & 0xFFFFFFFF)
        elif ip.sixtofour:
            ip = ip.sixtofour
        elif ip.is_site_local:
            return False
    return ip.is_global and not ip.is_multicast and not ip.is_reserved
