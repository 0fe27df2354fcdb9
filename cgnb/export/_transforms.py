"""The transforms of _terms/transforms.py, and their domains."""

from __future__ import annotations

import math
import sys

from .._terms.transforms import Transform
from ._graph import Node, clip, equal, exp, floor, log, where

LARGEST = sys.float_info.max
LARGEST_POWER = 700.0  # of e


def transformed(raw: Node, transform: Transform) -> tuple[Node, Node]:
    """Finite values, and the test of which cells are within the domain. The others' values mean nothing."""
    name, parameter, centre = transform
    valid = allows(raw, name)
    x = where(valid, raw, 1 if name in ("log", "box-cox") else 0)
    if name == "threshold":
        return where(raw <= parameter, 0, 1), valid
    if name in ("hour", "weekday"):
        steps, period = (floor(x / 3600), 24) if name == "hour" else (floor(x / 86400) + 3, 7)
        return steps - floor(steps / period) * period, valid
    if name == "log":
        return log_ratio(x, parameter), valid
    if name != "box-cox":
        return x, valid
    logs = log(x) - centre
    if parameter == 0:
        return logs, valid
    power = logs * parameter
    return expm1(clip(power, -LARGEST_POWER, LARGEST_POWER)) / parameter, valid & (power <= LARGEST_POWER)


def allows(raw: Node, name: str) -> Node:
    match name:
        case "identity" | "threshold" | "hour" | "weekday":
            return abs(raw) <= LARGEST
        case "log" | "box-cox":
            return (raw <= LARGEST) & (raw > 0)
        case "share":
            return (raw <= 1) & (raw > -sys.float_info.min)
        case "flag" | "count":
            return (raw <= (1 if name == "flag" else 2**53)) & (raw >= 0) & equal(raw, floor(raw))
    raise NotImplementedError(f"The transform {name!r} cannot be exported.")


def log_ratio(x: Node, scale: float) -> Node:
    if scale == 1:
        return log(x)
    near = clip(x, scale / 2, 2 * scale)
    return where(equal(x, near), log1p((near - scale) / scale), log(x) - math.log(scale))


# Neither SQL nor ONNX has these two. Each makes up, to first order, for what was lost in rounding near 1.


def log1p(x: Node) -> Node:
    rounded = x + 1
    return log(rounded) - (rounded - 1 - x) / rounded


def expm1(x: Node) -> Node:
    rounded = exp(x)
    return rounded - 1 + where(abs(x) < 1, x - log(rounded), 0) * rounded
