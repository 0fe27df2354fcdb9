"""What linear analysis does by default where the plain covariance would lose what separates the classes."""

from __future__ import annotations

import sys

import numpy as np

from .._data.checks import Array
from .._runtime.dispatch import compiled
from .._statistics.scatter import spreads_of, to_correlations
from .._terms.whitening import LOG_TWO_PI, LowRank, Whitener, least_eigenvalue

CONSTANT_SHARE = 1e-9  # of the squared range of the class means: the variance of a column that has none within them
# A direction separates the classes if the variance of their means in it, over the variance within them, is above:
SEPARATION = 0.001
CHANCE = 20  # plus this many times what chance gives, which it exceeds about once in 100,000


def guarded(covariance: Array | LowRank, means: Array, n_rows: float) -> Array | LowRank:
    """Shrunk towards its diagonal if the rows are few, and with some variance in each column that separates."""
    if isinstance(covariance, LowRank):
        variances = covariance.variances
        rows = covariance.factor / np.sqrt(np.where(variances > 0, variances, 1))
        products = rows @ rows.T  # whose sum of squares is the correlation matrix's
    else:
        variances, products = np.diag(covariance), to_correlations(covariance)
    share = compiled.few_rows_shrinkage(np.sum(products**2), float(np.count_nonzero(variances)), n_rows - len(means))
    added = np.where(variances > 0, share * variances, CONSTANT_SHARE * np.ptp(means, axis=0) ** 2)
    if not added.any():
        return covariance
    if not share:
        return (covariance.dense() if isinstance(covariance, LowRank) else covariance) + np.diag(added)
    added[added == 0] = 1  # a constant may have any variance
    if isinstance(covariance, LowRank):
        return LowRank(added, np.sqrt(1 - share) * covariance.factor)
    return (1 - share) * covariance + np.diag(added)


def with_separating_directions(
    whitener: Whitener, covariance: Array, means: Array, shares: Array, n_rows: float
) -> Whitener:
    """With those directions that it left out in which the class means differ by more than chance and rounding."""
    n_features, rank = whitener.matrix.shape
    if rank >= np.count_nonzero(np.diag(covariance)):
        return whitener
    n_lost, spreads, varies = n_features - rank, spreads_of(covariance), np.diag(covariance) > 0
    values, vectors = np.linalg.eigh(to_correlations(covariance))
    offsets = means - means[0]
    between = np.sqrt(shares)[:, None] * (offsets - shares @ offsets) / spreads @ vectors

    # Rounding blurs the eigenvalues, lets the kept directions leak into the lost ones, and moves the means.
    rounding = least_eigenvalue(0, n_features)
    leak = np.sum((rounding * between[:, n_lost:] / values[n_lost:]) ** 2)
    moved = (sys.float_info.epsilon * np.abs(means).max(axis=0) * varies / spreads) ** 2 @ vectors[:, :n_lost] ** 2
    deviations = np.sqrt(np.maximum(values[:n_lost], rounding + (leak + moved) / SEPARATION))

    _, lengths, axes = np.linalg.svd(between[:, :n_lost] / deviations, full_matrices=False)
    separating = lengths**2 > SEPARATION + CHANCE * (len(means) + n_lost - 2) / n_rows
    directions = vectors[:, :n_lost] / deviations @ axes[separating].T
    log_scale = np.sum(np.log(np.linalg.norm(directions, axis=0)) - LOG_TWO_PI / 2)
    matrix = np.hstack([whitener.matrix, directions * (varies / spreads)[:, None]])
    return Whitener(matrix, whitener.log_scale + log_scale)
