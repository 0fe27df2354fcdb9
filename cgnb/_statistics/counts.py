"""Weighted sums of features, and weighted counts of categories."""

from __future__ import annotations

import sys
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, Weights, check_size
from .._data.labels import Labels
from .._data.tables import Table
from .._runtime.dispatch import compiled
from .._runtime.threads import run
from .._storage.state import State
from .base import ArrayStatistics, widened
from .removal import Removal, coarse_peaks, is_exact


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
    """values[k, j] is class k's weighted sum of feature j. `rounding` has its peak, if forgetting has rounded it."""

    __slots__ = ()
    name = "counts"

    @classmethod
    def from_batch(
        cls, table: Table, labels: Labels, weights: Weights, reading: Reading, owner: str, n_jobs: int | None
    ) -> Self:
        counts = cls(np.zeros(len(labels.classes)), np.zeros((len(labels.classes), table.n_cols)))
        Job = compiled.SparseCounts if table.sparse else compiled.DenseCounts
        for start, rows in table.parts():
            job = Job(rows, labels.codes, weights.values, start, counts.weight, counts.values, tuple(reading))
            if not run(job, n_jobs):
                reading.check(table, start + job.failed_row, owner)
                counts.refuse_overflow()
        return counts.checked()

    def subtract(self, other: Self, removal: Removal) -> Self:
        rounding = self.rounding_copy()
        values, at = removal.cells_less(self.values, other.values, peaks=rounding), np.nonzero(other.values)
        exact = is_exact(self.values[at], other.values[at], rounding[at])
        rounding[at] = np.where(exact, rounding[at], np.maximum(rounding[at], self.values[at])) * (values[at] > 0)
        return type(self)(removal.weight, values, rounding)

    def drafted(self, weight: Array) -> Self:
        return type(self)(weight, self.values.copy(), self.rounding_copy())

    def with_columns(self, places: list[int] | Array, n_columns: int) -> Self:
        rounding = None if self.rounding is None else widened(self.rounding, places, n_columns, axis=1)
        return type(self)(self.weight, widened(self.values, places, n_columns, axis=1), rounding)

    def rounding_copy(self) -> Array:
        return np.zeros(self.values.shape) if self.rounding is None else self.rounding.copy()

    def stored_rounding(self, rounding: Array) -> Array:
        """One peak for each class, since the features that have one are those that the forgotten rows had."""
        return coarse_peaks(rounding, self.values).max(axis=1, initial=0)

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        values = state.floats(cls.name, (n_classes, n_features))
        rounding = state.floats("rounding", (n_classes,))[:, None] * (values > 0) if state.has("rounding") else None
        return cls(state.floats("weight", (n_classes,)), values, rounding)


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
        cls, batch: Batch, sizes_so_far: Callable[[], Array], skips_missing: bool, n_jobs: int | None
    ) -> Self:
        """The sizes may grow as the table is read. LabelCodes beyond them are skipped."""
        table, labels, weights = batch
        n_classes = len(labels.classes)
        counts = cls(np.zeros(n_classes), np.zeros((n_classes, 0)), np.zeros(table.n_cols))
        for start, rows in table.parts():
            check_categories(n_classes, sizes := sizes_so_far(), table)
            counts = counts.resized(sizes)
            arguments = labels.codes, weights.values, start, counts.weight, counts.values, sizes, skips_missing
            if not run(job := compiled.CategoryCounts(rows, *arguments), n_jobs):
                table.check_cells(start + job.failed_row, skips_missing)
                table.check_above(-1, "CategoricalNB")
                counts.refuse_overflow()
        return counts.checked()

    def resized(self, sizes: Array) -> Self:
        """With more or fewer categories at the end of each column's."""
        if np.array_equal(sizes, self.sizes):
            return self
        if not self.sizes.any():
            check_categories(len(self.weight), sizes)
            return type(self)(self.weight, np.zeros((len(self.weight), int(sizes.sum()))), sizes)
        pairs = zip(self.sizes.tolist(), sizes.tolist(), strict=True)
        return self.with_categories([np.where(np.arange(old) < new, np.arange(old), -1) for old, new in pairs], sizes)

    def with_categories(self, codes: list[Array], sizes: Array) -> Self:
        check_categories(len(self.weight), sizes)
        new_codes, starts = np.concatenate(codes), np.repeat(np.cumsum(sizes) - sizes, list(map(len, codes)))
        places = np.where(new_codes < 0, -1, starts + new_codes).astype(np.intp)
        sums = [np.bincount(places + 1, row, int(sizes.sum()) + 1)[1:] for row in self.values]  # categories may join
        return type(self)(self.weight, np.array(sums, float), sizes)

    def with_columns(self, places: list[int], n_columns: int) -> Self:
        """The columns keep their order."""
        values = np.ascontiguousarray(self.values[:, np.repeat(np.array(places) >= 0, self.sizes)])
        return type(self)(self.weight, values, widened(self.sizes, places, n_columns))

    def observed(self) -> Array:
        return np.column_stack([run.sum(axis=1) for run in self.split(self.values)])

    def totals(self) -> list[Array]:
        return self.split(self.values.sum(axis=0))

    def merge(self, other: Self, places: list[int]) -> Self:
        sizes = np.maximum(self.sizes, other.sizes)
        return ArrayStatistics.merge(self.resized(sizes), other.resized(sizes), places)

    def subtract(self, other: Self, removal: Removal) -> Self:
        sizes = np.maximum(self.sizes, other.sizes)
        ours, columns = self.resized(sizes), np.repeat(np.arange(len(sizes)), sizes)
        return ours.holding(removal.weight, removal.cells_less(ours.values, other.resized(sizes).values, columns))

    def with_classes(self, places: list[int], n_classes: int) -> Self:
        check_categories(n_classes, self.sizes)
        return super().with_classes(places, n_classes)

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        return cls(*cls.restore_runs(state, n_classes, n_features))
