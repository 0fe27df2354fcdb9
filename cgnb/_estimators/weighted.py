"""This module has WeightedNB. It keeps a sample of its rows, on which cgnb/_tuning learns the weights."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from numbers import Integral
from typing import NoReturn, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .._data.aliases import ColumnLike, PriorsLike, TableLike
from .._data.batch import Batch
from .._data.checks import Array, Settings, check_flag, check_whole
from .._data.labels import Classes
from .._data.streams import is_stream
from .._data.words import FORMS
from .._encoding.encoder import Encoder
from .._encoding.reader import Reader
from .._families.correlations import Correlations
from .._families.kernel import KernelDensity
from .._families.kinds import KINDS
from .._families.mixtures import Mixtures
from .._families.values import ExactValues
from .._families.weighted_text import WeightedText
from .._model import fading, learning
from .._model.model import Model, Recipe
from .._model.sample import FAINTEST
from .._runtime.threads import updating
from .._tuning.drifting import cut_at_tunings
from .._tuning.folds import Random, Split, deal_rows
from .._tuning.sampling import Forgotten, Sampler, SamplingDraft
from .._tuning.schedule import tune_if_due
from .._tuning.weights import Plan, tune
from .mixed import MixedNB
from .protocol import fitted
from .splitting import CrossValidated
from .streaming import align_labels, read_classes

Key = TypeVar("Key", bound=str | int)


def _value_weights(model: Model) -> dict[str | int, float]:
    """Return the weight of each second vote by exact value, by its column's name or position."""
    weights = model.background.value_weights
    if weights is None:
        return {}
    return {model.encoder.keys[j]: float(weights[j]) for j in np.flatnonzero(weights).tolist()}


def _text_weights(model: Model) -> dict[str | int, dict[str, float]]:
    """Return the weight of each form of token in each text column, by the column's name or position."""
    assert model.calibration is not None
    found = {}
    for family in model.families:
        for position, j in enumerate(family.columns.tolist() if family.name == "text" else []):
            shares = family.shares_of(position) if isinstance(family, WeightedText) else (1, 0, 0)
            weights = model.calibration.weights[j] * np.array(shares)
            found[model.encoder.keys[j]] = dict(zip(FORMS, weights.tolist(), strict=True))
    return found


