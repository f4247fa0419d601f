"""newscat as a scikit-learn classifier and transformer that take texts."""

import re
from collections.abc import Iterable
from numbers import Integral
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, clone
from sklearn.model_selection import cross_val_predict
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets, is_multilabel, unique_labels
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d

from newscat.exceptions import UsageError
from newscat.model.model import Model, load
from newscat.tables.columns import Columns
from newscat.tables.raw import from_arrow
from newscat.tables.stories import StorySource
from newscat.taxonomy.tree import label_key
from newscat.text.stories import Texts, to_large_strings
from newscat.training.api import ModelOrFile, train
from newscat.training.options import TrainOptions
from newscat.types import path_text
from newscat.utils.jit import Array

type TextInput = Iterable[str | None] | Iterable[Iterable[str | None]] | Array | pa.Table
_NO_TAG = "no tag"
"""The category of a text with none of the labels, since training skips a row without a category."""
_MIN_PROBABILITY = 1e-30


class NewsClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """X is a sequence of texts, one column of texts, or two columns: title and text.

    y is a label for each text, or an indicator matrix [text, label]. Each distinct label is a class of its
    own: `/` and `|` mean nothing here. The parameters are those of `newscat train`, and None leaves a choice
    to the data. `base` is a model, its file or "bundled", to use as a source of features. After `fit`,
    `model_` is an ordinary model that can be saved and explained.
    """

    _buffered: pa.Table | None
    _is_multilabel: bool

    def __init__(
        self,
        *,
        method: str = "maxent",
        ngrams: int | None = None,
        char_ngrams: tuple[int, int] | None = None,
        min_stories: int | None = None,
        epochs: int | None = None,
        rate: float | None = None,
        balance: float | None = TrainOptions.balance,
        encoder: str | None = None,
        base: ModelOrFile | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.method = method
        self.ngrams = ngrams
        self.char_ngrams = char_ngrams
        self.min_stories = min_stories
        self.epochs = epochs
        self.rate = rate
        self.balance = balance
        self.encoder = encoder
        self.base = base
        self.random_state = random_state

    def fit(
        self,
        X: TextInput,
        y: ArrayLike,
        unlabelled: TextInput | None = None,
        *,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train on `X` and `y`. `unlabelled`, shaped like `X`, gives word vectors.

        `sample_weight` [text] is relative, and applies after `balance`; 0 leaves a text out.
        Raises ValueError for invalid input, a single class, or a parameter that does not apply.
        """
        labels = _validate_labels(y)
        classes = unique_labels(labels)
        names = _assign_names({}, classes)
        table = _build_training_table(X, labels, names, sample_weight)
        if len(table["category"].unique()) < 2:
            raise UsageError("Training needs texts of at least two classes, but y has only one class.")
        pool = None if unlabelled is None else _to_table(unlabelled)
        self.model_ = self._train_model(table, pool, is_multilabel=labels.ndim == 2)
        self.classes_, self._names, self._buffered, self._is_multilabel = (
            classes,
            names,
            None,
            labels.ndim == 2,
        )
        return self

    def partial_fit(
        self,
        X: TextInput,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Fine-tune on a batch. A class may first appear in any batch, whether or not `classes` lists it.

        After the first model, `rate` and `epochs`, relative to their defaults, multiply the batch's weight
        against what the model has learned so far.
        """
        labels = _validate_labels(y)
        if getattr(self, "_is_multilabel", has_matrix := labels.ndim == 2) != has_matrix:
            raise UsageError("y must be an indicator matrix in all batches or in none.")
        known_classes = [known for known in (classes, getattr(self, "classes_", None)) if known is not None]
        all_classes = unique_labels(unique_labels(labels), *known_classes)
        names = _assign_names(getattr(self, "_names", {}), all_classes)
        table = _build_training_table(X, labels, names, sample_weight)
        if hasattr(self, "model_"):
            self.model_ = self._fine_tune_model(table)
        else:
            if buffered := getattr(self, "_buffered", None):
                table = pa.concat_tables([buffered, table])
            # Training needs two classes, so texts are buffered until a second one appears.
            is_single_class = len(table["category"].unique()) < 2
            if not is_single_class:
                self.model_ = self._train_model(table, None, is_multilabel=has_matrix)
            self._buffered = table if is_single_class else None
        self.classes_, self._names, self._is_multilabel = all_classes, names, has_matrix
        return self

    def predict_proba(self, X: TextInput) -> Array:
        """Return probabilities [text, class], in the order of `classes_`; 0 for a class without samples."""
        check_is_fitted(self, "classes_")
        table = _to_table(X)
        if self._buffered:
            by_name = dict.fromkeys(self._buffered["category"][0].as_py().split("|"), np.ones(len(table)))
        else:
            model = self.model_
            by_path = model.probabilities(table["text"], table["title"]) * model.trained_columns
            by_name = dict(zip(map(path_text, model.tree.paths), by_path.T, strict=True))
        zeros = np.zeros(len(table))
        columns = [by_name.get(self._names[label], zeros) for label in self.classes_.tolist()]
        probabilities = np.column_stack(columns).astype(np.float64)
        if not self._is_multilabel:
            probabilities /= probabilities.sum(axis=1, keepdims=True)
        return probabilities

    def decision_function(self, X: TextInput) -> Array:
        """Return log probabilities [text, class]; log odds for an indicator y, and [text] for two classes."""
        probabilities = self.predict_proba(X)
        scores: Array = np.log(probabilities + _MIN_PROBABILITY)
        if self._is_multilabel:
            scores -= np.log(1 - probabilities + _MIN_PROBABILITY)
        elif len(self.classes_) == 2:
            scores = scores[:, 1] - scores[:, 0]
        return scores

    def predict(self, X: TextInput) -> Array:
        """Return each text's most probable class, without abstaining, or an indicator matrix like y."""
        probabilities = self.predict_proba(X)
        labels: Array = (
            (probabilities > 0.5).astype(int)
            if self._is_multilabel
            else self.classes_[probabilities.argmax(axis=1)]
        )
        return labels

    def __sklearn_tags__(self) -> Tags:
        tags = _accept_texts(super().__sklearn_tags__())
        tags.classifier_tags.multi_label = True
        return tags

    def _draw_seed(self) -> int:
        state = self.random_state
        return int(state if isinstance(state, Integral) else check_random_state(state).randint(2**31))

    def _train_model(self, table: pa.Table, unlabelled: pa.Table | None, *, is_multilabel: bool) -> Model:
        changes = {} if self.ngrams is None else {"ngrams": self.ngrams}
        if self.char_ngrams is not None:
            changes["shortest_piece"], changes["longest_piece"] = self.char_ngrams
        options = TrainOptions(
            method=self.method,
            tags=is_multilabel or None,
            term_changes=changes,
            min_stories=self.min_stories,
            epochs=self.epochs,
            rate=self.rate,
            balance=self.balance,
            encoder=self.encoder,
            seed=self._draw_seed(),
        )
        source, base = _to_source(table), self.base
        return train(source, options=options, base=base, separate=base is not None, unlabelled=unlabelled)

    def _fine_tune_model(self, table: pa.Table) -> Model:
        defaults = TrainOptions(method=self.method).with_size_defaults(len(table))
        chosen = TrainOptions(method=self.method, rate=self.rate, epochs=self.epochs)
        chosen.check_supported(self.method)
        chosen = chosen.with_size_defaults(len(table))
        factor = (chosen.rate or 1) / (defaults.rate or 1) * (chosen.epochs or 1) / (defaults.epochs or 1)
        options = TrainOptions(seed=self._draw_seed(), balance=self.balance, min_stories=self.min_stories)
        return train(_to_source(table, factor), base=self.model_, options=options)


class NewsTransformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns texts, given as for NewsClassifier, into a column of probabilities for each category.

    `model` is a NewsClassifier to fit to y, by default one with no parameters set. Or it is a trained
    model, its file or "bundled", which needs no y. `cv` is as in `cross_val_predict`.
    """

    def __init__(self, model: NewsClassifier | ModelOrFile | None = None, *, cv: object = 5) -> None:
        self.model = model
        self.cv = cv

    def fit(self, X: TextInput, y: ArrayLike | None = None) -> Self:
        """Fit or load `model`, as `model_`. Raises ValueError if it is a classifier and `y` is None."""
        model = NewsClassifier() if self.model is None else self.model
        self.model_: NewsClassifier | Model
        if isinstance(model, NewsClassifier):
            self.model_ = clone(model).fit(X, y)
        else:
            self.model_ = model if isinstance(model, Model) else load(model)
        return self

    def fit_transform(self, X: TextInput, y: ArrayLike | None = None) -> Array:
        """Fit, and return out-of-fold probabilities, so that a later step does not see leaked labels."""
        table = _to_table(X)
        if isinstance(model := self.fit(table, y).model_, Model):
            return self.transform(table)
        cells = np.column_stack([column.to_numpy() for column in table.columns])
        return np.asarray(cross_val_predict(model, cells, y, cv=self.cv, method="predict_proba"))

    def transform(self, X: TextInput) -> Array:
        """Return probabilities [text, category]."""
        check_is_fitted(self)
        if isinstance(self.model_, NewsClassifier):
            return self.model_.predict_proba(X)
        table = _to_table(X)
        return self.model_.probabilities(table["text"], table["title"])

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return the categories' names."""
        check_is_fitted(self)
        model = self.model_
        names = map(path_text, model.tree.paths) if isinstance(model, Model) else map(str, model.classes_)
        return np.array(list(names), object)

    def __sklearn_tags__(self) -> Tags:
        return _accept_texts(super().__sklearn_tags__())


def _accept_texts(tags: Tags) -> Tags:
    tags.input_tags.string, tags.input_tags.two_d_array = True, False
    return tags


def _validate_labels(y: ArrayLike | None) -> Array:
    """y as labels [text], or as a boolean matrix [text, label]."""
    if y is None:
        raise UsageError("NewsClassifier requires y to be passed, but the target y is None.")
    if is_multilabel(y):
        return np.asarray(sparse.csr_array(y).toarray() if sparse.issparse(y) else y) > 0
    labels: Array = column_or_1d(y, warn=True)
    check_classification_targets(labels)
    if not len(labels):
        raise UsageError("There are no texts to learn from.")
    return labels


def _build_training_table(
    X: TextInput, labels: Array, names: dict[object, str], sample_weight: ArrayLike | None
) -> pa.Table:
    """The titles, texts, categories and weights, with mean 1, of the rows whose weight is not 0."""
    table = _to_table(X)
    weights = np.ones(len(table))
    if sample_weight is not None:
        weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.ndim != 1 or (weights < 0).any() or not weights.any():
        raise UsageError("`sample_weight` must be a non-negative number for each text, and not all zero.")
    check_consistent_length(range(len(table)), labels, weights)
    if labels.ndim == 2:
        cells = ["|".join(names[tag] for tag in np.flatnonzero(row).tolist()) or _NO_TAG for row in labels]
    else:
        cells = [names[label] for label in labels.tolist()]
    table = table.append_column("category", pa.array(cells))
    return table.append_column("weight", pa.array(weights / weights[weights > 0].mean())).filter(weights > 0)


def _to_table(X: TextInput) -> pa.Table:
    """X as a table of titles and texts."""
    if isinstance(X, str | bytes):
        raise UsageError("Expected a list of texts, not a single one.")
    parts: list[Texts] = [X]
    if isinstance(X, pa.Table):
        parts = X.columns
    elif not isinstance(X, pa.Array | pa.ChunkedArray):
        cells = np.asarray(X if hasattr(X, "shape") else list(X), object)
        parts = list(cells.T) if cells.ndim == 2 else [cells]
    if not 1 <= len(parts) <= 2:
        raise UsageError(f"X must be texts, or titles and texts, not {len(parts)} columns.")
    *titles, texts = map(to_large_strings, parts)
    return pa.table({"title": titles[0] if titles else pa.nulls(len(texts), texts.type), "text": texts})


def _assign_names(names: dict[object, str], classes: Array) -> dict[object, str]:
    """Each class's category: its label, changed only where newscat would split it or merge it."""
    names, used_keys = dict(names), set(map(label_key, names.values()))
    for label in classes.tolist():
        if label not in names:
            name = base_name = " ".join(re.sub("[|,;]", " ", str(label)).split()) or "blank"
            while label_key(name) in used_keys:
                name = f"{base_name} {len(used_keys)}" if name == base_name else f"{name}'"
            names[label] = name
            used_keys.add(label_key(name))
    return names


def _to_source(table: pa.Table, weight_factor: float = 1) -> StorySource:
    table = table.drop_columns("weight").append_column("weight", [table["weight"].to_numpy() * weight_factor])
    # Unlike `open_stories`, this does not decode class names such as "[1, 2]" or "1.0".
    roles = {name: index for index, name in enumerate(table.column_names)}
    return StorySource([from_arrow(table)], [roles], Columns(flat=True))
