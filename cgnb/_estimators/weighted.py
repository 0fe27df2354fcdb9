"""WeightedNB."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import NoReturn, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .._data.aliases import ColumnLike, PriorsLike, TableLike
from .._data.batch import Batch
from .._data.checks import Array, Settings, flag, whole
from .._data.labels import Classes
from .._data.streams import is_stream
from .._encoding.reader import Reader
from .._families.correlations import Correlations
from .._families.kernel import Kernel
from .._families.kinds import KINDS
from .._families.mixtures import Mixtures
from .._model import learning
from .._model.measuring import measure
from .._model.model import Model, Recipe
from .._tuning.folds import deal_rows
from .._tuning.sampling import Sampled
from .._tuning.updates import TeachingDraft, taught
from .._tuning.weights import as_batch, sample_of, tuned
from .attributes import fitted
from .mixed import MixedNB
from .splitting import CrossValidated

Key = TypeVar("Key", bound=str | int)


class WeightedNB(CrossValidated, MixedNB):
    """Naive Bayes for a raw table, with probabilities to act on: each column's vote is weighted by what it adds.

    Plain naive Bayes counts the same evidence once for each column that carries it. This model learns a weight for
    each column and a bias for each class, by the log-loss of held-out rows. It takes whatever MixedNB takes, and gives
    numbers kernel densities unless `kinds` says otherwise. It also learns whether a gap tells the class.

    The first training call learns the weights from folds: for a stream, a first `partial_fit` or `cgnb.dask.fit`, of a
    sample of at most 65,536 rows. `partial_fit` and `learn_one` go on learning them, from each new row's votes before
    it is learned. `forget` takes rows out of the densities, and leaves the weights.

    Three things that hold for the other models do not hold here. It does not `merge`. Its folds depend on the order of
    the rows. And an explanation's `base_values` are the log priors plus the biases.

    Parameters
    ----------
    correlations : bool, default=False
        Whether a linear and two quadratic terms over all the numeric columns vote too, as in discriminant analysis.
        Each is one named row of an explanation. In them, a gap stands at its column's mean.
    mixtures : bool, default=False
        Whether a few normal clusters for each class vote too, as one row of an explanation: "mixture term". They see
        curved boundaries, and classes with several clumps. The first training call fixes their centres, and a later
        row joins the nearest. It includes the terms of `correlations`, which in a very wide table read only the
        mixture's columns unless that is set too.
    kinds : dict, optional
        From a column's name or position to its kind, as for MixedNB. Here the default for numbers is "kernel".
    priors : array-like of shape (n_classes,), dict by label or "uniform", optional
        One probability for each class, in sorted order. They do not change the weights or the biases, and so shift the
        answers as Bayes's rule says. By default, each class's share of the weight.
    cv : int, splitter or iterable, default=5
        A number of folds; a scikit-learn splitter; or pairs of training and held-out row numbers. With a number, the
        copies of a row share a fold, and so do runs of neighbouring rows. Under 2,000 rows the folds are shuffled and
        stratified instead. A splitter is saved as 5.
    random_state : int, numpy.random.Generator, numpy.random.RandomState or None, default=0
        Shuffles the rows for a number of folds, and chooses which are held out if there are over 15,000.
    unseen : {"skip", "raise"}, default="skip"
        What prediction does with a level that training never saw.
    n_jobs : int, optional
        The most threads that a large call uses. None or -1 is every usable core, and -2 all but one. It never
        changes an answer.

    Attributes
    ----------
    weights_ : ndarray of shape (n_features,)
        What each column's vote is multiplied by; never negative. A useless column gets little, and copies share.
    correlation_weights_ : dict
        The weight of each term over several columns, by its name. Empty without `correlations` or `mixtures`.
    biases_ : ndarray of shape (n_classes,)
        What is added to each class's log prior.
    kinds_ : dict
        Each column's kind; None while nothing was observed in it.
    categories_ : dict
        The sorted levels of each categorical or Bernoulli column, as they were first spelled.
    lambdas_ : dict
        The exponent of each Box-Cox column.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    class_count_ : ndarray of shape (n_classes,)
        The weight seen of each class.
    class_prior_ : ndarray of shape (n_classes,)
        Each class's probability. It can be assigned, while any other edit of a fitted attribute raises.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the separation between the classes, after its weight. They sum to 1.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had them and all were text.
    n_parameters_ : int
        Absent: kernel densities have no such number.

    See Also
    --------
    MixedNB : The same tables without weights. It merges.

    Examples
    --------
    >>> import numpy as np
    >>> from cgnb import WeightedNB
    >>> rng = np.random.default_rng(0)
    >>> y = rng.integers(0, 2, 5000)
    >>> first, second, noise = rng.normal(size=(3, 5000)) + [y, y, 0 * y]
    >>> model = WeightedNB().fit(np.column_stack([first, second, second, noise]), y)
    >>> model.weights_.round(1)
    array([1. , 0.5, 0.5, 0. ])
    """

    _recipe = Recipe(Reader("WeightedNB", raw=True, markers=True), Kernel, KINDS, (Correlations, Mixtures), Sampled)
    _draft_type = TeachingDraft
    alpha, var_smoothing, ddof = "auto", "auto", 0  # MixedNB's defaults: the weights do the tuning

    weights_ = fitted[Array](
        lambda model: model.calibration.weights[: model.encoder.schema.n_features],
        "What each column's vote is multiplied by.",
    )
    correlation_weights_ = fitted[dict[str, float]](
        lambda model: {term.name: term.weight for term in model.terms if term.name},
        "The weight of each term over several columns.",
    )
    biases_ = fitted[Array](lambda model: model.calibration.biases, "What is added to each class's log prior.")

    def __init__(
        self,
        *,
        correlations: bool = False,
        mixtures: bool = False,
        kinds: Mapping[Key, str] | None = None,
        priors: PriorsLike = None,
        cv: object = 5,
        random_state: int | np.random.Generator | np.random.RandomState | None = 0,
        unseen: str = "skip",
        n_jobs: int | None = None,
    ) -> None:
        self.correlations = correlations
        self.mixtures = mixtures
        self.kinds = kinds
        self.priors = priors
        self.cv = cv
        self.random_state = random_state
        self.unseen = unseen
        self.n_jobs = n_jobs

    def _settings(self) -> Settings:
        """A stored model keeps the smoothing that it was trained with, which is no parameter here."""
        known = self._known
        kept = {} if known is None else {name: known.settings[name] for name in ("alpha", "var_smoothing")}
        flags = {name: flag(name, getattr(self, name)) for name in ("correlations", "mixtures")}
        return {**super()._settings(), **kept, **flags}

    def fit(
        self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Learn the densities from all the rows, and the weights from held-out ones.

        Parameters
        ----------
        X : array-like, table or stream of shape (n_rows, n_features)
            The rows, in any form that MixedNB takes. A stream is collected if there are `groups`, or if `cv` lists
            row numbers.
        y : array-like of shape (n_rows,), or str
            The labels, or the name of their column in X.
        sample_weight : array-like of shape (n_rows,), or str, optional
            Frequencies, not negative: a weight of 2 is the row twice, in one fold, and 0 leaves it out.
        groups : array-like of shape (n_rows,), or the name of a column of X, optional
            Rows of one group, such as a customer, are held out together. A splitter in `cv` is given them instead.

        Returns
        -------
        self
            This estimator.
        """
        settings = self._settings()
        collects = (
            groups is not None or self._lists_splits or any(kind.startswith("boxcox") for _, kind in settings["kinds"])
        )
        if is_stream(X) and not collects:
            return super().fit(X, y, sample_weight)
        batch, groups = self._batch_and_groups(X, y, sample_weight, groups)
        model = measure(self._recipe._replace(first_overlay=None), settings, batch, self.n_jobs).check()
        batch.warn_of_ids()
        return self._adopt(self._tuned(replace(model, recipe=self._recipe), batch, X, groups))

    def merge(self, other: Self) -> NoReturn:
        """Refuse: weights that were learned apart are not those that all the rows would give.

        Parameters
        ----------
        other : estimator
            Another model.

        Returns
        -------
        NoReturn
            It always raises.

        Raises
        ------
        ValueError
            Always. Use `partial_fit`, a stream or `cgnb.dask.fit`.
        """
        raise ValueError("WeightedNB cannot merge, since its weights do not. Use partial_fit or cgnb.dask.fit.")

    # The first training call

    def _summarise_rows(self, X: object, y: object, sample_weight: object) -> Model:
        """With a sample and no weights yet, so that Dask can merge it with others."""
        return super()._summarise(self._batches(X, y, sample_weight, None))

    def _summarise(self, batches: Iterable[Batch], known: Model | None = None, allowed: Classes | None = None) -> Model:
        return self._tuned_by_sample(super()._summarise(batches, known, allowed))

    def _adopt(self, model: Model) -> Self:
        return super()._adopt(self._tuned_by_sample(model))

    def _tuned_by_sample(self, model: Model) -> Model:
        """The same model, if it has its weights."""
        if (sample := sample_of(model)) is None:
            return model
        if self._lists_splits and len(sample.keys) < sample.n_seen:
            raise ValueError("cv lists row numbers, but this call keeps only a sample of the rows. Call fit instead.")
        return self._tuned(model, as_batch(sample, model), None, None)

    def _tuned(self, model: Model, batch: Batch, X: object, groups: ArrayLike | None) -> Model:
        state = self.random_state
        if not isinstance(state, np.random.Generator | np.random.RandomState):
            state = np.random.default_rng(None if state is None else whole("random_state", state, 0))
        split = partial(self._splits, X, groups, deal=partial(deal_rows, random=state))
        return tuned(model, batch, split, state.random, self.n_jobs)

    # Later calls

    def _summarise_more(self, batches: Iterable[Batch], known: Model | None, allowed: Classes | None) -> Model:
        """With the weights that the known model learns from its votes on the rows."""
        if known is None:
            return self._summarise(batches, known, allowed)
        voter = known

        def teaching() -> Iterator[Batch]:
            nonlocal voter
            for batch in batches:
                yield batch  # first, so that training names any fault in it
                voter = taught(voter, batch, self.n_jobs)

        summary = self._summarise(teaching(), known, allowed)
        return replace(learning.with_classes(summary, voter.classes), calibration=voter.calibration)

    # Saving

    def _saved_params(self) -> dict[str, object]:
        """A file holds no objects, so a generator is saved as no seed."""
        seed = self.random_state if isinstance(self.random_state, Integral) else None
        return {**super()._saved_params(), "random_state": seed}
