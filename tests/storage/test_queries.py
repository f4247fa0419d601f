"""The query language: operators, fields, word forms, folding and suggestions."""

from itertools import product

import pytest
from archive_helpers import build_verdict, create_archive, search_ids
from hypothesis import given, settings
from hypothesis import strategies as st

from newscat.exceptions import UsageError
from newscat.storage.keys import build_index_columns
from newscat.storage.query_syntax import MAX_QUERY_DEPTH
from newscat.storage.records import CategorizedStories, NewStory
from newscat.storage.word_forms import list_english_forms
from newscat.storage.writing import delete_stories

STORIES = {
    "both": ("en", NewStory("Microsoft sues Google", author="Jo Bloggs", feed_id=1)),
    "microsoft": (
        "en",
        NewStory("Microsoft buys a studio", publisher_tags=("Video games", "Deals"), feed_id=2),
    ),
    "google": ("en", NewStory("Google fined", "Microsoft's rival Apple too", author="Zoë Google", feed_id=3)),
    "election": ("en", NewStory("Election in Chile")),
    "elections": ("en", NewStory("Local elections delayed as companies are voting")),
    "dotted": ("en", NewStory("U.S. economy slows")),
    "capitals": ("en", NewStory("US and WHO talk")),
    "pronouns": ("en", NewStory("Who will tell us the news")),
    "car": ("en", NewStory("A new car from Boe")),
    "cara": ("es", NewStory("La cara de las elecciones")),
    "wahlen": ("de", NewStory("Mueller gewinnt die Wahlen")),
    "greek": ("el", NewStory("Οι εκλογές στην Ελλάδα")),
    "turkish": ("tr", NewStory("İSTANBUL ve IĞDIR seçimler")),
    "polish": ("pl", NewStory("Łódź i Tromsø")),
    "actor": ("ru", NewStory("Молодой актёр видел самолеты")),
    "persian": ("fa", NewStory("فروش کتاب در ایران ۱۴۰۵")),
    "arabic": ("ar", NewStory("أعلنت الوزارة خطّة شـارع")),
}


def store_stories(archive, stories, languages):
    verdicts = [build_verdict("science/space")] * len(stories)
    return archive.store(CategorizedStories(stories, verdicts, languages, archive.active_model.id, {}))


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    with create_archive(tmp_path_factory.mktemp("queries") / "news.db") as archive:
        languages, stories = map(list, zip(*STORIES.values(), strict=True))
        names = dict(zip(store_stories(archive, stories, languages), STORIES, strict=True))
        archive.set_feed_folders(1, ["News/Tech", "Daily"])
        archive.set_feed_folders(2, "News")
        yield archive, names


def search_names(corpus, query, **options):
    archive, names = corpus
    return {names[story_id] for story_id in search_ids(archive, query, **options)}


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("Microsoft NOT Google", "microsoft"),
        ("Microsoft AND NOT (studio OR apple)", "both"),
        ("(studio OR sues) Google", "both"),
        ("google sues OR studio", "both"),
        ("google AND sues OR studio", "both microsoft"),
        ("studio OR google AND sues", "both microsoft"),
        ("studio OR sues NOT google", "microsoft"),
        ("microsoft (studio OR -sues)", "microsoft google"),
        ("NOT NOT studio", "microsoft"),
        ("microsoft not google", ""),
        ("(studio OR", "microsoft"),
        ("studio NOT", "microsoft"),
        ("AND studio) title:", "microsoft"),
        ('studio OR "chile', "microsoft election"),
        ("title:microsoft", "both microsoft"),
        ("Title:(apple OR chile)", "election"),
        ("microsoft -title:google", "microsoft"),
        ("author:bloggs", "both"),
        ('author:"zoe google"', "google"),
        ("author:blo*", "both"),
        ("bloggs", ""),
        ("tag:deals", "microsoft"),
        ('tag:"video games"', "microsoft"),
        ('tag:"games deals"', ""),
        ('feed:"Beta Post"', "microsoft"),
        ("feed:alp OR feed:3", "both google"),
        ("microsoft -feed:beta", "both google"),
        ("feed:nowhere", ""),
        ("folder:news", "both microsoft"),
        ("folder:tech", "both"),
        ("folder:dai OR chile", "both election"),
        ("lang:de OR lang:el-GR", "wahlen greek"),
        ("lang:", ""),
        ("election", "election elections"),
        ("elections", "election elections"),
        ('"election"', "election"),
        ("company vote", "elections"),
        ("chile OR delayed -election", ""),
        ("new", "car"),
        ("Boeing", ""),
        ("car", "car"),
        ("elección", "cara"),
        ("Wahl", "wahlen"),
        ("Müller", "wahlen"),
        ("US", "dotted capitals pronouns"),
        ('"US"', "dotted capitals"),
        ("U.S.", "dotted capitals"),
        ('"US economy"', "dotted"),
        ('"WHO"', "capitals"),
        ('who -"WHO"', "pronouns"),
        ("ΕΛΛΑΔΑ εκλογες", "greek"),
        ("εκλογών", "greek"),
        ("istanbul ığdır seçim", "turkish"),
        ("lodz tromso", "polish"),
        ("актер самолёт", "actor"),
        ("كتاب ايران 1405", "persian"),
        ("اعلنت خطه شارع", "arabic"),
        ("وزارة", "arabic"),
    ],
)
def test_a_query_finds_exactly_its_stories(corpus, query, expected):
    assert search_names(corpus, query) == set(expected.split())


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("elections", ["Election", "elections"]),
        ('"US" economy', ["U.S", "economy"]),
        ('"WHO" OR (tell NOT chile)', ["WHO", "tell"]),
        ("самолёт", ["самолеты"]),
    ],
)
def test_word_forms_and_acronyms_are_highlighted(corpus, query, expected):
    stories = corpus[0].search(query, order="oldest").stories
    assert [story.title[start:end] for story in stories for start, end in story.title_spans] == expected


