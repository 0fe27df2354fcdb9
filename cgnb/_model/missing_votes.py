"""What being absent says of the class. It is part of a column's vote, and is set whenever the weights are."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._data.checks import Array
from .._families.ratios import log_ratios
from .layout import missing_weights
from .model import Model


def missing_votes(model: Model) -> Array | None:
    """Classes x columns x 2: the votes of a cell that is present, and of a missing value. None if they are all 0."""
    missing, row_weight = missing_weights(model), model.background.row_weight
    votes = np.zeros((*missing.shape, 2))
    for j in np.flatnonzero(missing.any(axis=0)).tolist():
        present = np.maximum(model.weight - missing[:, j], 0)
        votes[:, j] = log_ratios(np.column_stack([present, missing[:, j]]) / row_weight).T
    return votes if votes.any() else None


def with_missing_votes(model: Model) -> Model:
    """Those that follow from its statistics, if it has weights."""
    if model.calibration is None:
        return model
    return replace(model, calibration=model.calibration._replace(missing_votes=missing_votes(model)))
