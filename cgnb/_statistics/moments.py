"""Each class's mean and variance of each feature."""

from __future__ import annotations

from typing import NoReturn, Self

import numpy as np

from .._data.checks import Array, Weights
from .._data.labels import Labels
from .._data.tables import Table
from .._runtime.dispatch import compiled
from .._runtime.threads import run
from .._storage.state import State
from .base import ArrayStatistics, widened
from .precise_moments import (
    COUNT,
    COUNT_ERROR,
    COUNT_REST,
    MEAN,
    REST,
    VARIANCE,
    assumed_rounding,
    moments_less,
    sharpen,
)
from .removal import Removal, coarse

__all__ = ["COUNT", "MEAN", "REST", "VARIANCE", "Moments", "refuse_overflow"]


def refuse_overflow(where: str = "") -> NoReturn:
    raise ValueError(f"The spread of X{where} is too large: its variance overflows float64. Rescale the data.")


class Moments(ArrayStatistics):
    """values[k, :, j] is the weight observed, the mean as a sum of two floats, and the unsmoothed variance.

    A variance in place of a sum of squares means that no size of weight can overflow or underflow it. `rounding` has
    the planes of src/loops/layouts.pxd, from the first row that is learned in place or forgotten.
    """

    __slots__ = ()
    name = "moments"

    @classmethod
    def from_batch(
        cls, table: Table, labels: Labels, weights: Weights, skips_missing: bool, n_jobs: int | None
    ) -> Self:
        if summed := table.sum_moments(labels, weights, skips_missing):
            return cls(*summed).checked()
        n_classes = labels.codes.n_classes
        weight, values = np.zeros(n_classes), np.zeros((n_classes, 4, table.n_cols))
        Job = compiled.SparseMoments if table.sparse else compiled.DenseMoments
        for start, rows in table.parts():
            job = Job(rows, labels.codes, weights.values, start, weight, values, weights.unit, skips_missing)
            if not run(job, n_jobs):
                table.check_cells(start + job.failed_row, skips_missing)
                refuse_overflow("" if table.sparse else f" in {table.column_name(_widest(table))}")
            if job.overflowed or not compiled.all_finite(weight):
                cls(weight, values).checked()
        return cls(weight, values)

    def refuse_overflow(self) -> NoReturn:
        refuse_overflow(f" in column {np.argwhere(~np.isfinite(self.values))[0, 2]}")

    def rounding_copy(self) -> Array:
        return assumed_rounding(self.values) if self.rounding is None else self.rounding.copy()

    def merge(self, other: Self, places: list[int]) -> Self:
        weight, values = self.weight.copy(), self.values.copy()
        compiled.merge_moments(weight, values, other.weight, other.values, places)
        both = type(self)(weight, values).checked()
        if self.rounding is None and other.rounding is None:
            return both
        values, rounding = self.values.copy(), self.rounding_copy()
        sharpen(values, rounding, other.values)
        more = (widened(array, places, len(weight)) for array in (other.values, other.rounding_copy()))
        compiled.merge_precisely(values, rounding, *more)
        return (
            type(self)(weight, values, rounding)
            if compiled.all_finite(values) and compiled.all_finite(rounding)
            else both
        )

    def subtract(self, other: Self, removal: Removal) -> Self:
        return type(self)(removal.weight, *moments_less(self.values, self.rounding_copy(), other.values, removal))

    def drafted(self, weight: Array) -> Self:
        return type(self)(weight, self.values.copy(), self.rounding_copy())

    def with_columns(self, places: list[int], n_columns: int) -> Self:
        rounding = None if self.rounding is None else widened(self.rounding, places, n_columns, axis=2)
        return type(self)(self.weight, widened(self.values, places, n_columns, axis=2), rounding)

    def observed(self) -> Array:
        return self.values[:, COUNT]

    def scaled(self, factor: float) -> Self:
        values, rounding = self.values.copy(), None if self.rounding is None else self.rounding.copy()
        values[:, COUNT] *= factor
        if rounding is not None:
            rounding[:, COUNT_REST] *= factor
            rounding[:, COUNT_ERROR] += 2.0**-53
        return type(self)(self.weight * factor, values, rounding)

    def stored_rounding(self, rounding: Array) -> Array:
        return np.hstack([rounding[:, :COUNT_ERROR], coarse(rounding[:, COUNT_ERROR:])])

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        values = state.floats(cls.name, (n_classes, 4, n_features), signed=True)
        state.require(compiled.all_finite(values[:, ::VARIANCE].copy(), False), "a negative count or variance")
        rounding = state.floats("rounding", (n_classes, 5, n_features), signed=True) if state.has("rounding") else None
        state.require(rounding is None or rounding[:, COUNT_ERROR:].min() >= 0, "a negative estimate of an error")
        return cls(state.floats("weight", (n_classes,)), values, rounding)


def _widest(table: Table) -> int:
    peaks = [np.fmax.reduce(np.abs(block), axis=0, initial=0) for _, block in table.blocks()]
    return int(np.argmax(np.max(peaks, axis=0)))
