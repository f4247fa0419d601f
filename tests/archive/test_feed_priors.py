"""Each feed's running category distribution, and the prior that it gives its stories."""

import csv
import random
import tempfile
from pathlib import Path

import pytest
from archive_fixtures import WORDS, export_by_external_id, generate_records
from hypothesis import given, settings
from hypothesis import strategies as st

import newscat
from newscat import Archive
from newscat.model.feed_prior import FEED_EVIDENCE
from newscat.storage import corpus

SAMPLES = Path(__file__).parents[2] / "samples" / "feeds"
VAGUE_TITLE = "Notes on the rewrite"


@pytest.fixture
def archive(tmp_path):
    with Archive(tmp_path / "news.db") as archive:
        archive.ingest(SAMPLES / "technology-blog.atom")
        yield archive


def find_story(archive, title):
    (story,) = archive.search(f'"{title}"').stories
    return story


def list_verdicts(archive):
    return {
        key: (story["predicted"], story["confidence"])
        for key, story in export_by_external_id(archive).items()
    }


def test_a_narrow_feed_places_a_vague_post_from_its_first_poll(archive):
    story = archive.story(find_story(archive, VAGUE_TITLE).id)
    assert story.predicted == "technology/programming"
    alone = archive.model.probabilities([story.scored_text], [story.title])[0]
    assert alone[archive.tree.paths.index(("technology",))] < story.confidence - 0.05


def test_a_clear_off_topic_post_keeps_its_category(archive):
    assert find_story(archive, "sourdough recipe").predicted == "life/food"


def test_an_explanation_shows_the_prior_and_gives_the_stored_verdict(archive):
    story = find_story(archive, VAGUE_TITLE)
    explanation = archive.explain(story.id)
    assert explanation.verdict.predicted == story.predicted
    assert explanation.verdict.confidence == pytest.approx(story.confidence, abs=1e-3)
    (weight,) = [item.weight for item in explanation.reasons[0].evidence if item.term == FEED_EVIDENCE]
    assert weight > 0
    with pytest.raises(newscat.NewscatError, match="no story 999"):
        archive.explain(999)


def test_a_story_is_not_its_own_prior(archive):
    for title in ("Bakers raise their prices", VAGUE_TITLE):
        archive.push([{"id": 1, "title": title, "feed": "One story"}])
    expected = archive.model.classify("", VAGUE_TITLE).confidence
    assert export_by_external_id(archive)["1"]["confidence"] == pytest.approx(expected, abs=1e-3)


def test_rescoring_after_a_first_poll_changes_nothing(archive):
    assert archive.rescore().stories == 0


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_rescoring_depends_only_on_the_stored_stories(seed):
    generator = random.Random(seed)
    records = [
        record | {"feed": generator.choice(["A", "A", "B", None])}
        for label in ("food", "science")
        for record in generate_records(label, f"{WORDS[label]} {VAGUE_TITLE}", 8)
    ]
    history = [record | {"title": "Striker scores twice in the cup final"} for record in records[:4]]
    history += [{"id": "gone", "title": "Senate passes the budget bill", "feed": "A"}]
    history += [*generator.sample(records, len(records)), {"id": "gone", "deleted": True}]
    with (
        tempfile.TemporaryDirectory() as directory,
        Archive(Path(directory, "at-once.db")) as at_once,
        Archive(Path(directory, "in-steps.db")) as in_steps,
    ):
        at_once.push(records)
        for start in range(0, len(history), 5):
            in_steps.push(history[start : start + 5])
        assert in_steps.rescore().stories > 0
        assert list_verdicts(in_steps) == list_verdicts(at_once)
        assert in_steps.rescore().stories == 0


def test_an_interrupted_rescore_resumes(archive, monkeypatch):
    def interrupt(step, done_count, total):
        raise KeyboardInterrupt

    monkeypatch.setattr(corpus, "BATCH_STORIES", 4)
    archive.push(generate_records("food", WORDS["food"], 10, feed="A"))
    archive.push(generate_records("science", WORDS["science"], 1, feed="A"))
    with pytest.raises(KeyboardInterrupt):
        archive.rescore(report=interrupt)
    assert archive.rescore().stories == 6


def test_stories_have_the_iptc_code_of_their_category(archive):
    archive.push([{"id": 1, "title": "asdf"}])
    story, tree = find_story(archive, "sourdough recipe"), archive.tree
    assert story.iptc == tree.nodes["life", "food"].iptc != ""
    archive.correct(story.id, "sports/tennis")
    codes = {change["id"]: change["iptc"] for change in archive.changes().stories}
    assert codes[story.id] == archive.story(story.id).iptc == "20001085"
    assert export_by_external_id(archive)["1"]["iptc"] == find_story(archive, "asdf").iptc == ""


def test_a_summary_leads_only_with_confident_stories(archive):
    archive.ingest(SAMPLES)
    with (SAMPLES.parent / "tickets.csv").open(newline="") as file:
        archive.push({"id": str(index), "title": row[0]} for index, row in enumerate(csv.reader(file)))
    leading = [story for stories in archive.summary(leading=50).leading.values() for story in stories]
    placed = [story for story in archive.search(limit=500) if story.placed]
    assert min(story.confidence for story in placed) < 0.8 <= min(story.confidence for story in leading)
