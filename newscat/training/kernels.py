"""Counting and pruning kernels. A table is dense, or has the entries of a `pattern`; see `heads.Head`."""

import numpy as np

from newscat.training.heads import OptionalPattern, Pattern
from newscat.utils.jit import Array, borrow_arrays, kernel, prefetch

RADIX_BUCKETS = 2**8 + 2**12
_PREFETCH_DISTANCE = 16
_MEDIAN_SAMPLE = 16


@kernel
def merge_counts(left: tuple[Array, Array], right: tuple[Array, Array], merged: tuple[Array, Array]) -> int:
    """Merge two lists of (sorted distinct hashes, counts); return the merged length."""
    (left_hashes, left_counts), (right_hashes, right_counts), (hashes, counts) = left, right, merged
    left_index = right_index = size = np.uint64(0)
    while left_index < len(left_hashes) and right_index < len(right_hashes):
        first, second = left_hashes[left_index], right_hashes[right_index]
        from_left, from_right = np.uint64(first <= second), np.uint64(second <= first)
        hashes[size] = min(first, second)
        counts[size] = left_counts[left_index] * from_left + right_counts[right_index] * from_right
        left_index += from_left
        right_index += from_right
        size += np.uint64(1)
    for rest_hashes, rest_counts, start in ((*left, left_index), (*right, right_index)):
        for index in range(start, np.uint64(len(rest_hashes))):
            hashes[size], counts[size] = rest_hashes[index], rest_counts[index]
            size += np.uint64(1)
    return int(size)


@kernel
def _sort_by_digit(hashes: Array, shift: int, starts: Array, ordered: Array) -> None:
    """One stable radix sort pass. `starts` has one counter per digit value, a power of two in all."""
    mask = len(starts) - 1
    for digit in range(len(starts)):
        starts[digit] = 0
    for value in hashes:
        starts[np.uint64(value >> shift & mask)] += 1
    offset = 0
    for digit in range(len(starts)):
        offset, starts[digit] = offset + starts[digit], offset
    for value in hashes:
        bucket = np.uint64(value >> shift & mask)
        ordered[np.uint64(starts[bucket])] = value
        starts[bucket] += 1


@kernel
def radix_sort(hashes: Array, counters: Array, ordered: Array, scratch: Array) -> None:
    """Sort `hashes` into `ordered`: by the top 8 bits, then each cache-sized bucket by the rest."""
    ends, starts, start = counters[: 2**8], counters[2**8 :], 0
    _sort_by_digit(hashes, 24, ends, ordered)
    for end in ends:
        if end > start + 1:
            _sort_by_digit(ordered[start:end], 0, starts, scratch)
            _sort_by_digit(scratch[: end - start], 12, starts, ordered[start:end])
        start = end


@kernel
def count_runs(hashes: Array, counts: Array) -> int:
    """Reduce sorted `hashes` to the distinct ones, in place; return how many there are."""
    last, run = 0, 0
    previous = hashes[0]
    for index in range(len(hashes)):
        current = hashes[index]
        is_new = current != previous
        last += is_new
        run = run * (1 - is_new) + 1
        hashes[np.uint64(last)], counts[np.uint64(last)], previous = current, run, current
    return last + 1


@kernel
def copy_rows(source: tuple[Array, ...], rows: Array, target: tuple[Array, ...], destinations: Array) -> None:
    """Copy `rows` of `source` to the rows `destinations` of `target`, whose offsets are already set."""
    (offsets, ids, strengths), (new_offsets, new_ids, new_strengths) = source, target
    for index in range(len(rows)):
        prefetch(new_offsets, destinations[min(index + 8, len(rows) - 1)])
        upcoming = new_offsets[destinations[min(index + 4, len(rows) - 1)]]
        for step in range(0, 64, 16):
            prefetch(new_ids, upcoming + step)
        prefetch(new_strengths, upcoming)
        start, written = np.uint64(offsets[rows[index]]), np.uint64(new_offsets[destinations[index]])
        size = np.uint64(offsets[rows[index] + 1]) - start
        for step in range(size):
            new_ids[written + step] = ids[start + step]
        for step in range(size):
            new_strengths[written + step] = strengths[start + step]


@kernel
def find_first_occurrences(offsets: Array, ids: Array, seen: Array, first_ids: Array, rows: Array) -> int:
    """Write each term not yet `seen` to `first_ids` and its row to `rows`; return their count."""
    count = 0
    for row in range(len(offsets) - 1):
        for term in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            first_ids[np.uint64(count)], rows[np.uint64(count)] = ids[term], row
            count += 1 - seen[ids[term]]
            seen[ids[term]] = 1
    return count


@kernel
def _get_row(table: Array, pattern: OptionalPattern, term: int, class_count: int) -> tuple[int, int]:
    """The range of a term's entries in the flattened `table`."""
    if pattern is None:
        return term * table.shape[1], term * table.shape[1] + class_count
    return pattern[0][term], pattern[0][term + 1]


@kernel
def _get_class(pattern: OptionalPattern, start: int, entry: int) -> np.uint64:
    """The class of `entry`, in the row that begins at `start`."""
    if pattern is None:
        return np.uint64(entry - start)
    return np.uint64(pattern[1][entry])


@kernel
def _search_row(pattern: Pattern, term: int, column: int) -> int:
    starts, classes = pattern
    low, end = starts[term], starts[term + 1]
    high = min(end, low + column)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if classes[middle] < column else (low, middle)
    return low if low < end and classes[low] == column else -1


