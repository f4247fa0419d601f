import hashlib
import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from archive_fixtures import (
    UNKNOWN,
    WORDS,
    export_by_external_id,
    generate_records,
    train_model,
    train_swapped_model,
)
from cli_runner import invoke_command

from newscat.archive import Archive
from newscat.exceptions import UsageError
from newscat.model.model import Model
from newscat.storage import corpus
from newscat.taxonomy.tree import Tree


def read_paths(archive, prefix=""):
    stories = export_by_external_id(archive)
    return {key: story["predicted"] for key, story in stories.items() if key.startswith(prefix)}


def push_stories(archive, name, words, count, **fields):
    """Return their ids."""
    archive.push(generate_records(name, words, count, **fields))
    return [story["id"] for key, story in export_by_external_id(archive).items() if key.startswith(name)]


def test_learning_reaches_similar_stories_and_can_be_undone(archive):
    ids = push_stories(archive, "pot", UNKNOWN, 20)
    original, before = archive.active_model, read_paths(archive)
    archive.correct(ids[:12], "science")
    assert archive.learning_status().pending
    learned, rescored = archive.learn()
    assert (learned.adopted, learned.labels, learned.held_out, learned.right_after) == (True, 12, 12, 12)
    assert learned.gain == pytest.approx(1 - learned.right_before / 12, abs=1e-3)
    moved_ids = [story_id for story_id in ids[12:] if before[f"pot-{story_id - ids[0]}"] != "science"]
    assert read_paths(archive) == before | dict.fromkeys(read_paths(archive, "pot"), "science")
    assert (
        archive.classify([UNKNOWN])[0].predicted
        == archive.explain_text(UNKNOWN).verdict.predicted
        == "science"
    )
    status = archive.learning_status()
    assert (status.labels, status.pending, status.can_undo) == (12, False, True)
    assert [(story.id, story.after) for story in status.last_run.moved_stories] == [
        (key, "science") for key in moved_ids
    ]
    assert status.last_run.moved == rescored.moved == len(moved_ids) > 4

    for _ in range(2):
        assert archive.undo_learning(status.last_run.id).model == original
    assert archive.learning_status().last_run.undone
    assert "no new labels" in archive.learn()[0].reason
    assert archive.story(ids[-1]).predicted == before["pot-19"]
    archive.correct(ids[12], "science")
    assert archive.learn()[0].adopted
    with pytest.raises(UsageError, match="no longer the last"):
        archive.undo_learning(status.last_run.id)


@pytest.mark.parametrize(
    ("words", "label"),
    [
        (WORDS["food"], "science"),
        (WORDS["food"], "misc"),
        (WORDS["sports/tennis"], "sports/soccer"),
        (UNKNOWN, "sports/tennis"),
        ("κυβέρνηση υπουργός εκλογές βουλή νομοσχέδιο πρωθυπουργός αντιπολίτευση ψηφοφορία", "science"),
    ],
)
def test_five_corrections_move_a_narrow_feed_and_no_other(archive, words, label):
    before = read_paths(archive)
    ids = push_stories(archive, "narrow", words, 30, feed="Narrow")
    archive.correct(ids[:5], label)
    assert archive.learn()[0].adopted
    assert read_paths(archive) == before | dict.fromkeys(read_paths(archive, "narrow"), label)
    assert all(story.placed for story in archive.stories(ids))
    archive.push([{"id": "new", "title": words, "feed": "Narrow"}])
    assert read_paths(archive, "new") == {"new": label}
    cause = archive.explain(ids[-1]).cause
    assert (cause.kind, len(cause.labels)) == ("learned", 3)
    assert {label.id for label in cause.labels} <= set(ids[:5])


def test_learning_leaves_unrelated_stories_out_of_the_change_log(archive):
    archive.push([{"id": "early", "title": "8080 9090", "feed": "Sky"}])
    push_stories(archive, "sky", WORDS["science"], 12, feed="Sky")
    archive.push([{"id": f"pot-{index}", "title": UNKNOWN, "feed": "Pots"} for index in range(20)])
    ids = list(range(54, 74))
    archive.correct(ids[:5], "misc")
    cursor = archive.changes().cursor
    archive.learn()
    assert {story["id"] for story in archive.changes(cursor).stories} == set(ids[5:])
    assert [move.before for move in archive.rescore().moves] == ["unplaced"]


