"""Variants in encoding, dialect and layout give the same rows as the canonical file."""

import csv
import io
import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from cli_runner import TICKETS
from hypothesis import given, settings
from hypothesis import strategies as st

import newscat
from newscat.exceptions import NewscatError, UsageError
from newscat.tables import delimited, lines, records
from newscat.tables.columns import Columns
from newscat.tables.formats import open_tables
from newscat.tables.raw import as_list
from newscat.tables.stories import open_stories

HEADER = ["Content", "Result", "Type"]
ROWS = [
    ["Café was closed, again", "NO PRICE", "Train"],
    ['It’s a "fine"\nday; really', "Sci/Tech", "Test"],
    ["Costs £5", "007", ""],
    ["null", "NA", "train"],
]
EXPECTED = [(text, label, kind == "Test") for text, label, kind in ROWS]


def format_csv(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def read_stories(path, **columns):
    table = open_stories(path, Columns(**columns), labelled=True).read()
    return [(row["text"], row["category"], row["held_out"]) for row in table.to_pylist()]


def read_raw_rows(path):
    (table,) = open_tables(path, Columns())
    pieces = pickle.loads(pickle.dumps(table.pieces))
    batches = [piece(range(len(table.names))) for piece in pieces]
    rows = [
        row for batch in batches for row in zip(batch.row_numbers, *map(as_list, batch.columns), strict=True)
    ]
    assert len(rows) == table.row_count
    return rows


def create_workbook(path, **sheets):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
            if name == "hidden":
                book.add_worksheet("blank").activate()
                sheet.hide()
    return path


CLEAN = format_csv([HEADER, *ROWS])
FILE_VARIANTS = {
    "clean.csv": CLEAN.encode(),
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "windows.csv": CLEAN.encode("cp1252"),
    "utf16.csv": CLEAN.encode("utf-16"),
    "big-endian.csv": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "semicolons.csv": format_csv([HEADER, *ROWS], delimiter=";").encode("cp1252"),
    "hint.csv": ("sep=;\r\n" + format_csv([HEADER, *ROWS], delimiter=";")).encode(),
    "tabs.tsv": format_csv([HEADER, *ROWS], delimiter="\t").encode(),
    "unicode-text.txt": format_csv([HEADER, *ROWS], delimiter="\t").encode("utf-16"),
    "titled.csv": format_csv(
        [["Survey, March", "", ""], [], HEADER, ROWS[0], ["", " ", ""], *ROWS[1:], []]
    ).encode(),
    "joined.csv": (format_csv([HEADER, *ROWS[:2]]) + "\ufeff" + format_csv([HEADER, *ROWS[2:]])).encode(),
    "SHOUTED.CSV": CLEAN.replace("Content,Result", " CONTENT ,result").rstrip().encode(),
    "lines.jsonl": "\n\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in ROWS).encode(),
}


@pytest.mark.parametrize("name", FILE_VARIANTS)
def test_text_file_variants_give_identical_rows(tmp_path, name):
    (tmp_path / name).write_bytes(FILE_VARIANTS[name])
    assert read_stories(tmp_path / name) == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
@pytest.mark.parametrize("text", ["São João", "ação", "°C", "ÉTÉ", "…", "€5 – ok", "Émile wins again"])
def test_one_short_accented_text(tmp_path, text, encoding):
    (tmp_path / "a.csv").write_bytes(f"text,category\r\n{text},a\r\n".encode(encoding))
    assert read_stories(tmp_path / "a.csv") == [(text, "a", False)]


@pytest.mark.parametrize("text", ["déjà vu à Paris", "£5"])
def test_ambiguous_bytes_decode_as_cp1252(tmp_path, text):
    leading_rows = "".join(TICKETS.read_text().splitlines(keepends=True)[:5])
    (tmp_path / "a.csv").write_bytes(f"{leading_rows}{text},a\r\n".encode("cp1252"))
    assert read_stories(tmp_path / "a.csv")[-1] == (text, "a", False)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_first_non_ascii_byte_after_the_sample(tmp_path, encoding):
    (tmp_path / "a.csv").write_bytes(
        ("text,category\n" + "plain words,a\n" * 60_000 + "it’s,b\n").encode(encoding)
    )
    assert read_raw_rows(tmp_path / "a.csv")[-1] == (60_002, "it’s", "b")


@pytest.mark.parametrize(
    ("encoding", "text", "rows"),
    [
        ("cp1251", "Привет", 10),
        ("koi8-r", "Посылка не пришла и деньги не вернули", 1),
        ("cp1250", "Nie mogę się zalogować na swoje konto", 1),
        ("cp1250", "Zásilka nedorazila a chci vrátit peníze zpět", 3),
        ("cp1253", "Το δέμα δεν έφτασε ποτέ", 2),
        ("cp949", "택배가 아직 도착하지 않았습니다", 1),
        ("big5", "我的包裹還沒有送達，請退款", 1),
        ("mac-roman", "Le colis n’est jamais arrivé et je suis très déçu", 1),
        ("mac-roman", "It’s late – and the “express” parcel isn’t here", 1),
        ("cp1254", "Kargom gelmedi paramı geri istiyorum teşekkürler değil", 1),
    ],
)
def test_legacy_encodings_are_detected(tmp_path, encoding, text, rows):
    (tmp_path / "a.csv").write_bytes(
        ("text,label\n" + "plain words,a\n" * 500 + f"{text},b\n" * rows).encode(encoding)
    )
    assert read_stories(tmp_path / "a.csv")[-1] == (text, "b", False)


@pytest.mark.parametrize(
    "text", ["déjà vu à Paris", "£5", "Peña", "RTÉ", "Iran’s", "Crème Brûlée", "São João"]
)
def test_one_row_cp1252_file_is_decoded(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(f"text,category\r\n{text},a\r\n".encode("cp1252"))
    assert read_stories(tmp_path / "a.csv") == [(text, "a", False)]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1250", "Łukasz Wróblewski cannot log in"),
        ("cp1251", "Анна Смирнова cannot log in"),
        ("gbk", "北京市朝阳区 is the delivery address"),
        ("shift_jis", "ありがとうございます was the reply"),
        ("cp1252", "Peña cannot log in"),
    ],
)
def test_one_non_ascii_row_in_an_english_file(tmp_path, encoding, text):
    (tmp_path / "a.csv").write_bytes(f"{TICKETS.read_text()}{text},a\n".encode(encoding))
    assert read_stories(tmp_path / "a.csv")[-1] == (text, "a", False)


