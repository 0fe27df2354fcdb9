"""Each class's weight, mean and variance of each feature, which are the statistics of GaussianNB.

`Moments` measures and merges them. The functions after it serve forgetting: subtracting rows cancels digits, so it
works to about 32 digits and keeps an estimate of each error.
"""

from __future__ import annotations

from typing import NoReturn, Self

import numpy as np

from .._data.checks import Array, Weights
from .._data.labels import Labels
from .._data.tables import Table
from .._runtime.dispatch import compiled
from .._runtime.threads import run
from .._storage.state import State
from .base import ArrayStatistics, ColumnStatistics, reposition
from .removal import Removal, coarsen, refuse

# These index the second axis of `Moments.values` and of `Moments.rounding`, as src/loops/layouts.pxd lays them out.
# A "rest" is the low part of a number that is kept as the sum of two floats. REST alone is the mean's.
COUNT, MEAN, REST, VARIANCE = range(4)
COUNT_REST, VARIANCE_REST, COUNT_ERROR, MEAN_ERROR, VARIANCE_ERROR = range(5)

TOLERANCE = compiled.TOLERANCE  # Forgetting may leave a relative error of this size.
SLACK = compiled.SLACK  # A true error may be this many times its estimate.
LONG_RUN = 1024  # Errors stop growing at this many rows, since longer sums are merged from blocks or summed again.
NEGLIGIBLE_SHARE = 1e-10  # This share of another class's variance is a tenth of what smoothing adds by default.
# In a sliding window a rare class often has fewer rows than this, and they can lie very close together by chance.
RARE_CLASS_ROWS = 10


def refuse_overflow(where: str = "") -> NoReturn:
    """Raise the ValueError for a variance that has overflowed. `where` is added to name the place."""
    raise ValueError(f"The spread of X{where} is too large: its variance overflows float64. Rescale the data.")


class Moments(ArrayStatistics, ColumnStatistics):
    """The moments of each class and feature. `values` has the shape (n_classes, 4, n_features).

    values[k, :, j] holds the observed weight, the mean as a sum of two floats, and the unsmoothed variance. Keeping a
    variance in place of a sum of squares means that no size of weight can overflow or underflow it.

    `rounding` has the shape (n_classes, 5, n_features), and holds further digits and error estimates. It is None until
    a row is learned alone or forgotten.
    """

    __slots__ = ()
    name = "moments"

    @classmethod
    def from_batch(
        cls, table: Table, labels: Labels, weights: Weights, skips_missing: bool, n_jobs: int | None
    ) -> Self:
        """Return the moments of a batch. A cell that cannot be used is a ValueError that names it."""
        summed = table.sum_moments(labels, weights, skips_missing)  # A table on a GPU sums its own moments.
        if summed:
            return cls(*summed).check_finite()
        n_classes = labels.codes.n_classes
        weight, values = np.zeros(n_classes), np.zeros((n_classes, 4, table.n_cols))
        job_type = compiled.SparseMoments if table.sparse else compiled.DenseMoments
        for start, rows in table.arrange(n_jobs).parts():
            part = compiled.LabelledRows(rows, labels.codes, weights.values, start)
            job = job_type(part, weight, values, weights.unit, skips_missing)
            if not run(job, n_jobs):
                table.check_cells(start + job.failed_row, skips_missing)
                refuse_overflow("" if table.sparse else f" in {table.column_name(_find_largest_column(table))}")
            if job.overflowed or not compiled.all_finite(weight):
                cls(weight, values).check_finite()
        # One row's moments are exact, whatever it weighs.
        return cls(weight, values, np.zeros((n_classes, 5, table.n_cols)) if table.n_rows == 1 else None)

    def refuse_overflow(self) -> NoReturn:
        refuse_overflow(f" in column {np.argwhere(~np.isfinite(self.values))[0, 2]}")

    def copy_rounding(self) -> Array:
        """Return a copy of `rounding`, or the errors that a plain fit is assumed to have if there is none."""
        return assumed_rounding(self.values) if self.rounding is None else self.rounding.copy()

    def merge(self, other: Self, places: list[int]) -> Self:
        """Return the moments of both sets of rows, by Chan's formula. If either has `rounding`, so has the result."""
        weight, values = self.weight.copy(), self.values.copy()
        compiled.merge_moments(weight, values, other.weight, other.values, places)
        both = type(self)(weight, values).check_finite()
        if self.rounding is None and other.rounding is None:
            return both
        values, rounding = self.values.copy(), self.copy_rounding()
        restore_constants(values, rounding, other.values)
        more = (reposition(array, places, len(weight)) for array in (other.values, other.copy_rounding()))
        compiled.merge_precisely(values, rounding, *more)
        if compiled.all_finite(values) and compiled.all_finite(rounding):
            return type(self)(weight, values, rounding)
        return both

    def subtract(self, other: Self, removal: Removal) -> Self:
        return type(self)(removal.weight, *subtract_moments(self, other, removal))

    def copy_for_draft(self, weight: Array) -> Self:
        return type(self)(weight, self.values.copy(), self.copy_rounding())

    def move_columns(self, places: list[int], n_columns: int) -> Self:
        rounding = None if self.rounding is None else reposition(self.rounding, places, n_columns, axis=2)
        return type(self)(self.weight, reposition(self.values, places, n_columns, axis=2), rounding)

    def observed(self) -> Array:
        return self.values[:, COUNT]

    def scale(self, factor: float) -> Self:
        values, rounding = self.values.copy(), None if self.rounding is None else self.rounding.copy()
        values[:, COUNT] *= factor
        if rounding is not None:
            rounding[:, COUNT_REST] *= factor
            rounding[:, COUNT_ERROR] += 2.0**-53  # This is the relative error of one multiplication.
        return type(self)(self.weight * factor, values, rounding)

    def stored_rounding(self, rounding: Array) -> Array:
        """Return the further digits as they are, and the error estimates coarsened."""
        return np.hstack([rounding[:, :COUNT_ERROR], coarsen(rounding[:, COUNT_ERROR:])])

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        values = state.floats(cls.name, (n_classes, 4, n_features), signed=True)
        state.require(compiled.all_finite(values[:, ::VARIANCE].copy(), False), "a negative count or variance")
        rounding = state.floats("rounding", (n_classes, 5, n_features), signed=True) if state.has("rounding") else None
        state.require(rounding is None or rounding[:, COUNT_ERROR:].min() >= 0, "a negative estimate of an error")
        return cls(state.floats("weight", (n_classes,)), values, rounding)


