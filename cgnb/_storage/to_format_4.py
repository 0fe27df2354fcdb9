"""Converts a stored model from format 3 to format 4."""

from __future__ import annotations

import sys

import numpy as np

from .._data.checks import check_number
from .._runtime.dispatch import compiled
from .state import State

LEAST_SHOWN_ROWS = 5  # Format 4 keeps a class's covariances or clusters only if it has this many rows.


def to_format_4(old: State) -> State:
    """Return a state of format 3 as one of format 4 that gives the same answers. The old state is left as it is."""
    state = State({**old.header, "format": 4}, dict(old.arrays))
    _migrate_kernel_columns(state)
    _keep_order_beside_month_names(state)
    _add_exact_values(state)
    _count_rows_of_joint_families(state)
    _make_words_sparse(state)
    return state


def _migrate_kernel_columns(state: State) -> None:
    """Add each bin's number of rows and each class's weight of a row, such that the answers stay as they were."""
    for section in state, state.section("kernel"):
        if not section.has("heaviest"):
            continue
        heaviest = check_number("heaviest", section.value("heaviest", float), 1)
        typical = check_number("typical_weight", state.value("typical_weight", float))
        weight, row_weight = section.floats("weight", (None,)), compiled.row_weight_of(typical)
        # Format 3 counted no rows. Too few would only make later bins coarser, so the estimate errs that way.
        with np.errstate(over="ignore"):
            bin_weights = section.floats("counts", (None, len(weight))).sum(axis=1)
            rows = bin_weights / max(typical, heaviest, sys.float_info.min)
        section.put("rows", np.minimum(rows, 2.0**50))
        section.put("typical", np.full(len(weight), row_weight))
        section.put("fractional", weight * (row_weight < 1))
        del state.header[section.prefix + "heaviest"]
        if state.value("settings", dict).get("bandwidth") is not None and not state.has("given.knots"):
            state.put("given.even_knots", True)  # Format 3 smoothed on evenly spaced knots, however many it took.


def _make_words_sparse(state: State) -> None:
    """Turn the dense counts of words into a sparse table for each column, and mark them as migrated.

    Format 3 gave column j the keys from j (2^32 + 1): one for each word's hash, and a last for the rows with any word.
    """
    text = state.section("text")
    if not text.has("words"):
        return
    keys = text.floats("words", (None,))
    counts = text.floats("counts", (None, len(keys)))
    n_columns = sum(type(each) is dict and each.get("kind") == "text" for each in state.value("encodings", list))
    is_valid = (keys < n_columns * (2**32 + 1)).all() and (np.diff(keys) > 0).all() and not (keys % 1).any()
    state.require(bool(is_valid), "invalid words")
    columns, hashes = np.divmod(keys.astype(np.int64), 2**32 + 1)
    is_word = hashes < 2**32
    present = np.zeros((len(counts), n_columns))
    present[:, columns[~is_word]] = counts[:, ~is_word]
    for j in range(n_columns):
        own, table = is_word & (columns == j), text.section(f"{j}.words")
        words, classes = np.nonzero(counts.T[own])
        table.put("tokens", hashes[own].astype(np.uint32))
        table.put("sizes", np.bincount(words, minlength=own.sum()).astype(np.uint32))
        table.put("classes", classes.astype(np.uint32))
        table.put("counts", counts.T[own][words, classes])
    text.put("counts", present)
    text.put("migrated", True)


def _add_exact_values(state: State) -> None:
    """Give WeightedNB empty counts of exact values, which format 3 lacked. They start with the next rows."""
    if state.has("vote_weights") and state.has("kernel.weight"):
        state.put("values.weight", state.array("kernel.weight"))


def _keep_order_beside_month_names(state: State) -> None:
    """Keep format 3's reading of "21-Jan-04", with the year last even in a column whose order is "year first"."""
    for name in [name for name in state.header if name.endswith("encodings")]:
        state.header[name] = [
            {**fields, "orders_names": False}
            if type(fields) is dict and fields.get("convention") == "year first"
            else fields
            for fields in state.value(name, list)
        ]


def _count_rows_of_joint_families(state: State) -> None:
    """Give correlations and mixtures the row counts that format 3 lacked, such that each class keeps its terms."""
    joint_families = state.value("overlays", dict)
    if not joint_families:
        return
    weight = state.floats("weight", (None,))
    n_rows = np.where(weight > 0, weight.round().clip(LEAST_SHOWN_ROWS, 2.0**53), 0)
    if "correlations" in joint_families:
        state.put("correlations.rows.weight", weight)
        state.put("correlations.rows.counts", n_rows)
    if "mixtures" in joint_families:  # A class that was too light to have clusters of its own is not saved again.
        is_small = weight < (LEAST_SHOWN_ROWS - 0.5) * state.value("mixtures.row_weight", float)
        state.put("mixtures.n_rows", n_rows * ~is_small)
