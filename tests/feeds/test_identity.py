"""Which entries are stories that the archive already has."""

import random
import tempfile
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from pathlib import Path

import pytest
from feed_server import build_item, build_rss, keyword_model, read_column
from hypothesis import given, settings
from hypothesis import strategies as st

from newscat import Archive
from newscat.feeds import identity
from newscat.feeds.documents import Entry
from newscat.types import StoryVersion

NOW = datetime(2026, 3, 1, 9, 30, tzinfo=UTC)
WEEK, DAY, HOUR = timedelta(weeks=1), timedelta(days=1), timedelta(hours=1)
LINK, OTHER_LINK = "https://example.org/a", "https://example.org/b"
TEXT = "The harbour bridge reopened on Monday after repairs to 14 of its cables."
EDITED_TEXT = "The harbour bridge reopened on Monday morning after long repairs to 14 of its cables."
OTHER_TEXT = "A comet will pass close enough to be seen without a telescope."
BLURB = "Listen to our daily show wherever you get your podcasts."
STORY = Entry("id", LINK, "Harbour bridge reopens to traffic", TEXT, date=NOW)


def describe(entries):
    return [
        StoryVersion(fingerprint, entry.title, entry.summary, entry.guid != entry.url, entry.date_is_modified)
        for entry, fingerprint in identity.deduplicate_entries(entries)
    ]


@pytest.mark.parametrize(
    ("before", "change"),
    [
        ({}, {"title": "Comet nears Earth", "summary": OTHER_TEXT}),
        ({}, {"summary": EDITED_TEXT, "date": NOW + WEEK}),
        ({}, {"title": "Bridge is open again", "date": NOW + HOUR}),
        ({}, {"summary": f"{TEXT} {OTHER_TEXT}", "date": NOW + DAY}),
        ({}, {"date": NOW - 365 * DAY}),
        ({}, {"date": NOW + 365 * DAY, "summary": TEXT.replace("14", "15")}),
        ({}, {"date": NOW + WEEK, "summary": TEXT.replace("harbour", "harbor")}),
        ({}, {"date": NOW + WEEK, "summary": TEXT.replace("Monday", "Friday"), "date_is_modified": True}),
        ({}, {"date": NOW + HOUR, "summary": "Drivers cheered as traffic flowed over the bridge again."}),
        ({}, {"date": NOW + HOUR, "guid": "id#1", "summary": EDITED_TEXT}),
        ({}, {"date": NOW + HOUR, "guid": "2", "url": OTHER_LINK}),
        ({"media_name": "1.mp3"}, {"media_name": "1-fixed.mp3"}),
        ({}, {"url": OTHER_LINK, "summary": EDITED_TEXT}),
        ({}, {"url": OTHER_LINK, "title": "Commuters cheer"}),
        ({}, {"guid": "2", "title": "Commuters cheer"}),
        ({}, {"guid": "2", "date": NOW + DAY}),
        ({}, {"guid": "2", "url": OTHER_LINK}),
        ({"summary": ""}, {"guid": "2", "url": OTHER_LINK}),
        ({"summary": ""}, {"summary": TEXT, "date": NOW + HOUR}),
        ({"date": None}, {"summary": EDITED_TEXT}),
        ({"date": None}, {"date": NOW}),
        ({"date": None, "summary": ""}, {"title": "Commuters cheer"}),
        ({"url": "", "guid": ""}, {"date": NOW + DAY}),
        (
            {"summary": "港湾の橋は修理を終えて月曜日に再開した。"},
            {"summary": "港湾の橋は長い修理を終えて月曜日に再開した。", "date": NOW + DAY},
        ),
    ],
)
def test_an_edit_or_a_reissue_is_the_same_story(before, change):
    old = replace(STORY, **before)
    assert identity.match_versions(describe([replace(old, **change)]), describe([old])) == [0]


