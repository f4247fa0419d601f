"""Faults that users of feed readers have reported, each tested against a real server."""

import gzip
import sqlite3
import threading
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from feed_server import build_item, build_rss, execute_sql, get_failure_message, make_due, read_column

from newscat import Archive, NewscatError
from newscat.archive.models import ModelService

A, B, C = build_item("a"), build_item("b"), build_item("c")


def poll_feed(archive, server, *items, **headers):
    report = archive.ingest(server.put("/feed", build_rss(*items), **headers))
    assert not report.failures
    return report.new, report.edited


def test_01_guid_changes_on_every_poll(archive, server):
    assert poll_feed(archive, server, build_item("a", guid=1), build_item("b", guid=2)) == (2, 0)
    tracked = "http://www.example.org/a/?utm_source=rss"
    assert poll_feed(archive, server, build_item("a", guid=3, link=tracked), build_item("b", guid=4)) == (
        0,
        0,
    )
    assert poll_feed(
        archive, server, build_item("a", guid=5, description="About a. Corrected."), build_item("c", guid=4)
    ) == (
        1,
        1,
    )
    assert read_column(archive) == ["Story a", "Story b", "Story c"]


def test_02_one_guid_for_different_stories(archive, server):
    assert poll_feed(archive, server, build_item("a", guid="same")) == (1, 0)
    assert poll_feed(archive, server, build_item("b", guid="same")) == (1, 0)
    assert poll_feed(archive, server, *(build_item(name, guid="same") for name in "dcb")) == (2, 0)
    assert archive.ingest(server.put("/other", build_rss(build_item("a", guid="same")))).new == 1


def test_03_blank_guid(archive, server):
    blank = [
        build_item("a", guid=""),
        build_item("b", guid=" "),
        *(build_item(name, guid="\n", link=None) for name in "cd"),
    ]
    assert poll_feed(archive, server, *blank) == (4, 0)
    assert poll_feed(archive, server, *blank[1:], build_item("a", guid="", title="Retitled")) == (0, 1)


def test_04_pruned_stories_are_not_stored_again(archive, server):
    old = build_item("old", pubDate="Mon, 02 Jan 2006 10:00:00 GMT")
    poll_feed(archive, server, old, A)
    archive.set_retention(30)
    assert archive.ingest().pruned == 1
    archive.set_retention(None)
    assert poll_feed(archive, server, A) == (0, 0)
    assert poll_feed(archive, server, old.replace("About", "Edited"), A, B) == (1, 0)
    assert read_column(archive) == ["Story a", "Story b"]


def test_05_undated_story_keeps_the_time_first_seen(archive, server):
    poll_feed(archive, server, A)
    (first,) = read_column(archive, "published")
    assert abs(datetime.fromisoformat(first) - datetime.now(UTC)) < timedelta(minutes=1)
    time.sleep(1.05)
    assert poll_feed(archive, server, build_item("a", description="Edited."), B) == (1, 1)
    published = read_column(archive, "published")
    assert published[0] == first < published[1]


def test_06_future_date(archive, server):
    poll_feed(archive, server, build_item("a", pubDate="Fri, 01 Jan 2100 00:00:00 GMT"))
    assert datetime.fromisoformat(read_column(archive, "published")[0]) <= datetime.now(UTC)


def test_07_named_time_zones(archive, server, monkeypatch):
    utc = {
        "EDT": "16:00",
        "CEST": "10:00",
        "IST": "06:30",
        "BST": "11:00",
        "GMT+2": "10:00",
        "PT": "19:00",
        "": "12:00",
    }
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "IST-2")
            time.tzset()
            poll_feed(
                archive,
                server,
                *(
                    build_item(n, title=f"{zone}.", pubDate=f"Mon, 01 Jul 2024 12:00:00 {zone}")
                    for n, zone in enumerate(utc)
                ),
            )
    finally:
        time.tzset()
    assert read_column(archive, "title || published") == sorted(
        f"{zone}.2024-07-01T{at}:00Z" for zone, at in utc.items()
    )


@pytest.mark.parametrize(
    ("title", "actual_encoding", "declared", "header"),
    [
        ("Café “crème” – 5 €", "utf-8", "iso-8859-1", "iso-8859-1"),
        ("Café “crème” – 5 €", "cp1252", "utf-8", "utf-8"),
        ("Café “crème” – 5 €", "utf-8", "utf-16", "us-ascii"),
        ("Café “crème” – 5 €", "utf-16", "utf-8", "nonsense"),
        ("Новости науки", "cp1251", "windows-1251", "iso-8859-1"),
        ("Новости науки", "koi8-r", "utf-8", "koi8-r"),
        ("Учёные нашли воду на далёкой планете и рассказали об этом журналистам", "cp1251", "utf-8", "utf-8"),
        ("朱镕基访问上海", "gbk", "gb2312", "utf-8"),
    ],
)
def test_08_wrong_declared_encoding(archive, server, title, actual_encoding, declared, header):
    body = f'<?xml version="1.0" encoding="{declared}"?>{build_rss(build_item("a", title=title))}'.encode(
        actual_encoding
    )
    archive.ingest(server.put("/feed", body, Content_Type=f"text/xml; charset={header}"))
    assert read_column(archive) == [title]


