"""Rebuild the bundled English model from the training stories. docs/bundled-model.md explains the recipe.

python -m scripts.build_bundled [OUTPUT]

It needs the `embed` extra, and downloads the default sentence encoder. The model itself needs neither.
The result reads only English until build_languages.py has run.
"""

import csv
import hashlib
import logging
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy import optimize, special
from sklearn.linear_model import LogisticRegression

from benchmarks.measuring import ROOT, SHARED
from newscat.model.calibration import Calibration, ScoredBatch
from newscat.model.file import BUNDLED_PATH
from newscat.model.model import Model
from newscat.text.stories import Stories
from newscat.training.compression import compress_model
from newscat.training.word_vectors import add_related_words
from newscat.utils.jit import Array
from scripts.bundled_weights import (
    LABELS,
    LAYOUT,
    TOP_COUNT,
    WordEmbeddings,
    fit_base_model,
    refit_subcategories,
)

MAX_BYTES, EFFORT = 11_990_000, 17
ACCEPTABLE_PATHS = ROOT / "scripts" / "data" / "acceptable_paths.csv"
PUBLISHER_ALIASES = {"nyt": "nytimes.com", "bbc.co.uk": "bbc.com", "edition.cnn.com": "cnn.com"}
FOLD_PUBLISHERS = (
    "foxnews.com bbc.com cnet.com dailymail.co.uk politico.com rt.com securityweek.com kotaku.com neowin.net "
    "lifehacker.com reuters.com newsweek.com washingtonexaminer.com billboard.com lobste.rs",
    "theguardian.com cnn.com timesofindia.indiatimes.com thehill.com phys.org techradar.com bgr.com "
    "zdnet.com thehackernews.com pcworld.com digitaltrends.com batimes.com.ar medium.com github.com",
    "nytimes.com huffpost pcgamer.com androidauthority.com computerworld.com hackread.com itsfoss.com "
    "bookriot.com economist.com latimes.com theatlantic.com arxiv.org",
)
"""Sets of publishers that each cover the tree. Every other source joins a fold by the hash of its name."""
AGGREGATORS, NO_FOLD = ("newsapi", "uci"), -1
MIN_WORDS, MIN_COVERAGE, MIN_SUBCATEGORY_PROBABILITY = 3, 0.7, 0.2
log = logging.getLogger("build_bundled")


class HeldOutScores(NamedTuple):
    """The model-labelled stories, each scored by a model that never saw its source."""

    scored: ScoredBatch
    acceptable: Array
    """[category, story]: the acceptable paths, and their top categories."""


def read_stories() -> pa.Table:
    """Return all training stories, with a number for each one's `source` and the source's `fold`."""
    news = pq.read_table(SHARED / "news" / "train")
    stories = pa.concat_tables([news, pq.read_table(SHARED / "wider")], promote_options="default")
    columns = (stories[name].to_pylist() for name in ("kind", "publisher", "section", "category"))
    sources = pc.dictionary_encode(pa.array(map(get_source_name, *columns)))
    folds = np.array([get_fold(name) for name in sources.dictionary.to_pylist()])
    return (
        stories.append_column("source", sources.indices)
        .append_column("fold", pa.array(folds[sources.indices]))
        .append_column("has_coarse_label", pa.array(np.arange(len(stories)) < len(news)))
    )


def get_source_name(kind: str | None, publisher: str, section: str | None, category: str) -> str:
    """A source is a publisher, one community of a forum, or the shows or channels of one genre."""
    if kind == "forum":
        return f"{publisher}/{section or ''}"
    if kind in ("podcast", "video"):
        return f"{publisher}/{section or ''}/{category}"
    return PUBLISHER_ALIASES.get(publisher, publisher)


def get_fold(source: str) -> int:
    default = NO_FOLD if source in AGGREGATORS else zlib.crc32(source.encode()) % len(FOLD_PUBLISHERS)
    return next((fold for fold, names in enumerate(FOLD_PUBLISHERS) if source in names.split()), default)


def read_acceptable_paths(stories: pa.Table) -> tuple[Array, Array]:
    """Return the rows of the model-labelled `stories`, and their `HeldOutScores.acceptable`."""
    with ACCEPTABLE_PATHS.open(newline="") as file:
        labels = {row["title_hash"]: row["acceptable"].split("|") for row in csv.DictReader(file)}
    hashes = (hashlib.sha256(title.encode()).hexdigest()[:16] for title in stories["title"].to_pylist())
    labelled = {row: labels[title_hash] for row, title_hash in enumerate(hashes) if title_hash in labels}
    acceptable = np.zeros((LAYOUT.size, len(labelled)), bool)
    for index, paths in enumerate(labelled.values()):
        columns = [LABELS.index(path) for path in paths]
        acceptable[[columns, LAYOUT.top_index[columns]], index] = True
    return np.array(list(labelled)), acceptable


