"""Overlapping categories and likely label errors, from out-of-fold predictions."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from newscat.evaluation.corrections import SUSPECTS_TITLE
from newscat.evaluation.metrics import count_confusions, score_level, truncate_labels
from newscat.evaluation.predictions import Predictions, split_folds
from newscat.evaluation.report import Finding
from newscat.exceptions import NewscatError
from newscat.model.model import Model
from newscat.tables.labelled import LabelledTable, Rows
from newscat.tables.labels import Labels, format_labels
from newscat.text.tokenizer import format_term, split_words
from newscat.training.api import train
from newscat.training.options import LARGE_CORPUS, TrainOptions
from newscat.types import CategoryPath, ProgressCallback, path_text

_MIN_OVERLAP, _MIN_CONFUSED_ROWS, _MAX_PAIRS = 0.08, 5, 30
_SUSPECT_MARGIN, _MAX_SUSPECTS = 0.5, 10_000
_SAMPLED_ROWS, _MAX_SHARED_WORDS = 500, 8
_LARGE_ROW_COUNT, _LARGE_ROWS_PER_LABEL = 20_000, 300
_BATCH_CELLS = 4_000_000


class Suspect(NamedTuple):
    """A row for which a model that never saw it prefers `labels`, by `margin` in probability."""

    margin: float
    row: int
    labels: Labels
    probability: float


def cross_validate_labels(
    data: LabelledTable, seed: int, report: ProgressCallback | None
) -> tuple[list[Finding], list[Suspect]]:
    """Return the findings, and the rows that they list as possibly mislabelled."""
    options = TrainOptions(seed=seed)
    if len(data) >= max(_LARGE_ROW_COUNT, _LARGE_ROWS_PER_LABEL * len(data.labellings)):
        # One pass over the common words then finds as many wrong labels, in a fifth of the time.
        options = options.with_size_defaults(max(LARGE_CORPUS, len(data) // 2))
    folds = split_folds(data, 5 if len(data) <= 5000 else 3 if len(data) <= 50_000 else 2, seed)
    fold_predictions: list[Predictions] = []
    suspects: list[Suspect] = []
    for train_rows, test_rows in folds:
        if report:
            report("Checking the labels", len(fold_predictions), len(folds))
        try:
            model = train(data.part(train_rows), options=options)
        except NewscatError as error:
            problem = f"Overlap and wrong labels could not be checked. {error}"
            advice = "Label more rows of each category."
            return [Finding("cannot-train", "Too little to train on", problem, advice)], []
        fold_predictions.append(Predictions.from_model(model, data, test_rows, 0))
        batch_size = max(1, _BATCH_CELLS // len(model.tree.paths))
        for start in range(0, len(test_rows), batch_size):
            suspects += _find_suspects(model, data, test_rows[start : start + batch_size])
    findings = list(_check_overlap(data, Predictions.concatenate(fold_predictions), seed))
    if worst := sorted(suspects, key=lambda suspect: (-suspect[0], suspect[1]))[:_MAX_SUSPECTS]:
        rows = [row for _, row, _, _ in worst]
        finding = Finding(
            "suspect-labels",
            SUSPECTS_TITLE,
            f"Rows for which a model trained on the others clearly prefers another label: {len(suspects):,}.",
            "Read from the top. Further down, it is more often the model that is wrong. In the xlsx report, "
            "type y or a category under 'accept', then apply it with audit --apply.",
            [
                {
                    "row": location,
                    "given": format_labels(data.labels(row)),
                    "suggested": format_labels(labels),
                    "confidence": round(probability, 4),
                    "text": text,
                }
                for (_, row, labels, probability), location, text in zip(
                    worst, data.places(rows), data.get_excerpts(rows), strict=True
                )
            ],
        )
        findings.append(finding)
    return findings, worst


def _find_suspects(model: Model, data: LabelledTable, rows: Rows) -> Iterator[Suspect]:
    """Yield the rows for which another path is more probable than their label, or than their weakest tag."""
    probabilities, paths = model.probabilities(*data.texts(rows)), model.tree.paths
    columns = {data.tree.find(path_text(path)): index for index, path in enumerate(paths)}
    tops = np.array([paths.index(path[:1]) if len(path) == 2 else index for index, path in enumerate(paths)])
    order = np.argsort(data.label_ids[rows], kind="stable")
    for group in np.split(order, np.flatnonzero(np.diff(data.label_ids[rows][order])) + 1):
        labels = data.labels(rows[group[0]])
        # A label that no other row has is already reported as too small.
        if not (label_columns := [columns[path] for path in labels if path in columns]):
            continue
        others = probabilities[group]
        label_mass = (
            others[:, label_columns].min(axis=1) if model.multilabel else others[:, label_columns].sum(axis=1)
        )
        others[:, [*label_columns, *tops[label_columns]]] = 0
        others[:, np.isin(tops, label_columns)] = 0
        margins = others.max(axis=1) - label_mass
        for index in np.flatnonzero(margins >= _SUSPECT_MARGIN).tolist():
            best = int(others[index].argmax())
            suggested = {paths[best]}
            if model.multilabel:
                weakest = label_columns[probabilities[group[index], label_columns].argmin()]
                suggested.update(path for path in labels if columns.get(path) != weakest)
            yield Suspect(
                float(margins[index]),
                int(rows[group[index]]),
                tuple(sorted(suggested)),
                float(others[index, best]),
            )


def _check_overlap(data: LabelledTable, predictions: Predictions, seed: int) -> Iterator[Finding]:
    pairs = []
    for depth in (1, 2):
        cells, sizes = (
            count_confusions(predictions.pairs, depth),
            score_level(predictions.pairs, depth).categories,
        )
        siblings = {
            tuple(sorted(cell))
            for cell in cells
            if all(cell) and cell[0] != cell[1] and cell[0][:-1] == cell[1][:-1]
        }
        for category, other in siblings:
            # Overlap confuses both ways. One-way confusion means that a category is too small.
            rates = [cells[a, b] / max(1, sizes[a].rows) for a, b in ((category, other), (other, category))]
            confused = cells[category, other] + cells[other, category]
            if sum(rates) / 2 >= _MIN_OVERLAP and min(rates) > 0 and confused >= _MIN_CONFUSED_ROWS:
                pairs.append((-sum(rates), category, other, confused))
    if not pairs:
        return
    frequencies = _WordFrequencies(data, np.random.default_rng(seed).permutation(len(data)))
    yield Finding(
        "overlapping-categories",
        "Overlapping categories",
        f"Pairs of categories that are often taken for each other: {len(pairs):,}.",
        "Merge each pair, or write down what separates the two and label their rows again by that rule.",
        [
            {
                "category": path_text(category),
                "other": path_text(other),
                "mixed_rows": confused,
                "shared_words": ", ".join(frequencies.find_shared_words(category, other)),
            }
            for _, category, other, confused in sorted(pairs)[:_MAX_PAIRS]
        ],
    )


@dataclass
class _WordFrequencies:
    data: LabelledTable
    shuffled: Rows
    _words: dict[int, set[str]] = field(default_factory=dict)

    def find_shared_words(self, category: CategoryPath, other: CategoryPath) -> list[str]:
        """Words that both categories use often and the remaining rows seldom do."""
        ids = self.data.label_ids[self.shuffled]
        in_category, in_other = (
            np.array([path in truncate_labels(labels, len(path)) for labels in self.data.labellings])[ids]
            for path in (category, other)
        )
        first, second, rest = map(
            self._compute_frequencies, (in_category, in_other, ~(in_category | in_other))
        )

        def score_word(word: str) -> float:
            both = min(first[word], second[word])
            if not rest:  # With no other rows to compare, length filters out stop words.
                return both * (len(word) > 4 or not word.isascii())
            return both * (math.log(both / (rest.get(word, 0) + 1 / _SAMPLED_ROWS)) - 0.5)

        ranked = sorted((-score_word(word), word) for word in first.keys() & second.keys() if word.isalnum())
        return [format_term(word) for score, word in ranked[:_MAX_SHARED_WORDS] if score < 0]

    def _compute_frequencies(self, mask: NDArray[np.bool_]) -> dict[str, float]:
        rows = self.shuffled[mask][:_SAMPLED_ROWS].tolist()
        uncached = [row for row in rows if row not in self._words]
        self._words.update(
            zip(uncached, (set(split_words(text)) for text in self.data.get_excerpts(uncached)), strict=True)
        )
        counts = Counter(word for row in rows for word in self._words[row])
        return {word: count / len(rows) for word, count in counts.items()}