@pytest.mark.parametrize(
    ("before", "change"),
    [
        ({}, {"summary": OTHER_TEXT, "date": NOW + WEEK}),
        ({}, {"summary": OTHER_TEXT, "date": NOW + HOUR}),
        ({}, {"summary": TEXT.replace("14", "9"), "date": NOW + WEEK}),
        ({}, {"guid": "2", "summary": OTHER_TEXT}),
        ({}, {"url": OTHER_LINK, "title": "Comet nears Earth", "summary": OTHER_TEXT}),
        ({}, {"guid": "2", "url": OTHER_LINK, "date": NOW + DAY}),
        ({"date": None}, {"summary": OTHER_TEXT}),
        ({"guid": ""}, {"title": "Comet nears Earth", "summary": OTHER_TEXT}),
        ({"date": None, "summary": "Tests passed"}, {"guid": "2", "summary": "Cancelled"}),
        ({"title": "Market report", "date": None}, {"summary": TEXT.replace("14", "9")}),
        ({"title": "Market report"}, {"summary": TEXT.replace("14", "9"), "date": NOW + 6 * HOUR}),
        ({"title": "Word of the day"}, {"summary": TEXT.replace("cables", "pylons"), "date": NOW + DAY}),
        ({"summary": BLURB, "title": "Daily show 7AM"}, {"title": "Daily show 8AM", "date": NOW + HOUR}),
        ({"summary": BLURB, "title": "Daily show: bees"}, {"title": "Daily show: ants", "date": NOW + WEEK}),
        ({"media_name": "1.mp3"}, {"media_name": "2.mp3", "date": NOW + HOUR}),
        ({"media_name": "1.mp3", "date": None}, {"media_name": "2.mp3", "guid": "2"}),
        ({"date": NOW.replace(hour=0, minute=0)}, {"summary": OTHER_TEXT}),
        ({"summary": f"{BLURB} {TEXT}"}, {"summary": f"{BLURB} {OTHER_TEXT}", "date": NOW + HOUR}),
        ({"summary": BLURB}, {"title": "Comet nears Earth", "date": NOW + HOUR}),
        ({"summary": BLURB, "title": "Show 11"}, {"title": "Show 12", "date": NOW + WEEK}),
        ({"summary": "", "title": "Cartoon"}, {"guid": "2", "date": NOW + DAY}),
        ({"summary": "", "title": "Photo"}, {"guid": "2", "url": OTHER_LINK}),
        ({"summary": "Rain."}, {"summary": "Sun.", "date": NOW + HOUR}),
        ({"url": "", "guid": ""}, {"summary": OTHER_TEXT}),
    ],
)
def test_a_doubtful_entry_is_a_new_story(before, change):
    old = replace(STORY, **before)
    assert identity.match_versions(describe([replace(old, **change)]), describe([old])) == [None]


@pytest.mark.parametrize(
    ("title", "new_text"), [("", f"{TEXT} The post appeared first here."), ("Title", OTHER_TEXT)]
)
def test_a_migrated_entry_without_keys_survives_a_change_of_cleaning(title, new_text):
    old_entries = [Entry(title=title, summary=TEXT), Entry(summary=BLURB)]
    stored = [version._replace(is_migrated=True) for version in describe(old_entries)]
    listed = describe(
        [Entry(summary="Another note entirely, on another matter."), Entry(title=title, summary=new_text)]
    )
    assert identity.match_versions(listed, stored) == [None, 0]


def test_a_link_that_all_entries_share_identifies_none():
    first, second, third = (replace(STORY, guid="", title=name, summary=name) for name in "abc")
    assert identity.match_versions(describe([third, second]), describe([second, first])) == [None, 0]


def test_a_text_that_is_all_template_still_identifies_its_story(archive, server):
    for index in range(5):
        entry = build_item(
            "a", guid=None, title="Market report", description=f"The index closed at 81{index} points today."
        )
        assert archive.ingest(server.put("/feed", build_rss(entry))).new == 1


def test_identical_bulletins_that_are_listed_together_stay_apart(archive, server):
    bulletins = [build_item("a", guid=hour, pubDate=format_datetime(NOW + hour * HOUR)) for hour in range(4)]
    for start in range(3):
        archive.ingest(server.put("/feed", build_rss(*bulletins[start : start + 2])))
    assert len(read_column(archive)) == 4


def test_undated_episodes_are_told_apart_by_their_enclosures(archive, server):
    enclosure = '<enclosure type="audio/mpeg" url="https://example.org/{}.mp3?t={}"/></item>'
    for poll in range(2):
        episodes = [
            build_item("a", guid=None).replace("</item>", enclosure.format(n, poll)) for n in range(3)
        ]
        archive.ingest(server.put("/feed", build_rss(*episodes)))
    assert len(read_column(archive)) == 3


@pytest.mark.parametrize("new_text", ["", "This article is for subscribers only."])
def test_an_edit_that_withdraws_the_text_keeps_it(archive, server, new_text):
    for title, text in (("Old", " ".join([TEXT] * 20)), ("New", new_text)):
        entry = build_item("a", title=title, description=text, pubDate=format_datetime(NOW))
        archive.ingest(server.put("/feed", build_rss(entry)))
    assert (read_column(archive), read_column(archive, "text")) == (["New"], [" ".join([TEXT] * 20)])


def test_editions_listed_together_are_all_kept():
    editions = [STORY, STORY, replace(STORY, summary=OTHER_TEXT), replace(STORY, guid="2", date=NOW + DAY)]
    assert [entry for entry, _ in identity.deduplicate_entries(editions)] == editions[1:]


FIELD_VALUES = st.sampled_from(["", "a", "b"])
ENTRIES = st.builds(
    Entry,
    FIELD_VALUES,
    FIELD_VALUES.map(lambda name: name and f"https://example.org/{name}"),
    FIELD_VALUES,
    FIELD_VALUES,
    date=st.sampled_from([None, NOW, NOW + DAY]),
)


@given(st.lists(ENTRIES, max_size=8), st.randoms())
def test_an_unchanged_feed_matches_itself_in_any_order(entries, generator):
    stored = describe(entries)
    listed = generator.sample(stored, len(stored))
    assert [stored[index] for index in identity.match_versions(listed, stored)] == listed


