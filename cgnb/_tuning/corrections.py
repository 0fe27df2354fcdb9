"""This module corrects the shape of each numeric column's vote for what the other columns say.

A weight can only scale a vote. But cold may look harmless alone, since cold days are also dry, and yet matter at any
given humidity. So the errors that the weighted votes leave on held-out rows are regressed on two slopes of each column.
"""

from __future__ import annotations

import numpy as np

from .._data.checks import Array
from .._families.kernel import KernelDensity
from .._model.calibration import Corrections
from .._model.clocks import Clocks
from .._model.model import Model
from .votes import Votes

# The ranks and the ridge were chosen on flights to October. More knots fitted single storms.
KNOT_RANKS = 0.02, 0.5, 0.98
KNOT_RIDGE = 30.0  # As a normal prior, this puts a knot's correction within about 0.2.
LEAST_CORRECTED_ROWS = 2000  # With fewer held-out rows, the ridge leaves next to nothing.
MOST_WORK = 2**29  # Rows x classes x (3 x columns)^2 may be this much, which takes about 20 ms.
CORRECTION_STEP = 1 / 64  # A correction is rounded to this, so that it tells nothing of one row.
LEAST_CHANGE = 1 / 16  # A column that moves no class by this much against another is not worth a lookup.


def fit_corrections(
    model: Model, clocks: Clocks | None, blocks: list[Votes], point: Array, numbers: Array
) -> Corrections | None:
    """Return the corrections that one Newton step from those weights and biases gives, or None if none matters.

    `numbers` has the cells of the blocks' rows, in their order.
    """
    if len(numbers) < LEAST_CORRECTED_ROWS:
        return None
    knots, n_classes = _choose_knots(model, clocks), len(model.classes)
    if not knots or len(numbers) * n_classes * (3 * len(knots)) ** 2 > MOST_WORK:
        return None
    basis = np.vstack([_shares_of_knots(numbers[:, j], own) for j, own in knots.items()])  # It is knots x rows.
    proba = np.hstack([votes.posterior(point)[1] for votes in blocks])  # It is classes x rows.
    truth, weights = np.hstack([votes.truth for votes in blocks]), np.hstack([votes.weights for votes in blocks])
    steps = np.zeros((len(basis), n_classes))
    for k in range(n_classes):
        scaled = basis * np.sqrt(weights * proba[k] * (1 - proba[k]), dtype=basis.dtype)
        slope = basis @ (weights * ((truth == k) - proba[k])).astype(basis.dtype)
        steps[:, k] = np.linalg.solve(scaled @ scaled.T + KNOT_RIDGE * np.eye(len(basis)), slope)
    # Each class's step assumed that the others stand still. With two classes, both would mend the same error.
    scores = np.round(steps * (1 - 1 / n_classes) / CORRECTION_STEP).reshape(len(knots), 3, n_classes) * CORRECTION_STEP
    matters = np.ptp(scores, axis=2).max(axis=1) >= LEAST_CHANGE
    if not matters.any():
        return None
    return Corrections(np.array(list(knots))[matters], np.array(list(knots.values()))[matters], scores[matters])


def _choose_knots(model: Model, clocks: Clocks | None) -> dict[int, Array]:
    """Return three knots for each kernel column that is no clock. They come from its bins, and so show no row."""
    knots = {}
    for family in (each for each in model.families if isinstance(each, KernelDensity)):
        for position, j in enumerate(family.columns.tolist()):
            middles, totals = family.statistics.knots(position), family.statistics.bins(position)[2].sum(axis=1)
            if not totals.any() or (clocks is not None and clocks.is_clock[j]):
                continue
            low, middle, high = middles[np.searchsorted(totals.cumsum() / totals.sum(), KNOT_RANKS)]
            middle = middle if low < middle < high else low / 2 + high / 2
            if min(middle - low, high - middle) >= np.finfo(float).tiny:
                knots[j] = np.array([low, middle, high])
    return knots


def _shares_of_knots(values: Array, knots: Array) -> Array:
    """Return 3 x rows in float32: how much of each knot's correction a value gets. A missing value gets none."""
    low, middle, high = knots
    offsets = values.clip(low, high) - middle
    shares = np.empty((3, len(values)), np.float32)
    shares[0], shares[2] = np.fmax(offsets / (low - middle), 0), np.fmax(offsets / (high - middle), 0)
    shares[1] = ~np.isnan(values) - shares[0] - shares[2]
    return shares
