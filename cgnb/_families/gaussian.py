"""The family of GaussianNB and of normal columns, which smooths each class's moments into one normal term."""

from __future__ import annotations

import sys
from typing import NamedTuple

import numpy as np

from .._data.batch import Batch
from .._data.checks import AUTO, Array, Settings, check_length
from .._runtime.dispatch import compiled
from .._statistics.moments import COUNT, MEAN, REST, Moments
from .._terms.base import Live, Term
from .._terms.linear import Linear
from .._terms.normal import Normal
from .._terms.transforms import LOG, Transformed
from .base import Family, lazy, should_skip_missing
from .given import GivenNormals
from .ratios import CategorySmoothing

USUAL_AMOUNT = 1e-9  # This is scikit-learn's default `var_smoothing`.
# These are the values of the `smoothing` parameter, with their numbers in the compiled code.
RULES = {
    "max": int(compiled.Rule.ADD_LARGEST),
    "feature": int(compiled.Rule.ADD_OWN),
    "absolute": int(compiled.Rule.ADD_ABSOLUTE),
    "floor": int(compiled.Rule.FLOOR),
}


class Smoothing(NamedTuple):
    """The settings that turn measured variances into those of the model."""

    amount: float | list[float]
    rule: str
    pooling: float
    ddof: int
    guarded: bool  # Whether the default guards of docs/method.md apply.

    @classmethod
    def of(cls, settings: Settings) -> Smoothing:
        """Return the smoothing of those settings. A model of raw tables has the rule "feature", which ignores units."""
        rule, guarded = settings.get("smoothing", "feature"), settings["var_smoothing"] == AUTO
        amount = USUAL_AMOUNT if guarded else settings["var_smoothing"]
        return cls(amount, rule, settings.get("pooling", 0.0), settings.get("ddof", 0), guarded)


class LiveNormalParameters(NamedTuple):
    """The settings that `compiled.LiveNormal` needs beside the moments."""

    amounts: Array  # Each column's amount of smoothing.
    rule: int  # The value in RULES that says how the amounts apply.
    pooling: float
    ddof: int
    guarded: bool
    may_be_flags: list[int]  # The columns that are scored as categories while they hold only 0 and 1.
    flag_alpha: float  # This and the next are the `CategorySmoothing` of those columns.
    flags_pooled: bool


class Smoothed(NamedTuple):
    """The parameters of each class's normal distributions."""

    means: Array  # Classes x features, as are the variances.
    variances: Array
    epsilon: Array  # What was added to each feature's variances.


def smooth(moments: Moments, smoothing: Smoothing, row_weight: float) -> Smoothed:
    """Return the means and smoothed variances of those moments.

    A class that never saw a feature takes its overall moments. A feature that no class saw has the variance 0.
    """
    return Smoothed(*compiled.smooth(moments.weight, moments.values, smoothing, RULES[smoothing.rule], row_weight))


def check_variances(family: Family, means: Array, variances: Array) -> None:
    """Raise a ValueError for a variance too small or too large for a density.

    Both arrays are classes x features. A small variance is allowed in a column in which all classes are alike.
    """
    if compiled.all_normal(np.ascontiguousarray(variances)):
        return
    present = np.flatnonzero(family.class_weights)
    means, variances = means[present], variances[present]
    alike = ((means == means[0]) & (variances == variances[0])).all(axis=0)
    faults = np.argwhere((~(variances < np.inf) | ((variances < sys.float_info.min) & ~alike)).T)
    if not len(faults):
        return
    j, k = faults[0]
    place = family.background.describe(present[k], family.columns[j])
    if variances[k, j] == 0:
        remedy = "Use a positive var_smoothing (smoothing='absolute' always adds it), or rescale tiny values"
        raise ValueError(f"The variance is 0 in {place}, so it has no density. {remedy}.")
    size = "small" if variances[k, j] < 1 else "large"
    raise ValueError(f"The variance in {place} is too {size} for float64. Rescale the data.")


