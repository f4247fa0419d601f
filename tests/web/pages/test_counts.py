"""Every count on a page equals the total of the list that it links to."""

import random
import re

import pytest
from feed_server import keyword_model
from hypothesis import given, settings
from hypothesis import strategies as st
from web_client import get_page

from newscat.archive import Archive

TITLES = [
    *(
        "Tennis final goes to a tiebreak",
        "Shares fall as the bank warns",
        "Tennis sponsor shares rise sharply",
    ),
    *("Village pond freezes over again", "Harbour shares slip on tennis news", "Harbour ferry stops running"),
]
DATES = [None, "1970-02-01", "2025-12-31T23:00Z", "2026-01-01", "2026-01-20", "2026-03-05", "2040-01-01"]
FILTERS = st.fixed_dictionaries(
    {},
    optional={
        "q": st.sampled_from(["harbour", "tennis OR pond", "-shares"]),
        "feed": st.lists(st.sampled_from(["Feed 0", "Feed 1", "Feed 2"]), min_size=1, max_size=2),
        "category": st.sampled_from(["sports", "sports/tennis", "unplaced"]),
        "exclude": st.just("business"),
        "since": st.sampled_from(["2026-01-01", "2026-01-15"]),
        "muted": st.just("include"),
    },
)


@pytest.fixture
def client(open_client, tmp_path):
    """Duplicates within and across feeds, second categories, corrections, muted stories and stray dates."""
    generator = random.Random(0)
    (tmp_path / "keywords.newscat").write_bytes(keyword_model())
    with Archive(tmp_path / "counts.db") as archive:
        archive.start_with(tmp_path / "keywords.newscat")
        archive.push(
            [
                {
                    "id": index,
                    "title": f"{generator.choice(TITLES)} {generator.randrange(3)}",
                    "feed": f"Feed {generator.randrange(4)}",
                    "published": generator.choice(DATES),
                }
                for index in range(90)
            ]
        )
        archive.correct(3, "business")
        archive.add_rule("quiet", "ferry", action="mute", feed="Feed 1")
    return open_client(tmp_path / "counts.db")


def parse_count(node):
    return int(re.search(r"[\d,]+", node.text())[0].replace(",", ""))


def get_linked_total(client, link):
    path = link.attributes["href"].replace("/?", "/api/search?").replace("/events?", "/api/events?")
    return client.get("/api/search" if path == "/" else path).json()["total"]


def test_summary_counts_equal_their_lists_and_the_chart_has_every_story(client):
    @settings(max_examples=20)
    @given(FILTERS)
    def check_summary(filters):
        page = get_page(client, "/summary", **filters)
        total = parse_count(total_link := page.css_first("main .link"))
        assert total == get_linked_total(client, total_link)
        assert total == sum(int(bar.attributes["data-count"]) for bar in page.css(".chart g"))
        for row in page.css(".bars li"):
            assert parse_count(row.css_first("b")) == get_linked_total(client, row.css_first("a"))

    check_summary()


def test_feed_counts_equal_their_lists(client):
    for parameters, link_count in (({}, 4), ({"category": "sports"}, 8), ({"category": "business"}, 8)):
        links = get_page(client, "/feeds", **parameters).css("tbody a[href^='/?']")
        assert len(links) == link_count
        assert [parse_count(link) for link in links] == [get_linked_total(client, link) for link in links]


def test_event_counts_equal_their_lists(client):
    links = get_page(client, "/events", since="2026-01-01").css(".front .link")
    assert len(links) >= 2
    assert [parse_count(link) for link in links] == [get_linked_total(client, link) for link in links]


def test_ranking_allows_for_small_samples_and_omits_removed_feeds(client):
    titles = {"One": ["Tennis ace"], "Many": [*(f"Tennis {index}" for index in range(40)), "Shares"]}
    stories = [{"id": title, "title": title, "feed": feed} for feed in titles for title in titles[feed]]
    client.post("/api/stories", json={"stories": stories})
    client.delete("/api/feeds/1")
    ranking = client.get("/api/ranking?category=sports").json()
    assert (ranking[0]["feed"], 1 in [row["feed_id"] for row in ranking]) == ("Many", False)
    page = get_page(client, "/feeds", category="sports")
    assert [name.text() for name in page.css("tbody a b")] == [row["feed"] for row in ranking]
