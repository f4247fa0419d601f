"""The commands on stored stories, as whole processes, on small and large archives.

It runs on copies of the databases that the `search` benchmark keeps in --cache, and builds any missing ones.
"""

import argparse
import shlex
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

from benchmarks.measuring import NEWSCAT, ROOT, run_process, time_call
from benchmarks.search import copy_database
from benchmarks.web import format_comparison_table, open_client

READS = [
    "search volcano",
    "search new --category technology",
    "search --category sports --json",
    "search --limit 1000 --output found.csv",
    "summary",
    "summary 1",
    "summary --since 24h --markdown",
    "summary --category space",
    "feeds",
    "feeds export",
    "export --limit 1000",
    "tags",
    "review --json",
    "rescore",
]
WRITES = [
    "ingest feeds",
    "correct 7 golf",
    "correct 7 --undo",
    "review --export questions.xlsx",
    "review --import questions.xlsx",
    "feeds label feeds/sport.xml sports",
    "feeds label feeds/ledger.atom business",
    "learn",
    "feeds remove feeds/sport.xml --stories",
    "tags add tennis --model bundled",
    "search --tag tennis",
    "tags remove tennis",
]
"""Each runs once, in this order."""


def measure_commands(cache: Path, size: int) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        database = copy_database(cache, Path(directory), size)
        shutil.copytree(ROOT / "samples" / "feeds", "feeds")

        def time_command(line: str) -> float:
            return run_process(*NEWSCAT, *shlex.split(line), "--db", database).seconds

        def serve_page() -> None:
            with open_client(database) as client:
                client.get("/").raise_for_status()

        times = {line: min(time_command(line), time_command(line)) for line in READS}
        times["serve, one page, stop"] = time_call(serve_page)[0]
        times |= {line: time_command(line) for line in WRITES}
    return {line: f"{seconds:.2f}" for line, seconds in times.items()}


def main(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cache", type=Path, required=True, help="where the databases are kept")
    parser.add_argument("--stories", type=int, nargs="+", default=[100, 100_000, 1_000_000])
    options = parser.parse_args()
    columns = {f"{size:,}": measure_commands(options.cache.absolute(), size) for size in options.stories}
    print(format_comparison_table("seconds by stored stories", columns))
