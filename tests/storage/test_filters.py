"""The one story filter, from Python, the command line and HTTP."""

import json
from dataclasses import replace
from datetime import date, timedelta

import pytest
from archive_helpers import build_keyword_model, build_verdict, create_archive, search_ids, store_story
from cli_runner import invoke_command

from newscat.cli import filters as filter_flags
from newscat.exceptions import NotFoundError, UsageError
from newscat.storage import search
from newscat.storage.categories import CategoryTable
from newscat.storage.filter_resolver import FilterResolver
from newscat.storage.filter_spec import FilterSpec, build_filter_spec
from newscat.storage.records import CategorizedStories, NewStory
from newscat.storage.story_filter import list_matching_ids
from newscat.storage.tags import save_matches
from newscat.web.filters import FilterParameters

ROWS = [(1, "en", True), (2, "de", False), (3, "en", False), (None, None, True), (1, "fr", False)]
"""The feed id, language and tag of the stories 1 to 5."""


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    with create_archive(tmp_path_factory.mktemp("filters") / "news.db") as archive:
        feed_ids, languages, hits = map(list, zip(*ROWS, strict=True))
        stories = [NewStory(f"Comet {index}", feed_id=feed_id) for index, feed_id in enumerate(feed_ids)]
        verdicts = [build_verdict("science/space")] * len(stories)
        archive.store(CategorizedStories(stories, verdicts, languages, archive.active_model.id, {}))
        with archive.database.write_transaction() as connection:
            model = archive.add_model(build_keyword_model(), "tagger")
            connection.execute("INSERT INTO tags (name, model_id) VALUES ('hot', ?)", [model.id])
            save_matches(connection, 1, "model", (), [index for index, hit in enumerate(hits, 1) if hit])
        archive.set_feed_folders(1, ["World/Europe", "Daily"])
        archive.set_feed_folders(2, ["world"])
        yield archive


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"feed": [1, "Beta Post"]}, [1, 2, 5]),
        ({"exclude_feed": "Alpha Times"}, [2, 3, 4]),
        ({"folder": "WORLD"}, [1, 2, 5]),
        ({"folder": "Europe", "feed": 3}, [1, 3, 5]),
        ({"folder": "World", "exclude_folder": "Daily"}, [2]),
        ({"tag": "hot"}, [1, 4]),
        ({"exclude_tag": ["hot"], "language": ["EN-gb", "fr"]}, [3, 5]),
        ({"language": "de"}, [2]),
    ],
)
def test_a_filter_selects_the_same_stories_in_every_front_end(archive, spec, expected):
    spec = build_filter_spec(filters=spec)
    for query in ("", "comet"):
        results = archive.search(query, **spec)
        assert sorted(story.id for story in results.stories) == expected and results.total == len(expected)
    assert archive.summary(**spec).total == len(expected)
    flags = [f"--{key.replace('_', '-')}={value}" for key, values in spec.items() for value in values]
    stories = invoke_command("search", *flags, "--db", archive.path, "--json").json["stories"]
    assert sorted(story["id"] for story in stories) == expected
    assert FilterParameters.from_spec(spec).get_spec() == spec


def test_the_tag_field_of_a_query_includes_the_operators_tags(archive):
    assert sorted(search_ids(archive, "comet tag:hot")) == [1, 4]


def test_every_key_has_a_flag_and_an_http_parameter():
    keys = FilterSpec.__optional_keys__ - {"last_id"}
    assert filter_flags._FLAGS.keys() == keys
    assert FilterParameters.model_fields.keys() == keys - {"query"} | {"q"}


def test_a_spec_is_json_and_keeps_relative_times_relative():
    spec = build_filter_spec(
        "a", {"since": timedelta(hours=2), "until": date(2026, 1, 31), "tag": (), "feed": 3}
    )
    assert json.loads(json.dumps(spec)) == spec
    assert spec == {"query": "a", "since": "120.000000m", "until": "2026-01-31", "feed": ["3"]}
    with pytest.raises(TypeError, match="no filter 'feeds'"):
        build_filter_spec(filters={"feeds": 1})


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"folder": "Wordl"}, "Did you mean 'World'"),
        ({"exclude_feed": "Delta"}, "no feed 'Delta'"),
        ({"language": "German"}, "ISO 639 code"),
        ({"muted": "yes"}, "hide, include, only"),
        ({"feed": range(1001)}, "limit is 1,000"),
    ],
)
def test_an_invalid_filter_is_named(archive, spec, message):
    with pytest.raises((UsageError, NotFoundError), match=message):
        archive.search(**spec)


