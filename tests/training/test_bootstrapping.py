import json
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import newscat
from newscat.exceptions import NewscatError
from newscat.parallel.executor import GraphExecutor
from newscat.tables.stories import open_stories
from newscat.taxonomy.tree import Tree
from newscat.training.weak_supervision.bootstrap import bootstrap
from newscat.training.weak_supervision.matching import match_stories
from newscat.training.weak_supervision.unlabelled_dataset import WordScores
from newscat.training.wikipedia.link_source import LinksFile

SAMPLES = Path(__file__).parents[2] / "samples"
# Each topic's keywords, which few of its stories have, and its parent, whose words it shares.
TOPICS = {
    "basket": (("nba", "lakers", "celtics"), "sport"),
    "tennis": (("wimbledon", "racket"), "sport"),
    "golf": (("birdie", "putt"), "sport"),
    "money": (("stocks", "bonds", "profits"), "trade"),
    "music": (("album", "jazz"), "art"),
    "food": (("recipe", "chef"), "home"),
    "rain": (("storm", "flood"), "sky"),
}


def generate_story(topic, rng, keyword_share=0.0):
    keywords, parent = TOPICS[topic]
    kinds = [topic] * 4 + [parent] * 2 + ["any"] * 4
    words = [f"{kind}{rng.randrange(40)}" for kind in kinds]
    return " ".join(words + [rng.choice(keywords)] * (rng.random() < keyword_share))


def generate_corpus(topics=TOPICS, each=200):
    rng = random.Random(0)
    texts = [generate_story(topic, rng, 0.35) for topic in topics for _ in range(each)]
    rng.shuffle(texts)
    return {"text": texts}


def build_tree(**nodes):
    return Tree.from_dict(nodes)


def get_keywords(*topics):
    return {"keywords": [keyword for topic in topics for keyword in TOPICS[topic][0]]}


def measure_share(model, topic, label):
    """Of new stories with no keyword."""
    rng = random.Random(1)
    return np.mean(
        [v.predicted == label for v in model.classify([generate_story(topic, rng) for _ in range(60)])]
    )


@pytest.fixture(scope="module")
def nba_result():
    return bootstrap(
        generate_corpus(), build_tree(nba={"keywords": [*TOPICS["basket"][0], "jazz", "unheard"]})
    )


def test_one_category_generalizes_without_drift(nba_result):
    assert nba_result.rest == ("misc",)
    assert measure_share(nba_result.model, "basket", "nba") > 0.8
    assert (
        max(measure_share(nba_result.model, topic, "nba") for topic in ("tennis", "golf", "music", "money"))
        < 0.05
    )


def test_outlier_keyword_is_dropped(nba_result):
    assert [use.keyword for use in nba_result.findings[0].keywords if not use.used] == ["jazz"]
    assert "jazz" not in nba_result.tree.tops[0].keywords + nba_result.model.tree.tops[0].keywords
    assert nba_result.model.classify("jazz music1 music2").predicted == "misc"


def test_findings_match_the_corpus_counts(nba_result):
    (finding,), texts = nba_result.findings, [text.split() for text in generate_corpus()["text"]]
    counts = {use.keyword: use.stories for use in finding.keywords}
    assert counts == {keyword: sum(keyword in text for text in texts) for keyword in counts}
    assert finding.matched == sum(counts[keyword] for keyword in TOPICS["basket"][0]) < finding.labelled
    assert all(term.startswith("basket") for term in finding.learned[:5]) and finding.learned
    assert {test.keyword for test in finding.withheld} == set(TOPICS["basket"][0])
    assert all(
        0.6 * test.stories < test.found <= test.stories == counts[test.keyword] for test in finding.withheld
    )


def test_samples_are_members_without_a_keyword_and_render_as_text():
    frame = pd.DataFrame({"message": [f"<b> {text}" for text in generate_corpus(each=100)["text"]]})
    result = bootstrap(frame, {"nba": get_keywords("basket")}, text_column="message", withheld=0)
    samples = result.findings[0].samples
    assert len(set(samples)) == 5
    assert all("basket" in sample and not {*sample.split()} & {*TOPICS["basket"][0]} for sample in samples)
    assert f"&lt;b&gt; {samples[0][4:]}" in result._repr_html_() and "<b>" not in result._repr_html_()
    assert result.model.about["columns"] == {"text": ["message"]}


def test_bootstrapping_beats_its_keywords_among_close_neighbours(shared):
    table = pq.read_table(shared / "sets/banking77/train.parquet")
    keywords = {
        "pending transfer": ["pending"],
        "transfer fee charged": ["fee", "charged"],
        "cancel transfer": ["cancel", "mistake"],
        "declined transfer": ["declined"],
    }
    rows = [row for row in table.to_pylist() if "transfer" in row["category"]]
    texts = [row["text"] for row in rows]
    expected = np.array([row["category"] if row["category"] in keywords else "misc" for row in rows])
    tree = build_tree(**{name: {"keywords": words} for name, words in keywords.items()}, misc={})
    result = bootstrap({"text": texts}, tree, withheld=0)
    keyword_accuracy, accuracy = (
        np.mean(
            [verdict.predicted if verdict.placed else "misc" for verdict in model.classify(texts)] == expected
        )
        for model in (newscat.Model.from_rules(tree), result.model)
    )
    assert accuracy >= keyword_accuracy
    assert all(finding.labelled < 1.6 * (expected == finding.path[0]).sum() for finding in result.findings)


