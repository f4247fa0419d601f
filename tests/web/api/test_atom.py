import html
from contextlib import closing
from xml.etree import ElementTree

import feedparser
import httpx
import pytest
import reader

from benchmarks.serving import run_server
from newscat.archive import Archive
from newscat.storage import timestamps
from newscat.storage.records import NewStory
from newscat.storage.writing import delete_stories
from newscat.web.api.atom import encode_iri

FEED_TOKEN = "a-token-for-feed-readers"
HEADLINE = "Teenager wins the Wimbledon tennis title & a place in history"
SUMMARY = "1 < 2, said the teenager after beating the top seed."


def get_entry_ids(client, **filters):
    feed = ElementTree.fromstring(client.get("/feed.atom", params=filters).content)
    return {entry.findtext("{*}title"): entry.findtext("{*}id") for entry in feed.findall("{*}entry")}


def test_reader_subscribes_with_the_feed_token_and_gets_each_story_once(database):
    options = ("--token", "a-token-for-everything", "--feed-token", FEED_TOKEN)
    with (
        run_server(database, *options) as address,
        Archive(database) as archive,
        closing(reader.make_reader(":memory:")) as subscriber,
    ):
        url = f"{address}/feed.atom?category=sports&token={FEED_TOKEN}"
        subscriber.add_feed(url)
        assert subscriber.update_feed(url).new == archive.search(category="sports").total > 5
        assert subscriber.update_feed(url) is None  # The server answered 304.

        (first,) = archive.store([NewStory(HEADLINE, SUMMARY, url="https://a.example/1", feed_id=1)])
        assert subscriber.update_feed(url).new == 1
        archive.store([NewStory(HEADLINE, SUMMARY, url="https://b.example/1", feed_id=2)])
        archive.correct(first, "sports/golf")
        assert subscriber.update_feed(url).new == 0
        (entry,) = [entry for entry in subscriber.get_entries() if entry.title == HEADLINE]
        assert entry.link == "https://a.example/1"
        assert entry.summary.startswith(
            f'<p dir="ltr" lang="en">{html.escape(SUMMARY)}</p><p>Also in <a href="https://b.example/1">'
        )

        head = httpx.head(url)
        assert (head.status_code, head.content) == (200, b"")
        assert httpx.get(url, headers={"If-None-Match": f"W/{head.headers['etag']}"}).status_code == 304


def test_feed_is_well_formed_atom_with_categories_and_tags(client):
    parsed = feedparser.parse(client.get("/feed.atom?q=jaguar&category=science").content)
    assert (parsed.version, parsed.bozo, parsed.feed.title) == ("atom10", False, "newscat: jaguar · science")
    (entry,) = parsed.entries
    story = client.get("/api/search?q=jaguar&category=science").json()["stories"][0]
    assert {"science", story["predicted"], "cats"} <= {tag.term for tag in entry.tags}


def test_group_keeps_its_first_id_where_only_a_later_copy_matches(client, database):
    with Archive(database) as archive:
        archive.store([NewStory(HEADLINE, SUMMARY, feed_id=1)])
        first = get_entry_ids(client)[HEADLINE]
        archive.store([NewStory(HEADLINE, SUMMARY, feed_id=2)])
    assert get_entry_ids(client, feed=2)[HEADLINE] == get_entry_ids(client)[HEADLINE] == first


def test_high_volume_feed_covers_48_hours(client, database, monkeypatch):
    with Archive(database) as archive:
        archive.store([NewStory(f"Harbour report number {number}") for number in range(300)])
    now = timestamps.get_current_time()
    monkeypatch.setattr(timestamps, "get_current_time", lambda: now + 47 * timestamps.HOUR)
    assert len(get_entry_ids(client, q="harbour report")) == 300
    monkeypatch.setattr(timestamps, "get_current_time", lambda: now + 49 * timestamps.HOUR)
    assert len(get_entry_ids(client, q="harbour report")) == 50


def test_untitled_feed_url_is_not_exposed(client, database):
    with Archive(database) as archive:
        feed = archive.subscribe("https://feeds.example/private-key.xml")
        archive.store([NewStory(HEADLINE, SUMMARY, url="https://a.example/1", feed_id=feed.id)])
    response = client.get("/feed.atom", params={"feed": feed.id}).text
    assert "a.example" in response
    assert "private-key" not in response


