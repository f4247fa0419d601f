import gc
import operator
import weakref

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from newscat.parallel.executor import GraphExecutor
from newscat.parallel.task_graph import create_task, reduce_pairwise, share_value, split_evenly


def test_persisted_input_is_freed_after_its_last_use():
    executor, large = GraphExecutor(), create_task(np.ones, 1000)
    executor.persist_values("", [large])
    watched = weakref.ref(large.result)
    was_freed = create_task(lambda _: watched() is None, create_task(len, large))
    del large
    gc.disable()
    try:
        executor.persist_values("", [was_freed])
    finally:
        gc.enable()
    assert executor.gather_values([was_freed]) == [True]


def test_referenced_input_is_reusable():
    executor, numbers = GraphExecutor(), create_task(list, range(4))
    executor.persist_values("", [numbers])
    for _ in range(2):
        assert executor.compute_values("", [create_task(sum, numbers), numbers[3]]) == [6, 3]


@settings(max_examples=20)
@given(st.text(min_size=1, max_size=12), st.integers(1, 5))
def test_pairwise_reduction_and_splitting_keep_the_order(letters, count):
    parts = [share_value(letter) for letter in letters]
    runs = [create_task("".join, run) for run in split_evenly(parts, count)]
    assert GraphExecutor().compute_values("", [reduce_pairwise(operator.add, runs)]) == [letters]
