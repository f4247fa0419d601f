"""CSV and TSV reader, with separator and header detection."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from newscat.exceptions import NewscatError
from newscat.tables.columns import Columns, normalize_column_name
from newscat.tables.input_files import InputFile
from newscat.tables.lines import MAX_RECORD_CHARACTERS, RecordSyntax, TextFile, count_lines
from newscat.tables.raw import ColumnBatch, RawTable

MAX_COLUMNS = 16_384
_SEPARATORS = ",\t;|"
_EXCEL_HINT = re.compile(r'"?sep=([ -~\t])"?[\r\n]')
_QUOTED_CELL = rb'"[^"]*+(?:""[^"]*+)*+"'


class _QuoteError(NewscatError):
    pass


def _get_reader_options(separator: str, quoted: bool) -> dict[str, Any]:
    """Return the arguments of `csv.reader`, after raising its process-wide field size limit."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_RECORD_CHARACTERS))
    return {"delimiter": separator, "quotechar": '"' if quoted else None, "strict": True}


@dataclass(frozen=True, eq=False)
class _DelimitedSyntax(RecordSyntax):
    address: InputFile
    separator: str
    names: list[str]
    has_trailing_list: bool
    """The last column is the only list, so cells beyond it belong to it."""
    quoted: bool = True

    def iter_rows(self, lines: Iterable[str], first_line: int) -> Iterator[tuple[int, Sequence[object]]]:
        reader, line, width = (
            csv.reader(lines, **_get_reader_options(self.separator, self.quoted)),
            first_line,
            len(self.names),
        )
        try:
            for cells in reader:
                if self.has_trailing_list and len(cells) > width:
                    cells[width - 1 :] = [",".join(cells[width - 1 :])]
                if len(cells) > width and any(map(str.strip, cells[width:])):
                    raise NewscatError(
                        f"{self.address}, line {line}: {len(cells)} cells under {width} column names. "
                        f"A cell that contains {self.separator!r} needs double quotes around it."
                    )
                if self._has_stray_quote(cells):
                    raise self.create_unterminated_error(line)
                if self._is_data(cells):
                    yield line, cells
                line = first_line + reader.line_num
        except csv.Error as error:
            raise self.create_unterminated_error(line) from error

    def _has_stray_quote(self, cells: list[str]) -> bool:
        """In TSV, a "quoted cell" whose lines are each a whole row is two unrelated quotes."""
        if self.separator != "\t" or not any("\t" in cell for cell in cells):
            return False
        lines = list(filter(None, re.split("[\r\n]", "\t".join(cells))))
        return len(lines) > 1 and all(line.count("\t") == len(self.names) - 1 for line in lines)

    def _is_data(self, cells: list[str]) -> bool:
        if len(self.names) == 1:
            return cells == [""] or any(map(str.strip, cells))  # A lone "" is an empty text.
        # Concatenated files repeat their header, and text copied from Markdown ends in a code fence.
        return any(map(str.strip, cells)) and cells not in (self.names, ["```"])

    def create_unterminated_error(self, line: int, limit: str = "") -> NewscatError:
        extent = f"within a record's limit of {limit}" if limit else "where its cell ends"
        return _QuoteError(
            f"{self.address}, line {line}: a quote is not closed {extent}. "
            "Is the file truncated? A quote inside a quoted cell must be doubled."
        )

    @property
    def _quote_pattern(self) -> bytes:
        """Matches a whole quoted cell, or a literal quote inside an unquoted cell."""
        delimiters = re.escape(self.separator.encode()) + rb"\r\n"
        cell_start = rb"(?:(?<![^%b])|(?<=\xef\xbb\xbf))" % delimiters
        return rb'(?:%b%b(?![^%b])|(?!%b)")' % (cell_start, _QUOTED_CELL, delimiters, cell_start)

    def find_records_end(self, block: bytes) -> int:
        if not self.quoted or b'"' not in block:
            return len(block)
        # Arrow does not report record boundaries, and silently accepts an unclosed quote.
        if re.fullmatch(rb'(?:[^"]*+%b)*+[^"]*+' % self._quote_pattern, block):
            return len(block)
        records = re.match(rb'(?:(?:[^"\r\n]*+%b)*+[^"\r\n]*+[\r\n])*+' % self._quote_pattern, block)
        return records.end() if records else 0

    def split_records(self, block: bytes) -> Iterable[bytes]:
        if not self.quoted:
            return super().split_records(block)
        pattern = rb'(?:[^"\r\n]*+%b)*+[^"\r\n]*+(?:\r\n?|\n|\Z)' % self._quote_pattern
        return (match[0] for match in re.finditer(pattern, block))

    def parse_with_arrow(self, block: bytes, first_line: int) -> ColumnBatch | None:
        column_keys = list(map(str, range(len(self.names))))
        try:
            columns = pa.csv.read_csv(
                pa.py_buffer(block),
                pa.csv.ReadOptions(column_names=column_keys, use_threads=False, block_size=len(block) + 1),
                pa.csv.ParseOptions(
                    delimiter=self.separator,
                    quote_char=self.quoted and '"',
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                ),
                pa.csv.ConvertOptions(column_types=dict.fromkeys(column_keys, pa.string())),
            ).columns
        except pa.ArrowException:
            return None
        is_blank = reduce(
            pc.and_, (pc.or_(pc.equal(cells, ""), pc.utf8_is_space(cells)) for cells in columns)
        )
        header = reduce(pc.and_, map(pc.equal, columns, self.names))
        if pc.any(pc.or_(is_blank, header)).as_py():
            return None
        line_numbers = np.arange(len(is_blank)) + first_line
        if count_lines(block) - block.endswith((b"\n", b"\r")) >= len(line_numbers):
            if self.separator == "\t" and any(
                pc.any(pc.match_substring(cells, "\t")).as_py() for cells in columns
            ):
                return None
            line_break_counts = sum(
                pc.count_substring_regex(cells, "\r\n?|\n").to_numpy() for cells in columns
            )
            line_numbers += np.cumsum(line_break_counts) - line_break_counts
        return ColumnBatch(columns, line_numbers)


