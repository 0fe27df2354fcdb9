"""Feature importances: each feature's share of the mean squared Hellinger distance between two classes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._data.checks import Array
from .._families.discrete import Complement, Multinomial
from .._statistics.histograms import Histograms
from .._terms.base import Term, hellinger_distance, hellinger_parts
from .._terms.transforms import IS_MISSING
from .layout import missing_weights
from .marginals import profile
from .model import Model


def importances(model: Model) -> Array:
    """Return a new array of the importances, shape (n_features,), which add up to 1.

    Pairs of classes are weighted by their priors, and a column's learned weight multiplies its distance.
    """
    return model.cached(_compute_importances).copy()


def _compute_importances(model: Model) -> Array:
    """Add up the distances of each column's terms, and scale the sums to add up to 1."""
    model.check_ready()
    if model.recipe.family is Complement:  # Its terms are not likelihoods, but its counts define multinomial ones.
        recipe = model.recipe._replace(priors_count=True)
        part = model.parts[0]._replace(family=Multinomial)
        model = replace(model, recipe=recipe, settings={**model.settings, "class_prior": None}, parts=(part,))
    priors = np.exp(model.log_priors)
    priors /= priors.sum()
    distances = np.zeros(model.encoder.schema.n_features)
    done = np.zeros(len(distances), bool)
    for term in model.terms:
        if term.transform == IS_MISSING:
            distances[term.columns] += term.column_weights * _distances_of_missing(model, priors)[term.columns]
        elif term.is_second_vote:
            extra = term.class_distances(priors, model.weight.sum())
            if extra is not None:
                distances[term.columns] += term.column_weights * extra
        elif term.name is None and not done[term.columns].all():
            distances[term.columns] += term.column_weights * _distances(model, term, priors)
            done[term.columns] = True
    return distances / distances.sum() if distances.any() else distances + 1 / len(distances)


def _distances(model: Model, term: Term, priors: Array) -> Array:
    """Return the distance in each of the term's columns: by its formula, or else summed over bins or points."""
    distances = term.class_distances(priors, model.weight.sum())
    if distances is not None:
        return distances
    possible = priors > 0
    masses = (_masses(model, term, position)[possible] for position in range(len(term.columns)))
    return np.array([hellinger_distance(each, priors[possible]) for each in masses])


def _masses(model: Model, term: Term, position: int) -> Array:
    """Return one column's unnormalised probabilities in some bins or around some points, shape (n_classes, n)."""
    log_ratios = term.bin_log_ratios(position)
    if log_ratios is not None and model.given is None:
        [bins] = (statistics for _, _, statistics in model.parts if isinstance(statistics, Histograms))
        return np.exp(log_ratios) * bins.effective_rows(position).sum(axis=1)[: log_ratios.shape[1]]
    try:
        outline, logs = profile(model, int(term.columns[position]))
    except ValueError:  # No value was observed in the column.
        return np.zeros((len(model.classes), 0))
    if not outline.bars and len(outline.points) > 1:  # A density times the points' spacing is a mass.
        logs = logs + np.log(np.gradient(outline.points))
    return np.exp(logs)


def _distances_of_missing(model: Model, priors: Array) -> Array:
    """Return the distance between the classes' shares of missing values in each column, shape (n_features,)."""
    possible = priors > 0
    missing = np.minimum(missing_weights(model)[possible] / model.weight[possible, None], 1)
    return hellinger_parts(missing, priors[possible]) + hellinger_parts(1 - missing, priors[possible])
