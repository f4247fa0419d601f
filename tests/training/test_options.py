"""Every option either changes the model or is refused by name, in every mode."""

from dataclasses import fields, replace
from functools import cache

import numpy as np
import pyarrow as pa
import pytest
from synthetic_news import generate_table, get_subject_words

import newscat
from newscat import NewscatError, TrainOptions, Tree
from newscat.exceptions import UsageError
from newscat.model.embedding import DEFAULT_ENCODER, open_encoder
from newscat.text.tokenizer import TermSettings
from newscat.training.distributed import sharding
from newscat.training.options import METHODS, SUPPORTED_OPTIONS

CHANGES = {
    "method": {"method": "bayes"},
    "encoder": {"encoder": "./no-such-encoder"},
    "seed": {"seed": 1},
    "tags": {"tags": True},
    "terms": {"terms": TermSettings(ngrams=1)},
    "term_changes": {"term_changes": {"ngrams": 1}},
    "scale": {"scale": "none"},
    "clarity": {"clarity": 1.5},
    "min_stories": {"min_stories": 4},
    "max_terms": {"max_terms": 50},
    "select": {"select": "gain-ratio", "max_terms": 50},
    "epochs": {"epochs": 2},
    "rate": {"rate": 0.3},
    "start": {"start": 0.1},
    "blend": {"blend": 2},
    "margin": {"margin": 8},
    "leave_out": {"leave_out": 8},
    "lean": {"lean": 8},
    "dropout": {"dropout": 0.5},
    "distrust": {"distrust": 2},
    "max_shards": {"max_shards": 1},
    "balance": {"balance": 0.2},
    "resample": {"resample": True, "balance": 0.9},
    "costs": {"costs": {"weather": 4}},
    "publisher_balance": {"publisher_balance": 1},
    "prune": {"prune": 3},
    "max_size": {"max_size": 25_000},
    "calibrate": {"calibrate": False},
}
"""By field: a non-default value, and any option that it needs in order to have an effect."""
MODES = [*SUPPORTED_OPTIONS, "bootstrap", "bootstrap-base", "bootstrap-separate"]
SUBJECT_SIZES = {"sport": 90, "money": 50, "weather": 20}
SUBJECTS = list(SUBJECT_SIZES)


def make_table(scale, seed):
    """Imbalanced by category and by publisher, with words of other subjects as noise."""
    table = pa.concat_tables(
        generate_table([name], size * scale, seed) for name, size in SUBJECT_SIZES.items()
    )
    random, texts = np.random.default_rng(seed), table["text"].to_pylist()
    noisy = [f"{text} {random.choice(texts)[:20]}" for text in texts]
    publishers = random.choice(["large", "small"], len(table), p=[0.8, 0.2])
    return pa.table({"text": noisy, "category": table["category"], "publisher": publishers})


LABELLED, UNLABELLED = make_table(1, seed=0), make_table(2, seed=1).drop_columns("category")


@cache
def train_base():
    return newscat.train(generate_table(["sport", "music"], 30, seed=2))


def train_in_mode(mode, options):
    if mode in METHODS:
        options = options if options.method != "maxent" else replace(options, method=mode)
        return newscat.train(LABELLED[::4] if mode == "embed" else LABELLED, options=options)
    if mode == "unlabelled":
        return newscat.train(LABELLED, unlabelled=UNLABELLED, options=options)
    if mode in ("base", "separate"):
        return newscat.train(LABELLED, base=train_base(), separate=mode == "separate", options=options)
    categories = {name: {"keywords": get_subject_words(name)[:8]} for name in SUBJECTS}
    if mode == "bootstrap-separate":
        categories["sport"], categories["misc"] = {}, {}
    base = None if mode == "bootstrap" else train_base()
    return newscat.bootstrap(
        UNLABELLED, Tree.from_dict(categories), base=base, withheld=0, options=options
    ).model


@cache
def train_reference(mode, **options):
    return train_in_mode(mode, TrainOptions(**options))


@pytest.fixture(autouse=True)
def _prepare_mode(request, monkeypatch):
    monkeypatch.setattr(sharding, "TARGET_SHARD_STORIES", 100)
    if getattr(request.node, "callspec", None) and request.node.callspec.params.get("mode") == "embed":
        try:
            open_encoder(DEFAULT_ENCODER, download=True)
        except NewscatError as error:
            pytest.skip(str(error))


@pytest.mark.parametrize("name", [field.name for field in fields(TrainOptions)])
@pytest.mark.parametrize("mode", MODES)
def test_option_changes_the_model_or_is_refused_by_name(mode, name):
    changes = CHANGES[name]
    if name == "method" and mode in METHODS:
        changes = {"method": "svm" if mode == "bayes" else "bayes"}
    supported = SUPPORTED_OPTIONS[{"bootstrap": "maxent"}.get(mode, mode.removeprefix("bootstrap-"))]
    if name not in supported or (name == "tags" and mode.startswith("bootstrap")):
        with pytest.raises(UsageError, match="`ngrams`" if name == "term_changes" else f"`{name}`"):
            train_in_mode(mode, TrainOptions(**changes))
    elif name == "encoder":
        with pytest.raises(NewscatError, match="no-such-encoder"):
            train_in_mode(mode, TrainOptions(**changes))
    else:
        model = train_in_mode(mode, TrainOptions(**changes))
        reference = train_reference(
            mode, **{other: value for other, value in changes.items() if other != name}
        )
        assert replace(model, about={}).to_bytes() != replace(reference, about={}).to_bytes()
        assert len(model.to_bytes()) <= changes.get("max_size", np.inf)


@pytest.mark.parametrize("mode", MODES)
def test_cost_multiplies_the_odds_and_changes_only_the_bias(mode):
    reference, model = train_reference(mode), train_in_mode(mode, TrainOptions(costs={"weather": 4}))
    column = model.layout.columns["weather",]
    assert np.array_equal(model.weights.levels.values, reference.weights.levels.values)
    assert np.flatnonzero(model.weights.biases != reference.weights.biases).tolist() == [column]
    texts = UNLABELLED["text"][::8]
    before, after = (
        np.log(each.probabilities(texts)[:, : each.layout.top_count]) for each in (reference, model)
    )
    other = model.layout.columns["money",]
    ratios = np.exp(after[:, column] - after[:, other] - before[:, column] + before[:, other])
    assert np.median(ratios) == pytest.approx(4, rel=0.15)


@pytest.mark.parametrize("mode", ["unlabelled", "embed"])
def test_clarity_scale_is_refused_without_class_counts(mode):
    with pytest.raises(UsageError, match='`scale="clarity"`'):
        train_in_mode(mode, TrainOptions(scale="clarity"))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("story_count", [100, 10**6])
def test_defaults_set_only_supported_options(method, story_count):
    options = TrainOptions(method=method, scale="idf").with_size_defaults(story_count)
    changed = {name for name, value in vars(options).items() if value != getattr(TrainOptions(), name)}
    assert "terms" in changed
    assert changed <= SUPPORTED_OPTIONS[method]
