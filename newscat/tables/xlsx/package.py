"""An xlsx file as a zip of XML parts, which are read and rewritten as streams."""

import io
import posixpath
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import IO, cast
from urllib.parse import unquote

from lxml import etree

from newscat.tables.xlsx import CellRange, parse_column

WORKBOOK_PART = "xl/workbook.xml"
type Element = etree._Element
type PartContent = list[IO[bytes]] | None
"""Streams to concatenate, or None to leave a part out."""
DAMAGE_ERRORS = (
    ValueError,
    KeyError,
    EOFError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
    etree.XMLSyntaxError,
)
_ROWS_PER_WRITE = 500
_PLACEHOLDER = uuid.uuid4().hex
"""Marks where XML is inserted into serialized XML."""


class Package:
    """A workbook's parts by lower-case name. A damaged file raises one of DAMAGE_ERRORS."""

    def __init__(self, content: bytes) -> None:
        self._archive = zipfile.ZipFile(io.BytesIO(content))
        self.entries = {
            entry.filename.replace("\\", "/").lower(): entry for entry in self._archive.infolist()
        }

    def open_part(self, name: str) -> IO[bytes]:
        return self._archive.open(self.entries[name])

    def parse_part(self, name: str) -> Element:
        with self.open_part(name) as stream:
            return etree.parse(stream, etree.XMLParser(resolve_entities=False)).getroot()

    def find_related(self, name: str, relation: str) -> dict[str, str]:
        """Return, by relationship id, the parts that the part `name` refers to as `relation`."""
        directory = posixpath.dirname(name)
        if (relationships := get_relationships_part(name)) not in self.entries:
            return {}
        targets = {
            element.get("Id", ""): unquote(element.get("Target", "")).replace("\\", "/").lower()
            for element in self.parse_part(relationships).iterfind("{*}Relationship")
            if element.get("Type", "").endswith(f"/{relation}")
        }
        return {
            # Some writers omit the slash of an absolute target.
            key: target
            if target in self.entries
            else posixpath.normpath(posixpath.join("/", directory, target))[1:]
            for key, target in targets.items()
        }

    @cached_property
    def sheet_parts(self) -> dict[str, str]:
        """The part of each worksheet, by sheet name."""
        parts = self.find_related(WORKBOOK_PART, "worksheet")
        return {
            sheet.get("name", ""): parts[value]
            for sheet in self.parse_part(WORKBOOK_PART).iterfind(".//{*}sheet")
            for key, value in sheet.items()
            if key.endswith("}id") and value in parts
        }

    def write_copy(self, file: IO[bytes], replacements: Mapping[str, PartContent], level: int = 3) -> None:
        """Write every part to `file` unchanged, except for `replacements`. `level` is zlib's."""
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=level) as archive:
            for name, entry in self.entries.items():
                streams = replacements[name] if name in replacements else [self.open_part(name)]
                if streams is None or entry.is_dir():
                    continue
                size = (
                    sum(stream.seek(0, io.SEEK_END) for stream in streams)
                    if name in replacements
                    else entry.file_size
                )
                with archive.open(entry.filename, "w", force_zip64=size >= 2**31 - 1) as target:
                    for stream in streams:
                        stream.seek(0)
                        shutil.copyfileobj(stream, target)

    def rewrite_rows(
        self, name: str, rewrite: Callable[[int, Element], str | None], rows_file: IO[bytes]
    ) -> Element:
        """Stream the rows of the sheet part `name` to `rows_file`, and return its XML without them.

        `rewrite(row number, row)` may change a row. It returns XML to insert after the row's last child,
        which is far faster than creating elements, or None to leave the row out.
        """
        with self.open_part(name) as stream:
            events = etree.iterparse(stream, tag="{*}row", resolve_entities=False, huge_tree=True)
            rows: list[tuple[Element, str | None]] = []
            row_number = 0
            for _, row in events:
                # The anchor of a form control has a `row` too.
                if next(row.iterancestors()).tag != str(row.tag).removesuffix("row") + "sheetData":
                    continue
                # The parser may still refer to the current row, so only earlier ones are moved.
                if len(rows) >= _ROWS_PER_WRITE:
                    _flush_rows(rows, rows_file)
                row_number = int(row.get("r") or row_number + 1)
                rows.append((row, rewrite(row_number, row)))
        _flush_rows(rows, rows_file)
        return cast(Element, events.root)


def _flush_rows(rows: list[tuple[Element, str | None]], file: IO[bytes]) -> None:
    """Move `rows` out of their sheet and write each with its further XML, unless that is None."""
    if not rows:
        return
    # Outside a parent, each row would repeat the namespace declarations.
    sheet_data = next(rows[0][0].iterancestors())
    batch = etree.Element(sheet_data.tag, nsmap=sheet_data.nsmap)
    for row, markup in rows:
        if markup:
            row[-1].tail = _PLACEHOLDER
        (sheet_data.remove if markup is None else batch.append)(row)
    if len(batch):
        xml = etree.tostring(batch, encoding="unicode")
        parts = xml[xml.index(">") + 1 : xml.rindex("<")].split(_PLACEHOLDER)
        insertions = [markup for _, markup in rows if markup]
        file.write("".join(map(str.__add__, parts, [*insertions, ""], strict=True)).encode())
    rows.clear()


def get_relationships_part(name: str) -> str:
    directory, base_name = posixpath.split(name)
    return f"{directory}/_rels/{base_name}.rels"


def serialize_part(root: Element) -> bytes:
    return etree.tostring(root, encoding="UTF-8", xml_declaration=True, standalone=True)


def assemble_sheet(root: Element, rows_file: IO[bytes]) -> PartContent:
    """Return the sheet part from the two results of `Package.rewrite_rows`."""
    for sheet_data in root.iterfind("{*}sheetData"):
        sheet_data.append(etree.Comment(_PLACEHOLDER))
    head, _, tail = serialize_part(root).partition(f"<!--{_PLACEHOLDER}-->".encode())
    return [io.BytesIO(head), rows_file, io.BytesIO(tail)]


def iterate_cells(row: Element) -> Iterator[tuple[int, Element]]:
    """Yield (column index, cell). A cell without a reference follows the previous one."""
    column = -1
    for cell in row.findall("{*}c"):
        reference = cell.get("r")
        column = parse_column(reference.rstrip("0123456789")[:4]) if reference else column + 1
        yield column, cell


def get_range(element: Element) -> CellRange:
    return CellRange.parse(element.get("ref", ""))
