"""The start-up baseline of the `news` benchmark: import the numeric libraries and call one cached kernel."""

import numba
import numpy as np
import pyarrow as pa


@numba.njit(cache=True)
def sum_values(values: np.ndarray) -> float:
    return values.sum()


print(pa.__version__, sum_values(np.ones(3)))
