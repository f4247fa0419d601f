"""`newscat.audit`: problems in a labelled data set, with advice on each."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Unpack

import numpy as np

from newscat.evaluation.corrections import SPELLINGS_TITLE, SUSPECTS_TITLE
from newscat.evaluation.cross_validation import cross_validate_labels
from newscat.evaluation.report import Document, Finding, Percentage, Report, Table
from newscat.evaluation.suggestions import Suggestions
from newscat.frames import NativeFrame
from newscat.frames.cells import as_strings
from newscat.tables.columns import ColumnArguments, normalize_column_name
from newscat.tables.formats import get_extension
from newscat.tables.labelled import LabelledTable
from newscat.tables.labels import format_labels, include_top_categories
from newscat.tables.source_rows import SourceRows
from newscat.training.api import build_columns, open_source
from newscat.training.dataset import StoryInput
from newscat.types import CategoryPath, ProgressCallback, path_text
from newscat.utils import format_list
from newscat.utils.files import StrPath

MIN_EXAMPLES, RECOMMENDED_EXAMPLES = 20, 300
MAX_TOPS = 8
IMBALANCE_RATIO = 5
_MAX_ITEMS = 10_000
Sizes = Counter[CategoryPath]


@dataclass(frozen=True, repr=False)
class Audit(Report):
    subject: str
    rows: int
    categories: Counter[CategoryPath]
    """A top category's rows include its subcategories'."""
    findings: list[Finding]
    suggestions: Suggestions
    """For the possibly mislabelled rows."""

    def __repr__(self) -> str:
        return f"<audit of {self.rows:,} rows: {[finding.kind for finding in self.findings]}>"

    def to_frame(self) -> NativeFrame:
        """Return the possibly mislabelled rows, as the type of frame that was audited or an Arrow table.

        They have the further columns `row`, `given`, `suggested`, `confidence` and `accept`, for
        `apply_corrections`.
        """
        return self.suggestions.to_frame()

    def save(self, path: StrPath) -> None:
        """Write the report as HTML, xlsx or JSON, or the possibly mislabelled rows alone as CSV."""
        if get_extension(path) == ".csv":
            self.suggestions.save(path)
        else:
            super().save(path)

    def expand_table(self, table: Table, *, is_editable: bool) -> Table:
        if table.title == SPELLINGS_TITLE and is_editable:
            return replace(table, headers=[*table.headers, "accept"])
        if table.title != SUSPECTS_TITLE:
            return table
        names, columns = self.suggestions.build_columns(fit_cells=True)
        if not is_editable:
            accept_index = 1 + len(self.suggestions.fields)
            columns[accept_index:] = [as_strings(cells).to_pylist() for cells in columns[accept_index + 1 :]]
            del names[accept_index]
        return replace(table, headers=names, rows=list(zip(*columns, strict=True)))

    def as_dict(self) -> dict[str, object]:
        return {
            "rows": self.rows,
            "categories": {path_text(path): count for path, count in sorted(self.categories.items())},
            "findings": [dict(vars(finding)) for finding in self.findings],
        }

    def build_document(self) -> Document:
        sizes = sorted(
            self.categories.items(),
            key=lambda item: (-self.categories[item[0][:1]], item[0][0], -item[1], item[0]),
        )
        rows = [(path_text(path), count, Percentage(count / self.rows)) for path, count in sizes]
        tables = [Table("Categories", ("category", "rows", "share"), rows, terminal_rows=20)]
        tables += [
            Table(
                finding.title,
                [key.replace("_", " ") for key in finding.items[0]] if finding.items else [],
                [list(item.values()) for item in finding.items],
                note=f"{finding.problem} {finding.advice}",
                terminal_rows=10,
            )
            for finding in self.findings
        ]
        tops = sum(len(path) == 1 for path in self.categories)
        figures: dict[str, float] = {"rows": self.rows, "categories": tops}
        if len(self.categories) > tops:
            figures["subcategories"] = len(self.categories) - tops
        titles = "; ".join(finding.title.lower() for finding in self.findings)
        return Document(
            "Audit",
            self.subject,
            f"To look at: {titles}." if titles else "Nothing to fix.",
            figures,
            (),
            tables,
        )


def audit(
    source: StoryInput,
    *,
    seed: int = 0,
    report: ProgressCallback | None = None,
    **column_arguments: Unpack[ColumnArguments],
) -> Audit:
    """Check labelled stories for typos, imbalance, conflicts, leakage, overlap and wrong labels.

    `source` and `column_arguments` are as for `newscat.train`, `seed` fixes the folds, and
    `report(step, done, total)` gets progress. Raises NewscatError if `source` cannot be read.
    """
    stories = open_source(source, build_columns(source, column_arguments), labelled=True)
    rows = SourceRows(stories, stories.read())
    data = LabelledTable.of(stories, rows.stories, None)
    model_findings, suspects = cross_validate_labels(data, seed, report)
    sizes: Sizes = Counter()
    for labels, count in data.sizes().items():
        sizes.update(dict.fromkeys(include_top_categories(labels), count))
    findings = [
        *_check_skipped_rows(data),
        *_check_spelling(sizes),
        *_check_sizes(sizes),
        *_check_conflicts(data),
        *_check_leakage(data),
        *model_findings,
    ]
    fields: dict[str, list[object]] = {
        "given": [format_labels(data.labels(suspect.row)) for suspect in suspects],
        "suggested": [format_labels(suspect.labels) for suspect in suspects],
        "confidence": [round(suspect.probability, 4) for suspect in suspects],
    }
    indices = [int(data.source_indices[suspect.row]) for suspect in suspects]
    return Audit(data.subject, len(data), sizes, findings, Suggestions(rows, indices, fields))


def _check_skipped_rows(data: LabelledTable) -> Iterator[Finding]:
    if len(data.skipped):
        yield Finding(
            "skipped-rows",
            "Skipped rows",
            f"Rows with no text or no label: {len(data.skipped):,}.",
            "Fill them in or delete them; training leaves them out.",
            [{"row": location} for location in data.skipped_places(_MAX_ITEMS)],
        )


def _check_sizes(sizes: Sizes) -> Iterator[Finding]:
    ranked = sorted(sizes, key=lambda path: (sizes[path], path))
    tops = [path for path in ranked if len(path) == 1]

    def build_items(paths: Iterable[CategoryPath]) -> list[dict[str, object]]:
        return [{"category": path_text(path), "rows": sizes[path]} for path in paths]

    if small := [path for path in ranked if sizes[path] < MIN_EXAMPLES]:
        yield Finding(
            "small-categories",
            "Too few examples",
            f"Categories with under {MIN_EXAMPLES} examples: {len(small):,}.",
            f"Label more (about {RECOMMENDED_EXAMPLES} each is good), or merge each into a related category.",
            build_items(small),
        )
    if minority := [path for path in tops if sizes[path] * IMBALANCE_RATIO <= sizes[tops[-1]]]:
        yield Finding(
            "imbalance",
            "Imbalance",
            f"'{path_text(tops[-1])}' has {sizes[tops[-1]]:,} rows, "
            f"and '{path_text(tops[0])}' only {sizes[tops[0]]:,}.",
            "Label more of the small categories first, and judge a model by macro-F1, not accuracy.",
            build_items(minority),
        )
    if len(tops) > MAX_TOPS:
        yield Finding(
            "many-categories",
            "Many top categories",
            f"There are {len(tops):,} top categories. Over {MAX_TOPS} are hard to label consistently.",
            "Merge those that overlap, or group them in two levels with labels such as 'billing/refund'.",
        )


def _generate_deletions(name: str, max_deletions: int) -> set[str]:
    """Return `name` with up to `max_deletions` characters deleted. Similar names share a variant."""
    variants = {name}
    for _ in range(max_deletions):
        variants |= {
            variant[:index] + variant[index + 1 :] for variant in variants for index in range(len(variant))
        }
    return variants


def _is_typo(rare: str, common: str, much_rarer: bool) -> bool:
    if rare == common:
        return True
    if re.findall(r"\d+", rare) != re.findall(r"\d+", common) or max(len(rare), len(common)) < 4:
        return False
    one_edit = _generate_deletions(rare, 1) & _generate_deletions(common, 1)
    added_or_swapped = len(rare) != len(common) or sorted(rare) == sorted(common)
    # 'Grade A' and 'Grade B', or 'relevant' and 'irrelevant', are as close as a typo, but both are valid.
    return bool(one_edit and added_or_swapped) or (much_rarer and (bool(one_edit) or rare[0] == common[0]))


def _check_spelling(sizes: Sizes) -> Iterator[Finding]:
    paths_by_variant: dict[tuple[CategoryPath, str], list[CategoryPath]] = defaultdict(list)
    for path in sorted(sizes, key=lambda path: (sizes[path], path)):
        name = normalize_column_name(path[-1])
        max_edits = 0 if len(name) > 60 else 2 if len(name) >= 8 and len(sizes) <= 1000 else 1
        for variant in _generate_deletions(name, max_edits):
            paths_by_variant[path[:-1], variant].append(path)
    # More than 8 similar names are a series, not typos.
    pairs = {
        pair for paths in paths_by_variant.values() if len(paths) <= 8 for pair in combinations(paths, 2)
    }
    if items := [
        {"label": path_text(rare), "rows": sizes[rare], "like": path_text(common), "its_rows": sizes[common]}
        for rare, common in sorted(pairs)
        if _is_typo(
            normalize_column_name(rare[-1]),
            normalize_column_name(common[-1]),
            4 * sizes[rare] <= sizes[common],
        )
    ]:
        yield Finding(
            "similar-labels",
            SPELLINGS_TITLE,
            f"Pairs of labels that are spelled almost alike: {len(items):,}.",
            "Where two mean the same, replace the rarer spelling: in the xlsx report, type y under 'accept'.",
            items,
        )


def _check_conflicts(data: LabelledTable) -> Iterator[Finding]:
    texts, labelling_count = data.text_ids, len(data.labellings)
    labellings = np.bincount(np.unique(texts * np.int64(labelling_count) + data.label_ids) // labelling_count)
    copies: dict[int, list[int]] = defaultdict(list)
    for row in np.flatnonzero(labellings[texts] > 1).tolist():
        copies[texts[row]].append(row)
    groups = [rows for rows in copies.values() if _has_conflict(data, rows)]
    if groups:
        listed = groups[:_MAX_ITEMS]
        locations = iter(data.places([row for rows in listed for row in rows]))
        yield Finding(
            "conflicting-labels",
            "Same text, different labels",
            f"Texts that stand under more than one label: {len(groups):,}.",
            "Keep one label for each, or join those that all apply with '|'.",
            [
                {
                    "rows": format_list([next(locations) for _ in rows]),
                    "labels": format_list(
                        list(dict.fromkeys(format_labels(data.labels(row)) for row in rows))
                    ),
                    "text": text,
                }
                for rows, text in zip(listed, data.get_excerpts([rows[0] for rows in listed]), strict=True)
            ],
        )


def _has_conflict(data: LabelledTable, rows: list[int]) -> bool:
    """`sports` beside `sports/tennis` is less specific, not a conflict."""
    labellings = set(map(data.labels, rows))
    parents = {(labels[0][:1],) for labels in labellings if len(labels) == 1 and len(labels[0]) == 2}
    return len(labellings - parents) > 1


def _check_leakage(data: LabelledTable) -> Iterator[Finding]:
    train_rows, texts = np.flatnonzero(~data.held_out)[::-1], data.text_ids
    first_train_row = np.full(len(data), -1)
    first_train_row[texts[train_rows]] = train_rows
    leaked = np.flatnonzero(data.held_out & (first_train_row[texts] >= 0))
    if len(rows := leaked[:_MAX_ITEMS]):
        columns = data.places(rows), data.places(first_train_row[texts[rows]]), data.get_excerpts(rows)
        yield Finding(
            "test-rows-in-training",
            "Test rows also in training",
            f"Rows marked Test that have the text of a training row: {len(leaked):,}.",
            "Delete one copy of each, or the model will look better than it is.",
            [
                dict(zip(("row", "training_row", "text"), item, strict=True))
                for item in zip(*columns, strict=True)
            ],
        )
