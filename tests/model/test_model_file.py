"""A damaged model or an odd Arrow array never reaches the kernels, which do not check bounds."""

import json
import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import newscat
from newscat.exceptions import NewscatError
from newscat.model.file import FORMAT_VERSION, ModelFile, pack_model

ROOT = Path(__file__).parents[2]
TEXTS = [
    "My card was charged twice",
    "",
    "The app crashes when I log in",
    "Where is my parcel? 包裹",
    "refund",
]
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-5, 2**40) | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=5,
)


@pytest.fixture(scope="module")
def model():
    return newscat.train(ROOT / "samples" / "tickets.csv")


@pytest.fixture(scope="module")
def model_parts(model):
    file = ModelFile(model.to_bytes(), "model")
    return file.header, {name: file.read_array(name) for name in file.header["arrays"]}


def assert_refused_or_usable(content):
    try:
        model = newscat.Model.from_bytes(content)
        verdicts = model.classify(TEXTS * 400)
        model.explain(TEXTS[0])
        model.word_shares("card")
        model.telling_terms(model.tree.paths[0])
    except NewscatError:
        return
    assert all(0 <= verdict.confidence <= 1 for verdict in verdicts)


def test_a_saved_model_is_the_same_model(model, tmp_path):
    model.save(tmp_path / "saved.newscat")
    loaded = newscat.load(tmp_path / "saved.newscat")
    assert list(loaded.classify(TEXTS)) == list(model.classify(TEXTS))
    assert loaded.to_bytes() == model.to_bytes()


@pytest.mark.parametrize("content", [b"", b"text,category\n", b"PK\x05\x06" + bytes(18), b"\x80\x04K\x01."])
def test_another_kind_of_file_is_refused_by_name(content, tmp_path):
    (path := tmp_path / "odd.newscat").write_bytes(content)
    with pytest.raises(NewscatError, match=r"odd\.newscat is not a newscat model"):
        newscat.load(path)


def test_an_oversized_or_newer_model_is_refused(model_parts, tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(2**31)
    with pytest.raises(NewscatError, match="larger than a model may be"):
        newscat.load(tmp_path / "huge")
    with pytest.raises(NewscatError, match="newer newscat"):
        newscat.Model.from_bytes(
            pack_model(model_parts[0] | {"newscat_model": FORMAT_VERSION + 1}, model_parts[1])
        )


def test_truncated_or_corrupted_bytes(model):
    content, rng = model.to_bytes(), random.Random(0)
    for _ in range(60):
        index = rng.randrange(len(content))
        with pytest.raises(NewscatError):
            newscat.Model.from_bytes(content[:index])
        assert_refused_or_usable(content[:index] + bytes([rng.randrange(256)]) + content[index + 1 :])


def test_corrupted_arrays_with_a_valid_checksum(model_parts):
    header, arrays = model_parts
    for name, array in arrays.items():
        changes = [
            array[:-1],
            array[:0],
            np.append(array, array[:1]),
            array[::-1].copy(),
            np.zeros_like(array),
        ]
        changes += [np.full(array.nbytes, 255, np.uint8).view(array.dtype), array.view(np.uint8)]
        changes += [np.full(len(array), 100, kind) for kind in ("i1", "u4", "f4")]
        for changed in changes:
            assert_refused_or_usable(pack_model(header, arrays | {name: changed}))


@settings(max_examples=150)
@given(st.data(), JSON_VALUES)
def test_changed_headers(model_parts, data, value):
    header = node = json.loads(json.dumps(model_parts[0]))
    key = data.draw(st.sampled_from(sorted(set(header) - {"arrays"})))
    while isinstance(node[key], dict) and node[key] and data.draw(st.integers(0, 3)):
        node = node[key]
        key = data.draw(st.sampled_from(sorted(node)))
    node[key] = value
    assert_refused_or_usable(pack_model(header, model_parts[1]))


@settings(max_examples=40)
@given(
    st.lists(st.none() | st.sampled_from(TEXTS) | st.text(), max_size=8), st.integers(0, 8), st.integers(0, 8)
)
def test_every_kind_of_arrow_array_reads_as_its_strings(model, texts, start, cut):
    expected = list(model.classify([text or "" for text in texts[start:]]))
    plain = pa.array(texts, pa.string())
    kinds = (
        plain,
        plain.cast(pa.large_string()),
        pa.array(texts, pa.string_view()),
        plain.dictionary_encode(),
    )
    for array in kinds:
        assert list(model.classify(array[start:])) == expected
        assert list(model.classify(pa.chunked_array([array[:cut], array[cut:]])[start:])) == expected


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
def test_array_with_invalid_offsets_is_refused(model, kind):
    offsets = np.array([0, 10**6, 4], np.int32 if kind == pa.string() else np.int64)
    array = pa.Array.from_buffers(kind, 2, [None, pa.py_buffer(offsets), pa.py_buffer(b"card")])
    for given_as in (array, pa.chunked_array([array, array])):
        with pytest.raises(NewscatError):
            model.classify(given_as)