def test_one_correction_does_not_move_a_feed(archive):
    ids = push_stories(archive, "blog", WORDS["food"], 30, feed="Blog")
    archive.correct(ids[0], "science")
    learned, rescored = archive.learn()
    assert learned.adopted
    assert rescored.moved <= 2  # Some stories have nearly the same words as the corrected one.


def test_five_corrections_do_not_move_a_general_feed(archive):
    ids = [push_stories(archive, f"paper-{path}", words, 10, feed="Paper") for path, words in WORDS.items()]
    archive.correct(ids[-1][:5], "science")
    archive.learn()
    assert all(path in key for key, path in read_paths(archive, "paper-s").items())


def test_a_feed_keeps_what_deleted_stories_taught_until_their_labels_are_withdrawn(archive):
    original, ids = archive.active_model, push_stories(archive, "blog", WORDS["food"], 20, feed="Blog")
    archive.correct(ids[:5], "science")
    archive.push([{"id": f"blog-{index}", "deleted": True} for index in range(5)])
    archive.learn()
    assert set(read_paths(archive, "blog").values()) == {"science"}
    assert archive.uncorrect(ids[:5]) == 5
    archive.learn()
    assert (archive.active_model, set(read_paths(archive, "blog").values())) == (original, {"food"})


def test_labels_are_applied_to_a_new_base_model_and_a_new_threshold(archive):
    ids = push_stories(archive, "blog", WORDS["sports/tennis"], 20, feed="Blog")
    archive.correct(ids[:5], "food")
    archive.learn()
    learned_model = archive.rescore(threshold=0.6).model
    assert set(read_paths(archive, "blog").values()) == {"food"}
    assert archive.rescore(threshold=0.6).stories == 0
    archive.rescore(train_swapped_model())
    assert set(read_paths(archive, "blog").values()) == {"food"}
    assert set(read_paths(archive, "food").values()) == {"science"}
    assert not archive.learning_status().can_undo
    assert archive.restore_model().model == learned_model
    assert not archive.needs_learning()


def test_labels_that_would_move_most_confident_verdicts_are_refused_with_advice(archive):
    ids = [push_stories(archive, f"paper-{path}", words, 40, feed="Paper") for path, words in WORDS.items()]
    original = archive.active_model
    archive.correct([story_id for group in ids for story_id in group[:20]], "misc")
    learned, rescored = archive.learn()
    assert (learned.adopted, rescored, archive.active_model) == (False, None, original)
    assert "surest verdicts" in learned.reason
    assert "Label some stories that are placed rightly" in archive.learn()[0].reason


def test_corrections_that_would_put_every_feed_in_one_category_are_refused(archive):
    for path, words in WORDS.items():
        archive.correct(push_stories(archive, f"feed-{path}", words, 30, feed=path)[:5], "misc")
    learned, rescored = archive.learn()
    assert (learned.adopted, rescored) == (False, None)


def test_a_labelled_feed_teaches_its_words_and_leaves_other_stories_alone(archive):
    before = read_paths(archive)
    push_stories(archive, "pot", UNKNOWN, 60, feed="Pots")
    archive.label_feed("Pots", "science")
    assert archive.learn()[0].adopted
    assert archive.classify([UNKNOWN])[0].predicted == "science"
    assert read_paths(archive) == before | dict.fromkeys(read_paths(archive, "pot"), "science")


@pytest.mark.parametrize("kind", ["keywords", "tags"])
def test_models_of_keywords_and_of_tags_learn_too(tmp_path, kind):
    if kind == "keywords":
        model = Model.from_rules(
            Tree.from_dict(
                {"food": {"keywords": ["oven"]}, "science": {"children": {"space": {}, "life": {}}}}
            )
        )
    else:
        model = train_model(
            {
                "food": WORDS["food"],
                "science/space|food": WORDS["science"],
                "science/life": "cell gene virus enzyme",
            }
        )
    with Archive(tmp_path / "news.db") as archive:
        archive.rescore(model)
        push_stories(archive, "other", WORDS["food"], 20)
        ids = push_stories(archive, "pot", UNKNOWN, 20, feed="Pots")
        archive.correct(ids[:6], "science/life")
        assert archive.learn()[0].adopted
        assert {story.predicted for story in archive.stories(ids)} == {"science/life"}
        assert archive.explain(ids[-1]).cause.kind == "learned"
        assert archive.review()