def test_a_stored_filter_outlives_its_names_and_applies_to_a_range_of_ids(archive):
    with archive.database.read_transaction() as connection:
        resolver = FilterResolver(connection, CategoryTable(connection))

        def list_ids(**spec):
            return list_matching_ids(connection, replace(resolver.resolve_spec(spec), first_id=2, last_id=4))

        assert list_ids(query="comet -lang:de", category="science/space") == [3, 4]
        assert list_ids(exclude_folder="deleted", exclude_tag="deleted", exclude="deleted") == [2, 3, 4]
        for key in ("feed", "folder", "tag", "category"):
            assert list_ids(**{key: "99"}) == []


@pytest.mark.parametrize("query", ["", "comet"])
def test_folding_by_event_shows_and_counts_each_event_once(tmp_path, query):
    with create_archive(tmp_path / "news.db") as archive:
        labels = ["science/space", "business/autos", "science/space", "science/space"]
        ids = [store_story(archive, f"Comet {index}", label) for index, label in enumerate(labels)]
        with archive.database.write_transaction() as connection:
            connection.execute("UPDATE filings SET event_id = iif(id < 4, 4, 1)")
        results = archive.search(query, fold="event", order="oldest")
        assert [story.id for story in results.stories] == [ids[0], ids[3]]
        assert (results.total, results.categories["science"], results.categories["business"]) == (2, 2, 1)
        assert search_ids(archive, query, fold="event", category="business") == [ids[1]]
        assert search_ids(archive, query, event=4, order="oldest") == ids[:3]


@pytest.mark.parametrize("min_packed_matches", [1, 1000])
@pytest.mark.parametrize("options", [{}, {"exclude": "misc"}, {"category": "business"}, {"query": "comet"}])
def test_last_id_gives_the_stories_and_counts_of_that_time(
    tmp_path, monkeypatch, options, min_packed_matches
):
    monkeypatch.setattr(search, "_MIN_PACKED_MATCHES", min_packed_matches)
    with create_archive(tmp_path / "news.db") as archive:
        for index in range(6):
            store_story(archive, f"Comet {index}", url=f"https://example.org/{index}", feed_id=1)
        first = archive.search(**options)
        store_story(archive, "Comet 0", "business/autos", url="https://example.org/0", feed_id=2)
        store_story(archive, "Comet 9", "business/autos")
        later = archive.search(last_id=first.last_id, **options)
        assert [story.id for story in later.stories] == [story.id for story in first.stories]
        assert (later.total, later.categories, later.last_id) == (first.total, first.categories, 6)


def test_a_page_repeats_no_seen_story_when_an_ingest_changes_the_ranks(tmp_path):
    with create_archive(tmp_path / "news.db") as archive:
        archive.store([NewStory("Comet"), NewStory("Comet comet " + "word " * 30)])
        first = archive.search("comet", limit=1)
        archive.store([NewStory("Filler", "word " * 5000)])
        options = {"limit": 1, "offset": 1, "last_id": first.last_id}
        assert search_ids(archive, "comet", **options) == [first.stories[0].id] == [1]
        assert search_ids(archive, "comet", seen=[1], **options) == [2]


@pytest.mark.parametrize("min_packed_matches", [1, 1000])
def test_words_as_typed_rank_before_their_other_forms(tmp_path, monkeypatch, min_packed_matches):
    monkeypatch.setattr(search, "_MIN_PACKED_MATCHES", min_packed_matches)
    with create_archive(tmp_path / "news.db") as archive:
        archive.store(
            [NewStory(title) for title in ("Apple sells phones", "Apple rises", "Apples", *"abcdefg")]
        )
        assert search_ids(archive, "apple") == [2, 1, 3]
        assert search_ids(archive, "apple", offset=1, limit=1) + search_ids(archive, "apple", offset=2) == [
            1,
            3,
        ]
        assert search_ids(archive, "apples") == [3, 2, 1]
