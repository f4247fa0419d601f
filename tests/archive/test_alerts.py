"""Alerts: what they send, and that an outage or a kill loses nothing."""

import base64
import subprocess
import sys
import threading

import pytest
from alert_servers import WebhookServer, mailbox, webhook  # noqa: F401
from cli_runner import invoke_command
from feed_server import archive, build_item, build_rss, read_column, server  # noqa: F401

from newscat import Archive
from newscat.exceptions import NotFoundError, UsageError
from newscat.notifications import messages, sender
from newscat.storage import outbox, timestamps
from newscat.storage.credentials import get_credentials_path

# ruff: noqa: F811


def push_titles(archive, *titles, **fields):
    archive.push([{"id": title, "title": title, **fields} for title in titles])


@pytest.fixture(autouse=True)
def _single_apprise_worker(monkeypatch):
    """Each worker takes a second to start. One also shows that a target's trust does not outlast it."""
    monkeypatch.setattr(sender, "_MAX_APPRISE_WORKERS", 1)


@pytest.fixture
def advance_clock(monkeypatch):
    now = [timestamps.get_current_time()]
    monkeypatch.setattr(timestamps, "get_current_time", lambda: now[0])
    return lambda seconds: now.insert(0, now[0] + seconds)


def test_an_ingest_sends_the_matching_stories_that_arrived_after_the_alert(archive, webhook, server):
    push_titles(archive, "Acme was here before")
    invoke_command(
        "alerts", "add", "acme", "Acme NOT rumour", "--to", webhook.url.replace("//", "//ann:pw%2F1@")
    )
    archive.add_rule("sponsored", "sponsored", action="mute")
    titles = ["Acme shares fall", "Acme rumour", "Sponsored: Acme", "Tennis final"]
    feed = server.put(
        "/feed", build_rss(*(build_item(index, title=title) for index, title in enumerate(titles)))
    )
    assert archive.ingest(feed).alerts.sent == 1
    archive.ingest(every=True)
    assert webhook.titles == [["Acme shares fall"]]
    (post,), (delivery,) = webhook.posts, archive.alert_deliveries("ACME")
    assert post.headers["Idempotency-Key"] == post.document["idempotency_key"] == delivery.key
    assert post.headers["Authorization"] == f"Basic {base64.b64encode(b'ann:pw/1').decode()}"
    assert (post.path, post.document["alert"], delivery.state) == ("/hooks/s3cretpath", "acme", "sent")
    assert post.document["stories"][0]["url"] == "https://example.org/0"


def test_an_alert_fires_once_for_duplicates_and_optionally_once_per_event(archive, webhook):
    archive.add_alert("stories", "Acme", to=webhook.url, trusted=True)
    archive.add_alert("events", "Acme", to=webhook.url, trusted=True, per_event=True)
    title = "Acme recalls Zephyr scooters over battery fires"
    for story_id, (feed, text, url) in enumerate(
        [("a", title, "1"), ("b", title, "1"), ("c", "Battery fires make Acme recall Zephyr scooters", "2")]
    ):
        archive.push([{"id": story_id, "feed": feed, "title": text, "url": f"https://example.org/{url}"}])
        archive.send_alerts()
    assert len({story.event_id for story in archive.stories([1, 2, 3])}) == 1
    sent = [(post.document["alert"], post.document["stories"][0]["id"]) for post in webhook.posts]
    assert sorted(sent) == [("events", 1), ("stories", 1), ("stories", 3)]


