"""Backups, checkpoints and users' tables."""

import sqlite3
from contextlib import closing

import pytest
from archive_helpers import create_archive

from newscat import Archive
from newscat.exceptions import UsageError
from newscat.storage import bulk, connections


@pytest.fixture
def archive(tmp_path):
    with create_archive(tmp_path / "news.db") as archive:
        yield archive


def push_stories(archive, prefix, count):
    archive.push([{"id": f"{prefix}{index}", "title": f"Story {prefix} {index}"} for index in range(count)])


def back_up(archive, path):
    with closing(sqlite3.connect(archive.path)) as connection:
        connection.execute("VACUUM INTO ?", [str(path)])
    return path


def test_a_reader_does_not_block_writes_to_a_restored_backup(archive, tmp_path, monkeypatch):
    monkeypatch.setattr(connections, "BUSY_TIMEOUT_SECONDS", 0.2)
    with (
        Archive(back_up(archive, tmp_path / "backup.db")) as restored,
        closing(sqlite3.connect(restored.path)) as reader,
    ):
        reader.executescript("BEGIN; SELECT * FROM stories")
        push_stories(restored, "a", 1)
        assert restored.search().total == 1


def test_a_backup_that_was_in_use_when_opened_switches_to_wal_at_its_first_write(archive, tmp_path):
    with closing(sqlite3.connect(back_up(archive, tmp_path / "backup.db"))) as reader:
        reader.executescript("BEGIN; SELECT * FROM stories")
        with Archive(tmp_path / "backup.db") as restored:
            assert restored.search().total == 0
            reader.rollback()
            push_stories(restored, "a", 1)
    with closing(sqlite3.connect(tmp_path / "backup.db")) as reader:
        assert reader.execute("PRAGMA journal_mode").fetchone() == ("wal",)


@pytest.mark.parametrize("new_count", [0, 2, 3, 5])
def test_a_cursor_newer_than_the_backup_is_refused(archive, tmp_path, new_count):
    push_stories(archive, "a", 2)
    older_cursor = archive.changes().cursor
    backup = back_up(archive, tmp_path / "backup.db")
    push_stories(archive, "b", 3)
    with Archive(backup) as restored:
        if new_count:
            push_stories(restored, "c", new_count)
        for story in archive.changes(older_cursor).stories:
            with pytest.raises(UsageError, match="newer than the backup"):
                restored.changes(story["cursor"])
        assert len(restored.changes(older_cursor).stories) == new_count


def test_edits_keep_the_rows_of_users_tables(archive):
    push_stories(archive, "a", 1)
    archive.correct(1, "science")
    with archive.database.write_transaction() as connection:
        connection.execute(
            """CREATE TABLE notes (story REFERENCES articles (id) ON DELETE CASCADE,
               label REFERENCES labels (story_id) ON DELETE CASCADE, rank,
               FOREIGN KEY (story, rank) REFERENCES verdicts (story_id, rank) ON DELETE CASCADE)"""
        )
        connection.execute("INSERT INTO notes VALUES (1, 1, 0)")
    assert archive.push([{"id": "a0", "title": "Edited"}]).updated == 1
    archive.correct(1, "business")
    with archive.database.read_transaction() as connection:
        assert connection.execute("SELECT * FROM notes").fetchall() == [(1, 1, 0)]


def test_checkpoints_run_only_under_the_write_lock_and_bound_the_wal(tmp_path, monkeypatch):
    monkeypatch.setattr(connections, "CHECKPOINT_WAL_BYTES", 200_000)
    was_locked, wal_sizes = [], []

    def try_writing(statement):
        if "wal_checkpoint" in statement:
            try:
                other.executescript("BEGIN IMMEDIATE; ROLLBACK")
                was_locked.append(False)
            except sqlite3.OperationalError:
                was_locked.append(True)

    with (
        create_archive(tmp_path / "news.db") as archive,
        closing(sqlite3.connect(archive.path, timeout=0)) as other,
    ):
        with archive.database.read_transaction() as connection:
            assert connection.execute("PRAGMA wal_autocheckpoint").fetchone() == (0,)
            connection.set_trace_callback(try_writing)
        for batch in range(40):
            push_stories(archive, f"{batch}-", 5)
            wal_sizes.append((tmp_path / "news.db-wal").stat().st_size)
    assert set(was_locked) == {True}
    assert max(wal_sizes[5:]) < 400_000


def test_a_batch_that_spans_several_statements_is_stored_and_edited_whole(archive, monkeypatch):
    monkeypatch.setattr(bulk, "_MAX_ROWS", 3)
    for word, category in (("orbit", "science/space"), ("shares", "business/markets")):
        archive.push([{"id": index, "title": f"{word} {index}"} for index in range(8)])
        stored = [(story.title, story.predicted) for story in archive.stories(range(1, 10))]
        assert stored == [(f"{word} {index}", category) for index in range(8)]
