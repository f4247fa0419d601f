from datetime import UTC, datetime, timedelta

import pytest
from web_client import find_link, get_page, select_texts, submit_form

HEADLINES = {
    "Courier": "Zeppelin Aurora lands at Lisbon airport after record Atlantic flight",
    "Herald": "Record Atlantic flight ends as zeppelin Aurora lands in Lisbon",
    "Tribune": "Lisbon welcomes zeppelin Aurora after its record Atlantic flight",
}


@pytest.fixture
def client(client):
    now = datetime.now(UTC)
    stories = [
        {
            "id": feed,
            "feed": feed,
            "title": title,
            "published": (now - timedelta(hours=5 - index)).isoformat(),
        }
        for index, (feed, title) in enumerate(HEADLINES.items())
    ]
    client.post("/api/stories", json={"stories": stories}).raise_for_status()
    return client


def test_front_page_shows_an_event_once_and_leads_to_its_timeline(client):
    page = get_page(client, "/events")
    assert select_texts(page, "h1, .sources") == ["Today", "3 sources"]
    (headline,) = page.css(".front h3 a")
    timeline = get_page(client, headline.attributes["href"])
    assert select_texts(timeline, ".timeline b") == list(HEADLINES)
    assert select_texts(timeline, ".timeline h3") == list(HEADLINES.values())
    assert select_texts(get_page(client, "/", q="zeppelin", fold="event"), "h1") == ["1 event"]


def test_front_page_falls_back_to_the_latest_day_with_a_match(client):
    page = get_page(client, "/events", category="sports")
    assert "Nothing is from today" in page.text()
    assert page.css(".stories h3")


def test_briefing_is_downloaded_and_resumes_after_the_one_that_was_shown(client):
    path = "/briefing?q=zeppelin&since_last=daily&title=Airships"
    page = get_page(client, path)
    assert select_texts(page, "h1, main h2, .sources")[:3] == ["Airships", "Top stories", "3 sources"]
    assert "3 sources" in client.get(find_link(page, "Markdown")).text
    fields = {field.attributes["name"]: field.attributes["value"] for field in page.css("[data-async] input")}
    client.post("/api/stories", json={"stories": [{"id": 1, "title": "Museum buys an old zeppelin engine"}]})
    for _ in range(2):
        assert client.post("/briefing", data=fields).status_code == 303
    assert select_texts(get_page(client, path), ".stories h3") == ["Museum buys an old zeppelin engine"]
    assert select_texts(submit_form(client, path, "Mark as sent"), ".empty h2") == [
        "No stories in this period"
    ]
