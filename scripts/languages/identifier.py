"""The language identifier: a newscat model whose categories are language codes.

Most languages have no training stories, so most samples are drawn from word frequency lists.
"""

import re
import unicodedata
from collections import defaultdict
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import stopwordsiso
import wordfreq
from py3langid.langid import MODEL_FILE, LanguageIdentifier

import newscat
from newscat.model.lexicon import Lexicon
from newscat.model.model import Model
from newscat.model.weights import CsrTable
from newscat.text.tokenizer import UNSPACED_RANGES, TermSettings
from newscat.training.compression import compress_model
from newscat.training.model_updates import keep_terms
from newscat.training.options import TrainOptions
from scripts.languages.encoder import WORD_START, list_tokens

LISTED_LANGUAGES = {code: code for code in wordfreq.available_languages()} | {
    "nb": "no",
    "fil": "tl",
    "sh": "hr",
}
"""From wordfreq's codes to ours."""
UNLISTED_LANGUAGES = (
    *("af", "am", "az", "be", "cy", "et", "eu", "ga", "gl", "gu", "ha", "hy", "ka", "kk", "km", "kn", "ky"),
    *("lo", "ml", "mn", "mr", "my", "ne", "pa", "ps", "si", "so", "sq", "sr", "sw", "te", "th", "uz"),
    *("yo", "zu"),
)
"""Their words come from the encoder's vocabulary, sorted into languages by py3langid."""
RELATIVES = {"mr": "hi", "ne": "hi"}
"""These borrow their relative's content words, which would otherwise count for the relative alone."""
FUNCTION_WORD_COUNT, RELATIVE_WORD_COUNT, RELATIVE_SHARE = 200, 15_000, 0.5
OPTIONS = TrainOptions(
    terms=TermSettings(ngrams=1, shortest_piece=4, longest_piece=4, piece_weight=0.5, max_words=16),
    scale="idf",
    min_stories=3,
    max_terms=500_000,
    max_shards=1,
    dropout=0.2,
    balance=0.0,
    prune=4,
)
MAX_BYTES = 2_400_000
LIST_SIZE, LONG_LIST_SIZE, KNOWN_WORD_COUNT = 40_000, 8_000, 30_000
SAMPLE_COUNT, SHORT_LIST_SAMPLE_COUNT, STORY_COUNT, ENGLISH_STORY_COUNT = 20_000, 6_000, 14_000, 90_000
FREQUENCY_POWER = 0.8
"""Headlines have fewer function words than running text."""
STOP_WORD_SHARE, MAX_BORROWED_SHARE = 0.35, 0.3
MIN_SAMPLE_WORDS, MAX_SAMPLE_WORDS = 3, 16
_UNSPACED_GAP = re.compile(f"(?<=[{UNSPACED_RANGES}]) ")


def read_word_lists() -> dict[str, dict[str, float]]:
    """Return each language's words with their sampling weights."""
    lists, known_words = {}, set[str]()
    for source_code, code in LISTED_LANGUAGES.items():
        frequencies = wordfreq.get_frequency_dict(source_code)
        known_words.update(islice(frequencies, KNOWN_WORD_COUNT))
        lists[code] = {
            word: frequency**FREQUENCY_POWER
            for word, frequency in islice(frequencies.items(), LIST_SIZE)
            if not any(map(str.isdigit, word))
        }
    identifier = LanguageIdentifier.from_model_file(MODEL_FILE)
    # Hindi's frequent words are known, and on a single word py3langid would take the others for it.
    identifier.set_languages([code for code in identifier.labels if code not in ("hi", "sa", "gom")])
    words_by_language = defaultdict(list)
    for token in list_tokens():
        word = token.removeprefix(WORD_START)
        is_word = token != word and len(word) > 3 if word.isascii() else len(word) > 1
        if is_word and word == word.lower() and word not in known_words:
            words_by_language[identifier.classify(f" {word} ")[0]].append(word)
    for code in UNLISTED_LANGUAGES:
        words, stop_words = words_by_language[code], sorted(stopwordsiso.stopwords(code))
        lists[code] = dict.fromkeys(words, (1 - STOP_WORD_SHARE) / len(words)) | {
            word: STOP_WORD_SHARE / len(stop_words) for word in stop_words
        }
    random = np.random.default_rng(0)
    for code, relative in RELATIVES.items():
        endings = [word for word in words_by_language[code] if unicodedata.category(word[0])[0] == "M"]
        stems = list(lists[relative])[FUNCTION_WORD_COUNT:RELATIVE_WORD_COUNT]
        inflected = map(str.__add__, stems, random.choice(endings, len(stems)).tolist())
        weights = np.tile([lists[relative][stem] for stem in stems], 2)
        lists[code] |= zip([*stems, *inflected], weights * RELATIVE_SHARE / weights.sum(), strict=True)
    return lists


