"""The snapshot of Gaussian naive Bayes: moments, smoothed into means and variances."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple, NoReturn, Self

import numpy as np

from .._data.checks import Array, Weights, check_length
from .._data.labels import Labels
from .._data.tables import SparseTable, Table
from .._estimators.naive import CURVE_POINTS, NaiveSnapshot, Profile
from .._runtime.dispatch import kernels
from .._runtime.reporting import warn
from .._statistics.moments import VARIANCE, Moments
from .._storage.state import State
from .snapshot import Settings, lazy

RULES = {
    "max": int(kernels.Rule.ADD_LARGEST),
    "feature": int(kernels.Rule.ADD_OWN),
    "absolute": int(kernels.Rule.ADD_ABSOLUTE),
    "floor": int(kernels.Rule.FLOOR),
}


class FixedParameters(NamedTuple):
    """Parameters that came from elsewhere. They are used as they are, until the model learns more."""

    means: Array
    variances: Array
    epsilon: Array
    priors: Array


def warn_of_small_weights(weight: Array, spread: Any) -> None:
    """Two rows that differ weigh 2 or more, unless the weights are not frequencies."""
    if ((weight > 0) & (weight < 2) & spread).any():
        warn("ddof=1 treats weights as frequencies, but a class's rows weigh less than 2 in all. Use ddof=0.")


class GaussianSnapshot(NaiveSnapshot[Moments]):
    statistics_type = Moments
    owner = "GaussianNB"
    takes_sparse = True
    extras: ClassVar[tuple[str, ...]] = ("given",)
    given: FixedParameters | None = None

    @classmethod
    def from_batch(
        cls, settings: Settings, table: Table, labels: Labels, weights: Weights, n_jobs: int | None, old: Self | None
    ) -> Moments:
        return Moments.from_batch(table, labels, weights, settings["missing"] == "ignore", n_jobs)

    def plus_row(self, X: Any, y: Any) -> Self | None:
        plain = type(X) is list or (type(X) is np.ndarray and X.ndim == 2)
        if not plain or len(X) != 1 or self.named or self.given is not None:
            return None
        moments = self.statistics
        both = kernels.merge_row(moments.weight, moments.values, X[0], self.schema.classes.place_of_only(y))
        if both is None:
            return None
        model = type(self)(self.settings, self.schema, Moments(*both), self.assigned)
        return model.check() if self.settings["ddof"] else model

    def check(self) -> Self:
        if self.given is None:
            check_length("var_smoothing", self.smoothing["var_smoothing"], self.schema.n_features, "feature")
            if self.smoothing["ddof"]:
                warn_of_small_weights(self.statistics.weight, self.statistics.values[:, VARIANCE].any(axis=1))
        return super().check()

    def check_can_learn(self) -> None:
        if self.given is not None and not self.statistics.weight.any():
            raise ValueError("A model from from_parameters has no training statistics, so it cannot be updated.")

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
        return kernels.smooth(moments.weight, moments.values, amount, rule, settings["pooling"], settings["ddof"])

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

    def check_ready(self) -> None:
        """With every variance in range no fault is possible, and the scorer can wait for its first use."""
        variances = self.parameters[1]
        if not (variances.min() >= sys.float_info.min and variances.max() < np.inf):
            super().check_ready()
        self.check_possible()

    def build_scorer(self, joint: bool, sparse: bool) -> kernels.Scorer:
        if sparse:
            return kernels.SparseGaussian(self.scorer_for(joint, False))
        means, variances, _ = self.parameters
        temperature = 1.0 if joint else self.temperature
        scorer = kernels.Gaussian(means, variances, self.priors, self.alive, temperature, self.gaps, joint)
        if scorer.fault is not None:
            self.refuse_variance(*scorer.fault)
        return scorer

    def scorer_input(self, table: Table, joint: bool, n_jobs: int | None) -> Iterable[tuple[int, kernels.Rows]]:
        if isinstance(table, SparseTable):
            table.sort()
        return table.parts()

    def terms(self, block: Array, columns: Any) -> Array:
        """Relative to the widest class, as a difference times a sum, so that what two classes share cancels."""
        means, variances = (array[:, columns].T for array in self.parameters[:2])
        variances = np.where((self.alive > 0) & (variances > 0), variances, np.nan)
        widest = np.argmax(np.nan_to_num(variances), axis=1)[:, None]
        scales, logs = np.nan_to_num((2 * variances) ** -0.5), np.nan_to_num(np.log(variances))
        mean, scale, log = (np.take_along_axis(array, widest, 1) for array in (means, scales, logs))
        x = block[:, :, None]
        difference = (x - means) * (scale - scales) + (means - mean) * scale
        terms = np.where(difference == 0, 0, difference * ((x - mean) * scale + (x - means) * scales))
        return np.where(x == x, terms + (log - logs) / 2, 0)

    def profile(self, j: int) -> Profile:
        means, variances = (array[:, j, None] for array in self.parameters[:2])
        live = self.alive > 0
        if not variances[live].all():
            return Profile(live[:, None] * 1.0, levels=means[live][0].tolist())  # a constant
        spreads = np.sqrt(np.where(live[:, None], variances, np.inf))
        x = np.unique((means[live] + spreads[live] * np.linspace(-4, 4, CURVE_POINTS)).ravel())
        return Profile(np.exp(-(((x - means) / spreads) ** 2) / 2) / (spreads * (2 * np.pi) ** 0.5), "density", x)

    @lazy
    def importances(self) -> Array:
        """The mean squared Hellinger distance between two classes, with variances pooled halfway."""
        self.check_ready()
        live = np.isfinite(self.log_priors)
        priors = self.priors[live] / self.priors[live].sum()
        means, variances = (array[live] for array in self.parameters[:2])
        spreads = np.sqrt(variances / 2 + priors @ variances / 2)
        spreads[spreads == 0] = 1  # where the classes are alike
        apart = np.zeros(self.schema.n_features)
        with np.errstate(over="ignore"):
            for k in range(1, len(priors)):
                both = np.hypot(spreads[k], spreads[:k])
                unlike = np.minimum(((spreads[k] - spreads[:k]) / both) ** 2, 1)
                overlap = np.sqrt(1 - unlike) * np.exp(-(((means[k] - means[:k]) / both) ** 2) / 4)
                apart += priors[k] * (priors[:k] @ (1 - overlap))
        return apart / apart.sum() if apart.any() else apart + 1 / len(apart)

    @property
    def n_parameters(self) -> int:
        n_classes, n_features = len(self.schema.classes), self.schema.n_features
        n_variances = 1 if self.smoothing["pooling"] == 1 else n_classes
        return (n_classes + n_variances) * n_features + self.n_free_priors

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
            model.given = FixedParameters(
                given.floats("means", shape, signed=True),
                given.floats("variances", shape),
                given.floats("epsilon", shape[1:]),
                given.floats("priors", shape[:1]),
            )
        return model
