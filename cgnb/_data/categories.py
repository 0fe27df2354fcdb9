"""Decides when two cells are the same category, and holds the categories of a column.

A category is its value, whatever type brought it: one reader gives 7, another 7.0 and a third "7". Labels are matched
by the same rules.
"""

from __future__ import annotations

import datetime
import math
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from .._runtime.dispatch import compiled

if TYPE_CHECKING:
    from decimal import Decimal

Category = str | bool | int | float
Index = dict[Any, int | None]  # It maps a value to a code, or to None if several categories have that value.

CASE_LETTERS = 3  # In shorter text, such as the genotypes AA and Aa, case often has a meaning.
# A widened float32 is narrowed again only if that saves this many digits. It prints with up to 9 digits before
# widening and up to 17 after, so a smaller saving is probably chance.
FLOAT32_NOISE = 3
BYTES_16 = r"""b(['"])(\\x[0-9a-f]{2}|\\[\\'nrt]|(?!\1)[^\\]){16}\1"""  # It matches the repr of 16 bytes.
NUMBERS = compiled.Spelling("numbers")  # It parses text as a number.
DATES = compiled.Spelling("dates")  # It parses text as a date.


def is_decimal(value: object) -> TypeGuard[Decimal]:
    """Return whether the value is a Decimal, without importing that module."""
    return "decimal" in sys.modules and isinstance(value, sys.modules["decimal"].Decimal)


def category_of(value: object) -> Category:
    """Return a cell as a str, bool, int or float, which a model file can keep.

    2.0 becomes 2, since one missing value turns a column of integers into floats. A date becomes its ISO text, and a
    time or a duration its number of seconds.
    """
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
        return int(value) if float(value).is_integer() else _undo_widening(float(value))
    if is_decimal(value) and value.is_finite() and math.isfinite(value):
        if value == int(value):
            return int(value)
        fits_float = type(value)(repr(float(value))) == value
        return category_of(float(value)) if fits_float else f"{value:f}".rstrip("0")
    if isinstance(value, bytes | bytearray):
        with suppress(UnicodeDecodeError):
            return value.decode()
        return str(bytes(value))
    return str(value)


def can_be_category(cell: object) -> bool:
    """Return whether the cell is one real value. DuckDB gives pandas a BLOB as a bytearray, which has no hash."""
    return isinstance(cell, bytearray) or not (isinstance(cell, complex | np.complexfloating) or cell.__hash__ is None)


def _undo_widening(x: float) -> float:
    """Return the number that was probably typed, if x is a widened float32, or else x.

    The float32 0.2 becomes 0.20000000298023224 in a list, a dict or an older model. This gives 0.2 back.
    """
    narrow = np.float32(x)
    if float(narrow) != x:
        return x
    typed = float(np.format_float_scientific(narrow, unique=True))
    return typed if len(repr(typed)) + FLOAT32_NOISE <= len(repr(x)) else x


def spelling(value: object) -> str:
    """Return the text that identifies a cell's category. A string is its own spelling, and a bool is "0" or "1"."""
    if type(value) is str:
        return value
    category = category_of(value)
    return str(int(category) if isinstance(category, bool) else category)


def _as_uuid(text: str) -> str:
    """Return the UUID if the text spells 16 bytes, which is what some readers make of one, and else the text."""
    if not text.startswith(("b'", 'b"')) or not re.fullmatch(BYTES_16, text):
        return text
    digits = text[2:-1].encode().decode("unicode_escape").encode("latin-1").hex()
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def fold(text: str) -> str:
    """Return the text in lower case, without the white space around it, and in one Unicode form."""
    if text.isascii():
        return _as_uuid(text).strip().lower()
    return compiled.normalize("NFC", compiled.casefold(compiled.normalize("NFD", text.strip())))


def twin_key(text: str) -> str:
    """Return a key that is equal for twins: texts that differ only in white space, Unicode form or case.

    Twins are learned as one category. Case is ignored only in texts of at least CASE_LETTERS letters.
    """
    bare = compiled.normalize("NFC", _as_uuid(text).strip())
    return fold(bare) if compiled.count_letters(bare) >= CASE_LETTERS else bare


def drop_twins(categories: list[Category]) -> list[Category]:
    """Return the categories without any text that is the twin of an earlier one."""
    texts = [category for category in categories if isinstance(category, str)]
    if all(map(str.isascii, texts)) and len(set(map(str.lower, texts))) == len(texts):
        return categories
    firsts: dict[Category, Category] = {}
    for category in categories:
        firsts.setdefault(twin_key(category) if isinstance(category, str) else category, category)
    return list(firsts.values())


def number_of(category: Category) -> int | float | None:
    """Return the category if it is a number, the number that a CSV reader would make of its text, or None."""
    if not isinstance(category, str):
        return category
    if not NUMBERS.readings(category) or not re.fullmatch(r"\s*[+-]?([\s\d.:]|[eE][+-]?)+([AaPp][Mm])?", category):
        return None
    return int(category) if category.strip().lstrip("+-").isdecimal() else NUMBERS.value(category)


def _numbers(category: Category) -> list[int | float]:
    """Return the keys of a category in `Categories.by_number`: one or none."""
    return [] if (number := number_of(category)) is None else [number]


def _texts(category: Category) -> list[str]:
    """Return the keys of a category in `Categories.by_text`: one or none."""
    return [fold(category)] if isinstance(category, str) else []


def _dates(category: Category) -> list[float]:
    """Return the dates that a category could spell, in seconds since 1970.

    Digits alone are a code, and two intervals with the same start may differ, so neither is matched as a date.
    """
    readings = DATES.readings(category) if isinstance(category, str) else []
    return [] if readings and re.search(r"^\s*\d+\s*$|(-|\d{7}).*/", str(category)) else readings