def test_an_outage_backs_off_and_loses_nothing_even_to_retention(archive, webhook, advance_clock):
    archive.add_alert("acme", "Acme", to=webhook.url, trusted=True)
    archive.set_retention(1)
    webhook.respond = lambda post: 503
    attempt_counts = []
    for index, seconds in enumerate([0, 29, 1, 59, 1]):
        advance_clock(seconds)
        push_titles(archive, f"Acme {index}", published="2020-01-01")
        report = archive.ingest()
        attempt_counts.append(len(webhook.posts))
    assert attempt_counts == [1, 1, 2, 2, 3]
    assert (report.pruned, report.alerts.pending) == (0, 5)
    assert report.alerts.failures == {"acme": "127.0.0.1 answered 503 Service Unavailable."}
    assert archive.alert("acme").next_attempt == timestamps.format_iso(timestamps.get_current_time() + 120)
    webhook.respond = lambda post: 204
    assert invoke_command("alerts", "send", "--json").json["sent"] == 5
    assert webhook.titles[3:] == [[f"Acme {index}"] for index in range(5)]
    assert len({post.headers["Idempotency-Key"] for post in webhook.posts[:4]}) == 1
    assert (archive.alert("acme").failure, archive.ingest().pruned) == (None, 5)


def test_a_refused_message_does_not_block_later_ones_and_retry_after_is_respected(
    archive, webhook, monkeypatch, advance_clock
):
    monkeypatch.setattr(outbox, "MAX_MESSAGE_STORIES", 1)
    archive.add_alert("acme", "Acme", to=webhook.url, trusted=True)
    webhook.respond = lambda post: 422 if post.document["stories"][0]["id"] == 1 else 200
    webhook.headers = {"Retry-After": "600"}
    push_titles(archive, "Acme one", "Acme two")
    report = archive.send_alerts(due_only=True)
    assert (report.sent, report.failed, report.pending) == (1, 1, 1)
    advance_clock(500)
    push_titles(archive, "Acme three")
    archive.send_alerts(due_only=True)
    assert webhook.titles == [["Acme one"], ["Acme two"], ["Acme three"]]
    assert "422" in archive.alert("acme").failure


def test_a_hanging_or_redirecting_target_fails_neither_the_ingest_nor_other_alerts(
    archive, webhook, monkeypatch, tmp_path
):
    monkeypatch.setattr(messages, "TIMEOUT_SECONDS", 2)
    released = threading.Event()
    webhook.respond = lambda post: {"/moved": 307, "/ok": 200}.get(post.path) or (released.wait(30) and 200)
    webhook.headers = {"Location": "/ok"}
    for name in ("hangs", "moved", "ok"):
        archive.add_alert(name, to=f"http://{webhook.address}/{name}", trusted=True)
    (tmp_path / "stories.csv").write_text("id,title\n1,Acme shares fall\n")
    monkeypatch.setattr("signal.signal", lambda *_: None)
    output = invoke_command("ingest", tmp_path / "stories.csv")
    released.set()
    assert "failed alert 'hangs': 127.0.0.1 did not answer in 2 seconds." in output.stderr
    assert "Redirects are not followed" in output.stderr
    assert [alert.pending for alert in archive.alerts()] == [1, 1, 0]
    assert sorted(post.path for post in webhook.posts) == ["/hangs", "/moved", "/ok"]


def test_a_kill_during_delivery_repeats_only_the_unconfirmed_message_with_its_key(archive, webhook):
    archive.add_alert("acme", "Acme", to=webhook.url, trusted=True)
    titles = [f"Acme {index}" for index in range(3 * outbox.MAX_MESSAGE_STORIES)]
    push_titles(archive, *titles)
    received, killed = threading.Event(), threading.Event()

    def hang_on_second_message(post):
        if len(webhook.posts) == 2:
            received.set()
            killed.wait(60)
        return 200

    webhook.respond = hang_on_second_message
    with subprocess.Popen([sys.executable, "-m", "newscat", "alerts", "send"]) as process:
        try:
            assert received.wait(60)
            assert archive.send_alerts(due_only=True).busy
        finally:
            process.kill()
    killed.set()
    assert archive.send_alerts(due_only=True).sent == 2
    keys = [post.headers["Idempotency-Key"] for post in webhook.posts]
    assert (len(keys), len(set(keys)), keys[1]) == (4, 3, keys[2])
    assert [title for index in (0, 2, 3) for title in webhook.titles[index]] == titles


