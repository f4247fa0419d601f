"""Jinja rendering and URL building. Autoescaping is on, and no stored value is marked safe."""

import re
import shlex
from datetime import UTC, datetime
from functools import lru_cache, partial
from pathlib import Path
from urllib.parse import quote, unquote, urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from newscat import __version__
from newscat.storage import timestamps
from newscat.taxonomy.tree import Tree
from newscat.types import CategoryPath, path_text
from newscat.utils.url_secrets import redact_source
from newscat.web.auth import get_access_policy, get_session_store
from newscat.web.highlights import highlight_spans

_COLOUR_COUNT = 12
_TIME_UNITS = (("d", 86400), ("h", 3600), ("min", 60))
_NOTICE_SECONDS, _MAX_NOTICE_LENGTH = 30, 300
_RTL_LANGUAGES = frozenset(("ar", "ckb", "dv", "fa", "he", "ps", "sd", "syr", "ug", "ur", "yi"))
_MULTI_SCRIPT_LANGUAGES = frozenset(("az", "ha", "kk", "ks", "ku", "ms", "pa", "uz"))
"""Each has a left-to-right and a right-to-left script."""
_TERMINAL_ADVICE = (
    (r" `newscat [a-z ]+` lists them\.", ""),
    (r": ingest https://user:password@host/path\.", "."),
    (r" If you trust it, allow it with `allow_private\('.*'\)`\.", ""),
    (r" that you did not type yourself", ", which needs the owner's permission"),
    (r"ingest it yourself", "fetch it from here"),
    (r"Ingest its address", "Enter its address"),
    (r"ingest and label", "add and label"),
    (r" If it [^.]*, raise `(max_size|timeout)`\.", ""),
    (r"`([^`]*)`", r"\1"),
)


def build_url(request: Request, path: str, /, **parameters: object) -> str:
    """Return the URL of `path` under the public prefix, with the non-empty `parameters` as its query."""
    query = "&".join(
        _encode_parameter(name, str(item))
        for name, value in parameters.items()
        for item in (value if isinstance(value, list | tuple) else (value,))
        if item not in (None, "")
    )
    return get_access_policy(request).path_prefix + path + (f"?{query}" if query else "")


@lru_cache(4096)
def _encode_parameter(name: str, value: str) -> str:
    """A page has hundreds of links, with few distinct values. A feed's address may have a password or key."""
    return urlencode({name: redact_source(value) if name.endswith("feed") else value}, safe="/")


def get_origin(request: Request) -> str:
    """Return the public origin, or that of `request` if none is configured."""
    return (
        get_access_policy(request).public_origin or f"{request.scope['scheme']}://{request.headers['host']}"
    )


def create_redirect(request: Request, path: str, /, **parameters: object) -> Response:
    """Return a 303 response to `path`, with `parameters` as its query."""
    return RedirectResponse(build_url(request, path, **parameters), 303)


def is_script_request(request: Request) -> bool:
    """Return whether `pages.js` sent `request`, and not a navigation."""
    return request.headers.get("x-requested-with") == "fetch"


def set_notice(request: Request, response: Response, message: str) -> None:
    """Make the next page that this browser loads show `message`. An empty `message` clears it."""
    response.set_cookie(
        _get_notice_cookie_name(request),
        quote(message[:_MAX_NOTICE_LENGTH], safe="", errors="replace"),
        _NOTICE_SECONDS if message else 0,
        path=get_access_policy(request).path_prefix or "/",
        httponly=True,
        samesite="strict",
    )


def get_notice(request: Request) -> str:
    """Return the message that `set_notice` left for this browser. A page's refresh does not consume it."""
    if "cookie" not in request.headers or is_script_request(request):
        return ""
    return unquote(request.cookies.get(_get_notice_cookie_name(request), ""))


def _get_notice_cookie_name(request: Request) -> str:
    return f"{get_session_store(request).get_cookie_name(request)}-notice"


