"""A pool of open archives. A SQLite connection serves one thread, so each request has its own."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Annotated

import anyio
from fastapi import Depends, Request
from starlette.concurrency import run_in_threadpool

from newscat.archive import Archive
from newscat.exceptions import NewscatError

_MAX_OPEN_ARCHIVES = 24


class ArchivePool:
    """Up to `_MAX_OPEN_ARCHIVES` archives on the database at `path`, or on the default database."""

    def __init__(self, path: Path | None) -> None:
        # Opened eagerly, so that an invalid database fails at start-up.
        self._idle_archives = [Archive(path)]
        self.path = self._idle_archives[0].path
        self._semaphore = anyio.Semaphore(_MAX_OPEN_ARCHIVES)

    def preload_model(self) -> None:
        """Load the model and its JIT kernels. An error is reported by the first request that needs them."""
        with suppress(NewscatError):
            if self._idle_archives[0].active_model:
                self._idle_archives[0].model.explain("Loads the compiled code")

    @asynccontextmanager
    async def acquire_archive(self) -> AsyncIterator[Archive]:
        """Yield an archive for exclusive use, waiting while all are in use."""
        async with self._semaphore:
            archive = (
                self._idle_archives.pop()
                if self._idle_archives
                else await run_in_threadpool(Archive, self.path)
            )
            try:
                yield archive
            finally:
                self._idle_archives.append(archive)

    def close(self) -> None:
        """Close the idle archives."""
        while self._idle_archives:
            self._idle_archives.pop().close()


async def _provide_archive(request: Request) -> AsyncIterator[Archive]:
    async with request.app.state.archives.acquire_archive() as archive:
        yield archive


StreamingArchive = Annotated[Archive, Depends(_provide_archive)]
"""An archive that is held until the response has been sent."""
RequestArchive = Annotated[Archive, Depends(_provide_archive, scope="function")]
"""An archive that is released when the route returns, so that a slow client holds none."""
