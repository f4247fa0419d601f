"""Conventions of HTML forms: lenient query parameters, and a confirmation after each action."""

from urllib.parse import urlsplit

from pydantic import ConfigDict, field_validator
from starlette.requests import Request
from starlette.responses import Response

from newscat.web.auth import get_access_policy
from newscat.web.filters import Parameters
from newscat.web.rendering import build_url, is_script_request, set_notice


class PageParameters(Parameters):
    """Query parameters of a page. Unknown ones, such as a shared link's `utm_source`, are ignored.

    As a mixin, it must be the last base class: pydantic lets later bases override the configuration.
    """

    model_config = ConfigDict(extra="ignore")

    @field_validator("*", mode="before")
    @classmethod
    def _drop_blank_items(cls, value: object) -> object:
        """A form submits a list's present values, and the control that adds one, which may be blank."""
        return (
            [item for item in dict.fromkeys(value) if str(item).strip()] if isinstance(value, list) else value
        )


def sanitize_redirect_path(path: str) -> str:
    """Return `path` if it is same-origin, else `/`. Browsers read `//host` and `/\\host` as other hosts."""
    return path if path.startswith("/") and path[1:2] not in ("/", "\\") and path.isprintable() else "/"


def get_referring_path(request: Request, default: str = "/") -> str:
    """Return the path and query of the page that sent `request`, without the public prefix."""
    try:
        url = urlsplit(request.headers.get("referer", ""))
    except ValueError:
        return default
    if not url.path:
        return default
    path = url.path.removeprefix(get_access_policy(request).path_prefix) or "/"
    return sanitize_redirect_path(f"{path}?{url.query}" if url.query else path)


def confirm_action(
    request: Request, message: str, path: str | None = None, *, default: str = "/"
) -> Response:
    """Return a redirect to a page that then shows `message`.

    Args:
        request: The form's submission.
        message: The confirmation.
        path: The target's path and query. None selects the page of the form.
        default: The target if `path` is None and the browser sent no Referer header.
    """
    location = build_url(request, sanitize_redirect_path(path or get_referring_path(request, default)))
    # A script cannot read the Location header of a redirect.
    response = Response(
        status_code=204 if is_script_request(request) else 303, headers={"Location": location}
    )
    set_notice(request, response, message)
    return response
