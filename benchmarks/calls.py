"""The commands that learn or explain, and the Python calls, on a tiny, a usual and a large input."""

import argparse
import gzip
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks.measuring import (
    NEWSCAT,
    SHARED,
    SIZE_NAMES,
    call_in_subprocess,
    markdown_table,
    run_process,
    sample_news,
    time_call,
)

if TYPE_CHECKING:
    import pyarrow as pa

STORIES, UNLABELLED, EXAMPLES = (2000, 40_000, 400_000), (2000, 10_000, 100_000), (100, 2000, 20_000)
TEXTS, CHARACTERS, EMBEDDED, LINKS = (10, 40_000, 400_000), (80, 10_000, 100_000), (20, 100, 1000), (1, 1, 10)
TREE = """
sports: {keywords: [football, tennis, coach, league]}
business: {keywords: [stocks, earnings, bank, market]}
misc:
"""
Sizes = tuple[int, ...]


@cache
def read_sample() -> pa.Table:
    return sample_news(max(STORIES), "category")


def get_stories(count: int) -> pa.Table:
    return read_sample().slice(0, count)


def get_titles(count: int) -> list[str]:
    return [title or "" for title in get_stories(count)["title"].to_pylist()]


def build_article(characters: int) -> str:
    return " ".join(get_titles(5000)).encode("ascii", "ignore").decode()[:characters]


def write_inputs(directory: Path) -> None:
    import pyarrow.parquet as pq

    for count in {*STORIES, *UNLABELLED, *EXAMPLES, *EMBEDDED}:
        pq.write_table(get_stories(count), directory / f"{count}.parquet", row_group_size=50_000)
    (directory / "tree.yaml").write_text(TREE)
    (directory / "walk.yaml").write_text("sports: {wikipedia: Sport}")
    (directory / "article.txt").write_text(build_article(max(CHARACTERS)))
    with gzip.open(SHARED / "wikipedia" / "links.tsv.gz", "rt") as file:
        links = [line.strip().split("\t") for line in file if line.strip() and not line.startswith("#")]
    for copies in set(LINKS):
        suffixes = ["", *(f"_{copy}" for copy in range(1, copies))]
        lines = (f"{source}{suffix}\t{target}{suffix}\n" for suffix in suffixes for source, target in links)
        (directory / f"{copies}.tsv").write_text("".join(lines))


def list_commands(
    directory: Path, embed: bool
) -> Iterator[tuple[str, str, Sizes, Callable[[int], list[object]]]]:
    """Yield each command's name, size unit, sizes, and a function from a size to its arguments."""
    tree, text = ["--tree", directory / "tree.yaml"], (directory / "article.txt").read_text()
    output, base = ["-o", directory / "out.newscat"], ["--base", "bundled"]

    def get_table_path(count: int) -> Path:
        return directory / f"{count}.parquet"

    def get_model_path(count: int) -> Path:
        return directory / f"{count}.newscat"

    def bind_train_arguments(*flags: object) -> Callable[[int], list[object]]:
        return lambda n: ["train", get_table_path(n), "--no-estimate", *output, *flags]

    yield "train", "stories", STORIES, lambda n: ["train", get_table_path(n), "-o", get_model_path(n)]
    for query in (["market"], ["--category", "sports"]):
        words = partial(lambda query, n: ["words", *query, "--model", get_model_path(n)], query)
        yield f"words {' '.join(query)}", "training stories", STORIES, words
    yield "classify --explain", "characters", CHARACTERS, lambda n: ["classify", "--explain", text[:n]]
    yield "train --base", "stories", EXAMPLES, bind_train_arguments(*base)
    yield "train --base --separate", "stories", EXAMPLES, bind_train_arguments(*base, "--separate")
    yield (
        "train --unlabelled",
        "unlabelled",
        UNLABELLED,
        lambda n: bind_train_arguments("--unlabelled", get_table_path(n))(100),
    )
    if embed:
        yield "train --method embed", "stories", EMBEDDED, bind_train_arguments("--method", "embed")
    yield "bootstrap", "stories", STORIES, lambda n: ["bootstrap", get_table_path(n), *tree, *output]
    yield (
        "bootstrap --base",
        "stories",
        STORIES,
        lambda n: ["bootstrap", get_table_path(n), *tree, *output, *base],
    )
    keywords = ["keywords", "--tree", directory / "walk.yaml", "-o", directory / "out.yaml", "--links"]
    yield "keywords --links", "times 119,882 links", LINKS, lambda n: [*keywords, directory / f"{n}.tsv"]