def _find_largest_column(table: Table) -> int:
    """Return the column that holds the value of greatest magnitude."""
    peaks = [np.fmax.reduce(np.abs(block), axis=0, initial=0) for _, block in table.blocks()]
    return int(np.argmax(np.max(peaks, axis=0)))


def least_that_matters(values: Array, removal: Removal) -> Array:
    """Return, for each class and feature, the least variance that an error is judged against.

    A class of a few rows has only a rough variance, and the default guards put a floor of about this size under it.
    For any other class it is 0, so that its error is judged against its own variance.
    """
    n_rows = np.maximum(values[:, COUNT] / removal.typical_weight, 1)
    return (n_rows < RARE_CLASS_ROWS) * _others_variances(values) / (2 * np.minimum(n_rows, RARE_CLASS_ROWS) ** 2)


def _others_variances(values: Array) -> Array:
    """Return, for each class and feature, the largest variance of any other class."""
    if len(values) == 1:
        return np.zeros_like(values[:, VARIANCE])
    second, largest = np.sort(np.maximum(values[:, VARIANCE], 0), axis=0)[-2:]
    return np.maximum(second, largest * (values[:, VARIANCE] < largest))


def _hidden_variances(values: Array, removal: Removal) -> Array:
    """Return the most that each variance of 0 may stand for, since forgetting makes a negligible one 0."""
    negligible = np.maximum(
        SLACK * TOLERANCE * least_that_matters(values, removal), NEGLIGIBLE_SHARE * _others_variances(values)
    )
    last_bits = (SLACK * np.spacing(values[:, MEAN])) ** 2
    return np.where(values[:, VARIANCE] == 0, np.maximum(negligible, last_bits), 0)


def assumed_rounding(values: Array) -> Array:
    """Return the rounding, as classes x 5 x features, of moments that were measured in plain float64."""
    counts, variances = values[:, COUNT], values[:, VARIANCE]
    whole = counts == np.floor(counts)
    # Weights that sum to 1 or less say nothing of the number of rows, so the worst case is assumed.
    n_rows = np.where(counts > 1, np.clip(counts, 16, LONG_RUN), LONG_RUN)
    rounding, relative = np.zeros((len(values), 5, values.shape[2])), 2.0**-50 * np.sqrt(n_rows)
    rounding[:, COUNT_ERROR] = (
        2.0**-54 * np.sqrt(np.clip(counts, 4, 256)) * (~whole | (counts >= compiled.LARGEST_EXACT))
    )
    rounding[:, MEAN_ERROR] = relative / 4 * np.sqrt(variances)
    rounding[:, VARIANCE_ERROR] = relative * variances
    return rounding


