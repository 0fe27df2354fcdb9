"""The statistics of count data: each class's weighted sum of each feature, and its weighted count of each category."""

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
from .base import ArrayStatistics, ColumnStatistics, reposition
from .removal import Removal, coarse_peaks, is_exact


class Reading(NamedTuple):
    """The rule by which a cell becomes a count. The cell must lie strictly between `low` and `high`."""

    low: float = -np.inf
    high: float = np.inf
    threshold: float = np.nan  # Unless this is NaN, a cell counts 1 above it and 0 otherwise.

    def check(self, table: Table, first: int, owner: str) -> None:
        """Raise a ValueError that names a cell which breaks the rule, if there is one from row `first` on."""
        table.check_cells(first, False)
        table.check_above(self.low, owner)
        too_high = next(table.find(lambda x: x >= self.high), None)
        if too_high is not None:
            i, j, value = too_high
            raise ValueError(f"With binarize=None, X must lie from 0 to 1; it holds {value} at {table.place(i, j)}.")


COUNTS = Reading(-sys.float_info.min)  # The bounds are exclusive, so this admits 0 and above.
SHARES = Reading(COUNTS.low, 1 + sys.float_info.epsilon)  # This admits 0 to 1.


class Counts(ArrayStatistics):
    """Each class's weighted sum of each feature, as classes x features.

    Once forgetting has rounded a sum, `rounding` holds its peak, which is the largest that it has been.
    """

    __slots__ = ()
    name = "counts"

    @classmethod
    def from_batch(
        cls, table: Table, labels: Labels, weights: Weights, reading: Reading, owner: str, n_jobs: int | None
    ) -> Self:
        """Return the sums of a batch. `owner` is the estimator's name, for error messages."""
        plan = compiled.plan_sparse_counts if table.sparse else compiled.DenseCounts
        # Plain counts add up whether or not a sparse row repeats a column, so duplicates matter only after a failure.
        for distinct in (False, True) if table.sparse and reading is COUNTS else (True,):
            counts = cls(np.zeros(len(labels.classes)), np.zeros((len(labels.classes), table.n_cols)))
            for start, rows in table.arrange(n_jobs, distinct=distinct).parts():
                part = compiled.LabelledRows(rows, labels.codes, weights.values, start)
                if not run(job := plan(part, counts.weight, counts.values, reading), n_jobs):
                    break
            else:
                return counts.check_finite()
        reading.check(table, start + job.failed_row, owner)
        counts.refuse_overflow()

    def subtract(self, other: Self, removal: Removal) -> Self:
        """Return the sums that are left, and record the peak of each that was not subtracted exactly."""
        rounding = self.copy_rounding()
        values = removal.subtract_cells(self.values, other.values, peaks=rounding)
        at = np.nonzero(other.values)
        exact = is_exact(self.values[at], other.values[at], rounding[at])
        rounding[at] = np.where(exact, rounding[at], np.maximum(rounding[at], self.values[at])) * (values[at] > 0)
        return type(self)(removal.weight, values, rounding)

    def copy_for_draft(self, weight: Array) -> Self:
        return type(self)(weight, self.values.copy(), self.copy_rounding())

    def move_columns(self, places: list[int] | Array, n_columns: int) -> Self:
        """Return the sums with feature j at places[j], or dropped for -1. The other features' sums are 0."""
        rounding = None if self.rounding is None else reposition(self.rounding, places, n_columns, axis=1)
        return type(self)(self.weight, reposition(self.values, places, n_columns, axis=1), rounding)

    def copy_rounding(self) -> Array:
        """Return a copy of the peaks, or zeros if there are none."""
        return np.zeros(self.values.shape) if self.rounding is None else self.rounding.copy()

    def stored_rounding(self, rounding: Array) -> Array:
        """Return one peak for each class. A peak for each feature would show which features forgotten rows had."""
        return coarse_peaks(rounding, self.values).max(axis=1, initial=0)

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        values = state.floats(cls.name, (n_classes, n_features))
        rounding = state.floats("rounding", (n_classes,))[:, None] * (values > 0) if state.has("rounding") else None
        return cls(state.floats("weight", (n_classes,)), values, rounding)


def check_categories(n_classes: int, sizes: Array, table: Table | None = None) -> None:
    """Raise a ValueError if columns with those numbers of categories would make the model too large."""
    j = int(np.argmax(sizes))
    column = f"column {j}" if table is None else table.column_name(j)
    total = n_classes * sum(map(int, sizes))
    check_size(total, "classes x categories", f"{column}, which has {sizes[j]:.16g} categories, holds small codes")


