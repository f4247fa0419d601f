"""Atomic table output in any supported format. Format libraries are imported on first use."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISDIR
from typing import TYPE_CHECKING, Any

from newscat.exceptions import UsageError
from newscat.tables.formats import get_extension
from newscat.utils.files import (
    StrPath,
    atomic_path,
    describe_error,
    get_file_system,
    is_http,
    is_remote,
    normalize_address,
    redact_address,
)

if TYPE_CHECKING:
    from newscat.tables.raw import Cells

type Columnar = Sequence[Cells]
"""A batch of rows as its columns, each a list or an Arrow array."""
OUTPUT_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".ndjson", ".parquet")


def check_output(output: StrPath, inputs: Iterable[object] = (), suffixes: Sequence[str] = ()) -> None:
    """Validate an output address before any work starts.

    Raises:
        UsageError: `output` is not writable, is one of `inputs`, or has an extension outside `suffixes`.
    """
    address = normalize_address(output)
    location = redact_address(address)
    if is_http(address):
        raise UsageError(f"Cannot write {location}: HTTP addresses are read-only.")
    if is_remote(address):
        _check_remote_output(address)
    else:
        _check_local_output(Path(output))
    for source in inputs:
        with suppress(OSError):
            if (
                redact_address(source) == location
                if is_remote(address)
                else Path(output).samefile(str(source))
            ):
                raise UsageError(f"{location} is also the input. Give the output another name.")
    if suffixes and get_extension(output) not in suffixes:
        raise UsageError(
            f"Cannot tell what to write to {location}. End its name in one of {', '.join(suffixes)}."
        )


def _check_local_output(path: Path) -> None:
    try:
        # `Path.is_dir` hides errors such as a name that is too long.
        with suppress(FileNotFoundError, NotADirectoryError):
            if S_ISDIR(path.stat().st_mode):
                raise UsageError(f"Cannot write {path}: it is a directory.")
        if not path.absolute().parent.is_dir():
            raise UsageError(f"Cannot write {path}: its directory is missing.")
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from error
    if not os.access(path.resolve().parent, os.W_OK):
        raise UsageError(f"Cannot write {path}: you may not write to its directory.")


def _check_remote_output(url: str) -> None:
    try:
        get_file_system(url)
    except (ImportError, OSError, ValueError) as error:
        raise UsageError(f"Cannot write {redact_address(url)}: {describe_error(error, url)}") from None


@dataclass(frozen=True)
class TableFormat:
    """An output format. `encode` serializes a batch on any worker; `write` joins the results in order."""

    kind: str
    """One of OUTPUT_SUFFIXES."""
    names: Sequence[str]
    separator: str = ","
    marked: bool = False
    """CSV starts with a byte-order mark."""
    encoding: str = "utf-8"
    """The codec of CSV."""

    def encode(self, batch: Columnar) -> Any:
        from newscat.tables import serialization

        if self.kind in (".csv", ".tsv"):
            rows = serialization.serialize_csv(batch, "\t" if self.kind == ".tsv" else self.separator)
            return rows if self.encoding == "utf-8" else bytes(rows).decode().encode(self.encoding, "replace")
        if self.kind == ".parquet":
            return serialization.build_arrow_table(batch, self.names)
        return batch if self.kind == ".xlsx" else serialization.serialize_json_lines(batch, self.names)

    def chunks(self, encoded: Iterable[Any]) -> Iterator[Any]:
        """Yield the bytes of a text format: any header, then the `encoded` batches."""
        if self.kind in (".csv", ".tsv"):
            yield "\ufeff".encode() * self.marked + bytes(self.encode([[name] for name in self.names]))
        yield from encoded

    def write(self, path: StrPath, encoded: Iterable[Any]) -> None:
        if self.kind == ".xlsx":
            from newscat.tables.workbook_writing import iter_batch_rows, write_workbook

            write_workbook(path, {"newscat": (self.names, iter_batch_rows(encoded))})
            return
        with atomic_path(path) as temporary_path:
            if self.kind == ".parquet":
                from newscat.tables.parquet import write_parquet

                write_parquet(temporary_path, self.names, encoded)
            else:
                with temporary_path.open("wb") as file:
                    file.writelines(self.chunks(encoded))


def write_table(path: StrPath, names: Sequence[str], batches: Iterable[Columnar]) -> None:
    """Write `batches` under the column `names`, in the format of `path`'s extension."""
    check_output(path, suffixes=OUTPUT_SUFFIXES)
    table_format = TableFormat(get_extension(path), names)
    table_format.write(path, map(table_format.encode, batches))
