"""Tells a cell that recurs from one whose row was only copied, as oversampling, a join or a second epoch copies it.

Otherwise such keys and messages would be taken for categories, and be stored. So each distinct cell has a witness. It
is the hash of its rows if they are all equal, label included. If not, it is `DIFFERENT_ROWS`, or `UNKNOWN_ROWS` where
some were not hashed. Witnesses merge, and are held in memory only.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._data.batch import Batch
from .._data.categories import spelling
from .._data.checks import Array, is_missing
from .._runtime.dispatch import compiled
from .deciding import ROWS_TO_RECUR

# Rows that hold no number are often equal by nature, as a town and its county are. They are taken for copies only if a
# tenth of the cells have at most this many rows, which is so after oversampling and most joins.
MOST_PLAIN_COPIES = 10
RAREST_SHARE = 0.1
# A join or another epoch gives this share of the cells the same number of rows. Chance does not, from four rows a cell.
EVEN_SHARE = 0.2
TELLING_CELLS = 10  # It takes more cells than this to show how often the table's rows were copied.
STRAY_COPIES = 0.05  # If only this share of the cells have equal rows, that is chance, and the table has no copies.


class Witnesses:
    """This finds the witnesses of the cells in one batch. `stated` has each column's stated kind, or None."""

    def __init__(self, batch: Batch, stated: Sequence[str | None]) -> None:
        self.batch, self.stated = batch, stated

    @compiled.lazy
    def _rows(self) -> compiled.RowWitnesses:
        """Return what hashes the rows. Copies may differ in a column that the user has said to ignore."""
        table, labels, _ = self.batch
        columns = [table.column(j) for j, kind in enumerate(self.stated) if kind != "ignore"]
        return compiled.RowWitnesses(columns, labels.codes, list(labels.classes.values), _spell)

    def find(self, numbers: Array, is_wanted: Array, rows: Array | None = None) -> Array:
        """Return each wanted cell's witness, with shape (n_cells,). Row rows[i], or else i, has the cell numbers[i]."""
        return self._rows.find(numbers, is_wanted, rows)


def merge_witnesses(witnesses: Array, firsts: Array) -> Array:
    """Return one witness for each run of witnesses. The runs begin at `firsts`."""
    least, greatest = np.minimum.reduceat(witnesses, firsts), np.maximum.reduceat(witnesses, firsts)
    least[(least != greatest) & (least != compiled.UNKNOWN_ROWS)] = compiled.DIFFERENT_ROWS
    return least


class Recurrence(NamedTuple):
    """This has the number of rows and the witness of each of a column's distinct cells, with shape (n_cells,)."""

    n_rows: Array
    witnesses: Array

    def count_originals(self, most_plain_copies: int = MOST_PLAIN_COPIES) -> Array:
        """Return each cell's number of rows without their copies, if copying can explain those numbers."""
        originals = self.count_unequal_rows(most_plain_copies)
        return originals if originals is self.n_rows or _could_be_copied(self.n_rows) else self.n_rows

    def count_unequal_rows(self, most_plain_copies: int = MOST_PLAIN_COPIES) -> Array:
        """Return each cell's number of rows if equal rows are taken for copies.

        A cell whose rows are not all equal is taken to have been copied as often as the others typically were.
        """
        n_rows, witnesses = self
        are_equal = witnesses > compiled.UNKNOWN_ROWS
        if not np.count_nonzero(n_rows[are_equal] > 1):
            return n_rows
        if np.mean(n_rows <= most_plain_copies) < RAREST_SHARE:
            are_equal &= witnesses & np.uint64(compiled.ROW_HAS_NUMBER) > 0
        n_copies = int(np.median(np.append(n_rows[are_equal], np.ones(TELLING_CELLS))))
        least = np.minimum(n_rows, 1 + (witnesses == compiled.DIFFERENT_ROWS))
        return np.where(are_equal, 1, np.maximum(n_rows // n_copies, least))

    @property
    def is_telling(self) -> bool:
        """Return whether there are rows enough, beside copies and the commonest cell's, to show whether cells recur."""
        originals = self.count_originals()
        return bool(originals.sum() - originals.max(initial=0) >= ROWS_TO_RECUR)

    @property
    def is_plain(self) -> bool:
        """Return whether the cells have two rows each on average, and show no copies. They then need no witnesses.

        The commonest cell, which is often a filler, counts as two rows at most.
        """
        n_rows, n_cells = self.n_rows, len(self.n_rows)
        if not n_cells or n_rows.sum() - max(n_rows.max() - 2, 0) < 2 * n_cells:
            return False
        return bool(np.count_nonzero(self.count_unequal_rows() < n_rows) <= STRAY_COPIES * n_cells)


def _could_be_copied(n_rows: Array) -> bool:
    """Return whether copying explains the cells' numbers of rows: it leaves many cells alone, or treats many alike."""
    commonest = np.unique(n_rows, return_counts=True)[1].max()
    return bool(np.mean(n_rows == 1) >= RAREST_SHARE or commonest >= EVEN_SHARE * len(n_rows))


def _spell(cell: object) -> str:
    """Return the text by which a cell that is no plain number or text is hashed."""
    return "" if is_missing(cell) else spelling(cell)
