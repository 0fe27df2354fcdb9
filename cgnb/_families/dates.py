"""The kind "date". The hour, weekday, month and date itself each vote by how much likelier a class makes them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, Settings
from .._runtime.dispatch import compiled
from .._statistics.dates import DAY, MOST_PERIODS, PERIOD, PERIOD_START, DateCounts
from .._terms.base import Live, Term
from .._terms.lookup import CategoryLookup, KnotLookup
from .._terms.transforms import HOUR, MONTH, WEEKDAY
from .base import Family
from .ratios import log_ratios

MOST_DATE_GROUPS = 48  # The periods are pooled into at most this many groups, which is one a month for four years.
LEAST_DAYS = 14  # A month votes only if about half of its days lie within the training range.
# A stretch with no rows is left out of the range if it is longer than a year and than a quarter of the range.
LONG_PAUSE = 366 * DAY


class LiveDateParameters(NamedTuple):
    """The constants that `compiled.LiveDates` shares with this family. Times are in seconds."""

    period: float = PERIOD
    period_start: float = PERIOD_START
    latest: float = (MOST_PERIODS - 1) * PERIOD  # A time that is further from 1970 is left to the general merge.
    long_pause: float = LONG_PAUSE
    most_groups: int = MOST_DATE_GROUPS
    least_days: int = LEAST_DAYS


class Date(Family[DateCounts]):
    """The family of date columns."""

    name = "date"
    statistics_type = DateCounts

    @classmethod
    def measure(cls, batch: Batch, settings: Settings, n_jobs: int | None, known: DateCounts | None) -> DateCounts:
        return DateCounts.from_batch(batch)

    def build_terms(self) -> list[Term]:
        """Return a curve over the date itself, and lookups for the hour, the weekday and the month."""
        counts, places, one_row = self.statistics, range(len(self.columns)), self.row_weight
        hours = tuple(log_ratios(counts.hours(j) / one_row) for j in places)
        weekdays = tuple(log_ratios(counts.weekdays(j) / one_row) for j in places)
        periods = [counts.periods(j) for j in places]
        months = tuple(log_ratios(counts.months(j) * _covered_months(periods[j][0]) / one_row) for j in places)
        curves = (_build_date_curve(periods[j][0], periods[j][1] / one_row, months[j]) for j in places)
        knots, tables = zip(*curves, strict=True)
        return [
            KnotLookup(
                columns=self.columns,
                knots=knots,
                tables=tables,
                origins=np.zeros(len(knots)),
                steps=np.ones(len(knots)),
                per_interval=np.zeros(len(knots), bool),
                is_density=False,
            ),
            CategoryLookup(columns=self.columns, transform=HOUR, tables=hours),
            CategoryLookup(columns=self.columns, transform=WEEKDAY, tables=weekdays),
            CategoryLookup(columns=self.columns, transform=MONTH, tables=months),
        ]

    @property
    def can_be_live(self) -> bool:
        return True

    def live_terms(self) -> list[Term]:
        parameters = LiveDateParameters()
        return [Live(columns=self.columns, form=compiled.LiveDates, statistics=self.statistics, parameters=parameters)]


def _covered_months(starts: Array) -> Array:
    """Return, for each of the twelve months, whether enough of it lies within the range of those periods."""
    if not len(starts) or starts[-1] - starts[0] >= LONG_PAUSE:
        return np.ones(12, bool)
    days = np.arange(starts[0], starts[-1] + PERIOD, DAY)
    return np.bincount(MONTH.apply(days).astype(np.intp), minlength=12) >= LEAST_DAYS


def _build_date_curve(starts: Array, counts: Array, by_month: Array) -> tuple[Array, Array]:
    """Return knots in seconds and the votes there, as knots x classes, from classes x periods counts of rows.

    The periods, which begin at `starts`, are pooled into groups with about equal shares of the rows.

    `by_month` has the months' votes, as months x classes. They are taken out, so that a season is not counted twice.
    The votes fall to 0 at the ends of the range. A long pause ends it too, so that 9999-12-31 does not stretch it.
    """
    if not len(starts):
        return np.zeros(0), np.zeros((0, len(counts)))

    # Group the periods. A group also starts wherever the rows resume after a long pause.
    totals = counts.sum(axis=0)
    middles = (np.cumsum(totals) - totals / 2) / totals.sum()
    resumes = np.r_[True, np.diff(starts) > max(LONG_PAUSE, (starts[-1] - starts[0]) / 4)]
    shares = np.floor(middles * min(np.ceil(np.sqrt(totals.sum())), MOST_DATE_GROUPS) + 1e-9)
    firsts = np.flatnonzero(resumes | np.r_[True, np.diff(shares) > 0])
    lasts = np.r_[firsts[1:], len(starts)] - 1

    # Each group's vote is its own log ratio, less the mean vote of its rows' months.
    votes = log_ratios(np.add.reduceat(counts, firsts, axis=1))
    seasons = by_month[MONTH.apply(starts + PERIOD - 1).astype(np.intp)]
    pooled = np.add.reduceat(totals, firsts)[:, None]
    votes -= np.add.reduceat(seasons * totals[:, None], firsts) / np.where(pooled > 0, pooled, 1)

    # Each group has a knot at its middle. At an end of the range, two knots a second apart step to 0.
    knots, table, nothing = [], [], np.zeros(len(counts))
    for first, last, vote in zip(firsts.tolist(), lasts.tolist(), votes, strict=True):
        if resumes[first]:
            knots += [starts[first] - 1, starts[first]]
            table += [nothing, vote]
        knots.append(starts[(first + last) // 2] / 2 + starts[(first + last + 1) // 2] / 2 + PERIOD / 2)
        table.append(vote)
        if last + 1 == len(starts) or resumes[last + 1]:
            knots += [starts[last] + PERIOD - 1, starts[last] + PERIOD]
            table += [vote, nothing]
    return np.array(knots), np.array(table)
