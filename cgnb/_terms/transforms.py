"""What a cell passes through before a term sees it. A transform also says which values its column can hold."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._data.checks import Array
from .._data.tables import Table

_FINITE = "finite numbers", np.isfinite
_POSITIVE = "finite numbers above 0", lambda x: (x > 0) & (x < np.inf)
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
    """With p for the parameter, x becomes:

    - "log": log(x / p), keeping the digits of an x near p
    - "box-cox": (exp(p z) - 1) / p, where z = log x - centre; z itself if p is 0
    - "threshold": 1 above p, and otherwise 0
    - "hour", "weekday", "month": of x seconds since 1970, from 0 for midnight, for Monday and for January
    - "is_missing": 1 for a missing value, and otherwise 0
    - any other: x, once it is within the domain

    src/score/term.pyx does the same in prediction.
    """

    name: str = "identity"
    parameter: float = 1.0
    centre: float = 0.0

    @property
    def needs(self) -> str:
        """The domain, in words."""
        return DOMAINS[self.name][0]

    def allows(self, x: Array) -> Array:
        return DOMAINS[self.name][1](x)

    def apply(self, x: Array) -> Array:
        """For values that it allows, and missing values."""
        if self.name == "threshold":
            return np.where(np.isnan(x), np.nan, x > self.parameter)
        if self.name in ("hour", "weekday"):
            steps, period = (np.floor(x / 3600), 24) if self.name == "hour" else (np.floor(x / 86400) + 3, 7)
            return steps - period * np.floor(steps / period)
        if self.name == "month":
            return month_of(x)
        if self.name == "is_missing":
            return np.isnan(x).astype(float)
        if self.name == "box-cox":
            return box_cox(np.log(x, dtype=float) - self.centre, self.parameter)
        if self.name != "log":
            return x
        x, scale = np.asarray(x, float), self.parameter
        logs = np.log(x) - np.log(scale)
        near = (x > scale / 2) & (x < 2 * scale)
        logs[near] = np.log1p((x[near] - scale) / scale)
        return logs

    def invert(self, z: Array) -> Array:
        """An x that becomes z, or NaN if there is none. Not for a threshold."""
        with np.errstate(all="ignore"):
            if self.name == "box-cox":
                return np.exp((np.log1p(self.parameter * z) / self.parameter if self.parameter else z) + self.centre)
            return self.parameter * np.exp(z) if self.name == "log" else z


IDENTITY, LOG, SHARE, FLAG, COUNT = map(Transform, ("identity", "log", "share", "flag", "count"))
HOUR, WEEKDAY, MONTH, IS_MISSING = map(Transform, ("hour", "weekday", "month", "is_missing"))


def month_of(seconds: Array) -> Array:
    """Return the Gregorian month, from 0 for January, of seconds since 1970.

    Years are counted from March, so that a leap day is the last. Four centuries have 146,097 days, four years 1,461,
    and five months 153. The 1st of March of the year 0 was 719,468 days before 1970.
    """
    day_of_century = np.floor((4 * (np.floor(seconds / 86400) + 719468) + 3) % 146097 / 4)
    day_of_year = np.floor((4 * day_of_century + 3) % 1461 / 4)
    return (np.floor((5 * day_of_year + 2) / 153) + 2) % 12


def box_cox(logs: Array, exponent: float) -> Array:
    """(x^exponent - 1) / exponent, from log x. An exponent of 0 gives log x."""
    with np.errstate(over="ignore"):
        return np.expm1(exponent * logs) / exponent if exponent else logs


def rounded_like(threshold: float, float_type: np.dtype) -> float:
    """NumPy, and so scikit-learn, compares an array with a float in the array's own precision."""
    with np.errstate(over="ignore"):
        return threshold and min(float(float_type.type(threshold)), sys.float_info.max)


class Transformed(Table):
    """A table of numbers that are within their domain, each column after its transform."""

    def __init__(self, source: Table, transforms: list[Transform]) -> None:
        self.source, self.transforms = source, transforms
        self.n_rows, self.n_cols, self.first_row = source.n_rows, source.n_cols, source.first_row

    def column_name(self, j: int) -> str:
        return self.source.column_name(j)

    def part(self, start: int, stop: int) -> list[Array]:
        part = self.source.part(start, stop)
        return list(map(Transform.apply, self.transforms, part if isinstance(part, list) else part.T))
