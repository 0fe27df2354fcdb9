"""Smoothed logarithms from tables of counts, which every family that counts things uses."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._data.checks import AUTO, Array, Settings

TOO_MANY = "The counts and alpha add up to more than float64 can hold: rescale them."


def log_shares(counts: Array) -> Array:
    """Return the log of each count's share along the last axis, and overwrite `counts` if it can.

    Where all the counts are 0, the shares are equal.
    """
    with np.errstate(over="ignore", divide="ignore"):
        total = counts.sum(axis=-1, keepdims=True)
        if not np.isfinite(total).all():
            raise ValueError(TOO_MANY)
        if not total.all():
            counts, total = np.where(total > 0, counts, 1), np.where(total > 0, total, counts.shape[-1])
        logs = np.log(counts, out=counts)
        logs -= np.log(total)
        return logs


class CategorySmoothing(NamedTuple):
    """The pseudocounts that are added to each class's count of each category."""

    alpha: float  # The pseudocount of a category, on average.
    pooled: bool  # If true, alpha is in rows, spread as all classes' rows are. If not, it is a weight, spread evenly.

    @classmethod
    def of(cls, settings: Settings) -> CategorySmoothing:
        """Return the smoothing that the `alpha` setting asks for."""
        return cls(1.0, True) if settings["alpha"] == AUTO else cls(settings["alpha"], False)

    def weight(self, row_weight: float) -> float:
        """Return alpha as a sample weight."""
        return self.alpha * row_weight if self.pooled else self.alpha

    def logs(self, counts: Array, row_weight: float) -> Array:
        """Return smoothed log probabilities from counts whose last two axes are classes and categories.

        A class that never saw a column has the counts of all the classes there, so that it gains nothing from it.
        """
        overall = counts.sum(axis=-2, keepdims=True)
        counts = np.where(counts.any(axis=-1, keepdims=True), counts, overall)
        if not self.pooled:
            return log_shares(counts + self.alpha)
        shares = overall / np.where(overall > 0, overall.sum(axis=-1, keepdims=True), 1)
        logs = log_shares(counts + self.weight(row_weight) * counts.shape[-1] * shares)
        return np.where(overall > 0, logs, 0)  # A flag's value that no row had is skipped, like an unseen category.


def log_ratios(counts: Array) -> Array:
    """Return the log of each outcome's share in a class over its share in all classes, as outcomes x classes.

    `counts` is in rows, as classes x outcomes. The outcomes are a few that every row falls into, such as hours.

    Each class gets one more row for each outcome, spread as all classes are. The ratios are then drawn towards 1 by the
    share of their chi-square that chance would give, so that noise hardly votes. An empty outcome or class gets 0.
    """
    by_class, by_outcome = counts.sum(axis=1, keepdims=True), counts.sum(axis=0)
    n_classes, n_outcomes = np.count_nonzero(by_class), np.count_nonzero(by_outcome)
    if n_classes < 2 or n_outcomes < 2:
        return np.zeros(counts.shape[::-1])
    shares = by_outcome / by_outcome.sum()
    expected = by_class * shares
    excess = np.divide(counts - expected, expected, out=np.zeros(counts.shape), where=expected > 0)
    chi_square, chance = (excess * (counts - expected)).sum(), (n_classes - 1) * (n_outcomes - 1)
    trust = (1 - chance / max(chi_square, chance)) * by_class / (by_class + n_outcomes)
    return np.ascontiguousarray(np.log1p(np.minimum(trust, 1 - 1e-12) * excess).T)
