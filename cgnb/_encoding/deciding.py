"""Decides a column's kind: from its type, or else from its distinct cells and how many rows hold each.

`decide` is a pure function, and the order of the cells plays no part in it.
"""

from __future__ import annotations

import heapq
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain, compress
from numbers import Number
from typing import Any, NamedTuple, cast

import numpy as np

from .._data.categories import DATES, NUMBERS, Categories, category_of
from .._data.checks import Array, is_missing
from .._data.columns import Column
from .._data.words import is_list
from .._runtime.dispatch import compiled
from .conventions import NO_UNIT, Unit, unit_of

# The thresholds are judgements, which were tried on public files.
EXAMINED_CELLS = 1024  # No more distinct cells are examined, which takes a few milliseconds.
EXAMINED_LENGTH = 200  # So many of a cell's characters are searched for words.
FEW_CATEGORIES = 20  # Up to so many distinct cells are categories if any is a word, as in "10", "12" and "XL".
MOSTLY = 0.5  # With more than this share of the rows, numbers or dates make all other cells odd ones.
SHARED_UNIT = 0.9  # A unit is shared if it is on this share of the numbers. A bare 0 needs none.
PADDED_CODES = 0.01  # Numbers are codes if this share of them have leading zeros, as some postcodes do.
ROWS_TO_RECUR = 50  # In fewer rows, it is no surprise if nothing recurs.
RARELY_RECURS = 0.85  # With so many distinct cells for each row, the cells do not recur.
SHARED_WORD = 0.95  # A word in this share of the distinct cells tells nothing, like the domain of email addresses.
RECURRING_WORDS = 0.1  # Words recur if this share of the distinct cells have one that another cell has too.
MANY_TEXTS = 40  # Up to so many distinct texts that recur are categories, however long they are.
PHRASE_WORDS = 1.5  # With this many words on average, the cells are phrases.
SENTENCE_WORDS = 3  # With this many, they are sentences.
TEMPLATE_WORDS = 6  # With this many, they are text even if they are all made from a few templates.
MOST_COPIES = 4  # If every cell has at least 2 to this many rows, a join may have copied each row so often.
OFTEN_NEW = 0.25  # If this share of the rows hold a cell that no other holds, categories would often be unseen.

NUMERIC = "numeric"  # It stands for the estimator's own kind for numbers.
TYPED_KINDS = {"bools": "bernoulli", "dates": "date", "categories": "categorical"}

# Python compiles these at their first use, so they cost an import nothing.
UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"  # It is one word, since its short groups recur by chance.
NO_SPACES = r"\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff"  # Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese.
BYTES = r"^b['\"].*\\x.*"  # Bytes that are no text are spelled so as a category, and are one word too.
WORD = rf"{UUID}|{BYTES}|[{NO_SPACES}]{{1,2}}|(?:[a-z0-9]|[^\0-\x7f{NO_SPACES}])+"  # It follows `space_out`.
SHORT_NAME = r"(?a)\W*(?:[^\W_]+(?:[\W_]+|$)){0,3}"  # In ASCII, it has too few words to be a sentence.
ASCII_WORD = rf"{UUID}|{BYTES}|[a-z0-9]+"  # It finds the same words in ASCII, and compiles far sooner.


class Decision(NamedTuple):
    """A decision says how a column is to be read."""

    kind: str | None  # It is None if every cell is missing.
    unit: Unit = NO_UNIT


def typed_kind(column: Column, weights: Array | None, of_numbers: str) -> str | None:
    """Return the kind that a column's type gives, or None if its cells must decide. Rows of weight 0 play no part."""
    if column.holds in ("text", "bytes", "uuids"):
        return None
    if column.holds != "objects":
        return TYPED_KINDS.get(column.holds, of_numbers)
    examples = [cell for cell in column.examples(weights) if not is_missing(cell)]
    if not examples and weights is not None:  # The rows without weight may hold anything.
        return None
    if any(map(is_list, examples)):
        return "text"
    if all(isinstance(cell, bool | np.bool_) for cell in examples):
        return "bernoulli"
    return of_numbers if all(isinstance(cell, Number | np.bool_) for cell in examples) else None


