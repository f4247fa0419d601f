"""Dask task graphs with worker placement hints.

`dask.delayed` would tokenize and traverse every argument, which takes longer than many of these tasks.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import getitem
from typing import Any
from uuid import uuid4

from dask.task_spec import DataNode, List, Task, TaskRef

KEY_PREFIX = "newscat_"
IDLE_POSITION = 1.0
"""The position of a task with no preferred worker and the lowest priority."""


@dataclass(eq=False)
class LazyValue:
    """A value that a GraphExecutor can compute, or has persisted."""

    key: str
    node: Task | DataNode | None
    """None once the result is persisted."""
    inputs: tuple[LazyValue, ...] = ()
    position: float | None = None
    """From 0 to 1 across the sorted workers. Close positions share a worker, which avoids transfers.

    Lower positions have higher priority, so a worker finishes one shard before it starts the next.
    """
    result: Any = None
    """On a cluster, its Future."""

    __iter__ = None  # Otherwise iteration would call __getitem__ endlessly.

    def __getitem__(self, index: int) -> LazyValue:
        return create_task(getitem, self, index)


def create_task(
    function: Callable[..., object], *arguments: object, position: float | None = None
) -> LazyValue:
    """Defer `function(*arguments)`. An argument may be a LazyValue or a list of them.

    `position` defaults to that of the first input that has one.
    """
    key, inputs = _create_key(function.__name__), list[LazyValue]()
    node = Task(key, function, *(_link_argument(argument, inputs) for argument in arguments))
    if position is None:
        position = next((value.position for value in inputs if value.position is not None), None)
    return LazyValue(key, node, tuple(inputs), position)


def _link_argument(argument: object, inputs: list[LazyValue]) -> object:
    if isinstance(argument, list) and argument and isinstance(argument[0], LazyValue):
        return List(*(_link_argument(value, inputs) for value in argument))
    if isinstance(argument, LazyValue):
        inputs.append(argument)
        return TaskRef(argument.key)
    return argument


def share_value(value: object) -> LazyValue:
    """Wrap `value` so that it is transferred once, however many tasks take it."""
    key = _create_key("value")
    return LazyValue(key, DataNode(key, value))


def reduce_pairwise(combine: Callable[..., object], parts: Sequence[LazyValue]) -> LazyValue:
    """Reduce `parts` with `combine` in a fixed binary tree, so each worker's are combined locally first."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    return create_task(
        combine, reduce_pairwise(combine, parts[:half]), reduce_pairwise(combine, parts[half:])
    )


def split_evenly(parts: Sequence[LazyValue], count: int) -> list[list[LazyValue]]:
    """Split `parts`, in order, into `count` lists of about equal length."""
    return [
        list(parts[len(parts) * index // count : len(parts) * (index + 1) // count]) for index in range(count)
    ]


def collect_dependencies(outputs: Sequence[LazyValue]) -> list[LazyValue]:
    """Return `outputs` and their transitive inputs."""
    visited, stack = {}, list(outputs)
    while stack:
        if (value := stack.pop()).key not in visited:
            visited[value.key] = value
            stack += value.inputs
    return list(visited.values())


def _create_key(name: str) -> str:
    # Dask estimates task durations by the prefix before the dash.
    return f"{KEY_PREFIX}{name.strip('_')}-{uuid4().hex}"
