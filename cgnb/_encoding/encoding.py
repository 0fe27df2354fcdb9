"""Defines `Encoding`, the record of how one column of a raw table is read."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .._data.categories import Categories, Category, can_be_category, category_of, is_decimal, number_of, spelling
from .._data.checks import Array, is_missing
from .._runtime.dispatch import compiled
from .._storage.state import State
from .._terms.transforms import FLAG, IDENTITY, Transform
from .conventions import MARKS, NO_UNIT, ORDERS, Unit
from .odd_cells import OddCells

FLAGS = Categories((False, True))  # These are the categories of every Bernoulli column.

# This says what the cells of each kind are read as. Any other kind reads numbers.
READS = {
    None: "categories",
    "categorical": "categories",
    "bernoulli": "flags",
    "date": "dates",
    "text": "words",
    "ignore": "nothing",
}
WHITE_SPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))  # This is what `str.strip` removes.
# A single row's unseen category has this code. It lies beyond any that another thread's row could take meanwhile.
UNSEEN_IN_ROW = 2.0**31 - 1
BLANK = frozenset([""])  # Empty text is a missing value even where markers such as "NA" are categories.


def split_kind(stated: str) -> tuple[str | None, str | None]:
    """Return the kind and the convention in an item of `kinds`. Either may be None.

    Examples are "gaussian", "decimal comma", "gaussian, decimal comma" and "day first".
    """
    kind, _, convention = stated.rpartition(", ")
    if convention not in MARKS + ORDERS:
        return stated, None
    return kind or ("date" if convention in ORDERS else None), convention


class Encoding(NamedTuple):
    """An encoding holds what training decided about one column: its kind, its categories and how its text is read.

    A column is open while it has no kind, which is until a value is observed in it.
    """

    kind: str | None = None  # the name of its family, or None while the column is open
    domain: Transform = IDENTITY  # the transform that says which numbers it can hold
    declared: bool = False  # whether `kinds` gave the kind
    categories: Categories = Categories()
    convention: str | None = None  # one of MARKS or ORDERS, once `kinds` or a cell has settled it
    markers: bool = False  # whether a marker among its categories, such as "NA", is a missing value and not a category
    exact: bool = False  # whether text matches only as it is spelled; set only by the migration of formats 1 and 2
    provisional: bool = False  # whether its kind was inferred from text, so that more rows may change it
    unit: Unit = NO_UNIT  # the text around its numbers, which is dropped
    odd: OddCells = OddCells()  # the cells that training could not read as numbers or dates
    orders_names: bool = True  # whether "year first" holds beside a month's name too

    @classmethod
    def of_kind(cls, kind: str, domain: Transform, markers: bool) -> Encoding:
        """Return the encoding of a column of that kind before any cell is read."""
        return cls(kind, domain, categories=FLAGS if domain == FLAG else Categories(), markers=markers)

    @property
    def reads(self) -> str:
        """Return what its cells are read as: "numbers", "flags", "dates", "categories", "words" or "nothing"."""
        return READS.get(self.kind, "numbers")

    @property
    def is_numeric(self) -> bool:
        """Return whether its cells become numbers, and not the codes of its categories."""
        return self.kind is not None and self.kind != "categorical"

    @property
    def takes_numbers(self) -> bool:
        """Return whether a cell that is a number is read as it is."""
        return self.reads in ("numbers", "flags")

    @property
    def padding(self) -> str:
        """Return the characters that are stripped from both ends of a text before its category is looked up."""
        return "" if self.exact else WHITE_SPACE

    @property
    def respellable(self) -> Categories:
        """Return the categories that a text can match by its value, in another case or as a number or a date."""
        return Categories() if self.exact else self.categories

    @property
    def has_only_words(self) -> bool:
        """Return whether no category is a number, so that a cell which is one is probably a code for a word."""
        return bool(self.respellable) and not self.categories.by_number

    @property
    def conventions(self) -> tuple[str, ...]:
        """Return the conventions that a column of its kind could have."""
        if self.kind == "date":
            return ORDERS
        return MARKS if self.reads == "numbers" else ()

    @property
    def spelling(self) -> compiled.Spelling:
        """Return the parser of its text, for a column of numbers, flags or dates."""
        convention = self.conventions.index(self.convention) if self.convention else -1
        return compiled.Spelling(self.reads, convention, self.unit, self.orders_names)

    @property
    def missing_markers(self) -> frozenset[str]:
        """Return the texts that are missing values, once the white space around them is gone."""
        if self.is_numeric or self.markers:
            return compiled.MARKERS
        return frozenset() if self.exact else BLANK

    def of_codes(self) -> Encoding:
        """Return an encoding that reads the numbers which this one has given, and leaves them as they are."""
        if self.takes_numbers or self.reads == "words":
            return self
        if self.is_numeric:
            return Encoding("gaussian")
        return self._replace(categories=Categories(range(len(self.categories))))

    # Categories

    def category(self, cell: object) -> Category | None:
        """Return the category that a cell would be learned as, or None for a missing value."""
        if type(cell) is not str and is_missing(cell):
            return None
        if type(cell) is not str and compiled.is_period(cell) and str(cell) in self.categories.codes:
            return str(cell)  # It was learned as it is written, such as "2021Q1".
        if self.exact:
            cell = bytes(cell) if isinstance(cell, bytearray) else cell
            as_spelled = isinstance(cell, bytes) or (is_decimal(cell) and str(cell) in self.categories.codes)
            return str(cell) if as_spelled else category_of(cell)
        category = cell if type(cell) is str else category_of(cell)
        if not isinstance(category, str):
            return category
        text = category.strip()
        return None if text in self.missing_markers else text

    def match(self, category: Category, learning: bool = False) -> int | None:
        """Return the code of the category that this one is scored as, or learned as, or None if it is unseen."""
        if self.exact:
            return self.categories.codes.get(spelling(category))
        return self.categories.match(category, learning)

    def code(self, cell: object) -> float:
        """Return the code of the cell's category: NaN if it is missing, or the number of categories if unseen."""
        if (category := self.category(cell)) is None:
            return math.nan
        if (code := self.match(category)) is None:
            return math.nan if category in compiled.MARKERS and not self.exact else len(self.categories)
        return code

    def is_code(self, cell: object) -> bool:
        """Return whether an unseen cell is a typed number where only words were learned, which prediction refuses.

        Text is never a code, since "1984" may be one more title.
        """
        return self.has_only_words and not isinstance(category_of(cell), str)

    def is_foreign(self, categories: list[Category]) -> bool:
        """Return whether those unseen categories are all numbers where words were learned, or the reverse."""
        if not self.categories.by_number:
            return bool(self.categories) and all(number_of(category) is not None for category in categories)
        return (
            len(categories) > 1
            and all(number_of(category) is None for category in categories)
            and self.categories.are_numbers
        )

    def find_in_row(self, cell: object, refuse_unseen: bool) -> tuple[float, bool] | None:
        """Return the code of a single row's cell, or NaN, and whether it would be learned as a new category.

        Return None if the cell might be refused or warned of. The row is then read as a table, which does that.
        """
        if not can_be_category(cell):
            return None
        if (category := self.category(cell)) is None:
            return math.nan, False
        if (code := self.match(category)) is not None:
            return code, code != self.match(category, learning=True)
        if category in compiled.MARKERS and not self.exact:
            return math.nan, True
        return None if refuse_unseen or self.is_foreign([category]) else (UNSEEN_IN_ROW, True)

    def find_new_category(self, cell: object) -> Category | None:
        """Return the category that learning the cell would add, or None if it would add none or might be refused."""
        if not can_be_category(cell) or (category := self.category(cell)) is None:
            return None
        return None if self.match(category, learning=True) is not None or self.is_foreign([category]) else category

    # Learning

    def merge(self, other: Encoding) -> Encoding:
        """Return the encoding of both, which have the same kind or are open. These categories keep their codes."""
        if self.kind is None or other.kind is None:
            return other if self.kind is None else self
        return self._replace(
            declared=other.declared,
            categories=self.categories.merge(other.categories, self.exact),
            convention=other.convention or self.convention,
            unit=other.unit if self.unit == NO_UNIT else self.unit,
            odd=self.odd.merge(other.odd),
        )

    def would_learn_codes(self, other: Encoding) -> bool:
        """Return whether the other's categories, all of them unseen, are codes for the words learned here."""
        if other.declared or len(self.categories) < 2 or not other.categories or not self.has_only_words:
            return False
        return other.categories.are_numbers and (len(other.categories) > 1 or not isinstance(other.categories[0], str))

    def prune(self, totals: Array, keeps_kind: bool) -> Encoding:
        """Return the encoding without the categories whose weight in `totals` is 0.

        A column with no weight at all is open again, unless its kind was declared or is to be kept, or it has odd
        cells.
        """
        if not (self.declared or keeps_kind or self.odd.n_cells or totals.any()):
            return Encoding()
        if self.is_numeric or totals.all():
            return self
        return self._replace(categories=Categories(self.categories[code] for code in np.flatnonzero(totals).tolist()))

    def codes_in(self, other: Encoding) -> Array:
        """Return each category's code in the other encoding, or -1, with shape (n_categories,). Codes may repeat."""
        if self.categories is other.categories:
            return np.arange(len(self.categories))
        theirs = other.categories.codes
        codes = np.array([theirs.get(key, -1) for key in self.categories.codes], np.intp)
        for c in np.flatnonzero(codes < 0).tolist():
            if (code := other.categories.match(self.categories[c], learning=True)) is not None:
                codes[c] = code
        return codes

    # Saving

    def dump(self) -> dict[str, object]:
        """Return the fields that a model file keeps. It stores the categories under the key "levels"."""
        fields = {**self._asdict(), "levels": list(self.categories), "unit": list(self.unit), "odd": self.odd.n_cells}
        return {name: value for name, value in fields.items() if name not in ("domain", "categories")}

    @classmethod
    def restore(cls, state: State, domains: Mapping[str, Transform], fields: dict) -> Encoding:
        """Return the encoding that `dump` wrote, after checking it. `domains` gives each kind's domain."""
        state.require(type(fields) is dict and fields.get("kind", "") in (*domains, None), "an invalid column")
        fields = {"categories" if name == "levels" else name: value for name, value in fields.items()}
        encoding = cls(domain=domains.get(fields["kind"], IDENTITY), **fields)
        plain = type(encoding.categories) is list and {*map(type, encoding.categories)} <= {str, bool, int, float}
        switches = encoding.declared, encoding.markers, encoding.exact, encoding.provisional, encoding.orders_names
        unit, n_odd = tuple(fields.get("unit", NO_UNIT)), fields.get("odd", 0)
        plain &= {*map(type, switches)} == {bool} and [*map(type, unit), type(n_odd)] == [str, str, int]
        state.require(plain and encoding.convention in (*encoding.conventions, None), "an invalid column")
        categories = Categories(encoding.categories)
        if encoding.kind != "categorical":
            state.require(categories == (FLAGS if encoding.domain == FLAG else ()), "categories in a column of numbers")
        state.require(len(categories.codes) == len(categories), "a category twice")
        return encoding._replace(categories=categories, unit=unit, odd=OddCells(n_odd))
