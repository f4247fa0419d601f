import pytest
from archive_fixtures import WORDS, create_archive, generate_records
from web_client import get_page, select_texts, submit_form


@pytest.fixture
def client(open_client, tmp_path):
    with create_archive(tmp_path / "news.db", each=2) as archive:
        archive.push(generate_records("blog", WORDS["food"], 12, feed="Blog"))
        archive.add_tag("favourites")
    return open_client(tmp_path / "news.db")


def test_labels_in_bulk_are_learned_and_the_run_is_undone(client):
    assert client.post("/api/corrections", json={"ids": [9, 99], "category": "science"}).status_code == 404
    assert client.get("/api/learning").json()["labels"] == 0
    client.post("/api/corrections", json={"ids": [9, 10, 11, 12, 13], "category": "science"})
    status = client.post("/api/learning").json()
    assert (status["labels"], status["can_undo"], status["last_run"]["moved"]) == (5, True, 7)
    assert client.get("/api/stories/20/explanation").json()["cause"]["kind"] == "learned"
    assert "corrections in the feed Blog" in select_texts(get_page(client, "/stories/20"), ".verdict")[0]
    assert client.post("/api/learning/undo", json={"run": 7}).status_code == 422
    assert client.post("/api/learning/undo").json()["last_run"]["undone"]
    assert client.get("/api/stories/20").json()["predicted"] == "food"


def test_review_takes_the_filter_and_works_without_scripts(client):
    first, second = client.get("/api/review?feed=Blog&limit=2").json()
    assert first["feed"] == second["feed"] == "Blog"
    page = submit_form(client, "/review?feed=Blog", "Save", category="sports › tennis")
    assert select_texts(page, ".toast") == ["Saved as sports/tennis."]
    assert client.get(f"/api/stories/{first['id']}").json()["basis"] == "person"
    assert len(submit_form(client, "/review?feed=Blog", "s Skip").css("[data-id]")) == 10
    assert "no feed" in get_page(client, "/review?feed=Missing", 422).text().lower()


def test_a_story_is_added_to_a_tag_and_removed(client):
    assert "#favourites" in select_texts(
        submit_form(client, "/stories/1", "Add #favourites"), "article .chip"
    )
    assert client.put("/api/stories/1/tags", json={"tag": "favourites", "member": False}).json()["tags"] == []
