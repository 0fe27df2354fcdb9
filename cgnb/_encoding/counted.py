"""Counts a column's distinct cells by class. Its kind, and its statistics as any kind, follow from these counts.

They are held in memory only. They merge and subtract, and do not depend on the order or the batches of the rows.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .._data.batch import Batch
from .._data.categories import category_of
from .._data.checks import Array, is_missing
from .._data.columns import Column, array_column, object_array
from .._runtime.dispatch import compiled
from .conventions import ALLOWS, Evidence
from .witnesses import Recurrence, Witnesses, merge_witnesses

SAMPLED_CELLS = 1024  # These decide a kind. A share of them has a standard error of 0.016 at most.
MOST_CELLS = 2**17  # So many short cells take about 15 MB.
MOST_CHARACTERS = 2**24  # Long cells reach the same memory sooner.
MOST_ENTRY_ROWS = 2**40  # No weight is taken for more rows than this, so that their sums stay within int64.
TELLING_ROWS = 64  # If so many sampled rows agree on a convention, the others cannot well outvote them.
ALL_HASHES = 2**64 - 1  # This is the largest hash, so a sample with this bound has every cell.
BLANK_HASH = 0  # This is the hash of "", which stands for every missing value.


class Entries(NamedTuple):
    """An entry is a pair of a cell and a class, with its rows' count and weight. Each field has shape (n_entries,)."""

    hashes: Array  # the cells' hashes; two cells with the same hash are taken for one
    cells: Array  # the cells as stripped categories, none of them missing, in objects or NumPy's strings
    classes: Array
    n_rows: Array  # the number of rows that have weight; negative for rows that are being forgotten
    weights: Array
    witnesses: Array  # whether the cell's rows are copies of one: see witnesses.py

    @classmethod
    def add_up(cls, parts: Sequence[Entries]) -> Entries:
        """Return one entry for each pair that has rows, in the order of the hashes."""
        entries = cls(*map(np.concatenate, zip(*parts, strict=True)))
        if not entries.size:
            return entries
        # Hashes lie far apart, so one key sorts by both. A stable sort is quick on parts that are already in order.
        keys = entries.hashes + entries.classes.astype(np.uint64)
        order = np.argsort(keys, kind="stable")
        entries, firsts = entries.take(order), np.flatnonzero(_starts_run(keys[order]))
        n_rows, weights = np.add.reduceat(entries.n_rows, firsts), np.add.reduceat(entries.weights, firsts)
        # Learning weights of 0.1 and 0.2 and forgetting 0.3 leaves a rounding error, which must not keep the cell.
        has_weight = weights > np.add.reduceat(compiled.RESIDUE * np.abs(entries.weights), firsts)
        # A row that was learned with weight 2 and forgotten with weight 1 is still a row.
        sums = np.maximum(n_rows, 1), weights, merge_witnesses(entries.witnesses, firsts)
        summed = cls(entries.hashes[firsts], entries.cells[firsts], entries.classes[firsts], *sums)
        return summed if has_weight.all() else summed.take(has_weight)

    @property
    def size(self) -> int:
        return len(self.hashes)

    def take(self, chosen: Array | slice) -> Entries:
        """Return the entries that an index array, a mask or a slice chooses."""
        return Entries(*[array[chosen] for array in self])


@dataclass(frozen=True, eq=False, repr=False)
class Piece:
    """A piece holds the entries of some batches. It caches their evidence of a convention, so they are parsed once."""

    entries: Entries
    shown: dict[object, Evidence] = field(default_factory=dict)

    def evidence(self, dates: bool, unit: tuple[str, str]) -> Evidence:
        """Return what the entries show of their convention, as dates or as numbers with that unit."""
        if (dates, unit) not in self.shown:
            self.shown[dates, unit] = Evidence.of(array_column(self.entries.cells), dates, unit, self.entries.n_rows)
        return self.shown[dates, unit]