def test_a_withheld_keyword_is_really_withheld():
    tree = build_tree(mixed={"keywords": ["nba", "recipe"]})
    (finding,) = bootstrap(generate_corpus(), tree).findings
    assert all(use.kept > 0.8 * use.stories for use in finding.keywords)
    assert [test.found for test in finding.withheld] == [0, 0]


def test_two_levels_of_exhaustive_siblings():
    subs = {topic: get_keywords(topic) for topic in ("basket", "tennis", "golf")}
    tree = build_tree(**{"sport": {"children": subs}, "Money/Trade": get_keywords("money")})
    result = bootstrap(generate_corpus([*subs, "money"]), tree, withheld=0)
    assert result.rest is None and result.model.tree.paths == tree.paths
    assert min(measure_share(result.model, topic, f"sport/{topic}") for topic in subs) > 0.9
    assert measure_share(result.model, "money", "Money/Trade") > 0.9


def test_several_categories_and_everything_else():
    tree = build_tree(food=get_keywords("food"), money=get_keywords("money"), misc={})
    model = bootstrap(generate_corpus(), tree, withheld=0).model
    assert (
        min(
            measure_share(model, "food", "food"),
            measure_share(model, "money", "money"),
            measure_share(model, "rain", "misc"),
        )
        > 0.8
    )


def test_a_lone_subcategory_does_not_take_its_whole_top(caplog):
    sport = get_keywords("tennis", "golf") | {
        "children": {"nba": get_keywords("basket"), "polo": {"keywords": ["mallet"]}}
    }
    model = bootstrap(generate_corpus(), build_tree(sport=sport, other={}), withheld=0).model
    assert "sport/polo (0)" in caplog.text
    assert (
        measure_share(model, "basket", "sport/nba") > 0.7 and measure_share(model, "golf", "sport/misc") > 0.7
    )
    assert measure_share(model, "rain", "other") > 0.9


def test_must_and_not_choose_the_stories():
    texts = generate_corpus()["text"]
    texts = [
        f"{text} wnba" if number % 3 == 0 and "basket" in text else text for number, text in enumerate(texts)
    ]
    result = bootstrap(
        {"text": texts}, build_tree(nba=get_keywords("basket") | {"not": ["wnba"]}), withheld=0
    )
    allowed = [set(text.split()) for text in texts if "basket" in text and "wnba" not in text]
    assert result.findings[0].matched == sum(bool(words & set(TOPICS["basket"][0])) for words in allowed)
    assert result.findings[0].labelled <= len(allowed)
    assert result.model.classify("wnba basket1 basket2 sport3").predicted == "misc"
    strict = bootstrap({"text": texts}, build_tree(nba={"must": ["nba"]}), withheld=0)
    assert strict.findings[0].matched == sum("nba" in text.split() for text in texts)


def test_files_give_what_a_table_does_and_their_labels_are_not_read(nba_result, tmp_path):
    texts = generate_corpus()["text"]
    for part, own in enumerate((texts[:500], ["", None], [*texts[500:900], None, *texts[900:]])):
        table = pa.table({"text": pa.array(own, pa.string()), "category": ["wrong"] * len(own)})
        pq.write_table(table, tmp_path / f"{part}.parquet")
    (finding,) = bootstrap(
        tmp_path, build_tree(nba={"keywords": [*TOPICS["basket"][0], "jazz", "unheard"]})
    ).findings
    expected = nba_result.findings[0]
    assert (finding.labelled, finding.keywords, finding.withheld) == (
        expected.labelled,
        expected.keywords,
        expected.withheld,
    )


@pytest.mark.parametrize(
    ("texts", "nodes", "message"),
    [
        (
            generate_corpus(each=8)["text"],
            {"nba": get_keywords("basket")},
            r"Too few of the 56 stories .* nba \(\d\)",
        ),
        (["", None], {"nba": get_keywords("basket")}, "Too few of the 0 stories"),
        (["a story"], {"nba": {}, "misc": {}}, "has no keywords"),
        (["a story"], {"nba": {"wikipedia": "Basketball"}}, "`contact`"),
        ([f"nba game {number}" for number in range(40)], {"nba": get_keywords("basket")}, "everything else"),
        (
            generate_corpus()["text"],
            {"one": get_keywords("food"), "two": get_keywords("food")},
            "keywords of its own",
        ),
    ],
    ids=["few", "blank", "no keywords", "no source", "no rest", "twins"],
)
def test_unlearnable_tree_is_reported(texts, nodes, message):
    with pytest.raises(NewscatError, match=message):
        bootstrap({"text": pa.array(texts, pa.string())}, Tree.from_dict(nodes))


