"""The steps of tuning that give numbers which are names a second vote, with a weight of its own."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._data.checks import Array
from .._families.values import ExactValues
from .._model.model import Model


def _family_of(model: Model) -> ExactValues | None:
    return next((family for family in model.families if isinstance(family, ExactValues)), None)


def named_columns(model: Model) -> Array:
    """Return the columns that have a second vote, in ascending order."""
    family = _family_of(model)
    return np.zeros(0, int) if family is None else family.columns[family.statistics.vote_weights > 0]


def weigh_values(model: Model, columns: Array, weights: Array | float) -> Model:
    """Return the model in which those columns' second votes have those weights, and no other column has one."""
    family = _family_of(model)
    if family is None:
        return model
    vote_weights = np.zeros(len(family.columns))
    vote_weights[family.columns.searchsorted(columns)] = weights
    statistics = replace(family.statistics, vote_weights=vote_weights)
    parts = (part._replace(statistics=statistics) if part.family is ExactValues else part for part in model.parts)
    return replace(model, parts=tuple(parts))


def propose_names(model: Model) -> Model:
    """Return the model with a second vote, of weight 1, for each column whose numbers look like names."""
    family = _family_of(model)
    return model if family is None else weigh_values(model, family.columns[family.find_names()], 1.0)


def vote_by_value(model: Model, numbers: Array) -> Array:
    """Return the unweighted second votes on some rows, as named columns x classes x rows, in float32."""
    family, columns = _family_of(model), named_columns(model)
    votes = np.zeros((len(columns), len(model.classes), len(numbers)), np.float32)
    for term in [] if family is None else family.lookups:
        for j, values, table in zip(term.columns.tolist(), term.values, term.tables, strict=True):
            places = np.minimum(values.searchsorted(numbers[:, j]), len(values) - 1)
            votes[columns.searchsorted(j)] = table[places].T * (values[places] == numbers[:, j])
    return votes
