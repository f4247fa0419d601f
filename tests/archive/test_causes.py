from dataclasses import replace

import pytest
from archive_fixtures import TREE, WORDS, create_archive, generate_records

from newscat.taxonomy.tree import Tree


@pytest.fixture
def archive(tmp_path):
    with create_archive(tmp_path / "news.db", each=2) as archive:
        yield archive


def explain_pushed(archive, title, **fields):
    """Push a story, and return its cause after checking that the verdict is the one that it shows."""
    archive.push([{"id": "explained", "title": title, **fields}])
    story = archive.story(archive.last_story_id)
    explanation = archive.explain(story.id)
    assert (explanation.verdict.path, explanation.verdict.basis) == (story.path, story.basis)
    for reason in explanation.reasons:
        assert reason.bias + sum(item.weight for item in reason.evidence) == pytest.approx(
            reason.score, abs=1e-3
        )
    return explanation.cause


def test_words_decide_a_clear_story_and_nothing_an_unknown_one(archive):
    assert explain_pushed(archive, WORDS["food"]).kind == "words"
    assert explain_pushed(archive, "8080 9090").kind == "unplaced"


def test_a_keyword_is_named(archive):
    archive.rescore(
        tree=Tree(tuple(replace(top, keywords=("8080",) * (top.name == "food")) for top in TREE.tops))
    )
    cause = explain_pushed(archive, "8080 9090")
    assert (cause.kind, "“8080”" in cause.summary) == ("keyword", True)


def test_the_prior_is_named_where_the_words_alone_would_not_place_it(archive):
    archive.push(generate_records("blog", WORDS["science"], 12, feed="Sky"))
    cause = explain_pushed(archive, "8080 9090", feed="Sky")
    assert (cause.kind, "Sky are in science" in cause.summary) == ("prior", True)


def test_the_label_of_a_feed_is_named_before_and_after_learning(archive):
    archive.push([{"id": "first", "title": "1010", "feed": "Wire"}])
    archive.label_feed("Wire", "science")
    cause = explain_pushed(archive, "8080 9090", feed="Wire")
    assert (cause.kind, "feed Wire" in cause.summary) == ("feed-label", True)
    explain_pushed(archive, WORDS["food"], feed="Wire")
    archive.learn()
    assert explain_pushed(archive, WORDS["food"], feed="Wire").kind == "feed-label"


def test_a_rule_is_named(archive):
    archive.add_rule("lab ovens", "oven", action="category", value="science")
    cause = explain_pushed(archive, WORDS["food"])
    assert (cause.kind, "“lab ovens”" in cause.summary) == ("rule", True)


def test_a_correction_is_explained_beside_the_verdict_that_it_replaced(archive):
    archive.correct(1, "food")
    explanation = archive.explain(1)
    assert (explanation.cause.kind, explanation.reasons[0].path) == ("correction", ("food",))
    assert explanation.model_verdict.predicted == "sports/tennis"
