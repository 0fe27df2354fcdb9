"""A bounded sample of the rows that a model has learned, from which its weights are tuned.

It lives in memory only: no file has it, and no pickle of an estimator. It keeps the cells as they were given, so it can
be read again after a column's kind has changed.

It is a priority sample (Duffield, Lund and Thorup, 2007) within each class. Every row has a random priority, and each
class keeps the rows whose priorities are least. So samples of parts merge into one of the whole, and rows can fade.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._data.batch import Batch
from .._data.categories import DATES
from .._data.checks import Array
from .._data.columns import Column, array_column, object_array, values_of
from .._data.frames import FrameTable
from .._data.tables import UNREADABLE, ArrayTable, Table
from .._runtime.dispatch import compiled
from .._statistics.base import reposition
from .calibration import Calibration

SAMPLE_ROWS = 2**16  # Beyond this many rows, more would hardly change the few weights that are tuned on them.
SAMPLE_CELLS = 2**22  # This many numbers take 32 MB.
LEAST_SAMPLE_ROWS = 500  # However wide the rows are, this many are kept, so that held-out folds are not too small.
MOST_PARTS = 100  # Parts are joined only when there are this many, so that a small batch does not copy them all.
# A row is dropped once it has faded to this share of its class's newest row. All such rows together weigh about a
# thousandth of the class.
FAINTEST = 2.0**-10
RESIDUE = 1e-6  # If forgetting leaves less than this share of a row's weight, that is taken for rounding error.


def sample_size(n_columns: int) -> int:
    """Return the most rows that a sample of so many columns keeps."""
    return min(SAMPLE_ROWS, max(SAMPLE_CELLS // n_columns, LEAST_SAMPLE_ROWS))


def choose_balanced(priorities: Array, codes: Array, most: int) -> Array:
    """Return the ascending numbers of at most `most` rows: those of each class with the least priorities.

    All classes have the same quota, so a rare class keeps all its rows. Every class keeps one, even beyond `most`.
    """
    if len(priorities) <= most:
        return np.arange(len(priorities))
    sizes = np.bincount(codes)
    ascending = np.sort(sizes)
    # If the i smallest classes keep all their rows, the others share what is left. The best i gives the quota.
    left_for_others = most - np.cumsum(ascending) + ascending
    quota = max((left_for_others // np.arange(len(sizes), 0, -1)).max(), 1)
    order = np.argsort(codes.astype(np.min_scalar_type(len(sizes))), kind="stable")
    by_class = np.split(order, np.cumsum(sizes)[:-1])
    kept = [rows[np.argpartition(priorities[rows], quota)[:quota]] if len(rows) > quota else rows for rows in by_class]
    return np.sort(np.concatenate(kept))


class Rows(NamedTuple):
    """Some sampled rows, in the order in which they came. Every array has shape (n_rows,)."""

    cells: list[Array]  # There is one array for each column.
    codes: Array  # These are the rows' classes.
    weights: Array  # These are the weights that the rows were learned with.
    masses: Array  # A row stands for this many: more than 1 once others were dropped, and less once it has faded.
    priorities: Array

    @classmethod
    def draw(cls, batch: Batch, first_row: int, unread: Collection[int], faded: Array) -> Rows:
        """Sample a batch that starts at that row of its stream. The columns in `unread` are stored as missing.

        `faded` has shape (n_rows,), and is what each row's weight has been multiplied by since it came.
        """
        table, codes, weights = batch.table, batch.labels.codes.array(), batch.weights.values
        weights = np.ones(table.n_rows) if weights is None else weights
        priorities = np.random.Generator(np.random.PCG64(0).advance(first_row)).random(table.n_rows)
        with np.errstate(divide="ignore"):
            priorities = np.where(weights > 0, priorities / faded, np.inf)
        kept, masses = _thin(priorities, codes, faded, sample_size(table.n_cols))
        # A row of weight 0 keeps its place, since `cv` may list row numbers, but it shows another row's cells.
        kept = kept if weights.any() else kept[:0]
        sources = np.where(weights[kept] > 0, kept, np.argmax(weights))
        if isinstance(table, ArrayTable) and table.in_place and not unread:  # Whole rows are the quicker to copy.
            cells = list(table.array[sources].T)
        else:
            missing = np.full(len(kept), np.nan)
            cells = [missing if j in unread else _take_cells(table.column(j), sources) for j in range(table.n_cols)]
        return cls(cells, codes[kept], weights[kept], masses[kept], priorities[kept])

    @classmethod
    def join(cls, parts: Sequence[Rows]) -> Rows:
        """Return one sample of all the parts' rows, within the bound."""
        parts = [part for part in parts if len(part.codes)] or parts[:1]
        joined = cls([], *map(np.concatenate, zip(*(part[1:] for part in parts), strict=True)))
        kept, masses = _thin(joined.priorities, joined.codes, joined.masses, sample_size(len(parts[0].cells)))
        kept = kept[_are_fresh(masses[kept], joined.codes[kept], FAINTEST)]
        columns = (_join_cells(column) for column in zip(*(part.cells for part in parts), strict=True))
        cells = list(columns) if len(kept) == len(masses) else [column.take(kept) for column in columns]
        return joined._replace(masses=masses).take(kept)._replace(cells=cells)

    def take(self, rows: Array) -> Rows:
        """Return those rows, whose numbers ascend."""
        if len(rows) == len(self.codes):
            return self
        return Rows([column[rows] for column in self.cells], *(array[rows] for array in self[1:]))

    def drop_faint(self, faintest: float) -> Rows:
        """Return the rows that have not faded below that share of their class's newest row."""
        return self.take(np.flatnonzero(_are_fresh(self.masses, self.codes, faintest)))

    @property
    def table(self) -> Table:
        """Return the rows' cells as a table."""
        if all(column.dtype == np.float64 for column in self.cells):  # An array is read much sooner than columns are.
            return ArrayTable(np.array(self.cells).T)
        return FrameTable([array_column(column) for column in self.cells])

    def remove(self, hashes: Array, taken_hashes: Array, taken_weights: Array) -> Rows:
        """Return these rows without the forgotten ones, which are matched by hash. Of equal rows, the oldest go first.

        `hashes` has shape (n_rows,). `taken_hashes` and `taken_weights` describe the forgotten rows.
        """
        distinct, groups, sizes = np.unique(hashes, return_inverse=True, return_counts=True)
        places = np.searchsorted(distinct, taken_hashes).clip(max=len(distinct) - 1)
        taken = np.bincount(places, taken_weights * (distinct[places] == taken_hashes), len(distinct))
        # A row with no equal is the very one that was forgotten. Equal rows also stand for those that were not sampled.
        held = self.weights * np.where(sizes[groups] == 1, self.masses.clip(max=1), self.masses)
        touched = np.flatnonzero((taken[groups] > 0) & (held > 0))
        touched = touched[np.argsort(groups[touched], kind="stable")]
        # Within each group of equal rows, a row gives up what the older ones have not already covered.
        own = groups[touched]
        before = np.cumsum(held[touched]) - held[touched]
        still_to_take = taken[own] - (before - before[np.searchsorted(own, own)])
        left = np.ones(len(held))
        left[touched] = np.clip(1 - still_to_take / held[touched], 0, 1)
        kept = np.flatnonzero((left > RESIDUE) & (self.weights > 0))
        return self._replace(weights=self.weights * left).take(kept)


