import unicodedata

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from newscat.exceptions import UsageError
from newscat.text import tokenizer
from newscat.text.phrases import PhraseFinder, hash_phrases
from newscat.text.stories import Stories, TextColumn
from newscat.text.terms import LocatedStory, decode_terms, extract_terms
from newscat.text.tokenizer import TermSettings

# The kernel's table is fixed, so draw from characters that every Python's Unicode has.
CHARACTERS = st.characters(codec="utf-8").filter(lambda c: unicodedata.ucd_3_2_0.category(c) != "Cn")
FRAGMENTS = [*"aZ9 ’'-é\u0301ßİ北京が한ก😀$?\u00ad\n", "http://", "https", "://", "x" * 39, "ﬃ"]
TEXTS = st.lists(st.sampled_from(FRAGMENTS) | CHARACTERS, max_size=30).map("".join)


def get_term_names(text, title="", **options):
    stories, term_settings = Stories.from_texts([text], [title]), TermSettings(**options)
    hashes = extract_terms(stories, term_settings).hashes
    return decode_terms(stories, term_settings, hashes, np.zeros(len(hashes), int)).to_pylist()


def compute_reference_terms(text, ngrams):
    tokens = tokenizer.split_words(text)
    return [
        " ".join(tokens[start : start + size])
        for start in range(len(tokens))
        for size in range(1, ngrams + 1)
        if start + size <= len(tokens)
    ]


@settings(max_examples=400)
@given(TEXTS, TEXTS, st.integers(1, 3))
def test_the_kernel_matches_the_python_tokenizer(title, text, ngrams):
    expected = compute_reference_terms(title, ngrams) + compute_reference_terms(text, ngrams)
    assert get_term_names(text, title, ngrams=ngrams) == list(dict.fromkeys(expected))


@given(st.lists(TEXTS, max_size=8))
def test_a_story_has_the_same_terms_in_any_batch(texts):
    term_settings = TermSettings(shortest_piece=1, longest_piece=5, stem=3, title_terms=True, repeats=True)
    together = extract_terms(Stories.from_texts(texts), term_settings)
    for row, text in enumerate(texts):
        alone, term_range = (
            extract_terms(Stories.from_texts([text]), term_settings),
            slice(*together.offsets[row : row + 2]),
        )
        assert together.hashes[term_range].tolist() == alone.hashes.tolist()
        assert together.strengths[term_range].tolist() == alone.strengths.tolist()


ASCII_RUNS = st.lists(
    st.text("abzAZ09", min_size=1, max_size=18)
    | st.text(st.characters(max_codepoint=127), max_size=3)
    | st.sampled_from(
        [" ", " ", ", ", "é", "’", "\xad", "中", " https://a.b/c ", "x" * 39, "y" * 64, " " * 70]
    ),
    max_size=60,
).map("".join)


@settings(max_examples=400)
@given(ASCII_RUNS, st.integers(1, 40))
def test_the_ascii_fast_path_reads_the_same_words(text, max_words):
    # It needs a whole block of bytes ahead, and must leave the neighbours' alone.
    story = Stories.from_texts(["before", text, "after" * 20])[1:2]
    term_settings, expected = (
        TermSettings(ngrams=1, max_words=max_words),
        tokenizer.split_words(text)[:max_words],
    )
    located = LocatedStory(story, term_settings).terms
    assert list(located) == list(dict.fromkeys(hash_phrases(expected).terms.tolist()))
    locations = sorted((location.span, location.words) for group in located.values() for location in group)
    assert [words for _, words in locations] == expected
    assert [tokenizer.split_words(text[start:end]) for (start, end), _ in locations] == [
        [word] for word in expected
    ]


@given(TEXTS)
def test_locations_span_their_words(text):
    for locations in LocatedStory(Stories.from_texts([text]), TermSettings(ngrams=1)).terms.values():
        for location in locations:
            assert tokenizer.split_words(text[slice(*location.span)]) == [location.words]