def list_calls(directory: Path) -> Iterator[tuple[str, str, Sizes, Callable[[int], Callable[[], object]]]]:
    """Yield each Python call's name, size unit, sizes, and a function from a size to the bound call."""
    import newscat

    bundled, output = newscat.load(), directory / "out.parquet"

    def get_examples(count: int) -> tuple[list[str], list[str]]:
        return get_titles(count), [
            label.split("/")[0] for label in get_stories(count)["category"].to_pylist()
        ]

    def fit_classifier() -> newscat.NewsClassifier:
        return newscat.NewsClassifier().fit(*get_examples(2000))

    def bind_table_call(
        call: Callable[..., object], *arguments: object
    ) -> Callable[[int], Callable[[], object]]:
        return lambda n: partial(call, get_stories(n), *arguments)

    yield "load", "training stories", STORIES, lambda n: partial(newscat.load, directory / f"{n}.newscat")
    yield "Model.classify", "texts", TEXTS, lambda n: partial(bundled.classify, get_titles(n))
    yield "Model.probabilities", "texts", TEXTS, lambda n: partial(bundled.probabilities, get_titles(n))
    yield "Model.explain", "characters", CHARACTERS, lambda n: partial(bundled.explain, build_article(n))
    yield (
        "classify_file",
        "stories",
        STORIES,
        lambda n: partial(newscat.classify_file, bundled, get_stories(n), output),
    )
    yield "evaluate a model", "stories", STORIES, bind_table_call(newscat.evaluate, bundled)
    for call in (newscat.train, newscat.evaluate, newscat.audit):
        yield call.__name__, "stories", EXAMPLES, bind_table_call(call)
    yield "bootstrap", "stories", UNLABELLED, bind_table_call(newscat.bootstrap, directory / "tree.yaml")
    yield "NewsClassifier.fit", "texts", STORIES, lambda n: partial(fit_classifier().fit, *get_examples(n))
    yield (
        "NewsClassifier.partial_fit",
        "texts",
        EXAMPLES,
        lambda n: partial(fit_classifier().partial_fit, *get_examples(n)),
    )
    yield "NewsClassifier.predict", "texts", TEXTS, lambda n: partial(fit_classifier().predict, get_titles(n))


def format_row(name: str, unit: str, sizes: Sizes, results: list[str]) -> list[str]:
    return [name, f"{' / '.join(f'{size:,}' for size in sizes)} {unit}", *results]


def main(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--embed", action="store_true", help="also --method embed, which needs its encoder")
    parser.add_argument("--max-size", choices=SIZE_NAMES, default="large", help="skip larger inputs")
    options = parser.parse_args()
    size_count = SIZE_NAMES.index(options.max_size) + 1
    headers = ["input", *SIZE_NAMES[:size_count]]
    with tempfile.TemporaryDirectory() as temporary_directory:
        call_in_subprocess(write_inputs, directory := Path(temporary_directory))
        lines = []
        for name, unit, sizes, arguments in list_commands(directory, options.embed):
            sizes = sizes[:size_count]
            runs = [run_process(*NEWSCAT, *arguments(size)) for size in sizes]
            lines.append(format_row(name, unit, sizes, [run.format_usage() for run in runs]))
        print(markdown_table(["command", *headers], lines), flush=True)
        lines = []
        for name, unit, sizes, prepare in list_calls(directory):
            sizes = sizes[:size_count]
            prepare(sizes[0])()
            lines.append(
                format_row(
                    name, unit, sizes, [f"{1000 * time_call(prepare(size))[0]:,.1f}" for size in sizes]
                )
            )
        print(markdown_table(["call, ms", *headers], lines))
