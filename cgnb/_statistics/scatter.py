"""The statistics of discriminant analysis: a covariance matrix for each class, or one that all classes pool.

A covariance's *drift* is the relative error of its diagonal after forgetting, which the more precise moments reveal.
"""

from __future__ import annotations

from typing import Self

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, check_size
from .._runtime.dispatch import compiled
from .._storage.state import State
from .base import TOO_HEAVY, Statistics, reposition
from .moments import MEAN, REST, VARIANCE, Moments, least_that_matters, refuse_overflow
from .products import class_covariances, multiply_by_blas, pooled_covariance
from .removal import Removal, refuse

MOST_DRIFT = 1e-3  # Up to this error in one variance, its correlations with sound features keep nine digits.


def check_dense_size(n_classes: int, n_features: int) -> None:
    """Raise a ValueError if a covariance matrix for each class would make the model too large."""
    check_size(n_classes * n_features**2, "classes x features x features")


def check_pooled_size(n_features: int) -> None:
    """Raise a ValueError if even one covariance matrix would make the model too large."""
    check_size(n_features**2, "features x features", "X's columns hold features")


def mean_difference(ours: Array, theirs: Array) -> Array:
    """Return the step from our means to theirs, given the moments of one class or of several."""
    return (theirs[..., MEAN, :] - ours[..., MEAN, :]) + (theirs[..., REST, :] - ours[..., REST, :])


def shares_of(weight: Array) -> Array:
    """Return each class's share of the weight, or zeros if there is none."""
    total = sum(weight.tolist())
    if total == np.inf:
        raise ValueError(TOO_HEAVY)
    return weight / (total or 1)


def class_drifts(diagonals: Array, moments: Moments, removal: Removal) -> Array:
    """Return the relative errors that a removal left in the classes x features diagonals of the covariances.

    The moments have more digits, so the distance from them shows what a covariance has lost.
    """
    variances = moments.values[:, VARIANCE]
    return _drifts(diagonals, variances, np.maximum(variances, least_that_matters(moments.values, removal)))


def _drifts(diagonals: Array, variances: Array, scales: Array) -> Array:
    """Return each error over its scale. A feature without variance has none, since its covariances are made 0."""
    return np.abs(diagonals - variances) / np.where(variances > 0, scales, np.inf)


def _beyond_mending(drifts: Array) -> Array:
    """Return which features' covariances have lost too many digits, given the drifts along the last axis.

    A variance can be mended from the moments. A correlation's error is about the geometric mean of two drifts.
    """
    second = np.sort(drifts)[..., -2:-1] if drifts.shape[-1] > 1 else 0
    return ~((drifts <= MOST_DRIFT) & (drifts * second <= compiled.DIAGONAL_TOLERANCE**2))


def mend_drift(covariance: Array, variances: Array) -> None:
    """Give each feature whose variance has drifted the precise one, and keep its correlations between -1 and 1."""
    drifted = ~(np.abs(np.diag(covariance) - variances) < compiled.DIAGONAL_TOLERANCE * variances)
    if drifted.any():
        limits = np.outer(np.sqrt(variances[drifted]), np.sqrt(variances))
        covariance[drifted] = np.clip(covariance[drifted], -limits, limits) + 0.0  # The sum turns -0 into 0.
        covariance[:, drifted] = covariance[drifted].T
        covariance[drifted, drifted] = variances[drifted]


