"""Local sources: feed files, OPML files and directories of them."""

import os
import stat
from pathlib import Path
from typing import IO
from urllib.parse import unquote_to_bytes

from newscat.feeds.limits import MEBIBYTE, FeedError, make_size_error

FEED_SUFFIXES = (".xml", ".rss", ".atom", ".rdf", ".json", ".opml")


def is_file_url(url: str) -> bool:
    return url.startswith("file:")


def url_to_path(url: str) -> Path:
    path = os.fsdecode(unquote_to_bytes(url.removeprefix("file://")))
    return Path(path.lstrip("/") if os.name == "nt" else path)


def path_to_url(path: Path) -> str:
    # Symbolic links are not followed: `latest.xml` stays one feed while its target changes.
    return Path(os.path.abspath(path)).as_uri()  # noqa: PTH100


def format_source(url: str) -> str:
    """Return a stored URL for display: a `file:` URL as its path."""
    return str(url_to_path(url)) if is_file_url(url) else url


def find_feed_files(path: Path) -> list[Path]:
    """Return `path` if it is a file, or else the feed files below it in name order. Raises FeedError."""
    try:
        # Path.is_file does not distinguish a permission error from a missing file.
        mode = path.stat().st_mode
        if stat.S_ISREG(mode):
            return [path]
        if not stat.S_ISDIR(mode):
            raise FeedError("It is not a regular file.")
        files = sorted(
            file
            for file in path.rglob("*")
            if file.suffix.lower() in FEED_SUFFIXES
            and not any(part.startswith(".") for part in file.relative_to(path).parts)
            and file.is_file()
        )
    except FileNotFoundError, NotADirectoryError, ValueError:
        raise FeedError(
            "There is no such file or directory. An address must begin with http:// or https://."
        ) from None
    except OSError as error:
        raise FeedError(f"It cannot be read ({error.strerror}).") from None
    if not files:
        raise FeedError(f"The directory has no feed files ({', '.join(FEED_SUFFIXES)}).")
    return files


def open_file(path: Path, max_size: int) -> IO[bytes]:
    """Open a regular file of at most `max_size` MiB for reading. Raises FeedError."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise FeedError("It is not a regular file.")
        if status.st_size > max_size * MEBIBYTE:
            raise make_size_error(max_size)
        return path.open("rb")
    except FileNotFoundError:
        raise FeedError("The file is no longer there. Put it back, or remove the feed.") from None
    except OSError as error:
        raise FeedError(f"It cannot be read ({error.strerror}).") from None
