"""The transforms of _terms/transforms.py and the tests of their domains, as nodes of the graph."""

from __future__ import annotations

import math
import sys

from .._runtime.dispatch import compiled
from .._terms.transforms import Transform
from ._graph import Node, clip, equal, exp, floor, log, where

LARGEST = sys.float_info.max
FURTHEST = compiled.LARGEST_BINNED / 2  # A table's kernel column reads infinity as this.
MAX_EXPONENT = 700.0  # The exponential overflows past 709.78.


def apply_transform(raw: Node, transform: Transform) -> tuple[Node, Node]:
    """Return the transformed cells, and the test of which are in the domain. The others get a finite stand-in."""
    name, parameter, centre = transform
    valid = is_in_domain(raw, name)
    x = where(valid, raw, 1 if name in ("log", "box-cox") else 0)
    if name == "threshold":
        return where(raw <= parameter, 0, 1), valid
    if name in ("hour", "weekday"):
        steps, period = (floor(x / 3600), 24) if name == "hour" else (floor(x / 86400) + 3, 7)
        return modulo(steps, period), valid
    if name == "month":
        return month_of(x), valid
    if name == "log":
        return log_ratio(x, parameter), valid
    if name != "box-cox":
        return x, valid
    logs = log(x) - centre
    if parameter == 0:
        return logs, valid
    power = logs * parameter
    return expm1(clip(power, -MAX_EXPONENT, MAX_EXPONENT)) / parameter, valid & (power <= MAX_EXPONENT)


def is_in_domain(raw: Node, name: str) -> Node:
    """Return the test of which cells the transform of that name accepts."""
    match name:
        case "identity" | "threshold" | "hour" | "weekday" | "month":
            return abs(raw) <= LARGEST
        case "log" | "box-cox":
            return (raw <= LARGEST) & (raw > 0)
        case "share":
            return (raw <= 1) & (raw > -sys.float_info.min)
        case "flag" | "count":
            return (raw <= (1 if name == "flag" else 2**53)) & (raw >= 0) & equal(raw, floor(raw))
    raise NotImplementedError(f"The transform {name!r} cannot be exported.")


def modulo(x: Node, period: int) -> Node:
    return x - floor(x / period) * period


def month_of(seconds: Node) -> Node:
    """Return the month of a time in seconds since 1970, from 0 for January.

    Years count from March, so that a leap day is last. There are 146,097 days in 400 years, 1,461 in 4 years, and 153
    in the 5 months from March or from August.
    """
    days = floor(seconds / 86400) + 719468  # These count from the first of March of the year 0.
    day_of_century = floor(modulo(days * 4 + 3, 146097) / 4)
    day_of_year = floor(modulo(day_of_century * 4 + 3, 1461) / 4)
    return modulo(floor((day_of_year * 5 + 2) / 153) + 2, 12)


def log_ratio(x: Node, scale: float) -> Node:
    """Return log(x / scale), keeping the digits of an x that is near the scale."""
    if scale == 1:
        return log(x)
    near = clip(x, scale / 2, 2 * scale)
    return where(equal(x, near), log1p((near - scale) / scale), log(x) - math.log(scale))


# Neither SQL nor ONNX has log1p or expm1. Each of these corrects, to first order, the rounding error near 1.


def log1p(x: Node) -> Node:
    rounded = x + 1
    return log(rounded) - (rounded - 1 - x) / rounded


def expm1(x: Node) -> Node:
    rounded = exp(x)
    return rounded - 1 + where(abs(x) < 1, x - log(rounded), 0) * rounded
