import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from newscat import Tree
from newscat.model.weights import Layout
from newscat.training.auxiliary_features import project_terms
from newscat.training.solvers.lbfgs import FeatureGroup, Objective, compute_path_probabilities, fit_heads


@pytest.mark.parametrize("tags", [False, True])
def test_solution_matches_scikit_learn(tags):
    random, layout = np.random.default_rng(0), Layout(Tree.from_paths([("a",), ("b",), ("c",)]))
    values = (random.random((300, 12)) * (random.random((300, 12)) < 0.5)).astype(np.float32)
    labels = (values @ random.normal(0, 2, (12, 3)) + random.gumbel(size=(300, 3))).argmax(axis=1)
    label_matrix, weights = np.eye(3, dtype=np.float32)[labels], random.uniform(0.5, 2, 300)
    groups = [sparse.csr_array(values[:, :7]), values[:, 7:]]
    objective = Objective(label_matrix, weights[:, None], np.zeros_like(label_matrix))

    solution = fit_heads(
        [FeatureGroup(group, 2.0) for group in groups], objective, layout, np.ones(3, bool), tags
    )

    def expected(targets):
        return LogisticRegression(tol=1e-8).fit(values, targets, 2 * weights).predict_proba(values)

    expected = np.column_stack([expected(tag)[:, 1] for tag in label_matrix.T]) if tags else expected(labels)
    assert compute_path_probabilities(solution.compute_scores(groups), layout, tags) == pytest.approx(
        expected, abs=0.02
    )


def test_projection_equals_the_matrix_product():
    random = np.random.default_rng(0)
    stories = random.random((60, 40)) * (random.random((60, 40)) < np.linspace(0, 0.6, 40))
    table = random.normal(size=(40, 20)) * (random.random((40, 20)) < random.random((40, 1)) ** 2)
    assert np.allclose(project_terms(sparse.csr_array(stories), sparse.csr_array(table)), stories @ table)


@pytest.mark.parametrize("shared", [0, 5])
def test_merged_singleton_features_get_optimal_weights(shared):
    random, layout = np.random.default_rng(0), Layout(Tree.from_paths([("a",), ("b",), ("c",)]))
    own = np.eye(30)[:, random.integers(25, size=80)] * random.normal(size=80)
    values = random.permutation(np.hstack([random.random((30, shared)), own]), axis=1).astype(np.float32)
    label_matrix = np.eye(3, dtype=np.float32)[labels := np.arange(30) % 3]
    objective = Objective(label_matrix, np.ones((30, 1)), np.zeros_like(label_matrix))

    (table,), _ = fit_heads(
        [FeatureGroup(sparse.csr_array(values), 1.0)], objective, layout, np.ones(3, bool), False
    )

    assert table.toarray() == pytest.approx(
        LogisticRegression(tol=1e-8).fit(values, labels).coef_.T, abs=0.02
    )
