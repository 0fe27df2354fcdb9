"""The levels of a categorical column. A level is its value, whatever type brought it."""

from __future__ import annotations

import math
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from .._runtime.reporting import warn
from .checks import is_missing, shown

if TYPE_CHECKING:
    from decimal import Decimal

Level = str | bool | int | float

CASE_LETTERS = 3  # in shorter text, such as the genotypes AA and Aa, case often has a meaning
FLOAT32_NOISE = 3  # digits at least, that widening a float32 must have added for it to be undone


def is_decimal(value: object) -> TypeGuard[Decimal]:
    return "decimal" in sys.modules and isinstance(value, sys.modules["decimal"].Decimal)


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
    if is_decimal(value) and value.is_finite() and math.isfinite(value):
        if value == int(value):
            return int(value)
        return level_of(float(value)) if type(value)(repr(float(value))) == value else f"{value:f}".rstrip("0")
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


def folded(text: str) -> str:
    """Without case, the white space around it, or a choice of Unicode form."""
    return text.strip().lower() if text.isascii() else unicodedata.normalize("NFC", text.strip().casefold())


def twin_key(text: str) -> str:
    """Two texts with the same key are taken for two spellings of one word, even where both could be learned."""
    bare = unicodedata.normalize("NFC", text.strip())
    return folded(bare) if sum(map(str.isalpha, bare)) >= CASE_LETTERS else bare


def in_order(levels: Sequence[Level]) -> list[int]:
    """The levels' places, sorted by level: numbers first, and then text."""
    numbers = [code for code, level in enumerate(levels) if not isinstance(level, str)]
    texts = [code for code, level in enumerate(levels) if isinstance(level, str)]
    return sorted(numbers, key=levels.__getitem__) + sorted(texts, key=levels.__getitem__)


class Levels(tuple[Level, ...]):
    """A level's code is its place. New levels go at the end, so a code never changes."""

    _codes: dict[str, int] | None = None

    @property
    def codes(self) -> dict[str, int]:
        """By spelling."""
        if self._codes is None:
            self._codes = {spelling(level): code for code, level in enumerate(self)}
        return self._codes

    def code(self, cell: object) -> int | None:
        if type(cell) is str:
            return self.codes.get(cell)
        if is_missing(cell):
            return None
        code = self.codes.get(spelling(cell))
        if code is None and is_decimal(cell):
            return self.codes.get(str(cell))  # format 1 kept a decimal as text, at its own scale
        return code

    def plus(self, others: Iterable[Level]) -> Levels:
        """These, and after them those of the others that are new."""
        known = self.codes
        new: dict[str, Level] = {}
        for level in others:
            if (key := spelling(level)) not in known:
                new.setdefault(key, level)
        if not new:
            return self
        longer = Levels((*self, *new.values()))
        longer._codes = known | {key: code for code, key in enumerate(new, len(self))}
        return longer


def warn_of_spaces(name: str, known: Iterable[object], new: Iterable[object]) -> None:
    """If a new text differs from a known one only by the white space around it."""
    bare = {text.strip(): text for text in new if isinstance(text, str)}
    for text in known:
        if isinstance(text, str) and (twin := bare.get(text.strip(), text)) != text:
            warn(f"{name} holds both {shown(text)} and {shown(twin)}, which differ only by white space but stay apart.")
            return
