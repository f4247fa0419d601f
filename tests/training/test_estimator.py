import pickle
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import estimator_checks_generator
from synthetic_news import generate_texts

from newscat import NewsClassifier, estimator
from newscat.estimator import NewsTransformer


def generate_data(labels, count=20, seed=0):
    """Each label gets a subject of its own, by its index in `labels`; None skips a subject."""
    pairs = [
        (text, label)
        for index, label in enumerate(labels)
        if label is not None
        for text in generate_texts(f"subject {index}", count, seed)
    ]
    return map(list, zip(*pairs, strict=True))


X, y = generate_data(["pear", "apple", "fig"])


@pytest.fixture(scope="module")
def fitted_classifier():
    return NewsClassifier().fit(X, y)


class NumericClassifier(NewsClassifier):
    """Claims to take numbers, since scikit-learn skips its checks for an estimator of texts."""

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = False, True
        tags.no_validation = True
        return tags


def spell_numbers(rows):
    """Each number becomes words for its column and its value, at several resolutions."""
    texts = [
        " ".join(
            f"c{column}s{scale}v{np.floor(float(value) * scale):.0f}".replace("-", "m")
            for column, value in enumerate(row)
            for scale in (1, 3, 9)
        )
        for row in np.asarray(rows)
    ]
    return convert_texts(texts)


convert_texts = estimator._to_table
NUMERIC_INPUT_CHECKS = "sparse|n_features|nan_inf|complex|dtype_object|empty_data|fit1d|predict1d|array_api"
"""These are about validating a numeric X."""
OTHER_CONTRACTS = "equivalence"
"""As for SGDClassifier, a weight is not exactly a repetition."""


