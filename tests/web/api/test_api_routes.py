import csv
import io
import json

import pytest

import newscat
from newscat.archive import Archive
from newscat.web import limits

TENNIS = "Champion wins the Wimbledon tennis final in five sets"
JSON = {"Content-Type": "application/json"}


def search_titles(client, **parameters):
    return [story["title"] for story in client.get("/api/search", params=parameters).json()["stories"]]


def test_verdicts_are_those_of_the_python_interface(client):
    model = newscat.load()
    assert client.post("/api/classify", json={"text": TENNIS}).json() == model.classify(TENNIS).as_dict() | {
        "iptc": "20001085"
    }
    stories = [TENNIS, {"title": "Shares fall", "text": "Investors sold bank stocks."}, ""]
    expected = model.classify([TENNIS, stories[1]["text"], ""], [None, "Shares fall", None], threshold=0)
    response = client.post("/api/classify/batch", json={"stories": stories, "threshold": 0}).json()
    assert [verdict.pop("iptc") for verdict in response["verdicts"]] == [
        model.tree.get_iptc_code(verdict.path) if verdict.placed else "" for verdict in expected
    ]
    assert response == {"verdicts": [verdict.as_dict() for verdict in expected]}
    assert client.post("/api/classify/batch", json={"stories": []}).json() == {"verdicts": []}


def test_lone_surrogate_is_accepted(client):
    response = client.post("/api/classify", content=json.dumps({"text": TENNIS + " \ud83c"}), headers=JSON)
    assert response.json()["predicted"] == "sports/tennis"


def test_responses_match_archive_records(client, database):
    with Archive(database) as archive:
        expected = {
            "/api/search?q=jaguar&category=science": archive.search(
                "jaguar", category="science", limit=25
            ).as_dict(),
            "/api/stories/3": archive.story(3).as_dict(),
            "/api/summary?feed=2": archive.summary(2).as_dict(),
            "/api/feeds": [feed.as_dict() for feed in archive.feeds()],
            "/api/ranking?category=sports": [share.as_dict() for share in archive.rank_feeds("sports")],
            "/api/review?limit=3": [question.as_dict() for question in archive.review(3)],
        }
    assert all(expected.values())
    assert {path: client.get(path).json() for path in expected} == expected


def test_filters_and_paging(client):
    all_titles = search_titles(client, limit=100)
    assert search_titles(client, limit=5, offset=5) == all_titles[5:10]
    assert search_titles(client, order="oldest", limit=1) == all_titles[-1:]
    science, rest = (
        search_titles(client, q="jaguar", category="science"),
        search_titles(client, q="jaguar", exclude="science"),
    )
    assert len(science) == len(rest) == 1
    assert science != rest
    assert search_titles(client, until="2026-03-01") == search_titles(client, since="2026-03-07") == []
    assert search_titles(client, limit=100, since="", min_confidence="", category="", order="") == all_titles


@pytest.mark.parametrize(
    "path",
    ["/", "/summary", "/api/search", "/api/search.csv", "/api/summary", "/api/summary.md", "/feed.atom"],
)
def test_tag_filter_works_everywhere(client, path):
    assert "Wimbledon" in client.get(path).text
    tagged = client.get(path, params={"tag": "cats"}).text
    assert "Jaguar numbers" in tagged
    assert "Wimbledon" not in tagged
    assert "Did you mean" in client.get(path, params={"tag": "catz"}).text


@pytest.mark.parametrize(
    ("path", "status", "expected_text"),
    [
        ("/api/search?limit=0", 422, "limit"),
        ("/api/search?order=best", 422, "order"),
        ("/api/search?since=soon", 422, "since"),
        ("/api/search?min_confidence=nan", 422, "min_confidence"),
        ("/api/search?catgory=sports", 422, "catgory"),
        ("/api/search?category=sprots", 422, "Did you mean 'sports'?"),
        ("/api/search?feed=999", 404, "feed"),
        ("/api/ranking", 422, "category"),
        ("/api/changes?after=x", 422, "after"),
        ("/api/stories/999", 404, "story 999"),
        (f"/api/stories/{2**70}", 422, "id"),
    ],
)
def test_error_names_invalid_parameter(client, path, status, expected_text):
    response = client.get(path)
    assert response.status_code == status
    assert expected_text in response.json()["detail"]


