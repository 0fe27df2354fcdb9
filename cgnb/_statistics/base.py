"""Statistics that merge: all that training leaves behind."""

from __future__ import annotations

import copy
from typing import ClassVar, NoReturn, Self

import numpy as np

from .._data.checks import Array
from .._runtime.dispatch import compiled
from .._storage.state import State
from .removal import Removal

TOO_HEAVY = "The sample weights add up to more than float64 can hold: rescale them."


class Statistics:
    """Each class's weight, and whatever else a model needs. None of it ever changes."""

    __slots__ = ("weight",)
    weight: Array

    def merge(self, other: Self, places: list[int]) -> Self:
        """These and the other's together. Its class c is class places[c] here."""
        raise NotImplementedError

    def subtract(self, other: Self, removal: Removal) -> Self:
        """These without the other's rows, which are among the same classes. Raises CannotForget."""
        raise NotImplementedError

    def drafted(self, weight: Array) -> Self:
        """A copy for live terms to change, in which every part shares that array of weights."""
        raise NotImplementedError

    def scaled(self, factor: float) -> Self:
        """As if every row's weight had been multiplied by `factor`."""
        raise NotImplementedError

    def with_classes(self, places: list[int], n_classes: int) -> Self:
        """The same among more classes, of which the new ones are empty. A class whose place is -1 is dropped."""
        raise NotImplementedError

    def for_classes(self, places: list[int]) -> Self:
        """As `Family.measure` is to know them, for a batch whose class c is class places[c] here, or new for -1."""
        return self

    def with_weight(self, weight: Array) -> Self:
        """With those class weights, as when more rows came in which none of its columns was observed."""
        other = copy.copy(self)
        other.weight = weight
        return other

    def dump(self, state: State) -> None:
        raise NotImplementedError

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        raise NotImplementedError

    # Only the statistics of a kind of column need the rest

    def with_columns(self, places: list[int], n_columns: int) -> Self:
        """As `with_classes`, for columns."""
        raise NotImplementedError

    def with_categories(self, codes: list[Array], sizes: Array) -> Self:
        """With sizes[j] categories in column j, whose category c becomes codes[j][c], or is dropped for -1."""
        return self

    def observed(self) -> Array:
        """Classes x columns: the weight of the rows that had no missing value there."""
        raise NotImplementedError

    def totals(self) -> list[Array]:
        """For each column, the weight observed in all classes: of each category, or else as one number."""
        return list(self.observed().sum(axis=0)[:, None])


class ArrayStatistics(Statistics):
    """Statistics in one array, with classes on its first axis. By default they are sums.

    `rounding` is what forgetting needs to know of their rounding, beyond what it would assume of one `fit`.
    """

    __slots__ = ("rounding", "values")
    name: ClassVar[str]  # of the values, in a model file

    def __init__(self, weight: Array, values: Array, rounding: Array | None = None) -> None:
        self.weight, self.values, self.rounding = weight, values, rounding

    def holding(self, weight: Array, values: Array, rounding: Array | None = None) -> Self:
        other = copy.copy(self)
        other.weight, other.values, other.rounding = weight, values, rounding
        return other

    def checked(self) -> Self:
        if not compiled.all_finite(self.weight):
            raise ValueError(TOO_HEAVY)
        if not compiled.all_finite(self.values):
            self.refuse_overflow()
        return self

    def refuse_overflow(self) -> NoReturn:
        raise ValueError("The counts in X add up to more than float64 can hold: rescale them.")

    def merge(self, other: Self, places: list[int]) -> Self:
        weight, values = self.weight.copy(), self.values.copy()
        with np.errstate(over="ignore"):
            weight[places] += other.weight
            values[places] += other.values
        rounding = self.rounding
        if other.rounding is not None:
            rounding = np.maximum(widened(other.rounding, places, len(weight)), 0 if rounding is None else rounding)
        return self.holding(weight, values, rounding).checked()

    def drafted(self, weight: Array) -> Self:
        return self.holding(weight, self.values.copy())

    def scaled(self, factor: float) -> Self:
        rounding = None if self.rounding is None else self.rounding * factor
        return self.holding(self.weight * factor, self.values * factor, rounding)

    def with_classes(self, places: list[int], n_classes: int) -> Self:
        rounding = None if self.rounding is None else widened(self.rounding, places, n_classes)
        return self.holding(widened(self.weight, places, n_classes), widened(self.values, places, n_classes), rounding)

    def dump(self, state: State) -> None:
        state.put("weight", self.weight)
        state.put(self.name, self.values)
        if self.rounding is not None and (rounding := self.stored_rounding(self.rounding)).any():
            state.put("rounding", rounding)

    def stored_rounding(self, rounding: Array) -> Array:
        """As much of it as tells nothing of the rows that were forgotten."""
        raise NotImplementedError


def widened(array: Array, places: list[int] | Array, length: int, axis: int = 0) -> Array:
    """Entry i along the axis moves to places[i], or is dropped for -1. The others are 0."""
    out = np.zeros((*array.shape[:axis], length + 1, *array.shape[axis + 1 :]))
    out[(slice(None),) * axis + (places,)] = array
    return np.ascontiguousarray(out[(slice(None),) * axis + (slice(-1),)])
