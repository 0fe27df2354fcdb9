"""Each column's counts in a few bins that follow its rows, and show none of them. src/train/bins.pyx moves the bins."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, check_size, number
from .._runtime.dispatch import kernels
from .._storage.state import State
from .base import TOO_HEAVY, Statistics, widened
from .removal import Removal
from .tally import pieces_of, tally

BINS = kernels.MAX_BINS


def check_histograms(n_classes: int, n_features: int) -> None:
    check_size(n_classes * n_features * BINS, f"classes x features x {BINS} bins")


@dataclass(slots=True, eq=False)
class Histograms(Statistics):
    """A bin holds the rows from its low up to, but not at, its high. Bins ascend, and unused ones lie at infinity.

    Rows that are measured for a known model have more and finer bins, until they are merged or subtracted.
    """

    weight: Array
    lows: Array  # columns x bins
    highs: Array
    counts: Array  # columns x bins x classes
    heaviest: float  # of the rows, up to 1. It counts as one row in deciding what a bin may show
    repeats: Array = field(init=False)  # each bin's last value and its weight in a run. They are never saved

    def __post_init__(self) -> None:
        if not kernels.all_finite(self.weight):
            raise ValueError(TOO_HEAVY)
        self.repeats = np.zeros((*self.lows.shape, 2))

    @classmethod
    def empty(cls, weight: Array, n_columns: int, heaviest: float) -> Self:
        lows = np.full((n_columns, BINS), np.inf)
        return cls(weight, lows, lows.copy(), np.zeros((n_columns, BINS, len(weight))), heaviest)

    @classmethod
    def from_batch(cls, batch: Batch, gaps: bool, n_jobs: int | None, known: Self | None) -> Self:
        n_columns, weights = batch.table.n_cols, batch.weights
        heaviest = 1.0 if weights.values is None else min(float(weights.values.max()), 1.0)
        edges = np.empty((n_columns, 0))
        if known is not None and batch.table.n_rows > kernels.DISTINCT_ROWS:
            edges = np.hstack([known.lows, known.highs])
        pieces = cls(*pieces_of(batch, edges, gaps, n_jobs), heaviest)
        return pieces if known is not None else cls.empty(pieces.weight, n_columns, heaviest).changed(pieces)

    def recounted(self, batch: Batch, n_jobs: int | None) -> Self:
        """Some of its own rows, in the same bins."""
        weight, _, _, counts = tally(batch, self.lows, True, n_jobs, closes=False)
        return replace(self, weight=weight, counts=counts)

    def bins(self, j: int) -> tuple[Array, Array, Array]:
        """The lows, highs and counts of a column's bins that are in use."""
        size = self.lows[j].searchsorted(np.inf)
        return self.lows[j, :size], self.highs[j, :size], self.counts[j, :size]

    def knots(self, j: int) -> Array:
        """The middle of each bin."""
        lows, highs, _ = self.bins(j)
        return (lows + np.nextafter(highs, -np.inf)) / 2

    def observed(self) -> Array:
        return self.counts.sum(axis=1).T

    def changed(self, other: Self, forgets: bool = False) -> Self:
        """With the other's rows added or taken out. It changes in place, so nothing else may hold it."""
        kernels.change_bins(self, other, self.heaviest, forgets)
        return self

    def holding(self, weight: Array, counts: Array, heaviest: float) -> Self:
        """Other counts in a copy of the same bins."""
        other = type(self)(weight, self.lows.copy(), self.highs.copy(), counts, heaviest)
        other.repeats = self.repeats.copy()
        return other

    def drafted(self, weight: Array) -> Self:
        return self.holding(weight, self.counts.copy(), self.heaviest)

    def merge(self, other: Self, places: list[int]) -> Self:
        if places != list(range(len(self.weight))):
            other = other.with_classes(places, len(self.weight))
        with np.errstate(over="ignore"):
            weight = self.weight + other.weight
        both = self.holding(weight, self.counts.copy(), max(self.heaviest, other.heaviest))
        if not (np.array_equal(self.lows, other.lows) and np.array_equal(self.highs, other.highs)):
            return both.changed(other)
        both.counts += other.counts
        return both

    def subtract(self, other: Self, removal: Removal) -> Self:
        """Only a class's weight in a whole column shows whether it can have had the rows."""
        seen = removal.cells_less(self.observed(), other.observed())
        counts = self.counts * (seen.T > 0)[:, None]
        return self.holding(removal.weight, counts, self.heaviest).changed(other, forgets=True)

    def scaled(self, factor: float) -> Self:
        faded = self.holding(self.weight * factor, self.counts * factor, self.heaviest * factor)
        faded.repeats[:, :, 1] *= factor
        return faded

    def with_classes(self, places: list[int], n_classes: int) -> Self:
        counts, kept = np.zeros((*self.lows.shape, n_classes)), np.flatnonzero(np.array(places) >= 0)
        counts[:, :, np.array(places)[kept]] = self.counts.take(kept, axis=2)
        return self.holding(widened(self.weight, places, n_classes), counts, self.heaviest)

    def with_columns(self, places: list[int], n_columns: int) -> Self:
        sources = np.full(n_columns + 1, -1)  # the last of the padded arrays is empty
        sources[places] = np.arange(len(places))
        lows, highs = (np.pad(edges, [(0, 1), (0, 0)], constant_values=np.inf) for edges in (self.lows, self.highs))
        counts = widened(self.counts, places, n_columns)
        return replace(self, lows=lows[sources[:-1]], highs=highs[sources[:-1]], counts=counts)

    def dump(self, state: State) -> None:
        used = self.lows < np.inf
        arrays = {"lows": self.lows[used], "highs": self.highs[used], "counts": self.counts[used]}
        arrays |= {"weight": self.weight, "sizes": used.sum(axis=1, dtype=float)}
        state.update(State({"heaviest": self.heaviest}, arrays))

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        heaviest = number("heaviest", state.value("heaviest", float), 1)
        sizes = state.floats("sizes", (n_features,))
        state.require(bool(np.isin(sizes, range(BINS + 1)).all()), "invalid bins")
        histograms = cls.empty(state.floats("weight", (n_classes,)), n_features, heaviest)
        used, size = np.arange(BINS) < sizes[:, None], int(sizes.sum())
        lows, highs = (state.floats(name, (size,), signed=True) for name in ("lows", "highs"))
        histograms.lows[used], histograms.highs[used] = lows, highs
        histograms.counts[used] = state.floats("counts", (size, n_classes))
        bounded = (np.abs([lows, highs]) <= 8 * kernels.LARGEST_BINNED).all()
        ascending = (lows < highs).all() and (histograms.highs[:, :-1] <= histograms.lows[:, 1:]).all()
        state.require(bool(bounded and ascending), "invalid bins")
        return histograms
