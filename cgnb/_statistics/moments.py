"""Each class's mean and variance of each feature."""

from __future__ import annotations

from typing import NoReturn, Self

import numpy as np

from .._data.checks import Array, Weights
from .._data.labels import Labels
from .._data.tables import Table
from .._runtime.dispatch import kernels
from .._runtime.threads import run
from .._storage.state import State
from .base import ArrayStatistics, widened
from .fine_moments import COUNT, COUNT_ERROR, COUNT_REST, MEAN, REST, VARIANCE, assumed_fine, moments_less, sharpen
from .removal import Removal

__all__ = ["COUNT", "MEAN", "REST", "VARIANCE", "Moments", "refuse_overflow"]


def refuse_overflow(where: str = "") -> NoReturn:
    raise ValueError(f"The spread of X{where} is too large: its variance overflows float64. Rescale the data.")


class Moments(ArrayStatistics):
    """values[k, :, j] is the weight observed, the mean as a sum of two floats, and the unsmoothed variance.

    A variance in place of a sum of squares means that no size of weight can overflow or underflow it. `fine` has
    the planes of src/loops/layouts.pxd, from the first row that is learned in place or forgotten.
    """

    __slots__ = ()
    name = "moments"

    @classmethod
    def from_batch(cls, table: Table, labels: Labels, weights: Weights, gaps: bool, n_jobs: int | None) -> Self:
        n_classes = labels.codes.n_classes
        weight, values = np.zeros(n_classes), np.zeros((n_classes, 4, table.n_cols))
        Job = kernels.SparseMoments if table.sparse else kernels.DenseMoments
        for start, rows in table.parts():
            job = Job(rows, labels.codes, weights.values, start, weight, values, weights.unit, gaps)
            if not run(job, n_jobs):
                table.check_cells(start + job.failed_row, gaps)
                refuse_overflow("" if table.sparse else f" in {table.column_name(_widest(table))}")
            if job.overflowed or not kernels.all_finite(weight):
                cls(weight, values).checked()
        return cls(weight, values)

    def refuse_overflow(self) -> NoReturn:
        refuse_overflow(f" in column {np.argwhere(~np.isfinite(self.values))[0, 2]}")

    def fine_copy(self) -> Array:
        return assumed_fine(self.values) if self.fine is None else self.fine.copy()

    def merge(self, other: Self, places: list[int]) -> Self:
        weight, values = self.weight.copy(), self.values.copy()
        kernels.merge_moments(weight, values, other.weight, other.values, places)
        both = type(self)(weight, values).checked()
        if self.fine is None and other.fine is None:
            return both
        values, fine = self.values.copy(), self.fine_copy()
        sharpen(values, fine, other.values)
        more = (widened(array, places, len(weight)) for array in (other.values, other.fine_copy()))
        kernels.merge_finely(values, fine, *more)
        return type(self)(weight, values, fine) if kernels.all_finite(values) and kernels.all_finite(fine) else both

    def subtract(self, other: Self, removal: Removal) -> Self:
        return type(self)(removal.weight, *moments_less(self.values, self.fine_copy(), other.values, removal))

    def drafted(self, weight: Array) -> Self:
        return type(self)(weight, self.values.copy(), self.fine_copy())

    def with_columns(self, places: list[int], n_columns: int) -> Self:
        fine = None if self.fine is None else widened(self.fine, places, n_columns, axis=2)
        return type(self)(self.weight, widened(self.values, places, n_columns, axis=2), fine)

    def totals(self) -> list[Array]:
        return list(self.values[:, COUNT].sum(axis=0)[:, None])

    def scaled(self, factor: float) -> Self:
        values, fine = self.values.copy(), None if self.fine is None else self.fine.copy()
        values[:, COUNT] *= factor
        if fine is not None:
            fine[:, COUNT_REST] *= factor
            fine[:, COUNT_ERROR] += 2.0**-53
        return type(self)(self.weight * factor, values, fine)

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        values = state.floats(cls.name, (n_classes, 4, n_features), signed=True)
        state.require(kernels.all_finite(values[:, ::VARIANCE].copy(), False), "a negative count or variance")
        fine = state.floats("fine", (n_classes, 5, n_features), signed=True) if state.has("fine") else None
        state.require(fine is None or fine[:, COUNT_ERROR:].min() >= 0, "a negative estimate of an error")
        return cls(state.floats("weight", (n_classes,)), values, fine)


def _widest(table: Table) -> int:
    peaks = [np.fmax.reduce(np.abs(block), axis=0, initial=0) for _, block in table.blocks()]
    return int(np.argmax(np.max(peaks, axis=0)))
