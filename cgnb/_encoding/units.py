"""Finds the unit in a cell such as "61.25 kg" or "EUR 12.50"."""

from __future__ import annotations

import re
from functools import cache

from .._data.categories import NUMBERS

Unit = tuple[str, str]  # It is the text before the number, and the text after it.
NO_UNIT = "", ""

LONGEST_QUANTITY = 60  # A longer cell is a sentence that has a number in it.
CURRENCY_LETTERS = 3  # The codes of ISO 4217 have so many, and signs such as "kr" and "Rs." have fewer.
LETTER = r"[^\W\d_]"
PREFIX = rf"{LETTER}+\.?"
NUMBER = r"\W{0,4}?\d(?:[\d\s.,'\u2019]*\d)?(?:[eE][-+]?\d+)?"  # The kernels judge whether it is one.
SUFFIX = rf"(?:{LETTER}|[°'\"/+%\u2030\u2032\u2033\u2103\u2109]).*"  # The escapes are per mille, primes and degrees.
QUANTITY = rf"(?P<prefix>{PREFIX})?(?P<space>\s*)(?P<number>{NUMBER})\s*(?P<suffix>{SUFFIX})?"


@cache
def _quantity() -> re.Pattern[str]:
    """Compile the pattern at its first use, so that it costs an import nothing."""
    return re.compile(QUANTITY)


def unit_of(text: str) -> Unit | None:
    """Return the unit of a number, or None if the text is no number with a unit.

    A whole number after a prefix is a name, such as "C-0012" or "Store 12", unless the prefix stands apart and is as
    short as a currency's.
    """
    match = _quantity().fullmatch(text) if len(text) <= LONGEST_QUANTITY else None
    if match is None:
        return None
    prefix, digits = match["prefix"] or "", match["number"].lstrip("+-")
    if prefix and digits.isdigit():
        is_currency = match["space"] and len(prefix.rstrip(".")) <= CURRENCY_LETTERS
        if not is_currency or (digits.startswith("0") and digits != "0"):
            return None
    return (prefix, match["suffix"] or "") if NUMBERS.readings(match["number"]) else None
