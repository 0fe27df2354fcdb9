"""The ranges of clocks: numeric columns that run one way through the rows, as timestamps and serial numbers do.

Nothing is known of the times beyond the training rows', so there such a column does not vote.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from .._data.checks import Array
from .._families.base import Family
from .._families.kernel import KernelDensity


def clock_ranges(families: Iterable[Family], is_clock: Array) -> Array:
    """Return columns x 2: a value votes from the first number up to, but not at, the second.

    A clock's range is that of its bins, which show no row's value, and which follow learning and forgetting. Any other
    column's is infinite.
    """
    ranges = np.tile([-np.inf, np.inf], (len(is_clock), 1))
    for family in (each for each in families if isinstance(each, KernelDensity)):
        for j in np.flatnonzero(is_clock[family.columns]).tolist():
            lows, highs, counts = family.statistics.bins(j)
            if len(used := np.flatnonzero(counts.any(axis=1))):  # A fold leaves some bins empty.
                ranges[family.columns[j]] = lows[used[0]], highs[used[-1]]
    return ranges
