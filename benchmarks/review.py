"""What answering `review` teaches: on news with `learn`, and on banking77 beside random sampling.

The data sets' labels answer the questions. On news, 4,000 stories are pushed with publishers as feeds, and
`learn` runs after every 50 answers. On banking77, both strategies start from the same 100 random stories, and
each round trains on the database, rescores, reviews and corrects.
"""

import argparse
import os
import random
import statistics
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.measuring import NEWSCAT, SHARED, markdown_table, run_process, time_call
from newscat import Archive, Model, Tree, load, train
from newscat.evaluation.metrics import measure

INITIAL_SIZE, BATCH_SIZE = 100, 50
VALIDATION_ROWS = 2000
NEWS_SIZE, TIMED_SIZE, NARROW_SIZE = 4000, 5000, 60


class NewsRun:
    """An archive of `stories`, whose ids are their row numbers plus 1, and the categories at the start."""

    def __init__(self, archive: Archive, stories: pa.Table) -> None:
        self.archive, self.ids = archive, range(1, len(stories) + 1)
        archive.push(stories.select(["title", "text", "publisher"]).append_column("id", [list(self.ids)]))
        self.labels = dict(zip(self.ids, stories["category"].to_pylist(), strict=True))
        self.start, self.asked, self.counts = self.read_paths(), set[int](), Counter[str]()

    def read_paths(self) -> dict[int, str]:
        return {story.id: story.predicted * story.placed for story in self.archive.stories(self.ids)}

    def answer_questions(self, count: int, error_rate: float = 0, seed: int = 0) -> None:
        """Label the story of each question, which for a question about a feed is its latest, and learn."""
        generator, tops = random.Random(seed), [top.name for top in self.archive.tree.tops]
        wrong_indices = generator.sample(range(count), round(error_rate * count))
        for index, question in enumerate(self.archive.review(count)):
            label, paths = self.labels[question.id], [choice.path for choice in question.choices]
            self.counts["label"] += any(f"{path}/".startswith(f"{label}/") for path in paths)
            self.counts["top"] += get_top(label) in map(get_top, paths)
            if index in wrong_indices:
                label = generator.choice([top for top in tops if top != get_top(label)])
            self.archive.correct(question.id, label)
            self.asked.add(question.id)
        self.archive.learn()

    def measure_accuracy(self) -> tuple[float, float]:
        """Return the share of the stories never asked that are under the right top, at the start and now."""
        ids = [story_id for story_id in self.ids if story_id not in self.asked]
        start, now = (
            statistics.mean(get_top(paths[story_id]) == get_top(self.labels[story_id]) for story_id in ids)
            for paths in (self.start, self.read_paths())
        )
        return start, now


def get_top(path: str) -> str:
    return path.partition("/")[0]


@contextmanager
def open_run(stories: pa.Table, model: str) -> Iterator[NewsRun]:
    with tempfile.TemporaryDirectory() as directory, Archive(Path(directory, "news.db")) as archive:
        archive.start_with(model)
        yield NewsRun(archive, stories)


def sample_rows(table: pa.Table, count: int, seed: int) -> pa.Table:
    return table.take(random.Random(seed).sample(range(len(table)), count))


