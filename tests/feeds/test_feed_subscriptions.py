"""Subscribing, polling, labelling and removing, through the Python API."""

import asyncio
import shutil
import threading
import time

import pytest
from feed_server import (
    SAMPLES,
    build_item,
    build_opml,
    build_rss,
    execute_sql,
    get_failure_message,
    make_due,
    read_column,
)

from newscat import Archive
from newscat.archive.models import ModelService
from newscat.exceptions import NotFoundError, UsageError
from newscat.feeds import workers
from newscat.feeds.parsing import parse_document

A, B = build_item("a"), build_item("b")
TENNIS = build_item("t", description="They played tennis in the park for the whole of the afternoon.")
OLD = "Mon, 02 Jan 2006 10:00:00 GMT"


def test_the_bundled_model_categorizes_the_samples():
    with Archive() as archive:
        report = archive.ingest(SAMPLES)
        assert (report.new, report.categories.total(), archive.ingest(SAMPLES).new) == (66, 66, 0)
        assert len({path.split("/")[0] for path in report.categories}) >= 8
        assert any(
            "sports/tennis Qualifier" in row
            for row in read_column(archive, "coalesce(category || '/' || subcategory, '') || ' ' || title")
        )
        assert not report.newer_model
        execute_sql(archive, "UPDATE models SET digest = 'older'")
        assert archive.ingest(SAMPLES).newer_model
        assert archive.active_model.digest == "older"


@pytest.mark.parametrize(("directory", "story_count"), [("polls-npr", 60), ("polls-arstechnica", 66)])
@pytest.mark.parametrize("source_kind", ["server", "files", "directory"])
def test_replaying_real_polls(archive, server, shared, directory, story_count, source_kind):
    files = sorted((shared / "feeds" / directory).iterdir())
    for file in [files[0].parent] if source_kind == "directory" else files:
        archive.ingest(server.put("/feed", file.read_bytes()) if source_kind == "server" else file)
    assert read_column(archive, "feed_id") == [1] * story_count


def test_snapshots_of_one_feed_share_its_stories(archive, tmp_path):
    (directory := tmp_path / "polls").mkdir()
    site = "<link>https://example.org/</link>"
    for name, items in enumerate([(A,), (build_item("a", title="Edited"), B), (B,)]):
        (directory / f"{name}.xml").write_text(build_rss(site, *items))
    archive.ingest(directory)
    assert read_column(archive) == ["Edited", "Story b"]
    assert [feed.health for feed in archive.feeds()] == ["ok", "snapshot", "snapshot"]
    assert archive.remove_feed("Example", stories=True) == 2
    assert not archive.feeds()


def test_an_edit_is_categorized_again_but_a_persons_label_stays(archive, server):
    archive.ingest(server.put("/feed", build_rss(TENNIS, TENNIS.replace("-t", "-u").replace("/t<", "/u<"))))
    archive.correct(1, "misc")
    edited = TENNIS.replace("tennis", "with shares")
    report = archive.ingest(
        server.put("/feed", build_rss(edited, edited.replace("-t", "-u").replace("/t<", "/u<")))
    )
    assert (report.new, report.edited) == (0, 2)
    assert read_column(archive, "category || ' ' || basis") == ["business rule", "misc person"]


def test_a_truncated_feed_loses_nothing(archive, server):
    whole = build_rss(A, build_item("b", description="The whole text."))
    cut = whole[: whole.index("whole text")]
    assert "breaks off" in archive.ingest(server.put("/feed", cut, ETag='"1"')).results[0].message
    for body, tag in ((whole, '"1"'), (cut, '"2"')):
        archive.ingest(server.put("/feed", body, ETag=tag))
        assert read_column(archive, "summary") == ["About a.", "The whole text."]


def test_polls_are_conditional_and_only_when_due(archive, server):
    archive.ingest(server.put("/feed", build_rss(A), ETag='W/"1"', Last_Modified=OLD))
    assert not archive.ingest().results
    make_due(archive)
    assert archive.ingest().results[0].status == "unchanged"
    first, second = (headers for _, headers in server.requests)
    assert first["User-Agent"].startswith("newscat/") and "gzip" in first["Accept-Encoding"]
    assert (second["If-None-Match"], second["If-Modified-Since"]) == ('W/"1"', OLD)


