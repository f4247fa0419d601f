"""A classified workbook is the input with further columns. openpyxl and LibreOffice are the readers."""

import csv
import re
import shutil
import subprocess
import tracemalloc
import zipfile
from datetime import date

import openpyxl
import pytest
import xlsxwriter
from cli_runner import TOPICS, invoke_command
from hypothesis import given, settings
from hypothesis import strategies as st

import newscat
from newscat.exceptions import NewscatError, UsageError
from newscat.frames.cells import as_list
from newscat.model.verdict_columns import VERDICT_COLUMNS
from newscat.tables.columns import Columns
from newscat.tables.formats import open_tables
from newscat.tables.taxonomy import load_tree
from newscat.tables.xlsx.number_formats import pad_number

SHEET_PART = "xl/worksheets/sheet2.xml"
HEADER = ["text", "zip", "amount", "double", "day", "link"]


@pytest.fixture(scope="module")
def model():
    return newscat.Model.from_rules(load_tree({"=1+1": ["parcel"], "a_x0041_<&\x01": ["invoice"]}))


@pytest.fixture
def workbook(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "in.xlsx") as book:
        notes, sheet, other = map(book.add_worksheet, ("Notes", "March", "April"))
        notes.write("A1", "Read me")
        chart = book.add_chart({"type": "line"})
        chart.add_series({"values": "=March!$C$3:$C$5"})
        notes.insert_chart("B2", chart)
        sheet.merge_range("A1:J1", "Tickets", None)
        sheet.write_row("A2", HEADER, book.add_format({"bold": True}))
        sheet.write_column("A3", ["my parcel", "my invoice", "hello"])
        sheet.write("B3", 501, book.add_format({"num_format": "00000"}))
        sheet.merge_range("C3:C5", 300, None)
        sheet.write_formula("D3", "=C3*2", None, 600)
        sheet.write("E3", date(2026, 3, 4), book.add_format({"num_format": "dd.mm.yyyy"}))
        sheet.write_url("F3", "https://example.org/a", string="page")
        sheet.write_comment("A4", "Check this")
        sheet.write_blank("H3", None, book.add_format({"num_format": "yyyy"}))
        sheet.write_blank("Z3", None, book.add_format({"border": 1}))
        sheet.set_column("G:XFD", None, None, {"hidden": True})
        sheet.autofilter("A2:F5")
        other.add_table(
            "B2:C3", {"data": [[7, "lost parcel"]], "columns": [{"header": "id"}, {"header": "text"}]}
        )
    return path


def read_parts(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_parts(path, parts):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)


def read_rows(path, **columns):
    (table,) = open_tables(path, Columns(**columns))
    return [
        table.names,
        *(list(row) for batch in table.batches() for row in zip(*map(as_list, batch.columns), strict=True)),
    ]


def test_only_the_classified_sheet_changes(model, workbook, tmp_path):
    counts = newscat.classify_file(model, workbook, output := tmp_path / "out.xlsx", sheet="March")
    assert counts.other_sheets == ["Notes", "April"]
    assert read_parts(output) | {SHEET_PART: None} == read_parts(workbook) | {SHEET_PART: None}
    before, after = (openpyxl.load_workbook(path)["March"] for path in (workbook, output))
    for cell in (cell for row in before["A1:F5"] for cell in row):
        copy = after[cell.coordinate]
        assert (copy.value, copy.number_format, copy.font.b) == (cell.value, cell.number_format, cell.font.b)
    assert after.merged_cells.ranges == before.merged_cells.ranges
    assert (after["F3"].hyperlink.target, after["Z3"].border.top.style) == ("https://example.org/a", "thin")
    assert [(cell.value, cell.font.b) for cell in after["G2:K2"][0]] == [
        (name, True) for name in VERDICT_COLUMNS
    ]
    assert [(cell.value, cell.data_type) for cell in after["G3:H3"][0]] == [("=1+1", "s"), (1, "n")]
    assert (after["H3"].number_format, after.auto_filter.ref) == ("General", "A2:K5")
    assert [after.column_dimensions[column].hidden for column in "GKL"] == [False, False, True]
    assert read_rows(output, sheet="March")[2][6] == "a_x0041_<&\x01"


