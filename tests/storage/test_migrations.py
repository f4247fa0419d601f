"""The migration from format version 1, and the stored values whose change would need another one."""

import hashlib
import logging
import shutil
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from newscat import Archive
from newscat.exceptions import NewscatError
from newscat.storage import connections, database
from newscat.storage.keys import SEARCH_TOKENIZER, build_index_text, compute_headline_key, compute_link_key
from newscat.storage.records import NewStory
from newscat.storage.writing import delete_stories

TITLE, LEAD = "Straße reopens in Tromsø", "Traffic returned on Monday after repairs to the bridge."


@pytest.fixture
def path(tmp_path, request):
    shutil.copy(request.config.rootpath / "tests/formats/database-1-model-1/archive.db", tmp_path)
    return tmp_path / "archive.db"


def test_the_migration_recomputes_tokens_and_headline_keys(path):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(
            "UPDATE articles SET (title, summary, content, headline_key) = (?, ?, '', 7) WHERE id = 2",
            [TITLE, LEAD],
        )
        # Format version 1 left ß and ø unfolded.
        connection.execute("INSERT INTO search_index (rowid, title, text) VALUES (2, ?, ?)", [TITLE, LEAD])
    with Archive(path) as archive:
        (story,) = archive.search("straße tromsø").stories
        (duplicate_id,) = archive.store([NewStory(TITLE.upper(), LEAD, published=story.published)])
        assert archive.story(duplicate_id).group_id == story.group_id
        with archive.database.write_transaction() as connection:
            delete_stories(connection, range(duplicate_id + 1))
            connection.execute(
                "CREATE VIRTUAL TABLE temp.tokens USING fts5vocab(main, search_index, instance)"
            )
            assert connection.execute("SELECT * FROM tokens").fetchall() == []


def test_a_failed_vacuum_does_not_fail_the_migration(path, monkeypatch, caplog):
    def execute_on_full_disk(connection, statement):
        if statement == "VACUUM":
            raise sqlite3.OperationalError("database or disk is full")
        return connections.execute_with_retry(connection, statement)

    monkeypatch.setattr(database, "execute_with_retry", execute_on_full_disk)
    with caplog.at_level(logging.DEBUG, "newscat"), Archive(path) as archive:
        assert archive.search("jaguar").total == 2
    assert all(text in caplog.text for text in ("from format 1 to", "VACUUM failed", "Checkpointed"))


def test_a_read_only_file_of_an_older_format_is_read_and_not_changed(path, monkeypatch):
    content, connect = path.read_bytes(), connections.open_connection
    # File permissions do not bind root.
    monkeypatch.setattr(
        connections, "open_connection", lambda uri: connect(uri.replace("mode=rw", "mode=ro"))
    )
    with Archive(path) as archive:
        assert archive.search("jaguar").total == 2
        with pytest.raises(NewscatError, match="cannot be opened for writing"):
            archive.correct(1, "sports")
    assert path.read_bytes() == content


def test_stored_tokens_and_keys_do_not_change_without_a_migration():
    codes = [*range(0x3500), *range(0xA000, 0xAD00), *range(0xD700, 0x20010)]
    index_text = build_index_text("C++ C# AT&T " + "".join(map(chr, codes)))
    assert hashlib.sha256(index_text.encode()).hexdigest()[:16] == "8e68266769bfc1e8"
    assert compute_headline_key("BREAKING: Zoë’s U.S. firm cuts 1,000 jobs – Reuters") == -4408612952012277052
    assert compute_link_key("https://www.example.org/a/?id=1&utm_source=x") == 8609299362420556756


@given(
    st.lists(st.sampled_from([*"aZ9 ’-_é\u0301ßİЙё北がｶﾞ한กำा：\u00ad\x00\ud800", "🤔"]), max_size=20).map(
        "".join
    )
)
def test_fts5_splits_index_text_as_the_tokenizer_does(text):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(
            """CREATE VIRTUAL TABLE texts USING fts5(
                   text, tokenize = "unicode61 remove_diacritics 2 categories 'L* N* M* Co'");
               CREATE VIRTUAL TABLE tokens USING fts5vocab(texts, instance)"""
        )
        connection.execute("INSERT INTO texts VALUES (?)", [build_index_text(text)])
        tokens = [token for (token,) in connection.execute("SELECT term FROM tokens ORDER BY offset")]
    assert tokens == SEARCH_TOKENIZER.tokenize_text(text)
