"""The FastAPI application, and the uvicorn server that runs it."""

import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Literal

import uvicorn
from fastapi import FastAPI, HTTPException, Security
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from newscat import __version__
from newscat.exceptions import NewscatError, UsageError
from newscat.web import limits
from newscat.web.api import atom, classify, learning, summaries
from newscat.web.api import events as api_events
from newscat.web.api import feeds as api_feeds
from newscat.web.api import monitoring as api_monitoring
from newscat.web.api import stories as api_stories
from newscat.web.archives import ArchivePool, RequestArchive
from newscat.web.auth import AccessPolicy, SessionStore
from newscat.web.background_learning import Learner
from newscat.web.bodies import JsonLimitMiddleware
from newscat.web.error_handlers import ErrorResponse, register_error_handlers
from newscat.web.filter_view import PagingHistory
from newscat.web.middleware import SecurityMiddleware
from newscat.web.pages import events as pages_events
from newscat.web.pages import feeds as pages_feeds
from newscat.web.pages import login, reference, review
from newscat.web.pages import monitoring as pages_monitoring
from newscat.web.pages import stories as pages_stories
from newscat.web.polling import Poller
from newscat.web.response_cache import ResponseCache, ResponseCacheMiddleware

_DESCRIPTION = (
    "Categorize texts, search and summarize stored stories, and keep another system in step. "
    'An error is {"detail": "a sentence"}. Where the server has a token, send "Authorization: Bearer TOKEN".'
)
_ERROR_CONTENT = {"application/json": {"schema": ErrorResponse.model_json_schema()}}
_ERROR_RESPONSES: dict[int | str, dict[str, object]] = {
    400: {
        "description": "The request cannot be read. An address and headers over 64 KiB get plain text.",
        "content": _ERROR_CONTENT | {"text/plain": {"schema": {"type": "string"}}},
    },
    "4XX": {"description": "The request is refused.", "content": _ERROR_CONTENT},
    503: {"description": "The database cannot be used now.", "content": _ERROR_CONTENT},
}
_API_MODULES = (classify, learning, api_stories, summaries, api_events, api_feeds, api_monitoring)
_PAGE_MODULES = (
    pages_stories,
    pages_events,
    review,
    pages_feeds,
    pages_monitoring,
    reference,
    login,
)
_RESERVED_PATH_SEGMENTS = {"api", "health", "static"} | {
    route.path.split("/")[1]
    for module in (*_PAGE_MODULES, atom)
    for route in module.router.routes
    if isinstance(route, APIRoute) and route.path != "/"
}


class Health(BaseModel):
    status: Literal["ok"]


def check_health(archive: RequestArchive) -> Health:
    """Answers 200 while the database can be read. It needs no token."""
    try:
        _ = archive.active_model
    except NewscatError as error:
        raise HTTPException(503, "The database cannot be read. Any page tells why.") from error
    return Health(status="ok")


def create_app(
    database: Path | None = None, access: AccessPolicy | None = None, *, poll: bool = False
) -> FastAPI:
    """Create the application.

    Args:
        database: The archive's path. None selects the default database.
        access: Addresses and tokens. None allows loopback only, without a token.
        poll: Whether to fetch due and new feeds, and deliver alerts, in the background.

    Raises:
        NewscatError: `database` is not a newscat database, or the public URL's path is reserved.
    """
    access = access or AccessPolicy()
    if (segment := access.path_prefix[1:].partition("/")[0]) in _RESERVED_PATH_SEGMENTS:
        raise UsageError(
            f"`public_url` cannot use the path /{segment}, which is one of newscat's own. Choose another."
        )

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        app.state.poller.start()
        app.state.learner.start()
        yield
        await run_in_threadpool(app.state.poller.close)
        await run_in_threadpool(app.state.learner.close)
        app.state.response_cache.close()
        app.state.archives.close()

    app = FastAPI(
        title="newscat",
        version=__version__,
        description=_DESCRIPTION,
        servers=[{"url": access.path_prefix}] if access.path_prefix else None,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        responses=_ERROR_RESPONSES,
        lifespan=lifespan,
    )
    app.state.access = access
    attach_database(app, database, poll=poll)
    # `SecurityMiddleware` checks the token. This dependency only declares it in the OpenAPI document.
    bearer = [Security(HTTPBearer(auto_error=False))] if access.token else []
    for api in _API_MODULES:
        app.include_router(api.router, prefix="/api", dependencies=bearer)
    app.include_router(atom.router, dependencies=bearer)
    app.get("/health", name="health")(check_health)
    for pages in _PAGE_MODULES:
        app.include_router(pages.router)
    app.mount("/static", StaticFiles(directory=Path(__file__).parent / "static"))
    register_error_handlers(app)
    app.add_middleware(ResponseCacheMiddleware)
    app.add_middleware(JsonLimitMiddleware)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=limits.BODY_BYTES)
    app.add_middleware(SecurityMiddleware, access=access)
    return app


def attach_database(app: FastAPI, database: Path | None, *, poll: bool) -> None:
    """Give `app` the state that belongs to one database."""
    state = app.state
    state.archives = ArchivePool(database)
    state.poller = Poller(state.archives.path, is_automatic=poll)
    state.response_cache = ResponseCache(state.archives.path)
    state.learner = Learner(state.archives.path)
    state.sessions = SessionStore(state.archives.path, state.access)
    state.revision_times, state.paging_history = atom.RevisionTimes(), PagingHistory()


def bind_socket(host: str, port: int) -> socket.socket:
    """Return a listening socket, bound early to report errors and to resolve `port` 0."""
    try:
        family, _, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        bound_socket = socket.create_server(address[:2], family=family)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise NewscatError(
            f"Cannot listen on {host} port {port}: {cause}. Change `host` or `port`."
        ) from error
    # asyncio sets TCP_NODELAY only on sockets with an explicit protocol number.
    return socket.socket(family, socket.SOCK_STREAM, protocol, bound_socket.detach())


def create_server(app: FastAPI) -> uvicorn.Server:
    # No access log: URLs contain feed tokens and search queries.
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        server_header=False,
        ws="none",
        h11_max_incomplete_event_size=limits.HEADER_BYTES,
        timeout_graceful_shutdown=10,
    )
    return uvicorn.Server(config)