def test_a_stop_does_not_wait_for_a_hanging_target(archive, webhook):
    archive.add_alert("acme", to=webhook.url, trusted=True)
    push_titles(archive, "Acme one")
    stop, released = threading.Event(), threading.Event()
    webhook.respond = lambda post: stop.set() or (released.wait(60) and 200)
    report = archive.send_alerts(stop=stop)
    released.set()
    assert (report.sent, report.failed, report.pending) == (0, 0, 1)


def test_a_rule_that_names_a_feed_by_title_covers_its_first_poll(archive, server):
    archive.add_rule("tabloid", "feed:tabloid", action="mute")
    archive.ingest(server.put("/feed", build_rss(build_item(1), title="The Tabloid")))
    assert archive.story(1).muted


def test_an_interrupt_while_matching_queues_each_story_once(archive, webhook, monkeypatch):
    for name in ("first", "second"):
        archive.add_alert(name, "Acme", to=webhook.url, trusted=True)
    push_titles(archive, "Acme one")
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(outbox, "list_matches_in_range", lambda *_, results=iter([[1]]): next(results))  # noqa: B008
        archive.send_alerts()
    assert archive.alert_deliveries() == []
    assert archive.send_alerts().sent == 2


def test_stories_that_are_deleted_or_muted_before_delivery_are_not_sent(archive, webhook):
    archive.add_alert("acme", "Acme", to=webhook.url, trusted=True)
    archive.add_alert("muted too", "Acme", to=webhook.url, trusted=True, muted="include")
    push_titles(archive, "Acme retracted", "Acme sponsored")
    webhook.respond = lambda post: 500
    archive.send_alerts()
    archive.push([{"id": "Acme retracted", "deleted": True}])
    archive.add_rule("sponsored", "sponsored", action="mute")
    webhook.respond = lambda post: 200
    archive.send_alerts()
    assert webhook.titles[1:] == [["Acme sponsored"]]
    assert {item.alert: item.state for item in archive.alert_deliveries()} == {
        "acme": "dropped",
        "muted too": "sent",
    }


def test_a_target_is_only_in_the_credentials_file(archive, webhook, server):
    archive.ingest(server.put("/feed", build_rss(build_item(1))))
    outputs = [
        invoke_command("alerts", "add", name, "--to", "-", stdin=f"{webhook.url}\n".encode()) for name in "ab"
    ]
    archive.remove_feed(1)
    push_titles(archive, "Acme one")
    webhook.respond = lambda post: 500
    assert archive.send_alerts().failed == 1
    outputs += [
        invoke_command("alerts", name, *flag) for name in ("list", "history") for flag in ([], ["--json"])
    ]
    assert "s3cret" not in str(outputs) and f"http://{webhook.address}/REDACTED" in str(outputs)
    path = get_credentials_path(archive.path)
    assert [file for file in archive.path.parent.glob("*.db*") if b"s3cret" in file.read_bytes()] == [path]
    assert path.stat().st_mode & 0o777 == 0o600
    archive.remove_alert("a")
    assert "s3cret" in path.read_text()
    invoke_command("alerts", "edit", "b", "--to", f"http://{webhook.address}/new")
    assert "s3cret" not in path.read_text()
    path.unlink()
    assert "not in the credentials file" in archive.send_alerts(due_only=True).failures["b"]
    webhook.respond = lambda post: 200
    archive.set_alert_target("b", f"http://{webhook.address}/new", trusted=True)
    assert (archive.send_alerts(due_only=True).sent, webhook.posts[-1].path) == (1, "/new")


