"""Turns the cells of a raw table, which may hold text, dates and categories, into the numbers that terms read.

`Cells` makes a reader for each column from its `Encoding`. A `CodedTable` then passes the table through those readers a
part at a time, and replaces each category by its code. In this file i is a row and j is a column.
"""

from __future__ import annotations

import math
import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from numbers import Integral
from typing import NoReturn

import numpy as np

from .._data.categories import Categories, Category, can_be_category, category_of, spelling
from .._data.checks import Array, is_date, is_missing, shown
from .._data.columns import Column
from .._data.frames import part_rows, split_at_chunks
from .._data.tables import PART_CELLS, ArrayTable, Table
from .._data.words import Words, is_list
from .._runtime.dispatch import compiled
from .._runtime.threads import run
from .._runtime.warnings import warn
from .._terms.transforms import IDENTITY
from .encoding import Encoding
from .odd_cells import OddCells

NumberReader = Callable[[int, int], Array]  # It takes a start and a stop, and returns those rows of one column.

# A column remembers this many distinct cells beyond twice its categories. That keeps a column of unseen IDs from
# filling memory, and is enough that an ordinary column never starts again.
SPARE_CELLS = 2**14
INFINITY = r"(?ai)\s*[-+]?inf(inity)?\s*"  # CSV readers take these for numbers.
UNDECLARED = "That kind was inferred: mend the cell, or set another in kinds."


class CategoryReader:
    """This reads one column of categories. It hashes the cells, and asks `codes_of` only for new ones."""

    def __init__(self, column: Column) -> None:
        self.distinct = compiled.Distinct(column)
        self.codes = np.array([np.nan])  # the code of a null, and then that of each distinct cell
        self.n_categories = 0

    @abstractmethod
    def codes_of(self, cells: list[object], rows: list[int]) -> list[float]:
        """Return each cell's code, or NaN to skip it. `rows` has the row where each cell first occurs."""

    def limit_memory(self) -> None:
        """Forget the distinct cells if they far outnumber the categories."""
        if len(self.distinct) > 2 * self.n_categories + SPARE_CELLS:
            self.distinct, self.codes = compiled.Distinct(self.distinct.column), self.codes[:1]

    def update_codes(self) -> Array:
        """Give codes to the newly hashed cells, and return all, with shape (1 + n_distinct,)."""
        known = len(self.codes) - 1
        if len(self.distinct) > known:
            self.codes = np.append(
                self.codes, self.codes_of(self.distinct.cells(known), self.distinct.first_rows(known))
            )
        return self.codes


class TableCategories(CategoryReader):
    """This reads column j of a table as categories, and refuses a cell that cannot be one."""

    def __init__(self, table: Table, j: int, encoding: Encoding) -> None:
        super().__init__(table.readable_column(j))
        self.table, self.j, self.encoding = table, j, encoding

    def check(self, cells: list[object], rows: list[int]) -> None:
        """Raise for a cell that cannot be a category. A column with no kind yet may hold lists of words."""
        for cell, i in zip(cells, rows, strict=True):
            if (
                type(cell) is not str
                and not can_be_category(cell)
                and not (self.encoding.kind is None and is_list(cell))
            ):
                self.table.number(cell, i, self.j)


class NewCategories(TableCategories):
    """This reads categories in training, and gives each new one the next code.

    The codes belong to this batch alone. They are matched with the model's when the statistics merge.
    """

    def __init__(self, table: Table, j: int, encoding: Encoding) -> None:
        super().__init__(table, j, encoding)
        self.categories: list[Category] = []
        self.found: dict[str, int] = {}

    def codes_of(self, cells: list[object], rows: list[int]) -> list[float]:
        self.check(cells, rows)
        codes: list[float] = []
        for category in map(self.encoding.category, cells):
            codes.append(math.nan if category is None else self.found.setdefault(spelling(category), len(self.found)))
            if category is not None and len(self.found) > len(self.categories):
                self.categories.append(category)
        self.n_categories = len(self.categories)
        return codes