class CellCounts(NamedTuple):
    """This holds all of a column's entries, and a sample: the entries of the cells with the least hashes.

    Such a sample does not depend on the order of the rows, and two of them merge into the sample of both.
    """

    sample: Entries  # the summed entries whose hashes are at most `bound`
    bound: int
    pieces: tuple[Piece, ...] | None  # all the entries, largest piece first; None if only the sample was kept

    @classmethod
    def empty(cls) -> CellCounts:
        return cls.of_table([], np.zeros((0, 0)), 1.0)

    @classmethod
    def of_table(cls, categories: Sequence[object], weights: Array, row_weight: float) -> CellCounts:
        """Return the counts of a categorical column from its weights, of shape (n_classes, n_categories).

        `row_weight` is the weight of one row, from which the numbers of rows are estimated.
        """
        classes, places = np.nonzero(weights)
        held = weights[classes, places]
        n_rows = np.clip(np.rint(held / row_weight), 1, MOST_ENTRY_ROWS).astype(np.int64)
        cells, unknown = object_array(categories), np.full(len(places), compiled.UNKNOWN_ROWS, np.uint64)
        hashes = compiled.stable_hashes(cells)
        return cls.of_entries(Entries(hashes[places], cells[places], classes, n_rows, held, unknown))

    @classmethod
    def of_entries(cls, entries: Entries) -> CellCounts:
        """Return the counts that hold those entries."""
        bound = _bound_of_least(entries.hashes, SAMPLED_CELLS * (int(entries.classes.max(initial=0)) + 1))
        return cls._sample_cells([entries], bound, (Piece(entries),) if entries.size else ())

    @classmethod
    def count_column(cls, batch: Batch, j: int, witnesses: Witnesses) -> CellCounts:
        """Count column j of a batch, whose witnesses those are. Rows without weight play no part."""
        classes, weights, n_classes = batch.labels.codes.array(), batch.weights.values, len(batch.labels.classes)
        categories, numbers, is_whole = _number_cells(batch.table.readable_column(j))
        if weights is not None and not weights.all():
            numbers[weights == 0] = 0
        pairs, n_rows, sums = _count(numbers.astype(np.int64) * n_classes + classes, weights)
        hashes, places = compiled.stable_hashes(categories), pairs // n_classes
        is_held = np.zeros(len(hashes), bool)
        is_held[places] = True
        is_held &= hashes != BLANK_HASH
        bound = _bound_of_least(hashes[is_held], SAMPLED_CELLS)
        found = witnesses.find(numbers, is_held & (hashes <= np.uint64(bound)))
        if not (has_cell := is_held[places]).all():
            pairs, places, n_rows, sums = (each[has_cell] for each in (pairs, places, n_rows, sums))
        classes = np.subtract(pairs, n_classes * places, out=pairs)
        entries = Entries(hashes.take(places), categories.take(places), classes, n_rows, sums, found.take(places))
        counts = cls._sample_cells([entries], bound, (Piece(entries),) if entries.size else ())
        return counts if is_whole else counts._replace(pieces=None)

    @classmethod
    def _sample_cells(cls, parts: Sequence[Entries], bound: int, pieces: tuple[Piece, ...] | None) -> CellCounts:
        """Sample the cells with the least hashes, of which the parts have all up to the bound."""
        sample = Entries.add_up([part.take(np.flatnonzero(part.hashes <= np.uint64(bound))) for part in parts])
        firsts = np.flatnonzero(_starts_run(sample.hashes))
        if len(firsts) > SAMPLED_CELLS:
            sample = sample.take(slice(firsts[SAMPLED_CELLS]))
            bound = int(sample.hashes[-1])
        return cls(sample, bound, pieces)

    @property
    def is_complete(self) -> bool:
        """Return whether all the entries are known, and not only the sample."""
        return self.pieces is not None

    @property
    def is_sampled(self) -> bool:
        """Return whether the column has more distinct cells than the sample."""
        return self.bound < ALL_HASHES

    @property
    def is_past_cap(self) -> bool:
        """Return whether the cells are too many to keep. The sample tells, as it is a known share of them."""
        if self.pieces is None or not self.is_sampled:
            return self.pieces is None
        cells, share = self.sample.cells[_starts_run(self.sample.hashes)], self.bound / ALL_HASHES
        if len(cells) > share * MOST_CELLS:
            return True
        # NumPy's strings are too short to reach the other cap first.
        return cells.dtype.hasobject and sum(map(len, map(str, cells.tolist()))) > share * MOST_CHARACTERS

    @property
    def is_unweighted(self) -> bool:
        """Return whether each entry weighs as much as its number of rows."""
        return all((piece.entries.n_rows == piece.entries.weights).all() for piece in reversed(self.pieces or ()))

    def has_only_numbers(self, least_rows: int) -> bool:
        """Return whether the sample has more than so many rows, and no text."""
        has_text = any(isinstance(cell, str) for cell in self.sample.cells)
        return not has_text and self.sample.n_rows.sum() > least_rows

    def cap(self) -> CellCounts:
        """Return the same counts, or only their sample if they are past the cap."""
        return self._replace(pieces=None) if self.is_past_cap else self

    def entries(self) -> Entries:
        """Return all the entries, summed. The counts must be complete."""
        assert self.pieces is not None
        return Entries.add_up([piece.entries for piece in self.pieces]) if self.is_sampled else self.sample

    def sampled_cells(self) -> tuple[list[object], Array]:
        """Return the distinct cells of the sample, and each one's number of rows."""
        firsts = np.flatnonzero(_starts_run(self.sample.hashes))
        return self.sample.cells[firsts].tolist(), np.add.reduceat(self.sample.n_rows, firsts)

    def recurrence(self) -> Recurrence:
        """Return how the distinct cells of the sample recur, in the same order."""
        firsts = np.flatnonzero(_starts_run(self.sample.hashes))
        return Recurrence(np.add.reduceat(self.sample.n_rows, firsts), merge_witnesses(self.sample.witnesses, firsts))

    def evidence(self, dates: bool, unit: tuple[str, str]) -> Evidence:
        """Return what the cells show of their convention. The sample stands for them if it leaves no doubt."""
        if self.pieces is None or self.is_sampled:
            sampled = Piece(self.sample).evidence(dates, unit)
            if self.pieces is None or _is_unanimous(sampled):
                return sampled
        first, *others = (piece.evidence(dates, unit) for piece in self.pieces or [Piece(self.sample)])
        return sum(others, first)

    def merge(self, other: CellCounts) -> CellCounts:
        """Return the counts of both. Only pieces of about one size are summed, so that a small batch costs little."""
        pieces = None
        if self.pieces is not None and other.pieces is not None:
            stack = list(self.pieces)
            for piece in other.pieces:
                stack.append(piece)
                while len(stack) > 1 and stack[-2].entries.size <= 2 * stack[-1].entries.size:
                    stack.append(Piece(Entries.add_up([stack.pop().entries, stack.pop().entries])))
            pieces = tuple(stack)
        return self._sample_cells([self.sample, other.sample], min(self.bound, other.bound), pieces)

    def subtract(self, other: CellCounts) -> CellCounts:
        """Return these counts without the other's rows. Both must be complete."""
        taken = other.entries()
        negative = taken._replace(n_rows=-taken.n_rows, weights=-taken.weights)
        return self.of_entries(Entries.add_up([self.entries(), negative]))

    def scale(self, factor: float) -> CellCounts:
        """Return the counts with their weights multiplied by the factor. The numbers of rows stay."""
        return self._apply(lambda entries: entries._replace(weights=entries.weights * factor))

    def drop_faint(self, least: float) -> CellCounts:
        """Return the counts without the entries that weigh less than `least`. They must be complete."""
        entries = self.entries()
        return self.of_entries(entries.take(entries.weights >= least))

    def move_classes(self, places: list[int]) -> CellCounts:
        """Return the counts with class c as class places[c], or dropped for -1."""
        if places == list(range(len(places))):
            return self
        new = np.array(places)
        return self._apply(
            lambda entries: entries._replace(classes=new[entries.classes]).take(new[entries.classes] >= 0)
        )

    def pool_classes(self) -> CellCounts:
        """Return the counts with all the rows in class 0."""
        return self._apply(lambda entries: Entries.add_up([entries._replace(classes=0 * entries.classes)]))

    def _apply(self, change: Callable[[Entries], Entries]) -> CellCounts:
        """Return the counts with a change applied to the sample and to each piece."""
        pieces = self.pieces and tuple(Piece(change(piece.entries), piece.shown) for piece in self.pieces)
        return CellCounts(change(self.sample), self.bound, pieces)


