"""Parquet reader and writer, which hold a few row groups in memory at a time."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from newscat.exceptions import NewscatError
from newscat.tables.columns import Columns
from newscat.tables.input_files import InputFile
from newscat.tables.raw import PIECE_BYTES, PIECE_ROWS, ColumnBatch, Piece, RawTable
from newscat.tables.serialization import cast_table, unify_types

_MAX_UNSPLIT_GROUP_ROWS = 3 * PIECE_ROWS


@dataclass(frozen=True)
class _ParquetPiece:
    address: InputFile
    groups: tuple[int, ...]
    first_row: int
    row_offset: int
    row_count: int

    def __call__(self, column_indices: Sequence[int]) -> ColumnBatch:
        with self.address.open() as file:
            parquet = pq.ParquetFile(file)
            schema = parquet.schema_arrow
            names = list(dict.fromkeys(schema.field(index).name for index in column_indices))
            batches, rows_read = [], 0
            for batch in parquet.iter_batches(PIECE_ROWS, self.groups, names, use_threads=False):
                if rows_read + len(batch) > self.row_offset:
                    batches.append(batch.slice(max(0, self.row_offset - rows_read)))
                rows_read += len(batch)
                if rows_read >= self.row_offset + self.row_count:
                    break
            if rows_read < self.row_offset + self.row_count:
                raise NewscatError(
                    f"{self.address} is damaged, or has changed: some of its rows are missing."
                )
            table = pa.Table.from_batches(batches).slice(0, self.row_count)
            table.validate(full=True)
        # Arrow selects by name, and gives all the columns that share one.
        columns_by_index = {
            index: table.column(read_index)
            for name in names
            for index, read_index in zip(
                *(sorted(each_schema.get_all_field_indices(name)) for each_schema in (schema, table.schema)),
                strict=True,
            )
        }
        columns = [columns_by_index[index] for index in column_indices]
        return ColumnBatch(columns, np.arange(len(table)) + self.first_row)


def read_parquet(address: InputFile, columns: Columns) -> RawTable:
    """Read a Parquet file's metadata, and split its row groups into pieces."""
    with address.open() as file:
        try:
            parquet = pq.ParquetFile(file)
            names, metadata = parquet.schema_arrow.names, parquet.metadata
        except UnicodeError as error:
            raise NewscatError(f"{address} is damaged: a column's name is not text.") from error
    pieces: list[Piece] = []
    groups: list[int] = []
    first_row, group_rows, group_bytes = 1, 0, 0
    for index in range(metadata.num_row_groups):
        groups.append(index)
        group_rows += metadata.row_group(index).num_rows
        group_bytes += metadata.row_group(index).total_byte_size
        if (
            group_rows >= PIECE_ROWS / 2
            or group_bytes >= PIECE_BYTES / 2
            or index == metadata.num_row_groups - 1
        ):
            # Reading a slice of a row group decodes all earlier rows, so only very large groups are split.
            step = min(_MAX_UNSPLIT_GROUP_ROWS, max(1, 4 * PIECE_BYTES * group_rows // (group_bytes + 1)))
            for row_offset in range(0, group_rows, step):
                pieces.append(
                    _ParquetPiece(
                        address,
                        tuple(groups),
                        first_row + row_offset,
                        row_offset,
                        min(step, group_rows - row_offset),
                    )
                )
            groups, first_row, group_rows, group_bytes = [], first_row + group_rows, 0, 0
    if first_row - 1 != metadata.num_rows:
        raise NewscatError(f"{address} is damaged: its row groups do not add up to its rows.")
    return RawTable(str(address), names, pieces, metadata.num_rows)


def write_parquet(path: Path, names: Sequence[str], tables: Iterable[pa.Table]) -> None:
    """Write `tables` to `path`, rewriting the file whenever a later table needs a wider column type.

    `path` must come from `atomic_path`, which removes the temporary copy that a rewrite leaves beside it.
    """
    remaining = iter(tables)
    pending_table = next(remaining, pa.table([pa.array([], pa.string())] * len(names), list(names)))
    schema, previous_path = (
        pa.schema(zip(names, pending_table.schema.types, strict=True)),
        path.with_suffix(".earlier"),
    )
    try:
        while True:
            with pq.ParquetWriter(path, schema, compression="zstd") as writer:
                for previous_table in _iter_row_groups(previous_path):
                    writer.write_table(cast_table(previous_table, schema))
                for table in chain([pending_table], remaining):
                    types = list(map(unify_types, schema.types, table.schema.types))
                    if types != schema.types:
                        break
                    writer.write_table(cast_table(table, schema))
                else:
                    return
            schema, pending_table = pa.schema(zip(names, types, strict=True)), table
            shutil.copy(path, previous_path)
    except pa.ArrowException as error:
        raise NewscatError(f"Parquet cannot hold these columns: {error}. Write CSV or JSON Lines.") from error


def _iter_row_groups(path: Path) -> Iterator[pa.Table]:
    if path.exists():
        with pq.ParquetFile(path) as file:
            yield from map(file.read_row_group, range(file.num_row_groups))