def decide(cells: Sequence[object], counts: Array, of_numbers: str) -> Decision:
    """Return how to read a column in which `counts[i]` rows hold the distinct `cells[i]`.

    The first of the `STEPS` that gives a kind decides. `of_numbers` is the estimator's kind for numbers.
    """
    if are_plain_words(cells) and np.all(counts):
        return Decision("categorical")
    facts = CellFacts(cells, counts)
    if not facts.texts:
        return Decision(None)
    kind = next(filter(None, (step(facts) for step in STEPS)), "categorical")
    return Decision(of_numbers, facts.unit) if kind == NUMERIC else Decision(kind)


def are_plain_words(cells: Sequence[object]) -> bool:
    """Return whether the distinct cells are a few short names, which no step takes whatever their counts."""
    if len(cells) > MANY_TEXTS or {*map(type, cells)} != {str}:
        return False
    texts = cast(Sequence[str], cells)
    joined = "".join(texts)
    if not joined.isascii() or (len(texts) > FEW_CATEGORIES and re.search(r"\d", joined)):  # They could share a unit.
        return False
    sorts = set(map(compiled.classify_text, texts))
    return sorts - {"missing"} == {"word"} and all(map(re.compile(SHORT_NAME).fullmatch, texts))


def repeats_can_change_kind(categories: Categories) -> bool:
    """Return whether more rows of these same categories could make a step take them for something else.

    Numbers or dates among them could come to hold most rows, and many phrases could turn out to be copies.
    """
    if "repeats" not in categories.verdicts:
        facts = CellFacts(categories, np.ones(len(categories)))
        has_values = not facts.distinct.keys() <= {"word"} or any(map(unit_of, facts.texts))
        are_phrases = len(facts.texts) > MANY_TEXTS and facts.mean_own_words >= PHRASE_WORDS
        categories.verdicts["repeats"] = has_values or are_phrases
    return categories.verdicts["repeats"]


def find_flags(facts: CellFacts) -> str | None:
    """Return "bernoulli" if every cell is a bool."""
    return "bernoulli" if facts.distinct.keys() == {"bool"} else None


def find_codes(facts: CellFacts) -> str | None:
    """Return "categorical" for recurring numbers whose leading zeros show them to be codes. One may be a slip."""
    n_padded, n_distinct = facts.distinct["padded"], len(facts.texts)
    is_telling = n_distinct <= FEW_CATEGORIES or (facts.rows["padded"] > 1 and n_padded >= PADDED_CODES * n_distinct)
    are_codes = n_padded and is_telling and facts.cells_recur and facts.is_mostly("number", "padded", "bool")
    return "categorical" if are_codes else None


def find_numbers(facts: CellFacts) -> str | None:
    """Return NUMERIC if the column is mostly numbers, with or without a unit."""
    return NUMERIC if facts.is_mostly("number", "padded", "bool", "quantity") else None


def find_dates(facts: CellFacts) -> str | None:
    """Return "date" if the column is mostly dates."""
    return "date" if facts.is_mostly("date") else None


def find_keys(facts: CellFacts) -> str | None:
    """Return "ignore" for cells that do not recur, such as IDs, or "text" if their words do recur."""
    if facts.cells_recur:
        return None
    return "text" if facts.words_recur else "ignore"


