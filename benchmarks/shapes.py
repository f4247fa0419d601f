"""The table commands on inputs that no default was tuned to, at a tiny, a usual and a large size."""

import argparse
import csv
import random
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from benchmarks.measuring import NEWSCAT, SHARED, SIZE_NAMES, call_in_subprocess, markdown_table, run_process

Rows = list[tuple[str, str]]
TINY_SIZE = 100


def splice_texts(name: str, count: int) -> Rows:
    """Each text is the start of one of a set's texts and the end of another in its category."""
    import pyarrow.parquet as pq

    from benchmarks.peers import join_texts

    table, texts, random_generator = (
        pq.read_table(SHARED / "sets" / name / "train.parquet"),
        defaultdict(list),
        random.Random(0),
    )
    for text, label in zip(join_texts(table), table["category"].to_pylist(), strict=True):
        texts[label].append(text)
    pairs = (
        (*random_generator.sample(texts[label], 2), label)
        for label in random_generator.choices(sorted(texts), k=count)
    )
    return [(first[: len(first) // 2] + second[len(second) // 2 :], label) for first, second, label in pairs]


def generate_many_categories(count: int) -> Rows:
    random_generator, rows = random.Random(0), []
    for text, _ in splice_texts("banking77", count):
        label = random_generator.randrange(1000)
        rows.append((f"{text} part{label}x{random_generator.randrange(3)}", f"kind {label}"))
    return rows


SHAPES: dict[str, tuple[int, Callable[[int], Rows]]] = {
    "long articles": (2000, lambda count: splice_texts("bbc", count)),
    "Chinese headlines": (15_000, lambda count: splice_texts("thucnews", count)),
    "1,000 categories": (10_000, generate_many_categories),
}


def write_input(shape: str, count: int, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "category"), *SHAPES[shape][1](count)])


def main(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--max-size", choices=SIZE_NAMES, default="large", help="skip larger inputs")
    size_count, lines = SIZE_NAMES.index(parser.parse_args().max_size) + 1, []
    with tempfile.TemporaryDirectory() as directory:
        table, model, output = (Path(directory) / name for name in ("in.csv", "m.newscat", "out.csv"))
        commands = {
            "train": ("train", table, "--output", model),
            "classify": ("classify", "--input", table, "--model", model, "--output", output),
            "evaluate": ("evaluate", table),
            "audit": ("audit", table),
        }
        for shape, (usual_size, _) in SHAPES.items():
            for count in (TINY_SIZE, usual_size, 10 * usual_size)[:size_count]:
                call_in_subprocess(write_input, shape, count, table)
                runs = [run_process(*NEWSCAT, *command) for command in commands.values()]
                lines.append([shape, f"{count:,}", *(run.format_usage() for run in runs)])
    print(markdown_table(["input", "rows", *commands], lines))
