"""How a model's columns arrive in an export: as doubles, or as text."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from .._data.checks import Array, shown
from .._data.levels import spelling
from .._likelihoods.mixed.snapshot import MixedSnapshot
from .._likelihoods.snapshot import Snapshot


class Input(NamedTuple):
    name: str
    levels: list[str] | None = None  # their plain spellings, if the column is categorical or was always empty
    is_text: bool = False
    is_flag: bool = False  # whether a database may well hold it as booleans


def inputs_of(snapshot: Snapshot) -> list[Input]:
    terms = [term for term in snapshot.posterior_terms if term.transform.name in ("flag", "threshold")]
    flags = {j for term in terms for j in term.columns.tolist()}
    inputs = [Input(name if snapshot.named else f"x{j}", is_flag=j in flags) for j, name in enumerate(snapshot.names)]
    if isinstance(snapshot, MixedSnapshot):
        for j, encoding in enumerate(snapshot.encodings):
            if not encoding.is_numeric:
                inputs[j] = categorical(inputs[j].name, list(encoding.levels))
    return inputs


def categorical(name: str, levels: Sequence[str | float]) -> Input:
    is_text = not all(map(fits_double, levels))
    return Input(name, list(map(spelling, levels)), is_text, any(isinstance(level, bool) for level in levels))


def fits_double(level: str | float) -> bool:
    return not isinstance(level, str) and abs(level) <= np.finfo(float).max.item() and float(level) == level


def doubles_of(levels: list[str]) -> tuple[Array, Array]:
    """The ascending doubles that are spelt as one of the levels, and their codes. The last is unseen infinity."""
    codes = {np.inf: len(levels) + 1}
    with np.errstate(over="ignore"):
        for code, level in enumerate(levels):
            for double in float(level), float(np.float32(level)):  # a widened float32 can keep its short spelling
                if spelling(double) == level:
                    codes[double] = code
    doubles = sorted(codes)
    return np.array(doubles), np.array([codes[double] for double in doubles])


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
