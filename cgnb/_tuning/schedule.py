"""When the weights are tuned again from a model's sample, as rows are learned and forgotten.

Tuning costs about as much as fitting the sample. It is due once the rows have changed by a fixed share, so its cost for
each row stays constant.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, Settings, check_weights
from .._data.labels import Labels
from .._model.calibration import Calibration
from .._model.gaps import with_gap_votes
from .._model.model import Model
from .._model.sample import Sample
from .._runtime.dispatch import kernels
from .votes import in_proportion
from .weights import Plan, Renewal, tune

# Tuning is due when this share of the rows has changed, which costs nine fits in all. While there are few rows, that
# share would move the answers by a point, and tuning is cheap. So it is less, down to the least, in proportion to them.
GROWTH, FULL_GROWTH_ROWS = 1 / 8, 2**16
LEAST_GROWTH, LEAST_GROWTH_WITH_MIXTURES = 1 / 16, 1 / 48  # Clusters suffer most from rows that they never saw.
# It is also due when the square of the share of a class's rows that are new passes this, on average over the classes.
# So one new class among up to 32 is enough, however few its rows are.
CLASS_CHANGE = 1 / 32
ENOUGH_ROWS = 4096  # A sample of this many rows gives sound weights, however many rows came before it.
MOST_UNSAMPLED = 0.01  # The classes that a sample lacks may have this share of the weight.
WHOLE_SHARE = 0.75  # A sample that stands for this share of the weight stands for the model.


def is_due(n_changed: Array, n_tuned: Array, settings: Settings) -> bool:
    """Return whether enough rows have changed since the last tuning. The arrays are those of a `Sample`."""
    n_rows, least = float(n_tuned.sum()), LEAST_GROWTH_WITH_MIXTURES if settings["mixtures"] else LEAST_GROWTH
    growth = max(GROWTH * min(n_rows / FULL_GROWTH_ROWS, 1), least)
    shares = n_changed / np.maximum(n_changed + n_tuned, 1)
    return bool(n_changed.sum() > growth * n_rows or shares @ shares > CLASS_CHANGE * len(shares))


def tune_if_due(model: Model, plan: Plan) -> Model:
    """Return the model with new weights from its sample if they are due, and otherwise as it is."""
    sample = model.sample
    if sample is None:
        return model
    if sample.tuned_for == _options_of(model) and not is_due(sample.n_changed, sample.n_tuned, model.settings):
        return with_gap_votes(model)
    model, rows = with_gap_votes(model.current), sample.rows
    n_rows = np.bincount(rows.codes, rows.masses * (rows.weights > 0), len(model.classes))
    sample = replace(
        sample, parts=(rows,), n_changed=0 * sample.n_changed, n_tuned=n_rows, tuned_for=_options_of(model)
    )
    return _tune_from_sample(replace(model, sample=sample), sample, plan)


def _options_of(model: Model) -> tuple[object, ...]:
    """Return what the weights suit, besides the rows: the columns' kinds, and the terms that were asked for."""
    kinds = [encoding.kind for encoding in model.encoder.encodings]
    return kinds, model.settings["correlations"], model.settings["mixtures"]


def _tune_from_sample(model: Model, sample: Sample, plan: Plan) -> Model:
    """Return the model, whose sample that is, with the weights that follow from it.

    Inherited weights stand until the sample is large enough. After that they keep the say of the rows that they came
    from, so that a bad batch moves them only as far as it weighs, and forgetting it brings them back.
    """
    [rows], inherited = sample.parts, sample.inherited
    sampled = np.bincount(rows.codes, rows.weights * rows.masses, len(model.classes))
    unsampled, total = model.weight[sampled == 0].sum(), model.weight.sum()
    share = min(sampled.sum() / (total or 1), 1)
    is_enough = (share >= 1 / 2 or sample.n_tuned.sum() >= ENOUGH_ROWS) and unsampled <= MOST_UNSAMPLED * total
    if model.calibration is not None and not is_enough:
        return _with_weights(model, inherited, 1)
    if np.allclose(sampled, model.weight, rtol=1e-9, atol=0) and rows.masses.max(initial=0) <= 1:
        renewal, weights = Renewal.ALL, rows.weights * rows.masses
    else:
        has_nothing_to_lose = model.n_votes == model.encoder.schema.n_features
        renewal = Renewal.CLUSTERS if (share >= WHOLE_SHARE or has_nothing_to_lose) and not unsampled else Renewal.NONE
        # The rows are evidence only for themselves, but their classes have the shares of all the rows.
        weights = rows.weights * rows.masses * (rows.weights @ rows.masses.clip(max=1) / sampled.sum())
        weights = in_proportion(weights, rows.codes, model.weight)
    slots = list(range(len(model.classes)))
    labels = Labels(model.classes, kernels.Codes(rows.codes, slots, slots))
    batch = Batch(rows.table.named(model.encoder.schema.columns), labels, check_weights(weights, len(weights), 1))
    tuned = tune(model, batch, plan, renewal)
    if share >= WHOLE_SHARE and not unsampled and tuned is not model:
        return replace(tuned, sample=replace(sample, inherited=None))
    return _with_weights(tuned, inherited, 1 - share)


def _with_weights(model: Model, others: Calibration | None, share: float) -> Model:
    """Return the model with its weights and biases moved that share of the way to the others, if there are any."""
    if others is None or model.calibration is None:
        return model
    ours, n_features = model.calibration, model.encoder.schema.n_features
    shared = slice(None if len(others.weights) == len(ours.weights) else n_features)  # The later terms may differ.
    weights = ours.weights.copy()
    weights[shared] = (1 - share) * weights[shared] + share * others.weights[shared]
    biases = (1 - share) * ours.biases + share * others.biases
    value_weights = np.zeros(n_features)
    for each, its_share in (ours, 1 - share), (others, share):
        value_weights += 0 if each.value_weights is None else its_share * each.value_weights
    blended = (
        Calibration(weights, biases, None, value_weights)
        if share == 1
        else Calibration.rounded(weights, biases, value_weights)
    )
    blended = blended._replace(corrections=(others if share > 1 / 2 else ours).corrections)  # Their knots differ.
    # A clock may stand still through the sample, as a month does, so it stays one while earlier rows have a say.
    clocks = [each.is_clock for each in ((others,) if share == 1 else (ours, others)) if each.is_clock is not None]
    blended = blended._replace(is_clock=np.any(clocks, axis=0) if clocks else None)
    return with_gap_votes(replace(model, calibration=blended))
