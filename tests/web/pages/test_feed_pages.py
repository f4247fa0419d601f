"""Adding, importing and repairing feeds, against a publisher on loopback."""

import base64
import shlex
import shutil
import ssl
import threading

import pytest
from feed_server import Server, build_item, build_opml, build_rss, keyword_model
from web_client import (
    create_certificate,
    find_link,
    get_page,
    select_texts,
    submit_form,
    wait_until,
)

from newscat.archive import Archive
from newscat.web.feed_actions import complete_address

FEED = build_rss(build_item("a"), build_item("b"), title="Harbour News")


@pytest.fixture
def archive(tmp_path):
    (tmp_path / "keywords.newscat").write_bytes(keyword_model())
    with Archive(tmp_path / "my news.db") as opened:
        opened.start_with(tmp_path / "keywords.newscat")
        opened.allow_private("127.0.0.1")
        yield opened


@pytest.fixture
def client(open_client, archive):
    return open_client(archive.path, is_owner=True, poll=True)


def add_feed(client, url):
    return submit_form(client, "/feeds", "Add", url=url)


def list_actions(page):
    return select_texts(page, "tbody .actions :is(button, a)")


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        (" example.org ", "https://example.org"),
        ("www.example.org/news?page=1", "https://www.example.org/news?page=1"),
        ("bücher.example", "https://bücher.example"),
        ("example.org:8443/feed", "https://example.org:8443/feed"),
        ("wiki:8080", "http://wiki:8080"),
        ("localhost/feed", "http://localhost/feed"),
        ("[::1]/feed", "http://[::1]/feed"),
        *(
            (text, text)
            for text in ("http://example.org", "samples/a.xml", "javascript:a.b", "me:pw@a.b", "")
        ),
    ],
)
def test_bare_site_name_gets_a_scheme(address, expected):
    assert complete_address(address) == expected


def test_bare_site_is_fetched_at_once_through_its_page(client, publisher):
    publisher.put(
        "/", '<html><head><link rel="alternate" type="application/rss+xml" href="/feed"></head></html>'
    )
    publisher.put("/feed", FEED)
    page = add_feed(client, publisher.base.removeprefix("http://"))
    assert select_texts(page, "#job h2") == ["Harbour News: 2 new stories"]
    assert len(get_page(client, find_link(page, "Read the stories")).css(".stories > li")) == 2


def test_progress_is_shown_and_a_second_submission_joins_the_first(client, publisher):
    release = threading.Event()
    url = publisher.put("/feed", lambda handler: release.wait(30) and handler.answer(FEED))
    first, second = (client.post("/feeds", data={"url": url}).headers["location"] for _ in range(2))
    assert first == second
    page = get_page(client, first)
    assert page.css("progress")
    assert select_texts(page, "tbody [data-pending]") == ["fetching…"]
    release.set()
    wait_until(lambda: not get_page(client, first).css("[data-pending]"))
    assert client.get("/api/search").json()["total"] == 2


def test_shutdown_cancels_a_fetch_and_leaves_the_feed_due(client, archive, publisher):
    release = threading.Event()
    client.post("/feeds", data={"url": publisher.put("/feed", lambda handler: release.wait(60))})
    wait_until(lambda: publisher.requests)
    client.app.state.poller.close()
    release.set()
    assert (archive.feed(1).health, archive.feed(1).next_poll) == ("new", None)


def test_opml_list_is_imported_by_address_upload_and_api(client, publisher):
    urls = [publisher.put(f"/{name}", build_rss(build_item(name), title=name)) for name in "abcd"]
    page = add_feed(client, publisher.put("/list.opml", build_opml(*urls[:2])))
    assert select_texts(page, "#job h2") == ["2 new stories from 2 feeds"]
    upload = client.post("/feeds/import", files={"file": build_opml(urls[2], "file:///feed.xml")})
    assert "is not an http or https address" in get_page(client, upload.headers["location"]).text()
    document = f'<opml><body><outline text="Ports"><outline xmlUrl="{urls[3]}"/></outline></body></opml>'
    (feed,) = client.post("/api/feeds.opml", content=document.encode("utf-16")).json()["feeds"]
    assert (feed["url"], feed["folders"]) == (urls[3], ["Ports"])
    wait_until(lambda: client.get("/api/search").json()["total"] == 4)
    assert [feed["url"] for feed in client.get("/api/feeds").json()] == urls


