import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from newscat.model.adaptation import Adaptation, Observations, extract_term_matrix
from newscat.model.weights import Layout
from newscat.taxonomy.tree import Tree
from newscat.text.stories import Stories
from newscat.training.adaptation import AdaptationTrainer
from newscat.training.feedback import Validation, _find_refusal, compute_p_value, learn_adaptation
from newscat.types import ignore_progress

LAYOUT = Layout(Tree.from_paths([("a", "x"), ("a", "y"), ("b",), ("c",)]))


def create_trainer(random, texts, feed_ids, columns):
    """The first `len(columns)` stories are labelled. The model's probabilities are random."""
    probabilities = np.hstack([random.dirichlet(np.ones(size), len(texts)) for size in (3, 2)]).astype(
        np.float32
    )
    terms = extract_term_matrix(Stories.from_texts(texts, None))
    targets = np.zeros((len(columns), LAYOUT.size), np.float32)
    targets[np.arange(len(columns)), np.stack([columns, LAYOUT.top_index[columns]])] = 1
    stories = Observations(probabilities, probabilities, np.array(feed_ids), terms)
    return AdaptationTrainer(stories, targets, LAYOUT, multilabel=False)


@settings(max_examples=15)
@given(st.integers(0, 1000), st.integers(1, 12))
def test_a_story_that_shares_no_term_or_feed_with_a_label_keeps_its_probabilities(seed, label_count):
    random = np.random.default_rng(seed)
    texts = [" ".join(random.choice(["red", "green", "blue", "pink", ""], 2)) for _ in range(20)] + ["other"]
    feed_ids = [*random.integers(3, size=20), 7]
    trainer = create_trainer(random, texts, feed_ids, random.integers(LAYOUT.size, size=label_count))
    adaptation = Adaptation.from_bytes(trainer.fit_adaptation(np.arange(label_count)).to_bytes())
    adapted = adaptation.compute_probabilities(trainer.stories, LAYOUT, multilabel=False)
    assert np.array_equal(adapted[-1], trainer.stories.posterior[-1])
    for level in LAYOUT.levels:
        assert adapted[:, level].sum(axis=1) == pytest.approx(1, abs=1e-5)


@given(st.integers(0, 60), st.integers(1, 60))
def test_the_sign_test_is_exact(wins, losses):
    expected = stats.binomtest(wins, wins + losses, alternative="greater").pvalue
    assert compute_p_value(wins, losses) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("wins", "losses", "is_refused"), [(0, 0, False), (0, 2, False), (0, 4, True), (9, 12, False)]
)
def test_only_harm_beyond_chance_is_refused(wins, losses, is_refused):
    trainer = create_trainer(np.random.default_rng(0), ["one", "two"], [0, 0], np.array([1]))
    refusal = _find_refusal(trainer, trainer.fit_adaptation(np.arange(1)), Validation(30, 20, wins, losses))
    assert ("correct ID --undo" in refusal) == is_refused


def test_copies_of_a_labelled_story_do_not_validate_each_other():
    texts = ["alpha beta"] * 10 + [f"other{index}" for index in range(50)]
    trainer = create_trainer(np.random.default_rng(0), texts, [0] * 60, np.array([1] * 10))
    validation = learn_adaptation(trainer, texts[:10], ignore_progress).validation
    assert (validation.held_out, validation.wins) == (10, 0)