@settings(max_examples=15)
@given(st.lists(st.lists(st.sampled_from("abcdef"), min_size=1), min_size=2, max_size=12), st.integers(2, 4))
def test_predicted_classes_match_the_matrix_product(stories, class_count):
    source = open_stories({"text": [" ".join(words) for words in stories]}, labelled=False)
    dataset, _ = match_stories(source, build_tree(one={"keywords": ["a"]}), None, GraphExecutor())
    words, rng = (
        dataset.count_words(np.arange(len(dataset)), len(dataset)).toarray(),
        np.random.default_rng(0),
    )
    votes = WordScores(*rng.random((2, words.shape[1], class_count)), rng.random(words.shape[1]) + 1, 0.3)
    counted, seeds = rng.integers(-1, class_count, (2, len(dataset)))
    is_class = [own[:, None] == np.arange(class_count) for own in (counted, seeds)]
    scores = np.where(is_class[0], words @ votes.leave_one_out, words @ votes.table)
    scores = scores / np.sqrt(words @ votes.weights**2 + 1e-9)[:, None] + 0.3 * is_class[1]
    classes, margins = dataset.predict_classes(votes, counted, seeds)
    assert classes.tolist() == scores.argmax(axis=1).tolist()
    assert margins == pytest.approx(np.diff(np.sort(scores))[:, -1], abs=1e-4)


def test_a_base_gains_a_subcategory_and_keeps_the_rest(tmp_path):
    rng, labels = (
        random.Random(2),
        {"tennis": "sport/tennis", "golf": "sport/golf", "food": "food", "music": "music"},
    )
    rows = [(generate_story(topic, rng, 0.3), label) for topic, label in labels.items() for _ in range(80)]
    base = newscat.train({"text": [row[0] for row in rows], "category": [row[1] for row in rows]})
    tree = build_tree(sport={"children": {"nba": get_keywords("basket")}})
    base.save(tmp_path / "base.newscat")
    result = bootstrap(generate_corpus([*labels, "basket"]), tree, base=tmp_path / "base.newscat", withheld=0)
    assert result.rest == () and measure_share(result.model, "basket", "sport/nba") > 0.7
    assert min(measure_share(result.model, topic, label) for topic, label in labels.items()) > 0.9


def test_tag_from_a_database_transfers_from_the_bundled_model(run, tmp_path):
    titles = (SAMPLES / "headlines.csv").read_text(encoding="utf-8").splitlines()[1:]
    items = "".join(f"<item><title>{title}</title></item>" for title in titles)
    (tmp_path / "feed.xml").write_text(f'<rss version="2.0"><channel><title>A</title>{items}</channel></rss>')
    with newscat.Archive(tmp_path / "default.db") as archive:
        archive.ingest([str(tmp_path / "feed.xml")])
    flags = ("--tree", SAMPLES / "nba.yaml", "--base", "bundled", "-o", tmp_path / "nba.newscat", "--json")
    report = json.loads(run("bootstrap", *flags).stdout)
    assert (report["stories"], report["rest"]) == (len(titles), "misc")
    assert report["categories"][0]["matched"] == 31 > report["categories"][0]["labelled"]
    model = newscat.load(tmp_path / "nba.newscat")
    texts = [
        "Heat guard scores 40 points against the Bucks",
        "Heat wave grips Texas",
        "Jazz singer wins a Grammy",
    ]
    assert [verdict.predicted for verdict in model.classify(texts)] == ["nba", "misc", "misc"]


def test_command_crawls_links_reports_and_writes_the_tree(run, tmp_path):
    titles = ["NBA", "Lakers", "Celtics"]
    (tmp_path / "links.tsv").write_text("".join(f"{one}\t{other}\n" for one in titles for other in titles))
    (tmp_path / "tree.yaml").write_text("nba:\n  wikipedia: NBA\n")
    pq.write_table(pa.table(generate_corpus()), tmp_path / "stories.parquet")
    command = ("bootstrap", "stories.parquet", "--tree", "tree.yaml", "--links", "links.tsv")
    output = run(*command, "-o", "m.newscat", "--write-tree", "used.yaml", cwd=tmp_path).stdout
    assert all(
        part in output for part in ("when withheld", "lakers", "Learned: basket", "Everything else is misc")
    )
    assert set(Tree.load(tmp_path / "used.yaml").tops[0].keywords) == set(TOPICS["basket"][0])
    assert "is also the input" in run(*command, "-o", "stories.parquet", cwd=tmp_path, status=2).stderr


def test_sports_from_the_article_sport(shared):
    news = [pq.read_table(shared / f"news/train/part-0{part}.parquet") for part in (0, 1)]
    links = LinksFile(shared / "wikipedia/links.tsv.gz")
    stories, test = news[0].take(np.arange(0, len(news[0]), 2)), news[1].take(np.arange(0, len(news[1]), 10))
    model = bootstrap(stories, build_tree(sports={"wikipedia": "Sport"}), links=links, withheld=0).model
    found = np.array(
        [verdict.category == "sports" for verdict in model.classify(test["text"], test["title"])]
    )
    label_matrix = np.array([label.startswith("sports") for label in test["category"].to_pylist()])
    assert label_matrix[found].mean() > 0.85 and found[label_matrix].mean() > 0.5
