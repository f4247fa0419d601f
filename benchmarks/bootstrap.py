"""Accuracy of models learned without labels, and without a base model."""

import argparse
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measuring import NEWS, SHARED, markdown_table, sample_news, time_call
from newscat import LinksFile, Model, Tree, add_wikipedia_keywords, bootstrap
from newscat.taxonomy.tree import Node
from newscat.text.phrases import PhraseFinder
from newscat.text.stories import Stories
from newscat.utils.jit import Array

AG_NEWS_KEYWORDS = {
    "World": ("government", "military", "war"),
    "Sports": ("basketball", "football", "athletes"),
    "Business": ("stocks", "markets", "industries"),
    "Sci-Tech": ("computer", "telescope", "software"),
}
WITHHELD = "baseball"
HELD_OUT_SHARE = 0.2
Row = tuple[str, str, str, str, str]


def train_model(table: pa.Table, tree: Tree) -> tuple[str, Model]:
    seconds, result = time_call(lambda: bootstrap(table.select(["title", "text"]), tree, withheld=0))
    return f"{len(table):,} stories, {seconds:.1f} s", result.model


def get_top_labels(table: pa.Table) -> Array:
    return np.array([label.split("/")[0] for label in table["category"].to_pylist()])


def predict_tops(model: Model, table: pa.Table) -> Array:
    return np.array(
        [verdict.category for verdict in model.classify(table["text"], table["title"], threshold=0)]
    )


def match_phrases(table: pa.Table, phrases: tuple[str, ...]) -> Array:
    rows = PhraseFinder(phrases).find_matches(Stories.from_texts(table["text"], table["title"])).rows
    return np.bincount(rows, minlength=len(table)) > 0


def measure_ag_news() -> Row:
    train, test = (pq.read_table(SHARED / "sets/ag_news" / f"{part}.parquet") for part in ("train", "test"))
    tree = Tree(tuple(Node(name, keywords=keywords) for name, keywords in AG_NEWS_KEYWORDS.items()))
    training_cost, model = train_model(train, tree)
    keyword_score, model_score = (
        (predict_tops(classifier, test) == get_top_labels(test)).mean()
        for classifier in (Model.from_rules(tree), model)
    )
    return (
        "ag_news from three keywords a category: accuracy",
        f"{keyword_score:.1%}",
        f"{model_score:.1%}",
        "86.5%",
        training_cost,
    )


def measure_sports(news: pa.Table, node: Node) -> Row:
    training_cost, model = train_model(news, Tree((node,)))
    dev = pq.read_table(SHARED / "news/dev.parquet")
    expected = get_top_labels(dev) == node.name
    keyword_score, model_score = (
        f"{expected[predicted].mean():.1%}, {predicted[expected].mean():.1%}"
        for predicted in (match_phrases(dev, node.keywords), predict_tops(model, dev) == node.name)
    )
    return (
        "sports from the article Sport, on dev: precision, recall",
        keyword_score,
        model_score,
        "90%, 50%",
        training_cost,
    )


def measure_withheld_keyword(news: pa.Table, node: Node) -> Row:
    assert WITHHELD in node.keywords
    node = replace(node, keywords=tuple(keyword for keyword in node.keywords if keyword != WITHHELD))
    held_out = np.random.default_rng(0).random(len(news)) < HELD_OUT_SHARE
    training_cost, model = train_model(news.filter(~held_out), Tree((node,)))
    test = news.filter(held_out)
    expected, matched = get_top_labels(test) == node.name, match_phrases(test, node.keywords)
    only_withheld = expected & match_phrases(test, (WITHHELD,)) & ~matched
    keyword_score, model_score = (
        f"{predicted[only_withheld].mean():.1%}, {expected[predicted].mean():.1%}"
        for predicted in (matched, predict_tops(model, test) == node.name)
    )
    case = (
        f"the same without '{WITHHELD}': its {only_withheld.sum()} held-out stories found, overall precision"
    )
    return case, keyword_score, model_score, "70%, 90%", training_cost


def main(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--stories", type=int, help="learn from a news sample of this size, instead of all")
    count = parser.parse_args().stories
    news = (
        sample_news(count, "category")
        if count
        else pq.read_table(NEWS, columns=["title", "text", "category"])
    )
    links = LinksFile(SHARED / "wikipedia/links.tsv.gz")
    (node,) = add_wikipedia_keywords(Tree((Node("sports", wikipedia="Sport"),)), links).tops
    rows = [measure_ag_news(), measure_sports(news, node), measure_withheld_keyword(news, node)]
    print(markdown_table(["with no labels", "keywords alone", "newscat", "target", "learned from"], rows))
