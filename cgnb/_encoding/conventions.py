"""Finds how a column writes its numbers or dates as text.

A unit is the text around a number, as in "61.25 kg" or "EUR 12.50". A convention is a decimal mark, or an order of day,
month and year. One cell such as "3/4/2021" may fit several, so the evidence of all the cells decides.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from .._data.categories import NUMBERS
from .._data.checks import Array, shown
from .._data.columns import Column
from .._runtime.dispatch import compiled

Unit = tuple[str, str]  # It is the text before the number, and the text after it.
NO_UNIT = "", ""

LONGEST_QUANTITY = 60  # A longer cell is a sentence that has a number in it.
CURRENCY_LETTERS = 3  # The codes of ISO 4217 have so many, and signs such as "kr" and "Rs." have fewer.
ALPHA = r"[^\W\d_]"
LEAD = rf"\s(+\u2212.,{compiled.CURRENCY_SIGNS}\-"  # These may come before the digits within a number.
JOINS = r"#@:.,\-"  # These join digits to the rest of a key, as in "#1207", "1207@example.org" and "1207.jpg".
PREFIX = rf"(?P<word>{ALPHA}+\.?)|[^\w/{LEAD}{JOINS}]+"
NUMBER = rf"[{LEAD}]{{0,4}}\d(?:[\d\s.,'\u2019]*\d)?(?:[eE][-+]?\d+)?"  # Compiled code judges whether it is one.
SUFFIX = rf"(?:{ALPHA}|/|[^\w\s){JOINS}](?!\W*\d)).*"  # A sign that leads on to more digits makes a range or a code.
NAME = rf"{ALPHA}+[-+]?\d+$"  # It is no quantity. Ruling it out first makes a column of such keys quick to decide.
QUANTITY = rf"(?!{NAME})(?P<prefix>{PREFIX})?(?P<space>\s*)(?P<number>{NUMBER})\s*(?P<suffix>{SUFFIX})?"

# The conventions are in the order in which compiled code numbers them.
MARKS = "decimal point", "decimal comma"
ORDERS = "day first", "month first", "year first"
YEAR_FIRST = ORDERS.index("year first")

# `telling_readings` returns an array with a row for each cell whose meaning depends on the convention. Its first three
# columns have the cell's value under each convention, or NaN. These are the others.
ALONE = 3  # the value without a convention, or NaN if the cell is ambiguous
HAS_DASHES = 4  # 1 if it is a date with dashes
ROW = 5  # the cell's row

PARSED_ROWS = 2**16  # This many rows are parsed at a time, so their readings take 3 MB at most.

# These two shares are judgements. They keep a few mistyped cells from changing how a whole column is read.
CONTESTED = 0.25  # A convention is a rival if so many cells need it, for each one that needs the best.
STRAY_DATES = 0.1  # With slashes or dots, the year is first only if more than this share of the cells need that.

# A set of conventions is a number with a bit for each. ALLOWS[s, c] says whether the set s holds the convention c.
ALLOWS = (np.arange(2**ALONE)[:, None] >> np.arange(ALONE)) % 2 == 1


@cache
def _compile_quantity_pattern() -> re.Pattern[str]:
    """Compile the pattern at its first use, so that it costs an import nothing."""
    return re.compile(QUANTITY)


def unit_of(text: str) -> Unit | None:
    """Return the unit of a number, or None if the text is no number with a unit.

    A whole number after a word is a name, such as "C-0012" or "Store 12", unless the word stands apart and is as short
    as a currency's. After any prefix, so is one with a leading zero.
    """
    match = _compile_quantity_pattern().fullmatch(text) if len(text) <= LONGEST_QUANTITY else None
    if match is None:
        return None
    prefix, digits = match["prefix"] or "", match["number"].lstrip("+-")
    if prefix and digits.isdigit():
        is_currency = not match["word"] or (match["space"] and len(prefix.rstrip(".")) <= CURRENCY_LETTERS)
        if not is_currency or (digits.startswith("0") and digits != "0"):
            return None
    return (prefix, match["suffix"] or "") if NUMBERS.readings(match["number"]) else None


@dataclass(frozen=True, eq=False)
class Evidence:
    """This holds what some cells show about their convention. Two sets of cells add up, in either order.

    Only the rows whose meaning depends on the convention are counted.
    """

    dates: bool
    rows: Array = field(default_factory=lambda: np.zeros(len(ALLOWS)))  # the rows that each set can read
    n_ambiguous: float = 0  # the rows that have no reading without a convention
    n_dashed: float = 0  # the rows that are dates with dashes
    n_comma: float = 0  # the rows whose number, read alone, is not what a decimal point gives
    example: object = None  # one of the cells, and an ambiguous one if there is any
    example_row: int = 0

    @classmethod
    def of(cls, column: Column, dates: bool, unit: Unit = NO_UNIT, counts: Array | None = None) -> Evidence:
        """Return the evidence of a column, whose cell i stands for `counts[i]` rows, or else for one."""
        evidence, spelling = cls(dates), compiled.Spelling("dates" if dates else "numbers", -1, unit)
        for start in range(0, column.n_rows, PARSED_ROWS):
            found = column.telling_readings(start, min(start + PARSED_ROWS, column.n_rows), spelling)
            weights = np.ones(len(found)) if counts is None else np.asarray(counts, float)[found[:, ROW].astype(int)]
            found, weights = found[weights > 0], weights[weights > 0]
            if len(found):
                sets = ~np.isnan(found[:, :ALONE]) @ 2 ** np.arange(ALONE)
                ambiguous = np.isnan(found[:, ALONE])
                row = int(found[np.argmax(ambiguous), ROW])
                n_ambiguous = weights[ambiguous].sum()
                n_dashed = (weights * found[:, HAS_DASHES]).sum()
                n_comma = weights[found[:, 0] != found[:, ALONE]].sum()
                rows = np.bincount(sets, weights, len(ALLOWS))
                evidence += cls(dates, rows, n_ambiguous, n_dashed, n_comma, column.cell(row), row)
        return evidence

    def __add__(self, other: Evidence) -> Evidence:
        source = other if self.example is None or (other.n_ambiguous and not self.n_ambiguous) else self
        return Evidence(
            self.dates,
            self.rows + other.rows,
            self.n_ambiguous + other.n_ambiguous,
            self.n_dashed + other.n_dashed,
            self.n_comma + other.n_comma,
            source.example,
            source.example_row,
        )

    @property
    def names(self) -> tuple[str, ...]:
        """Return the conventions that such cells could have."""
        return ORDERS if self.dates else MARKS

    def candidates(self) -> list[int]:
        """Return the convention that reads the most rows, and then any others that the rows do not rule out."""
        fits, total = self.rows @ ALLOWS, self.rows.sum()
        needs_year_first = fits[YEAR_FIRST] - fits[:YEAR_FIRST].max() > STRAY_DATES * total
        possible = range(len(ORDERS) if needs_year_first or 2 * self.n_dashed > total else YEAR_FIRST)
        best, *others = sorted(possible, key=lambda each: -fits[each])

        def only(first: int, second: int) -> float:
            """Return the number of rows that the first convention can read and the second cannot."""
            return self.rows[ALLOWS[:, first] & ~ALLOWS[:, second]].sum()

        return [best, *(each for each in others if only(each, best) >= CONTESTED * only(best, each))]

    def rivals(self) -> list[str]:
        """Return the conventions between which the user must choose, or none if every cell can be read."""
        candidates = self.candidates()
        is_open = len(candidates) > 1 and (self.n_ambiguous > 0 or YEAR_FIRST in candidates)
        return [self.names[each] for each in sorted(candidates)] if is_open else []

    def convention(self) -> str | None:
        """Return the convention that the cells show, or None if it is open or each cell can be read without one.

        Numbers such as "3.100", which no other cell explains, are taken to have a decimal point.
        """
        if not self.rows.any():
            return None
        if len(candidates := self.candidates()) == 1:
            return self.names[candidates[0]]
        return None if self.dates or self.n_comma else MARKS[0]


def ambiguous(evidence: Evidence, place: str, key: str | int) -> ValueError:
    """Return the error for a column whose convention is open. Its example is at `place`, and `kinds` calls it `key`."""
    ways = " or ".join(f"kinds={{{key!r}: {convention!r}}}" for convention in evidence.rivals())
    return ValueError(
        f"X holds {shown(evidence.example)} at {place}, which is ambiguous, and no other cell tells how to read it. "
        f"Train with {ways}."
    )
