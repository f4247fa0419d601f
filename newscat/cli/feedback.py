"""`newscat correct`, `review` and `learn`: people's labels, and learning from them."""

import secrets
import shutil
import sys
import textwrap
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from newscat.archive import Archive
from newscat.archive.learning import LearningStatus
from newscat.archive.review import MAX_QUESTIONS
from newscat.cli.filters import add_filter_flags
from newscat.cli.inputs import open_existing_archive
from newscat.cli.options import AsJson, Database, add_column_flags
from newscat.cli.output import print_json, print_line, print_stderr, print_text, to_one_line, track_progress
from newscat.cli.rescore import handle_interrupt, print_rescored
from newscat.cli.table_review import review_table
from newscat.exceptions import NotFoundError, UsageError
from newscat.storage.filter_spec import FilterSpec
from newscat.storage.records import Story
from newscat.storage.review import Question
from newscat.tables.columns import Columns
from newscat.utils import pluralize

app = typer.Typer()
_KEY_HELP = "number: that category   o: other   s: skip   u: undo   q: quit"
_MAX_TEXT_LINES = 6
_MAX_LISTED_STORIES = 20
_NO_QUESTIONS_MESSAGE = "There are no unlabelled stories to ask about. Add some with `newscat ingest`."


@app.command("correct")
@add_filter_flags(omit=["query"])
def correct_stories(
    filters: FilterSpec,
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[ID]... [PATH]",
            help="Stories' ids, as `search` shows them, and then their category, such as sports/tennis.",
        ),
    ] = None,
    query: Annotated[
        str | None,
        typer.Option(
            "--search", "--query", metavar="QUERY", help="In place of ids, every story that matches."
        ),
    ] = None,
    add_tag: Annotated[str | None, typer.Option(metavar="NAME", help="Give them this tag.")] = None,
    remove_tag: Annotated[str | None, typer.Option(metavar="NAME", help="Take this tag off them.")] = None,
    undo: Annotated[
        bool, typer.Option("--undo", help="Withdraw their labels or, with a tag, their labels for that tag.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the stories, and change nothing.")] = False,
    db: Database = None,
    as_json: AsJson = False,
) -> None:
    """Put stories in the right category or tag. A label wins at once, and nothing automatic changes it."""
    if query and query.strip():
        filters["query"] = query
    tag_labels = [(name, is_member) for name, is_member in ((add_tag, True), (remove_tag, False)) if name]
    story_ids, path = _split_arguments(arguments or [], takes_path=not (undo or tag_labels))
    if (undo and path) or not (undo or path or tag_labels):
        raise UsageError(
            "Give a category, such as `newscat correct 12 sports/tennis`, or --undo, but not both."
        )
    if bool(story_ids) == bool(filters):
        raise UsageError("Give the stories' ids, or --search or a filter, but not both.")
    with open_existing_archive(db) as archive:
        if filters and not (story_ids := archive.find_matches(**filters)):
            print_stderr("No story matches.")
        if not dry_run:
            with archive.database.write_transaction():
                for name, is_member in tag_labels:
                    archive.correct_tag(name, story_ids, None if undo else is_member)
                if path:
                    archive.correct(story_ids, path)
                elif undo and not tag_labels and story_ids and not archive.uncorrect(story_ids):
                    print_stderr(
                        f"Story {story_ids[0]} had no label." if len(story_ids) == 1 else "None had a label."
                    )
        if len(story_ids) == 1 and not filters:
            stories = [archive.story(story_ids[0])]
        else:
            stories = archive.stories(story_ids if as_json else story_ids[:_MAX_LISTED_STORIES])
    if as_json:
        records = [story.as_dict() for story in stories]
        print_json(
            records[0] if len(story_ids) == 1 and not filters else {"count": len(records), "stories": records}
        )
        return
    for story in stories:
        print_line(_describe_story(story))
    if len(story_ids) > 1 or dry_run:
        print_text(f"{'Would change' if dry_run else 'Changed'} {pluralize(len(story_ids), 'story')}.")


def _split_arguments(arguments: list[str], *, takes_path: bool) -> tuple[list[int], str | None]:
    """Return the ids and the category. Where one is required, a last number after an id is its name."""
    has_path = bool(arguments) and (not arguments[-1].isdecimal() or (takes_path and len(arguments) > 1))
    ids = arguments[:-1] if has_path else arguments
    if invalid := [text for text in ids if not (text.isdecimal() and len(text) < 40)]:
        raise UsageError(f"{invalid[0][:60]!r} is not a story's id. To correct by words, use --search.")
    return list(dict.fromkeys(map(int, ids))), arguments[-1] if has_path else None


