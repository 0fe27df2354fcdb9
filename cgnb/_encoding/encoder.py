"""Defines the encoder, which is the part of a model that reads users' tables and rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from .._data.batch import Batch, Schema
from .._data.checks import Array, Settings, shown
from .._data.input import is_sparse
from .._data.names import Columns, check_columns, column_name, feature_names, restore_names, saved_names
from .._data.streams import is_stream, stack_rows
from .._data.tables import Table
from .._runtime.dispatch import compiled
from .._storage.state import State
from .._terms.transforms import Transform
from .odd_cells import OddCells
from .reader import Reader
from .rows import cells_of, is_one_row, sparse_row

# Only raw tables need `cells` and `encoding`, so they are imported where they are used.
if TYPE_CHECKING:
    from .encoding import Encoding

lazy = compiled.lazy


@dataclass(frozen=True, eq=False, repr=False)
class Encoder:
    """An encoder accepts a table or a row with the model's columns, and turns its cells into numbers and codes."""

    reader: Reader
    schema: Schema
    skips_missing: bool  # whether a missing cell is skipped, or an error
    refuses_unseen: bool
    encodings: tuple[Encoding, ...] = ()  # one for each column if the reader takes raw tables, or else none

    def __post_init__(self) -> None:
        unread = frozenset(j for j, encoding in enumerate(self.encodings) if encoding.kind == "ignore")
        if unread != self.schema.unread:
            object.__setattr__(self, "schema", self.schema._replace(unread=unread))

    @classmethod
    def of(cls, reader: Reader, schema: Schema, settings: Settings, encodings: Sequence[Encoding] = ()) -> Encoder:
        """Return an encoder that follows the `missing` and `unseen` parameters in the settings."""
        skips_missing = settings.get("missing") == "ignore"
        refuses_unseen = settings.get("unseen") == "raise"
        return cls(reader, schema, skips_missing, refuses_unseen, tuple(encodings))

    # Names

    @lazy
    def named(self) -> bool:
        """Return whether the columns have feature names, in scikit-learn's sense."""
        return feature_names(self.schema.columns) is not None

    @property
    def keys(self) -> Sequence[str | int]:
        """Return each column's name, or else its number."""
        return self.schema.columns or range(self.schema.n_features)

    @property
    def names(self) -> list[str]:
        """Return a string for each column: its name, or one such as "x0"."""
        return [key if isinstance(key, str) else f"x{key}" for key in self.keys]

    def column_name(self, j: int) -> str:
        return column_name(self.schema.columns, j)

    # From containers to tables that have the model's columns

    def table(self, X: object) -> Table:
        """Return all the rows of X as a table with the model's columns."""
        return self.reader.table(X, self.schema)

    def batches(self, X: object, y: object, sample_weight: object, n_jobs: int | None) -> Iterator[Batch]:
        """Return the training rows as batches with the model's columns."""
        return self.reader.batches(X, y, sample_weight, self.schema, n_jobs)

    def apply(self, function: Callable[[Table], Array], X: object) -> Array:
        """Return what a function of a table gives for each row of X. A stream is passed a batch at a time."""
        if is_stream(X):
            return stack_rows(map(function, self.reader.tables(X, self.schema)))
        return function(self.table(X))

    def plain_row(self, x: object) -> object:
        """Return a row, in any form that `predict_one` takes, as a list, a dict of counts or a CSR matrix."""
        if is_sparse(x):
            return sparse_row(x, self.reader.owner, self.schema)
        return cells_of(x, self.reader, self.schema, self.skips_missing)

    def row(self, x: object) -> Table:
        """Return a row, in any form that `predict_one` takes, as a table of one row."""
        row = self.plain_row(x)
        if isinstance(row, dict):
            return self.table([row])
        return self.reader.table([row] if isinstance(row, list) else row).set_names(self.schema.columns)

    def table_or_row(self, X: object) -> Table:
        """Return X as a table, whether it is a table or a single row. Flat strings are the rows of one column."""
        if self.reader.takes_texts(self.schema):
            from .._data.texts import read_texts  # Only raw tables need this module.

            if isinstance(X, str):
                return self.row(X)
            if texts := read_texts(X, True, self.schema.columns):
                return texts
        return self.row(X) if is_one_row(X) else self.table(X)

    # From cells to numbers

    def numbers(self, table: Table, n_jobs: int | None = 1, bounded: bool = True) -> Table:
        """Return an accepted table as terms read it: a category is its code, and a missing value is NaN.

        `Cells.for_scoring` explains `bounded`.
        """
        if not self.encodings:
            return table
        from .cells import Cells

        return Cells(table, self.encodings, n_jobs).for_scoring(self.refuses_unseen, bounded=bounded)

    def bind(self, scorer: compiled.Scorer, labels: Array, plain_labels: list[object]) -> None:
        """Tell a scorer how to read a plain row by itself, and how to name the classes."""
        columns = self.schema.columns
        numeric = [encoding.takes_numbers for encoding in self.encodings]
        repeats = columns is not None and len(set(columns)) < len(columns)
        scorer.bind(labels, plain_labels, None if repeats else self.keys, all(numeric), self.reader)
        scorer.targets = self.schema.targets
        if self.encodings:
            scorer.coder = compiled.RowCoder(self.encodings, self.refuses_unseen)

    # Learning

    def columns_by_kind(self) -> dict[str, list[int]]:
        """Return the positions of the columns of each kind. Those with no kind yet are left out."""
        columns = defaultdict(list)
        for j, encoding in enumerate(self.encodings):
            if encoding.kind is not None:
                columns[encoding.kind].append(j)
        return columns

    def joins_words(self, other: Encoder) -> bool:
        """Return whether the two merge whatever their columns, into one that has the words of both."""
        ours, theirs = self.schema, other.schema
        return bool((ours.has_vocabulary or theirs.has_vocabulary) and ours.columns and theirs.columns)

    def check_same_columns(self, other: Encoder) -> None:
        """Raise a ValueError unless the columns of the two allow them to merge."""
        ours, theirs = self.schema, other.schema
        if not self.joins_words(other):
            check_columns(self.reader.owner, ours.n_features, ours.columns, theirs.n_features, theirs.columns)

    def other_kinds(self, other: Encoder) -> list[int]:
        """Return the positions of the columns that have one kind here and another in the other encoder."""
        pairs = enumerate(zip(self.encodings, other.encodings, strict=True))
        return [j for j, (ours, theirs) in pairs if ours.kind and theirs.kind and ours.kind != theirs.kind]

    def check_same_readings(self, other: Encoder) -> None:
        """Raise for a column whose text means one thing here and another there."""
        for j, (ours, theirs) in enumerate(zip(self.encodings, other.encodings, strict=True)):
            units = ("".join(each.unit).strip() for each in (ours, theirs))
            for first, second in (ours.convention, theirs.convention), units:
                if first and second and first != second:
                    raise ValueError(
                        f"Cannot merge: {self.column_name(j)} was read with {first!r} in some rows and {second!r} in "
                        "others. Set kinds, or use cgnb.survey."
                    )

    def merge(self, other: Encoder) -> Encoder:
        """Return the encoder of both, with these names and the other's settings. These categories keep their codes."""
        if conflicts := self.other_kinds(other):
            j = conflicts[0]
            ours, theirs = self.encodings[j], other.encodings[j]
            raise ValueError(
                f"Cannot merge: {self.column_name(j)} is {ours.kind} in some rows and {theirs.kind} in others. "
                "Set kinds."
            )
        encodings = tuple(ours.merge(theirs) for ours, theirs in zip(self.encodings, other.encodings, strict=True))
        for j, (ours, theirs) in enumerate(zip(self.encodings, other.encodings, strict=True)):
            share_none = len(encodings[j].categories) == len(ours.categories) + len(theirs.categories)
            if share_none and ours.would_learn_codes(theirs):
                raise ValueError(
                    f"{self.column_name(j)} holds codes such as {shown(theirs.categories[0])}, where categories "
                    f"such as {shown(ours.categories[0])} were learned. If they are new categories, state "
                    "'categorical' in kinds."
                )
        targets = tuple(dict.fromkeys(self.schema.targets + other.schema.targets))
        schema = self.schema._replace(targets=targets, weighted_by=other.schema.weighted_by or self.schema.weighted_by)
        return Encoder(self.reader, schema, other.skips_missing, other.refuses_unseen, encodings)

    def subtract(self, other: Encoder) -> Encoder:
        """Return this encoder without the odd cells of the other's rows, and without its example of an odd cell."""
        encodings = (
            ours._replace(odd=OddCells(max(ours.odd.n_cells - theirs.odd.n_cells, 0))) if ours.odd.n_cells else ours
            for ours, theirs in zip(self.encodings, other.encodings, strict=True)
        )
        return replace(self, encodings=tuple(encodings))

    def with_encoding(self, j: int, encoding: Encoding) -> Encoder:
        """Return a copy in which column j has that encoding."""
        return replace(self, encodings=(*self.encodings[:j], encoding, *self.encodings[j + 1 :]))

    def rename_columns(self, names: Columns) -> Encoder:
        """Return a copy whose columns have those names. Any further names add columns that have no kind yet."""
        schema = self.schema._replace(n_features=len(names or self.keys), columns=names, has_vocabulary=False)
        if not self.encodings:
            return replace(self, schema=schema)
        from .encoding import Encoding

        n_new = schema.n_features - len(self.encodings)
        return replace(self, schema=schema, encodings=self.encodings + (Encoding(),) * n_new)

    # Saving

    def dump(self, state: State) -> None:
        """Write the schema and the encodings to the state."""
        n_features, columns, targets = self.schema[:3]
        if self.schema.has_vocabulary:
            state.put("vocabulary", True)
        state.put("n_features", n_features)
        state.put("columns", saved_names(columns))
        state.put("targets", list(targets))
        state.put("weighted_by", self.schema.weighted_by)
        if self.encodings:
            state.put("encodings", [encoding.dump() for encoding in self.encodings])

    @classmethod
    def restore(cls, state: State, reader: Reader, settings: Settings, domains: Mapping[str, Transform]) -> Encoder:
        """Return the encoder that `dump` wrote, after checking it. `domains` gives each kind's domain."""
        n_features = state.value("n_features", int)
        columns = restore_names(state.value("columns", list, type(None)))
        state.require(n_features > 0, "no features")
        if columns is not None:
            state.require(len(columns) == n_features, "invalid columns")
        targets = state.value("targets", list)
        state.require(all(type(name) is str and name not in (columns or ()) for name in targets), "invalid targets")
        encodings = []
        if reader.raw:
            from .encoding import Encoding

            encodings = [Encoding.restore(state, domains, fields) for fields in state.value("encodings", list)]
            state.require(len(encodings) == n_features, "not one encoding for each column")
        has_vocabulary = state.has("vocabulary")
        state.require(not has_vocabulary or (reader.absent_zeros and columns is not None), "an invalid vocabulary")
        schema = Schema(
            n_features, columns, tuple(targets), has_vocabulary, state.value("weighted_by", str, type(None))
        )
        return cls.of(reader, schema, settings, encodings)


def stated_kinds(pairs: list[tuple[str | int, str]], schema: Schema) -> list[str | None]:
    """Return the kind that the `kinds` parameter gives each column, by name or else by position, or None."""
    places = defaultdict(list)
    for j, name in enumerate(schema.columns or ()):
        places[name].append(j)
    kinds: list[str | None] = [None] * schema.n_features
    for key, kind in pairs:
        if key not in places and isinstance(key, int) and 0 <= key < schema.n_features:
            kinds[key] = kind
        elif key not in places:
            raise ValueError(f"kinds names {shown(key)}, which is not a column of X.")
        for j in places.get(key, ()):
            kinds[j] = kind
    return kinds