class Gaussian(Family[Moments]):
    """The family in which each column is normal in each class."""

    name = "gaussian"
    statistics_type = Moments

    @classmethod
    def measure(cls, batch: Batch, settings: Settings, n_jobs: int | None, known: Moments | None) -> Moments:
        return Moments.from_batch(*batch, should_skip_missing(settings), n_jobs)

    def build_terms(self) -> list[Term]:
        """Return one normal term, or the terms of `terms_with_flags` if some columns are flags."""
        if any(self.flags):
            return self.terms_with_flags(np.array(self.flags))
        means, variances, _ = self.smoothed
        check_variances(self, means, variances)
        return [Normal(columns=self.columns, transform=self.domain, means=means, variances=variances)]

    # A flag is a column that holds only 0 and 1. In a raw table it votes as a column of bools does.

    @lazy
    def may_be_flags(self) -> list[bool]:
        """Return, for each column, whether it may be treated as a flag. An empty list means that none may.

        None may if the smoothing was stated or the model has no `alpha`, nor may a column whose kind was stated.
        """
        if not (self.smoothing.guarded and self.settings.get("alpha")):
            return []
        declared = set(self.background.declared)
        return [j not in declared for j in self.columns.tolist()]

    @lazy
    def flags(self) -> list[bool]:
        """Return, for each column, whether it is treated as a flag. An empty list means that none is."""
        if not self.may_be_flags:
            return []
        found = compiled.find_flags(self.statistics.values)
        return [is_flag and may_be for is_flag, may_be in zip(found, self.may_be_flags, strict=True)]

    def terms_with_flags(self, flags: Array) -> list[Term]:
        """Return a Bernoulli term for the flags, and a normal term for any other columns.

        The Bernoulli term is linear, so a number other than 0 or 1 votes in proportion.
        """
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
        flags = np.flatnonzero(self.may_be_flags).tolist()
        flag_smoothing = CategorySmoothing.of(self.settings) if flags else CategorySmoothing(0.0, False)
        parameters = LiveNormalParameters(
            amounts=np.zeros(len(self.columns)) + self.smoothing.amount,
            rule=RULES[self.smoothing.rule],
            pooling=self.smoothing.pooling,
            ddof=self.smoothing.ddof,
            guarded=self.smoothing.guarded,
            may_be_flags=flags,
            flag_alpha=flag_smoothing.alpha,
            flags_pooled=flag_smoothing.pooled,
        )
        term = Live(
            columns=self.columns,
            transform=self.domain,
            form=compiled.LiveNormal,
            statistics=self.statistics,
            parameters=parameters,
        )
        return [term]

    @lazy
    def smoothing(self) -> Smoothing:
        return Smoothing.of(self.settings)

    @lazy
    def smoothed(self) -> Smoothed:
        """Return the means and variances that were given to the model, or else those of its smoothed moments."""
        given = self.background.given
        if isinstance(given, GivenNormals):
            return Smoothed(given.means, given.variances, given.epsilon)
        return smooth(self.statistics, self.smoothing, self.row_weight)

    @property
    def epsilon(self) -> float | Array:
        """Return what smoothing added to the variances: one number if it is shared, or else one for each feature."""
        epsilon, (amount, rule, *_) = self.smoothed.epsilon, self.smoothing
        return epsilon if rule == "feature" or isinstance(amount, list) or np.ptp(epsilon) > 0 else epsilon[0]

    def check(self) -> None:
        """Raise a ValueError for a `var_smoothing` of the wrong length."""
        if self.background.given is not None:
            self.smoothed  # noqa: B018  Computing them checks any stored search.
            return
        check_length("var_smoothing", self.smoothing.amount, len(self.columns), "feature")

    @property
    def n_parameters(self) -> int:
        n_classes = len(self.class_weights)
        n_variances = 1 if self.smoothing.pooling == 1 else n_classes
        return (n_classes + n_variances) * len(self.columns) - n_classes * sum(self.flags)


class LogNormal(Gaussian):
    """The family in which the log of each column is normal in each class."""

    name = "lognormal"
    domain = LOG

    @classmethod
    def measure(cls, batch: Batch, settings: Settings, n_jobs: int | None, known: Moments | None) -> Moments:
        logs = Transformed(batch.table, [LOG] * batch.table.n_cols)
        return super().measure(batch._replace(table=logs), settings, n_jobs, known)
