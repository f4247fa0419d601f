import csv
import io
import json
import os
import signal
import subprocess
import sys
import zipfile
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook

from newscat.exceptions import NewscatError
from newscat.tables.writing import OUTPUT_SUFFIXES, TableFormat, write_table

TEXTS = st.none() | st.text(st.sampled_from('a é😀,;"\\\n\r\t\0='), max_size=5)


def serialize_columns(table_format, columns):
    return b"".join(map(bytes, table_format.chunks([table_format.encode(columns)]))).decode()


def escape_formula(text):
    return f"'{text}" if text.lstrip().startswith("=") else text


@given(st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=5), st.sampled_from(",;"))
def test_text_round_trips_through_csv_and_json(rows, separator):
    first, second = map(list, zip(*rows, strict=True))
    columns = [first, pa.array(["sliced away", *second], pa.string())[1:]]
    text = serialize_columns(TableFormat(".csv", ["a", "b"], separator), columns)
    rows_read = list(csv.reader(io.StringIO(text, newline=""), delimiter=separator))
    assert rows_read == [["a", "b"], *([escape_formula(cell or "") for cell in row] for row in rows)]
    lines = serialize_columns(TableFormat(".jsonl", ["a", '"b']), columns).split("\n")[:-1]
    assert list(map(json.loads, lines)) == [{"a": one, '"b': other} for one, other in rows]


def test_formulas_are_escaped(tmp_path):
    cells = [
        "=1+1",
        " @SUM(A1)",
        "-2+3",
        "-1.5",
        "-1e-05",
        "-",
        "-5%",
        "+44 20 7946",
        "@name thanks",
        "<r><t>x</t></r>",
        "https://example.org",
    ]
    written = serialize_columns(TableFormat(".csv", ["a"]), [cells]).split("\n")[1:-1]
    assert written == ["'=1+1", "' @SUM(A1)", "'-2+3", *cells[3:]]
    write_table(tmp_path / "a.xlsx", ["=a"], [[cells]])
    assert b"<f>" not in zipfile.ZipFile(tmp_path / "a.xlsx").read("xl/worksheets/sheet1.xml")
    sheet = CalamineWorkbook.from_path(tmp_path / "a.xlsx").get_sheet_by_index(0, load_merged_cells=False)
    assert [cell for (cell,) in sheet.to_python()] == ["=a", *cells]


def test_every_type_serializes_to_every_format(tmp_path):
    columns = {
        "big": pa.array([2**60 + 1, None]),
        "real": pa.array([0.5, float("nan")]),
        "flag": pa.array([True, None]),
        "day": pa.array([date(2024, 2, 1), date(1850, 1, 1)]),
        "instant": pa.array([1_700_000_000_000_000_001, None], pa.timestamp("ns", "UTC")),
        "money": pa.array([Decimal("1.10"), None]),
        "nested": pa.array([{"k": [1]}, None]),
        "bytes": pa.array([b"\xff", b"a"]),
        "mixed": ["007", 7],
        "times": [date(2024, 2, 1), datetime(2024, 2, 1, 12)],
    }
    for extension in OUTPUT_SUFFIXES:
        write_table(tmp_path / f"a{extension}", list(columns), [list(columns.values())])
    first, second = map(json.loads, (tmp_path / "a.jsonl").read_text(encoding="utf-8").splitlines())
    assert (first["big"], first["flag"], first["nested"], first["mixed"]) == (
        2**60 + 1,
        True,
        {"k": [1]},
        "007",
    )
    assert (first["day"], first["money"], second["real"], second["mixed"]) == ("2024-02-01", "1.10", None, 7)
    sheet = (
        CalamineWorkbook.from_path(tmp_path / "a.xlsx")
        .get_sheet_by_index(0, load_merged_cells=False)
        .to_python()
    )
    assert sheet[1][:4] == [str(2**60 + 1), 0.5, True, date(2024, 2, 1)]
    assert sheet[2][3] == "1850-01-01"
    assert pq.read_table(tmp_path / "a.parquet")["instant"].chunk(0) == columns["instant"]


def test_parquet_widens_a_column_that_changes_part_way(tmp_path):
    generate_batches = [[[None], [1], [1]], [[2], [2.5], [2]], [[3], [3], ["007"]]]
    write_table(tmp_path / "a.parquet", ["a", "b", "c"], generate_batches)
    expected = {"a": [None, 2, 3], "b": [1, 2.5, 3], "c": ["1", "2", "007"]}
    assert pq.read_table(tmp_path / "a.parquet").to_pydict() == expected
    assert [path.name for path in tmp_path.iterdir()] == ["a.parquet"]


@pytest.mark.parametrize("extension", OUTPUT_SUFFIXES)
def test_failure_leaves_the_old_file(tmp_path, extension):
    def generate_batches():
        yield [["one"]]
        raise NewscatError("broken")

    (path := tmp_path / f"a{extension}").write_text("old")
    with pytest.raises(NewscatError, match="broken"):
        write_table(path, ["text"], generate_batches())
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_oversized_cell_is_rejected_not_truncated(tmp_path):
    with pytest.raises(NewscatError, match="Row 2 has a text of 40,000"):
        write_table(tmp_path / "a.xlsx", ["text"], [[["x" * 40_000]]])
    write_table(tmp_path / "a.xlsx", ["text"], [[["😀" * 16_383 + "x"]]])
    with pytest.raises(NewscatError, match="Row 2 has a text of 32,768"):
        write_table(tmp_path / "a.xlsx", ["text"], [[["😀" * 16_384]]])


FAILING_WRITER = """
import os, resource, sys, time
from newscat.exceptions import NewscatError
from newscat.tables.writing import write_table

path, failure = sys.argv[1:]

def generate_batches():
    if failure == "full-disk":
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
    for cell in (1, "a wider type"):
        yield [[os.urandom(50).hex() for _ in range(1000)], [cell] * 1000]
    if failure.isdigit():
        os.kill(os.getpid(), int(failure))
        time.sleep(60)
    raise NewscatError("broken input")

try:
    write_table(path, ["text", "number"], generate_batches())
except (NewscatError, KeyboardInterrupt) as error:
    sys.exit(f"{type(error).__name__}: {error}")
"""


@pytest.mark.parametrize("extension", [".csv", ".xlsx", ".parquet"])
@pytest.mark.parametrize(
    ("failure", "expected_status", "expected_message"),
    [
        ("error", 1, "broken input"),
        ("full-disk", 1, "File too large"),
        (signal.SIGINT, 1, "KeyboardInterrupt"),
        (signal.SIGTERM, -signal.SIGTERM, ""),
    ],
)
def test_failed_write_leaves_no_temporary_file(
    tmp_path, extension, failure, expected_status, expected_message
):
    (path := tmp_path / f"a{extension}").write_text("old")
    result = subprocess.run(
        [sys.executable, "-c", FAILING_WRITER, path, str(failure)],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == expected_status
    assert expected_message in result.stderr
    assert "Traceback" not in result.stderr
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")
