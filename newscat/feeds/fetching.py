"""The HTTP client: one fetch with its redirects, rate limits, size limit and private-address check."""

import asyncio
import base64
import gzip
import io
import re
import socket
import time
import zlib
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from datetime import UTC, datetime
from tempfile import SpooledTemporaryFile
from typing import IO
from urllib.parse import unquote_to_bytes, urljoin
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
from yarl import URL

from newscat import __version__
from newscat.exceptions import UsageError
from newscat.feeds import addresses, schedule
from newscat.feeds.failures import (
    build_private_address_error,
    build_status_error,
    build_untrusted_host_error,
    describe_client_error,
)
from newscat.feeds.limits import MAX_REDIRECTS, MEBIBYTE, make_size_error
from newscat.feeds.requests import (
    CacheHeaders,
    FetchOptions,
    PollError,
    PostponedError,
    RateLimitError,
    RedirectChain,
    Request,
    Response,
)
from newscat.utils.url_secrets import Redactor, get_secret_values, mask_url

_DEFAULT_HEADERS = {
    "User-Agent": f"newscat/{__version__} (feed reader)",
    "Accept": "application/atom+xml, application/rss+xml, application/feed+json, */*;q=0.8",
}
_PERMANENT_STATUSES, _TEMPORARY_STATUSES = (301, 308), (302, 303, 307)
_MAX_BODY_BYTES_IN_MEMORY = MEBIBYTE // 2
_MAX_VALIDATOR_LENGTH = 1000
_MAX_AGE = re.compile(r'(?:^|[\s,;])max-age\s*=\s*"?([0-9]{1,18})')


class _PrivateAddressError(Exception):
    """Not an OSError, which would only make the connector try the host's next address."""


def _open_public_socket(address_info: aiohttp.AddrInfoType) -> socket.socket:
    """Check the very address that is connected to, which prevents DNS rebinding."""
    family, socket_type, protocol, _, address = address_info
    if not addresses.is_public(address[0]):
        raise _PrivateAddressError
    return socket.socket(family, socket_type, protocol)


def _create_session(*, public_only: bool) -> aiohttp.ClientSession:
    # Connections kept alive to thousands of hosts would use up the process's file descriptors.
    connector = aiohttp.TCPConnector(
        limit=0, force_close=True, socket_factory=_open_public_socket if public_only else None
    )
    return aiohttp.ClientSession(
        connector=connector,
        headers=_DEFAULT_HEADERS,
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
        max_field_size=64 * 1024,
    )


