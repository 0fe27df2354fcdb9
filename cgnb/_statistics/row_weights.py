"""How many rows' worth of evidence each class's weight stands for.

If every sample weight is a whole number, they are frequencies, and a weight of 3 is three rows. Otherwise a class's
effective number of rows is exp(entropy of its rows' shares of its weight), which no rescaling of the class changes.

Kish's number would serve as well, but it sums the weights' squares, so forgetting a heavy row would cancel twice the
digits that the class's weight loses. The entropy sums w log w, which loses hardly more than the sum of w does.
"""

from __future__ import annotations

from typing import NamedTuple, Self

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array
from .._runtime.dispatch import compiled
from .._storage.state import State
from .base import reposition

ALWAYS_WHOLE = 2.0**52  # From here a float64 can hold no fraction, so being whole does not show a frequency.


class RowWeights(NamedTuple):
    """Two numbers for each class, from which its effective number of rows follows."""

    typical: Array  # The weighted geometric mean of its rows' weights, which is the weight of one effective row.
    fractional: Array  # The weight of its rows whose weights are not whole numbers.

    @classmethod
    def from_batch(cls, batch: Batch) -> Self:
        """Measure a batch's weights."""
        weights, n_classes = batch.weights.values, len(batch.labels.classes)
        if weights is None:
            return cls(np.ones(n_classes), np.zeros(n_classes))
        codes = batch.labels.codes.array()
        totals = np.bincount(codes, weights, n_classes)
        shares = weights / np.where(totals > 0, totals, 1)[codes]
        fractional = np.bincount(
            codes, weights * ((weights != np.floor(weights)) | (weights >= ALWAYS_WHOLE)), n_classes
        )
        logs = np.log(np.where(weights > 0, weights, 1))
        return cls(np.exp(np.bincount(codes, logs * shares, n_classes)), fractional)

    @property
    def are_whole(self) -> bool:
        """Return whether all weights are whole numbers, and so are frequencies."""
        return not self.fractional.any()

    def per_weight(self, weight: Array) -> Array:
        """Return each class's effective rows for a unit of its weight."""
        return compiled.rows_per_weight(weight, self.typical, self.fractional)

    def merge(self, other: Self, our_weight: Array, their_weight: Array) -> Self:
        """Return the numbers for both sets of rows, given each set's weights of the same classes."""
        typical = compiled.blend_typicals(self.typical, other.typical, their_weight, our_weight + their_weight)
        return type(self)(typical, self.fractional + other.fractional)

    def subtract(self, other: Self, left_weight: Array, their_weight: Array) -> Self:
        """Return the numbers for the rows that are left once the other's have gone."""
        fractional = self.fractional - other.fractional
        is_residue = (other.fractional > 0) & (fractional < compiled.RESIDUE * (left_weight + their_weight))
        fractional[is_residue | (left_weight == 0)] = 0
        typical = compiled.blend_typicals(self.typical, other.typical, -their_weight, left_weight)
        typical = np.where(fractional > 0, typical, np.maximum(typical, 1))  # A weight of 2 may take back two of 1.
        return type(self)(np.minimum(typical, left_weight), fractional)

    def scale(self, factor: float, weight: Array) -> Self:
        """Return the numbers after every weight is multiplied by `factor`. The weights are then not frequencies."""
        return type(self)(self.typical * factor, self.fractional.copy() if factor == 1 else weight * factor)

    def move_classes(self, places: list[int], n_classes: int) -> Self:
        """Return the same with class c at places[c], or dropped for -1."""
        return type(self)(reposition(self.typical, places, n_classes), reposition(self.fractional, places, n_classes))

    def dump(self, state: State) -> None:
        """Write the arrays into a model's state."""
        state.put("typical", self.typical)
        state.put("fractional", self.fractional)

    @classmethod
    def restore(cls, state: State, n_classes: int) -> Self:
        """Read what `dump` wrote."""
        return cls(state.floats("typical", (n_classes,)), state.floats("fractional", (n_classes,)))
