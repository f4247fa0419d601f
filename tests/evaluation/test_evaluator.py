import csv
from collections import Counter
from functools import partial

import numpy as np
import pytest
from cli_runner import TICKETS

import newscat
from newscat.evaluation import evaluator
from newscat.evaluation.evaluator import estimate_quality, evaluate
from newscat.evaluation.predictions import split_folds
from newscat.exceptions import NewscatError, UsageError
from newscat.tables.labelled import LabelledTable
from newscat.tables.stories import open_stories
from newscat.taxonomy.tree import Tree
from newscat.training.options import TrainOptions

TEXTS, LABELS = map(list, zip(*list(csv.reader(TICKETS.read_text().splitlines()))[1:], strict=True))
UNCALIBRATED = TrainOptions(calibrate=False)


def build_keyword_model(**keywords):
    return newscat.Model.from_rules(
        Tree.from_dict({name: {"keywords": [word]} for name, word in keywords.items()})
    )


def build_table(counts):
    rows = [row for row, count in counts.items() for _ in range(count)]
    return {"text": [text for text, _ in rows], "category": [label for _, label in rows]}


@pytest.fixture
def training_texts(monkeypatch):
    """The texts of each training."""
    calls = []

    def fit_model(part, **_):
        calls.append(part.read()["text"].to_pylist())
        return build_keyword_model(billing="invoice", delivery="parcel", returns="refund")

    monkeypatch.setattr(evaluator, "train", fit_model)
    return calls


def test_confusion_counts_of_a_known_table():
    counts = {("good", "pos"): 70, ("good", "neg"): 30, ("bad", "neg"): 150, ("bad", "pos"): 50}
    report = evaluate(build_table(counts), build_keyword_model(pos="good", neg="bad")).as_dict()
    categories = report["levels"]["top"]["categories"]
    assert (categories["pos"]["precision"], categories["neg"]["precision"]) == (0.7, 0.75)
    assert round(report["accuracy"], 3) == 0.733
    assert [categories["pos"][name] for name in ("tp", "fp", "fn", "tn")] == [70, 30, 50, 150]
    assert report["levels"]["top"]["confusion"] == {
        "neg": {"neg": 150, "pos": 30},
        "pos": {"neg": 50, "pos": 70},
    }


def test_an_unplaced_row_is_a_miss_even_if_it_is_misc():
    counts = {
        ("good", "POS"): 8,
        ("odd", "misc"): 1,
        ("nothing", "misc"): 9,
        ("good", "other"): 2,
        ("", "pos"): 1,
    }
    result = evaluate(build_table(counts), build_keyword_model(pos="good", misc="odd"))
    assert (result.accuracy, result.predictions.coverage) == (9 / 20, 11 / 20)
    unknown, weak, skipped = result.warnings
    assert "does not have other" in unknown
    assert "far worse than the others: misc" in weak
    assert "Skipped 1 row with no text or no label: 21" in skipped


def test_unrelated_labels_are_refused(training_texts):
    with pytest.raises(NewscatError, match="are not the model's categories"):
        evaluate(TICKETS, build_keyword_model(pos="good"))
    with pytest.raises(NewscatError, match="are not the model's categories"):
        evaluate(TICKETS, test={"text": ["good"], "category": ["pos"]})


@pytest.mark.parametrize(("split", "test_rows"), [(None, 9), (0.8, 6)])
def test_a_split_is_stratified(split, test_rows, training_texts):
    result = evaluate(TICKETS, split=split)
    assert set(Counter(LABELS[row] for row in result.predictions.rows).values()) == {test_rows}
    assert all(not set(texts) & {TEXTS[row] for row in result.predictions.rows} for texts in training_texts)
    assert [point.training_rows for point in result.learning_curve] == sorted(map(len, training_texts))


def test_folds_test_each_row_once_and_keep_duplicates_together():
    copied = {"text": TEXTS + [f" {text.upper()}" for text in TEXTS], "label": LABELS * 2}
    source = open_stories(copied, labelled=True)
    data = LabelledTable.of(source, source.read(), None)
    folds = split_folds(data, 10, seed=0)
    assert sorted(np.concatenate([test_rows for _, test_rows in folds])) == list(range(300))
    for train_rows, test_rows in folds:
        assert not set(train_rows % 150) & set(test_rows % 150)
        assert set(data.sizes(test_rows).values()) == {6}


def test_rows_marked_test_are_the_ones_measured(training_texts):
    table = {
        "Content": [*TEXTS, TEXTS[20]],
        "Result": [*LABELS, LABELS[20]],
        "Type": ["Test"] * 10 + [""] * 140 + ["test"],
    }
    result = evaluate(table, curve=False)
    assert (training_texts, result.predictions.rows.tolist()) == ([TEXTS[10:]], [*range(10), 150])
    assert any("1 test rows have the text of a training row" in warning for warning in result.warnings)
    assert np.array_equal(evaluate(table, result.model).predictions.rows, result.predictions.rows)
    assert "11 rows marked Test" in estimate_quality(open_stories(table, labelled=True), None, result.model)


