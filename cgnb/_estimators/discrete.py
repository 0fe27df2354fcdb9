"""Naive Bayes for binary features, counts and categories, with scikit-learn's arguments."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.checks import Array, check_shares, flag, floats, number, number_or_each, whole
from .._likelihoods.discrete import (
    LEAST_ALPHA,
    BernoulliSnapshot,
    CategoricalSnapshot,
    ComplementSnapshot,
    MultinomialSnapshot,
)
from .._likelihoods.snapshot import Settings
from .._runtime.reporting import warn
from .attributes import fitted
from .naive import NaiveEstimator
from .saving import M
from .streaming import StreamingEstimator


class DiscreteNB(NaiveEstimator[M], StreamingEstimator[M]):
    _poor_score = True

    class_log_prior_ = fitted[Array](lambda snapshot: snapshot.class_log_prior, "The log of `class_prior_`.")
    feature_log_prob_ = fitted[Any](lambda snapshot: snapshot.log_probs, "Each class's smoothed log probabilities.")

    def __init__(
        self,
        *,
        alpha: ArrayLike = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.n_jobs = n_jobs

    def _settings(self) -> Settings:
        alpha, force = number_or_each("alpha", self.alpha), flag("force_alpha", self.force_alpha)
        if not force and np.min(alpha, initial=1) < LEAST_ALPHA:
            warn(f"alpha too small: with force_alpha=False it is raised to {LEAST_ALPHA}.")
        return {
            "alpha": alpha,
            "force_alpha": force,
            "fit_prior": flag("fit_prior", self.fit_prior),
            "class_prior": check_shares("class_prior", self.class_prior),
        }


class CountingNB(DiscreteNB[M]):
    feature_count_ = fitted[Array](
        lambda snapshot: snapshot.statistics.values, "Each class's weighted sum of each feature."
    )

    def _input_tags(self) -> dict[str, bool]:
        return {"sparse": True, "positive_only": True}


class MultinomialNB(CountingNB[MultinomialSnapshot]):
    """Naive Bayes for counts, dense or sparse.

    Parameters
    ----------
    alpha : added to every count: a number, or one for each feature; 0 gives the plain counts' estimate
    force_alpha : False raises an alpha below 1e-10 to that
    fit_prior : False gives equal priors
    class_prior : one for each class, in sorted order
    n_jobs : as for GaussianNB
    """

    _snapshot_type = MultinomialSnapshot


class ComplementNB(CountingNB[ComplementSnapshot]):
    """Naive Bayes for counts in unbalanced classes. `norm` scales each class's weights to sum to 1.

    The other parameters are MultinomialNB's. As in scikit-learn, the priors do not enter the scores.
    """

    _snapshot_type = ComplementSnapshot

    feature_all_ = fitted[Array](
        lambda snapshot: snapshot.statistics.values.sum(axis=0), "The weighted sum of each feature."
    )

    def __init__(
        self,
        *,
        alpha: ArrayLike = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
        norm: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(alpha=alpha, force_alpha=force_alpha, fit_prior=fit_prior, class_prior=class_prior)
        self.norm, self.n_jobs = norm, n_jobs

    def _settings(self) -> Settings:
        return {**super()._settings(), "norm": flag("norm", self.norm)}


class BernoulliNB(CountingNB[BernoulliSnapshot]):
    """Naive Bayes for binary features, dense or sparse. A cell above `binarize` is 1; with None, X is 0 to 1 already.

    The other parameters are MultinomialNB's.
    """

    _snapshot_type = BernoulliSnapshot

    def __init__(
        self,
        *,
        alpha: ArrayLike = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(alpha=alpha, force_alpha=force_alpha, fit_prior=fit_prior, class_prior=class_prior)
        self.binarize, self.n_jobs = binarize, n_jobs

    def _settings(self) -> Settings:
        return {**super()._settings(), "binarize": None if self.binarize is None else number("binarize", self.binarize)}

    def _input_tags(self) -> dict[str, bool]:
        return {"sparse": True}


class CategoricalNB(DiscreteNB[CategoricalSnapshot]):
    """Naive Bayes for features coded 0, 1, 2, .... A code at or above `n_categories_` is skipped.

    `min_categories` is a number, or one for each feature. The other parameters are MultinomialNB's, with one alpha.
    """

    _snapshot_type = CategoricalSnapshot

    category_count_ = fitted[tuple[Array, ...]](
        lambda snapshot: snapshot.counts, "Classes x categories, for each feature."
    )
    n_categories_ = fitted[Array](
        lambda snapshot: snapshot.statistics.sizes, "The number of categories of each feature."
    )

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
        min_categories: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(alpha=alpha, force_alpha=force_alpha, fit_prior=fit_prior, class_prior=class_prior)
        self.min_categories, self.n_jobs = min_categories, n_jobs

    def _settings(self) -> Settings:
        number("alpha", self.alpha)
        least: Any = self.min_categories
        if np.ndim(least):
            floats("min_categories", least)
            least = [max(1, whole("each of min_categories", value, 0)) for value in least]
        elif least is not None:
            least = whole("min_categories", least, 1)
        return {**super()._settings(), "min_categories": least}

    def _input_tags(self) -> dict[str, bool]:
        return {"categorical": True, "positive_only": True}
