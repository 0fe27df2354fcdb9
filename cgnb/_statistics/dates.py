"""Weighted counts of dates: by hour, by weekday, by period and by month of the year."""

from __future__ import annotations

from typing import Self

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, check_size
from .._data.tables import PART_CELLS
from .._storage.state import State
from .._terms.transforms import HOUR, MONTH, WEEKDAY
from .base import ArrayStatistics, widened
from .removal import Removal

DAY = 86400
PERIOD, PERIOD_START = 2 * DAY, DAY / 2  # from noon to noon, so that no date is kept as it came
MOST_PERIODS = 2**21  # on each side of 1970, which is over 11,000 years

# A column's slots: its hours, its weekdays, its periods, and then its months.
FIRST_WEEKDAY, FIRST_PERIOD, FIRST_MONTH, SLOTS = 24, 31, 2**23 - 12, 2**23
LEAST_BLOCK_ROWS = 2**13  # A block has a cost for each column, which would otherwise grow with their square.


class DateCounts(ArrayStatistics):
    """values[k, i] is class k's weight in the slot keys[i] % SLOTS of the column keys[i] // SLOTS. Keys ascend.

    A stored column may have dates and no months. It then stays without them, since it could not forget its rows'.
    """

    __slots__ = ("keys", "n_columns")
    name = "counts"

    def __init__(self, weight: Array, values: Array, keys: Array, n_columns: int) -> None:
        super().__init__(weight, values)
        self.keys, self.n_columns = keys, n_columns

    @classmethod
    def from_batch(cls, batch: Batch) -> Self:
        table, labels, (weights, *_) = batch
        n_classes, codes = len(labels.classes), labels.codes.array()
        weight = np.bincount(codes, weights, n_classes).astype(float)
        columns = [(np.zeros(0, np.int64), np.zeros((n_classes, 0)))] * table.n_cols
        for start, block in table.blocks(max(PART_CELLS, LEAST_BLOCK_ROWS * table.n_cols)):
            for j, seconds in enumerate(block.T):
                if len(rows := np.flatnonzero(seconds == seconds)):
                    own = None if weights is None else weights[start + rows]
                    columns[j] = _summed(
                        [columns[j], *_count_slots(seconds[rows], codes[start + rows], own, n_classes)]
                    )
            check_size(sum(values.size for _, values in columns), "classes x dates")
        keys = np.concatenate([j * SLOTS + slots for j, (slots, _) in enumerate(columns)])
        return cls(weight, np.hstack([values for _, values in columns]), keys, table.n_cols).without_zeros().checked()

    def on(self, keys: Array) -> Self:
        """Among more keys."""
        check_size(len(self.weight) * len(keys), "classes x dates")
        values = widened(self.values, np.searchsorted(keys, self.keys), len(keys), axis=1)
        return type(self)(self.weight, values, keys, self.n_columns)

    def monthless_columns(self) -> Array:
        """Return the columns that have dates but no months."""
        columns, slots = np.divmod(self.keys, SLOTS)
        return np.setdiff1d(columns[slots < FIRST_WEEKDAY], columns[slots >= FIRST_MONTH])

    def without_months(self, columns: Array) -> Self:
        """Return these counts without the months of those columns."""
        if not len(columns):
            return self
        kept = (self.keys % SLOTS < FIRST_MONTH) | ~np.isin(self.keys // SLOTS, columns)
        return type(self)(self.weight, self.values.compress(kept, axis=1), self.keys[kept], self.n_columns)

    def without_zeros(self) -> Self:
        held = self.values.any(axis=0)
        return type(self)(self.weight, self.values.compress(held, axis=1), self.keys[held], self.n_columns)

    def merge(self, other: Self, places: list[int]) -> Self:
        keys = np.union1d(self.keys, other.keys)
        both = ArrayStatistics.merge(self.on(keys), other.on(keys), places)
        return both.without_months(np.append(self.monthless_columns(), other.monthless_columns()))

    def subtract(self, other: Self, removal: Removal) -> Self:
        other = other.without_months(self.monthless_columns())
        keys = np.union1d(self.keys, other.keys)
        values = removal.cells_less(self.on(keys).values, other.on(keys).values, keys // SLOTS)
        return type(self)(removal.weight, values, keys, self.n_columns).without_zeros()

    def with_columns(self, places: list[int], n_columns: int) -> Self:
        columns = np.array(places, np.int64)[self.keys // SLOTS]
        keys = (columns * SLOTS + self.keys % SLOTS)[columns >= 0]
        return type(self)(self.weight, self.values.compress(columns >= 0, axis=1), keys, n_columns)

    def run(self, j: int, first: int, stop: int) -> tuple[Array, Array]:
        """Those slots of a column that have weight, counted from the first, and their values."""
        low, high = np.searchsorted(self.keys, [j * SLOTS + first, j * SLOTS + stop])
        return self.keys[low:high] - (j * SLOTS + first), self.values[:, low:high]

    def hours(self, j: int) -> Array:
        slots, values = self.run(j, 0, FIRST_WEEKDAY)
        return widened(values, slots, 24, axis=1)

    def weekdays(self, j: int) -> Array:
        slots, values = self.run(j, FIRST_WEEKDAY, FIRST_PERIOD)
        return widened(values, slots, 7, axis=1)

    def months(self, j: int) -> Array:
        """Return a column's counts as classes x months, from January."""
        slots, values = self.run(j, FIRST_MONTH, SLOTS)
        return widened(values, slots, 12, axis=1)

    def periods(self, j: int) -> tuple[Array, Array]:
        """When each of those that have weight starts, in seconds, and their values."""
        slots, values = self.run(j, FIRST_PERIOD, FIRST_MONTH)
        return (slots - MOST_PERIODS) * PERIOD + PERIOD_START, values

    def observed(self) -> Array:
        return np.column_stack([self.weekdays(j).sum(axis=1) for j in range(self.n_columns)])

    def dump(self, state: State) -> None:
        super().dump(state)
        state.put("keys", self.keys.astype(float))

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        keys = state.floats("keys", (None,))
        valid = (np.diff(keys) > 0).all() and not (keys % 1).any() and (keys < n_features * SLOTS).all()
        state.require(bool(valid), "invalid dates")
        values = state.floats(cls.name, (n_classes, len(keys)))
        return cls(state.floats("weight", (n_classes,)), values, keys.astype(np.int64), n_features)


def _count_slots(seconds: Array, codes: Array, weights: Array | None, n_classes: int) -> list[tuple[Array, Array]]:
    """Return some of one column's slots, which may repeat, each with its counts as classes x slots.

    All but the hour follow from the half day, so they are worked out once for each half day and not for each row.
    """
    hours = _counted(HOUR.apply(seconds).astype(np.int64), codes, weights, n_classes)
    half_days, counts = _counted(np.floor(seconds / (DAY / 2)).astype(np.int64), codes, weights, n_classes)
    starts = half_days * (DAY / 2)
    periods = np.clip(np.floor((starts - PERIOD_START) / PERIOD), -MOST_PERIODS, MOST_PERIODS) + MOST_PERIODS
    slots = FIRST_WEEKDAY + WEEKDAY.apply(starts), FIRST_PERIOD + periods, FIRST_MONTH + MONTH.apply(starts)
    return [hours, *((each.astype(np.int64), counts) for each in slots)]


def _summed(parts: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    """Return the distinct slots of those parts in ascending order, and the sums of their counts."""
    slots, counts = np.concatenate([slots for slots, _ in parts]), np.hstack([counts for _, counts in parts])
    order = np.argsort(slots, kind="stable")
    firsts = np.flatnonzero(np.diff(slots[order], prepend=-1))
    with np.errstate(over="ignore"):
        return slots[order[firsts]], np.add.reduceat(counts[:, order], firsts, axis=1)


def _counted(keys: Array, codes: Array, weights: Array | None, n_classes: int) -> tuple[Array, Array]:
    """The distinct keys, and each class's weight in them."""
    if (offsets := keys - keys.min()).max() < len(keys):  # so near together that they need no sorting
        distinct, places = keys.min() + np.arange(offsets.max() + 1), offsets
    else:
        distinct, places = np.unique(keys, return_inverse=True)
    check_size(n_classes * len(distinct), "classes x dates")
    counts = np.bincount(places * n_classes + codes, weights, len(distinct) * n_classes)
    return distinct, counts.reshape(-1, n_classes).T
