"""Saved searches and rules."""

from collections import Counter

import pytest
from archive_helpers import build_verdict, create_archive, search_ids, store_story
from cli_runner import invoke_command
from hypothesis import given, settings
from hypothesis import strategies as st

from newscat.exceptions import NotFoundError, UsageError
from newscat.storage import assignments, rules, writing


@pytest.fixture
def archive(tmp_path):
    with create_archive(tmp_path / "default.db") as archive:
        store_story(archive, "Tesla probe reaches orbit", feed_id=1)
        store_story(archive, "Tesla shares fall", "business/markets", feed_id=2)
        store_story(archive, "Daily horoscope", "unplaced", feed_id=2)
        yield archive


def test_a_rule_previews_applies_to_stored_and_future_stories_and_is_undone(archive):
    cursor = archive.changes().cursor
    preview = invoke_command("rules", "add", "stars", "horoscope", "--mute", "--preview", "--json").json
    assert (preview["total"], preview["stories"][0]["id"], archive.rules()) == (1, 3, [])
    assert "matches 1 stored story" in invoke_command("rules", "add", "stars", "horoscope", "--mute").stdout
    assert [story["id"] for story in archive.changes(cursor).stories] == [3]
    store_story(archive, "Weekly horoscope", feed_id=2)
    assert (search_ids(archive), archive.search().total, archive.summary().total) == ([2, 1], 2, 2)
    assert [story.id for story in archive.recent()] == [2, 1]
    assert (search_ids(archive, "horoscope"), search_ids(archive, muted="only")) == ([], [4, 3])
    assert archive.story(3).muted and archive.feed(2).stories == 3
    assert invoke_command("rules").stdout.splitlines()[1].split() == ["stars", "mute", "2", "horoscope"]
    assert invoke_command("rules", "remove", "Stars", "--json").json["stories"] == 2
    assert (search_ids(archive), archive.search().unplaced) == ([4, 3, 2, 1], 1)


def test_a_category_rule_yields_to_a_label_and_to_a_later_rule(archive):
    archive.add_rule("cars", "tesla", action="category", value="autos", category="business")
    assert (
        archive.preview_rule("tesla", action="category", value="misc", category="business/markets").total == 1
    )
    assert [(story.predicted, story.basis) for story in archive.stories([1, 2])] == [
        ("science/space", "model"),
        ("business/autos", "rule"),
    ]
    archive.add_rule("crime", "shares", action="category", value="misc/crime")
    with archive.database.read_transaction() as connection:
        assert assignments.find_override(connection, 2) == assignments.Override("rule", rule_name="crime")
    archive.correct(2, "science")
    assert archive.story(2).predicted == "science"
    archive.uncorrect(2)
    archive.remove_rule("crime")
    assert archive.story(2).predicted == "business/autos"


def test_only_a_muting_rule_may_filter_by_a_tag_that_a_rule_gives(archive):
    archive.add_rule("tesla", "tesla", action="tag", value="Cars")
    archive.add_rule("hide", "tag:cars", action="mute", feed="Beta Post")
    assert search_ids(archive, muted="only") == [2]
    with pytest.raises(UsageError, match="Only a rule that mutes"):
        archive.add_rule("chain", action="tag", value="More", tag="cars")
    assert archive.tag_names() == ["Cars"]
    archive.remove_rule("tesla")
    assert (search_ids(archive, muted="only"), archive.story(1).tags) == ([], ())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"query": " "}, "needs a query or a filter"),
        ({"since": "7d"}, "`since` must be a date"),
        ({"action": "tag"}, "needs a `value`"),
        ({"value": "x"}, "takes no `value`"),
        ({"action": "drop"}, "`action` must be one of"),
        ({"action": "category", "value": "sprots"}, "sprots"),
        ({"name": "TAKEN"}, "exists already"),
        ({"name": "a\x00"}, "printable"),
    ],
)
def test_an_invalid_rule_changes_nothing(archive, arguments, message):
    archive.add_rule("taken", "horoscope", action="mute")
    with pytest.raises(UsageError, match=message):
        archive.add_rule(**{"name": "new", "query": "tesla", "action": "mute", **arguments})
    assert (len(archive.rules()), search_ids(archive)) == (1, [2, 1])


