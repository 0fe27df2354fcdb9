"""Making models from other models. Every model learns by `merge`, and forgets by `subtract` or `scale`.

No function here changes its arguments' models. The `converting` module is imported only where it is used, because
models of plain arrays have no kinds to convert.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._data.checks import Array
from .._data.labels import Classes
from .._data.names import Columns
from .._families.given import SmoothingSearch
from .._runtime.dispatch import compiled
from .._statistics.base import TOO_HEAVY, Statistics, reposition
from .._statistics.removal import CannotForget, Removal, is_exact
from .layout import adapt_to_encoder, joint_families_of, prune_encoder
from .model import Model, Part
from .vocabulary import drop_unused_words, unite_words

# Merging a model with up to this many categories costs little beside measuring a batch, so it is never put off.
CHEAP_CATEGORIES = 4096


def revise_kinds(model: Model) -> Model:
    """Return the model with each column's kind decided from all its rows. Usually that is the model itself."""
    if not model.unrevised:
        return model
    from .converting import revise

    return model.cached(revise)


def merge(ours: Model, theirs: Model, revises: bool = True) -> Model:
    """Return the model of both models' rows. It has the settings of `theirs`, and the learned weights of `ours`.

    If `revises` is false, a column that both models read in the same way keeps its kind.
    """
    if -1 in ours.classes.places(theirs.classes):
        ours = move_classes(ours, ours.classes.union(theirs.classes))
    if not ours.encoder.encodings:
        return _add_statistics(ours, theirs)
    from .converting import reconcile

    ours, theirs, kind_records = reconcile(ours, theirs, revises)
    return kind_records.apply(_add_statistics(ours, theirs))


def _add_statistics(ours: Model, theirs: Model) -> Model:
    """Return the sum of two models that read their columns alike. `ours` must have every class of `theirs`."""
    ours, theirs = _align(ours, theirs)
    places = ours.classes.places(theirs.classes)
    weight = ours.weight.copy()
    with np.errstate(over="ignore"):
        weight[places] += theirs.weight
    if not compiled.all_finite(weight):
        raise ValueError(TOO_HEAVY)
    parts = tuple(
        part._replace(statistics=part.statistics.merge(other.statistics, places))
        for part, other in zip(ours.parts, theirs.parts, strict=True)
    )
    peaks = ours.peaks
    if theirs.peaks is not None:
        peaks = np.maximum(reposition(theirs.peaks, places, len(weight)), known_peaks(ours))
    sample = ours.sample if theirs.sample is None else ours.begun_sample.merge(theirs.sample, places)
    typical = _typical_weight(ours, theirs, 1)
    both = replace(
        ours,
        weight=weight,
        parts=parts,
        peaks=peaks,
        sample=sample,
        typical_weight=typical,
        peak_norm=max(ours.peak_norm, theirs.peak_norm),
        age=ours.age + theirs.age,
    )
    return drop_unused_words(both)


def add_to_pending(models: list[Model], new: Model, revises: bool = True) -> None:
    """Add a stream's next model to the list of models that are still to be merged.

    A merge takes time in proportion to both models' categories. So a model with many waits for another of about its
    size, which keeps a stream's time from growing with the square of its categories. A model that settles a column's
    kind is merged at once, so that the first in the list always knows every kind.
    """
    settles_kind = bool(models) and any(
        theirs.kind and not ours.kind
        for ours, theirs in zip(models[0].encoder.encodings, new.encoder.encodings, strict=True)
    )
    while models and (settles_kind or _n_categories(models[-1]) <= max(2 * _n_categories(new), CHEAP_CATEGORIES)):
        new = merge(models.pop(), new, revises)
    models.append(new)


def _n_categories(model: Model) -> int:
    """Return the number of categories in all the model's columns."""
    return sum(len(encoding.categories) for encoding in model.encoder.encodings)


def merge_peers(ours: Model, theirs: Model) -> Model:
    """Merge two models that were trained separately, after checking that they are compatible."""
    check_can_learn(ours)
    check_can_learn(theirs)
    for name, value in ours.settings.items():
        if theirs.settings[name] != value:
            raise ValueError(
                f"Cannot merge models with different parameters: {name} is {value} and {theirs.settings[name]}."
            )
    if ours.assigned_priors != theirs.assigned_priors:
        raise ValueError("Cannot merge models that were assigned different priors.")
    if ours.encoder.named != theirs.encoder.named:
        raise ValueError("Cannot merge a model that has feature names with one that has none.")
    ours.encoder.check_same_columns(theirs.encoder)
    return replace(revise_kinds(merge(ours, theirs)), closed=ours.closed and theirs.closed)


