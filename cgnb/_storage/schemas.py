"""A model's classes and columns, as saved state."""

from __future__ import annotations

import numpy as np

from .._data.batch import Schema
from .._data.labels import Classes, encode
from .state import State


def dump_schema(schema: Schema, state: State) -> None:
    classes = schema.classes
    state.put("classes", classes.values if classes.array.dtype.hasobject else classes.array)
    state.put("n_features", schema.n_features)
    state.put("columns", None if schema.columns is None else list(schema.columns))
    state.put("closed", schema.closed)


def restore_schema(state: State) -> Schema:
    listed = "classes" not in state.arrays
    stored = np.array(state.value("classes", list), object) if listed else state.array("classes")
    state.require(stored.ndim == 1, "classes that are not a list")
    classes = encode(stored, "classes").classes
    state.require(classes.values == stored.tolist(), "classes that are not sorted and distinct")
    if listed:
        classes = Classes(classes.array.astype(object))
    n_features, columns = state.value("n_features", int), state.value("columns", list, type(None))
    state.require(n_features > 0, "no features")
    if columns is not None:
        state.require(len(columns) == n_features and {*map(type, columns)} <= {str, int}, "invalid columns")
    return Schema(classes, n_features, columns and tuple(columns), state.value("closed", bool))
