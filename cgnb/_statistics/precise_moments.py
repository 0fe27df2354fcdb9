"""Moments to 32 digits, with estimates of their errors: what it takes to subtract rows from them."""

from __future__ import annotations

import numpy as np

from .._data.checks import Array
from .._runtime.dispatch import compiled
from .removal import Removal, refuse

COUNT, MEAN, REST, VARIANCE = range(4)
COUNT_REST, VARIANCE_REST, COUNT_ERROR, MEAN_ERROR, VARIANCE_ERROR = range(5)  # src/loops/layouts.pxd
TOLERANCE, SLACK = compiled.TOLERANCE, compiled.SLACK
LONG_RUN = 1024  # rows. Longer sums are merged from blocks, or summed again about their mean
NEGLIGIBLE = 1e-10  # of another class's variance: a tenth of what smoothing adds by default
FEW_ROWS = 10  # A window's rare class keeps passing through so few, and they can lie very close together by chance.


def least_that_matters(values: Array, removal: Removal) -> Array:
    """Return, for each class and feature, the least variance that an error is judged against.

    A class of a few rows has only a rough variance, and the default guards put a floor of about this size under it.
    For any other class it is 0, so that its error is judged against its own variance.
    """
    n_rows = np.maximum(values[:, COUNT] / removal.typical_weight, 1)
    return (n_rows < FEW_ROWS) * _others_variances(values) / (2 * np.minimum(n_rows, FEW_ROWS) ** 2)


def _others_variances(values: Array) -> Array:
    """Return, for each class and feature, the largest variance of any other class."""
    if len(values) == 1:
        return np.zeros_like(values[:, VARIANCE])
    second, largest = np.sort(np.maximum(values[:, VARIANCE], 0), axis=0)[-2:]
    return np.maximum(second, largest * (values[:, VARIANCE] < largest))


def _hidden_variances(values: Array, removal: Removal) -> Array:
    """Return the most that each variance of 0 may stand for, since forgetting makes a negligible one 0."""
    negligible = np.maximum(
        SLACK * TOLERANCE * least_that_matters(values, removal), NEGLIGIBLE * _others_variances(values)
    )
    last_bits = (SLACK * np.spacing(values[:, MEAN])) ** 2
    return np.where(values[:, VARIANCE] == 0, np.maximum(negligible, last_bits), 0)


def assumed_rounding(values: Array) -> Array:
    """The planes of rounding of moments that were measured in float64."""
    counts, variances = values[:, COUNT], values[:, VARIANCE]
    whole = counts == np.floor(counts)
    n_rows = np.where(counts > 1, np.clip(counts, 16, LONG_RUN), LONG_RUN)  # weights that sum to 1 do not tell
    rounding, relative = np.zeros((len(values), 5, values.shape[2])), 2.0**-50 * np.sqrt(n_rows)
    rounding[:, COUNT_ERROR] = (
        2.0**-54 * np.sqrt(np.clip(counts, 4, 256)) * (~whole | (counts >= compiled.LARGEST_EXACT))
    )
    rounding[:, MEAN_ERROR] = relative / 4 * np.sqrt(variances)
    rounding[:, VARIANCE_ERROR] = relative * variances
    return rounding


@np.errstate(all="ignore")  # an emptied class divides by zero
def moments_less(old: Array, old_rounding: Array, taken: Array, removal: Removal) -> tuple[Array, Array]:
    """The moments that are left, and their planes of rounding."""
    counts = removal.cells_less(old[:, COUNT], taken[:, COUNT])
    values, rounding, less, taken_rounding = old.copy(), old_rounding.copy(), taken.copy(), assumed_rounding(taken)
    sharpen(values, rounding, taken)
    less[:, COUNT] = np.where(counts > 0, -taken[:, COUNT], 0)
    compiled.merge_precisely(values, rounding, less, taken_rounding)

    emptied = (counts == 0) & (taken[:, COUNT] > 0)
    difference = np.abs((old - taken)[:, [MEAN, REST]].sum(axis=1))
    hidden = _hidden_variances(old, removal)
    allowed = TOLERANCE * np.sqrt(old[:, VARIANCE]) + 1000 * old_rounding[:, MEAN_ERROR] + np.sqrt(hidden)
    refuse(emptied & (difference > allowed + TOLERANCE * np.abs(old[:, MEAN])), learned=False)
    values, rounding = (np.where(emptied[:, None], 0, array) for array in (values, rounding))

    # A block is summed about its first row. If that was an outlier, more was lost than `assumed_rounding` allows for.
    n_rows, growth = np.minimum(counts / np.minimum(taken[:, COUNT], 1), LONG_RUN), old[:, COUNT] / counts
    had_outlier = (less[:, COUNT] < 0) & (values[:, VARIANCE] < old[:, VARIANCE] / compiled.OUTLIER_FALL)
    lost = old_rounding[:, MEAN_ERROR] * np.sqrt(old[:, VARIANCE]) * n_rows / 2 * growth
    rounding[:, VARIANCE_ERROR] += np.where(had_outlier, lost, 0)

    variances, errors = values[:, VARIANCE], rounding[:, VARIANCE_ERROR]
    errors -= np.where((variances < 0) & (-variances <= growth**2 * hidden), variances, 0)
    refuse(variances < -errors - TOLERANCE * growth * old[:, VARIANCE], learned=False)
    doubtful = (less[:, COUNT] < 0) & ~(errors <= TOLERANCE * variances)
    if doubtful.any():
        _settle_doubts(values, rounding, doubtful, removal)
    return values, rounding