def test_repeated_sheet_flag_classifies_each_and_names_the_others(workbook, tmp_path, caplog):
    sheets = ("--sheet", "april", "--sheet", "March")
    result = invoke_command(
        "classify", "-i", workbook, "-o", tmp_path / "b.xlsx", "--tree", TOPICS, "--json", *sheets
    )
    assert (result.json["rows"], result.json["other_sheets"]) == (4, ["Notes"])
    assert "Sheets not classified: 'Notes'" in caplog.text
    book = openpyxl.load_workbook(tmp_path / "b.xlsx")
    assert (book["March"]["G4"].value, book["April"]["D3"].value) == ("billing", "delivery")
    (table,) = book["April"].tables.values()
    assert (table.ref, table.autoFilter.ref, table.column_names) == (
        "B2:H3",
        "B2:H3",
        ["id", "text", *VERDICT_COLUMNS],
    )


def test_csv_keeps_leading_zeros_and_has_a_merged_amount_once(model, workbook, tmp_path):
    newscat.classify_file(model, workbook, tmp_path / "out.csv", sheet="March")
    assert [row[2] for row in read_rows(tmp_path / "out.csv")] == ["amount", "300", "", ""]
    assert read_rows(tmp_path / "out.csv")[1][1] == "00501"
    assert [pad_number(cell, "000-00") for cell in (7.0, 1234567, 1.5, "7")] == [
        "000-07",
        "12345-67",
        1.5,
        "7",
    ]


@pytest.mark.parametrize(
    "respell",
    [
        lambda xml: re.sub(rb"<(/?)(?=\w)", rb"<\1x:", xml).replace(b"xmlns=", b"xmlns:x="),
        lambda xml: re.sub(rb"(</?(?:row|c)\b)", rb"\n  \1", xml),
        lambda xml: re.sub(rb'<(?:(row) r="\d+"|(c) r="[A-F][23]")', rb"<\1\2", xml),
    ],
    ids=["prefix", "indented", "no-references"],
)
def test_xml_of_other_writers(model, workbook, tmp_path, respell):
    newscat.classify_file(model, workbook, tmp_path / "expected.xlsx", sheet="March")
    parts = read_parts(workbook)
    write_parts(workbook, parts | {SHEET_PART: respell(parts[SHEET_PART])})
    newscat.classify_file(model, workbook, tmp_path / "out.xlsx", sheet="March")
    assert read_rows(tmp_path / "out.xlsx", sheet="March") == read_rows(
        tmp_path / "expected.xlsx", sheet="March"
    )


def test_macros_stay_in_xlsm_and_are_reported_in_xlsx(model, tmp_path, caplog):
    (tmp_path / "vba.bin").write_bytes(b"macros")
    with xlsxwriter.Workbook(source := tmp_path / "a.xlsm") as book:
        book.add_worksheet().write_column("A1", ["text", "parcel"])
        book.add_vba_project(str(tmp_path / "vba.bin"))
    for name in ("b.xlsm", "b.xlsx"):
        newscat.classify_file(model, source, tmp_path / name)
    assert read_parts(tmp_path / "b.xlsm")["xl/vbaProject.bin"] == b"macros"
    parts = read_parts(tmp_path / "b.xlsx")
    assert "xl/vbaProject.bin" not in parts
    assert not re.search(b"macroEnabled|vbaProject.bin", b"".join(parts.values()))
    assert "cannot hold the workbook's macros" in caplog.text
    with pytest.raises(UsageError, match="needs one"):
        newscat.classify_file(model, {"text": ["a"]}, tmp_path / "c.xlsm")


