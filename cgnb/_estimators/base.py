"""This module has the base class of all estimators, with the methods that predict and the steps that training shares.

`fit` itself is in streaming.py.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from functools import partial, reduce
from importlib import import_module
from types import ModuleType
from typing import Any, ClassVar, Self

import numpy as np

from .._data.aliases import ColumnLike, RowLike, TableLike
from .._data.batch import Batch
from .._data.checks import Array, check_priors, check_whole, is_on_device
from .._data.costs import CostsLike, read_costs
from .._data.labels import Classes
from .._encoding.rows import only_row
from .._families.priors import in_order
from .._model import fading, learning, scoring
from .._model.draft import Draft
from .._model.measuring import measure
from .._model.model import Model
from .._model.scoring import JOINT, LABELS, LOG_PROBA, LOG_TOTAL, PROBA
from .._runtime.dispatch import compiled
from .._runtime.threads import check_n_jobs, updating
from .protocol import fitted
from .saving import SavedEstimator


class Estimator(SavedEstimator):
    """An estimator that predicts from its model, and shows the fitted attributes that every model has."""

    n_jobs: int | None
    _takes_device_arrays: ClassVar[bool] = False

    classes_ = fitted[Array](lambda model: model.classes.array, "The labels, sorted.")
    class_count_ = fitted[Array](lambda model: model.weight, "The weight seen of each class.")
    n_features_in_ = fitted[int](lambda model: model.encoder.schema.n_features, "The number of features.")
    n_parameters_ = fitted[int](lambda model: model.n_parameters, "The number of free parameters.")

    def _assign_priors(self, priors: object) -> None:
        """Replace the model by one with these priors, as assigning to `class_prior_` asks."""
        checked = check_priors(priors, "class_prior_")
        if checked is None:
            raise ValueError("class_prior_ must be one probability for each class; got None.")

        def assign(old: Model) -> Model:
            new = learning.assign_priors(old, in_order(checked, old.classes, complete=True) or []).check()
            if new.class_weights.any():
                new.priors.check_possible()
            return new

        self._update(assign)

    def _clear_names(self, names: object) -> None:
        """Drop the model's column names. shap does that to a copy of the estimator, before it passes arrays."""
        if names is not None:
            raise AttributeError("feature_names_in_ is learned. It can only be cleared, by assigning None.")
        self._update(lambda old: learning.rename_columns(old, None))

    class_prior_ = fitted[Array](
        lambda model: model.priors.values,
        "The probability of each class. Assigned priors hold until `fit` or a change of the parameter.",
        _assign_priors,
    )
    feature_names_in_ = fitted[Array](
        lambda model: np.array(model.encoder.schema.columns, object) if model.encoder.named else None,
        "The column names, if X had them and all were text. Assigning None clears them.",
        _clear_names,
    )

    def _repr_html_(self) -> str:
        """Return a table for notebooks, of the changed parameters and what the model was trained on."""
        from .notebook import abridge, table

        rows: list[tuple[str, list[object]]] = [(name, [value]) for name, value in self._changed_params().items()]
        if not self.__sklearn_is_fitted__():
            return table(f"{type(self).__name__}, not fitted", rows)
        model = self._finish_model()
        rows.append(("classes", abridge(model.classes.values)))
        rows.append(("columns", abridge(model.encoder.names)))
        rows.append(("weight seen", [f"{sum(model.weight.tolist()):,.12g}"]))
        return table(type(self).__name__, rows)

    def _device_for(self, *arguments: object) -> ModuleType | None:
        """Return the package `_device` if an argument lives on a GPU and this estimator takes it, or else None."""
        if self._takes_device_arrays and any(map(is_on_device, arguments)):
            return import_module("cgnb._device")
        return None

    # Training

    def _summarise(self, batches: Iterable[Batch], known: Model | None = None, allowed: Classes | None = None) -> Model:
        """Return the model of these rows alone, which need not be ready to predict. All training goes through here.

        `known` is the model that the rows will join. `allowed` are the only labels that they may have.
        """
        settings, summaries = self._settings(), list[Model]()
        half_life = settings.get("half_life")
        for batch in batches:
            if allowed is not None:
                self._recipe.family.check_size(len(allowed), batch.table.n_cols)
                batch.check_known(allowed)
            earlier = summaries[0] if summaries else known
            if half_life is None:
                learning.add_to_pending(summaries, measure(self._recipe, settings, batch, self.n_jobs, earlier))
            else:
                new = measure(self._recipe, settings, fading.weigh_by_age(batch, half_life), self.n_jobs, earlier)
                new = replace(new, age=batch.table.n_rows)
                summaries = [fading.follow(summaries[0] if summaries else None, new, known.age if known else 0)]
            if allowed is None:
                batch.warn_of_ids()
        return reduce(learning.merge, summaries)

    def _update(self, change: Callable[[Model], Model]) -> Self:
        """Replace the model by change(model). Writers take turns, and readers see one or the other."""
        with updating(self):
            self._store_model(change(self._finish_model()).check())
        return self

    def _adopt(self, model: Model) -> Self:
        """End a `fit`: check that the model is ready to predict, and make it this estimator's."""
        model.check().check_ready()
        with updating(self):
            self._store_model(model)
        return self

    # Prediction

    def _predict(self, state: Model | Draft, X: object, output: int) -> Array:
        """Return one output for all the rows of X, such as LABELS or PROBA. Every table is predicted through here.

        Small arrays, and a few rows of a list or a frame, go straight to compiled code. It returns None for any that it
        cannot take.
        """
        if self.n_jobs is not None:
            check_n_jobs(self.n_jobs)
        may_go_direct = output <= LOG_PROBA and not state.encoder.named
        if isinstance(state, Draft):
            out = state.learner.predict_table(only_row(X), output) if may_go_direct else None
            if out is not None:
                return out
            state = state.finished
        if state.unrevised:
            state = learning.revise_kinds(state)
        if may_go_direct and type(X) is np.ndarray:
            out = state.scorer.predict_small(X, output)
            if out is not None:
                return out
        elif output <= LOG_PROBA and (out := scoring.predict_few_rows(state, X, output)) is not None:
            return out
        if output <= LOG_PROBA and (device := self._device_for(X)):
            return device.predict(state, X, output, self.n_jobs)
        return state.encoder.apply(partial(scoring.predict, state, output=output, n_jobs=self.n_jobs), X)

    def predict(self, X: TableLike) -> Array:
        """Give the most probable label of each row. Ties go to the first class.

        Parameters
        ----------
        X : array-like, table, stream or sparse matrix of shape (n_rows, n_features)
            The rows, in any form that `fit` takes, with the columns that the model was trained on.

        Returns
        -------
        ndarray of shape (n_rows,)
            Labels from `classes_`.

        Raises
        ------
        NotFittedError
            Before training, as every method that needs a model does. It is both a `ValueError` and an
            `AttributeError`, and scikit-learn's class of this name catches it too.
        """
        state = self._state
        return scoring.decode(state, self._predict(state, X, LABELS))

    def predict_proba(self, X: TableLike) -> Array:
        """Give each row's probability of each class.

        Parameters
        ----------
        X : array-like, table, stream or sparse matrix of shape (n_rows, n_features)
            The rows, in any form that `fit` takes, with the columns that the model was trained on.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            In the order of `classes_`. A probability below e^-708 is 0.
        """
        return self._predict(self._state, X, PROBA)

    def predict_log_proba(self, X: TableLike) -> Array:
        """Give the logarithm of `predict_proba`, accurate also where that underflows.

        Parameters
        ----------
        X : array-like, table, stream or sparse matrix of shape (n_rows, n_features)
            The rows, in any form that `fit` takes, with the columns that the model was trained on.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            In the order of `classes_`.
        """
        return self._predict(self._state, X, LOG_PROBA)

    def predict_joint_log_proba(self, X: TableLike) -> Array:
        """Give log p(class) + log p(row | class).

        Parameters
        ----------
        X : array-like, table, stream or sparse matrix of shape (n_rows, n_features)
            The rows, in any form that `fit` takes, with the columns that the model was trained on.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            In the order of `classes_`.
        """
        return self._predict(self._finish_model(), X, JOINT)

    def predict_one(self, x: RowLike) -> Any:
        """Give the most probable label of one row.

        Parameters
        ----------
        x : list, tuple, 1-D array, Series, dict or sparse row
            A dict is keyed by feature name, or by column number if the model has no names. Its absent keys are zeros
            in the count and Bernoulli models, and missing values in those that skip missing values. For a MixedNB or
            WeightedNB with one column, a string is a row too.

        Returns
        -------
        label
            A plain Python value. Ties go to the first class.
        """
        if self.n_jobs is not None:
            check_n_jobs(self.n_jobs)
        label = self._state.row_scorer.predict_one(x, False)
        return self._predict_other_row(x, False) if label is None else label

    def predict_proba_one(self, x: RowLike) -> dict[Any, float]:
        """Give each class's probability for one row.

        Parameters
        ----------
        x : list, tuple, 1-D array, Series, dict or sparse row
            As for `predict_one`.

        Returns
        -------
        dict
            From label to probability.
        """
        if self.n_jobs is not None:
            check_n_jobs(self.n_jobs)
        return self._state.row_scorer.predict_one(x, True) or self._predict_other_row(x, True)

    def _predict_other_row(self, x: object, proba: bool) -> Any:
        """Return the label, or the dict of probabilities, of a row that the compiled scorer declined.

        It declines a row of an unusual type, a row with a bad cell, and one that a draft cannot score accurately.
        """
        state = self._state
        row = state.encoder.plain_row(x)
        answer = state.row_scorer.predict_one(row, proba)
        if answer is not None:
            return answer
        model = state.finished if isinstance(state, Draft) else state
        if proba:
            return scoring.probabilities_of_row(model, row)
        return scoring.decode(model, scoring.predict_row(model, row, LABELS)).item()

    def predict_top(self, X: TableLike, k: int) -> tuple[Array, Array]:
        """Give each row's k most probable labels, without making an array of rows by classes.

        Parameters
        ----------
        X : array-like, table, stream or sparse matrix of shape (n_rows, n_features)
            The rows, in any form that `fit` takes, with the columns that the model was trained on.
        k : int
            How many, from 1 to the number of classes.

        Returns
        -------
        labels : ndarray of shape (n_rows, k)
            Best first, also where their probabilities underflow. Ties go to the first class.
        probabilities : ndarray of shape (n_rows, k)
            Those that `predict_proba` gives them.

        Examples
        --------
        >>> from cgnb import GaussianNB
        >>> model = GaussianNB().fit([[1], [3], [4], [6], [7], [9]], ["s", "s", "m", "m", "l", "l"])
        >>> labels, probabilities = model.predict_top([[3], [7]], 2)
        >>> labels.tolist(), probabilities.round(2).tolist()
        ([['s', 'm'], ['l', 'm']], [[0.82, 0.18], [0.82, 0.18]])
        """
        check_n_jobs(self.n_jobs)
        model = self._finish_model()
        top = model.encoder.apply(partial(scoring.top_classes, model, k=_check_k(k, model), n_jobs=self.n_jobs), X)
        return model.classes.array[top[:, 0].astype(np.intp)], top[:, 1].copy()

    def predict_top_one(self, x: RowLike, k: int) -> list[tuple[Any, float]]:
        """Give one row's k most probable labels.

        Parameters
        ----------
        x : list, tuple, 1-D array, Series, dict or sparse row
            As for `predict_one`.
        k : int
            How many, from 1 to the number of classes.

        Returns
        -------
        list of (label, float)
            Each label with its probability, best first, as in `predict_top`.
        """
        if self.n_jobs is not None:
            check_n_jobs(self.n_jobs)
        state = self._state
        k = _check_k(k, state)
        if isinstance(state, Draft):
            if top := state.learner.top_of_row(x, k):
                return top
            state = state.finished
        return compiled.top_of_row(state.row_scorer, x, k) or scoring.top_of_row(state, x, k)

    def decide(self, X: TableLike, costs: CostsLike) -> Array:
        """Give each row the action of least expected cost.

        Parameters
        ----------
        X : array-like, table, stream or sparse matrix of shape (n_rows, n_features)
            The rows, in any form that `fit` takes.
        costs : array-like of shape (n_classes, n_classes), DataFrame or dict of dicts
            A matrix has a row for each true class and a column for each decided class, both in the order of
            `classes_`. A dict is `{action: {true class: cost}}`, and a frame has a column for each action and the
            true classes as its index. Their actions need not be classes. A negative cost is a gain. In a
            matrix or a dict, any cost may be an array with one number for each row of X, in their order.

        Returns
        -------
        ndarray of shape (n_rows,)
            Labels or actions. Ties go to the first.

        Examples
        --------
        >>> from cgnb import GaussianNB
        >>> model = GaussianNB().fit([[1.0], [3.0], [5.0], [7.0]], ["bad", "bad", "good", "good"])
        >>> costs = {
        ...     "approve": {"bad": 5, "good": 0},
        ...     "refuse": {"bad": 0, "good": 1},
        ...     "review": {"bad": 0.3, "good": 0.3},
        ... }
        >>> model.decide([[2.0], [4.3], [6.0]], costs).tolist()
        ['refuse', 'review', 'approve']
        >>> costs["approve"]["bad"] = [0.1, 0.5, 9000]  # what each row would lose
        >>> model.decide([[2.0], [4.3], [6.0]], costs).tolist()
        ['refuse', 'approve', 'review']
        """
        model = self._finish_model()
        checked = read_costs(costs, model.classes)
        chosen = model.encoder.apply(lambda table: scoring.decide(model, table, checked, self.n_jobs), X)
        checked.check_rows(len(chosen))
        return checked.names(model.classes)[chosen]

    def decide_one(self, x: RowLike, costs: CostsLike) -> Hashable:
        """Give one row the action of least expected cost.

        Parameters
        ----------
        x : list, tuple, 1-D array, Series, dict or sparse row
            As for `predict_one`.
        costs : array-like of shape (n_classes, n_classes), DataFrame or dict of dicts
            As for `decide`. A frame takes far longer to read than the others, so call its `to_dict()` once.

        Returns
        -------
        label or action
            A plain Python value. Ties go to the first.
        """
        proba, classes = self.predict_proba_one(x), self._state.classes
        if list(proba) != classes.values:  # Another thread trained meanwhile.
            classes = Classes(np.array(list(proba), object))
        checked = read_costs(costs, classes)
        matrix = checked.of_only_row() if checked.by_row else checked.matrix
        return checked.actions[compiled.cheapest_action(proba, matrix)]

    def score(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike | None = None) -> float:
        """Give the accuracy: the weighted share of rows that are predicted rightly.

        Parameters
        ----------
        X : array-like, table, stream or sparse matrix of shape (n_rows, n_features)
            The rows, in any form that `fit` takes, with the columns that the model was trained on.
        y : array-like of shape (n_rows,), or the name of a column of X
            The true labels. One that the model does not know counts as a miss.
        sample_weight : array-like of shape (n_rows,), or the name of a column of X, optional
            How much each row counts.

        Returns
        -------
        float
            From 0 to 1.
        """
        model = self._finish_model()
        classes = model.classes
        right, total, unit = 0.0, 0.0, 0.0
        if device := self._device_for(X, y, sample_weight):
            batches = device.read_batches(model.encoder.reader, X, y, sample_weight, model.encoder.schema, self.n_jobs)
            predict = device.predict_to_host
        else:
            batches, predict = model.encoder.batches(X, y, sample_weight, self.n_jobs), scoring.predict
        for table, labels, weights in batches:
            truth = labels.respell(classes, learning=False)
            classes.check_comparable(truth.classes)
            expected = np.array(classes.places(truth.classes))[truth.codes.array()]
            predicted = predict(model, table, LABELS, self.n_jobs)
            hits = predicted == (expected if classes.array.dtype.hasobject else classes.array[expected])
            hits &= expected >= 0
            if weights.unit > unit:  # The sums are kept in units of the largest weight, so that they cannot overflow.
                right *= unit / weights.unit
                total *= unit / weights.unit
                unit = weights.unit
            shares = np.broadcast_to(1 / unit, len(hits)) if weights.values is None else weights.values / unit
            right += (shares * hits).sum()
            total += shares.sum()
        if not total:
            raise ValueError("Every sample weight is zero, so there is nothing to score.")
        return float(right / total)


