"""Converts the kernel columns of a stored model from format 3 to format 4."""

from __future__ import annotations

import sys

import numpy as np

from .._data.checks import number
from .._runtime.dispatch import compiled
from .state import State


def migrate_kernel_columns(state: State) -> None:
    """Add each bin's number of rows and each class's weight of a row, such that the answers stay as they were."""
    for section in state, state.section("kernel"):
        if not section.has("heaviest"):
            continue
        heaviest = number("heaviest", section.value("heaviest", float), 1)
        typical = number("typical_weight", state.value("typical_weight", float))
        weight, row_weight = section.floats("weight", (None,)), compiled.row_weight_of(typical)
        # Format 3 counted no rows. Too few would only make later bins coarser, so the estimate errs that way.
        with np.errstate(over="ignore"):
            rows = section.floats("counts", (None, len(weight))).sum(axis=1) / max(
                typical, heaviest, sys.float_info.min
            )
        section.put("rows", np.minimum(rows, 2.0**50))
        section.put("typical", np.full(len(weight), row_weight))
        section.put("fractional", weight * (row_weight < 1))
        del state.header[section.prefix + "heaviest"]
        if state.value("settings", dict).get("bandwidth") is not None and not state.has("given.knots"):
            state.put("given.even_knots", True)  # Format 3 smoothed on evenly spaced knots, however many it took.
