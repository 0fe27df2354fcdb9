"""Quadratic and linear discriminant analysis, with scikit-learn's arguments."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .._data.checks import PRIOR_TOLERANCE, Array, check_shares, choice, flag, number, whole
from .._likelihoods.discriminant import DiscriminantSnapshot, LinearSnapshot, QuadraticSnapshot
from .._likelihoods.scoring import JOINT, LOG_PROBA
from .._likelihoods.snapshot import Settings
from .._runtime.reporting import warn
from .._terms.quadratic import LOG_TWO_PI
from .attributes import fitted
from .base import Estimator
from .streaming import StreamingEstimator

D = TypeVar("D", bound=DiscriminantSnapshot)


class DiscriminantAnalysis(StreamingEstimator[D]):
    _solvers: ClassVar[tuple[str, ...]]
    solver: str
    shrinkage: float | str | None
    priors: ArrayLike | None
    store_covariance: bool
    tol: float
    covariance_estimator: object
    ddof: int

    means_ = fitted[Array](lambda snapshot: snapshot.statistics.means, "Each class's mean of each feature.")
    priors_ = Estimator.class_prior_

    def _settings(self) -> Settings:
        if self.covariance_estimator is not None:
            raise ValueError("covariance_estimator needs the raw rows, which cgnb does not keep. Use shrinkage.")
        shrinkage = self.shrinkage
        if isinstance(shrinkage, str):
            choice("shrinkage, if it is text,", shrinkage, ("auto",))
        elif shrinkage is not None:
            shrinkage = number("shrinkage", shrinkage, 1)
        priors = check_shares("priors", self.priors)
        if priors and abs(sum(priors) - 1) > PRIOR_TOLERANCE:
            warn("The priors do not sum to 1. Renormalizing")
            priors = (np.array(priors) / sum(priors)).tolist()
        return {
            "solver": choice("solver", self.solver, self._solvers),
            "shrinkage": shrinkage,
            "priors": priors,
            "store_covariance": flag("store_covariance", self.store_covariance),
            "tol": number("tol", self.tol),
            "ddof": choice("ddof", self.ddof, (0, 1)),
        }


class QuadraticDiscriminantAnalysis(DiscriminantAnalysis[QuadraticSnapshot]):
    """A normal distribution with its own full covariance for each class.

    Parameters
    ----------
    shrinkage : s from 0 to 1, for (1 - s) x the covariance + s x its mean variance x I; or "auto" for Ledoit-Wolf's
    reg_param : r from 0 to 1, applied last: (1 - r) x the covariance + r x I
    tol : a covariance is singular if its correlation matrix has an eigenvalue below tol**2
    store_covariance : whether `covariance_` exists
    solver, covariance_estimator : scikit-learn's; the first changes nothing, and the second must be None
    priors, ddof, n_jobs : as for GaussianNB
    """

    _snapshot_type = QuadraticSnapshot
    _solvers = ("svd", "eigen")

    covariance_ = fitted[tuple[Array, ...]](
        lambda snapshot: snapshot.covariances if snapshot.settings["store_covariance"] else None,
        "Each class's, regularised.",
    )
    scalings_ = fitted[tuple[Array, ...]](lambda snapshot: snapshot.principal_axes[0], "Each covariance's eigenvalues.")
    rotations_ = fitted[tuple[Array, ...]](
        lambda snapshot: snapshot.principal_axes[1], "And its eigenvectors, as columns."
    )

    def __init__(
        self,
        *,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: ArrayLike | None = None,
        reg_param: float = 0.0,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: None = None,
        ddof: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.solver, self.shrinkage, self.priors, self.reg_param = solver, shrinkage, priors, reg_param
        self.store_covariance, self.tol, self.covariance_estimator = store_covariance, tol, covariance_estimator
        self.ddof, self.n_jobs = ddof, n_jobs

    def _settings(self) -> Settings:
        return {**super()._settings(), "reg_param": number("reg_param", self.reg_param, 1)}

    def decision_function(self, X: Any) -> Array:
        """Each class's log joint density without its 2 pi term; for two classes, the log-odds of the second."""
        snapshot = self._snapshot
        if len(snapshot.schema.classes) == 2:
            return np.diff(self._predict(snapshot, X, LOG_PROBA))[:, 0]
        return self._predict(snapshot, X, JOINT) + snapshot.schema.n_features * LOG_TWO_PI / 2


