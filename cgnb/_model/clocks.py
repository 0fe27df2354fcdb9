"""Numeric columns that run one way through the rows, as timestamps and serial numbers do.

Nothing is known of the times beyond the training rows', so there such a column does not vote.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from .._data.checks import Array
from .._families.base import Family
from .._families.kernel import Kernel
from .._families.values import ExactValues
from .._runtime.dispatch import kernels


def clock_ranges(families: Iterable[Family], n_features: int) -> Array | None:
    """Return columns x 2: a value votes from the first number up to, but not at, the second. None if all values do.

    A clock's range is that of its bins, which show no row's value, and which follow learning and forgetting.
    """
    by_type = {type(family): family for family in families}
    if ExactValues not in by_type or not (clocks := kernels.find_clocks(by_type[ExactValues].statistics.steps)):
        return None
    ranges, densities = np.tile([-np.inf, np.inf], (n_features, 1)), by_type[Kernel]
    for j in clocks:
        lows, highs, counts = densities.statistics.bins(j)
        if len(used := np.flatnonzero(counts.any(axis=1))):  # a fold leaves some bins empty
            ranges[densities.columns[j]] = lows[used[0]], highs[used[-1]]
    return ranges
