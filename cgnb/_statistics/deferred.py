"""Puts off the merging of the counts of words, so that a stream takes time linear in its length.

Merging a batch's words into a vocabulary costs as much as the whole vocabulary. So a batch waits until it has been
joined by about as many entries as it would be merged with. Each entry is then moved a logarithmic number of times,
each at a small part of what counting it cost. A prediction meanwhile looks up only its own tokens.
"""

from __future__ import annotations

from functools import reduce
from typing import ClassVar, NamedTuple, Self, cast

import numpy as np

from .._data.checks import MAX_MODEL_CELLS, Array
from .._runtime.dispatch import compiled
from .._storage.state import State
from .base import ColumnStatistics, reposition
from .removal import Removal
from .tokens import TableSize, TokenCounts, TokenEntries, WordCounts

FEW_ENTRIES = 4096  # Merging with up to this many entries costs little beside measuring a batch, so it never waits.
SAFE_WEIGHT = 1e290  # Below this total weight, no count of words that fit in memory can overflow.

Sizes = dict[tuple[int, int], TableSize]  # The keys are a column and a form of token.


class Addend(NamedTuple):
    """Some statistics that wait to be merged, and the factor by which they are still to be scaled."""

    statistics: TokenCounts
    factor: float = 1.0

    def scale(self) -> TokenCounts:
        """Return the statistics times the factor."""
        return self.statistics if self.factor == 1 else self.statistics.scale(self.factor)

    def add(self, other: Addend) -> Addend:
        """Return the sum of two addends that have the same classes."""
        return Addend(self.scale().merge(other.scale(), list(range(len(self.statistics.weight)))))


class DeferredSum(ColumnStatistics):
    """A sum of statistics that is not yet worked out. Each addend has over twice as many entries as the next.

    Learning a batch needs only the methods that leave the addends apart. Any other use reads `total`.
    """

    has_keys = True
    addend_type: ClassVar[type[TokenCounts]]

    def __init__(self, weight: Array, addends: tuple[Addend, ...]) -> None:
        self.weight, self.addends = weight, addends

    @classmethod
    def of(cls, statistics: TokenCounts) -> Self:
        """Return the sum whose only addend is those statistics."""
        return cls(statistics.weight, (Addend(statistics),))

    @compiled.lazy
    def total(self) -> TokenCounts:
        """Return the merged statistics. The addends stay as they are, so reading this cannot change later sums."""
        merged = reduce(lambda later, earlier: earlier.add(later), reversed(self.addends))
        return merged.scale().with_weight(self.weight)

    @compiled.lazy
    def sizes(self) -> Sizes | None:
        """Return the size of each table of `total`, or None unless every count is whole.

        Only then do `look_up` and these sizes give the very bits of `total`. Once they have been read, each merge
        brings them up to date, at a cost that follows the new rows.
        """
        if any(addend.factor != 1 or not addend.statistics.is_whole for addend in self.addends):
            return None
        return _measure_sizes(self.total)

    def look_up(self, j: int, form: int, tokens: Array) -> TokenEntries:
        """Return the entries of those distinct, ascending tokens in one table of `total`. It needs `sizes`."""
        return reduce(TokenEntries.add, (each.statistics.tables[j][form].look_up(tokens) for each in self.addends))

    def _add_sizes(self, sizes: Sizes, added: TokenCounts) -> Sizes | None:
        """Return what `sizes` become when those counts are added."""
        if not added.is_whole:
            return None
        more = _measure_sizes(added)
        for (j, form), size in sizes.items():
            tokens, _ = added.tables[j][form].by_token()
            n_new = len(tokens) - self.look_up(j, form, tokens).n_tokens
            more[j, form] = TableSize(size.by_class + more[j, form].by_class, size.n_tokens + n_new)
        return more

    def merge(self, other: Self, places: list[int]) -> Self:
        n_classes, addends = len(self.weight), list(self.addends)
        has_same_classes = places == list(range(n_classes))
        added = other.total if has_same_classes else other.total.move_classes(places, n_classes)
        newest = Addend(added)
        with np.errstate(over="ignore"):
            weight = self.weight + reposition(other.weight, places, n_classes)
        # A merge that could fail is done at once, so that the call which brought the rows raises the error.
        most_cells = sum(addend.statistics.most_cells for addend in (*addends, newest))
        could_fail = most_cells > MAX_MODEL_CELLS or not weight.max() < SAFE_WEIGHT
        while addends:
            can_wait = addends[-1].statistics.n_entries > max(2 * newest.statistics.n_entries, FEW_ENTRIES)
            if can_wait and not could_fail:
                break
            newest = addends.pop().add(newest)
        both = type(self)(weight, (*addends, newest))
        if sizes := vars(self).get("sizes"):  # Storing a value under a lazy attribute's name spares computing it.
            vars(both)["sizes"] = self._add_sizes(sizes, added)
        return both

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


class DeferredTokenCounts(DeferredSum):
    """WeightedNB's counts of tokens."""

    addend_type = TokenCounts


class DeferredWordCounts(DeferredSum):
    """MixedNB's counts of words."""

    addend_type = WordCounts
    is_migrated: ClassVar[bool] = False

    def dump(self, state: State) -> None:
        super().dump(state)
        if self.is_migrated:
            state.put("migrated", True)

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        restored_type = MigratedWordCounts if state.has("migrated") else cls
        return cast(Self, restored_type.of(WordCounts.restore(state, n_classes, n_features)))


class MigratedWordCounts(DeferredWordCounts):
    """The counts of words of a model from format 3, which goes on smoothing them as categories are."""

    is_migrated = True


def _measure_sizes(counts: TokenCounts) -> Sizes:
    """Return the size of each of the tables."""
    return {
        (j, form): table.measure_size(len(counts.weight))
        for j, column in enumerate(counts.tables)
        for form, table in enumerate(column)
    }
