import json
import shlex
import sqlite3
from contextlib import closing
from pathlib import Path

import fsspec
import pytest
from typer.testing import CliRunner

import newscat
from newscat.cli.main import build_app
from newscat.exceptions import NewscatError

TICKETS = Path(__file__).parents[2] / "samples" / "tickets.csv"


@pytest.fixture
def train(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def train(*arguments):
        given = ["train", "--output", "m.newscat", *map(str, arguments)]
        done = CliRunner().invoke(build_app("train"), given, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done

    return train


def test_output_names_the_columns_and_the_next_command(run, tmp_path):
    rows = TICKETS.read_text(encoding="utf-8").splitlines()
    (tmp_path / "in.csv").write_text("\n".join(["Content,Result", ",billing", *rows[1:]]), encoding="utf-8")
    done = run("train", "in.csv", "--output", "my model.newscat", cwd=tmp_path)
    assert "text from 'Content', category from 'Result'" in done.stderr
    assert "Skipped 1 row" in done.stderr and "in.csv, row 2" in done.stderr
    tree, _, estimate, following = done.stdout.splitlines()
    assert tree.startswith("5 categories, from the labels: account, billing")
    assert "%" in estimate
    assert run(*shlex.split(following)[2:], cwd=tmp_path).stdout


def test_ambiguous_slash_suggests_flat(train):
    Path("in.csv").write_text("text,category\n" + "new phone,Sci/Tech\nlate goal,Sports\n" * 3)
    output = train("in.csv", "--no-estimate").stdout
    assert "2 categories and 1 subcategory," in output and "If 'Sci/Tech' is one name" in output
    assert "--flat" not in train("in.csv", "--no-estimate", "--flat").stdout


@pytest.mark.parametrize("name", ["news.db", "labels.csv"])
def test_a_model_is_not_written_over_data(train, name):
    with closing(sqlite3.connect("news.db")) as database:
        database.execute("CREATE TABLE kept (id)")
    Path("labels.csv").write_text("text,category\n")
    with pytest.raises(NewscatError, match="holds data"):
        train(TICKETS, "--output", name)


def test_remote_output_is_uploaded_and_reported_without_credentials(train):
    output = train(
        TICKETS, "--output", "memory://user:secret@models/m.newscat", "--json", "--no-estimate"
    ).stdout
    with fsspec.open("memory://user:secret@models/m.newscat") as file:
        assert json.loads(output)["bytes"] == len(file.read())
    assert json.loads(output)["model"] == "memory://models/m.newscat"
    assert "secret" not in output


def test_flags_reach_the_model(train):
    Path("stop.txt").write_text("the\r\n\r\n à \r\n", encoding="utf-16")
    Path("whole.txt").write_text("credit card\n/#\\d+/\n")
    flags = "--method svm --ngrams 3 --char-ngrams 3-4 --no-tf --stop-words stop.txt --dictionary whole.txt"
    done = train(
        TICKETS, *flags.split(), "--cost", "billing=2", "--max-size", "15kB", "--json", "--no-estimate"
    )
    model, result = newscat.load("m.newscat"), json.loads(done.stdout)
    assert result["bytes"] == Path("m.newscat").stat().st_size <= 15_000
    assert (model.terms.ngrams, model.terms.shortest_piece, model.terms.repeats) == (3, 3, False)
    assert (model.terms.stop_words, model.terms.dictionary) == (("the", "à"), ("credit card", r"/#\d+/"))
    assert (model.about["options"]["method"], model.about["options"]["costs"]) == ("svm", {"billing": 2})


def test_a_base_gains_the_new_categories(train):
    train(TICKETS, "--no-estimate")
    Path("more.csv").write_text("text,category\n" + "thank you so much,praise\nwonderful work,praise\n" * 3)
    done = train("more.csv", "--base", "m.newscat", "--no-estimate")
    assert "6 categories, from m.newscat and the labels" in done.stdout
    assert {("billing",), ("praise",)} <= set(newscat.load("m.newscat").tree.paths)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--max-size big", "such as 500kB"),
        ("--char-ngrams 5-3", "must be between"),
        ("--cost billing", "such as complaint=3"),
        ("--stop-words none.txt", "none.txt"),
        ("--separate", "needs `base`"),
        ("--base bundled --ngrams 1", "`ngrams` does not apply with `base`"),
        ("--output nowhere/m.newscat", "nowhere"),
        ("--output in.csv", "also the input"),
    ],
)
def test_wrong_usage_writes_nothing(train, flags, message):
    Path("in.csv").write_bytes(TICKETS.read_bytes())
    with pytest.raises(NewscatError, match=message):
        train("in.csv", *flags.split())
    assert not Path("m.newscat").exists()
    assert Path("in.csv").read_bytes() == TICKETS.read_bytes()
