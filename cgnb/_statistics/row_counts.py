"""Each class's number of rows, whatever they weigh. It tells which classes are too small to be stored safely."""

from __future__ import annotations

from typing import Self

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array
from .._storage.state import State
from .base import ArrayStatistics
from .removal import Removal

# At least this many rows stand behind any stored knot, cluster or covariance, so that none shows a single row.
# Five is a common least cell size in published statistics.
PRIVACY_ROWS = 5


class RowCounts(ArrayStatistics):
    """Each class's number of rows of positive weight, with shape (n_classes,). Decay does not lower it."""

    __slots__ = ()
    name = "counts"

    @classmethod
    def from_batch(cls, batch: Batch) -> Self:
        """Return the counts of a batch."""
        codes, weights, n_classes = batch.labels.codes.array(), batch.weights.values, len(batch.labels.classes)
        counts = np.bincount(codes if weights is None else codes[weights > 0], minlength=n_classes)
        return cls(np.bincount(codes, weights, n_classes).astype(float), counts.astype(float))

    @property
    def is_small(self) -> Array:
        """Return whether each class has too few rows for its statistics to be used or stored."""
        return self.values < PRIVACY_ROWS

    def empty_classes(self, classes: Array) -> Self:
        """Return these counts with no rows in the classes where the mask is true. The weights stay."""
        return self.with_values(self.weight, self.values * ~classes)

    def cap_rows(self, n_rows: Array) -> Self:
        return self.with_values(self.weight, np.minimum(self.values, n_rows))

    def subtract(self, other: Self, removal: Removal) -> Self:
        return self.with_values(removal.weight, np.maximum(self.values - other.values, 0) * (removal.weight > 0))

    def scale(self, factor: float) -> Self:
        return self.with_values(self.weight * factor, self.values)

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        return cls(state.floats("weight", (n_classes,)), state.floats(cls.name, (n_classes,)))
