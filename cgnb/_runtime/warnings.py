"""This module has NotFittedError, and gives warnings that point at the user's own line.

It uses scikit-learn's classes where scikit-learn is already imported, and never imports it.
"""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from types import FrameType
from typing import Self, TypeVar

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
Category = TypeVar("Category", bound=Exception)

_quiet = ContextVar("quiet", default=False)


class NotFittedError(ValueError, AttributeError):
    """The error for using an estimator that has not been trained.

    While scikit-learn is imported, the error is also an instance of its class of this name, so either catches it.

    Parameters
    ----------
    *args : object
        The message, as for any exception.

    Examples
    --------
    >>> import cgnb
    >>> try:
    ...     cgnb.GaussianNB().predict([[1.0]])
    ... except cgnb.NotFittedError as error:
    ...     print(error)
    This GaussianNB instance is not fitted yet. Call 'fit' first.
    """

    __module__ = "cgnb"

    def __new__(cls, *args: object) -> Self:
        """Return a new error, of a subclass that also derives from scikit-learn's class if that is imported."""
        theirs: type = their_class("NotFittedError", NotFittedError)
        if cls is NotFittedError and theirs is not NotFittedError:
            return super().__new__(_derive_from_both(theirs), *args)
        return super().__new__(cls, *args)


@cache
def _derive_from_both(theirs: type) -> type:
    """Return a subclass of our NotFittedError and of scikit-learn's. Its instances are pickled as ours."""

    def reduce(error: NotFittedError) -> tuple[object, ...]:
        return NotFittedError, error.args, vars(error)

    return type("NotFittedError", (NotFittedError, theirs), {"__module__": "cgnb", "__reduce__": reduce})


def their_class(name: str, ours: type[Category]) -> type[Category]:
    """Return scikit-learn's exception or warning class of that name if it is imported, or else `ours`."""
    return getattr(sys.modules.get("sklearn.exceptions"), name, ours)


@contextmanager
def quiet() -> Iterator[None]:
    """Silence `warn` in this thread. The warning filters belong to the whole process, so they are left alone."""
    token = _quiet.set(True)
    try:
        yield
    finally:
        _quiet.reset(token)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first caller outside this package."""
    if _quiet.get():
        return
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_code.co_filename.startswith(PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
