"""A batch of verdicts, held as arrays."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple, overload

import numpy as np
import pyarrow as pa

from newscat.taxonomy.tree import Tree
from newscat.types import BASES, CategoryPath, Verdict, make_fast_constructor, path_text
from newscat.utils.jit import Array

NO_PATH = -1
_BATCH_SIZE = 500
_quick_verdict = make_fast_constructor(Verdict)


class Decisions(NamedTuple):
    """One entry a story. A path is a column of the model, or NO_PATH."""

    paths: Array
    confidences: Array
    runners_up: Array
    bases: Array
    also_counts: Array
    also: Array
    """The stories' additional paths, concatenated."""


class Verdicts(Sequence[Verdict]):
    def __init__(self, tree: Tree, decisions: Decisions) -> None:
        self.decisions = decisions
        self._paths: tuple[CategoryPath, ...] = (*tree.paths, tree.unplaced)
        self._runner_up_paths: tuple[CategoryPath, ...] = (*tree.paths, ())
        self._also_ends = np.cumsum(decisions.also_counts)

    def __len__(self) -> int:
        return len(self.decisions.paths)

    def __repr__(self) -> str:
        return f"<{len(self):,} verdicts: {[verdict.predicted for verdict in self[:5]]}>"

    @overload
    def __getitem__(self, index: int) -> Verdict: ...
    @overload
    def __getitem__(self, index: slice) -> list[Verdict]: ...
    def __getitem__(self, index: int | slice) -> Verdict | list[Verdict]:
        return self._build_verdicts(index) if isinstance(index, slice) else self._build_verdicts([index])[0]

    def __iter__(self) -> Iterator[Verdict]:
        starts = range(0, len(self), _BATCH_SIZE)
        return chain.from_iterable(self[start : start + _BATCH_SIZE] for start in starts)

    def _build_verdicts(self, rows: slice | list[int]) -> list[Verdict]:
        decisions, get_path = self.decisions, self._paths.__getitem__
        counts, ends = decisions.also_counts[rows].tolist(), self._also_ends[rows].tolist()
        also = [
            tuple(map(get_path, decisions.also[end - count : end].tolist())) if count else ()
            for count, end in zip(counts, ends, strict=True)
        ]
        paths, confidences, runners_up, bases = (column[rows].tolist() for column in decisions[:4])
        runner_up_paths, basis_names = (
            map(self._runner_up_paths.__getitem__, runners_up),
            map(BASES.__getitem__, bases),
        )
        return list(
            map(_quick_verdict, map(get_path, paths), confidences, runner_up_paths, basis_names, also)
        )

    def to_arrow(self) -> pa.Table:
        """A table of `predicted`, `confidence`, `runner_up`, `basis` and `also`."""
        import pyarrow.compute as pc

        def format_paths(paths: Sequence[CategoryPath], columns: Array) -> pa.Array:
            return pa.array(list(map(path_text, paths)), pa.string()).take(columns % len(paths))

        decisions = self.decisions
        also = pa.LargeListArray.from_arrays(
            np.append(0, self._also_ends), format_paths(self._paths, decisions.also)
        )
        return pa.table(
            {
                "predicted": format_paths(self._paths, decisions.paths),
                "confidence": decisions.confidences.astype(np.float64).round(4),
                "runner_up": format_paths(self._runner_up_paths, decisions.runners_up),
                "basis": pa.array(BASES).take(decisions.bases),
                "also": pc.binary_join(also, "|"),
            }
        )
