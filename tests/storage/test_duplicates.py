import random

import pytest
from archive_helpers import create_archive, search_ids, store_story

from newscat.storage.keys import compute_headline_key, compute_link_key
from newscat.storage.records import NewStory
from newscat.storage.writing import delete_stories

HEADLINE = "Court fines Acme $5 million"
LEAD = "A court ordered the company to pay for misleading its customers."


@pytest.fixture
def archive(tmp_path):
    with create_archive(tmp_path / "news.db") as archive:
        yield archive


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (HEADLINE, "COURT FINES ‘ACME’ $5 MILLION!", True),
        (HEADLINE, f"BREAKING: {HEADLINE}", True),
        (HEADLINE, f"UPDATE 2-{HEADLINE}", True),
        (HEADLINE, f"{HEADLINE} - Beta Post", True),
        (HEADLINE, f"{HEADLINE} | Reuters", True),
        (HEADLINE, f"{HEADLINE} - The Daily Herald", True),
        ("Prices rise by 5% a year", "Prices rise by 5 percent a year", True),
        (HEADLINE, f"The {HEADLINE}", True),
        ("Zoë won't run again", "Zoe won’t run again", True),
        ("U.S. raises tariffs on steel", "US raises tariffs on steel", True),
        (f"Live - {HEADLINE}", f"Live – {HEADLINE} – Reuters", True),
        (HEADLINE, f"{HEADLINE} 🤔", True),
        ("Firm cuts 1,000 jobs", "Firm cuts 1000 jobs", True),
        ("北京大学发布新的模型", "北京大学：发布新的模型", True),
        (HEADLINE, "Court fines Acme $6 million", False),
        (HEADLINE, "Court fines Acme €5 million", False),
        (HEADLINE, "Court fines Apex $5 million", False),
        ("Court will fine Acme", "Court will not fine Acme", False),
        ("Rates rise to 1.5 percent", "Rates rise to 15 percent", False),
        ("Growth comes in at -2 percent", "Growth comes in at 2 percent", False),
        ("Rovers beat United again", "United beat Rovers again", False),
        ("Latest transfer news - Rovers", "Latest transfer news - United", False),
        ("What is new in C++", "What is new in C#", False),
        ("भारत में नया चुनाव", "भरत में नया चुनाव", False),
    ],
)
def test_headlines(one, other, same):
    keys = [compute_headline_key(title, "Beta Post") for title in (one, other)]
    assert None not in keys and (keys[0] == keys[1]) == same


@pytest.mark.parametrize(
    ("url", "same"),
    [
        ("http://www.Example.org/a/?id=1&utm_source=x&fbclid=y", True),
        ("https://example.org/a?at_medium=RSS&id=1#ftag=RSS", True),
        ("https://example.org/a?id=1&ref=homepage", True),
        ("https://example.org/a?id=1&ref=4711", False),
        ("https://example.org/a?id=1&topic=atomic", False),
        ("https://example.org/a?id=1&source=rss-news", True),
        ("https://example.org/a?id=1&slug=feed-prices-rise", False),
        ("https://example.org/a?id=1&tag=rss", False),
        ("https://example.org/a?id=1&title=Atom", False),
        ("https://example.org/a?id=2", False),
        ("https://example.org/A?id=1", False),
        ("https://example.org/a?id=1#second-entry", False),
        ("https://example.net/a?id=1", False),
    ],
)
def test_links(url, same):
    assert (compute_link_key(url) == compute_link_key("https://example.org/a?id=1")) == same


def test_front_pages_and_short_headlines_name_no_story():
    assert (
        compute_link_key("https://example.org/?utm_source=x")
        is compute_link_key("")
        is compute_headline_key("Daily briefing")
        is None
    )


def test_copies_show_once_with_their_sources_and_nothing_is_deleted(archive):
    first, by_link, by_headline = archive.store(
        [
            NewStory(HEADLINE, LEAD, url="https://a.example/1", feed_id=1),
            NewStory("Acme must pay", url="https://a.example/1?utm_medium=rss", feed_id=2),
            NewStory(
                f"{HEADLINE} - Gamma News", f"LONDON (Wire) - {LEAD}", url="https://c.example/9", feed_id=3
            ),
        ]
    )
    (story,) = archive.search("acme").stories
    assert story.id == first
    assert [(other.id, other.feed) for other in story.other_sources] == [
        (by_link, "Beta Post"),
        (by_headline, "Gamma News"),
    ]
    assert search_ids(archive, feed=3) == [by_headline]
    assert search_ids(archive, "must") == [by_link]
    assert archive.summary().total == archive.search().total