def generate_sentence(generator, word_count):
    return " ".join("".join(generator.choices("bcdfglmnprst", k=6)) for _ in range(word_count)).capitalize()


ID_STYLES = {
    "stable": lambda number, poll: (f"id-{number}", f"https://example.org/{number}"),
    "no id": lambda number, poll: (None, f"https://example.org/{number}"),
    "no link": lambda number, poll: (f"id-{number}", None),
    "fixed link": lambda number, poll: (f"id-{number}", LINK),
    "fixed link and no id": lambda number, poll: (None, LINK),
    "fixed link as id": lambda number, poll: (LINK, LINK),
    "fixed id": lambda number, poll: ("id", f"https://example.org/{number}"),
    "new id each poll": lambda number, poll: (f"{number}-{poll}", f"https://example.org/{number}"),
    "reissued": lambda number, poll: (f"{number}-{poll}", f"https://example.org/{number}/{poll}"),
}


@settings(max_examples=80)
@given(
    style=st.sampled_from(sorted(ID_STYLES)),
    has_fixed_title=st.booleans(),
    footer=st.sampled_from(["", f" {BLURB}"]),
    window=st.sampled_from([1, 2, 5]),
    interval=st.sampled_from([None, HOUR, WEEK]),
    seed=st.integers(0, 1000),
)
def test_a_poll_history_stores_each_story_once_with_its_label(
    style, has_fixed_title, footer, window, interval, seed
):
    generator, stories, labelled_ids = random.Random(seed), [], {}
    with tempfile.TemporaryDirectory() as directory, Archive(Path(directory, "news.db")) as archive:
        Path(directory, "model.newscat").write_bytes(keyword_model())
        archive.start_with(Path(directory, "model.newscat"))
        for poll in range(6):
            if stories and style != "reissued" and generator.random() < 0.4:
                stories[-1]["text"] = f"{stories[-1]['text'][:-1]} {generate_sentence(generator, 1)}."
            for _ in range(min(window, generator.choice([0, 1, 1, 2])) if stories else 1):
                title = "The briefing" if has_fixed_title else generate_sentence(generator, 5)
                stories.append({"title": title, "text": f"{generate_sentence(generator, 12)}."})
            items = []
            for number, story in list(enumerate(stories))[-window:]:
                guid, link = ID_STYLES[style](number, poll)
                date = interval and format_datetime(NOW + number * interval)
                fields = {"title": story["title"], "description": story["text"] + footer, "pubDate": date}
                items.insert(0, build_item(number, guid=guid, link=link, **fields))
                story["published_text"] = story["text"] + footer
            Path(directory, "feed.xml").write_text(build_rss(*items))
            assert not archive.ingest(Path(directory, "feed.xml")).failures
            newest = archive.search(order="added").stories[0]
            labelled_ids[newest.id] = labelled_ids.get(newest.id, newest.summary[:40])
            archive.correct(newest.id, "business")
        assert read_column(archive, "summary") == sorted(story["published_text"] for story in stories)
        assert {story_id: archive.story(story_id).summary[:40] for story_id in labelled_ids} == labelled_ids


@pytest.mark.parametrize(
    ("name", "story_count"),
    [
        *((name, 3) for name in ("same-title-and-link", "same-link-no-guid", "fixed-link-as-guid")),
        *(("same-description", 3), ("slug-parameter", 2), ("new-guid-and-link", 1)),
    ],
)
def test_reported_histories(archive, server, shared, name, story_count):
    for path in sorted((shared / "cases" / "identity" / name).iterdir()):
        archive.ingest(server.put("/feed", path.read_bytes()))
    assert archive.search().total == len(read_column(archive)) == story_count


@pytest.mark.parametrize(("name", "story_count"), [("polls-npr", 60), ("polls-arstechnica", 66)])
def test_real_histories(archive, shared, name, story_count):
    assert archive.ingest(shared / "feeds" / name).new == story_count


def write_section(path, description, *items):
    channel = f"<title>Daily</title><link>https://example.org/</link><description>{description}</description>"
    path.write_text(f'<rss version="2.0"><channel>{channel}{"".join(items)}</channel></rss>')


@pytest.mark.parametrize(
    ("names", "descriptions", "second_items", "story_counts"),
    [
        (("1", "2"), ("News", "News"), "b", [2, 0]),
        (("monday", "tuesday"), ("News", "News"), "ab", [2, 0]),
        (("sport", "world"), ("News", "News"), "b", [1, 1]),
        (("1", "2"), ("Sport", "World"), "b", [1, 1]),
        (("front", "world"), ("Front page", "World"), "ab", [1, 2]),
    ],
)
def test_snapshots_share_a_feed_and_sections_do_not(
    archive, tmp_path, names, descriptions, second_items, story_counts
):
    (tmp_path / "feeds").mkdir()
    for name, description, items in zip(names, descriptions, ("a", second_items), strict=True):
        write_section(tmp_path / "feeds" / f"{name}.xml", description, *map(build_item, items))
    archive.ingest(tmp_path / "feeds")
    assert [feed.stories for feed in archive.feeds()] == story_counts