class WeightedNB(CrossValidated, MixedNB):
    """Naive Bayes for a raw table, with probabilities to act on: each column's vote is weighted by what it adds.

    Plain naive Bayes counts the same evidence once for each column that carries it. This model learns a weight for
    each column and a bias for each class, by the log-loss of held-out rows. It takes whatever MixedNB takes, and gives
    numbers kernel densities unless `kinds` says otherwise. It also learns whether a missing value tells the class.

    Numbers may be names, as postcodes and IDs are. So a kernel column in which over 20 values have five rows each, and
    in which neighbouring values differ in their classes, also votes by exact value. No rarer value votes or is stored.
    Give the column another kind to turn that off. Any numeric column that only rises or only falls through 50 rows or
    more is a clock: outside the range that training saw, it does not vote. Its rows may be slightly out of order.

    Free text votes by its words, its pairs of neighbouring words and its 4-grams of characters. Each of the three has a
    weight, and together they are the column's one vote. Pairs and 4-grams come from a text's first 64 words.

    The weights are tuned on folds. `fit` takes those from all its rows, or for a stream from a sample of at most
    65,536. `partial_fit` and `learn_one` keep such a sample in memory, and tune again once a sixteenth of the rows
    has changed. Up to 1,000 rows, each batch of several rows is tuned for, and so gives the weights of one `fit`.
    `forget` takes rows out of it. No file, pickle or copy has the sample: after `fit` or `load` the
    weights stand until a new one covers the classes, and has 4,096 rows or half the weight.

    With `half_life`, the sample fades too, and the weights are tuned at fixed counts of rows, in `fit` and any batching
    alike: every four half-lives, within 128 to 1,024 rows, or after a sixteenth of the weight if that is more. A young
    model is tuned sooner. New weights are averaged with the last ones, unless those no longer suit the rows.

    Three things that hold for the other models do not hold here. It does not `merge`. Its folds depend on the order of
    the rows. And an explanation's `base_values` are the log priors plus the biases.

    Parameters
    ----------
    correlations : bool, default=False
        Whether a linear and two quadratic terms over all the numeric columns vote too, as in discriminant analysis.
        Each is one named row of an explanation. In them, a missing value stands at its column's mean.
    mixtures : bool, default=False
        Whether a few normal clusters for each class vote too, as one row of an explanation: "mixture term". They see
        curved boundaries, and classes with several clumps. Their centres are found whenever the weights are tuned,
        and meanwhile a row joins the nearest. It includes the terms of `correlations`, which in a very wide table
        read only the mixture's columns unless that is set too. From 2,000 rows, each kernel column's vote is also
        corrected by two slopes, for what the other columns say.
    kinds : dict, optional
        From a column's name or position to its kind, as for MixedNB. Here the default for numbers is "kernel".
    priors : array-like of shape (n_classes,), dict by label or "uniform", optional
        One probability for each class, in sorted order. They do not change the weights or the biases, and so shift the
        answers as Bayes's rule says. By default, each class's share of the weight.
    cv : int, splitter or iterable, default=5
        A number of folds; a scikit-learn splitter; or pairs of training and held-out row numbers. With a number, the
        copies of a row share a fold, and so do runs of neighbouring rows. Under 2,000 rows the folds are shuffled and
        stratified instead, unless there are 200 and some column only rises, only falls, or has values that only
        neighbours share. A splitter is saved as 5.
    random_state : int, numpy.random.Generator, numpy.random.RandomState or None, default=0
        Shuffles the rows for a number of folds, and chooses which are held out if there are over 15,000.
    unseen : {"skip", "raise"}, default="skip"
        What prediction does with a category that training never saw.
    half_life : float, optional
        In rows. A row's weight halves with each `half_life` later rows, so that the model follows a drifting stream.
    n_jobs : int, optional
        The most threads that a large call uses. None or -1 is every usable core, and -2 all but one. It never
        changes an answer.

    Attributes
    ----------
    weights_ : ndarray of shape (n_features,)
        What each column's vote is multiplied by; never negative. A useless column gets little, and copies share.
    value_weights_ : dict
        For each numeric column that also votes by exact value, the weight of that vote. An explanation shows the sum
        of a column's two votes.
    text_weights_ : dict
        For each text column, a dict of the weights of its "words", "pairs" and "4-grams". Their sum is the column's
        weight, to about 1%. A form whose weight is 0 is not looked up in prediction.
    correlation_weights_ : dict
        The weight of each term over several columns, by its name. Empty without `correlations` or `mixtures`.
    biases_ : ndarray of shape (n_classes,)
        What is added to each class's log prior.
    kinds_ : dict
        Each column's kind; None while nothing was observed in it.
    categories_ : dict
        The sorted categories of each categorical or Bernoulli column, as they were first spelled.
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

    _recipe = Recipe(
        Reader("WeightedNB", raw=True, markers=True),
        KernelDensity,
        {**KINDS, "text": WeightedText},
        (Correlations, Mixtures),
        True,
        companions=(ExactValues,),
    )
    _draft_type = SamplingDraft
    # These stay at MixedNB's defaults, since the weights do the tuning.
    alpha = "auto"
    var_smoothing = "auto"
    ddof = 0

    weights_ = fitted[Array](
        lambda model: model.calibration.weights[: model.encoder.schema.n_features],
        "What each column's vote is multiplied by.",
    )
    value_weights_ = fitted[dict[str | int, float]](_value_weights, "The weight of each vote by exact value.")
    text_weights_ = fitted[dict[str | int, dict[str, float]]](_text_weights, "The weight of each form of token.")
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
        half_life: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.correlations = correlations
        self.mixtures = mixtures
        self.kinds = kinds
        self.priors = priors
        self.cv = cv
        self.random_state = random_state
        self.unseen = unseen
        self.half_life = half_life
        self.n_jobs = n_jobs

    def _settings(self) -> Settings:
        """Return the checked parameters. A stored model keeps its smoothing, which is no parameter here."""
        known = self._finish_if_fitted()
        kept = {} if known is None else {name: known.settings[name] for name in ("alpha", "var_smoothing")}
        flags = {name: check_flag(name, getattr(self, name)) for name in ("correlations", "mixtures")}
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
        half_life = self._settings()["half_life"]
        collects = groups is not None or self._lists_splits or self._needs_all_rows()
        if (is_stream(X) or half_life) and not collects:
            return super().fit(X, y, sample_weight)
        batch, groups = self._batch_and_groups(X, y, sample_weight, groups)
        model = self._summarise([batch]).check()
        if half_life:
            batch = fading.weigh_by_age(batch, half_life, -np.log2(FAINTEST))
        return self._adopt(tune(model, batch, self._plan(partial(self._deal_splits, X, groups))))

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

    # The sample

    def _summarise_rows(self, X: object, y: object, sample_weight: object) -> Model:
        """Return a model with a sample and no weights yet, so that Dask can merge it, unless the rows fade."""
        batches = self._batches(X, y, sample_weight, None)
        if self._tunes_midway:
            return replace(learning.revise_kinds(self._learn_in_runs(batches, None, None)), closed=True)
        return self._summarise_more(batches, None, None)

    def _summarise_more(self, batches: Iterable[Batch], known: Model | None, allowed: Classes | None) -> Model:
        """Return the model of these rows alone, with a sample of them."""
        sampler = Sampler(self._settings(), known)
        return sampler.attach_to(self._summarise(sampler.note_each(batches), known, allowed))

    def _learn(self, batches: Iterable[Batch], known: Model | None, classes: object = None) -> None:
        """Learn the batches, with the writers' lock held throughout.

        Otherwise another writer's tuning could move the clusters while these rows are measured.
        """
        with updating(self):
            known = known and self._latest(known)
            if self._tunes_midway:
                self._store_model(self._learn_in_runs(batches, known or self._finish_if_fitted(), classes))
            else:
                super()._learn(batches, known, classes)

    @property
    def _tunes_midway(self) -> bool:
        """Return whether the rows fade, and the parameters allow a batch to be cut where tuning is due."""
        return self.half_life is not None and not (self._has_splitter or self._lists_splits or self._needs_all_rows())

    def _learn_in_runs(self, batches: Iterable[Batch], model: Model | None, classes: object) -> Model:
        """Return the model with the batches, which is tuned at the same counts of rows as if they had come singly."""
        half_life, (declared, allowed) = self._settings()["half_life"], read_classes(classes, model)
        for batch in batches:
            [aligned] = align_labels([batch], model, allowed)
            if model is not None:  # Another thread may have trained since the batch was read.
                model.encoder.check_same_columns(Encoder.of(self._recipe.reader, batch.schema, model.settings))
            if allowed is None:
                aligned.warn_of_ids()
            else:
                aligned.check_known(allowed)
            for run in cut_at_tunings(aligned, model.age if model else 0, half_life):
                summary = self._summarise_more([run], model, allowed or run.labels.classes)
                model = self._add_summary(model, summary, declared, is_first=model is None)
        assert model is not None
        return model

    def _forget(self, batches: Iterable[Batch], known: Model) -> None:
        """Forget the batches, with the writers' lock held throughout, as in `_learn`."""
        with updating(self):
            super()._forget(batches, self._latest(known))

    def _latest(self, known: Model) -> Model:
        """Return the model as it is now, for rows that were read as that earlier one's."""
        latest = self._finish_draft()
        latest.encoder.check_same_columns(known.encoder)
        return latest

    def _forget_rows(self, batches: Iterable[Batch], known: Model) -> None:
        """Take the rows out of both the statistics and the sample."""
        forgotten = Forgotten(known, self.n_jobs)
        summary = self._summarise_forgotten(forgotten.note_each(batches), known)
        self._update(lambda old: self._adjust_after_change(learning.subtract(forgotten.take_from(old), summary)))

    # Tuning

    def _adopt(self, model: Model) -> Self:
        """End a `fit`. A stream's weights are tuned on its sample, which is then dropped."""
        return super()._adopt(replace(self._adjust_after_change(model), sample=None))

    def _adjust_after_change(self, model: Model) -> Model:
        """Return the model, with its weights tuned again if enough rows have changed."""
        return fading.discount_faded_rows(tune_if_due(model, self._plan(partial(self._split_sample, model))))

    def _plan(self, split: Callable[[Batch, Random], Iterable[Split] | None]) -> Plan:
        """Return the plan for tuning with that way of splitting rows."""
        return Plan(split, self._make_random, self.n_jobs)

    def _make_random(self) -> Random:
        """Return the generator that `random_state` is, or a new one from its seed."""
        state = self.random_state
        if isinstance(state, np.random.Generator | np.random.RandomState):
            return state
        return np.random.default_rng(None if state is None else check_whole("random_state", state, 0))

    def _deal_splits(self, X: object, groups: ArrayLike | None, numbers: Batch, random: Random) -> Iterable[Split]:
        """Return the splits of those rows. Where `cv` is a number, neighbouring rows mostly share a fold."""
        deal = partial(deal_rows, random=random, rows_fade=bool(self.half_life), numbers=numbers.table)
        return self._splits(X, groups, numbers, deal)

    def _split_sample(self, model: Model, numbers: Batch, random: Random) -> Iterable[Split] | None:
        """Return the splits of a model's sample, or None if it has weights and `cv` cannot split the sample.

        That is so if `cv` lists the rows of an earlier call, or if it is a splitter that needs groups or more rows.
        """
        assert model.sample is not None
        if model.calibration is None:
            if self._lists_splits and numbers.table.n_rows < model.sample.n_drawn_from:
                raise ValueError("cv lists row numbers, but this call keeps only a sample of the rows. Call fit.")
        elif self._lists_splits:
            return None
        elif self._has_splitter:
            try:
                splits = iter(self._deal_splits(None, None, numbers, random))
                return chain([next(splits)], splits)
            except ValueError:
                return None
        return self._deal_splits(None, None, numbers, random)

    # Saving

    def _saved_params(self) -> dict[str, object]:
        """Return the parameters as a file holds them. A file holds no objects, so a generator becomes no seed."""
        seed = self.random_state if isinstance(self.random_state, Integral) else None
        return {**super()._saved_params(), "random_state": seed}
