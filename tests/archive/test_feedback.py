import pytest
from archive_fixtures import (
    UNKNOWN,
    WORDS,
    export_by_external_id,
    generate_records,
    label_stories,
    read_labels,
    train_default_model,
    train_tennis_model,
)
from cli_runner import invoke_command

from newscat.exceptions import NewscatError, NotFoundError, UsageError
from newscat.storage import corpus
from newscat.training.api import train


def test_a_label_wins_at_once_survives_an_edit_and_can_be_withdrawn(archive):
    story_id = export_by_external_id(archive)["food-0"]["id"]
    assert archive.correct(story_id, "SOCCER") == ("sports", "soccer")
    archive.push([{"id": "food-0", "title": WORDS["science"]}])
    assert read_labels(archive) == {story_id: "sports/soccer"}
    assert archive.uncorrect(story_id)
    assert not archive.uncorrect(story_id)
    assert export_by_external_id(archive)["food-0"]["predicted"] == "science"
    with pytest.raises(UsageError, match="Did you mean 'science'"):
        archive.correct(story_id, "sciense")
    with pytest.raises(NotFoundError):
        archive.correct(10**30, "science")


def test_only_people_and_labelled_feeds_make_training_data(archive):
    with pytest.raises(NewscatError, match="no labelled stories"):
        corpus.read_labelled_stories(archive.path)
    archive.push(generate_records("pot", UNKNOWN, 3, feed="Pots"))
    archive.label_feed("Pots", "food")
    label_stories(archive, "pot-0", "sports/tennis")
    title = export_by_external_id(archive)["pot-0"]["title"]
    archive.push([{"id": "pot-0", "deleted": True}])
    table = corpus.read_labelled_stories(archive.path)
    assert table["category"].to_pylist() == ["sports", "food", "food"]
    assert table["title"][0].as_py() == title
    assert set(train(archive.path).tree.paths) == {("food",), ("sports",), ("sports", "tennis")}
    assert len(corpus.replace_databases_with_tables([archive.path], labelled=False)[0]) == 42


def correct(archive, *arguments):
    return invoke_command("correct", *arguments, "--db", archive.path, "--json").json


def test_the_commands_correct_and_undo(archive):
    story = correct(archive, 1, "food")
    assert (story["predicted"], story["basis"]) == ("food", "person")
    assert "sports/tennis (model)" in invoke_command("correct", 1, "--undo", "--db", archive.path).stdout


def test_correct_takes_several_ids_or_a_search(archive):
    assert correct(archive, 1, 2, 3, "sports › soccer")["count"] == 3
    assert read_labels(archive) == dict.fromkeys((1, 2, 3), "sports/soccer")
    correct(archive, 1, 2, 3, "--undo")
    matched_ids = {story.id for story in archive.search("oven", limit=100)}
    assert correct(archive, "--search", "oven", "science", "--dry-run")["count"] == len(matched_ids) > 1
    assert read_labels(archive) == {}
    correct(archive, "--search", "oven", "--category", "food", "science")
    assert read_labels(archive) == dict.fromkeys(matched_ids, "science")
    correct(archive, "--search", "oven", "--undo")
    assert read_labels(archive) == {}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((1, 999, "food"), "no story 999"),
        ((1, "oven", "food"), "'oven' is not a story's id"),
        (("--search", " ", "food"), "ids, or --search"),
        ((1, "--search", "oven", "food"), "but not both"),
        ((1,), "Give a category"),
        ((1, "food", "--undo"), "but not both"),
        ((1, "food", "--add-tag", "missing"), "no tag 'missing'"),
    ],
)
def test_an_invalid_correction_stores_nothing(archive, arguments, message):
    with pytest.raises(NewscatError, match=message):
        correct(archive, *arguments)
    assert read_labels(archive) == {}


def test_a_correction_covers_duplicates_and_either_copy_undoes_it(archive):
    story = {"id": "wire", "title": WORDS["food"], "url": "https://wire.example/2026/a-long-recipe"}
    archive.push([story | {"feed": "First"}, story | {"feed": "Second"}])
    archive.correct(41, "science")
    assert archive.story(42).predicted == "science"
    assert not {41, 42} & {story.id for story in archive.search(exclude="science", limit=100)}
    assert not {41, 42} & {question.id for question in archive.review(100)}
    cause = archive.explain(42).cause
    assert (cause.kind, [label.id for label in cause.labels]) == ("duplicate", [41])
    assert archive.uncorrect(42)
    assert [(story.predicted, story.basis) for story in archive.stories([41, 42])] == [("food", "model")] * 2


def list_tagged(archive, name):
    return {key for key, story in export_by_external_id(archive).items() if name in story["tags"]}


def test_a_tag_label_wins_at_once_and_outlasts_an_edit_and_a_new_model(archive):
    archive.add_tag("tennis", train_default_model())
    by_model = list_tagged(archive, "tennis")
    correct(archive, 1, "--remove-tag", "tennis")
    assert correct(archive, 31, "--add-tag", "TENNIS")["tags"] == ["tennis"]
    archive.push(
        [{"id": "sports/tennis-0", "title": WORDS["sports/tennis"]}, {"id": "food-0", "title": WORDS["food"]}]
    )
    assert list_tagged(archive, "tennis") == by_model - {"sports/tennis-0"} | {"food-0"}
    archive.add_tag("tennis", train_tennis_model())
    assert [story.tags for story in archive.stories([1, 31])] == [(), ("tennis",)]
    correct(archive, 1, 31, "--add-tag", "tennis", "--undo")
    archive.learn()
    assert list_tagged(archive, "tennis") == by_model


@pytest.mark.parametrize("has_model", [False, True])
def test_a_tag_learns_from_its_labels(archive, has_model):
    archive.add_tag("tennis", train_default_model() if has_model else None)
    by_model = list_tagged(archive, "tennis")
    archive.correct_tag("tennis", range(11, 17))
    assert archive.learn()[0].tags == ("tennis",)
    archive.push([{"id": "new", "title": WORDS["sports/soccer"]}])
    added = list_tagged(archive, "tennis") - by_model
    assert by_model < list_tagged(archive, "tennis")
    assert "new" in added
    assert added <= {"new", *(f"sports/soccer-{index}" for index in range(10))}
    assert len(added) >= 1 + 6 + 3, "Three of the four unlabelled stories must follow."
    assert not archive.needs_learning()