@pytest.mark.parametrize(
    ("word", "forms"),
    [("parties", {"party"}), ("running", {"run", "runs"}), ("tax", {"taxes"}), ("stop", {"stopped"})],
)
def test_english_forms_follow_spelling_rules(word, forms):
    assert forms <= set(list_english_forms(word))


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("Micorsoft", ["Microsoft"]),
        ("nicrosoft", ["microsoft"]),
        ("mikrosofft", ["microsoft"]),
        (
            'title:gogle AND ("microsoft seus" OR chile) -aple',
            ['title:google AND ("microsoft sues" OR chile) -aple'],
        ),
        ("Ладодой OR актор", ["Ладодой OR актёр"]),
        ("gogle chile", []),
        ("microsoft", []),
        ("xylophone", []),
    ],
)
def test_a_typo_gets_suggestions_that_find_stories(corpus, query, expected):
    assert corpus[0].search(query).as_dict()["suggestions"] == expected


def test_suggestions_respect_the_other_filters(corpus):
    assert corpus[0].search("chiel", language="en").suggestions == ("chile",)
    assert corpus[0].search("chiel", language="de").suggestions == ()


def test_the_deepest_query_works_and_a_deeper_one_is_refused(corpus):
    for leaf in ("elections", "feed:1", '-"WHO"'):
        query = leaf
        for level in range(MAX_QUERY_DEPTH - 1):
            query = (
                f"({leaf} {('OR', 'AND')[level % 2]} vote{'s' * level} {('OR', 'AND')[level % 2]} {query})"
            )
        assert corpus[0].search(query).total is not None
        with pytest.raises(UsageError, match="nests more than"):
            corpus[0].search(f"a OR (b AND (c OR -{query}))")
    assert search_names(corpus, "(" * 400 + "NOT " * 100 + "chile") == {"election"}


def test_deleting_stories_leaves_no_token(tmp_path):
    with create_archive(tmp_path / "news.db") as archive:
        languages, stories = map(list, zip(*STORIES.values(), strict=True))
        ids = store_stories(archive, stories, languages)
        store_stories(archive, [NewStory("NATO meets", author="Al", id=ids[0], feed_id=1)], ["en"])
        assert (search_ids(archive, "author:bloggs"), search_ids(archive, "author:al")) == ([], ids[:1])
        with archive.database.write_transaction() as connection:
            delete_stories(connection, ids)
            assert connection.execute("SELECT * FROM search_words").fetchall() == []


def test_marker_tokens_do_not_change_without_a_migration():
    columns = build_index_columns("U.S. and ООН at 9 a.m.", "UNICEF", "", "Zoë O'Hara", '["A B", "C++"]')
    assert columns[0] == "us. and оон at 9 am."
    tokens = columns[2].translate({0xE003: "author:", 0xE004: "tag:", 0xE005: "acronym:"}).split()
    assert tokens == [
        *("acronym:оон", "acronym:us", "acronym:am", "author:zoe", "author:o", "author:hara"),
        *("tag:a", "tag:b", "tag:", "tag:c\ue000"),
    ]


ATOMS = {"red": 0, "title:blue": 1, "feed:alpha": 2, "lang:de": 3, "author:kim": 4}
"""Each atom's index in a story's tuple of truth values."""
expressions = st.recursive(
    st.sampled_from(sorted(ATOMS)),
    lambda inner: (
        st.tuples(st.just("NOT"), inner) | st.tuples(st.sampled_from(["AND", "OR", ""]), inner, inner)
    ),
    max_leaves=6,
)


def format_expression(expression):
    if isinstance(expression, str):
        return expression
    operator, *operands = expression
    texts = list(map(format_expression, operands))
    return f"(NOT {texts[0]})" if operator == "NOT" else f"({texts[0]} {operator} {texts[1]})"


def evaluate_expression(expression, values):
    if isinstance(expression, str):
        return values[ATOMS[expression]]
    operator, *operands = expression
    results = [evaluate_expression(operand, values) for operand in operands]
    return not results[0] if operator == "NOT" else any(results) if operator == "OR" else all(results)


@pytest.fixture(scope="module")
def truth_table(tmp_path_factory):
    rows = list(product((False, True), repeat=len(ATOMS)))
    stories = [
        NewStory(
            "blues" * blue, f"item {index} {'red' * red}", author="Kim" * kim, feed_id=1 if alpha else None
        )
        for index, (red, blue, alpha, _, kim) in enumerate(rows)
    ]
    with create_archive(tmp_path_factory.mktemp("truth") / "news.db") as archive:
        ids = store_stories(archive, stories, ["de" if row[3] else None for row in rows])
        yield archive, dict(zip(ids, rows, strict=True))


@settings(max_examples=150)
@given(expressions, st.data())
def test_a_query_means_what_boolean_logic_says_and_any_start_of_it_is_valid(truth_table, expression, data):
    archive, rows = truth_table
    query = format_expression(expression)
    expected = {story_id for story_id, values in rows.items() if evaluate_expression(expression, values)}
    results = archive.search(query, limit=len(rows))
    assert {story.id for story in results.stories} == expected and results.total == len(expected)
    assert archive.search(query[: data.draw(st.integers(0, len(query)))]).total is not None
