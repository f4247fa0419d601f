"""Made-up stories and small models whose right answers are known."""

import random
from functools import cache

from newscat.archive import Archive
from newscat.taxonomy.tree import Tree
from newscat.training.api import train

WORDS = {
    "sports/tennis": "racket serve volley baseline tiebreak ace deuce umpire",
    "sports/soccer": "goal striker penalty offside keeper midfield header corner",
    "science": "telescope orbit galaxy probe comet nebula rover quasar",
    "food": "recipe oven butter garlic simmer dough saucepan basil",
}
UNKNOWN = "kiln glaze porcelain potter stoneware clay earthenware teapot"
FILLER = ["today", "new", "report", "says", "after", "week", "first", "the", "of", "with"]
TREE = Tree.from_paths([*(tuple(path.split("/")) for path in WORDS), ("misc",)])


def generate_sentences(words, count, seed=0):
    generator = random.Random(f"{words}{seed}")
    return [" ".join(generator.sample(words.split(), 4) + generator.sample(FILLER, 3)) for _ in range(count)]


def train_model(words_by_label, tree=None):
    rows = [
        (text, label) for label, words in words_by_label.items() for text in generate_sentences(words, 40)
    ]
    return train({"text": [row[0] for row in rows], "category": [row[1] for row in rows]}, tree=tree)


@cache
def train_default_model():
    return train_model(WORDS, TREE)


@cache
def train_swapped_model():
    """Takes science for food, and food for science."""
    return train_model(WORDS | {"science": WORDS["food"], "food": WORDS["science"]}, TREE)


@cache
def train_tennis_model():
    return train_model({"wimbledon": WORDS["sports/tennis"], "misc": " ".join(list(WORDS.values())[1:])})


def generate_records(name, words, count, **fields):
    return [
        {"id": f"{name}-{index}", "title": text, **fields}
        for index, text in enumerate(generate_sentences(words, count, 1))
    ]


def create_archive(path, each=10):
    """An archive with the usual model, and stories whose own ids start with their right category."""
    archive = Archive(path)
    archive.rescore(train_default_model())
    archive.push(
        [record for label, words in WORDS.items() for record in generate_records(label, words, each)]
    )
    return archive


def export_by_external_id(archive):
    """Every story as it is exported, by its own id."""
    stories = (story for page in archive.change_pages() for story in page.stories)
    return {story["external_id"]: story for story in stories if not story["deleted"]}


def label_stories(archive, prefix, path):
    for external_id, story in export_by_external_id(archive).items():
        if external_id.startswith(prefix):
            archive.correct(story["id"], path)


def read_labels(archive):
    return {
        story["id"]: story["predicted"]
        for story in export_by_external_id(archive).values()
        if story["basis"] == "person"
    }


def raise_interrupt(step, done, total):
    raise KeyboardInterrupt