@given(st.binary(max_size=60))
def test_bytes_that_are_not_utf8_stay_within_bounds(content):
    buffers = [None, pa.py_buffer(np.array([0, len(content)], np.int64)), pa.py_buffer(content)]
    terms = extract_terms(
        Stories.from_texts(pa.Array.from_buffers(pa.large_string(), 1, buffers)), TermSettings()
    )
    assert terms.word_counts[0] <= len(content)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("CAFÉ Zürich", "cafe\u0301 zurich"),
        ("Trump’s “win”", 'trump\'s "WIN"'),
        ("STRASSE", "Straße"),
        ("ＡＢＣ１", "abc1"),
        ("ΟΔΟΣ", "οδός"),
        ("co\u00adoperate", "cooperate"),
        ("see https://example.org/a?b=c now", "see now"),
        ("Rates rise. The post Rates rise appeared first on Money Daily.", "Rates rise."),
        ("Rates rise. The post Rates rise first appeared on Money Daily.", "Rates rise."),
        ("one two three four five six. Read more", "one two three four five six"),
        ("one two three four five six. Continue reading...", "one two three four five six"),
    ],
)
def test_equivalent_texts_have_the_same_terms(one, other):
    assert get_term_names(one) == get_term_names(other) != []


def test_a_sentence_about_reading_is_no_footer():
    assert "more books" in get_term_names("Children who read more books")


def test_chinese_has_character_unigrams_and_bigrams():
    assert [tokenizer.format_term(name) for name in get_term_names("北京AI")] == [
        "北",
        "北京",
        "京",
        "京 ai",
        "ai",
    ]


def test_pieces_stems_and_title_terms():
    assert get_term_names("cat", ngrams=1, shortest_piece=4, longest_piece=5) == [
        "cat",
        "~ cat",
        "~ cat ",
        "~cat ",
    ]
    assert get_term_names("rose", "Stocks", ngrams=1, stem=5, title_terms=True) == [
        "stocks",
        "^stocks",
        "~ stock",
        "rose",
    ]


def test_max_words_truncates_the_text():
    assert get_term_names("a b c d", ngrams=1, max_words=2) == ["a", "b"]


WORDS = ["skip", "red fox", None, "", "北京"]


@pytest.mark.parametrize(
    "array",
    [
        pa.array(WORDS).slice(1),
        pa.array(WORDS, pa.large_string()).slice(1),
        pa.array(WORDS, pa.string_view()).slice(1),
        pa.array(WORDS).dictionary_encode().slice(1),
        pa.chunked_array([WORDS[:2], [], WORDS[2:]], pa.string()).slice(1),
        np.array(WORDS[1:], object),
        ("red fox", float("nan"), "\ud83d", "北京"),
    ],
)
def test_every_kind_of_array_reads_alike(array):
    column = TextColumn.from_texts(array)
    assert [column.get_bytes(row).decode() for row in range(4)] == ["red fox", "", "", "北京"]


def test_arrays_that_are_no_texts_are_refused():
    buffers = [None, pa.py_buffer(np.array([0, 900, 3], np.int64)), pa.py_buffer(b"abc")]
    for bad in (pa.Array.from_buffers(pa.large_string(), 2, buffers), [1, 2], [["a"]], 7):
        with pytest.raises(UsageError):
            TextColumn.from_texts(bad)
    with pytest.raises(UsageError, match="1 titles for 2 texts"):
        Stories.from_texts(["a", "b"], ["c"])


@given(st.lists(st.lists(st.sampled_from("abc"), max_size=9).map(" ".join), max_size=30))
def test_every_occurrence_of_a_phrase_matches(texts):
    phrases = ["a", "a b", "b c a b", "c c"]
    finder = PhraseFinder(phrases)
    hits = finder.find_matches(Stories.from_texts(texts))
    expected = {
        (row, finder.ids[number], start // 2)
        for row, text in enumerate(texts)
        for number, phrase in enumerate(phrases)
        for start in range(len(text))
        if text.startswith(phrase, start)
    }
    assert set(zip(hits.rows, hits.phrases, hits.first_words, strict=True)) == expected


def test_a_phrase_hashes_like_its_term():
    assert (
        hash_phrases(["Red FOX"]).terms[0]
        == extract_terms(Stories.from_texts(["red fox"]), TermSettings()).hashes[1]
    )