@pytest.mark.parametrize("body", [b"", b"not a list", FEED.encode(), b"<opml><body/></opml>"])
def test_document_that_is_no_opml_list_is_refused(client, body):
    response = client.post("/api/feeds.opml", content=body)
    assert (response.status_code, "cannot be imported" in response.json()["detail"]) == (422, True)


def test_due_feeds_are_polled_only_by_a_server_that_polls(open_client, archive, publisher):
    client = open_client(archive.path)
    client.post("/api/feeds", json={"url": publisher.put("/a", FEED)})
    client.post("/api/feeds.opml", content=build_opml(publisher.put("/b", build_rss(build_item("c")))))
    assert [result["new"] for result in client.post("/api/feeds/1/fetch").json()] == [2]
    assert publisher.paths == ["/a"]
    open_client(archive.path, poll=True)
    wait_until(lambda: archive.search().total == 3)
    assert publisher.paths == ["/a", "/b"]


def test_requested_fetch_beside_an_ingest_stores_each_story_once(open_client, archive, publisher):
    barrier = threading.Barrier(2)
    url = publisher.put("/feed", lambda handler: (barrier.wait(30), handler.answer(FEED)))
    client = open_client(archive.path)
    archive.subscribe(url)
    ingest = threading.Thread(target=archive.ingest)
    ingest.start()
    wait_until(lambda: publisher.requests)
    assert client.post("/api/feeds/1/fetch").status_code == 200
    ingest.join()
    assert archive.feed(1).stories == 2


def test_password_address_and_retirement_are_repaired_in_place(client, publisher):
    def require_password(handler):
        expected = f"Basic {base64.b64encode('me:p/ä#ss'.encode()).decode()}"
        handler.answer(FEED, 200 if handler.headers["Authorization"] == expected else 401)

    page = add_feed(client, publisher.put("/feed", require_password))
    assert list_actions(page) == ["Retry now", "Set password", "Change address", "Pause"]
    assert "ingest" not in page.css_first("tbody").text()
    page = submit_form(client, "/feeds/1", "Set password", user="me", password="p/ä#ss")
    assert select_texts(page, "#status b") == ["ok"]
    assert "p/ä#ss" not in page.html

    publisher.put("/feed", status=410)
    submit_form(client, "/feeds/1", "Fetch now")
    assert list_actions(get_page(client, "/feeds")) == ["Resubscribe", "Change address"]
    publisher.put("/feed", status=404)
    assert "404" in submit_form(client, "/feeds", "Resubscribe").css_first("tbody").text()
    url = publisher.put("/moved", build_rss(build_item("a"), build_item("c")))
    submit_form(client, "/feeds/1", "Change address", url=url)
    feed = client.get("/api/feeds/1").json()
    assert (feed["url"], feed["health"], feed["stories"]) == (url, "ok", 3)


