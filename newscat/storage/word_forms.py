"""The inflected forms of a query's word. The index is not stemmed, so that a quoted word can be exact.

Forms are words with the same Snowball stem. English ones are generated. Those of other languages are looked
up in the index, and only among words that mostly occur in that language: `car` does not find Spanish `cara`.
"""

from collections import Counter
from functools import cached_property, lru_cache
from os.path import commonprefix

from newscat.storage import search_index
from newscat.storage.database import Connection, get_setting
from newscat.storage.keys import SEARCH_TOKENIZER, is_acronym

STEMMERS = {
    **{"ar": "arabic", "ca": "catalan", "cs": "czech", "da": "danish", "de": "german", "el": "greek"},
    **{"es": "spanish", "et": "estonian", "eu": "basque", "fa": "persian", "fi": "finnish", "fr": "french"},
    **{"hi": "hindi", "hu": "hungarian", "hy": "armenian", "it": "italian", "lt": "lithuanian"},
    **{"nb": "norwegian", "ne": "nepali", "nl": "dutch_porter", "nn": "norwegian", "no": "norwegian"},
    **{"pl": "polish", "pt": "portuguese", "ro": "romanian", "ru": "russian", "sv": "swedish"},
    **{"ta": "tamil", "tr": "turkish", "uk": "ukrainian"},
}
"""The Snowball algorithm for each ISO 639 code other than English."""
_ARTICLES = {"ar": ("ال", "وال", "بال", "لل")}
"""Prefixes that are written as part of the word."""
_DIGRAPHS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})
_MIN_STEM_LENGTH, _MAX_WORD_LENGTH, _MAX_SUFFIX_LENGTH = 3, 40, 7
_MAX_CANDIDATES, _MAX_FORMS = 1000, 30
_VOWELS = "aeiou"
_MAX_CACHED_WORDS = 50_000
_word_languages: dict[tuple[str, str], str] = {}
"""By database identity and word, once the sample is full. Every write batch resolves every rule again."""


@lru_cache(50_000)
def _stem_word(algorithm: str, word: str) -> str:
    import snowballstemmer

    # A stemmer has state, so threads cannot share one.
    return str(snowballstemmer.stemmer(algorithm).stemWord(word))


def _may_double_last_letter(base: str) -> bool:
    return base[-1] in "bdglmnprt" and base[-2] in _VOWELS and base[-3] not in _VOWELS


def _inflect_english(base: str, *, is_name: bool) -> list[str]:
    """Return the likely spellings of `base` with -s and, unless it is a name, with -ed and -ing."""
    if base.endswith("y") and base[-2] not in _VOWELS:
        plurals, participles = [f"{base[:-1]}ies"], [f"{base[:-1]}ied", f"{base}ing"]
    else:
        plurals = [f"{base}es" if base.endswith(("s", "x", "z", "ch", "sh")) else f"{base}s"]
        plurals += [f"{base}es"] if base.endswith("o") else []
        stems = [base.removesuffix("e"), *([base + base[-1]] if _may_double_last_letter(base) else [])]
        participles = [stem + suffix for stem in stems for suffix in ("ed", "ing")]
    return plurals if is_name else plurals + participles


@lru_cache(4096)
def list_english_forms(word: str, *, is_name: bool = False) -> tuple[str, ...]:
    """Return the other regular forms of the normalized `word`. A name, such as Boeing, has no participles."""

    def has_same_stem(form: str) -> bool:
        return _stem_word("english", form) == _stem_word("english", word)

    bases = []
    for suffix in ("s", "ed", "ing"):
        if word.endswith(suffix) and len(stem := word.removesuffix(suffix)) >= _MIN_STEM_LENGTH:
            bases += [stem[:-1], f"{stem}e", f"{stem.removesuffix('e')[:-1]}y"]
            if suffix == "s" or not _may_double_last_letter(stem):  # United is from unite, not from unit.
                bases.append(stem)
    bases = [
        base
        for base in bases
        if len(base) >= _MIN_STEM_LENGTH
        and word in _inflect_english(base, is_name=is_name)
        and has_same_stem(base)
    ]
    forms = (form for base in bases or [word] for form in (base, *_inflect_english(base, is_name=is_name)))
    return tuple(form for form in dict.fromkeys(forms) if form != word and has_same_stem(form))


