"""The counts of numeric columns by exact value, for numbers that are really names, such as postcodes.

Each column's counts are in a hash table of bounded size, from src/train/values.pyx. A table is *closed* once it is
clear that its column holds no names.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array
from .._runtime.dispatch import compiled
from .._runtime.threads import run
from .._storage.state import State
from .base import ColumnStatistics, reposition
from .counts import CategoryCounts
from .removal import Removal

MOST_VALUE_COUNTS = 2**22  # Columns x values x classes, at 16 bytes each, take 64 MB if every column fills its table.
MOST_VALUES = 2**18  # One column has at most this many, since every merge copies them.
# Neighbouring values differ if their chi-squared passes what chance gives by both of these margins.
LEAST_SURPRISE = 3.0  # This is in standard deviations, and lets about one column in 200 pass by chance.
LEAST_EXCESS = 0.25  # This is a share. With less, four fifths of a value's vote would be noise.


class CommonValues(NamedTuple):
    """The values of one column that at least five rows have."""

    values: Array  # In ascending order.
    counts: Array  # Values x 2 x classes: the weights, and then the numbers of rows.


@dataclass(eq=False, repr=False)
class ValueCounts(ColumnStatistics):
    """Each column's counts by exact value. A rare value waits in memory for more rows, and is never stored."""

    weight: Array
    tables: tuple[compiled.ValueTable, ...]
    has_keys = True

    @classmethod
    def empty(cls, weight: Array, n_columns: int) -> Self:
        """Return the statistics of rows with that weight, in which every value was missing."""
        most_values = _most_values(len(weight), n_columns)
        tables = tuple(compiled.ValueTable(len(weight), most_values) for _ in range(n_columns))
        return cls(weight, tables)

    @classmethod
    def from_batch(cls, batch: Batch, n_jobs: int | None, known: Self | None) -> Self:
        """Return the statistics of a batch. A column that is `known` to hold no names is not counted."""
        counts = cls.empty(np.zeros(len(batch.labels.classes)), batch.table.n_cols)
        pairs = zip(counts.tables, (known or counts).tables, strict=True)
        _count(batch, counts.weight, tuple(None if theirs.is_closed else ours for ours, theirs in pairs), True, n_jobs)
        return counts

    def recount(self, batch: Batch, n_jobs: int | None) -> CategoryCounts:
        """Return the counts of some of its own rows, such as a fold, in a form that merges sooner than hash tables do.

        The categories are the values that are `names`, one column's after another's. They come twice: first with their
        weights, and then with their numbers of rows.
        """
        n_classes = len(batch.labels.classes)
        tables = {
            j: compiled.table_of(values, np.zeros((len(values), 2, n_classes)), 1) for j, values in self.names.items()
        }
        weight = np.zeros(n_classes)
        _count(batch, weight, tuple(map(tables.get, range(len(self.tables)))), False, n_jobs)
        counts = np.concatenate([table.arrays()[1] for table in tables.values()])
        return CategoryCounts(weight, counts.T.reshape(n_classes, -1), np.full(2, len(counts)))

    def common_values(self, j: int) -> CommonValues:
        """Return the values of column j that may vote and be stored."""
        values, counts = self.tables[j].arrays()
        common = np.flatnonzero(counts[:, 1] @ np.ones(len(self.weight)) >= compiled.LEAST_VALUE_ROWS)
        common = common[np.argsort(values[common])]
        return CommonValues(values[common], counts[common])

    @compiled.lazy
    def names(self) -> dict[int, Array]:
        """Return the common values of each column that has many, if they say things that their neighbours do not."""
        sizes = [table.size for table in self.tables]
        commons = {j: self.common_values(j) for j, size in enumerate(sizes) if size >= compiled.LEAST_NAMED_VALUES}
        return {
            j: values
            for j, (values, counts) in commons.items()
            if len(values) >= compiled.LEAST_NAMED_VALUES and _neighbours_differ(counts[:, 1])
        }

    def copy_table(
        self, table: compiled.ValueTable, places: list[int], n_classes: int, factor: float = 1
    ) -> compiled.ValueTable:
        """Return a new table, in which class c is class places[c] and has its weights times the factor."""
        most_values = max(_most_values(n_classes, len(self.tables)), table.size)
        return compiled.ValueTable(n_classes, most_values).add(table, places, factor)

    def copy_tables(self, places: list[int], n_classes: int, factor: float = 1) -> tuple[compiled.ValueTable, ...]:
        """Return `copy_table` of each table."""
        return tuple(self.copy_table(table, places, n_classes, factor) for table in self.tables)

    def add_tables(self, other: Self, places: list[int], factor: float) -> tuple[compiled.ValueTable, ...]:
        """Return the tables with the other's rows added, or with a factor of -1 taken out."""
        same = list(range(len(self.weight)))
        return tuple(
            self.copy_table(ours, same, len(same)).add(theirs, places, factor)
            if theirs.size or theirs.is_closed
            else ours
            for ours, theirs in zip(self.tables, other.tables, strict=True)
        )

    def merge(self, other: Self, places: list[int]) -> Self:
        weight = self.weight + reposition(other.weight, places, len(self.weight))
        return type(self)(weight, self.add_tables(other, places, 1))

    def subtract(self, other: Self, removal: Removal) -> Self:
        """Return what is left. It never refuses, since a rare value may have been dropped from its table."""
        tables = self.add_tables(other, list(range(len(self.weight))), -1)
        return type(self)(removal.weight, tables)

    def copy_for_draft(self, weight: Array) -> Self:
        tables = tuple(self.copy_table(table, list(range(len(weight))), len(weight)) for table in self.tables)
        return replace(self, weight=weight, tables=tables)

    def scale(self, factor: float) -> Self:
        tables = self.copy_tables(list(range(len(self.weight))), len(self.weight), factor)
        return replace(self, weight=self.weight * factor, tables=tables)

    def drop_faint(self, least: float) -> Self:
        tables = []
        for table in self.tables:
            values, counts = table.arrays()
            kept = counts[:, 0].sum(axis=1) >= least
            tables.append(compiled.table_of(values[kept], counts[kept], table.most_values, table.is_closed))
        return replace(self, tables=tuple(tables))

    def move_classes(self, places: list[int], n_classes: int) -> Self:
        return replace(
            self, weight=reposition(self.weight, places, n_classes), tables=self.copy_tables(places, n_classes)
        )

    def move_columns(self, places: list[int], n_columns: int) -> Self:
        moved = self.empty(self.weight, n_columns)
        tables = list(moved.tables)
        for j, place in enumerate(places):
            if place >= 0:
                tables[place] = self.tables[j]
        return replace(moved, tables=tuple(tables))

    def observed(self) -> Array:
        """Return the weight that each table holds, as classes x columns. Values that were dropped are not in it."""
        return np.column_stack([table.arrays()[1][:, 0].sum(axis=0) for table in self.tables])

    def keeping_values(self, is_kept: Array) -> Self:
        """Return the statistics with the values of only those columns."""
        nothing = compiled.ValueTable(len(self.weight), 1)
        pairs = zip(self.tables, is_kept.tolist(), strict=True)
        return replace(self, tables=tuple(table if keeps else nothing for table, keeps in pairs))

    def dump(self, state: State) -> None:
        state.put("weight", self.weight)
        for j, table in enumerate(self.tables):
            if table.size:
                values, counts = self.common_values(j)
                state.put(f"{j}.values", values)
                state.put(f"{j}.counts", counts)

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        counts = cls.empty(state.floats("weight", (n_classes,)), n_features)
        tables = list(counts.tables)
        for j in range(n_features):
            if not state.has(f"{j}.values"):
                continue
            values = state.floats(f"{j}.values", (None,), signed=True)
            state.require(bool((values[:-1] < values[1:]).all()), "exact values that do not ascend")
            stored = state.floats(f"{j}.counts", (len(values), 2, n_classes))
            tables[j] = compiled.table_of(values, stored, tables[j].most_values)
        return replace(counts, tables=tuple(tables))


