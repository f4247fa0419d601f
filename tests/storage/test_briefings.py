"""Listing events, briefings and their jobs, from Python, the command line and HTTP."""

import json
import os
import shutil
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import lxml.html
import pytest
from archive_helpers import create_archive, store_story
from cli_runner import invoke_command
from fastapi import FastAPI
from fastapi.testclient import TestClient
from markdown_it import MarkdownIt

from newscat.archive import Archive
from newscat.archive.briefing_formats import render_briefing
from newscat.exceptions import NewscatError, NotFoundError, UsageError
from newscat.web.api import events as events_api
from newscat.web.archives import ArchivePool

JOBS = Path(__file__).parents[2] / "jobs"
HOUR = timedelta(hours=1)
LEAD = "Mr. Tamm of the coast guard said that nobody on board was hurt."
COMET = [
    "LIVE: Comet Halvorsen brightens, and what you need to ...",
    "Comet Halvorsen brightens as it passes Earth",
    "Stargazers watch Comet Halvorsen as it passes Earth",
]
RATINGS = [
    "Norvik cut to sell",
    "Broker starts coverage of Osmo",
    "Quill rated outperform",
    "Tarn target raised",
]


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    with create_archive(tmp_path_factory.mktemp("briefings") / "news.db") as archive:
        for index, title in enumerate(["Glacier survey ends", "Lab opens in Tromso", "Whale song decoded"]):
            store_story(archive, title, "science", feed_id=1 + index, published=30 * HOUR)
        for feed_id, title in enumerate(COMET, 1):
            summary, url = f"{LEAD} More follows.", f"https://feed{feed_id}.example/comet"
            store_story(
                archive, title, feed_id=feed_id, published=(9 - feed_id) * HOUR, summary=summary, url=url
            )
        store_story(archive, "Car exports fell in April", "business/autos", feed_id=2, published=9 * HOUR)
        for title in RATINGS:
            store_story(
                archive, title, "business/markets", feed_id=1, published=HOUR, publisher_tags=("Stocks",)
            )
        store_story(archive, "Village pump restored", "unplaced", feed_id=3, published=HOUR)
    return archive.path


@pytest.fixture
def archive(template, tmp_path):
    with Archive(shutil.copy(template, tmp_path / "news.db")) as archive:
        yield archive


def list_headlines(briefing):
    return [
        event.headline for events in (briefing.top_events, *briefing.sections.values()) for event in events
    ]


def test_events_rank_by_sources_with_the_best_headline_and_a_lead(archive):
    events = archive.events(limit=2)
    first = events.events[0]
    assert (events.total, len(events), first.source_count, first.category) == (10, 2, 3, "science")
    assert (first.headline, first.summary) == (COMET[1], LEAD)
    assert [source.feed for source in first.sources] == ["Beta Post", "Alpha Times", "Gamma News"]
    assert [story.title for story in archive.event(first.id).stories] == COMET
    assert [archive.events(**paging).total for paging in ({"offset": 50}, {"limit": 0})] == [10, 10]
    assert archive.events(min_sources=2).total == archive.events("halvorsen").total == 1
    assert archive.events("comet", exclude_feed=1).events[0].source_count == 2
    assert archive.search(fold="event").total == events.total
    for unknown_id in (0, 99, 2**70):
        with pytest.raises(NotFoundError):
            archive.event(unknown_id)


def test_events_by_category_have_the_totals_of_their_lists(archive):
    by_category = archive.events_by_category(limit=2)
    assert list(by_category) == ["business", "science", "unplaced"]
    assert by_category == {name: archive.events(category=name, limit=2) for name in by_category}


def test_a_publishers_feeds_are_one_source_and_a_platforms_channels_are_not(archive):
    def list_sources(*titles):
        with archive.database.write_transaction() as connection:
            update = "UPDATE feeds SET title = ?2, site = 'https://www.fjord.example/' WHERE id = ?1"
            connection.executemany(update, enumerate(titles, 1))
        return [source.feed for source in archive.events("comet").events[0].sources]

    assert list_sources("Fjord News - World", "Science | Fjord News", "Sky Club") == [
        "Fjord News",
        "Sky Club",
    ]
    assert list_sources("Ann", "Bo", "Fjord: news all day") == ["Bo", "Ann", "Fjord"]


def test_a_briefing_leads_with_events_caps_a_source_and_shows_what_rises(archive):
    briefing = archive.briefing(since="24h")
    assert (briefing.story_count, briefing.source_count) == (archive.search(since="24h").total, 3)
    assert list(briefing.sections) == ["business", "other"]
    assert list_headlines(briefing) == [
        COMET[1],
        *RATINGS[:1:-1],
        "Car exports fell in April",
        "Village pump restored",
    ]
    assert [trend.as_dict() for trend in briefing.rising] == [
        {"term": "Comet Halvorsen", "count": 3, "previous_count": 0}
    ]
    assert list_headlines(archive.briefing(feed=1, category="business", limit=9)) == RATINGS[::-1]
    assert len(archive.briefing(category="business", max_per_source=0, limit=9).sections["business"]) == 5
    store_story(archive, "A story without a feed", url="https://solo.example/1")
    assert archive.briefing().source_count == archive.briefing(since="9d").source_count == 4
    assert archive.summary().events == briefing.top_events


