"""The snapshot of Gaussian naive Bayes: moments, smoothed into means and variances."""

from __future__ import annotations

from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from ._checks import Array, Weights, check_length
from ._dispatch import kernels
from ._labels import Labels
from ._model import Model, Settings, lazy
from ._sklearn import warn
from ._state import State
from ._statistics import VARIANCE, Moments
from ._tables import Table

RULES = {
    "max": int(kernels.Rule.ADD_LARGEST),
    "feature": int(kernels.Rule.ADD_OWN),
    "absolute": int(kernels.Rule.ADD_ABSOLUTE),
    "floor": int(kernels.Rule.FLOOR),
}


class Given(NamedTuple):
    """Parameters that came from elsewhere. They are used as they are, until the model learns more."""

    means: Array
    variances: Array
    epsilon: Array
    priors: Array


def warn_of_small_weights(weight: Array, spread: Array) -> None:
    """Two rows that differ weigh 2 or more, unless the weights are not frequencies."""
    if ((weight > 0) & (weight < 2) & spread).any():
        warn("ddof=1 treats weights as frequencies, but a class's rows weigh less than 2 in all. Use ddof=0.")


class GaussianModel(Model[Moments]):
    statistics_type = Moments
    owner = "GaussianNB"
    takes_sparse = True
    temperature = 1.0
    given: Given | None = None  # set, if at all, before the snapshot is shared

    @classmethod
    def measure(
        cls, settings: Settings, table: Table, labels: Labels, weights: Weights, n_jobs: int | None, old: Self | None
    ) -> Moments:
        return Moments.measure(table, labels, weights, settings["missing"] == "ignore", n_jobs)

    def check(self) -> Self:
        if self.given is None:
            check_length("var_smoothing", self.smoothing["var_smoothing"], self.schema.n_features, "feature")
            if self.smoothing["ddof"]:
                warn_of_small_weights(self.statistics.weight, self.statistics.cells[:, VARIANCE].any(axis=1))
        return super().check()

    def check_can_learn(self) -> None:
        if self.given is not None and not self.statistics.weight.any():
            raise ValueError("A model from from_parameters has no training statistics, so it cannot be updated.")

    def with_priors(self, priors: Any) -> Self:
        model = super().with_priors(priors)
        model.given = self.given
        return model

    @property
    def smoothing(self) -> Settings:
        return self.settings

    @lazy
    def parameters(self) -> tuple[Array, Array, Array]:
        """Means, variances, and each feature's epsilon."""
        if self.given is not None:
            return self.given[:3]
        settings, moments = self.smoothing, self.statistics
        amount = settings["var_smoothing"]
        amount = amount if type(amount) is float else np.array(amount)
        rule = RULES[settings["smoothing"]]
        return kernels.smooth(moments.weight, moments.cells, amount, rule, settings["pooling"], settings["ddof"])

    @property
    def epsilon(self) -> float | Array:
        epsilon = self.parameters[2]
        varies = self.smoothing["smoothing"] == "feature" or isinstance(self.smoothing["var_smoothing"], list)
        return epsilon if varies else epsilon[0]

    def learned_priors(self) -> Array:
        return super().learned_priors() if self.given is None else self.given.priors

    @property
    def alive(self) -> Array:
        weight = self.statistics.weight
        return weight if self.given is None or weight.any() else np.ones(len(weight))

    def build_scorer(self, joint: bool, sparse: bool) -> kernels.Scorer:
        if sparse:
            return kernels.SparseGaussian(self.scorer_for(joint, False))
        means, variances, _ = self.parameters
        temperature = 1.0 if joint else self.temperature
        scorer = kernels.Gaussian(means, variances, self.priors, self.alive, temperature, self.gaps, joint)
        if scorer.fault is not None:
            self.refuse_variance(*scorer.fault)
        return scorer

    def refuse_variance(self, k: int, j: int) -> NoReturn:
        self.check_possible()
        variance = self.parameters[1][k, j]
        if variance == 0:
            remedy = "Use a positive var_smoothing (smoothing='absolute' always adds it), or rescale tiny values"
            raise ValueError(f"The variance is 0 in {self.describe(k, j)}, so it has no density. {remedy}.")
        size = "small" if variance < 1 else "large"
        raise ValueError(f"The variance in {self.describe(k, j)} is too {size} for float64. Rescale the data.")

    def dump(self, state: State) -> None:
        super().dump(state)
        for name, array in self.given._asdict().items() if self.given else ():
            state.put(f"given.{name}", array)

    @classmethod
    def restore(cls, state: State, settings: Settings) -> Self:
        model = super().restore(state, settings)
        if state.has("given.means"):
            shape, given = (len(model.schema.classes), model.schema.n_features), state.section("given")
            model.given = Given(
                given.floats("means", shape, signed=True),
                given.floats("variances", shape),
                given.floats("epsilon", shape[1:]),
                given.floats("priors", shape[:1]),
            )
        return model
