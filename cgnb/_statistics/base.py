"""The base classes of all sufficient statistics, which say what it takes to merge, subtract, scale and save them."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from typing import ClassVar, NoReturn, Self

import numpy as np

from .._data.checks import Array
from .._runtime.dispatch import compiled
from .._storage.state import State
from .removal import Removal

TOO_HEAVY = "The sample weights add up to more than float64 can hold: rescale them."


class Statistics(ABC):
    """A summary of training rows, from which a family builds its terms.

    Below, S(A) stands for the statistics of the rows A. No method changes the object: each returns a new one.
    """

    __slots__ = ("weight",)
    weight: Array  # Each class's sum of sample weights, with shape (n_classes,).
    has_keys: ClassVar[bool] = False  # If true, it grows with the things that it counts, and needs `drop_faint`.

    @abstractmethod
    def merge(self, other: Self, places: list[int]) -> Self:
        """Return S(A + B), where this is S(A) and `other` is S(B). The other's class c is class places[c] here."""

    @abstractmethod
    def subtract(self, other: Self, removal: Removal) -> Self:
        """Return S(A - B), where this is S(A) and `other` is S(B) with the same classes.

        It raises CannotForget if B cannot be part of A, or if too few correct digits would be left.
        """

    @abstractmethod
    def scale(self, factor: float) -> Self:
        """Return the statistics of the same rows with every sample weight multiplied by `factor`."""

    @abstractmethod
    def move_classes(self, places: list[int], n_classes: int) -> Self:
        """Return the statistics with class c at places[c], or dropped for -1. The other classes have no rows."""

    @abstractmethod
    def dump(self, state: State) -> None:
        """Write the statistics into a model's saved state."""

    @classmethod
    @abstractmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        """Return the statistics that `dump` wrote. A state that is not valid is a ValueError."""

    # The methods below have defaults, which a subclass may override.

    def copy_for_draft(self, weight: Array) -> Self:
        """Return a copy that live terms may change in place. All its parts share the given array of class weights."""
        return copy.deepcopy(self).with_weight(weight)

    def for_classes(self, places: list[int]) -> Self:
        """Return what `Family.measure` gets as `known` for a batch whose class c is places[c] here, or new for -1."""
        return self

    def with_weight(self, weight: Array) -> Self:
        """Return a copy with new class weights, as after rows in which all of its columns were missing."""
        other = copy.copy(self)
        other.weight = weight
        return other

    def drop_faint(self, least: float) -> Self:
        """Return the statistics without the categories, words, dates or values that weigh less than `least`."""
        return self

    def cap_rows(self, n_rows: Array) -> Self:
        """Return the same statistics, counted as at most that many rows of each class. Most count no rows."""
        return self

    def move_categories(self, codes: list[Array], sizes: Array) -> Self:
        """Return the statistics with column j's category c renumbered as codes[j][c], or dropped for -1.

        Column j then has sizes[j] categories. Statistics that hold no categories are returned as they are.
        """
        return self


class ColumnStatistics(Statistics):
    """Statistics that keep each column apart. A kind of column needs these, since columns can change kind."""

    __slots__ = ()

    @abstractmethod
    def move_columns(self, places: list[int], n_columns: int) -> Self:
        """Return the statistics with column j at places[j], or dropped for -1. The other columns have no values."""

    @abstractmethod
    def observed(self) -> Array:
        """Return the weight of the rows in which each column was not missing, as classes x columns."""

    def totals(self) -> list[Array]:
        """Return each column's observed weight over all classes: an entry for each category, or else one entry."""
        return list(self.observed().sum(axis=0)[:, None])


class ArrayStatistics(Statistics):
    """Statistics held in one array, `values`, whose first axis is the classes. By default they merge by adding.

    `rounding` records the rounding errors that forgetting must allow for, beyond those of a single `fit`. It is None
    until there are any.
    """

    __slots__ = ("rounding", "values")
    name: ClassVar[str]  # The key of `values` in a model file.

    def __init__(self, weight: Array, values: Array, rounding: Array | None = None) -> None:
        self.weight, self.values, self.rounding = weight, values, rounding

    def with_values(self, weight: Array, values: Array, rounding: Array | None = None) -> Self:
        """Return a copy that has those arrays in place of its own."""
        other = copy.copy(self)
        other.weight, other.values, other.rounding = weight, values, rounding
        return other

    def check_finite(self) -> Self:
        """Return these statistics, or raise a ValueError if a weight or a value has overflowed."""
        if not compiled.all_finite(self.weight):
            raise ValueError(TOO_HEAVY)
        if not compiled.all_finite(self.values):
            self.refuse_overflow()
        return self

    def refuse_overflow(self) -> NoReturn:
        """Raise the ValueError that says which values have overflowed."""
        raise ValueError("The counts in X add up to more than float64 can hold: rescale them.")

    def merge(self, other: Self, places: list[int]) -> Self:
        weight = compiled.add_by_class(self.weight, other.weight, places)
        if weight is None:
            raise ValueError(TOO_HEAVY)
        values = compiled.add_by_class(self.values, other.values, places)
        if values is None:
            self.refuse_overflow()
        rounding = self.rounding
        if other.rounding is not None:
            rounding = np.maximum(reposition(other.rounding, places, len(weight)), 0 if rounding is None else rounding)
        return self.with_values(weight, values, rounding)

    def copy_for_draft(self, weight: Array) -> Self:
        return self.with_values(weight, self.values.copy())

    def scale(self, factor: float) -> Self:
        rounding = None if self.rounding is None else self.rounding * factor
        return self.with_values(self.weight * factor, self.values * factor, rounding)

    def move_classes(self, places: list[int], n_classes: int) -> Self:
        rounding = None if self.rounding is None else reposition(self.rounding, places, n_classes)
        return self.with_values(
            reposition(self.weight, places, n_classes), reposition(self.values, places, n_classes), rounding
        )

    def dump(self, state: State) -> None:
        state.put("weight", self.weight)
        state.put(self.name, self.values)
        if self.rounding is not None and (rounding := self.stored_rounding(self.rounding)).any():
            state.put("rounding", rounding)

    def stored_rounding(self, rounding: Array) -> Array:
        """Return the part of `rounding` that may be saved, which must not reveal forgotten rows. By default none is."""
        return np.zeros_like(rounding)


def reposition(array: Array, places: list[int] | Array, length: int, axis: int = 0) -> Array:
    """Return an array of that length along the axis, with entry i moved to places[i] and zeros elsewhere.

    An entry whose place is -1 lands in a spare last entry, which is then cut off.
    """
    out = np.zeros((*array.shape[:axis], length + 1, *array.shape[axis + 1 :]))
    out[(slice(None),) * axis + (places,)] = array
    return np.ascontiguousarray(out[(slice(None),) * axis + (slice(-1),)])
