"""Statistics that merge: all that training leaves behind."""

from __future__ import annotations

from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from ._checks import Array, Weights
from ._dispatch import kernels
from ._labels import Labels
from ._state import State
from ._tables import Table, column_name
from ._threads import run

COUNT, MEAN, REST, VARIANCE = range(4)
TOO_HEAVY = "The sample weights add up to more than float64 can hold: rescale them."


class Statistics:
    """Each class's weight and one array, `cells`, with classes on its first axis. Neither ever changes."""

    __slots__ = ("cells", "weight")
    name: ClassVar[str]  # of the cells, in a model file

    def __init__(self, weight: Array, cells: Array) -> None:
        self.weight, self.cells = weight, cells

    def add(self, other: Self, places: list[int]) -> Self:
        """These and the other's together. Its class c is class places[c] here."""
        raise NotImplementedError

    def scaled(self, factor: float) -> Self:
        """As if every row's weight had been multiplied by `factor`."""
        raise NotImplementedError

    def spread(self, places: list[int], n_classes: int) -> Self:
        """The same among more classes, of which the new ones are empty."""
        return type(self)(widened(self.weight, places, n_classes), widened(self.cells, places, n_classes))

    def dump(self, state: State) -> None:
        state.put("weight", self.weight)
        state.put(self.name, self.cells)

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        raise NotImplementedError


def widened(array: Array, places: list[int], n_classes: int) -> Array:
    out = np.zeros((n_classes, *array.shape[1:]))
    out[places] = array
    return out


def refuse_overflow(where: str = "") -> NoReturn:
    raise ValueError(f"The spread of X{where} is too large: its variance overflows float64. Rescale the data.")


class Moments(Statistics):
    """cells[k, :, j] is the weight observed, the mean as a sum of two floats, and the unsmoothed variance.

    A variance in place of a sum of squares means that no size of weight can overflow or underflow it.
    """

    __slots__ = ()
    name = "moments"

    @classmethod
    def measure(cls, table: Table, labels: Labels, weights: Weights, gaps: bool, n_jobs: int | None) -> Self:
        n_classes = labels.codes.n_classes
        weight, cells = np.zeros(n_classes), np.zeros((n_classes, 4, table.n_cols))
        Job = kernels.SparseMoments if table.sparse else kernels.DenseMoments
        for start, rows in table.parts():
            job = Job(rows, labels.codes, weights.values, start, weights.unit, gaps, weight, cells)
            if not run(job, n_jobs):
                table.check_cells(start + job.failed_row, gaps)
                refuse_overflow("" if table.sparse else f" in {column_name(table.columns, _widest(table))}")
        return cls(weight, cells).checked()

    def checked(self) -> Self:
        if not kernels.all_finite(self.weight):
            raise ValueError(TOO_HEAVY)
        if not kernels.all_finite(self.cells):
            refuse_overflow(f" in column {np.argwhere(~np.isfinite(self.cells))[0, 2]}")
        return self

    def add(self, other: Self, places: list[int]) -> Self:
        weight, cells = self.weight.copy(), self.cells.copy()
        kernels.merge_moments(weight, cells, other.weight, other.cells, places)
        return type(self)(weight, cells).checked()

    def scaled(self, factor: float) -> Self:
        cells = self.cells.copy()
        cells[:, COUNT] *= factor
        return type(self)(self.weight * factor, cells)

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        cells = state.floats(cls.name, (n_classes, 4, n_features), signed=True)
        state.require(bool((cells[:, [COUNT, VARIANCE]] >= 0).all()), "a negative count or variance")
        return cls(state.floats("weight", (n_classes,)), cells)


def _widest(table: Table) -> Any:
    peaks = [np.fmax.reduce(np.abs(block), axis=0, initial=0) for _, block in table.blocks(gaps=True)]
    return int(np.argmax(np.max(peaks, axis=0)))