def _settle_doubts(values: Array, rounding: Array, doubtful: Array, removal: Removal) -> None:
    """Keep each doubtful variance whose error cannot matter, make the others 0 if they are, or refuse."""
    variances, errors = values[:, VARIANCE], rounding[:, VARIANCE_ERROR]
    sound = values.copy()
    sound[:, VARIANCE][doubtful] = 0
    harmless = doubtful & (errors <= TOLERANCE * least_that_matters(sound, removal))
    doubtful = doubtful & ~(harmless & (variances > SLACK * errors))
    if doubtful.any():
        _make_constant(values, rounding, doubtful, harmless)


def _make_constant(values: Array, rounding: Array, doubtful: Array, harmless: Array) -> None:
    """A variance that has lost its digits is 0 if the rows that are left are all alike. Otherwise refuse.

    It counts as 0 if its error is negligible beside the feature's variance in another class. With no such class, the
    classes' means must differ by far more, or the mean be one that a constant would have. Of one row, only the mean
    matters, and that has twice the digits. A class that is alone in a column is judged against its mean as well.
    """
    counts, means, variances, errors = (
        values[:, COUNT],
        values[:, MEAN],
        values[:, VARIANCE],
        rounding[:, VARIANCE_ERROR],
    )
    known = _round_constants(values, rounding, (counts > 0) & (doubtful | (variances == 0)) & doubtful.any(axis=0))
    observed = np.where(counts > 0, means, np.nan)
    widest = np.where(doubtful, 0, variances).max(axis=0)
    between = (np.fmax.reduce(observed) - np.fmin.reduce(observed)) ** 2 / 4
    is_alone = (counts > 0).sum(axis=0) == 1
    scale = np.where(widest > 0, widest, between + 1e5 * known + means**2 * ((counts < 2) | is_alone))
    scale = np.where(counts == 1, 1e4 * (scale + between), scale)
    negligible = (np.abs(variances) <= np.minimum(SLACK * errors, NEGLIGIBLE * scale)) & (
        errors <= 10 * NEGLIGIBLE * scale
    )
    refuse(doubtful & ~negligible & ~harmless, learned=True)
    variances[doubtful] = rounding[:, VARIANCE_REST][doubtful] = errors[doubtful] = 0


def _round_constants(values: Array, rounding: Array, constant: Array) -> Array:
    """Give those means the values that they equal within their errors, and hardly by chance. Says which have one.

    It is a float or a decimal with far fewer digits than the error leaves, or what another class has too.
    """
    means, rests, errors = values[:, MEAN], values[:, REST], rounding[:, MEAN_ERROR]
    power = 10.0 ** np.clip(np.floor(-np.log10(1000 * errors)), 0, 22)
    short = np.where(1000 * errors < np.spacing(np.abs(means)), means, np.round(means * power) / power + 0.0)
    is_short = constant & (np.abs(short - means - rests) <= errors)
    _set_means(values, rounding, is_short, short)
    best = np.where(constant, errors, np.inf).argmin(axis=0), np.arange(means.shape[1])
    common, error = means[best], errors[best]
    agrees = constant & (np.abs(common - means - rests) <= SLACK * (errors + error))
    agrees &= agrees.sum(axis=0) > 1
    _set_means(values, rounding, agrees, common)
    errors += agrees * error
    return is_short | agrees


def sharpen(values: Array, rounding: Array, rows: Array) -> None:
    """Give each constant that forgetting left inexact the value that these moments of rows show it to have."""
    reach = SLACK * rounding[:, MEAN_ERROR] * (values[:, VARIANCE] == 0)
    if reach.any():
        for counts, means, _, variances in rows[rows[:, COUNT].any(axis=1)]:
            _set_means(
                values, rounding, (counts > 0) & (variances == 0) & (np.abs(means - values[:, MEAN]) < reach), means
            )


def _set_means(values: Array, rounding: Array, where: Array, means: Array) -> None:
    """As exact ones."""
    values[:, MEAN] = np.where(where, means, values[:, MEAN])
    values[:, REST][where] = rounding[:, MEAN_ERROR][where] = 0
