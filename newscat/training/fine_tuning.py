"""Fine-tuning a model without its training data.

The weights are fitted to the new labels, and to the model's own predictions on replayed stories.
"""

import logging
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from newscat.model.calibration import ScoredBatch
from newscat.model.model import Model
from newscat.model.weights import UNTRAINED_BIAS
from newscat.taxonomy.tree import Node, Tree
from newscat.text.stories import Stories
from newscat.training import auxiliary_features, features, generative_replay, model_updates
from newscat.training.dataset import InMemoryDataset, LabelledStories
from newscat.training.features import StoryFeatures
from newscat.training.heads import Holdout
from newscat.training.options import TrainOptions
from newscat.training.pipeline import FitResult
from newscat.training.solvers.lbfgs import FeatureGroup, Objective, compute_path_probabilities, fit_heads
from newscat.types import ProgressCallback
from newscat.utils.jit import Array

_log = logging.getLogger(__name__)
_OTHER = "other"
"""The subcategory for the remaining stories of a known category that gets its first subcategories."""
_MAX_UNLABELLED, _MAX_UNLABELLED_EMBEDDED = 20_000, 6000
_MAX_STORIES_FOR_RARE_TERMS = 3000
_TEMPERATURE_SAMPLE_SIZE = 200
_MAX_NEW_PROBABILITY = 0.1
"""An unlabelled story with a higher probability of a new category is not replayed."""
_MAX_REPLAY_WEIGHT = 3000
"""The total weight of the replayed stories, in labelled samples; less for a base trained on fewer."""
_NEW_CATEGORY_PRIOR = 0.5
"""Relative to the average category."""
_TERM_VARIANCE, _NEW_TERM_VARIANCE = 20.0, 3.0
_OUTPUT_VARIANCE, _NEW_OUTPUT_VARIANCE = 0.0003, 0.001
_KEYNESS_VARIANCE = 1.0


def create_fine_tuner(
    base: Model,
    samples: LabelledStories,
    tree: Tree | None,
    pool: Stories | None,
    options: TrainOptions,
    report: ProgressCallback,
) -> FineTuner:
    """Prepare fine-tuning `base` on `samples`. `tree` includes the base's; `pool` holds stories to replay."""
    options = replace(options, tags=base.multilabel).with_defaults(balance=0, publisher_balance=0)
    dataset = samples.to_dataset(tree, options, extend=True)
    if siblings := _find_missing_siblings(base, dataset):
        dataset = samples.to_dataset(dataset.tree.merged(Tree(siblings)), options, extend=True)
    keeps_rare = (
        dataset.story_count <= _MAX_STORIES_FOR_RARE_TERMS or base.lexicon.document_frequencies.min() <= 1
    )
    model = model_updates.extend_vocabulary(
        base, samples.stories, options.min_stories or (1 if keeps_rare else 2)
    )
    unlabelled = (pool or samples.stories[:0])[:_MAX_UNLABELLED]
    return FineTuner(
        dataset,
        model_updates.extend_tree(model, dataset.tree),
        unlabelled[: _MAX_UNLABELLED_EMBEDDED if base.embedding else None],
        base.score_stories(samples.stories[:_TEMPERATURE_SAMPLE_SIZE]),
        report,
    )


def _find_missing_siblings(base: Model, dataset: InMemoryDataset) -> tuple[Node, ...]:
    """An _OTHER node for each known category whose first subcategories would take all its stories."""
    nodes = []
    for top, branch in dataset.layout.branches.items():
        path = dataset.tree.paths[top]
        column = base.layout.columns.get(path)
        is_leaf = column is not None and base.trained_columns[column] and column not in base.trained_branches
        if is_leaf and dataset.label_matrix[:, branch].any() and not base.multilabel:
            _log.warning("Stories of %s that fit no new subcategory go to %s/%s.", path[0], path[0], _OTHER)
            nodes.append(Node(path[0], children=(Node(_OTHER),)))
    return tuple(nodes)


