"""Corrected dates and undated stories."""

from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from feed_server import archive, build_item, build_rss, read_column, server

from newscat.archive.briefing_formats import render_briefing

__all__ = ["archive", "server"]


def build_dated_item(name, days_ago, **parts):
    date = datetime.now(UTC).replace(minute=0, second=1) - timedelta(days=days_ago)
    return build_item(name, pubDate=format_datetime(date), **parts)


def get_age_in_days(archive):
    return [
        (datetime.now(UTC) - datetime.fromisoformat(date)).days for date in read_column(archive, "published")
    ]


def test_a_corrected_date_replaces_the_stored_one(archive, server):
    archive.ingest(server.put("/feed", build_rss(build_dated_item("a", 400), build_item("b"))))
    report = archive.ingest(
        server.put("/feed", build_rss(build_dated_item("a", 2), build_dated_item("b", 5)))
    )
    assert (report.new, report.edited, get_age_in_days(archive)) == (0, 2, [5, 2])
    archive.set_retention(30)
    assert (archive.ingest().pruned, read_column(archive, "undated")) == (0, [0, 0])


def test_a_story_pruned_for_a_wrong_date_returns_with_the_right_one(archive, server):
    archive.set_retention(30)
    assert archive.ingest(server.put("/feed", build_rss(build_dated_item("a", 400)))).pruned == 1
    assert archive.ingest(server.put("/feed", build_rss(build_dated_item("a", 399)))).new == 0
    assert archive.ingest(server.put("/feed", build_rss(build_dated_item("a", 2)))).new == 1
    assert get_age_in_days(archive) == [2]


def test_restamping_does_not_move_a_story(archive, server):
    archive.ingest(server.put("/feed", build_rss(build_dated_item("a", 0.5))))
    published = read_column(archive, "published")
    report = archive.ingest(server.put("/feed", build_rss(build_dated_item("a", -0.1))))
    assert (report.new, report.edited, read_column(archive, "published")) == (0, 0, published)


def test_a_modification_time_is_corrected_where_it_is_the_only_date(archive, server):
    entry = "<feed><entry><id>1</id><title>Title</title><updated>{}-01-01T08:00:00Z</updated></entry></feed>"
    for year in (2016, 2026):
        archive.ingest(server.put("/feed", entry.format(year)))
    assert read_column(archive, "published") == ["2026-01-01T08:00:00Z"]


@pytest.mark.parametrize("options", [{}, {"query": "story"}, {"feed": 1}, {"category": "unplaced"}])
@pytest.mark.parametrize(("order", "expected"), [("newest", "ebcad"), ("oldest", "cbeda")])
def test_undated_stories_of_a_first_poll_come_last(archive, server, options, order, expected):
    items = [build_item("a"), build_dated_item("b", 3), build_dated_item("c", 9), build_item("d")]
    archive.ingest(server.put("/feed", build_rss(*items)))
    archive.ingest(server.put("/feed", build_rss(build_item("e"), *items)))
    for limit in (1, 2, 5):
        pages = [
            archive.search(order=order, limit=limit, offset=start, **options) for start in range(0, 7, limit)
        ]
        assert "".join(story.title[-1] for page in pages for story in page) == expected


def test_an_undated_story_is_marked_in_every_output(archive, server, run):
    archive.ingest(server.put("/feed", build_rss(build_item("a", title="Tennis final"))))
    archive.push([{"id": 1, "title": "Pushed"}, {"id": 2, "title": "Dated", "published": "2026-01-31"}])
    assert [story.undated for story in archive.stories([1, 2, 3])] == [True, True, False]
    assert [story["undated"] for story in archive.changes().stories] == [True, True, False]
    assert "undated" in render_briefing(archive.briefing())
    assert " · undated · " in run("search", "tennis").stdout