@dataclass(frozen=True, eq=False, repr=False)
class Sample:
    """The sampled rows, and the counts from which the next tuning is scheduled. It never changes."""

    parts: tuple[Rows, ...]
    n_drawn_from: int  # This many rows were offered, whatever they weighed.
    n_changed: Array  # This many rows of each class were learned or forgotten since the last tuning.
    n_tuned: Array  # This many rows of each class had been learned, and not forgotten, at the last tuning.
    tuned_for: object = None  # The last tuning was for these kinds and options.
    inherited: Calibration | None = None  # These weights came from `fit` or a file, before the sample began.
    n_latest: int = 0  # This many rows were learned or forgotten last, in one call.
    tuned_at: int = 0  # With a half-life, this was the model's `age` at the last tuning.
    new_share: float = 0.0  # With a half-life, the rows between the last two tunings had this share of the weight.

    @classmethod
    def draw(cls, batch: Batch, first_row: int, unread: Collection[int], faded: Array) -> Sample:
        """Sample a batch, among its own classes. The arguments are those of `Rows.draw`."""
        counted = faded if batch.weights.values is None else faded * (batch.weights.values > 0)
        counts = np.bincount(batch.labels.codes.array(), counted, len(batch.labels.classes))
        return cls((Rows.draw(batch, first_row, unread, faded),), batch.table.n_rows, counts, 0 * counts)

    @classmethod
    def begin(cls, n_classes: int, n_columns: int, inherited: Calibration | None) -> Sample:
        """Return a sample of no rows."""
        none, zeros = np.zeros(0), np.zeros(n_classes)
        return cls((Rows([none] * n_columns, none.astype(int), none, none, none),), 0, zeros, zeros, None, inherited)

    @compiled.lazy
    def rows(self) -> Rows:
        """Return all the parts joined into one set of rows."""
        return Rows.join(self.parts)

    def effective_rows(self) -> Array:
        """Return Kish's effective number of each class's sampled rows, by how far they have faded."""
        codes = np.concatenate([part.codes for part in self.parts])
        masses = np.concatenate([part.masses * (part.weights > 0) for part in self.parts])
        sums, squares = (np.bincount(codes, masses**power, len(self.n_changed)) for power in (1, 2))
        return sums**2 / np.where(squares > 0, squares, 1)

    def merge(self, later: Sample, places: list[int]) -> Sample:
        """Return the sample of both sets of rows. The later one's class c is class places[c] here."""
        later = later.move_classes(places, len(self.n_changed))
        parts = self.parts + later.parts
        if len(parts) > MOST_PARTS or sum(len(part.codes) for part in parts) > 2 * sample_size(len(parts[0].cells)):
            parts = (Rows.join(parts),)
        n_drawn_from, n_changed = self.n_drawn_from + later.n_drawn_from, self.n_changed + later.n_changed
        return replace(self, parts=parts, n_drawn_from=n_drawn_from, n_changed=n_changed, n_latest=later.n_drawn_from)

    def move_classes(self, places: list[int], n_classes: int) -> Sample:
        """Return the same sample with class c as class places[c]. A class whose place is -1 is dropped."""
        if places == list(range(n_classes)):
            return self
        moved = (part._replace(codes=np.array(places)[part.codes]) for part in self.parts)
        return replace(
            self,
            parts=tuple(part.take(np.flatnonzero(part.codes >= 0)) for part in moved),
            n_changed=reposition(self.n_changed, places, n_classes),
            n_tuned=reposition(self.n_tuned, places, n_classes),
            inherited=self.inherited and self.inherited.move_classes(places, n_classes),
        )

    def scale(self, factor: float) -> Sample:
        """Return the sample after its rows have faded by that factor, so that later rows displace them sooner."""
        with np.errstate(over="ignore"):
            parts = tuple(
                part._replace(masses=part.masses * factor, priorities=part.priorities / factor) for part in self.parts
            )
        return replace(self, parts=parts, n_changed=self.n_changed * factor, n_tuned=self.n_tuned * factor)


