"""The lookup form for free text: the sum of a table's rows, one for each word."""

from __future__ import annotations

from dataclasses import dataclass

from .._data.checks import Array
from .._data.tables import Table
from .._runtime.dispatch import compiled
from .base import Term
from .lookup import CategoryLookup


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class WordLookup(Term):
    """Of one column. A text is no number, so for each table it becomes a lookup by the number of the row."""

    vocabulary: compiled.Vocabulary
    table: Array  # by a word's number there, its log probability in each class. The first row, of unknown words, is 0

    def for_rows(self, rows: Table) -> CategoryLookup:
        sums = self.vocabulary.sums(*rows.words(int(self.columns[0])), self.table)
        return CategoryLookup(columns=self.columns, weight=self.weight, tables=(sums,))

    def for_one_row(self) -> tuple[int, compiled.Vocabulary, Array, float]:
        """As a scorer's `texts` take it."""
        return int(self.columns[0]), self.vocabulary, self.table, float(self.column_weights[0])

    def marginal(self, known: list[int]) -> None:
        """No number stands for a text."""
