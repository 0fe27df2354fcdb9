"""Choosing how each column of a raw table is read: its kind, its unit and its convention.

The choice follows from the `kinds` parameter, from the model so far, and from the counts of the column's distinct
cells. A convention is a way of writing numbers or dates, such as a decimal comma or day first. A column is "open" while
its cells do not yet settle how to read it.
"""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np

from .._data.batch import Batch, Schema
from .._data.categories import can_be_category
from .._data.checks import Array, Settings, is_missing
from .._data.columns import values_of
from .._encoding.conventions import ALLOWS, Evidence, ambiguous
from .._encoding.counted import CellCounts
from .._encoding.deciding import FEW_CATEGORIES, MANY_TEXTS, are_plain_words, decide, shared_unit, typed_kind
from .._encoding.encoder import stated_kinds
from .._encoding.encoding import Encoding, split_kind
from .._encoding.witnesses import MOST_PLAIN_COPIES, Recurrence, Witnesses
from .._runtime.dispatch import compiled
from .model import Model, Recipe

# A long column first gets a quick look, which saves counting all its cells if they are plainly categories. The look
# reads several runs of adjacent rows, spread evenly so that a sorted column does not mislead it.
LOOK_RUNS = 16
LOOK_SHARE = 1 / 32  # The runs together hold this share of the rows, so they cost little beside reading them all.
LOOK_ROWS = 1024  # They hold at least this many rows, which is enough for a few hundred categories to repeat.
PLAIN_ROWS = 500  # A few words in so many rows are categories even if the rows are copies, so they need no witnesses.
GUESSED_CELLS = 48  # A guess examines between half this many distinct cells and this many, to bound its cost.
CONTRARY_ROWS = 8  # Fewer cells than this in another convention are taken for typing errors, and become odd cells.
# Python integers may be only the first cells of a column such as 10, 12, "XL". They are counted in case a word follows,
# but only within these limits, so that a stream of typed rows pays for it only briefly.
MIXED_ROWS = 256
MIXED_COLUMNS = 64
TEXT_TYPES = "text", "bytes", "objects"  # A column that holds one of these may contain strings.


class Choice(NamedTuple):
    """How one column of a batch is read."""

    encoding: Encoding
    counts: CellCounts | None = None  # These are kept if more rows may change the encoding.
    stays_open: bool = False  # If true, the encoding only checks the cells, and their statistics are dropped.
    is_guess: bool = False  # If true, it is read as categories for now, and their counts will decide its kind.


