"""The lookup form: a table's row, chosen by a category."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._data.checks import Array
from .._runtime.dispatch import compiled
from .base import Context, Outline, Term, times_weight


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Lookup(Term):
    """A table for each column. A subclass says how a cell chooses its entry."""

    tables: tuple[Array, ...]  # entries x classes

    def select(self, positions: list[int]) -> Self:
        return replace(self, tables=tuple(self.tables[j] for j in positions))

    def stacked(self) -> tuple[Array, Array]:
        """All the entries, weighted, and each column's number of them."""
        sizes, weight = np.array([len(table) for table in self.tables]), self.folded_weight
        weights = np.repeat(weight, sizes) if isinstance(weight, np.ndarray) else weight
        return times_weight(np.concatenate(self.tables), weights), sizes.astype(float)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CategoryLookup(Lookup):
    """A cell is the number of its entry, once any fraction is dropped. A finite cell that has none adds nothing."""

    def compile(self, context: Context) -> compiled.Term:
        return compiled.CategoryTerm(self, context, *self.stacked())

    def outline(self, class_weights: Array) -> Outline:
        return Outline(np.arange(len(self.tables[0])), "probability", bars=True)