def _are_fresh(masses: Array, codes: Array, faintest: float) -> Array:
    """Return whether each row has at least that share of the mass of its class's newest row."""
    freshest = np.zeros(codes.max(initial=0) + 1)
    np.maximum.at(freshest, codes, masses.clip(max=1))
    return masses >= faintest * freshest[codes]


def _thin(priorities: Array, codes: Array, masses: Array, most: int) -> tuple[Array, Array]:
    """Return the numbers of at most `most` rows to keep, and each row's mass once it also stands for dropped rows."""
    kept = choose_balanced(priorities, codes, most)
    if len(kept) == len(codes):
        return kept, masses
    of_dropped = priorities.copy()
    thresholds = np.full(codes.max() + 1, np.inf)
    of_dropped[kept] = np.inf
    np.minimum.at(thresholds, codes, of_dropped)
    return kept, np.maximum(masses, 1 / thresholds[codes])


def _take_cells(column: Column, rows: Array) -> Array:
    """Return a copy of those rows' cells: as NumPy's numbers or dates if they are such, and otherwise as objects."""
    if (numbers := column.view(0, column.n_rows)) is not None:
        return numbers[rows]
    if values_of(column).holds in UNREADABLE:  # Training would have refused the column, had it read it.
        return np.full(len(rows), np.nan)
    if column.holds == "dates":
        return column.numbers(0, column.n_rows, None, DATES)[rows].astype("M8[s]")
    distinct = compiled.Distinct(column)
    codes = distinct.encode(0, column.n_rows)[rows]
    if len(distinct) > len(rows):
        return _array_of(list(map(column.cell, rows.tolist())))
    return _array_of([None, *distinct.cells(0)])[codes]


def _array_of(cells: list[object]) -> Array:
    """Return the cells as objects, or as float64 if they are all floats or None, which takes a quarter of the room."""
    return np.array(cells, float) if set(map(type, cells)) <= {float, type(None)} else object_array(cells)


def _join_cells(arrays: Sequence[Array]) -> Array:
    """Return one column's cells from several parts. Cells of unlike types become objects, which keep their values."""
    if len(arrays) == 1:
        return arrays[0]
    if len({array.dtype for array in arrays}) > 1:
        arrays = [array.astype(object) for array in arrays]
    return np.concatenate(arrays)
