"""Each feature's share of the separation between classes: the mean squared Hellinger distance of two of them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._data.checks import Array
from .._families.discrete import Complement, Multinomial
from .._statistics.histograms import Histograms
from .._terms.base import Term
from .._terms.knots import KnotLookup
from .._terms.linear import Linear
from .._terms.lookup import CategoryLookup
from .._terms.normal import Normal
from .._terms.transforms import IS_MISSING
from .._terms.values import ValueLookup
from .._terms.words import WordLookup
from .layout import missing_weights
from .marginals import profile
from .model import Model


def importances(model: Model) -> Array:
    """They sum to 1. Pairs of classes are drawn by the priors, and a column's weight multiplies its distance."""
    model.check_ready()
    if model.recipe.family is Complement:  # its terms are not likelihoods, but its counts give some
        recipe, part = model.recipe._replace(priors_count=True), model.parts[0]._replace(family=Multinomial)
        model = replace(model, recipe=recipe, settings={**model.settings, "class_prior": None}, parts=(part,))
    priors = np.exp(model.log_priors)
    priors /= priors.sum()
    distances, done = np.zeros(model.encoder.schema.n_features), np.zeros(model.encoder.schema.n_features, bool)
    for term in model.terms:
        if term.transform == IS_MISSING:
            distances[term.columns] += term.column_weights * _between_missing_shares(model, priors)[term.columns]
        elif isinstance(term, ValueLookup):
            distances[term.columns] += term.column_weights * _between_values(model, term, priors)
        elif term.name is None and not term.is_second_vote and not done[term.columns].all():
            distances[term.columns] += term.column_weights * _distances(model, term, priors)
            done[term.columns] = True
    return distances / distances.sum() if distances.any() else distances + 1 / len(distances)


def _distances(model: Model, term: Term, priors: Array) -> Array:
    live = priors > 0
    if isinstance(term, Normal):
        return _between_normals(term.means[live], term.variances[live], priors[live])
    if isinstance(term, WordLookup):  # of one word
        return _between(np.exp(term.table[1:].T[live]), priors[live]).sum(keepdims=True)
    if isinstance(term, Linear) and term.moments is None:  # there may be millions of columns, so all at once
        if term.intercepts is None:  # a feature's part in the distance between the classes' shares of their counts
            return _between(np.exp(term.slopes[live]), priors[live])
        ones = np.exp(-np.logaddexp(0, -term.slopes[live]))
        return _between(ones, priors[live]) + _between(1 - ones, priors[live])
    distances = np.zeros(len(term.columns))
    for position in range(len(term.columns)):
        masses = _masses(model, term, position)[live]
        masses /= np.maximum(masses.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        distances[position] = _between(masses, priors[live]).sum()
    return distances


def _masses(model: Model, term: Term, position: int) -> Array:
    """Classes x outcomes: in proportion to their probabilities in one of the term's columns."""
    if isinstance(term, CategoryLookup):
        return np.exp(term.tables[position].T)
    if isinstance(term, KnotLookup) and term.per_interval[position] and model.given is None:
        [bins] = (statistics for _, _, statistics in model.parts if isinstance(statistics, Histograms))
        logs = term.tables[position].T  # of each class's density in a bin, over that of all classes
        return np.exp(logs) * bins.effective_rows(position).sum(axis=1)[: logs.shape[1]]
    try:
        outline, logs = profile(model, int(term.columns[position]))
    except ValueError:  # nothing was observed in it
        return np.zeros((len(model.classes), 0))
    several = not outline.bars and len(outline.points) > 1
    return np.exp(logs + (np.log(np.gradient(outline.points)) if several else 0))


def _between_missing_shares(model: Model, priors: Array) -> Array:
    live = priors > 0
    missing = np.minimum(missing_weights(model)[live] / model.weight[live, None], 1)
    return _between(missing, priors[live]) + _between(1 - missing, priors[live])


def _between_values(model: Model, term: ValueLookup, priors: Array) -> Array:
    """Return each column's distance. A value's share in a class is its share of all rows times its vote's odds."""
    live, distances = priors > 0, []
    for table, totals in zip(term.tables, term.totals, strict=True):
        masses = np.exp(table.T[live]) * (totals / model.weight.sum())
        distances.append(_between(masses, priors[live]).sum())
    return np.array(distances)


def _between(masses: Array, priors: Array) -> Array:
    """Each outcome's part. Over pairs of classes, that is half the variance of the root of its probability."""
    roots = np.sqrt(masses) - np.sqrt(masses[0])
    return priors @ (roots - priors @ roots) ** 2 / 2


def _between_normals(means: Array, variances: Array, priors: Array) -> Array:
    """Variances are pooled halfway, so that a column which is merely constant in one class does not look perfect."""
    deviations = np.sqrt(variances / 2 + priors @ variances / 2)
    deviations[deviations == 0] = 1  # where the classes are alike
    distances = np.zeros(means.shape[1])
    with np.errstate(over="ignore"):
        for k in range(1, len(priors)):
            both = np.hypot(deviations[k], deviations[:k])
            unlike = np.minimum(((deviations[k] - deviations[:k]) / both) ** 2, 1)
            overlap = np.sqrt(1 - unlike) * np.exp(-(((means[k] - means[:k]) / both) ** 2) / 4)
            distances += priors[k] * (priors[:k] @ (1 - overlap))
    return distances
