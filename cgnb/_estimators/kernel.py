"""This module has KernelNB, which gives each class and feature a kernel density."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from .._data.aliases import PriorsLike
from .._data.checks import Array, Settings, check_choice, check_number_or_each, check_priors
from .._encoding.reader import Reader
from .._families.kernel import KernelDensity
from .._model.model import Recipe
from .base import DensityEstimator
from .gaussian import MISSING
from .naive import NaiveEstimator
from .protocol import fitted
from .streaming import StreamingEstimator


class KernelNB(NaiveEstimator, DensityEstimator, StreamingEstimator):
    """Naive Bayes with a kernel density for each class and feature.

    It learns each feature's shape, so it suits numbers that are skewed, zero-heavy or many-peaked. It keeps
    histograms and not rows: its size is bounded, and it learns in batches.

    Sample weights that are all whole numbers are frequencies. Any others leave each class its effective number of
    rows, so weights that balance the classes change only the priors. A saved model holds a value only if five rows
    share it, whatever they weigh. So a weight of 5 is not quite five copies of the row.

    Parameters
    ----------
    priors : array-like of shape (n_classes,), dict by label or "uniform", optional
        One probability for each class, in sorted order. By default, each class's share of the weight.
    bandwidth : float or array-like of shape (n_features,), optional
        The kernel's standard deviation, in the feature's units. By default it follows the rows: narrow where they
        are dense and wide where they are sparse, so heavy tails and junk values do no harm. A bandwidth
        below the width of the bins, of which a feature usually has 64, adds no detail.
    missing : {"raise", "ignore"}, default="raise"
        "ignore" leaves NaN, None, `pd.NA`, masked cells and absent dict keys out of training and prediction, so
        a row with nothing observed gets the prior. Infinity is still an error.
    half_life : float, optional
        In rows. A row's weight halves with each `half_life` later rows, so that the model follows a drifting stream.
    n_jobs : int, optional
        The most threads that a large call uses. None or -1 is every usable core, and -2 all but one. It never
        changes an answer.

    Attributes
    ----------
    bandwidth_ : ndarray of shape (n_features,)
        Each feature's typical bandwidth, in its own units; 0 if it is constant.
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
        Absent, since a kernel density has no fixed number of parameters.

    See Also
    --------
    GaussianNB : Faster, for features that are roughly normal.

    Examples
    --------
    A class with two peaks, on either side of another:

    >>> from cgnb import KernelNB
    >>> X = [[0.9], [1.1], [8.9], [9.1], [4.8], [4.9], [5.1], [5.2]]
    >>> model = KernelNB(bandwidth=0.5).fit(X, ["edge"] * 4 + ["middle"] * 4)
    >>> model.predict([[1.0], [5.0], [9.0]]).tolist()
    ['edge', 'middle', 'edge']
    """

    _recipe = Recipe(Reader("KernelNB"), KernelDensity)

    bandwidth_ = fitted[Array](lambda model: model.family.bandwidths, "Each feature's bandwidth; 0 if it is constant.")

    def __init__(
        self,
        *,
        priors: PriorsLike = None,
        bandwidth: ArrayLike | None = None,
        missing: str = "raise",
        half_life: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.priors = priors
        self.bandwidth = bandwidth
        self.missing = missing
        self.half_life = half_life
        self.n_jobs = n_jobs

    def _settings(self) -> Settings:
        bandwidth = None if self.bandwidth is None else check_number_or_each("bandwidth", self.bandwidth)
        if bandwidth is not None and not np.all(bandwidth):
            raise ValueError("bandwidth must be above 0, or None to choose it from the data.")
        missing = check_choice("missing", self.missing, MISSING)
        return {**super()._settings(), "priors": check_priors(self.priors), "bandwidth": bandwidth, "missing": missing}

    def _input_tags(self) -> dict[str, bool]:
        return {"allow_nan": self.missing == "ignore"}
