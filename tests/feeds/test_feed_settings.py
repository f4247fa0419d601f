"""Renaming, pausing and moving feeds, and changing their addresses and passwords."""

from base64 import b64encode

import pytest
from cli_runner import invoke_command
from feed_server import build_item, build_opml, build_rss, read_column

from newscat.exceptions import UsageError
from newscat.storage.credentials import get_credentials_path

FEED = build_rss(build_item("a"))


def test_a_title_outlives_polls_and_the_publishers_comes_back(archive, server):
    archive.ingest(server.put("/feed", FEED))
    invoke_command("feeds", "rename", "Example", "R&amp;D <b>")
    archive.ingest(server.put("/feed", build_rss(build_item("b"), title="Relaunched")))
    assert [story.feed for story in archive.search("feed:amp").stories] == ["R&amp;D <b>"] * 2
    assert invoke_command("feeds", "rename", 1, "--clear", "--json").json["title"] == "Relaunched"


def test_a_paused_feed_is_not_polled_until_it_is_resumed(archive, server):
    url = server.put("/feed", FEED)
    archive.ingest(url)
    invoke_command("feeds", "pause", 1)
    archive.import_opml(build_opml(url).encode())
    assert not archive.ingest(every=True).results and archive.feed(1).health == "paused"
    assert url in archive.export_opml()
    server.put("/feed", build_rss(build_item("b")))
    invoke_command("feeds", "resume", 1)
    assert archive.ingest().new == 1


def test_retry_polls_a_gone_feed_again(archive, server):
    archive.ingest(server.put("/feed", status=410))
    with pytest.raises(UsageError, match="is gone"):
        archive.pause_feed(1)
    server.put("/feed", FEED)
    assert "1 new" in invoke_command("feeds", "retry", 1).stdout
    assert archive.feed(1).health == "ok"


def test_a_new_address_keeps_stories_label_and_folders(archive, server, other_host):
    archive.ingest(server.put("/old", FEED).replace("://", "://jo:secret@"))
    archive.label_feed(1, "sports")
    archive.set_feed_folders(1, "Daily")
    url = other_host.put("/new", build_rss(build_item("a"), build_item("b")))
    invoke_command("feeds", "address", 1, url)
    assert archive.ingest().new == 1
    (feed,) = archive.feeds()
    assert (feed.url, feed.label, feed.folders, feed.stories) == (url, "sports", ("Daily",), 2)
    assert "Authorization" not in other_host.requests[0][1]
    assert "secret" not in get_credentials_path(archive.path).read_text()


def test_an_untrusted_address_keeps_trust_only_if_its_key_alone_changes(archive, server):
    archive.ingest(server.put("/feed?key=first-secret", FEED))
    url = server.put("/feed?key=second-secret", build_rss(build_item("b")))
    assert archive.set_feed_url(1, url).url == f"{server.base}/feed?key=REDACTED"
    assert archive.set_feed_url(1, archive.feed(1).url).url == f"{server.base}/feed?key=REDACTED"
    assert archive.ingest().new == 1
    with pytest.raises(UsageError, match="placeholder"):
        archive.set_feed_url(1, f"{server.base}/other?key=REDACTED")
    archive.set_feed_url(1, server.put("/other", FEED))
    archive.ingest()
    assert archive.feed(1).failure_code == "private_address" and "/other" not in server.paths


def test_an_address_is_taken_from_a_removed_feed_but_not_from_a_subscription(archive, server):
    urls = [server.put("/one", FEED), server.put("/two", build_rss(build_item("b")))]
    archive.ingest(urls)
    with pytest.raises(UsageError, match="Feed 2 already has"):
        archive.set_feed_url(1, urls[1])
    archive.remove_feed(2)
    assert archive.set_feed_url(1, urls[1]).url == urls[1]
    assert [feed.stories for feed in archive.feeds(include_removed=True)] == [1, 1]
    assert archive.remove_feed(2, stories=True) == 1
    assert read_column(archive) == ["Story a"]


def test_a_password_is_sent_as_typed_and_can_be_deleted(archive, server):
    archive.ingest(server.put("/feed", FEED))
    output = invoke_command("feeds", "password", 1, "jo@example.org", stdin=b"a/b#c%41 \n")
    archive.ingest()
    assert (
        server.requests[-1][1]["Authorization"] == f"Basic {b64encode(b'jo@example.org:a/b#c%41 ').decode()}"
    )
    assert "a/b" not in output.stdout
    invoke_command("feeds", "password", 1, "--clear")
    archive.ingest()
    assert "Authorization" not in server.requests[-1][1]


def test_a_feed_keeps_all_its_folders_through_import_and_export(archive, tmp_path):
    outline = "<outline xmlUrl='https://example.org/feed'/>"
    folders = "".join(f"<outline text='{name}'>{outline}</outline>" for name in ("Business", "News/Local"))
    archive.import_opml(f"<opml><body>{folders}</body></opml>".encode())
    assert set(archive.feed(1).folders) == {"Business", "News/Local"}
    invoke_command("feeds", "move", 1, " Daily /", "business", "--add")
    names = [folder["name"] for folder in invoke_command("feeds", "folders", "--json").json["folders"]]
    assert names == ["Business", "Daily", "News", "News/Local"]
    archive.label_feed(1, "tennis")
    (tmp_path / "list.opml").write_text(archive.export_opml())
    archive.remove_feed(1)
    archive.ingest(tmp_path / "list.opml", fetch=False, folder_labels=True)
    (feed,) = archive.feeds()
    assert feed.label == "sports/tennis"
    assert set(feed.folders) == {"Business", "Daily", "News/Local", "sports/tennis"}
    assert archive.set_feed_folders(feed.id, None).folders == () and archive.folders() == []
