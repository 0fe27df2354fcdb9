"""Which family has which columns, and how the statistics follow when the encoder's kinds or levels change."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._data.checks import Array
from .._encoding.encoder import Encoder
from .._families.base import Family
from .._runtime.dispatch import kernels
from .._statistics.base import Statistics
from .model import Model, Part, Recipe


def layout_of(recipe: Recipe, encoder: Encoder) -> dict[type[Family], Array]:
    """Each family's columns, apart from the overlays that choose their own. An open column has no family."""
    if not encoder.encodings:
        return {recipe.family: np.arange(encoder.schema.n_features)}
    layout = {recipe.kinds[kind]: np.array(columns) for kind, columns in encoder.columns_by_kind().items()}
    if recipe.family in layout:
        layout |= dict.fromkeys(recipe.companions, layout[recipe.family])
    return layout


def overlays_of(model: Model) -> dict[type[Family], Array]:
    """Return the columns of the model's families that `layout_of` leaves out."""
    return {family: columns for family, columns, _ in model.parts if family.overlay and not family.companion}


def with_encoder(model: Model, encoder: Encoder, lender: Model | None = None, recode: bool = True) -> Model:
    """The same rows' statistics among that encoder's columns and levels. What it lacks is dropped.

    A family that is new here starts as the lender's without its rows. `recode` is needless if levels only follow ours.
    """
    ours = {part.family: part for part in model.parts}
    layout = layout_of(model.recipe, encoder) | overlays_of(model)
    parts = []
    for family, columns in layout.items():
        if family in ours:
            statistics = statistics_among(ours[family], columns)
        elif family.companion:
            statistics = family.blank(model.weight, len(columns))
        else:
            assert lender is not None
            _, lent, statistics = next(part for part in lender.parts if part.family is family)
            statistics = statistics.with_weight(model.weight).with_columns([-1] * len(lent), len(columns))
        if recode and encoder.encodings:
            pairs = [(model.encoder.encodings[j], encoder.encodings[j]) for j in columns.tolist()]
            if any(old.levels is not new.levels for old, new in pairs):
                sizes = np.array([len(new.levels) for _, new in pairs])
                statistics = statistics.with_levels([old.codes_in(new) for old, new in pairs], sizes)
        parts.append(Part(family, columns, statistics))
    return replace(model, encoder=encoder, parts=tuple(parts))


def statistics_among(part: Part, columns: Array) -> Statistics:
    """Its statistics of those columns. In one that it lacks, nothing was observed."""
    if np.array_equal(part.columns, columns):
        return part.statistics
    places = np.where(np.isin(part.columns, columns), np.searchsorted(columns, part.columns), -1)
    return part.statistics.with_columns(places.tolist(), len(columns))


def totals_of(model: Model) -> dict[int, Array]:
    """For each column that has a kind, the weight observed: of each level, or else as one number."""
    own = (part for part in model.parts if not part.family.overlay)
    return {
        j: each for _, columns, statistics in own for j, each in zip(columns.tolist(), statistics.totals(), strict=True)
    }


def gaps_of(model: Model) -> Array:
    """Classes x columns: the weight of the rows that had a gap there."""
    gaps = np.repeat(model.weight[:, None], model.encoder.schema.n_features, axis=1)
    for family, columns, statistics in model.parts:
        if not family.overlay:
            gaps[:, columns] -= statistics.observed()
    return np.where(gaps > kernels.TOLERANCE * model.weight[:, None], gaps, 0)


def pruned_encoder(model: Model, known: Model | None = None) -> Encoder:
    """Without the levels and kinds that no row has. A kind that the known model has stays."""
    encodings = list(model.encoder.encodings)
    for j, totals in totals_of(model).items():
        encodings[j] = encodings[j].pruned(totals, known is not None and known.encoder.encodings[j].kind is not None)
    return replace(model.encoder, encodings=tuple(encodings))
