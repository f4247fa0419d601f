"""Scoring stories under their feeds' priors, and keeping the statistics that those priors come from."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from newscat.model.decision import PredictionBatch
from newscat.model.hints import build_hint
from newscat.model.model import Model
from newscat.model.routing import LanguageHints
from newscat.model.verdicts import Verdicts
from newscat.storage import corpus
from newscat.storage.corpus import TextBatch
from newscat.storage.database import Connection
from newscat.storage.feed_statistics import read_statistics
from newscat.storage.records import CategorizedStories, FeedStatistics, NewStory
from newscat.utils.jit import Array

if TYPE_CHECKING:
    from newscat.model.adaptation import Adaptation, Observations

_STORED_TYPE = np.dtype("<i8")


def build_story_hint(model: Model, tags: Sequence[str], url: str) -> str:
    """Return the words of a story's tags and link to score. A model of keywords alone gets none."""
    return build_hint(tags, url) if model.trained and (tags or url) else ""


def score_stored_stories(model: Model, stories: TextBatch) -> PredictionBatch:
    hints = [
        build_story_hint(model, () if tags == "[]" else json.loads(tags), url)
        for tags, url in zip(stories.publisher_tags, stories.urls, strict=True)
    ]
    return model.score_batch(stories.texts, stories.titles, hints, LanguageHints(stories.languages))


def observe_stored_stories(
    model: Model, stories: TextBatch, statistics: Mapping[int, FeedStatistics]
) -> tuple[PredictionBatch, Observations]:
    """Score `stories`, and return them also as an adaptation reads them under their feeds' `statistics`."""
    from newscat.model.adaptation import Observations

    batch = score_stored_stories(model, stories)
    others = sum_other_stories(statistics, stories.feed_ids, batch)
    return batch, Observations.from_batch(batch, others, stories.feed_ids)


def classify_batch(
    batch: PredictionBatch,
    adaptation: Adaptation | None,
    threshold: float,
    feed_ids: Sequence[int | None],
    statistics: Mapping[int, FeedStatistics],
) -> Verdicts:
    """Return the verdicts under the feeds' priors and `adaptation`. `statistics` include these stories."""
    others = sum_other_stories(statistics, feed_ids, batch)
    if adaptation and feed_ids:
        return adaptation.classify_batch(batch, threshold, others, feed_ids)
    return batch.classify(threshold, others)


def read_or_compute_statistics(
    connection: Connection, model: Model, model_id: int, feed_ids: Iterable[int | None]
) -> dict[int, FeedStatistics]:
    """Return the stored statistics of `feed_ids`, and compute without storing those that are missing."""
    present_ids = set(filter(None, feed_ids))
    stored = read_statistics(connection, model_id, present_ids)
    return stored | compute_statistics(connection, model, present_ids - stored.keys())


def compute_statistics(
    connection: Connection, model: Model, feed_ids: Collection[int]
) -> dict[int, FeedStatistics]:
    """Return the statistics of each of `feed_ids`, by scoring all of its stored stories."""
    statistics = dict.fromkeys(
        feed_ids, FeedStatistics(0, bytes(model.feed_statistics_size * _STORED_TYPE.itemsize))
    )
    for batch in corpus.iterate_feed_stories(connection, feed_ids):
        _add_stories(statistics, batch.feed_ids, score_stored_stories(model, batch), 1)
    return statistics


class FeedContext(NamedTuple):
    """What the database holds about the feeds of new and edited stories. The dicts are by feed id."""

    stored_statistics: dict[int, FeedStatistics]
    statistics: dict[int, FeedStatistics]
    """Also computed for the feeds that have none stored."""
    languages: dict[int, str | None]
    replaced: TextBatch
    """The stored versions of the edited stories."""


