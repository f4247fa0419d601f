"""Grouping stories into events as they are stored."""

import random
import shutil
import sqlite3
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from archive_helpers import build_verdict, create_archive
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from newscat.archive import Archive
from newscat.storage import event_index
from newscat.storage.records import CategorizedStories, NewStory
from newscat.storage.writing import delete_stories

START = datetime(2025, 5, 5, tzinfo=UTC)
FERRY = [
    "Ferry runs aground off Tallinn with 300 passengers aboard",
    "Passengers evacuated after ferry grounds near Tallinn",
    "Tallinn ferry grounding: all 300 passengers are safe",
]
MERGER = ["Norvik agrees to buy Halden Steel for $4 billion", "Halden Steel shares jump on Norvik takeover"]
UNRELATED = ["Study links late meals to poor sleep in the young", "Chess champion loses in the first round"]
HEADLINES = {
    "de": (
        [
            "Lokführer kündigen bundesweiten Streik bei der Bahn an",
            "Bahnstreik: Die Lokführer streiken ab Montag",
        ],
        ["Die Mieten in der Hauptstadt steigen weiter", "Die Ernte fällt in diesem Jahr schlecht aus"],
    ),
    "ru": (
        ["В Казани открылся новый мост через Волгу", "Через Волгу под Казанью открыли движение по мосту"],
        ["В театре отменили премьеру из-за болезни актёра", "Цены на нефть выросли до максимума"],
    ),
    "zh": (
        ["台风海燕登陆福建沿海 十万人紧急转移", "福建沿海遭台风海燕袭击 多地停课"],
        ["央行宣布下调存款准备金率", "国家队在世界杯预选赛中获胜"],
    ),
    "ja": (
        ["北海道で震度6の地震 新幹線が運転見合わせ", "北海道の地震で停電続く 最大震度6を観測"],
        ["日銀が政策金利の引き上げを決定", "将棋の名人戦で挑戦者が初勝利"],
    ),
    "ko": (
        ["부산항에서 화물선 충돌 사고로 기름 유출", "부산항 화물선 충돌, 해경이 기름 방제 작업"],
        ["한국은행이 기준금리를 동결했다", "프로야구 개막전에서 신인 투수가 승리"],
    ),
    "ar": (
        ["زلزال قوي يضرب مدينة أغادير المغربية", "ارتفاع عدد ضحايا زلزال أغادير في المغرب"],
        ["البنك المركزي يرفع أسعار الفائدة", "المنتخب يفوز في المباراة النهائية"],
    ),
    "th": (
        ["น้ำท่วมหนักที่เชียงใหม่ ประชาชนอพยพด่วน", "เชียงใหม่น้ำท่วมสูง เร่งอพยพประชาชน"],
        ["ธนาคารกลางประกาศขึ้นอัตราดอกเบี้ย", "ทีมชาติไทยชนะการแข่งขันฟุตบอล"],
    ),
}


@pytest.fixture
def archive(tmp_path):
    with create_archive(tmp_path / "news.db") as archive:
        yield archive


def store_titles(archive, titles, *, hours=0, language="en", **fields):
    """Store `titles` as one batch, from the three feeds in turn, and return their event ids."""
    first = archive.search(limit=0).last_id
    defaults = {"published": START + timedelta(hours=hours)}
    stories = [
        NewStory(title, **defaults | {"feed_id": 1 + index % 3} | fields)
        for index, title in enumerate(titles, first)
    ]
    verdicts, languages = [build_verdict("science")] * len(titles), [language] * len(titles)
    ids = archive.store(CategorizedStories(stories, verdicts, languages, archive.active_model.id, {}))
    return [story.event_id for story in archive.stories(ids)]


def read_event_ids(path):
    with closing(sqlite3.connect(path)) as connection:
        return dict(connection.execute("SELECT id, event_id FROM stories"))


@pytest.mark.parametrize("one_by_one", [False, True])
def test_reworded_headlines_share_an_event_but_are_no_duplicates(archive, one_by_one):
    titles = [*FERRY, *MERGER, *UNRELATED]
    batches = [[title] for title in titles] if one_by_one else [titles]
    assert [event for batch in batches for event in store_titles(archive, batch)] == [1, 1, 1, 2, 2, 3, 4]
    assert archive.search().total == len(titles)


@pytest.mark.parametrize("language", HEADLINES)
def test_events_in_other_languages_and_scripts(archive, language):
    related, unrelated = HEADLINES[language]
    assert store_titles(archive, related + unrelated, language=language) == [1, 1, 2, 3]


def test_an_event_takes_late_stories_and_ends_after_three_days(archive):
    assert store_titles(archive, FERRY[:1]) == store_titles(archive, FERRY[1:2], hours=-10) == [1]
    assert store_titles(archive, FERRY[:1], hours=60) == [1]
    assert store_titles(archive, FERRY[:1], hours=73) == [2]


