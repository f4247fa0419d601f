"""Keys and passwords in feed URLs: they are sent to the server, and appear nowhere else."""

import base64
import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import pytest
from fastapi.testclient import TestClient
from feed_server import build_item, build_opml, build_rss, execute_sql, get_failure_message, read_column
from hypothesis import given
from hypothesis import strategies as st

from newscat import Archive
from newscat.exceptions import NotFoundError, UsageError
from newscat.feeds import addresses
from newscat.storage.keys import build_index_row
from newscat.utils.url_secrets import Redactor, find_secrets, mask_url, redact_source
from newscat.web.app import create_app

KEY = "zq7hunter2xk"
VERSION_1_DATABASE = Path(__file__).parents[1] / "formats" / "database-1-model-1" / "archive.db"


def read_database_bytes(archive):
    return b"".join(path.read_bytes() for path in archive.path.parent.glob(f"{archive.path.name}*[bl]"))


def assert_no_key(archive, *outputs):
    stories = archive.changes().stories
    text = f"{outputs}{archive.feeds()}{archive.export_opml()}{stories}{archive.summary()}"
    assert not re.findall(".{0,60}hunter", text)
    assert b"hunter" not in read_database_bytes(archive)


def get_sent_logins(server):
    return [base64.b64decode(headers["Authorization"][6:]).decode() for _, headers in server.requests]


@pytest.mark.parametrize(
    "name",
    [
        "key",
        "KEY",
        "api_key",
        "apiKey",
        "APIKEY",
        "api-key",
        "token",
        "toKEN",
        "auth",
        "auth_token",
        "access_token",
        "private_token",
        "secret",
        "client_secret",
        "sig",
        "Signature",
        "password",
        "pass",
        "pwd",
        "passkey",
        "X-Amz-Date",
        "X-Goog-Signature",
        "AWSAccessKeyId",
        "user%5Btoken%5D",
        "feed_key",
    ],
)
def test_secret_parameter_names(name):
    assert mask_url(f"https://h.example/f?a=1&{name}=v&b=2") == f"https://h.example/f?a=1&{name}=REDACTED&b=2"


@pytest.mark.parametrize(
    "name",
    [
        "keyword",
        "keywords",
        "author",
        "authors",
        "hockey",
        "bypass",
        "design",
        "sort_key",
        "page_token",
        "feed",
        "code",
        "q",
        "id",
    ],
)
def test_ordinary_parameter_names(name):
    assert not find_secrets(f"https://h.example/f?{name}=rss2")


@pytest.mark.parametrize(
    "query",
    [
        f"a=1;key={KEY};b=2",
        f"url=https://h/f?token={KEY}",
        f"url=h%2Ff%3Fkey%3D{KEY}%26b%3D2",
        f"code={KEY * 3}",
    ],
)
def test_nested_and_opaque_secrets(query):
    assert mask_url(f"https://h.example/?{query}").count("REDACTED") == 1
    assert "hunter" not in mask_url(f"https://h.example/?{query}")


@given(st.text(st.characters(codec="utf-8"), max_size=12))
def test_a_key_is_redacted_under_any_encoding(suffix):
    value = KEY + suffix
    encoded = quote(value, safe="")
    redactor = Redactor(f"https://h.example/?key={encoded}")
    for spelling in (value, encoded, quote(encoded), quote(value)):
        assert redactor.redact_text(f"<{spelling}>") == "<REDACTED>"


def test_a_key_that_is_a_word_is_redacted_only_as_a_parameter():
    redactor = Redactor("https://h.example/?key=sports")
    assert (
        redactor.redact_link("https://h.example/sports/1?key=sports&p=2") == "https://h.example/sports/1?p=2"
    )
    assert redactor.redact_text("More sports at ?key=sportsday") == "More sports at ?key=sportsday"