def read_feed_context(
    connection: Connection,
    model: Model,
    model_id: int,
    stories: Sequence[NewStory],
    pending: CategorizedStories | None,
) -> FeedContext:
    """Return the context of `stories` as it will be once `pending`, which edit none of them, are stored."""
    feed_ids = {story.feed_id for story in stories if story.feed_id}
    stored = read_statistics(connection, model_id, feed_ids)
    languages = corpus.read_feed_languages(connection, feed_ids)
    if pending and pending.model_id == model_id:
        stored |= {
            feed_id: pending.new_statistics[feed_id] for feed_id in feed_ids & pending.new_statistics.keys()
        }
        counts = Counter(zip((story.feed_id for story in pending.stories), pending.languages, strict=True))
        for (feed_id, language), _ in counts.most_common():
            if feed_id in feed_ids:
                languages[feed_id] = languages[feed_id] or language
    return FeedContext(
        stored,
        stored | compute_statistics(connection, model, feed_ids - stored.keys()),
        languages,
        corpus.read_text_batch(connection, (story.id for story in stories if story.id and story.feed_id)),
    )


def classify_new_stories(
    model: Model,
    adaptation: Adaptation | None,
    threshold: float,
    stories: Sequence[NewStory],
    texts: Sequence[str],
    context: FeedContext,
) -> tuple[Verdicts, list[str | None], dict[int, FeedStatistics]]:
    """Return the verdicts and languages of `stories`, whose `text`s are `texts`, and their feeds' statistics.

    Those include `stories` in place of the versions that they edit.
    """
    feed_ids, statistics = [story.feed_id for story in stories], dict(context.statistics)
    if context.replaced.ids:
        _add_stories(statistics, context.replaced.feed_ids, score_stored_stories(model, context.replaced), -1)
    hints = [build_story_hint(model, story.publisher_tags, story.url) for story in stories]
    expected = [context.languages.get(story.feed_id or 0) or story.language or None for story in stories]
    titles = [story.title for story in stories]
    batch = model.score_batch(texts, titles, hints, LanguageHints(expected, feed_ids))
    _add_stories(statistics, feed_ids, batch, 1)
    return classify_batch(batch, adaptation, threshold, feed_ids, statistics), batch.languages, statistics


def sum_other_stories(
    statistics: Mapping[int, FeedStatistics], feed_ids: Sequence[int | None], batch: PredictionBatch
) -> Array | None:
    """Return [story, category]: the totals of each story's feed less its own part; None without feeds."""
    present_ids, indices = _index_feeds(statistics, feed_ids)
    if not present_ids:
        return None
    totals = np.stack([np.frombuffer(statistics[feed_id].totals, _STORED_TYPE) for feed_id in present_ids])
    others: Array = totals[indices]
    others -= batch.feed_statistics
    others[indices < 0] = 0
    return others


def _add_stories(
    statistics: dict[int, FeedStatistics], feed_ids: Sequence[int | None], batch: PredictionBatch, sign: int
) -> None:
    present_ids, indices = _index_feeds(statistics, feed_ids)
    if not present_ids:
        return
    order = np.argsort(indices, kind="stable")
    starts = np.searchsorted(indices[order], np.arange(len(present_ids)))
    sums = np.add.reduceat(batch.feed_statistics[order], starts)
    for feed_id, added, count in zip(
        present_ids, sums, np.diff(starts, append=len(order)).tolist(), strict=True
    ):
        story_count, totals = statistics[feed_id]
        new_totals = np.frombuffer(totals, _STORED_TYPE) + sign * added
        statistics[feed_id] = FeedStatistics(
            story_count + sign * count, new_totals.astype(_STORED_TYPE).tobytes()
        )


def _index_feeds(
    statistics: Mapping[int, FeedStatistics], feed_ids: Sequence[int | None]
) -> tuple[list[int], Array]:
    """Return the distinct `feed_ids` that have statistics, and each story's index among them or -1."""
    present_ids = [feed_id for feed_id in dict.fromkeys(feed_ids) if feed_id and feed_id in statistics]
    index_by_id: dict[int | None, int] = {feed_id: index for index, feed_id in enumerate(present_ids)}
    return present_ids, np.array([index_by_id.get(feed_id, -1) for feed_id in feed_ids], np.intp)