class Scatter(Statistics):
    """The moments, and each class's covariance with ddof 0, as classes x features x features.

    `intensities` has each class's Ledoit-Wolf shrinkage, if that was measured. It is lost in any merge.
    """

    __slots__ = ("covariances", "intensities", "moments")

    def __init__(self, moments: Moments, covariances: Array, intensities: Array | None = None) -> None:
        if not np.isfinite(covariances).all():
            refuse_overflow()
        self.weight, self.moments = moments.weight, moments
        self.covariances, self.intensities = covariances, intensities

    @property
    def by_class(self) -> bool:
        """Return whether each class's own covariance is kept. A merge keeps them only if both sides do."""
        return True

    @property
    def means(self) -> Array:
        return self.moments.values[:, MEAN]

    @classmethod
    def from_batch(cls, batch: Batch, ledoit_wolf: bool, n_jobs: int | None) -> Self:
        """Return the statistics of a batch, in two passes. The first checks every cell and gives the exact means."""
        n_classes, n_features = len(batch.labels.classes), batch.table.n_cols
        check_dense_size(n_classes, n_features)
        moments = Moments.from_batch(*batch, False, n_jobs)
        if not ledoit_wolf:
            return cls(moments, class_covariances(batch, moments, n_jobs))
        covariances, fourth = multiply_by_blas(batch, moments, ledoit_wolf)
        scatter = cls(moments, covariances)
        scatter.intensities = np.array(list(map(_intensity_from_covariance, covariances, fourth, moments.weight)))
        return scatter

    def pool(self) -> PooledScatter:
        """Return the same statistics with only the covariance that the classes pool."""
        return PooledScatter(self.moments, np.tensordot(shares_of(self.weight), self.covariances, 1))

    def merge(self, other: Scatter, places: list[int]) -> Scatter:
        """Return the statistics of both sets of rows, by Chan's formula."""
        if not other.by_class:
            return self.pool().merge(other, places)
        moments, covariances = self.moments.merge(other.moments, places), self.covariances.copy()
        theirs = other.covariances
        with np.errstate(over="ignore", invalid="ignore"):
            for c, k in enumerate(places):
                if other.weight[c]:
                    old, new = self.weight[k] / moments.weight[k], other.weight[c] / moments.weight[k]
                    difference = mean_difference(self.moments.values[k], other.moments.values[c]) * np.sqrt(old * new)
                    covariances[k] = old * covariances[k] + new * theirs[c] + np.outer(difference, difference)
        return type(self)(moments, covariances)

    def subtract(self, other: Scatter, removal: Removal) -> Scatter:
        """Return what is left, by Chan's formula in reverse. Small drifts are mended, and large ones refused."""
        if not other.by_class:
            return self.pool().subtract(other, removal)
        moments, covariances = self.moments.subtract(other.moments, removal), self.covariances.copy()
        theirs = other.covariances
        for k in np.flatnonzero(other.weight).tolist():
            left = moments.weight[k] or np.inf
            old, gone = self.weight[k] / left, other.weight[k] / left
            difference = mean_difference(self.moments.values[k], other.moments.values[k]) * np.sqrt(old * gone)
            covariances[k] = old * covariances[k] - gone * theirs[k] - np.outer(difference, difference)
        drifts = class_drifts(np.diagonal(covariances, 0, 1, 2), moments, removal)
        refuse((other.weight > 0)[:, None] & _beyond_mending(drifts), learned=True)
        for k in np.flatnonzero(other.weight).tolist():
            mend_drift(covariances[k], moments.values[k, VARIANCE])
        return type(self)(moments, covariances)

    def copy_for_draft(self, weight: Array) -> Self:
        return type(self)(self.moments.copy_for_draft(weight), self.covariances.copy())

    def scale(self, factor: float) -> Self:
        return type(self)(self.moments.scale(factor), self.covariances)

    def move_classes(self, places: list[int], n_classes: int) -> Self:
        check_dense_size(n_classes, self.means.shape[1])
        return type(self)(self.moments.move_classes(places, n_classes), reposition(self.covariances, places, n_classes))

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