@pytest.mark.parametrize(
    ("first", "second", "group_count"),
    [
        (LEAD, f"{LEAD} It plans to appeal.", 1),
        (LEAD, f"{LEAD[:40]}…", 1),
        ("法院命令该公司为误导客户付出代价。", "法院命令该公司为误导客户付出代价，公司将上诉。", 1),
        ("", "", 2),
        (LEAD, "", 2),
        (HEADLINE, HEADLINE, 2),
        (LEAD, "Regulators said that the chemical leak was avoidable.", 2),
        (f"CHICAGO (AP) - {LEAD}", f"SYDNEY (AP) - {LEAD}", 2),
        ("Click here to read the full story.", "Click here to read the full story.", 2),
        (LEAD.replace("court", "court in Leeds"), LEAD.replace("court", "court in Perth"), 2),
    ],
)
@pytest.mark.parametrize("second_feed", [1, 2])
def test_a_shared_headline_needs_a_shared_text(archive, first, second, group_count, second_feed):
    store_story(archive, HEADLINE, feed_id=1, summary=first, url="https://a.example/1")
    store_story(archive, HEADLINE, feed_id=second_feed, summary=second, url="https://a.example/2")
    assert archive.search().total == group_count


def test_editions_with_one_link_and_headline_stay_apart(archive):
    for summary in (LEAD, "A comet will pass close to the Earth."):
        store_story(
            archive,
            "Your morning news briefing",
            feed_id=1,
            summary=summary,
            url="https://a.example/briefing",
        )
    assert archive.search().total == 2


@pytest.mark.parametrize(
    ("edited_id", "title", "summary", "expected"),
    [
        (2, "Court fines Acme $5 million over adverts", "It will appeal.", [1, 1, 1]),
        (2, "Comet nears Earth", "It can be seen at dusk.", [1, 2, 1]),
        (1, "Comet nears Earth", "It can be seen at dusk.", [1, 2, 2]),
    ],
)
def test_a_story_that_an_edit_replaces_leaves_its_group(archive, edited_id, title, summary, expected):
    ids = [store_story(archive, HEADLINE, feed_id=feed_id, summary=LEAD) for feed_id in (1, 2, 3)]
    store_story(archive, title, feed_id=edited_id, summary=summary, id=edited_id)
    assert [story.group_id for story in archive.stories(ids)] == expected
    assert archive.search().total == len(archive.search().stories) == len(set(expected))


def test_a_group_keeps_its_first_id(archive):
    first = store_story(archive, HEADLINE, "business", feed_id=1, summary=LEAD)
    second = store_story(archive, HEADLINE, "misc/crime", feed_id=2, summary=LEAD)
    assert [(story.id, story.group_id) for story in archive.recent(category="misc")] == [(second, first)]
    with archive.database.write_transaction() as connection:
        delete_stories(connection, [first])
    store_story(archive, HEADLINE, feed_id=3, summary=LEAD)
    assert [(story.id, story.group_id) for story in archive.recent()] == [(second, first)]


def test_a_headline_counts_for_three_days_from_the_first_story(archive):
    for feed, day in ((1, 1), (2, 3), (3, 5)):
        store_story(archive, HEADLINE, feed_id=feed, summary=LEAD, published=f"2026-01-0{day}")
    assert search_ids(archive) == [3, 1]


def test_a_daily_column_is_a_new_story_each_day(archive):
    for day in (1, 2, 3):
        for feed in (1, 2):
            store_story(
                archive,
                "Your morning news briefing",
                feed_id=feed,
                summary=f"Here is the news of day {day} in brief.",
                published=f"2026-01-0{day}",
            )
    assert [(story.id, len(story.other_sources)) for story in archive.search().stories] == [
        (5, 1),
        (3, 1),
        (1, 1),
    ]


def test_episodes_that_share_a_link_stay_apart(archive):
    episodes = [
        NewStory(f"Episode {number} of our show", url="https://a.example/show", feed_id=feed)
        for feed in (1, 2)
        for number in range(4)
    ]
    archive.store(episodes)
    assert [(story.id, story.other_sources[0].id) for story in archive.search().stories] == [
        (4, 8),
        (3, 7),
        (2, 6),
        (1, 5),
    ]


def test_one_batch_groups_as_single_writes_do(archive, tmp_path):
    choose = random.Random(0).choice
    stories = [
        NewStory(
            f"Headline number {choose(range(6))}",
            choose(["", LEAD, LEAD, "The jury is still out."]),
            url=f"https://a.example/{choose(range(60))}",
            feed_id=choose([None, 1, 2, 3]),
            published=f"2026-01-{choose(range(10, 30))}",
        )
        for _ in range(120)
    ]
    groups = [story.group_id for story in archive.stories(archive.store(stories))]
    with create_archive(tmp_path / "single.db") as single, single.database.write_transaction():
        assert [single.story(*single.store([story])).group_id for story in stories] == groups
    assert 20 < len(set(groups)) < 110


def test_a_link_that_is_used_again_much_later_is_a_new_story(archive):
    store_story(
        archive, "Live: the spring vote", url="https://a.example/live", feed_id=1, published="2025-03-01"
    )
    store_story(
        archive, "Live: floods close roads", url="https://a.example/live", feed_id=2, published="2025-03-06"
    )
    assert archive.search().total == 2
