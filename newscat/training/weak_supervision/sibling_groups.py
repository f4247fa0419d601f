"""Groups of mutually exclusive sibling categories, and the negative class of each group."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from newscat.taxonomy.tree import Node, Tree, label_key
from newscat.types import CategoryPath

MISC = "misc"


@dataclass(frozen=True)
class SiblingGroup:
    """The categories that partition the stories of `parent`."""

    parent: CategoryPath
    classes: tuple[CategoryPath, ...]
    exhaustive: bool
    """Every story belongs to one of `classes`."""
    rest: CategoryPath = ()
    """Otherwise, the category of the remaining stories, if any."""


def has_keywords(node: Node) -> bool:
    """Whether `node` or one of its children has `keywords` or `must` phrases."""
    return any(member.keywords or member.must for member in (node, *node.children))


def plan_standalone(tree: Tree, learnable: Collection[CategoryPath]) -> tuple[Tree, list[SiblingGroup]]:
    """Group the `learnable` categories for a model of `tree` alone, adding a misc node where needed."""
    tops, sibling_groups = _group_siblings(tree.tops, (), learnable)
    extended_tops = []
    for top in tops:
        children, child_groups = _group_siblings(top.children, (top.name,), learnable)
        extended_tops.append(replace(top, children=children))
        sibling_groups += child_groups
    return Tree(tuple(extended_tops)), sibling_groups


def plan_additions(
    tree: Tree, learnable: Collection[CategoryPath], base: Tree
) -> tuple[Tree, list[SiblingGroup]]:
    """Group the `learnable` categories for addition to `base`, which keeps the remaining stories."""
    classes: list[CategoryPath] = []
    sibling_groups, tops = [], []
    for top in tree.tops:
        path = (top.name,)
        subcategories = tuple(sub for child in top.children if (sub := (*path, child.name)) in learnable)
        if not base.find(top.name):
            children, child_groups = _group_siblings(top.children, path, learnable)
            top = replace(top, children=children)
            classes += [path] * (path in learnable)
            sibling_groups += child_groups
        elif (top.keywords or top.must) and path in learnable:
            classes.append(path)
            sibling_groups += [SiblingGroup(path, subcategories, False)] * bool(subcategories)
        else:
            classes += subcategories
        tops.append(top)
    return Tree(tuple(tops)), [SiblingGroup((), tuple(classes), False), *sibling_groups]


def _group_siblings(
    nodes: tuple[Node, ...], parent: CategoryPath, learnable: Collection[CategoryPath]
) -> tuple[tuple[Node, ...], list[SiblingGroup]]:
    classes = tuple(path for node in nodes if (path := (*parent, node.name)) in learnable)
    others = [node for node in nodes if (*parent, node.name) not in learnable]
    if not classes:
        return nodes, []
    if len(classes) > 1 and not others:
        return nodes, [SiblingGroup(parent, classes, True)]
    rest = next((node for node in nodes if label_key(node.name) == MISC), None)
    if rest is None and len(nodes) == 2 and not has_keywords(others[0]):
        rest = others[0]
    if rest is None:
        # Softmax must choose a trained category, so the negative class needs a node.
        rest = Node(MISC, "Everything else")
        nodes += (rest,)
    return nodes, [SiblingGroup(parent, classes, False, (*parent, rest.name))]
