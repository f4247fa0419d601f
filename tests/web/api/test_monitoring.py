"""Saved searches, rules and alerts over HTTP."""

import pytest
from alert_servers import webhook  # noqa: F401

from newscat import Archive


def test_a_saved_search_becomes_a_rule_that_is_previewed_and_undone(client):
    total = client.get("/api/search").json()["total"]
    search = client.post("/api/searches", json={"name": "common", "query": "the"}).json()
    assert client.get("/api/searches").json() == [search]
    match_count = client.get("/api/search?saved=common").json()["total"]
    assert 0 < match_count < total
    draft = {"saved": "common", "action": "mute"}
    preview = client.post("/api/rules/preview", json=draft).json()
    rule = client.post("/api/rules", json={"name": "quiet", **draft}).json()
    assert (rule["filter"], rule["stories"]) == ({"query": "the"}, preview["total"])
    assert client.get("/api/search?saved=common").json()["total"] == 0
    assert client.delete(f"/api/rules/{rule['id']}").json() == {"stories": rule["stories"]}
    assert client.delete(f"/api/searches/{search['id']}").status_code == 204
    assert (client.get("/api/search").json()["total"], client.get("/api/rules").json()) == (total, [])


def test_an_alert_from_the_api_is_untrusted_and_never_shows_its_target(client, database, webhook):  # noqa: F811
    alert = client.post("/api/alerts", json={"name": "acme", "q": "Acme", "to": webhook.url}).json()
    path = f"/api/alerts/{alert['id']}"
    assert client.put(f"{path}/target", json={"to": f"{webhook.url}2"}).json() == alert
    assert "private address" in client.post(f"{path}/test").json()["failure"]
    with Archive(database) as archive:
        archive.push([{"id": 1, "title": "Acme shares fall"}])
        assert (client.post("/api/alerts/send").json()["pending"], webhook.posts) == (1, [])
        archive.allow_private("127.0.0.1")
    assert client.post("/api/alerts/send").json()["sent"] == 1
    assert webhook.titles == [["Acme shares fall"]]
    (delivery,) = client.get(f"{path}/deliveries").json()
    assert (delivery["state"], delivery["attempts"]) == ("sent", 2)
    assert "s3cret" not in client.get("/api/alerts").text
    assert [client.delete(path).status_code for _ in range(2)] == [204, 404]


@pytest.mark.parametrize(
    "body",
    [
        [],
        {"name": "a"},
        {"name": "a", "to": "s3cret"},
        {"name": "a", "to": "s3cret" * 1000},
        {"to": "http://a/s3cret", "qq": 1},
    ],
)
def test_an_invalid_alert_is_refused_without_quoting_its_target(client, body):
    response = client.post("/api/alerts", json=body)
    assert response.status_code in (400, 422) and "s3cret" not in response.text
