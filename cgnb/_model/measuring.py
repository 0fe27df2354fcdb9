"""From a batch of rows to the model of those rows alone."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, Settings
from .._data.columns import Column, values_of
from .._data.labels import refuse_twins
from .._data.levels import Levels, in_order
from .._data.tables import Table
from .._encoding.cells import Cells
from .._encoding.conventions import Evidence, ambiguous
from .._encoding.deciding import decide, shared_unit, typed_kind
from .._encoding.encoder import Encoder, stated_kinds
from .._encoding.encoding import Encoding, split_kind
from .._families.base import Family
from .._runtime.dispatch import kernels
from .layout import layout_of, overlays_of, pruned_encoder, statistics_among, with_encoder
from .model import Model, Part, Recipe
from .vocabulary import without_unused_words


def measure(recipe: Recipe, settings: Settings, batch: Batch, n_jobs: int | None, known: Model | None = None) -> Model:
    """It need not be fit to predict. `known` is the model that it will join, if there is one."""
    classes, encoder = batch.labels.classes, Encoder.of(recipe.reader, batch.schema, settings)
    refuse_twins([label for label in classes.values if known is None or label not in known.classes.index])
    typical = batch.weights.typical
    if not recipe.reader.raw:
        recipe.family.check_size(len(classes), batch.table.n_cols)
        statistics = recipe.family.measure(batch, settings, n_jobs, known and known.family.statistics)
        part = Part(recipe.family, np.arange(batch.table.n_cols), statistics)
        model = Model(recipe, settings, encoder, classes, statistics.weight, (part,), typical_weight=typical)
        return without_unused_words(model)

    cells = Cells(batch.table, _first_encodings(recipe, settings, batch, known), n_jobs)
    layout = layout_of(recipe, replace(encoder, encodings=tuple(cells.encodings)))
    if known is not None:
        layout |= overlays_of(known)
    elif recipe.first_overlay is not None:
        layout[recipe.first_overlay] = np.arange(batch.table.n_cols)
    guides = () if known is None else guides_of(known.parts, known.classes.places(classes))
    parts = measure_parts(layout, cells.for_training, batch, settings, n_jobs, guides)
    weight = np.max([part.statistics.weight for part in parts], axis=0)  # they differ only by rounding
    parts = tuple(part._replace(statistics=part.statistics.with_weight(weight)) for part in parts)
    encoder = replace(encoder, encodings=cells.encodings_found())
    model = Model(recipe, settings, encoder, classes, weight, parts, typical_weight=typical)
    return with_encoder(model, _with_sorted_levels(pruned_encoder(model, known)))


def guides_of(parts: Iterable[Part], places: list[int]) -> tuple[Part, ...]:
    """Known parts, for measuring a batch whose class c is their class places[c]."""
    return tuple(part._replace(statistics=part.statistics.for_classes(places)) for part in parts)


def measure_parts(
    layout: dict[type[Family], Array],
    numbers_of: Callable[[list[int]], Table],
    batch: Batch,
    settings: Settings,
    n_jobs: int | None,
    guides: tuple[Part, ...],
) -> tuple[Part, ...]:
    """Each family's statistics of its columns, which `numbers_of` reads."""
    parts, known_parts = [], {part.family: part for part in guides}
    for family, columns in layout.items():
        family.check_size(len(batch.labels.classes), len(columns))
        joins = statistics_among(known_parts[family], columns) if family in known_parts else None
        statistics = family.measure(batch._replace(table=numbers_of(columns.tolist())), settings, n_jobs, joins)
        parts.append(Part(family, columns, statistics))
    return tuple(parts)


def _first_encodings(recipe: Recipe, settings: Settings, batch: Batch, known: Model | None) -> list[Encoding]:
    """A column's kind is the stated one, or else the known one, or else what its cells suggest."""
    schema = batch.schema if known is None else known.encoder.schema
    old_encodings = [Encoding()] * schema.n_features if known is None else known.encoder.encodings
    encodings = []
    for j, (stated, old) in enumerate(zip(stated_kinds(settings["kinds"], schema), old_encodings, strict=True)):
        kind, convention = (old.kind, None) if stated is None else split_kind(stated)
        if stated is not None and kind is None:
            kind = recipe.family.name
        column, weights, unit = batch.table.column(j), batch.weights.values, old.unit
        if kind is None:
            kind = typed_kind(batch.table.readable_column(j), weights, recipe.family.name)
            if kind is None:
                kind, unit = decide(*_count_cells(column, weights), recipe.family.name)
            kind = kind if kind is not None and kind in recipe.kinds else "categorical"
        same = old if kind == old.kind else Encoding.of_kind(kind, recipe.kinds[kind].domain, recipe.reader.markers)
        new = same._replace(declared=stated is not None, convention=convention or same.convention, unit=unit)
        if new.conventions and values_of(column).holds in ("text", "bytes", "objects"):
            if new.declared and old.kind is None and new.reads == "numbers":
                new = new._replace(unit=shared_unit(*_count_cells(column, weights)))
            if not new.convention:
                evidence = Evidence.of(column, kind == "date", new.unit)
                if evidence.rivals():
                    key = batch.table.columns[j] if batch.table.columns else j
                    raise ambiguous(evidence, batch.table.place(evidence.example_row, j), key)
                new = new._replace(convention=evidence.convention())
        encodings.append(new)
    return encodings


def _count_cells(column: Column, weights: Array | None) -> tuple[list[object], Array]:
    """Return a column's distinct cells, and how many rows with weight hold each."""
    distinct = kernels.Distinct(column)
    codes = distinct.encode(0, column.n_rows)
    counts = np.bincount(codes if weights is None else codes[weights > 0], minlength=len(distinct) + 1)
    return distinct.cells(0), counts[1:]


def _with_sorted_levels(encoder: Encoder) -> Encoder:
    """So that the order of the rows plays no part."""
    encodings = (
        each if each.is_numeric else each._replace(levels=Levels(each.levels[code] for code in in_order(each.levels)))
        for each in encoder.encodings
    )
    return replace(encoder, encodings=tuple(encodings))
