"""The database file: opening it, transactions, checkpoints, and translation of SQLite errors."""

import json
import logging
import os
import sqlite3
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from newscat.exceptions import NewscatError
from newscat.storage import connections
from newscat.storage.connections import execute_with_retry, get_error_code, set_busy_timeout

Connection = sqlite3.Connection
type Parameters = Sequence[object] | dict[str, object]
IN_JSON_ARRAY = "IN (SELECT value FROM json_each(?))"
_DAMAGED = "is damaged. Restore a backup, or save what is left with the `.recover` command of sqlite3"
_FOREIGN = "is not a newscat database, and was left as it is. Name another file"
_READ_ONLY = "cannot be opened for writing. Check the permissions of the file and its directory"
_ERROR_MESSAGES = {
    sqlite3.SQLITE_BUSY: "is locked by another program. Try again when that has finished writing",
    sqlite3.SQLITE_CANTOPEN: _READ_ONLY,
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_FULL: "cannot grow: the disk is full. Nothing stored is lost. Free some space",
    sqlite3.SQLITE_IOERR: "could not be read or written. The disk may be full or failing",
    sqlite3.SQLITE_NOTADB: _FOREIGN,
    sqlite3.SQLITE_READONLY: _READ_ONLY,
}
_logger = logging.getLogger(__name__)


def resolve_database_path(path: str | os.PathLike[str] | None = None) -> Path:
    """Return `path` as absolute. The default is `NEWSCAT_DB`, or a file in the user's data directory."""
    if path is None and not (path := os.environ.get("NEWSCAT_DB")):
        import platformdirs

        return platformdirs.user_data_path("newscat") / "newscat.db"
    # Path.expanduser raises where the name after the ~ is no user's, as in Excel's ~$lock.xlsx.
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111


def to_json_array(values: Iterable[object]) -> str:
    """Encode `values` as the one parameter of `IN_JSON_ARRAY` or `json_each`."""
    return json.dumps(list(values))


def fetch_column(connection: Connection, query: str, parameters: Parameters) -> list[Any]:
    """Return the single column of `query`. It is fetched as one row, since each row reacquires the GIL."""
    aggregate = f"WITH result (value) AS ({query}) SELECT json_group_array(value) FROM result"
    values: list[Any] = json.loads(connection.execute(aggregate, parameters).fetchone()[0])
    return values


def fetch_integer(connection: Connection, query: str, parameters: Parameters = ()) -> int | None:
    """Return the first column of the first row of `query`, or None if it has no rows."""
    row = connection.execute(query, parameters).fetchone()
    return int(row[0]) if row else None


def get_setting(connection: Connection, name: str, default: Any = None) -> Any:
    """Return the decoded JSON value of the setting `name`, or `default`."""
    row = connection.execute("SELECT value FROM settings WHERE name = ?", [name]).fetchone()
    return json.loads(row[0]) if row else default


def set_setting(connection: Connection, name: str, value: object) -> None:
    connection.execute(
        "INSERT INTO settings VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2", [name, json.dumps(value)]
    )


class DamageError(sqlite3.DatabaseError):
    """A value that newscat cannot have written. SQLite checks the file's structure, but not its values."""

    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


def _is_damaged(connection: Connection) -> bool:
    """This may read the whole file."""
    try:
        return connection.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]
    except sqlite3.Error as error:
        return get_error_code(error) == sqlite3.SQLITE_CORRUPT


