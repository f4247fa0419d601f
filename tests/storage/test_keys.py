"""The shortcuts of normalization and tokenization give the results of the general rules."""

import re
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from newscat.storage import keys
from newscat.text import tokenizer

PIECES = [
    *"aZ19٣-+#$.,:'’ \t\n\x00\x1cé£€北ｶ\uff9eи\u0306\u1100\u1161\xad\xa0\ud800…",
    " the ",
    " plain words ",
]
texts = st.lists(st.sampled_from(PIECES) | st.characters(), max_size=20).map("".join)


@given(texts)
@settings(max_examples=300, derandomize=True, deadline=None)
def test_normalizing_only_non_ascii_runs_equals_normalizing_every_character(text):
    results = set()
    for max_bytes in (0, 5):
        with patch.object(tokenizer, "_MAX_SPARSE_BYTES", max_bytes):
            results.add((keys.SEARCH_TOKENIZER.normalize_text(text), *tokenizer.split_words(text)))
    assert len(results) == 1


@given(texts)
@settings(max_examples=500, derandomize=True, deadline=None)
def test_headline_key_is_the_same_with_the_full_token_pattern(text):
    title = f"three more words {text}"
    with patch.object(keys, "_NUMBER_OR_SIGN", re.compile("")):
        expected = keys.compute_headline_key(title)
    assert keys.compute_headline_key(title) == expected