class CategoryCounts(ArrayStatistics, ColumnStatistics):
    """Each class's weighted count of each category, as classes x the categories of all columns.

    Column j has sizes[j] categories, whose counts are values[:, starts[j] : starts[j + 1]].
    """

    __slots__ = ("sizes", "starts")
    name = "category_counts"
    has_keys = True

    def __init__(self, weight: Array, values: Array, sizes: Array) -> None:
        super().__init__(weight, values)
        self.sizes = sizes.astype(np.int64)
        self.starts = np.concatenate([[0], np.cumsum(self.sizes)])

    def split(self, values: Array) -> list[Array]:
        """Return a view for each column of an array whose last axis runs over the categories of all columns."""
        return [values[..., start:stop] for start, stop in pairwise(self.starts.tolist())]

    @classmethod
    def from_batch(
        cls, batch: Batch, sizes_so_far: Callable[[], Array], skips_missing: bool, n_jobs: int | None
    ) -> Self:
        """Return the counts of a batch of category codes.

        `sizes_so_far` returns each column's number of categories, which may grow as the table is read. A code beyond
        that number is skipped.
        """
        table, labels, weights = batch
        n_classes = len(labels.classes)
        counts = cls(np.zeros(n_classes), np.zeros((n_classes, 0)), np.zeros(table.n_cols))
        for start, rows in table.parts():
            sizes = sizes_so_far()
            check_categories(n_classes, sizes, table)
            counts = counts.resize(sizes)
            part = compiled.LabelledRows(rows, labels.codes, weights.values, start)
            job = compiled.CategoryCounting(part, counts.weight, counts.values, sizes, skips_missing)
            if not run(job, n_jobs):
                table.check_cells(start + job.failed_row, skips_missing)
                table.check_above(-1, "CategoricalNB")
                counts.refuse_overflow()
        return counts.check_finite()

    def resize(self, sizes: Array) -> Self:
        """Return the counts with sizes[j] categories in column j, by adding empty ones or dropping the last ones."""
        if np.array_equal(sizes, self.sizes):
            return self
        if not self.sizes.any():
            check_categories(len(self.weight), sizes)
            return type(self)(self.weight, np.zeros((len(self.weight), int(sizes.sum()))), sizes)
        pairs = zip(self.sizes.tolist(), sizes.tolist(), strict=True)
        return self.move_categories([np.where(np.arange(old) < new, np.arange(old), -1) for old, new in pairs], sizes)

    def add_spare(self, n_spare: Array) -> Self:
        """Return a copy whose `starts` leave room for so many more categories in each column, for a live term."""
        wider = self.resize(self.sizes + n_spare)
        wider.sizes = self.sizes.copy()
        return wider

    def remove_spare(self) -> Self:
        """Return ordinary counts, without the room that `add_spare` made and that is still unused."""
        return type(self)(self.weight, self.values, np.diff(self.starts)).resize(self.sizes)

    def move_categories(self, codes: list[Array], sizes: Array) -> Self:
        check_categories(len(self.weight), sizes)
        new_codes, starts = np.concatenate(codes), np.repeat(np.cumsum(sizes) - sizes, list(map(len, codes)))
        places = np.where(new_codes < 0, -1, starts + new_codes).astype(np.intp)
        # Categories with the same new code are added up. Entry 0 collects the dropped ones.
        sums = [np.bincount(places + 1, row, int(sizes.sum()) + 1)[1:] for row in self.values]
        return type(self)(self.weight, np.array(sums, float), sizes)

    def move_columns(self, places: list[int], n_columns: int) -> Self:
        """Return the counts with column j at places[j], or dropped for -1. The kept columns must stay in order."""
        values = np.ascontiguousarray(self.values[:, np.repeat(np.array(places) >= 0, self.sizes)])
        return type(self)(self.weight, values, reposition(self.sizes, places, n_columns))

    def drop_faint(self, least: float) -> Self:
        """Return the counts with 0 for each category that weighs less than `least`. The encoder then drops those."""
        return self.with_values(self.weight, self.values * (self.values.sum(axis=0) >= least))

    def observed(self) -> Array:
        return np.column_stack([run.sum(axis=1) for run in self.split(self.values)])

    def totals(self) -> list[Array]:
        return self.split(self.values.sum(axis=0))

    def merge(self, other: Self, places: list[int]) -> Self:
        sizes = np.maximum(self.sizes, other.sizes)
        return ArrayStatistics.merge(self.resize(sizes), other.resize(sizes), places)

    def subtract(self, other: Self, removal: Removal) -> Self:
        sizes = np.maximum(self.sizes, other.sizes)
        ours, columns = self.resize(sizes), np.repeat(np.arange(len(sizes)), sizes)
        return ours.with_values(
            removal.weight, removal.subtract_cells(ours.values, other.resize(sizes).values, columns)
        )

    def move_classes(self, places: list[int], n_classes: int) -> Self:
        check_categories(n_classes, self.sizes)
        return super().move_classes(places, n_classes)

    def dump(self, state: State) -> None:
        super().dump(state)
        state.put("sizes", self.sizes.astype(float))

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        values, sizes = state.floats(cls.name, (n_classes, None)), state.floats("sizes", (n_features,))
        valid = sizes.max() <= values.shape[1] and not (sizes % 1).any() and sizes.sum() == values.shape[1]
        state.require(bool(valid), "sizes that do not match the counts")
        return cls(state.floats("weight", (n_classes,)), values, sizes)
