"""A model as the plain state that files and pickles carry. docs/model-files.md describes it."""

from __future__ import annotations

import operator
from dataclasses import replace

import numpy as np

from .._data.checks import Settings, check_priors, number
from .._data.labels import Classes, encode
from .._encoding.encoder import Encoder
from .._families.priors import in_order
from .._statistics.removal import coarse_peaks
from .._storage.state import State
from .layout import joint_families_of, layout_of, totals_of
from .model import Model, Part, Recipe


def dump(model: Model, state: State) -> None:
    classes = model.classes
    state.put("settings", model.settings)
    state.put("classes", classes.values if classes.array.dtype.hasobject else classes.array)
    state.put("closed", model.closed)
    state.put("assigned_priors", model.assigned_priors)
    state.put("weight", model.weight)
    state.put("typical_weight", model.typical_weight)
    model.encoder.dump(state)
    state.put("overlays", {family.name: columns.tolist() for family, columns in joint_families_of(model).items()})
    for family in model.families:
        family.stored_statistics().dump(state.section(family.name) if model.recipe.reader.raw else state)
    if model.peaks is not None and (peaks := coarse_peaks(model.peaks, model.weight)).any():
        state.put("peaks", peaks)
    if model.calibration is not None:
        model.calibration.dump(state)
    if model.given is not None:
        state.section("given").update(model.given)


def restore(recipe: Recipe, settings: Settings, state: State) -> Model:
    """Everything is checked, and a fault is a ValueError."""
    domains = {name: family.domain for name, family in recipe.kinds.items()}
    classes, encoder = _restore_classes(state), Encoder.restore(state, recipe.reader, settings, domains)
    recipe.family.check_size(len(classes), 1 if recipe.reader.raw else encoder.schema.n_features)
    model = Model(
        recipe,
        settings,
        encoder,
        classes,
        state.floats("weight", (len(classes),)),
        _restore_parts(recipe, encoder, len(classes), state),
        state.value("closed", bool),
        in_order(check_priors(state.value("assigned_priors", list, type(None))), classes),
        state.floats("peaks", (len(classes),)) if state.has("peaks") else None,
        given=state.section("given").extracted(),
        typical_weight=number("typical_weight", state.value("typical_weight", float)),
    )
    for j, totals in totals_of(model).items() if encoder.encodings else ():
        encoding = encoder.encodings[j]
        state.require(len(totals) == (len(encoding.categories) or encoding.is_numeric), "categories unlike the counts")
    if not recipe.is_weighted:
        return model
    from .calibration import Calibration

    calibration = Calibration.restore(state, len(classes), encoder.schema.n_features, model.n_votes)
    return replace(model, calibration=calibration)


def _restore_parts(recipe: Recipe, encoder: Encoder, n_classes: int, state: State) -> tuple[Part, ...]:
    layout, joint_families, parts = layout_of(recipe, encoder), {each.name: each for each in recipe.joint_families}, []
    for name, columns in state.value("overlays", dict).items():
        known = name in joint_families and {*map(type, columns)} == {int}
        valid = known and columns == sorted(set(columns) & set(range(encoder.schema.n_features)))
        state.require(valid, f"invalid columns for {name!r}")
        layout[joint_families[name]] = np.array(columns)
    for family, columns in layout.items():
        family.check_size(n_classes, len(columns))
        section = state.section(family.name) if recipe.reader.raw else state
        parts.append(Part(family, columns, family.statistics_type.restore(section, n_classes, len(columns))))
    return tuple(parts)


def _restore_classes(state: State) -> Classes:
    listed = "classes" not in state.arrays
    stored = np.array(state.value("classes", list), object) if listed else state.array("classes")
    state.require(stored.ndim == 1 and len(stored) > 0, "classes that are not a list")
    values = stored.tolist()
    if stored.dtype.kind in "biuUS" and stored.dtype.isnative:  # any such value is a label
        array, ascends = stored.copy(), all(map(operator.lt, values, values[1:]))
    else:
        array = encode(stored, "classes").classes.array
        ascends = array.tolist() == values
    state.require(ascends, "classes that are not sorted and distinct")
    return Classes(array.astype(object) if listed else array)
