"""This module casts held-out votes by exact value, for columns whose numbers are names, as postcodes are.

Such a column votes twice: by its density, and by its exact value. The second vote has a weight of its own.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from .._data.checks import Array
from .._families.values import ExactValues
from .._model.model import Model
from .._statistics.values import ValueCounts
from .votes import Votes

LEAST_WEIGHT = 0.05  # A second vote with less is not worth storing its values and looking them up.


def find_named_columns(model: Model) -> Array:
    """Return the columns whose numbers look like names, in ascending order."""
    for _, columns, statistics in model.parts:
        if isinstance(statistics, ValueCounts):
            return columns[list(statistics.names)]
    return np.zeros(0, int)


def add_value_votes(blocks: Iterable[Votes], fold: Model, columns: Array, numbers: Array) -> Iterator[Votes]:
    """Yield each block with those columns' second votes after its own. `numbers` has all the blocks' rows."""
    extra = np.zeros((len(columns), len(fold.classes), len(numbers)), np.float32)
    for votes, j in zip(extra, columns.tolist(), strict=True):
        [family] = (family for family in fold.families if isinstance(family, ExactValues))
        values, table, _ = family.tabulate(int(family.columns.searchsorted(j)))
        if len(values):
            places = np.minimum(values.searchsorted(numbers[:, j]), len(values) - 1)
            votes[:] = table[places].T * (values[places] == numbers[:, j])
    start = 0
    for block in blocks:
        stop = start + len(block.truth)
        yield block._replace(values=np.concatenate([block.values, extra[:, :, start:stop]]))
        start = stop


def spread_weights(columns: Array, weights: Array, n_features: int) -> Array | None:
    """Return the weight of every column's second vote, from those of the named columns, or None if all are 0."""
    spread = np.zeros(n_features)
    spread[columns] = np.where(weights >= LEAST_WEIGHT, weights, 0)
    return spread if spread.any() else None
