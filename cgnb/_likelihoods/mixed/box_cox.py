"""The Box-Cox exponent that makes each class most nearly normal."""

from __future__ import annotations

import numpy as np

from ..._data.checks import Array
from ..._terms.transforms import box_cox

LARGEST_EXPONENT = 5.0
LARGEST_POWER = 300.0  # of e, in a transformed training value, so that its square is a number


def best_transform(x: Array, codes: Array, weights: Array) -> tuple[float, float]:
    """The exponent of greatest likelihood with a normal for each class, and the mean of log x.

    x is divided by its geometric mean first. That keeps the powers near 1, and drops the Jacobian from the likelihood.
    """
    kept = ~np.isnan(x) & (weights > 0)
    logs, codes, shares = np.log(x[kept]), codes[kept], weights[kept] / weights[kept].max()
    shares /= shares.sum()
    centre = float(shares @ logs)
    if not np.ptp(logs):
        return 1.0, centre
    logs, class_shares = logs - centre, np.bincount(codes, shares)
    divisors = np.where(class_shares > 0, class_shares, 1)

    def cost(exponent: float) -> float:
        z = box_cox(logs, exponent)
        deviations = z - (np.bincount(codes, shares * z) / divisors)[codes]
        variances = np.bincount(codes, shares * deviations**2) / divisors
        return class_shares @ np.log(variances + 1e-9 * (shares @ (z - shares @ z) ** 2))

    # Bisect on the slope, which rounding blurs far less than it blurs the minimum itself.
    high = min(LARGEST_EXPONENT, LARGEST_POWER / np.abs(logs).max())
    low, step = -high, high / 1e4
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (low, middle) if cost(middle + step) > cost(middle - step) else (middle, high)
    return float(low + high) / 2, centre