class Database:
    """One connection, for one thread at a time. Until the first write, a missing file reads as empty.

    Every method raises `NewscatError` if the file is damaged, locked, unwritable or not newscat's.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = resolve_database_path(path)
        self._connection: Connection | None = None
        self._memory_connection: Connection | None = None
        self._immutable_ctime: int | None = None
        """The file's ctime, while it is open as immutable and so without locks."""
        self.is_writing = self._uses_wal = self._is_copy = False
        with self._translate_errors():
            self._ensure_open(create=False)

    @property
    def exists(self) -> bool:
        with self._translate_errors():
            return self._ensure_open(create=False) is not None

    def get_identity(self) -> str:
        """Return the 32 hexadecimal digits that distinguish this database from every other."""
        with self.read_transaction() as connection:
            return str(get_setting(connection, "identity"))

    def close(self) -> None:
        for connection in filter(None, (self._connection, self._memory_connection)):
            connection.close()
        self._connection = self._memory_connection = self._immutable_ctime = None
        self._is_copy = False

    @contextmanager
    def read_transaction(self) -> Iterator[Connection]:
        """Yield a connection on a consistent snapshot. It may be nested in a read or a write transaction."""
        with self._translate_errors():
            connection = self._ensure_open(create=False) or self._get_empty_database()
            if connection.in_transaction:
                yield connection
                return
            connection.execute("BEGIN")
            try:
                yield connection
            finally:
                connection.rollback()
                if self._immutable_ctime is not None and self._immutable_ctime != self._get_ctime():
                    raise NewscatError(f"{self.path} was changed while it was being read. Try again.")

    @contextmanager
    def write_transaction(self) -> Iterator[Connection]:
        """Yield a connection that holds the write lock. A nested transaction is part of the outer one."""
        with self._translate_errors():
            connection = self._ensure_open(create=True)
            assert connection is not None
            if self.is_writing:
                yield connection
                return
            if self._is_copy:
                raise NewscatError(f"{self.path} {_READ_ONLY}.")
            if not self._uses_wal and not connection.in_transaction:
                self._uses_wal = bool(execute_with_retry(connection, "PRAGMA journal_mode = WAL"))
            try:
                self.is_writing = True
                with connections.immediate_transaction(connection):
                    yield connection
            finally:
                self.is_writing = False
            if self._get_wal_size() > connections.CHECKPOINT_WAL_BYTES:
                self._checkpoint_wal(connection, "PASSIVE")

    def repeat_in_transactions(self, step: Callable[[Connection], int]) -> Iterator[int]:
        """Run `step`, one transaction at a time, and yield its counts until 0. Other writers run between."""
        while True:
            with self.write_transaction() as connection:
                count = step(connection)
            if not count:
                return
            yield count
            time.sleep(2 * connections.RETRY_INTERVAL_SECONDS)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (UnicodeDecodeError, json.JSONDecodeError) as error:  # Of a value, or a message quoting it.
            raise NewscatError(f"{self.path} {_DAMAGED}.") from error
        except sqlite3.Error as error:
            if message := _ERROR_MESSAGES.get(get_error_code(error)):
                raise NewscatError(f"{self.path} {message}. ({str(error)[:100]})") from error
            raise NewscatError(f"Cannot use the database {self.path}: {error}.") from error
        except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError) as error:
            # A query passes on what a damaged row holds, such as NULL for a number, which can raise anywhere.
            if not isinstance(error, NewscatError) and self._connection and _is_damaged(self._connection):
                raise NewscatError(f"{self.path} {_DAMAGED}.") from error
            raise

    def _ensure_open(self, *, create: bool) -> Connection | None:
        is_immutable = self._immutable_ctime is not None and not (
            self._connection and self._connection.in_transaction
        )
        if is_immutable and (self._immutable_ctime != self._get_ctime() or self._get_wal_size()):
            self.close()
        if self._connection is None and self._find_file(create=create):
            connection = self._connect_to_file()
            try:
                version = self._read_version(connection)
                if version or create:
                    self._connection = (
                        self._migrate_file(connection, version)
                        if version < connections.VERSION
                        else connection
                    )
                    self._restore_wal_mode(self._connection)
            finally:
                if self._connection is not connection:
                    connection.close()
        return self._connection

    def _migrate_file(self, connection: Connection, version: int) -> Connection:
        """Return a connection to the current format: to a temporary copy, if the file is read-only."""
        try:
            execute_with_retry(connection, "PRAGMA journal_mode = WAL")
            connections.migrate_schema(connection)
        except sqlite3.OperationalError as error:
            if not version or _ERROR_MESSAGES.get(get_error_code(error)) != _READ_ONLY:
                raise
            _logger.debug("Copying the read-only database %s to migrate it", self.path)
            copy = connections.open_connection("")
            connection.backup(copy)
            connections.migrate_schema(copy)
            self._is_copy = True
            return copy
        if version:
            # Free pages and the WAL may still hold the secrets that the migration removed.
            try:
                execute_with_retry(connection, "VACUUM")
            except sqlite3.OperationalError as error:
                _logger.warning(
                    "%s was migrated, but VACUUM failed: %s. Run `sqlite-utils vacuum` on it before you "
                    "share it, since its free pages may hold feeds' keys.",
                    self.path,
                    error,
                )
            self._checkpoint_wal(connection, "TRUNCATE")
        return connection

    def _restore_wal_mode(self, connection: Connection) -> None:
        """A copy made by VACUUM INTO has a rollback journal. If it is in use, a write switches it."""
        set_busy_timeout(connection, 0)
        try:
            self._uses_wal = connection.execute("PRAGMA journal_mode = WAL").fetchall() == [("wal",)]
        except sqlite3.OperationalError:
            self._uses_wal = False
        finally:
            set_busy_timeout(connection, connections.BUSY_TIMEOUT_SECONDS)

    def _checkpoint_wal(self, connection: Connection, mode: Literal["PASSIVE", "TRUNCATE"]) -> None:
        """Copy the WAL into the database file while no other connection can write.

        Before 3.51.3, SQLite can lose pages when one connection restarts the WAL just as another begins a
        checkpoint (https://sqlite.org/wal.html#walresetbug). Automatic checkpoints run outside the write
        lock, so they are off. If the lock is taken, or the disk is full, a later write checkpoints instead.
        """
        with suppress(sqlite3.OperationalError), closing(self._connect_to_file()) as lock_holder:
            set_busy_timeout(lock_holder, 0)
            lock_holder.execute("BEGIN IMMEDIATE")
            _, frame_count, copied_count = connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
            lock_holder.rollback()
            _logger.debug("Checkpointed %d of %d WAL frames of %s", copied_count, frame_count, self.path)
            if mode == "TRUNCATE" and frame_count == copied_count:  # This mode takes the write lock itself.
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def _connect_to_file(self) -> Connection:
        try:
            return connections.open_connection(f"{self.path.as_uri()}?mode=rw")
        except sqlite3.OperationalError as error:
            if _ERROR_MESSAGES.get(get_error_code(error)) != _READ_ONLY or self._get_wal_size():
                raise
        # SQLite cannot make its lock files in a read-only directory. With no WAL, the file is complete.
        self._immutable_ctime = self._get_ctime()
        return connections.open_connection(f"{self.path.as_uri()}?immutable=1")

    def _get_ctime(self) -> int:
        with suppress(OSError):
            return self.path.stat().st_ctime_ns
        return 0

    def _get_wal_size(self) -> int:
        with suppress(OSError):
            return Path(f"{self.path.resolve()}-wal").stat().st_size
        return 0

    def _find_file(self, *, create: bool) -> bool:
        try:
            if create and not self.path.exists():
                self.path.parent.mkdir(parents=True, exist_ok=True)
                # Closing a file that is open elsewhere in this process would drop SQLite's locks on it.
                with suppress(FileExistsError):
                    self.path.resolve().touch(exist_ok=False)
            # From Python 3.14, Path.exists takes a forbidden file for a missing one.
            status = self.path.stat()
        except OSError as error:
            if isinstance(error, FileNotFoundError | NotADirectoryError) and not create:
                return False
            raise NewscatError(f"Cannot open the database {self.path}: {error.strerror}.") from error
        # SQLite takes a file of one byte for an empty one, and would write over it.
        if not stat.S_ISREG(status.st_mode) or status.st_size == 1:
            raise NewscatError(f"{self.path} {_FOREIGN}.")
        return True

    def _read_version(self, connection: Connection) -> int:
        """Return the format version, or 0 for an empty file."""
        application_id, version, object_count = execute_with_retry(
            connection,
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version",
        )[0]
        if application_id != connections.APPLICATION_ID and (application_id or version or object_count):
            raise NewscatError(f"{self.path} {_FOREIGN}.")
        if version > connections.VERSION:
            raise NewscatError(f"{self.path} was made by a newer newscat. Upgrade newscat to use it.")
        return int(version)

    def _get_empty_database(self) -> Connection:
        if self._memory_connection is None:
            self._memory_connection = connections.open_connection(":memory:")
            connections.migrate_schema(self._memory_connection)
        return self._memory_connection
