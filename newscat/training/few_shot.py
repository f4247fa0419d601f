"""Few-shot training from zero weights, with auxiliary features and optional label propagation.

The auxiliary features are word vectors, a base model's outputs, or sentence embeddings.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from newscat.model.calibration import ScoredBatch
from newscat.model.embedding import DEFAULT_ENCODER, EmbeddingWeights, Encoder, open_encoder
from newscat.model.model import Model
from newscat.model.weights import UNTRAINED_BIAS, Layout
from newscat.taxonomy.tree import Tree
from newscat.text.stories import Stories
from newscat.text.terms import extract_terms
from newscat.training import auxiliary_features, features, model_updates, word_vectors
from newscat.training.auxiliary_features import Projection
from newscat.training.calibration import LBFGS_FOLDS
from newscat.training.dataset import (
    InMemoryDataset,
    LabelledStories,
    count_languages,
    select_languages,
)
from newscat.training.features import StoryFeatures
from newscat.training.generative_replay import get_counted_story_count
from newscat.training.heads import Holdout, is_held_out
from newscat.training.options import TrainOptions
from newscat.training.pipeline import FitResult
from newscat.training.solvers.lbfgs import (
    FeatureGroup,
    Objective,
    Solution,
    compute_path_probabilities,
    fit_heads,
)
from newscat.types import ProgressCallback
from newscat.utils import get_cpu_count
from newscat.utils.jit import Array

MAX_PSEUDO_LABELLED = 6000
_PSEUDO_LABEL_WEIGHT = 0.05
_TERM_VARIANCE = 30.0
_TRANSFER_TERM_VARIANCE = 10.0
"""A base model's outputs are better features than word vectors, so the terms are regularized more."""
_AUXILIARY_VARIANCE = 10.0
_TRANSFER_BALANCE = 0.5
"""Full balancing would give a rare tag half the prior, and far too many false positives."""
_GRAPH_NEIGHBOURS = 10
_PROPAGATION_ROUNDS = 10
_NEIGHBOUR_WEIGHT = 0.7


def create_few_shot_trainer(
    samples: LabelledStories,
    tree: Tree | None,
    pool: Stories | None,
    options: TrainOptions,
    report: ProgressCallback,
) -> FewShotTrainer:
    """Prepare training on `samples` with word vectors from the unlabelled `pool`, or sentence embeddings."""
    stories, options = samples.stories, options.with_defaults(scale="idf", balance=1, min_stories=1)
    options = options.with_size_defaults(len(stories), stories.size / max(len(stories), 1))
    assert options.terms and options.min_stories
    dataset = samples.to_dataset(tree, options, extend=False)
    dataset.check_label_count()
    encoder = (
        open_encoder(options.encoder or DEFAULT_ENCODER, download=True) if options.method == "embed" else None
    )
    unlabelled = pool or stories[:0]
    sample, min_count = unlabelled[:MAX_PSEUDO_LABELLED], max(options.min_stories, word_vectors.MIN_COUNT)

    model = Model.create_empty(dataset.tree, options.terms)
    model = model_updates.extend_vocabulary(model, stories, options.min_stories)
    model = model_updates.extend_vocabulary(model, sample, min_count)
    projection = np.zeros((len(model.vocabulary), 0), np.float32)
    if pool is not None:
        report("Learning related words", 0, 0)
        words = word_vectors.learn_word_vectors(unlabelled, options.terms, options.seed, min_count)
        model = replace(
            model_updates.add_terms(model, words.hashes, words.names), related=words.find_related()
        )
        projection = np.zeros((len(model.vocabulary), words.vectors.shape[1]), np.float32)
        projection[model.vocabulary.get_ids(words.hashes)] = words.vectors

    labelled_counts, unlabelled_counts = (
        np.bincount(
            model.vocabulary.encode_terms(extract_terms(part, model.terms)).ids, minlength=len(projection)
        )
        for part in (stories, sample)
    )
    frequencies, story_count = np.maximum(labelled_counts + unlabelled_counts, 1), len(stories) + len(sample)
    # A custom encoder may be multilingual, so its model rejects no language.
    any_language = encoder is not None and encoder.source != DEFAULT_ENCODER
    model = replace(
        model,
        scales=features.compute_term_scales(frequencies, story_count, options),
        # `add_counts` adds the labelled stories.
        lexicon_source=replace(model.lexicon, document_frequencies=unlabelled_counts.astype(np.uint32)),
        languages=() if any_language else select_languages(map(count_languages, (stories, sample))),
        about={"unlabelled": len(unlabelled), "counted": story_count},
    )
    return FewShotTrainer(dataset, model, projection, sample, encoder, _TERM_VARIANCE, report)


