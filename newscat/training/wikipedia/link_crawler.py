"""Keywords from Wikipedia: crawl the links from a category's article, and keep the closely related titles."""

import logging
import re
import zlib
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from newscat.exceptions import NewscatError
from newscat.taxonomy.tree import Node, Tree
from newscat.text.tokenizer import split_words
from newscat.training.wikipedia.link_source import LinkSource, WikiArticle
from newscat.types import ProgressCallback
from newscat.utils.jit import Array

DEFAULT_DEPTH = 2
MAX_KEYWORDS = 100
_MIN_RELATEDNESS = 0.55
_DEGREE_SMOOTHING = 6
"""Added to an article's degree, so that one link out of two is weak evidence."""
_START_WEIGHT = 3
_REFERENCE_RANK = 3
_ROUNDS = 6
_log = logging.getLogger(__name__)


def add_wikipedia_keywords(tree: Tree, source: LinkSource, report: ProgressCallback | None = None) -> Tree:
    """Return `tree` with each `wikipedia:` article replaced by keywords crawled from `source`.

    Raises NewscatError for a missing or ambiguous article.
    """

    def add_keywords(node: Node) -> Node:
        node = replace(node, children=tuple(map(add_keywords, node.children)))
        if not node.wikipedia:
            return node
        titles = find_related_titles(node.wikipedia, node.depth or DEFAULT_DEPTH, source, report)
        # Spellings that match the same stories are one keyword, and the user's own comes first.
        existing = {tuple(split_words(phrase)) for phrase in (*node.keywords, *node.never)}
        candidates = {
            tuple(split_words(keyword)): keyword for keyword in map(title_to_keyword, titles) if keyword
        }
        new = [keyword for key, keyword in candidates.items() if key not in existing][:MAX_KEYWORDS]
        return replace(node, keywords=(*node.keywords, *new), wikipedia="", depth=0)

    return Tree(tuple(map(add_keywords, tree.tops)))


def title_to_keyword(title: str) -> str:
    """Lower-case `title` and drop its parenthesized qualifier. Return "" if under two letters remain."""
    keyword = re.sub(r"\s*[(（][^()]*[)）]$", "", title).lower()
    # "C++" would match every "c", and "1896" every date.
    letters = [letter for letter in "".join(split_words(keyword)) if letter.isalpha()]
    return keyword if len(letters) > 1 else ""


def find_related_titles(
    start: str, depth: int, source: LinkSource, report: ProgressCallback | None = None
) -> list[str]:
    """Return the title of `start`, then the related titles within `depth` links, most related first."""
    first = dict(source.read_articles([start]))[start]
    if first is None:
        raise NewscatError(source.describe_missing(start))
    if first.ambiguous:
        examples = "; ".join(first.links[:5])
        raise NewscatError(f"'{start}' has several meanings on Wikipedia. Name one, such as: {examples}.")
    visited: dict[str, WikiArticle | None] = {start: first, first.title: first}
    read_count, skipped_count = 1, 0
    # Only the second level shows which of the first are linked from everywhere.
    levels = max(depth, 2)
    for level in range(levels):
        frontier = _LinkGraph(visited).rank_frontier()
        # Each further level keeps its part of the budget.
        batch = frontier[: (source.max_articles - read_count) // (levels - level)]
        read_count, skipped_count = read_count + len(batch), len(frontier) - len(batch)
        for done, (title, article) in enumerate(source.read_articles(batch), 1):
            visited[title] = article if article and not article.ambiguous else None
            if report:
                report(f"Reading links from {first.title}, depth {level + 1}", done, len(batch))
    if skipped_count:
        _log.warning(
            "%s: read the nearest %s articles, and left %s.", start, f"{read_count:,}", f"{skipped_count:,}"
        )
    graph = _LinkGraph(visited)
    relatedness = graph.compute_relatedness()
    order = np.argsort(-relatedness.round(6), kind="stable")
    titles = [graph.titles[index] for index in order if relatedness[index] >= _MIN_RELATEDNESS]
    direct_links = {article.title for link in (start, *first.links) if (article := visited.get(link))}
    return [title for title in titles if depth > 1 or title in direct_links]


class _LinkGraph:
    """The links among the articles read so far. Article 0 is the start."""

    def __init__(self, visited: dict[str, WikiArticle | None]) -> None:
        start, *others = {article.title: article for article in visited.values() if article}.values()
        self._articles = [start, *sorted(others)]
        self.titles = [article.title for article in self._articles]
        indices = {title: index for index, title in enumerate(self.titles)}
        indices |= {title: indices[article.title] for title, article in visited.items() if article}
        self._known = indices.keys() | visited.keys()
        pairs = {
            (index, indices[link])
            for index, article in enumerate(self._articles)
            for link in article.links
            if indices.get(link, index) != index
        }
        ends = np.array(sorted(pairs), np.int64).reshape(-1, 2).T
        self._links = csr_array((np.ones(len(pairs)), tuple(ends)), (len(self.titles),) * 2)

    def compute_relatedness(self) -> Array:
        """The geometric mean of the shares of an article's in-links and out-links that are related.

        Hubs such as countries and centuries have high degrees, so they score low.
        """
        in_degrees = self._links.sum(axis=0) + _DEGREE_SMOOTHING
        out_degrees = np.array([len(set(article.links)) for article in self._articles]) + _DEGREE_SMOOTHING
        scores = np.zeros(len(self.titles))
        for _ in range(_ROUNDS):
            members = _compute_membership(scores)
            scores = np.sqrt((self._links.T @ members) / in_degrees * (self._links @ members) / out_degrees)
            scores[0] = 0
            scores /= np.sort(scores[scores > 0])[-_REFERENCE_RANK:].min(initial=1)
        scores[0] = np.inf
        return scores

    def rank_frontier(self) -> list[str]:
        """The unvisited link targets, ordered by the share of their in-links that are related."""
        sums: dict[str, list[float]] = {}
        for article, member in zip(
            self._articles, _compute_membership(self.compute_relatedness()).tolist(), strict=True
        ):
            for link in set(article.links) - self._known:
                total = sums.setdefault(link, [0, _DEGREE_SMOOTHING])
                total[0] += member
                total[1] += 1
        # Ties are broken by checksum: alphabetical order would favour years and the letter A.
        return sorted(sums, key=lambda title: (-sums[title][0] / sums[title][1], zlib.crc32(title.encode())))


def _compute_membership(scores: Array) -> Array:
    members: Array = scores.clip(0, 1) ** 2
    members[0] = _START_WEIGHT
    return members
