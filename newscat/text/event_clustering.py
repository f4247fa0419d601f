"""Incremental clustering of headlines into events. Stories that already have an event never move."""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from newscat.text import event_kernels
from newscat.text.buffers import compute_offsets
from newscat.text.event_kernels import (
    HASH_MASK,
    MAX_EDGES,
    UNASSIGNED,
    EventSettings,
    Graph,
    InvertedIndex,
    Partition,
    StoryColumns,
)
from newscat.text.language import get_stop_words
from newscat.text.stories import Stories
from newscat.text.terms import extract_terms
from newscat.text.tokenizer import UNSPACED_RANGES, TermSettings
from newscat.utils.jit import Array

STORY_RECORD = np.dtype(
    [
        ("id", "<i8"),
        ("published", "<i8"),
        ("event_id", "<i8"),  # 0 until it is assigned
        ("event_start", "<i8"),
        ("feed_id", "<i4"),
        ("category_id", "<i4"),
        ("confidence", "<f4"),
        ("echo", "<f4"),  # See `Graph.echoes`.
        ("term_count", "<i4"),
    ]
)
"""Databases store these records, and the packed terms."""
TERM_TYPE = np.dtype("<u4")
SETTINGS = EventSettings()
MAX_HEADLINE_LENGTH = 200
# Character 4-grams match inflections, compounds and spellings in any language.
_SPACED_TERMS = TermSettings(ngrams=1, shortest_piece=4, longest_piece=4, piece_weight=0.6, name_weight=1.3)
_UNSPACED_TERMS = TermSettings(ngrams=2)
_UNSPACED_RUN = re.compile(f"[{UNSPACED_RANGES}]{{2}}")
_PUBLISHER_SUFFIX = re.compile(r"[-|–—] (?<=.{25} . )(?:[^ |]+ ){0,3}[^ |]+$")
_MAX_STOP_WORD_LENGTH = 4
_PRIOR_FEED_STORIES = 10
_REFERENCE_DENSITY, _MIN_DENSITY = 400, 300
_PRIOR_ECHO_STORIES, _REFERENCE_ECHO_SHARE, _MIN_ECHO_SHARE = 30, 0.4, 0.05
_COLD_START_PENALTY, _COLD_START_STORIES = 0.6, 20
_DAY = 86400


class Headlines(NamedTuple):
    """Stories as `STORY_RECORD`s, and their packed terms in the same order."""

    records: Array
    terms: Array

    def select(self, mask: Array) -> Headlines:
        return Headlines(self.records[mask], self.terms[np.repeat(mask, self.records["term_count"])])

    def split_hashes(self) -> list[Array]:
        """Return each story's term hashes."""
        return np.split(self.terms & HASH_MASK, np.cumsum(self.records["term_count"])[:-1])


def concatenate_headlines(parts: Sequence[Headlines]) -> Headlines:
    return Headlines(
        np.frombuffer(b"".join(part.records.tobytes() for part in parts), STORY_RECORD),
        np.concatenate([np.empty(0, TERM_TYPE), *(part.terms for part in parts)]),
    )


def _extract_hashes(titles: Sequence[str]) -> tuple[Array, Array, Array]:
    """Return each title's number of terms, and all terms' hashes and strengths in the order of `titles`."""
    titles = [
        _PUBLISHER_SUFFIX.sub("", title) if " - " in title or " | " in title or not title.isascii() else title
        for title in titles
    ]
    stories = Stories.from_texts(None, titles)
    unspaced_rows = [
        row for row, title in enumerate(titles) if not title.isascii() and _UNSPACED_RUN.search(title)
    ]
    offsets, hashes, strengths, _ = extract_terms(stories, _SPACED_TERMS)
    counts = np.diff(offsets)
    if unspaced_rows:
        rows, unspaced = (
            np.repeat(np.arange(len(titles)), counts),
            extract_terms(stories[np.array(unspaced_rows)], _UNSPACED_TERMS),
        )
        counts[unspaced_rows] = np.diff(unspaced.offsets)
        is_kept = ~np.isin(rows, unspaced_rows)
        order = np.argsort(
            np.r_[rows[is_kept], np.repeat(unspaced_rows, counts[unspaced_rows])], kind="stable"
        )
        hashes = np.r_[hashes[is_kept], unspaced.hashes][order]
        strengths = np.r_[strengths[is_kept], unspaced.strengths][order]
    return counts, hashes & HASH_MASK, strengths


