"""The ranges of clocks, which are numeric columns that run one way through the rows, such as timestamps.

Nothing is known about times outside those of the training rows, so there a clock does not vote.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from .._data.checks import Array
from .._families.base import Family
from .._families.kernel import KernelDensity
from .._storage.state import State

RANGE_BITS = 7  # A stored range is widened to multiples of about 2^-7 of its length, so that it shows no row's value.


class Clocks(NamedTuple):
    """The columns that are clocks, and the ranges of those that have no bins to tell them."""

    is_clock: Array  # (n_features,)
    ends: Array  # (n_features, 2). A stored range is [low, high). Both are 0 for a column that has none.

    @property
    def has_ends(self) -> Array:
        """Return for each column whether its range is stored, shape (n_features,)."""
        return self.ends[:, 0] < self.ends[:, 1]

    def cover(self, columns: Array, values: Array) -> Clocks:
        """Return the clocks with those columns' ranges widened to hold the values, shape (n_rows, len(columns))."""
        ends = self.ends.copy()
        for j, own in zip(columns.tolist(), values.T, strict=True):
            low, high = ends[j] if self.has_ends[j] else (np.inf, -np.inf)
            least, greatest = np.fmin.reduce(own, initial=low), np.fmax.reduce(own, initial=-np.inf)
            half_length = max(greatest, high) / 2 - least / 2
            if half_length > 0:
                step = max(np.ldexp(1.0, np.frexp(half_length)[1] - RANGE_BITS + 1), np.spacing(abs(least)))
                ends[j, 0] = low if least == low else least // step * step
                ends[j, 1] = high if greatest < high else (greatest // step + 1) * step
        return self._replace(ends=np.nan_to_num(ends))

    def union(self, other: Clocks) -> Clocks:
        """Return the clocks of both, with ranges that hold those of both."""
        ours = np.where(self.has_ends[:, None], self.ends, other.ends)
        theirs = np.where(other.has_ends[:, None], other.ends, self.ends)
        ends = np.column_stack([np.minimum(ours, theirs)[:, 0], np.maximum(ours, theirs)[:, 1]])
        return Clocks(self.is_clock | other.is_clock, ends)

    def ranges(self, families: Iterable[Family]) -> Array:
        """Return each column's range [low, high) in which it votes, shape (n_features, 2).

        A kernel clock's range is that of its histogram's bins. They reveal no single row's value, and they follow
        learning and forgetting. The range of a column that is no clock is infinite.
        """
        ranges = np.where(self.has_ends[:, None], self.ends, [-np.inf, np.inf])
        for family in (each for each in families if isinstance(each, KernelDensity)):
            for j in np.flatnonzero(self.is_clock[family.columns]).tolist():
                lows, highs, counts = family.statistics.bins(j)
                if len(used := np.flatnonzero(counts.any(axis=1))):  # A cross-validation fold may have empty bins.
                    ranges[family.columns[j]] = lows[used[0]], highs[used[-1]]
        return ranges

    def dump(self, state: State) -> None:
        """Write the clocks into the state."""
        state.put("is_clock", self.is_clock.astype(float))
        state.put("clock_ends", self.ends)

    @classmethod
    def restore(cls, state: State, n_features: int) -> Clocks:
        """Read and check what `dump` wrote."""
        is_clock = state.floats("is_clock", (n_features,)) > 0
        return cls(is_clock, state.floats("clock_ends", (n_features, 2), signed=True))
