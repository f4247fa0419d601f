"""newscat beside fastText and the SVM on the news stories: accuracy, training, scoring and start-up."""

import argparse
import resource
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

from benchmarks.measuring import (
    BASELINES,
    NEWS,
    NEWSCAT,
    ROOT,
    SHARED,
    call_in_subprocess,
    markdown_table,
    run_process,
    sample_news,
    time_call,
)

DEV = SHARED / "news" / "dev.parquet"


def read_distinct_stories(count: int) -> list[str]:
    import pyarrow.parquet as pq

    from benchmarks.peers import join_texts

    table = pq.read_table(sorted(NEWS.glob("*.parquet"))[:3], columns=["title", "text"])
    return list(dict.fromkeys(join_texts(table)))[:count]


def write_training_sample(path: Path, count: int) -> None:
    import pyarrow.parquet as pq

    pq.write_table(sample_news(count, "category", "publisher"), path, row_group_size=50_000)


def compute_accuracies(labels: list[str], tops: list[str], paths: list[str]) -> dict[str, float]:
    """Score predicted top categories and whole paths. Path accuracy counts labels with a subcategory."""
    from sklearn.metrics import accuracy_score, f1_score

    def score_paths(predictions: list[str]) -> float:
        return fmean(label == path for label, path in zip(labels, predictions, strict=True) if "/" in label)

    true_tops, tops = ([path.partition("/")[0] for path in column] for column in (labels, tops))
    # fastText's two models may disagree, and a verdict has one top category.
    verdicts = [path if path.partition("/")[0] == top else top for top, path in zip(tops, paths, strict=True)]
    scores = {
        "top": accuracy_score(true_tops, tops),
        "f1": f1_score(true_tops, tops, labels=sorted(set(true_tops)), average="macro"),
        "path": score_paths(verdicts),
    }
    return scores if verdicts == paths else scores | {"path alone": score_paths(paths)}


def measure_peer(name: str, options: argparse.Namespace) -> dict[str, float]:
    """Train and score the peer `name`. Call it in a subprocess, so that the peak memory is its own."""
    start = time.perf_counter()
    import pyarrow.parquet as pq

    from benchmarks.peers import FastText, Svm, join_texts

    table = pq.read_table(options.training, columns=["title", "text", "category"])
    texts, labels = join_texts(table), table["category"].to_pylist()
    del table
    peer = {"fastText": FastText, "SVM": Svm}[name](texts, labels, news=True)
    metrics = {"seconds": time.perf_counter() - start}
    metrics["peak"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    del texts, labels
    dev, stories = pq.read_table(DEV), read_distinct_stories(options.scored)
    metrics["rate"] = len(stories) / time_call(lambda: peer.predict(stories), options.repeats)[0]
    return metrics | compute_accuracies(dev["category"].to_pylist(), *peer.predict(join_texts(dev)))


def measure_model(path: Path | None, options: argparse.Namespace) -> dict[str, float]:
    import pyarrow.parquet as pq

    import newscat

    model, dev, stories = newscat.load(path), pq.read_table(DEV), read_distinct_stories(options.scored)
    paths = [verdict.predicted for verdict in model.classify(dev["text"], dev["title"], threshold=0)]
    return compute_accuracies(dev["category"].to_pylist(), paths, paths) | {
        "rate": len(stories) / time_call(lambda: model.classify(stories), options.repeats)[0],
        "one core": len(stories) / time_call(lambda: model.classify(stories, threads=1), options.repeats)[0],
    }


def measure_startup(repeats: int) -> str:
    script = BASELINES / "numba_startup.py"
    commands = [(sys.executable, script), (*NEWSCAT, "classify", "Central bank holds interest rates steady")]
    runs = [[run_process(*command).seconds for command in commands] for _ in range(repeats + 3)]
    baseline, seconds = map(min, zip(*runs, strict=True))
    return (
        f"Start-up of `classify`: {seconds:.2f} s, {seconds / baseline:.2f}x the baseline's {baseline:.2f} s."
    )


def main(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--without-svm", action="store_true", help="the SVM takes several minutes")
    parser.add_argument("--stories", type=int, help="train on a sample of this size, instead of all")
    parser.add_argument("--scored", type=int, default=200_000, help="stories in the scoring speed test")
    parser.add_argument("--repeats", type=int, default=7, help="of each timing; the minimum counts")
    options = parser.parse_args()

    results: dict[str, dict[str, float]] = {}
    with tempfile.TemporaryDirectory() as directory:
        options.training = Path(directory) / "sample.parquet" if options.stories else NEWS
        if options.stories:
            call_in_subprocess(write_training_sample, options.training, options.stories)
        model = Path(directory) / "news.newscat"
        command = (
            *NEWSCAT,
            "train",
            options.training,
            "--tree",
            ROOT / "category_tree.yaml",
            "--output",
            model,
        )
        run_process(*command)  # Compiles the kernels.
        training = run_process(*command)
        for peer in ("fastText",) if options.without_svm else ("fastText", "SVM"):
            results[peer] = call_in_subprocess(measure_peer, peer, options)
        startup_line = measure_startup(options.repeats)
        results["newscat"] = {"seconds": training.seconds, "peak": training.peak_bytes} | measure_model(
            model, options
        )
        results["bundled model"] = measure_model(None, options)

    fasttext = results["fastText"]
    rows = {
        "top category right": ("top", "{:.1%}".format),
        "macro-F1": ("f1", lambda f1: f"{100 * f1:.1f}"),
        "whole path right": ("path", "{:.1%}".format),
        "the same by a model of paths alone": ("path alone", "{:.1%}".format),
        "training": ("seconds", lambda seconds: f"{seconds:.1f} s ({fasttext['seconds'] / seconds:.1f}x)"),
        "its peak memory": ("peak", lambda peak: f"{peak / 1e9:.2f} GB"),
        "stories scored a second": ("rate", lambda rate: f"{rate:,.0f} ({rate / fasttext['rate']:.1f}x)"),
        "the same on one core": ("one core", lambda rate: f"{rate:,.0f} ({rate / fasttext['rate']:.1f}x)"),
    }
    lines = [
        [name, *(format_value(metrics[key]) if key in metrics else "" for metrics in results.values())]
        for name, (key, format_value) in rows.items()
    ]
    print(markdown_table(["", *results], lines))
    print(startup_line)
