"""The classifiers that newscat is measured against. docs/benchmarks.md gives their settings."""

import random
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

_IDEOGRAPH = re.compile("([\u3400-\u9fff])")
_SEPARATORS = re.compile(r"\W+")
_ASCII_SEPARATORS = {code: " " if _SEPARATORS.match(chr(code)) else chr(code) for code in range(128)}


class Predictions(NamedTuple):
    tops: list[str]
    paths: list[str]


def join_texts(table: pa.Table) -> list[str]:
    """An Arrow table's titles and texts, one string a story."""
    columns = [table[name].to_pylist() for name in ("title", "text") if name in table.column_names]
    return [" ".join(filter(None, parts)) for parts in zip(*columns, strict=True)]


def _normalize_texts(texts: Sequence[str]) -> list[str]:
    return [(text if text.isascii() else _IDEOGRAPH.sub(r" \1 ", text)).lower() for text in texts]


def _get_top_category(label: str, two_levels: bool) -> str:
    return label.partition("/")[0] if two_levels else label


class Svm:
    """With `news`, the settings for the news stories, whose labels have two levels."""

    def __init__(self, texts: Sequence[str], labels: Sequence[str], *, news: bool = False) -> None:
        import numpy as np
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.svm import LinearSVC

        def fit_svm(rows: object, targets: object) -> LinearSVC:
            return LinearSVC(class_weight="balanced", C=0.1 if news else 1, random_state=0).fit(rows, targets)

        self._vectorizer = TfidfVectorizer(
            token_pattern=r"\w+", ngram_range=(1, 2), sublinear_tf=True, min_df=5 if news else 1
        )
        features = self._vectorizer.fit_transform(_normalize_texts(texts))
        paths, tops = np.array(labels), np.array([_get_top_category(label, news) for label in labels])
        self._top_svm = fit_svm(features, tops)
        branches = {top: (tops == top) & (paths != top) for top in set(tops[paths != tops])}
        self._branches = {top: fit_svm(features[rows], paths[rows]) for top, rows in branches.items()}

    def predict(self, texts: Sequence[str]) -> Predictions:
        features = self._vectorizer.transform(_normalize_texts(texts))
        tops = self._top_svm.predict(features)
        paths = tops.astype(object)
        for top, branch in self._branches.items():
            if (rows := tops == top).any():
                paths[rows] = branch.predict(features[rows])
        return Predictions(tops.tolist(), paths.tolist())


class FastText:
    """One model for the top categories and, with `news`, one for the stories that have a whole path."""

    def __init__(self, texts: Sequence[str], labels: Sequence[str], *, news: bool = False) -> None:
        self._settings = {"epoch": 2, "lr": 0.25} if news else {"epoch": 25, "lr": 0.5}
        stories = list(zip(self._tokenize_texts(texts), labels, strict=True))
        random.Random(0).shuffle(stories)
        self._models = [self._fit_model([(line, _get_top_category(label, news)) for line, label in stories])]
        if news:
            self._models.append(self._fit_model([story for story in stories if "/" in story[1]]))

    @staticmethod
    def _tokenize_texts(texts: Sequence[str]) -> list[str]:
        return [
            text.translate(_ASCII_SEPARATORS) if text.isascii() else _SEPARATORS.sub(" ", text)
            for text in _normalize_texts(texts)
        ]

    def _fit_model(self, stories: list[tuple[str, str]]) -> tuple[Any, dict[str, str]]:
        import fasttext

        labels = sorted({label for _, label in stories})
        codes = {label: f"__label__{number}" for number, label in enumerate(labels)}
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory) / "stories.txt"
            with path.open("w", encoding="utf-8") as file:
                file.writelines(f"{codes[label]} {line}\n" for line, label in stories)
            model = fasttext.train_supervised(
                str(path), dim=16, wordNgrams=2, thread=2, verbose=0, **self._settings
            )
        return model, {code: label for label, code in codes.items()}

    def predict(self, texts: Sequence[str]) -> Predictions:
        lines = self._tokenize_texts(texts)
        levels = [[names[best[0]] for best in model.predict(lines)[0]] for model, names in self._models]
        return Predictions(levels[0], levels[-1])