def format_message(message: str) -> str:
    """Return a library's `message` without its advice for Python and the command line."""
    for pattern, replacement in _TERMINAL_ADVICE:
        message = re.sub(pattern, replacement, message)
    return message


def format_command(request: Request, *arguments: str) -> str:
    """Return the shell command `newscat ARGUMENTS` for the database that is being served."""
    return shlex.join(["newscat", *arguments, "--db", str(request.app.state.archives.path.absolute())])


def format_language_attributes(language: str | None) -> Markup:
    """Return the HTML attributes `lang` and `dir` for text whose ISO 639 code is `language`."""
    if not language:
        return Markup('dir="auto"')
    code = language.partition("-")[0]
    direction = "rtl" if code in _RTL_LANGUAGES else "auto" if code in _MULTI_SCRIPT_LANGUAGES else "ltr"
    return Markup('lang="{}" dir="{}"').format(language, direction)


def sanitize_url(url: str | None) -> str:
    """Return `url` if its scheme is http(s), and an empty string for `javascript:` and the like."""
    return url if url and url.lower().startswith(("http://", "https://")) else ""


def format_day(timestamp: str) -> str:
    date = datetime.fromisoformat(timestamp)
    return f"{date.day} {date:%b %Y}"


def format_minute(timestamp: str) -> str:
    return f"{format_day(timestamp)}, {timestamp[11:16]}"


def format_relative_time(timestamp: str) -> str:
    """Format an ISO 8601 time as "3 h ago", or as a date if it is 7 or more days away."""
    parsed_time = datetime.fromisoformat(timestamp)
    seconds = (datetime.now(UTC) - parsed_time).total_seconds()
    if abs(seconds) >= 7 * 86400:
        return format_day(timestamp)
    for unit, unit_seconds in _TIME_UNITS:
        if count := int(abs(seconds) // unit_seconds):
            return f"{count} {unit} ago" if seconds > 0 else f"in {count} {unit}"
    return "just now" if seconds > -5 else "in under a minute"


def format_probability(confidence: float) -> str:
    """Format as a percentage of at most 99%, so that rounding never implies certainty."""
    return f"{min(confidence, 0.99):.0%}"


class CategoryPalette:
    """Maps a category path to the CSS class of its top category's colour."""

    def __init__(self, tree: Tree) -> None:
        top_names = [top.name for top in tree.tops if (top.name,) != tree.unplaced]
        self._classes = {name: f"c{index % _COLOUR_COUNT}" for index, name in enumerate(top_names)}
        self._classes |= dict.fromkeys(tree.unplaced, "c-misc")

    def __call__(self, path: CategoryPath) -> str:
        return self._classes.get(path[0], "c-none") if path else "c-none"


_templates = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(
    relative_time=format_relative_time,
    day=format_day,
    minute=format_minute,
    probability=format_probability,
    highlight=highlight_spans,
    safe_url=sanitize_url,
    path_text=path_text,
    message=format_message,
    number="{:,}".format,
    percent="{:.0%}".format,
    exact_percent="{:.2%}".format,
)
_templates.globals.update(language_attributes=format_language_attributes)


def get_template(name: str) -> Template:
    return _templates.get_template(name)


def render_page(
    request: Request, template: str, /, *, status: int = 200, tree: Tree | None = None, **context: object
) -> Response:
    """Render `template` as an HTML response. `tree` provides the category colours."""
    notice = get_notice(request)
    html = get_template(template).render(
        notice=notice,
        command=partial(format_command, request),
        link=partial(build_url, request),
        current_path=request.scope["path"],
        has_token=bool(get_access_policy(request).token),
        version=__version__,
        status=status,
        now=timestamps.format_iso(timestamps.get_current_time()),
        tree=tree,
        colour=tree and CategoryPalette(tree),
        **context,
    )
    response = HTMLResponse(html.encode(errors="replace"), status)
    if notice:
        set_notice(request, response, "")
    return response
