import json
import shutil
from dataclasses import replace

import pytest
from archive_fixtures import (
    TREE,
    WORDS,
    create_archive,
    export_by_external_id,
    generate_records,
    raise_interrupt,
    train_default_model,
    train_swapped_model,
    train_tennis_model,
)

from newscat.archive import Archive
from newscat.exceptions import NewscatError, NotFoundError, UsageError
from newscat.storage import corpus
from newscat.taxonomy.tree import Tree

SWAP = {("science", "food", 10), ("food", "science", 10)}
WITH_KEYWORD = Tree(
    tuple(replace(top, keywords=("zzz",)) if top.name == "food" else top for top in TREE.tops)
)


@pytest.fixture
def archive(tmp_path, monkeypatch):
    monkeypatch.setattr(corpus, "BATCH_STORIES", 7)
    with create_archive(tmp_path / "news.db") as archive:
        yield archive


def list_moves(result):
    return {(move.before, move.after, move.stories) for move in result.moves}


def test_a_new_model_moves_stories_and_is_recorded_on_each(archive):
    result = archive.rescore(train_swapped_model())
    assert (result.stories, result.moved, list_moves(result)) == (40, 20, SWAP)
    assert {story["model"] for story in export_by_external_id(archive).values()} == {result.model.digest[:12]}
    assert export_by_external_id(archive)["food-0"]["predicted"] == "science"
    assert archive.rescore().stories == 0


def test_a_correction_outlasts_another_model_and_another_tree(archive):
    story_id = export_by_external_id(archive)["food-0"]["id"]
    archive.correct(story_id, "tennis")
    assert archive.rescore(train_swapped_model()).moved == 19
    result = archive.rescore(train_tennis_model(), change_tree=True)
    assert (result.corrections, result.labels_outside_tree) == (1, ("sports/tennis",))
    story = export_by_external_id(archive)["food-0"]
    assert (story["predicted"], story["basis"]) == ("sports/tennis", "person")


def test_another_tree_needs_the_flag(archive):
    before = archive.active_model
    with pytest.raises(UsageError, match=r"adds wimbledon.*drops sports.*change_tree"):
        archive.rescore(train_tennis_model())
    assert archive.active_model == before


def test_a_tree_that_only_gains_categories_needs_no_flag(tmp_path, request):
    path = shutil.copy(request.config.rootpath / "tests/formats/database-1-model-1/archive.db", tmp_path)
    with Archive(path) as archive:
        own_rules = Tree.from_dict({"sports": {"children": {"golf": {"keywords": ["zymurgy"]}}}})
        archive.rescore(tree=archive.tree.merged(own_rules))
        old_paths, label = set(archive.tree.paths), archive.story(1).predicted
        assert archive.rescore("bundled").labels_outside_tree == ()
        assert old_paths < set(archive.tree.paths)
        assert (archive.story(1).predicted, archive.story(1).basis) == (label, "person")
        assert [feed.label for feed in archive.feeds() if feed.label] == ["sports"]
        assert archive.tree.nodes["sports", "golf"].keywords == ("zymurgy",)
        assert archive.tree.nodes["sports", "chess"].keywords
        assert all(story.iptc for story in archive.search(limit=500) if story.placed)


@pytest.mark.parametrize("is_repeated", [True, False])
def test_a_stopped_run_goes_on_where_it_was(archive, is_repeated):
    with pytest.raises(KeyboardInterrupt):
        archive.rescore(train_swapped_model(), report=raise_interrupt)
    assert archive.rescore(train_swapped_model() if is_repeated else None).stories == 33
    assert list_moves(archive.restore_model()) == SWAP
    assert export_by_external_id(archive)["food-0"]["predicted"] == "food"


def test_a_story_edited_during_the_run_keeps_the_verdict_on_its_new_text(archive):
    def edit_story(step, done, total):
        with Archive(archive.path) as other:
            other.push([{"id": "sports/tennis-9", "title": WORDS["sports/soccer"]}])

    archive.rescore(train_swapped_model(), report=edit_story)
    assert export_by_external_id(archive)["sports/tennis-9"]["predicted"] == "sports/soccer"


def test_a_run_gives_way_to_a_later_one(archive):
    def start_second_run(step, done, total):
        with Archive(archive.path) as other:
            other.restore_model()

    with pytest.raises(NewscatError, match="Another command"):
        archive.rescore(train_swapped_model(), report=start_second_run)
    assert export_by_external_id(archive)["food-9"]["predicted"] == "food"


