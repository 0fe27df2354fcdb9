"""Which family reads which columns, and how the statistics are rearranged when kinds or categories change."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._data.checks import Array
from .._encoding.encoder import Encoder
from .._families.base import Companion, Family
from .._runtime.dispatch import compiled
from .._statistics.base import Statistics
from .model import Model, Part, Recipe


def layout_of(recipe: Recipe, encoder: Encoder) -> dict[type[Family], Array]:
    """Return the columns of each family that follows from the columns' kinds.

    Joint families that choose their own columns are left out. So is an open column, whose kind is not yet known.
    """
    if not encoder.encodings:
        return {recipe.family: np.arange(encoder.schema.n_features)}
    layout = {recipe.kinds[kind]: np.array(columns) for kind, columns in encoder.columns_by_kind().items()}
    if recipe.family in layout:
        layout |= dict.fromkeys(recipe.companions, layout[recipe.family])
    return layout


def joint_families_of(model: Model) -> dict[type[Family], Array]:
    """Return the columns of the model's families that `layout_of` leaves out."""
    return {
        part.family: part.columns
        for part in model.parts
        if part.family.is_joint and not issubclass(part.family, Companion)
    }


def adapt_to_encoder(model: Model, encoder: Encoder, template: Model | None = None, recode: bool = True) -> Model:
    """Return the model with its statistics rearranged for that encoder's columns and categories.

    Statistics of anything that the encoder lacks are dropped. A family that is new to the model starts as an empty copy
    of the one in `template`. Pass `recode=False` if the old categories keep their codes.
    """
    ours = {part.family: part for part in model.parts}
    layout = layout_of(model.recipe, encoder) | joint_families_of(model)
    parts = []
    for family, columns in layout.items():
        if family in ours:
            statistics = statistics_among(ours[family], columns)
        elif issubclass(family, Companion):
            statistics = family.blank(model.weight, len(columns))
        else:
            assert template is not None
            like = next(part for part in template.parts if part.family is family)
            all_dropped = [-1] * len(like.columns)
            statistics = like.column_statistics.with_weight(model.weight).move_columns(all_dropped, len(columns))
        if recode and encoder.encodings:
            pairs = [(model.encoder.encodings[j], encoder.encodings[j]) for j in columns.tolist()]
            if any(old.categories is not new.categories for old, new in pairs):
                sizes = np.array([len(new.categories) for _, new in pairs])
                statistics = statistics.move_categories([old.codes_in(new) for old, new in pairs], sizes)
        parts.append(Part(family, columns, statistics))
    return replace(model, encoder=encoder, parts=tuple(parts))


def statistics_among(part: Part, columns: Array) -> Statistics:
    """Return the part's statistics of those columns. A column that the part lacks has no observed values."""
    if np.array_equal(part.columns, columns):
        return part.statistics
    places = np.where(np.isin(part.columns, columns), np.searchsorted(columns, part.columns), -1)
    return part.column_statistics.move_columns(places.tolist(), len(columns))


def totals_of(model: Model) -> dict[int, Array]:
    """Return the weight observed in each column that has a kind: one total for each category, or else just one."""
    totals: dict[int, Array] = {}
    for part in model.parts:
        if not part.family.is_joint:
            totals.update(zip(part.columns.tolist(), part.column_statistics.totals(), strict=True))
    return totals


def missing_weights(model: Model) -> Array:
    """Return the weight of the rows with a missing value, shape (n_classes, n_features)."""
    missing = np.repeat(model.weight[:, None], model.encoder.schema.n_features, axis=1)
    for part in model.parts:
        if not part.family.is_joint:
            missing[:, part.columns] -= part.column_statistics.observed()
    return np.where(missing > compiled.TOLERANCE * model.weight[:, None], missing, 0)


def prune_encoder(model: Model, known: Model | None = None) -> Encoder:
    """Return the encoder without the categories and kinds that no row has. A kind that `known` has is kept."""
    encodings = list(model.encoder.encodings)
    for j, totals in totals_of(model).items():
        encodings[j] = encodings[j].prune(totals, known is not None and known.encoder.encodings[j].kind is not None)
    return replace(model.encoder, encodings=tuple(encodings))
