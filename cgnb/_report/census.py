"""What one pass keeps of X's columns: how many gaps and unseen levels each has, and a sample of the rows."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np

from .._data.checks import Array

SAMPLE_ROWS = 8192  # the sample of a longer table has from half this many to all, which measure a share to 1%


class Entries(NamedTuple):
    """Sparse rows, as in a CSR matrix."""

    values: Array
    columns: Array
    starts: Array


Numbers: TypeAlias = Array | list[Array] | Entries  # rows as the terms read them. A list has their columns


class Census:
    """Of the columns at some places. The sample has one row, drawn at random, from every run of `stride` rows."""

    def __init__(self, places: Array, n_levels: list[int], has_gaps: bool) -> None:
        self.places, self.n_levels, self.has_gaps = places, n_levels, has_gaps
        self.n_rows, self.stride, self.random = 0, 1, np.random.default_rng(0)
        self.gaps, self.unseen = np.zeros((2, len(places)), np.int64)
        self.cells: list[Array] = []  # columns x rows
        self.truth: list[Array] = []

    def add(self, numbers: Numbers, truth: Array) -> None:
        """A gap is NaN, and an unseen level has a code beyond those of its column."""
        self.n_rows += len(truth)
        while self.n_rows > self.stride * SAMPLE_ROWS:
            self.thin()
        if len(drawn := self.one_in(self.stride, len(truth))):
            self.cells.append(self.cells_of(numbers, drawn))
            self.truth.append(truth[drawn])
        if self.has_gaps:
            self.gaps += self.gaps_in(numbers)
        for i in np.flatnonzero(self.n_levels):
            assert not isinstance(numbers, Entries)
            codes = numbers[self.places[i]] if isinstance(numbers, list) else numbers[:, self.places[i]]
            self.unseen[i] += np.count_nonzero(codes >= self.n_levels[i])

    def cells_of(self, numbers: Numbers, rows: Array) -> Array:
        if isinstance(numbers, list):
            return np.array([numbers[j].take(rows) for j in self.places], float)
        if not isinstance(numbers, Entries):
            return numbers[rows].T[self.places]
        lengths = np.diff(numbers.starts)[rows]
        entries = np.arange(lengths.sum()) + np.repeat(numbers.starts[rows] - (lengths.cumsum() - lengths), lengths)
        cells = np.zeros((len(self.places) + 1, len(rows)))
        cells[self.positions(numbers.columns[entries]), np.arange(len(rows)).repeat(lengths)] = numbers.values[entries]
        return cells[:-1]

    def positions(self, columns: Array) -> Array:
        """Among the places. Any other column gets the position after the last."""
        table = np.full(self.places[-1] + 2, len(self.places))
        table[self.places] = np.arange(len(self.places))
        return table.take(columns, mode="clip")

    def gaps_in(self, numbers: Numbers) -> Array:
        if isinstance(numbers, list):
            return np.array([np.count_nonzero(np.isnan(numbers[j])) for j in self.places])
        if isinstance(numbers, Entries):
            positions = self.positions(numbers.columns[np.isnan(numbers.values)])
            return np.bincount(positions, minlength=len(self.places) + 1)[:-1]
        gaps = np.isnan(numbers)
        return np.einsum("ij->j", gaps, dtype=np.int32)[self.places] if gaps.any() else np.zeros_like(self.gaps)

    def thin(self) -> None:
        self.stride *= 2
        if self.cells:
            cells, truth = self.sample()
            kept = self.one_in(2, len(truth))
            self.cells, self.truth = [cells.take(kept, axis=1)], [truth[kept]]

    def one_in(self, stride: int, n_rows: int) -> Array:
        starts = np.arange(0, n_rows, stride)
        drawn = starts + self.random.integers(stride, size=len(starts))
        return drawn[drawn < n_rows]

    def sample(self) -> tuple[Array, Array]:
        return np.concatenate(self.cells, axis=1, dtype=float), np.concatenate(self.truth)
