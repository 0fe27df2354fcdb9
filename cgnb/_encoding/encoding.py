"""What training decided about one column of a raw table."""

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

FLAGS = Categories((False, True))
READS = {
    None: "categories",
    "categorical": "categories",
    "bernoulli": "flags",
    "date": "dates",
    "text": "words",
    "ignore": "nothing",
}
BLANK = frozenset([""])


def split_kind(stated: str) -> tuple[str | None, str | None]:
    """The kind and the convention in "gaussian", "decimal comma", "gaussian, decimal comma" or "day first"."""
    kind, _, convention = stated.rpartition(", ")
    if convention not in MARKS + ORDERS:
        return stated, None
    return kind or ("date" if convention in ORDERS else None), convention


class Encoding(NamedTuple):
    kind: str | None = None  # the name of its family. None until a value is observed: the column is then open
    domain: Transform = IDENTITY  # says which numbers it can hold
    declared: bool = False  # whether `kinds` gave the kind
    categories: Categories = Categories()
    convention: str | None = None  # of its text: one of MARKS or ORDERS, once `kinds` or a cell has told
    markers: bool = False  # whether a marker among its categories, such as "NA", is a missing value and not a category
    exact: bool = False  # whether any text is a category, and matches only as it is spelled
    provisional: bool = False  # whether its kind was inferred from text, so that more rows may change it
    unit: Unit = NO_UNIT  # what its numbers share, which is dropped
    odd: OddCells = OddCells()  # those that training could not read as numbers or dates
    orders_names: bool = True  # whether "year first" holds beside a month's name too

    @classmethod
    def of_kind(cls, kind: str, domain: Transform, markers: bool) -> Encoding:
        """Before any cell is read."""
        return cls(kind, domain, categories=FLAGS if domain == FLAG else Categories(), markers=markers)

    @property
    def reads(self) -> str:
        """What its cells are read as: "numbers", "flags", "dates", "categories", "words" or "nothing"."""
        return READS.get(self.kind, "numbers")

    @property
    def is_numeric(self) -> bool:
        """Whether its cells become numbers, and not the codes of its categories."""
        return self.kind is not None and self.kind != "categorical"

    @property
    def takes_numbers(self) -> bool:
        """Whether a cell that is a number is read as it is."""
        return self.reads in ("numbers", "flags")

    @property
    def matches_loosely(self) -> bool:
        """Whether a cell also matches a category by its value, and not only as it is spelled."""
        return not self.exact

    @property
    def conventions(self) -> tuple[str, ...]:
        """Those that it could have."""
        return ORDERS if self.kind == "date" else MARKS if self.reads == "numbers" else ()

    @property
    def spelling(self) -> compiled.Spelling:
        """What reads its text, if that is numbers, flags or dates."""
        convention = self.conventions.index(self.convention) if self.convention else -1
        return compiled.Spelling(self.reads, convention, self.unit, self.orders_names)

    @property
    def missing_markers(self) -> frozenset[str]:
        """The texts that are missing values, once the white space around them is gone."""
        return compiled.MARKERS if self.is_numeric or self.markers else frozenset() if self.exact else BLANK

    def of_codes(self) -> Encoding:
        """What reads the numbers that this one has given, and leaves them as they are."""
        if self.takes_numbers or self.reads == "words":
            return self
        return (
            Encoding("gaussian")
            if self.is_numeric
            else self._replace(categories=Categories(range(len(self.categories))))
        )

    # Categories

    def category(self, cell: object) -> Category | None:
        """A cell as it would be learned, or None for a missing value."""
        if type(cell) is not str and is_missing(cell):
            return None
        if type(cell) is not str and compiled.is_period(cell) and str(cell) in self.categories.codes:
            return str(cell)  # It was learned as it is written, such as "2021Q1".
        if self.exact:
            cell = bytes(cell) if isinstance(cell, bytearray) else cell
            as_spelled = isinstance(cell, bytes) or (is_decimal(cell) and str(cell) in self.categories.codes)
            return str(cell) if as_spelled else category_of(cell)
        if isinstance(category := cell if type(cell) is str else category_of(cell), str):
            return None if (category := category.strip()) in self.missing_markers else category
        return category

    def code(self, cell: object) -> float:
        """That of the cell's category. It is NaN for a missing value, and the number of categories for an unseen category."""
        if (category := self.category(cell)) is None:
            return math.nan
        code = self.categories.codes.get(spelling(category)) if self.exact else self.categories.match(category)
        if code is None:
            return math.nan if category in compiled.MARKERS and not self.exact else len(self.categories)
        return code

    def is_foreign(self, categories: list[Category]) -> bool:
        """Whether those categories, none of which is known, are codes where words were learned, or the reverse."""
        if not self.categories.by_number:
            return bool(self.categories) and all(number_of(category) is not None for category in categories)
        return (
            len(categories) > 1
            and all(number_of(category) is None for category in categories)
            and self.categories.are_numbers
        )

    def find_in_row(self, cell: object, refuse_unseen: bool) -> tuple[float, bool] | None:
        """Its `code`, and whether it could be learned as a new category. None if a table's reading may refuse it."""
        if not can_be_category(cell):
            return None
        if (category := self.category(cell)) is None:
            return math.nan, False
        if (code := self.categories.codes.get(spelling(category))) is not None:
            return code, False
        if (found := self.code(cell)) == len(self.categories) and (refuse_unseen or self.is_foreign([category])):
            return None
        return found, isinstance(category, str) or found == len(self.categories)

    # Learning

    def merge(self, other: Encoding) -> Encoding:
        """With a column of the same kind, or an open one. Our categories keep their codes."""
        if self.kind is None or other.kind is None:
            return other if self.kind is None else self
        return self._replace(
            declared=other.declared,
            categories=self.categories.merge(other.categories, self.exact),
            convention=other.convention or self.convention,
            unit=other.unit if self.unit == NO_UNIT else self.unit,
            odd=self.odd.merge(other.odd),
        )

    def would_mislearn(self, other: Encoding) -> bool:
        """Whether the other's categories, none of which is known, are codes for the words that were learned."""
        if (
            other.declared
            or self.exact
            or len(self.categories) < 2
            or not other.categories
            or self.categories.by_number
        ):
            return False
        return other.categories.are_numbers and (len(other.categories) > 1 or not isinstance(other.categories[0], str))

    def pruned(self, totals: Array, keeps_kind: bool) -> Encoding:
        """Without the categories that have no weight. A column that has none is open again, unless it is declared."""
        if not (self.declared or keeps_kind or self.odd.n_cells or totals.any()):
            return Encoding()
        if self.is_numeric or totals.all():
            return self
        return self._replace(categories=Categories(self.categories[code] for code in np.flatnonzero(totals).tolist()))

    def codes_in(self, other: Encoding) -> Array:
        """Each of our categories' codes among the other's categories, or -1. Several may have the same."""
        if self.categories is other.categories:
            return np.arange(len(self.categories))
        theirs = other.categories.codes
        codes = np.array([theirs.get(key, -1) for key in self.categories.codes], np.intp)
        for c in np.flatnonzero(codes < 0).tolist():
            if (code := other.categories.match(self.categories[c], learning=True)) is not None:
                codes[c] = code
        return codes

    # Saving

    def saved(self) -> dict[str, object]:
        fields = {**self._asdict(), "levels": list(self.categories), "unit": list(self.unit), "odd": self.odd.n_cells}
        return {name: value for name, value in fields.items() if name not in ("domain", "categories")}

    @classmethod
    def restore(cls, state: State, domains: Mapping[str, Transform], fields: dict) -> Encoding:
        """`domains` has each kind's."""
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