class WordForms:
    """Finds forms in the index as it is within one transaction."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._forms: dict[str, list[str]] = {}
        self._word_counts: dict[str, dict[str, int]] = {}
        """By prefix, which the stemmers of several languages often share."""

    def find_forms(self, text: str) -> list[str]:
        """Return the other normalized forms of `text`, or none unless it is one word."""
        if text not in self._forms:
            self._forms[text] = self._compute_forms(text)
        return self._forms[text]

    def _compute_forms(self, text: str) -> list[str]:
        tokens = SEARCH_TOKENIZER.tokenize_text(text)
        if len(tokens) != 1 or not _MIN_STEM_LENGTH <= len(word := tokens[0]) <= _MAX_WORD_LENGTH:
            return []
        if word.isascii() and not word.isalpha():
            return []
        if is_acronym(text):  # NGO finds NGOs, but AIDS does not find aid.
            return [f"{word}s"] if word.isascii() and not word.endswith("s") else []
        forms = SEARCH_TOKENIZER.tokenize_text(text.lower().translate(_DIGRAPHS))
        language = self._detect_language(word)
        if word.isascii() and (text.isascii() or language not in STEMMERS):
            forms += list_english_forms(word, is_name=text[0].isupper())
        if forms := [form for form in forms if form != word]:
            # A search runs its expression several times, and each form costs a lookup every time.
            forms = search_index.select_indexed_words(self._connection, forms)
        for code in [language] if language else self._languages:
            if code in STEMMERS:
                forms += self._find_indexed_forms(word, code)
        return [form for form in dict.fromkeys(forms) if form != word]

    @cached_property
    def _identity(self) -> str:
        return str(get_setting(self._connection, "identity"))

    @cached_property
    def _languages(self) -> list[str]:
        return search_index.list_languages(self._connection)

    def _detect_language(self, word: str) -> str | None:
        """Return the commonest language of the first stories with `word`, or None if there is none."""
        if language := _word_languages.get((self._identity, word)):
            return language
        codes = search_index.sample_languages(self._connection, word)
        language = max(codes, key=codes.count, default=None)
        if language and len(codes) == search_index.LANGUAGE_SAMPLE_SIZE:
            if len(_word_languages) >= _MAX_CACHED_WORDS:
                _word_languages.clear()
            _word_languages[self._identity, word] = language
        return language

    def _find_indexed_forms(self, word: str, language: str) -> list[str]:
        articles = _ARTICLES.get(language, ())

        def stem_bare_word(form: str) -> str:
            return _stem_word(STEMMERS[language], _remove_article(form, articles))

        stem, bare_word = stem_bare_word(word), _remove_article(word, articles)
        prefix = commonprefix([bare_word, stem])  # noqa: RUF071
        if len(prefix) < _MIN_STEM_LENGTH:
            prefix = bare_word
        counts: Counter[str] = Counter()
        for start in (prefix, *(article + prefix for article in articles)):
            if start not in self._word_counts:
                max_length = len(start) + _MAX_SUFFIX_LENGTH
                self._word_counts[start] = search_index.count_words(self._connection, start, max_length)
            counts.update(self._word_counts[start])
        forms = [
            form
            for form, _ in counts.most_common(_MAX_CANDIDATES)
            if stem_bare_word(form) in (stem, bare_word)
        ]
        return [form for form in forms[:_MAX_FORMS] if self._detect_language(form) == language]


def _remove_article(word: str, articles: tuple[str, ...]) -> str:
    remainders = (word.removeprefix(article) for article in articles)
    return min((rest for rest in remainders if len(rest) >= _MIN_STEM_LENGTH), key=len, default=word)
