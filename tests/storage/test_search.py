import signal
import string
from dataclasses import FrozenInstanceError, replace
from datetime import timedelta
from types import SimpleNamespace

import pytest
from archive_helpers import build_keyword_model, create_archive, search_ids, store_story
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from newscat.archive import search
from newscat.exceptions import NotFoundError, UsageError
from newscat.storage import models, timestamps
from newscat.storage import search as storage_search
from newscat.storage.records import NewStory, Story
from newscat.taxonomy.tree import Tree

TITLES = {
    "cat": "Jaguar numbers rise in the Amazon",
    "car": "Jaguar's electric car is late",
    "plus": "Why C++ still matters",
    "sharp": "C# turns twenty-five",
    "vitamin": "Vitamin C does not cure colds",
    "phone": "AT&T raises prices",
    "rival": "Outage at T-Mobile",
    "dont": "Don’t panic about interest rates",
    "rates": "Rates of interest to savers",
    "beijing": "北京大学发布新的人工智能模型",
    "scattered": "大学生在北方和京都",
    "cafe": "CAFÉ owners in São Paulo",
    "decomposed": "A cafe\u0301 for \ufb01shermen",
    "emoji": "Wow🤔really ❤️love",
    "hindi": "भारत में चुनाव",
    "korean": "서울에서 열린 회의",
    "voiced": "ｶﾞｽ, ガス",
    "unvoiced": "カス",
    "short_i": "мой",
    "plain_i": "мои",
    "soft": "Bundes\u00adtag votes, or not",
}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    with create_archive(tmp_path_factory.mktemp("words") / "news.db") as archive:
        yield archive, {store_story(archive, title): name for name, title in TITLES.items()}


@pytest.fixture
def archive(tmp_path):
    with create_archive(tmp_path / "news.db") as archive:
        yield archive


@pytest.mark.parametrize(
    ("query", "highlights"),
    [
        ("jaguar", {"cat": "Jaguar", "car": "Jaguar"}),
        ("JAGUAR -electric", {"cat": "Jaguar"}),
        ('jaguar -"electric car"', {"cat": "Jaguar"}),
        ("jag*", {"cat": "Jaguar", "car": "Jaguar"}),
        ("jag", {}),
        ("jaguar AND late", {"car": "Jaguar|late"}),
        ("amazon OR savers", {"cat": "Amazon", "rates": "savers"}),
        ("votes OR", {"soft": "votes"}),
        ("interest rates", {"dont": "interest|rates", "rates": "Rates|interest"}),
        ('"interest rates"', {"dont": "interest rates"}),
        ("“interest ra”*", {"dont": "interest rates"}),
        ('"savers', {"rates": "savers"}),
        ("C++", {"plus": "C++"}),
        ("c#", {"sharp": "C#"}),
        ("c", {"vitamin": "C"}),
        ("AT&T", {"phone": "AT&T"}),
        ("don't", {"dont": "Don’t"}),
        ("twenty-five", {"sharp": "twenty-five"}),
        ("北京大学", {"beijing": "北京大学"}),
        ("大学 -北京", {"scattered": "大学"}),
        ("cafe", {"cafe": "CAFÉ", "decomposed": "cafe\u0301"}),
        ("fishermen", {"decomposed": "\ufb01shermen"}),
        ("ｓａｏ", {"cafe": "São"}),
        ("wow love 🤔", {"emoji": "Wow🤔|love"}),
        ("चुनाव", {"hindi": "चुनाव"}),
        ("서울", {"korean": "서울"}),
        ("서우", {}),
        ("ガス", {"voiced": "ｶﾞｽ|ガス"}),
        ("カス", {"unvoiced": "カス"}),
        ("МОИ\u0306", {"short_i": "мой"}),
        ("bundestag", {"soft": "Bundes\u00adtag"}),
        ("savers ?", {"rates": "savers"}),
        ("title:jaguar", {"cat": "Jaguar", "car": "Jaguar"}),
        ('"', {}),
    ],
)
def test_a_query_matches_and_highlights_its_words(corpus, query, highlights):
    archive, names = corpus
    assert {
        names[story.id]: "|".join(story.title[start:end] for start, end in story.title_spans)
        for story in archive.search(query).stories
    } == highlights


