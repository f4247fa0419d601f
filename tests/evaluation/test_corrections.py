"""From `audit` or `review`, through a person's answers, to the corrected table."""

import csv
import re

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from cli_runner import TICKETS, invoke_command

import newscat
from newscat.evaluation.corrections import apply_corrections
from newscat.exceptions import NewscatError

_, *ROWS = csv.reader(TICKETS.read_text().splitlines())
WRONG_ROW = next(index for index, (text, _) in enumerate(ROWS) if "parcel" in text and "courier" in text)


@pytest.fixture(scope="module")
def frame():
    """The tickets with one wrong label, one misspelled and one missing."""
    frame = pd.DataFrame(
        ROWS, columns=["Verbatim", "label"], index=[9000 - row**2 for row in range(len(ROWS))]
    )
    frame.iloc[[WRONG_ROW, -1, 1], 1] = ["billing", ROWS[-1][1] + "s", None]
    return frame.rename_axis("ticket").assign(confidence=0.123456).astype({"label": "category"})


@pytest.fixture(scope="module")
def audit(frame):
    return newscat.audit(frame, text_column="Verbatim")


def write_answers(**cells):
    return {"row": [2], "given": ["b"], "suggested": ["a"], "accept": ["y"]} | {
        name: [cell] for name, cell in cells.items()
    }


def test_frame_is_corrected_with_its_index_and_types(frame, audit):
    fixes, ticket = audit.to_frame(), frame.index[WRONG_ROW]
    assert list(fixes.loc[ticket, ["given", "suggested", "confidence"]]) == ["billing", "delivery", 0.123456]
    fixes["accept"] = fixes.index == ticket
    expected = frame.copy()
    expected.loc[ticket, "label"] = "delivery"
    pd.testing.assert_frame_equal(apply_corrections(frame, fixes, text_column="Verbatim"), expected)
    assert frame.loc[ticket, "label"] == "billing"


def test_answers_in_the_report_correct_the_file(frame, audit, tmp_path):
    audit.save(report := tmp_path / "audit.xlsx")
    book = openpyxl.load_workbook(report)
    header, *rows = book["Possibly mislabelled"].rows
    assert [cell.value for cell in header] == [
        *(
            "row",
            "given",
            "suggested",
            "newscat_confidence",
            "accept",
            "ticket",
            "Verbatim",
            "label",
            "confidence",
        )
    ]
    (row,) = [row for row in rows if row[5].value == frame.index[WRONG_ROW]]
    assert row[8].value == 0.123456
    row[4].value = book["Possible misspellings"]["E2"].value = "y"
    book.save(report)
    frame.to_parquet(source := tmp_path / "a.parquet")
    flags = ("--apply", report, "-o", tmp_path / "b.csv", "--text-column", "Verbatim", "--json")
    assert invoke_command("audit", source, *flags).json["changed"] == 2
    corrected = pd.read_csv(tmp_path / "b.csv", keep_default_na=False)
    assert list(corrected["label"]) == ["" if index == 1 else label for index, (_, label) in enumerate(ROWS)]
    assert list(corrected["ticket"]) == list(frame.index)


def test_reports_render_in_notebooks(frame, audit):
    evaluation = newscat.evaluate(frame, text_column="Verbatim", curve=False)
    for html in (audit._repr_html_(), evaluation._repr_html_()):
        assert "<table" in html
        assert not re.search(r"<html|<meta|(?m:^  (?!\.newscat-report)\S+ .*\{.*\})", html)
    assert f"<td>{frame.index[WRONG_ROW]}</td>" in audit._repr_html_()
    measured = evaluation.to_frame()
    pd.testing.assert_frame_equal(measured[frame.columns], frame.loc[measured.index])
    assert (list(measured["given"]), measured["right"].mean()) == (
        list(measured["label"]),
        evaluation.accuracy,
    )


@pytest.mark.parametrize(
    ("labels", "answer", "expected"),
    [
        ({"label": ["a", "b"]}, {"accept": "n"}, {"label": "b"}),
        ({"label": ["a", "b"]}, {"accept": "", "label": "new"}, {"label": "new"}),
        ({"label": ["a/x", "b"]}, {"accept": "X "}, {"label": "a"}),
        ({"label": [1, 2]}, {"given": 2, "suggested": 1}, {"label": 1}),
        ({"label": [1, 2]}, {"given": 2, "suggested": 3}, {"label": 3}),
        ({"label": [["a"], ["b"]]}, {"accept": "a|b"}, {"label": ["a", "b"]}),
        ({"label": ["['a']", "['b']"]}, {}, {"label": "['a']"}),
        ({"a": [True, False], "b": [False, True]}, {"accept": "a|b"}, {"a": True, "b": True}),
        ({"cats": [{"a": 1, "b": 0}, {"a": 0, "b": 1}]}, {"accept": "b|a"}, {"cats": {"a": 1, "b": 1}}),
        ({"topic": ["a", "b"], "subtopic": ["p", None]}, {"accept": "p"}, {"topic": "a", "subtopic": "p"}),
        (
            {"topic": ["a", "b"], "subtopic": ["p", None]},
            {"suggested": "b/q"},
            {"topic": "b", "subtopic": "q"},
        ),
        ({}, {"given": ""}, {"category": "a"}),
    ],
    ids=str,
)
@pytest.mark.parametrize("build_frame", [pa.table, pl.DataFrame, pd.DataFrame])
def test_labels_keep_their_form(build_frame, labels, answer, expected):
    corrected = apply_corrections(build_frame({"text": ["one", "two"], **labels}), write_answers(**answer))
    first = {"text": "one", **{name: labels.get(name, [None])[0] for name in expected}}
    assert pa.table(corrected).to_pylist() == [first, {"text": "two", **expected}]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ({"text": "one"}, "Row 2 of the input has another text"),
        ({"given": "c"}, "has since become 'b'"),
        ({"row": 9}, "no row '9'"),
        ({"accept": "biling"}, "Did you mean 'billing'"),
        ({"label": "billing"}, "It accepts 'a', but its label is 'billing'"),
        ({"accept": "yes"}, "may mean the category 'yes'"),
    ],
)
def test_doubtful_answer_is_refused(tmp_path, answer, message):
    source = {"text": ["one", "two", "six"], "label": ["billing", "b", "yes"]}
    with pytest.raises(NewscatError, match=f"row 1: .*{message}"):
        apply_corrections(source, write_answers(**answer), tmp_path / "a.csv")
    assert not list(tmp_path.iterdir())


def test_correction_inside_a_merged_label_changes_one_row(tmp_path):
    with xlsxwriter.Workbook(source := tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["label", "text"])
        sheet.write_column("B2", ["one", "two", "six"])
        sheet.merge_range("A2:A3", "b", book.add_format({"italic": True}))
        sheet.write_formula("A4", '="b"', None, "b")
    apply_corrections(source, write_answers(), tmp_path / "b.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "b.xlsx").active
    assert [cell.value for cell in sheet["A"]] == ["label", "a", "b", '="b"']
    assert (sheet["A2"].font.i, sheet.merged_cells.ranges) == (True, set())
    with pytest.raises(NewscatError, match="A4 holds a formula"):
        apply_corrections(source, write_answers(row=4), tmp_path / "b.xlsx")
