import pytest
from alert_servers import WebhookServer
from web_client import MARKUP, find_link, get_page, select_texts, submit_form, wait_until

from newscat.archive import Archive


@pytest.fixture
def webhook():
    with WebhookServer() as server:
        yield server


def count_stories(client, path):
    return int(get_page(client, path).css_first("h1").text().split()[0])


def test_search_is_saved_from_the_stories_page_with_its_filters(client):
    path = find_link(get_page(client, "/", q="jaguar", category="science"), "Save")
    page = submit_form(client, path, "Save search", name=MARKUP)
    assert select_texts(page, ".items h2, .labels > *") == [MARKUP, "jaguar", "science"]
    assert not page.css("[onerror], body script")
    assert count_stories(client, page.css_first(".items h2 a").attributes["href"]) == 1
    assert not submit_form(client, "/searches", "Remove it").css(".items")
    assert client.post("/searches/1/remove").status_code == 303


@pytest.mark.parametrize(
    ("values", "result_path"),
    [
        ({"action": "mute"}, "/?muted=only"),
        ({"action": "tag", "tag_name": "felines"}, "/?tag=felines"),
        ({"action": "category", "category_path": "sports/golf"}, "/?category=golf&q=jaguar"),
    ],
)
def test_rule_is_previewed_applied_and_undone(client, values, result_path):
    page = submit_form(client, "/rules", "Preview", name="big cats", q="jaguar", **values)
    assert "2 stored stories" in page.css_first("#preview").text()
    assert (len(page.css(".stories > li")), page.css_first("[name=name]").attributes["value"]) == (
        2,
        "big cats",
    )
    assert client.get("/api/rules").json() == []
    page = submit_form(client, "/rules?q=jaguar", "Add rule", name="big cats", **values)
    assert select_texts(page, ".toast") == ["Added the rule big cats, and applied it to 2 stories."]
    assert count_stories(client, result_path) == count_stories(client, find_link(page, "Show matches")) == 2
    submit_form(client, "/rules", "Remove it")
    assert not client.get(f"/api/search{result_path[1:]}").json().get("total")


def test_invalid_rule_keeps_its_form(client):
    page = submit_form(client, "/rules", "Preview", 422, name="recent", q="jaguar", since="7d")
    assert "must be a date" in page.css_first("[role=alert]").text()
    assert page.css_first("[name=q]").attributes["value"] == "jaguar"


def test_alert_is_tested_and_delivered_in_the_background(open_client, database, webhook, monkeypatch):
    monkeypatch.setattr("newscat.web.polling._SCHEDULE_CHECK_SECONDS", 0.05)
    client = open_client(database, is_owner=True, poll=True)
    submit_form(client, "/alerts", "Add alert", name="airships", q="zeppelin", to=webhook.url)
    assert (
        "private address"
        in submit_form(client, "/alerts/1", "Send a test", 422).css_first("[role=alert]").text()
    )
    submit_form(client, "/alerts/1", "Allow", host="127.0.0.1")
    assert select_texts(submit_form(client, "/alerts/1", "Send a test"), ".toast") == [
        "The test message was delivered."
    ]

    webhook.respond = lambda post: 503
    client.post("/api/stories", json={"stories": [{"id": 1, "title": "Zeppelin lands"}]})
    wait_until(lambda: "503" in get_page(client, "/alerts").css_first(".items").text())
    webhook.respond = lambda post: 200
    page = submit_form(client, "/alerts/1", "Retry now")
    assert select_texts(page, "tbody a, tbody b") == ["Zeppelin lands", "sent"]
    assert webhook.titles == [[], ["Zeppelin lands"], ["Zeppelin lands"]]
    assert "s3cretpath" not in page.html + get_page(client, "/alerts").html

    submit_form(client, "/alerts/1", "Remove it")
    with Archive(database) as archive:
        assert archive.alerts() == []