@pytest.mark.parametrize(
    ("classifier", "check"),
    [
        pytest.param(classifier, check, id=name)
        for classifier, check in estimator_checks_generator(NumericClassifier(ngrams=1, char_ngrams=(0, 0)))
        if not re.search(f"{NUMERIC_INPUT_CHECKS}|{OTHER_CONTRACTS}", name := check.func.__name__)
        and not check.keywords.get("readonly_memmap")
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
def test_scikit_learn_checks_pass_on_spelled_numbers(classifier, check, monkeypatch):
    monkeypatch.setattr(estimator, "_to_table", spell_numbers)
    check(classifier)


def test_it_follows_scikit_learn_conventions(fitted_classifier):
    assert is_classifier(fitted_classifier)
    copy = clone(NewsClassifier(method="bayes", char_ngrams=(3, 4))).set_params(ngrams=1)
    assert (copy.method, copy.char_ngrams, copy.get_params()["ngrams"]) == ("bayes", (3, 4), 1)
    terms = copy.fit(X, y).model_.terms
    assert (terms.ngrams, terms.shortest_piece, terms.longest_piece) == (1, 3, 4)
    assert (
        pickle.loads(pickle.dumps(fitted_classifier)).predict_proba(X) == fitted_classifier.predict_proba(X)
    ).all()
    for method in (clone(fitted_classifier).predict, clone(fitted_classifier).predict_proba):
        with pytest.raises(NotFittedError):
            method(X)


@pytest.mark.parametrize(
    "labels",
    [
        [10, 2, -1],
        [True, False],
        [2.0, 1.0],
        ["b", "B", " b", ""],
        ["Sci/Tech", "Sci", "a/b/c", "a|b", "a b", "misc"],
    ],
)
def test_labels_round_trip_and_columns_follow_classes(labels):
    classifier, (texts, expected) = (
        NewsClassifier().fit(*generate_data(labels)),
        generate_data(labels, seed=1),
    )
    assert classifier.classes_.tolist() == sorted(labels)
    assert classifier.predict(texts).tolist() == expected
    assert classifier.predict(texts).dtype == np.array(labels).dtype
    probabilities = classifier.predict_proba(texts)
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert [sorted(labels)[column] for column in probabilities.argmax(axis=1)] == expected


@settings(max_examples=12)
@given(st.lists(st.text("aA /|2\t'ß", max_size=4), min_size=2, max_size=5, unique=True))
def test_distinct_labels_stay_distinct(labels):
    texts, expected = generate_data(labels, 6)
    assert NewsClassifier().fit(texts, expected).predict(texts).tolist() == expected


def test_it_works_in_a_pipeline_a_search_and_cross_validation():
    pipeline = make_pipeline(FunctionTransformer(np.char.upper), NewsClassifier())
    assert cross_val_score(pipeline, X, y, cv=2, scoring="neg_log_loss").min() > -0.3
    search = GridSearchCV(pipeline, {"newsclassifier__min_stories": [10, 1]}, cv=2).fit(X, y)
    assert search.best_params_ == {"newsclassifier__min_stories": 1}
    assert search.score(*generate_data(["pear", "apple", "fig"], seed=1)) == 1


def test_texts_may_come_in_any_container_and_with_titles(fitted_classifier):
    column = np.array(X)[:, None]
    for texts in (
        tuple(X),
        iter(X),
        np.array(X),
        column,
        pa.array(X),
        pa.table({"a": X}),
        [(x, None) for x in X],
    ):
        assert fitted_classifier.predict(texts).tolist() == y
    assert fitted_classifier.predict_proba([]).shape == (0, 3)
    assert fitted_classifier.predict_proba(["", None, float("nan")]).sum(axis=1) == pytest.approx(1)


def test_partial_fit_accepts_new_classes():
    classifier = NewsClassifier().partial_fit(*generate_data([5]))
    assert classifier.predict(["anything"]).tolist() == [5]
    classifier.partial_fit(*generate_data([None, 7]), classes=[5, 7, 9])
    assert (classifier.predict_proba(X)[:, 2] == 0).all()
    classifier.partial_fit(*generate_data([None, None, 1])).partial_fit(
        *generate_data([None, 7, None, 9], seed=2)
    )
    assert classifier.classes_.tolist() == [1, 5, 7, 9]
    assert classifier.score(*generate_data([5, 7, 1, 9], 50, seed=1)) >= 0.95
    assert classifier.fit(X, y).classes_.tolist() == ["apple", "fig", "pear"]


@pytest.mark.parametrize("parameters", [{}, {"method": "svm"}, {"method": "bayes"}])
def test_sample_weights_decide_between_conflicting_labels(parameters):
    texts, labels = [*X, *["disputed words"] * 8], [*y, *["fig", "pear"] * 4]
    for expected in ("fig", "pear"):
        weights = [1] * len(X) + [3 if label == expected else 0.1 for label in labels[len(X) :]]
        classifier = NewsClassifier(**parameters).fit(texts, labels, sample_weight=weights)
        assert classifier.predict(["disputed words"]).tolist() == [expected]


def test_a_zero_weight_removes_a_text_and_a_common_factor_changes_nothing(fitted_classifier):
    classifier = NewsClassifier().fit([*X, X[0]], [*y, "fig"], sample_weight=[7] * len(X) + [0])
    assert (classifier.predict_proba(X) == fitted_classifier.predict_proba(X)).all()
    with pytest.raises(ValueError, match="non-negative"):
        NewsClassifier().fit(X, y, sample_weight=[-1] * len(X))


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_an_indicator_matrix_gives_any_number_of_labels(container):
    def generate_rows(seed):
        first, second, third = (generate_texts(f"subject {index}", 30, seed) for index in range(3))
        return [*first, *second, *third, *map("{} {}".format, first, second)]

    expected = np.repeat([[1, 0, 0], [0, 1, 0], [0, 0, 0], [1, 1, 0]], 30, axis=0)
    classifier = NewsClassifier().fit(generate_rows(0), container(expected))
    assert classifier.score(generate_rows(1), expected) >= 0.9
    assert ((classifier.decision_function(X) > 0) == classifier.predict(X)).all()
    assert (
        classifier.partial_fit(generate_rows(2), container(expected)).score(generate_rows(1), expected) >= 0.9
    )
    with pytest.raises(ValueError, match="in all batches or in none"):
        classifier.partial_fit(X, y)


def test_a_random_state_object_gives_the_seed():
    first, second, third = (
        NewsClassifier(random_state=np.random.RandomState(seed)).fit(X, y).decision_function(X)
        for seed in (1, 1, 2)
    )
    assert (first == second).all() and (first != third).any()


def test_later_batches_follow_rate_epochs_and_balance(fitted_classifier):
    def compute_log_odds(**parameters):
        classifier = pickle.loads(pickle.dumps(fitted_classifier)).set_params(**parameters)
        classifier.partial_fit(["new phrase"] * 10, ["apple"] * 8 + ["fig"] * 2)
        return np.subtract(*classifier.decision_function(["new phrase"])[0, :2])

    default = compute_log_odds()
    assert compute_log_odds(balance=1) < default - 0.3
    assert compute_log_odds(rate=0.01) < compute_log_odds(epochs=1) < default


def test_transformer_gives_named_out_of_fold_columns():
    shuffled = np.random.default_rng(0).permutation(y)
    frame = pd.DataFrame({"body": X, "amount": range(len(X))}, index=range(5, len(X) + 5))
    columns = make_column_transformer((NewsTransformer(cv=2), "body"), remainder="passthrough")
    output = columns.set_output(transform="pandas").fit_transform(frame, shuffled)
    assert [name.split("__")[1] for name in output] == ["apple", "fig", "pear", "amount"]
    assert output.index.equals(frame.index)
    # A classifier that had seen these random labels would reproduce them.
    assert (np.unique(y)[output.to_numpy()[:, :3].argmax(axis=1)] == shuffled).mean() < 0.6
    assert columns.fit(frame, y).transform(frame).iloc[0].iloc[:3].idxmax().endswith(y[0])


def test_transformer_of_a_trained_model_needs_no_labels(fitted_classifier):
    transformer = NewsTransformer(fitted_classifier.model_)
    assert transformer.fit_transform(X) == pytest.approx(fitted_classifier.predict_proba(X), abs=1e-5)
    assert transformer.get_feature_names_out().tolist() == ["apple", "fig", "pear"]
    with pytest.raises(ValueError, match="requires y"):
        NewsTransformer().fit(X)


def test_a_batch_that_fails_changes_nothing(fitted_classifier):
    classifier = pickle.loads(pickle.dumps(fitted_classifier))
    with pytest.raises(ValueError, match="string and number"):
        classifier.partial_fit(X[:2], [1, 2])
    assert classifier.predict(X).tolist() == y


def test_base_model_gives_features(fitted_classifier):
    few = NewsClassifier(base=fitted_classifier.model_).fit(*generate_data([0, 1, 1], 2, seed=3))
    assert few.score(*generate_data([0, 1, 1], 30, seed=1)) >= 0.95


@pytest.mark.parametrize(
    ("texts", "labels", "message"),
    [
        ("one text", ["a"], "not a single one"),
        (X, y[:-1], "inconsistent numbers"),
        (np.ones((4, 1)), [0, 1, 0, 1], "must be strings"),
        ([["a", "b", "c"]] * 2, [0, 1], "not 3 columns"),
        (X[:2], [0.5, 0.7], "continuous"),
        (X[:2], ["a", "a"], "one class"),
        ([], [], "no texts"),
    ],
)
def test_wrong_input_is_a_value_error(texts, labels, message):
    with pytest.raises(ValueError, match=message):
        NewsClassifier().fit(texts, labels)
