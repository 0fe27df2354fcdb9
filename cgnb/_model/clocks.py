"""The ranges of clocks, which are numeric columns that run one way through the rows, such as timestamps.

Nothing is known about times outside those of the training rows, so there a clock does not vote.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from .._data.checks import Array
from .._families.base import Family
from .._families.kernel import KernelDensity


def clock_ranges(families: Iterable[Family], is_clock: Array) -> Array:
    """Return each column's range [low, high) in which it votes, shape (n_features, 2).

    A clock's range is that of its histogram's bins. They reveal no single row's value, and they follow learning and
    forgetting. Any other column's range is infinite.
    """
    ranges = np.tile([-np.inf, np.inf], (len(is_clock), 1))
    for family in (each for each in families if isinstance(each, KernelDensity)):
        for j in np.flatnonzero(is_clock[family.columns]).tolist():
            lows, highs, counts = family.statistics.bins(j)
            if len(used := np.flatnonzero(counts.any(axis=1))):  # A cross-validation fold may have empty bins.
                ranges[family.columns[j]] = lows[used[0]], highs[used[-1]]
    return ranges
