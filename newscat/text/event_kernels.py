"""Compiled loops of event clustering: an inverted index, a similarity graph, and local moving.

Stories are numbered in order of publication. A packed term is a uint32: its weight above `HASH_BITS` of hash.
A posting has a story's number in place of the hash.
"""

from typing import NamedTuple

import numpy as np

from newscat.utils.jit import Array, borrow_arrays, kernel, prefetch

HASH_BITS = 18
HASH_MASK = 2**HASH_BITS - 1
UNIT_WEIGHT = 2 ** (32 - HASH_BITS) - 1
MAX_EDGES = 40
UNASSIGNED = -1
_DAY = 86400
_MAX_PRODUCT = 2**40


class EventSettings(NamedTuple):
    """Chosen on the `tune` streams of the events benchmark. Similarities are cosines."""

    window: int = 3 * _DAY
    """The maximum seconds between a story and the first story of its event."""
    max_postings: int = 16
    """A term is compared with this many of its occurrences, the nearest in time."""
    prior_count: int = 6
    prior_stories: int = 200
    """Pseudo-counts of document frequencies, which make terms weigh alike in a new archive."""
    max_share: float = 0.06
    """No term counts as commoner than this, so that an event which fills the archive keeps its own words."""
    stop_term_share: float = 0.2
    """A stop word counts as if this further share of all stories had it."""
    min_terms: float = 36.0
    """A headline with fewer terms has a shorter vector, since one shared word is little evidence."""
    min_weight: int = UNIT_WEIGHT // 18
    """Lighter terms add almost nothing to a similarity, and are not indexed."""
    min_similarity: float = 0.035
    category_penalty: float = 0.4
    """The similarity lost between stories that are certainly in different top categories."""
    template_similarity: float = 0.03
    template_penalty: float = 2.5
    """A story's mean similarity within its feed, beyond `template_similarity`, is owed to a template such as
    "Episode 12". This multiple of it is subtracted from its similarities there."""
    same_feed_decay: float = 6.5
    """Per squared day. A feed's similar headline on another day is usually the next edition of a series."""
    half_life: float = 0.73
    """The days since an event's nearest story at which its score has fallen halfway to `min_time_factor`."""
    min_time_factor: float = 0.25
    cohesion: float = 0.14
    """The assumed similarity within an event, from which the norm of its centroid follows."""
    nearest_share: float = 0.3
    """The weight in a score of the most similar story, against the centroid."""
    max_gain: float = 1.45
    """A score is at most this multiple of the most similar story's, so that copies do not add up."""
    join_threshold: float = 0.19
    merge_threshold: float = 0.24
    final_threshold: float = 0.14
    echo_similarity: float = 0.25
    """An echo is a story this similar to an earlier one of another feed."""
    echo_slope: float = 0.3
    """Thresholds fall with this power of a feed's share of echoes. Where few stories have a true match, as
    in blogs, a weak match is more likely to be chance."""
    density_slope: float = 0.13
    """Thresholds grow with this power of the stories per day, as do the similarities that arise by chance."""


class StoryColumns(NamedTuple):
    """Arrays [story]."""

    published: Array
    feeds: Array
    """0 for none."""
    categories: Array
    confidences: Array
    term_starts: Array
    term_ends: Array
    feed_similarities: Array
    """The mean similarity to the other stories of its feed."""


class InvertedIndex(NamedTuple):
    is_used: Array
    """By hash: whether a new story has the term. Other terms are not indexed."""
    postings: Array
    ranges: Array
    """[hash, (start, end)] in `postings`."""
    positions: Array
    """By packed term: the offset of its own posting."""


class Graph(NamedTuple):
    """Each story's edges are the first `edge_counts` of its row in arrays [row, MAX_EDGES]."""

    rows: Array
    """By story; negative for a stored story, which has no edges."""
    edge_counts: Array
    neighbors: Array
    similarities: Array
    echoes: Array
    """By row: the highest similarity to an earlier story of another feed."""


class Partition(NamedTuple):
    labels: Array
    """By story: the index of its event, or UNASSIGNED."""
    sizes: Array
    start_times: Array
    """Like `sizes`, by label."""


@kernel
def count_terms(terms: Array, counts: Array) -> None:
    """Add the occurrences of each hash in the packed `terms` to `counts` [2**HASH_BITS]."""
    for term in terms:
        counts[term & np.uint32(HASH_MASK)] += 1


