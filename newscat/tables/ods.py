"""Measures the sheets of an ods file, for which calamine allocates every cell between the corners."""

from collections.abc import Iterator
from typing import IO, NamedTuple

from lxml import etree

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


class OdsExtent(NamedTuple):
    name: str
    cell_count: int
    """The filled cells, with a run of equal ones counted once."""
    row_count: int
    column_count: int


def measure_sheets(content: IO[bytes]) -> Iterator[OdsExtent]:
    """Yield the extent of each sheet's filled cells, from the part `content.xml`."""
    cell_count = row_number = last_row = last_column = 0
    tags = f"{_TABLE}table", f"{_TABLE}table-row"
    for _, element in etree.iterparse(content, tag=tags, resolve_entities=False, huge_tree=True):
        if element.tag == tags[0]:
            yield OdsExtent(element.get(f"{_TABLE}name", ""), cell_count, last_row, last_column)
            cell_count = row_number = last_row = last_column = 0
        else:
            row_number += int(element.get(f"{_TABLE}number-rows-repeated", 1))
            column_number = 0
            for cell in element:
                column_number += int(cell.get(f"{_TABLE}number-columns-repeated", 1))
                if cell.get(_VALUE_TYPE):
                    cell_count, last_row, last_column = (
                        cell_count + 1,
                        row_number,
                        max(last_column, column_number),
                    )
        element.clear(keep_tail=True)
