"""What every fitted estimator does: predict, show its attributes, and save."""

from __future__ import annotations

import os
import sys
import threading
import warnings
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Generic, NoReturn, Self, TypeVar

import numpy as np

from .._data.checks import Array, check_priors, check_weights
from .._data.input import one_row
from .._data.labels import encode_rows
from .._data.tables import Table
from .._likelihoods.snapshot import JOINT, LABELS, LOG_PROBA, PROBA, Settings, Snapshot
from .._runtime.reporting import NotFittedError, their_class
from .._storage.state import State, check_version
from .protocol import ScikitLearnProtocol, parameter_defaults

T = TypeVar("T")
M = TypeVar("M", bound=Snapshot[Any])

# Held only to compare and replace a snapshot. It belongs to no estimator, so it is never pickled or copied.
_swap_lock = threading.Lock()


def _renew_lock() -> None:
    global _swap_lock
    _swap_lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


class _Unfitted:
    """What `_model` finds until training puts a snapshot in the instance's own dictionary."""

    def __get__(self, estimator: Any, owner: type) -> Any:
        if estimator is None:
            return self
        message = f"This {owner.__name__} instance is not fitted yet. Call 'fit' first."
        raise their_class("NotFittedError", NotFittedError)(message)


class fitted(property, Generic[T]):
    """An attribute of the snapshot. Arrays come as read-only views, so that an edit raises and is never lost."""

    def __init__(self, read: Callable[[Any], T | None], doc: str) -> None:
        self.read, self.__doc__ = read, doc

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, estimator: Any, owner: type | None = None) -> T:  # type: ignore[override]
        value: Any = self if estimator is None else self.read(estimator._model)
        if value is None:
            raise AttributeError(f"This {type(estimator).__name__} has no {self.name}.")
        return frozen(value)

    def __set__(self, estimator: Any, value: Any) -> NoReturn:
        raise AttributeError(
            f"{self.name} is learned and cannot be assigned. GaussianNB.from_parameters builds a model from values."
        )


