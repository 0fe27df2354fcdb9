"""Fitted attributes. They are read from the snapshot, and an edit raises, so that none is ever lost."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, NoReturn, TypeVar

import numpy as np

T = TypeVar("T")


class fitted(property, Generic[T]):
    """`read` takes the snapshot, and gives None if this model has no such attribute."""

    def __init__(self, read: Callable[[Any], T | None], doc: str) -> None:
        self.read, self.__doc__ = read, doc

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, estimator: Any, owner: type | None = None) -> T:  # type: ignore[override]
        value = self if estimator is None else self.read(estimator._snapshot)
        if value is None:
            raise AttributeError(f"This {type(estimator).__name__} has no {self.name}.")
        return frozen(value)

    def __set__(self, estimator: Any, value: object) -> None:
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
