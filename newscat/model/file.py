"""The model file: a zip of `model.json` and Zstandard-compressed arrays. Opening one runs no code."""

import hashlib
import io
import json
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from newscat.exceptions import NewscatError
from newscat.taxonomy.tree import Tree

if TYPE_CHECKING:
    from newscat.utils.jit import Array

FORMAT_VERSION = 3
BUNDLED = "bundled"
BUNDLED_PATH = Path(__file__).parent.parent / "data" / "news.newscat"
MAX_FILE_BYTES = 900 * 2**20
"""A database stores a model as one value, and SQLite stops at a thousand million bytes."""
MAX_ARRAY_BYTES = 2**31
_MAX_HEADER_BYTES = 64 * 2**20
_HEADER = "model.json"
_DTYPES = ("|u1", "|i1", "<u2", "<u4", "<f4")


@contextmanager
def report_corruption(name: str) -> Iterator[None]:
    """Convert any error in parsing the model file `name` to a NewscatError."""
    try:
        yield
    except (
        *(ArithmeticError, AttributeError, EOFError, LookupError, MemoryError, OSError, RuntimeError),
        *(TypeError, ValueError, zipfile.BadZipFile, zlib.error),
    ) as error:
        raise NewscatError(f"{name} is not a newscat model, or is damaged: {error}") from error


def read_model_bytes(source: str | os.PathLike[str] | None = None) -> bytes:
    """Read the model file `source`, or the bundled one. Raises NewscatError if unreadable or too large."""
    path = BUNDLED_PATH if source is None or str(source) == BUNDLED else Path(source)
    try:
        size = path.stat().st_size
        if size > MAX_FILE_BYTES:
            raise NewscatError(f"{path} is larger than a model may be ({MAX_FILE_BYTES // 2**20} MiB).")
        with path.open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise NewscatError(f"Cannot read the model {path}: {error.strerror}.") from error


def compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@cache
def compute_bundled_digest() -> str:
    with BUNDLED_PATH.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_tree(content: bytes | Path, name: str = "The file") -> Tree:
    """Parse only the tree of a model file's `content`. `name` identifies the file in errors."""
    with report_corruption(name):
        return Tree.from_dict(ModelFile(content, name).header["tree"])


class ModelFile:
    """Reads the header at once and each member on request.

    `content` may be the path of a file that does not change, so that unused members take no memory.
    """

    def __init__(self, content: bytes | Path, name: str) -> None:
        self.content, self.name = content, name
        with report_corruption(name):
            self.header: dict[str, Any] = json.loads(self.read_member(_HEADER, _MAX_HEADER_BYTES))
            if self.header["newscat_model"] > FORMAT_VERSION:
                raise NewscatError(f"{name} was made by a newer newscat. Upgrade newscat to use it.")

    def __reduce__(self) -> tuple[type[ModelFile], tuple[bytes, str]]:
        """A path would mean nothing on another machine, or after an upgrade."""
        content = self.content
        return ModelFile, (content.read_bytes() if isinstance(content, Path) else content, self.name)

    def read_member(self, member: str, limit: int | None = None) -> bytes:
        """Return the content of `member`, of at most `limit` bytes, by default the size of the file."""
        content = self.content
        limit = limit or (content.stat().st_size if isinstance(content, Path) else len(content))
        source = content if isinstance(content, Path) else io.BytesIO(content)
        with report_corruption(self.name), zipfile.ZipFile(source) as archive:
            entry = archive.getinfo(member)
            if entry.file_size > limit or entry.compress_type not in (
                zipfile.ZIP_STORED,
                zipfile.ZIP_DEFLATED,
            ):
                raise ValueError(f"{member} is too large or has an unsupported compression method")
            with archive.open(entry) as opened:
                return opened.read(entry.file_size)

    def read_array(self, member: str) -> Array:
        import numpy as np
        import pyarrow as pa

        with report_corruption(self.name):
            type_code, length = self.header["arrays"][member]
            if type_code not in _DTYPES or not 0 <= length * np.dtype(type_code).itemsize <= MAX_ARRAY_BYTES:
                raise ValueError(f"{member} has an invalid type or length")
            array = np.empty(length, type_code)
            packed = self.read_member(member)
            planes = np.frombuffer(pa.decompress(packed, array.nbytes, codec="zstd"), np.uint8)
            for index, plane in enumerate(planes.reshape(array.itemsize, length)):
                array.view(np.uint8)[index :: array.itemsize] = plane
            return array


def pack_model(
    header: Mapping[str, object],
    arrays: Mapping[str, Array],
    effort: int = 1,
    files: Mapping[str, bytes] | None = None,
) -> bytes:
    """Serialize `header`, one-dimensional `arrays` and nested `files` deterministically.

    `effort` is the Zstandard level.
    """
    from concurrent.futures import ThreadPoolExecutor

    import pyarrow as pa

    def compress_array(array: Array) -> bytes:
        # Byte shuffle: the high bytes of small numbers then compress to almost nothing.
        planes = array.view("u1").reshape(len(array), array.itemsize).T.tobytes()
        return bytes(pa.Codec("zstd", effort).compress(planes, asbytes=True))

    array_specs = {member: (array.dtype.str, len(array)) for member, array in arrays.items()}
    text = json.dumps({"newscat_model": FORMAT_VERSION, **header, "arrays": array_specs})
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive, ThreadPoolExecutor(2) as threads:
        archive.writestr(zipfile.ZipInfo(_HEADER), text, zipfile.ZIP_DEFLATED)
        for member, packed in zip(arrays, threads.map(compress_array, arrays.values()), strict=True):
            archive.writestr(zipfile.ZipInfo(member), packed)
        for member, nested in (files or {}).items():
            archive.writestr(zipfile.ZipInfo(member), nested)
    return content.getvalue()
