"""Rows that are being taken back out of a model, and the rule for subtracting them from a sum."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._data.checks import Array
from .._runtime.dispatch import compiled


class CannotForget(Exception):
    """Statistics know a class and a column only by number, so the model puts this into words."""

    def __init__(self, learned: bool, k: int, j: int | None) -> None:
        self.learned = learned  # if so, too few digits would be left
        self.k, self.j = k, j

    def message(self, place: str) -> str:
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
    """Raise for the first true cell of a classes x cells array, if there is one. `columns` has each cell's."""
    if where.any():
        k, *cell = np.argwhere(where)[0].tolist()
        raise CannotForget(learned, k, None if not cell else cell[0] if columns is None else int(columns[cell[0]]))


def sums_less(
    values: Array, taken: Array, peaks: Array, class_peaks: Array, total: float, columns: Array | None = None
) -> Array:
    """values - taken, with residues made 0. `sum_less` in src/train/forgetting.pyx explains the arguments."""
    left, touched = values.copy(), np.nonzero(taken)
    class_peaks = np.broadcast_to(class_peaks, values.shape)
    left[touched] = compiled.sums_less(values[touched], taken[touched], peaks[touched], class_peaks[touched], total)
    refuse(left < 0, False, columns)
    refuse(np.isnan(left), True, columns)
    return left


def is_exact(values: Array, taken: Array, peaks: Array) -> Array:
    """Whole numbers subtract without rounding."""
    whole = (values == np.floor(values)) & (taken == np.floor(taken))
    return (taken == 0) | (whole & (np.maximum(values, peaks) < compiled.LARGEST_EXACT))


def coarse(values: Array) -> Array:
    """The powers of 16 from half to 8 times as large, and 0 for 0.

    Peaks and estimates of errors follow the rows that were forgotten, so only this much of them may be stored.
    """
    exponents = np.minimum((np.frexp(values)[1] + 2) // 4 * 4, 1020)
    return np.ldexp(1.0 * (values > 0), exponents)


def coarse_peaks(peaks: Array, values: Array) -> Array:
    """With 0 for each that says no more than its sum does now."""
    return np.where(coarse(peaks) > coarse(values), coarse(peaks), 0)


class Removal(NamedTuple):
    weight: Array  # what each class keeps
    peaks: Array  # the most that each has weighed
    typical_weight: float  # of one row

    @classmethod
    def of(cls, weight: Array, taken: Array, peaks: Array, typical_weight: float) -> Removal:
        peaks = np.maximum(peaks, weight)
        kept = np.where(weight - taken > compiled.RESIDUE * peaks, weight - taken, 0)
        return cls(
            sums_less(weight, taken, peaks, peaks, cls(kept, peaks, typical_weight).total), peaks, typical_weight
        )

    @property
    def total(self) -> float:
        """What errors are judged against. If nothing is left, a millionth of a row does not count."""
        return sum(self.weight.tolist()) or 1000.0

    def cells_less(
        self, values: Array, taken: Array, columns: Array | None = None, peaks: Array | None = None
    ) -> Array:
        """Classes x cells sums, less those of the rows. Without their own `peaks` they are parts of the weight."""
        limits = (values, self.peaks[:, None]) if peaks is None else (peaks, peaks)
        # A class without rows has sums of exactly 0, however large their rounding errors were.
        emptied = (self.weight == 0)[:, None] & (
            np.abs(values - taken) <= compiled.RESIDUE * np.maximum(values, limits[1])
        )
        left = sums_less(np.where(emptied, 0, values), np.where(emptied, 0, taken), *limits, self.total, columns)
        refuse((self.weight == 0)[:, None] & (left > 0), False, columns)
        return left
