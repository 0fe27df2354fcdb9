"""This module says when the weights are tuned again from a model's sample, as rows are learned and forgotten.

Tuning costs about as much as fitting the sample. It is due once the rows have changed by a fixed share, so its cost for
each row stays constant.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, check_weights
from .._data.labels import Labels
from .._model.calibration import Calibration
from .._model.clocks import Clocks
from .._model.fading import fading_factor
from .._model.learning import revise_kinds
from .._model.missing_votes import update_missing_votes
from .._model.model import Model
from .._model.sample import FAINTEST, SAMPLE_ROWS, Rows, Sample, sample_size
from .._runtime.dispatch import compiled
from .clocks import cover_rows
from .drifting import FAINTEST_TUNED, next_tuning
from .votes import in_proportion
from .weights import Plan, Renewal, tune

# Tuning is due when this share of the rows has changed. An eighth is too much for rows that are sorted by a column of
# mostly zeros, whose last few hold all that it tells.
GROWTH = 1 / 16
LEAST_GROWTH = 1 / 48  # The share is less, down to this, in proportion as the sample is small and so cheap to tune on.
FEW_ROWS = 1000  # Up to this many rows, any change is noticed in the answers, so every batch is tuned for, as by `fit`.
LEAST_SINGLE_ROWS = 16  # Rows that come one by one cost next to nothing, so they wait for GROWTH and this many.
# It is also due when the square of the share of a class's rows that are new passes this, on average over the classes.
# So one new class among up to 128 is enough, however few its rows are. With 1/32, the last of seven sorted classes
# was tuned for on half its rows, which cost 1.4 points.
CLASS_CHANGE = 1 / 128
ENOUGH_ROWS = 4096  # A sample of this many rows gives sound weights, however many rows came before it.
MOST_UNSAMPLED = 0.01  # The classes that a sample lacks may have this share of the weight.
WHOLE_SHARE = 0.75  # A sample that stands for this share of the weight stands for the model.


def rows_until_due(n_changed: Array, n_tuned: Array, come_singly: bool) -> float:
    """Return how many more rows may change, in any classes, before tuning can be due. It is due if that is below 0.

    The arrays are those of a `Sample`.
    """
    n_rows = float(n_tuned.sum())
    if come_singly:
        allowed = max(GROWTH * n_rows, LEAST_SINGLE_ROWS)
    elif n_rows < FEW_ROWS:
        allowed = 0
    else:
        allowed = n_rows * max(GROWTH * min(n_rows / SAMPLE_ROWS, 1), LEAST_GROWTH)
    sizes = np.maximum(n_changed + n_tuned, 1)
    to_class_change = np.sqrt(CLASS_CHANGE * len(sizes)) - np.linalg.norm(n_changed / sizes)
    return float(min(allowed - n_changed.sum(), to_class_change * sizes.min()))


def tune_if_due(model: Model, plan: Plan) -> Model:
    """Return the model with new weights from its sample if they are due, and otherwise as it is."""
    sample = model.sample
    if sample is None:
        return model
    if model.calibration is None and not model.weight.any():  # Rows without weight leave nothing to tune on.
        return replace(model, calibration=Calibration(np.ones(model.n_votes), np.zeros(len(model.classes))))
    half_life = model.settings["half_life"]
    if half_life:
        is_due = model.age >= next_tuning(sample.tuned_at, half_life)
    else:
        is_due = rows_until_due(sample.n_changed, sample.n_tuned, come_singly=sample.n_latest == 1) < 0
    if sample.tuned_for == _options_of(model) and not is_due:
        return update_missing_votes(_advance_clocks(model, sample.parts[-1]))
    model, rows = update_missing_votes(revise_kinds(model)), sample.rows
    if half_life:
        rows = rows.drop_faint(FAINTEST_TUNED)
        new_share = 1 - fading_factor(model.age - sample.tuned_at, half_life)
        is_comparable = sample.tuned_for == _options_of(model)
        sample = replace(sample, tuned_at=model.age, new_share=new_share * is_comparable)
    n_rows: Array = np.bincount(rows.codes, rows.masses * (rows.weights > 0), len(model.classes))
    if sample.inherited is not None:  # The rows that came before the sample are known only by their weight.
        sampled = np.bincount(rows.codes, rows.masses * rows.weights, len(model.classes))
        n_rows = n_rows + np.maximum(model.weight - sampled, 0) / model.typical_weight
    sample = replace(
        sample, parts=(rows,), n_changed=0 * sample.n_changed, n_tuned=n_rows, tuned_for=_options_of(model)
    )
    return _advance_clocks(_tune_from_sample(replace(model, sample=sample), sample, plan), rows)


def _advance_clocks(model: Model, rows: Rows) -> Model:
    """Return the model with its clocks' stored ranges widened to hold those sampled rows."""
    if model.calibration is None or (clocks := model.calibration.clocks) is None or not clocks.has_ends.any():
        return model
    clocks = cover_rows(clocks, np.flatnonzero(clocks.has_ends), model, rows.table, rows.weights)
    return replace(model, calibration=model.calibration._replace(clocks=clocks))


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
    total = model.weight.sum()
    unsampled = model.weight[sampled == 0].sum()
    if model.age and unsampled < FAINTEST * total:  # Classes that have stopped coming never quite fade to nothing.
        unsampled = 0
    share = min(sampled.sum() / (total or 1), 1)
    enough = min(ENOUGH_ROWS, sample_size(len(rows.cells)) // 2)
    is_enough = (share >= 1 / 2 or len(rows.codes) >= enough) and unsampled <= MOST_UNSAMPLED * total
    if model.calibration is not None and not is_enough:
        return _blend_weights(model, inherited, 1)
    if np.allclose(sampled, model.weight, rtol=1e-9, atol=0) and rows.masses.max(initial=0) <= 1:
        renewal, weights = Renewal.ALL, rows.weights * rows.masses
    else:
        has_nothing_to_lose = model.n_votes == model.encoder.schema.n_features
        renewal = Renewal.CLUSTERS if (share >= WHOLE_SHARE or has_nothing_to_lose) and not unsampled else Renewal.NONE
        # The rows are evidence only for themselves, but their classes have the shares of all the rows.
        weights = rows.weights * rows.masses * (rows.weights @ rows.masses.clip(max=1) / sampled.sum())
        weights = in_proportion(weights, rows.codes, model.weight)
    slots = list(range(len(model.classes)))
    labels = Labels(model.classes, compiled.LabelCodes(rows.codes, slots, slots))
    batch = Batch(rows.table.set_names(model.encoder.schema.columns), labels, check_weights(weights, len(weights), 1))
    tuned = tune(model, batch, plan, renewal)
    if share >= WHOLE_SHARE and not unsampled and tuned is not model:
        return replace(tuned, sample=replace(sample, inherited=None))
    return _blend_weights(tuned, inherited, 1 - share)


def _blend_weights(model: Model, others: Calibration | None, share: float) -> Model:
    """Return the model with its weights and biases moved that share of the way to the others, if there are any."""
    if others is None or model.calibration is None:
        return model
    ours, n_features = model.calibration, model.encoder.schema.n_features
    if len(ours.weights) == n_features:
        others = others.hand_to_columns(n_features)
    shared = slice(None if len(others.weights) == len(ours.weights) else n_features)  # The later terms may differ.
    weights = ours.weights.copy()
    weights[shared] = (1 - share) * weights[shared] + share * others.weights[shared]
    biases = (1 - share) * ours.biases + share * others.biases
    value_weights = np.zeros(n_features)
    if ours.value_weights is not None:
        value_weights += (1 - share) * ours.value_weights
    if others.value_weights is not None:
        value_weights += share * others.value_weights
    blended = (
        Calibration(weights, biases, None, value_weights)
        if share == 1
        else Calibration.round_from(weights, biases, value_weights)
    )
    blended = blended._replace(corrections=(others if share > 1 / 2 else ours).corrections)  # Their knots differ.
    blended = blended.with_token_shares(ours.blend_token_shares(others, share))
    # A clock may stand still through the sample, as a month does, so it stays one while earlier rows have a say.
    clocks = [each.clocks for each in ((others,) if share == 1 else (ours, others)) if each.clocks is not None]
    blended = blended._replace(clocks=reduce(Clocks.union, clocks) if clocks else None)
    return update_missing_votes(replace(model, calibration=blended))