def fit_fold_model(stories: pa.Table, fold: int, embeddings: WordEmbeddings) -> Model:
    """Return a model of the bundled size that has seen no source of `fold`."""
    training = stories.filter(pc.not_equal(stories["fold"], fold))
    model = compress_model(refit_subcategories(fit_base_model(training), training, embeddings), MAX_BYTES)
    log.info("Fitted fold %d: %s", fold, model)
    return model


def score_held_out(stories: pa.Table, fold_models: list[Model]) -> HeldOutScores:
    rows, acceptable = read_acceptable_paths(stories)
    labelled, batches, labels = stories.take(rows), [], []
    for fold, model in enumerate(fold_models):
        in_fold = labelled["fold"].to_numpy() == fold
        part = labelled.filter(in_fold)
        batches.append(model.score_stories(Stories.from_texts(part["text"], part["title"])))
        labels.append(acceptable[:, in_fold])
    return HeldOutScores(ScoredBatch.concatenate_batches(batches), np.hstack(labels))


def fit_calibration(held_out: HeldOutScores) -> Calibration:
    """Fit the temperatures to the probability of all acceptable paths, then the confidence to acceptance."""
    scored, acceptable = held_out
    scored, has_subcategory = (
        scored._replace(scores=scored.scores.astype(float)),
        acceptable[TOP_COUNT:].any(axis=0),
    )

    def build_calibration(parameters: Array) -> Calibration:
        coefficients = parameters.tolist()
        return Calibration((*coefficients[:3], 0.0), (*coefficients[3:], 0.0))

    def compute_loss(parameters: Array) -> float:
        probabilities = (
            build_calibration(parameters).compute_probabilities(scored, LAYOUT, False) * acceptable
        )
        joint = (probabilities * probabilities[LAYOUT.top_index])[TOP_COUNT:, has_subcategory]
        # The floor bounds the influence of a mislabelled story.
        return -sum(np.log(part.sum(axis=0) + 1e-3).sum() for part in (probabilities[:TOP_COUNT], joint))

    result = optimize.minimize(compute_loss, [1, 0, 0, 1, 0, 0], options={"eps": 1e-4})
    calibration = build_calibration(result.x.round(3))
    probabilities = calibration.compute_probabilities(scored, LAYOUT, False)[:TOP_COUNT]
    is_accepted = np.take_along_axis(acceptable, probabilities.argmax(axis=0)[None], axis=0)[0]
    log_odds = special.logit(probabilities.max(axis=0).clip(max=1 - 1e-6))
    platt = LogisticRegression().fit(log_odds[:, None], is_accepted)
    log.info("Top category acceptable for %.1f%% of held-out stories", 100 * is_accepted.mean())
    return replace(
        calibration,
        acceptance=(round(platt.coef_.item(), 3), round(platt.intercept_.item(), 3)),
        min_words=MIN_WORDS,
        min_subcategory_probability=MIN_SUBCATEGORY_PROBABILITY,
        familiar=MIN_COVERAGE,
    )


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", level=logging.INFO)
    output, stories = Path(sys.argv[1]) if len(sys.argv) > 1 else BUNDLED_PATH, read_stories()
    base = fit_base_model(stories)
    embeddings = WordEmbeddings.encode_vocabulary(base)
    log.info("Embedded %d words", len(embeddings.words))

    def fit_final_model() -> Model:
        model = add_related_words(refit_subcategories(base, stories, embeddings), stories)
        return compress_model(model, MAX_BYTES, EFFORT)

    with ThreadPoolExecutor(2) as pool:
        final = pool.submit(fit_final_model)
        folds = pool.map(lambda fold: fit_fold_model(stories, fold, embeddings), range(len(FOLD_PUBLISHERS)))
        calibration = fit_calibration(score_held_out(stories, list(folds)))
        model = replace(final.result(), calibration=calibration)
    output.write_bytes(model.to_bytes(effort=EFFORT))
    log.info("Wrote %s: %s, %.2f MB, %s", output, model, output.stat().st_size / 1e6, calibration)


if __name__ == "__main__":
    main()