@dataclass(frozen=True, eq=False)
class FineTuner:
    """Fits changes to the weights of `model` by L-BFGS, on its calibrated scores."""

    dataset: InMemoryDataset
    model: Model
    """The base, extended by the new terms and categories."""
    unlabelled: Stories
    temperature_sample: ScoredBatch
    """Every story is calibrated like the median story of this batch."""
    report: ProgressCallback
    fold_budget = None

    def fit_weights(self, holdouts: list[Holdout], term_hashes: Array | None) -> FitResult:
        """See `pipeline.Trainer`. Nothing is held out and no term is dropped."""
        model, dataset, unlabelled = self.model, self.dataset, self.unlabelled
        encoder = model.embedding.load_encoder() if model.embedding else None

        def extract_features(stories: Stories) -> StoryFeatures:
            embeddings = features.compute_embeddings(encoder, stories, self.report)
            return StoryFeatures(features.build_term_matrix(model, stories), embeddings)

        labelled = extract_features(dataset.samples.stories)
        inputs = labelled.append_rows(generative_replay.generate_stories(model, dataset.seed))
        self.report("Fitting weights", 0, 0)
        if len(unlabelled):
            if (is_new := ~model.trained_columns & dataset.label_matrix.any(axis=0)).any():
                # Replaying the base's prediction for a story of a new category would contradict the labels.
                scores = self._update_weights(inputs).score_stories(unlabelled).scores.T
                is_new &= [path[1:] != (_OTHER,) for path in model.tree.paths]
                probabilities = compute_path_probabilities(scores, model.layout, model.multilabel)[:, is_new]
                unlabelled = unlabelled[probabilities.max(axis=1, initial=0) <= _MAX_NEW_PROBABILITY]
            inputs = inputs.append_rows(extract_features(unlabelled))
        tuned = model_updates.add_counts(self._update_weights(inputs), labelled, dataset.label_matrix)
        about = {
            **model.about,
            "stories": generative_replay.get_labelled_story_count(model) + dataset.story_count,
            "counted": generative_replay.get_counted_story_count(model) + dataset.story_count,
            "examples": dataset.story_count,
            **dataset.samples.excluded_counts,
        }
        sample = self.temperature_sample
        if not encoder:
            # The tuned model knows more of these stories' terms than the base did.
            sample = sample._replace(
                known_term_counts=np.diff(labelled.terms.indptr)[: len(sample.term_counts)]
            )
        if (tuned.trained_columns & ~model.trained_columns)[model.layout.tops].any():
            # The limit was fitted to the base's scores, and would leave a new category's stories unplaced.
            tuned = replace(tuned, calibration=replace(tuned.calibration, evidence_knots=()))
        return FitResult(replace(tuned, about=about), [sample], [])

    def _update_weights(self, inputs: StoryFeatures) -> Model:
        """Fit `inputs`: the labelled stories, then the replayed ones."""
        model, labels = self.model, self.dataset.label_matrix
        layout, is_known, calibration, count = (
            model.layout,
            model.trained_columns,
            model.calibration,
            len(labels),
        )
        is_top = np.arange(layout.size) < layout.top_count
        factors = np.where(is_top, *map(np.median, calibration.compute_factors(self.temperature_sample)))
        factors, offsets = (
            factors.astype(np.float32),
            np.where(is_top, calibration.top[3], calibration.sub[3]),
        )
        weight_matrix = features.to_csr_array(model.weights.to_float(), layout.size)
        scores = auxiliary_features.project_terms(inputs.terms, weight_matrix)
        if model.embedding:
            scores += inputs.embeddings @ model.embedding.weights
        scores = (scores + model.weights.biases) * factors + offsets

        def add_pooling(scores: Array) -> Array:
            pooled = scores.copy()
            pooled[:, is_top] += model.pool_scores(((scores - offsets) / factors).T).T * factors[is_top]
            return pooled

        targets = compute_path_probabilities(add_pooling(scores), layout, model.multilabel)
        has_labels = np.ones(layout.size, bool)
        for top, branch in layout.branches.items():
            has_labels[branch] = labels[:, branch].any()
            other = model.tree.find(f"{model.tree.paths[top][0]}/{_OTHER}")
            if other and top not in model.trained_branches and has_labels[branch.start]:
                targets[:, layout.columns[other]] = targets[:, top]
        targets[:count] = labels
        is_new = ~is_known & targets.any(axis=0)
        is_parent = np.isin(np.arange(layout.size), layout.top_index[is_new]) & ~is_new
        # Known categories change freely only if some sample belongs to no new category.
        adapts_known = not labels[:, is_new].any(axis=1).all()

        labelled_terms, output_projection = (
            inputs.terms[:count],
            auxiliary_features.build_model_projection(model),
        )
        keyness_projection, leakage = auxiliary_features.build_keyness_projection(
            model, labelled_terms, labels[:, is_new]
        )
        outputs = auxiliary_features.project_terms(inputs.terms, output_projection)
        keyness = auxiliary_features.project_terms(inputs.terms, keyness_projection)
        keyness[:count] -= leakage
        output_scale, keyness_scale = map(auxiliary_features.compute_deviations, (outputs, keyness[count:]))
        term_ids, is_affected = np.unique(labelled_terms.indices), is_new | is_parent
        groups = [
            FeatureGroup(
                inputs.terms[:, term_ids],
                np.where(is_affected, _NEW_TERM_VARIANCE, _TERM_VARIANCE * adapts_known),
            ),
            FeatureGroup(
                outputs / output_scale,
                np.where(is_new, _NEW_OUTPUT_VARIANCE, _OUTPUT_VARIANCE * (is_parent | adapts_known)),
            ),
            FeatureGroup(keyness / keyness_scale, _KEYNESS_VARIANCE * is_affected),
            FeatureGroup(inputs.embeddings, features.EMBEDDING_VARIANCE * (is_affected | adapts_known)),
        ]
        initial_scores = np.where(is_known, scores, 0).astype(np.float32)
        objective = Objective(targets, self._apply_priors(is_new, len(targets) - count), initial_scores)
        is_fitted = (is_known | is_new) & has_labels
        # The subcategories come first, since pooling carries their changes into the top categories' scores.
        solution = fit_heads(groups, objective, layout, is_fitted & ~is_top, model.multilabel)
        changes = solution.compute_scores([group.values for group in groups])
        objective = objective._replace(initial_scores=add_pooling(initial_scores + changes))
        solution = solution.add_solution(
            fit_heads(groups, objective, layout, is_fitted & is_top, model.multilabel)
        )
        term_weights, output_weights, keyness_weights, embedding_weights = solution.tables

        entries = sparse.coo_array(term_weights)
        deltas = sparse.csr_array((entries.data, (term_ids[entries.row], entries.col)), weight_matrix.shape)
        deltas += auxiliary_features.fold_into_terms(
            sparse.hstack([output_projection, keyness_projection], format="csr"),
            np.vstack([output_weights / output_scale[:, None], keyness_weights / keyness_scale[:, None]]),
            model,
        )
        biases = np.where(is_known, model.weights.biases, -offsets / factors) + solution.biases / factors
        biases = np.where(is_known | is_new, biases, UNTRAINED_BIAS)
        deltas = deltas @ sparse.diags_array(1 / factors)
        return model_updates.add_weights(model, deltas, embedding_weights / factors, biases)

    def _apply_priors(self, is_new: Array, replay_count: int) -> Array:
        """The dataset's sample weights, then those of `replay_count` replayed stories: [story, level].

        Each new category is rescaled to a fixed prior, since its sample count says nothing of its frequency.
        """
        model, weights = self.model, self.dataset.sample_weights.copy()
        replay_weight = min(generative_replay.get_labelled_story_count(model), _MAX_REPLAY_WEIGHT)
        new_labels = self.dataset.label_matrix * is_new
        for top, branch in model.layout.branches.items():
            new_labels[new_labels[:, branch].any(axis=1), top] = 0
        rows = np.flatnonzero(new_labels.any(axis=1))
        known_count = np.count_nonzero(generative_replay.estimate_priors(model))
        category_weight = _NEW_CATEGORY_PRIOR * (replay_weight + len(weights) - len(rows)) / known_count
        shares = (new_labels[rows] / np.maximum(weights[:, 0] @ new_labels, 1e-9)).max(axis=1, initial=0)
        weights[rows] *= (shares * category_weight)[:, None]
        return np.vstack(
            [weights, np.full((replay_count, weights.shape[1]), replay_weight / replay_count, np.float32)]
        )
