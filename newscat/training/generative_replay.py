"""Generative replay: synthetic stories sampled from a model's counts, in place of its training data."""

import numpy as np
from scipy import sparse

from newscat.model.model import Model
from newscat.training.features import StoryFeatures, to_csr_array
from newscat.utils.jit import Array

_MAX_MIXING_SHARE = 0.4
"""The share of a story's terms from a second category, which puts samples near the decision boundaries."""
_LENGTH_SIGMA = 0.8
_RARE_TERM_DISCOUNT = 2.0
_MAX_MEAN_LENGTH = 400
_SAMPLES_PER_STORY, _MIN_SAMPLES, _MAX_SAMPLES = 2, 1000, 20_000
_MAX_SCORES = 20_000_000


def get_labelled_story_count(model: Model) -> int:
    """Return the number of labelled stories that `model` was trained on."""
    recorded = model.about.get("stories")
    return max(recorded, 1) if isinstance(recorded, int) else get_counted_story_count(model)


def get_counted_story_count(model: Model) -> int:
    """Return the number of stories in the lexicon's counts, including unlabelled ones and a base's."""
    recorded = model.about.get("counted", model.about.get("stories"))
    return max(
        recorded if isinstance(recorded, int) else 1, int(model.lexicon.document_frequencies.max(initial=1))
    )


def estimate_priors(model: Model) -> Array:
    """Return a prior [category] over the leaf categories that have counts."""
    layout, totals = model.layout, model.lexicon.totals.astype(np.float64)
    priors = np.zeros(layout.size)
    priors[layout.tops] = (totals[layout.tops] > 0) / max(1, int(np.count_nonzero(totals[layout.tops])))
    for top, branch in layout.branches.items():
        if totals[branch].any():
            sizes = np.sqrt(totals[branch])
            priors[branch], priors[top] = priors[top] * sizes / sizes.sum(), 0
    return priors


def generate_stories(model: Model, seed: int) -> StoryFeatures:
    """Sample the features of 1,000 to 20,000 stories from the term counts of `model`."""
    random = np.random.default_rng(seed)
    lexicon, priors = model.lexicon, estimate_priors(model)
    count = int(np.clip(_SAMPLES_PER_STORY * get_labelled_story_count(model), _MIN_SAMPLES, _MAX_SAMPLES))
    count = min(count, _MAX_SCORES // model.layout.size)
    counts = to_csr_array(lexicon.counts, model.layout.size).tocsc()
    categories, mixed_categories = random.choice(len(priors), (2, count), p=priors / priors.sum())
    mean_length = min(
        lexicon.document_frequencies.sum(dtype=np.int64) / get_counted_story_count(model), _MAX_MEAN_LENGTH
    )
    lengths = 1 + (mean_length * random.lognormal(-(_LENGTH_SIGMA**2) / 2, _LENGTH_SIGMA, count)).astype(
        np.int64
    )
    rows = np.repeat(np.arange(count, dtype=np.int32), lengths)
    is_mixed = random.random(len(rows)) < (_MAX_MIXING_SHARE * random.random(count))[rows]
    sources = np.where(is_mixed, mixed_categories[rows], categories[rows])

    terms = np.empty(len(rows), np.int32)
    uncounted = np.flatnonzero(lexicon.counts.row_sizes == 0)
    order = np.argsort(sources, kind="stable")
    for column, indices in enumerate(np.split(order, np.cumsum(np.bincount(sources))[:-1])):
        if len(indices):
            entries = slice(counts.indptr[column], counts.indptr[column + 1])
            choices, choice_counts = counts.indices[entries], counts.data[entries]
            # A large model keeps no counts for its rare terms, though every real story has some.
            uncounted_mass = (
                max(lexicon.totals[column] - choice_counts.sum(), 0)
                * lexicon.document_frequencies[uncounted].any()
            )
            drawn = _sample_indices(np.append(choice_counts, uncounted_mass + 1e-9), len(indices), random)
            terms[indices] = np.append(choices, -1)[drawn]
    missing = np.flatnonzero(terms < 0)
    if len(missing):
        candidates = (
            uncounted
            if lexicon.document_frequencies[uncounted].any()
            else np.arange(len(lexicon.document_frequencies))
        )
        terms[missing] = candidates[
            _sample_indices(lexicon.document_frequencies[candidates], len(missing), random)
        ]

    # Absolute discounting: where a training story had a rare term, a new story would have another.
    swapped = random.random(len(terms)) * lexicon.document_frequencies[terms] < _RARE_TERM_DISCOUNT
    terms[swapped] = random.integers(len(lexicon.document_frequencies), size=np.count_nonzero(swapped))

    matrix = sparse.csr_array((np.ones(len(rows), np.float32), (rows, terms)), (count, len(model.vocabulary)))
    matrix.data = model.scales[matrix.indices]
    norms = np.sqrt((matrix * matrix).sum(axis=1)) + np.float32(1e-10)
    matrix.data /= np.repeat(norms, np.diff(matrix.indptr))
    return StoryFeatures(matrix, _generate_embeddings(model, categories, random))


def _generate_embeddings(model: Model, categories: Array, random: np.random.Generator) -> Array:
    """The centroids of `categories`, plus Gaussian noise that gives unit norm on average."""
    if model.embedding is None:
        return np.zeros((len(categories), 0), np.float32)
    centroids = model.embedding.centroids.T[categories]
    deviation = np.sqrt(np.maximum(1 - (centroids**2).sum(axis=1, keepdims=True), 0) / centroids.shape[1])
    vectors: Array = centroids + deviation * random.standard_normal(centroids.shape, np.float32)
    return vectors


def _sample_indices(weights: Array, count: int, random: np.random.Generator) -> Array:
    bounds = np.cumsum(weights, dtype=np.float64)
    drawn: Array = np.searchsorted(bounds[:-1], random.random(count) * bounds[-1], side="right")
    return drawn