def _describe_story(story: Story) -> str:
    category = story.predicted if story.placed else "no category"
    tags = "".join(f" #{name}" for name in story.tags)
    return f"Story {story.id} is in {category} ({story.basis}){tags}: {story.title or story.summary[:80]}"


@app.command("review")
@add_filter_flags()
@add_column_flags(labelled=True)
def review_stories(
    filters: FilterSpec,
    limit: Annotated[
        int | None,
        typer.Option(
            min=1, max=MAX_QUESTIONS, help="How many stories.", show_default="20, or 100 with --export"
        ),
    ] = None,
    export: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the questions to a new xlsx or CSV file.")
    ] = None,
    answers: Annotated[
        Path | None, typer.Option("--import", metavar="FILE", help="Store the answers from such a file.")
    ] = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option("--input", "-i", metavar="FILE", help="Label the rows of this table, not the database."),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="PATH",
            help="With --input: the model that suggests.",
            show_default="trained on the labelled rows",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="With --input and --import: the labelled table."),
    ] = None,
    clear_skips: Annotated[bool, typer.Option("--clear-skips", help="Ask skipped questions again.")] = False,
    db: Database = None,
    as_json: AsJson = False,
    *,
    columns: Columns,
) -> None:
    """Label the stories that teach most, with one key an answer or in a spreadsheet."""
    if answers and (export or filters):
        raise UsageError("Give --import without --export or a filter.")
    if inputs and (filters or clear_skips):
        raise UsageError("Filters and --clear-skips apply to the database, so give them without --input.")
    if inputs:
        review_table(
            inputs,
            columns,
            model,
            limit=limit,
            export=export,
            answers=answers,
            output=output,
            as_json=as_json,
        )
        return
    if model or output:
        raise UsageError("--model and --output go with --input FILE.")
    with open_existing_archive(db) as archive:
        if clear_skips:
            archive.clear_skips()
        if answers:
            answered = archive.import_review(answers, columns)
            deleted_note = f" About deleted stories: {answered.gone:,}." if answered.gone else ""
            result = answered.as_dict()
            message = f"Labels stored: {answered.labelled:,}. Left blank: {answered.blank:,}.{deleted_note}"
        elif export:
            count = archive.export_review(export, limit or 100, **filters)
            result = {"output": str(export), "count": count}
            message = (
                f"Wrote {pluralize(count, 'story')} to {export}. Under 'category' type y to accept the "
                "suggestion, or the right category. Then read it with `newscat review --import`."
            )
            message = message if count else _describe_empty_review(archive, filters)
        elif as_json:
            result = {"stories": [question.as_dict() for question in archive.review(limit or 20, **filters)]}
        elif questions := archive.review(limit or 20, **filters):
            message = f"Labels stored: {_ask_questions(archive, questions):,}. Next: newscat learn"
        else:
            message = _describe_empty_review(archive, filters)
    if as_json:
        print_json(result)
    else:
        print_text(message)


def _describe_empty_review(archive: Archive, filters: FilterSpec) -> str:
    if count := archive.count_skips():
        return (
            f"There is nothing more to ask. --clear-skips brings back {pluralize(count, 'skipped question')}."
        )
    return "No unlabelled story passes the filter." if filters else _NO_QUESTIONS_MESSAGE


@app.command("learn")
def learn_from_labels(
    status_only: Annotated[
        bool, typer.Option("--status", help="Show the last run, and learn nothing.")
    ] = False,
    undo: Annotated[
        bool, typer.Option("--undo", help="Go back to the model from before the last run.")
    ] = False,
    db: Database = None,
    as_json: AsJson = False,
) -> None:
    """Learn from the labels, and move the stories that resemble them, unless cross-validation shows harm."""
    if status_only and undo:
        raise UsageError("Give --status or --undo, but not both.")
    learned = rescored = None
    with (
        open_existing_archive(db) as archive,
        handle_interrupt("the same command"),
        track_progress() as report,
    ):
        if undo:
            rescored = archive.undo_learning(report=report)
        elif not status_only:
            learned, rescored = archive.learn(report=report)
        status = archive.learning_status()
    if as_json:
        outcome = learned.as_dict() if learned else {}
        print_json(status.as_dict() | outcome | {"rescored": rescored and rescored.as_dict()})
        return
    if learned and learned.adopted:
        print_text(f"Learned from {pluralize(learned.labels, 'label')}. {learned.reason}")
        print_stderr("`newscat learn --undo` brings back the previous model.")
    elif learned:
        print_text(f"The model stays as it is. {learned.reason}")
    if learned and learned.tags:
        print_line(f"Tags that have learned from their labels: {', '.join(learned.tags)}.")
    if rescored:
        print_rescored(rescored)
    if status_only:
        _print_status(status)


