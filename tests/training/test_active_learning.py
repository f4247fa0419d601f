import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from newscat.training.active_learning import _compute_discount, _select_covering


@settings(max_examples=30)
@given(st.integers(0, 1000), st.integers(1, 12), st.integers(1, 15))
def test_lazy_greedy_selects_the_highest_gain_at_each_step(seed, size, count):
    random = np.random.default_rng(seed)
    similarities, coverage = random.random((size, size)), random.random(size) / 2
    feed_ids, feed_counts = random.integers(3, size=size), np.zeros(3)
    selected = _select_covering(similarities, coverage, feed_ids, count)
    assert len(set(selected)) == len(selected) == min(size, count)
    for index in selected:
        gains = np.maximum(similarities - coverage, 0).sum(axis=1) * [
            _compute_discount(feed_counts[key], count) for key in feed_ids
        ]
        assert gains[index] == gains.max()
        coverage = np.maximum(coverage, similarities[index])
        feed_counts[feed_ids[index]] += feed_ids[index] > 0
