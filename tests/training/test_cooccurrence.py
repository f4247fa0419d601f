import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from training_stories import compute_accuracy, generate_stories, get_label_words, predict_labels, train_model

from newscat.exceptions import UsageError
from newscat.training import cooccurrence

LABELS = tuple("abcdef")
STORIES = generate_stories(600, LABELS, signal_share=0.2)
TEST_STORIES = generate_stories(2000, LABELS, signal_share=0.2, seed=1)


def add_stories(stories, extra):
    return {name: stories[name] + extra[name] for name in stories}


@pytest.mark.parametrize("strays", [list("rstuvwxyz"), ["none"] * 4 + ["TBD"] * 3 + ["aa", "bb"]])
def test_stray_labels_cost_under_half_a_point(strays):
    clean = {name: column[9:] for name, column in STORIES.items()}
    model = train_model({**STORIES, "category": strays + clean["category"]}, calibrate=False)
    expected = compute_accuracy(train_model(clean, calibrate=False), TEST_STORIES)
    assert compute_accuracy(model, TEST_STORIES) > expected - 0.005
    assert {label for label in strays if strays.count(label) == 1} <= set(model.about["stray_labels"])


def test_a_small_coherent_category_is_learned():
    model = train_model(add_stories(STORIES, generate_stories(8, ["small"], signal_share=0.6)))
    assert compute_accuracy(model, generate_stories(100, ["small"], signal_share=0.6, seed=1)) >= 0.9
    assert model.about["stray_labels"] == []


def test_one_stray_row_does_not_claim_its_phrasing():
    stray = {"text": ["please send me your press kit"], "category": ["press"]}
    probes = {"text": [f"please send me {' '.join(get_label_words(label)[:2])}" for label in LABELS]}
    assert predict_labels(train_model(add_stories(STORIES, stray)), probes).tolist() == list(LABELS)


def test_categories_of_one_story_each_are_not_stray():
    stories = {"text": ["red apple", "steel hammer", "heavy rain"], "category": ["fruit", "tool", "weather"]}
    assert compute_accuracy(train_model(stories), stories) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"method": "svm"},
        {"method": "bayes"},
        {"method": "shares"},
        {"tags": True},
        {"max_terms": 500, "select": "odds-ratio"},
    ],
)
def test_a_sparse_head_is_as_accurate_as_a_dense_one(options, monkeypatch):
    stories, test_stories = (
        generate_stories(400, [f"{label}{index}" for label in LABELS for index in range(3)], seed=seed)
        for seed in (0, 1)
    )
    expected = compute_accuracy(train_model(stories, **options), test_stories)
    monkeypatch.setattr(cooccurrence, "MAX_WEIGHTS", 100_000)
    assert compute_accuracy(train_model(stories, **options), test_stories) > expected - 0.03


def test_many_categories_keep_their_rare_terms(monkeypatch):
    # At this limit a dense table holds 400 terms, for 1,000 discriminative ones.
    monkeypatch.setattr(cooccurrence, "MAX_WEIGHTS", 100_000)
    random, labels = np.random.default_rng(0), np.repeat(np.arange(250), 10)

    def generate_table():
        texts = [
            f"common{random.integers(30)} w{label}x{random.integers(4)} w{label}x{random.integers(4)}"
            for label in labels
        ]
        return {"text": texts, "category": [f"c{label}" for label in labels]}

    model = train_model(generate_table(), term_changes={"shortest_piece": 0, "longest_piece": 0})
    assert compute_accuracy(model, generate_table()) > 0.98
    assert len(model.weights.levels.values) <= 100_000


def test_svm_refuses_too_many_stories_times_categories(monkeypatch):
    monkeypatch.setattr("newscat.training.solvers.sgd._MAX_DUALS", 1000)
    with pytest.raises(UsageError, match="600 stories in 6 categories are too many"):
        train_model(STORIES, method="svm")


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.integers(1, 40))
def test_merged_pairs_keep_the_largest_shares_within_the_limit(seed, limit):
    left, right = np.random.default_rng(seed).integers(3, size=(2, 6, 5)).astype(np.float32)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(cooccurrence, "MAX_WEIGHTS", limit)
        merged = cooccurrence.merge_pairs(sparse.csr_array(left), sparse.csr_array(right)).toarray()
    total, is_kept = left + right, merged > 0
    shares = total / total.sum(axis=1, keepdims=True).clip(min=1)
    assert is_kept.sum() == min(limit, np.count_nonzero(total))
    assert (merged[is_kept] == total[is_kept]).all()
    assert shares[is_kept].min() >= shares[~is_kept].max(initial=0)
