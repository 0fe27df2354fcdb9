"""Training. `fit`, `partial_fit`, `merge` and `decay` are all one merge of statistics."""

from __future__ import annotations

import copy
from typing import Any, Self

import numpy as np

from .._data.batch import Batch
from .._data.checks import number, shown
from .._data.input import check_columns, feature_names
from .._data.labels import Classes, encode
from .._likelihoods.snapshot import Schema
from .._runtime.threads import check_n_jobs
from .base import Estimator, M
from .protocol import UNCHANGED


def merged(a: M, b: M) -> M:
    """A model of both sets of rows."""
    a.check_can_learn()
    b.check_can_learn()
    for name, value in a.settings.items():
        if b.settings[name] != value:
            raise ValueError(
                f"Cannot merge models with different parameters: {name} is {value} and {b.settings[name]}."
            )
    if a.assigned != b.assigned:
        raise ValueError("Cannot merge models that were assigned different priors.")
    if feature_names(a.schema.columns) != feature_names(b.schema.columns) and not (a.named and b.named):
        raise ValueError("Cannot merge a model that has feature names with one that has none.")
    check_columns(a.owner, a.schema.n_features, a.schema.columns, b.schema.n_features, b.schema.columns)
    model = a.plus(a.settings, b.schema.classes, b.statistics)
    schema = model.schema._replace(closed=a.schema.closed and b.schema.closed)
    return type(a)(a.settings, schema, model.statistics, a.assigned)


class StreamingEstimator(Estimator[M]):
    def _summarise(self, X: Any, y: Any, sample_weight: Any) -> Any:
        """The model of these rows alone, which need not be fit to predict."""
        kind, settings = self._model_type, self._settings()
        batch = Batch.read(kind.read(X), y, sample_weight, self.n_jobs)
        kind.check_size(len(batch.labels.classes), batch.table.n_cols)
        batch.warn_of_ids()
        return kind(settings, batch.schema(), kind.from_batch(settings, *batch, self.n_jobs, None))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from these rows alone. Weights are frequencies: a weight of 2 is the row twice."""
        return self._adopt(self._summarise(X, y, sample_weight))

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more rows. Any split into batches equals one `fit`.

        If the first call has no `classes`, new ones may arrive later. Otherwise an unknown label is an error.
        """
        kind, settings, seen = self._model_type, self._settings(), self.__dict__.get("_model")
        check_n_jobs(self.n_jobs)
        if seen is not None and sample_weight is None and settings == seen.settings and _restates(classes, seen.schema):
            grown = seen.plus_row(X, y)
            if grown is not None and self._swap(seen, grown):
                return self
        batch = Batch.read(kind.read(X) if seen is None else seen.accept(X), y, sample_weight, self.n_jobs)
        kind.check_size(len(batch.labels.classes), batch.table.n_cols)
        declared = None if classes is None else encode(classes, "classes").classes
        if declared is not None:
            kind.check_size(len(declared), batch.table.n_cols)
            batch.check_known(declared)
        elif seen is None and settings.get(kind.priors_name) is not None:
            raise ValueError(f"With {kind.priors_name} set, classes must be passed on the first call to partial_fit.")
        elif seen is None or not seen.schema.closed:
            batch.warn_of_ids()
        more = kind.from_batch(settings, *batch, self.n_jobs, seen)

        def learn(old: Any) -> Any:
            if old is None:
                new = kind(settings, batch.schema(closed=False), more)
            else:
                old.check_can_learn()
                if old is not seen:  # another thread trained meanwhile
                    table = batch.table
                    check_columns(old.owner, old.schema.n_features, old.schema.columns, table.n_cols, table.columns)
                if old.schema.closed:
                    batch.check_known(old.schema.classes)
                new = old.plus(settings, batch.labels.classes, more)
            new.check_can_learn()
            return (new if declared is None else _declare(new, declared, old is None)).check()

        self._update(learn)
        return self

    def merge(self, other: Self) -> Self:
        """A new estimator equal to one trained on both sets of rows. Neither of the two changes."""
        if not isinstance(other, StreamingEstimator) or other._model_type is not self._model_type:
            raise ValueError(f"Cannot merge a {type(self).__name__} with a {type(other).__name__}.")
        result = object.__new__(type(self))
        vars(result).update({name: copy.copy(value) for name, value in vars(self).copy().items() if name != "_model"})
        result._model = merged(self._model, other._model).check()
        return result

    def decay(self, factor: float) -> Self:
        """Multiply the weight of everything seen so far by `factor`, above 0 and at most 1."""
        if not (factor := number("factor", factor, 1)):
            raise ValueError("factor must be above 0; to forget everything, call fit.")

        def fade(old: M | None) -> M:
            old = old or self._model
            old.check_can_learn()
            return type(old)(old.settings, old.schema, old.statistics.scaled(factor), old.assigned).check()

        self._update(fade)
        return self

    def set_partial_fit_request(
        self, *, classes: bool | str | None = UNCHANGED, sample_weight: bool | str | None = UNCHANGED
    ) -> Self:
        """Ask for metadata to be routed to `partial_fit`."""
        return self._request("partial_fit", classes=classes, sample_weight=sample_weight)


def _restates(classes: Any, schema: Schema) -> bool:
    """Whether `classes` is absent, or plainly what the model has."""
    if type(classes) is np.ndarray and classes.dtype == schema.classes.array.dtype != object:
        return schema.closed and classes.tolist() == schema.classes.values
    return classes is None


def _declare(model: M, declared: Classes, first: bool) -> M:
    """The model with exactly the declared classes, and closed to others."""
    known = model.schema.classes
    if model.schema.closed and known.values == declared.values:
        return model
    places = declared.places(known)
    if not first and (model.schema.closed or -1 in places):
        raise ValueError(f"classes={shown(declared.values)} is not the same as the model's, {shown(known.values)}.")
    schema = model.schema._replace(classes=declared, closed=True)
    return type(model)(model.settings, schema, model.statistics.with_classes(places, len(declared)), model.assigned)
