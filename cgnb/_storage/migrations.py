"""Converts stored models of earlier formats to today's as they are opened.

No code outside this folder knows that those formats existed.
"""

from __future__ import annotations

import numpy as np

from .kernel_columns import migrate_kernel_columns
from .state import FORMAT, State
from .to_format_3 import to_format_3


def migrate(old: State) -> State:
    """Return a state of format 1, 2 or 3 in today's format. A fault in it is a ValueError, here or when it is read."""
    if old.header["format"] < 3:
        old = to_format_3(old)
    state = State({**old.header, "format": FORMAT}, dict(old.arrays))
    migrate_kernel_columns(state)
    _keep_order_beside_month_names(state)
    _add_exact_values(state)
    _count_rows_of_overlays(state)
    return state


def _add_exact_values(state: State) -> None:
    """Up to format 3, WeightedNB counted no exact values. It starts with the rows that it learns next."""
    if state.has("vote_weights") and state.has("kernel.weight"):
        state.put("values.weight", state.array("kernel.weight"))


def _keep_order_beside_month_names(state: State) -> None:
    """Up to format 3, "21-Jan-04" had its year last even in a column whose order was "year first"."""
    for name in [name for name in state.header if name.endswith("encodings")]:
        state.header[name] = [
            {**fields, "orders_names": False}
            if type(fields) is dict and fields.get("convention") == "year first"
            else fields
            for fields in state.value(name, list)
        ]


def _count_rows_of_overlays(state: State) -> None:
    """Up to format 3, correlations and mixtures did not count their rows. Every class keeps the terms that it had."""
    overlays = state.value("overlays", dict)
    if not overlays:
        return
    weight = state.floats("weight", (None,))
    n_rows = np.where(weight > 0, weight.round().clip(5, 2.0**53), 0)
    if "correlations" in overlays:
        state.put("correlations.rows.weight", weight)
        state.put("correlations.rows.counts", n_rows)
    if "mixtures" in overlays:  # A class that was too light to have clusters of its own is not saved again.
        is_small = weight < 4.5 * state.value("mixtures.row_weight", float)
        state.put("mixtures.n_rows", n_rows * ~is_small)
