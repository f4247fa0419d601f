import csv
import os
import pty
import subprocess
import sys
import termios
import time

import pytest
from archive_fixtures import (
    UNKNOWN,
    WORDS,
    export_by_external_id,
    generate_records,
    label_stories,
    read_labels,
    train_default_model,
)
from cli_runner import invoke_command

from newscat.archive.review import Answer, Answered
from newscat.exceptions import NewscatError, UsageError
from newscat.training.active_learning import select_queries


def test_review_asks_about_doubts_and_not_twice_about_the_same():
    sure = [(words, "") for words in WORDS.values()] * 50
    pots, hats = [(UNKNOWN, "")] * 30, [("bowler fedora brim milliner", "")] * 15
    pool = sure + pots + hats
    assert {pool[row] for row, _ in select_queries(train_default_model(), pool, [], 2)} == {pots[0], hats[0]}
    assert [pool[row] for row, _ in select_queries(train_default_model(), pool, sure[:4] + pots[:1], 1)] == [
        hats[0]
    ]


@pytest.mark.parametrize(
    "filters",
    [{"category": "food"}, {"exclude": ["sports", "science"]}, {"query": " OR ".join(WORDS["food"].split())}],
)
def test_search_summary_and_review_take_the_same_filter(archive, filters):
    expected_ids = {story.id for story in archive.search(limit=100, **filters)}
    summary = archive.summary(leading=100, **filters)
    assert {question.id for question in archive.review(100, **filters)} == expected_ids
    assert {story.id for story in summary.leading["food"]} <= expected_ids
    expected_events = {story.event_id for story in archive.stories(list(expected_ids))}
    assert {story.event_id for story in summary.leading["food"]} == expected_events
    assert summary.categories == {"food": 10}
    assert sum(period.total for period in summary.timeline) == 10


def test_a_sheet_does_not_label_a_story_that_took_its_id_after_a_restore(archive, tmp_path):
    archive.export_review(tmp_path / "sheet.csv", 1)
    (tmp_path / "sheet.csv").write_text((tmp_path / "sheet.csv").read_text().replace(",,", ",food,", 1))
    with archive.database.write_transaction() as connection:
        connection.execute("UPDATE articles SET first_seen = first_seen + 60")
    with pytest.raises(NewscatError, match="another story since the database was restored"):
        archive.import_review(tmp_path / "sheet.csv")


def test_labelled_stories_are_not_asked_about(archive):
    label_stories(archive, "s", "science")
    questions = archive.review(100)
    assert len(questions) == 10
    assert {question.choices[0].path for question in questions} == {"food"}


def answer_sheet(archive, path, answers, **changes):
    archive.export_review(path, len(answers))
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = [
            row | {"category": answer} | changes
            for row, answer in zip(csv.DictReader(file), answers, strict=True)
        ]
    with path.open("w", encoding="utf-16", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=";")
        writer.writeheader()
        writer.writerows(rows)
    return rows


def test_a_spreadsheet_goes_out_and_comes_back(archive, tmp_path):
    rows = answer_sheet(archive, tmp_path / "q.csv", ["Y", " Tennis ", "", "food"])
    (gone,) = (
        external_id
        for external_id, story in export_by_external_id(archive).items()
        if story["id"] == int(rows[3]["id"])
    )
    archive.push([{"id": gone, "deleted": True}])
    assert archive.import_review(tmp_path / "q.csv") == Answered(labelled=2, blank=1, gone=1)
    assert read_labels(archive) == {
        int(rows[0]["id"]): rows[0]["suggestion"],
        int(rows[1]["id"]): "sports/tennis",
    }
    with pytest.raises(UsageError, match="may hold answers"):
        archive.export_review(tmp_path / "q.csv")
    archive.export_review(tmp_path / "q.xlsx", 5)
    assert archive.import_review(tmp_path / "q.xlsx") == Answered(0, 5, 0)


@pytest.mark.parametrize(
    ("answers", "changes", "message"),
    [
        (["food", "fod"], {}, "row 3: .*Did you mean 'food'"),
        (["food", "science"], {"id": "1"}, "row 3: An earlier row"),
        (["food"], {"id": "1e3"}, "row 2: The id"),
        (["food"], {"database": "db-00000000"}, "another database"),
    ],
)
def test_a_wrong_sheet_stores_nothing(archive, tmp_path, answers, changes, message):
    answer_sheet(archive, tmp_path / "q.csv", answers, **changes)
    with pytest.raises(NewscatError, match=message):
        archive.import_review(tmp_path / "q.csv")
    assert read_labels(archive) == {}