def test_keywords_and_threshold_apply_without_training_and_outlast_a_new_model(archive):
    archive.push([{"id": "odd", "title": "zzz 8080 9090"}])
    assert list_moves(archive.rescore(tree=WITH_KEYWORD, threshold=0.6)) == {("unplaced", "food", 1)}
    assert archive.rescore(train_swapped_model()).model.threshold == 0.6
    assert export_by_external_id(archive)["odd"]["basis"] == "rule"
    assert ("food", "unplaced", 1) in list_moves(archive.rescore(tree=TREE))


def test_a_tree_of_keywords_alone_can_be_replaced(tmp_path):
    def build_tree(**keywords):
        return Tree.from_dict({name: {"keywords": [word]} for name, word in keywords.items()})

    with Archive(tmp_path / "rules.db") as archive:
        archive.rescore(type(train_default_model()).from_rules(build_tree(food="oven")))
        archive.push([{"id": 1, "title": "A new kiln for the old town"}])
        with pytest.raises(UsageError, match="change_tree"):
            archive.rescore(tree=build_tree(craft="kiln"))
        assert list_moves(archive.rescore(tree=build_tree(food="oven", craft="kiln"))) == {
            ("unplaced", "craft", 1)
        }


def test_a_damaged_model_changes_nothing(archive, tmp_path):
    (tmp_path / "cut.newscat").write_bytes(train_swapped_model().to_bytes()[:-100])
    before = export_by_external_id(archive)
    with pytest.raises(NewscatError, match=r"cut\.newscat"):
        archive.rescore(tmp_path / "cut.newscat")
    with pytest.raises(NewscatError, match="no previous model"):
        archive.restore_model()
    assert archive.rescore().stories == 0
    assert export_by_external_id(archive) == before


def test_the_command_shows_what_moved(archive, tmp_path, run):
    train_swapped_model().save(tmp_path / "m.newscat")
    shown = run("rescore", "--db", archive.path, "--model", tmp_path / "m.newscat").stdout
    assert "Rescored 40 stories with m.newscat" in shown
    assert ["10", "science", "food"] in map(str.split, shown.splitlines())


def test_tagging_leaves_the_categories_alone_and_covers_new_stories(archive):
    before = export_by_external_id(archive)
    assert archive.add_tag("Tennis", train_tennis_model()).stories == 10
    archive.push(generate_records("sports/tennis-late", WORDS["sports/tennis"], 1))
    after = export_by_external_id(archive)
    assert all((story["tags"] == ["Tennis"]) == ("tennis" in own_id) for own_id, story in after.items())
    assert all(after[own_id]["predicted"] == story["predicted"] for own_id, story in before.items())

    cursor = archive.changes().cursor
    assert archive.remove_tag("tennis") == 11
    assert [story["tags"] for story in archive.changes(cursor).stories] == [[]] * 11
    with pytest.raises(NotFoundError):
        archive.remove_tag("tennis")


def test_stopped_tagging_is_finished_by_the_same_call_and_another_model_replaces_it(archive):
    with pytest.raises(KeyboardInterrupt):
        archive.add_tag("food", train_default_model(), report=raise_interrupt)
    assert [tag.complete for tag in archive.tags()] == [False]
    totals = set()
    assert archive.add_tag(
        "food", train_default_model(), report=lambda step, done, total: totals.add(total)
    ).complete
    assert totals == {33}
    assert {own_id[:4] for own_id, story in export_by_external_id(archive).items() if story["tags"]} == {
        "food"
    }
    archive.add_tag("food", train_swapped_model())
    assert {own_id[:4] for own_id, story in export_by_external_id(archive).items() if story["tags"]} == {
        "scie"
    }


@pytest.mark.parametrize("name", ["", "a\nb", "x" * 61, "fod"])
def test_a_tag_needs_a_name_that_means_something(archive, name):
    with pytest.raises(UsageError):
        archive.add_tag(name, train_default_model())
    assert archive.tags() == []


def test_the_tags_command_takes_the_database_on_either_side(archive, run):
    archive.add_tag("nets", train_tennis_model())
    assert json.loads(run("tags", "--db", archive.path, "--json").stdout)["tags"][0]["stories"] == 10
    assert "nets" in run("tags", "--db", archive.path, "list").stdout
    assert "10" in run("tags", "remove", "nets", "--db", archive.path).stdout
