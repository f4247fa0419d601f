import shlex
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from selectolax.lexbor import LexborHTMLParser
from web_client import HTML, MARKUP, get_page, parse_page, select_texts, submit_form

from newscat.archive import Archive
from newscat.model.model import Model
from newscat.storage.records import NewStory
from newscat.taxonomy.tree import Tree
from newscat.web import limits
from newscat.web.charts import round_axis_maximum
from newscat.web.highlights import split_segments

PAGES = [
    "/",
    "/summary",
    "/feeds",
    "/events",
    "/briefing",
    "/searches",
    "/rules",
    "/alerts",
    "/review",
    "/try",
    "/docs",
]


def test_facet_counts_match_linked_searches(client):
    nodes = get_page(client, "/", q="jaguar").css(".tree .node > a:first-child")[1:]
    assert len(nodes) >= 4
    for node in nodes:
        linked_page = get_page(client, node.attributes["href"])
        assert len(linked_page.css(".stories > li")) == int(node.css_first(".number").text())
        assert set(select_texts(linked_page, ".stories h2 mark")) == {"Jaguar"}


def test_paging_shows_each_story_once_and_lists_other_sources(client, database):
    title, summary = (
        "Ferry service resumes after the storm",
        "Boats left the harbour at dawn for the islands.",
    )
    with Archive(database) as archive:
        archive.store([NewStory(title, summary, feed_id=feed_id) for feed_id in (1, 2)])
    first = get_page(client, "/", limit=40)
    second = get_page(client, first.css_first("[rel=next]").attributes["href"])
    links = [link.attributes["href"] for page in (first, second) for link in page.css(".stories a.end")]
    assert len(set(links)) == len(links) == client.get("/api/search").json()["total"]
    assert "also in" in first.text() + second.text()


def test_mistyped_category_keeps_the_search_box(client):
    page = get_page(client, "/", 422, q="final", category="sprots")
    assert "Did you mean 'sports'?" in page.css_first("[role=alert]").text()
    assert page.css_first("[name=q]").attributes["value"] == "final"


def test_feeds_are_ranked_by_a_category(client):
    assert len(get_page(client, "/feeds").css("tbody .mix")) == 7
    assert select_texts(get_page(client, "/feeds", category="sports"), "tbody b")[0] == "Example Sport"
    assert select_texts(get_page(client, "/feeds", name="LEDGER"), "tbody a b") == ["The Example Ledger"]


def test_failing_feed_comes_first_with_its_reason(client, database, tmp_path):
    feed = tmp_path / "zebra.xml"
    feed.write_text(
        "<rss version='2.0'><channel><title>Zebra</title><item><title>A story</title></item></channel></rss>"
    )
    with Archive(database) as archive:
        archive.ingest([feed])
        feed.write_text("Not a feed any more.")
        archive.ingest([feed])
        failure = archive.feed("Zebra").failure
    assert failure in select_texts(get_page(client, "/feeds"), "tbody tr")[0]


def test_forms_work_without_scripts(client):
    assert client.post("/stories/3/correction", data={"category": "golf"}).headers["location"] == "/stories/3"
    assert select_texts(get_page(client, "/stories/3"), ".verdict .chip") == ["sports › golf"]
    client.post("/stories/3/undo")
    assert client.get("/api/stories/3").json()["basis"] != "person"
    added = client.post("/feeds", data={"url": "https://feeds.example/a.xml"}).headers["location"]
    assert select_texts(get_page(client, added), "#status b") == ["new"]
    client.post("/feeds/8/label", data={"category": "sports/golf"})
    assert select_texts(get_page(client, added), "#label [selected]") == ["sports › golf"]
    client.post("/feeds/8/remove")
    assert len(client.get("/api/feeds").json()) == 7


def test_untrusted_text_is_escaped(client, database):
    client.post("/api/stories", json={"stories": [{"id": 1, "title": "first", "feed": MARKUP}]})
    story = NewStory(
        f"{MARKUP} \x01 wins the cup", MARKUP, url="javascript:alert(1)", author=MARKUP, feed_id=6
    )
    with Archive(database) as archive:
        story_id, _ = archive.store([story, NewStory(story.title, url=" JAVASCRIPT:alert(1)", feed_id=1)])
    pages = [get_page(client, path) for path in ("/", "/feeds", "/summary?feed=6", f"/stories/{story_id}")]
    event_id = client.get(f"/api/stories/{story_id}").json()["event_id"]
    pages += [get_page(client, path) for path in ("/events", "/briefing", f"/events/{event_id}")]
    pages += [
        get_page(client, "/", q=MARKUP),
        get_page(client, "/", 422, category=MARKUP),
        get_page(client, "/summary", 422, feed=f"x{MARKUP}"),
    ]
    pages.append(LexborHTMLParser(client.post("/try", data={"text": f"</textarea>{MARKUP}"}).text))
    feed = client.get("/feed.atom", params={"q": "wins cup", "feed": 6})
    entry = ElementTree.fromstring(feed.content).find("{*}entry")
    assert entry.findtext("{*}title").startswith(MARKUP)
    assert entry.find("{*}link").get("href").startswith("http://127.0.0.1:8000/stories/")
    pages.append(LexborHTMLParser(entry.findtext("{*}summary")))
    for page in pages:
        assert MARKUP in page.body.text()
        assert not page.css("[onerror], body script")
        assert all(link.attributes["href"].startswith(("/", "#", "http")) for link in page.css("a"))


