"""The kinds of column. A new one needs a function from statistics to terms, and a line in KINDS."""

from __future__ import annotations

import numpy as np

from ..._runtime.dispatch import kernels
from ..._terms.base import Term
from ..._terms.live import Live
from ..._terms.lookup import LevelLookup
from ..._terms.normal import Normal
from ..._terms.transforms import COUNT, FLAG, IDENTITY, LOG, Transform
from ..densities import density_term, live_densities
from ..discrete import level_tables
from ..gaussian import check_variances, live_normal, smooth
from .gamma import gamma_terms
from .kind import Group, Kind, LiveGroup
from .poisson import live_poisson, poisson_terms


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


def live_normals(group: LiveGroup) -> Term:
    return live_normal(
        group.moments, group.columns, group.settings["var_smoothing"], "feature", 0, group.settings["ddof"]
    )


def live_levels(group: LiveGroup) -> Term:
    arguments = group.categories, group.settings["alpha"], True
    return Live(columns=group.columns, form=kernels.LiveLevels, arguments=arguments)


def live_kernels(group: LiveGroup) -> Term:
    return live_densities(group.histograms, group.columns)


KINDS = {
    "gaussian": Kind(normal_terms, (IDENTITY,), build_live=live_normals),
    "lognormal": Kind(normal_terms, (LOG,), build_live=live_normals),
    "boxcox": Kind(normal_terms, (Transform("box-cox"),)),  # each column learns its own exponent
    "gamma": Kind(gamma_terms, (LOG, IDENTITY)),
    "kernel": Kind(kernel_terms, (IDENTITY,), "histograms", None, live_kernels),
    "bernoulli": Kind(level_terms, (FLAG,), "counts", 0, live_levels),
    "categorical": Kind(level_terms, (IDENTITY,), "counts", 0, live_levels),
    "poisson": Kind(poisson_terms, (COUNT,), n_parameters=1, build_live=live_poisson),
}
