"""The categories, in at most two levels, with their keywords."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

from newscat.exceptions import NewscatError, UsageError, did_you_mean
from newscat.taxonomy import MAX_CATEGORIES as MAX_CATEGORIES
from newscat.taxonomy import CategoryFields, NodeFields
from newscat.taxonomy import label_key as label_key
from newscat.types import CategoryPath, path_text


@dataclass(frozen=True)
class Node:
    name: str
    description: str = ""
    keywords: tuple[str, ...] = ()
    """Any of these assigns a story to this category."""
    must: tuple[str, ...] = ()
    """All of these must be present."""
    never: tuple[str, ...] = ()
    """None of these may be present (`not` in a file)."""
    wikipedia: str = ""
    depth: int = 0
    """How many links to follow from the Wikipedia article; 0 leaves it to the command."""
    children: tuple[Node, ...] = ()
    iptc: str = ""
    """The eight-digit code of the nearest IPTC Media Topic, or "" for none."""

    def as_dict(self) -> NodeFields:
        fields = {
            "description": self.description,
            "iptc": self.iptc,
            "keywords": list(self.keywords),
            "must": list(self.must),
            "not": list(self.never),
            "wikipedia": self.wikipedia,
            "depth": self.depth,
            "children": {child.name: child.as_dict() for child in self.children},
        }
        return cast(NodeFields, {key: value for key, value in fields.items() if value})

    @classmethod
    def from_dict(cls, name: str, fields: NodeFields) -> Node:
        return cls(
            name,
            str(fields.get("description", "")),
            tuple(map(str, fields.get("keywords", ()))),
            tuple(map(str, fields.get("must", ()))),
            tuple(map(str, fields.get("not", ()))),
            str(fields.get("wikipedia", "")),
            int(fields.get("depth", 0)),
            tuple(cls.from_dict(*child) for child in fields.get("children", {}).items()),
            str(fields.get("iptc", "")),
        )


@dataclass(frozen=True)
class Tree:
    tops: tuple[Node, ...]

    def __post_init__(self) -> None:
        if len(self.nodes) > MAX_CATEGORIES:
            raise NewscatError(
                f"{len(self.nodes):,} categories are more than the limit of {MAX_CATEGORIES:,}."
            )

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Tree:
        """Read a YAML file. `newscat.tables.taxonomy.load_tree` also reads a spreadsheet of topics."""
        from newscat.taxonomy.yaml_format import read_categories

        return Tree.from_dict(read_categories(path))

    @staticmethod
    def convert(tree: Tree | Mapping[str, object] | Sequence[str]) -> Tree:
        """Return a `Tree` unchanged, or build one from a dict that is shaped as the YAML form, or from names.

        Raises NewscatError for an invalid dict.
        """
        if isinstance(tree, Tree):
            return tree
        from newscat.taxonomy.yaml_format import validate_categories

        return Tree.from_dict(validate_categories(tree))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the tree to the YAML file `path`, atomically."""
        from newscat.taxonomy.yaml_format import write_categories

        write_categories(self.as_dict(), path)

    @classmethod
    def from_dict(cls, tops: CategoryFields) -> Tree:
        return cls(tuple(Node.from_dict(*top) for top in tops.items()))

    @classmethod
    def from_paths(cls, paths: Iterable[CategoryPath]) -> Tree:
        children: dict[str, dict[str, None]] = {}
        for path in paths:
            children.setdefault(path[0], {}).update(dict.fromkeys(path[1:]))
        return cls(
            tuple(
                Node(top, children=tuple(map(Node, subcategories))) for top, subcategories in children.items()
            )
        )

    def as_dict(self) -> CategoryFields:
        return {top.name: top.as_dict() for top in self.tops}

    @cached_property
    def nodes(self) -> dict[CategoryPath, Node]:
        """Every node by path: the top categories first, then each one's subcategories."""
        nodes: dict[CategoryPath, Node] = {(top.name,): top for top in self.tops}
        return nodes | {(top.name, sub.name): sub for top in self.tops for sub in top.children}

    @cached_property
    def paths(self) -> tuple[CategoryPath, ...]:
        return tuple(self.nodes)

    @cached_property
    def unplaced(self) -> CategoryPath:
        """The path of an unassigned story: misc, or () in a tree without it."""
        return self.find("misc") or ()

    @cached_property
    def _paths_by_key(self) -> dict[str, CategoryPath]:
        # Reversed, so that a top category named "a/b" wins over the subcategory b of a.
        return {label_key(path_text(path)): path for path in reversed(self.paths)}

    def find(self, label: str) -> CategoryPath | None:
        """The path that `top` or `top/sub` names, in any letter case."""
        # A stored model may have two categories with one key, such as `1` and `1.0`.
        return (label,) if (label,) in self.nodes else self._paths_by_key.get(label_key(label))

    def resolve(self, label: str) -> CategoryPath:
        """Like `find`, but `label` may be a subcategory's name alone. Raises UsageError if none matches."""
        if exact_path := self.find(label):
            return exact_path
        subcategories = [path for path in self.paths if label_key(path[-1]) == label_key(label)]
        if len(subcategories) == 1:
            return subcategories[0]
        if subcategories:
            raise UsageError(
                f"'{label}' could be {' or '.join(map(path_text, subcategories))}: give the whole path."
            )
        hint = did_you_mean(label, map(path_text, self.paths)) or did_you_mean(
            label, (path[-1] for path in self.paths)
        )
        tops = ", ".join(top.name for top in self.tops[:20])
        raise UsageError(
            f"There is no category '{label[:200]}'.{hint or f' The top categories are: {tops}.'}"
        )

    def get_iptc_code(self, path: CategoryPath) -> str:
        """Return the IPTC Media Topic code of `path`, else that of its top category, else ""."""
        nodes = (self.nodes.get(path), self.nodes.get(path[:1]))
        return next((node.iptc for node in nodes if node and node.iptc), "")

    def merged(self, other: Tree) -> Tree:
        """This tree with the nodes that only `other` has, and `other`'s keywords where it has any."""
        return Tree(_merge_nodes(self.tops, other.tops))


def _merge_nodes(base_nodes: tuple[Node, ...], added_nodes: tuple[Node, ...]) -> tuple[Node, ...]:
    nodes = {node.name: node for node in base_nodes}
    names_by_key = {label_key(name): name for name in nodes}
    for node in added_nodes:
        name = node.name if node.name in nodes else names_by_key.setdefault(label_key(node.name), node.name)
        base_node = nodes.setdefault(name, node)
        source = node if node.keywords or node.must or node.never else base_node
        nodes[name] = replace(
            source,
            name=base_node.name,
            description=node.description or base_node.description,
            iptc=node.iptc or base_node.iptc,
            children=_merge_nodes(base_node.children, node.children),
        )
    return tuple(nodes.values())