def test_each_story_is_in_the_briefing_after_its_arrival(archive):
    first = archive.briefing(since_last="daily")
    assert first.story_count == archive.briefing(since_last="daily").story_count == 12
    store_story(archive, "Delayed report on moths", feed_id=2, published=100 * HOUR)
    archive.mark_briefing(first)
    second = archive.briefing(since_last="daily")
    assert list_headlines(second) == ["Delayed report on moths"] and second.since == first.until
    archive.mark_briefing(second)
    archive.mark_briefing(first)
    assert "No stories received" in render_briefing(archive.briefing(since_last="daily"))
    assert archive.briefing(since_last="weekly").story_count == 13
    with pytest.raises(UsageError, match="since_last"):
        archive.mark_briefing(archive.briefing())


def test_a_briefing_counts_as_delivered_only_once_it_is_written(archive, tmp_path):
    def run_summary(*arguments):
        return invoke_command("summary", "--since-last", "daily", "--db", archive.path, *arguments)

    with pytest.raises(NewscatError):
        run_summary("--output", tmp_path / "news.db" / "a.html")
    with pytest.raises(UsageError, match="is the database"):
        run_summary("--html", "--output", archive.path)
    assert run_summary("--preview", "--json").json["story_count"] == 12
    run_summary("--output", tmp_path / "a.html", "--title", "For Acme")
    assert lxml.html.parse(tmp_path / "a.html").findtext(".//h1") == "For Acme"
    assert run_summary().stdout.startswith("# News briefing\n\nNo stories")


@pytest.mark.parametrize(
    "text",
    ["<script>alert(1)</script> &amp; **x** [a](b) `c` ![d](e)", "1. one - two", "=== # x", "- a\\", "_b_"],
)
@pytest.mark.parametrize("format", ["markdown", "html"])
def test_publishers_text_stays_text(archive, format, text):
    summary = f"{text} follows with several more words"
    for url in ('https://a.example/"><img src=x>)&copy;', "javascript:alert(1)"):
        store_story(archive, text, summary=summary, url=url, published="2001-01-01")
    document = render_briefing(archive.briefing(until="2002-01-01", title=text, limit=9), format)
    page = lxml.html.fromstring(MarkdownIt().render(document) if format == "markdown" else document)
    assert page.findtext(".//h1") == text and summary in page.text_content()
    assert not page.xpath("//script | //img | //code | //em | //ol | //li//li | //li//h1")
    assert set(page.xpath("//a/@href")) <= {"https://a.example/%22%3E%3Cimg%20src=x%3E%29&copy;"}


def test_the_commands_take_filters(archive):
    def run_command(*arguments):
        return invoke_command(*arguments, "--db", archive.path)

    assert run_command("events", "comet", "--json").json == archive.events("comet").as_dict()
    listing = run_command("events", "--limit", 1).stdout
    assert listing.startswith(COMET[1]) and "3 sources, 3 stories" in listing and "--offset 1" in listing
    timeline = run_command("events", "--event", archive.story(4).event_id).stdout
    assert f"#6 {COMET[2]} (Gamma News)" in timeline
    summary = run_command("summary", "--category", "business", "--exclude-feed", 2, "--json").json
    assert summary["categories"] == {"business": 4}
    assert "Norvik" in run_command("summary", "--query", "norvik", "--markdown").stdout


def test_the_api_gives_the_same_and_only_a_post_marks(archive):
    application = FastAPI()
    application.include_router(events_api.router)
    application.state.archives = ArchivePool(archive.path)
    client, event_id = TestClient(application), archive.story(4).event_id
    assert client.get("/events?q=comet").json() == archive.events("comet").as_dict()
    assert client.get(f"/events/{event_id}").json() == archive.event(event_id).as_dict()
    assert COMET[1] in client.get("/briefing?since_last=a&format=html").text
    assert [client.post("/briefing?since_last=a").json()["story_count"] for _ in range(2)] == [12, 0]
    application.state.archives.close()


def test_the_jobs_write_a_briefing_and_each_change_once(archive, tmp_path):
    search_path = os.pathsep.join([str(JOBS), str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": search_path, "HOME": str(tmp_path), "NEWSCAT_DB": str(archive.path)}

    def run_job(name):
        assert f"/usr/bin/env newscat-{name}.sh\n" in (JOBS / f"newscat-{name}.service").read_text()
        command = (JOBS / f"crontab-{name}").read_text().splitlines()[-1].split(maxsplit=5)[5]
        subprocess.run(["sh", "-c", command], env=environment, check=True)
        return sorted((tmp_path / f"newscat-{name}s").glob("[!.]*"))

    assert [COMET[1] in file.read_text() for file in run_job("briefing")] == [True]
    run_job("export")
    story = archive.story(store_story(archive, "A new story", publisher_tags=("Moths",)))
    first, second = (list(map(json.loads, file.read_text().splitlines())) for file in run_job("export"))
    assert len(first) == 12
    assert [
        [row[key] for key in ("group_id", "event_id", "publisher_tags", "first_seen")] for row in second
    ] == [[story.id, story.event_id, ["Moths"], story.first_seen]]
