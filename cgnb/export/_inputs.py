"""How a model's columns arrive in an export: as doubles, or as text."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import NamedTuple

import numpy as np

from .._data.checks import shown
from .._data.levels import spelling
from .._encoding.encoding import Encoding
from .._model.model import Model


class Input(NamedTuple):
    name: str
    levels: list[str] | None = None  # their plain spellings, if the column is categorical or was always empty
    is_text: bool = False
    code: Callable[[object], int | None] = lambda cell: None  # the model's own, of a cell of any type
    takes_text: bool = False  # whether the model reads numbers from text


def inputs_of(model: Model) -> list[Input]:
    names = [name if model.encoder.named else f"x{j}" for j, name in enumerate(model.encoder.names)]
    if not model.encoder.reader.raw:
        return [Input(name) for name in names]
    return [
        Input(name, takes_text=True) if encoding.is_numeric else categorical(name, encoding)
        for name, encoding in zip(names, model.encoder.encodings, strict=True)
    ]


def categorical(name: str, encoding: Encoding) -> Input:
    def code(cell: object) -> int | None:
        return int(found) if (found := encoding.code(cell)) < len(encoding.levels) else None

    return Input(name, list(map(spelling, encoding.levels)), not all(map(fits_double, encoding.levels)), code)


def fits_double(level: str | float) -> bool:
    return not isinstance(level, str) and abs(level) <= np.finfo(float).max.item() and float(level) == level


def numbers_in(each: Input) -> list[Decimal]:
    """The levels that are spelt as numbers within a double's range."""
    numbers = []
    for level in each.levels or ():
        with suppress(InvalidOperation):
            numbers.append(Decimal(level))
    return [number for number in numbers if number.is_finite() and abs(number.adjusted()) < 400]


def numerals_of(each: Input) -> dict[Decimal, int]:
    """The code of every decimal that the model takes for a level."""
    return {number: code for number in numbers_in(each) if (code := each.code(number)) is not None}


def doubles_of(each: Input) -> dict[float, int]:
    """The same for doubles. One that was widened from a float32 can keep its short spelling."""
    with np.errstate(over="ignore"):
        doubles = {0.0 + float(x) for number in numbers_in(each) for x in (number, np.float32(number))}
    return {double: code for double in sorted(doubles) if (code := each.code(double)) is not None}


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
