"""What the bundled model and a tree's rules say about stories."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import newscat
from newscat.exceptions import UsageError
from newscat.model.file import BUNDLED_PATH
from newscat.taxonomy.tree import Tree
from newscat.text.stories import Stories
from newscat.training.model_updates import extend_tree

ROOT = Path(__file__).parents[2]
CLEAR = {
    "Central bank raises interest rates again as inflation stays high": "business/economy",
    "Defending champion wins five-set Wimbledon final on Centre Court": "sports/tennis",
    "Astronomers spot a distant exoplanet with the Webb telescope": "science/space",
    "Ransomware gang exploits a zero-day flaw in VPN software": "technology/security",
    "Bitcoin price tumbles as crypto investors sell their tokens": "business/crypto",
    "Refactoring a Python function with list comprehensions and generators": "technology/programming",
    "Ceasefire collapses as airstrikes and shelling resume at the front line": "politics/war",
    "A quick recipe for roast chicken with lemon and garlic": "life/food",
}
WORDS = st.sampled_from(" ".join(CLEAR).split())


@pytest.fixture(scope="module")
def model():
    return newscat.load()


def test_the_bundled_model_is_small_and_has_the_default_tree(model):
    assert BUNDLED_PATH.stat().st_size <= 32_000_000
    assert model.tree == Tree.load(ROOT / "category_tree.yaml")


def test_clear_stories_get_their_path(model):
    verdicts = model.classify(list(CLEAR))
    assert [verdict.predicted for verdict in verdicts] == list(CLEAR.values())
    assert all(verdict.basis == "model" and verdict.confidence > 0.5 for verdict in verdicts)


def test_a_story_gets_one_verdict_alone_and_in_any_batch(model):
    random, words = np.random.default_rng(0), " ".join(CLEAR).split()
    texts = [" ".join(random.choice(words, random.integers(0, 30))) for _ in range(13_000)]
    together = list(model.classify(texts))
    assert together == list(model.classify(pa.chunked_array([texts[:7], texts[7:]]), threads=1))
    for text, verdict in zip(texts[::200], together[::200], strict=True):
        alone = model.classify(text)
        assert (alone.path, alone.basis, alone.also) == (verdict.path, verdict.basis, verdict.also)
        assert alone.confidence == pytest.approx(verdict.confidence, abs=1e-5)


@pytest.mark.parametrize(
    ("text", "basis"),
    [
        ("", "too-few-words"),
        ("Update", "too-few-words"),
        ("Regeringen lade på måndagen fram sin budget för nästa år", "other-language"),
        ("รัฐบาลอนุมัติงบประมาณสำหรับปีหน้า", "other-language"),
    ],
)
def test_abstention_gives_misc_and_its_basis(model, text, basis):
    verdict = model.classify(text)
    assert (verdict.path, verdict.basis, verdict.placed) == (("misc",), basis, False)
    forced = model.classify(text, threshold=0)
    assert (len(forced.path), forced.basis) == (2, "model")


def test_under_the_threshold_keywords_decide_or_the_guess_is_kept(model):
    ruled = model.classify("A quiet day at Wimbledon", threshold=1)
    assert (ruled.predicted, ruled.basis) == ("sports/tennis", "rule")
    text = "Striker scores twice in the derby win"
    unsure = model.classify(text, threshold=1)
    assert (unsure.path, unsure.basis) == (("misc",), "low-confidence")
    assert unsure.runner_up == model.classify(text, threshold=0).path


@pytest.mark.parametrize("text", ["", "🎉🎉 🚀", "qzxv wvkq jjxq zzqk", "!!! ???", "asdf", "1.2.3"])
def test_a_text_without_evidence_has_no_best_guess(model, text):
    explanation = model.explain(text)
    verdict = explanation.verdict
    assert (verdict.placed, verdict.runner_up, verdict.confidence, explanation.reasons) == (False, (), 0, ())


def test_a_keyword_does_not_override_near_zero_odds(model):
    text = "Bizarre own goal ends the derby as the goalkeeper and striker collide"
    assert model.probabilities([text])[0, model.tree.paths.index(("misc",))] < 0.02
    verdict = model.classify(text, threshold=1)
    assert (verdict.basis, verdict.runner_up) == ("low-confidence", ("sports", "soccer"))


def test_a_keyword_selects_an_untrained_category(model):
    tree = model.tree.merged(Tree.from_dict({"misc": {"children": {"derbies": {"keywords": ["derby"]}}}}))
    verdict = extend_tree(model, tree).classify("The goalkeeper saves a penalty in the derby", threshold=1)
    assert (verdict.predicted, verdict.basis) == ("misc/derbies", "rule")


def test_pooling_adds_the_best_subcategory_score_to_its_top(model):
    stories = Stories.from_texts(list(CLEAR))
    scores = replace(model, pooled_columns=()).score_stories(stories).scores
    best_scores = np.array([scores[branch].max(axis=0) for branch in model.layout.branches.values()])
    expected = scores[:8] + best_scores - best_scores.mean(axis=0)
    assert model.score_stories(stories).scores[:8] == pytest.approx(expected, abs=1e-4)


def test_confidence_is_the_platt_scaled_probability(model):
    text = "Thoughts on a long week"
    probability = model.probabilities([text])[0, :8].max()
    scaled = replace(model, calibration=replace(model.calibration, acceptance=(2.0, np.log(3))))
    odds = 3 * (probability / (1 - probability)) ** 2
    assert scaled.classify(text).confidence == pytest.approx(odds / (1 + odds), abs=1e-5)


def test_edited_keywords_work_without_training(model):
    tops = model.tree.as_dict()
    tops["life"]["children"]["food"]["keywords"] = ["zorbleberry"]
    text = "Thoughts on the zorbleberry"
    assert model.classify(text, threshold=1).basis == "low-confidence"
    assert model.with_rules(Tree.from_dict(tops)).classify(text, threshold=1).predicted == "life/food"
    del tops["life"]
    with pytest.raises(UsageError, match="lacks the model's life"):
        model.with_rules(Tree.from_dict(tops))


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("The JAGUAR hunts in the rain forest", ("cats",)),
        ("The jaguar has a new engine", ("cars",)),
        ("A new engine", ()),
        ("A snow leopard", ("cats",)),
        ("Snow fell on the leopard", ()),
    ],
)
def test_keyword_model_applies_any_all_and_none(text, path):
    tree = Tree.from_dict(
        {
            "cats": {"keywords": ["jaguar", "snow leopard"], "not": ["engine"]},
            "cars": {"must": ["jaguar", "engine"]},
        }
    )
    assert newscat.Model.from_rules(tree).classify(text).path == path


def test_a_story_that_fits_two_categories_keeps_both(model):
    chip_makers = ("Nvidia", "Intel", "AMD", "Qualcomm")
    verdicts = model.classify(
        [f"{name} quarterly earnings beat forecasts on chip sales" for name in chip_makers]
    )
    assert {"business", "technology"} in [{path[0] for path in (v.path, *v.also)} for v in verdicts]
    assert not model.classify("Defending champion wins five-set Wimbledon final").also


def test_footer_or_repetition_does_not_change_the_verdict(model):
    title, text = "Rates held", "The central bank left interest rates unchanged, citing inflation."
    plain = model.classify(text, title)
    assert model.classify(f"{text} The post {title} appeared first on Football Daily.", title) == plain
    assert model.classify(f"{text} " * 50, title).confidence == pytest.approx(plain.confidence, abs=0.03)


@settings(max_examples=30)
@given(
    st.lists(WORDS, max_size=8).map(" ".join),
    st.lists(WORDS | st.text(max_size=5), max_size=30).map(" ".join),
)
def test_an_explanation_adds_up_to_the_score(model, title, text):
    reasons = model.explain(text, title, threshold=0).reasons
    assert len(reasons) == 2
    for reason in reasons:
        assert reason.bias + sum(item.weight for item in reason.evidence) == pytest.approx(
            reason.score, abs=1e-3
        )
    unbent = replace(model, calibration=replace(model.calibration, bend=0))
    probabilities = np.log(unbent.probabilities([text], [title])[0, :8])
    assert reasons[0].score == pytest.approx(probabilities.max() - probabilities.mean(), abs=1e-3)


def test_explanation_spans_locate_their_words(model):
    text = "Café owners cheer a Wimbledon win"
    strongest = model.explain(text, threshold=0).reasons[0].evidence[0]
    assert [text[start:end] for start, end in strongest.text_spans] == ["Wimbledon"]


def test_words_show_their_shares(model, run):
    google = model.word_shares("Google")
    assert google.home[0] == "technology"
    assert sum(share for path, share in google.shares.items() if len(path) == 1) == pytest.approx(1)
    assert "the: belongs to misc" in run("words", "the").stdout
    assert {"wimbledon", "tennis"} <= {term for term, _ in model.telling_terms("tennis", 30)}
