"""Host, CSRF and authentication checks on every request, and security headers on every response."""

from urllib.parse import urlencode

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from newscat.web import limits
from newscat.web.auth import FEED_PATH, AccessPolicy, get_session_store, is_same_secret
from newscat.web.error_handlers import accepts_html, create_error_response
from newscat.web.forms import get_referring_path
from newscat.web.rendering import create_redirect

_PUBLIC_PATHS = ("/health", "/login", "/logout")
_SAFE_METHODS = ("GET", "HEAD")
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
_RESPONSE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    # Hides search queries from publishers. With no-referrer, same-origin forms would send `Origin: null`.
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "private, no-cache",
}


class SecurityMiddleware:
    def __init__(self, app: ASGIApp, access: AccessPolicy) -> None:
        self.app, self.access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        request = Request(scope)
        is_signed_in = bool(self.access.token) and get_session_store(request).is_signed_in(request)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                if is_signed_in and not scope["path"].startswith("/static/"):
                    # Browsers show cached pages on Back without revalidating them, even after sign-out.
                    headers["Cache-Control"] = "no-store"
                for name, value in _RESPONSE_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        # A reverse proxy may forward or strip the public URL's path prefix.
        if f"{scope['path']}/".startswith(f"{self.access.path_prefix}/"):
            scope["path"] = scope["path"].removeprefix(self.access.path_prefix) or "/"
        rejection = self._check_request(request, is_signed_in)
        # HEAD is routed as GET. uvicorn keeps the original scope, so it omits the body.
        routed_scope = {**scope, "method": "GET"} if scope["method"] == "HEAD" else scope
        await (rejection or self.app)(routed_scope, receive, send_with_headers)

    def _check_request(self, request: Request, is_signed_in: bool) -> Response | None:
        headers, path = request.headers, request.scope["path"]
        if not self.access.is_allowed_host(host := headers.get("host", "")):
            hint = "If that name is yours, start the server with --public-url."
            return create_error_response(
                request, 400, f"This server does not answer to the Host '{host[:100]}'. {hint}"
            )
        if not self.access.token and any(name in headers for name in _PROXY_HEADERS):
            hint = "Start the server with --public-url and a token."
            return create_error_response(request, 403, f"This request came through a proxy. {hint}")
        if request.method not in _SAFE_METHODS and self._is_cross_site(request):
            return create_error_response(request, 403, "A page of another site may not change anything here.")
        is_public = not self.access.token or path in _PUBLIC_PATHS or path.startswith("/static/")
        if not (is_public or is_signed_in) and (rejection := self._check_token(request)):
            return rejection
        if int(headers.get("content-length", 0)) > limits.BODY_BYTES:
            return create_error_response(request, 413, limits.BODY_TOO_LARGE)
        return None

    def _is_cross_site(self, request: Request) -> bool:
        """Browsers send `Sec-Fetch-Site` or `Origin`. A request with neither is not from a browser."""
        if site := request.headers.get("sec-fetch-site"):
            return site not in ("same-origin", "none")
        allowed_origins = (
            f"{request.scope['scheme']}://{request.headers['host']}",
            self.access.public_origin,
        )
        return "origin" in request.headers and request.headers["origin"] not in filter(None, allowed_origins)

    def _check_token(self, request: Request) -> Response | None:
        access, path = self.access, request.scope["path"]
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        bearer = bearer.strip() if scheme.lower() == "bearer" else ""
        if is_same_secret(bearer, access.token):
            return None
        if is_same_secret(request.query_params.get("token", bearer), access.feed_token):
            if path == FEED_PATH and request.method in _SAFE_METHODS:
                return None
            return create_error_response(request, 403, "The feed token opens output feeds only.")
        if accepts_html(request) and request.method not in _SAFE_METHODS:
            return create_redirect(request, "/login", back=get_referring_path(request))
        if accepts_html(request):
            query = urlencode([item for item in request.query_params.multi_items() if item[0] != "token"])
            return create_redirect(request, "/login", back=f"{path}?{query}" if query else path)
        credential = (
            "the feed token as ?token=" if path == FEED_PATH else "the header 'Authorization: Bearer TOKEN'"
        )
        return create_error_response(
            request, 401, f"The token is missing or wrong. Send {credential}.", {"WWW-Authenticate": "Bearer"}
        )
