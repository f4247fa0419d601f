import csv
import json
import re
import subprocess
import sys
from itertools import pairwise

import pyarrow.parquet as pq
import pytest
from cli_runner import SAMPLES, TICKETS, TOPICS, invoke_command

import newscat
from newscat.exceptions import NewscatError, UsageError
from newscat.model.file import read_model_bytes, read_tree
from newscat.parallel.bulk_scoring import classify_file
from newscat.tables import lines
from newscat.tables.columns import Columns
from newscat.tables.formats import open_tables
from newscat.tables.raw import as_list
from newscat.tables.taxonomy import load_tree
from newscat.tables.writing import write_table
from newscat.taxonomy.tree import Tree

HEADLINE = "Djokovic wins Wimbledon tennis final in five sets"


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    newscat.train(TICKETS).save(path := tmp_path_factory.mktemp("model") / "tickets.newscat")
    return path


def read_columns(path):
    (table,) = open_tables(path, Columns())
    parts = [list(map(as_list, batch.columns)) for batch in table.batches()]
    return {name: [cell for part in parts for cell in part[index]] for index, name in enumerate(table.names)}


def test_single_text_imports_no_optional_library(tmp_path):
    # Arrow imports pandas where it is installed, and pandas imports Arrow's compute functions.
    (tmp_path / "pandas.py").write_text("raise ImportError")
    script = f"import sys; sys.path.insert(0, {str(tmp_path)!r})\n"
    script += "from newscat.cli.main import main\ntry: main()\nfinally: print(*sys.modules)"
    process = subprocess.run(
        [sys.executable, "-c", script, "classify", HEADLINE], capture_output=True, text=True
    )
    assert "sports/tennis" in process.stdout
    assert "Model: bundled" in process.stderr
    assert not {"rich", "dask", "sklearn", "chardet", "pyarrow.compute"} & set(process.stdout.split())


def test_json_and_standard_input_agree_with_python(model_path):
    expected = newscat.load(model_path).classify("my parcel is late").as_dict()
    output = invoke_command("classify", "-", "--model", model_path, "--json", stdin=b"my parcel is late\n")
    assert output.json == {**expected, "iptc": "", "model": str(model_path)}


def test_explanation_weights_sum_to_the_score(model_path):
    arguments = ("classify", "I was charged twice for a parcel that the courier lost", "--model", model_path)
    (reason,) = invoke_command(*arguments, "--explain", "--json").json["reasons"]
    weights = [term["weight"] for term in reason["terms"]]
    assert min(weights) < 0 < max(weights)
    assert reason["bias"] + sum(weights) == pytest.approx(reason["score"], abs=1e-3)
    score, *parts = map(float, re.findall(r"[-+]\d+\.\d\d", invoke_command(*arguments, "--explain").stdout))
    assert sum(parts) == pytest.approx(score, abs=0.1)


def test_a_taxonomy_works_alone():
    output = invoke_command("classify", "Where is my parcel?", "--tree", TOPICS, "--explain")
    assert re.search(r"delivery.*rule.*decided: parcel", output.stdout, re.S)
    assert "alone" in output.stderr
    assert invoke_command("classify", "my bank account", "--tree", TOPICS, "--json").json["predicted"] == ""


def test_a_tree_beside_a_model_replaces_its_rules(tmp_path, model_path):
    (tree := tmp_path / "a.csv").write_text(TOPICS.read_text().replace("parcel,", "zzyzx,"))
    verdict = invoke_command("classify", "zzyzx", "--model", model_path, "--tree", tree, "--json").json
    assert (verdict["predicted"], verdict["basis"]) == ("delivery", "rule")
    with pytest.raises(UsageError, match="not trained for"):
        invoke_command("classify", "zzyzx", "--model", "bundled", "--tree", tree)


def test_a_tree_of_the_bundled_names_keeps_the_bundled_model(tmp_path):
    tops = Tree.from_paths(read_tree(read_model_bytes()).paths).as_dict()
    tops["science"]["children"]["space"] = {"keywords": ["zzyzx"]}
    Tree.from_dict(tops).save(tree := tmp_path / "a.yaml")
    (table := tmp_path / "a.txt").write_text(f"zzyzx\n{HEADLINE}\n")
    rows = invoke_command("classify", "--input", table, "--tree", tree, "--json").json["rows"]
    assert [(row["predicted"], row["basis"]) for row in rows] == [
        ("science/space", "rule"),
        ("sports/tennis", "model"),
    ]