def test_a_saved_search_is_a_filter_that_rules_copy(archive):
    invoke_command("searches", "add", "tesla", "tesla OR horoscope", "--feed", "Beta Post")
    assert invoke_command("searches", "--json").json["searches"][0]["filter"] == {
        "query": "tesla OR horoscope",
        "feed": ["2"],
    }
    assert (
        search_ids(archive, saved="Tesla", order="added"),
        search_ids(archive, "daily", saved="tesla"),
    ) == ([3, 2], [3])
    with pytest.raises(UsageError, match="has `feed`"):
        archive.add_rule("other", action="mute", saved="tesla", feed=1)
    archive.add_rule("quiet", "shares OR orbit", action="mute", saved="tesla")
    invoke_command("searches", "remove", "tesla")
    store_story(archive, "Tesla shares rise", feed_id=2)
    assert search_ids(archive, muted="only") == [4, 2]
    with pytest.raises(NotFoundError, match="no saved search"):
        archive.search(saved="tesla")


def test_ranges_omit_the_widest_gaps():
    ids = [1, 5, 3000, 9000, 9001, 20_000, 40_000]
    assert rules._split_into_ranges(ids) == [(1, 3000), (9000, 9001), (20_000, 20_000), (40_000, 40_000)]


LABELS = ["business/markets", "science/space", "misc/crime"]
RULES = [
    {"query": "fox", "action": "category", "value": "misc/crime"},
    {"category": "science", "action": "category", "value": "business/markets"},
    {"query": "red", "category": "business", "action": "tag", "value": "one"},
    {"query": "-fox", "action": "tag", "value": "one"},
    {"category": "misc", "feed": 1, "action": "mute"},
    {"query": "hen", "tag": "one", "action": "mute"},
]
steps = st.tuples(
    st.sampled_from(["add", "add", "edit", "delete", "correct", "rescore", "toggle", "toggle", "toggle"]),
    st.integers(0, 50),
    st.sampled_from(["red fox", "red hen", "blue hen", "blue fox"]),
    st.sampled_from(LABELS),
    st.sampled_from([1, 2]),
)


def compute_expected(story, active_rules):
    """Return the category, tags and muting that the rules give `story`."""

    def passes(rule, path, tags=()):
        word = rule.get("query", "")
        return (
            (word.lstrip("-") in story["title"]) != word.startswith("-")
            and path.startswith(rule.get("category", ""))
            and rule.get("feed", story["feed"]) == story["feed"]
            and ("tag" not in rule or rule["tag"] in tags)
        )

    def select_values(action, *state):
        return [
            rule.get("value") for rule in active_rules if rule["action"] == action and passes(rule, *state)
        ]

    path = story.get("label") or [story["verdict"], *select_values("category", story["verdict"])][-1]
    tags = tuple(set(select_values("tag", path)))
    return path, tags, bool(select_values("mute", path, tags))


@settings(max_examples=12)
@given(st.lists(steps, min_size=15, max_size=30))
def test_effects_and_counts_depend_only_on_the_current_stories_and_rules(tmp_path_factory, changes):
    stories, active = {}, {}
    with (
        create_archive(tmp_path_factory.mktemp("rules") / "news.db") as archive,
        archive.database.write_transaction() as connection,
    ):
        rules.ensure_tag(connection, "one")
        for action, index, title, path, feed in changes:
            story_id = sorted(stories)[index % len(stories)] if stories and action != "add" else None
            if action == "toggle":
                if active.pop(name := str(index % len(RULES)), None):
                    archive.remove_rule(name)
                else:
                    active[name] = RULES[int(name)]
                    assert (
                        archive.preview_rule(**active[name]).total
                        == archive.add_rule(name, **active[name]).stories
                    )
            elif story_id is None or action == "edit":
                story_id = store_story(archive, title, path, feed_id=feed, id=story_id)
                stories.setdefault(story_id, {}).update(title=title, verdict=path, feed=feed)
            elif action == "delete":
                writing.delete_stories(connection, [story_id])
                del stories[story_id]
            elif action == "correct":
                assignments.set_label(connection, story_id, tuple(path.split("/")))
                stories[story_id]["label"] = path
            else:
                assignments.write_verdicts(connection, [story_id], [build_verdict(path)], 1)
                stories[story_id]["verdict"] = path
        expected = {story_id: compute_expected(story, active.values()) for story_id, story in stories.items()}
        assert {
            story.id: (story.predicted, story.tags, story.muted) for story in archive.stories(list(stories))
        } == expected
        counts = Counter(path for path, _, is_muted in expected.values() if not is_muted)
        assert archive.summary().subcategories == counts
        assert {path: count for path, count in archive.search().categories.items() if "/" in path} == counts
