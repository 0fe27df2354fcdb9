"""Gives a fitted model more classes, which have no rows yet."""

from __future__ import annotations

from dataclasses import replace

from .._data.checks import Settings
from .._data.labels import Labels
from .learning import check_can_learn, move_classes
from .model import Model


def add_classes(model: Model, labels: Labels, settings: Settings) -> Model:
    """Return the model with those labels among its classes, and with the priors that the settings state."""
    check_can_learn(model)
    classes = model.classes.union(labels.respell(model.classes, learning=True).classes)
    if len(classes) == len(model.classes):
        return model
    name = model.recipe.priors_name
    if settings.get(name) != model.settings.get(name):
        model = replace(model, settings={**model.settings, name: settings[name]}, assigned_priors=None)
    wider = replace(move_classes(model, classes), given=None)
    try:
        wider.check_priors()
    except ValueError as error:
        raise ValueError(f"{error} Before add_classes, call set_params with {name} for all the classes.") from None
    return wider