class Chooser(NamedTuple):
    """The rules for choosing encodings, with what an estimator's parameters say about one model's columns."""

    recipe: Recipe
    schema: Schema
    stated: list[str | None]  # This is what `kinds` says about each column.

    @classmethod
    def of(cls, recipe: Recipe, settings: Settings, schema: Schema) -> Chooser:
        """Return the chooser for those settings and columns."""
        return cls(recipe, schema, stated_kinds(settings["kinds"], schema))

    def choose(self, j: int, counts: CellCounts) -> Encoding:
        """Return how to read column j, given its cell counts. It stays open while its convention is ambiguous."""
        encoding = self.infer(j, counts)
        if not encoding.conventions or encoding.convention:
            return encoding
        evidence = counts.evidence(encoding.kind == "date", encoding.unit)
        return Encoding() if evidence.rivals() else encoding._replace(convention=evidence.convention())

    def refuse_ambiguity(self, j: int, counts: CellCounts, place: str) -> None:
        """Raise if a column with those counts is open because no cell settles its convention."""
        encoding = self.infer(j, counts)
        if encoding.conventions and (evidence := counts.evidence(encoding.kind == "date", encoding.unit)).rivals():
            raise ambiguous(evidence, place, self.key(j))

    def infer(self, j: int, counts: CellCounts) -> Encoding:
        """Return the encoding that the counts suggest. It has a convention only if `kinds` states one."""
        cells, n_rows = counts.sampled_cells()
        encoding = self.apply_stated(j, Encoding())
        if encoding.declared:
            return encoding._replace(unit=shared_unit(cells, n_rows)) if encoding.reads == "numbers" else encoding
        is_alone = self.schema.n_features == 1
        originals = counts.recurrence().count_originals(1 if is_alone else MOST_PLAIN_COPIES)
        kind, unit = decide(cells, originals, self.recipe.family.name)
        # In a table of one column, equal cells make equal rows. Taking those for copies must not lose the column.
        if is_alone and kind != "text" and (originals < n_rows).any():
            kind, unit = decide(cells, n_rows, self.recipe.family.name)
        return encoding if kind is None else self.start(kind)._replace(unit=unit)

    def start(self, kind: str) -> Encoding:
        """Return the encoding of a column of that kind, before any cell is read."""
        return Encoding.of_kind(kind, self.recipe.kinds[kind].domain, self.recipe.reader.markers)

    def apply_stated(self, j: int, old: Encoding) -> Encoding:
        """Return the old encoding, changed by whatever `kinds` states for column j."""
        if (stated := self.stated[j]) is None:
            return old._replace(declared=False) if old.declared else old
        kind, convention = split_kind(stated)
        kind = kind or self.recipe.family.name
        same = old if kind == old.kind else self.start(kind)
        return same._replace(declared=True, provisional=False, convention=convention or same.convention)

    def key(self, j: int) -> str | int:
        """Return the key by which `kinds` refers to column j: its name, or else its number."""
        return self.schema.columns[j] if self.schema.columns else j

    # One batch

    def choose_for_column(
        self, j: int, batch: Batch, witnesses: Witnesses, old: Encoding, old_counts: CellCounts | None
    ) -> Choice:
        """Return how to read column j of a batch, given the encoding and any cell counts that it has had so far."""
        if j in self.recipe.surveyed:
            return Choice(self.recipe.surveyed[j])
        encoding = self.apply_stated(j, old)
        weights = batch.weights.values
        if encoding.declared and not encoding.conventions:
            return Choice(encoding)
        if old.kind is not None and not old.provisional and old_counts is None:
            return self.keep(j, batch, encoding)
        column = batch.table.readable_column(j)
        is_first = old.kind is None and old_counts is None
        is_text = batch.table.is_text and is_first and not encoding.declared
        typed = "text" if is_text else typed_kind(column, weights, self.recipe.family.name)
        # The container's type settles the kind of free text, and of a new column that cannot turn out to be mixed.
        if typed == "text" or (typed is not None and is_first and (encoding.declared or not _may_be_mixed(batch, j))):
            return Choice(encoding if encoding.declared else self.start(typed))
        # The statistics of categories can stand for their cell counts, so those need not be counted twice.
        if not encoding.declared and old_counts is None:
            if old.provisional and _stays_categorical(batch, j, old):
                return Choice(old)
            if not old.provisional and self.looks_categorical(batch, j, witnesses):
                is_guess = column.n_rows > 2 * LOOK_ROWS
                return Choice(self.start("categorical")._replace(provisional=True), is_guess=is_guess)
        counts = CellCounts.count_column(batch, j, witnesses)
        if old.kind is None or counts.is_past_cap:
            encoding = self.infer(j, counts)
        if encoding.kind is None:
            return Choice(self.start("ignore"), counts, stays_open=True)
        return self.find_convention(j, batch, encoding, counts, old_counts)

    def looks_categorical(self, batch: Batch, j: int, witnesses: Witnesses) -> bool:
        """Return whether a quick look shows categories that plainly recur. With weights they must be a few words."""
        distinct, numbers, rows = _look_at(batch, j)
        are_plain = len(distinct) <= MANY_TEXTS and are_plain_words([c for c in distinct.cells(0) if not is_missing(c)])
        if are_plain and len(distinct) <= FEW_CATEGORIES and np.count_nonzero(numbers) >= PLAIN_ROWS:
            return True
        if batch.weights.values is not None and not are_plain:
            return False
        n_rows = np.bincount(numbers, minlength=1 + len(distinct))
        n_rows[0] = 0
        if 2 * len(distinct) > len(numbers) or not (held := np.flatnonzero(n_rows)).size:
            return False
        if not Recurrence(n_rows[held], witnesses.find(numbers, n_rows > 0, rows)[held]).is_plain:
            return False
        is_long = len(rows) < batch.table.n_rows
        step = len(distinct) // GUESSED_CELLS + 1 if is_long else 1
        cells = distinct.cells(0, step)
        if is_long and all(type(cell) is str and not re.search(r"\d", cell) for cell in cells):
            return True  # Strings without digits can be neither numbers nor dates.
        return decide(cells, n_rows[step::step], self.recipe.family.name).kind == "categorical"

    def find_convention(
        self, j: int, batch: Batch, encoding: Encoding, counts: CellCounts, old_counts: CellCounts | None
    ) -> Choice:
        """Return the choice with the convention that the rows so far show, unless one is stated."""
        if not encoding.conventions or self.apply_stated(j, Encoding()).convention:
            return Choice(encoding, counts)
        dates, unit = encoding.kind == "date", encoding.unit
        if counts.is_complete:
            evidence = counts.evidence(dates, unit)
        else:
            evidence = Evidence.of(batch.table.column(j), dates, unit, _has_weight(batch))
        if old_counts is not None:
            evidence += old_counts.evidence(dates, unit)
        if rivals := evidence.rivals():
            if counts.is_past_cap:
                raise ambiguous(evidence, batch.table.column_name(j), self.key(j))
            return Choice(encoding._replace(convention=rivals[0]), counts, stays_open=True)
        return Choice(encoding._replace(convention=evidence.convention()), counts)

    def keep(self, j: int, batch: Batch, encoding: Encoding) -> Choice:
        """Return the choice for a column whose earlier cells are no longer known, so that its kind is fixed.

        It can still gain a convention, if it has none yet.
        """
        if not encoding.conventions or values_of(column := batch.table.column(j)).holds not in TEXT_TYPES:
            return Choice(encoding)
        if encoding.convention:
            self.check_convention(j, batch, encoding)
            return Choice(encoding)
        evidence = Evidence.of(column, encoding.kind == "date", encoding.unit, _has_weight(batch))
        if not (rivals := evidence.rivals()):
            return Choice(encoding._replace(convention=evidence.convention()))
        if column.n_rows > 1:
            raise ambiguous(evidence, batch.table.place(evidence.example_row, j), self.key(j))
        return Choice(encoding._replace(convention=rivals[0]), stays_open=True)

    def check_convention(self, j: int, batch: Batch, encoding: Encoding) -> None:
        """Raise if the batch's first rows clearly have another convention than the column's fixed one."""
        column = batch.table.column(j)
        if column.n_rows < CONTRARY_ROWS or encoding.declared:  # A stated kind refuses every such cell anyway.
            return
        evidence = Evidence.of(column.rows(0, min(column.n_rows, LOOK_ROWS)), encoding.kind == "date", encoding.unit)
        shown = evidence.convention()
        n_contrary = evidence.rows[~ALLOWS[:, encoding.conventions.index(str(encoding.convention))]].sum()
        if shown not in (None, encoding.convention) and n_contrary >= CONTRARY_ROWS:
            raise ValueError(
                f"The model has read {batch.table.column_name(j)} with {encoding.convention!r}, but these rows need "
                f"{shown!r}. It no longer has the earlier cells: train again, or set kinds."
            )


