"""What forgetting shares between all statistics: the removal of rows, the rule for subtracting sums, and its error.

A sum's *peak* is the largest that it has been. Its rounding error follows the peak, however small the sum is now.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._data.checks import Array
from .._runtime.dispatch import compiled


class CannotForget(Exception):
    """The refusal to subtract rows from class k and, if it is known, column j.

    Statistics know classes and columns only by number, so the model catches this and names them.
    """

    def __init__(self, learned: bool, k: int, j: int | None) -> None:
        self.learned = learned  # If true, the rows may have been learned, but too few digits would be left.
        self.k, self.j = k, j

    def message(self, place: str) -> str:
        """Return the text for the user, in which `place` names the class and the column."""
        if self.learned:
            return (
                f"Forgetting these rows would leave too few correct digits in {place}, as when they are wild outliers "
                "or far outweigh the rest. Refit on the rows that remain."
            )
        return (
            f"These rows cannot have been learned with these labels and weights: in {place}, a weight, a count or a "
            "variance would go below zero, or be left without rows."
        )


def refuse(where: Array, learned: bool, columns: Array | None = None) -> None:
    """Raise CannotForget for the first true entry of `where`, if there is one.

    `where` has the shape (n_classes,) or (n_classes, n_cells). A cell is a column, unless `columns` gives each cell's
    column.
    """
    if not where.any():
        return
    k, *cell = np.argwhere(where)[0].tolist()
    if not cell:
        raise CannotForget(learned, k, None)
    raise CannotForget(learned, k, cell[0] if columns is None else int(columns[cell[0]]))


def subtract_sums(
    values: Array, taken: Array, peaks: Array, class_peaks: Array, total: float, columns: Array | None = None
) -> Array:
    """Return values - taken, with 0 wherever only a rounding error is left.

    It raises CannotForget for a result that is negative or has lost its digits. The rule, and the meaning of the peaks
    and the total, are in src/train/forgetting.pyx.
    """
    left, touched = values.copy(), np.nonzero(taken)
    class_peaks = np.broadcast_to(class_peaks, values.shape)
    left[touched] = compiled.sums_less(values[touched], taken[touched], peaks[touched], class_peaks[touched], total)
    refuse(left < 0, False, columns)
    refuse(np.isnan(left), True, columns)
    return left


def is_exact(values: Array, taken: Array, peaks: Array) -> Array:
    """Return where values - taken has no rounding error, as when both are whole and have never been huge."""
    whole = (values == np.floor(values)) & (taken == np.floor(taken))
    return (taken == 0) | (whole & (np.maximum(values, peaks) < compiled.LARGEST_EXACT))


def coarsen(values: Array) -> Array:
    """Return each value rounded to the power of 16 that is from half to 8 times as large, and 0 for 0.

    Peaks and error estimates depend on the rows that were forgotten, so they are stored only this roughly.
    """
    exponents = np.minimum((np.frexp(values)[1] + 2) // 4 * 4, 1020)
    return np.ldexp(1.0 * (values > 0), exponents)


def coarse_peaks(peaks: Array, values: Array) -> Array:
    """Return the peaks as they are stored: coarsened, and 0 where they are no larger than their sums are now."""
    return np.where(coarsen(peaks) > coarsen(values), coarsen(peaks), 0)


class Removal(NamedTuple):
    """The facts about one call of `forget` that every statistic needs in order to subtract its rows."""

    weight: Array  # The weight that each class has left.
    peaks: Array  # The largest weight that each class has had.
    typical_weight: float  # The weight of a typical row.

    @classmethod
    def of(cls, weight: Array, taken: Array, peaks: Array, typical_weight: float) -> Removal:
        """Return the removal of the class weights `taken` from `weight`."""
        peaks = np.maximum(peaks, weight)
        kept = np.where(weight - taken > compiled.RESIDUE * peaks, weight - taken, 0)
        total = cls(kept, peaks, typical_weight).total
        return cls(subtract_sums(weight, taken, peaks, peaks, total), peaks, typical_weight)

    @property
    def total(self) -> float:
        """Return the total weight that is left, against which errors are judged.

        If nothing is left it is 1000, so that an error of a millionth of a row is still tolerated.
        """
        return sum(self.weight.tolist()) or 1000.0

    def subtract_cells(
        self, values: Array, taken: Array, columns: Array | None = None, peaks: Array | None = None
    ) -> Array:
        """Return values - taken for sums of shape (n_classes, n_cells), or raise CannotForget.

        Sums that have no `peaks` of their own must be parts of their class's weight, whose peak then serves. `columns`
        gives each cell's column, for the error.
        """
        limits = (values, self.peaks[:, None]) if peaks is None else (peaks, peaks)
        # A class without rows has sums of exactly 0, however large their rounding errors were.
        is_residue = np.abs(values - taken) <= compiled.RESIDUE * np.maximum(values, limits[1])
        emptied = (self.weight == 0)[:, None] & is_residue
        left = subtract_sums(np.where(emptied, 0, values), np.where(emptied, 0, taken), *limits, self.total, columns)
        refuse((self.weight == 0)[:, None] & (left > 0), False, columns)
        return left
