"""Turns a column of free text into hashed words. src/input/words.pyx says what a word is."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeGuard

import numpy as np

from .._runtime.dispatch import compiled
from .categories import category_of
from .checks import Array, is_missing
from .columns import Column

FORMS = "words", "pairs", "4-grams"  # These are the forms of token that WeightedNB counts: see src/input/tokens.pyx.
EVEN_SHARES = (1 / len(FORMS),) * len(FORMS)  # The forms have these shares of a column's vote until it is tuned.


class Words(NamedTuple):
    """This record holds the hashed words of some rows: row i has keys[starts[i]:starts[i + 1]].

    A row without any word is a missing value.
    """

    starts: Array
    keys: Array

    @classmethod
    def of(cls, column: Column) -> Words:
        """Return the words of a column."""
        return cls(*compiled.hash_words(column, text_of))

    @classmethod
    def pairs_and_grams(cls, column: Column, wants_pairs: bool, wants_grams: bool) -> tuple[Words, Words]:
        """Return the pairs of words and the 4-grams of a column. The rows have none of a form that is not wanted."""
        pairs, grams = compiled.hash_pairs_and_grams(column, text_of, wants_pairs, wants_grams)
        return cls(*pairs), cls(*grams)

    @classmethod
    def of_lengths(cls, lengths: Array, keys: Array) -> Words:
        """Return the words in which row i has the next lengths[i] keys."""
        return cls(np.append(0, np.cumsum(lengths, dtype=np.int64)), keys)

    @classmethod
    def of_all(cls, parts: Sequence[Words]) -> Words:
        """Return the rows of all the parts, one part after another."""
        lengths = np.concatenate([part.lengths for part in parts])
        return cls.of_lengths(lengths, np.concatenate([part.keys for part in parts]))

    @property
    def lengths(self) -> Array:
        """Return each row's number of words, with shape (n_rows,)."""
        return np.diff(self.starts)

    def take(self, rows: Array) -> Words:
        """Return the words of those rows, whose numbers are in ascending order."""
        taken = np.zeros(len(self.starts) - 1, bool)
        taken[rows] = True
        return self.of_lengths(self.lengths[rows], self.keys[np.repeat(taken, self.lengths)])

    def row_numbers(self, start: int, stop: int) -> Array:
        """Return what stands for those rows' texts in a table of numbers, with shape (stop - start,).

        That is the row's own number, by which a term finds its words, or NaN if it has none.
        """
        return np.where(np.diff(self.starts[start : stop + 1]) > 0, np.arange(start, stop), np.nan)


class NotTextError(ValueError):
    """A cell is a list of something other than strings."""


def is_list(cell: object) -> TypeGuard[Iterable[object]]:
    """Return whether the cell holds several values, as a list of tags does."""
    if isinstance(cell, tuple):  # A tuple of numbers is one value, which can be a category.
        return all(isinstance(item, str) for item in cell)
    return isinstance(cell, list | set | frozenset) or (isinstance(cell, np.ndarray) and cell.ndim > 0)


def text_of(cell: object) -> str:
    """Return the text of a cell, or "" for a missing value. A list of strings gives them all.

    Some readers make a number of "112" and a missing value of "NA". Each gives the same text here in both forms.
    """
    if type(cell) is not str and is_list(cell):
        items = [item for item in cell if not is_missing(item)]
        if not all(isinstance(item, str) for item in items):
            raise NotTextError
        return ", ".join(map(str, items))  # The commas keep codes from being read as one long number.
    if type(cell) is not str:
        cell = "" if is_missing(cell) else str(category_of(cell))
    return "" if cell.strip() in compiled.MARKERS else cell
