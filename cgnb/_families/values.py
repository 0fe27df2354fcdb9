"""A second vote for numbers that are names, such as postcodes and IDs: the classes of the rows with that very value."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, Settings
from .._runtime.dispatch import compiled
from .._statistics.values import ValueCounts
from .._terms.base import Live, Term
from .._terms.lookup import ValueLookup
from .base import Companion


class ValueVotes(NamedTuple):
    """One column's common values, their votes, and their total weights."""

    values: Array
    table: Array  # Values x classes.
    totals: Array


class ExactValues(Companion[ValueCounts]):
    """The family of votes by exact value. It reads the kernel columns, and tuning gives each vote its own weight."""

    name = "values"
    statistics_type = ValueCounts

    @classmethod
    def measure(cls, batch: Batch, settings: Settings, n_jobs: int | None, known: ValueCounts | None) -> ValueCounts:
        return ValueCounts.from_batch(batch, n_jobs, known)

    @classmethod
    def check_size(cls, n_classes: int, n_columns: int) -> None:
        """Accept any size, since the tables hold fewer values when there are more classes and columns."""

    @classmethod
    def blank(cls, weight: Array, n_columns: int) -> ValueCounts:
        return ValueCounts.empty(weight, n_columns)

    @property
    def vote_weights(self) -> Array:
        """Return the weight of each of its columns' second votes, which is 0 until tuning has given one."""
        weights = self.background.value_weights
        return np.zeros(len(self.columns)) if weights is None else weights[self.columns]

    def stored_statistics(self) -> ValueCounts:
        """Return the statistics with the values of only the columns that vote by them."""
        return self.statistics.keeping_values(self.vote_weights > 0)

    def tabulate(self, j: int) -> ValueVotes:
        """Return the unweighted votes of the common values of its column j."""
        values, counts = self.statistics.common_values(j)
        votes = compiled.value_votes(counts[:, 0] / self.row_weight, self.class_weights / self.class_weights.sum())
        return ValueVotes(values, votes, counts[:, 0].sum(axis=1))

    def build_terms(self) -> list[Term]:
        """Return one lookup for the columns that have both a weight and some common values, if any do."""
        voting = {j: self.tabulate(j) for j in np.flatnonzero(self.vote_weights).tolist()}
        voting = {j: each for j, each in voting.items() if len(each.values)}
        if not voting:
            return []
        values, tables, totals = zip(*voting.values(), strict=True)
        columns, weights = self.columns[list(voting)], self.vote_weights[list(voting)]
        return [
            ValueLookup(
                columns=columns, values=values, tables=tables, totals=totals, weight=weights, is_second_vote=True
            )
        ]

    @property
    def can_be_live(self) -> bool:
        return True

    def live_terms(self) -> list[Term]:
        term = Live(
            columns=self.columns,
            weight=self.vote_weights,
            is_second_vote=True,
            form=compiled.LiveValues,
            statistics=self.statistics.tables,
        )
        return [term]