@settings(max_examples=12)
@given(st.sets(st.tuples(st.sampled_from([0, 1, 2, 700, 3000]), st.sampled_from([1, 3, 9, 500])), min_size=2))
def test_no_cell_is_overwritten_wherever_it_is(model, tmp_path_factory, positions):
    source, output = (tmp_path_factory.getbasetemp() / name for name in ("far.xlsx", "far-out.xlsx"))
    with xlsxwriter.Workbook(source) as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["text", "parcel", "hello"])
        for row, column in positions:
            sheet.write(row, column, f"note {row} {column}")
    newscat.classify_file(model, source, output)
    sheet = openpyxl.load_workbook(output).active
    assert all(sheet.cell(row + 1, column + 1).value == f"note {row} {column}" for row, column in positions)
    header, first, *_ = read_rows(output)
    assert (first[0], first[header.index("predicted")]) == ("parcel", "=1+1")


def test_memory_follows_the_filled_cells(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["text", "parcel"])
        sheet.write("CQ100000", "note")
    tracemalloc.start()
    (table,) = open_tables(tmp_path / "a.xlsx", Columns())
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 20e6  # The rectangle's pointers alone take 76 MB.
    assert list(next(table.batches()).row_numbers) == [2, 100_000]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([(row, 0, "x" * 32_000) for row in range(5000)], "repeats long texts, 153 MiB"),
        ([(index, index, 1) for index in range(2500)], "scattered over 2,500 rows"),
    ],
    ids=["repeated", "diagonal"],
)
def test_workbook_that_would_expand_is_refused(tmp_path, cells, message):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for cell in cells:
            sheet.write(*cell)
    with pytest.raises(NewscatError, match=message):
        open_tables(tmp_path / "a.xlsx", Columns())


@pytest.mark.parametrize("empty_row_count", [2, 1_000_000])
def test_ods_is_read_unless_a_far_cell_would_fill_memory(tmp_path, empty_row_count):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'.format
    gap = '<table:table-cell table:number-columns-repeated="94"/>'
    rows = [(1, cell("text")), (1, cell("parcel")), (empty_row_count, gap), (1, gap + cell("note"))]
    namespaces = (
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    content = "".join(
        f'<table:table-row table:number-rows-repeated="{count}">{cells}</table:table-row>'
        for count, cells in rows
    )
    parts = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest/>",
        "content.xml": f"<office:document-content {' '.join(namespaces)}>"
        f'<table:table table:name="A">{content}'
        "</table:table></office:document-content>",
    }
    write_parts(tmp_path / "a.ods", parts)
    if empty_row_count == 2:
        assert [row[0] for row in read_rows(tmp_path / "a.ods")] == ["text", "parcel", None]
    else:
        with pytest.raises(NewscatError, match="3 cells are scattered over 1,000,003 rows and 95 columns"):
            read_rows(tmp_path / "a.ods")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_libreoffice_displays_formats_and_runs_no_new_formula(model, workbook, tmp_path):
    def read_displayed(path):
        # The filter's arguments: comma, quote, UTF-8, cells as displayed, formulas evaluated, every sheet.
        export = "csv:Text - txt - csv (StarCalc):44,34,76,1,,0,false,true,true,false,false,-1"
        profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
        command = [
            "soffice",
            profile,
            "--headless",
            "--convert-to",
            export,
            "--outdir",
            tmp_path / "shown",
            path,
        ]
        subprocess.run(command, check=True, capture_output=True, timeout=200)
        files = (tmp_path / "shown").glob(f"{path.stem}-*.csv")
        return {
            file.stem.split("-")[1]: list(csv.reader(file.read_text("utf-8").splitlines())) for file in files
        }

    newscat.classify_file(model, workbook, tmp_path / "out.xlsx", sheet=["March", "April"])
    sheets = read_displayed(tmp_path / "out.xlsx")
    assert sheets["March"][1][:11] == [*HEADER, *VERDICT_COLUMNS]
    assert sheets["March"][2][:8] == ["my parcel", "00501", "300", "600", "04.03.2026", "page", "=1+1", "1"]
    assert (sheets["Notes"], sheets["April"][-1][1:4]) == ([["Read me"]], ["7", "lost parcel", "=1+1"])
    (tmp_path / "a.csv").write_text("text,sum\nparcel,=2*3\n")
    newscat.classify_file(model, tmp_path / "a.csv", tmp_path / "b.csv")
    assert read_displayed(tmp_path / "b.csv")["b"][1][:3] == ["parcel", "'=2*3", "'=1+1"]