class KnownCategories(TableCategories):
    """This reads categories in prediction. An unseen one is refused, or gets a code that has no vote."""

    def __init__(self, table: Table, j: int, encoding: Encoding, refuse_unseen: bool) -> None:
        super().__init__(table, j, encoding)
        self.n_categories, self.refuse_unseen = len(encoding.categories), refuse_unseen

    def codes_of(self, cells: list[object], rows: list[int]) -> list[float]:
        self.check(cells, rows)
        by_spelling, code_of = self.encoding.categories.codes, self.encoding.code
        codes = [by_spelling[cell] if type(cell) is str and cell in by_spelling else code_of(cell) for cell in cells]
        unseen = [c for c, code in enumerate(codes) if code == self.n_categories]
        if not unseen:
            return codes
        if self.refuse_unseen:
            raise ValueError(f"X holds the unseen category {self.locate(cells, rows, unseen[0])}.")
        for c in unseen:
            if self.encoding.is_code(cells[c]):
                raise ValueError(f"{self.contrast(cells, rows, c)} Has the column been encoded in another way?")
        # Only the warning depends on the other rows.
        none_known = len(self.codes) == 1 and not any(code < self.n_categories for code in codes)
        if none_known and self.encoding.is_foreign([category_of(cells[c]) for c in unseen]):
            warn(f"{self.contrast(cells, rows, unseen[0])} All its values are unseen and skipped.")
        return codes

    def locate(self, cells: list[object], rows: list[int], c: int) -> str:
        """Return cell c and its place, for a message."""
        return f"{shown(cells[c])} at {self.table.place(rows[c], self.j)}"

    def contrast(self, cells: list[object], rows: list[int], c: int) -> str:
        """Return a sentence that sets cell c beside one of the categories."""
        example = shown(self.encoding.categories[0])
        return f"X holds {self.locate(cells, rows, c)}, but training saw categories such as {example}."


class CodedRows(ArrayTable):
    """This table holds coded rows in memory, with the words of their columns of free text."""

    def __init__(self, numbers: Array, texts: Mapping[int, Words]) -> None:
        super().__init__(numbers)
        self.texts = texts
        for j, words in texts.items():
            numbers[:, j] = words.row_numbers(0, self.n_rows)

    def words(self, j: int) -> Words:
        return self.texts.get(j) or Words.of_lengths(np.zeros(self.n_rows, int), np.zeros(0, np.uint32))

    def take(self, rows: Array) -> CodedRows:
        return CodedRows(self.array[rows], {j: words.take(rows) for j, words in self.texts.items()})


class CodedTable(Table):
    """This table gives some columns of another table as numbers, each through its reader.

    `places` has the columns' positions in the source, which messages name. With no readers, it is the whole source as
    it is. `texts` has the positions here of the columns of free text. `check` takes a row's number, and raises for the
    first bad cell from there on, if there is one.
    """

    def __init__(
        self,
        source: Table,
        places: Sequence[int],
        readers: Sequence[NumberReader | CategoryReader] | None,
        texts: Sequence[int],
        check: Callable[[int], None],
        n_jobs: int | None,
    ) -> None:
        self.source, self.places = source, places
        self.readers = readers or ()
        self.check, self.n_jobs = check, n_jobs
        self.n_rows, self.n_cols, self.first_row = source.n_rows, len(places), source.first_row
        self.texts = texts
        self.hashed = [reader for reader in self.readers if isinstance(reader, CategoryReader)]

    def column_name(self, j: int) -> str:
        return self.source.column_name(self.places[j])

    def words(self, j: int) -> Words:
        return self.source.words(self.places[j])

    def pairs_and_grams(self, j: int, wants_pairs: bool, wants_grams: bool) -> tuple[Words, Words]:
        return self.source.pairs_and_grams(self.places[j], wants_pairs, wants_grams)

    def take(self, rows: Array) -> CodedRows:
        """Return those rows, which are in ascending order."""
        texts = {j: self.words(j).take(rows) for j in self.texts}
        if not self.readers:
            return CodedRows(self.source.take(rows).dense(0, len(rows)), texts)
        numbers = np.empty((len(rows), self.n_cols))
        for start, stop in self.spans(PART_CELLS):
            low, high = np.searchsorted(rows, [start, stop])
            if low == high:
                continue
            taken = rows[low:high] - start
            room = np.empty((len(self.hashed), stop - start), np.int32)
            for j, column in enumerate(self.read(start, stop, room)):
                if isinstance(column, tuple):
                    indices, codes = column
                    numbers[low:high, j] = codes[indices[taken]]
                else:
                    numbers[low:high, j] = column[taken]
        return CodedRows(numbers, texts)

    def n_categories(self) -> Array:
        """Return each column's number of categories so far, with shape (n_cols,). A column of numbers has 2."""
        counts = [reader.n_categories if isinstance(reader, CategoryReader) else 2 for reader in self.readers]
        return np.array(counts or [2] * self.n_cols, float)

    def check_cells(self, first: int, skips_missing: bool) -> None:
        self.check(first)

    def read(self, start: int, stop: int, room: Array) -> list[Array | tuple[Array, Array]]:
        """Return those rows of each column: its numbers, or for categories a pair (indices, codes).

        Row i has the code codes[indices[i]]. The indices are written in `room`, an int32 array with a row for each
        column of categories and a length of at least stop - start.
        """
        for reader in self.hashed:
            reader.limit_memory()
        if self.hashed:
            run(compiled.Hashing([reader.distinct for reader in self.hashed], start, stop, room), self.n_jobs)
        hashed = iter(room[:, : stop - start])
        return [
            (next(hashed), reader.update_codes()) if isinstance(reader, CategoryReader) else reader(start, stop)
            for reader in self.readers
        ]

    def part(self, start: int, stop: int) -> Array | list[Array]:
        if not self.readers:
            return self.source.part(start, stop)
        columns = self.read(start, stop, np.empty((len(self.hashed), stop - start), np.int32))
        return [column[1][column[0]] if isinstance(column, tuple) else column for column in columns]

    def parts(self) -> Iterator[tuple[int, compiled.Rows]]:
        """Yield each part with the number of its first row. The next part overwrites it."""
        if not self.readers:
            yield from self.source.parts()
            return
        most_rows = min(self.n_rows, part_rows(self.n_cols))
        room = np.empty((len(self.hashed), most_rows), np.int32)
        for start, stop in split_at_chunks([self.source.column(j) for j in self.places], most_rows):
            yield start, compiled.Dense(self.read(start, stop, room))


