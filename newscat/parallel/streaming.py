"""An ordered parallel map with a bounded number of tasks in flight."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING

from newscat.model.model import Model
from newscat.parallel.cluster import allow_large_graphs, iter_completed, report_lost_scheduler
from newscat.utils import get_cpu_count

if TYPE_CHECKING:
    from distributed import Client


def map_with_model[Piece, Result](
    function: Callable[[Model, Piece], Result],
    model: Model,
    pieces: Iterable[Piece],
    client: Client | None = None,
) -> Iterator[Result]:
    """Yield `function(model, piece)` for `pieces` in order, using local threads or `client`."""
    if client is None:
        cpu_count = get_cpu_count()
        pool = ThreadPoolExecutor(cpu_count)
        try:
            for future in _submit_ahead(
                lambda piece: pool.submit(function, model, piece), pieces, cpu_count + 1
            ):
                yield future.result()
        finally:
            pool.shutdown(cancel_futures=True)
        return
    with report_lost_scheduler(client):
        with allow_large_graphs():
            remote_model = client.submit(Model.from_bytes, model.to_bytes(), pure=False)
        submit = partial(client.submit, function, remote_model, pure=False)
        for future in _submit_ahead(submit, pieces, 2 * sum(client.nthreads().values()) + 1):
            yield next(iter_completed(client, [future])).result()


def _submit_ahead[Piece, Future](
    submit: Callable[[Piece], Future], pieces: Iterable[Piece], window_size: int
) -> Iterator[Future]:
    running: deque[Future] = deque()
    for piece in pieces:
        running.append(submit(piece))
        if len(running) >= window_size:
            yield running.popleft()
    while running:
        yield running.popleft()