@pytest.mark.parametrize("input_suffix", [".csv", ".jsonl", ".xlsx", ".parquet"])
@pytest.mark.parametrize("output_suffix", [".csv", ".tsv", ".jsonl", ".xlsx", ".parquet"])
def test_rows_order_and_columns_are_kept(tmp_path, monkeypatch, model_path, input_suffix, output_suffix):
    monkeypatch.setattr(lines, "PIECE_CHARACTERS", 400)
    texts = [f'{text}, "é"\nagain' for text in read_columns(TICKETS)["text"][:40]]
    columns = {"id": [f"{number:03}" for number in range(40)], "Text": texts, "Confidence": ["NA"] * 40}
    write_table(tmp_path / f"in{input_suffix}", list(columns), [list(columns.values())])
    model = newscat.load(model_path)
    assert classify_file(model, tmp_path / f"in{input_suffix}", tmp_path / f"out{output_suffix}").rows == 40
    written = read_columns(tmp_path / f"out{output_suffix}")
    assert list(written) == [*columns, "predicted", "newscat_confidence", "runner_up", "basis", "also"]
    assert {name: written[name] for name in columns} == columns
    assert written["predicted"] == [verdict.predicted for verdict in model.classify(texts)]


def test_spreadsheet_csv_dialect_is_preserved(tmp_path):
    (tmp_path / "a.csv").write_text("text;sum\n@café: my parcel;=1+1\n;2\n", encoding="cp1252")
    output = invoke_command(
        "classify", "-i", tmp_path / "a.csv", "-o", tmp_path / "b.csv", "--tree", TOPICS, "--json"
    )
    assert (output.json["rows"], output.json["categories"]) == (2, {"delivery": 1})
    assert (tmp_path / "b.csv").read_text(encoding="cp1252").splitlines() == [
        "text;sum;predicted;confidence;runner_up;basis;also",
        "@café: my parcel;'=1+1;delivery;1;;rule;",
        ";2;;0;;too-few-words;",
    ]


@pytest.mark.parametrize("encoding", ["cp1250", "cp1251", "mac-roman", "cp1257", "cp932"])
def test_detected_encoding_is_written_back(tmp_path, encoding):
    name = "Jiří Иван José Jānis 太郎".encode(encoding, "ignore")
    (tmp_path / "a.csv").write_bytes(b"text,name\nmy parcel," + name + b"\n")
    invoke_command("classify", "-i", tmp_path / "a.csv", "-o", tmp_path / "b.csv", "--tree", TOPICS)
    assert (tmp_path / "b.csv").read_bytes().splitlines()[1] == b"my parcel," + name + b",delivery,1,,rule,"


def test_output_is_utf8_for_a_named_encoding_or_other_characters(tmp_path):
    (source := tmp_path / "a.csv").write_text("text\ncafé parcel\n", encoding="cp1252")
    for category, arguments in (("a", {"encoding": "cp1252"}), ("配送", {})):
        model = newscat.Model.from_rules(load_tree({category: ["parcel"]}))
        classify_file(model, source, tmp_path / "b.csv", **arguments)
        assert f"café parcel,{category}," in (tmp_path / "b.csv").read_text(encoding="utf-8")


def test_repeated_text_column_is_combined_and_remembered(tmp_path):
    tickets = read_columns(TICKETS)
    halves = [list(half) for half in zip(*(text.split(" ", 1) for text in tickets["text"]), strict=True)]
    write_table(table := tmp_path / "a.csv", ["Q1", "Q2", "category"], [[*halves, tickets["category"]]])
    flags = ("--text-column", "Q1", "--text-column", "Q2", "--no-estimate")
    assert "text from 'Q1', 'Q2'" in invoke_command("train", table, "-o", tmp_path / "m", *flags).stderr
    rows = invoke_command("classify", "-i", table, "--model", tmp_path / "m", "--json").json["rows"]
    expected = newscat.load(tmp_path / "m").classify(list(map("\n".join, zip(*halves, strict=True))))
    assert [row["confidence"] for row in rows] == expected.to_arrow()["confidence"].to_pylist()
    assert list(rows[0])[:4] == ["Q1", "Q2", "category", "predicted"]
    assert invoke_command("evaluate", table, "--model", tmp_path / "m", "--json").json["accuracy"] > 0.9


def test_explain_adds_a_column(tmp_path, model_path, monkeypatch):
    monkeypatch.setattr("newscat.parallel.bulk_scoring._EXPLAINED_ROWS", 1)
    (table := tmp_path / "a.csv").write_text('text\nThe courier lost my parcel\n""\n')
    first, empty = invoke_command("classify", "-i", table, "--model", model_path, "--explain", "--json").json[
        "rows"
    ]
    strongest = newscat.load(model_path).explain(first["text"]).reasons[0].evidence[0]
    assert first["explanation"].startswith(f"{strongest.term} {strongest.weight:+.2f}, ")
    assert empty["explanation"] == ""
    assert "keywords: " in invoke_command("classify", "-i", table, "--tree", TOPICS, "--explain").stdout


