"""Opens files, directories, URLs and in-memory data as tables, choosing the reader by file extension."""

import os
from importlib import import_module
from pathlib import PurePath
from typing import TYPE_CHECKING

from newscat.exceptions import NewscatError
from newscat.frames import is_record
from newscat.tables.columns import Columns
from newscat.tables.input_files import InputFile, list_files
from newscat.utils.files import normalize_address, redact_address

if TYPE_CHECKING:
    from newscat.tables.raw import RawTable

TABLE_READERS = {
    **dict.fromkeys((".parquet", ".pq"), ("parquet", "read_parquet")),
    **dict.fromkeys((".csv", ".tsv", ".tab"), ("delimited", "read_delimited")),
    **dict.fromkeys((".jsonl", ".ndjson"), ("records", "read_json_lines")),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), ("workbook", "read_workbook")),
}
_TEXT_READERS = dict.fromkeys((".txt", ".ft", ".train", ".valid", ".test"), ("records", "read_text"))


def get_extension(address: object) -> str:
    """Return the lower-case file extension of a path or URL, ignoring a URL's query."""
    return PurePath(redact_address(address)).suffix.lower()


def open_tables(sources: object, columns: Columns) -> list[RawTable]:
    """Return one table for each file in `sources`, or for each of its sheets in `columns.sheet`.

    Args:
        sources: A path, directory or fsspec URL, a data frame, a dict of columns, a list of row dicts, or a
            list of any of these.
        columns: The options for reading.

    Raises:
        NewscatError: A source is missing, malformed, over a limit or of an unknown format.
    """
    if isinstance(sources, list | tuple):
        if sources and all(map(is_record, sources)):
            return [_open_in_memory(sources)]
        return [table for source in sources for table in open_tables(source, columns)]
    if not isinstance(sources, str | os.PathLike):
        return [_open_in_memory(sources)]
    addresses = _list_table_files(normalize_address(os.fspath(sources)))
    return [table for address in addresses for table in _open_file(address, columns)]


def _open_in_memory(source: object) -> RawTable:
    from newscat.frames.adapter import open_frame
    from newscat.tables.raw import from_frame

    return from_frame(open_frame([source] if is_record(source) else source))


def _open_file(address: str, columns: Columns) -> list[RawTable]:
    file = InputFile(address)
    reader = (TABLE_READERS | _TEXT_READERS).get(get_extension(address))
    if reader is None:
        raise NewscatError(
            f"Cannot tell what kind of table {file} is. Its name should end in .csv, .tsv, .xlsx, .jsonl, "
            ".parquet or .txt."
        )
    tables = getattr(import_module(f"newscat.tables.{reader[0]}"), reader[1])(file, columns)
    return tables if isinstance(tables, list) else [tables]


def _list_table_files(source: str) -> list[str]:
    addresses, is_directory = list_files(source)
    if not is_directory:
        return addresses
    for readers in (TABLE_READERS, _TEXT_READERS):
        if files := [address for address in addresses if get_extension(address) in readers]:
            return files
    raise NewscatError(
        f"The directory {redact_address(source)} has no CSV, TSV, xlsx, JSON Lines or Parquet files."
    )
