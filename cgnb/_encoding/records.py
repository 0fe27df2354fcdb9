"""Turns a list of dicts into a table: a dense one, or a sparse one for a model of word counts."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain
from numbers import Integral
from typing import NoReturn

import numpy as np

from .._data.batch import Schema
from .._data.checks import Array, shown
from .._data.columns import array_column, object_array
from .._data.names import name_of
from .._data.tables import ListTable, Records, Table
from .._runtime.dispatch import compiled
from .matching import NOT_FOUND, find_keys_of_columns, find_places, places_of_words

NO_WORD = ""  # This names the only column of a model of counts that has no word yet.


def schema_of(rows: Sequence[Mapping], targets: Collection[str], raw: bool) -> Schema:
    """Return the schema that these rows give a new model. Its columns are their keys, in order of appearance."""
    keys = _keys_in(rows, targets)
    if raw and len(keys) > len(rows[0]) - sum(name in rows[0] for name in targets):
        # Later rows bring more keys. Those that are only loose spellings of earlier ones are not new columns.
        keys = []
        for layout in dict.fromkeys(map(tuple, rows)):
            known = {layout[i] for i in find_places(keys, layout) if i != NOT_FOUND}
            keys += [key for key in layout if key not in known and key not in targets]
    numbered = set(keys) == set(range(len(keys)))
    return Schema(len(keys), None if numbered else tuple(keys), tuple(targets))


def schema_with_words(rows: Sequence[Mapping], targets: Collection[str], known: Schema | None) -> Schema:
    """Return the schema of a model of counts that learns these rows: its columns, then their new words."""
    if known is None:
        schema = schema_of(rows, targets, raw=False)
        if not schema.n_features:
            return Schema(1, (NO_WORD,), tuple(targets), True)
        ragged = any(len(row) < schema.n_features + len(targets) for row in rows)
        return schema._replace(has_vocabulary=ragged and schema.columns is not None)
    if not known.columns:
        return known
    columns = tuple(dict.fromkeys([*known.columns, *_keys_in(rows, targets)]))
    if len(columns) <= known.n_features:
        return known
    return known._replace(n_features=len(columns), columns=columns, has_vocabulary=True)


def _keys_in(rows: Sequence[Mapping], targets: Collection[str]) -> list[str | int]:
    """Return the distinct keys of the rows in order of appearance, without the targets."""
    return [check_key(key) for key in dict.fromkeys(chain.from_iterable(rows)) if key not in targets]


def check_key(key: object) -> str | int:
    """Return a dict's key as a column's name, or raise a ValueError unless it is a string or an integer."""
    if not isinstance(key, str | Integral):
        raise ValueError(f"A row's keys are names or numbers; got {shown(key)}.")
    return name_of(key)


def make_dense_table(records: Records, schema: Schema, raw: bool) -> Table:
    """Return the dicts as a table with the schema's columns. An absent key is a missing value."""
    keys_by_layout: dict[tuple[object, ...], list[object]] = {}
    rows: list[object] = []
    for i, row in enumerate(records.rows):
        if (layout := tuple(row)) not in keys_by_layout:
            try:
                keys = find_keys_of_columns([key for key in layout if key not in records.targets], schema, raw)
            except ValueError as error:
                raise ValueError(f"In row {records.first_row + i}: {error}") from None
            # None could be a key of the row, so an absent column is looked up by an object that cannot be.
            keys_by_layout[layout] = [records if key is None else key for key in keys]
        rows.append(list(map(row.get, keys_by_layout[layout])))
    return ListTable(rows)


class WordTable(Table):
    """This table holds dicts of counts as sparse rows. An absent word counts 0, and an unknown one is skipped.

    Entry e is counts[e], at row_of[e] and column_of[e]. Row i has the entries from starts[i] up to starts[i + 1].
    """

    sparse = True

    def __init__(self, records: Records, schema: Schema) -> None:
        self.n_rows, self.n_cols = records.n_rows, schema.n_features
        self.columns, self.first_row, self.has_vocabulary = schema.columns, records.first_row, schema.has_vocabulary
        words = list(chain.from_iterable(records.rows))
        distinct = [word for word in dict.fromkeys(words) if word not in records.targets]
        places = dict(zip(distinct, places_of_words(distinct, schema), strict=True))
        columns = np.array([places.get(word, NOT_FOUND) for word in words], np.int64)
        known = columns != NOT_FOUND
        self.row_of = np.repeat(np.arange(self.n_rows), list(map(len, records.rows)))[known]
        self.column_of, self.starts = columns[known], np.searchsorted(self.row_of, np.arange(self.n_rows + 1))
        cells = object_array(chain.from_iterable(row.values() for row in records.rows))[known]
        self.dtype = cells[0].dtype if len(cells) and isinstance(cells[0], np.floating) else np.dtype(float)
        self.counts = np.array(array_column(cells).numbers(0, len(cells), self.count) if len(cells) else [], float)

    def count(self, cell: object, entry: int) -> float:
        """Return the number in an entry that compiled code could not read, or raise an error that names it."""
        return self.number(cell, self.row_of[entry], self.column_of[entry])

    def refuse_text(self, cell: object, i: int, j: int, row: Sequence[object]) -> NoReturn:
        raise ValueError(f"X holds the text {shown(cell)} at {self.place(i, j)}, where a number is needed.")

    def dtypes(self) -> set[np.dtype]:
        return {self.dtype}

    def parts(self) -> Iterable[tuple[int, compiled.Rows]]:
        return [(0, compiled.Sparse(self.counts, self.column_of, self.starts, self.n_cols))]

    def part(self, start: int, stop: int) -> Array:
        part = np.zeros((stop - start, self.n_cols))
        entries = slice(self.starts[start], self.starts[stop])
        part[self.row_of[entries] - start, self.column_of[entries]] = self.counts[entries]
        return part
