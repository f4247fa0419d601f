"""Temperature scaling from scores to probabilities. `training.calibration` fits the coefficients."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from newscat.model import kernels
from newscat.model.weights import MAX_NARROW_COLUMNS, UNTRAINED_BIAS, Layout
from newscat.utils.jit import Array

Coefficients = tuple[float, float, float, float]
"""The inverse temperature's intercept and slopes on brevity and vocabulary coverage; then a tag's offset."""
IDENTITY: Coefficients = (1.0, 0.0, 0.0, 0.0)
LIMIT_KNOTS = (0.0, 0.5, 0.8, 1.0)
"""The confidence limits at an evidence of 0 and at each of `Calibration.evidence_knots`."""
_MIN_FACTOR = 0.05
_MIN_PROBABILITY = 1e-6


class ScoredBatch(NamedTuple):
    scores: Array
    """[category, story]"""
    known_term_counts: Array
    term_counts: Array
    word_counts: Array

    @classmethod
    def concatenate_batches(cls, batches: Iterable[ScoredBatch]) -> ScoredBatch:
        return cls(*(np.concatenate(arrays, axis=-1) for arrays in zip(*batches, strict=True)))

    @property
    def vocabulary_coverage(self) -> Array:
        return (self.known_term_counts / np.maximum(self.term_counts, 1)).astype(np.float32)

    @property
    def covariate_matrix(self) -> Array:
        brevity = 1 / np.sqrt(np.maximum(self.known_term_counts, 1), dtype=np.float32)
        return np.stack([np.ones_like(brevity), brevity, self.vocabulary_coverage])

    def compute_evidence(self, layout: Layout, min_term_count: float) -> Array:
        """Return [story]: the best top category's lead over the mean one, less for unknown terms.

        Softmax sees only the lead over the nearest rival, which a text on an unknown topic can have too.
        Scores grow with a text's length, so those with under `min_term_count` terms are scaled up.
        """
        scores = self.scores[layout.tops]
        if scores.min(initial=0) > UNTRAINED_BIAS / 2:
            means = np.einsum("cs->s", scores) / len(scores)
        else:
            is_trained = scores > UNTRAINED_BIAS / 2
            means = (scores * is_trained).sum(axis=0) / is_trained.sum(axis=0).clip(min=1)
        shortness = np.maximum(min_term_count / np.maximum(self.term_counts, 1), 1)
        evidence: Array = (scores.max(axis=0) - means) * np.sqrt(self.vocabulary_coverage * shortness)
        return evidence


@dataclass(frozen=True)
class Calibration:
    top: Coefficients = IDENTITY
    sub: Coefficients = IDENTITY
    min_words: int = 1
    """A shorter story is `too-few-words`."""
    familiar: float = 0.5
    """The vocabulary coverage up to which a story's language is checked."""
    bend: float = 0.0
    """Compresses large margins between top categories, since publishers disagree even on clear stories."""
    acceptance: tuple[float, float] = (1.0, 0.0)
    """Platt scaling (slope, intercept) from a category's probability to that of a reader accepting it."""
    min_subcategory_probability: float = 0.35
    """Where no subcategory is this probable given its top category, the verdict is the top category alone."""
    evidence_knots: tuple[float, ...] = ()
    """The `ScoredBatch.compute_evidence` that allows a confidence of 0.5, 0.8 and 1; empty for no limit."""
    min_term_count: float = 0.0
    """Nearly all training stories had this many terms."""

    def __post_init__(self) -> None:
        numbers = (
            *self.top,
            *self.sub,
            *self.acceptance,
            self.min_words,
            self.familiar,
            self.min_subcategory_probability,
            *self.evidence_knots,
            self.min_term_count,
        )
        if not 0 <= self.bend < 10:
            raise ValueError("the calibration's bend is out of range")
        lengths = len(self.top), len(self.sub), len(self.acceptance)
        if (
            lengths != (4, 4, 2)
            or len(self.evidence_knots) not in (0, len(LIMIT_KNOTS) - 1)
            or self.acceptance[0] <= 0
            or not all(abs(number) < 1e6 for number in numbers)
        ):
            raise ValueError("the calibration's coefficients are invalid")

    def compute_factors(self, scored: ScoredBatch) -> tuple[Array, Array]:
        """Return the inverse temperatures [story] of the top categories and of the subcategories."""
        _, brevity, coverage = scored.covariate_matrix
        top, sub = (
            np.maximum(base + brevity_slope * brevity + coverage_slope * coverage, _MIN_FACTOR)
            for base, brevity_slope, coverage_slope, _ in (self.top, self.sub)
        )
        return top, sub

    def compute_probabilities(self, scored: ScoredBatch, layout: Layout, multilabel: bool) -> Array:
        """Return [category, story]: P(top) for a top category, P(sub | top) for a subcategory."""
        top_factors, sub_factors = self.compute_factors(scored)
        probabilities = np.empty_like(scored.scores)
        levels = [(layout.tops, top_factors, self.top[3])]
        levels += [(branch, sub_factors, self.sub[3]) for branch in layout.branches.values()]
        for columns, factors, offset in levels:
            scores = scored.scores[columns]
            if self.bend and columns == layout.tops:
                scores = compress_margins(scores, self.bend)
            if len(scores) > MAX_NARROW_COLUMNS and not multilabel:
                # NumPy's seven passes, and its exp, would take most of the time of scoring.
                rows, output = np.ascontiguousarray(scores.T), np.ascontiguousarray(probabilities[columns].T)
                kernels.compute_softmax(rows, rows.max(axis=1), factors, output)
                probabilities[columns] = output.T
                continue
            block = np.multiply(scores, factors, out=probabilities[columns])
            if multilabel:
                block[:] = 0.5 + 0.5 * np.tanh((block + offset) / 2)
            else:
                block -= block.max(axis=0)
                np.exp(np.maximum(block, -60, out=block), out=block)
                block *= np.reciprocal(block.sum(axis=0))
        return probabilities

    def compute_confidences(self, probabilities: Array) -> Array:
        """Return the confidences for the `probabilities` [story] of the chosen top categories."""
        if self.acceptance == (1, 0):
            return probabilities
        slope, intercept = self.acceptance
        clipped = probabilities.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
        confidences: Array = 0.5 + 0.5 * np.tanh((slope * np.log(clipped / (1 - clipped)) + intercept) / 2)
        return confidences

    def compute_confidence_limits(self, scored: ScoredBatch, layout: Layout) -> Array:
        """Return each story's maximum confidence, which is below 1 if it resembles no category."""
        if not self.evidence_knots:
            return np.ones(len(scored.term_counts), np.float32)
        evidence = scored.compute_evidence(layout, self.min_term_count)
        return np.interp(evidence, (0, *self.evidence_knots), LIMIT_KNOTS).astype(np.float32)


def compress_margins(scores: Array, bend: float) -> Array:
    """Return `scores` [category, story] relative to each story's maximum, log-compressed by `bend`."""
    margins: Array = np.log1p(np.float32(bend) * (scores.max(axis=0) - scores)) / np.float32(-bend)
    return margins
