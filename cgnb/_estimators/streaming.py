"""This module has `fit`, and the other ways to train an estimator whose statistics merge.

Rows take one of two routes. In general they are summarised as a model of their own, which is merged with the old model
or subtracted from it. A single row is instead given to a draft, which compiled code changes in place. Any row that a
draft declines takes the general route.
"""

from __future__ import annotations

import copy
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from .._data.aliases import ColumnLike, RowLike, TableLike
from .._data.batch import Batch
from .._data.checks import Settings, check_number, require_host, shown
from .._data.labels import Classes, encode
from .._encoding.encoder import Encoder
from .._encoding.rows import first_schema, only_item, only_row, weight_in_row
from .._model import fading, learning
from .._model.draft import Draft
from .._model.measuring import measure
from .._model.model import Model
from .._runtime.threads import check_n_jobs, updating
from .base import Estimator
from .protocol import UNCHANGED, parameter_defaults

# These are the signs with which a row enters the sums.
LEARN = 1
FORGET = -1


class StreamingEstimator(Estimator):
    """An estimator that can learn in batches or row by row, forget rows, and merge with another."""

    _draft_type: ClassVar[type[Draft]] = Draft
    half_life: float | None = None

    def _settings(self) -> Settings:
        """Return the checked parameter that all these estimators have. A subclass adds its own."""
        half_life = None if self.half_life is None else check_number("half_life", self.half_life)
        if half_life == 0:
            raise ValueError("half_life must be above 0, or None for rows that never fade.")
        return {"half_life": half_life}

    def _batches(self, X: object, y: object, sample_weight: object, known: Model | None) -> Iterable[Batch]:
        """Return the rows as checked batches. They must have the columns of `known`, if there is such a model."""
        schema = None if known is None else known.encoder.schema
        if device := self._device_for(X, y, sample_weight):
            return device.read_batches(self._recipe.reader, X, y, sample_weight, schema, self.n_jobs)
        return self._recipe.reader.for_training.batches(X, y, sample_weight, schema, self.n_jobs)

    def _summarise_rows(self, X: object, y: object, sample_weight: object) -> Model:
        """Return the model of all these rows, as `fit` needs it."""
        if self._needs_all_rows():
            return self._summarise([self._recipe.reader.batch(X, y, sample_weight, None, self.n_jobs)])
        return self._summarise(self._batches(X, y, sample_weight, None))

    def _needs_all_rows(self) -> bool:
        """Return whether a parameter keeps the statistics from merging, so that `fit` must collect a stream."""
        return False

    def fit(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike | None = None) -> Self:
        """Learn from these rows alone.

        Parameters
        ----------
        X : array-like, table, stream or sparse matrix of shape (n_rows, n_features)
            Nested lists; a list of dicts; a NumPy array of any real dtype, order, stride or byte order; a pandas or
            polars frame; or any object with `__arrow_c_stream__`. A stream, such as a DuckDB query or an iterator of
            tables, is read in one pass. The Gaussian, Bernoulli, multinomial and complement models also take SciPy's
            sparse matrices and arrays, and never make them dense. MixedNB and WeightedNB take a flat list, array or
            Series of strings as one column of free text.
        y : array-like of shape (n_rows,), or the name of a column of X
            The labels: integers, strings, bools, whole floats or categoricals. They come back as they went in.
            Prediction ignores a column that was named here or as `sample_weight`.
        sample_weight : array-like of shape (n_rows,), or the name of a column of X, optional
            Frequencies, not negative: a weight of 2 is the row twice, and 0 leaves it out.

        Returns
        -------
        self
            This estimator.

        Raises
        ------
        ValueError, TypeError
            For bad input. The message names the cause and the place, with rows and columns counted from 0, and the
            model stays as it was.
        """
        return self._adopt(self._summarise_rows(X, y, sample_weight))

    def partial_fit(
        self, X: TableLike, y: ColumnLike, classes: ArrayLike | None = None, sample_weight: ColumnLike | None = None
    ) -> Self:
        """Learn from more rows. Any split into batches equals one `fit`, to rounding.

        The exceptions are the edges of a kernel column's bins and WeightedNB's weights, which depend on the order of
        the rows. Other threads may predict or train meanwhile. A call that fails changes nothing.

        Parameters
        ----------
        X : array-like, table, stream or sparse matrix of shape (n_rows, n_features)
            The rows, in any form that `fit` takes.
        y : array-like of shape (n_rows,), or the name of a column of X
            Their labels.
        classes : array-like of shape (n_classes,), optional
            Every label that may ever come; any other is then an error until `add_classes` adds it, as after `fit`. If
            the first call has none, new classes may arrive later. A list of priors then waits for all its classes
            before it predicts.
        sample_weight : array-like of shape (n_rows,), or the name of a column of X, optional
            Frequencies, not negative: a weight of 2 is the row twice, and 0 leaves it out.

        Returns
        -------
        self
            This estimator.
        """
        if not self._try_one_row_table(X, y, classes, sample_weight, LEARN):
            known = self._finish_if_fitted()
            self._learn(self._batches(X, y, sample_weight, known), known, classes)
        return self

    def learn_one(self, x: RowLike, y: object, weight: float | None = None) -> Self:
        """Learn from one row, at a cost that follows the row and not the model's size.

        A stream of calls equals `partial_fit` on the same rows. It can start a model from nothing: the first row then
        fixes the columns, and new labels may arrive later.

        Parameters
        ----------
        x : list, tuple, 1-D array, Series, dict or sparse row
            As for `predict_one`.
        y : label
            A new one is an error after `fit`, or after `partial_fit` with `classes`, until `add_classes` adds it.
        weight : float, optional
            A frequency: a weight of 2 is the row twice. By default 1, or the row's cell in the column that training
            named as `sample_weight`.

        Returns
        -------
        self
            This estimator.
        """
        state = getattr(self, "_state", None)
        if isinstance(state, Draft) and state.learn(self, x, y, state.usual if weight is None else weight, LEARN):
            return self
        self._learn_or_forget_row(x, y, weight, LEARN)
        return self

    def forget(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike | None = None) -> Self:
        """Take rows back out, so that the model equals one that never saw them.

        Parameters
        ----------
        X : array-like, table, stream or sparse matrix of shape (n_rows, n_features)
            The rows as they were learned, in any form that `fit` takes.
        y : array-like of shape (n_rows,), or the name of a column of X
            The labels that they were learned with.
        sample_weight : array-like of shape (n_rows,), or the name of a column of X, optional
            The weights that they were learned with, times every factor of `decay` since. If training named a column,
            that is the default. With `half_life` there is no default: multiply by 0.5 ** (later rows / half_life).

        Returns
        -------
        self
            This estimator.

        Raises
        ------
        ValueError
            If the rows cannot have been learned, or if the result might be wrong by more than 1e-6, as when they
            are wild outliers. The model is then as it was.
        """
        if sample_weight is None and self.half_life is not None:
            _refuse_default_weight("sample_weight")
        if not self._try_one_row_table(X, y, None, sample_weight, FORGET):
            require_host(X, "X")
            known = self._finish_model()
            weights = known.encoder.schema.weighted_by if sample_weight is None else sample_weight
            self._forget(self._batches(X, y, weights, known), known)
        return self

    def forget_one(self, x: RowLike, y: object, weight: float | None = None) -> Self:
        """Take one row back out, as `forget` does, at the cost of `learn_one`.

        Parameters
        ----------
        x : list, tuple, 1-D array, Series, dict or sparse row
            The row as it was learned.
        y : label
            The label that it was learned with.
        weight : float, optional
            The weight that it was learned with, times every factor of `decay` since. By default 1; but if training
            named a column as `sample_weight`, the row's cell there. With `half_life` there is no default: multiply by
            0.5 ** (later rows / half_life).

        Returns
        -------
        self
            This estimator.
        """
        state = self._state
        if weight is None and self.half_life is not None:
            _refuse_default_weight("weight")
        if isinstance(state, Draft) and state.learn(self, x, y, state.usual if weight is None else weight, FORGET):
            return self
        self._learn_or_forget_row(x, y, weight, FORGET)
        return self

    # The general route

    def _learn(self, batches: Iterable[Batch], known: Model | None, classes: object = None) -> None:
        """Summarise the batches, and merge them into the model. `known` is the model for which they were read.

        The lock is taken only for the merge, so several threads can summarise at once.
        """
        declared, allowed = read_classes(classes, known)
        summary = self._summarise_more(align_labels(batches, known, allowed), known, allowed)
        with updating(self):
            old = self._finish_if_fitted()
            if old is not None and old is not known:  # Another thread trained meanwhile.
                old.encoder.check_same_columns(summary.encoder)
            self._store_model(self._add_summary(old, summary, declared, is_first=known is None))

    def _add_summary(self, old: Model | None, summary: Model, declared: Classes | None, is_first: bool) -> Model:
        """Return the model to keep once `summary` has joined `old`. If `is_first`, it was read without any model."""
        learning.check_can_learn(summary)
        new = replace(summary, closed=False) if old is None else _extend_model(old, summary, declared)
        self._warn_of_cells(old, summary, new, is_first)
        if declared is not None:
            new = _close_to_classes(new, declared)
        return self._adjust_after_change(new.check())

    def _warn_of_cells(self, old: Model | None, summary: Model, new: Model, is_first: bool) -> None:
        """Warn of cells that could not be read, now that `summary` has joined `old`. Only raw tables can have any."""

    def _adjust_after_change(self, model: Model) -> Model:
        """Return what the estimator keeps of a model that has just learned or forgotten some rows."""
        return model

    def _summarise_more(self, batches: Iterable[Batch], known: Model | None, allowed: Classes | None) -> Model:
        """Return the model of rows that are about to be learned. WeightedNB also samples them here."""
        return self._summarise(batches, known, allowed)

    def _forget(self, batches: Iterable[Batch], known: Model) -> None:
        """Take the batches out of the model. `known` is the model for which they were read."""
        self._forget_rows(align_labels(batches, known, known.classes), known)

    def _forget_rows(self, batches: Iterable[Batch], known: Model) -> None:
        """Take out rows whose labels are spelled as the model's."""
        summary = self._summarise_forgotten(batches, known)
        self._update(lambda old: learning.subtract(old, summary))

    def _summarise_forgotten(self, batches: Iterable[Batch], known: Model) -> Model:
        """Return the model of rows that are about to be forgotten.

        They are read as `known` reads them, whatever kinds they would suggest by themselves.
        """
        settings, summaries = self._settings(), list[Model]()
        for batch in batches:
            batch.check_known(known.classes, advice="")
            learning.add_to_pending(
                summaries, measure(self._recipe, settings, batch, self.n_jobs, known), revises=False
            )
        return reduce(partial(learning.merge, revises=False), summaries)

    # The route for one row

    def _learn_or_forget_row(self, x: object, y: object, weight: object, sign: int) -> None:
        """Learn or forget one row of any form, as `sign` says, or raise.

        This is for a row that no draft has taken. It is made plain and offered to a draft again, and failing that takes
        the general route.
        """
        with updating(self):
            state = getattr(self, "_state", None)
            if weight is None:
                weight = weight_in_row(x, state and state.encoder.schema.weighted_by, needed=sign == FORGET)
            weight = check_number("weight", weight)
            row = x if state is None else state.encoder.plain_row(x)
            if state is not None and self._try_in_draft(row, y, weight, sign):
                return
            reader, schema = self._recipe.reader, state and state.encoder.schema
            if isinstance(row, Mapping):
                table = reader.for_training.table([row], schema)
            elif isinstance(x, str) and reader.takes_texts(schema):
                table = reader.table([x], schema)
            else:
                encoder = Encoder(reader, first_schema(x), True, False) if state is None else state.encoder
                table = encoder.row(row)
            batch = Batch.read(table, [y], None if weight == 1 else weight, self.n_jobs)
            if sign == LEARN:
                self._learn([batch], self._finish_if_fitted())
            else:
                self._forget([batch], self._finish_model())

    def _try_one_row_table(self, X: object, y: object, classes: object, sample_weight: object, sign: int) -> bool:
        """Offer X to a draft if it is a table of one plain row. Return False, with nothing changed, otherwise."""
        state, row = getattr(self, "_state", None), only_row(X)
        if state is None or row is None or state.encoder.named or not _repeats_classes(classes, state):
            return False
        label, weight = only_item(y), 1.0 if sample_weight is None else only_item(sample_weight)
        if label is None or weight is None:  # A draft would decline the row, after copying the whole model.
            return False
        if isinstance(state, Draft) and state.learn(self, row, label, weight, sign):
            return True
        with updating(self):
            return self._state is state and self._try_in_draft(row, label, weight, sign)

    def _try_in_draft(self, row: object, label: object, weight: object, sign: int) -> bool:
        """Offer a row to the open draft, or to a new one. Return False, with nothing changed, if it declines.

        The caller must hold the writers' lock.
        """
        state = self._state
        if isinstance(state, Draft):
            if state.learn_plain_row(self, row, label, weight, sign):
                return True
            if not state.needs_successor():  # A reader may close the learner at any moment, so this is asked last.
                return False
        check_n_jobs(self.n_jobs)
        model, parameters = self._finish_draft(), {name: getattr(self, name) for name in parameter_defaults(type(self))}
        draft = self._draft_type.of(model, parameters) if self._settings() == model.settings else None
        if draft is None or not draft.learn_plain_row(self, row, label, weight, sign):
            return False
        self._state = draft
        return True

    def merge(self, other: Self) -> Self:
        """Combine two models that were trained apart. Neither of the two changes.

        Parameters
        ----------
        other : estimator
            A fitted estimator of this class, with the same features and parameters.

        Returns
        -------
        estimator
            A new one, equal to one trained on both sets of rows, with the union of their classes. With `half_life`,
            every row keeps the weight that it has now, as if the two streams had run side by side.

        Examples
        --------
        >>> from cgnb import GaussianNB
        >>> monday = GaussianNB().fit([[1.0], [1.2], [0.8]], ["a", "a", "a"])
        >>> tuesday = GaussianNB().fit([[3.0], [3.4]], ["b", "b"])
        >>> monday.decay(0.5).merge(tuesday).class_count_
        array([1.5, 2. ])
        """
        if not isinstance(other, StreamingEstimator) or other._recipe is not self._recipe:
            raise ValueError(f"Cannot merge a {type(self).__name__} with a {type(other).__name__}.")
        result = object.__new__(type(self))
        attributes = self._own_attributes()
        vars(result).update({name: copy.copy(value) for name, value in attributes.items() if name != "_state"})
        result._store_model(learning.merge_peers(self._finish_model(), other._finish_model()).check())
        return result

    def add_classes(self, labels: ArrayLike | Iterable[Hashable]) -> Self:
        """Open a fitted model to more labels, so that `partial_fit` and `learn_one` can learn them.

        A new class takes its sorted place in `classes_`, and has probability 0 until it has rows. With few rows it has
        a small prior, unless the priors are "uniform".

        Parameters
        ----------
        labels : array-like of shape (n_labels,), or one label
            Of the same type as the model's. Those that it already has are passed over.

        Returns
        -------
        self
            This estimator.

        Raises
        ------
        ValueError
            If the priors were stated or assigned, and lack a new class. First give new ones to `set_params`.

        Examples
        --------
        >>> from cgnb import GaussianNB
        >>> model = GaussianNB().fit([[1.0], [1.2], [3.0], [3.4]], ["a", "a", "c", "c"])
        >>> model.add_classes(["b"]).partial_fit([[2.0], [2.2]], ["b", "b"]).predict([[2.1]]).tolist()
        ['b']
        """
        from .._model.classes import add_classes  # Few programs need this module.

        given: Any = [labels] if isinstance(labels, str | bytes) or not isinstance(labels, Iterable) else labels
        given = given if hasattr(given, "__array__") else list(given)
        if not len(given):
            return self._update(lambda old: old)
        added, settings = encode(given, "labels"), self._settings()
        return self._update(lambda old: add_classes(old, added, settings))

    def decay(self, factor: float) -> Self:
        """Let the past fade, so that later rows count for more.

        Parameters
        ----------
        factor : float
            What the weight of everything seen so far is multiplied by: above 0, and at most 1.

        Returns
        -------
        self
            This estimator.
        """
        if not (factor := check_number("factor", factor, 1)):
            raise ValueError("factor must be above 0; to forget everything, call fit.")
        return self._update(lambda old: learning.scale(old, factor))

    def set_partial_fit_request(
        self, *, classes: bool | str | None = UNCHANGED, sample_weight: bool | str | None = UNCHANGED
    ) -> Self:
        """Ask scikit-learn's meta-estimators to route metadata to `partial_fit`.

        It needs `sklearn.set_config(enable_metadata_routing=True)`.

        Parameters
        ----------
        classes : bool, str or None, optional
            True asks for `classes`, False declines it, and a string asks for it under that name. None makes passing
            it an error. By default the request stays as it is.
        sample_weight : bool, str or None, optional
            True asks for `sample_weight`, False declines it, and a string asks for it under that name. None makes
            passing it an error. By default the request stays as it is.

        Returns
        -------
        self
            This estimator.
        """
        return self._request("partial_fit", classes=classes, sample_weight=sample_weight)