@kernel
def pack_terms(
    terms: tuple[Array, Array, Array],
    frequencies: tuple[Array, int],
    stop_masks: Array,
    languages: Array,
    settings: EventSettings,
) -> None:
    """Turn hashes into packed terms, whose weights are each story's normalized TF-IDF vector.

    `terms` is each story's offset [story + 1], the hashes, and their float32 strengths, which it overwrites.
    `frequencies` is the counts [hash] and the number of stories. `languages` [story] selects a row of
    `stop_masks` [language, hash].
    """
    (offsets, hashes, weights), (counts, story_count) = borrow_arrays(terms), frequencies
    for story in range(len(languages)):
        start, end, squared_norm = np.uint64(offsets[story]), np.uint64(offsets[story + 1]), 1e-9
        for offset in range(start, end):
            share = (counts[hashes[offset]] + settings.prior_count) / (story_count + settings.prior_stories)
            is_stop_term = stop_masks[languages[story], hashes[offset]]
            share = share + settings.stop_term_share if is_stop_term else min(share, settings.max_share)
            weights[offset] *= -np.log(np.float32(min(share, 0.99)))
            squared_norm += weights[offset] ** 2
        scale = UNIT_WEIGHT * np.sqrt(min(1, (end - start) / settings.min_terms) / squared_norm)
        for offset in range(start, end):
            hashes[offset] |= np.uint32(weights[offset] * scale) << HASH_BITS


@kernel
def sum_feed_similarities(
    stories: StoryColumns, terms: Array, members: Array, feed_offsets: Array, centroid: Array, sums: Array
) -> None:
    """Write to `sums` [story] the total similarity of each of `members` to the others of its feed.

    `feed_offsets` [feed + 1] delimits each feed's run in `members`. `centroid` is zeros [2**HASH_BITS].
    """
    stories, terms = borrow_arrays((stories, terms))
    for feed in range(len(feed_offsets) - 1):
        for step in range(3):  # Add up the centroid, multiply by it, and clear it.
            for story in members[feed_offsets[feed] : feed_offsets[feed + 1]]:
                product = 0
                for term in terms[stories.term_starts[story] : stories.term_ends[story]]:
                    term_hash, weight = term & np.uint32(HASH_MASK), np.int64(term >> HASH_BITS)
                    if step == 1:
                        product += weight * (centroid[term_hash] - weight)
                    else:
                        centroid[term_hash] = centroid[term_hash] + weight if step == 0 else 0
                sums[story] += product / UNIT_WEIGHT**2


@kernel
def fill_postings(stories: StoryColumns, terms: Array, index: InvertedIndex, settings: EventSettings) -> None:
    """Fill `index`, in which each hash's range starts empty."""
    stories, terms, index = borrow_arrays((stories, terms, index))
    for story in range(len(stories.published)):
        for offset in range(np.uint64(stories.term_starts[story]), np.uint64(stories.term_ends[story])):
            term_hash = terms[offset] & np.uint32(HASH_MASK)
            if index.is_used[term_hash] and terms[offset] >> HASH_BITS >= settings.min_weight:
                end = index.ranges[term_hash, 1]
                index.postings[np.uint32(end)] = terms[offset] - term_hash + story
                index.positions[offset], index.ranges[term_hash, 1] = end, end + 1


@kernel
def _adjust_similarity(
    cosine: float, stories: StoryColumns, story: int, other: np.int64, settings: EventSettings
) -> float:
    if stories.feeds[story] == stories.feeds[other] != 0:
        days = (stories.published[story] - stories.published[other]) / _DAY
        template = max(0, stories.feed_similarities[story] - settings.template_similarity)
        cosine = max(cosine - settings.template_penalty * template, 1e-3)
        cosine /= 1 + settings.same_feed_decay * days * days
    if stories.categories[story] != stories.categories[other]:
        cosine *= 1 - settings.category_penalty * stories.confidences[story] * stories.confidences[other]
    return cosine


