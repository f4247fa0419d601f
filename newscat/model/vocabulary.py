"""The mapping from term hashes to ids, and stories as rows of ids."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from newscat.model import kernels
from newscat.text.terms import Terms
from newscat.utils.jit import Array


class TermRows(NamedTuple):
    """Story i has the terms `ids[offsets[i]:offsets[i + 1]]`."""

    offsets: Array
    ids: Array
    strengths: Array


class FeatureRows(NamedTuple):
    """A CSR matrix [story, term] with L2-normalized rows."""

    offsets: Array
    ids: Array
    values: Array


def scale_rows(rows: TermRows, scales: Array) -> tuple[FeatureRows, Array]:
    """Weight `rows` by `scales` [term]. Return the features and each story's non-zero term count."""
    values, known_counts = np.empty(len(rows.ids), np.float32), np.empty(len(rows.offsets) - 1, np.int32)
    kernels.normalize_rows(tuple(rows), scales, values, known_counts)
    return FeatureRows(rows.offsets, rows.ids, values), known_counts


@dataclass(frozen=True, eq=False)
class Vocabulary:
    hashes: Array
    """Sorted; a term's id is its index."""

    def __post_init__(self) -> None:
        if self.hashes.dtype != np.uint32 or (self.hashes[1:] <= self.hashes[:-1]).any():
            raise ValueError("the term hashes are not sorted")

    def __len__(self) -> int:
        return len(self.hashes)

    def __reduce__(self) -> tuple[type[Vocabulary], tuple[Array]]:
        return Vocabulary, (self.hashes,)

    @cached_property
    def _bucket_index(self) -> tuple[Array, Array, int]:
        shift = 32 - max(1, len(self).bit_length())
        buckets = np.zeros(2 ** (32 - shift) + 1, np.uint32)
        np.cumsum(np.bincount(self.hashes >> shift, minlength=len(buckets) - 1), out=buckets[1:])
        return np.append(self.hashes, np.full(kernels.SENTINELS, 2**32 - 1, np.uint32)), buckets, shift

    def encode_terms(self, terms: Terms) -> TermRows:
        """Convert `terms` to ids, dropping those outside the vocabulary."""
        capacity = len(terms.hashes)
        offsets, ids, strengths = (
            np.empty_like(terms.offsets),
            np.empty(capacity, np.uint32),
            np.empty(capacity, np.uint8),
        )
        kernels.look_up_terms(terms[:3], *self._bucket_index, (offsets, ids, strengths))
        return TermRows(offsets, ids[: offsets[-1]], strengths[: offsets[-1]])

    def get_ids(self, hashes: Array) -> Array:
        """Return the id of each of `hashes`, or -1 for an unknown one."""
        indices = np.searchsorted(self.hashes, hashes)
        return np.where((self._bucket_index[0][indices] == hashes) & (indices < len(self)), indices, -1)
