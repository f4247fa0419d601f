import csv
import random
from collections import Counter

import pytest
from cli_runner import TICKETS

from newscat.evaluation.audit import _check_spelling, audit

ROWS = list(csv.reader(TICKETS.read_text().splitlines()))[1:]


def audit_rows(rows):
    texts, labels = zip(*rows, strict=True)
    return {finding.kind: finding for finding in audit({"text": texts, "category": labels}).findings}


def test_clean_data_has_no_structural_findings():
    assert audit_rows(ROWS).keys() <= {"suspect-labels"}


@pytest.mark.parametrize("names", [("delivery", "shipping"), ("delivery/a", "delivery/b")])
def test_one_subject_under_two_names_overlaps(names):
    rows = [
        (text, names[index % 2] if label == "delivery" else label) for index, (text, label) in enumerate(ROWS)
    ]
    pair = audit_rows(rows)["overlapping-categories"].items[0]
    assert (pair["category"], pair["other"]) == names
    assert "parcel" in pair["shared_words"].split(", ")
    assert "the" not in pair["shared_words"].split(", ")[:3]


@pytest.mark.parametrize(
    ("rare", "rows", "common", "is_typo"),
    [
        ("sport", 50, "sports", True),
        ("Sci-Tech", 50, "Sci Tech", True),
        ("postiive", 50, "positive", True),
        ("tecnolgy", 2, "technology", True),
        ("negative", 2, "positive", False),
        ("irrelevant", 2, "relevant", False),
        ("female", 2, "male", False),
        ("level 1", 2, "level 2", False),
        ("Grade A", 50, "Grade B", False),
    ],
)
def test_typo_detection(rare, rows, common, is_typo):
    assert bool(list(_check_spelling(Counter({(rare,): rows, (common,): 60})))) == is_typo


def test_many_top_categories():
    assert "many-categories" in audit_rows(
        [(text, f"kind {index % 9}") for index, (text, _) in enumerate(ROWS[:27])]
    )


def test_large_corpus_options_find_label_errors():
    random_generator, names = random.Random(0), ("red", "green", "blue")
    labels = random_generator.choices(names, k=20_000)
    texts = [" ".join(f"{label}{random_generator.randrange(50)}" for _ in range(5)) for label in labels]
    for row in (10, 5000, 19_000):
        labels[row] = names[names.index(labels[row]) - 1]
    findings = {finding.kind: finding for finding in audit({"text": texts, "category": labels}).findings}
    assert sorted(item["row"] for item in findings["suspect-labels"].items) == [11, 5001, 19_001]