def test_etag_changes_with_the_document_and_not_with_other_stories(client, database):
    def rename_feed(feed_id):
        with archive.database.write_transaction() as connection:
            connection.execute("UPDATE feeds SET title = title || '!' WHERE id = ?", [feed_id])

    def delete_copy():
        with archive.database.write_transaction() as connection:
            delete_stories(connection, [story + 2])

    with Archive(database) as archive:
        (story,) = archive.store([NewStory(HEADLINE, SUMMARY, feed_id=1)])
        steps = [
            (lambda: archive.store([NewStory("Nothing to do with it", feed_id=3)]), 304),
            (lambda: rename_feed(2), 304),
            (lambda: archive.store([NewStory(HEADLINE, SUMMARY, url="https://b.example/1", feed_id=2)]), 200),
            (lambda: rename_feed(2), 200),
            (
                lambda: archive.store(
                    [NewStory(HEADLINE, SUMMARY, url="https://b.example/2", feed_id=2, id=story + 2)]
                ),
                200,
            ),
            (delete_copy, 200),
            (lambda: archive.correct(story, "space"), 200),
            (lambda: archive.store([NewStory(HEADLINE, "Edited", feed_id=1, id=story)]), 200),
            (lambda: rename_feed(1), 200),
        ]
        parameters = {"q": f'"{HEADLINE}"'}
        for step, status in steps:
            before = client.get("/feed.atom", params=parameters)
            step()
            after = client.get(
                "/feed.atom", params=parameters, headers={"If-None-Match": before.headers["etag"]}
            )
            assert after.status_code == status
            assert (client.get("/feed.atom", params=parameters).text == before.text) == (status == 304)


def test_entries_carry_their_iptc_media_topic(client):
    (entry,) = feedparser.parse(client.get("/feed.atom?q=qualifier&category=tennis").content).entries
    assert ("http://cv.iptc.org/newscodes/mediatopic/", "20001085") in [
        (tag.scheme, tag.term) for tag in entry.tags
    ]


def parse_feed(client, url):
    return ElementTree.fromstring(client.get(url).content)


def test_entries_carry_the_full_text(client, database):
    paragraphs = [f"Paragraph {index} says that 1 < 2. " * 20 + "End." for index in range(5)]
    with Archive(database) as archive:
        archive.store([NewStory("Zeppelin lands", SUMMARY, "\n\n".join(paragraphs))])
    content = parse_feed(client, "/feed.atom?q=zeppelin").findtext("{*}entry/{*}content")
    assert [paragraph.text for paragraph in ElementTree.fromstring(content)] == paragraphs


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        (
            "https://a.example/a b|[1]%zz%2F?q=<é>#x#y",
            "https://a.example/a%20b%7C%5B1%5D%25zz%2F?q=%3C%C3%A9%3E#x%23y",
        ),
        ("http://bücher.example/", "http://xn--bcher-kva.example/"),
        *((url, "") for url in ("http://a b/", "https://a.example:x/", "https://", "javascript:alert(1)")),
    ],
)
def test_links_become_valid_iris(url, expected):
    assert encode_iri(url) == expected


def test_updated_moves_with_each_change(client, database, monkeypatch):
    def get_times():
        feed = parse_feed(client, "/feed.atom?q=teenager&category=tennis")
        return feed.findtext("{*}updated"), feed.findtext("{*}entry/{*}updated")

    now = timestamps.get_current_time()
    with Archive(database) as archive:
        (story_id,) = archive.store([NewStory(HEADLINE, SUMMARY, feed_id=1)])
        first_times = get_times()
        monkeypatch.setattr(timestamps, "get_current_time", lambda: now + 60)
        assert get_times() == first_times
        archive.store([NewStory(HEADLINE, SUMMARY, url="https://b.example/1", feed_id=2)])
        assert get_times() == (timestamps.format_iso(now + 60),) * 2
        archive.correct(story_id, "golf")
        assert get_times()[0] > timestamps.format_iso(now + 60)


def test_next_links_reach_every_match_while_stories_arrive(client, database, monkeypatch):
    monkeypatch.setattr("newscat.web.api.atom._OLDER_PAGE_STORIES", 20)
    now, titles = timestamps.get_current_time(), [f"Zeppelin report number {index}" for index in range(110)]
    with Archive(database) as archive:
        archive.store([NewStory(title) for title in titles])
        monkeypatch.setattr(timestamps, "get_current_time", lambda: now + 49 * timestamps.HOUR)
        pages = [parse_feed(client, "/feed.atom?q=zeppelin")]
        while (link := pages[-1].find("{*}link[@rel='next']")) is not None:
            archive.store([NewStory(f"Zeppelin arrives late {len(pages)}")])
            pages.append(parse_feed(client, link.get("href")))
    assert [len(page.findall("{*}entry")) for page in pages] == [50, 20, 20, 20]
    assert [title.text for page in pages for title in page.findall("{*}entry/{*}title")] == titles[::-1]
    assert (
        len({(page.findtext("{*}id"), page.find("{*}link[@rel='first']").get("href")) for page in pages}) == 1
    )