def choose_for_batch(recipe: Recipe, settings: Settings, batch: Batch, known: Model | None) -> list[Choice]:
    """Return how to read each column of a batch. `known` is the model that it will be merged into, if any."""
    if known is None:
        schema, encodings, counts = batch.schema, (Encoding(),) * batch.table.n_cols, dict[int, CellCounts]()
    else:
        schema, encodings, counts = known.encoder.schema, known.encoder.encodings, dict(known.cell_counts)
    chooser = Chooser.of(recipe, settings, schema)
    witnesses = Witnesses(batch, chooser.stated)
    return [chooser.choose_for_column(j, batch, witnesses, old, counts.get(j)) for j, old in enumerate(encodings)]


def _look_at(batch: Batch, j: int) -> tuple[compiled.Distinct, Array, Array]:
    """Return the distinct cells in some rows of a column, or in all of a short one, their numbers, and those rows.

    A row without weight has the number 0, as a null does.
    """
    distinct, n_rows = compiled.Distinct(batch.table.column(j)), batch.table.n_rows
    if n_rows <= 2 * LOOK_ROWS:
        numbers, rows = distinct.encode(0, n_rows), np.arange(n_rows, dtype=np.int64)
    else:
        length = int(max(LOOK_ROWS, LOOK_SHARE * n_rows)) // LOOK_RUNS
        starts = [run * (n_rows - length) // (LOOK_RUNS - 1) for run in range(LOOK_RUNS)]
        numbers = np.concatenate([distinct.encode(start, start + length) for start in starts])
        rows = (np.array(starts, np.int64)[:, None] + np.arange(length)).ravel()
    if batch.weights.values is not None:
        numbers[batch.weights.values[rows] == 0] = 0
    return distinct, numbers, rows


def _stays_categorical(batch: Batch, j: int, old: Encoding) -> bool:
    """Return whether a batch needs no counting in a column whose statistics are its cell counts so far.

    A few categories may be the fillers that come before keys, so new ones beside them need witnesses.
    """
    if batch.weights.values is not None and not are_plain_words(old.categories):
        return False
    if batch.weights.values is None and len(old.categories) > FEW_CATEGORIES:
        return True
    cells, codes = _look_at(batch, j)[0].cells(0), old.categories.codes
    unknown = (cell for cell in cells if type(cell) is not str or cell not in codes)
    return all(can_be_category(cell) and old.code(cell) != len(codes) for cell in unknown)


def _may_be_mixed(batch: Batch, j: int) -> bool:
    """Return whether a column holds only a few of Python's integers so far, among which words may follow."""
    table, column = batch.table, batch.table.column(j)
    if column.holds != "objects" or table.n_rows > MIXED_ROWS or table.n_cols > MIXED_COLUMNS:
        return False
    return [type(cell) for cell in column.examples(batch.weights.values) if not is_missing(cell)] == [int]


def _has_weight(batch: Batch) -> Array | None:
    """Return a mask of the rows whose weight is positive, or None if the rows have no weights."""
    return None if batch.weights.values is None else batch.weights.values > 0
