"""The statistics of free text: each class's count of each word, and in WeightedNB of each pair of words and 4-gram."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar, NamedTuple, Self

import numpy as np

from .._data.batch import Batch
from .._data.checks import MAX_MODEL_CELLS, Array, check_size
from .._data.words import FORMS
from .._runtime.dispatch import compiled
from .._storage.state import State
from .base import ColumnStatistics
from .counts import Counts
from .removal import CannotForget, Removal

CLASS_BITS = np.uint64(32)  # An entry's key has the class in this many low bits, and the token above them.
LAST_CLASS = np.uint64(2**32 - 1)


class TableSize(NamedTuple):
    """All that the votes of a table's tokens depend on, besides their own counts."""

    by_class: Array  # (n_classes,). This is the sum of each class's counts.
    n_tokens: int  # This is the number of distinct tokens.


class TokenEntries(NamedTuple):
    """A sparse table of one form of token, with an entry wherever a class has a token. See src/train/entries.pyx."""

    keys: Array  # They are uint64 and ascend. Each is token << 32 | class.
    counts: Array  # Each is positive.

    @classmethod
    def of(cls, tokens: Array, classes: Array, counts: Array) -> TokenEntries:
        """Return the entries that have those tokens, classes and counts, in the order given."""
        return cls(tokens.astype(np.uint64) << CLASS_BITS | classes.astype(np.uint64), counts)

    @property
    def tokens(self) -> Array:
        return (self.keys >> CLASS_BITS).astype(np.uint32)

    @property
    def classes(self) -> Array:
        return self.keys.astype(np.uint32)

    def by_token(self) -> tuple[Array, Array]:
        """Return the distinct tokens in ascending order, and the number of entries that each has."""
        tokens = self.tokens
        starts = np.flatnonzero(np.append(True, tokens[1:] != tokens[:-1])[: len(tokens)])
        return tokens[starts], np.diff(starts, append=len(tokens))

    @property
    def n_tokens(self) -> int:
        """Return the number of distinct tokens."""
        return int(np.count_nonzero(np.diff(self.tokens))) + (len(self.keys) > 0)

    def measure_size(self, n_classes: int) -> TableSize:
        """Return the size of the table."""
        return TableSize(np.bincount(self.classes, self.counts, n_classes), self.n_tokens)

    def densify(self, n_classes: int) -> tuple[Array, Array]:
        """Return the distinct tokens in ascending order, and their counts as classes x tokens."""
        tokens, sizes = self.by_token()
        check_size(n_classes * len(tokens), "classes x words", "y holds classes")
        counts = np.zeros((n_classes, len(tokens)))
        counts[self.classes, np.repeat(np.arange(len(tokens)), sizes)] = self.counts
        return tokens, counts

    def look_up(self, tokens: Array) -> TokenEntries:
        """Return only the entries of those tokens, which are distinct and ascend. It reads no other entry."""
        firsts = tokens.astype(np.uint64) << CLASS_BITS
        starts, stops = self.keys.searchsorted(firsts), self.keys.searchsorted(firsts | LAST_CLASS, "right")
        sizes = stops - starts
        places = np.arange(sizes.sum()) + np.repeat(stops - np.cumsum(sizes), sizes)
        return TokenEntries(self.keys[places], self.counts[places])

    def select(self, is_kept: Array) -> TokenEntries:
        """Return only the marked entries."""
        return self if is_kept.all() else TokenEntries(self.keys.compress(is_kept), self.counts.compress(is_kept))

    def add(self, other: TokenEntries) -> TokenEntries:
        """Return the sum of two tables that have the same classes."""
        return TokenEntries(*compiled.add_entries(*self, *other))

    def move_classes(self, places: list[int]) -> TokenEntries:
        """Return the table with class c as class places[c], or dropped for -1."""
        if places == list(range(len(places))):
            return self
        moved = TokenEntries(*compiled.move_entries(*self, np.array(places, np.int64)))
        kept_places = [place for place in places if place >= 0]
        if kept_places == sorted(kept_places):
            return moved
        order = np.argsort(moved.keys)
        return TokenEntries(moved.keys[order], moved.counts[order])

    def scale(self, factor: float) -> TokenEntries:
        """Return the table with every count multiplied by the factor."""
        counts = self.counts * factor
        return TokenEntries(self.keys, counts).select(counts > 0)

    def drop_faint(self, least: float) -> TokenEntries:
        """Return the table without the entries whose counts are below `least`."""
        return self.select(self.counts >= least)

    def subtract(self, other: TokenEntries, removal: Removal, j: int) -> TokenEntries:
        """Return the table without the other's counts, or raise CannotForget for column j."""
        # Adding zeros gives this table an entry for each of the other's.
        keys, left = self.add(TokenEntries(other.keys, np.zeros_like(other.counts)))
        at = np.searchsorted(keys, other.keys)
        classes = other.classes
        peaks = np.maximum(removal.peaks[classes], left[at])  # Only repeats take a count past its class's weight.
        rest = compiled.sums_less(left[at], other.counts, left[at], peaks, removal.total)
        is_emptied = (removal.weight[classes] == 0) & (np.abs(left[at] - other.counts) <= compiled.RESIDUE * peaks)
        left[at] = np.where(is_emptied, 0, rest)
        table = TokenEntries(keys, left).select(left != 0)
        is_impossible = (table.counts < 0) | (removal.weight[table.classes] == 0)
        if is_impossible.any():
            raise CannotForget(False, int(table.classes[is_impossible.argmax()]), j)
        is_inexact = np.isnan(table.counts)  # `sums_less` gives NaN where too few digits are left.
        if is_inexact.any():
            raise CannotForget(True, int(table.classes[is_inexact.argmax()]), j)
        return table

    def dump(self, state: State) -> None:
        """Write the table into the state, with each array in the narrowest type that holds it exactly."""
        tokens, sizes = self.by_token()
        state.put("tokens", tokens)
        state.put("sizes", _narrow(sizes))
        state.put("classes", _narrow(self.classes))
        state.put("counts", _narrow(self.counts))

    @classmethod
    def restore(cls, state: State, n_classes: int) -> TokenEntries:
        """Read and check what `dump` wrote."""
        tokens, sizes, classes = (_whole_numbers(state, name) for name in ("tokens", "sizes", "classes"))
        is_narrow = state.array("counts").dtype.kind == "u"
        counts = _whole_numbers(state, "counts").astype(float) if is_narrow else state.floats("counts", (None,))
        fits = len(tokens) == len(sizes) and sizes.sum() == len(classes) == len(counts)
        state.require(bool(fits and (classes < n_classes).all() and counts.all()), "invalid counts of tokens")
        table = cls.of(np.repeat(tokens, sizes), classes, counts)
        state.require(bool((table.keys[1:] > table.keys[:-1]).all()), "tokens that are not sorted and distinct")
        return table


