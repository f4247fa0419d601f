"""The interface of an article link source, and its implementation for a TSV file."""

import csv
import gzip
import os
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol
from urllib.parse import unquote

from newscat.exceptions import NewscatError, did_you_mean

MAX_LINKS = 20_000_000
_MAX_LINE_LENGTH = 4000


class WikiArticle(NamedTuple):
    title: str
    """After redirects."""
    links: tuple[str, ...]
    ambiguous: bool = False
    """A disambiguation page."""


class LinkSource(Protocol):
    max_articles: int
    """The maximum number of articles in one crawl."""

    def read_articles(self, titles: Sequence[str]) -> Iterator[tuple[str, WikiArticle | None]]:
        """Each title with its article, or None where there is none."""

    def describe_missing(self, title: str) -> str:
        """The error message for a missing article."""


class LinksFile:
    """One link a line: two titles and a tab between them; further columns are not read. It may be gzipped."""

    max_articles = 20_000

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = os.fspath(path)
        self._links: dict[str, list[str]] = defaultdict(list)
        titles: dict[str, str] = {}
        try:
            for pair in self._read_pairs():
                for raw_title in pair:
                    if raw_title not in titles:
                        titles[raw_title] = " ".join(unquote(raw_title).replace("_", " ").split())
                self._links[titles[pair[0]]].append(titles[pair[1]])
        except UnicodeError as error:
            raise NewscatError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
        except (OSError, EOFError, zlib.error, csv.Error) as error:
            raise NewscatError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
        if not self._links:
            raise NewscatError(f"{path} has no links.")
        self._titles = set(titles.values())
        self._by_folded = {title.casefold(): title for title in sorted(self._titles)}

    def _read_pairs(self) -> Iterator[list[str]]:
        opener = gzip.open if self._path.lower().endswith(".gz") else open
        with opener(self._path, "rt", encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE_LENGTH), ""), 1):
                if number > MAX_LINKS:
                    raise NewscatError(f"{self._path} has more than the limit of {MAX_LINKS:,} lines.")
                if not line.strip() or line.startswith("#"):
                    continue
                # Spreadsheets quote a title that has a comma.
                cells = (
                    next(csv.reader([line.strip()], delimiter="\t"))
                    if '"' in line
                    else line.strip().split("\t")
                )
                pair = cells[:2]
                if len(pair) != 2 or len(line) == _MAX_LINE_LENGTH:
                    raise NewscatError(
                        f"{self._path}, line {number:,}: expected two titles with a tab between them."
                    )
                yield pair

    def read_articles(self, titles: Sequence[str]) -> Iterator[tuple[str, WikiArticle | None]]:
        for raw_title in titles:
            title = (
                raw_title
                if raw_title in self._titles
                else self._by_folded.get(raw_title.replace("_", " ").casefold())
            )
            yield raw_title, WikiArticle(title, tuple(self._links.get(title, ()))) if title else None

    def describe_missing(self, title: str) -> str:
        candidates = (known for known in self._titles if known[:1].casefold() == title[:1].casefold())
        return f"{self._path} has no article '{title}'.{did_you_mean(title, candidates)}"
