import pytest

from newscat.exceptions import NewscatError
from newscat.tables import taxonomy
from newscat.tables.labels import parse_labels
from newscat.tables.taxonomy import load_tree
from newscat.taxonomy.tree import Tree


def parse_paths(*labels, tree=None, **options):
    cells = [label if isinstance(label, tuple) else (label, None) for label in labels]
    _, paths = parse_labels({cell: len(cells) - index for index, cell in enumerate(cells)}, tree, **options)
    return [paths[cell] for cell in cells]


def test_most_frequent_spelling_names_label():
    assert parse_paths("NO PRICE", " no  price ", "No\xa0Price") == [(("NO PRICE",),)] * 3


def test_slash_as_level_separator():
    assert parse_paths("Sci/Tech | a") == [(("Sci", "Tech"), ("a",))]
    assert parse_paths("Sci/Tech", flat=True) == [(("Sci/Tech",),)]
    assert parse_paths("sci/tech", tree=Tree.from_paths([("Sci/Tech",)])) == [(("Sci/Tech",),)]
    assert parse_paths(("Sci/Tech", "I/O"), ("A/B", None)) == [(("Sci/Tech", "I/O"),), (("A/B",),)]


def test_invalid_labels_are_rejected():
    with pytest.raises(NewscatError, match="over two levels"):
        parse_paths("a/b/c")
    with pytest.raises(NewscatError, match="Did you mean 'sports'"):
        parse_paths("sprots", tree=Tree.from_paths([("sports",)]))


@pytest.mark.parametrize(
    "content",
    [
        'topic,keywords\nsports,"goal, ""world cup"", match"\n',
        'Topic,Keywords\nsports,goal, "world cup", match\n',
        'topic,keywords\nsports,goal,"world cup",match\n',
        "My topics\n\ncategory;keywords\nsports;goal, “world\xa0cup”, match\n",
        "topic,keyword\nsports,goal\nsports,world cup\nsports,match\n",
    ],
)
def test_taxonomy_csv_variants(tmp_path, content):
    (tmp_path / "a.csv").write_text(content, encoding="cp1252")
    assert load_tree(tmp_path / "a.csv").as_dict() == {"sports": {"keywords": ["goal", "world cup", "match"]}}


def test_subcategories_and_further_rules(tmp_path):
    (tmp_path / "a.csv").write_text("topic,keywords,must,not\nanimals/cats,jaguar,wild,car\n")
    node = load_tree(tmp_path / "a.csv").nodes["animals", "cats"]
    assert (node.keywords, node.must, node.never) == (("jaguar",), ("wild",), ("car",))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("topic,keywords,not\nsports,goal,match,cup\n", "line 2: 4 cells"),
        ("sports,goal\n", "needs a header"),
        ("topic,keywords\n", "names no topics"),
        ("topic,keywords\n,goal\n", "row 2: the topic is empty"),
        ("topic,keywords\n|,goal\n", "row 2: the topic is empty"),
        ("topic,keywords\n" + "sports,goal\n" * 20, "at most"),
    ],
)
def test_invalid_taxonomy_is_rejected(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(taxonomy, "MAX_BYTES", 200)
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(NewscatError, match=message):
        load_tree(tmp_path / "a.csv")