@pytest.mark.parametrize(
    "login",
    [
        "u:2024/hunter",
        "u:2024?hunter",
        "u:2024#hunter",
        "u:/hunter",
        "u:p@ss/hunter",
        "u:hunter/x",
        "u:1?a=hunter",
        "jo.bloggs:2024/hunter",
        "jo@mail.example:1/hunter",
        "u:1/hunter/",
    ],
)
def test_an_unescaped_password_is_refused_and_not_echoed(archive, login):
    url = f"http://{login}@127.0.0.1/feed"
    report = archive.ingest(url, fetch=False)
    assert "%2F" in get_failure_message(report)
    with pytest.raises(UsageError) as raised:
        archive.subscribe(url)
    assert not archive.feeds()
    assert_no_key(archive, report, raised.value)


@pytest.mark.parametrize(
    "url",
    [
        "https://medium.com/feed/@name",
        "http://host:8080/@user.rss",
        "http://host:8080/@user/feed",
        "http://host.example:8080/feed?email=jo@mail.example",
        "http://127.0.0.1:8080/users/jo@mail.example/feed",
    ],
)
def test_an_at_sign_after_the_host_is_valid(url):
    assert addresses.split_login(url) == (url, "")
    assert addresses.split_login(url.replace("//", "//u:p@")) == (url, "u:p")


@given(st.text(":/?#@a1.", max_size=6), st.sampled_from(["http://", "ftp://", ""]))
def test_no_password_survives_redaction(characters, scheme):
    assert "hunter" not in redact_source(f"{scheme}u:1{characters}hunter{characters}@host/?key=hunter")


def test_an_echoed_key_appears_nowhere(archive, server):
    path = f"/private?b=%7e&auth_token={KEY}&a=é"
    items = [
        build_item("a", link="#post1"),
        build_item("b", link=f"/post?id=2&amp;auth_token={KEY}", guid=f"b-{KEY}", author=KEY, category=KEY),
        build_item("c", link=f"/{KEY}/3", title=f"Welcome {KEY}", description=f"Your key is {KEY}."),
    ]
    server.put(path.replace("é", "%C3%A9"), build_rss("<link>#</link>", *items, title=""), ETag=f'"{KEY}"')
    reports = [archive.ingest(server.base + path), archive.ingest(every=True)]
    assert [(report.new, report.edited) for report in reports] == [(3, 0), (0, 0)]
    assert read_column(archive, "url") == [
        server.base + path for path in ("/REDACTED/3", "/post?id=2", "/private#post1")
    ]
    assert_no_key(archive, reports)


def test_errors_redirects_and_autodiscovery_show_no_key(archive, server):
    archive.allow_private()
    link = '<html><link rel="alternate" type="application/rss+xml" href="{}">'
    server.put(f"/{KEY}/feed", build_rss(build_item("a", link="post")))
    server.put("/signed?sig=hunter3abc9", build_rss(build_item("b", link="#b")), ETag='"1"')
    sources = [
        server.put(f"/page?key={KEY}", link.format(f"/{KEY}/feed")),
        server.put(f"/broken?key={KEY}", link.format(f"/missing?token={KEY}")),
        server.put("/moved", "", 301, Location="/signed?sig=hunter3abc9"),
        f"{server.base}/missing?key={KEY}",
        f"ftp://127.0.0.1/feed?key={KEY}",
        f"127.0.0.1/feed?key={KEY}",
    ]
    reports = [archive.ingest(sources)]
    server.put(f"/{KEY}/feed", build_rss(build_item("c", link="other")))
    execute_sql(archive, "UPDATE feed_polls SET redirect_since = '2000-01-01T00:00:00Z'")
    reports.append(archive.ingest(every=True))
    assert [(report.new, len(report.failures)) for report in reports] == [(2, 4), (1, 2)]
    assert archive.feed(3).url == sources[2]
    with pytest.raises(NotFoundError) as raised:
        archive.feed(f"{server.base}/unknown?key={KEY}")
    assert_no_key(archive, reports, raised.value)


def test_a_key_follows_an_adopted_redirect(archive, server):
    target = server.put(f"/new?key={KEY}", build_rss(build_item("a")))
    old_url = server.put(f"/old?key={KEY}", "", 301, Location=target)
    reports = [archive.ingest(old_url)]
    execute_sql(archive, "UPDATE feed_polls SET redirect_since = '2000-01-01T00:00:00Z'")
    reports += [archive.ingest(every=True), archive.ingest(every=True)]
    assert server.paths[-2:] == [f"/new?key={KEY}"] * 2
    reports.append(archive.ingest(old_url))
    assert archive.feeds() == [archive.feed(old_url)] == [archive.feed(target)]
    assert_no_key(archive, reports)


