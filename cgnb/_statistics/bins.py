"""The histogram bins of several columns, stored one column after another in flat arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from .._data.checks import Array
from .._runtime.dispatch import compiled
from .._storage.state import State
from .base import reposition


class ColumnBins(NamedTuple):
    """One column's bins, ascending. Each holds the rows from its low up to, but not at, its high."""

    lows: Array
    highs: Array
    rows: Array  # The number of rows in each bin, whatever they weigh.
    counts: Array  # Their weight, as bins x classes.


@dataclass(frozen=True, eq=False)
class BinTable:
    """The arrays of every column's `ColumnBins`, end to end. Column j has the bins from starts[j] to starts[j + 1]."""

    starts: Array
    lows: Array
    highs: Array
    rows: Array
    counts: Array

    @classmethod
    def of_sizes(cls, sizes: Array | list[int], lows: Array, highs: Array, rows: Array, counts: Array) -> Self:
        """Return the table in which column j has sizes[j] of those bins."""
        starts = np.zeros(len(sizes) + 1, np.intp)
        starts[1:] = np.cumsum(sizes)
        return cls(starts, lows, highs, rows, counts)

    @classmethod
    def stack(cls, columns: Sequence[tuple[Array, Array, Array, Array]]) -> Self:
        """Return the table of one or more columns, each given as the four arrays of `ColumnBins`."""
        arrays = (np.concatenate(each) for each in zip(*columns, strict=True))
        return cls.of_sizes([len(column[0]) for column in columns], *arrays)

    @property
    def sizes(self) -> Array:
        """Return each column's number of bins."""
        return self.starts[1:] - self.starts[:-1]

    def column(self, j: int) -> ColumnBins:
        """Return views of column j's bins."""
        own = slice(self.starts[j], self.starts[j + 1])
        return ColumnBins(self.lows[own], self.highs[own], self.rows[own], self.counts[own])

    def sum_by_column(self, values: Array) -> Array:
        """Return each column's sum of an array whose first axis runs over the bins."""
        sums, used = np.zeros((len(self.sizes), *values.shape[1:])), self.sizes > 0
        sums[used] = np.add.reduceat(values, self.starts[:-1][used])
        return sums

    def repeat_for_bins(self, values: Array) -> Array:
        """Return an array whose first axis runs over the columns, with each entry repeated for its column's bins."""
        return np.repeat(values, self.sizes, axis=0)

    def pad(self, values: Array) -> Array:
        """Return one value for each bin as columns x bins, padded with infinity."""
        padded = np.full((len(self.sizes), self.sizes.max()), np.inf)
        padded[np.arange(padded.shape[1]) < self.sizes[:, None]] = values
        return padded

    def has_edges_of(self, other: Self) -> bool:
        """Return whether the two differ at most in what their bins hold."""
        pairs = (self.starts, other.starts), (self.lows, other.lows), (self.highs, other.highs)
        return all(ours is theirs or np.array_equal(ours, theirs) for ours, theirs in pairs)

    def move_classes(self, places: list[int], n_classes: int) -> Self:
        """Return the same bins with class c at places[c], or dropped for -1."""
        kept = [c for c, place in enumerate(places) if place >= 0]
        counts = self.counts.take(kept, axis=1)
        if [places[c] for c in kept] != list(range(n_classes)):
            counts = reposition(counts, [places[c] for c in kept], n_classes, axis=1)
        return replace(self, counts=counts)

    def move_columns(self, places: list[int], n_columns: int) -> Self:
        """Return the table with column j at places[j], or dropped for -1. The other columns have no bins."""
        columns = [ColumnBins(self.lows[:0], self.highs[:0], self.rows[:0], self.counts[:0])] * n_columns
        for j, place in enumerate(places):
            if place >= 0:
                columns[place] = self.column(j)
        return self.stack(columns)

    def dump(self, state: State) -> None:
        """Write the arrays into a model's state."""
        state.put("sizes", self.sizes.astype(float))
        for name in ColumnBins._fields:
            state.put(name, getattr(self, name))

    @classmethod
    def restore(cls, state: State, n_classes: int, n_columns: int) -> Self:
        """Read what `dump` wrote. Bins that overlap, or are out of order or range, are a ValueError."""
        sizes = state.floats("sizes", (n_columns,))
        state.require(not (sizes % 1).any() and sizes.max() <= compiled.MOST_BIN_COUNT, "invalid bins")
        size = int(sizes.sum())
        lows, highs = (state.floats(name, (size,), signed=True) for name in ("lows", "highs"))
        rows, counts = state.floats("rows", (size,)), state.floats("counts", (size, n_classes))
        table = cls.of_sizes(sizes, lows, highs, rows, counts)
        columns = table.repeat_for_bins(np.arange(n_columns))
        bounded = (np.abs([lows, highs]) <= 8 * compiled.LARGEST_BINNED).all()
        ascending = (lows < highs).all() and ((highs[:-1] <= lows[1:]) | (columns[:-1] < columns[1:])).all()
        state.require(bool(bounded and ascending), "invalid bins")
        return table
