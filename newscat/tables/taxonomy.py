"""Loads a category tree from YAML, or from a table of topics and keywords."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from newscat.exceptions import NewscatError
from newscat.tables.columns import Columns, normalize_column_name
from newscat.tables.formats import TABLE_READERS, get_extension, open_tables
from newscat.tables.labels import is_label, parse_labels
from newscat.taxonomy.tree import Tree
from newscat.taxonomy.yaml_format import MAX_BYTES
from newscat.utils.files import redact_address

MAX_ROWS = 200_000
_KEYWORD_COLUMNS = {"keywords": "keywords", "keyword": "keywords", "must": "must", "not": "not"}
_KEYWORD = re.compile(r'["“„]([^"“”]*)["”“]|([^,;，、；\r\n"“”„]+)')


type TreeInput = Tree | str | os.PathLike[str] | Mapping[str, object] | Sequence[str]


def load_tree(path: TreeInput) -> Tree:
    """Load a tree from a file, from a dict that is shaped as the YAML form, or from a list of names.

    A `Tree` is returned unchanged. Raises `NewscatError` for an invalid tree.
    """
    if not isinstance(path, str | os.PathLike):
        return Tree.convert(path)
    if get_extension(path) not in TABLE_READERS:
        return Tree.load(path)
    from newscat.tables.raw import as_strings

    location = redact_address(path)
    columns = Columns(lists=tuple(_KEYWORD_COLUMNS))
    # `Path`'s predicates may raise for a name that is too long or an unreadable directory.
    if os.path.isdir(path) or (os.path.isfile(path) and Path(path).stat().st_size > MAX_BYTES):  # noqa: PTH112, PTH113
        raise NewscatError(f"{location} is not a tree: that is one file of at most {MAX_BYTES // 2**20} MiB.")
    table = open_tables(path, columns)[0]
    roles = columns.roles(table.names, table.location)
    keyword_columns = {
        index: _KEYWORD_COLUMNS[normalize_column_name(name)]
        for index, name in enumerate(table.names)
        if normalize_column_name(name) in _KEYWORD_COLUMNS
    }
    if "category" not in roles or not keyword_columns:
        raise NewscatError(f"{location} needs a header with the columns 'topic' and 'keywords'.")
    if table.row_count > MAX_ROWS:
        raise NewscatError(f"{location} has {table.row_count:,} rows, and a tree may have {MAX_ROWS:,}.")
    rows = []
    for batch in table.batches():
        cells = zip(*(as_strings(column).to_pylist() for column in batch.columns), strict=True)
        for row_number, row in zip(batch.row_numbers, cells, strict=True):
            if not is_label(row[roles["category"]]):
                raise NewscatError(f"{location}, row {row_number}: the topic is empty.")
            rows.append(
                ((row[roles["category"]], row[roles["subcategory"]] if "subcategory" in roles else None), row)
            )
    if not rows:
        raise NewscatError(f"{location} names no topics.")
    tree, paths = parse_labels(dict.fromkeys((cell for cell, _ in rows), 1))
    tops: dict[str, Any] = tree.as_dict()
    for cell, row in rows:
        for top, *sub in paths[cell]:
            node = tops[top]["children"][sub[0]] if sub else tops[top]
            for index, key in keyword_columns.items():
                keywords = (
                    " ".join((quoted or bare).split()) for quoted, bare in _KEYWORD.findall(row[index] or "")
                )
                node.setdefault(key, []).extend(filter(None, keywords))
    return Tree.from_dict(tops)
