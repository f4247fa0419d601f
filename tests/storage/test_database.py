import os
import sqlite3
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import sqlite_utils
from archive_helpers import build_keyword_model, create_archive, search_ids, store_story

from newscat.archive import Archive
from newscat.exceptions import NewscatError
from newscat.feeds import sources
from newscat.storage import assignments, connections, database, models, subscriptions, writing
from newscat.storage.records import NewStory
from newscat.taxonomy.tree import Tree
from newscat.types import BASES


@pytest.fixture
def archive(tmp_path):
    with create_archive(tmp_path / "odd ?#% name.db") as archive:
        yield archive


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def test_reading_creates_nothing_and_sees_the_file_once_it_is_made(tmp_path):
    path = tmp_path / "new" / "news.db"
    with Archive(path) as reader:
        assert reader.search("x").total == reader.summary().total == 0
        assert not path.parent.exists()
        with create_archive(path) as writer:
            story = store_story(writer, "Probe in orbit")
        assert search_ids(reader, category="science") == [story]


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda path: path.write_text("title,text\n" * 50), "not a newscat database"),
        (lambda path: path.write_text("x"), "not a newscat database"),
        (lambda path: (path.unlink(), run_sql(path, "CREATE TABLE mine (a)")), "not a newscat database"),
        (lambda path: run_sql(path, "PRAGMA user_version = 99"), "newer newscat"),
        (lambda path: path.write_bytes(path.read_bytes()[:20_000]), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:50]), "damaged|not a newscat"),
        (
            lambda path: path.write_bytes(path.read_bytes()[:4096].ljust(path.stat().st_size, b"\xff")),
            "damaged",
        ),
    ],
)
def test_a_wrong_file_is_refused_untouched(archive, corrupt, message):
    archive.close()
    corrupt(archive.path)
    before = archive.path.read_bytes()
    with pytest.raises(NewscatError, match=message), Archive(archive.path) as corrupted:
        corrupted.store([NewStory("Probe in orbit")])
    assert archive.path.read_bytes() == before


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE filings SET shelves = ',x,'",
        "UPDATE filings SET shelves = ',99,'",
        "UPDATE articles SET title = CAST(x'ff' AS TEXT)",
    ],
)
def test_a_damaged_value_is_reported_as_damage(archive, damage):
    store_story(archive, "Probe in orbit")
    run_sql(archive.path, damage)
    with pytest.raises(NewscatError, match="is damaged"):
        archive.search("orbit")


@pytest.mark.parametrize(("table", "name"), [("tallies", "stories"), ("articles", "title")])
def test_a_lost_value_is_reported_as_damage(archive, table, name):
    store_story(archive, "Probe in orbit")
    archive.close()
    # Only damage puts NULL there, so the constraint is lifted for a moment.
    rewrite = """PRAGMA writable_schema = ON;
        UPDATE sqlite_master SET sql = replace(sql, '{}', '{}') WHERE name = '{}'"""
    declared = f"{name} {'TEXT' if name == 'title' else 'INTEGER'} "
    run_sql(archive.path, rewrite.format(f"{declared}NOT NULL", f"{declared}/**/", table))
    run_sql(archive.path, f"UPDATE {table} SET {name} = NULL")
    run_sql(archive.path, rewrite.format("/**/", "NOT NULL", table))
    with pytest.raises(NewscatError, match="is damaged"):
        archive.summary()


def test_a_callers_error_is_not_reported_as_damage(archive):
    with pytest.raises(TypeError, match="mine"), archive.database.read_transaction():
        raise TypeError("mine")


def test_a_directory_or_an_invalid_path_is_refused(tmp_path):
    with pytest.raises(NewscatError, match="not a newscat database"):
        Archive(tmp_path)
    (tmp_path / "file").touch()
    with pytest.raises(NewscatError, match="Cannot open the database"):
        create_archive(tmp_path / "file" / "news.db")


def test_a_full_disk_loses_nothing(archive):
    story_id = store_story(archive, "Probe in orbit")
    with archive.database.read_transaction() as connection:
        connection.execute("PRAGMA max_page_count = 1")
    with pytest.raises(NewscatError, match="disk is full"):
        archive.store([NewStory(f"Story {number}", "word " * 500) for number in range(100)])
    connection.execute("PRAGMA max_page_count = 100000")
    assert search_ids(archive) == [story_id]
    assert search_ids(archive, "later") == [] and [store_story(archive, "Later")] == search_ids(
        archive, "later"
    )


def test_a_locked_file_can_be_read_and_says_so_to_a_writer(archive, monkeypatch):
    monkeypatch.setattr(connections, "BUSY_TIMEOUT_SECONDS", 0.05)
    story_id = store_story(archive, "Probe in orbit")
    with archive.database.write_transaction(), Archive(archive.path) as other:
        store_story(archive, "Not yet committed")
        assert search_ids(other) == [story_id]
        with pytest.raises(NewscatError, match="locked by another program"):
            store_story(other, "Waits in vain")