def test_08_one_bad_byte(archive, server):
    body = (
        build_rss(build_item("a", title="Café crème"), build_item("b", title="It#s"))
        .encode()
        .replace(b"#", b"\x92")
    )
    archive.ingest(server.put("/feed", body))
    assert read_column(archive) == ["Café crème", "It’s"]


@pytest.mark.parametrize(
    "prefix", ["\ufeff", "\r\n\r\n ", "\n\ufeff", "<br /><b>Warning</b>: headers sent<br />"]
)
def test_09_unexpected_leading_bytes(archive, server, prefix):
    archive.ingest(
        server.put("/feed", f'{prefix}<?xml version="1.0"?>{build_rss(build_item("a", title="Café"), B)}')
    )
    assert read_column(archive) == ["Café", "Story b"]


def test_10_bare_ampersands_and_control_characters(archive, server):
    bad = build_item(
        "a", title="AT&T\x0b&amp; R&D&nbsp;&#0;&#xD800;&eacute; 1 < 2", link="https://example.org/?a=1&copy=2"
    )
    poll_feed(archive, server, bad, B, build_item("c", description="<p>Unclosed<br>tags"))
    assert read_column(archive) == ["AT&T & R&D é 1 < 2", "Story b", "Story c"]
    assert "https://example.org/?a=1&copy=2" in read_column(archive, "url")


@pytest.mark.parametrize(
    ("body", "expected_message"),
    [
        ("<!doctype html><html><body>Oops", "web page"),
        ("", "empty"),
        ("OK", "not a feed"),
        ('{"a": 1}', "not a JSON Feed"),
    ],
)
def test_11_not_a_feed_with_status_200(archive, server, body, expected_message):
    poll_feed(archive, server, A, ETag='"good"')
    assert expected_message in get_failure_message(archive.ingest(server.put("/feed", body, ETag='"bad"')))
    assert (archive.feed(1).health, read_column(archive)) == ("failing", ["Story a"])
    assert poll_feed(archive, server) == (0, 0)
    assert server.requests[-1][1]["If-None-Match"] == '"good"'
    assert archive.feed(1).health == "ok"


def test_12_relative_links(archive, server):
    atom = """<feed xmlns="http://www.w3.org/2005/Atom" xml:base="blog/">
        <entry xml:base="2024/"><title>A</title><link href="a"/></entry>
        <entry><title>B</title><link href="b"/></entry></feed>"""
    server.put("/new/atom", atom)
    server.put(
        "/new/rss",
        build_rss(build_item("c", link="../c"), build_item("d", link="javascript:alert(1)", guid="7")),
    )
    archive.ingest([server.put(f"/{kind}", status=302, Location=f"/new/{kind}") for kind in ("atom", "rss")])
    assert read_column(archive, "url") == [
        "",
        *(server.base + path for path in ("/c", "/new/blog/2024/a", "/new/blog/b")),
    ]


@pytest.mark.parametrize("start", [b"HTTP/1.0 200 OK\r\nX-Slow: ", b"HTTP/1.0 200 OK\r\n\r\n<rss>"])
def test_13_slow_response(archive, server, start):
    def send_slowly(handler):
        handler.wfile.write(start)
        for _ in range(2000):
            handler.wfile.write(b"x")
            time.sleep(0.05)

    report = archive.ingest(
        [server.put("/slow", send_slowly), server.put("/feed", build_rss(A))], timeout=1.5
    )
    assert "1.5 seconds" in get_failure_message(report)
    assert report.new == 1


def test_13_one_deadline_covers_the_redirects(archive, server):
    def redirect_slowly(handler):
        time.sleep(0.3)
        handler.answer("", 302, Location="/hop")

    assert "`timeout`" in get_failure_message(archive.ingest(server.put("/hop", redirect_slowly), timeout=1))


