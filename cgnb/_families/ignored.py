"""The kind "ignore", whose cells are never read and never stored."""

from __future__ import annotations

from typing import Self

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, Settings
from .._statistics.base import ArrayStatistics, ColumnStatistics, reposition
from .._statistics.removal import Removal
from .._storage.state import State
from .._terms.base import Term
from .base import Family


class ClassWeights(ArrayStatistics, ColumnStatistics):
    """Statistics that hold only the class weights. `values` is zeros, as classes x columns, and records the shape."""

    __slots__ = ()
    name = "zeros"

    def subtract(self, other: Self, removal: Removal) -> Self:
        return self.with_weight(removal.weight)

    def move_columns(self, places: list[int], n_columns: int) -> Self:
        return self.with_values(self.weight, reposition(self.values, places, n_columns, axis=1))

    def observed(self) -> Array:
        return self.weight[:, None] + self.values

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        return cls(state.floats("weight", (n_classes,)), np.zeros((n_classes, n_features)))


class Ignored(Family[ClassWeights]):
    """The family of ignored columns, which has no terms."""

    name = "ignore"
    statistics_type = ClassWeights

    @classmethod
    def measure(cls, batch: Batch, settings: Settings, n_jobs: int | None, known: ClassWeights | None) -> ClassWeights:
        n_classes = len(batch.labels.classes)
        weight = np.bincount(batch.labels.codes.array(), batch.weights.values, n_classes).astype(float)
        return ClassWeights(weight, np.zeros((n_classes, batch.table.n_cols))).check_finite()

    def build_terms(self) -> list[Term]:
        return []

    @property
    def can_be_live(self) -> bool:
        return True

    def live_terms(self) -> list[Term]:
        return []

    @property
    def n_parameters(self) -> int:
        return 0
