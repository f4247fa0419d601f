"""Parses label cells into category paths."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from newscat.exceptions import NewscatError, did_you_mean
from newscat.taxonomy.tree import Tree, label_key
from newscat.types import CategoryPath, path_text

Cell = tuple[str | None, str | None]
"""A row's category and subcategory cells."""
Labels = tuple[CategoryPath, ...]
"""A row's categories: one path, several tags, or none."""


def is_label(cell: str | None) -> bool:
    """Return whether `cell` contains at least one non-blank label."""
    return bool(_split_names(cell, "|"))


def format_labels(labels: Labels) -> str:
    """Format `labels` as `top/sub|other`."""
    return "|".join(map(path_text, labels))


def include_top_categories(labels: Labels) -> set[CategoryPath]:
    """Return the paths in `labels` together with their top categories."""
    return {part for path in labels for part in (path[:1], path)}


def parse_labels(
    cells: Mapping[Cell, int], tree: Tree | None = None, *, flat: bool = False, extend: bool = False
) -> tuple[Tree, dict[Cell, Labels]]:
    """Return the tree, and the paths of each distinct cell.

    Args:
        cells: The row count of each distinct cell.
        tree: The known categories. None builds a tree from the labels.
        flat: Whether `/` is part of a name rather than a level separator.
        extend: Whether a label that `tree` lacks is added to it.

    Raises:
        NewscatError: A label is ambiguous, has over two levels, or is unknown without `extend`.
    """
    has_subcategories = any((subcategory or "").strip() for _, subcategory in cells)
    parsed_paths = {cell: _parse_cell(cell, tree, flat or has_subcategories) for cell in cells}
    if not has_subcategories:
        parsed_paths |= _parse_comma_lists(cells, tree, flat)
    spellings: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for cell, paths in parsed_paths.items():
        for path in paths:
            for depth, name in enumerate(path, 1):
                spellings[_get_path_key(path[:depth])][name] += cells[cell]
    # The most frequent spelling names a category, whatever the order of the rows.
    names = {key: min(counts, key=lambda name: (-counts[name], name)) for key, counts in spellings.items()}
    label_tree = Tree.from_paths(
        tuple(names[key[:depth]] for depth in range(1, len(key) + 1)) for key in sorted(names)
    )
    if tree is not None and not extend:
        _check_known(label_tree, tree)
    tree = label_tree if tree is None else tree.merged(label_tree)
    known_paths = {_get_path_key(path): path for path in tree.paths}
    return tree, {
        cell: tuple(sorted({known_paths[_get_path_key(path)] for path in paths}))
        for cell, paths in parsed_paths.items()
    }


def _parse_comma_lists(
    cells: Mapping[Cell, int], tree: Tree | None, flat: bool
) -> dict[Cell, list[CategoryPath]]:
    """`billing, delivery` is two labels if each is also a label by itself, and otherwise one name."""
    keys = {label_key(name) for category, _ in cells for name in _split_names(category, "|")}
    paths = {}
    for cell in cells:
        names = _split_names(re.sub("[,;]", "|", category := cell[0] or ""), "|")
        if (
            re.search(r"\D[,;]|[,;]\D", category)  # `1,5` is a number.
            and names
            and not (tree and tree.find(category))
            and all(label_key(name) in keys or (tree and tree.find(name)) for name in names)
        ):
            paths[cell] = _parse_cell(("|".join(names), None), tree, flat)
    return paths


def _get_path_key(path: CategoryPath) -> tuple[str, ...]:
    return tuple(map(label_key, path))


def _split_names(text: str | None, separator: str) -> list[str]:
    return [" ".join(part.split()) for part in (text or "").split(separator) if part.strip()]


def _parse_cell(cell: Cell, tree: Tree | None, whole_labels: bool) -> list[CategoryPath]:
    labels, subcategories = _split_names(cell[0], "|"), _split_names(cell[1], "|")
    if subcategories and labels:
        if len(labels) not in (1, len(subcategories)):
            raise NewscatError(f"Cannot tell which of '{cell[0]}' the subcategory '{cell[1]}' belongs to.")
        return list(zip(labels * (len(subcategories) // len(labels)), subcategories, strict=True))
    paths = []
    for label in labels:
        path = (tree and tree.find(label)) or (
            (label,) if whole_labels else tuple(_split_names(label, "/")) or (label,)
        )
        if len(path) > 2:
            raise NewscatError(
                f"The label '{label}' has over two levels. If '/' is part of its name, give `flat`."
            )
        paths.append(path)
    return paths


def _check_known(label_tree: Tree, tree: Tree) -> None:
    known_paths = set(map(_get_path_key, tree.paths))
    if unknown := [path_text(path) for path in label_tree.paths if _get_path_key(path) not in known_paths]:
        hint = did_you_mean(unknown[0], map(path_text, tree.paths))
        remainder = (
            f" ({len(unknown) - 1} more are missing: {', '.join(unknown[1:6])})" if unknown[1:] else ""
        )
        raise NewscatError(f"The label '{unknown[0]}' is not in the tree{remainder}.{hint}")
