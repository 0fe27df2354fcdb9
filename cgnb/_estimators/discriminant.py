"""This module has quadratic and linear discriminant analysis, with scikit-learn's arguments."""

from __future__ import annotations

import sys
from functools import partial
from importlib import import_module
from typing import Any, ClassVar, Self

import numpy as np

from .._data.aliases import ColumnLike, PriorsLike, TableLike
from .._data.checks import (
    PRIOR_TOLERANCE,
    Array,
    Settings,
    check_choice,
    check_flag,
    check_number,
    check_shares,
    check_whole,
    normalise_priors,
    or_auto,
    total_of,
)
from .._data.frames import is_pandas
from .._data.streams import is_stream
from .._encoding.reader import Reader, named_columns
from .._families.discriminant import QuadraticDiscriminant
from .._families.linear_discriminant import LinearDiscriminant
from .._model.discriminants import decision_scores, project
from .._model.model import Model, Recipe
from .._runtime.threads import check_n_jobs
from .._runtime.warnings import warn
from .base import DensityEstimator, Estimator
from .protocol import fitted
from .streaming import StreamingEstimator


class DiscriminantAnalysis(DensityEstimator, StreamingEstimator):
    """This class has the parameters and methods that both analyses share."""

    _solvers: ClassVar[tuple[str, ...]]
    _named_shrinkages: ClassVar[tuple[str, ...]]
    solver: str
    shrinkage: float | str | None
    priors: PriorsLike
    store_covariance: bool
    tol: float | str
    covariance_estimator: object
    ddof: int

    means_ = fitted[Array](lambda model: model.family.statistics.means, "Each class's mean of each feature.")
    priors_ = Estimator.class_prior_

    def _settings(self) -> Settings:
        if self.covariance_estimator is not None:
            raise ValueError("covariance_estimator needs the raw rows, which cgnb does not keep. Use shrinkage.")
        shrinkage = self.shrinkage
        if isinstance(shrinkage, str):
            check_choice("shrinkage, if it is text,", shrinkage, self._named_shrinkages)
        elif shrinkage is not None:
            shrinkage = check_number("shrinkage", shrinkage, 1)
        priors = check_shares("priors", self.priors)
        if abs((total := total_of(priors)) - 1) > PRIOR_TOLERANCE:
            warn("The priors do not sum to 1. Renormalizing")
            priors = normalise_priors(priors, total)
        return {
            **super()._settings(),
            "solver": check_choice("solver", self.solver, self._solvers),
            "shrinkage": shrinkage,
            "priors": priors,
            "store_covariance": check_flag("store_covariance", self.store_covariance),
            "tol": or_auto(partial(check_number, most=1e150), "tol", self.tol),
            "ddof": check_choice("ddof", self.ddof, (0, 1)),
        }

    def _needs_all_rows(self) -> bool:
        """Return whether the shrinkage is Ledoit and Wolf's, which is estimated from all the rows at once."""
        return self.shrinkage == "auto"

    def decision_function(self, X: TableLike) -> Array:
        """Give each class's score. The highest is always that of `predict`'s label.

        In linear analysis a score is `X @ coef_.T + intercept_`, computed so that large means lose no digits. In
        quadratic analysis it is the log joint density, without its 2 pi term. A row whose scores are so large that
        float64 would round the winner's lead away has them all shifted, so that the best is 0.

        Parameters
        ----------
        X : array-like or table of shape (n_rows, n_features)
            The rows, in any form that `fit` takes, with the columns that the model was trained on.

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or (n_rows,) for two classes
            For two classes, the log-odds of the second.
        """
        model = self._finish_model()
        check_n_jobs(self.n_jobs)
        return model.encoder.apply(lambda table: decision_scores(model, table, self.n_jobs), X)


