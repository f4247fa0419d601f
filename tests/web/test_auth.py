import time

import pytest
from fastapi.testclient import TestClient

from newscat.web.app import create_app
from newscat.web.auth import SESSION_SECONDS, AccessPolicy

TOKEN = "a-token-for-the-tests"


@pytest.fixture
def start_server(database):
    """Return a function that creates a new application over one database, and returns a client of it."""
    apps = []

    def start_server(token=TOKEN, port=8000):
        apps.append(app := create_app(database, AccessPolicy(token=token)))
        app.state.sessions.prune_sessions(port)
        return TestClient(app, f"http://127.0.0.1:{port}", follow_redirects=False)

    yield start_server
    for app in apps:
        app.state.archives.close()


def sign_in(client):
    cookie = client.post("/login", data={"token": TOKEN}).headers["set-cookie"].partition(";")[0]
    client.cookies.clear()
    return cookie


def get_status(client, cookie):
    return client.get("/api/tags", headers={"Cookie": cookie}).status_code


def test_sign_out_revokes_only_that_session_even_after_a_restart(start_server):
    client = start_server()
    revoked_cookie, other_cookie = sign_in(client), sign_in(client)
    assert client.get("/", headers={"Cookie": revoked_cookie}).headers["cache-control"] == "no-store"
    for _ in range(2):
        assert client.post("/logout", headers={"Cookie": revoked_cookie}).status_code == 303
    for server in (client, start_server()):
        assert (get_status(server, revoked_cookie), get_status(server, other_cookie)) == (401, 200)


def test_session_expires_on_the_server(start_server, monkeypatch):
    cookie, now = sign_in(client := start_server()), time.time()
    for age, expected_status in ((SESSION_SECONDS - 60, 200), (SESSION_SECONDS + 60, 401)):
        monkeypatch.setattr(time, "time", lambda age=age: now + age)
        assert get_status(client, cookie) == expected_status


def test_token_change_ends_sessions_permanently(start_server):
    cookie = sign_in(start_server())
    assert get_status(start_server("another-token-for-the-tests"), cookie) == 401
    assert get_status(start_server(), cookie) == 401


def test_servers_on_one_host_have_separate_cookies(start_server):
    first, second = start_server(), start_server(port=8001)
    first_name, _, first_value = (first_cookie := sign_in(first)).partition("=")
    second_name = sign_in(second).partition("=")[0]
    assert first_name != second_name
    assert get_status(second, first_cookie) == get_status(second, f"{second_name}={first_value}") == 401
    start_server("another-token-for-the-tests", port=8002)
    assert get_status(first, first_cookie) == 200


def test_no_file_contains_the_cookie(start_server, database):
    session_id = sign_in(start_server()).partition("=")[2]
    paths = [path for path in database.parent.rglob("*") if path.is_file()]
    assert any(path.parent.suffix == ".sessions" for path in paths)
    assert not any(session_id in path.name or session_id.encode() in path.read_bytes() for path in paths)