def _truths(category: Category) -> list[bool]:
    """Return the bool that a category is or spells, such as True for "yes", in a list of one or none."""
    truth = compiled.TRUTHS.get(fold(category)) if isinstance(category, str) else category
    return [truth] if isinstance(truth, bool) else []


def in_order(categories: Sequence[Category]) -> list[int]:
    """Return the indices that sort the categories, with the numbers before the texts."""
    numbers = [code for code, category in enumerate(categories) if not isinstance(category, str)]
    texts = [code for code, category in enumerate(categories) if isinstance(category, str)]
    return sorted(numbers, key=categories.__getitem__) + sorted(texts, key=categories.__getitem__)


# These are the indexes by which a category matches a value, each with the function that gives a category's keys.
INDEXES: dict[str, Callable[[Category], list]] = {
    "by_text": _texts,
    "by_number": _numbers,
    "by_date": _dates,
    "by_truth": _truths,
}


class Matching(Sequence[Category]):
    """A sequence of one column's categories, in which a cell is found by its spelling or by its value."""

    @cached_property
    def codes(self) -> dict[str, int]:
        """Return the code of each spelling."""
        return {each if type(each) is str else spelling(each): code for code, each in enumerate(self)}

    @cached_property
    def are_numbers(self) -> bool:
        """Return whether every category is or spells a number."""
        return all(number_of(category) is not None for category in self)

    @cached_property
    def by_text(self) -> Index:
        """Return the code of each folded text."""
        return _add_to_index({}, self, _texts)

    @cached_property
    def by_number(self) -> Index:
        """Return the code of each number that a category is or spells."""
        return _add_to_index({}, self, _numbers)

    @cached_property
    def by_date(self) -> Index:
        """Return the code of each date that a category could spell, in seconds since 1970."""
        return _add_to_index({}, self, _dates)

    @cached_property
    def by_truth(self) -> Index:
        """Return the codes of the categories that mean True and False."""
        return _add_to_index({}, self, _truths)

    @cached_property
    def verdicts(self) -> dict[str, bool]:
        """Return a place in which other modules keep what they have found out about these categories."""
        return {}

    def match(self, category: Category, learning: bool = False) -> int | None:
        """Return the code of the category with that spelling, or else of the only one with that value, or None.

        In learning, a text could become a category of its own. It then joins another text only as its twin or as the
        same date. So 7 joins "007", but "7" does not.
        """
        if (code := self.codes.get(spelling(category))) is not None or not self:
            return code
        if not isinstance(category, str):
            return self.by_truth.get(category) if isinstance(category, bool) else self.by_number.get(category)
        if (code := self.by_text.get(fold(category))) is not None:
            return None if learning and twin_key(category) != twin_key(str(self[code])) else code
        if (number := number_of(category)) is not None:
            code = self.by_number.get(number)
            return None if code is None or (learning and isinstance(self[code], str)) else code
        if truths := _truths(category):
            # A word matches only a real bool. Two words, such as "n" and "f" for two colours, are never one value.
            code = self.by_truth.get(truths[0])
            return None if code is None or isinstance(self[code], str) else code
        dates = {self.by_date[date] for date in _dates(category) if date in self.by_date}
        return dates.pop() if len(dates) == 1 else None


class Categories(tuple[Category, ...], Matching):
    """This tuple holds the categories of one column. A category's code is its index.

    New categories go at the end, so a code never changes.
    """

    def merge(self, others: Iterable[Category], exact: bool = False) -> Categories:
        """Return these categories, followed by the others that match none. With `exact`, only spellings match."""
        known = self.codes
        unknown: dict[str, Category] = {}
        for category in others:
            if (key := spelling(category)) not in known:
                unknown.setdefault(key, category)
        new = {
            key: category for key, category in unknown.items() if exact or self.match(category, learning=True) is None
        }
        if not new:
            return self
        longer = Categories((*self, *new.values()))
        longer.codes = known | {key: code for code, key in enumerate(new, len(self))}
        for name, values_of in INDEXES.items():
            if name in vars(self):  # A cached index is extended, which is cheaper than building it again.
                vars(longer)[name] = _add_to_index(dict(vars(self)[name]), new.values(), values_of, len(self))
        # A new category may have the value by which another had matched.
        return longer.merge(category for key, category in unknown.items() if key not in new)


class GrowingCategories(list[Category], Matching):
    """This list holds the categories of one column while a draft adds to them, each in constant time."""

    def __init__(self, known: Categories, n_spare: int) -> None:
        super().__init__(known)
        self.known, self.most = known, len(known) + n_spare
        for name in "codes", *INDEXES:  # If these were built at their first use, they could miss another thread's row.
            setattr(self, name, dict(getattr(known, name)))

    def add(self, category: Category) -> None:
        """Give the next code to a category that matches no other."""
        code = len(self)
        self.append(category)
        for name, values_of in INDEXES.items():
            _add_to_index(getattr(self, name), [category], values_of, code)
        self.codes[spelling(category)] = code

    def freeze(self, size: int) -> Categories:
        """Return the first `size` categories. No more may be added afterwards."""
        if size == len(self.known):
            return self.known
        frozen = Categories(self[:size])
        if size == len(self):
            vars(frozen).update({name: getattr(self, name) for name in ("codes", *INDEXES)})
        return frozen


def _add_to_index(
    index: Index, categories: Iterable[Category], values_of: Callable[[Category], list], first: int = 0
) -> Index:
    """Add the values of some categories, whose codes start at `first`, to the index, and return it."""
    for code, category in enumerate(categories, first):
        for value in values_of(category):
            index[value] = code if index.get(value, code) == code else None
    return index
