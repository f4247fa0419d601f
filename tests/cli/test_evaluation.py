import csv
import json
from collections import Counter
from html.parser import HTMLParser

import numpy as np
import pytest
from cli_runner import TICKETS, TOPICS, invoke_command
from python_calamine import CalamineWorkbook

import newscat
from newscat.exceptions import UsageError

ROWS = list(csv.reader(TICKETS.read_text().splitlines()))[1:]
TEXTS, LABELS = zip(*ROWS, strict=True)


class PageParser(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = Counter(), []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1

    def handle_data(self, text):
        self.texts.append(text)


def test_report_formats_agree_and_escape_text(tmp_path):
    hostile_label = '=1<script>"\x1b[2J'
    with (tmp_path / "a.csv").open("w", newline="") as file:
        rows = (
            (f"<img src=x> {text}", label.replace("billing", hostile_label))
            for text, label in zip(TEXTS, LABELS, strict=True)
        )
        csv.writer(file).writerows([("text", "label"), *rows])
    outputs = [part for kind in ("html", "xlsx", "json") for part in ("-o", tmp_path / f"report.{kind}")]
    output = invoke_command("evaluate", tmp_path / "a.csv", "--split", "80/20", "--method", "bayes", *outputs)
    report = json.loads((tmp_path / "report.json").read_text(encoding="utf-8"))
    assert report["rows"] == len(report["predictions"]) == 30
    assert report["accuracy"] == np.mean([row["given"] == row["predicted"] for row in report["predictions"]])
    assert f"{report['accuracy']:.1%}" in output.stdout
    assert "\x1b" not in output.stdout
    page = PageParser((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert (page.tags["svg"], page.tags["script"], page.tags["img"]) == (3, 0, 0)
    assert {hostile_label, f"{report['accuracy']:.1%}"} <= set(page.texts)
    book = CalamineWorkbook.from_path(tmp_path / "report.xlsx")
    assert {"Categories", "Category confusion", "Thresholds", "Learning curve"} <= set(book.sheet_names)
    _, *rows = book.get_sheet_by_name("Rows", load_merged_cells=False).to_python()
    assert [row[:3] for row in rows] == [
        [row["row"], row["given"], row["predicted"]] for row in report["predictions"]
    ]


def test_default_model_selection(tmp_path):
    (tmp_path / "news.csv").write_text("title,category\nDjokovic wins Wimbledon tennis final,Sports/Tennis\n")
    report = invoke_command("evaluate", tmp_path / "news.csv", "--json", "-o", tmp_path / "one.html").json
    assert (report["model"], report["path_accuracy"]) == ("bundled", 1)
    assert invoke_command("evaluate", TICKETS, "--no-curve", "--json").json["model"] == "trained here"
    alone = invoke_command("evaluate", TICKETS, "--model", "none", "--tree", TOPICS, "--json").json
    assert (alone["rows"], alone["calibration_error"]) == (150, None)


@pytest.mark.parametrize(
    "flags",
    [
        ("--model", "bundled", "--folds", 3),
        ("--split", "0.5", "--folds", 3),
        ("--split", "1"),
        ("-o", "a.pdf"),
    ],
)
def test_usage_errors(flags):
    with pytest.raises(UsageError):
        invoke_command("evaluate", TICKETS, *flags)


def test_audit_reports_injected_errors_with_row_numbers(tmp_path):
    rows = [
        *([*row, ""] for row in ROWS),
        ["The courier lost my parcel and the tracking is late", "account", ""],
        ["i forgot  my PASSWORD", "technical", ""],
        ["Your site is down", "technical", "Test"],
        ["A second invoice came", "biling", ""],
        ["No label here", "", ""],
    ]
    with (tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["text", "category", "Type"], *rows])
    outputs = ("-o", tmp_path / "a.html", "-o", tmp_path / "a.xlsx")
    findings = invoke_command("audit", tmp_path / "a.csv", "--json", *outputs).json["findings"]
    items = {finding["kind"]: finding["items"] for finding in findings}
    line = {text: index + 2 for index, (text, _) in enumerate(ROWS)}
    assert 152 in [item["row"] for item in items["suspect-labels"][:3] if item["suggested"] == "delivery"]
    assert [item["rows"] for item in items["conflicting-labels"]] == [f"{line['I forgot my password']}, 153"]
    assert [(item["row"], item["training_row"]) for item in items["test-rows-in-training"]] == [
        (154, line["Your site is down"])
    ]
    assert [(item["label"], item["like"]) for item in items["similar-labels"]] == [("biling", "billing")]
    assert items["small-categories"] == items["imbalance"] == [{"category": "biling", "rows": 1}]
    assert items["skipped-rows"] == [{"row": 156}]
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert all(finding["advice"] and finding["title"] in page for finding in findings)


def test_data_that_cannot_be_trained_on_still_gets_an_audit(tmp_path):
    (tmp_path / "a.csv").write_text("text,label\none,a\n")
    assert "Too little to train on" in invoke_command("audit", tmp_path / "a.csv").stdout


def test_reports_name_flags_on_the_command_line_and_parameters_in_python(run, tmp_path):
    newscat.train(TICKETS).save(model := tmp_path / "tickets.newscat")
    assert "leave out `model`" in newscat.evaluate(TICKETS, model).warnings[-1]
    stdout = run("evaluate", TICKETS, "--model", model, "-o", tmp_path / "report.json").stdout
    assert "each --threshold places" in stdout
    assert "leave out --model" in stdout
    assert "leave out --model" in json.loads((tmp_path / "report.json").read_text())["warnings"][-1]