@pytest.mark.parametrize(
    "to",
    [
        "s3cret",
        "file:///s3cret",
        "http://ann:s3cret/x@host/",
        "http://host:s3cret/",
        "mailto://",
        "http://a/\ns3cret",
    ],
)
def test_an_invalid_target_is_refused_without_being_quoted(archive, to):
    with pytest.raises(UsageError, match="`to`") as raised:
        archive.add_alert("acme", to=to)
    assert "s3cret" not in str(raised.value)
    assert archive.alerts() == [] and not get_credentials_path(archive.path).exists()


def test_unknown_alerts_and_idle_runs_create_no_files(tmp_path):
    with Archive(tmp_path / "new" / "news.db") as archive:
        assert archive.send_alerts().as_dict() == {
            "sent": 0,
            "failed": 0,
            "pending": 0,
            "failures": {},
            "busy": False,
        }
        for remove in (archive.remove_alert, archive.remove_rule, archive.remove_search):
            with pytest.raises(NotFoundError):
                remove("acme")
    assert not (tmp_path / "new").exists()


def test_untrusted_targets_reach_a_private_host_only_once_it_is_allowed(archive, webhook, mailbox):
    for name, to in (
        ("webhook", webhook.url),
        ("apprise", f"json://{webhook.address}/json"),
        ("mail", mailbox.url),
    ):
        archive.add_alert(name, to=to)
    title = "Acme <b>buys</b> & @everyone\r\nBcc: eve@example.org"
    push_titles(archive, title, url="https://example.org/a?b=1&c=2")
    failures = archive.send_alerts().failures
    assert len(failures) == 3 and all("127.0.0.1 is a private address" in text for text in failures.values())
    assert webhook.posts == mailbox.messages == []
    archive.allow_private("127.0.0.1")
    assert archive.send_alerts().sent == 3
    (mail,), keys = mailbox.messages, {item.alert: item.key for item in archive.alert_deliveries()}
    assert mail["Subject"] == "mail: Acme <b>buys</b> & @everyone Bcc: eve@example.org"
    assert (mail["To"], mail["Bcc"], mail["Idempotency-Key"]) == ("desk@example.org", None, keys["mail"])
    assert mail.get_content_type() == "text/plain"
    assert "https://example.org/a?b=1&c=2" in mail.get_content()
    assert {post.headers["Idempotency-Key"] for post in webhook.posts} == {keys["webhook"], keys["apprise"]}


def test_apprise_sends_text_as_text_and_checks_targets_behind_a_proxy(archive, webhook, mailbox, monkeypatch):
    archive.add_alert("html", to=f"{mailbox.url}&format=html", trusted=True)
    archive.add_alert("chat", to=f"mmost://{webhook.address}/3ccdd113474722377935511fc85d3dd4", trusted=True)
    archive.add_alert("untrusted", to=f"json://{webhook.address}/json")
    push_titles(archive, "Acme <img src=x> <!channel> @all [here](x)")
    with WebhookServer() as proxy:
        monkeypatch.setenv("http_proxy", f"http://{proxy.address}")
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("NO_PROXY", "")
        report = archive.send_alerts()
    assert (report.sent, list(report.failures), webhook.posts) == (2, ["untrusted"], [])
    assert "private address" in report.failures["untrusted"]
    html = mailbox.messages[0].get_body(["html"]).get_content()
    assert "<img" not in html and "&lt;img" in html
    (post,) = proxy.posts
    assert "channel" in post.document["text"]
    assert [markup for markup in ("<!channel>", "@all", "](") if markup in post.document["text"]] == []


def test_a_test_message_has_the_latest_matches_and_bypasses_the_outbox(archive, webhook):
    push_titles(archive, "Acme one", "Tennis final")
    archive.add_alert("acme", "Acme", to=webhook.url, trusted=True)
    assert "accepted" in invoke_command("alerts", "test", "acme").stdout
    assert (webhook.titles, webhook.posts[0].document["test"]) == ([["Acme one"]], True)
    webhook.respond = lambda post: 404
    assert archive.test_alert("acme") == "127.0.0.1 answered 404 Not Found."
    assert read_column(archive, "id", "deliveries") == []
