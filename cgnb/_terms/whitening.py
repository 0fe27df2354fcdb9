"""From a covariance, whole or of low rank, to the coordinates in which it is the identity."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from .._data.checks import Array

LOG_TWO_PI = float(np.log(2 * np.pi))


class Whitener(NamedTuple):
    """(x - mean) @ matrix has unit covariance. Directions with no variance are left out."""

    matrix: Array  # features x rank
    log_scale: float  # of the density at the mean


def least_eigenvalue(tolerance: float, n_features: int) -> float:
    """Of a correlation matrix, for its direction to count. Rounding alone can give the second."""
    return max(tolerance**2, 4 * n_features * sys.float_info.epsilon)


def _whitener(values: Array, vectors: Array, variances: Array) -> Whitener:
    """The columns of `vectors` take standardised features to uncorrelated ones, whose variances are `values`."""
    deviations = np.where(variances > 0, np.sqrt(variances), 1)
    matrix = vectors / np.sqrt(values) * ((variances > 0) / deviations)[:, None]
    return Whitener(matrix, -(np.log(values) + LOG_TWO_PI).sum() / 2 - np.log(deviations).sum())


def whiten(covariance: Array, tolerance: float) -> Whitener:
    """By way of the correlation matrix, so that the rank does not depend on the features' units."""
    variances = np.diag(covariance)
    deviations = np.where(variances > 0, np.sqrt(variances), 1)
    correlation, least = covariance / deviations / deviations[:, None], least_eigenvalue(tolerance, len(variances))
    with suppress(np.linalg.LinAlgError), np.errstate(over="ignore"):
        # Cholesky's factor is far quicker to find. No eigenvalue is below 1 over the sum of its inverse's squares.
        root = np.linalg.cholesky(correlation)
        inverse = np.linalg.inv(root)
        if (inverse**2).sum() * least < 1:
            return _whitener(np.diag(root) ** 2, inverse.T * np.diag(root), variances)
    values, vectors = np.linalg.eigh(correlation)
    kept = values >= least
    return _whitener(values[kept], vectors[:, kept], variances)


class LowRank(NamedTuple):
    """The covariance diag(diagonal) + factor.T @ factor. The diagonal is all positive, or all 0."""

    diagonal: Array
    factor: Array  # rank x features

    @property
    def variances(self) -> Array:
        return self.diagonal + np.einsum("ij,ij->j", self.factor, self.factor)

    def dense(self) -> Array:
        covariance = self.factor.T @ self.factor
        np.fill_diagonal(covariance, self.variances)
        return covariance

    def select(self, positions: list[int]) -> LowRank:
        return LowRank(self.diagonal[positions], self.factor[:, positions])

    def whiten(self, tolerance: float) -> Whitener:
        """As `whiten`, for a diagonal of 0. The rows' products have the correlation matrix's eigenvalues."""
        variances = self.variances
        if len(self.factor) >= len(variances):
            return whiten(self.dense(), tolerance)
        rows = self.factor / np.sqrt(np.where(variances > 0, variances, 1))
        values, vectors = np.linalg.eigh(rows @ rows.T)
        kept = values >= least_eigenvalue(tolerance, len(variances))
        return _whitener(values[kept], rows.T @ (vectors[:, kept] / np.sqrt(values[kept])), variances)

    def whiten_span(self, offsets: Array) -> Array:
        """A whitener's matrix, for a positive diagonal, in just the directions of the factor and of those offsets.

        The other directions are uncorrelated with these, and in them all the offsets are 0.
        """
        deviations = np.sqrt(self.diagonal)
        basis, coordinates = np.linalg.qr((np.vstack([self.factor, offsets]) / deviations).T)
        vectors, lengths, _ = np.linalg.svd(coordinates[:, : len(self.factor)])
        lengths = np.pad(lengths, (0, len(vectors) - len(lengths)))
        return basis @ (vectors / np.hypot(1, lengths)) / deviations[:, None]

    def correction(self) -> Whitener:
        """For a positive diagonal: the inverse is 1 / diagonal less matrix @ matrix.T (Woodbury's identity).

        `log_scale` is what the diagonal's density exceeds the true one by, at the mean.
        """
        deviations = np.sqrt(self.diagonal)
        vectors, lengths, _ = np.linalg.svd((self.factor / deviations).T, full_matrices=False)
        roots = np.hypot(1, lengths)
        return Whitener(vectors * (lengths / roots) / deviations[:, None], np.log(roots).sum())
