"""The statistics of a mixed table, with the covariances of its numeric columns."""

from __future__ import annotations

from collections.abc import Callable
from typing import Self

import numpy as np

from ..._statistics.removal import CannotForget, Removal
from ..._statistics.scatter import Scatter
from ..._storage.state import State
from ..mixed.statistics import MixedStatistics
from .correlations import Correlations


class WeightedStatistics(MixedStatistics):
    """`correlations` is None unless they vote."""

    correlations: Correlations | None = None

    @classmethod
    def of(cls, mixed: MixedStatistics, correlations: Correlations | None) -> Self:
        statistics = cls(mixed.encodings, mixed.moments, mixed.categories, mixed.histograms)
        statistics.correlations = correlations
        return statistics

    def changed(self, mixed: MixedStatistics, change: Callable[[Scatter], Scatter]) -> Self:
        ours = self.correlations
        return self.of(mixed, ours and ours._replace(scatter=change(ours.scatter)))

    def scatter_like(self, other: Self) -> Scatter:
        """The other's, which must be of the same columns."""
        ours, theirs = self.correlations, other.correlations
        if ours is None or theirs is None or not np.array_equal(ours.columns, theirs.columns):
            raise ValueError("Another thread trained this model meanwhile, with other numeric columns. Try again.")
        return theirs.scatter

    def add(self, other: Self, places: list[int]) -> Self:
        return self.changed(super().add(other, places), lambda ours: ours.add(self.scatter_like(other), places))

    def subtract(self, other: Self, removal: Removal) -> Self:
        mixed = super().subtract(other, removal)
        try:
            return self.changed(mixed, lambda ours: ours.subtract(self.scatter_like(other), removal))
        except CannotForget as refusal:  # it has counted only the numeric columns
            if self.correlations and refusal.j is not None:
                refusal.j = int(self.correlations.columns[refusal.j])
            raise

    def pruned(self, declared: list[bool]) -> Self:
        return self.of(super().pruned(declared), self.correlations)

    def scaled(self, factor: float) -> Self:
        return self.changed(super().scaled(factor), lambda ours: ours.scaled(factor))

    def with_classes(self, places: list[int], n_classes: int) -> Self:
        return self.changed(super().with_classes(places, n_classes), lambda ours: ours.with_classes(places, n_classes))

    def dump(self, state: State) -> None:
        super().dump(state)
        if self.correlations:
            self.correlations.dump(state.section("correlations"))

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        section = state.section("correlations")
        correlations = Correlations.restore(section, n_classes, n_features) if section.has("columns") else None
        return cls.of(super().restore(state, n_classes, n_features), correlations)
