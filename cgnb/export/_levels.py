"""Which texts and doubles a column takes for its levels, as tables that any target can search.

With n levels, the code n is a gap, n + 1 an unseen level, and n + 2 a text of which the target cannot tell.
"""

from __future__ import annotations

import unicodedata
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from functools import cache
from typing import NamedTuple

import numpy as np

from .._data.levels import spelling
from .._encoding.encoding import Encoding
from .._runtime.dispatch import kernels

# What `str.strip` removes.
WHITE_SPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))
LAST_CASED = 0x1E943  # the last character that has a case
PATTERN_TEXTS = 500  # in one regular expression, whose size is limited
NOTHING = r"[^\s\S]"
OTHER_NUMERALS = r"[0+\-.][0-9+\-.:eE apm]*|[0-9]+[+\-.:eE apm][0-9+\-.:eE apm]*"  # than a plain whole number


class Spellings(NamedTuple):
    """A text is trimmed, and sought in `exact`. Failing that it is folded, and sought in `folded`."""

    exact: dict[str, int]
    folded: dict[str, int]
    replacements: dict[str, str]  # what folding does beyond ASCII, as far as it can matter to these levels

    @classmethod
    def of(cls, encoding: Encoding) -> Spellings:
        levels = encoding.levels
        if encoding.exact:
            return cls(levels.codes, {}, {})
        numbers = [spelling(float(number) if abs(number) < 2**53 else number) for number in levels.by_number]
        texts = [*levels.codes, *sorted(kernels.MARKERS), *numbers, *(f"{number}.0" for number in numbers)]
        words = {word: code for word in kernels.TRUTHS if (code := code_of(encoding, word)) < len(levels)}
        words |= {_folded(text): code for text, code in levels.by_text.items() if code is not None}
        letters = "\0".join(words)
        replacements = {old: new for old, new in _foldings().items() if new in letters}
        return cls({text: code_of(encoding, text) for text in texts}, words, replacements)


def usual_spellings(encoding: Encoding) -> dict[str, int]:
    """For a target that can only look a text up as it is."""
    exact, folded, _ = Spellings.of(encoding)
    if encoding.exact:
        return exact
    cased = [text for each in (*exact, *folded) for text in (each.lower(), each.upper(), each.title())]
    return {text: code_of(encoding, text) for text in (*exact, *cased)}


def padded_patterns(encoding: Encoding) -> list[str]:
    """In RE2's syntax. With white space around it, a level matches pattern b if bit b of its code plus 1 is set."""
    exact = Spellings.of(encoding).exact
    if encoding.exact or len(exact) > PATTERN_TEXTS:
        return []
    bits = range((max(exact.values()) + 1).bit_length())
    return [
        _padded("|".join(_escaped(text) for text, code in exact.items() if code + 1 >> bit & 1) or NOTHING)
        for bit in bits
    ]


def doubtful_patterns(encoding: Encoding) -> list[str]:
    """In RE2's syntax. The model takes no text for a level or a gap unless it matches one."""
    if encoding.exact:
        return []
    exact, folded, replacements = Spellings.of(encoding)
    texts = sorted({unicodedata.normalize(form, text) for text in (*exact, *folded) for form in ("NFC", "NFD")})
    patterns = ["|".join(map(_escaped, texts[at : at + PATTERN_TEXTS])) for at in range(0, len(texts), PATTERN_TEXTS)]
    patterns[0] += f"|{OTHER_NUMERALS}" * bool(encoding.levels.by_number) + "|.*[0-9].*" * bool(encoding.levels.by_date)
    # RE2 folds one character to one, so it would miss such as ß for ss.
    patterns[0] += "".join(f"|.*{old}.*" for old in replacements if len(old.casefold()) > 1)
    return ["(?is)" + _padded(pattern) for pattern in patterns]


def _padded(pattern: str) -> str:
    return f"[{_escaped(WHITE_SPACE)}]*(?:{pattern})[{_escaped(WHITE_SPACE)}]*"


def _escaped(text: str) -> str:
    return "".join(character if character.isalnum() else f"\\x{{{ord(character):x}}}" for character in text)


def code_of(encoding: Encoding, cell: object) -> int:
    """The model's own, of a cell of any type."""
    code, n_levels = encoding.code(cell), len(encoding.levels)
    return n_levels if code != code else int(code) + (code == n_levels)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", text).casefold())


@cache
def _foldings() -> dict[str, str]:
    return {old: new for old in map(chr, range(128, LAST_CASED + 1)) if (new := _folded(old)) != old}


def _numbers_in(encoding: Encoding) -> list[Decimal]:
    """The levels that are spelt as numbers within a double's range."""
    numbers = []
    for level in encoding.levels.codes:
        with suppress(InvalidOperation):
            numbers.append(Decimal(level))
    return [number for number in numbers if number.is_finite() and abs(number.adjusted()) < 400]


def numerals_of(encoding: Encoding) -> dict[Decimal, int]:
    """The code of every decimal that the model takes for a level."""
    codes = {number: code_of(encoding, number) for number in _numbers_in(encoding)}
    return {number: code for number, code in codes.items() if code < len(encoding.levels)}


def doubles_of(encoding: Encoding) -> dict[float, int]:
    """The same for doubles. One that was widened from a float32 can keep its short spelling."""
    with np.errstate(over="ignore"):
        doubles = {0.0 + float(x) for number in _numbers_in(encoding) for x in (number, np.float32(number))}
    codes = {double: code_of(encoding, double) for double in sorted(doubles)}
    return {double: code for double, code in codes.items() if code < len(encoding.levels)}
