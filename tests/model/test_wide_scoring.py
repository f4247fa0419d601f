import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from newscat.model.calibration import Calibration, ScoredBatch
from newscat.model.vocabulary import FeatureRows
from newscat.model.weights import CsrTable, Layout, Weights
from newscat.taxonomy.tree import Tree


@settings(max_examples=10, deadline=None)
@given(st.integers(0, 2**32), st.sampled_from([5, 256, 257, 1003]), st.sampled_from([3, 2000]))
def test_scores_and_probabilities_match_the_dense_formulas(seed, category_count, story_count):
    random, term_count = np.random.default_rng(seed), 40
    table = random.normal(size=(term_count, category_count)).astype(np.float32)
    table *= random.random(table.shape) < random.random((term_count, 1)) ** 4
    terms, columns = np.nonzero(table)
    biases = random.normal(size=category_count)
    weights = Weights.from_float(
        CsrTable.from_entries(term_count, terms, columns, table[terms, columns]), biases
    )
    ids = random.integers(term_count, size=(story_count, 11), dtype=np.uint32)
    values = random.random(ids.shape, np.float32)

    scores = weights.compute_scores(FeatureRows(np.arange(story_count + 1) * 11, ids.ravel(), values.ravel()))
    rows = weights.to_float().to_dense(np.arange(term_count), category_count)
    np.testing.assert_allclose(
        scores.T[:50], np.einsum("st,stc->sc", values[:50], rows[ids[:50]]) + biases, atol=1e-4
    )

    layout, ones = (
        Layout(Tree.from_paths((f"c{index}",) for index in range(category_count))),
        np.ones(story_count),
    )
    calibration = Calibration(top=(2.0, 0.0, 0.0, 0.0))
    probabilities = calibration.compute_probabilities(ScoredBatch(scores, ones, ones, ones), layout, False)
    np.testing.assert_allclose(probabilities, special.softmax(2 * scores, axis=0), atol=2e-5)
    assert probabilities.sum(axis=0) == pytest.approx(1, abs=1e-4)
