"""Normal columns: moments, smoothed into one normal term."""

from __future__ import annotations

import sys
from typing import NamedTuple

import numpy as np

from .._data.batch import Batch
from .._data.checks import AUTO, Array, Settings, check_length
from .._runtime.dispatch import compiled
from .._runtime.warnings import warn
from .._statistics.moments import COUNT, MEAN, REST, VARIANCE, Moments
from .._terms.base import Live, Term
from .._terms.linear import Linear
from .._terms.normal import Normal
from .._terms.transforms import LOG, Transformed
from .base import Family, lazy, should_skip_missing
from .categorical import CategorySmoothing

USUAL_AMOUNT = 1e-9  # scikit-learn's
RULES = {
    "max": int(compiled.Rule.ADD_LARGEST),
    "feature": int(compiled.Rule.ADD_OWN),
    "absolute": int(compiled.Rule.ADD_ABSOLUTE),
    "floor": int(compiled.Rule.FLOOR),
}


class Smoothing(NamedTuple):
    amount: float | list[float]
    rule: str
    pooling: float
    ddof: int
    guarded: bool  # whether it gives way where it would decide the answer

    @classmethod
    def of(cls, settings: Settings) -> Smoothing:
        """A model of raw tables has no rule to choose: its columns' units must not matter."""
        rule, guarded = settings.get("smoothing", "feature"), settings["var_smoothing"] == AUTO
        amount = USUAL_AMOUNT if guarded else settings["var_smoothing"]
        return cls(amount, rule, settings.get("pooling", 0.0), settings.get("ddof", 0), guarded)


class Smoothed(NamedTuple):
    means: Array  # classes x features
    variances: Array
    epsilon: Array  # what was added to each feature's variances


def smooth(moments: Moments, smoothing: Smoothing, row_weight: float) -> Smoothed:
    """A class that never saw a feature takes its overall moments. A feature that none saw has variance 0."""
    amount, rule, pooling, ddof, guarded = smoothing
    arguments = amount if isinstance(amount, float) else np.array(amount), RULES[rule], pooling, ddof * row_weight
    return Smoothed(*compiled.smooth(moments.weight, moments.values, *arguments, guarded, row_weight))


def check_variances(family: Family, means: Array, variances: Array) -> None:
    """A variance too small for a density is an error, unless all classes are alike in that column."""
    if compiled.all_normal(np.ascontiguousarray(variances)):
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


def warn_of_small_weights(n_rows: Array, varies: Array | np.bool_) -> None:
    """Two rows that differ count as 2 or more, unless they are much lighter than the other classes' rows."""
    if ((n_rows > 0) & (n_rows < 2 - compiled.TOLERANCE) & varies).any():
        warn("ddof=1 treats weights as frequencies, but a class's rows weigh less than 2 rows in all. Use ddof=0.")


class Gaussian(Family[Moments]):
    name = "gaussian"
    statistics_type = Moments

    @classmethod
    def measure(cls, batch: Batch, settings: Settings, n_jobs: int | None, known: Moments | None) -> Moments:
        return Moments.from_batch(*batch, should_skip_missing(settings), n_jobs)

    def build_terms(self) -> list[Term]:
        if any(flags := self.flags):
            return self.terms_with_flags(np.array(flags))
        means, variances, _ = self.smoothed
        check_variances(self, means, variances)
        return [Normal(columns=self.columns, transform=self.domain, means=means, variances=variances)]

    # In a raw table, a column of 0 and 1 votes as one of bools does

    @lazy
    def may_be_flags(self) -> list[bool]:
        """Not if its kind or the smoothing was stated, nor in a model that has no smoothing for categories."""
        if not (self.smoothing.guarded and self.settings.get("alpha")):
            return []
        declared = set(self.background.declared)
        return [j not in declared for j in self.columns.tolist()]

    @lazy
    def flags(self) -> list[bool]:
        if not self.may_be_flags:
            return []
        found = compiled.find_flags(self.statistics.values)
        return [is_flag and may_be for is_flag, may_be in zip(found, self.may_be_flags, strict=True)]

    def terms_with_flags(self, flags: Array) -> list[Term]:
        """Their term is linear, so a number that training never saw votes in proportion."""
        planes, smoothing = self.statistics.values[:, :, flags].T, CategorySmoothing.of(self.settings)
        shares = np.stack([1 - planes[:, MEAN] - planes[:, REST], planes[:, MEAN]], axis=2)
        off, on = smoothing.logs(planes[:, COUNT, :, None] * shares, self.row_weight).T
        terms: list[Term] = [Linear(columns=self.columns[flags], slopes=on - off, intercepts=off)]
        if not flags.all():
            rest = Moments(self.statistics.weight, self.statistics.values.compress(~flags, axis=2))
            terms += Gaussian(self.columns[~flags], rest, self.background).terms
        return terms

    @property
    def can_be_live(self) -> bool:
        return True

    def live_terms(self) -> list[Term]:
        (amount, rule, pooling, ddof, guarded), flags = self.smoothing, np.flatnonzero(self.may_be_flags).tolist()
        smoothing = np.zeros(len(self.columns)) + amount, RULES[rule], pooling, guarded
        arguments = (
            self.statistics,
            ddof,
            *smoothing,
            flags,
            *(CategorySmoothing.of(self.settings) if flags else (0, False)),
        )
        return [Live(columns=self.columns, transform=self.domain, form=compiled.LiveNormal, arguments=arguments)]

    @lazy
    def smoothing(self) -> Smoothing:
        return Smoothing.of(self.settings)

    @lazy
    def smoothed(self) -> Smoothed:
        given, shape = self.background.given, (len(self.class_weights), len(self.columns))
        if given is None or not given.has("means"):
            return smooth(self.statistics, self.smoothing, self.row_weight)
        means, variances = given.floats("means", shape, signed=True), given.floats("variances", shape)
        return Smoothed(means, variances, given.floats("epsilon", shape[1:]))

    @property
    def epsilon(self) -> float | Array:
        epsilon, (amount, rule, *_) = self.smoothed.epsilon, self.smoothing
        return epsilon if rule == "feature" or isinstance(amount, list) or np.ptp(epsilon) > 0 else epsilon[0]

    def check(self) -> None:
        if self.background.given is not None:
            _ = self.smoothed
            return
        check_length("var_smoothing", self.smoothing.amount, len(self.columns), "feature")
        if self.smoothing.ddof:
            warn_of_small_weights(
                self.statistics.weight / self.row_weight, self.statistics.values[:, VARIANCE].any(axis=1)
            )

    @property
    def n_parameters(self) -> int:
        n_classes = len(self.class_weights)
        return (n_classes + (1 if self.smoothing.pooling == 1 else n_classes)) * len(self.columns) - n_classes * sum(
            self.flags
        )


class LogNormal(Gaussian):
    name = "lognormal"
    domain = LOG

    @classmethod
    def measure(cls, batch: Batch, settings: Settings, n_jobs: int | None, known: Moments | None) -> Moments:
        logs = Transformed(batch.table, [LOG] * batch.table.n_cols)
        return super().measure(batch._replace(table=logs), settings, n_jobs, known)