def test_a_feeds_template_and_a_single_shared_word_make_no_event(archive):
    firms = ["Norvik", "Halden", "Osmo", "Brandt", "Quill", "Tarn", "Veldt", "Ixion", "Jura", "Kesh"]
    ratings = store_titles(archive, [f"Analyst upgrades {firm} to outperform" for firm in firms], feed_id=1)
    others = store_titles(
        archive, ["About", "About", "", "", "Space heaters recalled", "Probe returns from space"]
    )
    assert len({*ratings, *others}) == len(ratings) + len(others)


def test_an_event_of_hundreds_of_stories_stays_whole(archive):
    rng, words = random.Random(0), " ".join(FERRY).replace(":", "").split()
    titles = [f"Tallinn ferry {' '.join(rng.sample(words, 5))} {rng.getrandbits(32):x}" for _ in range(300)]
    events = store_titles(archive, titles[:250]) + store_titles(archive, titles[250:], hours=1)
    assert Counter(events).most_common(1)[0][1] >= 290


def test_an_edit_keeps_the_event_unless_it_makes_another_story(archive):
    store_titles(archive, [*FERRY, *MERGER])
    assert store_titles(archive, [f"Update: {FERRY[0]}"], id=1, feed_id=1) == [1]
    assert store_titles(archive, [UNRELATED[0]], id=1, feed_id=1) == [3]
    assert store_titles(archive, ["Norvik takeover of Halden Steel agreed"], id=2, feed_id=2) == [2]
    assert read_event_ids(archive.path) == {1: 3, 2: 2, 3: 1, 4: 2, 5: 2}


def test_deleted_and_rolled_back_stories_leave_nothing_to_join(archive):
    store_titles(archive, FERRY[:1])
    with archive.database.write_transaction() as connection:
        delete_stories(connection, [1])
        assert not connection.execute("SELECT * FROM event_terms").fetchall()
    with pytest.raises(KeyboardInterrupt), archive.database.write_transaction():
        store_titles(archive, MERGER[:1])
        raise KeyboardInterrupt
    assert store_titles(archive, [FERRY[1], MERGER[1]]) == [2, 3]


def test_concurrent_writers_agree(archive):
    def store_title(title):
        with Archive(archive.path) as writer:
            return store_titles(writer, [title], feed_id=None)[0]

    with ThreadPoolExecutor(5) as pool:
        events = list(pool.map(store_title, FERRY + MERGER))
    assert events[0] == events[1] == events[2] != events[3] == events[4]


def test_the_index_is_bounded_and_a_backfill_keeps_the_latest_stories(archive, monkeypatch):
    monkeypatch.setattr(event_index, "BLOCK_SIZE", 2)
    monkeypatch.setattr(event_index, "MAX_BLOCKS", 3)
    store_titles(archive, FERRY[:1])
    store_titles(archive, [f"Old story {number}" for number in range(40)], hours=-1000)
    with archive.database.read_transaction() as connection:
        assert connection.execute("SELECT count(*) FROM event_terms").fetchone()[0] <= 6
    assert store_titles(archive, FERRY[1:2]) == [1]


@pytest.mark.parametrize("damage", ["terms = x'00'", "terms = x''", "stories = 7"])
def test_a_damaged_index_is_dropped_with_a_warning(archive, caplog, damage):
    store_titles(archive, FERRY[:1])
    with archive.database.write_transaction() as connection:
        connection.execute(f"UPDATE event_terms SET {damage}")
    assert store_titles(archive, FERRY[1:]) == [2, 2]
    assert "event_terms is damaged" in caplog.text


@pytest.mark.parametrize("sample", ["database-1-model-1", "database-2-model-2"])
def test_a_migration_gives_every_story_an_event(tmp_path, sample):
    path = shutil.copy(Path(__file__).parents[1] / "formats" / sample / "archive.db", tmp_path)
    with Archive(path) as archive:
        events = archive.events(limit=1000)
        assert sum(event.story_count for event in events) == len(read_event_ids(path))
        assert events.events[0].source_count > 1 and None not in read_event_ids(path).values()


odd_titles = st.text("ab É北京한😀 -|\u0301\n", max_size=300)


@settings(max_examples=15, phases=[Phase.generate])
@given(
    st.lists(
        st.tuples(
            st.lists(st.sampled_from(FERRY + MERGER) | odd_titles, min_size=1, max_size=5),
            st.integers(-100, 100),
            st.sampled_from(["", "", "https://a.example/1"]),
        ),
        min_size=2,
        max_size=5,
    )
)
def test_ids_never_change_and_duplicates_share_one(tmp_path_factory, batches):
    with create_archive(tmp_path_factory.mktemp("events") / "news.db") as archive:
        expected = []
        for titles, hours, url in batches:
            expected += store_titles(archive, titles, hours=hours, url=url)
        stories = archive.stories(range(1, len(expected) + 1))
        assert [story.event_id for story in stories] == expected
        assert len({(story.group_id, story.event_id) for story in stories}) == archive.search().total
