"""Labels as other tools export them."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from newscat.exceptions import NewscatError
from newscat.tables.columns import Columns
from newscat.tables.labelled import LabelledTable
from newscat.tables.labels import format_labels
from newscat.tables.stories import open_stories
from newscat.taxonomy.tree import Tree


def read_labels(label_columns, **options):
    """Return the labels of each row, or None for a skipped row."""
    row_count = len(next(iter(label_columns.values())))
    columns = {"text": ["words"] * row_count, **label_columns}
    source = open_stories(columns, Columns(**options), labelled=True)
    data = LabelledTable.of(source, source.read(), None)
    labels = {
        row: format_labels(data.labels(index)) for index, row in enumerate(data.table["row"].to_pylist())
    }
    return [labels.get(row + 1) for row in range(row_count)]


@pytest.mark.parametrize(
    "cells",
    [
        ["['a']", "['a', 'b']", "[]"],
        ["['a']", "['a'\n 'b']", "[]"],
        ["[np.str_('a')]", "[np.str_('a'), np.str_('b')]", ""],
        ['["a"]', '["a","b"]', None],
        ["('a',)", "{'b', 'a'}", "()"],
        ["a", 'c("a", "b")', ""],
        ["{a}", "{a,b}", "{}"],
        ["[a]", "[a, b]", "[]"],
        [["a"], ["a", "b"], []],
        pytest.param([np.array(["a"]), {"a", "b"}, None], id="array and set"),
        [{"a": 1, "b": 0}, {"a": 1.0, "b": 0.9}, None],
        ['{"a": true, "b": false}', "{'a': True, 'b': 1, 'c': None}", ""],
    ],
    ids=str,
)
def test_list_cells(cells):
    assert read_labels({"label": cells}) == ["a", "a|b", None]


@given(
    st.lists(st.text("aé😀'\"\\,[]:", min_size=1), min_size=1, max_size=3, unique=True),
    st.sampled_from([repr, json.dumps]),
)
def test_quoted_list_items_are_unescaped(names, serialize):
    source = open_stories({"text": ["words"], "label": [serialize(names)]}, labelled=True)
    assert source.read()["category"].to_pylist() == ["|".join(names)]


@pytest.mark.parametrize(
    "cells", [["[URGENT]", "(none)", "(1)"], ["Arts, Film", "Arts", "1,5"], ["007", "7.0", "7.10", "7.1"]]
)
def test_other_labels_stay_as_typed(cells):
    assert read_labels({"label": cells}) == cells


def test_commas_separate_labels_that_also_occur_alone():
    assert read_labels({"label": ["a", "b", "a, b", "B;a"]}) == ["a", "b", "a|b", "a|b"]
    assert read_labels({"label": ["a/x", "b", "b, a/x"]}, flat=True) == ["a/x", "b", "a/x|b"]


def test_whole_numbers_are_one_label_in_any_spelling():
    assert read_labels({"label": ["1", "1.0", "1", "x/2.0", "x/2", "x/2"]}) == ["1"] * 3 + ["x/2"] * 3
    assert read_labels({"label": ["1.0", "2.000e+00", "007", "nan"]}) == ["1", "2", "007", None]
    stored = Tree.from_paths([("1",), ("1.0",), ("2.0",)])
    assert [stored.find(label) for label in ("1", "1.0", "2")] == list(stored.paths)
    assert stored.merged(stored) == stored


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([[0, 0, 1], [1, 1, 0], [0, 0, 0]], ["2", "0|1", "misc"]),
        (["[0. 1.]", "[1. 0.]"], ["1", "0"]),
        ([[0.3, 0.4, 0.3], [0.9, 0.1, 0.0]], ["1", "0"]),
        ([[0, 1], [27], [1]], ["0|1", "27", "1"]),
    ],
)
def test_vectors_and_lists_of_ids(cells, expected):
    assert read_labels({"label": cells}) == expected


def test_spacy_categories():
    assert read_labels({"cats": [{"SPAM": 1.0}, {"SPAM": 0.0}]}) == ["SPAM", "misc"]
    assert read_labels({"cats": [{"a": "1.0", "b": "0"}, {"a": None, "b": "0"}]}) == ["a", None]
    with pytest.raises(NewscatError, match=r"row 1: .* not all numbers"):
        read_labels({"cats": [{"a": "n/a"}]})


def test_final_punctuation_and_spreadsheet_errors():
    assert read_labels({"label": ["billing", "billing.", "#N/A", "NA"]}) == ["billing", "billing", None, "NA"]


def test_one_hot_columns():
    columns = {"id": [1, 2, 3, 4], "a": [1, 1, 0, None], "b": ["", "x", "no", ""]}
    assert read_labels(columns) == read_labels(columns, category=["a", "b"]) == ["a", "a|b", "misc", None]
    dummies = pd.get_dummies(pd.DataFrame({"label": ["a", "b"], "urgent": [1, 1]})).to_dict("list")
    assert read_labels(dummies) == ["a", "b"]
    with pytest.raises(NewscatError, match="row 4: the one-hot column 'b' holds '7'"):
        read_labels({"a": [1, 0, 1, 0], "b": [0, "１", 0, 7]})


def test_flags_beside_a_likely_label_column_are_not_labels():
    columns = {"Reason": ["x1", "x2", "x1", "x2"], "vip": [1, 1, 0, 0], "open": [1, 0, 1, 0]}
    with pytest.raises(NewscatError, match="no category column"):
        read_labels(columns)


def test_several_label_columns_are_combined():
    assert read_labels({"first": ["a", "b"], "second": ["c", None]}, category=["first", "second"]) == [
        "a|c",
        "b",
    ]
