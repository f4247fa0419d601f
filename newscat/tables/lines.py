"""Decodes line-oriented text files, and splits large ones into pieces at record boundaries."""

import codecs
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from newscat.exceptions import NewscatError, UsageError
from newscat.tables.charsets import detect_encoding
from newscat.tables.input_files import InputFile
from newscat.tables.raw import Cells, ColumnBatch, InMemoryPiece, Piece, RawTable, as_list

MAX_RECORD_CHARACTERS = 16_000_000
PIECE_CHARACTERS = 8 * 2**20
_SAMPLE_BYTES = 2**18


class RecordSyntax:
    """Parser for one text format. It is sent to Dask workers, so it must be picklable."""

    names: list[str]

    def iter_rows(self, lines: Iterable[str], first_line: int) -> Iterator[tuple[int, Sequence[object]]]:
        """Yield (line number, cells) for each record. This is the reference parser, which reports errors."""
        raise NotImplementedError

    def parse_with_arrow(self, block: bytes, first_line: int) -> ColumnBatch | None:
        """Fast path with the same result as `iter_rows`. Returns None for a block that it cannot handle."""
        return None

    def find_records_end(self, block: bytes) -> int:
        """Return the byte offset in `block` at which its last complete record ends."""
        return len(block)

    def split_records(self, block: bytes) -> Iterable[bytes]:
        """Split whole records, keeping their line terminators."""
        return block.splitlines(keepends=True)

    def create_unterminated_error(self, line: int, limit: str = "") -> NewscatError:
        """The error for a record that starts on `line` and never ends, or not within `limit`."""
        raise NotImplementedError

    def parse_block(self, block: bytes, first_line: int) -> ColumnBatch:
        """Parse UTF-8 `block` into a column for each of `names`. `first_line` is its 1-based line number."""
        if codecs.BOM_UTF8 not in block and (batch := self.parse_with_arrow(block, first_line)):
            return batch
        lines = (line.removeprefix("\ufeff") for line in io.StringIO(block.decode(), newline=""))
        records = list(self.iter_rows(lines, first_line))
        columns: list[Cells] = [
            [cells[index] if index < len(cells) else None for _, cells in records]
            for index in range(len(self.names))
        ]
        return ColumnBatch(columns, np.array([number for number, _ in records], np.int64))


def count_lines(block: bytes) -> int:
    """Count the LF, CR and CRLF line terminators in `block`."""
    line_feed_count = int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
    return line_feed_count + block.count(b"\r") - block.count(b"\r\n") if b"\r" in block else line_feed_count


def _exceeds_limit(data: bytes) -> bool:
    """Return whether UTF-8 `data`, less one line terminator, has over `MAX_RECORD_CHARACTERS` characters."""
    if len(data) <= MAX_RECORD_CHARACTERS:
        return False
    return len(data.removesuffix(b"\n").removesuffix(b"\r").decode()) > MAX_RECORD_CHARACTERS