def _is_unanimous(evidence: Evidence) -> bool:
    """Return whether many rows allow only one convention, and none rules it out."""
    best, *others = evidence.candidates()
    only_best = evidence.rows[1 << best]
    return not others and only_best >= TELLING_ROWS and not evidence.rows[~ALLOWS[:, best]].any()


def _number_cells(column: Column) -> tuple[Array, Array, bool]:
    """Return a column's distinct cells after a blank, each row's place among them, and whether they are all there.

    Past the cap, only a sample of the cells is needed. The rows of the others are blank.
    """
    distinct = compiled.Distinct(column)
    numbers = distinct.encode(0, column.n_rows)
    step = 1 if len(distinct) <= MOST_CELLS else len(distinct) // (4 * SAMPLED_CELLS)
    if step > 1:
        places = np.zeros(1 + len(distinct), np.int32)
        places[::step] = np.arange(1 + len(distinct) // step)
        numbers = places.take(numbers)
    if step > 1 or (categories := distinct.plain_texts()) is None:
        categories = object_array(["", *map(_category_or_blank, distinct.cells(0, step))])
    return categories, numbers, step == 1


def _category_or_blank(cell: object) -> object:
    """Return a cell's category without the white space around it, or "" for a missing value."""
    if type(cell) is str:
        return cell.strip()
    category = "" if is_missing(cell) else category_of(cell)
    return category.strip() if isinstance(category, str) else category


def _bound_of_least(hashes: Array, n_wanted: int) -> int:
    """Return a bound at or below which lie more than so many of the hashes, or all. It spares a sort of them."""
    return int(np.partition(hashes, n_wanted)[n_wanted]) if len(hashes) > n_wanted else ALL_HASHES


def _starts_run(values: Array) -> Array:
    """Return whether each value differs from the one before it."""
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    return starts


def _count(keys: Array, weights: Array | None) -> tuple[Array, Array, Array]:
    """Return the distinct keys, and each one's number of rows and weight."""
    distinct = None
    if keys.max() >= 4 * len(keys):  # Nearer together, they need no sorting.
        distinct, keys = np.unique(keys, return_inverse=True)
    n_rows = np.bincount(keys)
    held = np.flatnonzero(n_rows > 0)
    n_rows = n_rows.take(held)
    sums = n_rows.astype(float) if weights is None else np.bincount(keys, weights).take(held)
    return held if distinct is None else distinct, n_rows, sums
