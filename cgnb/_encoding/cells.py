"""How the cells of a mixed table become the numbers that terms read."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Number
from typing import NoReturn

import numpy as np

from .._data.checks import Array, is_date, is_missing, shown
from .._data.levels import Level, Levels, level_of, spelling
from .._data.tables import PART_CELLS, Table
from .._runtime.reporting import warn
from .._terms.transforms import IDENTITY
from .coded import CodedTable, LevelReader, NumberReader
from .encoding import Encoding

UNDECLARED = "That kind was inferred. Set another in kinds, or the same to read numbers that are written as text."


def suggested_kind(table: Table, j: int, weights: Array | None, of_numbers: str) -> str:
    """By the column's type, or by the types of all its cells, so that the order of the rows plays no part."""
    column = table.readable_column(j)
    if column.holds != "objects":
        return {"numbers": of_numbers, "decimals": of_numbers, "bools": "bernoulli"}.get(column.holds, "categorical")
    examples = [cell for cell in column.examples(weights) if not is_missing(cell)]
    if not all(isinstance(cell, Number | np.bool_) for cell in examples):
        return "categorical"
    return "bernoulli" if all(isinstance(cell, bool | np.bool_) for cell in examples) else of_numbers


def is_level(table: Table, cell: object, i: int, j: int) -> bool:
    """False for a gap. Raises for a cell that is neither."""
    if is_missing(cell):
        return False
    if is_date(cell):
        table.refuse_dates(j)
    if isinstance(cell, complex | np.complexfloating) or cell.__hash__ is None:
        table.number(cell, i, j)
    return True


class NewLevels(LevelReader):
    """In training: gives each level the next code. One that the model already has keeps the model's spelling."""

    def __init__(self, table: Table, j: int, known: Levels) -> None:
        super().__init__(table.readable_column(j))
        self.table, self.j, self.known = table, j, known
        self.levels: list[Level] = []
        self.found: dict[str, int] = {}

    def codes_of(self, cells: list[object], rows: list[int]) -> list[float]:
        codes: list[float] = []
        for cell, i in zip(cells, rows, strict=True):
            if type(cell) is str:
                level: Level = cell
            elif not is_level(self.table, cell, i, self.j):
                codes.append(math.nan)
                continue
            else:
                level = level_of(cell) if (code := self.known.code(cell)) is None else self.known[code]
            codes.append(self.found.setdefault(spelling(level), len(self.found)))
            if len(self.found) > len(self.levels):
                self.levels.append(level)
        self.n_levels = len(self.levels)
        return codes


class KnownLevels(LevelReader):
    """In prediction: a level that training never saw is skipped, or refused."""

    def __init__(self, table: Table, j: int, levels: Levels, refuse_unseen: bool) -> None:
        super().__init__(table.readable_column(j))
        self.table, self.j, self.levels, self.refuse_unseen = table, j, levels, refuse_unseen
        self.n_levels = len(levels)

    def codes_of(self, cells: list[object], rows: list[int]) -> list[float]:
        codes, unseen = list(map(self.levels.code, cells)), []
        for code, cell, i in zip(codes, cells, rows, strict=True):
            if code is None and (type(cell) is str or is_level(self.table, cell, i, self.j)):
                if self.refuse_unseen:
                    raise ValueError(f"X holds the unseen level {shown(cell)} at {self.table.place(i, self.j)}.")
                unseen.append(cell)
        if unseen and len(self.codes) == 1 and codes.count(None) == len(codes):
            self.warn_of_other_type(unseen)
        return [math.nan if code is None else code for code in codes]

    def warn_of_other_type(self, unseen: list[object]) -> None:
        theirs = {isinstance(level_of(cell), str) for cell in unseen}
        if self.levels and not any(isinstance(level, str) in theirs for level in self.levels):
            now, then = ("text", "numbers") if True in theirs else ("numbers", "text")
            name = self.table.column_name(self.j)
            warn(f"{name} holds {now}, but held {then} in training, so all its values are unseen and skipped.")


