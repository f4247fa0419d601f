"""`newscat train`, and the training flags that `evaluate` shares."""

import inspect
import re
import shlex
import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from newscat.cli.inputs import check_model_output, open_input
from newscat.cli.options import (
    AsJson,
    Command,
    LabelledFiles,
    ModelOutput,
    Scheduler,
    TreePath,
    add_column_flags,
    expand_parameter,
)
from newscat.cli.output import print_json, print_line, print_text, to_one_line, track_progress
from newscat.exceptions import UsageError
from newscat.tables.columns import Columns
from newscat.training.options import LARGE_CORPUS, TrainOptions
from newscat.utils import format_list, pluralize
from newscat.utils.files import atomic_path, redact_address

if TYPE_CHECKING:
    from newscat.taxonomy.tree import Tree

app = typer.Typer()
_MAX_NAMES = 12
_MAX_RETRAIN_SECONDS = 10


_LEARNING, _TERMS, _BALANCE = "Learning", "Terms", "Imbalance"
_AUTOMATIC = "suits the data"
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}


def _make_flag(
    panel: str, help: str, *names: str, default: str | bool = _AUTOMATIC, **settings: Any
) -> object:
    return typer.Option(*names, help=help, rich_help_panel=panel, show_default=default, **settings)


def _build_options(
    *,
    method: Annotated[
        str, _make_flag(_LEARNING, "maxent, svm, bayes, shares or embed.", default=True)
    ] = "maxent",
    encoder: Annotated[
        str | None,
        _make_flag(_LEARNING, "The sentence encoder for embed.", metavar="NAME|FOLDER", default=False),
    ] = None,
    tags: Annotated[
        bool | None,
        _make_flag(_LEARNING, "Learn independent tags, not rival categories.", "--tags/--no-tags"),
    ] = None,
    epochs: Annotated[int | None, _make_flag(_LEARNING, "Passes over the stories.")] = None,
    rate: Annotated[float | None, _make_flag(_LEARNING, "maxent's first step; svm's penalty C.")] = None,
    max_size: Annotated[
        str | None,
        _make_flag(_LEARNING, "The largest model file, such as 1MB.", metavar="SIZE", default=False),
    ] = None,
    seed: Annotated[int, _make_flag(_LEARNING, "Of every random choice.", default=True)] = 0,
    ngrams: Annotated[int | None, _make_flag(_TERMS, "The most words in one term, 1 to 3.")] = None,
    char_ngrams: Annotated[
        str | None, _make_flag(_TERMS, "Lengths of word pieces, such as 3-5; 0 for none.", metavar="MIN-MAX")
    ] = None,
    title_weight: Annotated[float | None, _make_flag(_TERMS, "What a word of the title counts for.")] = None,
    title_terms: Annotated[
        bool | None,
        _make_flag(_TERMS, "A title's words are also terms of their own.", "--title-terms/--no-title-terms"),
    ] = None,
    first_words: Annotated[
        int | None, _make_flag(_TERMS, "A word this far into the text counts half; 0 for no fading.")
    ] = None,
    scale: Annotated[str | None, _make_flag(_TERMS, "What a term counts for: clarity, idf or none.")] = None,
    tf: Annotated[bool | None, _make_flag(_TERMS, "A repeated term counts for more.", "--tf/--no-tf")] = None,
    min_stories: Annotated[int | None, _make_flag(_TERMS, "Leave out terms that fewer stories have.")] = None,
    stop_words: Annotated[
        Path | None, _make_flag(_TERMS, "A file of words to ignore, one a line.", default=False)
    ] = None,
    dictionary: Annotated[
        Path | None,
        _make_flag(_TERMS, "A file of phrases and /patterns/ to keep whole, one a line.", default=False),
    ] = None,
    name_weight: Annotated[
        float | None, _make_flag(_TERMS, "What a proper name counts for.", default="1")
    ] = None,
    segment_chinese: Annotated[
        bool, _make_flag(_TERMS, "Split Chinese into words with jieba.", "--segment-chinese", default=False)
    ] = False,
    max_terms: Annotated[
        int, _make_flag(_TERMS, "The most terms to keep.", default=True)
    ] = TrainOptions.max_terms,
    select: Annotated[
        str, _make_flag(_TERMS, "Choose them by frequency, gain-ratio or odds-ratio.", default=True)
    ] = "frequency",
    balance: Annotated[
        float | None, _make_flag(_BALANCE, "1 makes all categories count alike; 0 leaves them as they come.")
    ] = None,
    resample: Annotated[
        bool,
        _make_flag(_BALANCE, "Balance by repeating and leaving out stories.", "--resample", default=False),
    ] = False,
    cost: Annotated[
        list[str] | None,
        _make_flag(_BALANCE, "Missing this category is N times worse.", metavar="CATEGORY=N", default=False),
    ] = None,
) -> TrainOptions:
    changes = {
        "ngrams": ngrams,
        **_parse_char_ngrams(char_ngrams),
        "title_weight": title_weight,
        "title_terms": title_terms,
        "half_weight_after": first_words,
        "repeats": tf,
        "stop_words": _read_entries(stop_words),
        "dictionary": _read_entries(dictionary),
        "name_weight": name_weight,
        "segment_chinese": segment_chinese or None,
    }
    return TrainOptions(
        method=method,
        encoder=encoder,
        seed=seed,
        tags=tags,
        term_changes={name: value for name, value in changes.items() if value is not None},
        scale=scale,
        min_stories=min_stories,
        max_terms=max_terms,
        select=select,
        epochs=epochs,
        rate=rate,
        balance=balance,
        resample=resample,
        costs=dict(map(_parse_cost, cost or ())),
        max_size=None if max_size is None else _parse_size(max_size),
    )


