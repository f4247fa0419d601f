"""Sign-in and sign-out: a browser exchanges the token for a session cookie."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from newscat.web.auth import SESSION_SECONDS, get_access_policy, get_session_store, is_same_secret
from newscat.web.forms import sanitize_redirect_path
from newscat.web.rendering import create_redirect, get_origin, render_page

router = APIRouter(include_in_schema=False)


@router.get("/login")
def show_login(request: Request, back: str = "/") -> Response:
    if not get_access_policy(request).token:
        return create_redirect(request, "/")
    return render_page(request, "login.html", back=back)


@router.post("/login")
def log_in(
    request: Request, token: Annotated[str, Form()] = "", back: Annotated[str, Form()] = "/"
) -> Response:
    access = get_access_policy(request)
    if not access.token:
        return create_redirect(request, "/")
    if not is_same_secret(token.strip(), access.token):
        return render_page(request, "login.html", status=403, back=back)
    response = create_redirect(request, sanitize_redirect_path(back))
    sessions = get_session_store(request)
    response.set_cookie(
        sessions.get_cookie_name(request),
        sessions.create_session(request),
        SESSION_SECONDS,
        path=access.path_prefix or "/",
        secure=get_origin(request).startswith("https:"),
        httponly=True,
    )
    return response


@router.post("/logout")
def log_out(request: Request) -> Response:
    sessions = get_session_store(request)
    sessions.revoke_session(request)
    response = create_redirect(request, "/login")
    response.delete_cookie(
        sessions.get_cookie_name(request), path=get_access_policy(request).path_prefix or "/"
    )
    return response
