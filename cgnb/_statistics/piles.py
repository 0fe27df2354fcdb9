"""Puts off the merging of the counts of words, so that a stream takes time linear in its length.

Merging a batch's words into a vocabulary costs as much as the whole vocabulary. So a batch waits until it has been
joined by about as many entries as it would be merged with. Each entry is then moved a logarithmic number of times.
"""

from __future__ import annotations

from typing import ClassVar, Generic, NamedTuple, Self, TypeVar, cast

import numpy as np

from .._data.checks import MAX_MODEL_CELLS, Array
from .._runtime.dispatch import compiled
from .._storage.state import State
from .base import ColumnStatistics, TextStatistics, reposition
from .removal import Removal

S = TypeVar("S", bound=TextStatistics)

FEW_ENTRIES = 4096  # Merging with up to this many entries costs little beside measuring a batch, so it never waits.
SAFE_WEIGHT = 1e290  # Below this total weight, no count of words that fit in memory can overflow.


class Layer(NamedTuple):
    """Some statistics that wait to be merged, and the factor by which they are still to be scaled."""

    statistics: TextStatistics
    factor: float = 1.0

    def scale(self) -> TextStatistics:
        """Return the statistics times the factor."""
        return self.statistics if self.factor == 1 else self.statistics.scale(self.factor)

    def add(self, other: Layer) -> Layer:
        """Return the sum of two layers that have the same classes."""
        return Layer(self.scale().merge(other.scale(), list(range(len(self.statistics.weight)))))


class Pile(ColumnStatistics, Generic[S]):
    """The sum of some layers of statistics, each of which is over twice as large as the next.

    Learning a batch needs only the methods that leave the layers apart. Any other use reads `total`.
    """

    has_keys = True
    layer_type: ClassVar[type[TextStatistics]]

    def __init__(self, weight: Array, layers: tuple[Layer, ...]) -> None:
        self.weight, self.layers = weight, layers

    @classmethod
    def of(cls, statistics: TextStatistics) -> Self:
        """Return a pile of just those statistics."""
        return cls(statistics.weight, (Layer(statistics),))

    @compiled.lazy
    def total(self) -> S:
        """Return the merged statistics. They also replace the layers, so that this work is not done again."""
        *others, merged = self.layers
        for layer in reversed(others):
            merged = layer.add(merged)
        total = merged.scale().with_weight(self.weight)
        self.layers = (Layer(total),)
        return cast(S, total)

    def merge(self, other: Self, places: list[int]) -> Self:
        n_classes, layers, added = len(self.weight), list(self.layers), other.total
        top = Layer(added if places == list(range(n_classes)) else added.move_classes(places, n_classes))
        with np.errstate(over="ignore"):
            weight = self.weight + reposition(other.weight, places, n_classes)
        # A merge that could fail is done at once, so that the call which brought the rows raises the error.
        n_entries = sum(layer.statistics.n_entries for layer in (*layers, top))
        could_fail = n_entries > MAX_MODEL_CELLS or not weight.max() < SAFE_WEIGHT
        while layers and (
            could_fail or layers[-1].statistics.n_entries <= max(2 * top.statistics.n_entries, FEW_ENTRIES)
        ):
            top = layers.pop().add(top)
        return type(self)(weight, (*layers, top))

    def scale(self, factor: float) -> Self:
        layers = tuple(Layer(layer.statistics, layer.factor * factor) for layer in self.layers)
        return type(self)(self.weight * factor, layers)

    def with_weight(self, weight: Array) -> Self:
        return type(self)(weight, self.layers)

    def copy_for_draft(self, weight: Array) -> Self:
        """Return a pile of one layer, whose `total` live terms may change in place."""
        return self.of(self.total.copy_for_draft(weight))

    def observed(self) -> Array:
        return np.sum([layer.factor * layer.statistics.observed() for layer in self.layers], axis=0)

    def subtract(self, other: Self, removal: Removal) -> Self:
        return self.of(self.total.subtract(other.total, removal))

    def drop_faint(self, least: float) -> Self:
        return self.of(self.total.drop_faint(least))

    def move_classes(self, places: list[int], n_classes: int) -> Self:
        return self.of(self.total.move_classes(places, n_classes))

    def move_columns(self, places: list[int], n_columns: int) -> Self:
        return self.of(self.total.move_columns(places, n_columns))

    def dump(self, state: State) -> None:
        self.total.dump(state)

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        return cls.of(cls.layer_type.restore(state, n_classes, n_features))
