"""The kind "boxcox": a column that is normal in each class after a Box-Cox power transform."""

from __future__ import annotations

from dataclasses import replace
from types import MappingProxyType

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, Settings, check_number
from .._data.tables import column_name
from .._statistics.bundle import Bundle
from .._statistics.moments import Moments
from .._terms.base import Term
from .._terms.transforms import Transform, Transformed, box_cox
from .base import Family
from .gaussian import Gaussian

LARGEST_EXPONENT = 5.0  # The search runs from -5 to 5, as is usual for this transform.
LARGEST_LOG = 800.0  # The log of any positive float64 lies between -745 and 710.
LARGEST_POWER = 300.0  # A transformed training value stays below e^300, so that its square does not overflow.


class BoxCoxMoments(Bundle):
    """The moments of the transformed values, with each column's exponent and centre."""

    member_types = MappingProxyType({"moments": Moments})
    fixed_names = ("exponents", "centres")  # A column's centre is subtracted from log x before the power is taken.


def transforms_of(exponents: Array, centres: Array) -> list[Transform]:
    """Return each column's Box-Cox transform."""
    return [Transform("box-cox", *pair) for pair in zip(exponents.tolist(), centres.tolist(), strict=True)]


class BoxCox(Family[BoxCoxMoments]):
    """The family of Box-Cox columns. The first batch fixes the exponents, so it cannot learn further rows."""

    name = "boxcox"
    statistics_type = BoxCoxMoments
    domain = Transform("box-cox")

    @classmethod
    def measure(
        cls, batch: Batch, settings: Settings, n_jobs: int | None, known: BoxCoxMoments | None
    ) -> BoxCoxMoments:
        table, labels, weights = batch
        if known is None:
            row_weights = np.ones(table.n_rows) if weights.values is None else weights.values
            found = [find_best_transform(x, labels.codes.array(), row_weights) for x in table.dense(0, table.n_rows).T]
            fixed = dict(zip(BoxCoxMoments.fixed_names, np.array(found).T, strict=True))
        else:
            fixed = dict(known.fixed)
        moments = Moments.from_batch(Transformed(table, transforms_of(**fixed)), labels, weights, True, n_jobs)
        return BoxCoxMoments({"moments": moments}, fixed)

    def build_terms(self) -> list[Term]:
        """Return a normal term for each column, with that column's transform."""
        [normal], columns = self.normal.terms, self.columns[:, None]
        transforms = transforms_of(**self.statistics.fixed)
        return [replace(normal.select([j]), columns=columns[j], transform=each) for j, each in enumerate(transforms)]

    @property
    def normal(self) -> Gaussian:
        """Return the Gaussian family of the transformed values."""
        return Gaussian(self.columns, self.statistics.members["moments"], self.background)

    def check(self) -> None:
        """Raise a ValueError for an exponent or a centre out of range, as a damaged file could have."""
        for transform in transforms_of(**self.statistics.fixed):
            check_number("A Box-Cox exponent", transform.parameter, 2 * LARGEST_EXPONENT, -2 * LARGEST_EXPONENT)
            check_number("A Box-Cox centre", transform.centre, LARGEST_LOG, -LARGEST_LOG)
        self.normal.check()

    def check_can_learn(self) -> None:
        name = column_name(self.background.names, self.columns[0])
        raise ValueError(f"The Box-Cox exponent of {name} needs all the rows at once, so it cannot stream or merge.")

    @property
    def n_parameters(self) -> int:
        return self.normal.n_parameters + len(self.columns)


def find_best_transform(x: Array, codes: Array, weights: Array) -> tuple[float, float]:
    """Return one column's exponent and centre.

    The exponent has the greatest likelihood under a normal for each class, and the centre is the mean of log x.

    x is divided by its geometric mean first. That keeps the powers near 1, and drops the Jacobian from the likelihood.
    """
    kept = ~np.isnan(x) & (weights > 0)
    if not kept.any():
        return 0.0, 0.0
    logs, codes, shares = np.log(x[kept]), codes[kept], weights[kept] / weights[kept].max()
    shares /= shares.sum()
    centre = float(shares @ logs)
    if not np.ptp(logs):
        return 1.0, centre
    logs, class_shares = logs - centre, np.bincount(codes, shares)
    divisors = np.where(class_shares > 0, class_shares, 1)

    def cost(exponent: float) -> float:
        """Return twice the mean negative log-likelihood of the exponent, up to a constant."""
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