@cache
def _get_stop_mask(language: str | None) -> Array:
    """Return a mask [hash] of the terms of short stop words. Longer ones share n-grams with other words."""
    words = [word for word in get_stop_words(language) if len(word) <= _MAX_STOP_WORD_LENGTH]
    mask = np.zeros(HASH_MASK + 1, bool)
    mask[_extract_hashes(["a", "s", *words])[1]] = True
    return mask


def vectorize_titles(
    records: Array, titles: Sequence[str], languages: Sequence[str | None], context: Headlines
) -> tuple[Headlines, Array]:
    """Return `records` with TF-IDF vectors of `titles`, and the term counts [hash] with `context`'s."""
    records["term_count"], terms, strengths = _extract_hashes(titles)
    counts = np.zeros(HASH_MASK + 1, np.int32)
    for part in (context.terms, terms):
        event_kernels.count_terms(part, counts)
    codes = {language: code for code, language in enumerate(set(languages))}
    event_kernels.pack_terms(
        (compute_offsets(records["term_count"]), terms, strengths.astype(np.float32)),
        (counts, len(records) + len(context.records)),
        np.stack(list(map(_get_stop_mask, codes))),
        np.array([codes[language] for language in languages]),
        SETTINGS,
    )
    return Headlines(records, terms), counts


def _set_feed_similarities(stories: StoryColumns, terms: Array, is_new: Array) -> None:
    members = np.flatnonzero(np.isin(stories.feeds, stories.feeds[is_new]))
    members = members[np.argsort(stories.feeds[members], kind="stable")]
    _, counts = np.unique(stories.feeds[members], return_counts=True)
    centroid, offsets = np.zeros(HASH_MASK + 1, np.int32), compute_offsets(counts)
    event_kernels.sum_feed_similarities(stories, terms, members, offsets, centroid, stories.feed_similarities)
    stories.feed_similarities[members] /= np.repeat(counts + _PRIOR_FEED_STORIES, counts)


def _build_graph(
    headlines: Headlines, order: Array, is_new: Array, new_terms: Array, term_counts: Array
) -> Graph:
    """Return the edges of the stories that `is_new` marks. Both number the stories as `order` does."""
    records, offsets = headlines.records, compute_offsets(headlines.records["term_count"])
    columns = (records[name][order] for name in ("published", "feed_id", "category_id", "confidence"))
    stories = StoryColumns(*columns, offsets[order], offsets[order + 1], np.zeros(len(order)))  # type: ignore[call-arg]
    _set_feed_similarities(stories, headlines.terms, is_new)
    is_used = np.zeros(HASH_MASK + 1, bool)
    is_used[new_terms & HASH_MASK] = True
    hashes = np.flatnonzero(is_used)
    posting_offsets = compute_offsets(term_counts[hashes])
    index = InvertedIndex(
        is_used,
        np.empty(posting_offsets[-1], np.uint32),
        np.zeros((HASH_MASK + 1, 2), np.int32),
        np.zeros(len(headlines.terms), np.int32),
    )
    index.ranges[hashes] = posting_offsets[:-1, None]
    event_kernels.fill_postings(stories, headlines.terms, index, SETTINGS)
    shape = (int(is_new.sum()), MAX_EDGES)
    graph = Graph(
        np.where(is_new, np.cumsum(is_new) - 1, -1),
        np.zeros(shape[0], np.int32),
        np.empty(shape, np.int32),
        np.empty(shape, np.float32),
        np.zeros(shape[0], np.float32),
    )
    scratch = np.zeros(len(order), np.int64), np.zeros(len(order) + 1, np.uint32)
    event_kernels.build_graph(stories, headlines.terms, index, graph, SETTINGS, scratch)
    return graph