def _refuse_default_weight(name: str) -> NoReturn:
    """Raise the error for forgetting, without that argument, rows whose weights have faded."""
    raise ValueError(
        f"With half_life, forgetting needs each row's present weight. Pass as {name} the weight that it was learned "
        "with, times 0.5 ** (the number of rows learned since / half_life)."
    )


def read_classes(classes: object, known: Model | None) -> tuple[Classes | None, Classes | None]:
    """Return the classes that a call declares, and the only ones that its rows may have. Either may be None."""
    declared = None if classes is None else encode(classes, "classes").classes
    return declared, known.classes if declared is None and known is not None and known.closed else declared


def align_labels(batches: Iterable[Batch], known: Model | None, allowed: Classes | None) -> Iterable[Batch]:
    """Return the batches with their labels spelled as the model's, ready to join it or leave it."""
    classes, weighted_by = (None, None) if known is None else (known.classes, known.encoder.schema.weighted_by)
    return (batch.adapt_to_model(allowed or classes, weighted_by, is_open=allowed is None) for batch in batches)


def _repeats_classes(classes: object, model: Model | Draft) -> bool:
    """Return whether `classes` is None, or is plainly the list of classes that the model is closed to."""
    if classes is None:
        return True
    listed = classes.tolist() if type(classes) is np.ndarray and classes.dtype.kind not in "mM" else classes
    known = model.classes.values
    return model.closed and type(listed) is list and type(known[0]) in map(type, listed[:1]) and listed == known


def _extend_model(old: Model, summary: Model, declared: Classes | None) -> Model:
    """Return the old model plus the summary. Raise if that would change the classes of a model that is closed."""
    new = fading.follow(old, summary) if summary.settings.get("half_life") else learning.merge(old, summary)
    if old.closed:
        known, stated = old.classes, declared or new.classes
        if stated.values != known.values:
            raise ValueError(f"classes={shown(stated.values)} is not the same as the model's, {shown(known.values)}.")
    return new


def _close_to_classes(model: Model, declared: Classes) -> Model:
    """Return the model with exactly the declared classes, and closed to others."""
    known = model.classes
    if model.closed:
        return model
    if -1 in declared.places(known):
        raise ValueError(f"classes={shown(declared.values)} is not the same as the model's, {shown(known.values)}.")
    return replace(learning.move_classes(model, declared), closed=True)