@given(
    st.text(st.characters(categories=["L", "So"]), min_size=1),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
)
def test_unicode_encodings_are_always_detected(tmp_path_factory, text, encoding):
    (path := tmp_path_factory.getbasetemp() / "unicode.csv").write_bytes(
        f"text,label\n{text},a\n".encode(encoding)
    )
    assert read_stories(path) == [(text, "a", False)]


@pytest.mark.parametrize("padding", ["", "a", "aa"])
def test_utf8_line_longer_than_the_sample(tmp_path, padding):
    (tmp_path / "a.csv").write_bytes(f"text,label\n{padding}{'中' * 200_000},a\n".encode())
    assert read_stories(tmp_path / "a.csv") == [(padding + "中" * 200_000, "a", False)]


@pytest.mark.parametrize("legacy_line_count", [1, 30])
def test_file_that_mixes_encodings_is_refused(tmp_path, legacy_line_count):
    legacy_lines = "crème,b\n".encode("cp1252") * legacy_line_count
    (tmp_path / "a.csv").write_bytes("text,label\ncafé,a\nthé,a\n".encode() + legacy_lines)
    with pytest.raises(NewscatError, match=r"line 4: not utf-8.*`encoding`"):
        read_stories(tmp_path / "a.csv")


def test_damaged_arrow_table_is_refused():
    offsets = pa.py_buffer(np.array([0, 2**30, 2], np.int32))
    texts = pa.Array.from_buffers(pa.string(), 2, [None, offsets, pa.py_buffer(b"ab")])
    with pytest.raises(NewscatError, match="Arrow table is damaged"):
        read_stories({"text": texts, "label": ["a", "b"]})


@pytest.mark.parametrize("variant", ["cafe\u0301", "\uff43\uff41\uff46é", "CAFE\u0301 "])
def test_unicode_equivalent_labels_are_merged(variant):
    labels = ["café", "café", variant, "cafe"]
    model = newscat.train({"text": ["a b", "c d", "e f", "g h"], "label": labels})
    assert sorted(model.tree.paths) == [("cafe",), ("café",)]
    assert model.tree.find(variant) == ("café",)


