"""This module has GaussianNB, and `gaussian_naive_bayes`, which takes and returns lists.

GaussianNB inherits `fit` from streaming.py, and `predict` from base.py.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._data.aliases import PriorsLike
from .._data.batch import Schema
from .._data.checks import (
    Array,
    Settings,
    check_choice,
    check_floats,
    check_number,
    check_number_or_each,
    check_priors,
    check_size,
    check_whole,
    or_auto,
)
from .._data.labels import Classes, encode
from .._data.tables import Columns
from .._encoding.encoder import Encoder
from .._encoding.reader import Reader
from .._families.gaussian import RULES, Gaussian, Smoothed
from .._families.given import GivenNormals
from .._families.priors import in_order
from .._model.model import Model, Part, Recipe
from .._statistics.moments import COUNT, MEAN, VARIANCE, Moments
from .base import DensityEstimator
from .naive import NaiveEstimator
from .protocol import fitted
from .streaming import StreamingEstimator

SMOOTHINGS = tuple(RULES)
MISSING = ("raise", "ignore")


class GaussianEstimator(NaiveEstimator, DensityEstimator):
    """This class has what GaussianNB and GaussianNBCV share once they are fitted."""

    missing: str

    theta_ = fitted[Array](lambda model: model.family.smoothed.means, "Each class's mean of each feature.")
    var_ = fitted[Array](
        lambda model: model.family.smoothed.variances, "Each class's smoothed variance of each feature."
    )
    epsilon_ = fitted[float | Array](
        lambda model: model.family.epsilon, "What smoothing added: a number, or one for each feature."
    )

    def _input_tags(self) -> dict[str, bool]:
        return {"sparse": True, "allow_nan": self.missing == "ignore"}

    def sample(
        self, n: int, random_state: int | np.random.Generator | np.random.RandomState | None = None
    ) -> tuple[Array, Array]:
        """Draw rows and their labels from the model.

        Parameters
        ----------
        n : int
            How many.
        random_state : int, Generator or RandomState, optional
            A seed, or a source of random numbers.

        Returns
        -------
        X : ndarray of shape (n, n_features)
            The rows.
        y : ndarray of shape (n,)
            Their labels, drawn by the priors.
        """
        model, n = self._finish_model(), check_whole("n", n, 0)
        model.check_ready()
        rng = random_state if isinstance(random_state, np.random.RandomState) else np.random.default_rng(random_state)
        priors = np.exp(model.log_priors)
        codes = rng.choice(len(priors), n, p=priors / priors.sum())
        means, variances, _ = model.family.smoothed
        X = means[codes] + np.sqrt(variances)[codes] * rng.standard_normal((n, means.shape[1]))
        return X, model.classes.array[codes]


class GaussianNB(GaussianEstimator, StreamingEstimator):
    """Gaussian naive Bayes: within each class, every feature is normal and independent of the others.

    It trains in one pass, learns in batches, and takes sparse input and missing values. On ordinary data the
    defaults give scikit-learn's model. Sums are float64 and never taken about zero, so timestamps and large float32
    arrays keep their digits. As an experiment, it also takes CuPy arrays and CUDA tensors, on their device.

    Parameters
    ----------
    priors : array-like of shape (n_classes,), dict by label or "uniform", optional
        One probability for each class, in sorted order. By default, each class's share of the weight.
    var_smoothing : "auto", float or array-like of shape (n_features,), default="auto"
        The amount s by which `smoothing` keeps variances away from 0. "auto" is 1e-9, and gives way where that would
        decide the answer: if a wide feature's share would swamp the others, each gets its own. A class that has few
        rows, or is nearly constant in a feature such as a rare flag or an amount that is mostly 0, takes a variance
        from the other classes. A number is used as it is.
    smoothing : {"max", "feature", "absolute", "floor"}, default="max"
        What is done to each variance:

        - "max" adds s times the largest overall variance of any feature.
        - "feature" adds s times the feature's own overall variance, so that units do not matter.
        - "absolute" adds s.
        - "floor" raises it to s, if it is lower.
    pooling : float, default=0.0
        A share p from 0 to 1, applied before smoothing: a variance becomes (1 - p) times itself plus p times
        the pooled within-class variance. It steadies classes that have few rows.
    ddof : {0, 1}, default=0
        1 applies Bessel's correction to the variances.
    missing : {"raise", "ignore"}, default="raise"
        "ignore" leaves NaN, None, `pd.NA`, masked cells and absent dict keys out of training and prediction, so
        a row with nothing observed gets the prior. Infinity is still an error. A feature that a class never saw
        takes its overall moments, and one that no class saw is left out.
    half_life : float, optional
        In rows. A row's weight halves with each `half_life` later rows, so that the model follows a drifting stream.
    n_jobs : int, optional
        The most threads that a large call uses. None or -1 is every usable core, and -2 all but one. It never
        changes an answer.

    Attributes
    ----------
    theta_ : ndarray of shape (n_classes, n_features)
        The means.
    var_ : ndarray of shape (n_classes, n_features)
        The variances, smoothed.
    epsilon_ : float or ndarray of shape (n_features,)
        What smoothing added to the variances.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    class_count_ : ndarray of shape (n_classes,)
        The weight seen of each class.
    class_prior_ : ndarray of shape (n_classes,)
        Each class's probability. It can be assigned, while any other edit of a fitted attribute raises.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the separation between the classes. They sum to 1.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had them and all were text.
    n_parameters_ : int
        The number of free parameters.

    See Also
    --------
    GaussianNBCV : Chooses the smoothing and pooling, and tempers the probabilities.
    KernelNB : For features that are skewed or have several peaks.
    MixedNB : For a table that also has text.

    Examples
    --------
    >>> from cgnb import GaussianNB
    >>> X = [[150, 7.0], [170, 7.5], [160, 7.8], [90, 5.5], [110, 6.0], [95, 6.2]]
    >>> y = ["apple", "apple", "apple", "lime", "lime", "lime"]
    >>> model = GaussianNB().fit(X, y)
    >>> model.predict([[155, 7.2], [100, 5.8]]).tolist()
    ['apple', 'lime']
    >>> model.predict_proba([[130, 6.6]]).round(2)
    array([[0.44, 0.56]])

    It can go on learning, and leave out what is missing:

    >>> model = GaussianNB(missing="ignore").fit(X, y).partial_fit([[105, None]], ["lime"])
    >>> model.class_count_
    array([3., 4.])
    >>> model.predict_one([None, 5.8])
    'lime'
    """

    _recipe = Recipe(Reader("GaussianNB", takes_sparse=True), Gaussian)
    _takes_device_arrays = True

    def __init__(
        self,
        *,
        priors: PriorsLike = None,
        var_smoothing: ArrayLike | str = "auto",
        smoothing: str = "max",
        pooling: float = 0.0,
        ddof: int = 0,
        missing: str = "raise",
        half_life: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing
        self.smoothing = smoothing
        self.pooling = pooling
        self.ddof = ddof
        self.missing = missing
        self.half_life = half_life
        self.n_jobs = n_jobs

    def _settings(self) -> Settings:
        return {
            **super()._settings(),
            "priors": check_priors(self.priors),
            "var_smoothing": or_auto(check_number_or_each, "var_smoothing", self.var_smoothing),
            "smoothing": check_choice("smoothing", self.smoothing, SMOOTHINGS),
            "pooling": check_number("pooling", self.pooling, 1),
            "ddof": check_choice("ddof", self.ddof, (0, 1)),
            "missing": check_choice("missing", self.missing, MISSING),
        }

    @classmethod
    def from_parameters(
        cls, means: ArrayLike, variances: ArrayLike, priors: ArrayLike | None = None, classes: ArrayLike | None = None
    ) -> Self:
        """Build a model that predicts with exactly these values. It has no statistics, so it cannot learn more.

        Parameters
        ----------
        means, variances : array-like of shape (n_classes, n_features)
            A row for each class, in the order of `classes` as given.
        priors : array-like of shape (n_classes,), optional
            By default they are equal.
        classes : array-like of shape (n_classes,), optional
            The labels; by default 0, 1, ....

        Returns
        -------
        GaussianNB
            A fitted model.

        Examples
        --------
        >>> from cgnb import GaussianNB
        >>> model = GaussianNB.from_parameters([[0.0], [4.0]], [[1.0], [1.0]], classes=["off", "on"])
        >>> model.predict_proba_one([2.0])
        {'off': 0.5, 'on': 0.5}
        """
        check_size(getattr(means, "size", 0))
        means, variances = check_floats("means", means, 2, signed=True), check_floats("variances", variances, 2)
        if variances.shape != means.shape or not means.size:
            raise ValueError(f"means and variances need one shape, not empty; got {means.shape} and {variances.shape}.")
        n_classes, n_features = means.shape
        labels: Any = range(n_classes) if classes is None else classes
        unsorted = Classes(np.array(list(labels), object))
        stated = np.array(in_order(check_priors(priors), unsorted, complete=True) or [1 / n_classes] * n_classes)
        given = Smoothed(means, variances, np.zeros(n_features))
        return cls()._adopt_given(given, stated, labels, np.zeros(n_classes), None)

    @classmethod
    def from_sklearn(cls, model: Any) -> Self:
        """Take over a fitted scikit-learn model, with exactly its means, variances and priors.

        It can go on learning, from variances that lack only the digits that adding ``epsilon_`` rounded away.

        Parameters
        ----------
        model : sklearn.naive_bayes.GaussianNB
            A fitted one.

        Returns
        -------
        GaussianNB
            A fitted model.
        """
        if not all(hasattr(model, name) for name in ("theta_", "var_", "class_prior_", "class_count_")):
            raise ValueError(f"Expected a fitted scikit-learn GaussianNB; this {type(model).__name__} is not one.")
        means, variances = check_floats("theta_", model.theta_, 2, signed=True), check_floats("var_", model.var_, 2)
        epsilon = check_floats("epsilon_", np.broadcast_to(model.epsilon_, means.shape[1:])).copy()
        given, priors = Smoothed(means, variances, epsilon), check_floats("class_prior_", model.class_prior_)
        columns = tuple(map(str, model.feature_names_in_)) if hasattr(model, "feature_names_in_") else None
        estimator = cls(priors=model.priors, var_smoothing=model.var_smoothing)
        estimator._adopt_given(given, priors, model.classes_, check_floats("class_count_", model.class_count_), columns)
        if model.priors is not None and not np.array_equal(estimator.class_prior_, priors):
            estimator.class_prior_ = priors  # They were assigned after training, or rounded to float32.
        return estimator

    def to_sklearn(self) -> Any:
        """Give a scikit-learn model with these means, variances and priors.

        Returns
        -------
        sklearn.naive_bayes.GaussianNB
            A fitted one, which shares no memory with this.
        """
        from sklearn.naive_bayes import GaussianNB

        model = self._finish_model()
        model.check_ready()
        means, variances, _ = model.family.smoothed
        priors = np.where(model.class_weights > 0, model.priors.values, 0)
        stated = model.priors.stated or (None if model.weight.any() else priors)
        amount = model.family.smoothing.amount
        theirs = GaussianNB(priors=copy.copy(stated), var_smoothing=amount if type(amount) is float else 1e-9)
        theirs.classes_, theirs.class_count_ = model.classes.array.copy(), model.weight.copy()
        # A variance of 0 is left only where it cannot matter, but scikit-learn would divide by it.
        theirs.theta_, theirs.var_ = means.copy(), np.where(variances > 0, variances, 1)
        theirs.class_prior_, theirs.n_features_in_ = priors, means.shape[1]
        theirs.epsilon_ = model.family.epsilon + 0  # Adding 0 copies an array, and leaves a number a number.
        if model.encoder.named:
            theirs.feature_names_in_ = np.array(model.encoder.schema.columns, object)
        return theirs

    def _adopt_given(self, given: Smoothed, priors: Array, classes: object, weight: Array, columns: Columns) -> Self:
        """Take on a model that predicts with exactly the given means and variances, each classes x features.

        `priors`, `classes` and `weight` have one item for each class, in the same order, which need not be sorted.
        """
        n_classes, n_features = given.means.shape
        labels = encode(classes, "classes")
        if not labels.codes.n_rows == len(labels.classes) == len(priors) == n_classes:
            raise ValueError(
                f"The means have {n_classes} rows, so as many distinct classes and priors are needed; got "
                f"{labels.codes.n_rows} classes ({len(labels.classes)} distinct) and {len(priors)} priors."
            )
        order = np.argsort(labels.codes.array())
        means, variances, epsilon = given.means[order], given.variances[order], given.epsilon
        values = np.zeros((n_classes, 4, n_features))
        values[:, COUNT], values[:, MEAN] = weight[order, None], means
        values[:, VARIANCE] = np.maximum(variances - epsilon, 0)
        settings, moments = self._settings(), Moments(weight[order], values)
        encoder = Encoder.of(self._recipe.reader, Schema(n_features, columns), settings)
        parts = (Part(Gaussian, np.arange(n_features), moments),)
        kept = GivenNormals(*(np.array(each, float, order="C") for each in (means, variances, epsilon, priors[order])))
        return self._adopt(Model(self._recipe, settings, encoder, labels.classes, moments.weight, parts, given=kept))


def gaussian_naive_bayes(
    X_train: Sequence[Sequence[float]], y_train: Sequence[Any], X_test: Sequence[Sequence[float]]
) -> list[Any]:
    """Train Gaussian naive Bayes and label some rows: lists in, a list out.

    The priors are the classes' shares of the rows, and each population variance gets exactly 1e-9 added.

    Parameters
    ----------
    X_train : list of list of float
        The training rows.
    y_train : list
        Their labels.
    X_test : list of list of float
        The rows to label.

    Returns
    -------
    list
        The most probable label of each, as a plain Python value.

    Examples
    --------
    >>> from cgnb import gaussian_naive_bayes
    >>> gaussian_naive_bayes([[1.0], [2.0], [8.0], [9.0]], [0, 0, 1, 1], [[1.5], [7.0]])
    [0, 1]
    """
    model = GaussianNB(var_smoothing=1e-9, smoothing="absolute").fit(X_train, y_train)
    return [] if isinstance(X_test, list | tuple) and not X_test else model.predict(X_test).tolist()