def test_review_in_a_terminal_takes_one_key_an_answer(archive):
    questions = archive.review(4)
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "newscat", "review", "--db", archive.path, "--limit", "4"]
    with subprocess.Popen(
        command, stdin=theirs, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            for key in "1u2s1q":
                while "q: quit" not in (line := process.stderr.readline()):
                    assert line
                wait_for_raw_mode(theirs)
                os.write(ours, key.encode())
            assert "Labels stored: 2" in process.stdout.read()
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
    assert read_labels(archive) == {
        questions[0].id: questions[0].choices[1].path,
        questions[2].id: questions[2].choices[0].path,
    }


def wait_for_raw_mode(terminal):
    """Keys that are pressed before a question waits for one are thrown away."""
    deadline = time.monotonic() + 30
    while termios.tcgetattr(terminal)[3] & termios.ICANON:
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_review_skips_texts_that_nobody_could_judge(archive):
    titles = ["v3.8.8", "Untitled", "Release 2.0", "2026-01-31"]
    archive.push([{"id": title, "title": title, "text": "Comments"} for title in titles])
    archive.push(
        [{"id": "version", "title": "v1.2", "text": UNKNOWN}, {"id": "terse", "text": "see the link here"}]
    )
    archive.push([{"id": "post", "text": UNKNOWN}])
    assert {question.id for question in archive.review(100)} == {*range(1, 41), 47}


def test_questions_are_spread_over_feeds(archive):
    unclear = " ".join(WORDS.values())
    for name, count in (("Busy", 120), ("Quiet", 30), ("Rare", 30)):
        archive.push(generate_records(name, f"{unclear} {name}", count, feed=name))
    feeds = [question.feed for question in archive.review(6, ask_feeds=False)]
    assert max(map(feeds.count, feeds)) <= 3
    assert {"Busy", "Quiet", "Rare"} <= set(feeds)


@pytest.fixture
def feed_question(archive):
    archive.push([{"id": index, "title": f"v3.8.{index}", "feed": "Changelog"} for index in range(9)])
    (question,) = (question for question in archive.review(100) if question.feed == "Changelog")
    return question


def test_a_doubtful_feed_gets_one_question_whose_answer_labels_it(archive, feed_question):
    assert (feed_question.scope, feed_question.text.splitlines()[0]) == ("feed", "v3.8.8")
    assert archive.answer(feed_question.id, "science", "mine", "feed").stored
    assert {story.predicted for story in archive.stories(range(41, 50))} == {"science"}
    assert all(question.scope == "story" for question in archive.review(100))
    assert archive.undo_answer(feed_question.id, "mine", "feed")
    assert not archive.feed("Changelog").label


def test_a_skipped_question_is_not_asked_again(archive, feed_question):
    first, second = archive.review(2)
    invoke_command("review", "--db", archive.path, "--limit", 2, stdin=b"s\ns\n")
    assert first == feed_question
    assert not {first.id, second.id} & {question.id for question in archive.review(100)}
    listed = invoke_command("review", "--db", archive.path, "--limit", 2, "--clear-skips", "--json").json
    assert listed["stories"] == [first.as_dict(), second.as_dict()]


@pytest.mark.parametrize("other_category", ["food", "science"])
def test_neither_an_answer_nor_its_undo_replaces_another_persons_label(archive, other_category):
    assert archive.answer(1, "food", "mine").stored
    assert archive.answer(1, "food", "mine").stored
    assert archive.answer(1, other_category, "theirs") == Answer(False, "food")
    assert not archive.undo_answer(1, "theirs")
    archive.correct(1, other_category)
    assert not archive.undo_answer(1, "mine")
    assert read_labels(archive) == {1: other_category}


def test_the_review_command_takes_the_story_filter(archive, tmp_path):
    arguments = "review", "--db", archive.path, "--category", "food", "--json"
    assert {story["id"] for story in invoke_command(*arguments).json["stories"]} == set(range(31, 41))
    assert invoke_command(*arguments, "--export", tmp_path / "food.csv").json["count"] == 10
