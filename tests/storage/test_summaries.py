"""Summaries, and what `search` and `summary` print."""

import csv
import io
import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from archive_helpers import create_archive, store_story
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from newscat.cli.main import build_app
from newscat.storage import distributions, keyness


def rank_keywords(titles, reference, language=None):
    headlines = [keyness.Headline(title, language) for title in titles]
    return keyness.rank_keywords(headlines, list(map(keyness.Headline, reference)))


HOSTILE = "=1+1 <b>[x](javascript:1)</b> *jaguar* \x1b[2J"


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    with create_archive(tmp_path_factory.mktemp("commands") / "news.db") as archive:
        for days in range(10):
            published = datetime.now(UTC) - timedelta(days=days, hours=2)
            store_story(
                archive,
                f"The {'Mars rover' if days % 2 else 'comet'} update {days}",
                feed_id=1,
                published=published,
            )
            store_story(
                archive,
                f"The dealers cut car prices, says market update {days}",
                "business/autos",
                feed_id=2,
                published=published,
            )
        for feed in (2, 3):
            store_story(
                archive,
                "Jaguar seen from orbit",
                feed_id=feed,
                published=timedelta(hours=5),
                url="https://a.example/(1)",
            )
        store_story(archive, HOSTILE, "business/markets", feed_id=3, url="javascript:alert(1)")
        store_story(archive, "Hello", "unplaced", feed_id=3, published="1999-01-01")
        yield archive


@pytest.fixture(scope="module")
def cli(archive):
    def invoke_command(*arguments):
        result = CliRunner().invoke(
            build_app(arguments[0]), [*arguments, "--db", str(archive.path)], catch_exceptions=False
        )
        assert result.exit_code == 0, result.output
        return result.stdout

    return invoke_command


def test_a_feeds_summary(archive):
    summary = archive.summary("alpha times")
    assert (summary.total, summary.categories, summary.subcategories) == (
        10,
        {"science": 10},
        {"science/space": 10},
    )
    assert set(summary.terms) == {"Mars", "rover", "comet"}
    assert [story.title[-1] for story in summary.leading["science"]] == ["0", "1", "2"]
    assert summary.step == "day" and [period.total for period in summary.timeline] == [1] * 10


@pytest.mark.parametrize("large", [False, True])
def test_an_outlier_date_does_not_coarsen_the_timeline(archive, monkeypatch, large):
    if large:
        monkeypatch.setattr(distributions, "_MAX_HOURLY_STORIES", 1)
    summary = archive.summary()
    assert (summary.total, summary.unplaced, summary.step) == (23, 1, "day")
    assert sum(period.total for period in summary.timeline) == 23
    assert (summary.earlier, summary.later, summary.timeline[0].unplaced) == (1, 0, 1)
    assert summary.timeline[0].total and len(summary.timeline) <= 11


def test_a_digest_leads_with_the_most_widely_carried_story(archive):
    digest = archive.summary(since="24h")
    assert (digest.total, digest.step) == (4, "hour")
    assert [story.title for story in digest.leading["science"]] == [
        "Jaguar seen from orbit",
        "The comet update 0",
    ]


def test_keywords_in_other_scripts():
    assert rank_keywords(["北京大雪", "北京下雨 don't", "चुनाव आज don't", "चुनाव कल"], ["上海大雪"] * 200) == [
        "चुनाव",
        "北京",
    ]


def test_a_keyword_does_not_end_in_a_hyphen():
    titles = [f"pre- and post-war R&D {number}" for number in range(3)]
    assert rank_keywords(titles, []) == ["post-war", "pre", "R&D"]


def test_feeds_rank_by_share(archive, cli):
    assert [(feed.feed_id, feed.stories, feed.total) for feed in archive.rank_feeds("space")] == [
        (1, 10, 10),
        (3, 1, 3),
        (2, 1, 11),
    ]
    assert [feed.share for feed in archive.rank_feeds("science", since="24h")] == [1, 0.5, 0.5]
    assert [feed.feed_id for feed in archive.rank_feeds("unplaced")] == [3]
    assert archive.rank_feeds("crime") == []
    assert "Alpha Times" in cli("summary", "--category", "space").splitlines()[1]


