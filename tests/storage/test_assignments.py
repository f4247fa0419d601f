"""A label applies to the story's duplicates."""

import pytest
from archive_helpers import create_archive, search_ids, store_story

from newscat.storage import corpus
from newscat.storage.assignments import Override, find_override, set_label
from newscat.storage.writing import delete_stories

HEADLINE = "Court fines Acme $5 million"
URL = "https://example.org/acme"


@pytest.fixture
def archive(tmp_path):
    """Stories 1 and 2 are duplicates, and 3 is unrelated."""
    with create_archive(tmp_path / "news.db") as archive:
        store_story(archive, HEADLINE, feed_id=1, url=URL)
        store_story(archive, HEADLINE, "business/markets", feed_id=2, url=URL)
        store_story(archive, "Probe reaches its orbit", feed_id=1)
        yield archive


def get_assignments(archive):
    return {story.id: (story.predicted, story.basis) for story in archive.stories(range(1, 9))}


def test_a_correction_moves_duplicates_and_later_copies_until_it_is_undone(archive):
    before, cursor = get_assignments(archive), archive.changes().cursor
    archive.correct(2, "misc/crime")
    assert {story["id"] for story in archive.changes(cursor).stories} == {1, 2}
    store_story(archive, HEADLINE, "business/autos", feed_id=3, url=URL)
    assert get_assignments(archive) == before | dict.fromkeys([1, 2, 4], ("misc/crime", "person"))
    assert search_ids(archive, exclude="misc") == [3]
    assert archive.search().categories == {"misc": 1, "misc/crime": 1, "science": 1, "science/space": 1}
    with archive.database.read_transaction() as connection:
        assert corpus.count_labels(connection) == {"misc/crime": 1}
        assert [find_override(connection, story_id) for story_id in (1, 2, 3)] == [
            Override("duplicate", 2),
            Override("label", 2),
            None,
        ]
    archive.uncorrect(2)
    assert get_assignments(archive) == before | {4: ("business/autos", "model")}


def test_a_story_keeps_its_own_label_and_the_others_take_the_latest(archive):
    store_story(archive, HEADLINE, feed_id=3, url=URL)
    with archive.database.write_transaction() as connection:
        set_label(connection, 2, ("misc",))
        set_label(connection, 1, ("business",))
    assert [story.predicted for story in archive.stories([1, 2, 4])] == ["business", "misc", "business"]
    archive.uncorrect(1)
    assert [story.predicted for story in archive.stories([1, 2, 4])] == ["misc"] * 3


@pytest.mark.parametrize("edited_id", [1, 2, None])
def test_a_label_no_longer_applies_once_the_stories_are_not_duplicates(archive, edited_id):
    archive.correct(1, "misc/crime")
    if edited_id:
        store_story(
            archive, "Shares rally on rate hopes", "business/markets", id=edited_id, feed_id=edited_id
        )
    else:
        with archive.database.write_transaction() as connection:
            delete_stories(connection, [1])
    assert get_assignments(archive)[2] == ("business/markets", "model")
