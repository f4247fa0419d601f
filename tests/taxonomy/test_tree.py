import csv
from pathlib import Path

import pytest

from newscat.exceptions import NewscatError, UsageError
from newscat.taxonomy.tree import Tree

ROOT = Path(__file__).parents[2]
DEFAULT = Tree.load(ROOT / "category_tree.yaml")


def loaded(tmp_path, content):
    path = tmp_path / "tree.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Tree.load(path)


def test_the_default_tree():
    assert (len(DEFAULT.tops), len(DEFAULT.paths)) == (8, 8 + 82)
    assert all(node.description and node.iptc for node in DEFAULT.nodes.values())
    assert [path for path, node in DEFAULT.nodes.items() if not node.keywords] == [("misc",)]


def test_the_default_tree_has_current_iptc_codes(shared):
    with (shared / "iptc" / "media-topics.csv").open(encoding="utf-8", newline="") as file:
        names = {row["code"]: row["name"] for row in csv.DictReader(file) if row["retired"] == "false"}
    assert {node.iptc for node in DEFAULT.nodes.values()} <= names.keys()
    assert names[DEFAULT.get_iptc_code(("sports", "hockey"))] == "ice hockey"


def test_an_iptc_code_keeps_its_leading_zero_and_is_inherited(tmp_path):
    tree = loaded(tmp_path, "a:\n  iptc: 04000000\n  children:\n    b:\n    c: {iptc: 20000274}\nd:\n")
    codes = [tree.get_iptc_code(path) for path in (("a",), ("a", "b"), ("a", "c"), ("d",), ())]
    assert codes == ["04000000", "04000000", "20000274", "", ""]
    assert tree.merged(Tree.from_dict({"a": {"keywords": ["x"]}})).get_iptc_code(("a",)) == "04000000"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a:\n  children:\n    b:\n      children:\n        c:\n", "line 5, under a/b: 'c' would be a third"),
        ("a:\nb:\nA:\n", "line 3: 'A' is repeated"),
        ("a:\n  children: [x, x]\n", "line 2, under a: 'x' is repeated"),
        ("a:\n  keywrods: [x]\n", "line 2, under a: unknown key 'keywrods'. Did you mean 'keywords'"),
        ("a:\n  keywords: [[x]]\n", "line 2, under a: a keyword must be plain text"),
        ("a:\n  depth: deep\n", "line 2, under a: depth must be"),
        ("a:\n  iptc: 4000000\n", "line 2, under a: iptc must be a code of eight digits"),
        ("a: [x\n", "not valid YAML"),
        ("just words", "expected categories"),
        ("", "names no categories"),
        (b"caf\xe9:\n", "not UTF-8"),
        pytest.param("[" * 5000, "nested", id="nested"),
        pytest.param("#" * 3_000_000, "larger than", id="huge"),
    ],
)
def test_a_malformed_tree_is_refused_with_its_place(tmp_path, content, message):
    with pytest.raises(NewscatError, match=message):
        loaded(tmp_path, content)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_names_stay_as_typed(tmp_path, encoding):
    tree = loaded(tmp_path, 'NO:\r\n007:\r\n  Keywords: on, "café au lait"\r\n'.encode(encoding))
    assert tree.paths == (("NO",), ("007",))
    assert tree.nodes["007",].keywords == ("on", "café au lait")


def test_a_written_tree_reads_back(tmp_path):
    DEFAULT.save(tmp_path / "copy.yaml")
    assert Tree.load(tmp_path / "copy.yaml") == DEFAULT


def test_typed_names_resolve():
    assert DEFAULT.resolve("Sports / Tennis") == DEFAULT.resolve("tennis") == ("sports", "tennis")
    with pytest.raises(UsageError, match="Did you mean 'science'"):
        DEFAULT.resolve("sceince")


def test_merging_appends_and_keeps_keywords():
    merged = DEFAULT.merged(Tree.from_paths([("Sports", "darts"), ("weather",)]))
    assert set(merged.paths) - set(DEFAULT.paths) == {("sports", "darts"), ("weather",)}
    assert merged.nodes["sports",].keywords == DEFAULT.nodes["sports",].keywords
