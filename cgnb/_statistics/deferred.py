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


class Addend(NamedTuple):
    """Some statistics that wait to be merged, and the factor by which they are still to be scaled."""

    statistics: TextStatistics
    factor: float = 1.0

    def scale(self) -> TextStatistics:
        """Return the statistics times the factor."""
        return self.statistics if self.factor == 1 else self.statistics.scale(self.factor)

    def add(self, other: Addend) -> Addend:
        """Return the sum of two addends that have the same classes."""
        return Addend(self.scale().merge(other.scale(), list(range(len(self.statistics.weight)))))


class DeferredSum(ColumnStatistics, Generic[S]):
    """A sum of statistics that is not yet worked out. Each addend has over twice as many entries as the next.

    Learning a batch needs only the methods that leave the addends apart. Any other use reads `total`.
    """

    has_keys = True
    addend_type: ClassVar[type[TextStatistics]]

    def __init__(self, weight: Array, addends: tuple[Addend, ...]) -> None:
        self.weight, self.addends = weight, addends

    @classmethod
    def of(cls, statistics: TextStatistics) -> Self:
        """Return the sum whose only addend is those statistics."""
        return cls(statistics.weight, (Addend(statistics),))

    @compiled.lazy
    def total(self) -> S:
        """Return the merged statistics. They also replace the addends, so that this work is not done again."""
        *others, merged = self.addends
        for addend in reversed(others):
            merged = addend.add(merged)
        total = merged.scale().with_weight(self.weight)
        self.addends = (Addend(total),)
        return cast(S, total)

    def merge(self, other: Self, places: list[int]) -> Self:
        n_classes, addends = len(self.weight), list(self.addends)
        has_same_classes = places == list(range(n_classes))
        newest = Addend(other.total if has_same_classes else other.total.move_classes(places, n_classes))
        with np.errstate(over="ignore"):
            weight = self.weight + reposition(other.weight, places, n_classes)
        # A merge that could fail is done at once, so that the call which brought the rows raises the error.
        n_entries = sum(addend.statistics.n_entries for addend in (*addends, newest))
        could_fail = n_entries > MAX_MODEL_CELLS or not weight.max() < SAFE_WEIGHT
        while addends:
            can_wait = addends[-1].statistics.n_entries > max(2 * newest.statistics.n_entries, FEW_ENTRIES)
            if can_wait and not could_fail:
                break
            newest = addends.pop().add(newest)
        return type(self)(weight, (*addends, newest))

    def scale(self, factor: float) -> Self:
        addends = tuple(Addend(addend.statistics, addend.factor * factor) for addend in self.addends)
        return type(self)(self.weight * factor, addends)

    def with_weight(self, weight: Array) -> Self:
        return type(self)(weight, self.addends)

    def copy_for_draft(self, weight: Array) -> Self:
        """Return a copy with one addend, whose `total` live terms may change in place."""
        return self.of(self.total.copy_for_draft(weight))

    def observed(self) -> Array:
        return np.sum([addend.factor * addend.statistics.observed() for addend in self.addends], axis=0)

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
        return cls.of(cls.addend_type.restore(state, n_classes, n_features))
