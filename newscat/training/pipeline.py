"""The steps that every kind of training shares: read, fit, calibrate, apply costs, compress."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from newscat.model.calibration import ScoredBatch
from newscat.model.model import Model
from newscat.tables.stories import StorySource
from newscat.text.stories import Stories
from newscat.training.calibration import FoldBudget, fit_calibration, fit_confidence_limit, plan_holdouts
from newscat.training.compression import compress_model
from newscat.training.dataset import (
    MAX_UNLABELLED_STORIES,
    Dataset,
    LabelledStories,
    read_labelled,
    read_unlabelled,
)
from newscat.training.heads import NO_HOLDOUT, Holdout
from newscat.training.options import TrainOptions
from newscat.types import CategoryPath, ProgressCallback
from newscat.utils.jit import Array


class FitResult(NamedTuple):
    model: Model
    validation: Sequence[ScoredBatch]
    """For each holdout: its stories' scores under the weights fitted without them."""
    validation_groups: Sequence[Array]
    """For each holdout: its stories' indices into `Dataset.groups`."""


class Trainer(Protocol):
    """A dataset, with the features, initial weights and solver that fit it."""

    @property
    def dataset(self) -> Dataset: ...

    @property
    def fold_budget(self) -> FoldBudget | None:
        """None if the initial weights come with a calibration, which is kept."""

    def fit_weights(self, holdouts: list[Holdout], term_hashes: Array | None) -> FitResult:
        """Fit once without each of `holdouts`; the last fit is the model. `term_hashes` limits its terms."""


def read_examples(
    source: StorySource, pool: StorySource | None, seed: int, report: ProgressCallback
) -> tuple[LabelledStories, Stories | None]:
    """Read the input of an in-memory trainer: `source`, and a shuffled sample of the unlabelled `pool`."""
    report("Reading examples", 0, 0)
    samples = read_labelled(source)
    return samples, None if pool is None else read_unlabelled(pool, MAX_UNLABELLED_STORIES, seed)


def run_pipeline(trainer: Trainer, options: TrainOptions, about: Mapping[str, object] | None = None) -> Model:
    """Train a model, and add the JSON values `about` to its metadata.

    Raises UsageError for an unknown category in `costs`, or too low a `max_size`.
    """

    def fit_model(term_hashes: Array | None) -> Model:
        model = _fit_model(trainer, options, term_hashes)
        return replace(model, about={**model.about, **(about or {})})

    model = fit_model(None)
    if options.max_size and len(model.to_bytes()) > options.max_size:
        term_hashes = compress_model(model, options.max_size).vocabulary.hashes
        del model
        model = compress_model(fit_model(term_hashes), options.max_size)
    return model


def _fit_model(trainer: Trainer, options: TrainOptions, term_hashes: Array | None) -> Model:
    dataset, budget = trainer.dataset, trainer.fold_budget if options.calibrate else None
    costs = {dataset.tree.resolve(category): cost for category, cost in options.costs.items()}
    holdouts = plan_holdouts(dataset.story_count, dataset.layout.size, budget) if budget else [NO_HOLDOUT]
    model, batches, batch_groups = trainer.fit_weights(holdouts, term_hashes)
    validation = ScoredBatch.concatenate_batches(batches)
    if budget:
        groups = np.concatenate(batch_groups)
        # One publisher's stories are a fair sample of future input; several publishers' need balancing.
        has_publishers = dataset.groups.publishers.any()
        weights = dataset.heads[0].group_weights[groups] if has_publishers else dataset.groups.weights[groups]
        labels = dataset.get_label_matrix(groups).T
        calibration = fit_calibration(validation, labels, weights, model.layout, model.multilabel)
        misc = model.layout.columns.get(model.tree.unplaced)
        # Tags and a trained misc already have an answer for a text on an unknown topic.
        if not model.multilabel and (misc is None or not model.trained_columns[misc]):
            calibration = fit_confidence_limit(calibration, validation, model.layout)
        model = replace(model, calibration=calibration)
    if not costs:
        return model
    factors = model.calibration.compute_factors(validation)
    return apply_costs(model, costs, [float(np.median(level)) if len(level) else 1 for level in factors])


def apply_costs(model: Model, costs: Mapping[CategoryPath, float], factors: Sequence[float]) -> Model:
    """Multiply the calibrated odds of each category in `costs` by its cost, through its bias.

    `factors` are a typical story's inverse temperatures for top categories and for subcategories.
    """
    biases = model.weights.biases.copy()
    for path, cost in costs.items():
        column = model.layout.columns[path]
        biases[column] += np.log(np.float32(cost)) / factors[len(path) - 1] * model.trained_columns[column]
    return replace(model, weights=replace(model.weights, biases=biases))