def test_a_table_keeps_second_categories(tmp_path):
    model = newscat.load()
    topics = ("chip maker", "football club", "film studio", "vaccine", "senate", "rocket", "video game")
    texts = [f"{first} and {second} report earnings" for first in topics for second in topics]
    classify_file(model, {"text": texts}, tmp_path / "out.jsonl")
    expected = ["|".join(verdict.as_dict()["also"]) for verdict in model.classify(texts)]
    assert any(expected)
    assert [json.loads(line)["also"] for line in (tmp_path / "out.jsonl").open()] == expected


def test_a_read_only_directory_is_rejected_before_scoring(tmp_path, monkeypatch):
    monkeypatch.setattr("os.access", lambda path, mode: path != tmp_path)  # Root may write anywhere.
    with pytest.raises(UsageError, match="may not write to its directory"):
        invoke_command("classify", "--input", TICKETS, "--output", tmp_path / "a.csv")


def test_a_directory_of_files_with_different_columns(tmp_path):
    (directory := tmp_path / "in").mkdir()
    (directory / "a.csv").write_text("id,text\n1,parcel\n")
    (directory / "b.jsonl").write_text('{"title": "invoice", "id": 2}\n')
    invoke_command("classify", "-i", directory, "-o", tmp_path / "out.parquet", "--tree", TOPICS)
    table = pq.read_table(tmp_path / "out.parquet").select(["id", "text", "title", "predicted"])
    assert [list(row.values()) for row in table.to_pylist()] == [
        ["1", "parcel", None, "delivery"],
        ["2", None, "invoice", "billing"],
    ]
    with pytest.raises(UsageError, match="also the input"):
        invoke_command("classify", "-i", directory, "-o", directory / "a.csv", "--tree", TOPICS)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx", ".jsonl"])
def test_a_table_with_no_rows(tmp_path, suffix):
    (tmp_path / "a.csv").write_text("text\n")
    assert (
        "Wrote 0 rows"
        in invoke_command(
            "classify", "-i", tmp_path / "a.csv", "-o", tmp_path / f"b{suffix}", "--tree", TOPICS
        ).stdout
    )
    assert (tmp_path / f"b{suffix}").exists()


def test_tags_are_joined_as_they_are_labelled(tmp_path):
    rows = list(csv.reader(TICKETS.read_text().splitlines()))[1:]
    rows += [(f"{first} {second}", f"{a}|{b}") for (first, a), (second, b) in pairwise(rows)]
    newscat.train(dict(zip(("text", "category"), zip(*rows, strict=True), strict=True))).save(tmp_path / "m")
    text = "I forgot my password for my account and the courier lost my parcel"
    (tmp_path / "a.jsonl").write_text(json.dumps({"text": text}))
    first = invoke_command("classify", text, "--model", tmp_path / "m", "--json").json
    (row,) = invoke_command("classify", "-i", tmp_path / "a.jsonl", "--model", tmp_path / "m", "--json").json[
        "rows"
    ]
    assert set(first["predicted"].split("|")) == set(row["predicted"].split("|")) == {"account", "delivery"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "Give one text"),
        (("words", "--input", TICKETS), "Give one text"),
        ((TICKETS,), "put --input before it"),
        (("words", "--output", "a.csv"), "go with --input"),
        (("--input", TICKETS, "--encoding", "cp1250", "--encoding", "utf-8"), "takes one value"),
        (("--input", TICKETS, "--output", "a.doc"), "Cannot tell what to write"),
        (("--input", TICKETS, "--output", SAMPLES / "missing" / "a.csv"), "directory is missing"),
        (("--input", TICKETS, "--text-column", "txt"), "Did you mean 'text'"),
        (("words", "--model", "none"), "needs a --tree"),
    ],
)
def test_usage_errors(arguments, message):
    with pytest.raises(UsageError, match=message):
        invoke_command("classify", *arguments)


def test_a_broken_file_in_a_directory_leaves_no_output(tmp_path):
    (directory := tmp_path / "in").mkdir()
    for name in ("a", "b"):
        write_table(directory / f"{name}.parquet", ["text"], [[["my parcel is late"] * 9]])
    content = (directory / "b.parquet").read_bytes()
    (directory / "b.parquet").write_bytes(content[:4] + bytes(30) + content[34:])
    with pytest.raises(NewscatError, match=r"b\.parquet"):
        invoke_command("classify", "-i", directory, "-o", tmp_path / "out.csv", "--tree", TOPICS)
    assert list(tmp_path.iterdir()) == [directory]
