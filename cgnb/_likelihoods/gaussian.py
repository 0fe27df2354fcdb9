"""Gaussian naive Bayes: moments, smoothed into one normal term."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, check_length
from .._data.reader import Reader
from .._runtime.dispatch import kernels
from .._runtime.reporting import warn
from .._statistics.moments import VARIANCE, Moments
from .._storage.state import State
from .._terms.base import Term
from .._terms.live import Live
from .._terms.normal import Normal
from .snapshot import Settings, Snapshot, lazy

RULES = {
    "max": int(kernels.Rule.ADD_LARGEST),
    "feature": int(kernels.Rule.ADD_OWN),
    "absolute": int(kernels.Rule.ADD_ABSOLUTE),
    "floor": int(kernels.Rule.FLOOR),
}


class Smoothed(NamedTuple):
    means: Array  # classes x features
    variances: Array
    epsilon: Array  # what was added to each feature's variances


class FixedParameters(NamedTuple):
    """Those that came from elsewhere. They are used as they are, until the model learns more.

    The names of the fields are keys of the model file.
    """

    means: Array
    variances: Array
    epsilon: Array
    priors: Array


def smooth(moments: Moments, amount: float | list[float], rule: str, pooling: float = 0, ddof: int = 0) -> Smoothed:
    """A class that never saw a feature takes its overall moments. A feature that none saw has variance 0."""
    amounts = amount if isinstance(amount, float) else np.array(amount)
    return Smoothed(*kernels.smooth(moments.weight, moments.values, amounts, RULES[rule], pooling, ddof))


def live_normal(
    moments: Moments, columns: Array, amount: float | list[float], rule: str, pooling: float = 0, ddof: int = 0
) -> Live:
    """As `smooth`, for those columns."""
    arguments = moments, ddof, np.zeros(len(columns)) + amount, RULES[rule], pooling
    return Live(columns=columns, form=kernels.LiveNormal, arguments=arguments)


def check_variances(snapshot: Snapshot, columns: Sequence[int] | Array, means: Array, variances: Array) -> None:
    """A variance too small for a density is an error, unless all classes are alike in that column."""
    if kernels.all_normal(np.ascontiguousarray(variances)):
        return
    live = np.flatnonzero(snapshot.alive)
    means, variances = means[live], variances[live]
    alike = ((means == means[0]) & (variances == variances[0])).all(axis=0)
    faults = np.argwhere((~(variances < np.inf) | ((variances < sys.float_info.min) & ~alike)).T)
    if not len(faults):
        return
    j, k = faults[0]
    place = snapshot.describe(live[k], columns[j])
    if variances[k, j] == 0:
        remedy = "Use a positive var_smoothing (smoothing='absolute' always adds it), or rescale tiny values"
        raise ValueError(f"The variance is 0 in {place}, so it has no density. {remedy}.")
    size = "small" if variances[k, j] < 1 else "large"
    raise ValueError(f"The variance in {place} is too {size} for float64. Rescale the data.")


def warn_of_small_weights(weight: Array, varies: Array | np.bool_) -> None:
    """Two rows that differ weigh 2 or more, unless the weights are not frequencies."""
    if ((weight > 0) & (weight < 2) & varies).any():
        warn("ddof=1 treats weights as frequencies, but a class's rows weigh less than 2 in all. Use ddof=0.")


@dataclass(frozen=True, eq=False, repr=False)
class GaussianSnapshot(Snapshot[Moments]):
    fixed: FixedParameters | None = None

    statistics_type = Moments
    reader = Reader("GaussianNB", takes_sparse=True)

    @classmethod
    def summarise(cls, settings: Settings, batch: Batch, n_jobs: int | None, known: Self | None) -> Moments:
        return Moments.from_batch(*batch, settings["missing"] == "ignore", n_jobs)

    def build_terms(self) -> list[Term]:
        means, variances, _ = self.smoothed
        columns = self.all_columns
        check_variances(self, columns, means, variances)
        return [Normal(columns=columns, means=means, variances=variances)]

    @property
    def can_be_live(self) -> bool:
        return True

    def live_terms(self) -> list[Term]:
        chosen = (self.smoothing[name] for name in ("var_smoothing", "smoothing", "pooling", "ddof"))
        return [live_normal(self.statistics, self.all_columns, *chosen)]

    @property
    def smoothing(self) -> Settings:
        return self.settings

    @lazy
    def smoothed(self) -> Smoothed:
        if self.fixed is not None:
            return Smoothed(*self.fixed[:3])
        chosen = self.smoothing
        return smooth(self.statistics, chosen["var_smoothing"], chosen["smoothing"], chosen["pooling"], chosen["ddof"])

    @property
    def epsilon(self) -> float | Array:
        varies = self.smoothing["smoothing"] == "feature" or isinstance(self.smoothing["var_smoothing"], list)
        return self.smoothed.epsilon if varies else self.smoothed.epsilon[0]

    def check(self) -> Self:
        if self.fixed is None:
            check_length("var_smoothing", self.smoothing["var_smoothing"], self.schema.n_features, "feature")
            if self.smoothing["ddof"]:
                warn_of_small_weights(self.statistics.weight, self.statistics.values[:, VARIANCE].any(axis=1))
        return super().check()

    @property
    def n_parameters(self) -> int:
        n_classes, n_features = len(self.schema.classes), self.schema.n_features
        n_variances = 1 if self.smoothing["pooling"] == 1 else n_classes
        return (n_classes + n_variances) * n_features + self.n_free_priors

    # Fixed parameters

    def check_can_learn(self) -> None:
        if self.fixed is not None and not self.statistics.weight.any():
            raise ValueError("A model from from_parameters has no training statistics, so it cannot be updated.")

    def plus(self, other: Self) -> Self:
        return super().plus(other).unfixed()

    def with_statistics(self, statistics: Moments) -> Self:
        return super().with_statistics(statistics).unfixed()

    def unfixed(self) -> Self:
        return self if self.fixed is None else replace(self, fixed=None)

    def learned_priors(self) -> Array:
        return super().learned_priors() if self.fixed is None else self.fixed.priors

    @property
    def alive(self) -> Array:
        weight = self.statistics.weight
        return weight if self.fixed is None or weight.any() else np.ones(len(weight))

    def dump(self, state: State) -> None:
        super().dump(state)
        if self.fixed is not None:
            for name, array in self.fixed._asdict().items():
                state.put(f"given.{name}", array)

    @classmethod
    def restore(cls, state: State, settings: Settings) -> Self:
        snapshot = super().restore(state, settings)
        if not state.has("given.means"):
            return snapshot
        shape, given = (len(snapshot.schema.classes), snapshot.schema.n_features), state.section("given")
        fixed = FixedParameters(
            given.floats("means", shape, signed=True),
            given.floats("variances", shape),
            given.floats("epsilon", shape[1:]),
            given.floats("priors", shape[:1]),
        )
        return replace(snapshot, fixed=fixed)