def test_an_interrupted_write_rolls_back(archive):
    with pytest.raises(KeyboardInterrupt), archive.database.write_transaction():
        store_story(archive, "Car sales", "business/autos")
        assert archive.search().categories == {"business": 1, "business/autos": 1}
        raise KeyboardInterrupt
    store_story(archive, "Probe in orbit")
    assert archive.search().categories == {"science": 1, "science/space": 1}


def test_writers_may_race_to_create_the_file(tmp_path):
    start = threading.Barrier(6)

    def increment_count(number):
        with Archive(tmp_path / "news.db") as archive:
            start.wait()
            with archive.database.write_transaction() as connection:
                database.set_setting(connection, "count", database.get_setting(connection, "count", 0) + 1)
                return database.get_setting(connection, "count")

    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(increment_count, range(6))) == [1, 2, 3, 4, 5, 6]


def test_twenty_readers_see_whole_batches_during_an_ingest(archive):
    done = threading.Event()

    def read_totals(_):
        with Archive(archive.path) as reader:
            totals = set()
            while not done.wait(0.02):
                results = reader.search("orbit", limit=2)
                assert results.categories.get("science", 0) == results.total
                totals |= {results.total, reader.search(limit=2).total}
            return totals

    with ThreadPoolExecutor(20) as pool:
        seen = pool.map(read_totals, range(20))
        try:
            for batch in range(8):
                archive.store([NewStory(f"Orbit {batch} {number}") for number in range(25)])
                done.wait(0.03)
        finally:
            done.set()
        totals = set().union(*seen)
    assert len(totals) > 1 and all(total % 25 == 0 for total in totals)


def test_the_view_is_readable_in_sqlite_utils(archive):
    story = NewStory(
        "Probe in orbit \x00\ud800",
        "A short trip.",
        url="https://a.example/1",
        feed_id=2,
        published="2026-01-31",
    )
    archive.store([story, NewStory("Nothing to go by here")])
    with sqlite_utils.Database(archive.path) as external_database:
        placed, unplaced = external_database["stories"].rows
        assert external_database["feeds"].get(2)["title"] == "Beta Post"
    assert (
        placed.items()
        >= {
            "title": "Probe in orbit \ufffd\ufffd",
            "summary": "A short trip.",
            "published": "2026-01-31T00:00:00Z",
            "feed_id": 2,
            "category": "science",
            "subcategory": "space",
            "basis": "rule",
        }.items()
    )
    assert (unplaced["category"], unplaced["subcategory"], unplaced["basis"]) == (
        "misc",
        None,
        "low-confidence",
    )


def test_the_view_names_every_basis(archive):
    store_story(archive, "Probe in orbit")
    with archive.database.write_transaction() as connection:
        for code, basis in enumerate(BASES):
            connection.execute("UPDATE filings SET basis = ?", [code])
            assert connection.execute("SELECT basis FROM stories").fetchone() == (basis,)


def test_a_label_outlives_edits_and_its_story_and_ids_are_not_used_again(archive):
    story = store_story(archive, "Probe in orbit", summary="As labelled.")
    with archive.database.write_transaction() as connection:
        assignments.set_label(connection, story, ("old", "tree"))
        archive.store([NewStory("Car sales", id=story)])
        assert (archive.story(story).basis, archive.story(story).runner_up) == ("person", "")
        assert assignments.read_verdicts(connection, [story])[story].predicted == "business/autos"
        assert (
            search_ids(archive, "car", category="old/tree") == [story] and search_ids(archive, "probe") == []
        )
        assert writing.delete_stories(connection, [story, 99]) == [story]
        archive.store([NewStory("An edit that comes too late", id=story)])
        assert connection.execute("SELECT title, text FROM labels").fetchall() == [
            ("Probe in orbit", "As labelled.")
        ]
        newer = store_story(archive, "Another")
        assert search_ids(archive) == [newer] == [story + 1]
        log = connection.execute("SELECT story_id, deleted FROM changes ORDER BY number").fetchall()
        assert log == [(story, 1), (newer, 0)]


def test_an_external_id_makes_an_edit_and_keeps_the_date(archive):
    (first,) = archive.store([NewStory("Car sales", external_id="a", published="2020-05-05")])
    edits = [
        NewStory("Theft", external_id="a"),
        NewStory("Old", external_id="b"),
        NewStory("Orbit", external_id="b"),
    ]
    assert archive.store(edits) == [first, first + 1, first + 1]
    assert [(story.predicted, story.published[:4] == "2020") for story in archive.search().stories] == [
        ("science/space", False),
        ("misc/crime", True),
    ]


def test_a_feeds_label_applies_only_to_its_unplaced_stories(archive):
    unplaced_id, placed_id = (
        store_story(archive, "Hello", "unplaced", feed_id=1),
        store_story(archive, "Orbit", feed_id=1),
    )
    archive.label_feed(1, "autos")
    later = store_story(archive, "Hello again", "unplaced", feed_id=1)
    assert search_ids(archive, category="business/autos") == [later, unplaced_id]
    assert (archive.story(unplaced_id).basis, archive.story(placed_id).category) == ("rule", "science")
    archive.label_feed(1, None)
    assert search_ids(archive, category="unplaced") == [later, unplaced_id]


