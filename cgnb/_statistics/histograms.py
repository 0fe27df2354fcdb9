"""Sparse weighted histograms that merge exactly. src/train/histograms.pyx says how the bins are chosen."""

from __future__ import annotations

import sys
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from .._data.checks import Array, Weights, check_size, number
from .._data.labels import Labels
from .._data.tables import PART_CELLS, Table
from .._runtime.dispatch import kernels
from .._runtime.threads import run
from .._storage.state import State
from .base import TOO_HEAVY, Statistics, widened
from .counts import Runs
from .removal import CannotForget, Removal

BINS = kernels.MAX_BINS
LARGEST = kernels.LARGEST_BINNED
JOB_CELLS = 4 * PART_CELLS  # of a table that must be converted, so that a job outweighs sorting and merging its bins
FADED = 1e-7  # of a row: what weighs no more holds no bin, so that the forgotten past does not coarsen the present
FINEST = sys.float_info.min  # format 1's width for bins that each hold one value


def check_histograms(n_classes: int, n_features: int) -> None:
    check_size(n_classes * n_features * BINS, f"classes x features x {BINS} bins")


def grain_of(weights: Weights) -> float:
    """The sum of the squared weights over the sum of the weights."""
    if weights.values is None:
        return 1.0
    shares = weights.values / weights.unit
    return weights.unit * float(np.square(shares).sum() / (shares.sum() or 1))


def row_weight(grain: float) -> float:
    """The weight that counts as one row. The number of rows is then the larger of their weight and Kish's size."""
    return max(min(grain, 1.0), sys.float_info.min)


class Bins(NamedTuple):
    """One feature's occupied bins, in ascending order."""

    centres: Array
    shifts: Array  # uint8: how many of a float's last bits each bin ignores
    counts: Array  # bins x classes

    @classmethod
    def empty(cls, n_classes: int) -> Bins:
        return cls(np.empty(0), np.empty(0, np.uint8), np.empty((0, n_classes)))

    @property
    def widths(self) -> Array:
        return np.ldexp(np.spacing(np.abs(self.centres)), self.shifts)

    def without(self, taken: Bins, removal: Removal, faded: float, j: int) -> Bins:
        """Less the counts of bins that are no wider. Those that are emptied go."""
        bits, sides = np.concatenate([self.centres, taken.centres]).view(np.uint64), [len(self.centres)]
        spans, shifts = bits >> np.uint64(kernels.MAX_SHIFT), np.zeros(2 ** (64 - kernels.MAX_SHIFT), np.uint64)
        np.maximum.at(shifts, spans, np.concatenate([self.shifts, taken.shifts]))
        shifts = shifts[spans]
        middles = (bits >> shifts << shifts) | (np.uint64(1) << shifts >> np.uint64(1))
        centres, firsts, bins = np.unique(middles.view(float), return_index=True, return_inverse=True)
        ours, theirs = both = np.zeros((2, len(centres), self.counts.shape[1]))
        for counts, places, side in zip(both, np.split(bins, sides), (self, taken), strict=True):
            np.add.at(counts, places, side.counts)
        theirs = np.where(theirs <= faded, np.minimum(ours, theirs), theirs)  # its bin may have been dropped
        left = removal.cells_less(ours.T, theirs.T, np.full(len(centres), j)).T
        held = left.any(axis=1)
        return Bins(centres[held], shifts[firsts[held]].astype(np.uint8), np.ascontiguousarray(left[held]))

    def with_classes(self, places: list[int], n_classes: int) -> Bins:
        return self._replace(counts=np.ascontiguousarray(widened(self.counts.T, places, n_classes).T))


