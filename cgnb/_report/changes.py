"""The test of whether a share has changed: by an amount that matters, and by more than chance would give.

Shares are compared as 2 asin(sqrt(share)). On that scale a share of n rows has a standard error of 1 / sqrt(n),
however small it is, and a difference is Cohen's h.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._data.checks import Array

MIN_EFFECT = 0.25  # This is Cohen's h from 50% to 62%, or from 5% to 12%. A mean must move as many deviations.
MIN_SHARE = 0.02  # A change must affect this share of the rows.
STANDARD_ERRORS = 4.75  # Chance passes this once in 500,000 comparisons, and each column's values take dozens.


class Change(NamedTuple):
    """One way in which a column differs from training."""

    size: float  # This is the share of the column that would have to change to undo it.
    description: str
    severe: bool = False  # If so, the rows are unlike any in training, and not just another mix of them.


def to_angle(share: Array | float, n_rows: Array | float) -> Array:
    """Return 2 asin(sqrt(share)). Anscombe's 3/8 of a row on either side keeps its error right near 0 and 1."""
    return 2 * np.arcsin(np.sqrt((share + 0.375 / n_rows) / (1 + 0.75 / n_rows)))


def has_changed(
    before: Array | float, n_before: float, now: Array | float, n_now: float, errors: float = STANDARD_ERRORS
) -> Array:
    """Return whether each share, of `n_before` rows then and `n_now` rows now, has changed much and not by chance."""
    effect = np.abs(to_angle(now, n_now) - to_angle(before, n_before))
    standard_error = (1 / n_before + 1 / n_now) ** 0.5
    return (effect >= max(MIN_EFFECT, errors * standard_error)) & (np.abs(now - before) >= MIN_SHARE)


def percent(share: float) -> str:
    """Return a share as text. One that is nearly none or all keeps a decimal, and never rounds to either."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.1%}" if 0 < min(share, 1 - share) < 0.03 else f"{share:.0%}"
