from concurrent.futures import ThreadPoolExecutor

import pytest
from web_client import get_page, select_texts

from newscat.archive import Archive
from newscat.web.pages import stories


@pytest.fixture
def rendered_views(monkeypatch):
    """One item for each time that the summary page has been computed."""
    views, view_type = [], stories.FilterView
    monkeypatch.setattr(stories, "FilterView", lambda *values: views.append(view_type(*values)) or views[-1])
    return views


def test_readers_share_a_page_until_another_connection_commits(client, database, rendered_views):
    with client, ThreadPoolExecutor(6) as pool, Archive(database) as archive:
        assert len(set(pool.map(lambda _: client.get("/summary").text, range(6)))) == len(rendered_views) == 1
        total = archive.search().total
        archive.push([{"id": 1, "title": "Zeppelin lands"}])
        assert select_texts(get_page(client, "/summary"), "main .link") == [f"{total + 1} stories"]
        assert len(rendered_views) == 2


def test_shared_page_expires(client, rendered_views, monkeypatch):
    monkeypatch.setattr("newscat.web.response_cache._MAX_AGE_SECONDS", 0)
    for _ in range(2):
        client.get("/summary")
    assert len(rendered_views) == 2


def test_shared_page_has_no_notice_or_origin_of_another_reader(client):
    client.post("/feeds/1/pause")
    assert get_page(client, "/").css(".toast")
    assert not get_page(client, "/").css(".toast")
    assert "http://localhost/feed.atom" in client.get("/", headers={"Host": "localhost"}).text


def test_shared_page_still_needs_the_token(open_client, database):
    client = open_client(database, is_owner=True)
    assert client.get("/api/search").status_code == 200
    assert client.get("/api/search", headers={"Authorization": ""}).status_code == 401