def test_an_interrupted_run_is_pending_until_it_is_finished(archive, monkeypatch):
    def interrupt_rescoring(step, done, total):
        if step == "Rescoring":
            raise KeyboardInterrupt

    monkeypatch.setattr(corpus, "BATCH_STORIES", 45)
    ids = push_stories(archive, "blog", WORDS["food"], 30, feed="Blog")
    archive.correct(ids[:5], "science")
    with pytest.raises(KeyboardInterrupt):
        archive.learn(report=interrupt_rescoring)
    assert archive.needs_learning()
    archive.learn()
    assert (archive.needs_learning(), archive.learning_status().last_run.moved) == (False, 25)


def test_a_model_that_format_2_fine_tuned_learns_again_from_its_base(tmp_path):
    path = shutil.copy(Path(__file__).parents[1] / "formats/database-2-model-2/archive.db", tmp_path)
    with closing(sqlite3.connect(path)) as connection, connection:
        (base_id,) = connection.execute("SELECT value FROM settings WHERE name = 'active_model'").fetchone()
        query = "SELECT content FROM model_files JOIN models USING (digest) WHERE id = ?"
        content = connection.execute(query, [base_id]).fetchone()[0] + b" "
        digest = hashlib.sha256(content).hexdigest()
        connection.execute("INSERT INTO model_files VALUES (?, ?)", [digest, content])
        copy = "INSERT INTO models SELECT 99, ?, 'learned', threshold, added, tree FROM models WHERE id = ?"
        connection.execute(copy, [digest, base_id])
        lineage = json.dumps({digest: {"base": int(base_id), "memory": {}}})
        connection.executemany(
            "REPLACE INTO settings VALUES (?, ?)", [("active_model", "99"), ("learned", lineage)]
        )
    with Archive(path) as archive:
        assert archive.rescore(threshold=0.6).model.digest == digest
        archive.correct(archive.search(limit=1).stories[0].id, archive.tree.paths[0])
        assert archive.learn()[0].adopted
        assert archive.active_model.digest != digest
        assert archive.undo_learning().model.digest == digest


def test_the_learn_command_reports_the_run_and_goes_back(archive):
    def learn(*arguments):
        return invoke_command("learn", "--db", archive.path, *arguments)

    ids = push_stories(archive, "blog", WORDS["food"], 20, feed="Blog")
    archive.correct(ids[:5], "science")
    assert learn("--status", "--json").json["pending"]
    result = learn("--json").json
    assert (result["adopted"], result["labels"], result["rescored"]["moved"]) == (True, 5, 15)
    assert [story["id"] for story in result["last_run"]["moved_stories"]] == ids[5:]
    assert "moved 15 stories" in learn("--status").stdout
    assert learn("--undo", "--json").json["rescored"]["moves"] == [
        {"before": "science", "after": "food", "stories": 15}
    ]


def test_the_jobs_run_learn(archive, tmp_path):
    jobs = Path(__file__).parents[2] / "jobs"
    (service,) = re.findall("^ExecStart=(.*)", (jobs / "newscat-learn.service").read_text(), re.M)
    cron = (jobs / "crontab-learn").read_text().splitlines()[-1].split(maxsplit=5)[5]
    (tmp_path / ".local").mkdir()
    (tmp_path / ".local" / "bin").symlink_to(Path(sys.executable).parent)
    environment = os.environ | {"HOME": str(tmp_path), "NEWSCAT_DB": str(archive.path)}
    subprocess.run(cron, shell=True, env=environment, check=True)
    assert "There are no labels" in (tmp_path / "newscat.log").read_text()
    assert service.removeprefix("/usr/bin/env ") in cron
    if shutil.which("systemd-analyze"):
        subprocess.run(["systemd-analyze", "verify", *jobs.glob("newscat-learn.*")], check=True)
