"""`newscat.train`: selects the trainer for its arguments and runs the training pipeline."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Unpack

from newscat.exceptions import UsageError
from newscat.model.model import Model, load
from newscat.model.verdict_columns import get_remembered_columns
from newscat.storage.corpus import replace_databases_with_tables
from newscat.tables.columns import ColumnArguments, Columns
from newscat.tables.stories import StorySource, open_stories, resolve_columns
from newscat.tables.taxonomy import TreeInput, load_tree
from newscat.training.base_languages import select_base_language
from newscat.training.dataset import StoryInput, read_labelled
from newscat.training.distributed.trainer import create_sharded_trainer
from newscat.training.few_shot import create_few_shot_trainer, create_transfer_trainer
from newscat.training.fine_tuning import create_fine_tuner
from newscat.training.options import TrainOptions
from newscat.training.pipeline import Trainer, read_examples, run_pipeline
from newscat.types import ProgressCallback, ignore_progress

if TYPE_CHECKING:
    from distributed import Client

ModelOrFile = Model | str | os.PathLike[str]


def resolve_model(model: ModelOrFile | None) -> Model | None:
    """Load `model` if it is a path or "bundled"; otherwise return it unchanged."""
    return model if model is None or isinstance(model, Model) else load(model)


def open_source(source: StoryInput, columns: Columns | None = None, *, labelled: bool) -> StorySource:
    """Like `open_stories`, but `source` may also name newscat databases."""
    return open_stories(replace_databases_with_tables(source, labelled=labelled), columns, labelled=labelled)


def build_columns(source: StoryInput, arguments: ColumnArguments, model: Model | None = None) -> Columns:
    """Return the options for reading `source`: `arguments`, with the columns of `model` as defaults."""
    return resolve_columns(source, arguments, get_remembered_columns(model) if model else {})


def open_unlabelled(source: StoryInput, labelled: StorySource) -> StorySource:
    """Open `source`, preferring the text columns of `labelled`."""
    return open_source(source, Columns(remembered=labelled.get_column_names()), labelled=False)


def remember_columns(model: Model, stories: StorySource) -> Model:
    """Return `model` with the column names of `stories`, which `classify` and `evaluate` then look for."""
    return replace(model, about={**model.about, "columns": stories.get_column_names()})


def train(
    source: StoryInput,
    *,
    tree: TreeInput | None = None,
    options: TrainOptions | None = None,
    base: ModelOrFile | None = None,
    separate: bool = False,
    unlabelled: StoryInput | None = None,
    client: Client | None = None,
    report: ProgressCallback | None = None,
    **column_arguments: Unpack[ColumnArguments],
) -> Model:
    """Train a model on labelled stories.

    Args:
        source: A file, a directory, a database, a list of those, a data frame or a dict of columns.
        tree: The categories, as a `Tree`, a file or a dict. By default, those that the labels name.
        options: Each option that is set either applies or is refused.
        base: A model to fine-tune. It gains the categories that only `tree` or the labels name.
        separate: Use `base` only as a source of features, for a model of the new categories alone.
        unlabelled: Stories for word vectors and label propagation. Fine-tuning keeps their predictions.
        client: A Dask client. The model is the same with any number of workers.
        report: Called with (step, done, total).
        column_arguments: `text_column`, `category_column` and the other `ColumnArguments`.

    Raises:
        UsageError: An option or `client` does not apply in this mode.
        NewscatError: The input is unreadable, or too small or too large for this mode.
    """
    options, report = options or TrainOptions(), report or ignore_progress
    base = resolve_model(base)
    stories = open_source(source, build_columns(source, column_arguments, base), labelled=True)
    if separate and base is None:
        raise UsageError("`separate` needs `base`.")
    tree = None if tree is None else load_tree(tree)
    if base is not None and not separate:
        tree = base.tree.merged(tree or base.tree)
    if base is not None and not base.lexicon.totals.any():
        # A keyword-only model has no weights to start from, so it contributes only its tree.
        tree, base = read_labelled(stories).to_dataset(tree, options, extend=True).tree, None

    mode = options.method
    if base is not None:
        mode = "separate" if separate else "base"
    elif unlabelled is not None and mode != "embed":
        mode = "unlabelled"
    options.check_supported(mode)

    trainer: Trainer
    if base is None and unlabelled is None and mode != "embed":
        trainer = create_sharded_trainer(stories, tree, options, client, report)
    elif client is not None:
        raise UsageError('`client` does not apply with `base`, `unlabelled` or `method="embed"`.')
    else:
        pool = None if unlabelled is None else open_unlabelled(unlabelled, stories)
        samples, pool_sample = read_examples(stories, pool, options.seed, report)
        if base is None:
            trainer = create_few_shot_trainer(samples, tree, pool_sample, options, report)
        else:
            base = select_base_language(base, samples.stories)
            create_trainer = create_transfer_trainer if separate else create_fine_tuner
            trainer = create_trainer(base, samples, tree, pool_sample, options, report)
    return run_pipeline(trainer, options, about={"columns": stories.get_column_names()})
