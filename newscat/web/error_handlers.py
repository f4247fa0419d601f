"""Exception handlers: an HTML page for browsers, and `{"detail": message}` for API clients."""

import logging
from collections.abc import Mapping

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import compile_path

from newscat.exceptions import NewscatError, NotFoundError, UsageError
from newscat.web import limits
from newscat.web.rendering import format_message, is_script_request, render_page

_MAX_REPORTED_ERRORS = 5


class ErrorResponse(BaseModel):
    detail: str


def accepts_html(request: Request) -> bool:
    """Return whether a person will read the response. Feed readers and HTTP libraries also accept HTML."""
    headers = request.headers
    is_api_path = request.scope["path"].startswith(("/api/", "/feed.atom", "/openapi.json"))
    # Over plain HTTP, browsers send the second header but not the first.
    is_navigation = headers.get("sec-fetch-mode") == "navigate" or "upgrade-insecure-requests" in headers
    return "text/html" in headers.get("accept", "") and (is_navigation or not is_api_path)


def create_error_response(
    request: Request, status: int, detail: str, headers: Mapping[str, str] | None = None
) -> Response:
    # `detail` may quote the request, whose JSON may contain a lone surrogate.
    detail = detail.encode(errors="replace").decode()
    if not accepts_html(request):
        detail = format_message(detail) if is_script_request(request) else detail
        return JSONResponse({"detail": detail}, status, headers)
    response = render_page(request, "error.html", status=status, detail=detail, method=request.method)
    response.headers.update(headers or {})
    return response


def _build_allow_header(request: Request) -> dict[str, str]:
    """Starlette lists only the methods of the first route that matches the path."""
    for path, operations in request.app.openapi()["paths"].items():
        if compile_path(path)[0].match(request.scope["path"]):
            return {"Allow": ", ".join(operations).upper().replace("GET", "GET, HEAD")}
    return {}


def _release_frames(error: BaseException | None) -> None:
    """Break the traceback's reference cycles, which hold the request body until a garbage collection."""
    while error:
        error.__traceback__, error = None, error.__context__


def register_error_handlers(app: FastAPI) -> None:
    @app.exception_handler(NewscatError)
    def handle_newscat_error(request: Request, error: NewscatError) -> Response:
        _release_frames(error)
        if isinstance(error, NotFoundError | UsageError):
            return create_error_response(
                request, 404 if isinstance(error, NotFoundError) else 422, str(error)
            )
        # The remaining errors are storage failures, such as a full disk or a lock timeout.
        logging.getLogger("newscat").error("%s", error)
        return create_error_response(request, 503, str(error), {"Retry-After": "5"})

    @app.exception_handler(HTTPException)
    def handle_http_error(request: Request, error: HTTPException) -> Response:
        _release_frames(error)
        detail = limits.BODY_TOO_LARGE if error.status_code == 413 else error.detail
        if isinstance(error.__cause__, UnicodeDecodeError):
            detail = f"The body is not UTF-8 at byte {error.__cause__.start}."
        allow_header = _build_allow_header(request) if error.status_code == 405 else None
        return create_error_response(request, error.status_code, detail, allow_header or error.headers)

    @app.exception_handler(RequestValidationError)
    def handle_validation_error(request: Request, error: RequestValidationError) -> Response:
        _release_frames(error)
        if isinstance(error.body, bytes):
            return create_error_response(
                request, 422, "The body needs the header 'Content-Type: application/json'."
            )
        messages = [
            f"{'.'.join(map(str, item['loc'][1:] or item['loc']))[:100]}: {item['msg']}."
            if item["type"] != "json_invalid"
            else f"body: not JSON at character {item['loc'][-1]}."
            for item in error.errors()[:_MAX_REPORTED_ERRORS]
        ]
        return create_error_response(request, 422, " ".join(messages))
