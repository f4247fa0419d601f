from dataclasses import replace

import numpy as np
import pytest
from training_stories import generate_stories, train_model

from newscat import Model

LABELS = tuple("abcdef")


@pytest.fixture(scope="module")
def model():
    return Model.from_bytes(train_model(generate_stories(900, LABELS, signal_share=0.6)).to_bytes())


def remove_limit(model):
    return replace(model, calibration=replace(model.calibration, evidence_knots=()))


def measure_placed_share(model, texts):
    return np.mean([verdict.placed for verdict in model.classify(texts)])


def test_unknown_topics_are_placed_less_and_known_ones_as_before(model):
    known = generate_stories(1000, LABELS, signal_share=0.6, seed=1)["text"]
    mixed = generate_stories(2000, (*LABELS, "unknown"), signal_share=0.6, seed=1)
    unknown = [text for text, label in zip(*mixed.values(), strict=True) if label == "unknown"]
    unlimited = remove_limit(model)
    assert measure_placed_share(model, unknown) < measure_placed_share(unlimited, unknown) / 2
    assert measure_placed_share(model, known) > measure_placed_share(unlimited, known) - 0.03
    best_guesses = [
        [verdict.path for verdict in each.classify(unknown, threshold=0)] for each in (model, unlimited)
    ]
    assert best_guesses[0] == best_guesses[1]


def test_texts_shorter_than_the_training_texts_are_still_placed(model):
    assert measure_placed_share(model, generate_stories(300, LABELS, signal_share=1, length=4)["text"]) > 0.95


@pytest.mark.parametrize("labels", [("a", "b"), (*LABELS, "misc"), (*LABELS, "a|b")])
def test_two_categories_a_trained_misc_and_tags_have_no_limit(labels):
    assert train_model(generate_stories(300, labels)).calibration.evidence_knots == ()