def test_in_memory_rows():
    rows = [{"text": "ab", "label": "xy"}, {"text": "cd", "label": "z", "type": "Test"}]
    assert read_stories(rows) == [("ab", "xy", False), ("cd", "z", True)]
    assert read_stories(rows[0]) == [("ab", "xy", False)]
    for invalid_source in ({"text": ["a", "b"], "label": ["x"]}, 7, None):
        with pytest.raises(NewscatError, match="Expected a file"):
            read_stories(invalid_source)


def test_chinese_and_named_encodings(tmp_path):
    (tmp_path / "a.csv").write_bytes("内容,类别\n中国队获得冠军,体育\n".encode("gbk"))
    assert read_stories(tmp_path / "a.csv") == [("中国队获得冠军", "体育", False)]
    (tmp_path / "a.csv").write_bytes("text,label\nПривет,да\n".encode("cp1251"))
    assert read_stories(tmp_path / "a.csv", encoding="cp1251") == [("Привет", "да", False)]
    with pytest.raises(UsageError, match="no encoding 'base64'"):
        read_stories(tmp_path / "a.csv", encoding="base64")


def test_workbook_sheet_selection(tmp_path):
    path = create_workbook(
        tmp_path / "a.xlsx",
        hidden=[HEADER, ["old", "x"]],
        Notes=[["Read me"], ["Labels are on the next sheet"]],
        Data=[[], ["", "Survey"], ["", *HEADER], *(["", *row] for row in ROWS), [], ["", " "]],
        More=[["text", "label"], [12, 7]],
    )
    assert read_stories(path) == EXPECTED
    source = open_stories(path, labelled=True)
    assert source.read()["row"].to_pylist() == [4, 5, 6, 7]
    assert "sheet 'Data'" in source.describe()
    assert read_stories(path, sheet="more") == [("12", "7", False)]
    with pytest.raises(UsageError, match="no sheet 'Less'"):
        read_stories(path, sheet="Less")


def test_merged_label_applies_to_each_row(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(1, 1, ["text", "one", "two", "three"])
        sheet.write(1, 2, "label")
        sheet.merge_range(2, 2, 3, 2, "a")
    assert [label for _, label, _ in read_stories(tmp_path / "a.xlsx")] == ["a", "a", None]


def test_fasttext_lines(tmp_path):
    (tmp_path / "a.txt").write_text("__label__a __label__b one two\n\nx__label__y three __label__c\n")
    assert read_stories(tmp_path / "a.txt") == [("one two", "a|b", False), ("x__label__y three", "c", False)]


def test_tabs_with_bare_quotes(tmp_path):
    (tmp_path / "a.tsv").write_text('text\tlabel\n"Yes" he said\ta\n5" screen\tb\n')
    assert [text for text, _, _ in read_stories(tmp_path / "a.tsv")] == ['"Yes" he said', '5" screen']


def test_two_stray_quotes_in_tsv_do_not_swallow_rows(tmp_path):
    (path := tmp_path / "a.tsv").write_text('id\ttext\n1\t"Charged twice\n2\tLost\n3\tThe screen is 15"\n')
    assert read_raw_rows(path) == [
        (2, "1", '"Charged twice'),
        (3, "2", "Lost"),
        (4, "3", 'The screen is 15"'),
    ]
    path.write_text('id\ttext\n1\t"a\tb\nc"\n')
    assert read_raw_rows(path) == [(2, "1", "a\tb\nc")]


@pytest.mark.parametrize(
    ("text", "expected_labels"),
    [
        ("__label__a, __label__b one\n__label__a,__label__c; two\n", ["a|b", "a|c"]),
        ("__label__a,one x\n__label__a,two\n__label__a,six x\n__label__b;ten\n", ["a", "a", "a", "b"]),
        (
            "__label__Arts,Film one\n__label__Arts,Film two\n__label__Arts six\n",
            ["Arts,Film", "Arts,Film", "Arts"],
        ),
    ],
)
def test_fasttext_labels_with_commas(tmp_path, text, expected_labels):
    (tmp_path / "a.txt").write_text(text)
    texts, labels, _ = zip(*read_stories(tmp_path / "a.txt"), strict=True)
    assert (list(labels), [text[:3] for text in texts[:2]]) == (expected_labels, ["one", "two"])


def test_typed_labels_become_text(tmp_path):
    columns = {"text": pa.array(["x", "y"]).dictionary_encode(), "label": [1, None], "tags": [["a", "b"], []]}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    assert read_stories(tmp_path / "a.parquet") == [("x", "1", False), ("y", None, False)]
    assert [label for _, label, _ in read_stories(tmp_path / "a.parquet", category="TAGS")] == ["a|b", ""]


def test_type_column_with_other_values_holds_nothing_out(tmp_path, caplog):
    (tmp_path / "a.csv").write_text("text,label,Type\none,a,Test\ntwo,b,Tset\n")
    assert not any(held for _, _, held in read_stories(tmp_path / "a.csv"))
    assert "'tset' besides Test and Train" in caplog.text


def test_split_column_is_checked_in_every_piece(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "PIECE_CHARACTERS", 10)
    (tmp_path / "a.csv").write_text("text,label,Type\n" + "one,a,Test\n" * 9 + "two,b,Exam\n")
    assert not any(is_held_out for _, _, is_held_out in read_stories(tmp_path / "a.csv"))


def test_directory_skips_hidden_and_lock_files(tmp_path):
    for name in ("b.csv", "a.csv", ".c.csv", "~$d.xlsx", "README.txt"):
        (tmp_path / name).write_text(f"text,label\n{name},x\n")
    assert [text for text, _, _ in read_stories(tmp_path)] == ["a.csv", "b.csv"]
    assert read_stories(f"file://{tmp_path}") == read_stories(tmp_path)


CELLS = st.text(st.sampled_from('ab é中,;"\n\r\t'), max_size=6)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(CELLS, CELLS.map("x".__add__)), min_size=1, max_size=12),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.integers(1, 40),
)
def test_pieces_of_any_size_give_the_same_rows(tmp_path_factory, rows, encoding, size):
    path = tmp_path_factory.getbasetemp() / "pieces.csv"
    path.write_bytes(format_csv([("text", "label"), *rows]).encode(encoding))
    starts = [
        1 + len(io.StringIO(format_csv([("", ""), *rows[:index]]), newline="").readlines())
        for index in range(len(rows))
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "PIECE_CHARACTERS", size)
        assert read_raw_rows(path) == [(line, *row) for line, row in zip(starts, rows, strict=True)]


