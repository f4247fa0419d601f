"""Input files, local or remote: listing them, and opening them as seekable binary streams."""

import io
import os
import threading
import uuid
from collections.abc import Buffer, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path, PurePath
from tempfile import TemporaryFile
from typing import IO
from urllib.parse import quote

from newscat.exceptions import NewscatError
from newscat.utils.files import describe_error, get_file_system, is_http, is_remote, redact_address

_HIDDEN_PREFIXES = (".", "_", "~$")
_READ_AHEAD_BYTES = 4 * 2**20
_HTTP_TIMEOUT_SECONDS = 60


class InputFile:
    """A local path or an fsspec URL. It is picklable, and `str` gives its address without secrets.

    An HTTP server need not support range requests, so each process downloads such a file once, to an
    unnamed temporary file.
    """

    def __init__(self, address: str, instance_id: str = "") -> None:
        self._address, self._instance_id = address, instance_id or uuid.uuid4().hex
        self._download: IO[bytes] | None = None
        self._lock = threading.Lock()

    def __str__(self) -> str:
        return redact_address(self._address)

    def __reduce__(self) -> tuple[object, tuple[str, str]]:
        return _restore_input_file, (self._address, self._instance_id)

    def __del__(self) -> None:
        if self._download:
            self._download.close()

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Yield a new buffered, seekable stream. An error within the block is raised as `NewscatError`."""
        with _translate_errors(self._address), self._open_stream() as stream:
            yield stream

    def _open_stream(self) -> IO[bytes]:
        if not is_remote(self._address):
            return Path(self._address).open("rb")
        if is_http(self._address):
            with self._lock:
                self._download = self._download or _download_file(self._address)
            return io.BufferedReader(_SharedFileReader(self._download, self._lock))
        file_system, path = get_file_system(self._address)
        # fsspec's files implement only part of the buffered interface: `readline` takes no size.
        return io.BufferedReader(file_system.open(path, block_size=_READ_AHEAD_BYTES))


@lru_cache(maxsize=4)
def _restore_input_file(address: str, instance_id: str) -> InputFile:
    """Unpickle to a shared instance, so that a worker's tasks share one download."""
    return InputFile(address, instance_id)


class _SharedFileReader(io.RawIOBase):
    """A reader with its own position in a file that several threads read."""

    def __init__(self, file: IO[bytes], lock: threading.Lock) -> None:
        self._file, self._lock, self._position = file, lock, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with self._lock:
            self._file.seek(self._position)
            self._position = self._file.seek(offset, whence)
        return self._position

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        with self._lock:
            self._file.seek(self._position)
            data = self._file.read(len(view))
        view[: len(data)] = data
        self._position += len(data)
        return len(data)


def _download_file(url: str) -> IO[bytes]:
    import aiohttp
    import fsspec

    timeout = aiohttp.ClientTimeout(sock_connect=_HTTP_TIMEOUT_SECONDS, sock_read=_HTTP_TIMEOUT_SECONDS)
    # A signature covers the URL's exact bytes, so existing percent-escapes must not be normalized.
    file_system = fsspec.filesystem("http", encoded=True, client_kwargs={"timeout": timeout})
    file = TemporaryFile()  # noqa: SIM115 (`InputFile` closes it.)
    try:
        file_system.get_file(quote(url, safe="%/:=&?~#+!$,;'@()*[]|"), file)
    except BaseException:
        file.close()
        raise
    return file


@contextmanager
def _translate_errors(address: str) -> Iterator[None]:
    from pyarrow import ArrowException

    try:
        yield
    except NewscatError:
        raise
    except FileNotFoundError:
        raise NewscatError(f"There is no file or directory {redact_address(address)}.") from None
    except Exception as error:
        # Each fsspec backend has its own exception types. They are not chained, since they quote the URL.
        if not is_remote(address) and not isinstance(error, OSError | ArrowException):
            raise
        location = redact_address(
            address if is_remote(address) else getattr(error, "filename", "") or address
        )
        raise NewscatError(f"Cannot read {location}: {describe_error(error, address)}") from None


def list_files(source: str) -> tuple[list[str], bool]:
    """Return the absolute addresses of the visible files at `source`, and whether it is a directory.

    Raises:
        NewscatError: `source` does not exist, or it or one of its subdirectories cannot be read.
    """
    if is_http(source):
        return [source], False
    with _translate_errors(source):
        if not is_remote(source):
            root = Path(os.path.expanduser(source)).absolute()  # noqa: PTH111 (Path's raises for ~$a.xlsx.)
            root.stat()
            return (sorted(map(str, _walk_directory(root))), True) if root.is_dir() else ([str(root)], False)
        file_system, path = get_file_system(source)
        if file_system.info(path)["type"] != "directory":
            return [source], False
        return sorted(
            file_system.unstrip_protocol(name)
            for name in file_system.find(path)
            if not any(part.startswith(_HIDDEN_PREFIXES) for part in PurePath(name.removeprefix(path)).parts)
        ), True


def _walk_directory(directory: Path) -> Iterator[Path]:
    """Unlike `Path.rglob`, this raises on an unreadable subdirectory instead of skipping its files."""
    for entry in directory.iterdir():
        if entry.name.startswith(_HIDDEN_PREFIXES):
            continue
        if entry.is_file():
            yield entry
        elif entry.is_dir() and not entry.is_symlink() and entry.name != "lost+found":
            yield from _walk_directory(entry)
