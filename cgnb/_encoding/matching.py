"""Finds a model's columns by name, among a table's columns or a dict's keys."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from .._data.batch import Schema
from .._data.checks import shown
from .._data.columns import array_column
from .._data.frames import FrameTable, make_frame
from .._data.names import check_columns
from .._data.tables import Records, Table
from .._runtime.dispatch import compiled

NOT_FOUND = -1  # This is the position of a name that was not found.


def loosen(name: object) -> object:
    """Return a name without case, surrounding spaces, or the byte order mark that some readers leave on the first."""
    if not isinstance(name, str):
        return name
    name = name.lstrip("\ufeff").strip()
    return name.lower() if name.isascii() else compiled.casefold(name)


def find_places(names: Sequence[object], given: Sequence[object]) -> list[int]:
    """Return each name's position among the given names, or NOT_FOUND.

    An exact spelling comes first. Failing that, a name matches the only one that is the same after `loosen`.
    """
    exact = {name: i for i, name in enumerate(given)}
    places = [exact.get(name, NOT_FOUND) for name in names]
    if len(exact) < len(given):
        for name in names:
            if given.count(name) > 1:
                raise ValueError(f"X has more than one column called {shown(name)}.")
    if NOT_FOUND not in places:
        return places
    spare: dict[object, list[int]] = {}
    for i in sorted(set(exact.values()) - set(places)):
        spare.setdefault(loosen(given[i]), []).append(i)
    wanted = {j: loosen(names[j]) for j, place in enumerate(places) if place == NOT_FOUND} if spare else {}
    for j, key in wanted.items():
        found = spare.get(key, ())
        if found and (len(found) > 1 or list(wanted.values()).count(key) > 1):
            spelt = " and ".join(shown(given[i]) for i in found)
            raise ValueError(f"Cannot tell whether {spelt} is the column {shown(names[j])}: spell it exactly.")
        places[j] = found[0] if found else NOT_FOUND
    return places


def find_lacking(places: list[int], schema: Schema) -> list[int]:
    """Return the columns that the model reads but that were not found."""
    return [j for j, place in enumerate(places) if place == NOT_FOUND and j not in schema.unread]


def select_by_name(table: Table, schema: Schema, owner: str) -> Table:
    """Return a raw table with only the model's columns, in its order. If either has no names, it is unchanged."""
    known, given = schema.columns or (), table.columns or ()
    if known == given or not _has_names(known) or not _has_names(given) or len(set(known)) < len(known):
        return table
    places = find_places(known, given)
    if missing := find_lacking(places, schema):
        present = [name for j, name in enumerate(known) if j not in missing]
        others = [name for i, name in enumerate(given) if i not in places]
        check_columns(owner, len(known), known, len(present + others), (*present, *others))
        return table
    all_missing = array_column(np.broadcast_to(np.nan, table.n_rows))
    chosen = FrameTable([all_missing if i == NOT_FOUND else table.column(i) for i in places]).set_names(known)
    chosen.targets, chosen.first_row = table.targets, table.first_row
    return chosen


def set_targets_aside(table: Table, names: Collection[str], schema: Schema | None) -> Table:
    """Return a raw table with the named columns of labels or weights set aside, even if it spells them loosely.

    Its `targets` then has such a column under both spellings.
    """
    if not (absent := [name for name in dict.fromkeys(names) if name not in table.targets]):
        return table
    given: Sequence[Any] = list(table.rows[0]) if isinstance(table, Records) else table.columns or ()
    taken = {*names, *((schema and schema.columns) or ())}
    spare = [name for name in dict.fromkeys([*table.targets, *given]) if name not in taken]
    found = {name: spare[i] for name, i in zip(absent, find_places(absent, spare), strict=True) if i != NOT_FOUND}
    if not found:
        return table
    if isinstance(table, Records):
        rest: Table = Records(table.rows, found.values())
    else:
        rest = make_frame([table.column(j) for j in range(table.n_cols)], given, found.values(), ())
    targets = {**table.targets, **rest.targets}
    rest.targets = targets | {name: targets[spelt] for name, spelt in found.items()}
    rest.first_row = table.first_row
    return rest


def _has_names(columns: Sequence[object]) -> bool:
    """Return whether the columns are named by anything other than their positions."""
    return bool(columns) and columns != tuple(range(len(columns)))


def find_keys_of_columns(keys: Sequence[object], schema: Schema, raw: bool) -> list[object]:
    """Return the key under which a dict has each of the model's columns, or None where it has none.

    The rows of a raw table may have other keys too, but not while they lack a column, since that may be a misspelling.
    """
    names = schema.columns or range(schema.n_features)
    keys = [key for key in keys if key not in schema.targets]
    check_keyed(schema)
    if raw and schema.columns:
        places = find_places(names, keys)
    else:
        exact = {key: i for i, key in enumerate(keys)}
        places = [exact.get(name, NOT_FOUND) for name in names]
    if len(places) - places.count(NOT_FOUND) < len(keys):
        unknown = keys[min(set(range(len(keys))) - set(places))]
        missing = find_lacking(places, schema)
        if not raw or not schema.columns:
            raise unknown_feature(unknown, schema)
        if missing:
            raise ValueError(
                f"Unknown feature {shown(unknown)}, in a row that lacks {shown(names[missing[0]])}. "
                "If that is a missing value and not a slip, pass None for it."
            )
    return [None if i == NOT_FOUND else keys[i] for i in places]


def check_keyed(schema: Schema) -> None:
    """Raise a ValueError if the model's column names repeat, so that no dict can describe a row."""
    if schema.columns and len(set(schema.columns)) < len(schema.columns):
        raise ValueError("A dict cannot describe a row of this model, because its feature names repeat.")


def unknown_feature(key: object, schema: Schema) -> ValueError:
    """Return the error for a key that is not one of the model's columns."""
    hint = "" if schema.columns else " The model has no feature names, so keys are column numbers."
    return ValueError(f"Unknown feature {shown(key)}.{hint}")


def places_of_words(words: Sequence[Any], schema: Schema) -> list[int]:
    """Return each word's column in a model of counts, which may have millions.

    If the columns have names, an unknown word gives NOT_FOUND. Otherwise each word must be a column's number.
    """
    if schema.columns:
        check_keyed(schema)
        places = {name: j for j, name in enumerate(schema.columns)}
        return [places.get(word, NOT_FOUND) for word in words]
    for word in words:
        if not (isinstance(word, Integral) and 0 <= int(word) < schema.n_features):
            raise unknown_feature(word, schema)
    return list(map(int, words))