class LinearDiscriminantAnalysis(DiscriminantAnalysis[LinearSnapshot]):
    """Normal distributions that share one full covariance. It also reduces X to its discriminants.

    `n_components` is the most that `transform` gives. Directions in which the correlation matrix has an eigenvalue
    below tol**2 are left out. The other parameters are QuadraticDiscriminantAnalysis's.
    """

    _snapshot_type = LinearSnapshot
    _solvers = ("svd", "lsqr", "eigen")

    coef_ = fitted[Array](lambda snapshot: snapshot.decision_form[0].T, "The weights of `decision_function`.")
    intercept_ = fitted[Array](
        lambda snapshot: snapshot.decision_form[1] - snapshot.centre @ snapshot.decision_form[0],
        "And its constant terms.",
    )
    covariance_ = fitted[Array](
        lambda snapshot: (
            snapshot.pooled(True)
            if snapshot.settings["store_covariance"] or snapshot.settings["solver"] != "svd"
            else None
        ),
        "The classes' covariances, weighted by the `priors` parameter or else by their rows.",
    )
    xbar_ = fitted[Array](lambda snapshot: snapshot.centre, "The class means, weighted by the priors.")
    scalings_ = fitted[Array](lambda snapshot: snapshot.discriminants[0], "The discriminants, as columns.")
    explained_variance_ratio_ = fitted[Array](
        lambda snapshot: snapshot.discriminants[1], "Each one's share of separation."
    )

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: ArrayLike | None = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: None = None,
        *,
        ddof: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.solver, self.shrinkage, self.priors, self.n_components = solver, shrinkage, priors, n_components
        self.store_covariance, self.tol, self.covariance_estimator = store_covariance, tol, covariance_estimator
        self.ddof, self.n_jobs = ddof, n_jobs

    def _settings(self) -> Settings:
        n_components = None if self.n_components is None else whole("n_components", self.n_components, 1)
        return {**super()._settings(), "n_components": n_components}

    def decision_function(self, X: Any) -> Array:
        """X @ coef_.T + intercept_, computed about `xbar_`; for two classes, the log-odds of the second."""
        snapshot = self._snapshot
        weights, offsets = snapshot.decision_form
        scores = snapshot.project(snapshot.reader.table(X, snapshot.schema), weights) + offsets
        return scores[:, 0] if len(snapshot.schema.classes) == 2 else scores

    def transform(self, X: Any) -> Any:
        """X's coordinates along the discriminants. Within a class each has variance 1."""
        snapshot = self._snapshot
        out = snapshot.project(
            snapshot.reader.table(X, snapshot.schema), snapshot.discriminants[0][:, : snapshot.check_components()]
        )
        config = sys.modules["sklearn"].get_config() if "sklearn" in sys.modules else {}
        container = getattr(self, "_sklearn_output_config", {}).get("transform", config.get("transform_output"))
        names = self._names(out.shape[1]).tolist()
        if container == "pandas":
            return import_module("pandas").DataFrame(out, X.index if hasattr(X, "iloc") else None, names)
        return import_module("polars").DataFrame(out, names, orient="row") if container == "polars" else out

    def fit_transform(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Any:
        return self.fit(X, y, sample_weight).transform(X)

    def _names(self, n: int) -> Array:
        return np.array([f"{type(self).__name__.lower()}{i}" for i in range(n)], object)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns that `transform` gives."""
        snapshot = self._snapshot
        if input_features is not None and snapshot.named and tuple(input_features) != snapshot.schema.columns:
            raise ValueError("input_features is not equal to feature_names_in_.")
        if input_features is not None and len(input_features) != snapshot.schema.n_features:
            raise ValueError(f"input_features should have length equal to the {snapshot.schema.n_features} features.")
        return self._names(min(snapshot.check_components(), snapshot.discriminants[0].shape[1]))

    def set_output(self, *, transform: str | None = None) -> Self:
        """Make `transform` return a "pandas" or "polars" frame, or by "default" an array."""
        if choice("transform", transform, (None, "default", "pandas", "polars")):
            self._sklearn_output_config = {"transform": transform}  # sklearn.clone carries this attribute over
        return self
