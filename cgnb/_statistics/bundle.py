"""Several statistics of the same rows, which are merged, subtracted and saved together."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from .._data.checks import Array
from .._storage.state import State
from .base import ColumnStatistics, Statistics, reposition
from .removal import Removal


class Bundle(ColumnStatistics):
    """A set of named statistics of the same rows. Each operation is applied to every member.

    `fixed` holds arrays of shape (n_columns,) that the first batch decided, such as Box-Cox exponents. A subclass lists
    its members in `member_types` and those arrays in `fixed_names`, so that it can be restored.
    """

    __slots__ = ("fixed", "members")
    member_types: ClassVar[Mapping[str, type[Statistics]]]
    fixed_names: ClassVar[tuple[str, ...]] = ()

    def __init__(self, members: Mapping[str, Any], fixed: Mapping[str, Array] | None = None) -> None:
        self.members, self.fixed = members, fixed or {}
        self.weight = next(iter(members.values())).weight

    def _map_members(self, change: Callable[[str, Any], Statistics]) -> Self:
        """Return the bundle in which each member is replaced by change(name, member)."""
        return type(self)({name: change(name, member) for name, member in self.members.items()}, self.fixed)

    def merge(self, other: Self, places: list[int]) -> Self:
        return self._map_members(lambda name, member: member.merge(other.members[name], places))

    def subtract(self, other: Self, removal: Removal) -> Self:
        return self._map_members(lambda name, member: member.subtract(other.members[name], removal))

    def scale(self, factor: float) -> Self:
        return self._map_members(lambda _, member: member.scale(factor))

    def cap_rows(self, n_rows: Array) -> Self:
        return self._map_members(lambda _, member: member.cap_rows(n_rows))

    def copy_for_draft(self, weight: Array) -> Self:
        return self._map_members(lambda _, member: member.copy_for_draft(weight))

    def with_weight(self, weight: Array) -> Self:
        return self._map_members(lambda _, member: member.with_weight(weight))

    def move_classes(self, places: list[int], n_classes: int) -> Self:
        return self._map_members(lambda _, member: member.move_classes(places, n_classes))

    def move_columns(self, places: list[int], n_columns: int) -> Self:
        members = self._map_members(lambda _, member: member.move_columns(places, n_columns)).members
        return type(self)(members, {name: reposition(array, places, n_columns) for name, array in self.fixed.items()})

    def observed(self) -> Array:
        return next(iter(self.members.values())).observed()

    def dump(self, state: State) -> None:
        for name, member in self.members.items():
            member.dump(state.section(name))
        for name, array in self.fixed.items():
            state.put(name, np.asarray(array, float))

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        types = cls.member_types.items()
        members = {name: each.restore(state.section(name), n_classes, n_features) for name, each in types}
        return cls(members, {name: state.floats(name, (n_features,), signed=True) for name in cls.fixed_names})
