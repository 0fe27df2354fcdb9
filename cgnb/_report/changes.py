"""Whether a share has changed: by an amount that matters, and by more than chance would give.

Shares are compared as 2 asin(sqrt(share)). On that scale a share of n rows has a standard error of 1 / sqrt(n),
however small it is, and a difference is Cohen's h.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._data.checks import Array

MATTERS = 0.25  # Cohen's h: from 50% to 62%, or from 5% to 12%. Also a mean's move, in deviations
LEAST_SHARE = 0.02  # of the rows, that a change must affect
STANDARD_ERRORS = 4.75  # chance passes this once in 500,000 comparisons, and each column's values take dozens
GAP_ERRORS = 4.0  # once in 16,000; its gaps take one


class Change(NamedTuple):
    size: float  # on the scale of MATTERS
    words: str


def angle(share: Array | float, n_rows: Array | float) -> Array:
    """With Anscombe's 3/8 of a row on either side, which keeps the standard error right near 0 and 1."""
    return 2 * np.arcsin(np.sqrt((share + 0.375 / n_rows) / (1 + 0.75 / n_rows)))


def change(
    before: Array | float, n_before: float, now: Array | float, n_now: float, errors: float = STANDARD_ERRORS
) -> Array:
    """The size of each change from a share of some rows to a share of others, or 0 if it is slight or may be chance."""
    size = np.abs(angle(now, n_now) - angle(before, n_before))
    least = max(MATTERS, errors * (1 / n_before + 1 / n_now) ** 0.5)
    return size * ((size >= least) & (np.abs(now - before) >= LEAST_SHARE))


def percent(share: float) -> str:
    """A share that is nearly none or all keeps a decimal, and never rounds to either."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.1%}" if 0 < min(share, 1 - share) < 0.03 else f"{share:.0%}"