class QuadraticDiscriminantAnalysis(DiscriminantAnalysis):
    """A normal distribution for each class, each with its own full covariance.

    It suits correlated features, with many rows for each class. A singular covariance is a `LinAlgError` that names
    the class: `fit` and prediction raise it, while `partial_fit` may pass through it.

    Parameters
    ----------
    solver : {"svd", "eigen"}, default="svd"
        scikit-learn's argument. It changes no answer.
    shrinkage : float or "auto", optional
        A share s from 0 to 1: a covariance becomes (1 - s) times itself plus s times its mean variance times I.
        "auto" is Ledoit and Wolf's estimate, which needs all the rows at once.
    priors : array-like of shape (n_classes,), dict by label or "uniform", optional
        One probability for each class, in sorted order. By default, each class's share of the weight. Priors
        that do not sum to 1 are scaled, with a warning.
    reg_param : float, default=0.0
        A share r from 0 to 1, applied last: a covariance becomes (1 - r) times itself plus r times I.
    store_covariance : bool, default=False
        Whether `covariance_` exists.
    tol : float, default=1e-4
        A covariance is singular if its correlation matrix has an eigenvalue below `tol**2`.
    covariance_estimator : None
        scikit-learn's argument. Anything else is refused, since it would need the raw rows.
    ddof : {0, 1}, default=0
        1 applies Bessel's correction to the covariances, as R's MASS does.
    half_life : float, optional
        In rows. A row's weight halves with each `half_life` later rows, so that the model follows a drifting stream.
    n_jobs : int, optional
        The most threads that a large call uses. None or -1 is every usable core, and -2 all but one. It does
        not limit NumPy's matrix algebra.

    Attributes
    ----------
    covariance_ : tuple of ndarray
        Each class's regularised covariance. Only with `store_covariance=True`.
    scalings_ : tuple of ndarray
        Each covariance's eigenvalues.
    rotations_ : tuple of ndarray
        Each covariance's eigenvectors, as columns.
    means_ : ndarray of shape (n_classes, n_features)
        The class means.
    priors_ : ndarray of shape (n_classes,)
        Another name for `class_prior_`.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    class_count_ : ndarray of shape (n_classes,)
        The weight seen of each class.
    class_prior_ : ndarray of shape (n_classes,)
        Each class's probability. It can be assigned, while any other edit of a fitted attribute raises.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had them and all were text.
    n_parameters_ : int
        The number of free parameters.

    See Also
    --------
    LinearDiscriminantAnalysis : One covariance for all the classes, which needs fewer rows.

    Examples
    --------
    >>> from cgnb import QuadraticDiscriminantAnalysis
    >>> X = [[-2, -1], [-1, -1], [-3, -2], [1, 1], [2, 1], [3, 2]]
    >>> y = [1, 1, 1, 2, 2, 2]
    >>> QuadraticDiscriminantAnalysis().fit(X, y).predict([[-0.8, -1]]).tolist()
    [1]
    """

    _recipe = Recipe(Reader("QuadraticDiscriminantAnalysis"), QuadraticDiscriminant)
    _solvers = ("svd", "eigen")
    _named_shrinkages = ("auto",)

    covariance_ = fitted[tuple[Array, ...]](
        lambda model: model.family.covariances if model.settings["store_covariance"] else None,
        "Each class's regularised covariance.",
    )
    scalings_ = fitted[tuple[Array, ...]](
        lambda model: model.family.principal_axes[0], "Each covariance's eigenvalues."
    )
    rotations_ = fitted[tuple[Array, ...]](
        lambda model: model.family.principal_axes[1], "Each covariance's eigenvectors, as columns."
    )

    def __init__(
        self,
        *,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: PriorsLike = None,
        reg_param: float = 0.0,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: None = None,
        ddof: int = 0,
        half_life: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.reg_param = reg_param
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator
        self.ddof = ddof
        self.half_life = half_life
        self.n_jobs = n_jobs

    def _settings(self) -> Settings:
        return {**super()._settings(), "reg_param": check_number("reg_param", self.reg_param, 1)}


class LinearDiscriminantAnalysis(DiscriminantAnalysis):
    """A normal distribution for each class, all with one full covariance.

    It suits correlated features with few rows for each class. `transform` reduces X to the directions that separate
    the classes. With fewer rows than features, as in genomics, it keeps a low-rank form of the covariance.

    On ordinary data the defaults give scikit-learn's model. Where that would lose what separates the classes, they
    shrink the covariance or keep a direction that `tol` would drop. Stating either `shrinkage` or `tol` ends both.

    Parameters
    ----------
    solver : {"svd", "lsqr", "eigen"}, default="svd"
        scikit-learn's argument. It changes no prediction. With "eigen", `transform` always gives `n_components`
        columns; otherwise it gives fewer if the class means span fewer directions.
    shrinkage : "adaptive", "auto", float or None, default="adaptive"
        A share s from 0 to 1: a covariance becomes (1 - s) times itself plus s times its mean variance times I.
        "auto" is Ledoit and Wolf's estimate, which needs all the rows at once. "adaptive" is none, unless there are
        under 2.5 rows for each feature: it then draws the correlations towards 0, and streams. None is always none.
    priors : array-like of shape (n_classes,), dict by label or "uniform", optional
        One probability for each class, in sorted order. By default, each class's share of the weight. Priors
        that do not sum to 1 are scaled, with a warning.
    n_components : int, optional
        The most columns that `transform` gives. By default the lesser of n_classes - 1 and n_features.
    store_covariance : bool, default=False
        Whether `covariance_` exists with `solver="svd"`. With the other solvers it does, up to 16,384 features.
    tol : "auto" or float, default="auto"
        Directions in which the correlation matrix has an eigenvalue below `tol**2` are left out. "auto" is 1e-4,
        but keeps those that separate the classes, such as the time between two timestamps.
    covariance_estimator : None
        scikit-learn's argument. Anything else is refused, since it would need the raw rows.
    ddof : {0, 1}, default=0
        1 applies Bessel's correction to the covariances, as R's MASS does.
    half_life : float, optional
        In rows. A row's weight halves with each `half_life` later rows, so that the model follows a drifting stream.
    n_jobs : int, optional
        The most threads that a large call uses. None or -1 is every usable core, and -2 all but one. It does
        not limit NumPy's matrix algebra.

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
        The weights of `decision_function`.
    intercept_ : ndarray of shape (n_classes,), or (1,) for two classes
        Its constant terms.
    covariance_ : ndarray of shape (n_features, n_features)
        The classes' covariances, weighted by `priors` or else by their rows. See `store_covariance`.
    xbar_ : ndarray of shape (n_features,)
        The mean of the class means, weighted by the priors.
    scalings_ : ndarray of shape (n_features, n_discriminants)
        The discriminants, as columns.
    explained_variance_ratio_ : ndarray
        Each discriminant's share of the variance between the classes.
    means_ : ndarray of shape (n_classes, n_features)
        The class means.
    priors_ : ndarray of shape (n_classes,)
        Another name for `class_prior_`.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    class_count_ : ndarray of shape (n_classes,)
        The weight seen of each class.
    class_prior_ : ndarray of shape (n_classes,)
        Each class's probability. It can be assigned, while any other edit of a fitted attribute raises.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had them and all were text.
    n_parameters_ : int
        The number of free parameters.

    See Also
    --------
    QuadraticDiscriminantAnalysis : A covariance for each class.

    Examples
    --------
    >>> from cgnb import LinearDiscriminantAnalysis
    >>> X = [[-2, -1], [-1, -1], [-3, -2], [1, 1], [2, 1], [3, 2]]
    >>> y = [1, 1, 1, 2, 2, 2]
    >>> model = LinearDiscriminantAnalysis().fit(X, y)
    >>> model.predict([[-0.8, -1]]).tolist()
    [1]
    >>> model.transform(X).shape
    (6, 1)
    """

    _recipe = Recipe(Reader("LinearDiscriminantAnalysis"), LinearDiscriminant)
    _solvers = ("svd", "lsqr", "eigen")
    _named_shrinkages = ("adaptive", "auto")

    coef_ = fitted[Array](lambda model: model.family.decision_form[0].T, "The weights of `decision_function`.")
    intercept_ = fitted[Array](
        lambda model: model.family.decision_form[1] - model.family.centre @ model.family.decision_form[0],
        "The constant terms of `decision_function`.",
    )
    covariance_ = fitted[Array](
        lambda model: model.family.stored_covariance,
        "The classes' covariances, weighted by the `priors` parameter or else by their rows.",
    )
    xbar_ = fitted[Array](lambda model: model.family.centre, "The class means, weighted by the priors.")
    scalings_ = fitted[Array](lambda model: model.family.discriminants[0], "The discriminants, as columns.")
    explained_variance_ratio_ = fitted[Array](
        lambda model: model.family.discriminants[1], "Each discriminant's share of separation."
    )

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: float | str | None = "adaptive",
        priors: PriorsLike = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float | str = "auto",
        covariance_estimator: None = None,
        *,
        ddof: int = 0,
        half_life: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.n_components = n_components
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator
        self.ddof = ddof
        self.half_life = half_life
        self.n_jobs = n_jobs

    def _settings(self) -> Settings:
        n_components = None if self.n_components is None else check_whole("n_components", self.n_components, 1)
        return {**super()._settings(), "n_components": n_components}

    def _adopt(self, model: Model) -> Self:
        """End a `fit`, after checking that the model has as many discriminants as `n_components` asks for."""
        model.check().check_ready()
        model.family.check_components()
        return super()._adopt(model)

    def transform(self, X: TableLike) -> Any:
        """Give X's coordinates along the discriminants. Within a class, each has variance 1.

        Parameters
        ----------
        X : array-like, table, stream or sparse matrix of shape (n_rows, n_features)
            The rows, in any form that `fit` takes, with the columns that the model was trained on.

        Returns
        -------
        ndarray of shape (n_rows, n_components)
            Or the frame that `set_output` asks for.
        """
        model = self._finish_model()
        check_n_jobs(self.n_jobs)
        out = model.encoder.apply(lambda table: project(model, table, self.n_jobs), X)
        config = sys.modules["sklearn"].get_config() if "sklearn" in sys.modules else {}
        container = getattr(self, "_sklearn_output_config", {}).get("transform", config.get("transform_output"))
        if container not in ("pandas", "polars"):
            return out
        names = self._names(out.shape[1]).tolist()
        if container == "pandas":
            return import_module("pandas").DataFrame(out, X.index if is_pandas(X) else None, names)
        return import_module("polars").DataFrame(out, names, orient="row")

    def fit_transform(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike | None = None) -> Any:
        """Learn from these rows alone, and transform them.

        Parameters
        ----------
        X : array-like, table, stream or sparse matrix of shape (n_rows, n_features)
            The rows, in any form that `fit` takes. A stream is collected in memory.
        y : array-like of shape (n_rows,), or the name of a column of X
            Their labels.
        sample_weight : array-like of shape (n_rows,), or the name of a column of X, optional
            Frequencies, not negative: a weight of 2 is the row twice, and 0 leaves it out.

        Returns
        -------
        ndarray of shape (n_rows, n_components)
            What `transform` gives.
        """
        rows: Any = self._recipe.reader.table(X, None, named_columns(y, sample_weight)) if is_stream(X) else X
        return self.fit(rows, y, sample_weight).transform(rows)

    def _names(self, n: int) -> Array:
        """Return the names of the first n columns that `transform` gives."""
        return np.array([f"{type(self).__name__.lower()}{i}" for i in range(n)], object)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the columns that `transform` gives.

        Parameters
        ----------
        input_features : array-like of str, optional
            Only checked against the columns that the model was trained on.

        Returns
        -------
        ndarray of str
            "lineardiscriminantanalysis0", "lineardiscriminantanalysis1", ....
        """
        model = self._finish_model()
        if input_features is not None and model.encoder.named and tuple(input_features) != model.encoder.schema.columns:
            raise ValueError("input_features is not equal to feature_names_in_.")
        if input_features is not None and len(input_features) != model.encoder.schema.n_features:
            raise ValueError(
                f"input_features should have length equal to the {model.encoder.schema.n_features} features."
            )
        return self._names(min(model.family.check_components(), model.family.discriminants[0].shape[1]))

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose what `transform` returns.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"}, optional
            A frame of that library, or by "default" an array. None changes nothing.

        Returns
        -------
        self
            This estimator.
        """
        if check_choice("transform", transform, (None, "default", "pandas", "polars")):
            self._sklearn_output_config = {"transform": transform}  # sklearn.clone carries this attribute over.
        return self
