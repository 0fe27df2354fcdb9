"""Each class's full covariance matrix."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Self

import numpy as np

from .._data.checks import Array, Weights
from .._data.labels import Labels
from .._data.tables import PART_CELLS, Table
from .._runtime.dispatch import kernels
from .._storage.state import State
from .base import Statistics, widened
from .moments import MEAN, REST, VARIANCE, Moments, refuse_overflow
from .removal import Removal, refuse

ROWS_PER_PRODUCT = 256  # at least, on average, so that a product outweighs adding it up


def deviations(table: Table, labels: Labels, weights: Weights, moments: Moments) -> Iterator[tuple[int, Array, Array]]:
    """A class, some of its rows less its mean, and their shares of its weight."""
    codes = labels.codes.array()
    codes = codes.astype(np.min_scalar_type(len(moments.weight)))  # NumPy sorts small integers in linear time
    wanted = min(ROWS_PER_PRODUCT * len(moments.weight) * table.n_cols, 8 * PART_CELLS)
    for start, block in table.blocks(max(PART_CELLS, wanted)):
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


class Scatter(Statistics):
    """The moments, and covariances[k] with ddof 0. `intensities`, if measured, are for Ledoit-Wolf shrinkage."""

    __slots__ = ("covariances", "intensities", "moments")

    def __init__(self, moments: Moments, covariances: Array, intensities: Array | None = None) -> None:
        if not np.isfinite(covariances).all():
            refuse_overflow()
        self.weight, self.moments, self.covariances, self.intensities = (
            moments.weight,
            moments,
            covariances,
            intensities,
        )

    @property
    def means(self) -> Array:
        return self.moments.values[:, MEAN]

    @classmethod
    def from_batch(cls, table: Table, labels: Labels, weights: Weights, ledoit_wolf: bool, n_jobs: int | None) -> Self:
        """The moments come first: they check every cell, and give exact means to multiply about."""
        moments = Moments.from_batch(table, labels, weights, False, n_jobs)
        covariances = np.zeros((len(moments.weight), table.n_cols, table.n_cols))
        variances = np.where(moments.values[:, VARIANCE] > 0, moments.values[:, VARIANCE], 1)
        fourth = np.zeros(len(moments.weight))  # the mean fourth power of a standardised row's length
        with np.errstate(over="ignore", invalid="ignore"):
            for k, centred, shares in deviations(table, labels, weights, moments):
                if ledoit_wolf:
                    fourth[k] += shares @ (centred**2 / variances[k]).sum(axis=1) ** 2
                if weights.values is None:
                    covariances[k] += centred.T @ centred * shares[0]
                else:
                    centred *= np.sqrt(shares)[:, None]
                    covariances[k] += centred.T @ centred
        scatter = cls(moments, covariances)
        if ledoit_wolf:
            scatter.intensities = np.array(list(map(_intensity, covariances, fourth, moments.weight)))
        return scatter

    def add(self, other: Self, places: list[int]) -> Self:
        moments, covariances = self.moments.add(other.moments, places), self.covariances.copy()
        with np.errstate(over="ignore", invalid="ignore"):
            for c, k in enumerate(places):
                if other.weight[c]:
                    old, new = self.weight[k] / moments.weight[k], other.weight[c] / moments.weight[k]
                    gap = (other.moments.values[c] - self.moments.values[k])[[MEAN, REST]].sum(axis=0)
                    gap *= np.sqrt(old * new)
                    covariances[k] = old * covariances[k] + new * other.covariances[c] + np.outer(gap, gap)
        return type(self)(moments, covariances)

    def subtract(self, other: Self, removal: Removal) -> Self:
        """The moments have more digits, so the diagonal's distance from them shows what a covariance has lost."""
        moments, covariances = self.moments.subtract(other.moments, removal), self.covariances.copy()
        for k in np.flatnonzero(other.weight).tolist():
            left, variances = moments.weight[k] or np.inf, moments.values[k, VARIANCE]
            old, gone = self.weight[k] / left, other.weight[k] / left
            gap = (other.moments.values[k] - self.moments.values[k])[[MEAN, REST]].sum(axis=0) * np.sqrt(old * gone)
            covariances[k] = old * covariances[k] - gone * other.covariances[k] - np.outer(gap, gap)
            covariances[k, variances == 0] = covariances[k, :, variances == 0] = 0
        drift = np.abs(np.diagonal(covariances, 0, 1, 2) - moments.values[:, VARIANCE])
        refuse((other.weight > 0)[:, None] & ~(drift <= kernels.DIAGONAL_TOLERANCE * moments.values[:, VARIANCE]), True)
        return type(self)(moments, covariances)

    def drafted(self, weight: Array) -> Self:
        return type(self)(self.moments.drafted(weight), self.covariances.copy())

    def scaled(self, factor: float) -> Self:
        return type(self)(self.moments.scaled(factor), self.covariances)

    def with_classes(self, places: list[int], n_classes: int) -> Self:
        return type(self)(self.moments.with_classes(places, n_classes), widened(self.covariances, places, n_classes))

    def dump(self, state: State) -> None:
        self.moments.dump(state)
        state.put("covariances", self.covariances)
        if self.intensities is not None:
            state.put("intensities", self.intensities)

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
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


def _intensity(covariance: Array, fourth: float, weight: float) -> float:
    """Ledoit and Wolf's: the correlations' sampling error over their distance from the target, at most 1."""
    correlation = standardised(covariance)
    distance = np.sum((correlation - towards_identity(correlation, 1)) ** 2)
    return float(np.clip((fourth - np.sum(correlation**2)) / weight / distance, 0, 1)) if distance > 0 else 0.0