def _parse_char_ngrams(value: str | None) -> dict[str, int]:
    if value is None:
        return {}
    if not (match := re.fullmatch(r"(\d{1,2})(?:-(\d{1,2}))?", value.strip())):
        raise UsageError(f"--char-ngrams takes a length or two, such as 4 or 3-5, not '{value}'.")
    return {"shortest_piece": int(match[1]), "longest_piece": int(match[2] or match[1])}


def _parse_size(value: str) -> int:
    if not (match := re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?((?:[kmg]i?)?)b?", value.strip().lower())):
        raise UsageError(f"--max-size takes a size such as 500kB or 1MB, not '{value}'.")
    return int(float(match[1]) * _UNITS[match[2]])


def _parse_cost(value: str) -> tuple[str, float]:
    if not (match := re.fullmatch(r"(.+)=\s*(\d*\.?\d+)\s*", value)):
        raise UsageError(f"--cost takes a category and a number, such as complaint=3, not '{value}'.")
    return match[1], float(match[2])


def _read_entries(path: Path | None) -> tuple[str, ...] | None:
    if path is None:
        return None
    from newscat.tables.lines import read_lines

    return tuple(filter(None, map(str.strip, read_lines(str(path)))))


def add_training_flags(command: Command) -> Command:
    """Turn a command's `options: TrainOptions` parameter into flags. Put it under `@app.command()`."""
    return expand_parameter(
        command, "options", list(inspect.signature(_build_options).parameters.values()), _build_options
    )


@app.command("train")
@add_column_flags(labelled=True)
@add_training_flags
def train_model(
    files: LabelledFiles,
    output: ModelOutput,
    tree: TreePath = None,
    base: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Add to what this model, or 'bundled', knows.")
    ] = None,
    separate: Annotated[
        bool, typer.Option("--separate", help="With --base: only your own categories, leaning on the base.")
    ] = False,
    unlabelled: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="More stories of the kind, with no labels needed."),
    ] = None,
    estimate: Annotated[
        bool, typer.Option(help="End with an estimate of quality, where that is quick.")
    ] = True,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
    *,
    options: TrainOptions,
    columns: Columns,
) -> None:
    """Learn a model from labelled stories. Without --tree, the labels make the tree."""
    check_model_output(output, [*files, *(unlabelled or ()), *([tree] if tree else [])])
    from rich import filesize

    from newscat.model.model import load
    from newscat.model.verdict_columns import get_remembered_columns
    from newscat.parallel.cluster import connect_client
    from newscat.tables.taxonomy import load_tree
    from newscat.training import api

    started, base_model = time.perf_counter(), load(base) if base else None
    if base_model:
        columns = columns.with_remembered(get_remembered_columns(base_model))
    stories = open_input(files, columns, labelled=True)
    fit = partial(
        api.train,
        tree=load_tree(tree) if tree else None,
        options=options,
        base=base_model,
        separate=separate,
        unlabelled=open_input(unlabelled, columns, labelled=False) if unlabelled else None,
    )
    with connect_client(scheduler) as client, track_progress() as report:
        model = fit(stories, client=client, report=report)
    with atomic_path(output) as temporary_path:
        byte_count = temporary_path.write_bytes(model.to_bytes())
    seconds, quality = time.perf_counter() - started, None
    slow = (unlabelled or options.method == "embed") and seconds > _MAX_RETRAIN_SECONDS
    if estimate and stories.row_count < LARGE_CORPUS and not slow:
        from newscat.evaluation import evaluator

        quality = evaluator.estimate_quality(stories, fit, model)

    result = {
        "model": redact_address(output),
        "bytes": byte_count,
        "seconds": round(seconds, 2),
        **{name: model.about.get(name, 0) for name in ("stories", "skipped", "held_out")},
        "terms": len(model.vocabulary),
        "tags": model.multilabel,
        "categories": ["/".join(path) for path in model.tree.paths],
        "stray_labels": model.about.get("stray_labels", []),
        "estimate": quality,
        "next": shlex.join(["newscat", "classify", "--model", redact_address(output), "Some text"]),
    }
    if as_json:
        print_json(result)
        return
    origin = (f"{base} and " if base else "") + str(tree or "the labels")
    print_text(_describe_tree(model.tree, origin, model.multilabel))
    only_children = [(top.name, top.children[0].name) for top in model.tree.tops if len(top.children) == 1]
    if (
        only_children
        and not (tree or base)
        and len(model.tree.paths) == len(model.tree.tops) + len(only_children)
    ):
        print_line(f"If '{'/'.join(only_children[0])}' is one name, not two levels, add --flat.")
    if stray_labels := result["stray_labels"]:
        print_line(f"Too few alike rows to learn: {format_list(stray_labels)}. Fix or remove these labels.")
    if held_out_count := model.about.get("held_out"):
        print_text(f"Held out {pluralize(held_out_count, 'row')} marked Test.")
    print_text(
        f"Wrote {result['model']}: {result['stories']:,} stories, {result['terms']:,} terms, "
        f"{filesize.decimal(byte_count)}, in {seconds:.1f} s."
    )
    if quality:
        print_line(quality)
    print_text(f"Next: {result['next']}")


def _describe_tree(tree: Tree, source: str, tags: bool) -> str:
    names = [f"{top.name} ({len(top.children)})" if top.children else top.name for top in tree.tops]
    subs = len(tree.paths) - len(tree.tops)
    size = pluralize(len(tree.tops), "tag" if tags else "category")
    size += f" and {pluralize(subs, 'subcategory')}" if subs else ""
    return to_one_line(f"{size}, from {source}: {format_list(names, _MAX_NAMES)}.")