def create_transfer_trainer(
    base: Model,
    samples: LabelledStories,
    tree: Tree | None,
    pool: Stories | None,
    options: TrainOptions,
    report: ProgressCallback,
) -> FewShotTrainer:
    """Prepare training on `samples` with the outputs of `base` as features, folded into the weights."""
    options = options.with_defaults(balance=_TRANSFER_BALANCE, publisher_balance=0.5)
    dataset = samples.to_dataset(tree, options, extend=False)
    dataset.check_label_count()
    model = model_updates.extend_vocabulary(base, samples.stories, options.min_stories or 1)
    projection = auxiliary_features.build_model_projection(model)
    outputs = auxiliary_features.project_terms(features.build_term_matrix(model, samples.stories), projection)
    projection = projection @ sparse.diags_array(
        1 / auxiliary_features.compute_deviations(outputs), dtype=np.float32
    )
    about = {"counted": get_counted_story_count(base) + len(samples.stories)}
    model = replace(model_updates.reset_categories(model, dataset.tree), about=about)
    unlabelled = (pool or samples.stories[:0])[:MAX_PSEUDO_LABELLED]
    encoder = base.embedding.load_encoder() if base.embedding else None
    return FewShotTrainer(dataset, model, projection, unlabelled, encoder, _TRANSFER_TERM_VARIANCE, report)


class FewShotTrainer:
    """Fits the untrained `model` by L-BFGS. `projection` [term, feature] defines the auxiliary features."""

    fold_budget = LBFGS_FOLDS

    def __init__(
        self,
        dataset: InMemoryDataset,
        model: Model,
        projection: Projection,
        unlabelled: Stories,
        encoder: Encoder | None,
        term_variance: float,
        report: ProgressCallback,
    ) -> None:
        self.dataset, self._projection, self._term_variance, self._report = (
            dataset,
            projection,
            term_variance,
            report,
        )
        # Label propagation assumes mutually exclusive categories.
        self._parts = dataset.samples.stories, unlabelled[: 0 if dataset.multilabel else None]
        self._embeddings = [features.compute_embeddings(encoder, part, report) for part in self._parts]
        about = {"stories": dataset.story_count, **dataset.samples.excluded_counts, **model.about}
        self._model = replace(model, multilabel=dataset.multilabel, about=about)
        if encoder:
            zeros = np.zeros((encoder.dimension_count, dataset.layout.size), np.float32)
            self._model = replace(
                self._model,
                embedding=EmbeddingWeights(encoder.source, encoder.digest, zeros, zeros, encoder.revision),
            )

    def fit_weights(self, holdouts: list[Holdout], term_hashes: Array | None) -> FitResult:
        """See `pipeline.Trainer`."""
        dataset, model, projection = self.dataset, self._model, self._projection
        if term_hashes is not None:
            ids = model.vocabulary.get_ids(term_hashes)
            model, projection = model_updates.keep_terms(model, ids), projection[ids]
        labelled, unlabelled = (
            StoryFeatures(features.build_term_matrix(model, part), embeddings)
            for part, embeddings in zip(self._parts, self._embeddings, strict=True)
        )
        model = model_updates.add_counts(model, labelled, dataset.label_matrix)
        terms, embeddings = labelled.append_rows(unlabelled)
        auxiliary = auxiliary_features.project_terms(terms, projection)
        mean_norm = max(float(np.linalg.norm(auxiliary - auxiliary.mean(axis=0), axis=1).mean()), 1e-6)
        groups = [
            FeatureGroup(terms, self._term_variance),
            FeatureGroup(auxiliary / mean_norm, _AUXILIARY_VARIANCE),
            FeatureGroup(embeddings, features.EMBEDDING_VARIANCE),
        ]
        graph = (
            _build_knn_graph(embeddings if model.embedding else auxiliary) if len(self._parts[1]) else None
        )

        self._report("Fitting weights", 0, 0)
        masks = [is_held_out(dataset.holdout_draws, holdout) for holdout in holdouts]
        # SciPy's sparse products release the GIL. The last fit is the largest, so it starts first.
        with ThreadPoolExecutor(get_cpu_count()) as executor:
            training_rows = [np.flatnonzero(~mask) for mask in reversed(masks)]
            solutions = list(executor.map(partial(self._fit_rows, groups, graph), training_rows))[::-1]
        folds = list(map(np.flatnonzero, masks))
        validation = list(map(partial(self._score_fold, model, groups), folds, solutions))
        (term_weights, auxiliary_weights, embedding_weights), biases = solutions[-1]
        term_weights += auxiliary_features.fold_into_terms(projection, auxiliary_weights / mean_norm, model)
        model = model_updates.add_weights(model, term_weights, embedding_weights, biases)
        return FitResult(model, validation, [dataset.samples.story_groups[rows] for rows in folds])

    def _fit_rows(self, groups: list[FeatureGroup], graph: sparse.csr_array | None, rows: Array) -> Solution:
        """Fit the labelled `rows`; with a `graph`, refit with pseudo-labels for the unlabelled stories."""
        dataset = self.dataset

        def fit_labels(rows: Array, labels: Array, weights: Array) -> Solution:
            is_trained = np.asarray(labels.any(axis=0))
            inputs = [FeatureGroup(group.values[rows], group.prior_variance) for group in groups]
            objective = Objective(labels, weights, np.zeros_like(labels))
            tables, biases = fit_heads(inputs, objective, dataset.layout, is_trained, dataset.multilabel)
            return Solution(tables, np.where(is_trained, biases, UNTRAINED_BIAS).astype(np.float32))

        labels, weights = dataset.label_matrix[rows], dataset.sample_weights[rows]
        solution = fit_labels(rows, labels, weights)
        if graph is None:
            return solution
        scores = solution.compute_scores([group.values for group in groups])
        probabilities = compute_path_probabilities(scores, dataset.layout, multilabel=False)
        probabilities[rows] = labels
        pseudo_labels = _propagate_labels(graph, probabilities, rows, dataset.layout)[dataset.story_count :]
        pseudo_weights = np.full((len(pseudo_labels), weights.shape[1]), _PSEUDO_LABEL_WEIGHT, np.float32)
        rows = np.append(rows, np.arange(dataset.story_count, len(scores)))
        return fit_labels(rows, np.vstack([labels, pseudo_labels]), np.vstack([weights, pseudo_weights]))

    def _score_fold(
        self, model: Model, groups: list[FeatureGroup], rows: Array, solution: Solution
    ) -> ScoredBatch:
        inputs, terms = (
            [group.values[rows] for group in groups],
            extract_terms(self._parts[0][rows], model.terms),
        )
        known_counts = term_counts = np.diff(terms.offsets)
        if not model.embedding:
            # A term that only this story has would be unknown to a model trained without it.
            known_counts = features.binarize_matrix(inputs[0]) @ (model.lexicon.document_frequencies > 1)
        scores = solution.compute_scores(inputs).T.astype(np.float32)
        return ScoredBatch(scores, known_counts, term_counts, terms.word_counts)