def find_text(facts: CellFacts) -> str | None:
    """Return "text" for recurring cells that are long, or where new ones keep coming and share their words."""
    if facts.n_rows < ROWS_TO_RECUR:
        least_words = SENTENCE_WORDS + 1 if len(facts.texts) > SENTENCE_WORDS else TEMPLATE_WORDS
        return "text" if facts.variety >= RARELY_RECURS and facts.mean_words >= least_words else None
    if len(facts.texts) <= MANY_TEXTS:
        return None
    are_templates = facts.mean_words >= TEMPLATE_WORDS
    are_sentences = facts.n_single > MOSTLY * facts.n_distinct and facts.mean_own_words >= SENTENCE_WORDS
    are_phrases = facts.n_single > OFTEN_NEW * facts.n_rows and facts.mean_own_words >= PHRASE_WORDS
    return "text" if are_templates or are_sentences or (are_phrases and facts.words_recur) else None


# Each step returns a kind, or None to pass. If all pass, the column is categorical.
STEPS: tuple[Callable[[CellFacts], str | None], ...] = (
    find_flags,
    find_codes,
    find_numbers,
    find_dates,
    find_keys,
    find_text,
)


class CellFacts:
    """This holds the facts about a column's distinct cells on which the steps decide. Missing values are left out.

    Each examined cell has an item in `texts`, `sizes` (its number of rows) and `sorts`. A sort is "bool", "number",
    "padded", "quantity" (a number with the shared unit), "date" or "word". `distinct` and `rows` count those cells and
    their rows by sort. The other counts are of the whole column: `n_single` cells occur in one row only, or in its
    copies, and `variety` is the number of distinct cells for each row.
    """

    def __init__(self, cells: Sequence[object], counts: Array) -> None:
        counts = np.asarray(counts)
        places = _sample(cells, counts)
        examined: list[Any] = [cells[i] for i in places]
        are_texts = {*map(type, examined)} == {str}  # This is the usual case, and needs no Python for each cell.
        sorts = list(map(compiled.classify_text if are_texts else _classify_cell, examined))
        present = counts > 0
        if "missing" in sorts:
            present[places] = has_value = [sort != "missing" for sort in sorts]
            places, examined = list(compress(places, has_value)), list(compress(examined, has_value))
            sorts = list(compress(sorts, has_value))
        self.texts, self.sizes = list(map(str.strip if are_texts else _text_of, examined)), counts[places].tolist()
        self.sorts, self.unit = _find_unit(self.texts, sorts, self.sizes)
        self.distinct = Counter(self.sorts)
        self.rows: dict[str, float] = defaultdict(float)
        for sort, n_rows in zip(self.sorts, self.sizes, strict=True):
            self.rows[sort] += n_rows
        counts = counts[present]
        self.n_distinct, self.n_single = len(counts), np.count_nonzero(counts <= counts.min(initial=MOST_COPIES))
        self.n_rows = counts.sum() - counts.max(initial=0) + 1  # The commonest cell, often a filler, counts once.
        self.variety = self.n_distinct / self.n_rows

    @property
    def cells_recur(self) -> bool:
        """Return whether the cells recur, or are too few to show that they do not."""
        return self.variety < RARELY_RECURS or self.n_rows < ROWS_TO_RECUR

    def is_mostly(self, *sorts: str) -> bool:
        """Return whether cells of those sorts hold most rows. Among few categories, they must be all and be plain."""
        if self.distinct.keys().isdisjoint(sorts):
            return False
        others = [n_rows for sort, n_rows in zip(self.sorts, self.sizes, strict=True) if sort not in sorts]
        if len(self.texts) <= FEW_CATEGORIES:
            return not others and "quantity" not in self.distinct
        n_rows = sum(self.rows[sort] for sort in sorts)
        n_others = sum(others) - max(others) + 1 if others else 0  # The commonest may be a word for "unknown".
        return n_rows > MOSTLY * (n_rows + n_others) and len(self.texts) - len(others) > FEW_CATEGORIES / 2

    @cached_property
    def words(self) -> list[list[str]]:
        """Return each examined cell's words."""
        texts = [text[:EXAMINED_LENGTH] for text in self.texts]
        if all(map(str.isascii, texts)):
            return list(map(re.compile(ASCII_WORD).findall, map(str.lower, texts)))
        return [re.findall(WORD, compiled.casefold(compiled.space_out(text))) for text in texts]

    @cached_property
    def spread(self) -> dict[str, int]:
        """Return how many of the examined cells have each word, apart from the words that nearly all have."""
        n_cells = Counter(chain.from_iterable(map(set, self.words)))
        most = SHARED_WORD * len(self.texts)
        return {word: n for word, n in n_cells.items() if n < most}

    @property
    def words_recur(self) -> bool:
        """Return whether enough cells share a word with another."""
        recurring = {word for word, n in self.spread.items() if n > 1}
        n_cells = len(self.words) - sum(map(recurring.isdisjoint, self.words))
        return n_cells >= RECURRING_WORDS * len(self.texts)

    @property
    def mean_words(self) -> float:
        """Return the mean number of words in a distinct cell, not counting numbers."""
        return (sum(map(len, self.words)) - sum(map(str.isdigit, chain.from_iterable(self.words)))) / len(self.texts)

    @property
    def mean_own_words(self) -> float:
        """Return the mean number of different words in a distinct cell, apart from those that nearly all have."""
        return sum(self.spread.values()) / len(self.texts)


