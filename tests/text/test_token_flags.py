import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from newscat.exceptions import UsageError
from newscat.text.kernels import UNIT_STRENGTH
from newscat.text.stories import Stories
from newscat.text.terms import LocatedStory, decode_terms, extract_terms
from newscat.text.tokenizer import TermSettings, format_term

TEXTS = st.lists(st.sampled_from([*"aB9 é.\x01北京", " a b ", "大学"]), max_size=14).map("".join)


def get_strengths(text, title="", **options):
    stories, settings = Stories.from_texts([text], [title]), TermSettings(**options)
    terms = extract_terms(stories, settings)
    names = decode_terms(stories, settings, terms.hashes, np.zeros(len(terms.hashes), int)).to_pylist()
    return dict(zip(map(format_term, names), terms.strengths / UNIT_STRENGTH, strict=True))


def test_stop_words_are_part_of_no_term():
    assert [*get_strengths("The cat of Rome sat", stop_words=["the", "OF"])] == [
        "cat",
        "rome",
        "rome sat",
        "sat",
    ]
    assert [*get_strengths("I don't care", stop_words=["don't"], ngrams=1)] == ["i", "care"]


def test_a_dictionary_keeps_phrases_and_patterns_whole():
    assert [*get_strengths("new PIXEL 9 case", dictionary=["Pixel 9"])] == [
        *("new", "new pixel 9", "pixel 9", "pixel 9 case", "case")
    ]
    actual = get_strengths("é 128 GB or 9 lives", "Only 64 gb", dictionary=[r"/\d+ GB/"], ngrams=1)
    assert [*actual] == ["only", "64 gb", "e", "128 gb", "or", "9", "lives"]
    assert [*get_strengths("the Who", dictionary=["the who"], stop_words=["the"])] == ["the who"]


def test_a_location_spans_the_whole_phrase():
    located = LocatedStory(Stories.from_texts(["a Pixel 9"]), TermSettings(ngrams=1, dictionary=("pixel 9",)))
    assert [(location.words, location.span) for (location,) in located.terms.values()] == [
        ("a", (0, 1)),
        ("pixel 9", (2, 9)),
    ]


@pytest.mark.parametrize(
    ("entry", "message"), [("/(a/", "not usable"), ("a b c d e f g h i", "over 8 words")]
)
def test_a_bad_dictionary_entry_is_named(entry, message):
    with pytest.raises(UsageError, match=message):
        get_strengths("a", dictionary=[entry])


def test_proper_names_have_more_weight():
    actual = get_strengths(
        "Fans met Émile in town. Later we saw Москва", "Big News Today", name_weight=2, ngrams=1
    )
    assert {name for name, strength in actual.items() if strength == 2} == {"emile", "москва"}


def test_position_and_repeats():
    actual = get_strengths("a b c a", "t", ngrams=1, title_weight=2, half_weight_after=2, repeats=True)
    assert actual == pytest.approx({"t": 2, "a": 1 + np.log(2), "b": 2 / 3, "c": 1 / 2}, abs=0.03)


def test_chinese_words():
    pytest.importorskip("jieba")
    actual = get_strengths("é，我们喜欢图书馆", segment_chinese=True)
    assert {"图书馆", "喜欢图书馆", "馆"} <= actual.keys()
    assert "欢图" not in actual


@given(st.lists(st.tuples(TEXTS, TEXTS), max_size=6))
def test_flags_are_the_same_in_any_batch(rows):
    settings = TermSettings(
        3, 2, 3, name_weight=2, stop_words=("9",), dictionary=("a b", "/[9北].*京/", "/x*/")
    )
    backwards = Stories.from_texts([text for text, _ in rows], [title for _, title in rows])[
        np.arange(len(rows))[::-1]
    ]
    together = extract_terms(backwards, settings)
    for row, (text, title) in enumerate(reversed(rows)):
        alone, term_range = (
            extract_terms(Stories.from_texts([text], [title]), settings),
            slice(*together.offsets[row : row + 2]),
        )
        assert together.hashes[term_range].tolist() == alone.hashes.tolist()
        assert together.strengths[term_range].tolist() == alone.strengths.tolist()
