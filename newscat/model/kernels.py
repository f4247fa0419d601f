"""Scoring kernels. They do not check bounds; `vocabulary` and `weights` validate the arrays."""

import numpy as np

from newscat.utils.jit import LANES, Array, add_lanes, approximate_exp, kernel, prefetch

SENTINELS = 4
_PREFETCH_DISTANCE = 24


@kernel
def look_up_terms(
    terms: tuple[Array, ...], sorted_hashes: Array, buckets: Array, shift: int, rows: tuple[Array, ...]
) -> None:
    """Write to `rows` the terms found in `sorted_hashes`, as indices. `buckets` indexes its leading bits."""
    offsets, hashes, strengths = terms
    kept_offsets, ids, kept_strengths = rows
    size, last = len(sorted_hashes) - SENTINELS, len(hashes) - 1
    kept_count = kept_offsets[0] = 0
    for row in range(len(offsets) - 1):
        for term in range(offsets[row], offsets[row + 1]):
            prefetch(buckets, hashes[np.uint64(min(term + 2 * _PREFETCH_DISTANCE, last))] >> shift)
            prefetch(
                sorted_hashes,
                buckets[np.uint64(hashes[np.uint64(min(term + _PREFETCH_DISTANCE, last))] >> shift)],
            )
            term_hash = hashes[np.uint64(term)]
            start = index = np.int64(buckets[np.uint64(term_hash >> shift)])
            # Branchless, except in the rare bucket with more than SENTINELS - 1 hashes.
            for step in range(SENTINELS - 1):
                index += sorted_hashes[np.uint64(start + step)] < term_hash
            while sorted_hashes[np.uint64(index)] < term_hash:
                index += 1
            ids[np.uint64(kept_count)] = index
            kept_strengths[np.uint64(kept_count)] = strengths[np.uint64(term)]
            kept_count += (sorted_hashes[np.uint64(index)] == term_hash) & (index < size)
        kept_offsets[row + 1] = kept_count


@kernel
def normalize_rows(rows: tuple[Array, ...], scales: Array, values: Array, known_counts: Array) -> None:
    """Write strength × scale to `values`, L2-normalized by row, and each row's non-zero count."""
    offsets, ids, strengths = rows
    last = np.uint64(max(offsets[-1] - 1, 0))
    for row in range(len(offsets) - 1):
        start, end = np.uint64(offsets[row]), np.uint64(offsets[row + 1])
        squared_norm, count = np.float32(1e-20), 0
        for term in range(start, end):
            prefetch(scales, ids[min(term + np.uint64(_PREFETCH_DISTANCE), last)])
            value = values[term] = scales[ids[term]] * np.float32(strengths[term])
            squared_norm += value * value
            count += value > 0
        factor = np.float32(1) / np.sqrt(squared_norm)
        for term in range(start, end):
            values[term] *= factor
        known_counts[row] = count


