import re
import socket

import pytest
from fastapi.testclient import TestClient

from newscat.exceptions import UsageError
from newscat.web import limits
from newscat.web.app import create_app
from newscat.web.auth import AccessPolicy
from newscat.web.forms import sanitize_redirect_path

TOKEN = "a-token-for-the-tests"
PUBLIC = "https://news.example/reader"
ACCESS = AccessPolicy(public_url=PUBLIC, token=TOKEN)
BEARER = {"Authorization": f"Bearer {TOKEN}"}
CORRECTION = "/api/stories/1/correction"


@pytest.fixture(scope="module")
def protected_application(sample_database):
    return create_app(sample_database, ACCESS)


@pytest.fixture
def protected_client(protected_application):
    return TestClient(protected_application, "https://news.example", follow_redirects=False)


@pytest.mark.parametrize("host", ["localhost:8000", "127.0.0.1", "[::1]:8000", "LOCALHOST."])
def test_loopback_hosts_are_allowed(client, host):
    assert client.get("/health", headers={"Host": host}).json() == {"status": "ok"}


@pytest.mark.parametrize(
    "host", ["other.example", "localhost.other.example", "127.0.0.1@x.example", "192.0.2.1", ""]
)
def test_other_hosts_are_refused(client, host):
    response = client.get("/api/search", headers={"Host": host})
    assert response.status_code == 400
    assert "Host" in response.json()["detail"]


def test_wildcard_bind_allows_ip_addresses_but_not_unknown_names():
    access = AccessPolicy("0.0.0.0", token=TOKEN)
    assert access.is_allowed_host("192.0.2.1:8000")
    assert access.is_allowed_host(socket.gethostname())
    assert not access.is_allowed_host("other.example")


def test_proxy_cannot_publish_a_server_that_has_no_token(client):
    response = client.get("/api/search", headers={"X-Forwarded-For": "192.0.2.1"})
    assert response.status_code == 403
    assert "--public-url" in response.json()["detail"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Sec-Fetch-Site": "same-origin"}, 200),
        ({"Origin": "http://127.0.0.1:8000"}, 200),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "http://127.0.0.1:9000"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_cross_site_writes_are_rejected(client, headers, status):
    assert client.put(CORRECTION, json={"category": "golf"}, headers=headers).status_code == status
    assert (client.get("/api/stories/1").json()["basis"] == "person") == (status == 200)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"host": "0.0.0.0"}, "needs a token"),
        ({"host": ""}, "needs a token"),
        ({"host": "::"}, "needs a token"),
        ({"public_url": PUBLIC}, "needs a token"),
        ({"token": "short"}, "16 or more"),
        ({"token": TOKEN, "custom_feed_token": TOKEN}, "must differ"),
        ({"token": TOKEN, "public_url": "news.example"}, "must look like"),
        ({"token": TOKEN, "public_url": "https://me:secret@news.example"}, "must look like"),
        ({"token": TOKEN, "public_url": "https://news.example/feeds"}, "newscat's own"),
    ],
)
def test_unsafe_settings_are_refused(settings, cause):
    with pytest.raises(UsageError, match=cause):
        create_app(None, AccessPolicy(**settings))


def test_every_route_but_the_health_check_needs_the_token(protected_client, protected_application):
    routes = [
        (method, path)
        for path, methods in protected_application.openapi()["paths"].items()
        for method in methods
    ]
    routes += [
        ("get", path) for path in ("/", "/feeds", "/summary", "/review", "/try", "/docs", "/openapi.json")
    ]
    for headers in ({}, {"Authorization": "Bearer not-the-token"}, {"Cookie": "newscat="}):
        unprotected_paths = [
            path
            for method, path in routes
            if protected_client.request(method, re.sub("{.*?}", "1", path), headers=headers).status_code
            != 401
        ]
        assert unprotected_paths == ["/health"]
    assert protected_client.get("/api/search", headers=BEARER).status_code == 200


