"""Whitening: finding the coordinates in which a covariance, full or of low rank, becomes the identity matrix."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from .._data.checks import Array

LOG_TWO_PI = float(np.log(2 * np.pi))
WIDEST_STACKED = 32  # With more features, arithmetic outweighs the cost of a call, and a stack would only take memory.


class Whitener(NamedTuple):
    """A matrix such that (x - mean) @ matrix has unit covariance. Directions with no variance are left out."""

    matrix: Array  # (n_features, rank)
    log_scale: float  # This is the log of the normal density at the mean.


def least_eigenvalue(tolerance: float, n_features: int) -> float:
    """Return the smallest eigenvalue of a correlation matrix whose direction is kept.

    It is the squared tolerance, but never less than what rounding errors alone could produce.
    """
    return max(tolerance**2, 4 * n_features * sys.float_info.epsilon)


def _whitener(values: Array, vectors: Array, variances: Array) -> Whitener:
    """Return the whitener of features with those `variances`, shape (n_features,).

    `vectors`, shape (n_features, rank), maps the standardised features to uncorrelated ones, whose variances are
    `values`.
    """
    deviations = np.where(variances > 0, np.sqrt(variances), 1)
    matrix = vectors / np.sqrt(values) * ((variances > 0) / deviations)[:, None]
    return Whitener(matrix, -(np.log(values) + LOG_TWO_PI).sum() / 2 - np.log(deviations).sum())


def whiten(covariance: Array, tolerance: float) -> Whitener:
    """Return the whitener of a covariance, shape (n_features, n_features)."""
    return whiten_each(covariance[None], tolerance)[0]


def whiten_each(covariances: Array, tolerance: float) -> list[Whitener]:
    """Return the whitener of each covariance in a stack, shape (n, n_features, n_features).

    It works on the correlation matrices, so that the rank does not depend on the features' units.
    """
    if len(covariances) > 1 and covariances.shape[1] > WIDEST_STACKED:
        return [whiten(covariance, tolerance) for covariance in covariances]
    variances = np.diagonal(covariances, axis1=1, axis2=2)
    deviations = np.where(variances > 0, np.sqrt(variances), 1)
    correlations = covariances / deviations[:, None] / deviations[:, :, None]
    least = least_eigenvalue(tolerance, variances.shape[1])
    with suppress(np.linalg.LinAlgError), np.errstate(over="ignore"):
        # The Cholesky factor is far quicker to find than the eigenvectors, but serves only if no direction is dropped.
        # That is certain if 1 / sum(inverse ** 2), a lower bound on every eigenvalue, is above the limit.
        roots = np.linalg.cholesky(correlations)
        inverses = np.linalg.inv(roots)
        if (inverses**2).sum(axis=(1, 2)).max() * least < 1:
            matrices = np.swapaxes(inverses, 1, 2) / deviations[:, :, None]
            logs = np.log(np.diagonal(roots, axis1=1, axis2=2)) + np.log(deviations) + LOG_TWO_PI / 2
            return list(map(Whitener, matrices, -logs.sum(axis=1)))
    if len(covariances) > 1:
        return [whiten(covariance, tolerance) for covariance in covariances]
    values, vectors = np.linalg.eigh(correlations[0])
    kept = values >= least
    return [_whitener(values[kept], vectors[:, kept], variances[0])]


class LowRank(NamedTuple):
    """The covariance diag(diagonal) + factor.T @ factor. The diagonal is all positive, or all 0."""

    diagonal: Array
    factor: Array  # (rank, n_features)

    @property
    def variances(self) -> Array:
        """Return the covariance's diagonal, shape (n_features,)."""
        return self.diagonal + np.einsum("ij,ij->j", self.factor, self.factor)

    def dense(self) -> Array:
        """Return the covariance as a full matrix, shape (n_features, n_features)."""
        covariance = self.factor.T @ self.factor
        np.fill_diagonal(covariance, self.variances)
        return covariance

    def select(self, positions: list[int]) -> LowRank:
        """Return the covariance of only those features."""
        return LowRank(self.diagonal[positions], self.factor[:, positions])

    def whiten(self, tolerance: float) -> Whitener:
        """Return the whitener of this covariance, whose `diagonal` must be 0.

        The small matrix rows @ rows.T has the same nonzero eigenvalues as the correlation matrix, so that is never
        built.
        """
        variances = self.variances
        if len(self.factor) >= len(variances):
            return whiten(self.dense(), tolerance)
        rows = self.factor / np.sqrt(np.where(variances > 0, variances, 1))
        values, vectors = np.linalg.eigh(rows @ rows.T)
        kept = values >= least_eigenvalue(tolerance, len(variances))
        return _whitener(values[kept], rows.T @ (vectors[:, kept] / np.sqrt(values[kept])), variances)

    def whiten_span(self, offsets: Array) -> Array:
        """Return a whitening matrix for only the directions spanned by the factor and the offsets' rows.

        `diagonal` must be positive. The other directions are uncorrelated with these, and every offset is 0 in them.
        """
        deviations = np.sqrt(self.diagonal)
        basis, coordinates = np.linalg.qr((np.vstack([self.factor, offsets]) / deviations).T)
        vectors, lengths, _ = np.linalg.svd(coordinates[:, : len(self.factor)])
        lengths = np.pad(lengths, (0, len(vectors) - len(lengths)))
        return basis @ (vectors / np.hypot(1, lengths)) / deviations[:, None]

    def correction(self) -> Whitener:
        """Return the matrix M for which the inverse covariance is diag(1 / diagonal) - M @ M.T (Woodbury's identity).

        `diagonal` must be positive. The result's `log_scale` is the log density at the mean under the diagonal alone,
        minus the true one.
        """
        deviations = np.sqrt(self.diagonal)
        vectors, lengths, _ = np.linalg.svd((self.factor / deviations).T, full_matrices=False)
        roots = np.hypot(1, lengths)
        return Whitener(vectors * (lengths / roots) / deviations[:, None], np.log(roots).sum())