def assert_parsers_agree(syntax, text):
    """Where Arrow takes a block, it gives what the plain parser does."""
    if batch := syntax.parse_with_arrow(text.encode(), 5):
        arrow_rows = zip(batch.row_numbers, *map(as_list, batch.columns), strict=True)
        plain = syntax.iter_rows(io.StringIO(text, newline=""), 5)
        assert list(arrow_rows) == [(line, *cells) for line, cells in plain]
    return batch


@settings(max_examples=400)
@given(
    st.lists(
        st.sampled_from(["a,b\n", "a", ",", '"', '"x\ny"', "\n", "\r\n", "\r", " ", "t,l\n"]), min_size=1
    )
)
def test_arrow_reads_csv_as_python_does(parts):
    syntax, text = delimited._DelimitedSyntax("f", ",", ["t", "l"], False), "".join(parts)
    if syntax.find_records_end(text.encode()) == len(text):
        assert_parsers_agree(syntax, text)
    else:
        with pytest.raises(NewscatError):
            list(syntax.iter_rows(io.StringIO(text, newline=""), 1))


VALUES = st.sampled_from(
    ["2020-01-01", "007", "é\n", 7, 2**53 + 1, 2**70, 0.5, True, None, ["a"], [1], {"k": 1}]
)


@settings(max_examples=300)
@given(st.lists(st.fixed_dictionaries({"a": VALUES}, optional={"b": VALUES}), min_size=1, max_size=3))
def test_arrow_reads_json_as_python_does(objects):
    assert_parsers_agree(records._JsonLinesSyntax("f"), "".join(f"{json.dumps(item)}\n" for item in objects))


def test_regular_blocks_use_arrow_fast_path():
    assert assert_parsers_agree(delimited._DelimitedSyntax("f", ",", HEADER, False), format_csv(ROWS))
    assert assert_parsers_agree(records._JsonLinesSyntax("f"), '{"id": 1, "text": "a", "score": 0.5}\n' * 2)


@pytest.mark.parametrize("column_indices", [[0, 1, 2, 3], [1, 3, 1], [2], [3, 2, 0]])
def test_parquet_selects_columns_by_index_despite_duplicates(tmp_path, column_indices):
    pq.write_table(pa.table([[0], [1], [2], [3]], ["note", "text", "note", "id"]), tmp_path / "a.parquet")
    (piece,) = open_tables(tmp_path / "a.parquet", Columns())[0].pieces
    assert [as_list(column)[0] for column in piece(column_indices).columns] == column_indices
