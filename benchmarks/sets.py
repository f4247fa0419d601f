"""newscat and its peers on the sets in ../shared/sets, or the effect of each training option."""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import newscat
from benchmarks.measuring import SHARED, markdown_table, time_call
from benchmarks.peers import FastText, Svm, join_texts
from newscat.evaluation.metrics import measure, score_level
from newscat.training.options import TrainOptions

METRICS = {
    "ag_news": "accuracy",
    "bbc": "accuracy",
    "banking77": "accuracy",
    "thucnews": "accuracy",
    "tweet_sentiment": "macro-F1",
    "reuters": "micro-F1",
}
Labels = list[list[str]]


@cache
def read_split(name: str, part: str) -> pa.Table:
    return pq.read_table(SHARED / "sets" / name / f"{part}.parquet")


def get_labels(stories: pa.Table) -> Labels:
    return [cell.split("|") for cell in stories["category"].to_pylist()]


def format_score(name: str, predicted: Labels) -> str:
    expected = get_labels(read_split(name, "test"))
    if METRICS[name] == "micro-F1":
        paths = [[tuple((tag,) for tag in tags) for tags in side] for side in (expected, predicted)]
        return f"{100 * score_level(Counter(zip(*paths, strict=True)), 1).micro_f1:.1f}"
    scores = measure([row_labels[0] for row_labels in expected], [row_labels[0] for row_labels in predicted])
    return f"{100 * (scores.macro_f1 if METRICS[name] == 'macro-F1' else scores.accuracy):.1f}"


def train_model(name: str, options: TrainOptions) -> newscat.Model:
    return newscat.train(read_split(name, "train"), options=options)


def score_model(name: str, model: newscat.Model) -> str:
    test = read_split(name, "test")
    verdicts = model.classify(test["text"], test["title"], threshold=0)
    return format_score(name, [[path[0] for path in (verdict.path, *verdict.also)] for verdict in verdicts])