def test_search_prints_stories_sources_and_counts(cli):
    output = cli("search", "jaguar")
    assert "Also in Gamma News" in output and "2 stories." in output and "science   1  space 1" in output
    assert "\x1b" not in output
    assert "--offset 5" in cli("search", "--limit", "5")
    assert "In other categories" in cli("search", "comet", "--category", "business")


def test_search_takes_exclusions_as_words_and_gives_json(cli):
    document = json.loads(cli("search", "update", "-car", "-rover", "--category", "science", "--json"))
    assert document["categories"] == {"science": 5, "science/space": 5}
    assert {story["predicted"] for story in document["stories"]} == {"science/space"}


def test_csv_holds_every_result_and_no_formula(cli, tmp_path):
    cli("search", "--output", str(tmp_path / "all.csv"))
    for text in (cli("search", "--csv"), (tmp_path / "all.csv").read_text("utf-8-sig")):
        titles = [row["title"] for row in csv.DictReader(io.StringIO(text))]
        assert len(titles) == 23 and f"'{HOSTILE}" in titles
    cli("search", "nothing", "--output", str(tmp_path / "none.csv"))
    assert (tmp_path / "none.csv").read_text("utf-8-sig").startswith("id,published,")


def test_summary_prints_bars_and_markdown_in_which_text_stays_text(cli):
    output = cli("summary")
    assert (
        "All feeds: 23 stories" in output and "█" in output and "unplaced" in output and "\x1b" not in output
    )
    page = MarkdownIt().render(cli("summary", "--since", "24h", "--markdown"))
    assert "=1+1 &lt;b&gt;[x](javascript:1)&lt;/b&gt; *jaguar*" in page and 'href="javascript' not in page
    assert '<a href="https://a.example/%281%29">Jaguar seen from orbit</a>' in page
    assert json.loads(cli("summary", "2", "--json"))["categories"] == {"business": 10, "science": 1}


def test_mistakes_get_a_message_and_make_no_database(run, archive, tmp_path):
    assert "There is no database" in run("summary", "--db", tmp_path / "no.db", status=1).stderr
    assert not list(tmp_path.iterdir())
    assert "Did you mean" in run("search", "--category", "sience", "--db", archive.path, status=2).stderr
    assert "--category" in run("search", "--categroy", "x", "--db", archive.path, status=2).stderr


@pytest.mark.parametrize("command", [["search", "jaguar", "--category", "science"], ["summary"]])
def test_reading_imports_nothing_heavy(archive, command):
    line = [sys.executable, "-X", "importtime", "-m", "newscat", *command, "--db", archive.path]
    log = subprocess.run(line, capture_output=True, text=True, check=True).stderr
    imported = {entry.split("|")[-1].strip() for entry in log.splitlines()}
    assert "sqlite3" in imported and imported.isdisjoint(
        {"numba", "dask", "sklearn", "numpy", "pyarrow", "aiohttp"}
    )


@pytest.mark.parametrize("line", ["summary x", "search --tag x", "correct 999 space"])
def test_naming_what_does_not_exist_is_wrong_usage(archive, run, line):
    assert "There is no" in run(*line.split(), "--db", archive.path, status=2).stderr


def test_h_is_help_but_not_inside_a_negated_word(cli):
    for command in (["search", "jaguar"], ["summary"], ["feeds", "label"]):
        assert "Usage:" in cli(*command, "-h")
    assert json.loads(cli("search", "-hello", "-the", "--json"))["total"] == 2


def test_search_reports_its_output_file_in_json(cli, tmp_path):
    file = str(tmp_path / "found.csv")
    assert json.loads(cli("search", "comet", "--output", file, "--json")) == {"output": file, "count": 5}


def test_keywords_omit_the_stop_words_of_each_storys_own_language():
    titles = [f"Die Trauben {number}" for number in range(3)]
    assert rank_keywords(titles, [], "de") == ["Trauben"]
    assert rank_keywords(titles, [], "en") == ["Die", "Trauben"]
