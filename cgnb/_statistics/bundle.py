"""Several statistics that are kept as one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from .._data.checks import Array
from .._storage.state import State
from .base import Statistics, widened
from .removal import Removal


class Bundle(Statistics):
    """Statistics of the same rows, by name, and any numbers that the first rows fixed for each column.

    A subclass that names them can be saved.
    """

    __slots__ = ("fixed", "members")
    member_types: ClassVar[Mapping[str, type[Statistics]]]
    fixed_names: ClassVar[tuple[str, ...]] = ()

    def __init__(self, members: Mapping[str, Any], fixed: Mapping[str, Array] | None = None) -> None:
        self.members, self.fixed = members, fixed or {}
        self.weight = next(iter(members.values())).weight

    def _each(self, change: Callable[[str, Statistics], Statistics]) -> Self:
        return type(self)({name: change(name, member) for name, member in self.members.items()}, self.fixed)

    def merge(self, other: Self, places: list[int]) -> Self:
        return self._each(lambda name, member: member.merge(other.members[name], places))

    def subtract(self, other: Self, removal: Removal) -> Self:
        return self._each(lambda name, member: member.subtract(other.members[name], removal))

    def scaled(self, factor: float) -> Self:
        return self._each(lambda _, member: member.scaled(factor))

    def drafted(self, weight: Array) -> Self:
        return self._each(lambda _, member: member.drafted(weight))

    def with_weight(self, weight: Array) -> Self:
        return self._each(lambda _, member: member.with_weight(weight))

    def with_classes(self, places: list[int], n_classes: int) -> Self:
        return self._each(lambda _, member: member.with_classes(places, n_classes))

    def with_columns(self, places: list[int], n_columns: int) -> Self:
        members = self._each(lambda _, member: member.with_columns(places, n_columns)).members
        return type(self)(members, {name: widened(array, places, n_columns) for name, array in self.fixed.items()})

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
