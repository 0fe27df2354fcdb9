"""How the cells of a mixed table become the numbers that the other models take."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from numbers import Number
from typing import NoReturn

import numpy as np

from ..._data.checks import Array, is_date, is_missing, shown
from ..._data.coded import CodedTable, LevelReader, NumberReader
from ..._data.levels import Level, Levels, level_of, spelling
from ..._data.tables import PART_CELLS, Table
from ..._runtime.reporting import warn
from ..._terms.transforms import IDENTITY
from .columns import Encoding

UNDECLARED = "That kind was inferred. Set another in kinds, or the same to read numbers that are written as text."
KIND_OF_TYPE = {"numbers": "gaussian", "decimals": "gaussian", "bools": "bernoulli"}


def suggested_kind(table: Table, j: int, weights: Array | None) -> str:
    """By the column's type, or by the types of all its cells, so that the order of the rows plays no part."""
    column = table.readable_column(j)
    if column.holds != "objects":
        return KIND_OF_TYPE.get(column.holds, "categorical")
    examples = [cell for cell in column.examples(weights) if not is_missing(cell)]
    if not all(isinstance(cell, Number | np.bool_) for cell in examples):
        return "categorical"
    return "bernoulli" if all(isinstance(cell, bool | np.bool_) for cell in examples) else "gaussian"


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


class MixedReader:
    """One table's columns, read as their encodings say."""

    def __init__(self, table: Table, encodings: list[Encoding], declared: list[bool], n_jobs: int | None) -> None:
        self.table, self.encodings, self.declared, self.n_jobs = table, encodings, declared, n_jobs

    def coded(self, places: Sequence[int], readers: Sequence[NumberReader | LevelReader] | None) -> Table:
        return CodedTable(self.table, places, readers, self.check_domains, self.n_jobs)

    def for_terms(self, refuse_unseen: bool) -> Table:
        """The terms notice a number outside its column's domain."""
        places = range(self.table.n_cols)
        if all(encoding.is_numeric for encoding in self.encodings) and self.table.in_place:
            return self.coded(places, None)
        readers = [
            self.numbers(j) if encoding.is_numeric else KnownLevels(self.table, j, encoding.levels, refuse_unseen)
            for j, encoding in enumerate(self.encodings)
        ]
        return self.coded(places, readers)

    def transformed(self, places: list[int], nth: int = 0) -> Table:
        """Those columns of numbers, each after its nth transform."""
        plain = [self.encodings[j].transforms == (IDENTITY,) for j in places]
        if plain == [True] * self.table.n_cols and self.table.in_place:
            return self.coded(places, None)
        readers = [self.numbers(j) if same else self.checked(j, nth) for j, same in zip(places, plain, strict=True)]
        return self.coded(places, readers)

    def numbers(self, j: int) -> NumberReader:
        """Only a column that `kinds` declares may write its numbers as text."""
        column, convert = self.table.readable_column(j), partial(self.number, j)
        return lambda start, stop: column.numbers(start, stop, convert, self.declared[j])

    def number(self, j: int, cell: object, i: int) -> float:
        if isinstance(cell, str | bytes):
            self.refuse(cell, i, j, "numbers")
        if is_date(cell) and not is_missing(cell):
            self.table.refuse_dates(j)
        return self.table.number(cell, i, j)

    def checked(self, j: int, nth: int | None = None) -> NumberReader:
        """Refuses a number outside the domain, and applies the nth transform if one is named."""
        numbers, transforms = self.numbers(j), self.encodings[j].transforms

        def read(start: int, stop: int) -> Array:
            x = numbers(start, stop)
            outside = ~transforms[0].allows(x) & (x == x)
            if outside.any():
                i = int(np.argmax(outside))
                self.refuse(x[i], start + i, j, transforms[0].needs)
            return x if nth is None else transforms[nth].apply(x)

        return read

    def check_domains(self, first: int) -> None:
        readers = [self.checked(j) for j, encoding in enumerate(self.encodings) if encoding.is_numeric]
        for start, stop in self.table.spans(PART_CELLS, first):
            for read in readers:
                read(start, stop)

    def refuse(self, cell: object, i: int, j: int, needs: str) -> NoReturn:
        what = "infinity" if isinstance(cell, float | np.floating) and math.isinf(cell) else shown(cell)
        message = f"X holds {what} at {self.table.place(i, j)}, but a {self.encodings[j].kind} column needs {needs}."
        raise ValueError(message if self.declared[j] else f"{message} {UNDECLARED}")