def test_metrics_match_classify():
    model = newscat.train({"text": TEXTS[:60], "category": LABELS[:60]})
    result = evaluate({"text": TEXTS[60:], "category": LABELS[60:]}, model)
    assert result.accuracy == np.mean(
        [v.predicted == label for v, label in zip(model.classify(TEXTS[60:]), LABELS[60:], strict=True)]
    )
    for point in result.thresholds:
        assert point.coverage == np.mean(
            [v.placed for v in model.classify(TEXTS[60:], threshold=point.threshold)]
        )
    assert "far too good" in evaluate({"text": TEXTS[:60], "category": LABELS[:60]}, model).warnings[-1]
    assert not any("far too good" in warning for warning in result.warnings)
    assert result.thresholds[0].coverage == 1 > result.thresholds[-1].coverage


def test_each_threshold_gives_what_classify_does_with_its_rules():
    texts = ["tennis", "bitcoin", *TEXTS[2:]]
    model, table = newscat.load(), {"text": texts, "category": ["business", "technology", "life"] * 50}
    points = evaluate(table, model, threshold=0.45).thresholds
    assert {"rule", "model", "low-confidence"} <= {verdict.basis for verdict in model.classify(texts)}
    for point in points:
        verdicts = zip(model.classify(texts, threshold=point.threshold), table["category"], strict=True)
        correct = [verdict.category == label for verdict, label in verdicts if verdict.placed]
        assert point.coverage == len(correct) / 150
        assert point.precision == (np.mean(correct) if correct else None)


def test_api_accepts_databases_and_training_options(tmp_path):
    with newscat.Archive(tmp_path / "news.db") as archive:
        archive.push([{"id": str(index), "title": text} for index, text in enumerate(TEXTS)])
        for story in archive.search("", limit=150).stories[:40]:
            archive.correct(story.id, "business" if story.id % 2 else "life")
    assert len(evaluate(tmp_path / "news.db", "bundled").predictions.rows) == 40
    assert newscat.audit(tmp_path / "news.db").rows == 40
    assert evaluate(TICKETS, unlabelled=tmp_path / "news.db", curve=False).model.about["unlabelled"] == 150
    with pytest.raises(NewscatError, match=r"no-encoder|embeddings need an extra"):
        evaluate(TICKETS, options=TrainOptions(method="embed", encoder=str(tmp_path / "no-encoder")))
    with pytest.raises(UsageError, match="finished model"):
        evaluate(TICKETS, "bundled", options=UNCALIBRATED)


def test_every_reader_skips_the_same_rows():
    invalid_rows = [
        (" \t", "billing"),
        ("\xa0\u3000", "ghost"),
        (None, "billing"),
        ("words", " | "),
        ("words", None),
    ]
    texts, labels = zip(*zip(TEXTS, LABELS, strict=True), *invalid_rows, strict=True)
    table = {"text": texts, "category": labels}
    first = newscat.train(TICKETS, options=UNCALIBRATED)
    for model in (newscat.train(table, options=UNCALIBRATED), newscat.train(table, base=first)):
        assert (model.about["skipped"], model.tree) == (len(invalid_rows), first.tree)
    assert evaluate(table, first).as_dict()["skipped"] == len(invalid_rows)
    assert len(newscat.audit(table).findings[0].items) == len(invalid_rows)


def test_two_levels_and_tags(tmp_path):
    tops = ["online" if label in ("account", "technical") else "orders" for label in LABELS]
    levels = evaluate(
        {"text": TEXTS, "category": tops, "subcategory": LABELS}, options=UNCALIBRATED, threshold=0
    )
    assert levels.accuracy >= levels.path_accuracy > 0.6
    assert "orders/billing" in levels.as_dict()["levels"]["path"]["categories"]
    assert "would probably help:" in levels.advice
    labels = list(map("|".join, zip(tops, LABELS, strict=True)))
    tags = evaluate({"text": TEXTS, "category": labels}, curve=False)
    assert tags.micro_f1 > max(0.6, tags.accuracy)
    assert any("|" in row["predicted"] for row in tags.as_dict()["predictions"])
    for result, expected in ((levels, "Subcategory confusion"), (tags, "micro-F1")):
        result.save(tmp_path / "a.html")
        assert expected in (tmp_path / "a.html").read_text(encoding="utf-8")


def test_estimate_is_none_if_a_split_cannot_be_trained():
    fit_model = partial(newscat.train, options=UNCALIBRATED)
    assert "150 rows in 5 folds" in estimate_quality(open_stories(TICKETS, labelled=True), fit_model)
    imbalanced = {"text": TEXTS[:30], "category": ["a"] * 29 + ["b"]}
    assert estimate_quality(open_stories(imbalanced, labelled=True), fit_model) is None


def test_the_news_metrics_match_their_definitions(shared):
    import pyarrow.parquet as pq

    from newscat.evaluation.metrics import measure

    table, model = pq.read_table(shared / "news" / "dev.parquet").slice(0, 2000), newscat.load()
    verdicts = model.classify(table["text"], table["title"], threshold=0)
    expected = measure(
        table["category"].to_pylist(), [v.path for v in verdicts], [v.confidence for v in verdicts]
    )
    result = evaluate(table, model, threshold=0)
    assert {name: getattr(result, name) for name in vars(expected)} == pytest.approx(vars(expected))
