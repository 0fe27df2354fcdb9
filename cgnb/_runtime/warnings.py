"""Warnings that point at the caller, and scikit-learn's classes for them where it is loaded."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import TypeVar

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
Category = TypeVar("Category", bound=Exception)

_quiet = ContextVar("quiet", default=False)


class NotFittedError(ValueError, AttributeError):
    """Stands in for scikit-learn's class of this name while scikit-learn is not imported."""


def their_class(name: str, ours: type[Category]) -> type[Category]:
    """scikit-learn's exception or warning class if it is loaded, so that its users' handlers work."""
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
