"""The decision rule: the most probable path, keyword rules as a fallback, and abstention."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from newscat.exceptions import UsageError
from newscat.model import feed_prior, kernels
from newscat.model.calibration import ScoredBatch
from newscat.model.linear import LinearModel
from newscat.model.routing import LanguageHints, StoryLanguages
from newscat.model.verdicts import NO_PATH, Decisions, Verdicts
from newscat.model.weights import Layout
from newscat.text.stories import Stories
from newscat.text.terms import extract_terms
from newscat.types import BASES, DEFAULT_THRESHOLD
from newscat.utils.jit import Array

_MODEL, _RULE, _TOO_FEW, _OTHER_LANGUAGE, _LOW_CONFIDENCE = (
    BASES.index(basis) for basis in ("model", "rule", "too-few-words", "other-language", "low-confidence")
)
_MIN_SECOND_PROBABILITY = 0.3
_ABSENT_PROBABILITY = 1e-12
_KEYWORD_ODDS = 2.0 ** np.arange(4)
"""Each matching keyword, up to three, doubles its category's odds."""
_MIN_KEYWORD_PROBABILITY, _MIN_KEYWORD_LIFT = 0.05, 0.4
"""A top category's keyword needs this probability or, among many, this multiple of the uniform probability.

A subcategory's needs the first number times the probability of its most probable sibling.
"""
_MIN_PRIOR_EVIDENCE = 2.0
"""From these log odds on, a feed's prior can assign a story that is too short to be assigned alone."""


class AdaptedPosterior(NamedTuple):
    """Probabilities that include the feed's prior and what an archive has learned from labels."""

    probabilities: Array
    """[category, story]: P(top) or P(sub | top)."""
    is_supported: Array
    """[story]: labels alone suffice to assign it, however short it is and in whatever language."""


