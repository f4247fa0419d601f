"""Text that recurs within a feed is stored, but not scored."""

import re

import pytest
from feed_server import build_item, build_rss, read_column

from newscat import Archive
from newscat.feeds.boilerplate import StoryText, find_boilerplate
from newscat.storage.records import blank_spans

TITLES = ["Is the bridge safe? Yes", "Comet nears Earth", "Bakers raise prices"]
TEXTS = ["Engineers checked every cable.", "It can be seen at dusk.", "Flour costs more this year."]


@pytest.mark.parametrize(
    "template",
    [
        "{text}\nThe post {title} appeared first on Example.",
        "{text} Der Beitrag {title} erschien zuerst auf Beispiel.",
        "{text} 続きはサイトでお読みください。",
        "Listen to our show.\n{text}",
        "{text}\nsubmitted by /u/{author}x [link] [{number} comments]",
        "By {author}.\n{text}\nSource: https://example.org/{author}\nPoints: {number}",
    ],
)
@pytest.mark.parametrize("repetitions", [1, 100])
def test_a_recurring_template_is_left_out(template, repetitions):
    texts = [" ".join([text] * repetitions) for text in TEXTS]
    stories = [
        StoryText(title, author, template.format(title=title, text=text, author=author, number=10**index))
        for index, (title, text, author) in enumerate(
            zip(TITLES, texts, ("Desk", "Wire", "Staff"), strict=True)
        )
    ]
    spans = find_boilerplate(stories)
    assert [blank_spans(story.text, own).strip() for story, own in zip(stories, spans, strict=True)] == texts


def test_a_sentence_that_few_stories_share_is_prose():
    stories = [StoryText(f"Title {'x' * index}", "", f"Word{'s' * index}.") for index in range(30)]
    stories[:3] = [story._replace(text=f"{story.text} Police declined to comment.") for story in stories[:3]]
    assert not any(find_boilerplate(stories))


def test_an_untitled_story_keeps_its_only_text():
    assert not any(find_boilerplate([StoryText("", "", f"The ferry is {n} minutes late.") for n in range(5)]))


def test_boilerplate_stays_out_of_every_verdict(archive, server):
    for title, text in zip(TITLES, TEXTS, strict=True):
        entry = build_item(
            len(title) + len(text), title=title, description=f"{text} More tennis on our site."
        )
        report = archive.ingest(server.put("/feed", build_rss(entry)))
        assert (report.new, report.edited) == (1, 0)
    assert read_column(archive, "category") == ["misc"] * 3
    assert archive.search("tennis").total == 3
    archive.rescore(threshold=0.6)
    assert read_column(archive, "category") == ["misc"] * 3
    story = archive.story(1)
    assert (story.text, story.scored_text.strip()) == (f"{TEXTS[0]} More tennis on our site.", TEXTS[0])


def test_a_link_board_is_categorized_by_its_titles(shared, tmp_path):
    with Archive(tmp_path / "feed.db") as archive, Archive(tmp_path / "titles.db") as titles:
        path = shared / "cases" / "feeds" / "link-board.rss"
        archive.ingest(path)
        (tmp_path / "titles.rss").write_text(re.sub("<description>.*</description>", "", path.read_text()))
        titles.ingest(tmp_path / "titles.rss")
        verdict = "title || category || basis || confidence || coalesce(language, '')"
        assert read_column(archive, verdict) == read_column(titles, verdict)