def subtract(ours: Model, theirs: Model) -> Model:
    """Return `ours` without the rows of `theirs`, and with the settings of `theirs`.

    Raise ValueError if those rows cannot have been learned, or cannot be removed accurately.
    """
    if -1 in ours.classes.places(theirs.classes):
        raise ValueError("These rows cannot have been learned: the model no longer has their label.")
    from .converting import counts_left, read_as_in
    from .missing_votes import update_missing_votes

    theirs = read_as_in(move_classes(theirs, ours.classes), ours)
    if ours.encoder.encodings:
        ours, theirs = (replace(each, encoder=each.encoder.subtract(theirs.encoder)) for each in (ours, theirs))
    kind_records = counts_left(ours, theirs)
    parts = []
    columns = np.arange(ours.encoder.schema.n_features)  # A refusal's column number is an index into these.
    try:
        unlike = list(ours.encoder.other_kinds(theirs.encoder))
        if unlike:
            raise CannotForget(False, int(np.argmax(theirs.weight > 0)), unlike[0])
        ours, theirs = _align(ours, theirs)
        removal = Removal.of(ours.weight, theirs.weight, known_peaks(ours), ours.typical_weight)
        for family, taken in zip(ours.families, theirs.parts, strict=True):
            columns = family.columns
            parts.append(Part(type(family), columns, family.subtract(taken.statistics, removal)))
        peak_norm = _check_typical_weight(ours, theirs, removal)
    except CannotForget as refusal:
        column = None if refusal.j is None else int(columns[refusal.j])
        raise ValueError(refusal.message(ours.background.describe(refusal.k, column))) from None
    exact = is_exact(ours.weight, theirs.weight, removal.peaks)
    peaks = np.where(exact, known_peaks(ours), removal.peaks) * (removal.weight > 0)
    left = replace(ours, weight=removal.weight, parts=tuple(parts), peaks=peaks, peak_norm=peak_norm)
    left = drop_unused_words(replace(left, typical_weight=_typical_weight(ours, theirs, -1)))
    if left.encoder.encodings:
        left = update_missing_votes(kind_records.apply(adapt_to_encoder(left, prune_encoder(left))))
    return _drop_emptied_classes(left, (removal.weight == 0) & (ours.weight > 0))


def _drop_emptied_classes(model: Model, emptied: Array) -> Model:
    """Return the model without the classes marked in `emptied`, unless its classes are fixed or none would be left."""
    if model.closed or model.lists_priors or emptied.all() or not emptied.any():
        return model
    kept = model.classes.array[~emptied]
    if kept.dtype.kind in "US":
        kept = np.array(kept.tolist())  # This narrows the dtype to the longest label that is left.
    return move_classes(model, Classes(kept))


def scale(model: Model, factor: float) -> Model:
    """Return the model as if every row's weight had been multiplied by the factor."""
    faded = change_statistics(model, model.weight * factor, lambda each: each.scale(factor))
    faded = replace(faded, sample=model.sample and model.sample.scale(factor))
    peaks = None if model.peaks is None else model.peaks * factor
    faded = replace(
        faded, peaks=peaks, typical_weight=model.typical_weight * factor, peak_norm=model.peak_norm * factor
    )
    if not model.encoder.encodings:
        return faded
    from .converting import counts_of, revisable_columns, with_counts

    counts = {j: counts_of(model, j) for j in revisable_columns(model)}
    return with_counts(faded, {j: each.scale(factor) for j, each in counts.items() if each is not None})


def change_statistics(model: Model, weight: Array, change: Callable[[Statistics], Statistics]) -> Model:
    """Return the model with those class weights, and with `change` applied to each family's statistics."""
    check_can_learn(model)
    parts = tuple(part._replace(statistics=change(part.statistics)) for part in model.parts)
    return replace(model, weight=weight, parts=parts, given=None)


def move_classes(model: Model, classes: Classes, places: list[int] | None = None) -> Model:
    """Return the model with exactly those classes. A new class has no rows.

    The rows of class c move to class places[c], or are dropped for -1. By default they follow their label.
    """
    places = places or classes.places(model.classes)
    n_classes = len(classes)
    parts = []
    for family, columns, statistics in model.parts:
        family.check_size(n_classes, len(columns))
        parts.append(Part(family, columns, statistics.move_classes(places, n_classes)))
    return replace(
        model,
        classes=classes,
        weight=reposition(model.weight, places, n_classes),
        parts=tuple(parts),
        cell_counts={j: counts.move_classes(places) for j, counts in model.cell_counts.items()},
        peaks=None if model.peaks is None else reposition(model.peaks, places, n_classes),
        calibration=model.calibration and model.calibration.move_classes(places, n_classes),
        sample=model.sample and model.sample.move_classes(places, n_classes),
    )


