"""Running a tag's model with its adaptation, and fitting that adaptation to people's labels."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from newscat.exceptions import UsageError
from newscat.model.adaptation import Adaptation, Observations
from newscat.model.model import Model
from newscat.model.weights import Layout
from newscat.storage.corpus import TextBatch
from newscat.taxonomy.tree import Tree
from newscat.text.stories import Stories
from newscat.types import CategoryPath
from newscat.utils.jit import Array

_LAYOUT = Layout(Tree.from_paths([("member",)]))
_HIT_PROBABILITY, _MISS_PROBABILITY = 0.9, 0.23
"""What labels must overrule, where the tag's model does and does not match."""
_TERM_VARIANCE = 25.0


def find_tag_category(tree: Tree, name: str) -> CategoryPath | None:
    """Return the category of `tree` that the tag `name` is named after, if any."""
    with suppress(UsageError):
        return tree.resolve(name)
    return None


@dataclass(frozen=True, slots=True)
class TagScorer:
    name: str
    threshold: float
    model: Model | None
    adaptation: Adaptation | None

    def predict_members(self, texts: list[str], titles: list[str]) -> list[bool]:
        """Return whether each story gets the tag."""
        if self.adaptation is None:
            return self._run_model(texts, titles)
        stories = self._observe_stories(texts, titles)
        probabilities = self.adaptation.compute_probabilities(stories, _LAYOUT, multilabel=True)
        is_member: list[bool] = (probabilities[:, 0] >= 0.5).tolist()
        return is_member

    def fit_adaptation(
        self, labels: Mapping[int, bool], labelled: Iterable[TextBatch], others: Iterable[TextBatch]
    ) -> Adaptation:
        """Fit `labels`, by story id, of the `labelled` stories, while the `others` limit drift."""
        from newscat.training.adaptation import AdaptationTrainer

        labelled = list(labelled)
        stories = Observations.concatenate_parts(
            [self._observe_stories(batch.texts, batch.titles) for batch in (*labelled, *others)]
        )
        targets = np.array([[labels[story_id]] for batch in labelled for story_id in batch.ids], np.float32)
        trainer = AdaptationTrainer(stories, targets, _LAYOUT, multilabel=True, term_variance=_TERM_VARIANCE)
        return trainer.fit_adaptation(np.arange(len(targets)))

    def _run_model(self, texts: list[str], titles: list[str]) -> list[bool]:
        """Whether each story is in the category that the tag is named after, or else in any but misc."""
        if self.model is None:
            return [False] * len(texts)
        verdicts = self.model.classify(texts, titles, threshold=self.threshold)
        if category := find_tag_category(self.model.tree, self.name):
            return [
                verdict.placed
                and any(path[: len(category)] == category for path in (verdict.path, *verdict.also))
                for verdict in verdicts
            ]
        return [verdict.placed and verdict.path[:1] != self.model.tree.unplaced for verdict in verdicts]

    def _observe_stories(self, texts: list[str], titles: list[str]) -> Observations:
        probabilities: Array = np.where(self._run_model(texts, titles), _HIT_PROBABILITY, _MISS_PROBABILITY)
        return Observations.from_probabilities(probabilities[:, None], Stories.from_texts(texts, titles))
