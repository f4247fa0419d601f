"""Splits text into segments, so that templates can highlight some while escaping all of them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby, pairwise

from newscat.types import CategoryPath, Evidence, Explanation

Segment = tuple[str, str]
"""Text and its CSS classes, which are empty if it is not highlighted."""
Span = tuple[int, int]

_MAX_LISTED_TERMS = 8
_MIN_HIGHLIGHT_WEIGHT = 0.25
_STRONG_HIGHLIGHT_WEIGHT = 0.6


def split_segments(text: str, weighted_spans: Iterable[tuple[Span, float]]) -> list[Segment]:
    """Split `text` by ((start, end), weight) pairs in character offsets. Overlapping weights add up."""
    weight_deltas: dict[int, float] = defaultdict(float, {0: 0.0, len(text): 0.0})
    for (start, end), weight in weighted_spans:
        weight_deltas[min(start, len(text))] += weight
        weight_deltas[min(end, len(text))] -= weight
    segments, total_weight = [], 0.0
    for start, end in pairwise(sorted(weight_deltas)):
        total_weight += weight_deltas[start]
        css_class = ("for" if total_weight > 0 else "against") + (
            " strong" if abs(total_weight) >= _STRONG_HIGHLIGHT_WEIGHT else ""
        )
        segments.append((text[start:end], css_class if abs(total_weight) >= _MIN_HIGHLIGHT_WEIGHT else ""))
    return [
        ("".join(part for part, _ in group), css_class)
        for css_class, group in groupby(segments, lambda segment: segment[1])
    ]


def highlight_spans(text: str, spans: Iterable[Span]) -> list[Segment]:
    return split_segments(text, ((span, 1.0) for span in spans))


@dataclass(frozen=True)
class ExplanationView:
    """An explanation with its title and text split into highlighted segments."""

    explanation: Explanation
    title: list[Segment]
    text: list[Segment]

    @classmethod
    def from_explanation(cls, explanation: Explanation, title: str, text: str) -> ExplanationView:
        evidence = explanation.keywords or (explanation.reasons[0].evidence if explanation.reasons else ())
        max_weight = cls.get_max_weight(evidence)
        return cls(
            explanation,
            split_segments(
                title, ((span, item.weight / max_weight) for item in evidence for span in item.title_spans)
            ),
            split_segments(
                text, ((span, item.weight / max_weight) for item in evidence for span in item.text_spans)
            ),
        )

    @property
    def path(self) -> CategoryPath:
        """The category that the highlighted terms support."""
        reasons = self.explanation.reasons
        return reasons[0].path if reasons and not self.explanation.keywords else self.explanation.verdict.path

    @staticmethod
    def get_max_weight(evidence: Iterable[Evidence]) -> float:
        return max((abs(item.weight) for item in evidence), default=0) or 1

    @staticmethod
    def select_top_terms(evidence: tuple[Evidence, ...]) -> list[Evidence]:
        """Return the terms of largest absolute weight, in descending order of signed weight."""
        top_terms = sorted(evidence, key=lambda item: -abs(item.weight))[:_MAX_LISTED_TERMS]
        return sorted(top_terms, key=lambda item: -item.weight)
