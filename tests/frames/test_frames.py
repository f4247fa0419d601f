"""Data frames of each library go in, and come back as the same type."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
from cli_runner import TICKETS

import newscat
from newscat.exceptions import NewscatError, UsageError
from newscat.frames.adapter import open_frame
from newscat.frames.cells import as_list

TABLE = pa.csv.read_csv(TICKETS).rename_columns(["Verbatim", "Reason code"])
COLUMNS = TABLE.to_pydict()
NAMES = {"text_column": "Verbatim", "category_column": "Reason code"}
FRAME_BUILDERS = {
    "pandas": lambda columns: pd.DataFrame(columns).rename(index=lambda number: f"t{number // 2}"),
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "arrow": pa.table,
    "batch": pa.record_batch,
    "dict": dict,
    "rows": lambda columns: pa.table(columns).to_pylist(),
}


def read_frame(source):
    frame = open_frame(source)
    return {name: as_list(frame.read_column(index)) for index, name in enumerate(frame.names)}


@pytest.fixture(scope="module")
def model():
    return newscat.Model.from_bytes(newscat.train(TABLE, **NAMES).to_bytes())


@pytest.mark.parametrize("kind", FRAME_BUILDERS)
def test_classify_returns_the_same_type_with_one_verdict_per_row(model, kind):
    source = FRAME_BUILDERS[kind](COLUMNS)
    result = model.classify(source, text_column="Verbatim")
    assert type(result) is type(source)
    assert read_frame(result) == COLUMNS | model.classify(COLUMNS["Verbatim"]).to_arrow().to_pydict()
    assert read_frame(source) == COLUMNS


@pytest.mark.parametrize("kind", FRAME_BUILDERS)
def test_every_type_trains_the_same_model(model, kind):
    assert newscat.train(FRAME_BUILDERS[kind](COLUMNS), **NAMES).to_bytes() == model.to_bytes()


def test_pandas_index_and_columns_are_unchanged(model):
    frame = pd.DataFrame(
        {
            7: ["my parcel is late", np.nan, 404, pd.NA],
            "Predicted": pd.Categorical(["a", "b", "a", None]),
            "objects": [object(), {1}, 2, None],
        },
        index=pd.MultiIndex.from_tuples([("b", 1), ("b", 1), ("a", 9), ("a", 0)]),
    )
    result = model.classify(frame, text_column=7)
    pd.testing.assert_frame_equal(result[frame.columns], frame)
    assert list(result["newscat_predicted"]) == ["delivery", "", "", ""]
    assert (result["confidence"].dtype, len(model.classify(frame[:0], text_column=7))) == (float, 0)


def test_model_remembers_its_columns(model):
    columns = {"text": ["I forgot my password"], "verbatim": ["my parcel is late"]}
    assert model.classify(columns)["predicted"] == ["delivery"]
    assert model.classify(columns, text_column="text")["predicted"] == ["account"]
    assert model.classify({"text": columns["text"]})["predicted"] == ["account"]
    assert newscat.evaluate(TABLE, model, threshold=0).accuracy > 0.95
    with pytest.raises(NewscatError, match=r"`text_column`\. The model was trained on 'Verbatim'"):
        model.classify({"notes": ["a"]})


def test_several_text_columns_are_combined(model):
    columns = {"a": ["my parcel", None, "password"], "b": ["is late", "my invoice", None]}
    expected = model.classify(["my parcel\nis late", "my invoice", "password"]).to_arrow().to_pydict()
    assert model.classify(columns, text_column=["a", "b"]) == columns | expected


def test_series_is_a_list_of_texts(model):
    for series in (pd.Series(["my parcel is late"], index=["columns"]), pl.Series(["my parcel is late"])):
        assert [verdict.predicted for verdict in model.classify(series)] == ["delivery"]


def test_misused_arguments_are_refused(model):
    with pytest.raises(UsageError, match="not a whole table"):
        model.probabilities(pd.DataFrame(COLUMNS))
    with pytest.raises(UsageError, match="apply to a data frame"):
        model.classify(["a"], text_column="a")
    with pytest.raises(UsageError, match="from 1 to 2 rows"):
        model.classify({"text": ["a"], "id": [1, 2]})
    with pytest.raises(TypeError, match="Did you mean 'text_column'"):
        newscat.train(TABLE, text_colum="a")


def test_tree_may_be_a_dict():
    tree = {"billing": ["invoice"], "delivery": {"children": {"late": {"keywords": "zzyzx"}}}, "misc": None}
    rows = {"text": ["my invoice", "my parcel"], "label": ["billing", "delivery"]}
    model = newscat.train(rows, tree=tree)
    assert model.tree.nodes["billing",].keywords == ("invoice",)
    assert model.classify("zzyzx").predicted == "delivery/late"
    with pytest.raises(NewscatError, match="`tree`, under a: unknown key 'keyword'"):
        newscat.train(rows, tree={"a": {"keyword": []}})
