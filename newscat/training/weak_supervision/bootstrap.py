"""`newscat.bootstrap`: weak supervision from a tree's keywords and unlabelled stories."""

from __future__ import annotations

import logging
import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from html import escape
from typing import TYPE_CHECKING, Unpack

import numpy as np

from newscat.exceptions import NewscatError, UsageError
from newscat.model.calibration import ScoredBatch
from newscat.model.model import Model
from newscat.parallel.executor import GraphExecutor
from newscat.tables.columns import ColumnArguments
from newscat.tables.taxonomy import TreeInput, load_tree
from newscat.taxonomy.tree import Node, Tree
from newscat.text.tokenizer import split_words
from newscat.training.api import (
    ModelOrFile,
    build_columns,
    open_source,
    remember_columns,
    resolve_model,
    train,
)
from newscat.training.dataset import StoryInput
from newscat.training.options import TrainOptions
from newscat.training.pipeline import apply_costs
from newscat.training.weak_supervision.findings import (
    CategoryFinding,
    build_findings,
    count_keyword_uses,
    is_within,
    run_ablations,
)
from newscat.training.weak_supervision.labeller import Labeller, select_under
from newscat.training.weak_supervision.matching import Keyword, attach_labels, match_stories
from newscat.training.weak_supervision.self_training import PseudoLabels
from newscat.training.weak_supervision.sibling_groups import (
    SiblingGroup,
    has_keywords,
    plan_additions,
    plan_standalone,
)
from newscat.training.weak_supervision.unlabelled_dataset import NO_CLASS
from newscat.training.wikipedia.link_crawler import add_wikipedia_keywords
from newscat.training.wikipedia.link_source import LinkSource
from newscat.types import CategoryPath, ProgressCallback, path_text
from newscat.utils.jit import Array

if TYPE_CHECKING:
    from distributed import Client

_MIN_MATCHES = 10
_MIN_MATCHES_WITH_BASE = 5
_NEGATIVE_CLASS_COST = 3
_TYPICAL_TERMS = 40
_MAX_SAMPLES_WITH_BASE = 20_000
"""Per category, since a base is fine-tuned in one process."""
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BootstrapResult:
    model: Model
    tree: Tree
    """As given, with Wikipedia's keywords and without the outlier keywords."""
    stories: int
    rest: CategoryPath | None
    """The negative class: () for the base's own categories, None if the categories are exhaustive."""
    findings: tuple[CategoryFinding, ...]

    def save(self, path: str | os.PathLike[str]) -> None:
        self.model.save(path)

    def _repr_html_(self) -> str:
        """The findings as a notebook displays them."""
        rows = [["category", "matched", "labelled", "learned terms", "samples"]]
        for finding in self.findings:
            cells = [path_text(finding.path), f"{finding.matched:,}", f"{finding.labelled:,}"]
            cells.append(", ".join(finding.learned))
            rows.append([*map(escape, cells), "<br>".join(map(escape, finding.samples))])
        return f"<table>{''.join(f'<tr><td>{"</td><td>".join(row)}</td></tr>' for row in rows)}</table>"


def bootstrap(
    source: StoryInput,
    tree: TreeInput,
    *,
    base: ModelOrFile | None = None,
    links: LinkSource | None = None,
    withheld: int = 3,
    seed: int | None = None,
    options: TrainOptions | None = None,
    client: Client | None = None,
    report: ProgressCallback | None = None,
    **column_arguments: Unpack[ColumnArguments],
) -> BootstrapResult:
    """Train a model of the categories of `tree` from its keywords and the unlabelled `source`.

    Args:
        source: Stories, given as for `train`.
        base: A model that gains the categories. If `tree` has a bare misc, it only gives features.
        links: A `Wikipedia` or a `LinksFile`, for the nodes that name an article.
        withheld: How many of each category's keywords to ablate for the report.
        seed: Overrides `options.seed`.
        options: For the final training, as in `train`. `tags` is refused.
        client: A Dask client.
        report: Called with (step, done, total).
        column_arguments: `text_column` and the other `ColumnArguments`.

    Raises:
        NewscatError: A top category has too few matching stories, or an option does not apply.
    """
    options = options or TrainOptions()
    if options.tags is not None:
        raise UsageError("`tags` does not apply with `bootstrap`, which gives each story one label.")
    if seed is not None:
        options = replace(options, seed=seed)
    base = resolve_model(base)
    stories = open_source(source, build_columns(source, column_arguments, base), labelled=False)
    executor = GraphExecutor(client, report)
    if not stories.row_count:
        raise NewscatError("There are no stories to learn from.")
    tree = _resolve_keywords(load_tree(tree), links, report)
    labeller = Labeller(tree, *match_stories(stories, tree, base, executor))
    learnable = _find_learnable(labeller)
    if base and not (tree.unplaced and not has_keywords(tree.nodes[tree.unplaced])):
        whole_tree, sibling_groups = plan_additions(tree, learnable, base.tree)
    else:
        whole_tree, sibling_groups = plan_standalone(tree, learnable)
    labeller = replace(labeller, tree=whole_tree)
    used = labeller.select_keywords(sibling_groups)
    labels = labeller.label_stories(sibling_groups, used)
    _check_labels(labeller, sibling_groups[0], labels)

    uses = count_keyword_uses(labeller, labels.classes, used)
    pairs = list(zip(labeller.keywords, uses, strict=True))
    outliers = {keyword for keyword, use in pairs if not use.used}
    # A keyword that is mostly wrong must not serve as the model's fallback rule.
    misleading = {
        keyword for keyword, use in pairs if keyword.path in learnable and use.kept < use.stories / 2
    }
    relabel = partial(attach_labels, stories, labeller.dataset.bounds, paths=whole_tree.paths)
    rules, tops = _remove_keywords(whole_tree, outliers | misleading), sibling_groups[0]
    if base is None:
        # Full balancing would cost a rare category its precision.
        options = replace(options, tags=False).with_defaults(balance=1 if tops.exhaustive else 0.5)
        confident = relabel(np.where(labels.confident, labels.classes, NO_CLASS))
        model = train(confident, tree=rules, options=options, client=client, report=report)
    else:
        examples, others = map(relabel, _sample_classes(labels, options.seed))
        unlabelled = others if others.row_count else None
        separate = bool(tops.rest)
        model = train(
            examples,
            tree=rules,
            options=options,
            base=base,
            separate=separate,
            unlabelled=unlabelled,
            report=report,
        )
    model = remember_columns(model, stories)
    if tops.rest:
        model = _apply_negative_cost(model, tops.rest)

    ablations = run_ablations(labeller, sibling_groups, used, withheld)
    findings = build_findings(labeller, sibling_groups, labels.classes, uses, ablations, model, stories)
    rest = None if tops.exhaustive else tops.rest
    return BootstrapResult(model, _remove_keywords(tree, outliers), len(labeller.dataset), rest, findings)


