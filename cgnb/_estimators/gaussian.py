"""GaussianNB and the list API."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .._data.batch import Schema
from .._data.checks import Array, check_priors, check_size, choice, floats, number, number_or_each, whole
from .._data.labels import encode
from .._data.tables import Columns
from .._likelihoods.gaussian import RULES, FixedParameters, GaussianSnapshot
from .._likelihoods.scoring import LOG_TOTAL
from .._likelihoods.snapshot import Settings
from .._statistics.moments import COUNT, MEAN, VARIANCE, Moments
from .attributes import fitted
from .naive import NaiveEstimator
from .streaming import StreamingEstimator

G = TypeVar("G", bound=GaussianSnapshot)

SMOOTHINGS = tuple(RULES)
MISSING = ("raise", "ignore")


class GaussianEstimator(NaiveEstimator[G]):
    """What GaussianNB and GaussianNBCV share once they are fitted."""

    missing: str

    theta_ = fitted[Array](lambda snapshot: snapshot.smoothed.means, "Each class's mean of each feature.")
    var_ = fitted[Array](
        lambda snapshot: snapshot.smoothed.variances, "Each class's smoothed variance of each feature."
    )
    epsilon_ = fitted[float | Array](
        lambda snapshot: snapshot.epsilon, "What smoothing added: a number, or one for each feature."
    )

    def _input_tags(self) -> dict[str, bool]:
        return {"sparse": True, "allow_nan": self.missing == "ignore"}

    def score_samples(self, X: Any) -> Array:
        """log p(row): low for a row that is unlike any class."""
        snapshot = self._snapshot
        densities = self._predict(snapshot, X, LOG_TOTAL)
        densities -= np.logaddexp.reduce(snapshot.log_priors)
        return densities

    def sample(
        self, n: int, random_state: int | np.random.Generator | np.random.RandomState | None = None
    ) -> tuple[Array, Array]:
        """n rows and their labels, drawn from the model. `random_state` is a seed or a NumPy generator."""
        snapshot, n = self._snapshot, whole("n", n, 0)
        snapshot.check_ready()
        rng = random_state if isinstance(random_state, np.random.RandomState) else np.random.default_rng(random_state)
        priors = np.exp(snapshot.log_priors)
        codes = rng.choice(len(priors), n, p=priors / priors.sum())
        means, variances, _ = snapshot.smoothed
        X = means[codes] + np.sqrt(variances)[codes] * rng.standard_normal((n, means.shape[1]))
        return X, snapshot.schema.classes.array[codes]


class GaussianNB(GaussianEstimator[GaussianSnapshot], StreamingEstimator[GaussianSnapshot]):
    """Gaussian naive Bayes. The defaults give scikit-learn's model.

    Parameters
    ----------
    priors : one probability for each class, in sorted order; by default each class's share of the weight
    var_smoothing : a number s, or one for each feature
    smoothing : "max" adds s x the largest overall feature variance, "feature" adds s x the feature's own overall
        variance, "absolute" adds s, and "floor" takes max(variance, s)
    pooling : p from 0 to 1, applied first: (1 - p) x the class's variance + p x the pooled variance
    ddof : 0, or 1 for Bessel's correction
    missing : "raise", or "ignore" to leave missing cells out of training and prediction
    n_jobs : threads; None or -1 is every usable core, -2 all but one
    """

    _snapshot_type = GaussianSnapshot

    def __init__(
        self,
        *,
        priors: ArrayLike | None = None,
        var_smoothing: ArrayLike = 1e-9,
        smoothing: str = "max",
        pooling: float = 0.0,
        ddof: int = 0,
        missing: str = "raise",
        n_jobs: int | None = None,
    ) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing
        self.smoothing = smoothing
        self.pooling = pooling
        self.ddof = ddof
        self.missing = missing
        self.n_jobs = n_jobs

    def _settings(self) -> Settings:
        return {
            "priors": check_priors(self.priors),
            "var_smoothing": number_or_each("var_smoothing", self.var_smoothing),
            "smoothing": choice("smoothing", self.smoothing, SMOOTHINGS),
            "pooling": number("pooling", self.pooling, 1),
            "ddof": choice("ddof", self.ddof, (0, 1)),
            "missing": choice("missing", self.missing, MISSING),
        }

    @classmethod
    def from_parameters(
        cls, means: ArrayLike, variances: ArrayLike, priors: ArrayLike | None = None, classes: ArrayLike | None = None
    ) -> Self:
        """A model that predicts with exactly these classes x features arrays. It cannot learn more.

        By default the priors are equal and the classes are 0, 1, .... Rows follow `classes` as given.
        """
        check_size(getattr(means, "size", 0))
        means, variances = floats("means", means, 2, signed=True), floats("variances", variances, 2)
        if variances.shape != means.shape or not means.size:
            raise ValueError(f"means and variances need one shape, not empty; got {means.shape} and {variances.shape}.")
        n_classes, n_features = means.shape
        stated = np.array(check_priors(priors) or [1 / n_classes] * n_classes)
        fixed = FixedParameters(means, variances, np.zeros(n_features), stated)
        return cls()._adopt_fixed(fixed, range(n_classes) if classes is None else classes, np.zeros(n_classes), None)

    @classmethod
    def from_sklearn(cls, model: Any) -> Self:
        """A model that predicts with exactly the means, variances and priors of a fitted scikit-learn GaussianNB.

        Further learning is approximate, because scikit-learn does not keep its unsmoothed variances.
        """
        if not all(hasattr(model, name) for name in ("theta_", "var_", "class_prior_", "class_count_")):
            raise ValueError(f"Expected a fitted scikit-learn GaussianNB; this {type(model).__name__} is not one.")
        means, variances = floats("theta_", model.theta_, 2, signed=True), floats("var_", model.var_, 2)
        epsilon = floats("epsilon_", np.broadcast_to(model.epsilon_, means.shape[1:])).copy()
        fixed = FixedParameters(means, variances, epsilon, floats("class_prior_", model.class_prior_))
        columns = tuple(map(str, model.feature_names_in_)) if hasattr(model, "feature_names_in_") else None
        estimator = cls(priors=model.priors, var_smoothing=model.var_smoothing)
        estimator._adopt_fixed(fixed, model.classes_, floats("class_count_", model.class_count_), columns)
        if model.priors is not None and not np.array_equal(estimator.class_prior_, fixed.priors):
            estimator.class_prior_ = fixed.priors  # they were assigned after training, or rounded to float32
        return estimator

    def to_sklearn(self) -> Any:
        """A fitted scikit-learn GaussianNB with these means, variances and priors."""
        from sklearn.naive_bayes import GaussianNB

        snapshot = self._snapshot
        snapshot.check_ready()
        means, variances, _ = snapshot.smoothed
        priors = np.where(snapshot.alive > 0, snapshot.priors, 0)
        stated = snapshot.stated_priors or (None if snapshot.statistics.weight.any() else priors)
        amount = snapshot.smoothing["var_smoothing"]
        theirs = GaussianNB(priors=copy.copy(stated), var_smoothing=amount if type(amount) is float else 1e-9)
        theirs.classes_, theirs.class_count_ = snapshot.schema.classes.array.copy(), snapshot.statistics.weight.copy()
        # A variance of 0 is left only where it cannot matter, but scikit-learn would divide by it.
        theirs.theta_, theirs.var_ = means.copy(), np.where(variances > 0, variances, 1)
        theirs.class_prior_, theirs.epsilon_, theirs.n_features_in_ = priors, snapshot.epsilon + 0, means.shape[1]
        if snapshot.named:
            theirs.feature_names_in_ = np.array(snapshot.schema.columns, object)
        return theirs

    def _adopt_fixed(self, fixed: FixedParameters, classes: object, weight: Array, columns: Columns) -> Self:
        n_classes, n_features = fixed.means.shape
        labels = encode(classes, "classes")
        if not labels.codes.n_rows == len(labels.classes) == len(fixed.priors) == n_classes:
            raise ValueError(
                f"The means have {n_classes} rows, so as many distinct classes and priors are needed; got "
                f"{labels.codes.n_rows} classes ({len(labels.classes)} distinct) and {len(fixed.priors)} priors."
            )
        order = np.argsort(labels.codes.array())
        fixed = FixedParameters(fixed.means[order], fixed.variances[order], fixed.epsilon, fixed.priors[order])
        values = np.zeros((n_classes, 4, n_features))
        values[:, COUNT], values[:, MEAN] = weight[order, None], fixed.means
        values[:, VARIANCE] = np.maximum(fixed.variances - fixed.epsilon, 0)
        schema, moments = Schema(labels.classes, n_features, columns), Moments(weight[order], values)
        return self._adopt(GaussianSnapshot(self._settings(), schema, moments, fixed=fixed))


def gaussian_naive_bayes(
    X_train: Sequence[Sequence[float]], y_train: Sequence[Any], X_test: Sequence[Sequence[float]]
) -> list[Any]:
    """The label of each test row: prior n_k / n, population variance plus exactly 1e-9, highest posterior wins."""
    model = GaussianNB(var_smoothing=1e-9, smoothing="absolute").fit(X_train, y_train)
    return [] if isinstance(X_test, list | tuple) and not X_test else model.predict(X_test).tolist()