@kernel
def accumulate_sparse(
    rows: tuple[Array, ...], weights: tuple[Array, ...], dense_indices: Array, dense: Array, sums: Array
) -> None:
    """Add to `sums[row, column]` the product of the rows and the sparse weights.

    `dense_indices` is empty, or gives each term's row in `dense`, a copy of its weights; -1 if it has none.
    """
    offsets, ids, values = rows
    starts, columns, levels = weights
    last = offsets[-1] - 1
    for row in range(len(offsets) - 1):
        total = sums[row]
        for term in range(offsets[row], offsets[row + 1]):
            prefetch(starts, ids[np.uint64(min(term + _PREFETCH_DISTANCE, last))])
            upcoming = starts[ids[np.uint64(min(term + _PREFETCH_DISTANCE // 2, last))]]
            prefetch(columns, upcoming)
            prefetch(levels, upcoming)
            term_id, value = np.uint64(ids[np.uint64(term)]), values[np.uint64(term)]
            if len(dense_indices) and dense_indices[term_id] >= 0:
                dense_row = np.uint64(dense_indices[term_id])
                for column in range(np.uint64(len(total))):
                    total[column] += value * np.float32(dense[dense_row, column])
                continue
            for entry in range(np.uint64(starts[term_id]), np.uint64(starts[term_id + np.uint64(1)])):
                total[columns[entry]] += value * np.float32(levels[entry])


@kernel
def accumulate_dense(rows: tuple[Array, ...], levels: Array, sums: Array) -> None:
    """Like `accumulate_sparse`, bit for bit, from dense `levels` [term, column] padded to LANES."""
    offsets, ids, values = rows
    last, width = offsets[-1] - 1, levels.shape[1]
    for row in range(len(offsets) - 1):
        end = offsets[row + 1]
        # Two terms in each pass over the sums; an odd last term is paired with a zero.
        for term in range(offsets[row], end, 2):
            for ahead in range(_PREFETCH_DISTANCE, _PREFETCH_DISTANCE + 2):
                upcoming = ids[np.uint64(min(term + ahead, last))] * width
                prefetch(levels, upcoming)
                prefetch(levels, upcoming + width - 1)
            first, second = np.uint64(term), np.uint64(min(term + 1, end - 1))
            first_start, first_value = ids[first] * width, values[first]
            second_start, second_value = ids[second] * width, values[second] * np.float32(second > first)
            for lane in range(0, width, LANES):
                add_lanes(sums, row * width + lane, levels, first_start + lane, first_value)
                add_lanes(sums, row * width + lane, levels, second_start + lane, second_value)


@kernel
def dequantize_sums(sums: Array, steps: Array, biases: Array) -> None:
    """Multiply `sums` [story, column] by `steps` [category] and add `biases`, in place."""
    for row in range(len(sums)):
        for column in range(np.uint64(len(steps))):
            sums[row, column] = sums[row, column] * steps[column] + biases[column]


@kernel
def compute_softmax(scores: Array, maxima: Array, factors: Array, output: Array) -> None:
    """Write the softmax of each story's `scores` [story, category] times its factor, given its maximum."""
    for story in range(len(scores)):
        maximum, factor, total = maxima[story], factors[story], np.int64(0)
        for column in range(np.uint64(scores.shape[1])):
            # The fourth power of a fourth root is more precise, which matters in a sum of thousands.
            logit = max((scores[story, column] - maximum) * factor, np.float32(-60))
            root = approximate_exp(logit * np.float32(0.25))
            value = output[story, column] = (root * root) * (root * root)
            # A sum of integers is vectorized, unlike one of floats.
            total += np.int32(value * np.float32(2**30))
        scale = np.float32(2**30 / total)
        for column in range(np.uint64(scores.shape[1])):
            output[story, column] *= scale


@kernel
def select_subcategories(probabilities: Array, branches: Array, paths: Array) -> None:
    """Replace each top category in `paths` by the most probable column in `branches[top]`, if any."""
    for story in range(np.uint64(len(paths))):
        max_probability, best = np.float32(-1), paths[story]
        for column in range(branches[best, 0], branches[best, 1] if best >= 0 else 0):
            probability = probabilities[np.uint64(column), story]
            best += (column - best) * (probability > max_probability)
            max_probability = max(max_probability, probability)
        paths[story] = best


@kernel
def scatter_rows(starts: Array, columns: Array, values: Array, table: Array) -> None:
    """Copy a CSR table into the dense `table`."""
    for term in range(len(table)):
        for entry in range(np.uint64(starts[term]), np.uint64(starts[term + 1])):
            table[term, columns[entry]] = values[entry]


@kernel
def append_rows(
    starts: Array, columns: Array, values: Array, cursors: Array, all_columns: Array, all_values: Array
) -> None:
    """Append each row of a CSR table to the same row of a wider one, at `cursors`."""
    for term in range(len(starts) - 1):
        for entry in range(starts[term], starts[term + 1]):
            all_columns[cursors[term]], all_values[cursors[term]] = columns[entry], values[entry]
            cursors[term] += 1