@kernel
def build_graph(
    stories: StoryColumns,
    terms: Array,
    index: InvertedIndex,
    graph: Graph,
    settings: EventSettings,
    scratch: tuple[Array, Array],
) -> None:
    """Fill `graph` with the most similar stories within the time window.

    `scratch` is int64 zeros [story] and uint32 [story + 1].
    """
    stories, terms, index, graph, scratch = borrow_arrays((stories, terms, index, graph, scratch))
    _, postings, ranges, positions = index
    products, candidates = scratch
    for story in range(len(graph.rows)):
        row = graph.rows[story]
        if row < 0:
            continue
        first = np.searchsorted(stories.published, stories.published[story] - settings.window)
        last = np.searchsorted(stories.published, stories.published[story] + settings.window + 1) - 1
        # Each story's dot products start from a higher zero, which saves clearing the previous story's.
        zero, count = story * _MAX_PRODUCT, 0
        min_product = zero + int(settings.min_similarity * UNIT_WEIGHT**2)
        offsets = range(np.uint64(stories.term_starts[story]), np.uint64(stories.term_ends[story]))
        for offset in offsets:
            prefetch(postings, positions[offset])
            prefetch(ranges, 2 * (terms[offset] & HASH_MASK))
        for offset in offsets:
            term_hash, weight = terms[offset] & np.uint32(HASH_MASK), np.int64(terms[offset] >> HASH_BITS)
            if weight < settings.min_weight:
                continue
            end = max(
                positions[offset] + settings.max_postings // 2, ranges[term_hash, 0] + settings.max_postings
            )
            end = min(end, ranges[term_hash, 1])
            start = max(end - settings.max_postings, ranges[term_hash, 0])
            for posting in range(np.uint64(start), np.uint64(end)):
                other = postings[posting] & np.uint32(HASH_MASK)
                before = max(products[other], zero)
                products[other] = after = before + weight * np.int64(postings[posting] >> HASH_BITS)
                candidates[np.uint64(count)] = other
                count += int((before < min_product) & (after >= min_product))
        edge_count = 0
        for other in candidates[:count]:
            candidates[np.uint64(edge_count)] = other
            edge_count += (first <= other) & (other <= last) & (other != story)
        count = edge_count
        while edge_count > MAX_EDGES:  # Raise the minimum, but not so far that hardly an edge is left.
            higher_product, edge_count = min_product + (min_product - zero) // 2, 0
            for other in candidates[:count]:
                edge_count += products[other] >= higher_product
            if edge_count >= MAX_EDGES // 4:
                min_product = higher_product
        edge_count = 0
        for other in candidates[:count]:
            candidates[np.uint64(edge_count)] = other
            edge_count += products[other] >= min_product
        graph.edge_counts[row] = edge_count = min(edge_count, MAX_EDGES)
        for edge, other in enumerate(candidates[:edge_count]):
            cosine = (products[other] - zero) / UNIT_WEIGHT**2
            graph.neighbors[row, edge] = other
            graph.similarities[row, edge] = _adjust_similarity(
                cosine, stories, story, np.int64(other), settings
            )
            if other < story and not stories.feeds[story] == stories.feeds[other] != 0:
                graph.echoes[row] = max(graph.echoes[row], cosine)


@kernel
def _compute_score(links: Array, size: int, other_size: int, settings: EventSettings) -> float:
    """Estimate the cosine of two centroids from `links`: their edges' sum, maximum and minimum seconds."""
    pair_count = min(size, other_size) * min(max(size, other_size), settings.max_postings)
    squared_norms = (settings.cohesion + (1 - settings.cohesion) / size) * (
        settings.cohesion + (1 - settings.cohesion) / other_size
    )
    cosine = links[0] / pair_count / np.sqrt(squared_norms)
    score = min(cosine + settings.nearest_share * (links[1] - cosine), settings.max_gain * links[1])
    decay = 1 / (1 + (links[2] / _DAY / settings.half_life) ** 4)
    return float(score * (settings.min_time_factor + (1 - settings.min_time_factor) * decay))


@kernel
def move_units(
    published: Array,
    graph: Graph,
    units: tuple[Array, Array, Array],
    partition: Partition,
    first_label: int,
    is_merge: bool,
    settings: EventSettings,
    scratch: tuple[Array, Array],
) -> None:
    """Move each unit of stories to its best event, or to the unused label `first_label` + its index.

    `units` is the stories, each unit's offset in them [unit + 1], and each unit's threshold. With `is_merge`
    the units are whole events, and one that another has just joined stays.
    `scratch` is float zeros [label, 3] and integers [label].
    """
    graph, units, partition, scratch = borrow_arrays((graph, units, partition, scratch))
    members, offsets, thresholds = units
    labels, sizes, start_times = partition
    links, candidates = scratch
    for unit in range(len(thresholds)):
        stories = members[offsets[unit] : offsets[unit + 1]]
        old_label = labels[stories[0]]
        if old_label != UNASSIGNED:
            if is_merge and sizes[old_label] > len(stories):
                continue
            sizes[old_label] -= len(stories)
        for story in stories:
            labels[story] = UNASSIGNED
        count = 0
        for story in stories:
            row = graph.rows[story]
            for edge in range(graph.edge_counts[row]):
                other, similarity = graph.neighbors[row, edge], graph.similarities[row, edge]
                label = labels[other]
                if label == UNASSIGNED or abs(published[story] - start_times[label]) > settings.window:
                    continue
                if links[label, 0] == 0:
                    candidates[count], links[label, 1], links[label, 2] = label, 0, np.inf
                    count += 1
                links[label, 0] += similarity
                links[label, 1] = max(links[label, 1], similarity)
                links[label, 2] = min(links[label, 2], abs(published[story] - published[other]))
        best_label, best_score = first_label + unit, thresholds[unit]
        start_times[best_label] = published[stories[0]]
        for label in candidates[:count]:
            if links[label, 1] * settings.max_gain > best_score:
                score = _compute_score(links[label], len(stories), sizes[label], settings)
                if score > best_score:
                    best_label, best_score = label, score
            links[label, 0] = 0
        sizes[best_label] += len(stories)
        for story in stories:
            labels[story] = best_label
