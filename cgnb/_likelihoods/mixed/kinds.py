"""The kinds of column. A new one needs a function from statistics to terms, and a line in KINDS."""

from __future__ import annotations

import numpy as np

from ..._terms.base import Term
from ..._terms.lookup import LevelLookup
from ..._terms.normal import Normal
from ..._terms.transforms import COUNT, FLAG, IDENTITY, LOG, Transform
from ..discrete import level_tables
from ..gaussian import check_variances, smooth
from ..kernel import density_term
from .gamma import gamma_terms
from .kind import Group, Kind
from .poisson import poisson_terms


def normal_terms(group: Group) -> list[Term]:
    settings = group.snapshot.settings
    means, variances, _ = smooth(group.moments[0], settings["var_smoothing"], "feature", ddof=settings["ddof"])
    check_variances(group.snapshot, group.columns, means, variances)
    return [Normal(columns=group.columns, transform=group.transforms[0], means=means, variances=variances)]


def level_terms(group: Group) -> list[Term]:
    """A class that never saw a column has the counts of all the classes there, so that it gains nothing from it."""
    counts = [np.where(each.any(axis=1, keepdims=True), each, each.sum(axis=0)) for each in group.counts]
    tables = level_tables(counts, group.snapshot.settings["alpha"])
    return [LevelLookup(columns=group.columns, transform=group.transforms[0], tables=tables)]


def kernel_terms(group: Group) -> list[Term]:
    return [density_term(group.histograms, group.columns, None)]


KINDS = {
    "gaussian": Kind(normal_terms, (IDENTITY,)),
    "lognormal": Kind(normal_terms, (LOG,)),
    "boxcox": Kind(normal_terms, (Transform("box-cox"),)),  # each column learns its own exponent
    "gamma": Kind(gamma_terms, (LOG, IDENTITY)),
    "kernel": Kind(kernel_terms, (IDENTITY,), "histograms", None),
    "bernoulli": Kind(level_terms, (FLAG,), "counts", 0),
    "categorical": Kind(level_terms, (IDENTITY,), "counts", 0),
    "poisson": Kind(poisson_terms, (COUNT,), n_parameters=1),
}