@settings(max_examples=200)
@given(
    st.lists(
        st.sampled_from([*'"-*()^:+{}\x00\ud800 ', " OR ", " NOT ", "NEAR(", "jaguar"]) | st.text(max_size=4)
    )
)
def test_any_text_is_a_valid_query(corpus, parts):
    assume("".join(parts).count("*") <= 3)
    results = corpus[0].search("".join(parts), limit=len(TITLES))
    assert len(results.stories) == results.total <= len(TITLES)


def test_the_longest_queries_work_and_longer_are_refused(corpus):
    many = [chr(0x4E00 + number) for number in range(499)]
    for query in (" ".join(many), " OR ".join(many[:199]), "jaguar -" + " -".join(many[:300]), "a " * 500):
        assert corpus[0].search(query).total is not None
    with pytest.raises(UsageError, match="limit is 1,000"):
        corpus[0].search("a" * 10**7)


def test_too_many_prefixes_are_refused(corpus):
    archive = corpus[0]
    assert archive.search("j* OR v* OR am* OR jag* OR 北京* OR 大*").total == 6
    for query in (" OR ".join(f"{letter}*" for letter in string.ascii_lowercase), '-a* -b* "to be"* é.*'):
        with pytest.raises(UsageError, match=r"one or two letters\. The limit is 3"):
            archive.search(query)
    with pytest.raises(UsageError, match=r"31 prefixes .* The limit is 30"):
        archive.search("jag* " * 31)


@pytest.mark.parametrize("query", ["jaguar OR rates", "-jaguar", "jag*", "twenty-five"])
def test_a_search_times_out_and_the_next_one_works(corpus, monkeypatch, query):
    archive, clock = corpus[0], iter(range(0, 10**6, 6))
    total = archive.search(query).total
    monkeypatch.setattr(storage_search, "_PROGRESS_INTERVAL", 1)
    with monkeypatch.context() as patch:
        patch.setattr(storage_search, "time", SimpleNamespace(thread_time=clock.__next__))
        with pytest.raises(UsageError, match="limit of 5 seconds"):
            archive.search(query)
    assert archive.search(query).total == total


def test_ctrl_c_in_a_search_is_not_reported_as_a_timeout(corpus, monkeypatch):
    calls = []

    def thread_time():
        calls.append(1)
        if len(calls) == 2:
            signal.default_int_handler(signal.SIGINT, None)
        return 0

    monkeypatch.setattr(storage_search, "_PROGRESS_INTERVAL", 1)
    monkeypatch.setattr(storage_search, "time", SimpleNamespace(thread_time=thread_time))
    with pytest.raises(KeyboardInterrupt):
        corpus[0].search("jaguar OR rates")


def test_a_result_is_an_ordinary_frozen_record(corpus):
    (story,) = corpus[0].search("savers").stories
    assert type(story) is Story and replace(story) == story
    with pytest.raises(FrozenInstanceError):
        story.title = ""


def test_filters_follow_a_change_of_model(archive):
    story = store_story(archive, "Probe in orbit")
    assert search_ids(archive, category="space") == [story]
    with archive.database.write_transaction() as connection:
        tree = Tree.from_dict({"pets": {"keywords": ["cat"]}})
        models.activate_model(connection, archive.add_model(build_keyword_model(tree), "pets").id)
    assert search_ids(archive, category="pets") == []


