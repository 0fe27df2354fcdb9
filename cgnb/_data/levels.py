"""The levels of a categorical column. A level is its value, whatever type brought it."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable

import numpy as np

from .._runtime.reporting import warn
from .checks import shown

Level = str | bool | int | float

FLOAT32_NOISE = 3  # digits at least, that widening a float32 must have added for it to be undone


def level_of(value: object) -> Level:
    """A cell in a form that a model file keeps. 2 and 2.0 are one, since a gap turns integers into floats."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, float | np.floating) and math.isfinite(value):
        return int(value) if float(value).is_integer() else _as_typed(float(value))
    decimal = sys.modules.get("decimal")
    if decimal is not None and isinstance(value, decimal.Decimal) and math.isfinite(value):
        if value == int(value):
            return int(value)
        return level_of(float(value)) if decimal.Decimal(repr(float(value))) == value else f"{value:f}".rstrip("0")
    return str(value)


def _as_typed(x: float) -> float:
    """0.2 for 0.20000000298023224, which is what the float32 0.2 becomes in a list, a dict or an older model."""
    narrow = np.float32(x)
    if float(narrow) != x:
        return x
    typed = float(np.format_float_scientific(narrow, unique=True))
    return typed if len(repr(typed)) + FLOAT32_NOISE <= len(repr(x)) else x


def spelling(value: object) -> str:
    """Two cells are one level if they have the same spelling. Text is its own, and a bool is 0 or 1."""
    level = value if type(value) is str else level_of(value)
    return str(int(level) if isinstance(level, bool) else level)


def warn_of_spaces(name: str, known: Iterable[object], new: Iterable[object]) -> None:
    """If a new text differs from a known one only by the white space around it."""
    bare = {text.strip(): text for text in new if isinstance(text, str)}
    for text in known:
        if isinstance(text, str) and (twin := bare.get(text.strip(), text)) != text:
            warn(f"{name} holds both {shown(text)} and {shown(twin)}, which differ only by white space but stay apart.")
            return
