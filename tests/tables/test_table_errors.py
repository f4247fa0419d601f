"""Truncated, empty, oversized and wrong-kind input gets a message, never a traceback or a wrong row."""

import gzip
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from newscat.exceptions import NewscatError
from newscat.tables import lines, workbook
from newscat.tables.columns import Columns
from newscat.tables.stories import open_stories
from newscat.tables.taxonomy import load_tree
from newscat.tables.writing import write_table

EXTENSIONS = (".csv", ".tsv", ".jsonl", ".xlsx", ".parquet")
TOPICS = (Path(__file__).parents[2] / "samples" / "topics.csv").read_bytes()


@pytest.fixture(scope="module")
def valid_files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("good")
    for extension in EXTENSIONS:
        write_table(
            directory / f"a{extension}", ["text", "label"], [[['Café, "one"', "two\nlines"], ["a", "b"]]]
        )
    return {extension: (directory / f"a{extension}").read_bytes() for extension in EXTENSIONS}


def write_and_read(path, content):
    path.write_bytes(content)
    return open_stories(path, labelled=True).read()


@pytest.mark.parametrize("extension", [*EXTENSIONS, ".txt"])
def test_empty_and_wrong_kind_files_are_named(tmp_path, valid_files, extension):
    others = [valid_files[other] for other in (".xlsx", ".parquet") if other != extension]
    for content in (
        b"",
        b" \n",
        b"\0" * 99,
        gzip.compress(valid_files[".csv"]),
        b"<html>Sign in</html>",
        *others,
    ):
        with pytest.raises(NewscatError, match=f"bad{extension}"):
            write_and_read(tmp_path / f"bad{extension}", content)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b'text,label\none,a\n"two, cut', "line 3: a quote is not closed"),
        ("a.csv", b'text,label\n"one" more,a\n"two",b\n', "line 2: a quote is not closed"),
        ("a.csv", b"text,label\none,a\ntwo, three,b\n", "line 3: 3 cells under 2"),
        ("a.csv", "text,label\nété,a\nb,é".encode()[:-1], "line 3: not utf-8 text, or cut short"),
        ("a.csv", "text,label\none,a".encode("utf-16")[:-1], "not whole utf-16"),
        ("a.csv", b"text,label\n", "has no rows"),
        ("a.csv", b"one,a\ntwo,b\n", "no title or text column"),
        ("a.csv", b"text,Text,label\na,b,c\n", "two columns named"),
        ("a.jsonl", b'{"text": "a", "label": "b"}\n{"text": "cu', "line 2: not one whole JSON"),
        ("a.jsonl", b'{"text": "a", "label": "b"}\n[1]\n', "line 2: expected an object"),
        ("a.jsonl", b'{"text": "a", "label": "b"}\nnull\n', "line 2: expected an object"),
        ("a.jsonl", b'{"text":' + b"[" * 100_000 + b"\n", "line 1: not one whole JSON"),
        ("a.jsonl", b'{"text": "a"}\n{"text":' + b"[" * 500_000 + b"\n", "line 2: not one whole JSON"),
        ("a.docx", b"text,label\none,a\n", "Cannot tell what kind of table"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_error_names_cause_and_location(tmp_path, name, content, message):
    with pytest.raises(NewscatError, match=message):
        write_and_read(tmp_path / name, content)


def test_limits(tmp_path, valid_files, monkeypatch):
    monkeypatch.setattr(lines, "MAX_RECORD_CHARACTERS", 1000)
    monkeypatch.setattr(lines, "PIECE_CHARACTERS", 100)
    with pytest.raises(NewscatError, match="over 1,000 characters"):
        write_and_read(tmp_path / "a.csv", b"text,label\n" + b"x" * 5000)
    with pytest.raises(NewscatError, match="line 2: a quote"):
        write_and_read(tmp_path / "a.csv", b'text,label\n"' + b"x,a\n" * 5000)
    with pytest.raises(NewscatError, match="1,000 different keys"):
        write_and_read(tmp_path / "a.jsonl", b"".join(b'{"k%d": 1}\n' % key for key in range(1001)))
    with pytest.raises(NewscatError, match="columns"):
        write_and_read(tmp_path / "a.csv", b"text,label" + b",x" * 20_000 + b"\n")
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(NewscatError, match="unpacks to over"):
        write_and_read(tmp_path / "a.xlsx", valid_files[".xlsx"])


@pytest.mark.parametrize("piece_size", [7, 100, 500])
@pytest.mark.parametrize("character", ["x", "中"])
@pytest.mark.parametrize(
    ("name", "header", "template"),
    [
        ("a.csv", "text,label\r\n", "{},a"),
        ("a.csv", "text,label\n", '"one\ntwo ""2""\r\n{}\nend",a'),
        ("a.csv", "text,label\n", '"' + "line\n" * 150 + '{}",a'),
        ("a.tsv", "text\tlabel\n", "{}\ta"),
        ("a.jsonl", '{"text": "b", "label": "a"}\n', '{{"text": "{}", "label": "a"}}'),
        ("a.txt", "__label__a b\n", "__label__a {}"),
    ],
    ids=["csv", "quoted", "many-lines", "tsv", "jsonl", "txt"],
)
def test_record_limit_is_exact(tmp_path, monkeypatch, name, header, template, character, piece_size):
    monkeypatch.setattr(lines, "MAX_RECORD_CHARACTERS", 1000)
    monkeypatch.setattr(lines, "PIECE_CHARACTERS", piece_size)
    padding = character * (1000 - len(template.format("")))
    for ending in ("", "\r\n", f"\n{template.format('b')}\n"):
        table = write_and_read(tmp_path / name, (header + template.format(padding) + ending).encode())
        assert any(padding in text for text in table["text"].to_pylist())
        with pytest.raises(NewscatError, match=r"line 2: .* 1,000 characters"):
            write_and_read(tmp_path / name, (header + template.format(padding + character) + ending).encode())


def test_non_workbook_zip_is_rejected(tmp_path):
    with zipfile.ZipFile(tmp_path / "zip.xlsx", "w") as archive:
        archive.writestr("a.txt", "words")
    with pytest.raises(NewscatError, match="not a readable spreadsheet"):
        open_stories(tmp_path / "zip.xlsx", labelled=True)


@pytest.mark.parametrize("extension", [".csv", ".parquet"])
def test_file_that_shrinks_while_it_is_read(tmp_path, monkeypatch, extension):
    monkeypatch.setattr(lines, "PIECE_CHARACTERS", 10)
    write_table(path := tmp_path / f"a{extension}", ["text"], [[["some words"] * 5]])
    source = open_stories(path, Columns(), labelled=False)
    write_table(path, ["text"], [[["some words"]]])
    with pytest.raises(NewscatError, match="changed"):
        source.read()


@settings(max_examples=300)
@given(
    st.sampled_from([*EXTENSIONS, "topics"]), st.floats(0, 1), st.none() | st.binary(min_size=1, max_size=3)
)
def test_corrupted_file_raises_only_newscat_error(
    tmp_path_factory, valid_files, extension, position, corruption
):
    content = valid_files.get(extension, TOPICS)
    index = int(position * len(content))
    content = content[:index] + (corruption + content[index + len(corruption) :] if corruption else b"")
    path = tmp_path_factory.getbasetemp() / f"damaged{extension if extension in valid_files else '.csv'}"
    with suppress(NewscatError):
        if extension in valid_files:
            assert len(write_and_read(path, content).to_pylist()) <= 4
        else:
            path.write_bytes(content)
            assert load_tree(path).tops


LONG_NAME = "n" * 300 + ".csv"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["train", "~$open.xlsx", "-o", "a.newscat"], 1, "no file or directory ~$open.xlsx"),
        (["search", "--db", "~no-such-user/a.db"], 1, "no database"),
        (["audit", "a.csv", "-o", LONG_NAME], 2, "too long"),
        (["classify", "text", "--tree", LONG_NAME], 1, "too long"),
    ],
)
def test_invalid_path_is_reported(run, tmp_path, arguments, status, message):
    assert message in run(*arguments, status=status, cwd=tmp_path).stderr


def test_error_names_unreadable_directory(tmp_path, monkeypatch):
    for name in ("open", "closed"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.csv").write_text("text,label\none,a\n")
    iterdir = Path.iterdir

    def deny_access(directory):  # Permissions do not stop root, as whom tests may run.
        if directory.name == "closed":
            raise PermissionError(13, "Permission denied", str(directory))
        return iterdir(directory)

    monkeypatch.setattr(Path, "iterdir", deny_access)
    with pytest.raises(NewscatError, match=r"closed: Permission denied"):
        open_stories(tmp_path, labelled=True)
