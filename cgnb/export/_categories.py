"""Tables of the texts, numbers and dates that a categorical column takes for each of its categories.

The model matches a cell to a category by rules that no target has. So the model's own matching is run here on every
spelling that a target could look up, and the target searches the results.

With n categories, the codes below n are the categories. The code n is a missing value, n + 1 is an unseen category,
and n + 2 is a doubtful text, which the model might match by a rule that the target lacks. That refuses the row.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from functools import cache, cached_property
from typing import TypeVar

import numpy as np

from .._data.categories import spelling
from .._encoding.encoding import Encoding
from .._runtime.dispatch import compiled

Cell = TypeVar("Cell")

LAST_CASED_CHARACTER = 0x1E943  # No later character of Unicode 14, by which the model folds, has a case.
LARGEST_EXACT_INTEGER = 2**53  # A double holds every whole number up to this one.
MAX_DECIMAL_EXPONENT = 400  # Every double's decimal exponent is smaller than this.


class CategoryTables:
    """The lookup tables of one categorical column. Each maps cells to codes.

    A text is stripped of the encoding's `padding` and looked up in `by_spelling`. Failing that, it is case-folded and
    looked up in `by_folded_spelling`. The tables name only the categories whose codes are in `exported`. The others
    have no vote, so a target can take them for unseen.
    """

    def __init__(self, encoding: Encoding, exported: set[int]) -> None:
        self.encoding, self.exported = encoding, exported
        self.n_categories = len(encoding.categories)
        self.missing, self.unseen, self.doubtful = range(self.n_categories, self.n_categories + 3)
        self.respellable = encoding.respellable
        self.has_numbers, self.has_dates = bool(self.respellable.by_number), bool(self.respellable.by_date)

    def find_code(self, cell: object) -> int:
        """Return the code that the model gives to a cell of any type."""
        code = self.encoding.code(cell)
        if np.isnan(code):
            return self.missing
        return int(code) if int(code) in self.exported else self.unseen

    def tabulate(self, cells: Iterable[Cell]) -> dict[Cell, int]:
        """Return the codes of those cells, leaving out the ones that are unseen."""
        return {cell: code for cell in cells if (code := self.find_code(cell)) != self.unseen}

    def keep_exported(self, codes: dict[Cell, int | None]) -> dict[Cell, int]:
        """Return the entries of one of the model's indexes that lead to a single, exported category."""
        return {key: code for key, code in codes.items() if code is not None and code in self.exported}

    # Text

    @cached_property
    def by_spelling(self) -> dict[str, int]:
        """The codes of the categories' own spellings, of the markers of missing values, and of plain numerals."""
        numerals = [spelling(float(x) if abs(x) < LARGEST_EXACT_INTEGER else x) for x in self.respellable.by_number]
        with_points = [f"{numeral}.0" for numeral in numerals]
        texts = [*self.encoding.categories.codes, *self.tabulate(sorted(compiled.MARKERS)), *numerals, *with_points]
        if len(self.exported) < self.n_categories:
            return self.tabulate(texts)
        # A numeral that fits several categories is unseen. Listing it keeps a target from taking it for doubtful.
        return {text: self.find_code(text) for text in texts}

    @property
    def by_padded_spelling(self) -> dict[str, int]:
        """The codes of the texts that also match with white space around them."""
        return self.by_spelling if self.encoding.padding else {}

    @cached_property
    def by_folded_spelling(self) -> dict[str, int]:
        """The codes of the categories' case-folded spellings, and of the words for true and false."""
        texts = self.keep_exported(self.respellable.by_text)
        truths = self.tabulate(compiled.TRUTHS) if self.respellable.by_truth else {}
        return truths | {_fold(text): code for text, code in texts.items()}

    @cached_property
    def foldings(self) -> dict[str, str]:
        """What each character beyond ASCII folds to, if that could lead to one of these categories."""
        letters = "\0".join(self.by_folded_spelling)
        return {old: new for old, new in _list_foldings().items() if new in letters}

    def list_usual_spellings(self) -> dict[str, int]:
        """Return `by_spelling` with each text in lower, upper and title case too, for a target that cannot fold."""
        texts = [*self.by_spelling, *self.by_folded_spelling]
        cased = [spelled for text in texts for spelled in (text.lower(), text.upper(), text.title())]
        return self.by_spelling | {text: self.find_code(text) for text in cased}

    @cached_property
    def by_parsed_number(self) -> dict[float, int]:
        """The codes by the number that a text spells, where a double holds that number."""
        codes = self.keep_exported(self.respellable.by_number)
        return {float(x): code for x, code in codes.items() if abs(x) < LARGEST_EXACT_INTEGER}

    @cached_property
    def by_parsed_date(self) -> dict[float, int]:
        """The codes by the date that a text spells, in seconds since 1970."""
        return self.keep_exported(self.respellable.by_date)

    # Typed cells

    @cached_property
    def by_decimal(self) -> dict[Decimal, int]:
        """The codes of integers and exact decimals."""
        return self.tabulate(self._list_numbers())

    @cached_property
    def by_double(self) -> dict[float, int]:
        """The codes of doubles, in ascending order. A widened float32 can match the category of its short spelling."""
        with np.errstate(over="ignore"):
            doubles = {0.0 + float(x) for number in self._list_numbers() for x in (number, np.float32(number))}
        return self.tabulate(sorted(doubles))

    @cached_property
    def by_date(self) -> dict[float, int]:
        """The codes of typed dates, by their seconds since 1970."""
        dates = {np.datetime64(int(seconds), "s"): seconds for seconds in self.encoding.categories.by_date}
        return {dates[date]: code for date, code in self.tabulate(dates).items()}

    def _list_numbers(self) -> list[Decimal]:
        """Return the numbers that the categories spell, within a double's range. A duration spells its seconds."""
        numbers = []
        for text in *self.encoding.categories.codes, *map(spelling, self.encoding.categories.by_number):
            with suppress(InvalidOperation):
                numbers.append(Decimal(text))
        return [number for number in numbers if number.is_finite() and abs(number.adjusted()) < MAX_DECIMAL_EXPONENT]


def _fold(text: str) -> str:
    """Return the text without case, and with its accents as separate characters."""
    return compiled.normalize("NFD", compiled.casefold(compiled.normalize("NFD", text)))


@cache
def _list_foldings() -> dict[str, str]:
    """Return each character beyond ASCII that folding changes, with what it becomes."""
    return {old: new for old in map(chr, range(128, LAST_CASED_CHARACTER + 1)) if (new := _fold(old)) != old}
