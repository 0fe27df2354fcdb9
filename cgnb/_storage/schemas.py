"""A model's classes and columns, as saved state."""

from __future__ import annotations

import operator

import numpy as np

from .._data.batch import Schema
from .._data.labels import Classes, encode
from .._data.names import restored_names, saved_names
from .state import State


def dump_schema(schema: Schema, state: State) -> None:
    classes = schema.classes
    state.put("classes", classes.values if classes.array.dtype.hasobject else classes.array)
    state.put("n_features", schema.n_features)
    state.put("columns", saved_names(schema.columns))
    state.put("closed", schema.closed)
    if schema.targets:
        state.put("targets", list(schema.targets))


def restore_classes(state: State) -> Classes:
    listed = "classes" not in state.arrays
    stored = np.array(state.value("classes", list), object) if listed else state.array("classes")
    state.require(stored.ndim == 1 and len(stored) > 0, "classes that are not a list")
    values = stored.tolist()
    if stored.dtype.kind in "biuUS" and stored.dtype.isnative:  # any such value is a label
        array, in_order = stored.copy(), all(map(operator.lt, values, values[1:]))
    else:
        array = encode(stored, "classes").classes.array
        in_order = array.tolist() == values
    state.require(in_order, "classes that are not sorted and distinct")
    return Classes(array.astype(object) if listed else array)


def restore_schema(state: State) -> Schema:
    classes = restore_classes(state)
    n_features, columns = state.value("n_features", int), restored_names(state.value("columns", list, type(None)))
    state.require(n_features > 0, "no features")
    if columns is not None:
        state.require(len(columns) == n_features, "invalid columns")
    targets = state.value("targets", list, type(None)) or []
    state.require(all(type(name) is str and name not in (columns or ()) for name in targets), "invalid targets")
    return Schema(classes, n_features, columns, state.value("closed", bool), tuple(targets))