class PredictionBatch:
    """Stories that `model` has scored, ready to be classified with or without their feeds' priors."""

    def __init__(
        self,
        model: LinearModel,
        stories: Stories,
        hinted_stories: Stories | None = None,
        language_hints: LanguageHints | None = None,
    ) -> None:
        """`hinted_stories` are scored instead of `stories`, which alone decide keywords and language."""
        self.model, self.stories = model, stories
        self.scored_stories = stories if hinted_stories is None else hinted_stories
        scored = unhinted = model.score_stories(self.scored_stories)
        if hinted_stories is not None:
            terms = extract_terms(stories, model.terms)
            unhinted = ScoredBatch(scored.scores, *model.count_terms(terms), terms.word_counts)
        self._languages = StoryLanguages(model, stories, unhinted, language_hints)
        self.other_language_rows = self._languages.find_unread_rows()
        self.routes = list(self._languages.iterate_routes())
        self.probabilities = np.empty_like(scored.scores)
        """[category, story], without any prior: P(top) or P(sub | top)."""
        self.has_known_terms, self.is_too_short = np.empty((2, len(stories)), bool)
        self.min_confidences, self.max_confidences = np.empty((2, len(stories)), np.float32)

        # Selecting the other rows costs more than calibrating a few scores that are then replaced.
        if 2 * sum(len(route.rows) for route in self.routes) <= len(stories):
            self._store_scores(model, slice(None), scored)
        else:
            own_rows = np.delete(np.arange(len(stories)), np.concatenate([rows for _, rows in self.routes]))
            self._store_scores(model, own_rows, ScoredBatch(*(array.take(own_rows, -1) for array in scored)))
        for language_model, rows in self.routes:
            self._store_scores(language_model, rows, language_model.score_stories(self.scored_stories[rows]))

    def _store_scores(self, scorer: LinearModel, rows: slice | Array, scored: ScoredBatch) -> None:
        probabilities = scorer.calibration.compute_probabilities(scored, scorer.layout, scorer.multilabel)
        if scorer.tree.paths != self.model.tree.paths:
            probabilities = _widen_probabilities(probabilities, scorer, self.model.layout)
        if isinstance(rows, slice):
            self.probabilities = probabilities
        else:
            self.probabilities[:, rows] = probabilities
        self.has_known_terms[rows] = scored.known_term_counts > 0
        self.is_too_short[rows] = _is_too_short(scorer, scored)
        self.min_confidences[rows] = scorer.min_confidence
        self.max_confidences[rows] = scorer.calibration.compute_confidence_limits(scored, scorer.layout)

    @property
    def languages(self) -> list[str | None]:
        """Each story's ISO 639 code, or None where its text does not tell."""
        return self._languages.list_codes()

    @cached_property
    def feed_statistics(self) -> Array:
        """int64 [story, category]: what each story adds to its feed's statistics.

        They are 0 for a story with no known term or in a language that the model does not read, and under a
        model of tags.
        """
        if self.model.multilabel:
            return np.zeros(self.probabilities.T.shape, np.int64)
        statistics = feed_prior.compute_statistics(self.probabilities, self.model.layout)
        statistics[~self.has_known_terms] = 0
        statistics[self.other_language_rows] = 0
        return statistics

    def compute_prior(self, feed_statistics: Array | None) -> Array | None:
        """Return the prior's log odds [category, story] for `feed_statistics`, or None if there are none."""
        if feed_statistics is None or self.model.multilabel:
            return None
        if feed_statistics.shape != (shape := self.probabilities.shape[::-1]):
            raise UsageError(f"`feed_statistics` must have the shape {shape}, not {feed_statistics.shape}.")
        log_odds = feed_prior.compute_log_odds(feed_statistics, self.model.layout)
        log_odds[:, self.other_language_rows] = 0
        return log_odds

    def classify(
        self,
        threshold: float = DEFAULT_THRESHOLD,
        feed_statistics: Array | None = None,
        adapted: AdaptedPosterior | None = None,
    ) -> Verdicts:
        """Return the verdicts, abstaining where the confidence is below `threshold` (0 to 1).

        `feed_statistics` [story, category] hold, for each story, the sum of the statistics of the other
        stories of its feed; a row of zeros means no prior. `adapted` replaces the probabilities.
        Raises UsageError for a value out of range.
        """
        if not 0 <= threshold <= 1:
            raise UsageError(f"`threshold` must be between 0 and 1, not {threshold}.")
        return Verdicts(
            self.model.tree, _decide_stories(self, threshold, self.compute_prior(feed_statistics), adapted)
        )


