"""File addresses (local paths and fsspec URLs) and atomic writes to them."""

import os
import re
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from newscat.exceptions import NewscatError

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

type StrPath = str | os.PathLike[str]

# In an object store, "?" and "#" may be part of a key, so only "?name=" starts a query there.
_HTTP_QUERY, _STORE_QUERY = re.compile(r"[?#].*", re.S), re.compile(r"\?[\w.-]+=.*", re.S)
_USERINFO = re.compile(r"(?<=://)(?:[^/?]*|[^/:@\[]*:(?!\d+/)[^@]*)@")
_COLLAPSED_SCHEME = re.compile(r"^([a-z][a-z0-9]+):/(?!/)")
_TERMINATION_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


def normalize_address(address: object) -> str:
    """Return `address` as a string, restoring the `//` that `pathlib` collapses in `s3://bucket/key`."""
    match = _COLLAPSED_SCHEME.match(text := str(address))
    return f"{match[0]}/{text[match.end() :]}" if match and not os.path.lexists(match[0]) else text


def is_remote(address: object) -> bool:
    """Return whether `address` is an fsspec URL rather than a local path."""
    return "://" in normalize_address(address)


def is_http(address: object) -> bool:
    """Return whether `address` is an HTTP or HTTPS URL."""
    return normalize_address(address).lower().startswith(("http://", "https://"))


def redact_address(address: object) -> str:
    """Return `address` without userinfo, query and fragment, for messages. A local path is unchanged."""
    if not is_remote(text := normalize_address(address)):
        return text
    query = _HTTP_QUERY if re.search(r"https?://", text, re.I) else _STORE_QUERY
    return query.sub("", _USERINFO.sub("", text))


def describe_error(error: Exception, address: object) -> str:
    """Return the cause of an I/O error on `address`, without the URL's userinfo or query."""
    message = str(getattr(error, "strerror", None) or error) or type(error).__name__
    if not is_remote(url := normalize_address(address)):
        return message
    if status := getattr(error, "status", None):
        return f"HTTP status {status}"
    # A library may quote a URL's parts one by one, so a message that contains any of them is dropped.
    userinfo, query = _USERINFO.search(url), _STORE_QUERY.search(url)
    secrets = [*re.split("[:/@]", userinfo[0] if userinfo else ""), query[0][1:] if query else ""]
    message = re.sub(r"\w+://\S+", lambda match: redact_address(match[0]), message)
    return type(error).__name__ if any(secret in message for secret in secrets if secret) else message


def get_file_system(url: str) -> tuple[AbstractFileSystem, str]:
    """Return the fsspec file system of `url` and the path within it. Directory listings are not cached."""
    import fsspec

    file_system, path = fsspec.url_to_fs(url)
    file_system.invalidate_cache()
    return file_system, path


@contextmanager
def atomic_path(target: StrPath) -> Iterator[Path]:
    """Yield a temporary local path whose content replaces `target` if the block raises no exception.

    The path is in a private directory, which the writer may use for further temporary files. The directory
    is removed on success, on any exception and, in the main thread, on SIGTERM and SIGHUP.

    Args:
        target: A local path, or an fsspec URL such as `s3://bucket/key`.

    Raises:
        NewscatError: `target` cannot be written. Its previous content is unchanged.
    """
    address = normalize_address(target)
    local_target = None if is_remote(address) else Path(address).resolve()
    try:
        # Replacing a device such as /dev/null would damage the system.
        if local_target and local_target.exists() and not local_target.is_file():
            raise NewscatError(f"Cannot write {address}: it is not a regular file.")
        with (
            _unwind_on_termination(),
            TemporaryDirectory(".part", ".", local_target and local_target.parent) as directory,
        ):
            temporary_path = Path(directory, "output")
            temporary_path.touch(0o666)
            if local_target and local_target.is_file():
                shutil.copymode(local_target, temporary_path)
            yield temporary_path
            if local_target:
                with temporary_path.open("rb+") as file:
                    os.fsync(file.fileno())
                temporary_path.replace(local_target)
            else:
                _upload_file(temporary_path, address)
    except OSError as error:
        raise NewscatError(f"Cannot write {redact_address(address)}: {error.strerror or error}.") from error


def _upload_file(path: Path, url: str) -> None:
    """Copy `path` to `url`, which changes only on commit. A failed multipart upload is aborted."""
    try:
        file_system, remote_path = get_file_system(url)
        remote_file = file_system.open(remote_path, "wb", autocommit=False)
        try:
            with path.open("rb") as local_file:
                shutil.copyfileobj(local_file, remote_file)
            remote_file.close()
            remote_file.commit()
        except BaseException:
            with suppress(Exception):
                remote_file.discard()
            with suppress(Exception):
                remote_file.close()
            raise
    except Exception as error:  # Each fsspec backend has its own exception types.
        raise NewscatError(f"Cannot write {redact_address(url)}: {describe_error(error, url)}") from None


@contextmanager
def _unwind_on_termination() -> Iterator[None]:
    """Run the block's cleanup code before an unhandled SIGTERM or SIGHUP terminates the process."""
    received: list[int] = []

    def raise_exit(number: int, _: object) -> None:
        if not received:
            received.append(number)
            raise SystemExit(128 + number)

    is_main_thread = threading.current_thread() is threading.main_thread()
    unhandled = [n for n in _TERMINATION_SIGNALS if is_main_thread and signal.getsignal(n) == signal.SIG_DFL]
    for number in unhandled:
        signal.signal(number, raise_exit)
    try:
        yield
    finally:
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