def test_missing_database_shows_empty_state_and_is_not_created(open_client, tmp_path):
    client = open_client(tmp_path / "none.db")
    for path in PAGES[:5]:
        command = shlex.split(get_page(client, path).css(".empty code")[-1].text())
        assert command[:2] + command[3:] == ["newscat", "ingest", "--db", str(tmp_path / "none.db")]
    assert get_page(client, "/review").css(".empty")
    assert ElementTree.fromstring(client.get("/feed.atom").content).find("{*}entry") is None
    assert not (tmp_path / "none.db").exists()


def test_flat_rule_tree_with_special_characters(open_client, tmp_path):
    names = {"Sci/Tech": "telescope", "R&D <b>": "laboratory", "007": "spy"}
    Model.from_rules(Tree.from_dict({name: {"keywords": [word]} for name, word in names.items()})).save(
        tmp_path / "m"
    )
    with Archive(tmp_path / "flat.db") as archive:
        archive.start_with(tmp_path / "m")
        archive.store([NewStory(f"A story about a {word}") for word in [*names.values(), "pond"]])
    client = open_client(tmp_path / "flat.db")
    for path in [*PAGES[:5], "/review", "/stories/4"]:
        get_page(client, path)
    assert select_texts(get_page(client, "/stories/2"), "h1 mark") == ["laboratory"]
    chips = get_page(client, "/").css(".stories .chip")
    assert {chip.text() for chip in chips} == {*names, "unplaced"}
    assert len({chip.attributes["class"] for chip in chips}) == 4
    for chip in chips:
        assert select_texts(get_page(client, chip.attributes["href"]), ".stories .chip") == [chip.text()]


@pytest.mark.parametrize(
    ("path", "name"),
    [("/", "q"), ("/", "feed"), ("/summary", "since"), ("/feeds", "category"), ("/feed.atom", "q")],
)
def test_arbitrary_parameter_causes_no_server_error(client, path, name):
    @settings(max_examples=15)
    @given(st.text() | st.text(" \"'*-+&:()\0\\%aé中"))
    def check_status(value):
        assert client.get(path, params={name: value}).status_code in (
            (200,) if name == "q" else (200, 404, 422)
        )

    check_status()


@given(st.text(min_size=1), st.data())
def test_segments_preserve_text_and_highlight_only_spans(text, data):
    offsets = st.integers(0, len(text))
    spans = data.draw(st.lists(st.tuples(offsets, offsets).map(sorted)))
    segments = split_segments(text, [(span, 1.0) for span in spans])
    assert "".join(segment for segment, _ in segments) == text
    marks = [bool(css_class) for segment, css_class in segments for _ in segment]
    assert marks == [any(start <= index < end for start, end in spans) for index in range(len(text))]


@given(st.integers(1, 10**9))
def test_axis_maximum_is_tight_and_even(count):
    assert count <= round_axis_maximum(count) <= count * 1.5 + 1
    assert round_axis_maximum(count) % 2 == 0


def test_search_that_finds_nothing_keeps_its_count_feed_and_other_categories(client):
    page = get_page(client, "/", q="jaguar", category="sports")
    assert select_texts(page, "h1.count") == ["0 stories"]
    assert page.css_first("[href*='feed.atom'], [value*='feed.atom']") is not None
    assert len(page.css(".tree .node")) >= 3


def test_undated_story_claims_no_publication_time(client):
    stories = [
        {"id": 1, "title": "Zeppelin lands"},
        {"id": 2, "title": "Blimp lands", "published": "2026-01-02"},
    ]
    client.post("/api/stories", json={"stories": stories})
    for query, is_undated in (("zeppelin", True), ("blimp", False)):
        (story,) = client.get("/api/search", params={"q": query}).json()["stories"]
        for path in (f"/?q={query}", f"/stories/{story['id']}"):
            (metadata,) = select_texts(get_page(client, path), ".meta")
            assert ("undated, first seen" in metadata, "2 Jan 2026" in metadata) == (
                is_undated,
                not is_undated,
            )
            assert "just now" not in metadata
        feed = ElementTree.fromstring(client.get("/feed.atom", params={"q": query}).content)
        assert (feed.find("{*}entry/{*}published") is None) == is_undated


@pytest.mark.parametrize("text", ["Short body.", "A long body about the Wimbledon tennis final. " * 3])
def test_story_page_shows_both_summary_and_text(client, text):
    summary = "Zeppelin pilots watch the champion serve"
    client.post(
        "/api/stories", json={"stories": [{"id": 1, "title": "Airship", "summary": summary, "text": text}]}
    )
    (story,) = client.get("/api/search?q=airship").json()["stories"]
    assert select_texts(get_page(client, f"/stories/{story['id']}"), ".prose") == [summary, text.strip()]