def _decide_stories(
    batch: PredictionBatch, threshold: float, prior_log_odds: Array | None, adapted: AdaptedPosterior | None
) -> Decisions:
    model, stories, probabilities = batch.model, batch.stories, batch.probabilities
    if adapted:
        probabilities = adapted.probabilities
    elif prior_log_odds is not None:
        probabilities = feed_prior.apply_log_odds(probabilities, prior_log_odds, model.layout)
    all_rows = np.arange(len(stories))
    top_probabilities = probabilities[model.layout.tops]
    tops, seconds = _find_top_two(top_probabilities)
    best_paths = _select_subcategories(model, probabilities, tops)
    runners_up = _select_subcategories(model, probabilities, seconds)
    confidences = model.calibration.compute_confidences(top_probabilities[tops, all_rows])
    confidences = np.minimum(
        confidences, np.maximum(batch.max_confidences, adapted.is_supported if adapted else 0)
    )
    paths, bases = best_paths.copy(), np.full(len(stories), _MODEL, np.uint8)

    # A model of keywords alone has no best guess to give at threshold 0.
    if threshold > 0 or not model.trained:
        has_narrow_feed = prior_log_odds is not None and prior_log_odds[tops, all_rows] >= _MIN_PRIOR_EVIDENCE
        has_evidence = (batch.has_known_terms | has_narrow_feed) & model.trained
        bases[(confidences < np.maximum(threshold, batch.min_confidences)) | (not model.trained)] = (
            _LOW_CONFIDENCE
        )
        bases[batch.is_too_short & np.logical_not(has_narrow_feed)] = _TOO_FEW
        bases[batch.other_language_rows] = _OTHER_LANGUAGE
        if adapted:
            bases[adapted.is_supported & (confidences >= threshold)] = _MODEL
            has_evidence |= adapted.is_supported
        unassigned = bases != _MODEL
        paths[unassigned] = NO_PATH
        runners_up[unassigned] = np.where(has_evidence, best_paths, NO_PATH)[unassigned]
        confidences *= has_evidence

        unclear_subcategory = (
            ~unassigned
            & (best_paths != tops)
            & (probabilities[best_paths, all_rows] < model.calibration.min_subcategory_probability)
        )
        paths[unclear_subcategory] = tops[unclear_subcategory]
        may_use_rules = (bases != _OTHER_LANGUAGE) & (batch.min_confidences == 0)
        rule_rows = np.flatnonzero(unclear_subcategory | (unassigned & may_use_rules))
        if len(rule_rows) and model.has_rules:
            matches = model.rules.count_matches(stories[rule_rows])
            matched = np.flatnonzero(matches[model.layout.tops].any(axis=0))
            rows, matches = rule_rows[matched], matches[:, matched]
            probable_matches = _drop_improbable_matches(model, matches, probabilities[:, rows])
            matches = np.where(has_evidence[rows], probable_matches, matches)
            _apply_rules(
                model, matches, probabilities[:, rows], rows, (paths, confidences, runners_up, bases)
            )

    if model.multilabel:
        additional = _find_additional_tags(model, probabilities, paths, threshold or DEFAULT_THRESHOLD) & (
            bases == _MODEL
        )
        rows, also = np.nonzero(additional.T)
        return Decisions(paths, confidences, runners_up, bases, np.bincount(rows, minlength=len(paths)), also)
    # With two categories, the second probability is only the complement of the first.
    has_second = (
        (bases == _MODEL)
        & (top_probabilities[seconds, all_rows] >= _MIN_SECOND_PROBABILITY)
        & (len(top_probabilities) > 2)
    )
    if (misc := model.layout.columns.get(model.tree.unplaced)) is not None:
        has_second &= runners_up != misc
    return Decisions(
        paths, confidences, runners_up, bases, has_second.astype(np.int64), runners_up[has_second]
    )


def _find_top_two(probabilities: Array) -> tuple[Array, Array]:
    # A wide model's probabilities need no copy, so the masked maxima are restored.
    by_story = np.ascontiguousarray(probabilities.T)
    rows, best = np.arange(len(by_story)), by_story.argmax(axis=1)
    maxima, by_story[rows, best] = by_story[rows, best], -1
    second = by_story.argmax(axis=1)
    by_story[rows, best] = maxima
    return best, second if len(probabilities) > 1 else np.full_like(best, NO_PATH)


def _select_subcategories(model: LinearModel, probabilities: Array, tops: Array) -> Array:
    """Return each of `tops`' most probable subcategory, or the top itself if none is trained."""
    paths, branches = tops.astype(np.int64), np.zeros((model.layout.top_count, 2), np.int64)
    for top, branch in model.trained_branches.items():
        branches[top] = branch.start, branch.stop
    if model.trained_branches:
        kernels.select_subcategories(np.ascontiguousarray(probabilities, np.float32), branches, paths)
    return paths


def _is_too_short(model: LinearModel, scored: ScoredBatch) -> Array:
    nothing_known = (scored.known_term_counts == 0) & model.trained
    too_short: Array = nothing_known | (scored.word_counts < model.calibration.min_words)
    return too_short


def _widen_probabilities(probabilities: Array, source: LinearModel, layout: Layout) -> Array:
    """Return the `probabilities` [category, story] of `source` in the columns of a `layout` that has more."""
    widened = np.full((layout.size, probabilities.shape[1]), _ABSENT_PROBABILITY, np.float32)
    widened[[layout.columns[path] for path in source.tree.paths]] = probabilities
    return widened