def _print_status(status: LearningStatus) -> None:
    pending_note = " Some are new since the last run." if status.pending else ""
    print_text(
        f"Labelled stories: {status.labels:,}. Labelled feeds: {status.labelled_feeds:,}.{pending_note}"
    )
    if run := status.last_run:
        outcome = f"moved {pluralize(run.moved, 'story')}" if run.adopted else "changed nothing"
        print_text(f"The last run, at {run.time}, {outcome}{' and was undone' * run.undone}. {run.reason}")
        for story in run.moved_stories[:_MAX_LISTED_STORIES]:
            print_line(f"{story.id:>8}  {story.before} → {story.after}: {story.title}")


def _ask_questions(archive: Archive, questions: Sequence[Question]) -> int:
    """Prompt for each question, store each answer at once, and return the number of labels stored."""
    index, answered, token = 0, set[int](), secrets.token_hex()
    with suppress(EOFError, KeyboardInterrupt):
        while index < len(questions):
            question = questions[index]
            _print_question(question, f"{index + 1} of {len(questions)}")
            action, category = _read_answer(question)
            if action == "q":
                break
            try:
                if action == "u":
                    question = questions[index := max(index - 1, 0)]
                    archive.skip(question.id, question.scope, skipped=False)
                    if index in answered and not archive.undo_answer(question.id, token, question.scope):
                        print_stderr("Someone has changed that label since, so it stays.")
                    answered.discard(index)
                    continue
                if action == "s":
                    archive.skip(question.id, question.scope)
                elif (answer := archive.answer(question.id, category, token, question.scope)).stored:
                    print_stderr(f"→ {to_one_line(answer.category)}")
                    answered.add(index)
                else:
                    print_stderr(
                        f"Someone has already put it in {to_one_line(answer.category)}, which stays."
                    )
            except UsageError as error:
                print_stderr(error)
                continue
            except NotFoundError:
                print_stderr("That story has been deleted in the meantime.")
            index += 1
    return len(answered)


def _print_question(question: Question, count: str) -> None:
    width = min(shutil.get_terminal_size().columns, 100)
    subject = f"story {question.id}" if question.scope == "story" else f"feed {question.feed_id}"
    print_stderr("\n" + " · ".join(filter(None, (count, subject, to_one_line(question.feed)))))
    texts = [question.title, question.text]
    if question.scope == "feed":
        texts = [
            "What is this whole feed about? Skip if it is mixed.",
            *(f"- {line}" for line in question.text.split("\n")),
        ]
    for text in filter(None, texts):
        print_stderr(textwrap.fill(to_one_line(text), width, max_lines=_MAX_TEXT_LINES, placeholder=" …"))
    print_stderr("")
    for key, choice in enumerate(question.choices, 1):
        print_stderr(f"  {key}  {choice.chance:4.0%}  {to_one_line(choice.path)}")
    print_stderr(_KEY_HELP)


def _read_answer(question: Question) -> tuple[str, str]:
    """Return an action letter of _KEY_HELP, with a category for "o". Without a terminal, read lines."""
    by_key = {str(key): choice.path for key, choice in enumerate(question.choices, 1)}
    while True:
        # A closed terminal returns an empty string on every read.
        if not (keys := typer.getchar() if sys.stdin.isatty() else input().strip() or "s"):
            raise EOFError
        if keys in by_key:
            return "o", by_key[keys]
        if (action := keys.lower()) in ("s", "u", "q"):
            return action, ""
        if action == "o":
            print("Category: ", end="", file=sys.stderr, flush=True)
            if entered := input().strip():
                return action, entered
        elif not sys.stdin.isatty():
            return "o", keys
        print_stderr(_KEY_HELP)