def shared_unit(cells: Sequence[object], counts: Array) -> Unit:
    """Return the unit that the numbers share, for a column whose kind was stated."""
    return CellFacts(cells, counts).unit


def _sample(cells: Sequence[object], counts: Array) -> list[int]:
    """Return the places of the cells to examine. Those with the least hashes are a sample that ignores order."""
    places = np.flatnonzero(counts > 0).tolist()
    if len(places) <= EXAMINED_CELLS:
        return places
    texts = [_text_of(cells[i]).encode("utf-8", "replace") for i in places]
    return [i for _, _, i in heapq.nsmallest(EXAMINED_CELLS, zip(map(zlib.crc32, texts), texts, places, strict=True))]


def _find_unit(texts: list[str], sorts: list[str], sizes: list[float]) -> tuple[list[str], Unit]:
    """Return the cells' sorts, with "quantity" for those that have the shared unit, and that unit."""
    if "word" not in sorts or not re.search(r"\d", "".join(texts)):
        return sorts, NO_UNIT
    units = [unit_of(text) if sort == "word" else None for text, sort in zip(texts, sorts, strict=True)]
    rows: dict[Unit, float] = defaultdict(float)
    for unit, n_rows in zip(units, sizes, strict=True):
        if unit is not None:
            rows[unit] += n_rows
    if not rows:
        return sorts, NO_UNIT
    n_rows, commonest = max((n, unit) for unit, n in rows.items())
    n_bare = sum(n for text, sort, n in zip(texts, sorts, sizes, strict=True) if sort == "number" and text.strip("0.,"))
    if n_rows < SHARED_UNIT * (sum(rows.values()) + n_bare):
        return sorts, NO_UNIT
    return ["quantity" if unit == commonest else sort for sort, unit in zip(sorts, units, strict=True)], commonest


def _text_of(cell: object) -> str:
    """Return a cell's text without the white space around it, or "" for a missing value."""
    if type(cell) is str:
        return cell.strip()
    return "" if is_missing(cell) else str(category_of(cell)).strip()


def _classify_cell(cell: object) -> str:
    """Return which sort of cell this is: "missing", "bool", "number", "padded", "date" or "word"."""
    if type(cell) is not str and isinstance(cell, (bytes, bytearray)):
        cell = category_of(cell)
    if isinstance(cell, str):
        return compiled.classify_text(str(cell))
    if is_missing(cell):
        return "missing"
    if isinstance(cell, bool | np.bool_):
        return "bool"
    if isinstance(cell, Number) or NUMBERS.value(cell) is not None:
        return "number"
    return "word" if DATES.value(cell) is None else "date"