def _resolve_keywords(tree: Tree, links: LinkSource | None, report: ProgressCallback | None) -> Tree:
    linked_nodes = [node for node in tree.nodes.values() if node.wikipedia]
    remedy = "give `links`, or read Wikipedia with your e-mail address as `contact`"
    if links is not None:
        tree = add_wikipedia_keywords(tree, links, report)
    elif bare := [node.name for node in linked_nodes if not has_keywords(node)]:
        raise UsageError(f"'{bare[0]}' takes its keywords from Wikipedia: {remedy}.")
    elif linked_nodes:
        _log.warning("Using the tree's own keywords only. For its Wikipedia articles too, %s.", remedy)
    if not any(has_keywords(top) for top in tree.tops if (top.name,) != tree.unplaced):
        raise NewscatError(
            "The tree has no keywords. Give each category `keywords:` or a `wikipedia:` article."
        )
    return tree


def _find_learnable(labeller: Labeller) -> set[CategoryPath]:
    """The categories with enough matches. A subcategory may fall short; a top category may not."""
    min_matches = _MIN_MATCHES_WITH_BASE if labeller.has_base else _MIN_MATCHES
    counts = {
        path: int(np.count_nonzero(labeller.count_hits(select_under(labeller.keywords, path))))
        for path, node in labeller.tree.nodes.items()
        if has_keywords(node)
    }
    short = {path: f"{path_text(path)} ({count})" for path, count in counts.items() if count < min_matches}
    learnable = counts.keys() - short.keys()
    if tops := [text for path, text in short.items() if len(path) == 1 and path != labeller.tree.unplaced]:
        raise NewscatError(
            f"Too few of the {len(labeller.dataset):,} stories match the keywords of {', '.join(tops[:20])}: "
            f"learning needs {min_matches} for each category. Add keywords or stories."
        )
    if short:
        _log.warning(
            "Not learned, with fewer than %s matching stories: %s.", min_matches, ", ".join(short.values())
        )
    return learnable


def _check_labels(labeller: Labeller, tops: SiblingGroup, labels: PseudoLabels) -> None:
    if not tops.classes:
        raise NewscatError("Too few stories match the keywords of any category. Add keywords or stories.")
    for path in tops.classes:
        if not is_within(labeller.tree, labels.classes[labels.confident], path).any():
            raise NewscatError(
                f"No story is left for {path_text(path)}: its keywords' stories all fit other categories "
                "as well or better. Give it keywords of its own."
            )
    if (
        tops.rest
        and is_within(labeller.tree, labels.classes[labels.confident], tops.rest).sum() < _MIN_MATCHES
    ):
        raise NewscatError(
            "Nearly every story fits the keywords, so there is too little to learn 'everything else' from. "
            "Add stories on other subjects."
        )


def _remove_keywords(tree: Tree, keywords: Collection[Keyword]) -> Tree:
    dropped = {(path, *split_words(phrase)) for path, phrase in keywords}

    def filter_node(node: Node, path: CategoryPath) -> Node:
        kept = tuple(phrase for phrase in node.keywords if (path, *split_words(phrase)) not in dropped)
        children = tuple(filter_node(child, (*path, child.name)) for child in node.children)
        # `must` with no keywords left would be a wider rule than before.
        return replace(
            node, keywords=kept, must=node.must if kept or not node.keywords else (), children=children
        )

    return Tree(tuple(filter_node(top, (top.name,)) for top in tree.tops))


def _apply_negative_cost(model: Model, rest: CategoryPath) -> Model:
    """Pseudo-labels include false positives, so raise the odds of the negative class `rest`."""
    term_count = np.array([_TYPICAL_TERMS])
    (factor,), _ = model.calibration.compute_factors(
        ScoredBatch(np.zeros((0, 1)), term_count, term_count, term_count)
    )
    return apply_costs(model, {rest: _NEGATIVE_CLASS_COST}, [max(factor, 0.5)])


def _sample_classes(labels: PseudoLabels, seed: int) -> tuple[Array, Array]:
    """`labels.classes` for a sample of each category, and class 0 for a sample of the unassigned stories."""
    is_sampled, random = np.zeros(len(labels.confident), bool), np.random.default_rng(seed)
    for number in np.unique(labels.classes):
        members = np.flatnonzero(labels.confident & (labels.classes == number))
        is_sampled[random.permutation(members)[:_MAX_SAMPLES_WITH_BASE]] = True
    return np.where(is_sampled, labels.classes, NO_CLASS), np.where(
        is_sampled & (labels.classes == NO_CLASS), 0, NO_CLASS
    )
