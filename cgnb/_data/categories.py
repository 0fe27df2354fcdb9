"""The categories of a categorical column, and labels as categories. A category is its value, whatever type brought it."""

from __future__ import annotations

import datetime
import math
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from .._runtime.dispatch import compiled

if TYPE_CHECKING:
    from decimal import Decimal

Category = str | bool | int | float
Index = dict[Any, int | None]

CASE_LETTERS = 3  # in shorter text, such as the genotypes AA and Aa, case often has a meaning
FLOAT32_NOISE = 3  # digits at least, that widening a float32 must have added for it to be undone
BYTES_16 = r"""b(['"])(\\x[0-9a-f]{2}|\\[\\'nrt]|(?!\1)[^\\]){16}\1"""  # It matches the repr of 16 bytes.
NUMBERS, DATES = compiled.Spelling("numbers"), compiled.Spelling("dates")


def is_decimal(value: object) -> TypeGuard[Decimal]:
    return "decimal" in sys.modules and isinstance(value, sys.modules["decimal"].Decimal)


def category_of(value: object) -> Category:
    """A cell in a form that a model file keeps. 2 and 2.0 are one, since a missing value turns integers into floats."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, datetime.date | np.datetime64) or compiled.is_period(value):
        return str(np.datetime64(int(DATES.value(value) or 0), "s")).removesuffix("T00:00:00")
    if isinstance(value, datetime.time | datetime.timedelta | np.timedelta64):
        return category_of(NUMBERS.value(value))
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, float | np.floating) and math.isfinite(value):
        return int(value) if float(value).is_integer() else _as_typed(float(value))
    if is_decimal(value) and value.is_finite() and math.isfinite(value):
        if value == int(value):
            return int(value)
        return category_of(float(value)) if type(value)(repr(float(value))) == value else f"{value:f}".rstrip("0")
    if isinstance(value, bytes | bytearray):
        with suppress(UnicodeDecodeError):
            return value.decode()
        return str(bytes(value))
    return str(value)


def can_be_category(cell: object) -> bool:
    """Return whether the cell is one real value. DuckDB gives pandas a BLOB as a bytearray, which has no hash."""
    return isinstance(cell, bytearray) or not (isinstance(cell, complex | np.complexfloating) or cell.__hash__ is None)


def _as_typed(x: float) -> float:
    """0.2 for 0.20000000298023224, which is what the float32 0.2 becomes in a list, a dict or an older model."""
    narrow = np.float32(x)
    if float(narrow) != x:
        return x
    typed = float(np.format_float_scientific(narrow, unique=True))
    return typed if len(repr(typed)) + FLOAT32_NOISE <= len(repr(x)) else x


def spelling(value: object) -> str:
    """Two cells are one category if they have the same spelling. Text is its own, and a bool is 0 or 1."""
    category = value if type(value) is str else category_of(value)
    return str(int(category) if isinstance(category, bool) else category)


def _as_uuid(text: str) -> str:
    """Return the UUID if the text spells 16 bytes, which is what some readers make of one, and else the text."""
    if not text.startswith(("b'", 'b"')) or not re.fullmatch(BYTES_16, text):
        return text
    digits = text[2:-1].encode().decode("unicode_escape").encode("latin-1").hex()
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def folded(text: str) -> str:
    """Without case, the white space around it, or a choice of Unicode form."""
    if text.isascii():
        return _as_uuid(text).strip().lower()
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", text.strip()).casefold())


def twin_key(text: str) -> str:
    """Two texts with the same key are taken for two spellings of one word, even where both could be learned."""
    bare = unicodedata.normalize("NFC", _as_uuid(text).strip())
    return folded(bare) if sum(map(str.isalpha, bare)) >= CASE_LETTERS else bare


def number_of(category: Category) -> int | float | None:
    """The number that it is, or that a CSV reader would make of its text."""
    if not isinstance(category, str):
        return category
    if not NUMBERS.readings(category) or not re.fullmatch(r"\s*[+-]?([\s\d.:]|[eE][+-]?)+([AaPp][Mm])?", category):
        return None
    return int(category) if category.strip().lstrip("+-").isdecimal() else NUMBERS.value(category)


def _numbers(category: Category) -> list[int | float]:
    return [] if (number := number_of(category)) is None else [number]


def _texts(category: Category) -> list[str]:
    return [folded(category)] if isinstance(category, str) else []


def _dates(category: Category) -> list[float]:
    """Digits alone are a code, and intervals with one start may differ, so neither is matched as a date."""
    readings = DATES.readings(category) if isinstance(category, str) else []
    return [] if readings and re.search(r"^\s*\d+\s*$|(-|\d{7}).*/", str(category)) else readings


def _truths(category: Category) -> list[bool]:
    truth = compiled.TRUTHS.get(folded(category)) if isinstance(category, str) else category
    return [truth] if isinstance(truth, bool) else []


def in_order(categories: Sequence[Category]) -> list[int]:
    """The categories' places, sorted by category: numbers first, and then text."""
    numbers = [code for code, category in enumerate(categories) if not isinstance(category, str)]
    texts = [code for code, category in enumerate(categories) if isinstance(category, str)]
    return sorted(numbers, key=categories.__getitem__) + sorted(texts, key=categories.__getitem__)


