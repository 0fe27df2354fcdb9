"""Counts of things that have a vast range, such as dates, of which only those that occur are stored."""

from __future__ import annotations

from typing import ClassVar, Self

import numpy as np

from .._data.checks import Array, check_size
from .._storage.state import State
from .base import ColumnStatistics
from .counts import Counts
from .removal import CannotForget, Removal


class KeyedCounts(ColumnStatistics):
    """Each class's weighted count of each key that has occurred.

    Each column has `keys_per_column` slots, whose meaning a subclass gives. Slot s of column j has the key
    j * keys_per_column + s. `keys` is in ascending order, and `counts.values` has the shape (n_classes, len(keys)).
    """

    __slots__ = ("counts", "keys", "n_columns")
    has_keys = True
    keys_per_column: ClassVar[int]
    keys_name: ClassVar[str]  # The name of `keys` in a model file.
    noun: ClassVar[str]  # What error messages call the things that are counted.

    def __init__(self, keys: Array, counts: Counts, n_columns: int) -> None:
        self.weight = counts.weight
        self.keys, self.counts, self.n_columns = keys, counts, n_columns

    @classmethod
    def check_size(cls, n_classes: int, n_keys: int) -> None:
        """Raise a ValueError if that many keys would make the model too large."""
        check_size(n_classes * n_keys, f"classes x {cls.noun}", "y holds classes")

    def slots_between(self, j: int, first: int, stop: int) -> tuple[Array, Array]:
        """Return column j's stored slots in that range, numbered from `first`, and their counts as classes x slots."""
        offset = j * self.keys_per_column
        low, high = np.searchsorted(self.keys, [offset + first, offset + stop])
        return self.keys[low:high] - (offset + first), self.counts.values[:, low:high]

    def align_to_keys(self, keys: Array) -> Self:
        """Return the counts of exactly those ascending keys. A key that is new has counts of 0."""
        self.check_size(len(self.weight), len(keys))
        places = np.searchsorted(keys, self.keys)
        places[np.append(keys, -1)[places] != self.keys] = -1
        return type(self)(keys, self.counts.move_columns(places, len(keys)), self.n_columns)

    def drop_zeros(self) -> Self:
        """Return the counts without the keys that no row has."""
        is_used = self.counts.values.any(axis=0)
        return self if is_used.all() else self.align_to_keys(self.keys[is_used])

    def drop_faint(self, least: float) -> Self:
        return self.align_to_keys(self.keys[self.counts.values.sum(axis=0) >= least])

    def store(self, keys: Array, table: Array) -> None:
        """Replace the counts in place by a table of keys x classes, in any order. Keys with no count are left out."""
        used = np.flatnonzero(table.any(axis=1))
        used = used[np.argsort(keys[used])]
        self.keys, self.counts = keys[used], Counts(self.weight, np.ascontiguousarray(table[used].T))

    def unite_keys(self, other: Self) -> Array:
        """Return the keys of both in ascending order. Unlike `numpy.union1d`, this does not sort them again."""
        places = np.searchsorted(self.keys, other.keys)
        is_new = np.append(self.keys, -1)[places] != other.keys
        return np.insert(self.keys, places[is_new], other.keys[is_new])

    def merge(self, other: Self, places: list[int]) -> Self:
        keys = self.unite_keys(other)
        counts = self.align_to_keys(keys).counts.merge(other.align_to_keys(keys).counts, places)
        return type(self)(keys, counts, self.n_columns)

    def subtract(self, other: Self, removal: Removal) -> Self:
        keys = self.unite_keys(other)
        try:
            ours, theirs = (each.align_to_keys(keys).counts.values for each in (self, other))
            counts = Counts(removal.weight, removal.subtract_cells(ours, theirs))
        except CannotForget as refusal:
            if refusal.j is not None:  # The refusal names a key's position, and the user needs its column.
                refusal.j = int(keys[refusal.j] // self.keys_per_column)
            raise
        return type(self)(keys, counts, self.n_columns).drop_zeros()

    def scale(self, factor: float) -> Self:
        return type(self)(self.keys, self.counts.scale(factor), self.n_columns)

    def with_weight(self, weight: Array) -> Self:
        return type(self)(self.keys, self.counts.with_weight(weight), self.n_columns)

    def move_classes(self, places: list[int], n_classes: int) -> Self:
        self.check_size(n_classes, len(self.keys))
        return type(self)(self.keys, self.counts.move_classes(places, n_classes), self.n_columns)

    def move_columns(self, places: list[int], n_columns: int) -> Self:
        """Return the counts with column j at places[j], or dropped for -1. The kept columns must stay in order."""
        old_columns, slots = np.divmod(self.keys, self.keys_per_column)
        columns = np.array(places, np.int64)[old_columns]
        is_kept = columns >= 0
        keys = (columns * self.keys_per_column + slots)[is_kept]
        return type(self)(keys, self.align_to_keys(self.keys[is_kept]).counts, n_columns)

    def dump(self, state: State) -> None:
        self.counts.dump(state)
        state.put(self.keys_name, self.keys.astype(float))

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        keys = state.floats(cls.keys_name, (None,))
        in_range = (keys < n_features * cls.keys_per_column).all()
        state.require(bool(in_range and (np.diff(keys) > 0).all() and not (keys % 1).any()), f"invalid {cls.noun}")
        return cls(keys.astype(np.int64), Counts.restore(state, n_classes, len(keys)), n_features)
