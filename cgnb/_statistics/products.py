"""The second pass of discriminant analysis, which multiplies the rows' deviations from their classes' means."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array
from .._data.tables import PART_CELLS
from .._runtime.dispatch import compiled
from .._runtime.threads import run
from .moments import MEAN, REST, VARIANCE, Moments

# A BLAS product should have this many rows on average, so that it costs more than adding up its result.
ROWS_PER_PRODUCT = 256
# Each thread of the compiled loop has its own matrices and queues of rows. Beyond 8 MB of them, BLAS is used.
MOST_COMPILED_CELLS = 2**20
# With several matrices wider than this, their queues outgrow the cache and BLAS is as fast.
MOST_COMPILED_FEATURES = 256


def iterate_deviations(batch: Batch, moments: Moments, cells: int) -> Iterator[tuple[int, Array, Array]]:
    """Yield (class, its centred rows, their shares of its weight) for each class in each block of `cells` cells."""
    table, labels, weights = batch
    codes = labels.codes.array()
    codes = codes.astype(np.min_scalar_type(len(moments.weight)))  # NumPy sorts small integers in linear time.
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


def class_covariances(batch: Batch, moments: Moments, n_jobs: int | None) -> Array:
    """Return the classes x features x features covariances, with ddof 0."""
    if _suits_compiled_loop(len(moments.weight), batch.table.n_cols):
        return _multiply_in_compiled_loop(batch, moments, moments.weight, len(moments.weight), n_jobs)
    return multiply_by_blas(batch, moments, ledoit_wolf=False)[0]


def pooled_covariance(batch: Batch, moments: Moments, n_jobs: int | None) -> Array:
    """Return the features x features covariance within the classes, with ddof 0."""
    table, labels, weights = batch
    if _suits_compiled_loop(1, table.n_cols):
        # The root of a power of 4 is exact, so rows of weight 1 are scaled without rounding.
        total = moments.weight.sum()
        divisor = np.ldexp(1.0, min((np.frexp(total)[1] + 1) // 2 * 2, 1022))
        sums = _multiply_in_compiled_loop(batch, moments, np.full_like(moments.weight, divisor), 1, n_jobs)
        return sums[0] * (divisor / (total or divisor))
    covariance, codes = np.zeros((table.n_cols, table.n_cols)), labels.codes.array()
    with np.errstate(over="ignore", invalid="ignore"):
        for start, block in table.blocks(max(PART_CELLS, 4 * ROWS_PER_PRODUCT * table.n_cols)):
            rows = slice(start, start + len(block))
            weight = np.ones(len(block)) if weights.values is None else weights.values[rows]
            centred = block - moments.values[codes[rows], MEAN]
            centred -= moments.values[codes[rows], REST]
            centred *= np.sqrt(weight / moments.weight.sum())[:, None]
            centred[weight == 0] = 0  # Such a row may hold anything.
            covariance += centred.T @ centred
    return covariance


def _suits_compiled_loop(n_matrices: int, n_features: int) -> bool:
    """Return whether the compiled loop should compute that many matrices, and not BLAS."""
    is_narrow = n_matrices == 1 or n_features <= MOST_COMPILED_FEATURES
    return is_narrow and n_matrices * (n_features + 32) ** 2 <= MOST_COMPILED_CELLS


def _multiply_in_compiled_loop(
    batch: Batch, moments: Moments, divisors: Array, n_matrices: int, n_jobs: int | None
) -> Array:
    """Return the weighted sums of the centred rows' products, as n_matrices x features x features.

    There is a matrix for each class, or one for all. Class k's weights are divided by divisors[k].
    """
    table, labels, weights = batch
    upper = np.zeros((n_matrices, table.n_cols, table.n_cols))
    for start, rows in table.parts():
        part = compiled.LabelledRows(rows, labels.codes, weights.values, start)
        run(compiled.DenseScatter(part, divisors, upper, moments.values), n_jobs)
    return np.where(np.tri(table.n_cols, dtype=bool), upper.transpose(0, 2, 1), upper).copy()


def multiply_by_blas(batch: Batch, moments: Moments, ledoit_wolf: bool) -> tuple[Array, Array]:
    """Return the covariances and, for `ledoit_wolf`, each class's mean fourth power of a standardised row's length."""
    n_classes, n_features = len(moments.weight), batch.table.n_cols
    covariances, fourth = np.zeros((n_classes, n_features, n_features)), np.zeros(n_classes)
    variances = np.where(moments.values[:, VARIANCE] > 0, moments.values[:, VARIANCE], 1)
    cells = max(PART_CELLS, min(ROWS_PER_PRODUCT * n_classes * n_features, 8 * PART_CELLS))
    with np.errstate(over="ignore", invalid="ignore"):
        for k, centred, shares in iterate_deviations(batch, moments, cells):
            if ledoit_wolf:
                fourth[k] += shares @ (centred**2 / variances[k]).sum(axis=1) ** 2
            centred *= np.sqrt(shares)[:, None]
            covariances[k] += centred.T @ centred
    return covariances, fourth