def test_stories_take_the_model_that_is_active_when_they_are_written(archive):
    batch = archive.categorize([NewStory("Probe in orbit"), NewStory("Nothing to go by")])
    with Archive(archive.path) as other:
        for name in ("first", "a/b"):
            flat = Tree.from_dict({name: {"keywords": ["orbit"]}, "other": {"keywords": ["car"]}})
            with other.database.write_transaction() as connection:
                models.activate_model(connection, other.add_model(build_keyword_model(flat), name).id)
    placed, unplaced = archive.stories(archive.store(batch))
    assert (placed.path, unplaced.path, archive.tree) == (("a/b",), (), flat)
    assert search_ids(archive, category="a/b") == [placed.id]
    with archive.database.read_transaction() as connection:
        assert models.get_previous_model(connection).name == "first"
        assert connection.execute("SELECT count(*) FROM model_files").fetchone() == (2,)


@contextmanager
def deny_writes(directory, mode=0o555):
    """Permissions do not bind root, which therefore acts as nobody."""
    user = os.geteuid()
    directory.chmod(mode)
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)
        directory.chmod(0o755)


def test_a_database_in_a_read_only_directory_is_read_with_its_owners_changes():
    with tempfile.TemporaryDirectory() as name:
        directory, path = Path(name), Path(name, "news.db")
        with create_archive(path) as owner:
            first = store_story(owner, "Probe in orbit")
            assert search_ids(owner, "probe") == [first]
        path.chmod(0o644)
        with deny_writes(directory):
            reader = Archive(path)
            assert search_ids(reader, "probe", category="science") == [first]
            with pytest.raises(NewscatError, match="cannot be opened for writing"):
                reader.correct(first, "business")
        assert list(directory.iterdir()) == [path]
        with pytest.raises(NewscatError, match="while it was being read"), reader.database.read_transaction():  # noqa: SIM117
            with Archive(path) as owner:
                second = store_story(owner, "Probe lands")
        with deny_writes(directory):
            assert set(search_ids(reader, "probe")) == {first, second}
        with Archive(path) as owner, reader:
            third = store_story(owner, "Probe returns")
            with deny_writes(directory):
                assert set(search_ids(reader, "probe")) == {first, second, third}


def test_a_forbidden_file_is_not_called_missing(tmp_path):
    with deny_writes(tmp_path, mode=0):
        for read in (Archive, sources.find_feed_files, lambda path: sources.open_file(path, 1)):
            with pytest.raises(NewscatError, match="Permission denied"):
                read(tmp_path / "news")


def test_other_writers_run_between_deletion_batches(archive, monkeypatch):
    monkeypatch.setattr(subscriptions, "DELETE_BATCH_SIZE", 2)
    labelled, *_ = [store_story(archive, f"Probe {number}", feed_id=1) for number in range(6)]
    other, remaining_counts = store_story(archive, "Car sales", feed_id=2), []
    archive.correct(labelled, "business")

    def write_concurrently(_):
        with Archive(archive.path) as second:
            second.correct(other, "science")
            remaining_counts.append(second.feed(1).stories)

    monkeypatch.setattr(database.time, "sleep", write_concurrently)
    assert archive.remove_feed(1, stories=True) == 5
    assert remaining_counts == [4, 2, 1]
    assert set(search_ids(archive)) == {labelled, other}


def test_export_and_search_describe_a_story_alike(archive):
    corrected = store_story(archive, "Corrected", "unplaced", feed_id=2)
    store_story(archive, "Under its feed's label", "unplaced", feed_id=1)
    store_story(archive, "Unplaced, with no feed", "unplaced")
    store_story(archive, "In two categories", "science/space|business/autos", feed_id=2)
    archive.correct(corrected, "business")
    archive.correct(store_story(archive, "Moved"), "business")
    archive.label_feed(1, "science")
    archive.add_tag("autos", archive.model)
    archive.store([NewStory("Car sales")])
    lines = sorted(archive.changes().stories, key=lambda line: line["id"])
    assert [line["runner_up"] for line in lines[:5]] == ["", "", "science", "", ""]
    assert (lines[2]["feed"], lines[3]["also"], lines[5]["tags"]) == ("", ["business/autos"], ["autos"])
    for line in lines:
        story = archive.story(line["id"]).as_dict()
        assert line.keys() - story.keys() == {"cursor", "deleted", "model"}
        assert all(line[name] == story[name] for name in line.keys() & story.keys())


@pytest.mark.parametrize("column", ["models SET tree", "articles SET publisher_tags", "settings SET value"])
def test_damaged_json_gets_a_message(archive, column):
    store_story(archive, "Probe in orbit")
    run_sql(archive.path, f"UPDATE {column} = '[x'")
    with pytest.raises(NewscatError, match="is damaged"):
        archive.search(category="science")
