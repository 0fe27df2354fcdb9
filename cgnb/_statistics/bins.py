"""The histograms of several columns, stored one column after another in flat arrays.

Bins are few, and have a count for every class. Pieces can be many, so each lists only the classes that it holds.
"""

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
class Intervals:
    """The edges and rows of every column's bins or pieces. Column j has those from starts[j] to starts[j + 1]."""

    starts: Array
    lows: Array
    highs: Array
    rows: Array

    @property
    def sizes(self) -> Array:
        """Return each column's number of bins."""
        return self.starts[1:] - self.starts[:-1]

    def sum_by_column(self, values: Array) -> Array:
        """Return each column's sum of an array whose first axis runs over the bins."""
        return _sum_between(self.starts, values)

    def repeat_for_bins(self, values: Array) -> Array:
        """Return an array whose first axis runs over the columns, with each entry repeated for its column's bins."""
        return np.repeat(values, self.sizes, axis=0)

    def pad(self, values: Array) -> Array:
        """Return one value for each bin as columns x bins, padded with infinity."""
        padded = np.full((len(self.sizes), self.sizes.max()), np.inf)
        padded[np.arange(padded.shape[1]) < self.sizes[:, None]] = values
        return padded


@dataclass(frozen=True, eq=False)
class BinTable(Intervals):
    """The arrays of every column's `ColumnBins`, end to end."""

    counts: Array
    is_sparse = False

    @classmethod
    def of_sizes(cls, sizes: Array | list[int], lows: Array, highs: Array, rows: Array, counts: Array) -> Self:
        """Return the table in which column j has sizes[j] of those bins."""
        return cls(bounds_of(sizes), lows, highs, rows, counts)

    @classmethod
    def stack(cls, columns: Sequence[tuple[Array, Array, Array, Array]]) -> Self:
        """Return the table of one or more columns, each given as the four arrays of `ColumnBins`."""
        arrays = (np.concatenate(each) for each in zip(*columns, strict=True))
        return cls.of_sizes([len(column[0]) for column in columns], *arrays)

    @property
    def n_classes(self) -> int:
        return self.counts.shape[1]

    def column(self, j: int) -> ColumnBins:
        """Return views of column j's bins."""
        own = slice(self.starts[j], self.starts[j + 1])
        return ColumnBins(self.lows[own], self.highs[own], self.rows[own], self.counts[own])

    def sum_by_class(self) -> Array:
        """Return the weights as columns x classes."""
        return self.sum_by_column(self.counts)

    def to_pieces(self) -> PieceTable:
        """Return the same bins as pieces."""
        lengths, classes, counts = compiled.sparse_counts(self.counts)
        return PieceTable(
            self.starts, self.lows, self.highs, self.rows, bounds_of(lengths), classes, counts, self.n_classes
        )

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


@dataclass(frozen=True, eq=False)
class PieceTable(Intervals):
    """Every column's pieces. Piece p has an *entry* for each class that it holds, from bounds[p] to bounds[p + 1]."""

    bounds: Array
    classes: Array  # Each entry's class, as an int32.
    counts: Array  # Each entry's weight.
    n_classes: int
    is_sparse = True

    @classmethod
    def stack(cls, columns: Sequence[tuple[Array, ...]], n_classes: int) -> Self:
        """Return the table of one or more columns, each given as the arrays that `column` returns."""
        lows, highs, rows, lengths, classes, counts = (np.concatenate(each) for each in zip(*columns, strict=True))
        starts = bounds_of([len(column[0]) for column in columns])
        return cls(starts, lows, highs, rows, bounds_of(lengths), classes, counts, n_classes)

    def column(self, j: int) -> tuple[Array, ...]:
        """Return the lows, highs, rows and numbers of entries of column j's pieces, and the classes and counts."""
        own = slice(self.starts[j], self.starts[j + 1])
        bounds = self.bounds[own.start : own.stop + 1]
        entries = slice(bounds[0], bounds[-1])
        return (
            self.lows[own],
            self.highs[own],
            self.rows[own],
            np.diff(bounds),
            self.classes[entries],
            self.counts[entries],
        )

    def sum_by_class(self) -> Array:
        """Return the weights as columns x classes."""
        sums = np.zeros((len(self.starts) - 1, self.n_classes))
        compiled.sum_entries(self, sums, True)
        return sums

    def sum_by_piece(self, values: Array) -> Array:
        """Return each piece's sum of an array that has a value for each entry."""
        return _sum_between(self.bounds, values)

    def to_bins(self) -> BinTable:
        """Return the same pieces as bins."""
        counts = np.zeros((len(self.lows), self.n_classes))
        compiled.sum_entries(self, counts, False)
        return BinTable(self.starts, self.lows, self.highs, self.rows, counts)

    def keep_entries(self, is_kept: Array) -> Self:
        """Return the same pieces with only the marked entries."""
        if is_kept.all():
            return self
        kept = np.flatnonzero(is_kept)
        return replace(
            self, bounds=kept.searchsorted(self.bounds), classes=self.classes[kept], counts=self.counts[kept]
        )

    def keep_classes(self, is_kept: Array) -> Self:
        """Return the same pieces with only the classes that are marked for their column, as columns x classes."""
        columns = np.repeat(np.arange(len(is_kept)), np.diff(self.bounds[self.starts]))
        return self.keep_entries(is_kept[columns, self.classes])

    def keep_pieces(self, is_kept: Array) -> Self:
        """Return the table of only the marked pieces."""
        table, kept = self.keep_entries(np.repeat(is_kept, np.diff(self.bounds))), np.flatnonzero(is_kept)
        bounds = table.bounds[np.append(kept, len(is_kept))]
        starts = kept.searchsorted(self.starts)
        return replace(
            table, starts=starts, lows=self.lows[kept], highs=self.highs[kept], rows=self.rows[kept], bounds=bounds
        )

    def move_classes(self, places: list[int], n_classes: int) -> Self:
        """Return the same pieces with class c at places[c], or dropped for -1."""
        classes = np.array(places, np.int32)[self.classes]
        return replace(self, classes=classes, n_classes=n_classes).keep_entries(classes >= 0)

    def move_columns(self, places: list[int], n_columns: int) -> Self:
        """Return the table with column j at places[j], or dropped for -1. The other columns have no pieces."""
        columns = [tuple(array[:0] for array in self.column(0))] * n_columns
        for j, place in enumerate(places):
            if place >= 0:
                columns[place] = self.column(j)
        return self.stack(columns, self.n_classes)


def bounds_of(sizes: Array | list[int]) -> Array:
    """Return where each of some consecutive runs of those sizes starts, and then where the last one stops."""
    bounds = np.zeros(len(sizes) + 1, np.intp)
    bounds[1:] = np.add.accumulate(sizes)
    return bounds


def _sum_between(bounds: Array, values: Array) -> Array:
    """Return the sums along the first axis from each bound to the next. The last bound is the array's length."""
    sums, used = np.zeros((len(bounds) - 1, *values.shape[1:])), bounds[1:] > bounds[:-1]
    sums[used] = np.add.reduceat(values, bounds[:-1][used])
    return sums