class PooledScatter(Scatter):
    """The moments and one covariance, covariances[0], which is the weighted mean of the classes' covariances."""

    __slots__ = ()

    def __init__(self, moments: Moments, covariance: Array) -> None:
        super().__init__(moments, covariance.reshape(1, *covariance.shape[-2:]))

    @property
    def by_class(self) -> bool:
        return False

    @classmethod
    def from_batch(cls, batch: Batch, ledoit_wolf: bool, n_jobs: int | None) -> Self:
        check_pooled_size(batch.table.n_cols)
        moments = Moments.from_batch(*batch, False, n_jobs)
        return cls(moments, pooled_covariance(batch, moments, n_jobs))

    def pool(self) -> PooledScatter:
        return self

    def merge(self, other: Scatter, places: list[int]) -> PooledScatter:
        moments = self.moments.merge(other.moments, places)
        total = sum(moments.weight.tolist()) or 1
        both = np.flatnonzero((self.weight[places] > 0) & (other.weight > 0))
        ours = np.array(places)[both]
        with np.errstate(over="ignore", invalid="ignore"):
            # The step between a class's two means adds to its spread.
            shares = (self.weight[ours] / moments.weight[ours]) * (other.weight[both] / total)
            steps = mean_difference(self.moments.values[ours], other.moments.values[both]) * np.sqrt(shares)[:, None]
            covariance = steps.T @ steps
            covariance += self.weight.sum() / total * self.covariances[0]
            covariance += other.weight.sum() / total * other.pool().covariances[0]
        return PooledScatter(moments, covariance)

    def subtract(self, other: Scatter, removal: Removal) -> PooledScatter:
        moments = self.moments.subtract(other.moments, removal)
        total, variances = moments.weight.sum() or np.inf, shares_of(moments.weight) @ moments.values[:, VARIANCE]
        both = np.flatnonzero((moments.weight > 0) & (other.weight > 0))
        shares = (self.weight[both] / moments.weight[both]) * (other.weight[both] / total)
        steps = mean_difference(self.moments.values[both], other.moments.values[both]) * np.sqrt(shares)[:, None]
        covariance = self.weight.sum() / total * self.covariances[0]
        covariance -= other.weight.sum() / total * other.pool().covariances[0]
        covariance -= steps.T @ steps
        drifts = _drifts(np.diag(covariance), variances, variances)
        refuse((other.weight > 0)[:, None] & _beyond_mending(drifts), learned=True)
        mend_drift(covariance, variances)
        return PooledScatter(moments, covariance)

    def move_classes(self, places: list[int], n_classes: int) -> Self:
        return type(self)(self.moments.move_classes(places, n_classes), self.covariances)

    def dump(self, state: State) -> None:
        self.moments.dump(state)
        state.put("covariance", self.covariances[0])

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        check_pooled_size(n_features)
        covariance = state.floats("covariance", (n_features, n_features), signed=True)
        state.require(bool((np.diag(covariance) >= 0).all()), "a negative variance")
        return cls(Moments.restore(state, n_classes, n_features), covariance)


def spreads_of(covariance: Array) -> Array:
    """Return the standard deviations of a covariance matrix, with 1 for a constant feature."""
    spreads = np.sqrt(np.diag(covariance))
    return np.where(spreads > 0, spreads, 1)


def to_correlations(covariance: Array) -> Array:
    """Return the correlation matrix of a covariance matrix. A constant feature's row and column are 0."""
    spreads = spreads_of(covariance)
    return covariance / spreads / spreads[:, None]


def shrink_to_identity(matrix: Array, intensity: float) -> Array:
    """Return (1 - intensity) * matrix + intensity * (its mean variance) * the identity."""
    return (1 - intensity) * matrix + intensity * np.mean(np.diag(matrix)) * np.eye(len(matrix))


def ledoit_wolf_intensity(fourth: float, squares: float, distance: float, weight: float) -> float:
    """Return the correlations' sampling error over their squared distance from the shrinkage target, at most 1.

    `squares` is the correlations' sum of squares, and `fourth` the mean fourth power of a standardised row's length.
    """
    return float(np.clip((fourth - squares) / weight / distance, 0, 1)) if distance > 0 else 0.0


def _intensity_from_covariance(covariance: Array, fourth: float, weight: float) -> float:
    """Return one class's Ledoit-Wolf intensity, given its covariance matrix."""
    correlation = to_correlations(covariance)
    distance = np.sum((correlation - shrink_to_identity(correlation, 1)) ** 2)
    return ledoit_wolf_intensity(fourth, np.sum(correlation**2), distance, weight)
