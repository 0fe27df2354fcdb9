"""Each class's full covariance matrix."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Self

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, check_size
from .._data.tables import PART_CELLS
from .._runtime.dispatch import kernels
from .._runtime.threads import run
from .._storage.state import State
from .base import Statistics, widened
from .moments import MEAN, REST, VARIANCE, Moments, refuse_overflow
from .removal import Removal, refuse

ROWS_PER_PRODUCT = 256  # at least, on average, so that a product by BLAS outweighs adding it up
KERNEL_CELLS = 2**20  # at most, in each thread's copy of the matrices and their queues. Larger ones go to BLAS
KERNEL_FEATURES = 256  # at most: from here a queue outgrows the cache, and BLAS is as fast


def check_dense_size(n_classes: int, n_features: int) -> None:
    check_size(n_classes * n_features**2, "classes x features x features")


def mean_gap(ours: Array, theirs: Array) -> Array:
    """From one class's mean to another's, given their moments."""
    return (theirs[MEAN] - ours[MEAN]) + (theirs[REST] - ours[REST])


def check_drift(diagonals: Array, moments: Moments, changed: Array) -> None:
    """After forgetting. The moments have more digits, so the distance from them shows what a covariance has lost."""
    variances = moments.values[:, VARIANCE]
    refuse(changed[:, None] & ~(np.abs(diagonals - variances) <= kernels.DIAGONAL_TOLERANCE * variances), True)


def deviations(batch: Batch, moments: Moments, cells: int) -> Iterator[tuple[int, Array, Array]]:
    """A class, its rows in a block of so many cells less its mean, and their shares of its weight."""
    table, labels, weights = batch
    codes = labels.codes.array()
    codes = codes.astype(np.min_scalar_type(len(moments.weight)))  # NumPy sorts small integers in linear time
    for start, block in table.blocks(cells):
        stop = start + len(block)
        weight = np.ones(len(block)) if weights.values is None else weights.values[start:stop]
        order = np.argsort(codes[start:stop], kind="stable")
        order = order[weight[order] > 0]
        classes, firsts = np.unique(codes[start:stop][order], return_index=True)
        for k, rows in zip(classes, np.split(order, firsts[1:]), strict=False):
            centred = block[rows]
            centred -= moments.values[k, MEAN]
            centred -= moments.values[k, REST]
            yield k, centred, weight[rows] / moments.weight[k]


def _by_kernel(batch: Batch, moments: Moments, n_jobs: int | None) -> Array:
    table, labels, weights = batch
    upper = np.zeros((len(moments.weight), table.n_cols, table.n_cols))
    for start, rows in table.parts():
        run(
            kernels.DenseScatter(rows, labels.codes, weights.values, start, moments.weight, upper, moments.values),
            n_jobs,
        )
    return np.where(np.tri(table.n_cols, dtype=bool), upper.transpose(0, 2, 1), upper).copy()


def _by_blas(batch: Batch, moments: Moments, ledoit_wolf: bool) -> tuple[Array, Array]:
    """The covariances and, for `ledoit_wolf`, each class's mean fourth power of a standardised row's length."""
    n_classes, n_features = len(moments.weight), batch.table.n_cols
    covariances, fourth = np.zeros((n_classes, n_features, n_features)), np.zeros(n_classes)
    variances = np.where(moments.values[:, VARIANCE] > 0, moments.values[:, VARIANCE], 1)
    cells = max(PART_CELLS, min(ROWS_PER_PRODUCT * n_classes * n_features, 8 * PART_CELLS))
    with np.errstate(over="ignore", invalid="ignore"):
        for k, centred, shares in deviations(batch, moments, cells):
            if ledoit_wolf:
                fourth[k] += shares @ (centred**2 / variances[k]).sum(axis=1) ** 2
            centred *= np.sqrt(shares)[:, None]
            covariances[k] += centred.T @ centred
    return covariances, fourth


class Scatter(Statistics):
    """The moments, and covariances[k] with ddof 0. `intensities`, if measured, are for Ledoit-Wolf shrinkage."""

    __slots__ = ("covariances", "intensities", "moments")

    def __init__(self, moments: Moments, covariances: Array, intensities: Array | None = None) -> None:
        if not np.isfinite(covariances).all():
            refuse_overflow()
        self.weight, self.moments = moments.weight, moments
        self.covariances, self.intensities = covariances, intensities

    @property
    def means(self) -> Array:
        return self.moments.values[:, MEAN]

    @classmethod
    def from_batch(cls, batch: Batch, ledoit_wolf: bool, n_jobs: int | None) -> Self:
        """The moments come first: they check every cell, and give exact means to multiply about."""
        n_classes, n_features = len(batch.labels.classes), batch.table.n_cols
        check_dense_size(n_classes, n_features)
        moments = Moments.from_batch(*batch, False, n_jobs)
        small = n_features <= KERNEL_FEATURES and n_classes * (n_features + 32) ** 2 <= KERNEL_CELLS
        if small and not ledoit_wolf:
            return cls(moments, _by_kernel(batch, moments, n_jobs))
        covariances, fourth = _by_blas(batch, moments, ledoit_wolf)
        scatter = cls(moments, covariances)
        if ledoit_wolf:
            scatter.intensities = np.array(list(map(_intensity, covariances, fourth, moments.weight)))
        return scatter

    def merge(self, other: Self, places: list[int]) -> Self:
        moments, covariances = self.moments.merge(other.moments, places), self.covariances.copy()
        theirs = other.covariances
        with np.errstate(over="ignore", invalid="ignore"):
            for c, k in enumerate(places):
                if other.weight[c]:
                    old, new = self.weight[k] / moments.weight[k], other.weight[c] / moments.weight[k]
                    gap = mean_gap(self.moments.values[k], other.moments.values[c]) * np.sqrt(old * new)
                    covariances[k] = old * covariances[k] + new * theirs[c] + np.outer(gap, gap)
        return type(self)(moments, covariances)

    def subtract(self, other: Self, removal: Removal) -> Self:
        moments, covariances = self.moments.subtract(other.moments, removal), self.covariances.copy()
        theirs = other.covariances
        for k in np.flatnonzero(other.weight).tolist():
            left, variances = moments.weight[k] or np.inf, moments.values[k, VARIANCE]
            old, gone = self.weight[k] / left, other.weight[k] / left
            gap = mean_gap(self.moments.values[k], other.moments.values[k]) * np.sqrt(old * gone)
            covariances[k] = old * covariances[k] - gone * theirs[k] - np.outer(gap, gap)
            covariances[k, variances == 0] = covariances[k, :, variances == 0] = 0
        check_drift(np.diagonal(covariances, 0, 1, 2), moments, other.weight > 0)
        return type(self)(moments, covariances)

    def drafted(self, weight: Array) -> Self:
        return type(self)(self.moments.drafted(weight), self.covariances.copy())

    def scaled(self, factor: float) -> Self:
        return type(self)(self.moments.scaled(factor), self.covariances)

    def with_classes(self, places: list[int], n_classes: int) -> Self:
        check_dense_size(n_classes, self.means.shape[1])
        return type(self)(self.moments.with_classes(places, n_classes), widened(self.covariances, places, n_classes))

    def with_weight(self, weight: Array) -> Self:
        return type(self)(self.moments.with_weight(weight), self.covariances)

    def dump(self, state: State) -> None:
        self.moments.dump(state)
        state.put("covariances", self.covariances)
        if self.intensities is not None:
            state.put("intensities", self.intensities)

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        check_dense_size(n_classes, n_features)
        covariances = state.floats("covariances", (n_classes, n_features, n_features), signed=True)
        state.require(bool((np.diagonal(covariances, 0, 1, 2) >= 0).all()), "a negative variance")
        intensities = state.floats("intensities", (n_classes,)) if state.has("intensities") else None
        return cls(Moments.restore(state, n_classes, n_features), covariances, intensities)


def spreads_of(covariance: Array) -> Array:
    """Standard deviations, with 1 for a constant feature."""
    spreads = np.sqrt(np.diag(covariance))
    return np.where(spreads > 0, spreads, 1)


def standardised(covariance: Array) -> Array:
    spreads = spreads_of(covariance)
    return covariance / spreads / spreads[:, None]


def towards_identity(matrix: Array, intensity: float) -> Array:
    return (1 - intensity) * matrix + intensity * np.mean(np.diag(matrix)) * np.eye(len(matrix))


def intensity(fourth: float, squares: float, distance: float, weight: float) -> float:
    """Ledoit and Wolf's: the correlations' sampling error over their squared distance from the target, at most 1.

    `squares` is their sum of squares, and `fourth` the mean fourth power of a standardised row's length.
    """
    return float(np.clip((fourth - squares) / weight / distance, 0, 1)) if distance > 0 else 0.0


def _intensity(covariance: Array, fourth: float, weight: float) -> float:
    correlation = standardised(covariance)
    distance = np.sum((correlation - towards_identity(correlation, 1)) ** 2)
    return intensity(fourth, np.sum(correlation**2), distance, weight)
