import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from training_stories import compute_accuracy, generate_stories, get_label_words, predict_labels, train_model

from newscat.exceptions import NewscatError, UsageError
from newscat.model.model import Model
from newscat.text.stories import Stories
from newscat.text.terms import extract_terms
from newscat.training.options import TrainOptions

METHODS = ["maxent", "svm", "bayes", "shares"]
STORIES, TEST_STORIES = generate_stories(1000), generate_stories(1000, seed=1)
TAGS = ["oil", "gas", "ship", "oil|gas", "oil|ship", "oil|gas|ship"]


@pytest.mark.parametrize("method", METHODS)
def test_every_method_ends_in_the_same_file_and_scorer(method):
    model = Model.from_bytes(train_model(STORIES, method=method).to_bytes())
    assert compute_accuracy(model, TEST_STORIES) > 0.8
    verdicts = model.classify(TEST_STORIES["text"], threshold=0)
    is_correct = [
        v.category == label.split("/")[0] for v, label in zip(verdicts, TEST_STORIES["category"], strict=True)
    ]
    assert np.mean([verdict.confidence for verdict in verdicts]) == pytest.approx(
        np.mean(is_correct), abs=0.03
    )


def test_shares_weighs_a_word_by_its_share_of_each_category():
    stories = {"text": ["red"] * 300 + ["blue"] * 400 + ["red"] * 100, "category": ["a"] * 400 + ["b"] * 400}
    model = train_model(stories, method="shares", term_changes={"longest_piece": 0, "shortest_piece": 0})
    red = model.lexicon.names.to_pylist().index("red")
    weights = model.weights.to_float().to_dense(np.array([red]), 2)[0]
    assert weights[0] - weights[1] == pytest.approx(0.75 - 0.25, abs=0.01)
    assert model.word_shares("red").shares == pytest.approx({("a",): 0.75, ("b",): 0.25}, abs=0.01)


def test_svm_agrees_with_liblinear():
    from scipy.sparse import csr_array
    from sklearn.svm import LinearSVC

    stories = generate_stories(300, "abc", signal_share=0.2)
    model = train_model(stories, method="svm", balance=0, epochs=30, calibrate=False)
    features, _ = model.compute_features(extract_terms(Stories.from_texts(stories["text"]), model.terms))
    matrix = csr_array((features.values, features.ids.astype(np.int32), features.offsets.astype(np.int32)))
    expected = (
        LinearSVC(intercept_scaling=0.1**0.5).fit(matrix, stories["category"]).decision_function(matrix)
    )
    actual = model.weights.compute_scores(features).T / 3
    assert actual - actual.mean(axis=1)[:, None] == pytest.approx(
        expected - expected.mean(axis=1)[:, None], abs=0.02
    )


def test_top_only_labels_train_only_the_top_head():
    whole = generate_stories(300, ["fruit/apple", "fruit/pear", "tools"])
    top_only = generate_stories(100, ["mango"], signal_share=0.8)
    model = train_model(
        {"text": whole["text"] + top_only["text"], "category": whole["category"] + ["fruit"] * 100}
    )
    assert model.classify(" ".join(get_label_words("mango")[:5]), threshold=0).category == "fruit"
    assert compute_accuracy(model, generate_stories(200, ["fruit/apple", "fruit/pear"], seed=1)) > 0.75
    assert model.word_shares(get_label_words("mango")[0]).shares.keys() == {("fruit",)}


@pytest.mark.parametrize(
    ("method", "min_accuracy"), [("maxent", 0.85), ("svm", 0.85), ("bayes", 0.6), ("shares", 0.6)]
)
def test_tags_are_predicted_as_sets(method, min_accuracy):
    model = train_model(generate_stories(1000, TAGS, signal_share=0.8, length=30), method=method)
    test_stories = generate_stories(300, TAGS, seed=1, signal_share=0.8, length=30)
    found = [{path[0] for path in (v.path, *v.also)} for v in model.classify(test_stories["text"])]
    assert model.multilabel
    assert (
        np.mean(
            [tags == set(cell.split("|")) for tags, cell in zip(found, test_stories["category"], strict=True)]
        )
        > min_accuracy
    )


@pytest.mark.parametrize("method", METHODS)
def test_two_word_text_is_classified(method):
    things = ["service", "food", "staff", "price", "room", "app"]
    moods = {"happy": ["great", "lovely", "good"], "angry": ["awful", "rude", "bad"]}
    rows = [(f"{word} {thing}", mood) for mood, words in moods.items() for word in words for thing in things]
    model = train_model(
        {"text": [text for text, _ in rows], "category": [mood for _, mood in rows]}, method=method
    )
    verdicts = model.classify(["awful wifi", "Lovely view"])
    assert [(v.predicted, v.basis) for v in verdicts] == [("angry", "model"), ("happy", "model")]


def test_character_ngrams_match_misspelt_words():
    model = train_model({"text": ["refund please", "delivery please"] * 5, "category": ["money", "post"] * 5})
    assert [v.predicted for v in model.classify(["refunds", "delivry"])] == ["money", "post"]


def measure_rare_recall(**options):
    stories = generate_stories(2000, ["common", "rare"], shares=[9, 1], signal_share=0.15)
    test_stories = generate_stories(1000, ["common", "rare"], seed=1, signal_share=0.15)
    return np.mean(
        predict_labels(train_model(stories, **options), test_stories)[
            np.array(test_stories["category"]) == "rare"
        ]
        == "rare"
    )