def rename_columns(model: Model, names: Columns) -> Model:
    """Return the model with those column names. Extra names add new columns, which have no observed values."""
    encoder = model.encoder.rename_columns(names)
    if encoder.schema.n_features == model.encoder.schema.n_features:
        return replace(model, encoder=encoder)
    check_can_learn(model)
    return adapt_to_encoder(replace(model, given=None), encoder, recode=False)


def assign_priors(model: Model, priors: list[float]) -> Model:
    """Return the model with priors that the user has assigned after training."""
    if not model.recipe.priors_count:
        owner = model.recipe.reader.owner
        raise AttributeError(f"{owner} does not use priors, so assigning class_prior_ could have no effect.")
    given = model.given
    if isinstance(given, SmoothingSearch):
        given = given._replace(biases=None)  # They were computed from the old priors.
    return replace(model, assigned_priors=priors, given=given)


def check_can_learn(model: Model) -> None:
    """Raise if the model's statistics cannot be updated."""
    if model.given is not None and not model.weight.any():
        raise ValueError("A model from from_parameters has no training statistics, so it cannot be updated.")
    for family in model.families:
        family.check_can_learn()


def known_peaks(model: Model) -> Array:
    """Return `model.peaks`, shape (n_classes,), or zeros if it has none."""
    return np.zeros(len(model.classes)) if model.peaks is None else model.peaks


def _typical_weight(ours: Model, theirs: Model, sign: int) -> float:
    """Return the typical row weight once the rows of `theirs` are added (sign 1) or removed (sign -1)."""
    if ours.typical_weight == theirs.typical_weight:
        return ours.typical_weight
    total = sum(ours.weight.tolist())
    change = sign * sum(theirs.weight.tolist())
    whole = sign < 0 and not ((ours.weight - theirs.weight) % 1).any()
    return compiled.typical_after(ours.typical_weight, total, theirs.typical_weight, change, whole)


def _check_typical_weight(ours: Model, theirs: Model, removal: Removal) -> float:
    """Return the `peak_norm` after forgetting `theirs`, or raise CannotForget if the typical weight would be lost."""
    total, taken, left = (sum(each.weight.tolist()) for each in (ours, theirs, removal))
    if not (taken and left) or ours.typical_weight == theirs.typical_weight:
        return ours.peak_norm if left else 0.0
    peak_norm = max(ours.peak_norm, compiled.norm_of(ours.typical_weight, total))
    if compiled.loses_typical(ours.typical_weight, theirs.typical_weight, taken, left, peak_norm):
        raise CannotForget(True, int(theirs.weight.argmax()), None)
    return peak_norm


def _align(ours: Model, theirs: Model) -> tuple[Model, Model]:
    """Return both models with the same encoder, so that their parts match. `ours` takes the settings of `theirs`."""
    check_can_learn(ours)
    check_can_learn(theirs)
    same_columns = ours.encoder.schema == theirs.encoder.schema and not ours.encoder.encodings
    if same_columns and ours.settings == theirs.settings and ours.given is None:
        return ours, theirs
    ours, theirs = unite_words(ours, theirs)
    encoder = ours.encoder.merge(theirs.encoder)
    name = ours.recipe.priors_name
    if encoder.encodings:
        if ours.settings["kinds"] == theirs.settings["kinds"]:  # Otherwise the user has changed it on purpose.
            ours.encoder.check_same_readings(theirs.encoder)
        if _joint_columns(ours) != _joint_columns(theirs):
            raise ValueError("Another thread trained this model meanwhile, with other numeric columns. Try again.")
        # The merged encoder keeps our codes, so only their categories need new ones.
        ours, theirs = (
            adapt_to_encoder(ours, encoder, _template_for(ours, theirs), recode=False),
            adapt_to_encoder(theirs, encoder, _template_for(theirs, ours)),
        )
    assigned = ours.assigned_priors if ours.settings.get(name) == theirs.settings.get(name) else None
    return replace(ours, settings=theirs.settings, encoder=encoder, assigned_priors=assigned, given=None), theirs


def _template_for(model: Model, other: Model) -> Model | None:
    """Return the other model with this one's classes, if it has a family that this one lacks."""
    lacking = {part.family for part in other.parts} - {part.family for part in model.parts}
    return move_classes(other, model.classes) if lacking else None


def _joint_columns(model: Model) -> list[tuple[str, list[int]]]:
    """Return each joint family's name and columns, in a form that can be compared."""
    return [(family.name, columns.tolist()) for family, columns in joint_families_of(model).items()]