@dataclass(slots=True, eq=False)
class Histograms(Statistics):
    """Each feature's bins, and the `grain_of` the rows' weights.

    `old_widths` is 0 for a feature, unless it began in format 1: then it is the width that all its bins had.
    """

    weight: Array
    features: list[Bins]
    grain: float
    old_widths: Array

    def __post_init__(self) -> None:
        if not kernels.all_finite(self.weight):
            raise ValueError(TOO_HEAVY)

    @property
    def row(self) -> float:
        return row_weight(self.grain)

    @classmethod
    def from_batch(cls, table: Table, labels: Labels, weights: Weights, gaps: bool, n_jobs: int | None) -> Self:
        n_classes, n_features, grain = len(labels.classes), table.n_cols, grain_of(weights)
        check_histograms(n_classes, n_features)
        weight, faded = np.zeros(n_classes), FADED * row_weight(grain)

        def count(span: tuple[int, int]) -> list[Bins]:
            start, stop = span
            rows, room = kernels.Dense(table.part(*span)), np.empty((n_features, min(stop - start, BINS), n_classes))
            job = kernels.Histograms(rows, labels.codes, weights.values, start, weight, room, faded, gaps)
            if not run(job, n_jobs):
                table.check_cells(start, gaps)
                i, j, value = next(table.find(lambda x: np.abs(x) >= LARGEST, start))
                raise ValueError(f"X is too large at {table.place(i, j)}: {value} is beyond 2^500. Rescale the data.")
            return [Bins(*arrays) for arrays in job.features()]

        spans = [(0, table.n_rows)] if table.in_place else table.spans(JOB_CELLS)
        features = reduce(lambda ours, theirs: _merged(ours, theirs, faded), map(count, spans))
        return cls(weight, features, grain, np.zeros(n_features))

    def with_columns(self, places: list[int], n_features: int) -> Self:
        features, empty = dict(zip(places, self.features, strict=True)), Bins.empty(len(self.weight))
        wider = [features.get(j, empty) for j in range(n_features)]
        return replace(self, features=wider, old_widths=widened(self.old_widths, places, n_features))

    def totals(self) -> list[Array]:
        return [bins.counts.sum(keepdims=True)[0] for bins in self.features]

    def merge(self, other: Self, places: list[int]) -> Self:
        if places != list(range(len(self.weight))):
            other = other.with_classes(places, len(self.weight))
        with np.errstate(over="ignore"):
            weight = self.weight + other.weight
        ours, theirs = sum(self.weight.tolist()), sum(other.weight.tolist())
        grain = self.grain if self.grain == other.grain else _mean_of(self.grain, ours, other.grain, theirs)
        features = _merged(self.features, other.features, FADED * row_weight(grain))
        return type(self)(weight, features, grain, np.maximum(self.old_widths, other.old_widths))

    def drafted(self, weight: Array) -> Self:
        """The live term copies the bins."""
        return replace(self, weight=weight, features=list(self.features))

    def subtract(self, other: Self, removal: Removal) -> Self:
        features = list(self.features)
        for j, taken in enumerate(other.features):
            try:
                if len(taken.centres) or len(features[j].centres):
                    features[j] = features[j].without(taken, removal, FADED * self.row, j)
            except CannotForget as refusal:
                refusal.learned |= self.old_widths[j] > FINEST  # format 1 moved each value to its bin's centre
                raise
        old_widths = self.old_widths * [len(bins.centres) > 0 for bins in features]
        return type(self)(removal.weight, features, self.grain_without(other, removal.weight), old_widths)

    def grain_without(self, other: Self, weight: Array) -> float:
        left, taken = sum(weight.tolist()), sum(other.weight.tolist())
        if not left:
            return 1.0
        grain, error = self.grain + (self.grain - other.grain) * (taken / left), 2.0**-48 * other.grain * (taken / left)
        if min(self.grain, other.grain) >= 1 and not (weight % 1).any():  # a weight of 2 may stand for two rows of 1
            return max(grain if error < 1 else 1, 1.0)
        if self.grain != other.grain and not error <= kernels.TOLERANCE * grain and not grain - error >= 1:
            raise CannotForget(True, int(np.argmax(other.weight)), None)
        return grain

    def scaled(self, factor: float) -> Self:
        features = [bins._replace(counts=bins.counts * factor) for bins in self.features]
        return type(self)(self.weight * factor, features, self.grain * factor, self.old_widths)

    def with_classes(self, places: list[int], n_classes: int) -> Self:
        features = [bins.with_classes(places, n_classes) for bins in self.features]
        return replace(self, weight=widened(self.weight, places, n_classes), features=features)

    def dump(self, state: State) -> None:
        centres, shifts, counts = map(np.concatenate, zip(*self.features, strict=True))
        _StoredCounts(self.weight, counts.T.copy(), np.array([len(bins.centres) for bins in self.features])).dump(state)
        state.put("grain", self.grain)
        state.put("centres", centres)
        state.put("shifts", shifts.astype(float))
        state.put("old_widths", self.old_widths)

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        stored = _StoredCounts(*_StoredCounts.restore_runs(state, n_classes, n_features))
        shape = stored.values.shape[1:]
        centres, shifts = state.floats("centres", shape, signed=True), state.floats("shifts", shape)
        widths = state.floats("old_widths", (n_features,))
        bounded = (np.abs(centres) <= 2 * LARGEST).all() and widths.max() <= LARGEST and stored.sizes.max() <= BINS
        ascending = all((np.diff(run) >= 0).all() for run in stored.split(centres))
        state.require(
            bool(bounded and ascending and np.isin(shifts, range(kernels.MAX_SHIFT + 1)).all()), "invalid bins"
        )
        features = [
            Bins(centres[start:stop], shifts[start:stop].astype(np.uint8), stored.values[:, start:stop].T.copy())
            for start, stop in pairwise(stored.starts.tolist())
        ]
        grain = number("grain", state.value("grain", float))
        return cls(stored.weight, features, grain, widths)


class _StoredCounts(Runs):
    __slots__ = ()
    name = "bin_counts"


def _merged(ours: list[Bins], theirs: list[Bins], faded: float) -> list[Bins]:
    return [
        Bins(*kernels.merge_bins(a, b, faded)) if len(a.centres) or len(b.centres) else a
        for a, b in zip(ours, theirs, strict=True)
    ]


def _mean_of(a: float, a_weight: float, b: float, b_weight: float) -> float:
    total = a_weight + b_weight
    return a * (a_weight / total) + b * (b_weight / total) if 0 < total < np.inf else max(a, b)
