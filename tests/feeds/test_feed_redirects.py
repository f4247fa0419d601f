"""Redirects, autodiscovery, validators, cookies, cache lifetimes and content codings."""

import gzip
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import brotli
import pytest
from feed_server import build_item, build_opml, build_rss, execute_sql, get_failure_message, read_column

A, B, C = build_item("a"), build_item("b"), build_item("c")
PAGE = '<html><link rel="alternate" type="application/rss+xml" href="{}">'


def age_redirects(archive, days):
    earlier_time = f"strftime('%Y-%m-%dT%H:%M:%SZ', redirect_since, '-{days} days')"
    execute_sql(archive, f"UPDATE feed_polls SET redirect_since = {earlier_time}")


def poll_all(archive):
    """Return the messages of one poll of every feed."""
    report = archive.ingest(every=True)
    assert not report.failures
    return " ".join(result.message for result in report.results).strip()


def get_subscriptions(archive):
    return [(feed.url.rpartition("/")[2], feed.label) for feed in archive.feeds()]


def get_feed_labels(archive):
    """Return `title:label` for each story, where the label is that of its feed."""
    return read_column(
        archive, "articles.title || ':' || coalesce(label, '')", "articles JOIN feeds ON feeds.id = feed_id"
    )


def get_interval(archive):
    feed = archive.feed(1)
    return datetime.fromisoformat(feed.next_poll) - datetime.fromisoformat(feed.last_success)


@pytest.mark.parametrize(
    ("first_status", "second_status", "body", "expected_path"),
    [
        (301, 308, build_rss(A), "2"),
        (308, 302, build_rss(A), "1"),
        (307, 301, build_rss(A), "0"),
        (301, 301, "<html>", "0"),
    ],
    ids=["permanent", "partly permanent", "temporary", "no feed"],
)
def test_a_permanent_redirect_is_adopted_after_three_days(
    archive, server, first_status, second_status, body, expected_path
):
    server.put("/2", body, ETag='"1"')
    server.put("/1", "", second_status, Location="/2")
    url = server.put("/0", "", first_status, Location="/1")
    archive.ingest(url)
    age_redirects(archive, 2)
    archive.ingest(url)
    assert get_subscriptions(archive) == [("0", None)]
    age_redirects(archive, 1)
    (result,) = archive.ingest(url).results
    assert (f"moved here from {url}" in result.message) == (expected_path != "0")
    archive.ingest(url)
    assert get_subscriptions(archive) == [(expected_path, None)]
    assert len(read_column(archive)) == (body != "<html>")


@pytest.mark.parametrize(("body", "status"), [(build_rss(A), 200), ("", 500)])
def test_an_interruption_restarts_the_wait(archive, server, body, status):
    target = server.put("/new", build_rss(A))
    archive.ingest(server.put("/old", "", 301, Location=target))
    age_redirects(archive, 9)
    archive.ingest(server.put("/old", body, status))
    archive.ingest(server.put("/old", "", 301, Location=target))
    assert [(feed.url, feed.redirect_url) for feed in archive.feeds()] == [(server.base + "/old", target)]


@pytest.mark.parametrize("status", [301, 302])
@pytest.mark.parametrize("is_subscribed", [False, True])
@pytest.mark.parametrize("section_count", [1, 2])
@pytest.mark.parametrize("front_title", ["Example", "Front page"])
def test_a_section_label_never_reaches_the_front_page(
    archive, server, status, is_subscribed, section_count, front_title
):
    front_url = server.put("/front", build_rss(build_item("front"), title=front_title))
    labels = ["sports", "business"][:section_count]
    for label in labels:
        archive.ingest(server.put(f"/{label}", build_rss(build_item(label)), ETag='"1"'))
        archive.label_feed(f"{server.base}/{label}", label)
        server.put(f"/{label}", "", status, Location=front_url)
    if is_subscribed:
        archive.ingest(front_url)
    subscriptions = get_subscriptions(archive)
    assert front_url in poll_all(archive)
    age_redirects(archive, 9)
    assert not poll_all(archive)
    for label in labels:
        server.put(f"/{label}", build_rss(build_item(label)), ETag='"1"')
    poll_all(archive)
    assert get_subscriptions(archive) == subscriptions
    assert get_feed_labels(archive) == sorted(["Story front:", *(f"Story {name}:{name}" for name in labels)])
    assert read_column(archive, "category").count("misc") == 1
    assert (archive.feed(1).title, archive.feed(1).redirect_url) == ("Example", "")


