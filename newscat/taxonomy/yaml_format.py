"""A tree as a YAML file. Read as YAML's nodes, so that errors have a line and `no` or `007` stay text."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NoReturn, cast

import yaml

from newscat.exceptions import NewscatError, did_you_mean
from newscat.taxonomy import MAX_CATEGORIES, CategoryFields, NodeFields, label_key
from newscat.utils.files import atomic_path

MAX_BYTES = 2 * 2**20
MAX_KEYWORDS = 500_000
_MAX_DEPTH = 10
_KEYS = ("description", "iptc", "keywords", "must", "not", "wikipedia", "depth", "children")


def read_categories(path: str | os.PathLike[str]) -> CategoryFields:
    """Return the argument of `Tree.from_dict`. Raises NewscatError, naming the line, for a bad file."""
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise NewscatError(f"{path} is larger than a tree may be ({MAX_BYTES // 2**20} MiB).")
        root = yaml.compose(content, yaml.BaseLoader)
    except OSError as error:
        raise NewscatError(f"Cannot read the tree {path}: {error.strerror}.") from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise NewscatError(f"{path}, line {line}: not valid YAML: {error.problem}.") from error
    except yaml.reader.ReaderError as error:
        raise NewscatError(f"{path}, byte {error.position}: not UTF-8 text. Save it as UTF-8.") from error
    except RecursionError as error:
        raise NewscatError(f"{path} is nested far deeper than a tree's two levels.") from error
    if root is None or not root.value:
        raise NewscatError(f"{path} names no categories.")
    return _Reader(str(path)).read_siblings(root, ())


def validate_categories(categories: object) -> CategoryFields:
    """Check a Python dict by the rules for a file. A list in place of a category's keys is its keywords."""
    root = _build_node(categories, 0)
    if isinstance(root, yaml.ScalarNode) or not root.value:
        raise NewscatError('`tree` must be a file, or a dict such as {"billing": ["invoice", "refund"]}.')
    return _Reader(None).read_siblings(root, ())


def _build_node(value: object, depth: int) -> yaml.Node:
    if depth > _MAX_DEPTH:
        raise NewscatError("`tree` is nested far deeper than a tree's two levels.")
    if isinstance(value, Mapping):
        return yaml.MappingNode(
            "", [tuple(_build_node(part, depth + 1) for part in item) for item in value.items()]
        )
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return yaml.SequenceNode("", [_build_node(item, depth + 1) for item in value])
    return yaml.ScalarNode("", "" if value is None else str(value))


def write_categories(categories: CategoryFields, path: str | os.PathLike[str]) -> None:
    text = yaml.safe_dump(categories, sort_keys=False, allow_unicode=True, default_flow_style=None)
    with atomic_path(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


class _Reader:
    """`file_name` is None for nodes from a Python dict."""

    def __init__(self, file_name: str | None) -> None:
        self.file_name = file_name
        # Counted while reading, because YAML aliases let a small file name a huge tree.
        self.category_count = 0
        self.keyword_count = 0

    def raise_error(self, node: yaml.Node, path: tuple[str, ...], problem: str) -> NoReturn:
        location = f", under {'/'.join(path)}" if path else ""
        source = f"{self.file_name}, line {node.start_mark.line + 1}" if self.file_name else "`tree`"
        raise NewscatError(f"{source}{location}: {problem}")

    def read_text(self, node: yaml.Node, path: tuple[str, ...], subject: str) -> str:
        if not isinstance(node, yaml.ScalarNode):
            self.raise_error(node, path, f"{subject} must be plain text.")
        return str(node.value).strip()

    def iterate_entries(
        self, node: yaml.Node, path: tuple[str, ...]
    ) -> Iterator[tuple[str, yaml.Node, yaml.Node | None]]:
        """The (name, its node, its value) of a mapping, or of a list of bare names."""
        pairs = node.value if isinstance(node, yaml.MappingNode) else [(item, None) for item in node.value]
        seen_keys = set()
        for key, value in pairs:
            name = self.read_text(key, path, "a name")
            if not name:
                self.raise_error(key, path, "a name is empty.")
            if label_key(name) in seen_keys:
                self.raise_error(key, path, f"'{name}' is repeated.")
            seen_keys.add(label_key(name))
            yield name, key, None if value is None or value.value in ("", "~", "null") else value

    def read_siblings(self, node: yaml.Node, parent: tuple[str, ...]) -> CategoryFields:
        if isinstance(node, yaml.ScalarNode):
            self.raise_error(node, parent, "expected categories, each on a line such as 'sports:'.")
        categories: CategoryFields = {}
        for name, key, value in self.iterate_entries(node, parent):
            self.category_count += 1
            if len(parent) == 2:
                self.raise_error(key, parent, f"'{name}' would be a third level; a tree has two.")
            if "|" in name:
                self.raise_error(key, parent, f"'{name}' has a '|', which separates labels.")
            if self.category_count > MAX_CATEGORIES:
                self.raise_error(key, parent, f"a tree may have {MAX_CATEGORIES:,} categories at most.")
            categories[name] = self.read_fields(value, (*parent, name)) if value else {}
        return categories

    def read_fields(self, node: yaml.Node, path: tuple[str, ...]) -> NodeFields:
        if isinstance(node, yaml.SequenceNode) and not self.file_name:
            return {"keywords": self.read_keywords(node, path)}
        if not isinstance(node, yaml.MappingNode):
            self.raise_error(node, path, f"expected keys such as {', '.join(_KEYS)}.")
        fields: dict[str, object] = {}
        for raw_name, key, value in self.iterate_entries(node, path):
            name = raw_name.lower()
            if name not in _KEYS:
                hint = did_you_mean(name, _KEYS) or " Subcategories go under 'children'."
                self.raise_error(key, path, f"unknown key '{raw_name}'.{hint}")
            if value is None:
                continue
            if name == "children":
                fields[name] = self.read_siblings(value, path)
            elif name in ("keywords", "must", "not"):
                fields[name] = self.read_keywords(value, path)
            else:
                text = self.read_text(value, path, name)
                if name == "depth" and text not in ("1", "2", "3", "4"):
                    self.raise_error(value, path, "depth must be 1, 2, 3 or 4.")
                if name == "iptc" and not re.fullmatch("[0-9]{8}", text):
                    self.raise_error(value, path, "iptc must be a code of eight digits, such as 15000000.")
                fields[name] = int(text) if name == "depth" else text
        return cast(NodeFields, fields)

    def read_keywords(self, node: yaml.Node, path: tuple[str, ...]) -> list[str]:
        if isinstance(node, yaml.SequenceNode):
            keywords = [self.read_text(item, path, "a keyword") for item in node.value]
        else:
            keywords = [part.strip(' "') for part in self.read_text(node, path, "a keyword").split(",")]
        self.keyword_count += len(keywords)
        if self.keyword_count > MAX_KEYWORDS:
            self.raise_error(node, path, f"a tree may have {MAX_KEYWORDS:,} keywords at most.")
        return [keyword for keyword in keywords if keyword]