class DensityEstimator(Estimator):
    """An estimator that can also say how likely a row is."""

    def score_samples(self, X: TableLike) -> Array:
        """Give log p(row), which is low for a row that is unlike any class.

        Every column counts once, whatever its weight in WeightedNB. An unseen category, or a number beyond a kernel
        column's range, is unlikely. A missing value is left out, so compare rows that lack the same columns.
        Counts are scored as a sequence of that length.

        Free text adds no probability, which would mostly measure its length. It adds the log of how much better the
        classes explain its words than chance does, for each word. That is above 0 for a message that suits a class, 0
        for one without words, and below 0 for unknown or unrelated words. To answer "I don't know", take a low quantile
        of held-out messages' scores as the threshold.

        Parameters
        ----------
        X : array-like, table, stream or sparse matrix of shape (n_rows, n_features)
            The rows, in any form that `fit` takes, with the columns that the model was trained on.

        Returns
        -------
        ndarray of shape (n_rows,)
            The log density of the mixture of the classes.
        """
        return self._predict(self._finish_model(), X, LOG_TOTAL)


def _check_k(k: object, model: Model | Draft) -> int:
    """Return k as an int, or raise if it is not from 1 to the number of classes."""
    checked = k if type(k) is int and k > 0 else check_whole("k", k, 1)
    if checked > len(model.classes.values):
        raise ValueError(f"k is {checked}, but the model has only {len(model.classes)} classes.")
    return checked
