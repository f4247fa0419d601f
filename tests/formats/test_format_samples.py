"""Files of every format version keep opening. scripts/build_format_samples.py adds the present one's."""

import json
import shutil
from pathlib import Path

import pytest

import newscat
from newscat.model.file import FORMAT_VERSION
from newscat.storage.connections import VERSION

DIRECTORIES = sorted(Path(__file__).parent.glob("database-*"))


@pytest.fixture(params=DIRECTORIES, ids=lambda directory: directory.name)
def directory(request):
    return request.param


@pytest.fixture
def expected(directory):
    return json.loads((directory / "expected.json").read_text())


@pytest.fixture
def archive(directory, tmp_path):
    with newscat.Archive(shutil.copy(directory / "archive.db", tmp_path)) as archive:
        yield archive


def test_the_present_versions_have_samples():
    assert f"database-{VERSION}-model-{FORMAT_VERSION}" in [directory.name for directory in DIRECTORIES]


def test_a_model_gives_the_verdicts_that_it_gave(directory, expected):
    model = newscat.load(directory / "model.newscat")
    for text, verdict in expected["verdicts"].items():
        if not text:  # A text without evidence has no best guess.
            verdict |= {"confidence": 0, "runner_up": ""}
        confidence = pytest.approx(verdict["confidence"], abs=0.001)
        assert model.classify(text).as_dict() == verdict | {"confidence": confidence}
    assert model.word_shares("jaguar").stories == 2


def test_a_database_holds_what_it_held(archive, expected):
    names = expected["changes"][0]
    assert [{name: story[name] for name in names} for story in archive.changes().stories] == expected[
        "changes"
    ]
    for query, ids in expected["searches"].items():
        assert sorted(story.id for story in archive.search(query).stories) == ids
    assert archive.search(tag="nba").total == archive.tags()[0].stories > 0
    assert [feed.label for feed in archive.feeds() if feed.label] == ["sports"]


def test_a_database_can_still_be_written(archive, expected):
    new = [{"id": "kept", "deleted": True}, {"id": "new", "title": "Celtics sign a guard from Lisbon"}]
    pushed = archive.push(new)
    assert (pushed.added, pushed.deleted) == (1, 1)
    assert [story.tags for story in archive.search("lisbon guard").stories] == [("nba",)]
    assert len(archive.changes(expected["changes"][-1]["cursor"]).stories) == 2
    assert archive.restore_model().model.threshold == 0.5
    assert archive.story(1).basis == "person"


def read_schema(archive):
    with archive.database.read_transaction() as connection:
        return connection.execute(
            """SELECT master.type, master.name, columns.name FROM sqlite_master AS master
               LEFT JOIN pragma_table_info(master.name) AS columns ORDER BY 2, columns.cid"""
        ).fetchall()


def test_migrations_lead_to_the_tables_of_a_new_database(archive, tmp_path):
    with newscat.Archive(tmp_path / "new.db") as new:
        assert read_schema(archive) == read_schema(new)
