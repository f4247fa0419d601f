import json
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from archive_fixtures import (
    WORDS,
    create_archive,
    export_by_external_id,
    train_default_model,
    train_swapped_model,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from newscat.archive import Archive
from newscat.archive.push import Pushed, is_table
from newscat.exceptions import NewscatError, UsageError


@pytest.fixture
def archive(tmp_path):
    with create_archive(tmp_path / "news.db", each=0) as archive:
        yield archive


def test_pushing_to_a_removed_feed_lists_it_again(archive):
    archive.push([{"id": 1, "title": WORDS["food"], "feed": "Kitchen"}])
    archive.remove_feed("Kitchen")
    assert not archive.feeds()
    archive.push([{"id": 2, "title": WORDS["science"], "feed": "Kitchen"}])
    assert [feed.title for feed in archive.feeds()] == ["Kitchen"]


def test_own_ids_add_edit_and_delete(archive):
    first = {
        "id": 7,
        "title": WORDS["food"],
        "url": "https://example.org/7",
        "feed": "Kitchen",
        "text": "a\nb\0",
    }
    assert archive.push([first, {"id": "007", "text": WORDS["science"]}]) == Pushed(added=2)
    story_id, cursor = export_by_external_id(archive)["7"]["id"], archive.changes().cursor
    assert archive.push([first]) == Pushed(unchanged=1)
    assert archive.changes(cursor).stories == []

    edits = [
        first | {"title": WORDS["sports/soccer"]},
        {"id": "007", "deleted": True},
        {"id": 9, "deleted": 1},
    ]
    assert archive.push(edits) == Pushed(updated=1, unchanged=1, deleted=1)
    changed = {story["external_id"]: story for story in archive.changes(cursor).stories}
    assert [changed["7"][name] for name in ("id", "feed", "predicted")] == [
        story_id,
        "Kitchen",
        "sports/soccer",
    ]
    assert changed["007"]["deleted"] is True


def list_titles(archive):
    return sorted((story.feed, story.title) for story in archive.search().stories)


def test_an_id_is_unique_within_its_feed(archive):
    rows = [{"id": 1, "title": f"From {feed}", "feed": feed} for feed in ("A", "B")]
    assert [archive.push([row]) for row in rows] == [Pushed(added=1)] * 2
    assert archive.push(rows) == Pushed(unchanged=2)
    with pytest.raises(UsageError, match="row 2: the id '1' is in the feeds 'A', 'B'"):
        archive.push([{"id": 2, "title": "Fine"}, {"id": 1, "deleted": True}])
    cursor = archive.changes().cursor
    assert archive.push([{"id": 1, "feed": "A", "deleted": True}]) == Pushed(deleted=1)
    assert [(story["external_id"], story["feed"]) for story in archive.changes(cursor).stories] == [
        ("1", "A")
    ]
    assert archive.push([{"id": 1, "title": "Edited"}]) == Pushed(updated=1)
    assert list_titles(archive) == [("B", "Edited")]


def test_a_story_pushed_without_a_feed_keeps_its_id(archive):
    rows = [{"id": 1, "title": "No feed"}, {"id": 1, "title": "From A", "feed": "A"}]
    assert [archive.push(rows) for _ in range(2)] == [Pushed(added=2), Pushed(unchanged=2)]


def test_rows_without_ids_that_differ_only_in_date_are_both_stored(archive, tmp_path):
    (tmp_path / "s.csv").write_text("title,published\nDaily briefing,2026-01-01\nDaily briefing,2026-01-02\n")
    assert [archive.push(tmp_path / "s.csv") for _ in range(2)] == [Pushed(added=2), Pushed(unchanged=2)]


def test_a_repeated_id_is_reported(archive, caplog):
    assert archive.push([{"id": 1, "title": title} for title in ("Old", "New")]) == Pushed(1, superseded=1)
    assert list_titles(archive) == [("", "New")]
    assert "same id and feed as row 1" in caplog.text


@pytest.mark.parametrize("repetitions", [2, 200])
def test_a_text_shorter_than_its_summary_is_kept_indexed_and_scored(archive, repetitions):
    archive.push([{"id": 1, "summary": "kiln glaze clay " * repetitions + "teapot", "text": "garlic basil"}])
    assert [archive.search(word).total for word in ("kiln", "teapot", "basil")] == [1, 1, 1]
    assert "garlic basil" in export_by_external_id(archive)["1"]["text"]
    assert export_by_external_id(archive)["1"]["predicted"] == "food"


def test_a_row_without_words_does_not_wipe_its_story(archive):
    archive.push([{"id": 1, "title": WORDS["food"]}])
    assert archive.push([{"id": 1, "title": " "}]) == Pushed(skipped=1)
    assert export_by_external_id(archive)["1"]["title"] == WORDS["food"]


@pytest.mark.parametrize(
    "published",
    [
        "2026-01-31T08:00:00Z",
        "2026-01-31 09:00+01:00",
        "Sat, 31 Jan 2026 03:00:00 EST",
        1769846400,
        "1769846400000",
        datetime(2026, 1, 31, 8, tzinfo=UTC),
    ],
)
def test_times_as_crawlers_write_them(archive, published):
    archive.push([{"id": 1, "title": "x", "published": published}])
    assert export_by_external_id(archive)["1"]["published"] == "2026-01-31T08:00:00Z"


@pytest.mark.parametrize(
    ("record", "expected_name"),
    [
        ({"title": "x"}, "id"),
        ({"id": "x" * 2001, "title": "x"}, "id"),
        ({"id": 2, "deleted": "perhaps"}, "deleted"),
        ({"id": 2, "title": "x", "published": "soon"}, "published"),
        ({"id": 2, "title": "x", "published": 10**30}, "published"),
        ({"id": 2, "title": "x", "published": "04/03/2026"}, "published"),
        ("text", "expected an object"),
    ],
)
def test_a_bad_record_is_named_and_its_batch_is_not_stored(archive, record, expected_name):
    with pytest.raises(UsageError, match=f"row 2: {expected_name}"):
        archive.push([{"id": 1, "title": "fine"}, record])
    assert export_by_external_id(archive) == {}


def test_every_kind_of_table_gives_the_same_stories(archive, tmp_path):
    row = {
        "id": 2**60 + 1,
        "title": "Café",
        "summary": "Short",
        "content": "Much longer",
        "published": "1969-07-21",
    }
    (tmp_path / "s.jsonl").write_text(json.dumps(row))
    (tmp_path / "s.csv").write_text(
        "\n".join(";".join(map(str, line)) for line in (row, row.values())), "utf-16"
    )
    times = pa.array([datetime(1969, 7, 21)], pa.timestamp("ns", "Europe/Paris"))
    pq.write_table(pa.Table.from_pylist([row]).set_column(4, "published", times), tmp_path / "s.parquet")
    assert archive.push([tmp_path / name for name in ("s.jsonl", "s.csv", "s.parquet")]) == Pushed(
        1, unchanged=2
    )
    story = export_by_external_id(archive)[str(2**60 + 1)]
    assert [story[name] for name in ("summary", "text", "published")] == [
        "Short",
        "Much longer",
        "1969-07-21T00:00:00Z",
    ]


def test_a_table_without_ids_is_stored_once_and_one_without_text_is_refused(archive, tmp_path):
    (tmp_path / "s.csv").write_text("title\nOne\nTwo\n")
    assert [archive.push(tmp_path / "s.csv").added for _ in range(2)] == [2, 0]
    with pytest.raises(NewscatError, match="no title or text, only 'id', 'titel'"):
        archive.push([{"id": 1, "titel": "x"}])


def test_a_folder_of_feeds_with_an_index_is_no_table(tmp_path):
    (tmp_path / "index.csv").touch()
    assert is_table(tmp_path)
    (tmp_path / "feed.xml").touch()
    assert not is_table(tmp_path)


def test_a_foreign_or_future_cursor_is_refused(archive, tmp_path):
    with create_archive(tmp_path / "other.db", each=1) as other:
        cursor = other.changes().cursor
        for target, after in ((archive, cursor), (other, cursor + "0"), (other, "yesterday")):
            with pytest.raises(UsageError, match="after"):
                target.changes(after)


STEPS = st.tuples(
    st.sampled_from(["push", "push", "delete", "correct", "undo", "rescore", "tag", "pull"]),
    st.sampled_from("abc"),
    st.sampled_from(list(WORDS)),
)


@settings(max_examples=25)
@given(st.lists(STEPS, min_size=6, max_size=16))
def test_a_copy_that_follows_the_cursor_ends_like_the_archive(steps):
    with (
        tempfile.TemporaryDirectory() as directory,
        create_archive(Path(directory, "a.db"), each=1) as archive,
    ):
        replica, cursor = {}, None

        def pull_changes(limit):
            nonlocal cursor
            page = archive.changes(cursor, limit)
            for story in page.stories:
                replica[story["id"]] = story
            cursor = page.cursor
            return page.more

        pull_changes(10)
        for action, external_id, label in steps:
            story, odd = export_by_external_id(archive).get(external_id), external_id == "a"
            if action in ("push", "delete"):
                archive.push([{"id": external_id, "title": WORDS[label], "deleted": action == "delete"}])
            elif action == "correct" and story:
                archive.correct(story["id"], label)
            elif action == "undo" and story:
                archive.uncorrect(story["id"])
            elif action in ("rescore", "tag"):
                model = train_swapped_model() if odd else train_default_model()
                archive.rescore(model) if action == "rescore" else archive.add_tag("food", model)
            else:
                pull_changes(2)
        while pull_changes(2):
            pass
        fields = ("title", "predicted", "confidence", "basis", "tags")
        assert {
            story["id"]: [story[name] for name in fields] for story in export_by_external_id(archive).values()
        } == {
            story_id: [story[name] for name in fields]
            for story_id, story in replica.items()
            if not story["deleted"]
        }


def test_the_export_command(archive, tmp_path, run):
    archive.push(
        [{"id": 1, "title": "=1+1 \x1b[2J"}, {"id": 2, "title": WORDS["food"]}, {"id": 3, "title": "x"}]
    )
    archive.push([{"id": 3, "deleted": True}])
    first = run("export", "--db", archive.path, "--limit", 1)
    cursor = json.loads(first.stdout)["cursor"]
    assert "\x1b" not in first.stdout
    assert f"--after {cursor}" in first.stderr
    rest = json.loads(run("export", "--db", archive.path, "--after", cursor, "--json").stdout)
    assert [(story["external_id"], story["deleted"]) for story in rest["stories"]] == [
        ("2", False),
        ("3", True),
    ]
    assert (
        json.loads(run("export", "--db", archive.path, "--after", rest["cursor"], "--json").stdout)["stories"]
        == []
    )
    run("export", "--db", archive.path, "--output", tmp_path / "all.parquet")
    assert pq.read_table(tmp_path / "all.parquet").to_pylist() == archive.changes().stories


def test_reading_a_missing_database_does_not_make_it(tmp_path):
    with Archive(tmp_path / "typo.db") as archive:
        assert archive.changes(archive.changes().cursor).stories == archive.review() == archive.tags() == []
        assert not archive.learn()[0].adopted
        for refused in (archive.rescore, lambda: archive.correct(1, "sports"), lambda: archive.uncorrect(1)):
            with pytest.raises(NewscatError):
                refused()
    assert not (tmp_path / "typo.db").exists()


def test_a_parquet_file_with_a_summary_and_no_text_is_pushed(archive, tmp_path):
    pq.write_table(pa.table({"id": ["a"], "title": ["One"], "summary": ["Short"]}), tmp_path / "s.parquet")
    assert archive.push(tmp_path / "s.parquet") == Pushed(1)
    assert [export_by_external_id(archive)["a"][name] for name in ("title", "summary")] == ["One", "Short"]
