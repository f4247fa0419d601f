"""Sharing a response among readers for as long as the database is unchanged.

Under the GIL, twenty readers who each render the same page wait twenty times as long as one.
"""

import re
import time
from collections import OrderedDict
from dataclasses import dataclass, field
from pathlib import Path

import anyio
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from newscat.storage.data_version import DataVersionReader
from newscat.web.rendering import get_notice, get_origin

_CACHEABLE_PATH = re.compile(r"/|/(api/)?(briefing|events|feeds|search|summary)|/(events|stories)/\d+")
_MAX_AGE_SECONDS = 5
"""It bounds the error of relative times, such as `since=24h`."""
_MAX_ENTRIES, _MAX_BODY_BYTES = 200, 2**18
_Key = tuple[str, str, bytes]


@dataclass(slots=True)
class _Entry:
    version: int
    expiry_time: float
    is_complete: anyio.Event = field(default_factory=anyio.Event)
    messages: list[Message] = field(default_factory=list)
    """Empty if the response cannot be shared."""


class ResponseCache:
    """The recent responses that were made from the database at `path`. Only the event loop uses it."""

    def __init__(self, path: Path) -> None:
        self._versions = DataVersionReader(path)
        self._entries: OrderedDict[_Key, _Entry] = OrderedDict()

    def close(self) -> None:
        self._versions.close()

    async def respond(self, app: ASGIApp, request: Request, receive: Receive, send: Send) -> None:
        """Send the response of `app`, which is called only if no equal request has seen the same data."""
        # The version is read first, so a response is never older than the version that it is stored under.
        if (version := self._versions.read_version()) is None:
            return await app(request.scope, receive, send)
        key = get_origin(request), request.scope["path"], request.scope["query_string"]
        entry = self._entries.get(key)
        if entry and entry.version == version and time.monotonic() < entry.expiry_time:
            await entry.is_complete.wait()
            if not (messages := entry.messages):
                return await app(request.scope, receive, send)
        else:
            messages = await self._fill_entry(key, version, app, request.scope, receive)
        for message in messages:
            await send(dict(message))  # Outer middleware replaces the headers in its copy.

    async def _fill_entry(
        self, key: _Key, version: int, app: ASGIApp, scope: Scope, receive: Receive
    ) -> list[Message]:
        self._entries[key] = entry = _Entry(version, time.monotonic() + _MAX_AGE_SECONDS)
        self._entries.move_to_end(key)
        if len(self._entries) > _MAX_ENTRIES:
            self._entries.popitem(last=False)
        messages: list[Message] = []

        async def collect_message(message: Message) -> None:
            messages.append(message)

        try:
            await app(scope, receive, collect_message)
            body_size = sum(len(message.get("body", b"")) for message in messages)
            if messages[0]["status"] == 200 and body_size <= _MAX_BODY_BYTES:
                entry.messages = messages
        finally:
            entry.is_complete.set()
        return messages


class ResponseCacheMiddleware:
    """It must run after authentication. All who pass that see the same pages."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and _is_cacheable(request := Request(scope)):
            await request.app.state.response_cache.respond(self.app, request, receive, send)
        else:
            await self.app(scope, receive, send)


def _is_cacheable(request: Request) -> bool:
    """A notice and the progress of a fetch are not in the database."""
    path = request.scope["path"]
    if request.method != "GET" or not _CACHEABLE_PATH.fullmatch(path) or get_notice(request):
        return False
    return path != "/feeds" or not (
        "job" in request.query_params or request.app.state.poller.has_running_job()
    )
