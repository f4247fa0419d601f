"""The cache of Wikipedia articles' links: a small SQLite file of its own, apart from any archive."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from newscat.exceptions import NewscatError

type CachedArticle = tuple[str, tuple[str, ...], bool]
"""The article's name (empty if it does not exist), its links, and whether it is a disambiguation page."""


@contextmanager
def open_cache(path: Path, expiry_time: float) -> Iterator[sqlite3.Connection]:
    """Open or create the cache, without the articles fetched before the Unix time `expiry_time`.

    Raises `NewscatError` if the file cannot be used.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=30)) as cache:
            with cache:
                cache.execute(
                    "CREATE TABLE IF NOT EXISTS articles "
                    "(site, title, name, links, ambiguous, fetched INTEGER, PRIMARY KEY (site, title))"
                )
                cache.execute("DELETE FROM articles WHERE fetched < ?", [expiry_time])
            yield cache
    except (OSError, sqlite3.Error) as error:
        raise NewscatError(
            f"Cannot use the cache {path}: {error}. XDG_CACHE_HOME names another directory."
        ) from error


def read_article(cache: sqlite3.Connection, site: str, title: str) -> CachedArticle | None:
    query = "SELECT name, links, ambiguous FROM articles WHERE site = ? AND title = ?"
    row = cache.execute(query, [site, title]).fetchone()
    return (row[0], tuple(json.loads(row[1])), bool(row[2])) if row else None


def save_articles(cache: sqlite3.Connection, site: str, articles: Mapping[str, CachedArticle]) -> None:
    rows = [
        (site, title, name, json.dumps(links), ambiguous)
        for title, (name, links, ambiguous) in articles.items()
    ]
    with cache:
        cache.executemany("REPLACE INTO articles VALUES (?, ?, ?, ?, ?, strftime('%s'))", rows)