def test_an_address_is_sent_without_normalization(archive, server):
    signed = server.put("/a%7Eb?key=x%3Ay%2fz", build_rss(A))
    server.put("/caf%C3%A9%20au%20lait", build_rss(B))
    assert (
        archive.ingest([server.put("/feed", "", 302, Location=signed), f"{server.base}/café au lait"]).new
        == 2
    )


def test_an_unchanged_body_is_not_parsed(archive, server, monkeypatch):
    archive.ingest(server.put("/feed", build_rss(A)))
    monkeypatch.delattr(workers.ParserPool, "submit")
    assert archive.ingest(every=True).results[0].status == "unchanged"


def test_per_host_limits_concurrency_and_queueing_does_not_time_out(archive, server):
    running, concurrency_samples = set(), []

    def respond_slowly(handler):
        running.add(handler.path)
        concurrency_samples.append(len(running))
        time.sleep(0.25)
        running.remove(handler.path)
        handler.answer(build_rss())

    assert not archive.ingest([server.put(f"/{n}", respond_slowly) for n in range(32)], timeout=1.8).failures
    assert max(concurrency_samples) == 4


def test_410_retires_a_feed_until_it_is_typed_again(archive, server, tmp_path):
    url = server.put("/feed", "", 410)
    assert "retired" in get_failure_message(archive.ingest(url))
    (tmp_path / "list.opml").write_text(build_opml(url))
    assert not archive.ingest(tmp_path / "list.opml", every=True).results
    assert archive.feed(url).health == "gone"
    assert archive.ingest(server.put("/feed", build_rss(A))).new == 1


def test_autodiscovery_adds_no_second_subscription(archive, server):
    archive.allow_private()
    links = "".join(
        f'<link rel="Alternate" type="application/rss+xml" href="{href}">'
        for href in ("comments/", "dead", "rss")
    )
    site_url = server.put("/", f'<!doctype html><base href="/blog/">{links}')
    server.put("/blog/comments/", build_rss(B))
    feed_url = server.put("/blog/rss", build_rss(A))
    archive.ingest([site_url, feed_url])
    assert "already a subscription" in archive.ingest(site_url).results[0].message
    archive.ingest(every=True)
    assert ([feed.url for feed in archive.feeds()], read_column(archive)) == ([feed_url], ["Story a"])
    assert (server.paths.count("/"), archive.feed(site_url).url) == (2, feed_url)


def test_a_list_at_an_address_or_under_any_name(archive, server, tmp_path):
    archive.allow_private()
    (tmp_path / "subscriptions.xml").write_text(build_opml(server.put("/b", build_rss(B))))
    assert (
        archive.ingest(
            [server.put("/list", build_opml(server.put("/a", build_rss(A)))), tmp_path / "subscriptions.xml"]
        ).new
        == 2
    )
    assert sorted(feed.url[-2:] for feed in archive.feeds()) == ["/a", "/b"]


def test_folders_become_labels_on_request(archive, server, tmp_path, caplog):
    folders = {"Tennis": "sports/tennis", "Business": "business", "Friends": None}
    outlines = "".join(
        f'<outline text="{name}"><outline xmlUrl="{server.base}/{name}"/></outline>' for name in folders
    )
    (tmp_path / "list.opml").write_text(f"<opml><body>{outlines}</body></opml>")
    archive.ingest(tmp_path / "list.opml", fetch=False)
    assert [feed.label for feed in archive.feeds()] == [None] * 3
    archive.ingest(tmp_path / "list.opml", fetch=False, folder_labels=True)
    assert [feed.label for feed in archive.feeds()] == list(folders.values())
    assert "Friends" in caplog.text and not server.requests
    assert [feed.folder for feed in parse_document(archive.export_opml().encode()).feeds] == [
        "sports/tennis",
        "business",
        "Friends",
    ]


def test_a_label_applies_to_old_and_new_unplaced_stories(archive, server):
    archive.ingest(server.put("/feed", build_rss(A, TENNIS)))
    archive.label_feed("example", "Business")
    archive.ingest(server.put("/feed", build_rss(B)))
    assert read_column(archive, "category || ' ' || basis") == [
        "business rule",
        "business rule",
        "sports rule",
    ]
    archive.label_feed(1, None)
    assert read_column(archive, "category") == ["misc", "misc", "sports"]
    with pytest.raises(UsageError, match="no category"):
        archive.label_feed(1, "cooking")


