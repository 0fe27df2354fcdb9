"""This module casts held-out votes by exact value, for columns whose numbers are names, as postcodes are.

Such a column votes twice: by its density, and by its exact value. The second vote has a weight of its own.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from .._data.checks import Array
from .._model.model import Model
from .._runtime.dispatch import compiled
from .._statistics.counts import CategoryCounts
from .._statistics.values import ValueCounts
from .votes import Votes

LEAST_WEIGHT = 0.05  # A second vote with less is not worth storing its values and looking them up.


class NamedValues:
    """This holds the common values of a model's columns whose numbers look like names, and casts their votes."""

    def __init__(self, model: Model) -> None:
        self.columns = np.zeros(0, int)  # These are the columns that have names, in ascending order.
        self.values: list[Array] = []  # Each of them has its common values here, in ascending order.
        for _, columns, statistics in model.parts:
            if isinstance(statistics, ValueCounts):
                self.counted_columns, self.statistics = columns, statistics
                self.columns, self.values = columns[list(statistics.names)], list(statistics.names.values())

    def add_votes(
        self, blocks: Iterable[Votes], fold: Model, counts: CategoryCounts, numbers: Array
    ) -> Iterator[Votes]:
        """Yield each block with the second votes after its own.

        `counts` are the fold's, from `ValueCounts.recount`, and `numbers` has all the blocks' rows.
        """
        weights, n_rows = counts.split(counts.values)
        seen = np.ascontiguousarray(weights.T) / fold.background.row_weight
        is_common = n_rows.sum(axis=0) >= compiled.LEAST_VALUE_ROWS
        table = np.zeros((len(fold.classes), len(seen) + 1), np.float32)  # The last entry is for any other value.
        table[:, :-1] = compiled.value_votes(seen, fold.weight / fold.weight.sum()).T * is_common
        entries, first = np.empty((len(self.columns), len(numbers)), np.intp), 0
        for own, values, cells in zip(entries, self.values, numbers.T[self.columns], strict=True):
            places = values[:-1].searchsorted(cells)
            own[:] = np.where(values[places] == cells, first + places, -1)
            first += len(values)
        start = 0
        for block in blocks:
            stop = start + len(block.truth)
            extra = table.take(entries[:, start:stop], axis=1).transpose(1, 0, 2)
            yield block._replace(values=np.concatenate([block.values, extra]))
            start = stop


def spread_weights(columns: Array, weights: Array, n_features: int) -> Array | None:
    """Return the weight of every column's second vote, from those of the named columns, or None if all are 0."""
    spread = np.zeros(n_features)
    spread[columns] = np.where(weights >= LEAST_WEIGHT, weights, 0)
    return spread if spread.any() else None
