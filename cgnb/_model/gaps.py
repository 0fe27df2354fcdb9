"""What being absent says of the class. It is part of a column's vote, and is set whenever the weights are."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._data.checks import Array
from .._families.ratios import log_ratios
from .layout import gaps_of
from .model import Model


def gap_votes(model: Model) -> Array | None:
    """Classes x columns x 2: the votes of a cell that is present, and of a gap. None if they are all 0."""
    gaps, row_weight = gaps_of(model), model.background.row_weight
    votes = np.zeros((*gaps.shape, 2))
    for j in np.flatnonzero(gaps.any(axis=0)).tolist():
        present = np.maximum(model.weight - gaps[:, j], 0)
        votes[:, j] = log_ratios(np.column_stack([present, gaps[:, j]]) / row_weight).T
    return votes if votes.any() else None


def with_gap_votes(model: Model) -> Model:
    """Those that follow from its statistics, if it has weights."""
    if model.calibration is None:
        return model
    return replace(model, calibration=model.calibration._replace(gap_votes=gap_votes(model)))