def test_urls_that_differ_in_their_key_are_different_feeds(archive, server):
    urls = [
        server.put(f"/feed?key={KEY}{n}", build_rss(build_item("a", description=f"Edition {n}.")))
        for n in (1, 2)
    ]
    archive.ingest(urls[0])
    assert archive.feed(f"{server.base}/feed").id == 1
    archive.ingest(urls[1])
    assert [archive.feed(url).id for url in urls] == [1, 2]
    with pytest.raises(UsageError, match="Give an id: 1, 2"):
        archive.feed(f"{server.base}/feed")
    assert not archive.ingest([feed.url for feed in archive.feeds()]).failures
    assert archive.ingest(server.put("/feed", build_rss(build_item("public")))).new == 1
    assert read_column(archive, "summary") == ["About public.", "Edition 1.", "Edition 2."]
    archive.remove_feed(urls[1])
    assert f"{KEY}2" not in Path(f"{archive.path}.logins").read_text()
    assert (archive.ingest(urls[1]).new, archive.feed(2).health) == (0, "ok")


def test_a_new_key_replaces_a_rejected_one(archive, server, caplog):
    archive.ingest(server.put(f"/feed?key={KEY}1", build_rss(build_item("a"))))
    archive.ingest(server.put(f"/feed?key={KEY}1", "", 403))
    assert archive.ingest(server.put(f"/feed?key={KEY}2", build_rss(build_item("a")))).new == 0
    assert [feed.health for feed in archive.feeds()] == ["ok"]
    assert "replaces the rejected key of feed 1" in caplog.text


def test_a_lost_key_is_reported_and_can_be_entered_again(archive, server):
    url = server.put(f"/feed?key={KEY}", build_rss(build_item("a")))
    archive.ingest(url)
    Path(f"{archive.path}.logins").unlink()
    assert "not in the credentials file" in get_failure_message(archive.ingest(every=True))
    assert (archive.ingest(url).new, len(archive.feeds()), len(server.requests)) == (0, 1, 2)


def test_the_web_form_and_the_api_replace_a_password(archive, server):
    url = server.put("/feed", build_rss(build_item("a")))
    archive.ingest(url.replace("//", "//me:first@"))
    with TestClient(create_app(archive.path), base_url="http://localhost") as client:
        assert client.post("/feeds", data={"url": url.replace("//", "//me:second@")}).is_success
        archive.ingest()
        assert client.post("/api/feeds", json={"url": url.replace("//", "//me:third@")}).is_success
        archive.ingest()
    assert get_sent_logins(server) == ["me:first", "me:second", "me:third"]


def test_pages_and_output_feeds_do_not_repeat_the_key_that_names_a_feed(archive, server):
    server.put(f"/feed?key={KEY}", build_rss(build_item("a")))
    archive.ingest(url := f"{server.base}/feed?key={KEY}")
    with TestClient(create_app(archive.path), "http://127.0.0.1:8000") as client:
        for path in ("/", "/feed.atom", "/summary"):
            response = client.get(path, params={"feed": url})
            assert (response.status_code, KEY in response.text) == (200, False)


def test_a_list_replaces_only_a_password_that_fails(archive, server, tmp_path, caplog):
    url = server.put("/feed", build_rss(build_item("a")))
    archive.ingest(url.replace("//", "//me:first@"))
    (tmp_path / "list.opml").write_text(build_opml(url.replace("//", "//me:second@")))
    server.put("/feed", "", 401)
    for _ in range(2):
        archive.ingest(tmp_path / "list.opml")
    assert get_sent_logins(server) == ["me:first", "me:first", "me:second"]
    assert "another password for feed 1" in caplog.text


def test_a_remote_table_is_pushed_and_its_signature_is_not_shown(archive, server):
    url = server.put(f"/stories.csv?sig={KEY}", "id,title\n1,Shares fall\n")
    report = archive.ingest([url, f"{server.base}/missing.csv?sig={KEY}"])
    assert (report.new, len(report.failures), archive.feeds()) == (1, 1, [])
    assert_no_key(archive, report)