class Fetcher:
    """Fetches feeds concurrently. `retry_times` gives the earliest next request to each paused server."""

    def __init__(self, options: FetchOptions, retry_times: dict[str, datetime]) -> None:
        self._options = options
        self._retry_times = dict(retry_times)
        self._proxies = getproxies_environment()
        self._session = _create_session(public_only=False)
        self._public_session = _create_session(public_only=True)
        self._slots = asyncio.Semaphore(options.concurrency)
        self._server_slots: dict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(options.per_host)
        )

    async def close(self) -> None:
        await self._session.close()
        await self._public_session.close()

    @asynccontextmanager
    async def fetch(self, request: Request) -> AsyncIterator[Response]:
        """Follow redirects and yield the response, which holds a concurrency slot until the block ends.

        Raises FeedError for every failure.
        """
        url, trusted = request.url, request.trusted
        chain = RedirectChain((url,), url, trusted)
        remaining_seconds, is_permanent = self._options.timeout, True
        cookie_jar: aiohttp.CookieJar | None = None
        for _ in range(MAX_REDIRECTS + 1):
            validators = _get_validator_headers(request, url)
            headers = validators | _get_credential_headers(request, url, cookie_jar)
            async with self._acquire_slots(addresses.get_server(url)) as server_slot:
                with SpooledTemporaryFile(_MAX_BODY_BYTES_IN_MEMORY) as body:
                    start = time.monotonic()  # Waiting for a slot does not count against the timeout.
                    response = await self._send_request(url, headers, trusted, body, remaining_seconds)
                    remaining_seconds -= time.monotonic() - start
                    if response.status not in _PERMANENT_STATUSES + _TEMPORARY_STATUSES:
                        self._check_status(response, chain, is_conditional=bool(validators))
                        await server_slot.aclose()
                        yield Response(
                            None if response.status == 304 else body,
                            chain,
                            response.charset or "",
                            _read_cache_headers(response, chain),
                        )
                        return
            if cookies := response.headers.getall("Set-Cookie", []):
                if cookie_jar is None:
                    cookie_jar = aiohttp.CookieJar(unsafe=True, quote_cookie=False)  # Accepts IP hosts.
                cookie_jar.update_cookies_from_headers(cookies, response.url)
            url = _get_redirect_target(response, url)
            is_permanent &= response.status in _PERMANENT_STATUSES
            # Trust is never regained, or another host could redirect to any path on the trusted one.
            trusted &= addresses.get_host(url) == addresses.get_host(request.url)
            chain = replace(chain, urls=(*chain.urls, url))
            if is_permanent:
                chain = replace(chain, permanent_url=url, trusted=trusted)
        raise PollError(
            "redirect", f"It redirects more than {MAX_REDIRECTS} times. Look for the feed's new address."
        )

    async def post(self, request: Request, headers: dict[str, str], content: bytes) -> aiohttp.ClientResponse:
        """Send `content`, and return the response without reading its body or following a redirect.

        Raises PollError if there is no response.
        """
        headers = headers | _get_credential_headers(request, request.url, None)
        async with self._acquire_slots(addresses.get_server(request.url)):
            return await self._send_request(
                request.url, headers, request.trusted, content, self._options.timeout
            )

    @asynccontextmanager
    async def _acquire_slots(self, server: str) -> AsyncIterator[AsyncExitStack]:
        """Closing the yielded stack releases the server's slot early."""
        async with AsyncExitStack() as server_slot:
            # The server's slot first, so that a queue for one host takes no slots from the others.
            await server_slot.enter_async_context(self._server_slots[server])
            async with self._slots:
                if (until := self._retry_times.get(server)) and until > datetime.now(UTC):
                    raise PostponedError(server, until)
                yield server_slot

    async def _send_request(
        self, url: str, headers: dict[str, str], trusted: bool, body: IO[bytes] | bytes, timeout: float
    ) -> aiohttp.ClientResponse:
        """Download into `body` with GET or, if it is bytes, send it with POST."""
        method, data = ("POST", body) if isinstance(body, bytes) else ("GET", None)
        host, proxy = addresses.get_host(url), self._get_proxy(url)
        public_only = not trusted and self._options.private_hosts.isdisjoint(("*", host))
        session = self._public_session if public_only and not proxy else self._session
        try:
            async with asyncio.timeout(timeout):
                target = _encode_url(url)
                if public_only and proxy:
                    await _check_proxy_target(target.raw_host or "", host)
                async with session.request(
                    method, target, headers=headers, data=data, proxy=proxy, allow_redirects=False
                ) as response:
                    if response.status in (200, 203) and not isinstance(body, bytes):
                        await self._download_body(response, body)
                    return response
        except TimeoutError:
            raise PollError(
                "timeout",
                f"{host} did not finish answering in {self._options.timeout:g} seconds. "
                "If it is only slow, raise `timeout`.",
            ) from None
        except _PrivateAddressError:
            raise build_untrusted_host_error(host) from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise PollError("connection", describe_client_error(error, host)) from None

    async def _download_body(self, response: aiohttp.ClientResponse, body: IO[bytes]) -> None:
        max_bytes = self._options.max_size * MEBIBYTE

        def write_chunk(chunk: bytes) -> None:
            if body.tell() + len(chunk) > max_bytes:
                raise make_size_error(self._options.max_size)
            body.write(chunk)

        if (response.content_length or 0) > max_bytes:
            raise make_size_error(self._options.max_size)
        async for chunk in response.content.iter_any():
            write_chunk(chunk)
        # aiohttp decodes gzip, deflate, Brotli and Zstandard, but not this alias (RFC 9110, 8.4.1.3).
        if response.headers.get("Content-Encoding", "").lower() == "x-gzip":
            body.seek(0)
            compressed = io.BytesIO(body.read())
            body.seek(0)
            body.truncate()
            try:
                with gzip.open(compressed) as decompressed:
                    while chunk := decompressed.read(MEBIBYTE):
                        write_chunk(chunk)
                        await asyncio.sleep(0)
            except gzip.BadGzipFile, EOFError, zlib.error:
                raise aiohttp.ClientPayloadError from None

    def _get_proxy(self, url: str) -> str | None:
        proxy = self._proxies.get(url.partition(":")[0]) or self._proxies.get("all")
        if not proxy or proxy_bypass_environment(addresses.get_server(url), self._proxies):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    def _check_status(
        self, response: aiohttp.ClientResponse, chain: RedirectChain, *, is_conditional: bool
    ) -> None:
        status, url, now = response.status, chain.urls[-1], datetime.now(UTC)
        if status in (200, 203) or (status == 304 and is_conditional):
            return
        if status == 410 and not addresses.is_same_location(chain.urls[0], url):
            raise build_status_error(status, handled_as=404)  # The redirect may be withdrawn.
        error = build_status_error(status)
        if status in (429, 503):
            headers = response.headers
            until = schedule.parse_retry_after(headers.get("Retry-After", ""), now, headers.get("Date", ""))
            if until := until or (now + schedule.MIN_INTERVAL if status == 429 else None):
                server = addresses.get_server(url)
                self._retry_times[server] = until = max(until, self._retry_times.get(server, until))
                raise RateLimitError(str(error), server, until)
        raise error


