"""The votes of missing values: what it says about the class that a value is missing, or is present.

They are part of a column's vote in WeightedNB, and are recomputed whenever the weights are.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._data.checks import Array
from .._families.ratios import log_ratios
from .layout import missing_weights
from .model import Model


def missing_votes(model: Model) -> Array | None:
    """Return the votes of a present and of a missing value, shape (n_classes, n_features, 2), or None if all are 0."""
    missing = missing_weights(model)
    row_weight = model.background.row_weight
    votes = np.zeros((*missing.shape, 2))
    for j in np.flatnonzero(missing.any(axis=0)).tolist():
        present = np.maximum(model.weight - missing[:, j], 0)
        votes[:, j] = log_ratios(np.column_stack([present, missing[:, j]]) / row_weight).T
    return votes if votes.any() else None


def update_missing_votes(model: Model) -> Model:
    """Return the model with those votes recomputed from its statistics, if it has learned weights."""
    if model.calibration is None:
        return model
    return replace(model, calibration=model.calibration._replace(missing_votes=missing_votes(model)))