@pytest.mark.parametrize(
    ("path", "body", "expected_text"),
    [
        ("/api/classify", "{}", "title"),
        ("/api/classify", '{"text": "a", "threshold": false}', "threshold"),
        ("/api/classify", '{"text": "café"}'.encode("cp1252"), "not UTF-8"),
        ("/api/classify", '{"text": "cut', "not JSON"),
        ("/api/classify", '{"text": "a", "threshold": NaN}', "threshold"),
        ("/api/classify", '{"\\ud83c": "a"}', "body"),
        ("/api/classify", "[" * 100_000, "body"),
        ("/api/classify/batch", json.dumps({"stories": [""] * (limits.BATCH_STORIES + 1)}), "10000"),
        ("/api/classify/batch", '{"stories": ["a", 5]}', "stories.1: "),
        ("/api/stories", '{"stories": [{"title": "a"}]}', "stories.0.id"),
        ("/api/stories", '{"stories": [{"id": 1, "title": "a", "published": "soon"}]}', "published"),
        ("/api/feeds", '{"url": "samples/feeds/sport.xml"}', "http"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_error_names_invalid_body_field(client, path, body, expected_text):
    response = client.post(path, content=body, headers=JSON)
    assert response.status_code in (400, 422)
    assert expected_text in response.json()["detail"]


def test_405_lists_allowed_methods(client):
    assert client.get("/api/stories/1/correction").headers["allow"] == "PUT, DELETE"


def test_error_names_missing_content_type(client):
    response = client.post("/api/classify", content='{"text": "a"}', headers={"Content-Type": "text/plain"})
    assert "Content-Type: application/json" in response.json()["detail"]


def test_change_log_returns_pushed_stories_by_cursor(client):
    cursor = client.get("/api/changes").json()["cursor"]

    def fetch_changes():
        nonlocal cursor
        page = client.get("/api/changes", params={"after": cursor}).json()
        cursor = page["cursor"]
        return [(story["external_id"], story["deleted"], story["predicted"]) for story in page["stories"]]

    def push_story(**story):
        return client.post("/api/stories", json={"stories": [{"id": "a1", **story}]}).json()

    assert push_story(title=TENNIS, url="https://example.org/a1")["added"] == 1
    assert fetch_changes() == [("a1", False, "sports/tennis")]
    assert push_story(title=TENNIS, url="https://example.org/a1")["unchanged"] == 1
    assert fetch_changes() == []
    (story,) = client.get("/api/search", params={"q": '"five sets" champion'}).json()["stories"]
    assert story["url"] == "https://example.org/a1"
    assert (
        client.put(f"/api/stories/{story['id']}/correction", json={"category": "golf"}).json()["basis"]
        == "person"
    )
    assert fetch_changes() == [("a1", False, "sports/golf")]
    assert client.delete(f"/api/stories/{story['id']}/correction").json()["basis"] == "model"
    assert fetch_changes() == [("a1", False, "sports/tennis")]
    assert push_story(deleted=True)["deleted"] == 1
    assert fetch_changes() == [("a1", True, None)]


def test_csv_has_a_byte_order_mark_every_match_in_full_and_no_formula(client):
    text = "A café opens. " * 500 + "End."
    client.post("/api/stories", json={"stories": [{"id": 1, "title": "=1+1", "text": text}]})
    document = client.get("/api/search.csv").content.decode()
    rows = list(csv.DictReader(io.StringIO(document[1:])))
    assert (document[:3], rows[0]["text"]) == ("\ufeffid", text)
    assert len(rows) == client.get("/api/search").json()["total"] > 25
    assert rows[0]["title"] == "'=1+1"


def test_feeds_are_added_labelled_and_removed(client):
    feed = client.post("/api/feeds", json={"url": "https://me:secret@feeds.example/a.xml"}).json()
    assert (feed["url"], feed["health"]) == ("https://feeds.example/a.xml", "new")
    path = f"/api/feeds/{feed['id']}"
    assert client.put(f"{path}/label", json={"category": "golf"}).json()["label"] == "sports/golf"
    assert feed["url"] in client.get("/api/feeds.opml").text
    assert client.delete(path).json() == {"deleted_stories": 0}
    assert feed["url"] not in client.get("/api/feeds").text


def test_explanation_weights_sum_to_score(client):
    reason = client.get("/api/stories/3/explanation").json()["reasons"][0]
    assert reason["bias"] + sum(item["weight"] for item in reason["evidence"]) == pytest.approx(
        reason["score"], abs=1e-3
    )


def test_database_that_is_damaged_while_serving_gives_503(open_client, tmp_path):
    client = open_client(tmp_path / "later.db")
    assert client.get("/health").status_code == 200
    (tmp_path / "later.db").write_text("This is not a database. " * 100)
    assert client.get("/health").status_code == 503
    assert str(tmp_path) not in client.get("/health").text
    assert "not a newscat database" in client.get("/api/search").json()["detail"]


def test_push_gives_each_story_id_or_the_reason_for_skipping_it(client):
    def push_stories(*stories):
        outcomes = client.post("/api/stories", json={"stories": stories}).json()["stories"]
        assert [outcome["external_id"] for outcome in outcomes] == [story["id"] for story in stories]
        return [(outcome["status"], outcome["id"] or outcome["reason"]) for outcome in outcomes]

    story_id = client.get("/api/search").json()["last_id"] + 1
    assert push_stories({"id": "a", "title": "Old"}, {"id": "b"}, {"id": "a", "title": TENNIS}) == [
        ("superseded", "A later row has the same id and feed."),
        ("skipped", "It has neither a title nor a text."),
        ("added", story_id),
    ]
    assert client.get(f"/api/stories/{story_id}").json()["title"] == TENNIS
    assert push_stories({"id": "a", "title": TENNIS}) == [("unchanged", story_id)]
    assert push_stories({"id": "a", "title": "New"}) == [("updated", story_id)]
    assert push_stories({"id": "a", "deleted": True}, {"id": "b", "deleted": True}) == [
        ("deleted", story_id),
        ("unchanged", "No stored story has this id."),
    ]
