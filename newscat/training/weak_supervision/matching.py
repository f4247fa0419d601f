"""Reading unlabelled stories: their words and keyword matches, and again with pseudo-labels attached."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, vstack

from newscat.exceptions import NewscatError
from newscat.model.keywords import KeywordRules
from newscat.model.model import Model
from newscat.parallel.executor import GraphExecutor
from newscat.parallel.task_graph import create_task, share_value
from newscat.tables.columns import Columns
from newscat.tables.raw import ColumnBatch, RawTable
from newscat.tables.stories import Partition, StorySource, has_text
from newscat.taxonomy.tree import Tree
from newscat.text.phrases import PhraseFinder
from newscat.text.stories import Stories
from newscat.text.terms import Terms, extract_terms
from newscat.text.tokenizer import TermSettings, split_words
from newscat.training.dataset import to_stories
from newscat.training.weak_supervision.unlabelled_dataset import NO_CLASS, UnlabelledDataset
from newscat.types import CategoryPath
from newscat.utils.jit import Array

_BATCH_CELLS = 2_000_000
_MIN_PROBABILITY = 0.02


class Keyword(NamedTuple):
    path: CategoryPath
    phrase: str


def list_keywords(tree: Tree) -> list[Keyword]:
    """A category with only `must` words has those as its keywords. Equivalent spellings count once."""
    distinct: dict[object, Keyword] = {}
    for path, node in tree.nodes.items():
        for phrase in node.keywords or node.must:
            distinct.setdefault((path, *split_words(phrase)), Keyword(path, phrase))
    return list(distinct.values())


def list_vetoes(tree: Tree) -> list[Keyword]:
    return [Keyword(path, phrase) for path, node in tree.nodes.items() for phrase in node.never]


@dataclass(frozen=True, eq=False)
class KeywordMatches:
    """Sparse matrices with a row for each story of the unlabelled dataset."""

    keywords: csr_array
    """By `list_keywords`: the story has it, and meets its category's `must` and `not`."""
    vetoes: csr_array
    """By `list_vetoes`."""
    base_probabilities: csr_array
    """By the base model's categories, non-zero for leaves only; no columns without a base."""


def select_usable_rows(table: pa.Table) -> tuple[Stories, Array]:
    """Return the stories of `table` that have text and are not test rows, and their row indices."""
    rows = np.flatnonzero(has_text(table) & ~table["held_out"].to_numpy())
    return to_stories(table)[rows], rows


def match_stories(
    source: StorySource, tree: Tree, base: Model | None, executor: GraphExecutor
) -> tuple[UnlabelledDataset, KeywordMatches]:
    """Read `source` on `executor`, matching the keywords of `tree` and scoring with `base`."""
    model = create_task(Model.from_bytes, base.to_bytes()) if base and executor.client else share_value(base)
    reads = [create_task(_match_partition, partition, tree, model) for partition in source.partitions]
    terms, matched = ([read[index] for read in reads] for index in (0, 1))
    executor.persist_values("Matching keywords", [*terms, *matched])
    partition_matches = executor.gather_values(matched)
    max_classes = max(2, len(tree.tops), *(len(top.children) for top in tree.tops))
    dataset = UnlabelledDataset.from_terms(
        terms, [tables[0].shape[0] for tables in partition_matches], max_classes, executor
    )
    return dataset, KeywordMatches(
        *(vstack(tables, "csr") for tables in zip(*partition_matches, strict=True))
    )


def _match_partition(
    partition: Partition, tree: Tree, base: Model | None
) -> tuple[Terms, tuple[csr_array, ...]]:
    table = partition.read(only=("title", "text", "split"))
    stories, rows = select_usable_rows(table)
    probabilities = (
        _predict_leaves(base, table)[rows] if base else csr_array((len(stories), 0), dtype=np.float32)
    )
    tables = _match_rules(stories, tree), _find_phrases(stories, list_vetoes(tree)), probabilities
    return extract_terms(stories, TermSettings(ngrams=1)), tables


def _find_phrases(stories: Stories, keywords: Sequence[Keyword]) -> csr_array:
    if not keywords:
        return csr_array((len(stories), 0), dtype=bool)
    finder = PhraseFinder([keyword.phrase for keyword in keywords])
    hits = finder.find_matches(stories)
    table = csr_array(
        (np.ones(len(hits.rows), bool), (hits.rows, hits.phrases)), (len(stories), finder.count)
    )
    return table[:, finder.ids]


def _match_rules(stories: Stories, tree: Tree) -> csr_array:
    keywords = list_keywords(tree)
    table = _find_phrases(stories, keywords)
    if not any(node.must or node.never for node in tree.nodes.values()):
        return table
    path_columns = {path: column for column, path in enumerate(tree.paths)}
    rules, columns = KeywordRules(tree), np.array([path_columns[keyword.path] for keyword in keywords])
    rows, step = table.tocoo().row, _BATCH_CELLS // len(path_columns)
    for start in range(0, len(rows), step):
        entries = slice(start, start + step)
        matched, local = np.unique(rows[entries], return_inverse=True)
        table.data[entries] = (
            rules.count_matches(stories[matched])[columns[table.indices[entries]], local] > 0
        )
    table.eliminate_zeros()
    return table


def _predict_leaves(base: Model, table: pa.Table) -> csr_array:
    size, parts = base.layout.size, []
    for batch in table.to_batches(_BATCH_CELLS // size):
        probabilities = base.probabilities(batch["text"], batch["title"])
        probabilities[:, list(base.trained_branches)] = 0
        parts.append(csr_array(probabilities * (probabilities >= _MIN_PROBABILITY)))
    return vstack([csr_array((0, size), dtype=np.float32), *parts], "csr")


_ROLES = ("title", "text", "publisher", "category", "subcategory")


@dataclass(frozen=True, eq=False)
class _LabelledPiece:
    partition: Partition
    classes: Array
    paths: Sequence[CategoryPath]

    def __call__(self, column_indices: Sequence[int]) -> ColumnBatch:
        table = self.partition.read(only=("title", "text", "publisher", "split"))
        _, rows = select_usable_rows(table)
        if len(rows) != len(self.classes):
            raise NewscatError(f"{self.partition} changed during bootstrapping.")
        labelled = self.classes != NO_CLASS
        table = table.take(rows[labelled])
        levels = zip(*((*path, None)[:2] for path in self.paths), strict=True)
        labels = [pa.array(names, pa.large_string()).take(self.classes[labelled]) for names in levels]
        columns = [*(table[role] for role in _ROLES[:3]), *labels]
        return ColumnBatch([columns[index] for index in column_indices], table["row"].to_numpy())


def attach_labels(
    source: StorySource, bounds: Array, classes: Array, paths: Sequence[CategoryPath]
) -> StorySource:
    """Return the stories of `source` with `classes` [story], which index `paths`, as their labels.

    `bounds` are the partitions' offsets into `classes`. Stories with NO_CLASS are omitted.
    """
    tables = []
    for partition, (start, end) in zip(source.partitions, pairwise(bounds), strict=True):
        partition_classes = classes[start:end].astype(np.int16)
        if count := int((partition_classes != NO_CLASS).sum()):
            tables.append(
                RawTable(
                    partition.location,
                    list(_ROLES),
                    [_LabelledPiece(partition, partition_classes, paths)],
                    count,
                )
            )
    roles = {role: index for index, role in enumerate(_ROLES)}
    return StorySource(tables, [roles] * len(tables), Columns(flat=True))