class TextFile:
    """A text file with its codec, detected unless `encoding` is given, and a decoded sample of its start."""

    def __init__(self, address: InputFile, encoding: str | None) -> None:
        self.address, is_detected = address, not encoding
        with address.open() as file:
            samples = iter(lambda: file.read(_SAMPLE_BYTES) + file.readline(_SAMPLE_BYTES), b"")
            start = next(samples, b"")
            encoding = encoding or detect_encoding(start, samples)
        try:
            self.codec = codecs.lookup(encoding or "utf-8").name.removesuffix("-sig")
            if self.codec in ("utf-16", "utf-32"):
                # A piece from the middle of the file has no byte-order mark.
                self.codec += "-be" if codecs.BOM_UTF16_BE in (start[:2], start[2:4]) else "-le"
            sample = start.decode(self.codec, "replace")
        except (LookupError, ValueError) as error:
            raise UsageError(f"There is no encoding '{encoding}'.") from error
        self.sample = sample.removeprefix("\ufeff")
        self.detected_encoding = self.codec if is_detected and not self.codec.startswith("utf") else None
        self.from_spreadsheet = self.codec != "utf-8" or sample != self.sample
        if not self.sample.strip():
            raise NewscatError(f"{address} is empty.")
        if self.sample.count("\0", 0, 2000) > 1 or (encoding is None and "\ufffd" in self.sample):
            raise NewscatError(f"{address} is not a text file. Does its extension say what it is?")

    def read_table(self, syntax: RecordSyntax, skip_lines: int = 0, separator: str | None = None) -> RawTable:
        """Validate the whole file. A single piece stays in memory; several are read again on demand."""
        pieces: list[Piece] = []
        row_count = 0
        for start, end, first_line, block in self._iter_blocks(syntax, skip_lines):
            batch = syntax.parse_block(block, first_line)
            row_count += len(batch.row_numbers)
            if len(batch.row_numbers):
                pieces.append(_TextPiece(self.address, self.codec, syntax, start, end, first_line))
        if len(pieces) == 1 and len(batch.row_numbers):
            pieces = [InMemoryPiece(batch)]
        return RawTable(
            str(self.address),
            syntax.names,
            pieces,
            row_count,
            None,
            separator,
            self.codec,
            self.from_spreadsheet,
            self.detected_encoding,
        )

    def _iter_blocks(self, syntax: RecordSyntax, skip_lines: int) -> Iterator[tuple[int, int, int, bytes]]:
        """Yield (start offset, end offset, first line number, UTF-8 data) for blocks of whole records."""
        with self.address.open() as file:
            # Undecodable bytes become surrogates, so that `_encode_utf8` can report their line.
            text = io.TextIOWrapper(file, self.codec, "surrogateescape", newline="")
            try:
                # The extra 2 characters are for a line terminator.
                read_line = partial(text.readline, MAX_RECORD_CHARACTERS + 2)
                header = self._encode_utf8("".join(read_line() for _ in range(skip_lines)), 1)
                self._check_record_lengths(header.splitlines(keepends=True), 1)
                start, line, block = self._get_encoded_size(header), skip_lines + 1, b""
                while chunk := text.read(PIECE_CHARACTERS) + read_line():
                    block += self._encode_utf8(chunk, line + count_lines(block))
                    records_end = syntax.find_records_end(block)
                    if _exceeds_limit(block):
                        self._check_record_lengths(syntax.split_records(block[:records_end]), line)
                    if records_end:
                        end = start + self._get_encoded_size(block[:records_end])
                        yield start, end, line, block[:records_end]
                        start, line, block = end, line + count_lines(block[:records_end]), block[records_end:]
                    if _exceeds_limit(block):
                        raise syntax.create_unterminated_error(line, f"{MAX_RECORD_CHARACTERS:,} characters")
                if block:
                    raise syntax.create_unterminated_error(line)
            except UnicodeError as error:
                raise NewscatError(f"{self.address} is not whole {self.codec} text: {error}") from error

    def _check_record_lengths(self, records: Iterable[bytes], line: int) -> None:
        for record in records:
            if _exceeds_limit(record):
                raise NewscatError(
                    f"{self.address}, line {line}: a record has over {MAX_RECORD_CHARACTERS:,} characters."
                )
            line += len(record.splitlines())

    def _get_encoded_size(self, block: bytes) -> int:
        """Return the size in bytes of UTF-8 `block` in the file's own encoding."""
        return len(block if self.codec == "utf-8" else block.decode().encode(self.codec))

    def _encode_utf8(self, text: str, first_line: int) -> bytes:
        try:
            return text.encode()
        except UnicodeEncodeError as error:
            line = first_line + count_lines(text[: error.start].encode())
            raise NewscatError(
                f"{self.address}, line {line}: not {self.codec} text, or cut short. "
                "If it has another encoding, name it with `encoding`."
            ) from error


@dataclass(frozen=True, eq=False)
class _TextPiece:
    address: InputFile
    codec: str
    syntax: RecordSyntax
    start: int
    end: int
    first_line: int

    def __call__(self, column_indices: Sequence[int]) -> ColumnBatch:
        with self.address.open() as file:
            file.seek(self.start)
            block = file.read(self.end - self.start)
        try:
            if len(block) < self.end - self.start:
                raise EOFError
            block = block if self.codec == "utf-8" else block.decode(self.codec).encode()
            return InMemoryPiece(self.syntax.parse_block(block, self.first_line))(column_indices)
        except (EOFError, UnicodeError) as error:
            raise NewscatError(f"{self.address} changed while it was being read.") from error


class _NonEmptyLinesSyntax(RecordSyntax):
    def __init__(self) -> None:
        self.names = ["line"]

    def iter_rows(self, lines: Iterable[str], first_line: int) -> Iterator[tuple[int, Sequence[object]]]:
        return ((number, [line.strip()]) for number, line in enumerate(lines, first_line) if line.strip())


def read_lines(address: str) -> list[str]:
    """Return the stripped, non-empty lines of the text file at `address`."""
    batches = TextFile(InputFile(address), None).read_table(_NonEmptyLinesSyntax()).batches()
    return [line for batch in batches for line in as_list(batch.columns[0])]
