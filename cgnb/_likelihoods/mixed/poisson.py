"""The kind "poisson": x log(rate) - rate, for whole numbers."""

from __future__ import annotations

import numpy as np

from ..._runtime.dispatch import kernels
from ..._statistics.moments import COUNT, MEAN
from ..._terms.base import Term
from ..._terms.linear import Linear
from ..._terms.live import Live
from .kind import Group, LiveGroup


def poisson_terms(group: Group) -> list[Term]:
    """A class's rate is its mean, with `alpha` rows at the overall mean added. A column of zeros is left out."""
    counts, means = group.moments[0].values[:, COUNT], group.moments[0].values[:, MEAN]
    overall = (counts / np.where(counts.any(axis=0), counts.sum(axis=0), 1) * means).sum(axis=0)
    own = counts / np.where(counts > 0, counts + group.snapshot.settings["alpha"], 1)
    rates = own * means + (1 - own) * overall
    with np.errstate(divide="ignore"):
        slopes = np.log(rates)
    term = Linear(
        columns=group.columns,
        transform=group.transforms[0],
        slopes=slopes,
        intercepts=-rates,
        moments=(rates, np.sqrt(rates)),
    )
    return [term.weighted(1.0 * rates.any(axis=0))]


def live_poisson(group: LiveGroup) -> Term:
    return Live(columns=group.columns, form=kernels.LivePoisson, arguments=(group.moments, 0, group.settings["alpha"]))
