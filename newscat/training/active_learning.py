"""Active learning: margin sampling, diversified over terms and feeds by greedy facility location."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np
from scipy import sparse

from newscat.model.adaptation import NO_FEED, IdfTable, Observations, build_feed_features
from newscat.model.model import Model
from newscat.model.weights import Layout
from newscat.text.tokenizer import split_words
from newscat.training.feed_offsets import is_narrow
from newscat.types import CategoryPath
from newscat.utils.jit import Array

Story = tuple[str, str]
"""A title and a text."""
Choices = list[tuple[CategoryPath, float]]
_MIN_CANDIDATES = 1000
_MAX_CANDIDATE_SHARE = 0.2
_MAX_FEED_SHARE = 0.2
_CHOICE_COUNT = 5
_FEED_SIMILARITY = 0.25
"""The weight of the similarity of two stories' feed features, beside that of their terms."""
_MIN_WORDS, _MIN_UNTITLED_WORDS = 4, 8
_JUDGED_LENGTH = 300
_PLACEHOLDER_TITLES = (["untitled"], ["no", "title"])
_MIN_FEED_STORIES = 8
_MIN_DOUBTFUL_SHARE = 0.5
_MAX_DOUBTFUL_PROBABILITY = 0.6


def is_judgeable(title: str, text: str, *, expects_title: bool) -> bool:
    """Return whether a person could tell a story's category: its title is words, and there are enough."""
    title_words, text_words = (
        [word for word in split_words(part[:_JUDGED_LENGTH]) if not any(map(str.isdigit, word))]
        for part in (title, text)
    )
    if title.strip() and (not title_words or title_words in _PLACEHOLDER_TITLES):
        return False
    min_words = _MIN_UNTITLED_WORDS if expects_title and not title_words else _MIN_WORDS
    return len(title_words) + len(text_words) >= min_words


def find_doubtful_feeds(stories: Observations, probabilities: Array, layout: Layout) -> list[int]:
    """Return the narrow feeds of which the model doubts at least half, most doubtful stories first."""
    is_doubtful = probabilities[:, layout.tops].max(axis=1) < _MAX_DOUBTFUL_PROBABILITY
    doubt_counts = Counter(stories.feed_ids[is_doubtful].tolist())
    story_counts = Counter(stories.feed_ids.tolist())
    return [
        feed_id
        for feed_id, count in doubt_counts.most_common()
        if feed_id != NO_FEED
        and story_counts[feed_id] >= _MIN_FEED_STORIES
        and count >= _MIN_DOUBTFUL_SHARE * story_counts[feed_id]
        and is_narrow(stories.prior_free[stories.feed_ids == feed_id, layout.tops])
    ]


def select_queries(
    model: Model, pool: Sequence[Story], labelled: Sequence[Story], count: int
) -> list[tuple[int, Choices]]:
    """Like `select_rows` with `select_choices`, for stories that have no feeds."""
    if not pool:
        return []
    titles, texts = map(list, zip(*pool, *labelled, strict=True))
    stories = Observations.from_batch(model.score_batch(texts, titles), None, [None] * len(texts))
    unlabelled, references = map(stories.take_rows, np.split(np.arange(len(texts)), [len(pool)]))
    rows = select_rows(model, unlabelled, unlabelled.posterior, references, count, lambda _: True)
    return [(row, select_choices(model, unlabelled.posterior[[row]])) for row in rows]


def select_rows(
    model: Model,
    pool: Observations,
    probabilities: Array,
    labelled: Observations,
    count: int,
    is_eligible: Callable[[int], bool],
) -> list[int]:
    """Return up to `count` rows of `pool`, most informative first.

    Args:
        probabilities: [story, category]: the current P(top) or P(sub | top).
        labelled: Stories that are similar to these, or to each other, are avoided.
        is_eligible: Whether a row may be selected. It is called only as far as needed.
    """
    layout = model.layout
    margins = _compute_margins(_compute_leaf_probabilities(model, probabilities)[1])
    margins += _compute_margins(probabilities[:, layout.tops].copy())
    candidate_count = min(
        max(_MIN_CANDIDATES, 2 * count), math.ceil(len(probabilities) * _MAX_CANDIDATE_SHARE)
    )
    by_margin = filter(is_eligible, np.argsort(margins, kind="stable").tolist())
    if not (candidates := list(islice(by_margin, candidate_count))):
        return []
    vectors = _build_vectors(
        Observations.concatenate_parts([pool.take_rows(np.array(candidates)), labelled]), layout
    )
    candidate_vectors, labelled_vectors = vectors[: len(candidates)], vectors[len(candidates) :]
    uncertainties = (1 - margins[candidates] / 2).astype(np.float32) ** 2
    selected = _select_covering(
        (candidate_vectors @ candidate_vectors.T).toarray() * uncertainties,
        (candidate_vectors @ labelled_vectors.T).toarray().max(axis=1, initial=0) * uncertainties,
        pool.feed_ids[candidates].tolist(),
        count,
    )
    return [*(candidates[index] for index in selected), *islice(by_margin, count - len(selected))]


