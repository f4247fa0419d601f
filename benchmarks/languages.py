"""The bundled model in each language, against fastText: accuracy, identification and scoring speed."""

import argparse
from statistics import fmean

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import newscat
from benchmarks.measuring import SHARED, markdown_table, time_call
from benchmarks.peers import FastText, join_texts

# SIB-200's geography has no counterpart in the tree.
SIB_CATEGORIES = {
    "entertainment": ["entertainment"],
    "health": ["life"],
    "politics": ["politics"],
    "science/technology": ["science", "technology"],
    "sports": ["sports"],
    "travel": ["life"],
}


def get_tops(paths: list[str]) -> np.ndarray:
    return np.array([path.partition("/")[0] for path in paths])


def measure_language(model: newscat.Model, peer: FastText, code: str, stories: pa.Table) -> dict[str, float]:
    labels = stories["category"].to_pylist()
    batch, tops = model.score_batch(stories["text"], stories["title"]), get_tops(labels)
    forced, verdicts = [verdict.predicted for verdict in batch.classify(threshold=0)], batch.classify()
    is_placed = np.array([verdict.placed for verdict in verdicts])
    is_right = get_tops([verdict.predicted for verdict in verdicts]) == tops
    paths = [path == label for path, label in zip(forced, labels, strict=True) if "/" in label]
    return {
        "identified": fmean(language == code for language in batch.languages),
        "fastText": np.mean(np.array(peer.predict(join_texts(stories)).tops) == tops),
        "top": np.mean(get_tops(forced) == tops),
        "path": fmean(paths) if paths else np.nan,
        "placed": is_placed.mean(),
        "wrong": np.mean(is_placed & ~is_right),
    }


def format_accuracies(model: newscat.Model, peer: FastText, trained: set[str]) -> str:
    dev = pq.read_table(SHARED / "world" / "dev.parquet")
    codes = sorted(dev["language"].unique().to_pylist(), key=lambda code: (code not in trained, code))
    parts = {code: dev.filter(pc.equal(dev["language"], code)) for code in codes}
    results = {code: measure_language(model, peer, code, stories) for code, stories in parts.items()}
    names = list(results[codes[0]])
    means = {name: np.nanmean([results[code][name] for code in trained & parts.keys()]) for name in names}
    rows = [
        [
            code + " (untrained)" * (code in parts and code not in trained),
            f"{len(parts[code]):,}" if code in parts else "",
            *("" if np.isnan(share) else f"{100 * share:.1f}" for share in shares.values()),
        ]
        for code, shares in (results | {"mean of the trained": means}).items()
    ]
    return markdown_table(["language", "stories", *names], rows)


def format_sib(model: newscat.Model) -> str:
    sentences = pq.read_table(SHARED / "sets" / "sib200" / "test.parquet")
    sentences = sentences.filter(pc.is_in(sentences["category"], pa.array(SIB_CATEGORIES)))
    tops = get_tops([verdict.predicted for verdict in model.classify(sentences["text"], threshold=0)])
    labels, languages = sentences["category"].to_pylist(), np.array(sentences["language"].to_pylist())
    is_right = np.array([top in SIB_CATEGORIES[label] for top, label in zip(tops, labels, strict=True)])
    codes = np.unique(languages).tolist()
    return markdown_table(codes, [[f"{100 * is_right[languages == code].mean():.1f}" for code in codes]])


def format_english(model: newscat.Model) -> str:
    dev = pq.read_table(SHARED / "news" / "dev.parquet")
    lines = []
    for name, texts in (("stories", dev["text"]), ("titles", None)):
        batch = model.score_batch(texts, dev["title"])
        unread_count = len(batch.other_language_rows)
        foreign_count = unread_count + sum(len(route.rows) for route in batch.routes)
        lines.append(
            f"English {name}: {unread_count / len(dev):.2%} other-language, "
            f"{foreign_count / len(dev):.2%} taken for any other language."
        )
    return "\n".join(lines)


def main(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scored", type=int, default=200_000, help="stories in the scoring speed test")
    parser.add_argument("--repeats", type=int, default=4, help="of each timing; the minimum counts")
    options = parser.parse_args()

    model, training = newscat.load(), pq.read_table(SHARED / "world" / "train")
    texts = join_texts(training)
    peer = FastText(texts, training["category"].to_pylist(), news=True)
    print(format_accuracies(model, peer, set(training["language"].unique().to_pylist())))
    print(f"SIB-200:\n\n{format_sib(model)}\n{format_english(model)}")
    texts = np.random.default_rng(0).permutation(np.array([*dict.fromkeys(texts)], object))
    stories = texts[: options.scored].tolist()
    seconds, peer_seconds = (
        time_call(lambda predict=predict: predict(stories), options.repeats)[0]
        for predict in (model.classify, peer.predict)
    )
    print(
        f"Mixed languages: {len(stories) / seconds:,.0f} stories a second, "
        f"{peer_seconds / seconds:.1f}x fastText's {len(stories) / peer_seconds:,.0f}."
    )
