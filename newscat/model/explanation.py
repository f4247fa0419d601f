"""Feature attribution: each word's contribution to a story's score."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from newscat.model.decision import PredictionBatch
from newscat.model.embedding import EMBEDDING_EVIDENCE
from newscat.model.feed_prior import FEED_EVIDENCE
from newscat.model.hints import HINT_EVIDENCE
from newscat.model.linear import LinearModel
from newscat.text.stories import Stories
from newscat.text.terms import LocatedStory, TermLocation, extract_terms
from newscat.text.tokenizer import format_term
from newscat.types import CategoryPath, Evidence, Explanation, Reason, Verdict
from newscat.utils.jit import Array


def explain_verdict(
    batch: PredictionBatch,
    threshold: float,
    feed_statistics: Array | None,
    hint_length: int,
    verdict: Verdict | None = None,
) -> Explanation:
    """Attribute the verdict on the one story of `batch` to its words and its feed, for each level.

    `threshold` and `feed_statistics` are as in `PredictionBatch.classify`. The first `hint_length` characters
    of the story's text are its hint, which spans do not count. `verdict` replaces the model's own.
    """
    model = batch.routes[0].model if batch.routes else batch.model
    located = LocatedStory(batch.scored_stories, model.terms)
    verdict = verdict or batch.classify(threshold, feed_statistics)[0]
    best_path = verdict.path if verdict.placed else verdict.runner_up
    paths = [best_path[: level + 1] for level in range(len(best_path))] if model.trained else []
    prior_log_odds = batch.compute_prior(feed_statistics)
    if prior_log_odds is not None:
        prior_log_odds = prior_log_odds[[batch.model.layout.columns[path] for path in model.tree.paths]]
    reasons = tuple(
        _explain_level(model, batch.scored_stories, located, path, prior_log_odds, hint_length)
        for path in paths
        if path in model.tree.nodes
    )
    keywords = _locate_keywords(batch.model, batch.stories, verdict.path) if verdict.basis == "rule" else ()
    return Explanation(verdict, reasons, keywords)


def _explain_level(
    model: LinearModel,
    story: Stories,
    located: LocatedStory,
    path: CategoryPath,
    prior_log_odds: Array | None,
    hint_length: int,
) -> Reason:
    """Decompose the calibrated score of `path`, relative to the mean of its trained siblings."""
    scored = model.score_stories(story)
    scores = scored.scores[:, 0]
    layout, weights, column = model.layout, model.weights, model.layout.columns[path]
    level = layout.tops if len(path) == 1 else layout.branches[layout.top_index[column]]
    contrast = np.zeros(layout.size)
    if not model.multilabel:
        contrast[level] = model.trained_columns[level] / -max(1, model.trained_columns[level].sum())
    contrast[column] += 1
    contrast *= model.trained_columns[column]
    prior_weight = 0.0 if prior_log_odds is None else float(prior_log_odds[:, 0] @ contrast)
    contrast *= model.calibration.compute_factors(scored)[len(path) - 1][0]
    offset = (model.calibration.top, model.calibration.sub)[len(path) - 1][3]
    score = float(scores @ contrast + offset) + prior_weight
    if branches := model.pooled_branches:
        # Given each branch's best subcategory, `LinearModel.pool_scores` is linear.
        best_columns = [columns[scores[columns].argmax()] for columns in branches.values()]
        top_contrast = contrast[list(branches)]
        contrast[best_columns] += top_contrast - top_contrast.mean()

    features, _ = model.compute_features(extract_terms(story, model.terms))
    term_weights = weights.levels.take_rows(features.ids)
    entries = term_weights.values * (weights.steps * contrast)[term_weights.columns]
    contributions = np.bincount(term_weights.entry_rows, entries, len(features.ids)) * features.values
    sums: dict[str, float] = defaultdict(float)
    locations: dict[str, set[TermLocation]] = defaultdict(set)
    hint_weight = 0.0
    for term, contribution in zip(
        model.vocabulary.hashes[features.ids].tolist(), contributions.tolist(), strict=True
    ):
        # Character n-grams and title terms are attributed to their word.
        for location in located.terms[term] if contribution else ():
            share = contribution / len(located.terms[term])
            if not location.in_title and location.span[0] < hint_length:
                hint_weight += share
            else:
                sums[location.words] += share
                locations[location.words].add(location)
    evidence = [
        _build_evidence(words, weight, locations[words], hint_length) for words, weight in sums.items()
    ]
    if model.embedding:
        evidence.append(
            Evidence(EMBEDDING_EVIDENCE, float(model.embedding.compute_scores(story)[:, 0] @ contrast))
        )
    context_weights = {HINT_EVIDENCE: hint_weight, FEED_EVIDENCE: prior_weight}
    evidence += [Evidence(name, weight) for name, weight in context_weights.items() if weight]
    return Reason(
        path,
        score=score,
        bias=float(weights.biases @ contrast + offset),
        evidence=tuple(sorted(evidence, key=lambda item: -item.weight)),
    )


def _locate_keywords(model: LinearModel, story: Stories, path: CategoryPath) -> tuple[Evidence, ...]:
    branch = np.flatnonzero(model.layout.top_index == model.layout.columns[path[:1]])
    hits, located = model.rules.finder.find_matches(story), LocatedStory(story, model.terms)
    relevant = np.isin(hits.phrases, model.rules.get_positive_phrases(branch))
    locations: dict[str, set[TermLocation]] = defaultdict(set)
    for first, last in zip(hits.first_words[relevant], hits.last_words[relevant], strict=True):
        location = located.get_location(first, last)
        locations[location.words].add(location)
    return tuple(
        _build_evidence(words, 1.0, word_locations, 0) for words, word_locations in locations.items()
    )


def _build_evidence(
    words: str, weight: float, locations: Iterable[TermLocation], hint_length: int
) -> Evidence:
    in_title, in_text = (
        tuple(sorted(location.span for location in locations if location.in_title == is_title))
        for is_title in (True, False)
    )
    in_text = tuple(
        (start - hint_length, end - hint_length) for start, end in in_text if start >= hint_length
    )
    return Evidence(format_term(words), weight, in_title, in_text)