def measure_narrow_feeds(news: pa.Table, model: str, count: int) -> list[tuple[float, float]]:
    """Return the shares that follow in the feed and that move elsewhere, for `count` narrow feeds.

    Each has stories of one subcategory, four fifths of them ones that the model alone misplaces.
    """
    verdicts = load(model).classify(news["text"], news["title"])
    rows_by_label: dict[str, tuple[list[int], list[int]]] = {}
    for row, (label, verdict) in enumerate(zip(news["category"].to_pylist(), verdicts, strict=True)):
        is_right = verdict.placed and verdict.category == get_top(label)
        rows_by_label.setdefault(label, ([], []))[is_right].append(row)
    labels = sorted(
        (label for label in rows_by_label if "/" in label), key=lambda label: -len(rows_by_label[label][0])
    )
    results = []
    for seed, label in enumerate(labels[:count]):
        wrong, right = rows_by_label[label]
        rows = wrong[: NARROW_SIZE * 4 // 5]
        rows += right[: len(rows) // 4]
        narrow = (
            news.take(rows).drop_columns("publisher").append_column("publisher", [["narrow"] * len(rows)])
        )
        others = sample_rows(news.filter(pc.field("category") != label), NEWS_SIZE - len(rows), seed)
        with open_run(pa.concat_tables([narrow, others], promote_options="permissive"), model) as run:
            ids, other_ids = run.ids[: len(rows)], run.ids[len(rows) :]
            misplaced = [story_id for story_id in ids if get_top(run.start[story_id]) != get_top(label)]
            corrected = random.Random(seed).sample(misplaced, 5)
            run.archive.correct(corrected, label)
            run.archive.learn()
            paths = run.read_paths()
        followed = (
            get_top(paths[story_id]) == get_top(label) for story_id in ids if story_id not in corrected
        )
        moved = (paths[story_id] != run.start[story_id] for story_id in other_ids)
        results.append((statistics.mean(followed), statistics.mean(moved)))
    return results


def report_news(path: Path, model: str, run_count: int, seed_count: int) -> None:
    news = pq.read_table(path, columns=["title", "text", "category", "publisher"])
    rows, counts = [], Counter[str]()
    for name, error_rate in (("200 answers", 0.0), ("200 answers, a tenth wrong", 0.1)):
        scores = []
        for seed in range(run_count):
            with open_run(sample_rows(news, NEWS_SIZE, seed), model) as run:
                for round_index in range(200 // BATCH_SIZE):
                    run.answer_questions(BATCH_SIZE, error_rate, seed * 10 + round_index)
                scores.append(run.measure_accuracy())
                counts += run.counts
        rows.append((name, ", ".join(f"{start:.1%} to {now:.1%}" for start, now in scores)))
    gains = []
    for seed in range(seed_count):
        with open_run(sample_rows(news, NEWS_SIZE, seed), model) as run:
            run.answer_questions(20)
            start, now = run.measure_accuracy()
            gains.append(f"{100 * (now - start):+.1f}")
    rows.append(("20 answers: points gained, by seed", " ".join(gains)))
    narrow = measure_narrow_feeds(news, model, 2 * run_count)
    rows.append(
        (
            "5 corrections in a narrow feed: its other stories follow",
            ", ".join(f"{share:.0%}" for share, _ in narrow),
        )
    )
    rows.append(("other feeds' stories move, at most", f"{max(share for _, share in narrow):.2%}"))
    shares = (counts[key] / (2 * 200 * run_count) for key in ("label", "top"))
    rows.append(
        ("the five choices have the label; its top category", "; ".join(f"{share:.0%}" for share in shares))
    )
    with open_run(sample_rows(news, TIMED_SIZE, 0), model) as run:
        for question in run.archive.review(200):
            run.archive.correct(question.id, run.labels[question.id])
        before = os.times()
        seconds = run_process(*NEWSCAT, "learn", "--db", run.archive.path).seconds
        cpu_seconds = sum(os.times()[2:4]) - sum(before[2:4])
    rows.append(
        (f"`learn` on {TIMED_SIZE:,} stories and 200 labels", f"{seconds:.1f} s, {cpu_seconds:.1f} s of CPU")
    )
    print(markdown_table(["placed under the right top category, of the stories never asked", "result"], rows))


def measure_accuracy(model: Model, test: pa.Table) -> float:
    verdicts = model.classify(test["text"], threshold=0)
    return measure(test["category"].to_pylist(), [verdict.path for verdict in verdicts]).accuracy


def run_active_learning(
    candidates: pa.Table, initial_rows: list[int], test: pa.Table, path: Path, budgets: list[int]
) -> tuple[list[float], list[float]]:
    """The accuracy at each budget, and the seconds that each review took."""
    labels, scores, seconds = candidates["category"].to_pylist(), [], []
    # The user knows the categories, though the first hundred stories do not show them all.
    tree = Tree.from_paths((name,) for name in sorted(set(labels)))
    model = train(candidates.take(initial_rows), tree=tree)
    with Archive(path) as archive:
        archive.rescore(model)
        archive.push({"id": list(range(len(candidates))), "text": candidates["text"]})
        changed = [story for page in archive.change_pages() for story in page.stories]
        rows = {story["id"]: int(story["external_id"]) for story in changed}
        story_ids = [story_id for story_id, row in rows.items() if row in initial_rows]
        for count in range(INITIAL_SIZE, budgets[-1] + 1, BATCH_SIZE):
            with archive.database.write_transaction():
                for story_id in story_ids:
                    archive.correct(story_id, labels[rows[story_id]])
            model = train(path, tree=tree)
            assert model.about["stories"] == count
            if count in budgets:
                scores.append(measure_accuracy(model, test))
            archive.rescore(model)
            elapsed, questions = time_call(lambda: archive.review(BATCH_SIZE))
            story_ids = [question.id for question in questions]
            seconds.append(elapsed)
    return scores, seconds


def main(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument(
        "--validate", action="store_true", help="score on a part of train.parquet, for tuning"
    )
    parser.add_argument(
        "--budgets", type=int, nargs="+", default=[500, 1000], help="multiples of 50, from 100"
    )
    parser.add_argument("--only", choices=["news", "banking77"])
    parser.add_argument("--seeds", type=int, default=10, help="for the runs of 20 answers")
    parser.add_argument(
        "--news",
        type=Path,
        default=SHARED / "news" / "dev.parquet",
        help="for tuning, other publishers' stories",
    )
    parser.add_argument("--model", default="bundled", help="for tuning, a model that has not seen them")
    arguments = parser.parse_args()
    if arguments.only != "banking77":
        report_news(arguments.news, arguments.model, arguments.runs, arguments.seeds)
    if arguments.only != "news":
        report_banking(arguments)


def report_banking(arguments: argparse.Namespace) -> None:
    budgets = sorted(arguments.budgets)
    directory = SHARED / "sets" / "banking77"
    candidates = pq.read_table(directory / "train.parquet", columns=["text", "category"])
    candidates = candidates.take(random.Random(0).sample(range(len(candidates)), len(candidates)))
    if arguments.validate:
        candidates, test = candidates[VALIDATION_ROWS:], candidates[:VALIDATION_ROWS]
    else:
        test = pq.read_table(directory / "test.parquet")

    runs: dict[str, list[list[float]]] = {"at random": [], "by `review`": []}
    seconds = []
    for seed in range(arguments.runs):
        sampled_rows = random.Random(seed).sample(range(len(candidates)), budgets[-1])
        runs["at random"].append(
            [measure_accuracy(train(candidates.take(sampled_rows[:budget])), test) for budget in budgets]
        )
        with tempfile.TemporaryDirectory() as temporary_directory:
            scores, elapsed = run_active_learning(
                candidates, sampled_rows[:INITIAL_SIZE], test, Path(temporary_directory, "review.db"), budgets
            )
        runs["by `review`"].append(scores)
        seconds += elapsed

    def format_range(scores: tuple[float, ...]) -> str:
        return f"{statistics.mean(scores):.1%} ({min(scores):.1%} to {max(scores):.1%})"

    rows = [(name, *map(format_range, zip(*scores, strict=True))) for name, scores in runs.items()]
    print(markdown_table(["banking77, stories chosen", *(f"{budget:,} labels" for budget in budgets)], rows))
    print(f"Mean of {arguments.runs} runs. One round's choice takes {statistics.median(seconds):.2f} s.")
