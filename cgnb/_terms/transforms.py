"""Transforms, such as log, that a cell passes through before a term scores it.

A transform also has a domain: the values that its column may hold.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._data.checks import Array
from .._data.tables import Table
from .._runtime.dispatch import compiled

_FINITE = "finite numbers", np.isfinite
_POSITIVE = "finite numbers above 0", lambda x: (x > 0) & (x < np.inf)
# Each transform has its domain in words, for error messages, and a function that tests for it.
DOMAINS: dict[str, tuple[str, Callable[[Array], Array]]] = {
    "identity": _FINITE,
    "log": _POSITIVE,
    "box-cox": _POSITIVE,
    "threshold": _FINITE,
    "hour": _FINITE,
    "weekday": _FINITE,
    "month": _FINITE,
    "is_missing": ("numbers", lambda x: x == x),
    "share": ("numbers from 0 to 1", lambda x: (x > -sys.float_info.min) & (x <= 1)),
    "flag": ("bools, or 0 and 1", lambda x: (x == 0) | (x == 1)),
    "count": ("whole numbers from 0 to 2^53", lambda x: (x >= 0) & (x <= 2**53) & (x == np.floor(x))),
}


class Transform(NamedTuple):
    """A named function of one cell. With p for the parameter, x becomes:

    - "log": log(x / p), computed so that an x near p loses no digits
    - "box-cox": (exp(p z) - 1) / p, where z = log x - centre; z itself if p is 0
    - "threshold": 1 above p, and otherwise 0
    - "hour", "weekday", "month": that part of the time x seconds after 1970; midnight, Monday and January are 0
    - "is_missing": 1 for a missing value, and otherwise 0
    - any other name: x itself, so that the transform only checks its domain

    src/score/term.pyx does the same in prediction.
    """

    name: str = "identity"
    parameter: float = 1.0
    centre: float = 0.0

    @property
    def needs(self) -> str:
        """Return the domain in words, for an error message."""
        return DOMAINS[self.name][0]

    def allows(self, x: Array) -> Array:
        """Return whether each value is in the domain."""
        return DOMAINS[self.name][1](x)

    def apply(self, x: Array) -> Array:
        """Return the transformed values. Each must be in the domain, or be missing."""
        if self.name == "threshold":
            return np.where(np.isnan(x), np.nan, x > self.parameter)
        if self.name in ("hour", "weekday"):
            if self.name == "hour":
                steps, period = np.floor(x / 3600), 24
            else:
                steps, period = np.floor(x / 86400) + 3, 7  # The first day of 1970 was a Thursday.
            return steps - period * np.floor(steps / period)
        if self.name == "month":
            return month_of(x)
        if self.name == "is_missing":
            return np.isnan(x).astype(float)
        if self.name == "box-cox":
            return box_cox(np.log(x, dtype=float) - self.centre, self.parameter)
        return compiled.log_ratios(x, self.parameter) if self.name == "log" else x

    def invert(self, z: Array) -> Array:
        """Return the x that is transformed to each z, or NaN if there is none. Only log and Box-Cox are undone."""
        with np.errstate(all="ignore"):
            if self.name == "box-cox":
                return np.exp((np.log1p(self.parameter * z) / self.parameter if self.parameter else z) + self.centre)
            return self.parameter * np.exp(z) if self.name == "log" else z


IDENTITY = Transform("identity")
LOG = Transform("log")
SHARE = Transform("share")
FLAG = Transform("flag")
COUNT = Transform("count")
HOUR = Transform("hour")
WEEKDAY = Transform("weekday")
MONTH = Transform("month")
IS_MISSING = Transform("is_missing")


def month_of(seconds: Array) -> Array:
    """Return the Gregorian month, from 0 for January, of seconds since 1970.

    Years are counted from March, so that a leap day is the last. Four centuries have 146,097 days, four years 1,461,
    and five months 153. The 1st of March of the year 0 was 719,468 days before 1970.
    """
    day_of_century = np.floor((4 * (np.floor(seconds / 86400) + 719468) + 3) % 146097 / 4)
    day_of_year = np.floor((4 * day_of_century + 3) % 1461 / 4)
    return (np.floor((5 * day_of_year + 2) / 153) + 2) % 12


def box_cox(logs: Array, exponent: float) -> Array:
    """Return (x^exponent - 1) / exponent, given log x. An exponent of 0 gives log x."""
    with np.errstate(over="ignore"):
        return np.expm1(exponent * logs) / exponent if exponent else logs


def round_like(threshold: float, float_type: np.dtype) -> float:
    """Return the threshold rounded to that float type.

    NumPy, and so scikit-learn, compares an array with a Python float in the array's own precision.
    """
    with np.errstate(over="ignore"):
        return threshold and min(float(float_type.type(threshold)), sys.float_info.max)


class Transformed(Table):
    """A view of a table in which each column has passed through its transform. The cells must be in the domains."""

    def __init__(self, source: Table, transforms: list[Transform]) -> None:
        self.source, self.transforms = source, transforms
        self.n_rows, self.n_cols, self.first_row = source.n_rows, source.n_cols, source.first_row

    def column_name(self, j: int) -> str:
        return self.source.column_name(j)

    def part(self, start: int, stop: int) -> list[Array]:
        part = self.source.part(start, stop)
        return list(map(Transform.apply, self.transforms, part if isinstance(part, list) else part.T))