def fit_multilabel_svm(texts: list[str], tags: Labels) -> Callable[[list[str]], Labels]:
    """The SVM peer for tags: single words, one against the rest."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MultiLabelBinarizer
    from sklearn.svm import LinearSVC

    binarizer = MultiLabelBinarizer()
    pipeline = make_pipeline(
        TfidfVectorizer(token_pattern=r"\w+", sublinear_tf=True),
        OneVsRestClassifier(LinearSVC(class_weight="balanced", random_state=0)),
    ).fit(texts, binarizer.fit_transform(tags))
    return lambda test_texts: list(map(list, binarizer.inverse_transform(pipeline.predict(test_texts))))


def compare_with_peers(name: str) -> list[str]:
    stories, test_texts = read_split(name, "train"), join_texts(read_split(name, "test"))
    texts, single_labels = join_texts(stories), stories["category"].to_pylist()
    seconds, model = time_call(partial(train_model, name, TrainOptions()), repeats=3)
    if METRICS[name] == "micro-F1":
        svm_seconds, predict = time_call(partial(fit_multilabel_svm, texts, get_labels(stories)), repeats=2)
        peers = [format_score(name, predict(test_texts)), ""]
    else:
        svm_seconds, svm = time_call(partial(Svm, texts, single_labels), repeats=2)
        peers = [
            format_score(name, [[top] for top in peer.predict(test_texts).tops])
            for peer in (svm, FastText(texts, single_labels))
        ]
    times = f"{svm_seconds:.2f} s", f"{seconds:.2f} s"
    return [f"{name}, {METRICS[name]}", *peers, score_model(name, model), *times]


def list_variants(name: str) -> Iterator[tuple[str, TrainOptions]]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    def with_term_changes(**changes: object) -> TrainOptions:
        return TrainOptions(term_changes=changes)

    for method in ("svm", "bayes", "shares"):
        yield f"--method {method}", TrainOptions(method=method)
    for count in (1, 3):
        yield f"--ngrams {count}", with_term_changes(ngrams=count)
    yield "--char-ngrams 0", with_term_changes(shortest_piece=0, longest_piece=0)
    yield "--char-ngrams 3-6", with_term_changes(shortest_piece=3, longest_piece=6)
    yield "--title-weight 1", with_term_changes(title_weight=1)
    yield "--title-terms", with_term_changes(title_terms=True)
    yield "--first-words 40", with_term_changes(half_weight_after=40)
    yield "--no-tf", with_term_changes(repeats=False)
    for scale in ("idf", "none"):
        yield f"--scale {scale}", TrainOptions(scale=scale)
    yield "--min-stories 3", TrainOptions(min_stories=3)
    yield "--stop-words (scikit-learn's English)", with_term_changes(stop_words=sorted(ENGLISH_STOP_WORDS))
    yield (
        r"--dictionary (`/[#@]\w+/`, `/\d[\d.,]*\d/`)",
        with_term_changes(dictionary=[r"/[#@]\w+/", r"/\d[\d.,]*\d/"]),
    )
    yield "--name-weight 1.5", with_term_changes(name_weight=1.5)
    yield "--segment-chinese", with_term_changes(segment_chinese=True)
    for select in ("frequency", "gain-ratio", "odds-ratio"):
        yield f"--max-terms 20000 --select {select}", TrainOptions(max_terms=20_000, select=select)
    yield "--balance 0", TrainOptions(balance=0)
    yield "--resample", TrainOptions(resample=True)
    rarest = Counter(tag for tags in get_labels(read_split(name, "train")) for tag in tags).most_common()[-1][
        0
    ]
    yield "--cost (the rarest category)=3", TrainOptions(costs={rarest: 3})
    yield "--max-size 1MB", TrainOptions(max_size=10**6)
    yield "--max-size 100kB", TrainOptions(max_size=10**5)


def score_options(name: str, options: TrainOptions) -> float:
    # Calibration takes half the time, and moves a best guess only through tags and costs.
    fast_options = replace(options, calibrate=name == "reuters" or bool(options.costs))
    return float(score_model(name, train_model(name, fast_options)))


def measure_unknown_topics(known_count: int, draw_count: int = 3) -> list[str]:
    """Train on `known_count` of Banking77's intents, and score all, without and with the confidence limit."""
    train, test = (read_split("banking77", part) for part in ("train", "test"))
    intents, shares = sorted(set(train["category"].to_pylist())), []
    for seed in range(draw_count):
        known = np.random.default_rng(seed).permutation(intents)[:known_count]
        model = newscat.train(train.filter(np.isin(train["category"].to_pylist(), known)))
        is_known = np.isin(test["category"].to_pylist(), known)
        for calibration in (replace(model.calibration, evidence_knots=()), model.calibration):
            verdicts = replace(model, calibration=calibration).classify(test["text"])
            is_placed = np.array([verdict.placed for verdict in verdicts])
            is_sure = is_placed & (np.array([verdict.confidence for verdict in verdicts]) > 0.8)
            shares.append(
                [is_placed[is_known].mean(), is_placed[~is_known].mean(), is_sure[~is_known].mean()]
            )
    means = np.reshape(shares, (draw_count, 2, 3)).mean(axis=0).T
    return [str(known_count), *(f"{unlimited:.1%} to {limited:.1%}" for unlimited, limited in means)]


def main(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--options", action="store_true", help="the table of docs/training-options.md")
    parser.add_argument("--sets", nargs="+", choices=METRICS, default=list(METRICS))
    parser.add_argument("--unknown", action="store_true", help="texts of intents that were not trained")
    arguments = parser.parse_args()
    if arguments.unknown:
        headers = ["intents trained", "known placed", "unknown placed", "unknown above 0.8"]
        print(markdown_table(headers, map(measure_unknown_topics, (10, 60))))
        return
    if arguments.options:
        rows: dict[str, list[str]] = {}
        for name in arguments.sets:
            baseline = score_options(name, TrainOptions())
            for flags, options in list_variants(name):
                change = score_options(name, options) - baseline
                rows.setdefault(flags, []).append(f"{change:+.1f}" if change else "0")
        print(markdown_table(["option", *arguments.sets], ([flags, *row] for flags, row in rows.items())))
        return
    headers = ["set", "SVM", "fastText", "newscat", "SVM's training", "newscat's training"]
    print(markdown_table(headers, map(compare_with_peers, arguments.sets)))
    if "ag_news" in arguments.sets:
        small = train_model("ag_news", TrainOptions(max_size=10**6))
        print(f"ag_news at 1 MB: {score_model('ag_news', small)} in {len(small.to_bytes()):,} bytes")
