"""The lookup form for free text: the sum of a table's rows, one for each word."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._data.checks import Array
from .._data.tables import Table
from .._runtime.dispatch import kernels
from .base import Context, Outline, Term
from .lookup import LevelLookup


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class WordLookup(Term):
    """Of one column. A text is no number, so for each table it becomes a lookup by the number of the row."""

    vocabulary: kernels.Vocabulary
    table: Array  # by a word's number there, its log probability in each class. The first row, of unknown words, is 0

    def for_rows(self, rows: Table) -> LevelLookup:
        sums = self.vocabulary.sums(*rows.words(int(self.columns[0])), self.table)
        return LevelLookup(columns=self.columns, weight=self.weight, tables=(sums,))

    def compile(self, context: Context) -> kernels.Term:
        """Without `for_rows`, for rows in which the column is a gap."""
        return LevelLookup(columns=self.columns, tables=(self.table[:0],)).compile(context)

    def select(self, positions: list[int]) -> Self:
        return self

    def outline(self, alive: Array) -> Outline:
        """Hashes are not worth drawing."""
        return Outline(np.zeros(0), "probability")