def test_a_labelled_feed_that_moves_keeps_its_label_and_stories(archive, server):
    archive.ingest(server.put("/old", build_rss(B, A)))
    archive.label_feed(1, "sports")
    server.put("/old", "", 301, Location=server.put("/new", build_rss(C, B)))
    assert "redirects permanently" in poll_all(archive)
    age_redirects(archive, 3)
    server.put("/new", build_rss(build_item("d")))
    assert "moved here" in poll_all(archive)
    assert get_subscriptions(archive) == [("new", "sports")]
    assert get_feed_labels(archive) == [f"Story {name}:sports" for name in "abcd"]


def test_a_front_page_that_lists_a_story_of_the_section_is_another_feed(archive, server):
    archive.ingest(server.put("/sport", build_rss(A)))
    archive.label_feed(1, "sports")
    server.put("/sport", "", 301, Location=server.put("/front", build_rss(C, B, A)))
    assert "another feed" in poll_all(archive)
    assert [label for label in get_feed_labels(archive) if label.endswith("sports")] == ["Story a:sports"]


@pytest.mark.parametrize("front_page_days", [(), (1, 2, 3, 4)])
def test_an_empty_or_half_known_front_page_is_another_feed(archive, server, front_page_days):
    def build_feed(*days):
        return build_rss(*(build_item(day, pubDate=f"0{day} Jan 2026 08:00 GMT") for day in days))

    archive.ingest(server.put("/sport", build_feed(2, 4)))
    archive.label_feed(1, "sports")
    server.put("/sport", "", 301, Location=server.put("/front", build_feed(*front_page_days)))
    poll_all(archive)
    server.put("/front", build_feed(5, 6))
    poll_all(archive)
    assert [label for label in get_feed_labels(archive) if label.endswith("sports")] == [
        "Story 2:sports",
        "Story 4:sports",
    ]


def test_a_labelled_feed_does_not_discover_the_feed_of_the_home_page(archive, server):
    archive.allow_private()
    server.put("/", PAGE.format(server.put("/front", build_rss(A))))
    archive.label_feed(archive.subscribe(server.put("/sport", "", 301, Location="/")).id, "sports")
    assert "another feed" in poll_all(archive)
    assert (get_subscriptions(archive), get_feed_labels(archive)) == ([("sport", "sports")], ["Story a:"])


def test_subscriptions_are_never_merged(archive, server):
    front_url = server.put("/front", build_rss(A))
    report = archive.ingest([server.put("/old", "", 301, Location=front_url), front_url])
    assert any("Both subscriptions are kept" in result.message for result in report.results)
    age_redirects(archive, 9)
    poll_all(archive)
    assert (get_subscriptions(archive), read_column(archive, "feed_id")) == (
        [("old", None), ("front", None)],
        [2],
    )


def test_a_typed_former_address_is_fetched_as_typed(archive, server, tmp_path):
    old_url = server.put("/old", "", 301, Location=server.put("/new", build_rss(A)))
    archive.ingest(old_url)
    age_redirects(archive, 3)
    poll_all(archive)
    server.put("/old", build_rss(B))
    (tmp_path / "list.opml").write_text(build_opml(old_url))
    assert archive.ingest(tmp_path / "list.opml").new == 0
    assert archive.ingest(old_url).new == 1
    assert get_subscriptions(archive) == [("new", None), ("old", None)]


def test_410_behind_a_redirect_does_not_retire_the_feed(archive, server):
    archive.ingest(server.put("/feed", "", 301, Location=server.put("/elsewhere", "", 410)))
    assert archive.feed(1).health == "failing"


def test_validators_go_only_to_the_resource_that_issued_them(archive, server):
    archive.ingest(server.put("/feed", "", 302, Location=server.put("/a", build_rss(A), ETag='"1"')))
    poll_all(archive)
    server.put("/feed", "", 301, Location=server.put("/page", "<html>", ETag='"1"'))
    assert "web page" in get_failure_message(archive.ingest(every=True))
    assert [path for path, headers in server.requests if "If-None-Match" in headers] == ["/a"]
    server.put("/page", "", 304)
    assert "304" in get_failure_message(archive.ingest(every=True))
    assert get_subscriptions(archive) == [("feed", None)]