def _count(
    batch: Batch, weight: Array, tables: tuple[compiled.ValueTable | None, ...], is_new: bool, n_jobs: int | None
) -> None:
    """Add a batch to the classes' weights and to its columns' tables, in place. Only rows that are new add values."""
    for start, rows in batch.table.parts():
        part = compiled.LabelledRows(rows, batch.labels.codes, batch.weights.values, start)
        run(compiled.ValueCounting(part, weight, np.zeros(0), tables, is_new), n_jobs)


def _most_values(n_classes: int, n_columns: int) -> int:
    """Return how many values each column's table may hold."""
    return min(max(MOST_VALUE_COUNTS // (n_classes * n_columns), 1), MOST_VALUES)


def _neighbours_differ(n_rows: Array) -> bool:
    """Return whether the classes' shares change from each value to the next by more than chance.

    `n_rows` is values x classes. Each pair of neighbours is a table of two rows, whose chi-squared is added up.
    """
    lower, upper = n_rows[:-1], n_rows[1:]
    n_lower, n_upper = lower.sum(axis=1, keepdims=True), upper.sum(axis=1, keepdims=True)
    squares = (lower * n_upper - upper * n_lower) ** 2 / (n_lower * n_upper * np.maximum(lower + upper, 1))
    n_both = (n_lower + n_upper).ravel()
    chi_squared = squares.sum(axis=1) @ (1 - 1 / n_both)  # The factor makes a pair's mean its degrees of freedom.
    chance = np.count_nonzero(lower + upper) - len(lower)
    # The variance of chi-squared is twice its mean, and here half as much again, since each value is in two pairs.
    return bool(chi_squared - chance > max(LEAST_SURPRISE * np.sqrt(3 * chance), LEAST_EXCESS * chance))
