"""Each class's mean and variance of each feature."""

from __future__ import annotations

from typing import NoReturn, Self

import numpy as np

from .._data.checks import Weights
from .._data.labels import Labels
from .._data.tables import Table
from .._runtime.dispatch import kernels
from .._runtime.threads import run
from .._storage.state import State
from .base import ArrayStatistics

COUNT, MEAN, REST, VARIANCE = range(4)


def refuse_overflow(where: str = "") -> NoReturn:
    raise ValueError(f"The spread of X{where} is too large: its variance overflows float64. Rescale the data.")


class Moments(ArrayStatistics):
    """values[k, :, j] is the weight observed, the mean as a sum of two floats, and the unsmoothed variance.

    A variance in place of a sum of squares means that no size of weight can overflow or underflow it.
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

    def add(self, other: Self, places: list[int]) -> Self:
        weight, values = self.weight.copy(), self.values.copy()
        kernels.merge_moments(weight, values, other.weight, other.values, places)
        return type(self)(weight, values).checked()

    def scaled(self, factor: float) -> Self:
        values = self.values.copy()
        values[:, COUNT] *= factor
        return type(self)(self.weight * factor, values)

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        values = state.floats(cls.name, (n_classes, 4, n_features), signed=True)
        state.require(bool((values[:, [COUNT, VARIANCE]] >= 0).all()), "a negative count or variance")
        return cls(state.floats("weight", (n_classes,)), values)


def _widest(table: Table) -> int:
    peaks = [np.fmax.reduce(np.abs(block), axis=0, initial=0) for _, block in table.blocks()]
    return int(np.argmax(np.max(peaks, axis=0)))
