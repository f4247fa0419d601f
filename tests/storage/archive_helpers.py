"""Archives with verdicts that the test specifies."""

from functools import cache

from newscat.archive import Archive
from newscat.model.model import Model
from newscat.storage import models
from newscat.storage.records import CategorizedStories, NewStory
from newscat.taxonomy.tree import Tree
from newscat.types import Verdict

TREE = Tree.from_dict(
    {
        "business": {"children": {"autos": {"keywords": ["car"]}, "markets": {"keywords": ["shares"]}}},
        "science": {"children": {"biology": {"keywords": ["species"]}, "space": {"keywords": ["orbit"]}}},
        "misc": {"children": {"crime": {"keywords": ["theft"]}}},
    }
)
UNPLACED = Verdict(("misc",), 0.3, ("science",), "low-confidence")


@cache
def build_keyword_model(tree=TREE):
    return Model.from_rules(tree).to_bytes()


def create_archive(path, tree=TREE, feeds=("Alpha Times", "Beta Post", "Gamma News")):
    """The feeds have the ids 1, 2 and 3."""
    archive = Archive(path)
    with archive.database.write_transaction() as connection:
        models.activate_model(connection, archive.add_model(build_keyword_model(tree), "keywords").id)
        for number, title in enumerate(feeds, 1):
            connection.execute("INSERT INTO feeds (url, title) VALUES (?, ?)", [f"pushed:{number}", title])
    return archive


def build_verdict(label, confidence=0.9):
    """`top/sub`, or several joined by `|`."""
    first, *others = (tuple(path.split("/")) for path in label.split("|"))
    return UNPLACED if label == "unplaced" else Verdict(first, confidence, also=tuple(others))


def store_story(archive, title, label="science/space", confidence=0.9, **fields):
    """Store one story with this verdict, and return its id."""
    story = NewStory(title, **fields)
    return archive.store(
        CategorizedStories([story], [build_verdict(label, confidence)], ["en"], archive.active_model.id, {})
    )[0]


def search_ids(archive, query="", **options):
    return [story.id for story in archive.search(query, **options).stories]
