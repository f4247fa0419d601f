"""Articles' links from the MediaWiki Action API: one request at a time, paced, cached and bounded."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from email.message import Message
from http.client import HTTPException
from pathlib import Path
from time import monotonic, sleep, time
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urlencode
from urllib.request import Request, urlopen

from platformdirs import user_cache_path

from newscat import __version__
from newscat.exceptions import NewscatError, UsageError
from newscat.feeds.schedule import parse_retry_after
from newscat.storage import article_cache
from newscat.training.wikipedia.link_source import WikiArticle

CACHE_SECONDS = 30 * 24 * 3600
_QUERY = {
    "action": "query",
    "format": "json",
    "formatversion": 2,
    "prop": "links|pageprops",
    "ppprop": "disambiguation",
    "plnamespace": 0,
    "pllimit": "max",
    "redirects": 1,
    "converttitles": 1,
    "maxlag": 5,
}
_MAX_BATCH_TITLES = 50
_MAX_TITLES_BYTES = 6000
"""Percent-encoded. Wikimedia refuses a URL of over 8,000 bytes, which 50 non-Latin titles can exceed."""
_MAX_CONTINUATIONS = 500
_MIN_INTERVAL_SECONDS = 60 / 200
"""Wikimedia allows 200 requests a minute to a client that identifies itself but does not log in."""
_MAX_ATTEMPTS = 5
_MIN_DELAY_SECONDS, _MAX_DELAY_SECONDS = 5, 300
_TIMEOUT_SECONDS = 30
_MAX_RESPONSE_BYTES = 8 * 2**20


class Wikipedia:
    """`site` is a language code, or the address of any MediaWiki's api.php.

    `contact` is your e-mail address or web page, which Wikimedia requires of every client.
    """

    def __init__(
        self, contact: str, site: str = "en", *, max_articles: int = 1000, cache: Path | None = None
    ) -> None:
        if not re.fullmatch(r"[ -~]*(\S@\S|https?://\S)[ -~]*", contact):
            raise UsageError(f"`contact` must be your e-mail address or web page in ASCII, not '{contact}'.")
        if re.fullmatch(r"[a-z][a-z-]{1,15}", site):
            site = f"https://{site}.wikipedia.org/w/api.php"
        elif not re.fullmatch(r"https?://[\w.:/~%\[\]-]+", site, re.ASCII):
            raise UsageError(
                f"'{site}' is neither a language code, such as de, nor the address of an api.php."
            )
        self.address, self.max_articles = site, max_articles
        self._headers = {"User-Agent": f"newscat/{__version__} ({contact})", "Accept-Encoding": "gzip"}
        self._cache_path = cache or user_cache_path("newscat") / "wikipedia.db"
        self._next_request_time = monotonic()

    def describe_missing(self, title: str) -> str:
        return f"{self.address} has no article '{title}'."

    def read_articles(self, titles: Sequence[str]) -> Iterator[tuple[str, WikiArticle | None]]:
        with article_cache.open_cache(self._cache_path, time() - CACHE_SECONDS) as cache:
            uncached = []
            for title in titles:
                if cached := article_cache.read_article(cache, self.address, title):
                    yield title, WikiArticle(*cached) if cached[0] else None
                elif "|" in title:  # No title has one, and the API would read two.
                    yield title, None
                else:
                    uncached.append(title)
            for batch in _batch_titles(uncached):
                articles = self._fetch_articles(batch)
                missing = WikiArticle("", ())
                article_cache.save_articles(
                    cache, self.address, {title: article or missing for title, article in articles.items()}
                )
                yield from articles.items()

    def _fetch_articles(self, titles: list[str]) -> dict[str, WikiArticle | None]:
        links: dict[str, list[str]] = {}
        redirects: dict[str, str] = {}
        ambiguous: set[str] = set()
        continuation: dict[str, object] = {}
        for _ in range(_MAX_CONTINUATIONS):
            try:
                payload = self._query_api({**_QUERY, "titles": "|".join(titles), **continuation})
                query = payload.get("query", {}) if "continue" in payload else payload["query"]
                for kind in ("normalized", "converted", "redirects"):
                    for step in query.get(kind, ()):
                        # A title that is not in Unicode's form NFC comes back percent-encoded.
                        source = unquote(step["from"]) if step.get("fromencoded") else step["from"]
                        redirects[source] = str(step["to"])
                for page in query.get("pages", ()):
                    if "missing" not in page and "invalid" not in page:
                        listed = (str(link["title"]) for link in page.get("links", ()) if link["ns"] == 0)
                        links.setdefault(page["title"], []).extend(listed)
                    if "disambiguation" in page.get("pageprops", ()):
                        ambiguous.add(page["title"])
                previous, continuation = continuation, dict(payload.get("continue", {}))
                if not continuation or continuation == previous:
                    break
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
                raise NewscatError(f"{self.address} does not answer as MediaWiki's api.php does.") from error
        if continuation:
            raise NewscatError(f"{self.address} keeps continuing a list of links without end.")
        names = {title: _resolve_redirects(title, redirects) for title in titles}
        return {
            title: WikiArticle(name, tuple(links[name]), name in ambiguous) if name in links else None
            for title, name in names.items()
        }

    def _query_api(self, parameters: dict[str, object]) -> Any:
        request = Request(f"{self.address}?{urlencode(parameters)}", headers=self._headers)
        for attempt in range(1, _MAX_ATTEMPTS + 1):
            status, headers, body = self._send_request(request)
            problem = f"HTTP {status}"
            if status == 200:
                payload = json.loads(body)
                if "error" not in payload:
                    return payload
                problem = f"{payload['error']['code']}: {payload['error'].get('info', '')}"[:300]
            if status not in (429, 503) and not problem.startswith(("maxlag:", "ratelimited:")):
                raise NewscatError(f"{self.address} refused the request ({problem}).")
            now = datetime.now(UTC)
            until = parse_retry_after(headers.get("Retry-After", ""), now)
            delay = max(
                _MIN_DELAY_SECONDS,
                (until - now).total_seconds() if until else _MIN_DELAY_SECONDS * 2 ** (attempt - 1),
            )
            if attempt == _MAX_ATTEMPTS or delay > _MAX_DELAY_SECONDS:
                break
            sleep(delay)
        raise NewscatError(f"{self.address} is busy ({problem}). Try later: what was read so far is cached.")

    def _send_request(self, request: Request) -> tuple[int, Message, bytes]:
        if (delay := self._next_request_time - monotonic()) > 0:
            sleep(delay)
        self._next_request_time = monotonic() + _MIN_INTERVAL_SECONDS
        try:
            with urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
                is_gzipped = response.headers.get("Content-Encoding") == "gzip"
                body = (gzip.GzipFile(fileobj=response) if is_gzipped else response).read(
                    _MAX_RESPONSE_BYTES + 1
                )
        except HTTPError as http_error:
            with http_error:
                return http_error.code, http_error.headers, b""
        except (OSError, HTTPException, EOFError, zlib.error) as error:
            raise NewscatError(f"Cannot read {self.address}: {getattr(error, 'reason', error)}.") from error
        if len(body) > _MAX_RESPONSE_BYTES:
            raise NewscatError(f"{self.address} sent a response of over {_MAX_RESPONSE_BYTES // 2**20} MiB.")
        return response.status, response.headers, body


def _batch_titles(titles: list[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    for title in titles:
        if batch and (
            len(batch) == _MAX_BATCH_TITLES or len(quote("|".join([*batch, title]))) > _MAX_TITLES_BYTES
        ):
            yield batch
            batch = []
        batch.append(title)
    if batch:
        yield batch


def _resolve_redirects(title: str, redirects: dict[str, str]) -> str:
    seen = set()
    while title in redirects and title not in seen:
        seen.add(title)
        title = redirects[title]
    return title
