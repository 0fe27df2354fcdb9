"""Converting a model to and from the plain `State` that files and pickles carry. See docs/model-files.md."""

from __future__ import annotations

import operator
from dataclasses import replace

import numpy as np

from .._data.checks import Settings, check_number, check_priors, check_whole
from .._data.labels import Classes, encode
from .._encoding.encoder import Encoder
from .._families.given import dump_given, restore_given
from .._families.priors import in_order
from .._runtime.dispatch import compiled
from .._statistics.removal import coarse_peaks
from .._storage.state import State
from .layout import joint_families_of, layout_of, totals_of
from .model import Model, Part, Recipe


def dump(model: Model, state: State) -> None:
    """Write the model into the state."""
    classes = model.classes
    state.put("settings", model.settings)
    state.put("classes", classes.values if classes.array.dtype.hasobject else classes.array)
    state.put("closed", model.closed)
    state.put("assigned_priors", model.assigned_priors)
    state.put("weight", model.weight)
    state.put("typical_weight", model.typical_weight)
    if model.age:
        state.put("age", model.age)
    _fix_weighted_categories(model).dump(state)
    state.put("overlays", {family.name: columns.tolist() for family, columns in joint_families_of(model).items()})
    for family in model.families:
        family.stored_statistics().dump(state.section(family.name) if model.recipe.reader.raw else state)
    if model.peaks is not None and (peaks := coarse_peaks(model.peaks, model.weight)).any():
        state.put("peaks", peaks)
    norm = compiled.norm_of(model.typical_weight, sum(model.weight.tolist()))
    if peak_norm := float(coarse_peaks(np.array(model.peak_norm), np.array(norm))):
        state.put("peak_norm", peak_norm)
    if model.calibration is not None:
        model.calibration.dump(state)
    if model.given is not None:
        dump_given(model.given, state.section("given"))


def _fix_weighted_categories(model: Model) -> Encoder:
    """Return the encoder in which a column stays categorical for good if many weighted rows have shown it to be so.

    A file has only their weights, from which every light or faded category would seem to have had one row, as keys do.
    """
    encoder = model.encoder
    for j, counts in model.cell_counts.items():
        if encoder.encodings[j].provisional and not counts.is_unweighted and counts.recurrence().is_telling:
            encoder = encoder.with_encoding(j, encoder.encodings[j]._replace(provisional=False))
    return encoder


def restore(recipe: Recipe, settings: Settings, state: State) -> Model:
    """Return the model that `dump` wrote. Everything is checked, and any fault raises ValueError."""
    has_single_words = state.has("text.counts") and not state.has("text.0.pairs.tokens")
    if recipe.is_weighted and has_single_words:  # Formats up to 3 counted those, as MixedNB does.
        from .._families.kinds import KINDS

        recipe = recipe._replace(kinds=KINDS)
    domains = {name: family.domain for name, family in recipe.kinds.items()}
    classes = _restore_classes(state)
    encoder = Encoder.restore(state, recipe.reader, settings, domains)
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
        given=restore_given(state.section("given"), len(classes), encoder.schema.n_features),
        typical_weight=check_number("typical_weight", state.value("typical_weight", float)),
        peak_norm=check_number("peak_norm", state.value("peak_norm", float)) if state.has("peak_norm") else 0.0,
        age=check_whole("age", state.value("age", int), 0) if state.has("age") else 0,
    )
    if encoder.encodings:
        for j, totals in totals_of(model).items():
            encoding = encoder.encodings[j]
            n_totals = len(encoding.categories) or int(encoding.is_numeric)
            state.require(len(totals) == n_totals, "categories unlike the counts")
    if not recipe.is_weighted:
        return model
    from .calibration import Calibration

    calibration = Calibration.restore(state, len(classes), encoder.schema.n_features, model.n_votes)
    return replace(model, calibration=calibration)


def _restore_parts(recipe: Recipe, encoder: Encoder, n_classes: int, state: State) -> tuple[Part, ...]:
    """Read and check each family's columns and statistics."""
    layout = layout_of(recipe, encoder)
    joint_families = {each.name: each for each in recipe.joint_families}
    parts = []
    for name, columns in state.value("overlays", dict).items():  # This is the stored name for joint families.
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
    """Read and check the classes. Labels that are Python objects are stored as a list, and others as an array."""
    listed = "classes" not in state.arrays
    stored = np.array(state.value("classes", list), object) if listed else state.array("classes")
    state.require(stored.ndim == 1 and len(stored) > 0, "classes that are not a list")
    values = stored.tolist()
    if stored.dtype.kind in "biuUS" and stored.dtype.isnative:  # Every value of these types is a valid label.
        array = stored.copy()
        ascends = all(map(operator.lt, values, values[1:]))
    else:
        array = encode(stored, "classes").classes.array
        ascends = array.tolist() == values
    state.require(ascends, "classes that are not sorted and distinct")
    return Classes(array.astype(object) if listed else array)