class _DialectCandidate(NamedTuple):
    score: tuple[int, bool, int]
    separator: str
    header: list[str]
    header_end: int


def _evaluate_separator(sample: str, separator: str, columns: Columns) -> _DialectCandidate:
    reader, rows, end_lines = (
        csv.reader(io.StringIO(sample, newline=""), **_get_reader_options(separator, True)),
        [],
        [],
    )
    with suppress(csv.Error):  # The sample may end inside a cell.
        for cells in islice(reader, 100):
            rows.append(cells)
            end_lines.append(reader.line_num)
    if not any(rows):
        return _DialectCandidate((-1, False, 0), separator, [], 0)
    # A data row with extra cells must not be taken for the header.
    known_counts = [columns.count_known_names(row) for row in rows]
    index = known_counts.index(max(known_counts)) if max(known_counts) > 1 else columns.find_header_row(rows)
    all_rows_fit = all(len(row) <= len(rows[index]) for row in rows[index:])
    return _DialectCandidate(
        (known_counts[index], all_rows_fit, len(rows[index])), separator, rows[index], end_lines[index]
    )


def read_delimited(address: InputFile, columns: Columns) -> RawTable:
    """Read a CSV or TSV file. Raises `NewscatError`, with the line number, for a malformed record."""
    file = TextFile(address, columns.encoding)
    hint = _EXCEL_HINT.match(file.sample)
    candidates = [
        _evaluate_separator(file.sample, separator, columns)
        for separator in (hint[1] if hint else _SEPARATORS)
    ]
    _, separator, header, header_end = max(candidates, key=lambda candidate: candidate.score)
    if not header:
        raise NewscatError(f"{address}, line 1: a quote is not closed where its cell ends.")
    if len(header) > MAX_COLUMNS:
        raise NewscatError(f"{address} has {len(header):,} columns, and a table may have {MAX_COLUMNS:,}.")
    list_indices = [
        index for index, name in enumerate(header) if normalize_column_name(name) in columns.lists
    ]
    syntax = _DelimitedSyntax(address, separator, header, has_trailing_list=list_indices == [len(header) - 1])
    try:
        return file.read_table(syntax, header_end, separator)
    except _QuoteError:
        if separator != "\t":
            raise
        # Most TSV writers do not escape quotes.
        return file.read_table(replace(syntax, quoted=False), header_end, separator)
