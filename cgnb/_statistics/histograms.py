"""Sparse weighted histograms that merge exactly. src/train/histograms.pxi says how the bins are chosen."""

from __future__ import annotations

import math
import sys
from bisect import bisect_left
from typing import Self

import numpy as np

from .._data.checks import Array, Weights, check_size
from .._data.labels import Labels
from .._data.tables import PART_CELLS, Table
from .._runtime.dispatch import kernels
from .._runtime.threads import run
from .._storage.state import State
from .counts import Runs

BINS = kernels.MAX_BINS
FINEST = sys.float_info.min  # the width while every distinct value has a bin of its own
LARGEST = kernels.LARGEST_BINNED
ROWS_PER_JOB = 16 * BINS  # at least, so that a job outweighs indexing the bins


def check_histograms(n_classes: int, n_features: int) -> None:
    check_size(n_classes * n_features * BINS, f"classes x features x {BINS} bins")


def edges_below(values: Array, width: float) -> Array:
    with np.errstate(over="ignore"):
        edges = np.where(np.abs(values) < width * 2.0**52, np.floor(values / width) * width, values)
    return np.where(edges > values, edges - width, edges) + 0.0


def coarsened(edges: Array, width: float) -> tuple[float, Array, Array]:
    """The finest width, from this one up, at which they fit; the bins then; and the bin of each edge."""

    def fits(exponent: int) -> bool:
        return len(np.unique(edges_below(edges, 2.0**exponent))) <= BINS

    if not fits(least := int(math.log2(width))):
        width = 2.0 ** (least + bisect_left(range(least, 512), True, key=fits))
    return width, *np.unique(edges_below(edges, width), return_inverse=True)


class Histograms(Runs):
    """Feature j's bins have the width widths[j]. `edges` holds their ascending lower edges, in the same runs."""

    __slots__ = ("edges", "widths")
    name = "bin_counts"

    def __init__(self, weight: Array, values: Array, sizes: Array, edges: Array, widths: Array) -> None:
        super().__init__(weight, values, sizes)
        self.edges, self.widths = edges, widths

    @classmethod
    def of_features(cls, weight: Array, counts: list[Array], edges: list[Array], widths: Array) -> Self:
        sizes = np.array([len(run) for run in edges])
        return cls(weight, np.ascontiguousarray(np.hstack(counts)), sizes, np.hstack(edges), widths).checked()

    @classmethod
    def from_batch(cls, table: Table, labels: Labels, weights: Weights, gaps: bool, n_jobs: int | None) -> Self:
        n_classes, n_features = len(labels.classes), table.n_cols
        check_histograms(n_classes, n_features)
        weight, values = np.zeros(n_classes), np.zeros((n_features, BINS + 1, n_classes))
        widths, sizes, edges = np.full(n_features, FINEST), np.zeros(n_features), np.zeros((n_features, BINS + 1))
        for start, stop in table.spans(max(PART_CELLS, ROWS_PER_JOB * n_features * table.in_place)):
            rows = kernels.Dense(table.part(start, stop))
            job = kernels.Histograms(
                rows, labels.codes, weights.values, start, weight, values, widths, sizes, edges, gaps
            )
            if not run(job, n_jobs):
                table.check_cells(start, gaps)
                i, j, value = next(table.find(lambda x: np.abs(x) >= LARGEST, start))
                raise ValueError(f"X is too large at {table.place(i, j)}: {value} is beyond 2^500. Rescale the data.")
        orders = list(enumerate(np.argsort(run[: int(size)]) for run, size in zip(edges, sizes, strict=True)))
        return cls.of_features(
            weight, [values[j, at].T for j, at in orders], [edges[j, at] for j, at in orders], widths
        )

    def features(self) -> list[tuple[Array, Array, float]]:
        """Each feature's counts (classes x bins), edges and width."""
        return list(zip(self.split(self.values), self.split(self.edges), self.widths.tolist(), strict=True))

    def add(self, other: Self, places: list[int]) -> Self:
        weight, widths, all_counts, all_edges = self.weight.copy(), np.maximum(self.widths, other.widths), [], []
        with np.errstate(over="ignore"):
            weight[places] += other.weight
            for j, (ours, theirs) in enumerate(zip(self.features(), other.features(), strict=True)):
                widths[j], edges, bins = coarsened(np.hstack([ours[1], theirs[1]]), widths[j])
                counts = np.zeros((len(weight), len(edges)))
                np.add.at(counts, (np.arange(len(weight))[:, None], bins[: len(ours[1])]), ours[0])
                np.add.at(counts, (np.array(places)[:, None], bins[len(ours[1]) :]), theirs[0])
                all_counts.append(counts)
                all_edges.append(edges)
        return self.of_features(weight, all_counts, all_edges, widths)

    def dump(self, state: State) -> None:
        super().dump(state)
        state.put("edges", self.edges)
        state.put("widths", self.widths)

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        weight, values, sizes = cls.restore_runs(state, n_classes, n_features)
        edges, widths = state.floats("edges", values.shape[1:], signed=True), state.floats("widths", (n_features,))
        histograms = cls(weight, values, sizes, edges, widths)
        bounded = (np.abs(edges) <= 2 * LARGEST).all() and ((widths >= FINEST) & (widths <= LARGEST)).all()
        valid = bounded and (np.frexp(widths)[0] == 0.5).all() and sizes.max() <= BINS
        state.require(bool(valid) and all((np.diff(run) > 0).all() for run in histograms.split(edges)), "invalid bins")
        return histograms