class Cells:
    """This reads the columns of one raw table as their encodings say.

    An odd cell is one that cannot be read in a column that was inferred to hold numbers or dates. In training rows it
    is a missing value.
    """

    def __init__(
        self, table: Table, encodings: Sequence[Encoding], n_jobs: int | None, is_training: bool = False
    ) -> None:
        self.table, self.encodings, self.n_jobs = table, list(encodings), n_jobs
        self.new_categories: dict[int, NewCategories] = {}
        self.is_training, self.is_bounded = is_training, True
        self.odd_rows: dict[int, set[int]] = {}  # These are sets, since a column may be read more than once.

    def for_scoring(self, refuse_unseen: bool, places: Sequence[int] | None = None, bounded: bool = True) -> CodedTable:
        """Return the columns at `places`, or all, as numbers. The terms notice one outside its column's domain.

        Unless `bounded` is true, infinity in a kernel column stays as it is, which saves the pass that looks for it.
        """
        self.is_bounded = bounded

        def reader(j: int) -> NumberReader | CategoryReader:
            encoding = self.encodings[j]
            return self.numbers(j) if encoding.is_numeric else KnownCategories(self.table, j, encoding, refuse_unseen)

        return self.encode_columns(range(self.table.n_cols) if places is None else places, reader, checked=False)

    def for_training(self, places: Sequence[int]) -> Table:
        """Return the columns at `places` as numbers, each checked against its column's domain.

        A category gets its code when it is first read, and `encodings_found` then has it.
        """
        self.is_training = True

        def reader(j: int) -> NumberReader | CategoryReader:
            encoding = self.encodings[j]
            if encoding.is_numeric:
                return self.numbers(j) if encoding.domain == IDENTITY else self.make_checked_reader(j)
            if j not in self.new_categories:
                self.new_categories[j] = NewCategories(self.table, j, encoding)
            return self.new_categories[j]

        return self.encode_columns(places, reader, checked=True)

    def encodings_found(self, weights: Array | None = None) -> tuple[Encoding, ...]:
        """Return the encodings with the odd cells and the categories that were read, in the order of their codes.

        An odd cell in a row of weight 0 is not counted.
        """
        found = [each._replace(odd=OddCells()) if each.odd.n_cells else each for each in self.encodings]
        for j, new in self.new_categories.items():
            found[j] = found[j]._replace(categories=Categories(new.categories))
        for j, odd_rows in self.odd_rows.items():
            if rows := sorted(i for i in odd_rows if weights is None or weights[i] > 0):
                first = f"{shown(self.table.column(j).cell(rows[0]))} at {self.table.place(rows[0], j)}"
                found[j] = found[j]._replace(odd=OddCells(len(rows), first))
        return tuple(found)

    def encode_columns(
        self, places: Sequence[int], reader: Callable[[int], NumberReader | CategoryReader], checked: bool
    ) -> CodedTable:
        """Return those columns through their readers, or in place if they are all numbers that need no check."""
        as_it_is = self.table.in_place and len(places) == self.table.n_cols
        as_it_is = as_it_is and all(e.takes_numbers and (e.domain == IDENTITY or not checked) for e in self.encodings)
        if as_it_is and self.is_bounded and any(encoding.kind == "kernel" for encoding in self.encodings):
            as_it_is = not self.has_infinity
        readers = None if as_it_is else list(map(reader, places))
        texts = [position for position, j in enumerate(places) if self.encodings[j].reads == "words"]
        return CodedTable(self.table, places, readers, texts, self.check_domains, self.n_jobs)

    @cached_property
    def has_infinity(self) -> bool:
        """Return whether a table that is all numbers holds infinity."""
        return any(_has_infinity(self.table.part(*span)) for span in self.table.spans(PART_CELLS))

    def numbers(self, j: int) -> NumberReader:
        """Return the function that reads column j as numbers."""
        encoding = self.encodings[j]
        if encoding.kind == "ignore":
            return lambda start, stop: np.zeros(stop - start)
        if encoding.reads == "words":
            return self.table.words(j).row_numbers
        column, convert = self.table.readable_column(j), partial(self.number, j)
        read = partial(column.numbers, convert=convert, spelling=encoding.spelling)
        if encoding.kind == "kernel" and self.is_bounded:
            return lambda start, stop: _bound_infinity(read(start, stop))
        return read

    def number(self, j: int, cell: object, i: int) -> float:
        """Return the number in a cell that compiled code could not read. An odd cell gives NaN or an error."""
        encoding = self.encodings[j]
        if is_missing(cell) or not (
            isinstance(cell, str | bytes | bytearray) or is_date(cell) or encoding.kind == "date"
        ):
            return self.table.number(cell, i, j)
        if isinstance(cell, Integral) and (seconds := encoding.spelling.value(str(cell))) is not None:
            return seconds  # A reader has made a number of a date such as 20210304.
        if encoding.kind == "kernel" and isinstance(cell, str) and re.fullmatch(INFINITY, cell):
            return float(cell)
        is_ambiguous = isinstance(cell, str) and not encoding.convention and bool(encoding.spelling.readings(cell))
        if is_ambiguous:
            needs = " or ".join(map(repr, encoding.conventions))
            self.refuse(cell, i, j, f"to be told how to read it, since it is ambiguous: train with {needs} in kinds")
        if encoding.conventions and not encoding.declared:
            if self.is_training:
                self.odd_rows.setdefault(j, set()).add(i)
            if self.is_training or encoding.odd.n_cells:
                return math.nan
        needs = encoding.domain.needs if encoding.categories else encoding.reads
        self.refuse(cell, i, j, f"{needs} ({encoding.convention})" if encoding.convention else needs)

    def make_checked_reader(self, j: int) -> NumberReader:
        """Return a function that reads column j as numbers, and refuses one outside the column's domain."""
        numbers, domain = self.numbers(j), self.encodings[j].domain

        def read(start: int, stop: int) -> Array:
            x = numbers(start, stop)
            outside = ~domain.allows(x) & ~np.isnan(x)
            if outside.any():
                i = int(np.argmax(outside))
                self.refuse(x[i], start + i, j, domain.needs)
            return x

        return read

    def check_domains(self, first: int) -> None:
        """Raise a ValueError for a number outside its column's domain, from row `first` on."""
        readers = [self.make_checked_reader(j) for j, encoding in enumerate(self.encodings) if encoding.is_numeric]
        for start, stop in self.table.spans(PART_CELLS, first):
            for read in readers:
                read(start, stop)

    def refuse(self, cell: object, i: int, j: int, needs: str) -> NoReturn:
        """Raise a ValueError that shows the cell, its place, and what its column needs."""
        what = "infinity" if isinstance(cell, float | np.floating) and math.isinf(cell) else shown(cell)
        message = f"X holds {what} at {self.table.place(i, j)}, but a {self.encodings[j].kind} column needs {needs}."
        raise ValueError(message if self.encodings[j].declared else f"{message} {UNDECLARED}")


def _has_infinity(part: Array | list[Array]) -> bool:
    """Return whether an array, or any of a list of columns, holds infinity."""
    return any(x.dtype.kind == "f" and np.isinf(x).any() for x in (part if isinstance(part, list) else [part]))


def _bound_infinity(x: Array) -> Array:
    """Return the numbers with infinity replaced by the furthest value that a bin can hold."""
    if not _has_infinity(x):
        return x
    return np.where(np.isinf(x), np.sign(x, dtype=float) * (compiled.LARGEST_BINNED / 2), x)