def test_removing_keeps_stories_unless_asked(archive, server):
    url = server.put("/feed", build_rss(A, B), ETag='"1"')
    archive.ingest(url)
    archive.remove_feed(url)
    assert (archive.feeds(), archive.ingest(every=True).results, len(read_column(archive))) == ([], [], 2)
    assert archive.ingest(url).new == 0
    archive.correct(1, "business")
    assert archive.remove_feed(url, stories=True) == 1
    assert archive.ingest(url).new == 1
    with pytest.raises(NotFoundError, match="Did you mean 'Example'"):
        archive.remove_feed("Exampel")


def test_a_feed_removed_during_its_poll_stays_removed(archive, server):
    def remove_first(handler):
        with Archive(archive.path) as other:
            other.remove_feed(1)
        handler.answer(build_rss(A))

    archive.ingest(server.put("/feed", remove_first))
    assert (archive.feeds(), read_column(archive)) == ([], [])


def test_retention_is_off_by_default_and_keeps_labelled_stories(archive, server):
    archive.ingest(
        server.put(
            "/feed", build_rss(build_item("c"), build_item("b", pubDate=OLD), build_item("a", pubDate=OLD))
        )
    )
    archive.correct(1, "business")
    assert archive.ingest().pruned == 0
    archive.set_retention(365)
    assert archive.ingest().pruned == 1
    assert read_column(archive) == ["Story a", "Story c"]
    archive.ingest(server.put("/feed", build_rss(build_item("c"))))
    execute_sql(
        archive, "UPDATE feed_entries SET unlisted = '2000-01-01T00:00:00Z' WHERE unlisted IS NOT NULL"
    )
    archive.ingest(server.put("/feed", build_rss(build_item("c"), title="Renamed")))
    assert read_column(archive, "story_id", "feed_entries") == [1, 3]


def test_bad_files_fail_one_by_one_and_are_not_subscribed(archive, tmp_path):
    (directory := tmp_path / "in").mkdir()
    (tmp_path / "none").mkdir()
    shutil.copy(SAMPLES / "sport.xml", directory / "spört #1.XML")
    files = {
        "empty.xml": "",
        "page.xml": "<html>",
        "cut.opml": "<opml><bo",
        "feed.opml": build_rss(A),
        "notes.txt": "",
        ".x.xml": "",
    }
    for name, text in files.items():
        (directory / name).write_text(text)
    for name in ("huge.rss", "huge.opml"):
        with (directory / name).open("wb") as huge:
            huge.truncate(2**30)
    report = archive.ingest([directory, tmp_path / "none", tmp_path / "missing", "", "x" * 5000, "http://"])
    assert (len(report.failures), report.new, len(archive.feeds())) == (11, 10, 1)


def test_a_table_is_pushed(archive, tmp_path):
    (tmp_path / "stories.jsonl").write_text('{"id": "x", "title": "Shares fall"}\n')
    assert archive.ingest(tmp_path / "stories.jsonl").new == 1
    assert not archive.ingest(every=True).results


def test_the_model_is_chosen_once(archive, tmp_path):
    archive.start_with(tmp_path / "keywords.newscat", tree=archive.tree, threshold=0.5)
    with pytest.raises(UsageError, match=r"`model` and `threshold`.*rescore"):
        archive.start_with("bundled", threshold=0.1)


def test_a_first_poll_loads_the_model_while_it_fetches(archive, server, monkeypatch):
    model_loaded, load_model = threading.Event(), ModelService.load_model

    def load_and_signal(service, stored_model):
        model_loaded.set()
        return load_model(service, stored_model)

    monkeypatch.setattr(ModelService, "load_model", load_and_signal)
    url = server.put("/feed", lambda handler: handler.answer(build_rss(A) if model_loaded.wait(20) else ""))
    assert archive.ingest(url).new == 1


def test_stopping_does_not_wait_for_a_slow_server(archive, server):
    stop, done = threading.Event(), threading.Event()
    report = archive.ingest(server.put("/feed", lambda handler: (stop.set(), done.wait(60))), stop=stop)
    done.set()
    assert (report.results, archive.feed(1).health) == ([], "new")


def test_ingest_works_inside_a_running_event_loop(archive, server):
    async def notebook_cell():
        return archive.ingest(server.put("/feed", build_rss(A))).new

    assert asyncio.run(notebook_cell()) == 1