def _drop_improbable_matches(model: LinearModel, matches: Array, probabilities: Array) -> Array:
    """Return `matches` [category, story] without the categories that are too improbable for a keyword."""
    layout, is_trained, matches = model.layout, model.trained_columns, matches.copy()
    # The model has no estimate for an untrained category, so its keywords always count, for its top too.
    is_exempt = (matches > 0) & ~is_trained[:, None]
    for top, branch in layout.branches.items():
        min_probabilities = _MIN_KEYWORD_PROBABILITY * probabilities[branch].max(axis=0)
        dropped = matches[branch] * ((probabilities[branch] < min_probabilities) & ~is_exempt[branch])
        matches[branch] -= dropped
        matches[top] -= dropped.sum(axis=0)
        is_exempt[top] |= is_exempt[branch].any(axis=0)
    min_probability = min(_MIN_KEYWORD_PROBABILITY, _MIN_KEYWORD_LIFT / max(1, is_trained[layout.tops].sum()))
    matches[layout.tops] *= (probabilities[layout.tops] >= min_probability) | is_exempt[layout.tops]
    return matches


def _apply_rules(
    model: LinearModel, matches: Array, probabilities: Array, rows: Array, outputs: tuple[Array, ...]
) -> None:
    """Assign unassigned `rows` by keywords, and a subcategory to those with only a top, in `outputs`."""
    paths, confidences, runners_up, bases = outputs
    layout, all_rows = model.layout, np.arange(len(rows))
    # The floor lets a keyword select an untrained category.
    odds = (
        (probabilities + 0.01) * _KEYWORD_ODDS.take(matches, mode="clip") if model.trained else matches + 1e-9
    )
    votes = np.where(matches > 0, odds, 0)
    unassigned = paths[rows] == NO_PATH
    tops = np.where(unassigned, votes[layout.tops].argmax(axis=0), paths[rows])
    chosen = tops.copy()
    for top, branch in layout.branches.items():
        matched = np.flatnonzero((tops == top) & votes[branch].any(axis=0))
        chosen[matched] = branch.start + votes[branch, matched].argmax(axis=0)
    most_probable = _select_subcategories(model, probabilities, tops)
    chosen = np.where(
        (chosen == tops)
        & (probabilities[most_probable, all_rows] >= model.calibration.min_subcategory_probability),
        most_probable,
        chosen,
    )

    paths[rows[~unassigned]] = chosen[~unassigned]
    by_rule = unassigned & (votes[tops, all_rows] > 0)
    confidence_shares = model.calibration.compute_confidences(
        odds[tops, all_rows] / odds[layout.tops].sum(axis=0)
    )
    other_odds = odds[layout.tops].copy() if model.trained else votes[layout.tops].copy()
    other_odds[tops, all_rows] = 0
    seconds = np.where(other_odds.any(axis=0), other_odds.argmax(axis=0), NO_PATH)
    assigned = rows[by_rule]
    paths[assigned], confidences[assigned], bases[assigned] = (
        chosen[by_rule],
        confidence_shares[by_rule],
        _RULE,
    )
    runners_up[assigned] = _select_subcategories(model, probabilities, seconds)[by_rule]


def _find_additional_tags(model: LinearModel, probabilities: Array, paths: Array, threshold: float) -> Array:
    """Return a mask [category, story] of the most specific tags above `threshold`, except `paths`."""
    layout = model.layout
    applies = probabilities >= threshold
    applies &= applies[layout.top_index]
    assigned = np.flatnonzero(paths != NO_PATH)
    applies[paths[assigned], assigned] = True
    for top, branch in layout.branches.items():
        applies[top] &= ~applies[branch].any(axis=0)
    applies[paths[assigned], assigned] = False
    return applies
