from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from newscat.evaluation.metrics import (
    compute_calibration_error,
    compute_wilson_interval,
    count_confusions,
    measure,
    score_level,
)

LABELS = st.sampled_from("abcd")


@settings(max_examples=30)
@given(st.lists(st.tuples(LABELS, LABELS), min_size=1))
def test_metrics_agree_with_scikit_learn(pairs):
    expected, predicted = zip(*pairs, strict=True)
    scores = measure(expected, predicted)
    assert scores.accuracy == pytest.approx(metrics.accuracy_score(expected, predicted))
    reference = metrics.f1_score(expected, predicted, labels=sorted(set(expected)), average="macro")
    assert scores.macro_f1 == pytest.approx(reference)


def test_whole_paths_count_only_rows_labelled_with_one():
    scores = measure(["a/x", "a/x", "a/y", "a", "b"], ["a/x", "a", "a/x", "a/x", ""])
    assert (scores.accuracy, scores.path_accuracy) == (0.8, 1 / 3)


def test_calibration_error_weighs_ten_bins_by_their_rows():
    assert compute_calibration_error([0.95, 1.0, 0.9, 0.55], [True, False, True, True]) == pytest.approx(
        (0.85 + 0.45) / 4
    )


def test_multilabel_metrics():
    a, b, c = ("a",), ("b",), ("c",)
    pairs = Counter({((a, b), (a, c)): 1, ((a,), (a,)): 2, ((b,), ()): 1})
    tags = score_level(pairs, 1)
    assert (tags.accuracy, tags.micro_f1, tags.macro_f1) == (0.5, 6 / 9, 0.5)
    assert count_confusions(pairs, 1) == {(a, a): 3, (b, c): 1, (b, ()): 1}


def test_wilson_interval():
    assert compute_wilson_interval(0.9, 100) == pytest.approx((0.8256, 0.9448), abs=1e-4)
