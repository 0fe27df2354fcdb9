"""Measuring a batch: making the model of its rows alone. Training merges such models."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from .._data.batch import Batch
from .._data.categories import Categories, drop_twins, in_order
from .._data.checks import Array, Settings
from .._data.labels import refuse_twins
from .._data.tables import Table
from .._encoding.encoder import Encoder
from .._families.base import Family
from .layout import adapt_to_encoder, joint_families_of, layout_of, prune_encoder, statistics_among
from .model import Model, Part, Recipe
from .vocabulary import drop_unused_words


def measure(recipe: Recipe, settings: Settings, batch: Batch, n_jobs: int | None, known: Model | None = None) -> Model:
    """Return the model of one batch, which may have too few rows to predict with.

    `known` is the model that it will be merged into, if there is one.
    """
    classes = batch.labels.classes
    encoder = Encoder.of(recipe.reader, batch.schema, settings)
    refuse_twins([label for label in classes.values if known is None or label not in known.classes.index])
    if recipe.reader.raw:
        if known is not None:  # A model from an older file may have another family for a kind.
            recipe = recipe._replace(kinds=known.recipe.kinds)
        return _measure_raw_table(recipe, settings, encoder, batch, n_jobs, known)
    recipe.family.check_size(len(classes), batch.table.n_cols)
    statistics = recipe.family.measure(batch, settings, n_jobs, known and known.family.statistics)
    part = Part(recipe.family, np.arange(batch.table.n_cols), statistics)
    model = Model(recipe, settings, encoder, classes, statistics.weight, (part,), typical_weight=batch.weights.typical)
    return drop_unused_words(model) if batch.table.has_vocabulary else model


def _measure_raw_table(
    recipe: Recipe, settings: Settings, encoder: Encoder, batch: Batch, n_jobs: int | None, known: Model | None
) -> Model:
    """Return the model of a batch whose columns each have their own kind, such as numbers, categories or text."""
    # These are imported here so that the estimators of plain arrays never load them.
    from .._encoding.cells import Cells
    from .._encoding.encoding import Encoding
    from .choosing import choose_for_batch
    from .converting import with_counts

    classes = batch.labels.classes
    choices = choose_for_batch(recipe, settings, batch, known)
    cells = Cells(batch.table, [choice.encoding for choice in choices], n_jobs)
    layout = layout_of(recipe, replace(encoder, encodings=tuple(cells.encodings)))
    if known is not None:
        layout |= joint_families_of(known)
    guides = () if known is None else guides_of(known.parts, known.classes.places(classes))
    parts = measure_parts(layout, cells.for_training, batch, settings, n_jobs, guides)
    weight = np.max([part.statistics.weight for part in parts], axis=0)  # They differ only by rounding.
    parts = tuple(part._replace(statistics=part.statistics.with_weight(weight)) for part in parts)
    encoder = replace(encoder, encodings=cells.encodings_found(batch.weights.values))
    model = Model(recipe, settings, encoder, classes, weight, parts, typical_weight=batch.weights.typical)
    encoder = _sort_categories(prune_encoder(model, known))
    for j, choice in enumerate(choices):
        if choice.stays_open:
            encoder = encoder.with_encoding(j, Encoding())
    counts = {j: choice.counts for j, choice in enumerate(choices) if choice.counts is not None}
    unrevised = {j: 1.0 for j, choice in enumerate(choices) if choice.is_guess}
    return replace(with_counts(adapt_to_encoder(model, encoder), counts), unrevised=unrevised)


def guides_of(parts: Iterable[Part], places: list[int]) -> tuple[Part, ...]:
    """Return a known model's parts, arranged for measuring a batch whose class c is the model's class places[c]."""
    return tuple(part._replace(statistics=part.statistics.for_classes(places)) for part in parts)


def measure_parts(
    layout: dict[type[Family], Array],
    numbers_of: Callable[[list[int]], Table],
    batch: Batch,
    settings: Settings,
    n_jobs: int | None,
    guides: tuple[Part, ...],
) -> tuple[Part, ...]:
    """Return each family's statistics of its columns in the batch.

    `numbers_of` reads some columns as numbers. `guides` are the parts that the new ones will be merged into: a family
    may measure in a way that suits them, for example with the same bins.
    """
    parts = []
    known_parts = {part.family: part for part in guides}
    for family, columns in layout.items():
        family.check_size(len(batch.labels.classes), len(columns))
        known = statistics_among(known_parts[family], columns) if family in known_parts else None
        statistics = family.measure(batch._replace(table=numbers_of(columns.tolist())), settings, n_jobs, known)
        parts.append(Part(family, columns, statistics))
    return tuple(parts)


def _sort_categories(encoder: Encoder) -> Encoder:
    """Return the encoder with each column's categories sorted and without twins, however the rows arrived."""
    encodings = (
        each
        if each.is_numeric
        else each._replace(
            categories=Categories(drop_twins([each.categories[code] for code in in_order(each.categories)]))
        )
        for each in encoder.encodings
    )
    return replace(encoder, encodings=tuple(encodings))