class Cells:
    """One raw table's columns, read as their encodings say."""

    def __init__(self, table: Table, encodings: Sequence[Encoding], n_jobs: int | None) -> None:
        self.table, self.encodings, self.n_jobs = table, encodings, n_jobs
        self.new_levels: dict[int, NewLevels] = {}

    def for_scoring(self, refuse_unseen: bool, places: Sequence[int] | None = None) -> Table:
        """Those columns, or all. The terms notice a number outside its column's domain."""

        def reader(j: int) -> NumberReader | LevelReader:
            encoding = self.encodings[j]
            return (
                self.numbers(j) if encoding.is_numeric else KnownLevels(self.table, j, encoding.levels, refuse_unseen)
            )

        return self.coded(range(self.table.n_cols) if places is None else places, reader, checked=False)

    def for_training(self, places: Sequence[int]) -> Table:
        """Those columns. A level gets its code when it is first read, and `encodings_found` then has it."""

        def reader(j: int) -> NumberReader | LevelReader:
            encoding = self.encodings[j]
            if encoding.is_numeric:
                return self.numbers(j) if encoding.domain == IDENTITY else self.checked(j)
            if j not in self.new_levels:
                self.new_levels[j] = NewLevels(self.table, j, encoding.levels)
            return self.new_levels[j]

        return self.coded(places, reader, checked=True)

    def encodings_found(self) -> tuple[Encoding, ...]:
        """With the levels that training has read, in the order of their codes."""
        found = {j: self.encodings[j]._replace(levels=Levels(new.levels)) for j, new in self.new_levels.items()}
        return tuple(found.get(j, encoding) for j, encoding in enumerate(self.encodings))

    def coded(self, places: Sequence[int], reader: Callable[[int], NumberReader | LevelReader], checked: bool) -> Table:
        """A table that is all numbers, and needs no check, is read where it lies."""
        as_it_is = self.table.in_place and len(places) == self.table.n_cols
        as_it_is = as_it_is and all(e.is_numeric and (e.domain == IDENTITY or not checked) for e in self.encodings)
        readers = None if as_it_is else list(map(reader, places))
        return CodedTable(self.table, places, readers, self.check_domains, self.n_jobs)

    def numbers(self, j: int) -> NumberReader:
        """Only a column that `kinds` declares may write its numbers as text."""
        column, convert = self.table.readable_column(j), partial(self.number, j)
        return lambda start, stop: column.numbers(start, stop, convert, self.encodings[j].declared)

    def number(self, j: int, cell: object, i: int) -> float:
        if isinstance(cell, str | bytes):
            self.refuse(cell, i, j, "numbers")
        if is_date(cell) and not is_missing(cell):
            self.table.refuse_dates(j)
        return self.table.number(cell, i, j)

    def checked(self, j: int) -> NumberReader:
        """Refuses a number outside the domain."""
        numbers, domain = self.numbers(j), self.encodings[j].domain

        def read(start: int, stop: int) -> Array:
            x = numbers(start, stop)
            outside = ~domain.allows(x) & (x == x)
            if outside.any():
                i = int(np.argmax(outside))
                self.refuse(x[i], start + i, j, domain.needs)
            return x

        return read

    def check_domains(self, first: int) -> None:
        readers = [self.checked(j) for j, encoding in enumerate(self.encodings) if encoding.is_numeric]
        for start, stop in self.table.spans(PART_CELLS, first):
            for read in readers:
                read(start, stop)

    def refuse(self, cell: object, i: int, j: int, needs: str) -> NoReturn:
        what = "infinity" if isinstance(cell, float | np.floating) and math.isinf(cell) else shown(cell)
        message = f"X holds {what} at {self.table.place(i, j)}, but a {self.encodings[j].kind} column needs {needs}."
        raise ValueError(message if self.encodings[j].declared else f"{message} {UNDECLARED}")
