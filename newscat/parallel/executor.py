"""Executing task graphs on local threads or on a Dask cluster."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import count
from typing import TYPE_CHECKING, Any

import dask
from dask import threaded
from dask.task_spec import Task

from newscat.parallel.cluster import allow_large_graphs, check_workers, iter_completed, report_lost_scheduler
from newscat.parallel.task_graph import KEY_PREFIX, LazyValue, collect_dependencies
from newscat.types import ProgressCallback, ignore_progress
from newscat.utils import get_cpu_count

if TYPE_CHECKING:
    from distributed import Client, Future


class GraphExecutor:
    """Uses the workers of `client`, or local threads. Raises NewscatError if the cluster is unusable."""

    def __init__(self, client: Client | None = None, report: ProgressCallback | None = None) -> None:
        self.client = client
        self._report: ProgressCallback = report or ignore_progress
        if client is not None:
            check_workers(client)
            with report_lost_scheduler(client):
                _register_placement_plugin(client)

    @property
    def thread_count(self) -> int:
        return get_cpu_count() if self.client is None else max(1, len(_list_worker_threads(self.client)))

    def persist_values(self, step: str, outputs: Sequence[LazyValue]) -> None:
        """Compute `outputs` and keep each result on its worker while its LazyValue is referenced.

        Their inputs are released, so one with no other reference is freed after its last use.
        """
        deque(self._run_graph(step, outputs), maxlen=0)

    def gather_values(self, values: Sequence[LazyValue]) -> list[Any]:
        """Return the results of persisted `values`."""
        results = [value.result for value in values]
        if self.client is None:
            return results
        with report_lost_scheduler(self.client):
            return list(self.client.gather(results))

    def compute_values(self, step: str, outputs: Sequence[LazyValue]) -> list[Any]:
        """Compute and return `outputs`, reporting progress as `step`."""
        # Gathered one by one, overlapping with the remaining computation.
        results = {value.key: self.gather_values([value])[0] for value in self._run_graph(step, outputs)}
        return [results[value.key] for value in outputs]

    def _run_graph(self, step: str, outputs: Sequence[LazyValue]) -> Iterator[LazyValue]:
        """Yield each of `outputs` when its result is ready."""
        if self.client is None:
            for value, result in zip(outputs, self._run_on_threads(step, outputs), strict=True):
                value.result = result
            yield from outputs
        else:
            with report_lost_scheduler(self.client):
                yield from self._run_on_cluster(self.client, step, outputs)

    def _run_on_cluster(self, client: Client, step: str, outputs: Sequence[LazyValue]) -> Iterator[LazyValue]:
        unsubmitted = [value for value in outputs if value.node is not None]
        for value, future in zip(unsubmitted, _submit_graph(client, unsubmitted), strict=True):
            value.result = future
        _release_inputs(unsubmitted)
        by_key = {value.key: value for value in outputs}
        self._report(step, 0, len(by_key))
        for done, future in enumerate(iter_completed(client, [value.result for value in by_key.values()]), 1):
            self._report(step, done, len(by_key))
            yield by_key[future.key]

    def _run_on_threads(self, step: str, outputs: Sequence[LazyValue]) -> list[Any]:
        # A persisted value is popped from a list, so the graph does not keep it alive after its last use.
        graph = {
            value.key: Task(value.key, [value.result].pop) if value.node is None else value.node
            for value in collect_dependencies(outputs)
        }
        _release_inputs(outputs)
        done, total = count(1), sum(isinstance(node, Task) for node in graph.values())
        # Dask's callback tuple is (start, start_state, pretask, posttask, finish).
        callback = None, None, None, lambda *_: self._report(step, next(done), total), None
        return list(threaded.get(graph, [value.key for value in outputs], callbacks=[callback]))


def _release_inputs(values: Sequence[LazyValue]) -> None:
    for value in values:
        value.node, value.inputs = None, ()


def _list_worker_threads(client: Client) -> list[str]:
    """Each worker's address, once for each of its threads."""
    with report_lost_scheduler(client):
        threads = client.nthreads()
    return [worker for worker in sorted(threads) for _ in range(threads[worker])]


def _submit_graph(client: Client, outputs: Sequence[LazyValue]) -> list[Future]:
    needed = [value for value in collect_dependencies(outputs) if value.node is not None]
    workers = _list_worker_threads(client)
    preferred_workers, priorities = defaultdict[str, list[str]](list), defaultdict[str, float](int)
    for value in needed:
        if value.position is not None:
            index = int(value.position * len(workers))
            preferred_workers[value.key], priorities[value.key] = workers[index : index + 1], -value.position
    # The restriction is loose, so work stealing and recovery from a dead worker still apply.
    with (
        dask.annotate(
            workers=preferred_workers.__getitem__, allow_other_workers=True, priority=priorities.__getitem__
        ),
        allow_large_graphs(),
    ):
        graph = {value.key: value.node for value in needed}
        return list(client.get(graph, [value.key for value in outputs], sync=False))


def _register_placement_plugin(client: Client) -> None:
    """Dask does not move a loosely restricted task that is waiting for a worker to a restarted one."""
    from distributed import Scheduler, SchedulerPlugin

    class PlacementPlugin(SchedulerPlugin):  # type: ignore[misc]
        name = "newscat-placement"
        idempotent = True

        def start(self, scheduler: Scheduler) -> None:
            self.scheduler = scheduler

        def transition(
            self, key: object, _start: str, finish: str, *_args: object, **_kwargs: object
        ) -> None:
            if finish == "no-worker" and str(key).startswith(KEY_PREFIX):
                self.scheduler.set_restrictions({key: None})

    client.register_plugin(PlacementPlugin())