def test_balance_resample_and_costs_raise_rare_class_recall():
    plain = measure_rare_recall(balance=0)
    for options in ({"balance": 1}, {"resample": True}, {"balance": 0, "costs": {"Rare": 9}}):
        assert measure_rare_recall(**options) > plain + 0.03, options


def test_a_cost_multiplies_the_odds():
    plain, costly = (
        train_model(STORIES, costs=costs).probabilities(TEST_STORIES["text"])
        for costs in ({}, {"weather": 4})
    )
    unsure = (plain[:, 2] > 0.05) & (plain[:, 2] < 0.95)
    before, after = plain[unsure, 2], costly[unsure, 2]
    ratios = after / (1 - after) / (before / (1 - before))
    assert np.median(ratios) == pytest.approx(4, rel=0.2)
    with pytest.raises(UsageError, match="Did you mean 'weather'"):
        train_model(STORIES, costs={"wether": 2})


@pytest.mark.parametrize("select", ["gain-ratio", "odds-ratio"])
def test_selection_prefers_discriminative_terms(select):
    texts = [f"the of {word} x{number}" for number, word in enumerate(["apple", "pear", "saw"] * 30)]
    stories = {"text": texts, "category": ["fruit/apple", "fruit/pear", "tools"] * 30}
    words = {"ngrams": 1, "shortest_piece": 0, "longest_piece": 0}
    model = train_model(stories, select=select, max_terms=3, term_changes=words)
    assert set(model.lexicon.names.to_pylist()) == {"apple", "pear", "saw"}
    assert set(train_model(stories, max_terms=2, term_changes=words).lexicon.names.to_pylist()) == {
        "the",
        "of",
    }


def test_term_scales_and_min_stories():
    stories = {"text": ["the fox", "the fox", "the hen", "the owl"], "category": [*"aabb"]}

    def get_scales(**options):
        model = train_model(stories, **options)
        return dict(zip(model.lexicon.names.to_pylist(), model.scales.tolist(), strict=True))

    assert set(get_scales(scale="none").values()) == {1}
    assert get_scales(scale="idf")["fox"] == pytest.approx(1 + np.log(5 / 3), rel=0.01)
    assert get_scales()["the"] < get_scales()["fox"] / 3
    assert {"fox", "hen"} & get_scales(min_stories=2).keys() == {"fox"}


def test_a_small_model_fits_its_size_and_still_works():
    whole, small = train_model(STORIES), train_model(STORIES, max_size=50_000)
    assert len(whole.to_bytes()) > 200_000
    assert 45_000 < len(small.to_bytes()) <= 50_000
    assert (
        compute_accuracy(Model.from_bytes(small.to_bytes()), TEST_STORIES)
        > compute_accuracy(whole, TEST_STORIES) - 0.05
    )
    assert len(train_model(STORIES, max_size=10**8).vocabulary) == len(whole.vocabulary)


@pytest.mark.parametrize("options", [{"dropout": 0.2}, {"distrust": 0.2}])
def test_regularizers_change_weights_and_keep_accuracy(options):
    model = train_model(STORIES, **options)
    assert not np.array_equal(model.weights.steps, train_model(STORIES).weights.steps)
    assert compute_accuracy(model, TEST_STORIES) > 0.8


def test_hundreds_of_categories_of_three_stories():
    labels = [f"c{number}" for number in range(300)]
    texts = [" ".join(get_label_words(label)[index : index + 4]) for label in labels for index in range(3)]
    model = train_model({"text": texts, "category": [label for label in labels for _ in range(3)]})
    assert (
        compute_accuracy(model, {"text": [get_label_words(label)[2] for label in labels], "category": labels})
        > 0.98
    )


def test_character_ngrams_are_disabled_for_many_stories_times_classes(monkeypatch):
    monkeypatch.setattr("newscat.training.distributed.trainer._MAX_PIECE_SCORES", 100)
    assert train_model(STORIES).terms.longest_piece == 0
    assert (
        train_model(STORIES, term_changes={"shortest_piece": 4, "longest_piece": 4}).terms.longest_piece == 4
    )


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(st.text("ab 北.", max_size=6), st.sampled_from(["x", "y", "x/p", "x/q", "x|y", ""])),
        max_size=8,
    ),
    st.sampled_from(METHODS),
    st.sampled_from([{}, {"resample": True}, {"select": "gain-ratio", "max_terms": 2}, {"max_size": 5000}]),
)
def test_any_tiny_table_gives_a_model_or_a_message(rows, method, options):
    stories = {"text": [text for text, _ in rows], "category": [label for _, label in rows]}
    try:
        model = train_model(stories, method=method, **options)
    except NewscatError:
        usable = [label for text, label in rows if text.strip(" .") and label]
        assert len(set(usable)) < 2
    else:
        assert np.isfinite(Model.from_bytes(model.to_bytes()).probabilities(["a b", ""])).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "baies"}, "Did you mean 'bayes'"),
        ({"select": "x"}, "`select` must be one of frequency"),
        ({"balance": float("nan")}, "`balance` must be"),
        ({"costs": {"a": 0}}, "cost of 'a'"),
        ({"term_changes": {"ngrams": 4}}, "ngrams must be"),
        ({"term_changes": {"ngram": 1}}, "Did you mean 'ngrams'"),
        ({"term_changes": {"stop_words": "the"}}, "list of strings"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(UsageError, match=message):
        TrainOptions(**options)
