"""The kind that a column's cells suggest. The order of the rows plays no part."""

from __future__ import annotations

import re
from collections import Counter
from numbers import Number
from typing import NamedTuple

import numpy as np

from .._data.checks import Array, is_missing
from .._data.columns import Column
from .._data.levels import DATES, NUMBERS, level_of
from .._runtime.dispatch import kernels

SPANS, SPAN_ROWS = 16, 64  # a first look at a long column takes so many runs of at least so many rows
EXAMINED = 512  # distinct cells, at most
MANY_VALUES = 20  # among more distinct numbers or dates, a few words are strays and do not make them levels
FEW_CELLS = 50  # in fewer, it is no surprise if nothing recurs
RARELY_RECURS = 0.85  # distinct cells for each cell

PADDED = re.compile(r"\s*0[0-9]+\s*")  # as postcodes are
# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese are written without spaces.
UNSPACED = r"[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]"  # compiling it here would slow every import


def suggested_kind(column: Column, weights: Array | None, of_numbers: str) -> str:
    """By its type, or else by what its text spells. Rows without weight play no part."""
    if column.holds == "objects":
        examples = [cell for cell in column.examples(weights) if not is_missing(cell)]
        if all(isinstance(cell, Number | np.bool_) for cell in examples):
            return "bernoulli" if all(isinstance(cell, bool | np.bool_) for cell in examples) else of_numbers
    elif column.holds not in ("text", "bytes"):
        return {"bools": "bernoulli", "dates": "date", "categories": "categorical"}.get(column.holds, of_numbers)

    step = column.n_rows // SPANS
    if step > 4 * SPAN_ROWS:
        spans = [(start, start + max(SPAN_ROWS, step // 32)) for start in range(0, SPANS * step, step)]
        if (sample := Survey.of(column, spans, weights)).is_clear:
            return sample.kind(of_numbers)
    return Survey.of(column, [(0, column.n_rows)], weights).kind(of_numbers)


class Survey(NamedTuple):
    """What some rows of a column hold."""

    sorts: Counter[str]  # of the distinct cells that were examined, apart from gaps
    variety: float  # distinct cells for each cell. The commonest counts once, since it is often a filler
    n_cells: int  # counted in the same way
    mean_words: float  # in a distinct text

    @classmethod
    def of(cls, column: Column, spans: list[tuple[int, int]], weights: Array | None) -> Survey:
        distinct = kernels.Distinct(column)
        codes = np.concatenate([distinct.encode(start, stop) for start, stop in spans])
        if weights is not None:
            codes = codes[np.concatenate([weights[start:stop] for start, stop in spans]) > 0]
        counts, rows = np.bincount(codes, minlength=len(distinct) + 1)[1:], distinct.first_rows(0)
        held = np.flatnonzero(counts)
        cells = [column.cell(rows[c]) for c in held[:: len(held) // EXAMINED + 1].tolist()]
        sorts = list(map(_sort_of, cells))
        if len(cells) == len(held):
            counts = counts[held][[sort != "gap" for sort in sorts]]
        n_cells = int(counts.sum() - counts.max(initial=0)) + 1
        words = [_count_words(str(level_of(cell))) for cell, sort in zip(cells, sorts, strict=True) if sort == "word"]
        found = Counter(sort for sort in sorts if sort != "gap")
        return cls(found, np.count_nonzero(counts) / n_cells, n_cells, sum(words) / max(found.total(), 1))

    def kind(self, of_numbers: str) -> str:
        sorts = self.sorts
        is_identifier = self.variety >= RARELY_RECURS and self.n_cells >= FEW_CELLS
        if sorts.keys() == {"bool"}:
            return "bernoulli"
        if self.is_mostly(sorts["number"] + sorts["padded"] + sorts["bool"]):
            return "categorical" if sorts["padded"] and not is_identifier else of_numbers
        if self.is_mostly(sorts["date"]):
            return "date"
        if self.is_prose:
            return "text"
        return "ignore" if is_identifier else "categorical"

    def is_mostly(self, n_values: int) -> bool:
        """Whether all else is stray, so that reading it should be an error."""
        n_others = self.sorts.total() - n_values
        many = n_values > MANY_VALUES or (n_values > MANY_VALUES // 3 and self.variety > 0.5)
        return n_others <= (max(3, n_values // 10) if many else 0)

    @property
    def is_prose(self) -> bool:
        """Long texts may recur, as templates do, if there are many of them."""
        if self.n_cells < FEW_CELLS:
            return self.mean_words >= (4 if self.sorts.total() > 3 else 6) and self.variety >= RARELY_RECURS
        return self.mean_words >= (3 if self.variety > 0.5 else 6) and self.sorts.total() > 2 * MANY_VALUES

    @property
    def is_clear(self) -> bool:
        """Whether the other rows could not give another kind."""
        if self.sorts.keys() == {"word"}:
            return self.is_prose or (self.variety < 0.5 and self.n_cells >= FEW_CELLS and self.mean_words < 3)
        return self.sorts.keys() in ({"number"}, {"date"}) and self.sorts.total() > 10 * MANY_VALUES


def _sort_of(cell: object) -> str:
    cell = level_of(cell) if isinstance(cell, bytes) else cell
    if isinstance(cell, str):
        if cell.strip() in kernels.MARKERS:
            return "gap"
        if NUMBERS.readings(cell):
            return "padded" if PADDED.fullmatch(cell) else "number"
        return "date" if DATES.readings(cell) else "word"
    if is_missing(cell):
        return "gap"
    if isinstance(cell, bool | np.bool_):
        return "bool"
    if isinstance(cell, Number) or NUMBERS.value(cell) is not None:
        return "number"
    return "word" if DATES.value(cell) is None else "date"


def _count_words(text: str) -> float:
    """A number or a lone sign is none."""
    n_words = sum(not word.isdigit() and (len(word) > 1 or word.isalpha()) for word in text.split())
    return n_words if text.isascii() else n_words + len(re.findall(UNSPACED, text)) / 2.5
