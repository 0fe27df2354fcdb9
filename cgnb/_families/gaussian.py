"""Normal columns: moments, smoothed into one normal term."""

from __future__ import annotations

import sys
from typing import NamedTuple

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, Settings, check_length
from .._runtime.dispatch import kernels
from .._runtime.reporting import warn
from .._statistics.moments import VARIANCE, Moments
from .._terms.base import Term
from .._terms.live import Live
from .._terms.normal import Normal
from .._terms.transforms import LOG, Transformed
from .base import Family, lazy, skips_gaps

RULES = {
    "max": int(kernels.Rule.ADD_LARGEST),
    "feature": int(kernels.Rule.ADD_OWN),
    "absolute": int(kernels.Rule.ADD_ABSOLUTE),
    "floor": int(kernels.Rule.FLOOR),
}


class Smoothing(NamedTuple):
    amount: float | list[float]
    rule: str
    pooling: float
    ddof: int

    @classmethod
    def of(cls, settings: Settings) -> Smoothing:
        """A model of raw tables has no rule to choose: its columns' units must not matter."""
        rule = settings.get("smoothing", "feature")
        return cls(settings["var_smoothing"], rule, settings.get("pooling", 0.0), settings.get("ddof", 0))


class Smoothed(NamedTuple):
    means: Array  # classes x features
    variances: Array
    epsilon: Array  # what was added to each feature's variances


def smooth(moments: Moments, amount: float | list[float], rule: str, pooling: float = 0, ddof: int = 0) -> Smoothed:
    """A class that never saw a feature takes its overall moments. A feature that none saw has variance 0."""
    amounts = amount if isinstance(amount, float) else np.array(amount)
    return Smoothed(*kernels.smooth(moments.weight, moments.values, amounts, RULES[rule], pooling, ddof))


def check_variances(family: Family, means: Array, variances: Array) -> None:
    """A variance too small for a density is an error, unless all classes are alike in that column."""
    if kernels.all_normal(np.ascontiguousarray(variances)):
        return
    live = np.flatnonzero(family.class_weights)
    means, variances = means[live], variances[live]
    alike = ((means == means[0]) & (variances == variances[0])).all(axis=0)
    faults = np.argwhere((~(variances < np.inf) | ((variances < sys.float_info.min) & ~alike)).T)
    if not len(faults):
        return
    j, k = faults[0]
    place = family.background.describe(live[k], family.columns[j])
    if variances[k, j] == 0:
        remedy = "Use a positive var_smoothing (smoothing='absolute' always adds it), or rescale tiny values"
        raise ValueError(f"The variance is 0 in {place}, so it has no density. {remedy}.")
    size = "small" if variances[k, j] < 1 else "large"
    raise ValueError(f"The variance in {place} is too {size} for float64. Rescale the data.")


def warn_of_small_weights(weight: Array, varies: Array | np.bool_) -> None:
    """Two rows that differ weigh 2 or more, unless the weights are not frequencies."""
    if ((weight > 0) & (weight < 2) & varies).any():
        warn("ddof=1 treats weights as frequencies, but a class's rows weigh less than 2 in all. Use ddof=0.")


class Gaussian(Family[Moments]):
    name = "gaussian"
    statistics_type = Moments

    @classmethod
    def measure(cls, batch: Batch, settings: Settings, n_jobs: int | None, known: Moments | None) -> Moments:
        return Moments.from_batch(*batch, skips_gaps(settings), n_jobs)

    def build_terms(self) -> list[Term]:
        means, variances, _ = self.smoothed
        check_variances(self, means, variances)
        return [Normal(columns=self.columns, transform=self.domain, means=means, variances=variances)]

    @property
    def can_be_live(self) -> bool:
        return True

    def live_terms(self) -> list[Term]:
        amount, rule, pooling, ddof = self.smoothing
        arguments = self.statistics, ddof, np.zeros(len(self.columns)) + amount, RULES[rule], pooling
        return [Live(columns=self.columns, transform=self.domain, form=kernels.LiveNormal, arguments=arguments)]

    @property
    def smoothing(self) -> Smoothing:
        return Smoothing.of(self.settings)

    @lazy
    def smoothed(self) -> Smoothed:
        given, shape = self.background.given, (len(self.class_weights), len(self.columns))
        if given is None or not given.has("means"):
            return smooth(self.statistics, *self.smoothing)
        means, variances = given.floats("means", shape, signed=True), given.floats("variances", shape)
        return Smoothed(means, variances, given.floats("epsilon", shape[1:]))

    @property
    def epsilon(self) -> float | Array:
        varies = self.smoothing.rule == "feature" or isinstance(self.smoothing.amount, list)
        return self.smoothed.epsilon if varies else self.smoothed.epsilon[0]

    def check(self) -> None:
        if self.background.given is not None:
            _ = self.smoothed
            return
        check_length("var_smoothing", self.smoothing.amount, len(self.columns), "feature")
        if self.smoothing.ddof:
            warn_of_small_weights(self.statistics.weight, self.statistics.values[:, VARIANCE].any(axis=1))

    @property
    def n_parameters(self) -> int:
        n_classes = len(self.class_weights)
        return (n_classes + (1 if self.smoothing.pooling == 1 else n_classes)) * len(self.columns)


class LogNormal(Gaussian):
    name = "lognormal"
    domain = LOG

    @classmethod
    def measure(cls, batch: Batch, settings: Settings, n_jobs: int | None, known: Moments | None) -> Moments:
        logs = Transformed(batch.table, [LOG] * batch.table.n_cols)
        return super().measure(batch._replace(table=logs), settings, n_jobs, known)
