"""Authentication: tokens, allowed hosts and server-side browser sessions."""

import hashlib
import hmac
import ipaddress
import re
import secrets
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

from starlette.requests import Request

from newscat.exceptions import NewscatError, UsageError

_TOKEN_PATTERN = re.compile(r"[!-~]{16,}")
_PREFIX_PATTERN = re.compile(r"(/[\w~-][\w.~-]*)*/?", re.ASCII)
_HOST_HEADER = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+?)\.?)(?::\d{1,5})?", re.ASCII)
_TOKEN_HINT = "Make one with: export NEWSCAT_TOKEN=$(openssl rand -hex 24)"
FEED_PATH = "/feed.atom"
SESSION_SECONDS = 90 * 86400


def _parse_ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    address = _parse_ip_address(host)
    return address.is_loopback if address else host == "localhost"


def is_same_secret(candidate: str, expected: str) -> bool:
    """Compare two secrets in constant time."""
    return hmac.compare_digest(candidate.encode(errors="replace"), expected.encode())


@dataclass(frozen=True)
class AccessPolicy:
    """The server's addresses and tokens. An invalid or unsafe combination raises `UsageError`."""

    host: str = "127.0.0.1"
    """The address that the server listens on."""
    public_url: str = ""
    """The external URL, where clients connect through a reverse proxy or a DNS name."""
    token: str = field(default="", repr=False)
    """Authorizes every route. Without it, the server is restricted to loopback."""
    custom_feed_token: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        for parameter, token in (("`token`", self.token), ("`feed_token`", self.custom_feed_token)):
            if token and not _TOKEN_PATTERN.fullmatch(token):
                raise UsageError(
                    f"{parameter} needs 16 or more ASCII characters and no spaces. {_TOKEN_HINT}"
                )
        if self.custom_feed_token and self.token in ("", self.custom_feed_token):
            raise UsageError("`feed_token` needs a `token` beside it, and the two must differ.")
        for parameter, host in (("`host`", self.host), ("`public_url`", self.public_url_parts.hostname)):
            if host is not None and not is_loopback(host) and not self.token:
                raise UsageError(
                    f"{parameter} {host} lets other machines in, so the server needs a token. {_TOKEN_HINT}"
                )

    @cached_property
    def public_url_parts(self) -> SplitResult:
        try:
            url = urlsplit(self.public_url)
        except ValueError:
            url = urlsplit("")
        is_bare_host = _HOST_HEADER.fullmatch(url.netloc.lower()) and not (url.query or url.fragment)
        if self.public_url and not (
            url.scheme in ("http", "https") and is_bare_host and _PREFIX_PATTERN.fullmatch(url.path)
        ):
            raise UsageError(
                "`public_url` must look like https://news.example.org or https://example.org/news."
            )
        return url

    @property
    def public_origin(self) -> str:
        """The origin as browsers serialize it: in lower case and without the default port."""
        default_port = ":443" if self.public_url_parts.scheme == "https" else ":80"
        host = self.public_url_parts.netloc.lower().removesuffix(default_port)
        return f"{self.public_url_parts.scheme}://{host}" if self.public_url else ""

    @property
    def path_prefix(self) -> str:
        return self.public_url_parts.path.rstrip("/")

    @cached_property
    def feed_token(self) -> str:
        """Authorizes only output feeds, since feed readers receive it inside URLs."""
        derived_token = hmac.new(self.token.encode(), b"feeds", "sha256").hexdigest()[:40]
        return self.custom_feed_token or (derived_token if self.token else "")

    @cached_property
    def _allowed_host_names(self) -> set[str | None]:
        names = {self.host.lower(), self.public_url_parts.hostname}
        return names if is_loopback(self.host) else names | {socket.gethostname().lower()}

    def is_allowed_host(self, host_header: str) -> bool:
        """Check a Host header against DNS rebinding, which needs a foreign name rather than an IP address."""
        if not (match := _HOST_HEADER.fullmatch(host_header.lower())):
            return False
        name = match[1] or match[2]
        return (
            is_loopback(name)
            or name in self._allowed_host_names
            or bool(self.token and _parse_ip_address(name))
        )


class SessionStore:
    """One empty file per session, in the directory `DATABASE.sessions`.

    A file is named `PORT-TOKEN_TAG-DIGEST`, and its modification time is the time of sign-in. The digest is
    an HMAC of the cookie under the access token, so no cookie can be recovered from the directory.
    """

    def __init__(self, database: Path, access: AccessPolicy) -> None:
        self._directory = database.with_name(f"{database.name}.sessions")
        self._access = access
        self._token_tag = self._compute_hmac("sessions")[:8]

    def get_cookie_name(self, request: Request) -> str:
        """Return a name unique to this server, since browsers share cookies among the ports of a host."""
        identity = f"{_get_port(request)} {self._access.public_url or request.headers.get('host')}"
        return f"newscat-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"

    def is_signed_in(self, request: Request) -> bool:
        """Return whether `request` has the cookie of a session that has neither expired nor been revoked."""
        session_id = request.cookies.get(self.get_cookie_name(request))
        return bool(session_id and _is_current(self._get_path(request, session_id)))

    def create_session(self, request: Request) -> str:
        """Start a session, replacing any that `request` has, and return the cookie's value."""
        self.revoke_session(request)
        self.prune_sessions(_get_port(request))
        session_id = secrets.token_urlsafe(32)
        with self._translate_errors():
            self._directory.mkdir(0o700, exist_ok=True)
            self._get_path(request, session_id).touch(0o600)
        return session_id

    def revoke_session(self, request: Request) -> None:
        """End the session of `request`, if it has one."""
        if session_id := request.cookies.get(self.get_cookie_name(request)):
            with self._translate_errors():
                self._get_path(request, session_id).unlink(missing_ok=True)

    def prune_sessions(self, port: int) -> None:
        """Delete expired sessions, and those that the server on `port` created under another token."""
        with self._translate_errors():
            for path in self._directory.glob("*-*-*"):
                session_port, token_tag, _ = path.name.split("-", 2)
                if not _is_current(path) or (session_port == str(port) and token_tag != self._token_tag):
                    path.unlink(missing_ok=True)

    def _get_path(self, request: Request, session_id: str) -> Path:
        digest = self._compute_hmac(f"{self.get_cookie_name(request)}={session_id}")
        return self._directory / f"{_get_port(request)}-{self._token_tag}-{digest}"

    def _compute_hmac(self, message: str) -> str:
        return hmac.new(self._access.token.encode(), message.encode(errors="replace"), "sha256").hexdigest()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise NewscatError(
                f"Cannot update the sessions in {self._directory}: {error.strerror}."
            ) from error


def get_access_policy(request: Request) -> AccessPolicy:
    policy: AccessPolicy = request.app.state.access
    return policy


def get_session_store(request: Request) -> SessionStore:
    store: SessionStore = request.app.state.sessions
    return store


def _get_port(request: Request) -> int:
    return int(request.scope["server"][1] or 0)


def _is_current(path: Path) -> bool:
    with suppress(OSError):
        return time.time() - path.stat().st_mtime < SESSION_SECONDS
    return False
