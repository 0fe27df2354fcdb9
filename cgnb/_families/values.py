"""A second vote for numbers that are names, such as postcodes and IDs: the classes of the rows with that very value."""

from __future__ import annotations

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, Settings
from .._runtime.dispatch import kernels
from .._statistics.values import ValueCounts
from .._terms.base import Term
from .._terms.live import Live
from .._terms.values import ValueLookup
from .base import Family, lazy

LEAST_SURPRISE = 3.0  # standard deviations of chi-squared. Chance gives more to about one column in 200
LEAST_EXCESS = 0.25  # of chi-squared over what chance gives. With less, four fifths of a value's vote would be noise


class ExactValues(Family[ValueCounts]):
    """It reads the columns that have kernel densities, and tuning weighs its votes apart from theirs."""

    name = "values"
    statistics_type = ValueCounts
    overlay = companion = True

    @classmethod
    def measure(cls, batch: Batch, settings: Settings, n_jobs: int | None, known: ValueCounts | None) -> ValueCounts:
        return ValueCounts.from_batch(batch, n_jobs, known)

    @classmethod
    def measure_again(cls, batch: Batch, settings: Settings, n_jobs: int | None, known: ValueCounts) -> ValueCounts:
        return known.recounted(batch, np.flatnonzero(known.vote_weights).tolist(), n_jobs)

    @classmethod
    def check_size(cls, n_classes: int, n_columns: int) -> None:
        """Its tables give way to any number of classes and columns."""

    @classmethod
    def blank(cls, weight: Array, n_columns: int) -> ValueCounts:
        return ValueCounts.empty(weight, n_columns)

    def build_terms(self) -> list[Term]:
        return list(self.lookups)

    @lazy
    def lookups(self) -> list[ValueLookup]:
        """Return the one term of the columns that have a weight and a common value, or none."""
        weights, shares = self.statistics.vote_weights, self.class_weights / self.class_weights.sum()
        voting = {j: self.statistics.common_values(j) for j in np.flatnonzero(weights).tolist()}
        voting = {j: common for j, common in voting.items() if len(common.values)}
        if not voting:
            return []
        term = ValueLookup(
            columns=self.columns[list(voting)],
            values=tuple(values for values, _ in voting.values()),
            totals=tuple(counts[:, 0].sum(axis=1) for _, counts in voting.values()),
            tables=tuple(kernels.value_votes(counts[:, 0] / self.row_weight, shares) for _, counts in voting.values()),
            weight=weights[list(voting)],
            is_second_vote=True,
        )
        return [term]

    @property
    def can_be_live(self) -> bool:
        return True

    def live_terms(self) -> list[Term]:
        arguments, weights = (self.statistics.tables, self.statistics.steps), self.statistics.vote_weights
        return [
            Live(
                columns=self.columns, weight=weights, is_second_vote=True, form=kernels.LiveValues, arguments=arguments
            )
        ]

    def find_names(self) -> Array:
        """Return for each column whether many values are common, and say things that their neighbours do not."""
        is_named = np.zeros(len(self.columns), bool)
        for j, table in enumerate(self.statistics.tables):
            if table.size >= kernels.LEAST_NAMED_VALUES:
                n_rows = self.statistics.common_values(j).counts[:, 1]
                is_named[j] = len(n_rows) >= kernels.LEAST_NAMED_VALUES and _neighbours_differ(n_rows)
        return is_named


def _neighbours_differ(n_rows: Array) -> bool:
    """Return whether the classes' shares change from each value to the next by more than chance.

    `n_rows` is values x classes. Each pair of neighbours is a table of two rows, whose chi-squared is added up.
    """
    lower, upper = n_rows[:-1], n_rows[1:]
    n_lower, n_upper = lower.sum(axis=1, keepdims=True), upper.sum(axis=1, keepdims=True)
    squares = (lower * n_upper - upper * n_lower) ** 2 / (n_lower * n_upper * np.maximum(lower + upper, 1))
    n_both = (n_lower + n_upper).ravel()
    chi_squared = squares.sum(axis=1) @ (1 - 1 / n_both)  # by chance, each pair now gives its degrees of freedom
    chance = np.count_nonzero(lower + upper) - len(lower)
    # The variance of chi-squared is twice its mean, and here half as much again, since each value is in two pairs.
    return bool(chi_squared - chance > max(LEAST_SURPRISE * np.sqrt(3 * chance), LEAST_EXCESS * chance))
