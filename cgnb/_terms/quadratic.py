"""The quadratic form."""

from __future__ import annotations

import sys
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from .._data.checks import Array
from .._runtime.dispatch import kernels
from .base import Context, Term

LOG_TWO_PI = float(np.log(2 * np.pi))


class Whitener(NamedTuple):
    """(x - mean) @ matrix has unit covariance. Directions with no variance are left out."""

    matrix: Array  # features x rank
    log_scale: float  # of the density at the mean


def whiten(covariance: Array, tolerance: float) -> Whitener:
    """By way of the correlation matrix, so that the rank does not depend on the features' units."""
    varies = np.diag(covariance) > 0
    deviations = np.where(varies, np.sqrt(np.diag(covariance)), 1)
    values, vectors = np.linalg.eigh(covariance / deviations / deviations[:, None])
    kept = values >= max(tolerance**2, 4 * len(values) * sys.float_info.epsilon)
    matrix = vectors[:, kept] / np.sqrt(values[kept]) * (varies / deviations)[:, None]
    return Whitener(matrix, -(np.log(values[kept]) + LOG_TWO_PI).sum() / 2 - np.log(deviations).sum())


@dataclass(frozen=True, eq=False, kw_only=True)
class Quadratic(Term):
    """constant - |A (x - mean)|^2 / 2 over all its columns. The first axis of `factors` may be 1, for all classes."""

    means: Array  # classes x columns
    factors: Array  # classes x rank x columns: each A, which is zero below its diagonal
    constants: Array  # of each class
    covariances: Array  # what the factors whiten; a marginal is taken from these
    tolerance: float
    origins: Array | None = None  # where a gap stands

    @classmethod
    def of_normals(
        cls, columns: Array, means: Array, covariances: Array, tolerance: float, whiteners: list[Whitener] | None = None
    ) -> Self:
        """Normal densities. `whiteners` are the covariances', if the caller has them already."""
        whiteners = whiteners or [whiten(covariance, tolerance) for covariance in covariances]
        factors = np.zeros((len(whiteners), max(matrix.shape[1] for matrix, _ in whiteners), len(columns)))
        for factor, (matrix, _) in zip(factors, whiteners, strict=True):
            factor[: matrix.shape[1]] = np.linalg.qr(matrix.T, "r")
        constants = np.zeros(len(means)) + [log_scale for _, log_scale in whiteners]
        return cls(
            columns=columns,
            means=means,
            factors=factors,
            constants=constants,
            covariances=covariances,
            tolerance=tolerance,
        )

    def compile(self, context: Context) -> kernels.Term:
        weight, means = self.folded_weight, np.where(context.alive[:, None] > 0, self.means, 0)
        origins = np.full(len(self.columns), np.nan) if self.origins is None else np.ascontiguousarray(self.origins)
        factors = np.ascontiguousarray(self.factors * np.sqrt(weight / 2))
        return kernels.QuadraticTerm(
            self, context, np.ascontiguousarray(means), factors, self.constants * weight, origins
        )

    def select(self, positions: list[int]) -> Self:
        covariances = self.covariances[:, positions][:, :, positions]
        narrow = self.of_normals(self.columns[positions], self.means[:, positions], covariances, self.tolerance)
        return replace(narrow, transform=self.transform)
