"""Fitted attributes. They are read from the model, and an edit raises, so that none is ever lost."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, NoReturn, TypeVar

import numpy as np

from .._runtime.warnings import quiet

T = TypeVar("T")

SHOWN = "_shown"  # the key of a model, and of the attributes that vars() shows for it
COSTLY = ("feature_importances_",)  # computed when asked for, as in scikit-learn, and so absent from vars()


class HasDict:
    """Gives instances a dictionary, and `own_dict` the way to it."""


own_dict: Callable[[object], dict[str, Any]] = vars(HasDict)["__dict__"].__get__


class ShowsAttributes(HasDict):
    """Wrappers, such as dask-ml's, look for fitted attributes in vars(). They are put there only when it is read."""

    @property
    def __dict__(self) -> dict[str, Any]:
        attributes, model = own_dict(self), getattr(self, "_model", None)
        shown_for, stale = attributes.get(SHOWN, (None, {}))
        if model is not shown_for:
            values = _fitted_values(self)
            for name in stale.keys() - values.keys():
                attributes.pop(name, None)
            attributes.update(values, **{SHOWN: (model, values)})
        return attributes

    @__dict__.setter
    def __dict__(self, attributes: dict[str, Any]) -> None:
        vars(HasDict)["__dict__"].__set__(self, attributes)

    def _own_attributes(self) -> dict[str, Any]:
        """A copy of its dictionary, without what is only shown there."""
        attributes = dict(own_dict(self))
        shown = attributes.pop(SHOWN, (None, {}))[1]
        return {name: value for name, value in attributes.items() if name not in shown}


def _fitted_values(estimator: object) -> dict[str, object]:
    """Each is an object of its own, so that it is known if it is assigned back. Those that fail are left out."""
    values: dict[str, object] = {}
    for name in dir(type(estimator)):
        if isinstance(getattr(type(estimator), name, None), fitted) and name not in COSTLY:
            with suppress(AttributeError, ValueError), quiet():
                value = getattr(estimator, name)
                values[name] = np.array(value)[()] if isinstance(value, int | float) else value
    return values


class fitted(property, Generic[T]):
    """`read` takes the model, and gives None for an absent attribute. `assign` takes the estimator."""

    def __init__(
        self, read: Callable[[Any], T | None], doc: str, assign: Callable[[Any, object], None] | None = None
    ) -> None:
        self.read, self.__doc__, self.assign = read, doc, assign

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = getattr(self, "name", name)  # the first, if it has two

    def __get__(self, estimator: Any, owner: type | None = None) -> T:  # type: ignore[override]
        value = self if estimator is None else self.read(estimator._model)
        if value is None:
            raise AttributeError(f"This {type(estimator).__name__} has no {self.name}.")
        return frozen(value)

    def __set__(self, estimator: Any, value: object) -> None:
        if any(value is shown for shown in own_dict(estimator).get(SHOWN, (None, {}))[1].values()):
            return  # a wrapper is copying back what it found in vars()
        if self.assign is not None:
            return self.assign(estimator, value)
        raise AttributeError(
            f"{self.name} is learned and cannot be assigned. GaussianNB.from_parameters builds a model from values."
        )


class FrozenDict(dict[object, object]):
    """A real dict, for the sake of pandas and json, that refuses edits."""

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("A fitted attribute cannot be edited. Make a copy with dict(...).")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[object, ...]:
        return dict, (dict(self),)


def frozen(value: object) -> Any:
    if isinstance(value, dict):
        return FrozenDict({key: frozen(item) for key, item in value.items()})
    if isinstance(value, list):
        return tuple(map(frozen, value))
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
        return value.view()
    return value
