"""Rebuild the bundled model's other languages, and the language identifier. See docs/languages.md.

python -m scripts.build_languages

It needs the `build` dependency group, and downloads the encoder. It starts from the bundled English model.
"""

import logging
import zlib
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy import optimize, sparse

import newscat
from benchmarks.measuring import SHARED
from newscat.model.calibration import Calibration, ScoredBatch
from newscat.model.file import BUNDLED_PATH
from newscat.model.identifier import IDENTIFIER_PATH
from newscat.model.model import Model
from newscat.model.serialization import pack_language_model
from newscat.text.stories import Stories
from newscat.utils.jit import Array
from scripts.build_bundled import EFFORT
from scripts.bundled_weights import LAYOUT, TOP_COUNT, get_label_columns
from scripts.languages.encoder import StaticEncoder, list_tokens
from scripts.languages.identifier import fit_identifier, read_word_lists
from scripts.languages.student import fit_student, list_words, prune_student, score_words
from scripts.languages.teacher import fit_teacher

UNTRAINED_LANGUAGES = ("el", "he", "it", "mr")
"""They have no training stories."""
HELD_OUT_PUBLISHERS = (
    *("bild.de", "welt.de", "infobae.com", "tvn24.pl", "folha.uol.com.br", "donga.com"),
    *("ltn.com.tw", "toutiao.com"),
)
HASHED_LANGUAGES = ("fr", "ja", "ru")
"""They have hundreds of publishers, of which a fifth are held out."""
HELD_OUT_LANGUAGES = ("ar", "hi", "nl", "tr")
"""Each has one publisher. Held out whole, they stand for the untrained languages."""
ENGLISH_POOL_SIZE, ENGLISH_STORIES_PER_SUBCATEGORY, HELD_OUT_STORIES_PER_CATEGORY = 700_000, 3000, 300
PUBLISHER_DISAGREEMENT = 0.15
"""In English, a verdict is acceptable this much more often than it agrees with the publisher's section."""
MAX_UNTRAINED_ERROR = 0.1
"""The share of its stories that a language without training stories may place wrongly."""
MIN_WORDS = {"ja": 5, "zh": 4, "ko": 2}
"""Chinese and Japanese count characters."""
_COLUMNS = ["title", "text", "category", "publisher"]
log = logging.getLogger("build_languages")


def read_stories(english: Model) -> tuple[pa.Table, Array]:
    """Return English stories followed by the others, and the model's probabilities for the English ones."""
    random = np.random.default_rng(0)
    pool = pa.concat_tables(
        pq.read_table(SHARED / name, columns=_COLUMNS) for name in ("news/train", "wider")
    )
    pool = pool.take(random.permutation(len(pool))[:ENGLISH_POOL_SIZE])
    probabilities = replace(english, languages=()).probabilities(pool["text"], pool["title"])
    best = probabilities[:, TOP_COUNT:].argmax(axis=1)
    rows = np.concatenate(
        [np.flatnonzero(best == sub)[:ENGLISH_STORIES_PER_SUBCATEGORY] for sub in np.unique(best)]
    )
    sample = pool.take(rows).append_column("language", pa.repeat("en", len(rows)))
    others = pq.read_table(SHARED / "world" / "train", columns=sample.column_names)
    return pa.concat_tables([sample, others.cast(sample.schema)]), probabilities[rows]


def find_held_out(stories: pa.Table) -> Array:
    pairs = zip(stories["language"].to_pylist(), stories["publisher"].to_pylist(), strict=True)
    return np.array(
        [
            zlib.crc32(publisher.encode()) % 5 == 0
            if language in HASHED_LANGUAGES
            else language in HELD_OUT_LANGUAGES or (language != "en" and publisher in HELD_OUT_PUBLISHERS)
            for language, publisher in pairs
        ]
    )


def fit_models(
    languages: Iterable[str],
    encoder: StaticEncoder,
    stories: pa.Table,
    token_counts: sparse.csr_array,
    english_targets: Array,
) -> dict[str, Model]:
    """Return an uncalibrated model for each of `languages`. The other arguments are as in `fit_teacher`."""
    teacher, tokens, models = fit_teacher(encoder, stories, token_counts, english_targets), list_tokens(), {}
    for language in languages:
        rows = np.flatnonzero(pc.equal(stories["language"], language))
        own_stories, samples = stories.take(rows), teacher.samples.take_rows(rows)
        word_list = score_words(list_words(language, own_stories, tokens), encoder, teacher)
        student = fit_student(language, own_stories, word_list, samples)
        models[language] = prune_student(language, student, teacher.biases)
        log.info("Fitted %s: %s", language, models[language])
    return models