class FrozenDict(dict[Any, Any]):
    """A real dict, for the sake of pandas and json, that refuses edits."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("A fitted attribute cannot be edited. Make a copy with dict(...).")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return FrozenDict({key: frozen(item) for key, item in value.items()})
    if isinstance(value, list):
        return tuple(map(frozen, value))
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
        return value.view()
    return value


def pick_row(model: Snapshot[Any], x: Any) -> Table:
    """One row, in any form that `predict_one` takes, as a table."""
    schema = model.schema
    table = model.read([one_row(x, model.owner, schema.n_features, schema.columns, model.gaps)])
    table.columns = schema.columns
    return table


class Estimator(ScikitLearnProtocol, Generic[M]):
    _model: M = _Unfitted()  # type: ignore[assignment]
    _model_type: ClassVar[type[Snapshot[Any]]]
    n_jobs: int | None

    def __init_subclass__(cls) -> None:
        # Pickles name the class, so they must find it under its public name whatever becomes of the private modules.
        if "_model_type" in vars(cls) and cls.__module__.startswith("cgnb."):
            cls.__module__ = "cgnb"

    classes_ = fitted[Array](lambda model: model.schema.classes.array, "The labels, sorted.")
    class_count_ = fitted[Array](lambda model: model.statistics.weight, "The weight seen of each class.")
    n_features_in_ = fitted[int](lambda model: model.schema.n_features, "The number of features.")
    feature_names_in_ = fitted[Array](
        lambda model: np.array(model.schema.columns, object) if model.named else None,
        "The column names, if X had them and all were text.",
    )
    n_parameters_ = fitted[int](lambda model: model.n_parameters, "The number of free parameters.")

    @property
    def class_prior_(self) -> Array:
        """The probability of each class. Assigned priors hold until `fit` or a change of the parameter."""
        return frozen(self._model.priors)

    @class_prior_.setter
    def class_prior_(self, priors: Any) -> None:
        checked = check_priors(priors, "class_prior_")
        if checked is None:
            raise ValueError("class_prior_ must be one probability for each class; got None.")

        def assign(old: M | None) -> M:
            model = (old or self._model).with_priors(checked)
            if model.alive.any():
                model.check_possible()
            return model

        self._update(assign)

    def _settings(self) -> Settings:
        """The parameters, checked."""
        raise NotImplementedError

    def _swap(self, old: M | None, new: M) -> bool:
        """Replace that snapshot, unless another thread already has."""
        with _swap_lock:
            if current := self.__dict__.get("_model") is old:
                self._model = new
        return current

    def _update(self, change: Callable[[M | None], M]) -> None:
        """Replace the snapshot by change(snapshot), starting over if another thread replaced it first."""
        while True:
            old = self.__dict__.get("_model")
            if self._swap(old, change(old)):
                return

    def _adopt(self, model: M) -> Self:
        model.check().check_ready()
        self._update(lambda _: model)
        return self

    def predict(self, X: Any) -> Array:
        """The most probable label of each row. Ties go to the first class."""
        model = self._model
        out = None if model.named else model.scorer.brief(X, LABELS)
        return model.decode(model.answer(model.accept(X), LABELS, self.n_jobs) if out is None else out)

    def predict_proba(self, X: Any) -> Array:
        """Rows x classes probabilities, in the order of `classes_`."""
        model = self._model
        out = None if model.named else model.scorer.brief(X, PROBA)
        return model.answer(model.accept(X), PROBA, self.n_jobs) if out is None else out

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`, accurate also where that underflows."""
        model = self._model
        return model.answer(model.accept(X), LOG_PROBA, self.n_jobs)

    def predict_joint_log_proba(self, X: Any) -> Array:
        """log p(class) + log p(row | class), rows x classes."""
        model = self._model
        return model.answer(model.accept(X), JOINT, self.n_jobs)

    def predict_one(self, x: Any) -> Any:
        """The plain label of one row: a list, tuple, 1-D array, Series, or dict by feature name."""
        model = self._model
        label = model.scorer.one(x, False)
        return model.decode(model.answer(pick_row(model, x), LABELS, 1)).item() if label is None else label

    def predict_proba_one(self, x: Any) -> dict[Any, float]:
        """One row's probabilities, by label."""
        model = self._model
        proba = model.scorer.one(x, True)
        if proba is None:
            values = model.answer(pick_row(model, x), PROBA, 1)[0].tolist()
            return dict(zip(model.schema.classes.values, values, strict=True))
        return proba

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The weighted share of rows that are predicted rightly."""
        model = self._model
        table, classes = model.accept(X), model.schema.classes
        truth, weights = encode_rows(y, table.n_rows, self.n_jobs), check_weights(sample_weight, table.n_rows)
        classes.check_comparable(truth.classes)
        if weights.values is not None and not weights.values.any():
            raise ValueError("Every sample weight is zero, so there is nothing to score.")
        expected = np.array(classes.places(truth.classes))[truth.codes.array()]
        predicted = model.answer(table, LABELS, self.n_jobs)
        right = (predicted == (expected if classes.array.dtype.hasobject else classes.array[expected])) & (
            expected >= 0
        )
        return float(np.average(right, weights=None if weights.values is None else weights.values / weights.unit))

    # Saving

    @classmethod
    def _public_type(cls) -> type[Estimator[Any]]:
        """This class, or the cgnb estimator that it was derived from."""
        return next(base for base in cls.__mro__ if "_model_type" in vars(base))

    def _saved_params(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in parameter_defaults(self._public_type())}

    def _dump(self) -> State:
        state = State({"format": 1, "estimator": self._public_type().__name__}, {})
        self._model.dump(state)
        return state

    @classmethod
    def _restore(cls, state: State) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # training has given them
            settings = cls._public_type()._from_saved(state.value("settings", dict))._settings()
            return cls._model_type.restore(state, settings).check()

    @classmethod
    def _from_saved(cls, params: dict[str, Any]) -> Any:
        return cls(**params)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, atomically, to exactly that path. `cgnb.load` reads it."""
        from .._storage import files

        state = self._dump()
        state.put("params", {name: _plain(value) for name, value in self._saved_params().items()})
        files.write(state, path)

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(self.__dict__)
        if "_model" in attributes:
            state = self._dump()
            attributes["_model"] = {"header": state.header, "arrays": state.arrays}
        return attributes

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        attributes = {**parameter_defaults(self._public_type()), **attributes}
        if "_model" in attributes:
            state = State(**attributes["_model"])
            check_version(state.header, "The pickle")
            attributes["_model"] = self._restore(state)
        self.__dict__.update(attributes)


def _plain(value: Any) -> Any:
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Mapping):
        return [[_plain(key), _plain(item)] for key, item in value.items()]  # JSON's keys cannot be numbers
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    array = np.asarray(value)
    return array.tolist() if array.dtype.kind in "biufU" else array.astype(float).tolist()


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. Nothing in the file is executed."""
    from .._storage import files

    state = files.read(path)
    try:
        package, name = sys.modules["cgnb"], state.value("estimator", str)
        cls: Any = getattr(package, name) if name in package.__all__ else None
        state.require(hasattr(cls, "_model_type"), f"the estimator {name!r}, which only a newer cgnb could know")
        estimator = cls._from_saved(state.value("params", dict))
        estimator._model = cls._restore(state)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{os.fspath(path)!r} is corrupt: {error}") from None
    return estimator