def draw_samples(
    weights: dict[str, float], names: list[str], count: int, random: np.random.Generator
) -> list[str]:
    """Return `count` texts of words drawn by `weights`, among which are some of the foreign `names`."""
    probabilities, sizes = (
        np.array([*weights.values()]),
        random.integers(MIN_SAMPLE_WORDS, MAX_SAMPLE_WORDS, count),
    )
    words = np.array([*weights], object)[
        random.choice(len(weights), sizes.sum(), p=probabilities / probabilities.sum())
    ]
    is_borrowed = random.random(len(words)) < np.repeat(MAX_BORROWED_SHARE * random.random(count) ** 2, sizes)
    words[is_borrowed] = np.array(names, object)[random.integers(len(names), size=is_borrowed.sum())]
    return [_UNSPACED_GAP.sub("", " ".join(part)) for part in np.split(words, sizes.cumsum()[:-1])]


def find_names(stories: pa.Table) -> list[str]:
    """Return the capitalized words inside the sentences of `stories`, and the numbers, repeats included."""
    texts = filter(None, stories["text"].to_pylist())
    return [name for text in texts for name in re.findall(r"(?<=[a-z] )[A-Z\d]\w+", text, re.ASCII)]


def fit_identifier(stories: pa.Table, word_lists: dict[str, dict[str, float]]) -> Model:
    """Train on texts drawn from `word_lists`, and on a sample of `stories` in each `language`."""
    random, texts = np.random.default_rng(0), dict[str, list[str]]()
    names = find_names(stories.filter(pc.equal(stories["language"], "en")))
    for code, weights in word_lists.items():
        count = SAMPLE_COUNT if len(weights) >= LONG_LIST_SIZE else SHORT_LIST_SAMPLE_COUNT
        real = stories.filter(pc.equal(stories["language"], code))
        real = real.take(
            random.permutation(len(real))[: ENGLISH_STORY_COUNT if code == "en" else STORY_COUNT]
        )
        texts[code] = draw_samples(weights, names, count, random) + real["title"].to_pylist()
    labels = [code for code, samples in texts.items() for _ in samples]
    table = pa.table({"text": [text for samples in texts.values() for text in samples], "category": labels})
    model = replace(newscat.train(table, options=OPTIONS), languages=(), about={})
    model = keep_terms(model, np.flatnonzero(pc.match_substring_regex(model.lexicon.names, r"\p{L}")))
    # Nothing reads this model's names and counts.
    term_count, empty = len(model.vocabulary), Lexicon.create_empty(model.layout.size)
    no_counts = CsrTable.from_sizes(
        np.zeros(term_count, np.uint32), empty.counts.columns, empty.counts.values
    )
    lexicon = Lexicon(
        pa.array([""] * term_count), model.lexicon.document_frequencies, no_counts, empty.totals
    )
    model = compress_model(replace(model, lexicon_source=lexicon), MAX_BYTES)
    frequencies = np.zeros_like(model.lexicon.document_frequencies)
    return replace(model, lexicon_source=replace(model.lexicon, document_frequencies=frequencies))