def test_a_304_updates_the_etag(archive, server):
    archive.ingest(server.put("/feed", build_rss(A), ETag='"1"'))
    for headers in ({"ETag": '"2"'}, {}, {}):
        archive.ingest(server.put("/feed", "", 304, **headers))
    assert [headers["If-None-Match"] for _, headers in server.requests] == [None, '"1"', '"2"', '"2"']


def test_cookies_last_for_one_fetch_and_stay_with_their_host(archive, server, other_host):
    def require_cookie(handler):
        if handler.headers["Cookie"] == "visit=a/b=":
            handler.answer("", 302, Location=other_host.put("/feed", build_rss(A)))
        else:
            handler.answer("", 302, Location="/feed", Set_Cookie="visit=a/b=; Path=/; HttpOnly")

    archive.allow_private()
    assert archive.ingest(server.put("/feed", require_cookie)).new == 1
    poll_all(archive)
    assert [headers["Cookie"] for _, headers in server.requests] == [None, "visit=a/b="] * 2
    assert [headers["Cookie"] for _, headers in other_host.requests] == [None, None]


@pytest.mark.parametrize(
    ("headers", "ttl_element", "expected_hours"),
    [
        ({"Cache_Control": "public, Max-Age=10800"}, "", 3),
        ({"Cache_Control": "max-age=10800", "Age": 3600}, "", 2),
        ({"Cache_Control": "max-age=" + "9" * 400}, "", 12),
        ({"Cache_Control": "no-cache, max-age=10800"}, "", 1),
        ({"Cache_Control": "s-maxage=10800, max-age=5"}, "", 1),
        ({}, "<ttl>240</ttl>", 4),
        ({}, "<ttl>9999999</ttl>", 12),
    ],
)
def test_max_age_and_ttl_lengthen_the_interval(archive, server, headers, ttl_element, expected_hours):
    archive.ingest(server.put("/feed", build_rss(ttl_element, A), ETag='"1"', **headers))
    first_interval = get_interval(archive)
    archive.ingest(server.put("/feed", "", 304))
    assert abs(get_interval(archive) - first_interval) <= timedelta(seconds=1)  # Times are whole seconds.
    assert first_interval / timedelta(hours=1) == pytest.approx(expected_hours, abs=0.1)


@pytest.mark.parametrize("skew_hours", [-5, 5])
def test_retry_after_is_measured_from_the_date_header(archive, server, skew_hours):
    def send_429(handler):
        server_time = datetime.now(UTC) + timedelta(hours=skew_hours)
        handler.send_response_only(429)
        handler.send_header("Date", format_datetime(server_time, True))
        handler.send_header("Retry-After", format_datetime(server_time + timedelta(hours=2), True))
        handler.end_headers()

    archive.ingest(server.put("/feed", send_429))
    delay = datetime.fromisoformat(archive.feed(1).next_poll) - datetime.now(UTC)
    assert delay / timedelta(hours=1) == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize(
    ("coding", "compress"), [("x-gzip", gzip.compress), ("br", lambda body: brotli.compress(body, quality=1))]
)
def test_content_codings_are_decoded_within_the_size_limit(archive, server, coding, compress):
    body = compress(build_rss(A, f"<!--{' ' * 2**21}-->").encode())
    url = server.put("/feed", body, Content_Encoding=coding)
    assert "larger than 1 MiB" in get_failure_message(archive.ingest(url, max_size=1))
    assert archive.ingest(url).new == 1
    assert "br" in server.requests[0][1]["Accept-Encoding"]
    server.put("/feed", b"not compressed", Content_Encoding=coding)
    archive.ingest(url)
    assert archive.feed(1).failure_code == "connection"


def test_included_lists_are_reported_and_not_fetched(archive, server, tmp_path):
    feed_url = server.put("/feed", build_rss(A))
    outlines = f'<outline xmlUrl="{feed_url}"/><outline type="include" url="{server.base}/more?token=abc"/>'
    (tmp_path / "list.opml").write_text(f"<opml><body>{outlines}</body></opml>")
    report = archive.ingest(tmp_path / "list.opml", fetch=False)
    assert [(result.source, result.status) for result in report.results] == [
        (f"{server.base}/more?token=REDACTED", "skipped"),
        (feed_url, "subscribed"),
    ]
    assert not server.requests