def _compute_threshold_scales(new: Array, context: Array, sorted_times: Array) -> Array:
    """Return the factor on the thresholds for each record of `new`."""
    earliest, latest = np.searchsorted(sorted_times, [new["published"] - _DAY, new["published"] + _DAY + 1])
    density = (latest - earliest + _MIN_DENSITY) / (_REFERENCE_DENSITY + _MIN_DENSITY)
    is_echo = np.concatenate([new["echo"], context["echo"]]) > SETTINGS.echo_similarity
    _, feeds = np.unique(np.concatenate([new["feed_id"], context["feed_id"]]), return_inverse=True)
    prior = _PRIOR_ECHO_STORIES
    overall = (is_echo.sum() + prior * _REFERENCE_ECHO_SHARE) / (len(is_echo) + prior)
    shares = (np.bincount(feeds, is_echo) + prior * overall) / (np.bincount(feeds) + prior)
    echo_ratio = shares[feeds[: len(new)]].clip(_MIN_ECHO_SHARE) / _REFERENCE_ECHO_SHARE
    # A new archive cannot yet tell common words from rare ones.
    uncertainty = 1 + _COLD_START_PENALTY * _COLD_START_STORIES / (_COLD_START_STORIES + len(is_echo))
    scales: Array = uncertainty * density**SETTINGS.density_slope / echo_ratio**SETTINGS.echo_slope
    return scales


def cluster_headlines(
    new: Headlines, group_ids: Array, context: Headlines, term_counts: Array, last_event_id: int
) -> None:
    """Set `event_id` and `event_start` in those records of `new` whose `event_id` is 0.

    A first pass joins each story to the most similar event so far. Then the events that this batch started
    may merge into others, and each new story chooses again with the whole batch in view.

    Parameters:
        new: the stories to assign, and any whose event is already decided.
        group_ids: [new story]. Stories with the same value are duplicates, and get one event.
        context: the stored stories to compare with. With `new`, at most 2**HASH_BITS.
        term_counts: the second result of `vectorize_titles` for `new` and `context`.
        last_event_id: new events are numbered from the next, in order of publication.
    """
    headlines = concatenate_headlines([context, new])
    order = np.lexsort((headlines.records["id"], headlines.records["published"]))
    published, event_ids, event_starts = (
        headlines.records[name][order] for name in ("published", "event_id", "event_start")
    )
    is_new = event_ids == 0
    if not len(stories := np.flatnonzero(is_new)):
        return
    graph = _build_graph(headlines, order, is_new, new.terms, term_counts)
    stored_ids, stored_labels = np.unique(event_ids[~is_new], return_inverse=True)
    new_rows = order[stories] - len(context.records)
    passes = (
        (SETTINGS.join_threshold, False),
        *[(SETTINGS.merge_threshold, True)] * 2,
        (SETTINGS.final_threshold, False),
    )
    label_count = len(stored_ids) + len(passes) * len(stories)
    partition = Partition(
        np.full(len(order), UNASSIGNED),
        np.bincount(stored_labels, minlength=label_count),
        np.full(label_count, np.iinfo(np.int64).max),
    )
    partition.labels[~is_new] = stored_labels
    np.minimum.at(partition.start_times, stored_labels, event_starts[~is_new])
    new.records["echo"][new_rows] = graph.echoes
    scales = _compute_threshold_scales(new.records, context.records, published)[new_rows]
    scratch = np.zeros((label_count, 3)), np.zeros(label_count, np.int64)
    for number, (threshold, is_merge) in enumerate(passes):
        keys = partition.labels[stories] if is_merge else group_ids[new_rows]
        movable = np.flatnonzero(keys >= len(stored_ids)) if is_merge else np.arange(len(stories))
        ranks = _rank_by_first_occurrence(keys[movable])
        members, offsets = movable[np.argsort(ranks, kind="stable")], compute_offsets(np.bincount(ranks))
        units = stories[members], offsets, threshold * scales[members[offsets[:-1]]]
        first_label = len(stored_ids) + number * len(stories)
        event_kernels.move_units(published, graph, units, partition, first_label, is_merge, SETTINGS, scratch)
    labels = partition.labels[stories]
    is_stored = labels < len(stored_ids)
    new.records["event_id"][new_rows[is_stored]] = stored_ids[labels[is_stored]]
    new_ids = last_event_id + 1 + _rank_by_first_occurrence(labels[~is_stored])
    new.records["event_id"][new_rows[~is_stored]] = new_ids
    new.records["event_start"][new_rows] = partition.start_times[labels]


def _rank_by_first_occurrence(keys: Array) -> Array:
    """Renumber `keys` from 0, in the order in which they first occur."""
    _, first_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_indices))[inverse]
