"""Detecting that any connection or process has committed to a database."""

import sqlite3
from pathlib import Path


class DataVersionReader:
    """A read-only connection to the file at the absolute `path`. It never waits for a lock."""

    def __init__(self, path: Path) -> None:
        self._uri = f"{path.as_uri()}?mode=ro"
        self._connection: sqlite3.Connection | None = None

    def read_version(self) -> int | None:
        """Return a number that changes with each commit, or None if the file cannot be read now."""
        try:
            if self._connection is None:
                self._connection = sqlite3.connect(self._uri, timeout=0, uri=True, check_same_thread=False)
            return int(self._connection.execute("PRAGMA data_version").fetchall()[0][0])
        except sqlite3.Error:
            return None

    def close(self) -> None:
        """Call this before closing the last writable connection, which alone can remove the WAL file."""
        if self._connection:
            self._connection.close()
