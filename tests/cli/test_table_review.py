import csv

import pandas as pd
import pytest
from cli_runner import TICKETS, invoke_command

import newscat
from newscat.exceptions import UsageError

TICKET_FRAME = pd.read_csv(TICKETS).rename_axis("id")


def test_review_exports_unlabelled_rows_and_imports_their_answers(tmp_path):
    partial = TICKET_FRAME.assign(category=TICKET_FRAME["category"].where(TICKET_FRAME.index < 60))
    partial[:100].to_csv(first := tmp_path / "a.csv")
    partial[100:].to_csv(second := tmp_path / "b.csv")
    inputs, sheet = ("review", "-i", first, "-i", second), tmp_path / "next.csv"
    assert invoke_command(*inputs, "--export", sheet, "--limit", 10, "--json").json["count"] == 10
    questions = pd.read_csv(sheet)
    assert questions["id"].min() >= 60
    assert questions["confidence"].mean() < 0.6
    questions["accept"] = TICKET_FRAME["category"][questions["id"]].to_numpy()
    questions.to_csv(sheet, index=False, quoting=csv.QUOTE_ALL)
    with pytest.raises(UsageError, match="may hold answers"):
        invoke_command(*inputs, "--export", sheet)
    assert "in 10 rows" in invoke_command(*inputs, "--import", sheet, "-o", tmp_path / "out.csv").stdout
    partial.loc[questions["id"], "category"] = TICKET_FRAME["category"]
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv", index_col="id"), partial)


def test_review_of_a_table_without_labels(tmp_path):
    newscat.train(TICKETS).save(model := tmp_path / "m")
    texts = pd.DataFrame({"text": ["my parcel", "my parcel", "", "the invoice"]}, index=list("abcd"))
    assert newscat.review(texts, model)["suggested"].to_dict() == {"a": "delivery", "d": "billing"}
    texts.to_csv(table := tmp_path / "a.csv")
    rows = invoke_command("review", "-i", table, "--model", model, "--json").json["rows"]
    assert sorted((row["row"], row["text"]) for row in rows) == [(2, "my parcel"), (5, "the invoice")]
    assert "the invoice" in invoke_command("review", "-i", table, "--model", model).stdout