def test_14_validators_commit_with_the_stories(archive, server):
    poll_feed(archive, server, A, ETag='"1"')
    execute_sql(
        archive, "CREATE TRIGGER refuse BEFORE INSERT ON articles BEGIN SELECT raise(ABORT, 'no'); END"
    )
    with pytest.raises(NewscatError):
        poll_feed(archive, server, A, B, ETag='"2"')
    execute_sql(archive, "DROP TRIGGER refuse")
    assert poll_feed(archive, server, A, B, ETag='"2"') == (1, 0)


def test_15_etag_that_never_changes(archive, server):
    poll_feed(archive, server, A, ETag='"1"')
    new_counts = [poll_feed(archive, server, A, B, ETag='"1"')[0] for _ in range(13)]
    assert new_counts == [0] * 12 + [1]
    assert poll_feed(archive, server, A, B, C, ETag='"1"') == (1, 0)
    assert "If-None-Match" not in server.requests[-1][1]


@pytest.mark.parametrize(
    ("status", "header", "hours"),
    [(429, "7200", 2), (503, "date", 2), (429, "9" * 400, 24)],
    ids=["seconds", "date", "capped"],
)
def test_16_retry_after_pauses_one_host_across_runs(archive, server, other_host, status, header, hours):
    expected = datetime.now(UTC) + timedelta(hours=hours)
    limited = server.put(
        "/limited", "", status, Retry_After=format_datetime(expected, True) if header == "date" else header
    )
    archive.ingest(
        [limited, server.put("/queued", build_rss(A)), other_host.put("/feed", build_rss(B))], per_host=1
    )
    with Archive(archive.path) as later:
        statuses = sorted(result.status for result in later.ingest(every=True).results)
    assert statuses == ["unchanged", "waiting", "waiting"]
    assert server.paths == ["/limited"]
    assert abs(datetime.fromisoformat(archive.feed(2).next_poll) - expected) < timedelta(minutes=1)
    execute_sql(archive, "UPDATE hosts SET wait_until = '2000-01-01T00:00:00Z'")
    assert archive.ingest(server.base + "/queued").new == 1


def test_16_a_bare_503_delays_one_feed(archive, server):
    report = archive.ingest([server.put("/down", "", 503), server.put("/feed", build_rss(A))], per_host=1)
    assert ("503" in get_failure_message(report), report.new) == (True, 1)


def test_17_redirect_loop(archive, server):
    assert "more than 10" in get_failure_message(
        archive.ingest(server.put("/loop", "", 301, Location="/loop"))
    )
    assert len(server.paths) == 11


def test_18_huge_feed(archive, server):
    body = build_rss(*(build_item(n) + f"<!--{'x' * 2**20}-->" for n in range(27))).encode()
    url = server.put("/feed", gzip.compress(body, 1), Content_Encoding="gzip")
    assert "larger than 26 MiB" in get_failure_message(archive.ingest(url, max_size=26))
    assert archive.ingest(url).new == 27


def test_19_one_failing_feed_does_not_end_the_run(archive, server, monkeypatch):
    store = ModelService.store_stories

    def store_or_fail(service, batch):
        if any(story.title == "Story poison" for story in batch.stories):
            raise KeyError
        return store(service, batch)

    monkeypatch.setattr(ModelService, "store_stories", store_or_fail)
    bad = [
        server.put("/500", "", 500),
        server.put("/hang-up", lambda handler: None),
        server.put("/junk", lambda handler: handler.wfile.write(b"SSH-2.0\r\n\r\n")),
        server.put("/short", build_rss(A), Content_Length=9999),
        server.put("/gzip", b"not gzip", Content_Encoding="gzip"),
        server.put("/poison", build_rss(build_item("poison"))),
    ]
    report = archive.ingest([*bad, server.put("/feed", build_rss(B))])
    assert sorted(result.source for result in report.failures) == sorted(bad)
    assert (read_column(archive), report.all_failed) == (["Story b"], False)


def test_20_overlapping_runs_readers_and_writers(archive, server):
    arrived, release = threading.Event(), threading.Event()

    def respond_when_released(handler):
        arrived.set()
        release.wait(30)
        handler.answer(build_rss(A))

    archive.subscribe(server.put("/feed", respond_when_released), trusted=True)
    make_due(archive)
    first = threading.Thread(target=archive.ingest)
    first.start()
    assert arrived.wait(30)
    with Archive(archive.path) as second, closing(sqlite3.connect(archive.path, timeout=0)) as other:
        assert second.ingest().busy
        other.execute("BEGIN IMMEDIATE")  # No lock is held during the download.
        release.set()
        time.sleep(0.3)
        other.rollback()
        other.execute("BEGIN")
        assert other.execute("SELECT count(*) FROM feeds").fetchone() == (1,)
        first.join()
    assert (read_column(archive), server.paths) == (["Story a"], ["/feed"])