def test_export_omits_secrets_unless_asked(archive, tmp_path, run):
    urls = [f"https://a.example/?key={KEY}", "https://me:hunter2@b.example/", "https://c.example/"]
    outlines = "".join(f'<outline xmlUrl="{url}" text="{url}" htmlUrl="{url}"/>' for url in urls)
    (tmp_path / "list.opml").write_text(f"<opml><body>{outlines}</body></opml>")
    archive.ingest(tmp_path / "list.opml", fetch=False)
    result = run("feeds", "export")
    assert "secrets of 2 feeds" in result.stderr
    assert_no_key(archive, result)
    (output := tmp_path / "out.opml").write_text(result.stdout)
    archive.ingest(output, fetch=False)
    assert len(archive.feeds()) == 3
    run("feeds", "export", "--include-secrets", "--output", output)
    assert output.stat().st_mode & 0o777 == 0o600
    assert all(f'xmlUrl="{url}"' in output.read_text() for url in urls)


@pytest.fixture
def version_1_path(tmp_path, server):
    """A version 1 database in which feed 1 has a key and a password, and its first story echoes the key."""
    path, url = Path(shutil.copy(VERSION_1_DATABASE, tmp_path)), f"{server.base}/feed?key={KEY}"
    Path(f"{path}.logins").write_text(json.dumps({url: "me:pw"}))
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute("UPDATE feeds SET url = ?1, site = ?1, title = '' WHERE id = 1", [url])
        connection.execute("UPDATE feeds SET url = ?, state = 'removed' WHERE id = 2", [url + "2"])
        connection.execute("UPDATE feeds SET url = 'http://u:1/hunter@h/', last_success = NULL WHERE id = 3")
        connection.execute("INSERT INTO feed_aliases VALUES (?, 1)", [url.replace("feed", "old")])
        message = f"Its page names the feed {url}. Run `newscat ingest --allow-private-host h`."
        connection.execute("UPDATE feeds SET failures = 1, failure = ? WHERE id = 1", [message])
        connection.execute(
            "UPDATE articles SET feed_id = 1, url = ?, summary = ?, content = '' WHERE id = 1",
            [f"{url}#1", f"Zebra {KEY}"],
        )
        connection.execute("UPDATE labels SET text = ? WHERE story_id = 1", [f"Zebra {KEY}"])
        connection.execute("INSERT INTO search_index (search_index) VALUES ('delete-all')")
        rows = connection.execute("SELECT id, title, summary, content FROM articles").fetchall()
        connection.executemany(
            "INSERT INTO search_index (rowid, title, text) VALUES (?, ?, ?)",
            [(story_id, *build_index_row(*texts)) for story_id, *texts in rows],
        )
    return path


def test_the_migration_moves_keys_to_the_credentials_file(version_1_path, server):
    url = server.put(f"/feed?key={KEY}", build_rss())
    Archive(version_1_path).close()
    with Archive(version_1_path) as archive:
        assert_no_key(archive)
        assert (archive.story(1).url, archive.feed(1).failure_code) == (
            f"{server.base}/feed#1",
            "private_address",
        )
        assert [story.id for story in archive.search("zebra redacted").stories] == [1]
        assert archive.feed(url) == archive.feed(url.replace("feed", "old")) == archive.feed(1)
        assert archive.feed(url + "2").id == 2
        assert not archive.ingest(archive.feed(1).url).failures
    assert (server.paths, get_sent_logins(server)) == ([f"/feed?key={KEY}"], ["me:pw"])


def test_a_migration_that_did_not_commit_is_repeated_without_loss(version_1_path, server):
    server.put(f"/feed?key={KEY}", build_rss())
    original_bytes = version_1_path.read_bytes()
    Archive(version_1_path).close()
    version_1_path.write_bytes(original_bytes)
    with Archive(version_1_path) as archive:
        assert not archive.ingest(archive.feed(1).url).failures
    assert (server.paths, get_sent_logins(server)) == ([f"/feed?key={KEY}"], ["me:pw"])