def score_held_out(models: dict[str, Model], stories: pa.Table) -> tuple[ScoredBatch, Array]:
    """Return the scores and label columns of a sample of `stories` in the languages of `models`."""
    stories = stories.take(np.random.default_rng(0).permutation(len(stories)))
    batches, labels = [], []
    for language, model in models.items():
        own = stories.filter(pc.equal(stories["language"], language))
        tops = LAYOUT.top_index[columns := get_label_columns(own)]
        rows = np.concatenate(
            [np.flatnonzero(tops == top)[:HELD_OUT_STORIES_PER_CATEGORY] for top in range(TOP_COUNT)]
        )
        batches.append(model.score_stories(Stories.from_texts(own["text"], own["title"])[rows]))
        labels.append(columns[rows])
        accuracy = np.mean(batches[-1].scores[:TOP_COUNT].argmax(axis=0) == tops[rows])
        log.info("Held out %s: %.1f%% of %d top categories agree", language, 100 * accuracy, len(rows))
    return ScoredBatch.concatenate_batches(batches), np.concatenate(labels)


def fit_calibration(english: Calibration, scored: ScoredBatch, columns: Array) -> Calibration:
    """Fit the temperatures to the publishers' labels `columns`, of which a share is taken to be arbitrary."""
    scored, rows = scored._replace(scores=scored.scores.astype(float)), np.arange(len(columns))
    has_subcategory, tops = columns >= TOP_COUNT, LAYOUT.top_index[columns]

    def build_calibration(parameters: Array) -> Calibration:
        coefficients = parameters.tolist()
        return replace(english, top=(*coefficients[:3], 0.0), sub=(*coefficients[3:], 0.0))

    def compute_loss(parameters: Array) -> float:
        probabilities = build_calibration(parameters).compute_probabilities(scored, LAYOUT, False)
        likelihoods = np.append(probabilities[tops, rows], probabilities[columns, rows][has_subcategory])
        return -np.log((1 - PUBLISHER_DISAGREEMENT) * likelihoods + PUBLISHER_DISAGREEMENT / TOP_COUNT).sum()

    result = optimize.minimize(compute_loss, [0.5, 0, 0, 0.5, 0, 0], options={"eps": 1e-4})
    return build_calibration(result.x.round(3))


def find_min_confidence(calibration: Calibration, scored: ScoredBatch, columns: Array) -> float:
    """Return the confidence above which MAX_UNTRAINED_ERROR of all stories disagree with `columns`."""
    probabilities = calibration.compute_probabilities(scored, LAYOUT, False)[:TOP_COUNT]
    is_wrong = probabilities.argmax(axis=0) != LAYOUT.top_index[columns]
    confidences = calibration.compute_confidences(probabilities.max(axis=0))
    return round(float(np.quantile(confidences * is_wrong, 1 - MAX_UNTRAINED_ERROR)), 2)


def calibrate_models(
    english: Model, models: dict[str, Model], trial_models: dict[str, Model], held_out: pa.Table
) -> dict[str, Model]:
    """Return `models` calibrated on `trial_models`, which were fitted without the stories `held_out`."""
    trained, untrained = (
        score_held_out(
            {code: model for code, model in trial_models.items() if (code in HELD_OUT_LANGUAGES) == is_whole},
            held_out,
        )
        for is_whole in (False, True)
    )
    calibrations = [fit_calibration(english.calibration, *part) for part in (trained, untrained)]
    min_confidence = max(
        find_min_confidence(calibrations[1], *score_held_out({code: trial_models[code]}, held_out))
        for code in HELD_OUT_LANGUAGES
    )
    log.info("%s; untrained languages need a confidence of %.2f", calibrations, min_confidence)
    return {
        code: replace(
            model,
            calibration=replace(
                calibrations[code in UNTRAINED_LANGUAGES],
                min_words=MIN_WORDS.get(code, english.calibration.min_words),
            ),
            min_confidence=min_confidence * (code in UNTRAINED_LANGUAGES),
        )
        for code, model in models.items()
    }


def write_bundled(english: Model, models: dict[str, Model]) -> None:
    language_models = {code: pack_language_model(model, EFFORT) for code, model in sorted(models.items())}
    BUNDLED_PATH.write_bytes(replace(english, language_models=language_models).to_bytes(effort=EFFORT))
    log.info("Wrote %s: %.1f MB", BUNDLED_PATH, BUNDLED_PATH.stat().st_size / 1e6)


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", level=logging.INFO)
    english = newscat.load()
    (stories, english_targets), encoder = read_stories(english), StaticEncoder()
    IDENTIFIER_PATH.write_bytes(fit_identifier(stories, read_word_lists()).to_bytes(effort=EFFORT))
    texts = pc.binary_join_element_wise(stories["title"], stories["text"].fill_null(""), " ")
    token_counts, is_held_out = encoder.count_tokens(texts.to_pylist()), find_held_out(stories)

    held_out, rows = stories.filter(is_held_out), np.flatnonzero(~is_held_out)
    trial_languages = held_out["language"].unique().to_pylist()
    trial_models = fit_models(
        trial_languages, encoder, stories.take(rows), token_counts[rows], english_targets
    )
    languages = {*stories["language"].unique().to_pylist(), *UNTRAINED_LANGUAGES} - {"en"}
    models = fit_models(sorted(languages), encoder, stories, token_counts, english_targets)
    write_bundled(english, calibrate_models(english, models, trial_models, held_out))


if __name__ == "__main__":
    main()
