"""The lookup form: a table's row, chosen by a number's exact value."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._data.checks import Array
from .._runtime.dispatch import compiled
from .base import Context
from .lookup import Lookup


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ValueLookup(Lookup):
    """Each of a column's `values` has an entry. Any other finite cell adds nothing."""

    values: tuple[Array, ...]  # ascending, and at least one for each column
    totals: tuple[Array, ...]  # the weight of each value's training rows

    def compile(self, context: Context) -> compiled.Term:
        indexes = tuple(compiled.table_of(values, np.zeros((len(values), 2, 1)), 1) for values in self.values)
        return compiled.ValueTerm(self, context, *self.stacked(), indexes)

    def select(self, positions: list[int]) -> Self:
        values, totals = (tuple(each[j] for j in positions) for each in (self.values, self.totals))
        return replace(super().select(positions), values=values, totals=totals)
