"""This module has naive Bayes for binary features, counts and categories, with scikit-learn's arguments."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.aliases import PriorsLike
from .._data.checks import (
    Array,
    Settings,
    check_flag,
    check_floats,
    check_number,
    check_number_or_each,
    check_shares,
    check_whole,
)
from .._encoding.reader import Reader
from .._families.base import Family
from .._families.discrete import LEAST_ALPHA, Bernoulli, CodedCategorical, Complement, Multinomial
from .._model.model import Model, Recipe
from .._runtime.warnings import warn
from .base import DensityEstimator
from .naive import NaiveEstimator
from .protocol import fitted
from .streaming import StreamingEstimator


def _recipe_for_counts(owner: str, family: type[Family]) -> Recipe:
    """Return the recipe of an estimator that takes sparse input, and reads a dict's absent keys as zeros."""
    return Recipe(Reader(owner, takes_sparse=True, absent_zeros=True), family, priors_name="class_prior")


@np.errstate(divide="ignore")
def _class_log_prior(model: Model) -> Array:
    return np.log(model.priors.values)


class DiscreteNB(NaiveEstimator, StreamingEstimator):
    """This class has the parameters and attributes that the four discrete estimators share."""

    _poor_score = True

    class_log_prior_ = fitted[Array](_class_log_prior, "The log of `class_prior_`.")
    feature_log_prob_ = fitted[Any](lambda model: model.family.log_probs, "Each class's smoothed log probabilities.")

    def __init__(
        self,
        *,
        alpha: ArrayLike = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: PriorsLike = None,
        half_life: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.half_life = half_life
        self.n_jobs = n_jobs

    def _settings(self) -> Settings:
        alpha, force = check_number_or_each("alpha", self.alpha), check_flag("force_alpha", self.force_alpha)
        if not force and np.min(alpha, initial=1) < LEAST_ALPHA:
            warn(f"alpha too small: with force_alpha=False it is raised to {LEAST_ALPHA}.")
        return {
            **super()._settings(),
            "alpha": alpha,
            "force_alpha": force,
            "fit_prior": check_flag("fit_prior", self.fit_prior),
            "class_prior": check_shares("class_prior", self.class_prior),
        }


class CountingNB(DiscreteNB):
    """This is a discrete estimator whose statistics are each class's sum of each feature."""

    feature_count_ = fitted[Array](
        lambda model: model.family.statistics.values, "Each class's weighted sum of each feature."
    )

    def _input_tags(self) -> dict[str, bool]:
        return {"sparse": True, "positive_only": True}


class MultinomialNB(CountingNB, DensityEstimator):
    """Naive Bayes for counts, such as those of words in a text.

    X may be dense or sparse, and may hold fractions such as tf-idf. A negative value is an error in training, and
    accepted in prediction.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        What is added to every count. With 0, a row that is impossible in every class gets the prior.
    force_alpha : bool, default=True
        False raises an alpha below 1e-10 to that, with a warning.
    fit_prior : bool, default=True
        False gives the classes equal priors.
    class_prior : array-like of shape (n_classes,), dict by label or "uniform", optional
        One prior for each class, in sorted order. It overrides `fit_prior`.
    half_life : float, optional
        In rows. A row's weight halves with each `half_life` later rows, so that the model follows a drifting stream.
    n_jobs : int, optional
        The most threads that a large call uses. None or -1 is every usable core, and -2 all but one. It never
        changes an answer.

    Attributes
    ----------
    feature_count_ : ndarray of shape (n_classes, n_features)
        Each class's weighted sum of each feature.
    feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The log of each feature's smoothed share of its class's counts.
    class_log_prior_ : ndarray of shape (n_classes,)
        The log of `class_prior_`.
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
    ComplementNB : For classes of very unequal size.
    BernoulliNB : Where only a feature's presence counts.

    Examples
    --------
    >>> from cgnb import MultinomialNB
    >>> counts = [[3, 0, 1], [2, 0, 0], [0, 2, 1], [0, 3, 2]]  # of "win", "meeting" and "today"
    >>> labels = ["spam", "spam", "ham", "ham"]
    >>> model = MultinomialNB().fit(counts, labels)
    >>> model.predict_one([2, 0, 1])
    'spam'
    >>> model.feature_count_
    array([[0., 5., 3.],
           [5., 0., 1.]])
    """

    _recipe = _recipe_for_counts("MultinomialNB", Multinomial)


class ComplementNB(CountingNB):
    """Naive Bayes for counts, in classes of very unequal size.

    A class's weights are estimated from the rows of all the other classes. It takes what MultinomialNB takes. As in
    scikit-learn, the priors do not enter the scores.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        What is added to every count.
    force_alpha : bool, default=True
        False raises an alpha below 1e-10 to that, with a warning.
    fit_prior : bool, default=True
        False makes `class_prior_` equal.
    class_prior : array-like of shape (n_classes,), dict by label or "uniform", optional
        What `class_prior_` reports.
    norm : bool, default=False
        True scales each class's weights to sum to 1.
    half_life : float, optional
        In rows. A row's weight halves with each `half_life` later rows, so that the model follows a drifting stream.
    n_jobs : int, optional
        The most threads that a large call uses. None or -1 is every usable core, and -2 all but one. It never
        changes an answer.

    Attributes
    ----------
    feature_count_ : ndarray of shape (n_classes, n_features)
        Each class's weighted sum of each feature.
    feature_all_ : ndarray of shape (n_features,)
        The weighted sum of each feature over all classes.
    feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The weights: minus the log of each feature's smoothed share in the other classes.
    class_log_prior_ : ndarray of shape (n_classes,)
        The log of `class_prior_`.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    class_count_ : ndarray of shape (n_classes,)
        The weight seen of each class.
    class_prior_ : ndarray of shape (n_classes,)
        Each class's probability, which plays no part and so cannot be assigned.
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
    MultinomialNB : The plain model of counts.

    Examples
    --------
    >>> from cgnb import ComplementNB
    >>> counts = [[3, 0, 1], [2, 0, 0], [0, 2, 1], [0, 3, 2]]  # of "win", "meeting" and "today"
    >>> labels = ["spam", "spam", "ham", "ham"]
    >>> ComplementNB().fit(counts, labels).predict([[2, 0, 1], [0, 1, 1]]).tolist()
    ['spam', 'ham']
    """

    _recipe = _recipe_for_counts("ComplementNB", Complement)._replace(priors_count=False)

    feature_all_ = fitted[Array](
        lambda model: model.family.statistics.values.sum(axis=0), "The weighted sum of each feature."
    )

    def __init__(
        self,
        *,
        alpha: ArrayLike = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: PriorsLike = None,
        norm: bool = False,
        half_life: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(alpha=alpha, force_alpha=force_alpha, fit_prior=fit_prior, class_prior=class_prior)
        self.norm = norm
        self.half_life = half_life
        self.n_jobs = n_jobs

    def _settings(self) -> Settings:
        return {**super()._settings(), "norm": check_flag("norm", self.norm)}


class BernoulliNB(CountingNB, DensityEstimator):
    """Naive Bayes for features that are present or absent. An absent feature is evidence too.

    X may be dense or sparse.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        What is added to every count. With 0, a row that is impossible in every class gets the prior.
    force_alpha : bool, default=True
        False raises an alpha below 1e-10 to that, with a warning.
    binarize : float or None, default=0.0
        A cell above this is 1, and any other 0. As in scikit-learn, they are compared in the array's own
        precision, so dtype matters here: float32(0.1) is not above 0.1, but the same value as a float64 is.
        With None, X must lie from 0 to 1 already.
    fit_prior : bool, default=True
        False gives the classes equal priors.
    class_prior : array-like of shape (n_classes,), dict by label or "uniform", optional
        One prior for each class, in sorted order. It overrides `fit_prior`.
    half_life : float, optional
        In rows. A row's weight halves with each `half_life` later rows, so that the model follows a drifting stream.
    n_jobs : int, optional
        The most threads that a large call uses. None or -1 is every usable core, and -2 all but one. It never
        changes an answer.

    Attributes
    ----------
    feature_count_ : ndarray of shape (n_classes, n_features)
        The weight of each class's rows in which each feature is present.
    feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The smoothed log probability that each feature is present.
    class_log_prior_ : ndarray of shape (n_classes,)
        The log of `class_prior_`.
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
    MultinomialNB : Where it matters how often a feature occurs.

    Examples
    --------
    >>> from cgnb import BernoulliNB
    >>> counts = [[3, 0, 1], [2, 0, 0], [0, 2, 1], [0, 3, 2]]  # of "win", "meeting" and "today"
    >>> labels = ["spam", "spam", "ham", "ham"]
    >>> BernoulliNB().fit(counts, labels).predict_proba([[1, 0, 0]]).round(2)
    array([[0.05, 0.95]])
    """

    _recipe = _recipe_for_counts("BernoulliNB", Bernoulli)

    def __init__(
        self,
        *,
        alpha: ArrayLike = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: PriorsLike = None,
        half_life: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(alpha=alpha, force_alpha=force_alpha, fit_prior=fit_prior, class_prior=class_prior)
        self.binarize = binarize
        self.half_life = half_life
        self.n_jobs = n_jobs

    def _settings(self) -> Settings:
        return {
            **super()._settings(),
            "binarize": None if self.binarize is None else check_number("binarize", self.binarize),
        }

    def _input_tags(self) -> dict[str, bool]:
        return {"sparse": True}


class CategoricalNB(DiscreteNB, DensityEstimator):
    """Naive Bayes for features whose categories are coded 0, 1, 2, ....

    Fractions are truncated. In prediction, a code at or above `n_categories_` is skipped, and so is a negative one,
    such as an encoder's -1.

    Parameters
    ----------
    alpha : float, default=1.0
        What is added to every count. With 0, a row that is impossible in every class gets the prior.
    force_alpha : bool, default=True
        False raises an alpha below 1e-10 to that, with a warning.
    fit_prior : bool, default=True
        False gives the classes equal priors.
    class_prior : array-like of shape (n_classes,), dict by label or "uniform", optional
        One prior for each class, in sorted order. It overrides `fit_prior`.
    min_categories : int or array-like of shape (n_features,), optional
        The fewest categories that a feature has. By default, one more than its highest code.
    half_life : float, optional
        In rows. A row's weight halves with each `half_life` later rows, so that the model follows a drifting stream.
    n_jobs : int, optional
        The most threads that a large call uses. None or -1 is every usable core, and -2 all but one. It never
        changes an answer.

    Attributes
    ----------
    category_count_ : tuple of ndarray
        For each feature, the classes x categories weights.
    feature_log_prob_ : tuple of ndarray
        For each feature, the classes x categories smoothed log probabilities.
    n_categories_ : ndarray of shape (n_features,)
        The number of categories of each feature.
    class_log_prior_ : ndarray of shape (n_classes,)
        The log of `class_prior_`.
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
    MixedNB : Takes the categories as text, with no encoder.

    Examples
    --------
    >>> from cgnb import CategoricalNB
    >>> model = CategoricalNB().fit([[0, 2], [0, 1], [1, 0], [1, 1]], ["out", "out", "in", "in"])
    >>> model.n_categories_.tolist()
    [2, 3]
    >>> model.predict_one([0, 7])  # the 7 is skipped
    'out'
    """

    _recipe = Recipe(Reader("CategoricalNB"), CodedCategorical, priors_name="class_prior")

    category_count_ = fitted[tuple[Array, ...]](
        lambda model: model.family.counts, "Classes x categories, for each feature."
    )
    n_categories_ = fitted[Array](
        lambda model: model.family.statistics.sizes, "The number of categories of each feature."
    )

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: PriorsLike = None,
        min_categories: ArrayLike | None = None,
        half_life: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(alpha=alpha, force_alpha=force_alpha, fit_prior=fit_prior, class_prior=class_prior)
        self.min_categories = min_categories
        self.half_life = half_life
        self.n_jobs = n_jobs

    def _settings(self) -> Settings:
        check_number("alpha", self.alpha)
        least: Any = self.min_categories
        if np.ndim(least):
            check_floats("min_categories", least)
            least = [max(1, check_whole("each of min_categories", value, 0)) for value in least]
        elif least is not None:
            least = check_whole("min_categories", least, 1)
            check_number("min_categories", least)  # This raises unless a float can hold it.
        return {**super()._settings(), "min_categories": least}

    def _input_tags(self) -> dict[str, bool]:
        return {"categorical": True, "positive_only": True}
