"""How a model's columns arrive in an export: as doubles, or as text."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from .._data.checks import shown
from .._data.levels import Levels
from .._encoding.encoding import Encoding
from .._model.model import Model


class Input(NamedTuple):
    name: str
    encoding: Encoding = Encoding()  # an estimator of arrays has none
    levels: Levels | None = None  # if the column is categorical, or was always empty
    is_text: bool = False
    may_doubt: bool = False  # whether its code may say that the target cannot tell


def inputs_of(model: Model) -> list[Input]:
    names = [name if model.encoder.named else f"x{j}" for j, name in enumerate(model.encoder.names)]
    if not model.encoder.reader.raw:
        return [Input(name) for name in names]
    return list(map(_input_of, names, model.encoder.encodings))


def _input_of(name: str, encoding: Encoding) -> Input:
    if encoding.kind == "text":
        raise ValueError(
            f"The column {shown(name)} is free text, which no export can hold. Train with it as 'ignore' in kinds."
        )
    if encoding.is_numeric:
        return Input(name, encoding)
    is_text = not all(map(fits_double, encoding.levels))
    return Input(name, encoding, encoding.levels, is_text, is_text and not encoding.exact)


def fits_double(level: str | float) -> bool:
    return not isinstance(level, str) and abs(level) <= np.finfo(float).max.item() and float(level) == level


def check_distinct(names: Iterable[str], identity: Callable[[str], object], target: str) -> None:
    """`identity` gives what the target compares."""
    seen: dict[object, str] = {}
    for name in names:
        if (key := identity(name)) in seen:
            raise ValueError(f"The names {shown(seen[key])} and {shown(name)} collide in {target}: rename a column.")
        seen[key] = name


def check_no_nul(text: str, target: str) -> None:
    if "\0" in text:
        raise ValueError(f"{shown(text)} holds a NUL character, which text in {target} cannot.")
