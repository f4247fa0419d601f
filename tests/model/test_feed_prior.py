"""The prior from a story's feed."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import newscat
from newscat.exceptions import UsageError
from newscat.model.feed_prior import FEED_EVIDENCE
from newscat.model.hints import HINT_EVIDENCE, build_hint

PROGRAMMING_BLOG = [
    "Generic functions and type inference in Rust",
    "Writing unit tests for a JavaScript library",
    "A faster parser for our compiler",
    "Python decorators and closures explained",
    "Refactoring a large Java codebase",
    "Pattern matching in functional programming languages",
    "Debugging async code in TypeScript",
    "How git rebase rewrites commits",
    "Monads for Haskell programmers",
]
NEWSPAPER = [
    "Central bank raises interest rates as inflation stays high",
    "Stocks fall on weak quarterly earnings",
    "Senate passes the spending bill after a long debate",
    "Voters go to the polls in a close election",
    "Defending champion wins the Wimbledon final",
    "Singer announces a new album and concert tour",
    "A quick recipe for roast chicken with lemon",
    "Astronomers spot a distant exoplanet",
    "Police arrest a suspect after a robbery",
]
SWEDISH = "Regeringen lade på måndagen fram sin budget för nästa år"
TITLES = st.lists(
    st.sampled_from([*PROGRAMMING_BLOG, *NEWSPAPER, SWEDISH, "", "Update"]), min_size=1, max_size=20
)


@pytest.fixture(scope="module")
def model():
    return newscat.load()


def sum_statistics(model, titles):
    return model.score_batch(None, titles).feed_statistics.sum(axis=0)


def classify_in_feed(model, title, feed_titles):
    statistics = sum_statistics(model, feed_titles)[None]
    return model.score_batch(None, [title]).classify(feed_statistics=statistics)[0]


@pytest.mark.parametrize("title", ["Some thoughts on naming things", "Part two", "Closures"])
def test_a_narrow_feed_assigns_a_story_with_little_evidence(model, title):
    verdict = classify_in_feed(model, title, PROGRAMMING_BLOG)
    assert (verdict.predicted, verdict.basis) == ("technology/programming", "model")


@pytest.mark.parametrize("title", NEWSPAPER)
def test_a_clear_story_keeps_its_category_in_a_narrow_feed(model, title):
    assert classify_in_feed(model, title, PROGRAMMING_BLOG * 100).path == model.classify(None, title).path


@pytest.mark.parametrize("title", ["Some thoughts on naming things", "Part two", *PROGRAMMING_BLOG])
def test_a_general_feed_changes_nothing(model, title):
    assert classify_in_feed(model, title, NEWSPAPER) == model.classify(None, title)


def test_the_prior_grows_with_the_story_count(model):
    batch = model.score_batch(None, ["Part two"] * 4)
    statistics = np.array([sum_statistics(model, PROGRAMMING_BLOG[:count]) for count in (0, 1, 3, 9)])
    log_odds = batch.compute_prior(statistics)[model.tree.paths.index(("technology",))]
    assert log_odds[0] == 0
    assert (np.diff(log_odds) > 0).all()


def test_stories_without_evidence_or_in_another_language_add_nothing(model):
    assert not model.score_batch(None, ["", "🎉", SWEDISH]).feed_statistics.any()
    assert classify_in_feed(model, SWEDISH, PROGRAMMING_BLOG) == model.classify(None, SWEDISH)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(TITLES, TITLES)
def test_statistics_are_additive_and_rows_are_independent(model, titles, other_titles):
    total = sum_statistics(model, titles) + sum_statistics(model, other_titles)
    # Rounding may differ by one unit for a story between batches of different sizes.
    assert abs(total - sum_statistics(model, other_titles + titles)).max() <= len(titles + other_titles)
    batch = model.score_batch(None, titles)
    statistics = np.zeros((len(titles), model.feed_statistics_size), np.int64)
    statistics[0] = total
    assert batch.classify(feed_statistics=statistics)[1:] == model.classify(None, titles)[1:]


def test_an_explanation_lists_the_prior_and_adds_up(model):
    title, statistics = "Some thoughts on naming things", sum_statistics(model, PROGRAMMING_BLOG)
    explanation = model.explain(None, title, feed_statistics=statistics)
    assert explanation.verdict == classify_in_feed(model, title, PROGRAMMING_BLOG)
    assert len(explanation.reasons) == 2
    for reason in explanation.reasons:
        weights = {item.term: item.weight for item in reason.evidence}
        assert weights[FEED_EVIDENCE] > 1
        assert reason.bias + sum(weights.values()) == pytest.approx(reason.score, abs=1e-3)


@pytest.mark.parametrize(
    ("tags", "link", "expected"),
    [
        (["Sport", "Horse-racing"], "https://example.org/sport/2026/01/a-long-slug/", "sport horse racing"),
        ([], "https://example.org/us/personal-finance/story.html?from=a/b/c", "personal finance"),
        ([], "https://example.org/en-US/p/38", ""),
        ([], "https://example.org/a-long-slug/", ""),
        ([], "https://[broken", ""),
        (list("abcdefghijklmnop"), "", "a b c d e f g h i j k l"),
    ],
)
def test_a_hint_holds_the_tags_and_the_link_directories(tags, link, expected):
    assert build_hint(tags, link) == expected


def test_a_hint_is_evidence_and_leaves_spans_in_place(model):
    text, hint = "A long weekend of surprises", build_hint(["Chess"])
    explanation = model.explain(text, hint=hint)
    assert list(model.score_batch([text], hints=[hint]).classify()) == [explanation.verdict]
    assert explanation.verdict.predicted == "sports/chess"
    for reason in explanation.reasons:
        assert reason.evidence[0].term == HINT_EVIDENCE
        assert reason.bias + sum(item.weight for item in reason.evidence) == pytest.approx(
            reason.score, abs=1e-3
        )
        assert all(
            text[start:end].lower() == item.term for item in reason.evidence for start, end in item.text_spans
        )


def test_a_hint_triggers_no_keyword_and_hides_no_language(model):
    hint = build_hint(["Chess", "Government", "Politics", "World news", "Latest stories"])
    batch = model.score_batch(None, ["A long weekend of surprises", SWEDISH], [hint, hint])
    assert [verdict.basis for verdict in batch.classify(threshold=1)] == ["low-confidence", "other-language"]


def test_the_prior_applies_to_any_single_label_model():
    texts = {
        "cats": ["purring kitten", "kitten fur", "jaguar fur"],
        "cars": ["engine oil", "fast engine", "jaguar engine"],
    }
    model = newscat.train(
        {"text": [*texts["cats"], *texts["cars"]] * 4, "category": (["cats"] * 3 + ["cars"] * 3) * 4}
    )
    for label, feed_titles in texts.items():
        assert classify_in_feed(model, "jaguar", feed_titles * 3).predicted == label


def test_a_model_of_tags_has_no_prior(model):
    tag_model = replace(model, multilabel=True)
    assert not sum_statistics(tag_model, PROGRAMMING_BLOG).any()
    batch, statistics = tag_model.score_batch(None, ["Part two"]), sum_statistics(model, PROGRAMMING_BLOG)
    assert list(batch.classify(feed_statistics=statistics[None])) == list(batch.classify())


def test_statistics_of_another_shape_are_refused(model):
    with pytest.raises(UsageError, match=r"`feed_statistics` must have the shape \(1, 90\)"):
        model.score_batch(None, ["Part two"]).classify(feed_statistics=np.zeros((1, 65), np.int64))
