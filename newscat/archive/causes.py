"""Finding what decided a verdict: an override, or the last stage of scoring without which it would differ."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from newscat.storage import corpus, learning
from newscat.storage.assignments import Override, find_override, read_verdicts
from newscat.storage.database import Connection
from newscat.storage.records import Story
from newscat.types import Evidence, Explanation, Verdict, path_text
from newscat.utils import format_list

if TYPE_CHECKING:
    from newscat.archive.models import ModelService
    from newscat.model.adaptation import Adaptation, Observations
    from newscat.model.model import Model

CauseKind = Literal[
    "correction", "duplicate", "rule", "feed-label", "keyword", "learned", "prior", "words", "unplaced"
]
LEARNED_TERM_EVIDENCE, LEARNED_FEED_EVIDENCE = "(labels on similar stories)", "(labels in this feed)"
_EXPLAINED_LENGTH = 100_000
_MAX_COMPARED_LABELS, _MAX_NAMED_LABELS = 3000, 3
_UNPLACED_REASONS = {
    "too-few-words": "There are too few known words to place it.",
    "other-language": "It is in a language that the model was not trained on.",
    "low-confidence": "The model is not sure enough of its best guess, and no keyword decided.",
}


@dataclass(frozen=True, slots=True)
class LabelledStory:
    id: int
    title: str


@dataclass(frozen=True, slots=True)
class Cause:
    kind: CauseKind
    summary: str
    """One sentence that names it."""
    labels: tuple[LabelledStory, ...] = ()
    """For `duplicate` and `learned`, the corrected stories that count most."""


@dataclass(frozen=True, slots=True, kw_only=True)
class StoryExplanation(Explanation):
    """`verdict` is the one that the story shows."""

    cause: Cause
    model_verdict: Verdict
    """What it would show without a person's label, a rule or its feed's label."""


def explain_stored_story(connection: Connection, models: ModelService, story: Story) -> StoryExplanation:
    """Explain `story` from the first 100,000 characters of its text."""
    from newscat.archive import feed_priors

    active, texts = models.ensure_model(), corpus.read_text_batch(connection, [story.id])
    model, adaptation = models.load_model(active), models.load_adaptation(active)
    statistics = feed_priors.read_or_compute_statistics(connection, model, active.id, texts.feed_ids)
    batch, observed = feed_priors.observe_stored_stories(model, texts, statistics)
    others = feed_priors.sum_other_stories(statistics, texts.feed_ids, batch)
    stored, override = read_verdicts(connection, [story.id])[story.id], find_override(connection, story.id)
    verdict = (
        Verdict(story.path, story.confidence, basis="person" if story.basis == "person" else "rule")
        if override
        else stored
    )

    # A keyword also chooses among subcategories that the model cannot tell apart.
    current, without_keywords = (
        feed_priors.classify_batch(batch, adaptation, threshold, texts.feed_ids, statistics)[0]
        for threshold in (active.threshold, 0)
    )
    has_keyword_subcategory = len(verdict.path) > 1 and current.path == verdict.path != without_keywords.path
    may_be_keyword = not override and (verdict.basis == "rule" or has_keyword_subcategory)
    explained = replace(verdict, basis="rule" if may_be_keyword else "model") if verdict.placed else verdict
    if (explained.path if explained.placed else explained.runner_up) not in model.tree.nodes:
        explained = Verdict((), 0, basis="low-confidence")
    explanation = model.explain(
        texts.texts[0][:_EXPLAINED_LENGTH],
        texts.titles[0],
        threshold=active.threshold,
        feed_statistics=None if others is None else others[0],
        hint=feed_priors.build_story_hint(model, json.loads(texts.publisher_tags[0]), texts.urls[0]),
        language=story.language,
        verdict=explained,
    )
    if adaptation:
        explanation = _add_learned_evidence(explanation, model, adaptation, observed)

    def is_reproduced(other: Verdict) -> bool:
        return other.placed and other.path == verdict.path

    name = path_text(verdict.path)
    if override:
        cause = _describe_override(override, story)
    elif not verdict.placed:
        cause = Cause("unplaced", _UNPLACED_REASONS[verdict.basis])
    elif explanation.keywords or verdict.basis == "rule":
        keywords = format_list([f"“{keyword.term}”" for keyword in explanation.keywords], 5)
        plural = "s" if len(explanation.keywords) > 1 else ""
        cause = Cause(
            "keyword", f"The model was unsure, so the keyword{plural} {keywords or 'of the tree'} decided."
        )
    elif (
        adaptation
        and not is_reproduced(batch.classify(active.threshold, others)[0])
        and _has_learned(explanation)
    ):
        cause = _describe_learning(connection, adaptation, observed, explanation, story)
    elif others is not None and not is_reproduced(alone := batch.classify(active.threshold)[0]):
        alternative = f"be in {alone.predicted}" if alone.placed else "be unplaced"
        summary = (
            f"The feed's prior decided: other stories of {story.feed} are in {name}. "
            f"On its words alone it would {alternative}."
        )
        cause = Cause("prior", summary)
    else:
        cause = Cause(
            "words",
            f"The model is {min(verdict.confidence, 0.99):.0%} sure of {verdict.category}, by its words.",
        )
    return StoryExplanation(
        verdict, explanation.reasons, explanation.keywords, cause=cause, model_verdict=stored
    )


def explain_new_text(models: ModelService, text: str, title: str) -> Explanation:
    active, model, threshold = models.get_active_model(), models.load_active_model(), models.get_threshold()
    if not (active and (adaptation := models.load_adaptation(active))):
        return model.explain(text, title, threshold=threshold)
    from newscat.model.adaptation import Observations

    batch = model.score_batch([text], [title])
    explanation = model.explain(
        text, title, verdict=adaptation.classify_batch(batch, threshold, None, [None])[0]
    )
    return _add_learned_evidence(explanation, model, adaptation, Observations.from_batch(batch, None, [None]))


def _add_learned_evidence(
    explanation: Explanation, model: Model, adaptation: Adaptation, story: Observations
) -> Explanation:
    """Add the adaptation's two parts to each reason, measured from the mean of the category's siblings."""
    layout, parts, reasons = model.layout, adaptation.compute_parts(story, model.layout), []
    for reason in explanation.reasons:
        column = layout.columns[reason.path]
        level = layout.tops if len(reason.path) == 1 else layout.branches[layout.top_index[column]]
        weights = [
            float(part[0, column] - (0 if model.multilabel else part[0, level].mean())) for part in parts
        ]
        added = [
            Evidence(*pair)
            for pair in zip((LEARNED_TERM_EVIDENCE, LEARNED_FEED_EVIDENCE), weights, strict=True)
            if pair[1]
        ]
        evidence = tuple(sorted((*reason.evidence, *added), key=lambda item: -item.weight))
        reasons.append(replace(reason, score=reason.score + sum(weights), evidence=evidence))
    return replace(explanation, reasons=tuple(reasons))


def _sum_evidence(explanation: Explanation, term: str) -> float:
    return sum(item.weight for reason in explanation.reasons for item in reason.evidence if item.term == term)


def _has_learned(explanation: Explanation) -> bool:
    """A model of keywords alone has no reasons."""
    terms = LEARNED_TERM_EVIDENCE, LEARNED_FEED_EVIDENCE
    return not explanation.reasons or any(
        item.term in terms for reason in explanation.reasons for item in reason.evidence
    )


def _describe_override(override: Override, story: Story) -> Cause:
    if override.kind == "label":
        return Cause("correction", "A person chose this category.")
    if override.kind == "duplicate":
        assert override.story_id is not None
        source = next((source for source in story.other_sources if source.id == override.story_id), None)
        summary = f"A person chose this category for its duplicate, story {override.story_id}."
        return Cause(
            "duplicate", summary, (LabelledStory(override.story_id, source.title if source else story.title),)
        )
    if override.kind == "rule":
        return Cause("rule", f"The rule “{override.rule_name}” set this category.")
    return Cause(
        "feed-label", f"The model could not place it, so the label of the feed {story.feed} decided."
    )


def _describe_learning(
    connection: Connection,
    adaptation: Adaptation,
    observed: Observations,
    explanation: Explanation,
    story: Story,
) -> Cause:
    import numpy as np

    from newscat.model.adaptation import extract_term_matrix
    from newscat.text.stories import Stories

    by_feed = _sum_evidence(explanation, LEARNED_FEED_EVIDENCE) > _sum_evidence(
        explanation, LEARNED_TERM_EVIDENCE
    )
    feed_label = corpus.read_feed_labels(connection).get(story.feed_id or 0, ())
    if by_feed and feed_label[:1] == story.path[:1]:
        return Cause("feed-label", f"The label of the feed {story.feed} decided: {path_text(feed_label)}.")
    paths = learning.read_label_paths(connection, _MAX_COMPARED_LABELS)
    own = adaptation.idf.build_features(observed.terms)
    ranked = []
    for batch in learning.iterate_labelled_texts(
        connection,
        (key for key, path in paths.items() if path == story.path[: len(path)] or path[:1] == story.path),
    ):
        features = adaptation.idf.build_features(
            extract_term_matrix(Stories.from_texts(batch.texts, batch.titles))
        )
        keys = np.unique(own.keys)
        similarities = features.to_matrix(len(batch.ids), keys) @ own.to_matrix(1, keys).toarray()[0]
        ranked += [
            (similarity, LabelledStory(story_id, title or text[:100]))
            for similarity, (story_id, feed_id, title, text, *_) in zip(
                similarities, zip(*batch, strict=True), strict=True
            )
            if (feed_id == story.feed_id if by_feed else similarity > 0)
        ]
    labels = tuple(label for _, label in sorted(ranked, key=lambda pair: -pair[0])[:_MAX_NAMED_LABELS])
    source = f"corrections in the feed {story.feed}" if by_feed else "corrections of similar stories"
    return Cause("learned", f"What was learned from {source} decided.", labels)