@kernel
def _find_entry(table: Array, pattern: OptionalPattern, term: int, column: int) -> int:
    """The index of [term, column] in the flattened `table`, or -1 if `pattern` lacks it."""
    if pattern is None:
        width: int = table.shape[1]
        return term * width + column
    return _search_row(pattern, term, column)


@kernel
def count_by_class(
    offsets: Array,
    ids: Array,
    head_targets: tuple[Array, ...],
    counts: Array,
    pattern: OptionalPattern = None,
) -> None:
    """Add each row's weight to `counts` [term, class], for its terms and classes."""
    labels, weights, target_starts, targets = head_targets
    width, last, flat = counts.shape[1], len(ids) - 1, counts.reshape(-1)
    for row in range(len(labels)):
        weight, label = weights[row], labels[row]
        for target in range(target_starts[label], target_starts[label + 1] if weight else 0):
            column = targets[target]
            for term in range(offsets[row], offsets[row + 1]):
                prefetch(counts, ids[np.uint64(min(term + 2 * _PREFETCH_DISTANCE, last))] * width)
                entry = _find_entry(counts, pattern, ids[np.uint64(term)], column)
                if entry >= 0:
                    flat[np.uint64(entry)] += weight


@kernel
def compute_self_influence(
    features: tuple[Array, ...],
    head_targets: tuple[Array, ...],
    counts: Array,
    pattern: OptionalPattern,
    rates: Array,
    output: Array,
) -> None:
    """Write each story's naive Bayes score minus its leave-one-out score to `output`.

    `rates` are the classes' balancing factors divided by the smoothing.
    """
    offsets, ids, values = features
    labels, weights, target_starts, targets = head_targets
    one, last, flat = np.float32(1), len(ids) - 1, counts.reshape(-1)
    for row in range(len(labels)):
        column, total = targets[target_starts[labels[row]]] if weights[row] else 0, np.float32(0)
        for term in range(offsets[row], offsets[row + 1] if weights[row] else 0):
            prefetch(counts, ids[min(term + 32, last)] * counts.shape[1] + column)
            entry = _find_entry(counts, pattern, ids[term], column)
            if entry >= 0:
                count_without_row = max(flat[entry] - weights[row], np.float32(0))
                total += values[term] * np.log(
                    (one + flat[entry] * rates[column]) / (one + count_without_row * rates[column])
                )
        output[row] = total


@kernel
def compute_divergences(
    counts: Array, pattern: OptionalPattern, factors: Array, priors: Array, output: Array
) -> None:
    """Write each term's KL divergence from the pseudo-counts `priors` [class]; 0 if it has no counts."""
    flat, prior_total = counts.reshape(-1), 0.0
    for prior in priors:
        prior_total += prior
    for term in range(len(output)):
        total, log_ratios = 0.0, 0.0
        start, end = _get_row(counts, pattern, term, len(factors))
        for entry in range(start, end):
            if flat[np.uint64(entry)] > 0:
                column = _get_class(pattern, start, entry)
                count = flat[np.uint64(entry)] * factors[column]
                total += count
                log_ratios += (count + priors[column]) * np.log(np.float32(1) + count / priors[column])
        divergence = log_ratios / (total + prior_total) - np.log(1 + total / prior_total)
        output[term] = max(divergence, 1e-4) if total else 0


@kernel
def add_log_likelihoods(
    counts: Array, pattern: OptionalPattern, term_count: int, rates: Array, factor: float, output: Array
) -> None:
    """Add `factor` times the smoothed log P(term | class), up to a constant per term, to `output`."""
    flat, flat_output = counts.reshape(-1), output.reshape(-1)
    for term in range(term_count):
        start, end = _get_row(counts, pattern, term, len(rates))
        for entry in range(start, end):
            if flat[np.uint64(entry)] > 0:
                rate = flat[np.uint64(entry)] * rates[_get_class(pattern, start, entry)]
                flat_output[np.uint64(entry)] += np.float32(factor) * np.log(np.float32(1) + rate)


@kernel
def _estimate_median(row: Array, size: int) -> np.float32:
    """The median of a row, or of a sample of a long one."""
    stride = (size + _MEDIAN_SAMPLE - 1) // _MEDIAN_SAMPLE
    half, median = (size + stride - 1) // stride // 2, np.float32(np.inf)
    for first in range(0, size, stride):
        not_above = 0
        for second in range(0, size, stride):
            not_above += row[np.uint64(second)] <= row[np.uint64(first)]
        median = min(median, row[np.uint64(first)] if not_above >= half else np.float32(np.inf))
    return median


@kernel
def prune_rows(
    table: Array,
    columns: Array,
    thresholds: Array,
    recentre: bool,
    output: tuple[Array, ...],
    pattern: OptionalPattern = None,
) -> int:
    """Write the entries of `table` whose magnitude exceeds `thresholds` [term]; return their count.

    Softmax is invariant to shifting a row, so `recentre` first subtracts the median of each full row.
    """
    sizes, kept_columns, kept_values = output
    flat, kept_count = borrow_arrays(table).reshape(-1), 0
    for term in range(len(thresholds)):
        offset = kept_count
        if thresholds[term] < np.inf:
            start, end = _get_row(table, pattern, term, len(columns))
            is_shifted = recentre and end - start == len(columns)
            shift = _estimate_median(flat[start:end], len(columns)) if is_shifted else np.float32(0)
            for entry in range(start, end):
                value = kept_values[np.uint64(kept_count)] = flat[np.uint64(entry)] - shift
                kept_columns[np.uint64(kept_count)] = columns[_get_class(pattern, start, entry)]
                kept_count += abs(value) > thresholds[term]
        sizes[term] = kept_count - offset
    return kept_count