class Categories(tuple[Category, ...]):
    """A category's code is its place. New categories go at the end, so a code never changes."""

    @cached_property
    def codes(self) -> dict[str, int]:
        """By spelling."""
        return {spelling(category): code for code, category in enumerate(self)}

    @cached_property
    def are_numbers(self) -> bool:
        return all(number_of(category) is not None for category in self)

    # The codes by value. A value that several categories have gives None

    @cached_property
    def by_text(self) -> Index:
        return _indexed({}, self, _texts)

    @cached_property
    def by_number(self) -> Index:
        return _indexed({}, self, _numbers)

    @cached_property
    def by_date(self) -> Index:
        return _indexed({}, self, _dates)

    @cached_property
    def by_truth(self) -> Index:
        return _indexed({}, self, _truths)

    def match(self, category: Category, learning: bool = False) -> int | None:
        """The code of the category with that spelling, or else of the one category with that value.

        In learning, where a text could become a category of its own, it joins another text only as its twin or as the
        same date. So 7 joins "007", but "7" does not.
        """
        if (code := self.codes.get(spelling(category))) is not None or not self:
            return code
        if not isinstance(category, str):
            return self.by_truth.get(category) if isinstance(category, bool) else self.by_number.get(category)
        if (code := self.by_text.get(folded(category))) is not None:
            return None if learning and twin_key(category) != twin_key(str(self[code])) else code
        if (number := number_of(category)) is not None:
            code = self.by_number.get(number)
            return None if code is None or (learning and isinstance(self[code], str)) else code
        for truth in _truths(category):  # two words, such as the n and f of a list of colours, are never one value
            code = self.by_truth.get(truth)
            return None if code is None or isinstance(self[code], str) else code
        dates = {self.by_date[date] for date in _dates(category) if date in self.by_date}
        return dates.pop() if len(dates) == 1 else None

    def merge(self, others: Iterable[Category], exact: bool = False) -> Categories:
        """These, and after them those of the others that match none. With `exact`, only a spelling matches."""
        known = self.codes
        strange: dict[str, Category] = {}
        for category in others:
            if (key := spelling(category)) not in known:
                strange.setdefault(key, category)
        new = {
            key: category for key, category in strange.items() if exact or self.match(category, learning=True) is None
        }
        if not new:
            return self
        longer = Categories((*self, *new.values()))
        longer.codes = known | {key: code for code, key in enumerate(new, len(self))}
        for name, values_of in ("by_text", _texts), ("by_number", _numbers), ("by_date", _dates), ("by_truth", _truths):
            if name in vars(self):  # so that a few new categories do not cost as much as all
                vars(longer)[name] = _indexed(dict(vars(self)[name]), new.values(), values_of, len(self))
        # A new category may have the value by which another had matched.
        return longer.merge(category for key, category in strange.items() if key not in new)


def _indexed(
    index: Index, categories: Iterable[Category], values_of: Callable[[Category], list], first: int = 0
) -> Index:
    for code, category in enumerate(categories, first):
        for value in values_of(category):
            index[value] = code if index.get(value, code) == code else None
    return index
