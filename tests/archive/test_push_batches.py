"""A push categorizes one batch while it writes the one before."""

import gc
import sys

import pytest
from archive_fixtures import WORDS, create_archive

from newscat.archive import Archive, pushed_rows
from newscat.exceptions import UsageError

BATCH_ROWS = 4
SUBJECTS = list(WORDS.values())


@pytest.fixture
def archive(tmp_path, monkeypatch):
    monkeypatch.setattr(pushed_rows, "BATCH_ROWS", BATCH_ROWS)
    with create_archive(tmp_path / "news.db", each=0) as archive:
        yield archive


def build_records(ids):
    return [
        {
            "id": story_id,
            "title": f"{SUBJECTS[index % len(SUBJECTS)]} {index}",
            "feed": f"Feed {story_id % 3}",
            "published": 1_760_000_000 + 3600 * index,
            "deleted": index == 13,
        }
        for index, story_id in enumerate(ids)
    ]


def read_tables(archive):
    tables = ("filings", "verdicts", "tallies", "feed_statistics", "changes", "search_words", "event_terms")
    with archive.database.read_transaction() as connection:
        return {table: connection.execute(f"SELECT * FROM {table}").fetchall() for table in tables}


@pytest.mark.parametrize("period", [100, 3, 9])
def test_one_push_equals_a_push_for_each_batch(archive, tmp_path, period):
    records = build_records(index % period for index in range(22))
    outcomes, expected_outcomes = [], []
    archive.push(records, on_outcome=outcomes.append)
    with create_archive(tmp_path / "expected.db", each=0) as expected:
        for start in range(0, len(records), BATCH_ROWS):
            expected.push(records[start : start + BATCH_ROWS], on_outcome=expected_outcomes.append)
        assert read_tables(archive) == read_tables(expected)
    assert [(row.status, row.id) for row in outcomes] == [(row.status, row.id) for row in expected_outcomes]


def test_the_batches_before_an_invalid_row_are_stored(archive):
    records, outcomes = build_records(range(12)), []
    records[9]["published"] = "soon"
    settings = gc.get_threshold(), sys.getswitchinterval()
    with pytest.raises(UsageError, match="row 10: published"):
        archive.push(records, on_outcome=outcomes.append)
    assert len(read_tables(archive)["filings"]) == len(outcomes) == 2 * BATCH_ROWS
    assert (gc.get_threshold(), sys.getswitchinterval()) == (
        settings[0],
        pytest.approx(settings[1], abs=2e-6),
    )


def test_a_planned_batch_sees_what_another_process_has_pushed_since(archive):
    records = build_records(range(8))

    def push_concurrently(_step, done_count, _total):
        if done_count == BATCH_ROWS:
            with Archive(archive.database.path) as other:
                other.push([records[5] | {"title": "An earlier version"}, records[6]])

    pushed = archive.push(records, report=push_concurrently)
    assert (pushed.added, pushed.updated, pushed.unchanged) == (6, 1, 1)
    assert not archive.search("earlier version").stories
