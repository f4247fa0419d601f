"""Readers for formats with one record per line: JSON Lines, and plain or fastText-labelled text."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.json

from newscat.exceptions import NewscatError
from newscat.tables import delimited
from newscat.tables.columns import Columns
from newscat.tables.input_files import InputFile
from newscat.tables.lines import RecordSyntax, TextFile, count_lines
from newscat.tables.raw import ColumnBatch, RawTable

MAX_KEYS = 1000
_LABEL = re.compile(r"__label__(?<![^\s,;]__label__)((?:[^\s,;]|[,;]++(?!\s|__label__|\Z))++)[,;]*+")
_GLUED_LABEL = re.compile(r"__label__(?<![^\s,;]__label__)([^\s,;]+)[,;]*+")
_ARROW_TYPES = {int: pa.int64(), float: pa.float64(), bool: pa.bool_(), list: pa.list_(pa.string())}


@dataclass(frozen=True, eq=False)
class _JsonLinesSyntax(RecordSyntax):
    address: InputFile
    names: list[str] = field(default_factory=list)
    """Extended as new keys appear."""

    def iter_rows(self, lines: Iterable[str], first_line: int) -> Iterator[tuple[int, Sequence[object]]]:
        known_keys = set(self.names)
        for line_number, line in enumerate(lines, first_line):
            if not line.strip():
                continue
            try:
                record = json.loads(line)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                cause = "JSON Lines has no enclosing array" if line.strip() == "[" else cause
                raise NewscatError(
                    f"{self.address}, line {line_number}: not one whole JSON object ({cause})."
                ) from error
            if not isinstance(record, dict):
                raise NewscatError(
                    f'{self.address}, line {line_number}: expected an object such as {{"text": "..."}}.'
                )
            if not record.keys() <= known_keys:
                self.names.extend(name for name in record if name not in known_keys)
                known_keys.update(record)
                if len(known_keys) > MAX_KEYS:
                    raise NewscatError(
                        f"{self.address}, line {line_number}: more than {MAX_KEYS:,} different keys."
                    )
            yield line_number, list(map(record.get, self.names))

    def parse_with_arrow(self, block: bytes, first_line: int) -> ColumnBatch | None:
        """The schema comes from the first record, since Arrow's inference would parse strings as dates."""
        first_record = block[: block.find(b"\n") + 1].decode()
        if not first_record.startswith("{") or "\r" in first_record[:-2]:
            return None
        ((_, cells),) = self.iter_rows([first_record], first_line)
        types = [_ARROW_TYPES.get(type(cell), pa.string()) for cell in cells]
        try:
            table = pa.json.read_json(
                pa.py_buffer(block),
                pa.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
                pa.json.ParseOptions(
                    explicit_schema=pa.schema(zip(self.names, types, strict=True)),
                    unexpected_field_behavior="error",
                ),
            )
            table.validate(full=True)
        except pa.ArrowException, UnicodeError:
            return None
        if len(table) != count_lines(block) + (not block.endswith(b"\n")):
            return None
        return ColumnBatch(table.columns, np.arange(len(table)) + first_line)


def read_json_lines(address: InputFile, columns: Columns) -> RawTable:
    """Read one JSON object per line. The columns are the union of the objects' keys."""
    table = TextFile(address, columns.encoding).read_table(_JsonLinesSyntax(address))
    return replace(table, detected_encoding=None)  # Escapes can stand for any character.


@dataclass(frozen=True, eq=False)
class _FastTextSyntax(RecordSyntax):
    names: list[str]
    label_pattern: re.Pattern[str]

    def iter_rows(self, lines: Iterable[str], first_line: int) -> Iterator[tuple[int, Sequence[object]]]:
        for line_number, line in enumerate(lines, first_line):
            if line.strip():
                parts = self.label_pattern.split(line)
                yield line_number, ["".join(parts[::2]).strip(), "|".join(parts[1::2])]


def read_text(address: InputFile, columns: Columns) -> RawTable:
    """Read one text per line, with optional `__label__` prefixes, or Excel's tab-separated "Unicode Text"."""
    file = TextFile(address, columns.encoding)
    if any(columns.count_known_names(line.split("\t")) > 1 for line in file.sample.splitlines()[:30]):
        return delimited.read_delimited(address, columns)
    names = ["text", "category"] if _LABEL.search(file.sample) else ["text"]
    return file.read_table(_FastTextSyntax(names, _GLUED_LABEL if _has_glued_labels(file.sample) else _LABEL))


def _has_glued_labels(sample: str) -> bool:
    """Return whether a comma joins labels to their texts, and is not part of a name such as `Arts,Film`.

    A text's first word seldom repeats, while the second half of a name always does.
    """
    counts = Counter(_LABEL.findall(sample))
    suffix_counts: dict[str, list[int]] = defaultdict(list)
    for label, count in counts.items():
        if (prefix := re.split("[,;]", label, maxsplit=1)[0]) != label:
            suffix_counts[prefix].append(count)
    return any(
        (prefix in counts or len(suffixes) >= 3) and 3 * suffixes.count(1) >= len(suffixes)
        for prefix, suffixes in suffix_counts.items()
    )
