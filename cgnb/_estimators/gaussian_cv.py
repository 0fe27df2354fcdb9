"""This module has GaussianNBCV. The search that it runs is in cgnb/_tuning/smoothing.py."""

from __future__ import annotations

from typing import Any, Self

from numpy.typing import ArrayLike

from .._data.aliases import ColumnLike, PriorsLike, TableLike
from .._data.checks import Settings, check_choice, check_priors
from .._encoding.reader import Reader
from .._families.tuned import TunedGaussian
from .._model.model import Recipe
from .._tuning.smoothing import search_smoothing
from .gaussian import MISSING, GaussianEstimator
from .protocol import fitted
from .splitting import CrossValidated


class GaussianNBCV(CrossValidated, GaussianEstimator):
    """Gaussian naive Bayes that chooses its smoothing, its pooling and a temperature by held-out log-loss.

    The temperature divides the log-likelihoods, which tempers naive Bayes's overconfidence and leaves the priors
    alone. It predicts as fast as GaussianNB. It needs all its rows at once: to go on learning, use
    `GaussianNB(**model.best_params_)`.

    Parameters
    ----------
    cv : int, splitter or iterable, default=5
        A number of stratified folds, which are not shuffled, and in which the copies of a row stay together; a
        scikit-learn splitter; or (train, test) pairs of row numbers.
    priors : array-like of shape (n_classes,), dict by label or "uniform", optional
        One probability for each class, in sorted order. By default, each class's share of the weight.
    missing : {"raise", "ignore"}, default="raise"
        "ignore" leaves NaN, None, `pd.NA`, masked cells and absent dict keys out of training and prediction, so
        a row with nothing observed gets the prior. Infinity is still an error.
    n_jobs : int, optional
        The most threads that a large call uses. None or -1 is every usable core, and -2 all but one. It never
        changes an answer.

    Attributes
    ----------
    best_params_ : dict
        The chosen arguments of GaussianNB.
    temperature_ : float
        What the log-likelihoods are divided by, in probabilities and in `explain`. `predict_joint_log_proba`
        and `score_samples` are untempered.
    cv_results_ : dict
        For each candidate: "params", "param_*", its best "temperature", "mean_test_score" (minus the log-loss)
        and "rank_test_score".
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
    GaussianNB : The same model, with stated arguments.

    Examples
    --------
    Ten copies of one feature count its evidence ten times, and the temperature undoes most of that:

    >>> import numpy as np
    >>> from cgnb import GaussianNBCV
    >>> y = np.arange(400) % 2
    >>> X = np.tile(np.random.RandomState(0).normal(y)[:, None], 10)
    >>> model = GaussianNBCV().fit(X, y)
    >>> 5 < model.temperature_ < 15
    True
    """

    _recipe = Recipe(Reader("GaussianNBCV", takes_sparse=True), TunedGaussian)

    best_params_ = fitted[Settings](lambda model: model.family.best_params, "The chosen arguments of GaussianNB.")
    temperature_ = fitted[float](lambda model: model.family.temperature, "What the log-likelihoods are divided by.")
    cv_results_ = fitted[Settings](
        lambda model: model.family.search.results, "Each candidate's best temperature and score."
    )

    def __init__(
        self, cv: Any = 5, *, priors: PriorsLike = None, missing: str = "raise", n_jobs: int | None = None
    ) -> None:
        self.cv = cv
        self.priors = priors
        self.missing = missing
        self.n_jobs = n_jobs

    def _settings(self) -> Settings:
        return {"priors": check_priors(self.priors), "missing": check_choice("missing", self.missing, MISSING)}

    def fit(
        self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Choose among the candidates, and learn from all the rows.

        Parameters
        ----------
        X : array-like, table, stream or sparse matrix of shape (n_rows, n_features)
            The rows, in any form that GaussianNB takes. A stream is collected in memory.
        y : array-like of shape (n_rows,), or the name of a column of X
            The labels: integers, strings, bools, whole floats or categoricals. They come back as they went in.
        sample_weight : array-like of shape (n_rows,), or the name of a column of X, optional
            Frequencies, not negative: a weight of 2 is the row twice, and 0 leaves it out.
        groups : array-like of shape (n_rows,), or the name of a column of X, optional
            Rows of one group, such as a customer, are held out together. A splitter in `cv` is given them instead.

        Returns
        -------
        self
            This estimator.
        """
        batch, groups = self._batch_and_groups(X, y, sample_weight, groups)
        untuned = self._summarise([batch])
        untuned.check_priors()
        untuned.priors.check_possible()
        return self._adopt(search_smoothing(untuned, batch, self._splits(X, groups, batch), self.n_jobs))