def select_choices(model: Model, probabilities: Array) -> Choices:
    """Return five paths with their probabilities, in descending order, for `probabilities` [story, category].

    They are chosen to contain the stories' path, and failing that their top category.
    """
    leaves, leaf_probabilities = _compute_leaf_probabilities(model, probabilities)
    means, tops = leaf_probabilities.mean(axis=0), model.layout.top_index[leaves]
    by_probability = np.argsort(-means, kind="stable")
    best_of_tops = by_probability[np.unique(tops[by_probability], return_index=True)[1]]
    values = means.copy()
    values[best_of_tops] += probabilities.mean(axis=0)[tops[best_of_tops]]
    chosen = sorted(np.argsort(-values, kind="stable")[:_CHOICE_COUNT], key=lambda index: -means[index])
    return [(model.tree.paths[leaves[index]], float(means[index])) for index in chosen]


def _compute_leaf_probabilities(model: Model, probabilities: Array) -> tuple[Array, Array]:
    """The columns of the most specific categories that `model` predicts, and P(path) [story, leaf]."""
    layout, branches, columns = model.layout, model.trained_branches, np.arange(model.layout.size)
    leaves = np.hstack([columns[branches.get(top, slice(top, top + 1))] for top in range(layout.top_count)])
    top_probabilities = np.where(leaves < layout.top_count, 1, probabilities[:, layout.top_index[leaves]])
    return leaves, probabilities[:, leaves] * top_probabilities


def _compute_margins(probabilities: Array) -> Array:
    """The difference between each row's two highest `probabilities`, which are overwritten."""
    if probabilities.shape[1] < 2:
        return np.zeros(len(probabilities))
    best_cells = np.arange(len(probabilities)), probabilities.argmax(axis=1)
    best, probabilities[best_cells] = probabilities[best_cells], -1
    margins: Array = best - probabilities.max(axis=1)
    return margins


def _build_vectors(stories: Observations, layout: Layout) -> sparse.csr_array:
    """The adaptation's own features, so that similar stories are those that one label would move."""
    terms, feeds = (
        features.to_matrix(len(stories.feed_ids), np.unique(features.keys))
        for features in (
            IdfTable.from_terms(stories.terms).build_features(stories.terms),
            build_feed_features(stories, layout),
        )
    )
    return sparse.hstack([terms, feeds * math.sqrt(_FEED_SIMILARITY)], "csr")


def _select_covering(similarities: Array, coverage: Array, feed_ids: Sequence[int], count: int) -> list[int]:
    """Greedily select `count` rows that maximize every row's similarity to a selected or labelled one.

    A row's gain is discounted by the selections from its feed. Gains only fall, so a stale one is an upper
    bound and few need recomputing.
    """
    gains = np.maximum(similarities - coverage, 0).sum(axis=1)
    heap = sorted((-gain, index) for index, gain in enumerate(gains.tolist()))
    selected: list[int] = []
    feed_counts = Counter[int]()
    while heap and len(selected) < count:
        _, index = heapq.heappop(heap)
        gain = float(np.maximum(similarities[index] - coverage, 0).sum())
        gain *= _compute_discount(feed_counts[feed_ids[index]], count)
        if heap and gain < -heap[0][0]:
            heapq.heappush(heap, (-gain, index))
        else:
            selected.append(index)
            feed_counts[feed_ids[index]] += feed_ids[index] != NO_FEED
            coverage = np.maximum(coverage, similarities[index])
    return selected


def _compute_discount(feed_count: int, count: int) -> float:
    """The factor for a feed that has `feed_count` of `count` selections. Past its share, others go first."""
    excess = max(0, feed_count + 1 - math.ceil(_MAX_FEED_SHARE * count))
    return 1 / (math.sqrt(1 + feed_count) * (1 + 100 * excess))