def test_feed_token_authorizes_only_output_feeds(protected_client):
    token = {"token": ACCESS.feed_token}
    assert protected_client.get("/feed.atom", params=token).status_code == 200
    assert protected_client.get("/api/feeds", params=token).status_code == 403
    assert (
        protected_client.delete(
            CORRECTION, headers={"Authorization": f"Bearer {ACCESS.feed_token}"}
        ).status_code
        == 403
    )
    assert protected_client.post("/login", data=token).status_code == 403
    assert protected_client.get("/feed.atom", params={"token": TOKEN}).status_code == 401


def test_browser_signs_in_and_out_behind_a_proxy(protected_client):
    redirect = protected_client.get("/reader/?q=jaguar", headers={"Accept": "text/html"})
    assert redirect.headers["location"] == "/reader/login?back=/%3Fq%3Djaguar"
    assert protected_client.get(redirect.headers["location"]).status_code == 200
    assert protected_client.post("/reader/login", data={"token": "wrong"}).status_code == 403
    form = {"token": TOKEN, "back": "/?q=jaguar"}
    signed_in = protected_client.post("/reader/login", data=form, headers={"Origin": "https://news.example"})
    assert {"HttpOnly", "Secure", "SameSite=lax"} <= set(signed_in.headers["set-cookie"].split("; "))
    page = protected_client.get(signed_in.headers["location"]).text
    assert f"{PUBLIC}/feed.atom?q=jaguar&amp;token={ACCESS.feed_token}" in page
    assert TOKEN not in page + signed_in.headers["set-cookie"]
    protected_client.post("/reader/logout")
    assert protected_client.get("/reader/").status_code == 401


@pytest.mark.parametrize("prefix", ["", "/reader"])
def test_proxy_may_keep_or_strip_the_public_path(protected_client, prefix):
    assert 'href="/reader/static/base.css"' in protected_client.get(f"{prefix}/feeds", headers=BEARER).text
    assert protected_client.get(f"{prefix}/static/base.css").status_code == 200


@pytest.mark.parametrize(
    "path", ["//other.example", "/\\other.example", "/\t/other.example", "https://other.example"]
)
def test_login_has_no_open_redirect(path):
    assert sanitize_redirect_path(path) == "/"


@pytest.mark.parametrize("path", ["/", "/docs", "/api/search", "/feed.atom", "/missing", "/static/icon.svg"])
def test_every_response_has_security_headers(client, path):
    headers = client.get(path).headers
    assert headers["content-security-policy"].startswith("default-src 'none'")
    assert headers["x-content-type-options"] == "nosniff"


def test_oversized_body_is_refused_with_or_without_a_length(client):
    body, headers = b" " * (limits.BODY_BYTES + 1), {"Content-Type": "application/json"}
    for content in (body, iter([body])):
        response = client.post("/api/classify", content=content, headers=headers)
        assert response.status_code == 413
        assert "32 MiB" in response.json()["detail"]


def test_serve_reports_startup_errors(run, tmp_path):
    assert "needs a token" in run("serve", "--public-url", PUBLIC, status=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        assert "already in use" in run("serve", "--port", occupied_socket.getsockname()[1], status=1).stderr


def test_signed_out_browser_gets_the_sign_in_page_and_a_program_does_not(protected_client):
    navigation = {"Accept": "text/html", "Upgrade-Insecure-Requests": "1"}
    download = protected_client.get("/reader/api/search.csv?q=a", headers=navigation)
    assert download.headers["location"] == "/reader/login?back=/api/search.csv%3Fq%3Da"
    submission = protected_client.post(
        "/reader/feeds/1/pause", headers=navigation | {"Referer": f"{PUBLIC}/feeds"}
    )
    assert submission.headers["location"] == "/reader/login?back=/feeds"
    assert protected_client.get("/reader/feed.atom", headers={"Accept": "text/html"}).status_code == 401