def _build_knn_graph(vectors: Array) -> sparse.csr_array:
    """The symmetrically normalized adjacency matrix [story, story] of the nearest-neighbour graph."""
    size, count = len(vectors), min(_GRAPH_NEIGHBOURS, len(vectors) - 1)
    indices, _ = word_vectors.find_nearest(word_vectors.normalize_rows(vectors - vectors.mean(axis=0)), count)
    parts = np.ones(indices.size, np.float32), indices.ravel(), np.arange(size + 1) * count
    adjacency = sparse.csr_array(parts, (size, size))
    adjacency = adjacency + adjacency.T
    normalizer = sparse.diags_array(adjacency.sum(axis=1) ** -0.5)
    return normalizer @ adjacency @ normalizer


def _propagate_labels(
    graph: sparse.csr_array, probabilities: Array, clamped_rows: Array, layout: Layout
) -> Array:
    """Smooth `probabilities` [story, category] over `graph`, and return the best paths as a label matrix."""
    smoothed = probabilities
    for _ in range(_PROPAGATION_ROUNDS):
        smoothed = (1 - _NEIGHBOUR_WEIGHT) * probabilities + _NEIGHBOUR_WEIGHT * (graph @ smoothed)
        smoothed[clamped_rows] = probabilities[clamped_rows]
    labels, tops = np.zeros_like(probabilities), smoothed[:, layout.tops].argmax(axis=1)
    labels[np.arange(len(tops)), tops] = 1
    for top, branch in layout.branches.items():
        rows = np.flatnonzero((tops == top) & smoothed[:, branch].any(axis=1))
        labels[rows, branch.start + smoothed[rows, branch].argmax(axis=1)] = 1
    return labels
