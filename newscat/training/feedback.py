"""The test of whether an adaptation may be adopted: cross-validation, and a limit on drift.

A few labels can prove neither gain nor harm, so the burden of proof is on refusal: the regularization keeps
their effect local. A change to many confident verdicts must prove its gain.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from newscat.model.adaptation import Adaptation
from newscat.training.adaptation import AdaptationTrainer
from newscat.types import ProgressCallback
from newscat.utils.jit import Array

_MAX_FOLDS, _MIN_FOLDS = 5, 3
_MANY_LABELS = 100
"""From this many labels on, the smaller number of folds is used."""
_MAX_HELD_OUT = 1000
"""No further fold is fitted once this many labels have been held out."""
_HARM_P_VALUE, _GAIN_P_VALUE = 0.1, 0.025
_HIGH_CONFIDENCE = 0.9
_MAX_UNPROVEN_DRIFT, _MAX_UNCONFIRMED_DRIFT = 0.05, 0.15
_MIN_ACCURACY, _MAX_NOISE_DRIFT = 0.25, 0.02
"""Labels that cannot be learned to this accuracy may move only this share of all stories."""
_DRIFT_ALLOWANCE = 10
"""This many verdicts may always move, since in a small archive a few are a large share."""
_MIN_CONFIRMED_SHARE = 0.2


class Validation(NamedTuple):
    held_out: int
    right_before: int
    """Under the model alone."""
    wins: int
    """Held-out labels that only the adaptation gets right."""
    losses: int

    @property
    def right_after(self) -> int:
        return self.right_before + self.wins - self.losses


class LearningOutcome(NamedTuple):
    adaptation: Adaptation | None
    validation: Validation
    refusal: str = ""
    """Why there is no adaptation, and what would change that."""


def learn_adaptation(
    trainer: AdaptationTrainer, texts: Sequence[str], report: ProgressCallback
) -> LearningOutcome:
    """Fit all labels of `trainer`, and test the result. Labels with equal `texts` share a fold."""
    label_rows = np.arange(len(texts))
    # The terms of labelled feeds are left out if they are what fails the test.
    for uses_feed_stories in (True, False) if trainer.feed_labels else (False,):
        validation = _cross_validate(trainer, texts, uses_feed_stories, report)
        adaptation = trainer.fit_adaptation(label_rows, uses_feed_stories=uses_feed_stories)
        if not (refusal := _find_refusal(trainer, adaptation, validation)):
            return LearningOutcome(adaptation, validation)
    return LearningOutcome(None, validation, refusal)


def compute_p_value(wins: int, losses: int) -> float:
    """Return the probability of at least `wins` in `wins + losses` fair trials: the exact sign test."""
    return float(special.bdtrc(wins - 1, wins + losses, 0.5)) if wins else 1.0


def _cross_validate(
    trainer: AdaptationTrainer, texts: Sequence[str], uses_feed_stories: bool, report: ProgressCallback
) -> Validation:
    indices: dict[str, int] = {}
    fold_count = _MAX_FOLDS if len(texts) < _MANY_LABELS else _MIN_FOLDS
    folds = np.array([indices.setdefault(text.casefold(), len(indices)) % fold_count for text in texts])
    totals = np.zeros(len(Validation._fields), int)
    for fold in range(min(fold_count, len(indices))):
        if totals[0] >= _MAX_HELD_OUT:
            break
        report("Cross-validating", fold, fold_count)
        adaptation = trainer.fit_adaptation(
            np.flatnonzero(folds != fold), uses_feed_stories=uses_feed_stories
        )
        rows = np.flatnonzero(folds == fold)
        stories = trainer.stories.take_rows(rows)
        adapted = adaptation.compute_probabilities(stories, trainer.layout, trainer.multilabel)
        before, after = (_check_predictions(trainer, rows, array) for array in (stories.posterior, adapted))
        totals += len(rows), before.sum(), (after & ~before).sum(), (before & ~after).sum()
    return Validation._make(totals.tolist())


def _check_predictions(trainer: AdaptationTrainer, rows: Array, probabilities: Array) -> Array:
    """Return whether each label of `rows` is the most probable choice at each of its levels."""
    is_right = np.ones(len(rows), bool)
    for level in trainer.layout.levels:
        targets = trainer.targets[rows, level]
        is_right &= ~targets.any(axis=1) | (targets.argmax(axis=1) == probabilities[:, level].argmax(axis=1))
    return is_right


def _measure_drift(trainer: AdaptationTrainer, adaptation: Adaptation) -> tuple[float, float]:
    """Return the shares of the confident verdicts, and of all, that change their top category.

    Labelled feeds are left out, as is one feed for each category that corrections move as a whole.
    """
    stories, tops = trainer.stories.take_rows(trainer.unlabelled_rows), trainer.layout.tops
    offsets = trainer.find_offsets(np.arange(len(trainer.targets)))
    by_size = sorted(
        offsets.keys() - trainer.feed_labels.keys(), key=lambda key: len(trainer.get_feed_rows(key))
    )
    largest_by_category = {np.flatnonzero(offsets[feed_id])[-1]: feed_id for feed_id in by_size}
    is_counted = ~np.isin(stories.feed_ids, [*trainer.feed_labels, *largest_by_category.values()])
    is_confident = is_counted & (stories.posterior[:, tops].max(axis=1) >= _HIGH_CONFIDENCE)
    adapted = adaptation.compute_probabilities(stories, trainer.layout, trainer.multilabel)
    has_moved = adapted[:, tops].argmax(axis=1) != stories.posterior[:, tops].argmax(axis=1)
    confident_share, share = (
        float(has_moved[mask].mean()) if has_moved[mask].sum() > _DRIFT_ALLOWANCE else 0.0
        for mask in (is_confident, is_counted)
    )
    return confident_share, share


def _find_refusal(trainer: AdaptationTrainer, adaptation: Adaptation, validation: Validation) -> str:
    _, _, wins, losses = validation
    if compute_p_value(losses, wins) <= _HARM_P_VALUE:
        return (
            f"The labels contradict each other: learning from the rest gets {losses:,} of them wrong that "
            f"the model had right, and mends {wins:,}. Withdraw mistaken ones with "
            "`newscat correct ID --undo`, or add more with `newscat review`."
        )
    drift, moved_share = _measure_drift(trainer, adaptation)
    is_gain_proven = compute_p_value(wins, losses) <= _GAIN_P_VALUE
    is_noise = validation.right_after < _MIN_ACCURACY * validation.held_out and not is_gain_proven
    if is_noise and moved_share > _MAX_NOISE_DRIFT:
        return (
            f"The labels would move {moved_share:.0%} of the stories, but predict only "
            f"{validation.right_after:,} of their own {validation.held_out:,}. Withdraw mistaken ones with "
            "`newscat correct ID --undo`, or add more with `newscat review`."
        )
    effect = f"The labels would move {drift:.0%} of the surest verdicts"
    if drift > _MAX_UNPROVEN_DRIFT and not is_gain_proven:
        missing_count = 1
        while compute_p_value(wins + missing_count, losses) > _GAIN_P_VALUE:
            missing_count += 1
        return (
            f"{effect}, without a clear gain. That takes about {missing_count:,} more of the same kind of "
            "correction, or fewer mistaken ones (`newscat correct ID --undo`)."
        )
    if drift > _MAX_UNCONFIRMED_DRIFT and trainer.is_correction.mean() > 1 - _MIN_CONFIRMED_SHARE:
        return (
            f"{effect}, and hardly any label confirms a verdict. Label some stories that are placed rightly "
            "too, or give a whole feed its category with `newscat feeds label`."
        )
    return ""
