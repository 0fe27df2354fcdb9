"""Weighted sums of features, and weighted counts of categories."""

from __future__ import annotations

import sys
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from .._data.checks import Array, Weights, check_size
from .._data.labels import Labels
from .._data.tables import Table
from .._runtime.dispatch import kernels
from .._runtime.threads import run
from .._storage.state import State
from .base import ArrayStatistics
from .removal import Removal, is_exact


class Reading(NamedTuple):
    """How a cell becomes a count. It must lie strictly between `low` and `high`."""

    low: float = -np.inf
    high: float = np.inf
    threshold: float = np.nan  # if not NaN, a cell counts 1 above it and 0 otherwise

    def check(self, table: Table, first: int, owner: str) -> None:
        """Raise for a cell that cannot be read, if there is one."""
        table.check_cells(first, False)
        table.check_above(self.low, owner)
        for i, j, value in table.find(lambda x: x >= self.high):
            raise ValueError(f"With binarize=None, X must lie from 0 to 1; it holds {value} at {table.place(i, j)}.")


COUNTS = Reading(-sys.float_info.min)
SHARES = Reading(COUNTS.low, 1 + sys.float_info.epsilon)


class Counts(ArrayStatistics):
    """values[k, j] is class k's weighted sum of feature j. `fine` has its peak, if forgetting has rounded it."""

    __slots__ = ()
    name = "counts"

    @classmethod
    def from_batch(
        cls, table: Table, labels: Labels, weights: Weights, reading: Reading, owner: str, n_jobs: int | None
    ) -> Self:
        counts = cls(np.zeros(len(labels.classes)), np.zeros((len(labels.classes), table.n_cols)))
        Job = kernels.SparseCounts if table.sparse else kernels.DenseCounts
        for start, rows in table.parts():
            job = Job(rows, labels.codes, weights.values, start, counts.weight, counts.values, tuple(reading))
            if not run(job, n_jobs):
                reading.check(table, start + job.failed_row, owner)
                counts.refuse_overflow()
        return counts.checked()

    def subtract(self, other: Self, removal: Removal) -> Self:
        fine = self.fine_copy()
        values, at = removal.cells_less(self.values, other.values, peaks=fine), np.nonzero(other.values)
        exact = is_exact(self.values[at], other.values[at], fine[at])
        fine[at] = np.where(exact, fine[at], np.maximum(fine[at], self.values[at])) * (values[at] > 0)
        return type(self)(removal.weight, values, fine)

    def drafted(self, weight: Array) -> Self:
        return type(self)(weight, self.values.copy(), self.fine_copy())

    def fine_copy(self) -> Array:
        return np.zeros(self.values.shape) if self.fine is None else self.fine.copy()

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        fine = state.floats("fine", (n_classes, n_features)) if state.has("fine") else None
        return cls(state.floats("weight", (n_classes,)), state.floats(cls.name, (n_classes, n_features)), fine)


class Runs(ArrayStatistics):
    """Counts in which feature j has a run of sizes[j] columns, after those of feature j - 1."""

    __slots__ = ("sizes", "starts")

    def __init__(self, weight: Array, values: Array, sizes: Array) -> None:
        super().__init__(weight, values)
        self.sizes = sizes.astype(np.int64)
        self.starts = np.concatenate([[0], np.cumsum(self.sizes)])

    def split(self, values: Array) -> list[Array]:
        """Each feature's run of the last axis."""
        return [values[..., start:stop] for start, stop in pairwise(self.starts.tolist())]

    def dump(self, state: State) -> None:
        super().dump(state)
        state.put("sizes", self.sizes.astype(float))

    @classmethod
    def restore_runs(cls, state: State, n_classes: int, n_features: int) -> tuple[Array, Array, Array]:
        values, sizes = state.floats(cls.name, (n_classes, None)), state.floats("sizes", (n_features,))
        valid = sizes.max() <= values.shape[1] and not (sizes % 1).any() and sizes.sum() == values.shape[1]
        state.require(bool(valid), "sizes that do not match the counts")
        return state.floats("weight", (n_classes,)), values, sizes


def check_categories(n_classes: int, sizes: Array, table: Table | None = None) -> None:
    j = int(np.argmax(sizes))
    column = f"column {j}" if table is None else table.column_name(j)
    total = n_classes * sum(map(int, sizes))
    check_size(total, "classes x categories", f"{column}, which has {sizes[j]:.16g} categories, holds small codes")


class CategoryCounts(Runs):
    __slots__ = ()
    name = "category_counts"

    @classmethod
    def from_batch(
        cls, table: Table, labels: Labels, weights: Weights, sizes: Array, gaps: bool, n_jobs: int | None
    ) -> Self:
        """Codes beyond the sizes are skipped."""
        n_classes = len(labels.classes)
        check_categories(n_classes, sizes, table)
        weight, values = np.zeros(n_classes), np.zeros((n_classes, int(sizes.sum())))
        for start, rows in table.parts():
            job = kernels.CategoryCounts(rows, labels.codes, weights.values, start, weight, values, sizes, gaps)
            if not run(job, n_jobs):
                table.check_cells(start + job.failed_row, gaps)
                table.check_above(-1, "CategoricalNB")
                cls(weight, values, sizes).refuse_overflow()
        return cls(weight, values, sizes).checked()

    def resized(self, sizes: Array, codes: Array | None = None) -> Self:
        """With more categories. The present ones keep their codes, or take those given, in one array."""
        if codes is None and np.array_equal(sizes, self.sizes):
            return self
        check_categories(len(self.weight), sizes)
        if codes is None:
            codes = np.arange(self.starts[-1]) - np.repeat(self.starts[:-1], self.sizes)
        wider = type(self)(self.weight, np.zeros((len(self.weight), int(sizes.sum()))), sizes)
        wider.values[:, np.repeat(wider.starts[:-1], self.sizes) + codes] = self.values
        return wider

    def add(self, other: Self, places: list[int]) -> Self:
        sizes = np.maximum(self.sizes, other.sizes)
        return ArrayStatistics.add(self.resized(sizes), other.resized(sizes), places)

    def subtract(self, other: Self, removal: Removal) -> Self:
        sizes = np.maximum(self.sizes, other.sizes)
        ours, columns = self.resized(sizes), np.repeat(np.arange(len(sizes)), sizes)
        return ours.holding(removal.weight, removal.cells_less(ours.values, other.resized(sizes).values, columns))

    def only(self, kept: list[Array]) -> Self:
        """With just those categories of each feature, given as a mask or as codes."""
        runs = [run[:, codes] for run, codes in zip(self.split(self.values), kept, strict=True)]
        return type(self)(self.weight, np.ascontiguousarray(np.hstack(runs)), np.array([run.shape[1] for run in runs]))

    def with_classes(self, places: list[int], n_classes: int) -> Self:
        check_categories(n_classes, self.sizes)
        return super().with_classes(places, n_classes)

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        return cls(*cls.restore_runs(state, n_classes, n_features))