NO_ENTRIES = TokenEntries(np.zeros(0, np.uint64), np.zeros(0))


def _narrow(values: Array) -> Array:
    """Return the values in the least unsigned type of up to 32 bits that holds them, or else as they are."""
    largest = values.max(initial=0)
    if largest >= 2**32 or (values.dtype.kind == "f" and (values != np.floor(values)).any()):
        return values
    return values.astype(np.min_scalar_type(int(largest)))


def _whole_numbers(state: State, name: str) -> Array:
    """Return a stored vector of unsigned integers of up to 32 bits, as int64."""
    array = state.array(name)
    state.require(array.ndim == 1 and array.dtype.kind == "u" and array.itemsize <= 4, "invalid counts of tokens")
    return array.astype(np.int64)


class TokenCounts(ColumnStatistics):
    """The weight of each class's rows that have each token of each text column. A token counts once in a row.

    tables[j] has column j's `TokenEntries` of each of the `forms`. `present` has the weight of the rows that had any
    word, as classes x columns.
    """

    __slots__ = ("present", "tables")
    has_keys = True
    forms: ClassVar[tuple[str, ...]] = FORMS
    counts_repeats: ClassVar[bool] = False

    def __init__(self, present: Counts, tables: list[tuple[TokenEntries, ...]]) -> None:
        self.weight, self.present, self.tables = present.weight, present, tables
        self.check_limits()

    def check_limits(self) -> None:
        """Raise a ValueError if the model would be too large."""
        check_size(self.n_entries, "counts of tokens in classes", "y holds classes")

    @classmethod
    def from_batch(cls, batch: Batch) -> Self:
        """Return the counts of a batch of text columns."""
        table, labels, weights = batch
        codes, n_classes = labels.codes.array(), len(labels.classes)
        row_weights = 1.0 if weights.values is None else weights.values
        present, tables = np.zeros((n_classes, table.n_cols)), []
        for j in range(table.n_cols):
            has_words = table.words(j).lengths > 0
            present[:, j] = np.bincount(codes, has_words * row_weights, n_classes)
            forms = [table.words(j)]
            if len(cls.forms) > 1:
                forms += table.pairs_and_grams(j, wants_pairs=True, wants_grams=True)
            counted = (compiled.count_entries(*form, codes, weights.values, cls.counts_repeats) for form in forms)
            tables.append(tuple(TokenEntries(*entries) for entries in counted))
        return cls(Counts(np.bincount(codes, weights.values, n_classes).astype(float), present).check_finite(), tables)

    @property
    def n_entries(self) -> int:
        """Return the number of counts that are stored, which a merge takes time in proportion to."""
        return sum(len(table.keys) for column in self.tables for table in column)

    @property
    def most_cells(self) -> int:
        """Return an upper bound on the number that `check_limits` compares with MAX_MODEL_CELLS."""
        return self.n_entries

    @property
    def is_whole(self) -> bool:
        """Return whether the counts are whole numbers, and so small that their sums are exact in any order."""
        arrays = [self.weight, *(table.counts for column in self.tables for table in column)]
        return all(each.max(initial=0) < compiled.LARGEST_EXACT and (each == np.floor(each)).all() for each in arrays)

    def _map_tables(self, present: Counts, change: Callable[[TokenEntries], TokenEntries]) -> Self:
        """Return the statistics with those present rows, and with each table replaced by change(table)."""
        return type(self)(present, [tuple(map(change, column)) for column in self.tables])

    def merge(self, other: Self, places: list[int]) -> Self:
        present = self.present.merge(other.present, places)
        tables = [
            tuple(ours.add(theirs.move_classes(places)) for ours, theirs in zip(*columns, strict=True))
            for columns in zip(self.tables, other.tables, strict=True)
        ]
        return type(self)(present, tables)

    def subtract(self, other: Self, removal: Removal) -> Self:
        present = Counts(removal.weight, removal.subtract_cells(self.present.values, other.present.values))
        tables = [
            tuple(ours.subtract(theirs, removal, j) for ours, theirs in zip(*columns, strict=True))
            for j, columns in enumerate(zip(self.tables, other.tables, strict=True))
        ]
        return type(self)(present, tables)

    def scale(self, factor: float) -> Self:
        return self._map_tables(self.present.scale(factor), lambda table: table.scale(factor))

    def drop_faint(self, least: float) -> Self:
        return self._map_tables(self.present, lambda table: table.drop_faint(least))

    def with_weight(self, weight: Array) -> Self:
        return type(self)(self.present.with_weight(weight), self.tables)

    def move_classes(self, places: list[int], n_classes: int) -> Self:
        return self._map_tables(self.present.move_classes(places, n_classes), lambda table: table.move_classes(places))

    def move_columns(self, places: list[int], n_columns: int) -> Self:
        moved = dict(zip(places, self.tables, strict=True))
        tables = [moved.get(j, (NO_ENTRIES,) * len(self.forms)) for j in range(n_columns)]
        return type(self)(self.present.move_columns(places, n_columns), tables)

    def copy_for_draft(self, weight: Array) -> Self:
        return type(self)(Counts(weight, self.present.values.copy()), list(self.tables))

    def entries_of(self, j: int) -> tuple[list[tuple[Array, Array, Array]], Array]:
        """Return column j as a live term holds it: each form's tokens, classes and counts, and `observed`."""
        tables = [(table.tokens, table.classes.astype(np.int32), table.counts) for table in self.tables[j]]
        return tables, self.present.values[:, j].copy()

    def settle(self, j: int, tables: list[tuple[Array, Array, Array]], present: Array) -> None:
        """Store, in place, column j as `entries_of` gives it. Only a draft's copy may be changed so."""
        forms = []
        for table in tables:
            keys, counts = TokenEntries.of(*table)
            order = np.argsort(keys, kind="stable")  # Only the new entries are out of order.
            forms.append(TokenEntries(keys[order], counts[order]))
        self.tables[j], self.present.values[:, j] = tuple(forms), present

    def observed(self) -> Array:
        return self.present.values

    def dump(self, state: State) -> None:
        self.present.dump(state)
        for j, column in enumerate(self.tables):
            for form, table in zip(self.forms, column, strict=True):
                table.dump(state.section(f"{j}.{form}"))

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        present = Counts.restore(state, n_classes, n_features)
        tables = [
            tuple(TokenEntries.restore(state.section(f"{j}.{form}"), n_classes) for form in cls.forms)
            for j in range(n_features)
        ]
        return cls(present, tables)


class WordCounts(TokenCounts):
    """MixedNB's counts of single words, in which a word counts each time that a row has it."""

    __slots__ = ()
    forms = FORMS[:1]
    counts_repeats = True

    @property
    def most_cells(self) -> int:
        return self.n_entries * len(self.weight)

    def check_limits(self) -> None:
        """Raise a ValueError if a count has overflowed, or if prediction's classes x words would be too many."""
        if not all(compiled.all_finite(words.counts) for [words] in self.tables):
            self.present.refuse_overflow()
        if self.most_cells > MAX_MODEL_CELLS:
            n_words = sum(words.n_tokens for [words] in self.tables)
            check_size(len(self.weight) * n_words, "classes x words", "y holds classes")