def _encode_url(url: str) -> URL:
    """Percent-encode only what must be: normalizing a signed URL would invalidate it."""
    if url.isascii() and url.isprintable() and " " not in url:
        return URL(url, encoded=True)
    query = re.sub(
        r"[^!-~]",
        lambda match: "".join(f"%{byte:02X}" for byte in match[0].encode()),
        url.partition("#")[0].partition("?")[2],
    )
    return URL(f"{URL(url).with_query(None).with_fragment(None)}{'?' if query else ''}{query}", encoded=True)


async def _check_proxy_target(encoded_host: str, host: str) -> None:
    """Resolve the host locally, since the proxy makes the connection."""
    try:
        results = await asyncio.get_running_loop().getaddrinfo(encoded_host, None, type=socket.SOCK_STREAM)
    except socket.gaierror:
        reason = f"{host} cannot be looked up here, so the proxy might resolve it to a private address."
        raise build_private_address_error(reason, host) from None
    if not all(addresses.is_public(str(address[0])) for *_, address in results):
        raise _PrivateAddressError


def _has_other_secrets(url: str, requested_url: str) -> bool:
    """Whether `url` has secrets of its own, so that its masked form does not identify the resource."""
    return url != requested_url and not get_secret_values(url) <= get_secret_values(requested_url)


def _get_validator_headers(request: Request, url: str) -> dict[str, str]:
    if mask_url(url, request.url) != request.validator_url or _has_other_secrets(url, request.url):
        return {}
    headers = {"If-None-Match": request.validators.etag, "If-Modified-Since": request.validators.modified}
    return {name: value for name, value in headers.items() if value}


def _get_credential_headers(request: Request, url: str, jar: aiohttp.CookieJar | None) -> dict[str, str]:
    headers = {}
    if request.login and addresses.shares_login(request.url, url):
        user, _, password = request.login.partition(":")
        token = base64.b64encode(unquote_to_bytes(f"{user}:{password}")).decode()
        headers["Authorization"] = f"Basic {token}"
    if jar and (cookies := jar.filter_cookies(_encode_url(url))):
        headers["Cookie"] = "; ".join(f"{name}={cookie.coded_value}" for name, cookie in cookies.items())
    return headers


def _get_redirect_target(response: aiohttp.ClientResponse, url: str) -> str:
    if not (location := response.headers.get("Location", "").strip()):
        raise PollError("redirect", "The server redirects without a Location header. Check the address.")
    try:
        return addresses.normalize_url(urljoin(url, location))
    except UsageError, ValueError:
        raise PollError(
            "redirect", "It redirects to an address that is not http or https, which is never followed."
        ) from None


def _read_cache_headers(response: aiohttp.ClientResponse, chain: RedirectChain) -> CacheHeaders:
    max_age = None
    if directives := ",".join(response.headers.getall("Cache-Control", [])).lower():
        lifetime = None if re.search("no-store|no-cache(?!=)", directives) else _MAX_AGE.search(directives)
        age = re.fullmatch("[0-9]{1,18}", response.headers.get("Age", ""))
        max_age = max(0, int(lifetime[1]) - (int(age[0]) if age else 0)) if lifetime else 0
    if _has_other_secrets(chain.urls[-1], chain.urls[0]):
        return CacheHeaders(max_age_seconds=max_age)
    redactor = Redactor(*chain.urls)
    etag, modified = (
        value if _is_storable(value) and redactor.redact_text(value) == value else ""
        for value in (response.headers.get("ETag", ""), response.headers.get("Last-Modified", ""))
    )
    return CacheHeaders(etag, modified, max_age)


def _is_storable(validator: str) -> bool:
    return validator.isascii() and validator.isprintable() and len(validator) < _MAX_VALIDATOR_LENGTH