@pytest.mark.parametrize("path", [*PAGES, "/stories/1", "/feeds/1"])
def test_pages_ignore_unknown_parameters(client, path):
    assert "letter2" not in get_page(client, path, utm_source="letter2").html


def test_correcting_a_mistyped_date_keeps_every_other_filter(client):
    path = "/?q=jaguar&category=science&category=business&exclude=golf&feed=1&feed=2&tag=cats&order=oldest"
    expected_chips = select_texts(get_page(client, path), ".chip[title]")
    page = submit_form(client, path, "Apply", 422, until="31/02")
    assert (page.css_first("[name=until]").attributes["value"], len(expected_chips)) == ("31/02", 6)
    page = submit_form(client, f"{path}&until=31/02", "Apply", 200, 422, until="2030-01-01")
    assert select_texts(page, ".chip[title]") == [*expected_chips, "until 2030-01-01 ×"]
    assert select_texts(page, "[name=order] [selected]") == ["Oldest"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("feed", "Example Sport"), ("exclude_feed", "Example Sport"), ("folder", "Games")),
        *(("exclude_folder", "Games"), ("tag", "cats"), ("exclude_tag", "cats"), ("language", "de")),
        *(("category", "sports"), ("exclude", "sports"), ("muted", "only"), ("since", "2026-03-05")),
    ],
)
def test_each_filter_is_added_by_the_form_and_removed_by_its_chip(client, name, value):
    sport_id = next(
        feed["id"] for feed in client.get("/api/feeds").json() if feed["title"] == "Example Sport"
    )
    client.patch(f"/api/feeds/{sport_id}", json={"folders": ["Games"]})
    total, expected_count = (
        client.get("/api/search", params=parameters).json()["total"] for parameters in ({}, {name: value})
    )
    page = submit_form(client, "/", "Apply", **{name: value})
    assert int(page.css_first("h1").text().split()[0]) == expected_count != total
    assert [chip.attributes["href"] for chip in page.css(".chip[title]")] == ["/"]


def test_hiding_a_category_clears_its_selected_subcategory(client):
    page = get_page(client, "/", category=["tennis", "science"])
    assert (
        page.css_first("[aria-label='Hide sports']").attributes["href"] == "/?category=science&exclude=sports"
    )


@pytest.mark.parametrize("query", ["", "harbour OR ferry"])
def test_paging_during_an_ingest_shows_each_story_once(client, database, query):
    def store_stories(word, count):
        archive.store([NewStory(f"{word} notice {len(links)} {count} {index}") for index in range(count)])

    links = []
    with Archive(database) as archive:
        store_stories("Harbour", 30)
        store_stories("Ferry", 10)
        expected_count, page = archive.search(query).total, get_page(client, "/", q=query, limit=15)
        while True:
            links += [link.attributes["href"] for link in page.css(".stories a.end")]
            if not (next_link := page.css_first("a[rel=next]")):
                break
            store_stories("Ferry", 40)  # The rarer word becomes the commoner, which reverses the ranking.
            page = get_page(client, next_link.attributes["href"])
    assert len(set(links)) == len(links) == expected_count


def test_try_keeps_a_text_that_is_too_long_and_counts_a_line_break_once(client):
    limit = limits.EXPLAINED_CHARACTERS
    assert parse_page(client.post("/try", data={"text": "a\r\n" * (limit // 2)})).css(".verdict")
    text = "中" * (limit + 50_000)
    page = parse_page(client.post("/try", data={"text": text}, headers=HTML), 422)
    assert page.css_first("textarea").text() == text
    assert "150,000 characters" in page.css_first("[role=alert]").text()


def test_stories_state_their_language_and_direction(client):
    title = "Apple تعلن عن نتائج مالية قوية في الربع الأخير من العام مع ارتفاع المبيعات"
    story_id = client.post("/api/stories", json={"stories": [{"id": 1, "title": title}]}).json()["stories"][
        0
    ]["id"]
    for path, selector in (("/?order=added", ".stories h2"), (f"/stories/{story_id}", "h1")):
        assert get_page(client, path).css_first(selector).attributes == {"lang": "ar", "dir": "rtl"}
    assert get_page(client, "/", q="jaguar").css_first(".stories h2").attributes == {
        "lang": "en",
        "dir": "ltr",
    }
    entry = ElementTree.fromstring(client.get("/feed.atom").content).find("{*}entry")
    assert entry.get("{http://www.w3.org/XML/1998/namespace}lang") == "ar"
    assert entry.findtext("{*}summary").startswith('<p lang="ar" dir="rtl">')


def test_reference_has_plain_names_nullable_fields_and_list_inputs(client):
    assert all(name.isalnum() for name in client.get("/openapi.json").json()["components"]["schemas"])
    page = get_page(client, "/docs")
    facts = dict(zip(select_texts(page, "#Story dt"), select_texts(page, "#Story dd"), strict=True))
    assert (facts["feed_id"], facts["other_sources"]) == ("integer or null", "list of Source")
    assert page.css("#search textarea[name=category]")