@np.errstate(all="ignore")  # A class that loses all its rows divides by zero.
def subtract_moments(learned: Moments, forgotten: Moments, removal: Removal) -> tuple[Array, Array]:
    """Return the moments that are left once `forgotten` is removed from `learned`, and their rounding.

    Moments are classes x 4 x features, and rounding is classes x 5 x features. It raises CannotForget if the rows
    cannot have been learned, or if a variance that matters would lose its digits.
    """
    old, old_rounding, taken = learned.values, learned.copy_rounding(), forgotten.values
    counts = removal.subtract_cells(old[:, COUNT], taken[:, COUNT])
    # Subtracting rows is merging them with negative weights.
    values, rounding = old.copy(), old_rounding.copy()
    less, taken_rounding = taken.copy(), forgotten.copy_rounding()
    restore_constants(values, rounding, taken)
    less[:, COUNT] = np.where(counts > 0, -taken[:, COUNT], 0)
    compiled.merge_precisely(values, rounding, less, taken_rounding)

    # Where the last rows are taken, their mean must be the one that was learned.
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
    """Decide, in place, what becomes of each variance whose error is too large.

    It is kept if the error cannot matter. Otherwise it becomes 0, or the rows are refused.
    """
    variances, errors = values[:, VARIANCE], rounding[:, VARIANCE_ERROR]
    sound = values.copy()
    sound[:, VARIANCE][doubtful] = 0
    harmless = doubtful & (errors <= TOLERANCE * least_that_matters(sound, removal))
    doubtful = doubtful & ~(harmless & (variances > SLACK * errors))
    if doubtful.any():
        _make_constant(values, rounding, doubtful, harmless)


def _make_constant(values: Array, rounding: Array, doubtful: Array, harmless: Array) -> None:
    """Set each doubtful variance to 0, in place, if the rows that are left are all alike. Otherwise refuse.

    A variance counts as 0 if it and its error are negligible beside a scale. That scale is the feature's largest
    variance in another class. With no such class, it comes from the spread of the class means, and is larger if the
    mean is a round number, as a constant's would be. It is larger again for a class of one row, of which only the mean
    matters. A class that is alone in a column is also judged against its own mean.
    """
    counts, means, variances = values[:, COUNT], values[:, MEAN], values[:, VARIANCE]
    errors = rounding[:, VARIANCE_ERROR]
    known = _round_constants(values, rounding, (counts > 0) & (doubtful | (variances == 0)) & doubtful.any(axis=0))
    observed = np.where(counts > 0, means, np.nan)
    widest = np.where(doubtful, 0, variances).max(axis=0)
    between = (np.fmax.reduce(observed) - np.fmin.reduce(observed)) ** 2 / 4
    is_alone = (counts > 0).sum(axis=0) == 1
    scale = np.where(widest > 0, widest, between + 1e5 * known + means**2 * ((counts < 2) | is_alone))
    scale = np.where(counts == 1, 1e4 * (scale + between), scale)
    is_tiny = np.abs(variances) <= np.minimum(SLACK * errors, NEGLIGIBLE_SHARE * scale)
    negligible = is_tiny & (errors <= 10 * NEGLIGIBLE_SHARE * scale)
    refuse(doubtful & ~negligible & ~harmless, learned=True)
    variances[doubtful] = rounding[:, VARIANCE_REST][doubtful] = errors[doubtful] = 0


def _round_constants(values: Array, rounding: Array, constant: Array) -> Array:
    """Snap the means of constant features to their likely true values, in place, and return where that was done.

    `constant` is a mask of classes x features. A mean is snapped to a value within its error that it would hardly match
    by chance: a float or a decimal with far fewer digits than the error allows, or another class's constant.
    """
    means, rests, errors = values[:, MEAN], values[:, REST], rounding[:, MEAN_ERROR]
    power = 10.0 ** np.clip(np.floor(-np.log10(1000 * errors)), 0, 22)
    short = np.where(1000 * errors < np.spacing(np.abs(means)), means, np.round(means * power) / power + 0.0)
    is_short = constant & (np.abs(short - means - rests) <= errors)
    # The error stays, since the constant may be 0.1 + 0.2 and not 0.3. The next row that has it tells which.
    means[is_short], rests[is_short] = short[is_short], 0
    best = np.where(constant, errors, np.inf).argmin(axis=0), np.arange(means.shape[1])
    common, error = means[best], errors[best]
    agrees = constant & (np.abs(common - means - rests) <= SLACK * (errors + error))
    agrees &= agrees.sum(axis=0) > 1
    _set_means(values, rounding, agrees, common)
    errors += agrees * error
    return is_short | agrees


def restore_constants(values: Array, rounding: Array, rows: Array) -> None:
    """Replace, in place, the inexact mean of each constant feature by a matching constant from the moments `rows`.

    Forgetting leaves a small error in such a mean. New rows with the same constant show its exact value.
    """
    reach = SLACK * rounding[:, MEAN_ERROR] * (values[:, VARIANCE] == 0)
    if reach.any():
        for counts, means, _, variances in rows[rows[:, COUNT].any(axis=1)]:
            matches = (counts > 0) & (variances == 0) & (np.abs(means - values[:, MEAN]) < reach)
            _set_means(values, rounding, matches, means)


def _set_means(values: Array, rounding: Array, where: Array, means: Array) -> None:
    """Set the means where the mask is true, in place, and mark them as having no error."""
    values[:, MEAN] = np.where(where, means, values[:, MEAN])
    values[:, REST][where] = rounding[:, MEAN_ERROR][where] = 0
