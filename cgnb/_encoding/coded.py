"""A table of text and numbers as the kernels take it: each category is replaced by its code, a part at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from .._data.aliases import Array
from .._data.columns import Column
from .._data.frames import chunk_spans, part_rows
from .._data.tables import PART_CELLS, ArrayTable, Table
from .._data.words import Words
from .._runtime.dispatch import compiled
from .._runtime.threads import run

NumberReader = Callable[[int, int], Array]  # from a start and a stop to those rows of one column

SPARE_CELLS = 2**14  # distinct cells that a column remembers beyond twice its categories


class CategoryReader:
    """Hashes a column's cells, and asks `codes_of` only for those that it has not met."""

    def __init__(self, column: Column) -> None:
        self.distinct = compiled.Distinct(column)
        self.codes = np.array([np.nan])  # of the null, and then of each distinct cell
        self.n_categories = 0

    def codes_of(self, cells: list[object], rows: list[int]) -> list[float]:
        """Each cell's code, or NaN to skip it. `rows` are where they first occur."""
        raise NotImplementedError

    def limit_memory(self) -> None:
        if len(self.distinct) > 2 * self.n_categories + SPARE_CELLS:
            self.distinct, self.codes = compiled.Distinct(self.distinct.column), self.codes[:1]

    def update_codes(self) -> Array:
        known = len(self.codes) - 1
        if len(self.distinct) > known:
            self.codes = np.append(
                self.codes, self.codes_of(self.distinct.cells(known), self.distinct.first_rows(known))
            )
        return self.codes


class CodedRows(ArrayTable):
    """Some rows that have been coded, in memory, with the words of their columns of free text."""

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
    """Some columns of another table, each through its reader. Messages name their places in the whole.

    With no readers it is all of that table as it is. `check` raises for a bad cell from a row on, if there is one.
    The columns at `texts` are free text.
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
        self.source, self.places, self.readers, self.check, self.n_jobs = source, places, readers or (), check, n_jobs
        self.n_rows, self.n_cols, self.first_row = source.n_rows, len(places), source.first_row
        self.texts = texts
        self.hashed = [reader for reader in self.readers if isinstance(reader, CategoryReader)]

    def column_name(self, j: int) -> str:
        return self.source.column_name(self.places[j])

    def words(self, j: int) -> Words:
        return self.source.words(self.places[j])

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
            for j, column in enumerate(self.read(start, stop, np.empty((len(self.hashed), stop - start), np.int32))):
                numbers[low:high, j] = column[1][column[0][taken]] if isinstance(column, tuple) else column[taken]
        return CodedRows(numbers, texts)

    def n_categories(self) -> Array:
        """Of each column so far. One that is read as numbers counts as a flag."""
        counts = [reader.n_categories if isinstance(reader, CategoryReader) else 2 for reader in self.readers]
        return np.array(counts or [2] * self.n_cols, float)

    def check_cells(self, first: int, skips_missing: bool) -> None:
        self.check(first)

    def read(self, start: int, stop: int, room: Array) -> list[Array | tuple[Array, Array]]:
        """Each column's numbers, or its cells' places among its codes, which are written in `room`."""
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
        """Each is overwritten by the next."""
        if not self.readers:
            yield from self.source.parts()
            return
        most_rows = min(self.n_rows, part_rows(self.n_cols))
        room = np.empty((len(self.hashed), most_rows), np.int32)
        for start, stop in chunk_spans([self.source.column(j) for j in self.places], most_rows):
            yield start, compiled.Dense(self.read(start, stop, room))