def test_categories_filter_and_count(archive):
    cat, car = (
        store_story(archive, "Jaguar cubs", "science/biology"),
        store_story(archive, "Jaguar sales", "business/autos"),
    )
    both = store_story(archive, "Jaguar in orbit", "science/space|business/markets")
    stolen, unplaced = (
        store_story(archive, "Jaguar stolen", "misc/crime"),
        store_story(archive, "Jaguar!", "unplaced"),
    )
    assert search_ids(archive, "jaguar", category="Science", order="oldest") == [cat, both]
    assert search_ids(archive, category="business") == [both, car]
    assert search_ids(archive, category="biology") == [cat]
    assert search_ids(archive, category="misc") == [stolen]
    assert search_ids(archive, category="unplaced") == [unplaced]
    results = archive.search("jaguar", category="science/space")
    assert (results.total, results.unplaced, results.categories["business"], results.categories["misc"]) == (
        1,
        1,
        2,
        1,
    )
    assert results.stories[0].also == ("business/markets",)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"category": "sceince"}, "Did you mean 'science'"),
        ({"exclude": ["science/spase"]}, "Did you mean 'science/space'"),
        ({"since": "soon"}, "since must be a date"),
        ({"until": "2026-02-30"}, "until must be a date"),
        ({"min_confidence": float("nan")}, "min_confidence"),
        ({"offset": -1}, "offset"),
        ({"order": "best"}, "order"),
        ({"tag": "nba"}, "no tag 'nba'"),
        ({"feed": "Alpha Tims"}, "Did you mean 'Alpha Times'"),
    ],
)
def test_a_wrong_filter_is_named(corpus, options, message):
    with pytest.raises((UsageError, NotFoundError), match=message):
        corpus[0].search(**options)


def test_huge_numbers_find_nothing(corpus):
    assert (
        search_ids(corpus[0], offset=10**30, limit=10**30)
        == search_ids(corpus[0], "jaguar", offset=10**30)
        == []
    )
    with pytest.raises(NotFoundError):
        corpus[0].story(10**30)


def test_dates_are_utc_and_until_takes_the_whole_day(archive):
    late = store_story(archive, "One", published="2026-01-31T23:30:00")
    next_day = store_story(archive, "Two", published="2026-01-31T23:30:00-05:00")
    recent = store_story(archive, "Three")
    assert search_ids(archive, until="2026-01-31") == [late]
    assert search_ids(archive, since="2026-02-01", until="2026-02-01") == [next_day]
    assert search_ids(archive, since="24h") == search_ids(archive, since=timedelta(hours=1)) == [recent]
    assert archive.story(next_day).published == "2026-02-01T04:30:00Z"


def test_a_word_in_the_title_ranks_first_and_the_snippet_goes_to_a_word_in_the_text(archive):
    for number in range(5):
        store_story(archive, f"Unrelated {number}")
    titled = store_story(archive, "Comet seen", summary="It was bright.")
    store_story(
        archive,
        "Sky watch",
        summary="Look up.",
        content="Filler é words. " * 60 + "The comet came. " + "More. " * 80,
    )
    first, second = archive.search("comet").stories
    assert first.id == titled
    assert [second.snippet[start:end] for start, end in second.snippet_spans] == ["comet"]
    assert second.snippet[0] == second.snippet[-1] == "…" and len(second.snippet) < 230
    assert archive.story(second.id).text.startswith("Filler")


def test_a_tag_filters_searches_and_summaries_and_follows_edits(archive):
    with archive.database.write_transaction() as connection:
        model = archive.add_model(build_keyword_model(), "tagger")
        connection.execute("INSERT INTO tags (name, model_id) VALUES ('space', ?)", [model.id])
    tagged, other = archive.store([NewStory("New probe is in orbit"), NewStory("New car is on sale")])
    assert search_ids(archive, tag="Space") == search_ids(archive, "new", tag="space") == [tagged]
    assert archive.summary(tag="space").categories == {"science": 1}
    assert archive.story(tagged).tags == ("space",)
    archive.store([NewStory("New probe theft", id=tagged), NewStory("New orbit", id=other)])
    assert search_ids(archive, tag="space") == [other]


def test_an_output_feed_holds_two_days_or_fifty_stories(archive, monkeypatch):
    def store_at(hours_ago, count, **fields):
        with monkeypatch.context() as patch:
            then = timestamps.get_current_time() - hours_ago * 3600
            patch.setattr(timestamps, "get_current_time", lambda: then)
            return archive.store([NewStory(f"Orbit {hours_ago} {n}", **fields) for n in range(count)])

    old = store_at(49, 60)
    assert [story.id for story in archive.recent()] == old[:-51:-1]
    fresh = store_at(47, 70)
    backdated = store_at(1, 70, published="2001-01-01")
    assert [story.id for story in archive.recent("orbit")] == (fresh + backdated)[::-1]
    monkeypatch.setattr(search, "_MAX_BACKDATED_FEED_STORIES", 60)
    assert [story.id for story in archive.recent()] == (fresh + backdated[10:])[::-1]