def test_feed_is_renamed_moved_paused_and_deleted(client, publisher):
    add_feed(client, publisher.put("/feed", FEED))
    page = submit_form(client, "/feeds/1", "Rename", title="Port {0}")
    assert select_texts(page, "h1, .toast") == ["Port {0}", "The feed is now called Port {0}."]
    assert not get_page(client, "/feeds/1").css(".toast")
    for folder in ("World/Ports", "Trade"):
        submit_form(client, "/feeds/1", "Save folders", folder=folder)
    assert select_texts(get_page(client, "/feeds", folder="World"), "tbody a b") == []
    assert select_texts(get_page(client, "/feeds", folder="Trade"), "tbody a b") == ["Port {0}"]
    assert select_texts(submit_form(client, "/feeds/1", "Pause"), "#status b") == ["paused"]
    assert list_actions(submit_form(client, "/feeds?name=port", "Resume")) == []
    page = submit_form(client, "/feeds/1", "Stop polling")
    assert list_actions(page) == ["Resubscribe", "Delete its stories"]
    page = submit_form(client, "/feeds/1", "Delete the stories")
    assert select_texts(page, ".toast") == ["Removed Port {0}, and deleted 2 stories."]
    assert client.post("/feeds/1/remove", data={"stories": "true"}).status_code == 303


def test_every_repair_is_in_the_api(open_client, archive, publisher):
    client, path = open_client(archive.path), "/api/feeds/1"
    client.post("/api/feeds", json={"url": publisher.put("/old", status=410)})
    assert client.post(f"{path}/fetch").json()[0]["status"] == "failed"
    assert "Resume it first" in client.post(f"{path}/fetch").json()["detail"]
    assert client.post(f"{path}/resume").json()["state"] == "active"
    changes = {"url": publisher.put("/new", FEED), "title": "Port", "folders": ["A", "B/C"]}
    feed = client.patch(path, json=changes | {"login": {"user": "me", "password": "secret"}}).json()
    assert {key: feed[key] for key in changes} == changes
    assert [folder["name"] for folder in client.get("/api/folders").json()] == ["A", "B", "B/C"]
    assert client.post(f"{path}/fetch").json()[0]["new"] == 2
    assert publisher.requests[-1][1]["Authorization"] == "Basic bWU6c2VjcmV0"
    assert client.post(f"{path}/pause").json()["health"] == "paused"
    client.delete(path)
    assert client.get("/api/feeds?include_removed=true").json()[0]["stories"] == 2
    assert client.delete(f"{path}?stories=true").json() == {"deleted_stories": 2}


def test_only_the_owner_can_allow_a_private_host(open_client, archive, publisher):
    url = publisher.put("/feed", FEED).replace("127.0.0.1", "publisher.test")
    anonymous = open_client(archive.path, poll=True)
    page = add_feed(anonymous, url)
    assert shlex.split(page.css_first("tbody code").text()) == [
        *("newscat", "ingest", "--allow-private-host", "publisher.test", "--db", str(archive.path))
    ]
    assert anonymous.post("/feeds/private-hosts", data={"host": "publisher.test"}).status_code == 403
    assert anonymous.put("/api/private-hosts/publisher.test").status_code == 403
    assert publisher.requests == []

    owner = open_client(archive.path, is_owner=True, poll=True)
    assert owner.put("/api/private-hosts/publisher.test", headers={"Authorization": ""}).status_code == 401
    assert owner.put("/api/private-hosts/*").status_code == 422
    assert "2 new stories" in submit_form(owner, "/feeds", "Allow publisher.test").css_first("#job").text()
    assert owner.delete("/api/private-hosts/publisher.test").json() == ["127.0.0.1"]


def test_dns_failure_is_explained_with_its_repairs(client):
    page = add_feed(client, "missing.test")
    assert "The name missing.test was not found" in page.css_first("#job").text()
    assert list_actions(page) == ["Retry now", "Change address", "Pause"]
    assert client.get("/api/feeds/1").json()["url"] == "https://missing.test/"


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_tls_failures_are_explained(client, publisher, tmp_path):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*create_certificate(tmp_path))
    with Server(tls=context) as untrusted_publisher:
        page = add_feed(client, untrusted_publisher.put("/feed", FEED))
    assert "The certificate of 127.0.0.1 is refused" in page.css_first("#job").text()
    page = add_feed(client, publisher.put("/feed", FEED).replace("http:", "https:"))
    assert "The TLS handshake with 127.0.0.1 failed" in page.css_first("#job").text()
