"""The statistics of date columns: weighted counts by hour, by weekday, by two-day period and by month of the year."""

from __future__ import annotations

from typing import Self

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array
from .._data.tables import PART_CELLS
from .._terms.transforms import HOUR, MONTH, WEEKDAY
from .base import reposition
from .counts import Counts
from .keyed_counts import KeyedCounts
from .removal import Removal

DAY = 86400  # Dates arrive as seconds since 1970.
# A period is two days from noon to noon, so that no date is stored as it came.
PERIOD = 2 * DAY
PERIOD_START = DAY / 2
MOST_PERIODS = 2**21  # This many on each side of 1970 cover over 11,000 years.

# A column's slots are its 24 hours, its 7 weekdays, its periods, and then its 12 months. Model files fix this layout.
SLOTS = 2**23
FIRST_WEEKDAY = 24
FIRST_PERIOD = FIRST_WEEKDAY + 7
FIRST_MONTH = SLOTS - 12

# Each block has a fixed cost for each column. Without a least number of rows, time would grow with columns squared.
LEAST_DATE_BLOCK_ROWS = 2**13


class DateCounts(KeyedCounts):
    """Each class's weight in the slots of each date column. A date counts in four slots.

    A column from an older file may have dates but no months. It then stays without months, since the rows that it
    already has could not be subtracted from them.
    """

    __slots__ = ()
    keys_per_column = SLOTS
    keys_name = "keys"
    noun = "dates"

    @classmethod
    def from_batch(cls, batch: Batch) -> Self:
        """Return the counts of a batch whose cells are seconds since 1970, or NaN where they are missing."""
        table, labels, (weights, *_) = batch
        n_classes, codes = len(labels.classes), labels.codes.array()
        weight = np.bincount(codes, weights, n_classes).astype(float)
        columns = [(np.zeros(0, np.int64), np.zeros((n_classes, 0)))] * table.n_cols
        for start, block in table.blocks(max(PART_CELLS, LEAST_DATE_BLOCK_ROWS * table.n_cols)):
            for j, seconds in enumerate(block.T):
                rows = np.flatnonzero(~np.isnan(seconds))
                if len(rows):
                    row_weights = None if weights is None else weights[start + rows]
                    counted = _count_slots(seconds[rows], codes[start + rows], row_weights, n_classes)
                    columns[j] = _add_up_slots([columns[j], *counted])
            cls.check_size(n_classes, sum(len(slots) for slots, _ in columns))
        keys = np.concatenate([j * SLOTS + slots for j, (slots, _) in enumerate(columns)])
        counts = Counts(weight, np.hstack([values for _, values in columns])).check_finite()
        return cls(keys, counts, table.n_cols).drop_zeros()

    def monthless_columns(self) -> Array:
        """Return the columns that have dates but no months."""
        columns, slots = np.divmod(self.keys, SLOTS)
        return np.setdiff1d(columns[slots < FIRST_WEEKDAY], columns[slots >= FIRST_MONTH])

    def drop_months(self, columns: Array) -> Self:
        """Return these counts without the months of those columns."""
        if not len(columns):
            return self
        kept = (self.keys % SLOTS < FIRST_MONTH) | ~np.isin(self.keys // SLOTS, columns)
        return self.align_to_keys(self.keys[kept])

    def drop_faint(self, least: float) -> Self:
        """Return the counts without the faint periods. Hours, weekdays and months are few, so they all stay."""
        slots = self.keys % SLOTS
        is_period = (slots >= FIRST_PERIOD) & (slots < FIRST_MONTH)
        return self.align_to_keys(self.keys[~is_period | (self.counts.values.sum(axis=0) >= least)])

    def merge(self, other: Self, places: list[int]) -> Self:
        monthless = np.append(self.monthless_columns(), other.monthless_columns())
        return super().merge(other, places).drop_months(monthless)

    def subtract(self, other: Self, removal: Removal) -> Self:
        return super().subtract(other.drop_months(self.monthless_columns()), removal)

    def hours(self, j: int) -> Array:
        """Return column j's counts as classes x 24 hours."""
        slots, values = self.slots_between(j, 0, FIRST_WEEKDAY)
        return reposition(values, slots, 24, axis=1)

    def weekdays(self, j: int) -> Array:
        """Return column j's counts as classes x 7 weekdays."""
        slots, values = self.slots_between(j, FIRST_WEEKDAY, FIRST_PERIOD)
        return reposition(values, slots, 7, axis=1)

    def months(self, j: int) -> Array:
        """Return a column's counts as classes x months, from January."""
        slots, values = self.slots_between(j, FIRST_MONTH, SLOTS)
        return reposition(values, slots, 12, axis=1)

    def periods(self, j: int) -> tuple[Array, Array]:
        """Return the start in seconds of each period that column j has, and the counts as classes x periods."""
        slots, values = self.slots_between(j, FIRST_PERIOD, FIRST_MONTH)
        return (slots - MOST_PERIODS) * PERIOD + PERIOD_START, values

    def table_of(self, j: int) -> tuple[Array, Array]:
        """Return column j as a live term holds it: a table of counts, and the starts of its periods.

        The table has a column for each class, and a row for each hour, each weekday, each month and each period.
        """
        starts, periods = self.periods(j)
        return np.hstack([self.hours(j), self.weekdays(j), self.months(j), periods]).T.copy(), starts

    def settle(self, columns: list[tuple[Array, Array]]) -> None:
        """Store, in place, each column as `table_of` gives it. Only a draft's copy may be changed so."""
        fixed_slots = np.r_[:FIRST_PERIOD, FIRST_MONTH:SLOTS]
        keys = []
        for j, (_, starts) in enumerate(columns):
            periods = FIRST_PERIOD + MOST_PERIODS + ((starts - PERIOD_START) / PERIOD).astype(np.int64)
            keys.append(j * SLOTS + np.append(fixed_slots, periods))
        self.store(np.concatenate(keys), np.vstack([table for table, _ in columns]))

    def observed(self) -> Array:
        return np.column_stack([self.weekdays(j).sum(axis=1) for j in range(self.n_columns)])


def _count_slots(seconds: Array, codes: Array, weights: Array | None, n_classes: int) -> list[tuple[Array, Array]]:
    """Return some of one column's slots, which may repeat, each with its counts as classes x slots.

    All but the hour follow from the half day, so they are worked out once for each half day and not for each row.
    """
    hours = _count_keys(HOUR.apply(seconds).astype(np.int64), codes, weights, n_classes)
    half_days, counts = _count_keys(np.floor(seconds / (DAY / 2)).astype(np.int64), codes, weights, n_classes)
    starts = half_days * (DAY / 2)
    periods = np.clip(np.floor((starts - PERIOD_START) / PERIOD), -MOST_PERIODS, MOST_PERIODS) + MOST_PERIODS
    slots = FIRST_WEEKDAY + WEEKDAY.apply(starts), FIRST_PERIOD + periods, FIRST_MONTH + MONTH.apply(starts)
    return [hours, *((each.astype(np.int64), counts) for each in slots)]


def _add_up_slots(parts: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    """Return the distinct slots of those parts in ascending order, and the sums of their counts."""
    slots, counts = np.concatenate([slots for slots, _ in parts]), np.hstack([counts for _, counts in parts])
    order = np.argsort(slots, kind="stable")
    firsts = np.flatnonzero(np.diff(slots[order], prepend=-1))
    with np.errstate(over="ignore"):
        return slots[order[firsts]], np.add.reduceat(counts[:, order], firsts, axis=1)


def _count_keys(keys: Array, codes: Array, weights: Array | None, n_classes: int) -> tuple[Array, Array]:
    """Return ascending keys that include all those given, and each class's weight in them as classes x keys."""
    offsets = keys - keys.min()
    if offsets.max() < len(keys):  # Keys that lie this close together need no sorting.
        distinct, places = keys.min() + np.arange(offsets.max() + 1), offsets
    else:
        distinct, places = np.unique(keys, return_inverse=True)
    DateCounts.check_size(n_classes, len(distinct))
    counts = np.bincount(places * n_classes + codes, weights, len(distinct) * n_classes)
    return distinct, counts.reshape(-1, n_classes).T
