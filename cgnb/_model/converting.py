"""Converting a column's statistics when the rows so far show that it is to be read in another way.

A column can be converted while the counts of its distinct cells are known. A categorical column's statistics are those
counts. Any other column has them in `Model.cell_counts`, up to a cap, and no longer once it has been saved or pickled.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, check_weights
from .._data.columns import array_column
from .._data.frames import FrameTable
from .._data.labels import Labels
from .._encoding.cells import Cells
from .._encoding.counted import CellCounts, Entries
from .._encoding.encoder import Encoder
from .._encoding.encoding import Encoding
from .._runtime.dispatch import compiled
from .._statistics.counts import CategoryCounts
from .choosing import MIXED_ROWS, Chooser
from .layout import statistics_among, with_encoder
from .missing_votes import with_missing_votes
from .model import Model, Part

# A cell is read again once for each row that had it, since bins and odd cells go by rows. Past this many, which is far
# more than a bin needs to show a value, its rows share their weight.
MOST_REPEATS = 256
# Deciding takes milliseconds. So training decides again only when this share of the rows is new, and any other use of
# the model does it at once.
REVISED_SHARE = 1 / 8
MOST_LOST = 0.25  # If a larger share of two models' rows does not suit the kind that one has, they do not merge.


def counts_of(model: Model, j: int) -> CellCounts | None:
    """Return the counts of a column's cells, or None if the way in which it is read can no longer change."""
    encoding = model.encoder.encodings[j]
    if j in model.cell_counts:
        return model.cell_counts[j]
    if encoding.kind is None:
        return CellCounts.empty()
    if not encoding.provisional:
        return None
    _, columns, statistics = next(part for part in model.parts if part.family.name == encoding.kind)
    assert isinstance(statistics, CategoryCounts)
    position = int(columns.searchsorted(j))
    weights = statistics.values[:, statistics.starts[position] : statistics.starts[position + 1]]
    return CellCounts.of_table(encoding.categories, weights, compiled.row_weight_of(model.typical_weight))


def revisable_columns(model: Model) -> list[int]:
    """Return the columns that more rows may show to be read in another way."""
    return [j for j, encoding in enumerate(model.encoder.encodings) if encoding.provisional or j in model.cell_counts]


def revise(model: Model) -> Model:
    """Return the model with its unrevised columns read as all its rows say."""
    chooser, new_counts = Chooser.of(model.recipe, model.settings, model.encoder.schema), {}
    for j in model.unrevised:
        if (counts := counts_of(model, j)) is not None:
            model, new_counts[j] = convert(model, j, chooser.choose(j, counts), counts), counts
    return with_missing_votes(replace(with_counts(model, new_counts), unrevised={}))


def refuse_ambiguity(model: Model) -> None:
    """Raise for a column whose convention is still open, now that no more rows will come."""
    for j, counts in model.cell_counts.items():
        if model.encoder.encodings[j].kind is None:
            chooser = Chooser.of(model.recipe, model.settings, model.encoder.schema)
            chooser.refuse_ambiguity(j, counts, model.encoder.column_name(j))


class Joint(NamedTuple):
    """What two models' rows together leave to know about some columns."""

    counts: dict[int, CellCounts | None]
    unrevised: dict[int, float]

    def apply(self, merged: Model) -> Model:
        """Return the model of those rows with that knowledge."""
        if not self.counts and not self.unrevised and not merged.unrevised:
            return merged
        return replace(with_counts(merged, self.counts), unrevised=self.unrevised)


def reconcile(ours: Model, theirs: Model, revises: bool) -> tuple[Model, Model, Joint]:
    """Convert two models so that they read each column alike. Our classes must include theirs.

    Where they already do, deciding again waits until the rows have grown enough, and without `revises` for ever.
    A column that one model cannot convert is read as that model reads it.
    """
    joint = Joint({}, {})
    if not (columns := sorted({*revisable_columns(ours), *revisable_columns(theirs)})):
        return ours, theirs, joint
    chooser = Chooser.of(ours.recipe, theirs.settings, ours.encoder.schema)
    total = ours.weight.sum() + theirs.weight.sum()
    for j in columns:
        old, new = ours.encoder.encodings[j], theirs.encoder.encodings[j]
        share = ours.unrevised.get(j, 0)
        are_derived = old.provisional and new.provisional and j not in ours.cell_counts and j not in theirs.cell_counts
        if not (are_derived and _only_repeats(new, old)):
            share += theirs.weight.sum() / (total or 1)
        is_due = not _reads_alike(old, new) or (revises and share >= REVISED_SHARE)
        if share and not is_due:
            joint.unrevised[j] = share
        if are_derived and not is_due:
            continue
        our_counts, their_counts = counts_of(ours, j), counts_of(theirs, j)
        if our_counts is None or their_counts is None:
            joint.counts[j], encoding, most_lost = None, old if our_counts is None else new, MOST_LOST * total
        else:
            joint.counts[j] = both = our_counts.merge(their_counts.with_classes(ours.classes.places(theirs.classes)))
            is_last = both.is_past_cap
            encoding, most_lost = chooser.choose(j, both) if is_due or is_last else new, np.inf
            if is_last and encoding.kind is None:
                chooser.refuse_ambiguity(j, both, ours.encoder.column_name(j))
        ours, theirs = (
            model if counts is None else convert(model, j, encoding, counts, most_lost)
            for model, counts in ((ours, our_counts), (theirs, their_counts))
        )
    if ours.n_votes != theirs.n_votes:
        ours, theirs = _without_joint_families(ours), _without_joint_families(theirs)
    return ours, theirs, joint


def read_as_in(model: Model, known: Model) -> Model:
    """Return the model of some of the known model's rows, with its columns read as they are there."""
    for j in revisable_columns(model):
        if (counts := counts_of(model, j)) is not None:
            model = convert(model, j, known.encoder.encodings[j], counts)
    return model


def counts_left(ours: Model, theirs: Model) -> Joint:
    """Return what is left to know once their rows, which are among our classes, have been forgotten."""
    joint = Joint({}, dict.fromkeys(revisable_columns(ours), REVISED_SHARE))
    for j, counts in ours.cell_counts.items():
        taken = counts_of(theirs, j)
        joint.counts[j] = None if taken is None else counts.subtract(taken)
    return joint


def with_counts(model: Model, new_counts: Mapping[int, CellCounts | None]) -> Model:
    """Return the model with those counts, apart from any that are past a cap or that its statistics repeat."""
    if not new_counts:
        return model
    kept, encodings = dict(model.cell_counts), list(model.encoder.encodings)
    for j, counts in new_counts.items():
        kept.pop(j, None)
        is_inferred = counts is not None and encodings[j].kind == "categorical" and not encodings[j].declared
        encodings[j] = encodings[j]._replace(provisional=is_inferred)
        if counts is None or counts.is_past_cap or (is_inferred and counts.is_unweighted):
            continue
        if encodings[j].reads == "numbers" and counts.has_only_numbers(MIXED_ROWS):
            continue
        if counts.pieces or encodings[j].kind is not None:
            kept[j] = counts
    return replace(model, encoder=replace(model.encoder, encodings=tuple(encodings)), cell_counts=kept)


def _only_repeats(new: Encoding, old: Encoding) -> bool:
    """Return whether the new categories are all old ones, and words. No other kind can come of that."""
    return new.categories.codes.keys() <= old.categories.codes.keys() and not old.categories.by_number


def _reads_alike(old: Encoding, new: Encoding) -> bool:
    """Return whether the new encoding reads all that the old one has read in the same way."""
    return (old.kind, old.unit) == (new.kind, new.unit) and old.convention in (None, new.convention)


def convert(model: Model, j: int, encoding: Encoding, counts: CellCounts, most_lost: float = np.inf) -> Model:
    """Return the model with column j read by that encoding. At most so much weight may become missing values."""
    old = model.encoder.encodings[j]
    if _reads_alike(old, encoding):
        return model
    model = _without_joint_families(model) if _has_joint_family_on(model, j) else model
    model = with_encoder(model, model.encoder.with_encoding(j, Encoding()), recode=False)
    if encoding.kind is None or not counts.pieces:
        return model
    batch = _rebuild_rows(model, j, counts.entries(), once=encoding.kind in ("categorical", "ignore"))
    cells, recipe = Cells(batch.table, [encoding], 1), model.recipe
    batch, family = batch._replace(table=cells.for_training([0])), recipe.kinds[encoding.kind]
    parts = [
        Part(each, np.array([j]), each.measure(batch, model.settings, 1, None).with_weight(model.weight))
        for each in (family, *(recipe.companions if family is recipe.family else ()))
    ]
    [found] = cells.encodings_found()
    if found.odd.n_cells / batch.table.n_rows * model.weight.sum() > most_lost:
        raise ValueError(
            f"Cannot merge: {model.encoder.column_name(j)} is {encoding.kind} in some rows and {old.kind} in others. "
            "Set kinds, or use cgnb.survey."
        )
    return _with_column(model, model.encoder.with_encoding(j, found), parts)


class RebuiltColumn(FrameTable):
    """One column of a model, whose rows are made from counts. They have no numbers that a user would know."""

    def __init__(self, cells: Array, name: str) -> None:
        super().__init__([array_column(cells)])
        self.name = name

    def column_name(self, j: int) -> str:
        return self.name

    def place(self, i: int, j: int) -> str:
        return self.name


def _rebuild_rows(model: Model, j: int, entries: Entries, once: bool) -> Batch:
    """Return rows that have those entries. With `once`, each entry is one row."""
    repeats = np.minimum(entries.n_rows, 1 if once else MOST_REPEATS)
    weights, classes = np.repeat(entries.weights / repeats, repeats), list(range(len(model.classes)))
    return Batch(
        RebuiltColumn(np.repeat(entries.cells, repeats), model.encoder.column_name(j)),
        Labels(
            model.classes, compiled.LabelCodes(np.repeat(entries.classes, repeats).astype(np.int32), classes, classes)
        ),
        check_weights(None if (weights == 1).all() else weights, len(weights)),
    )


def _with_column(model: Model, encoder: Encoder, new_parts: list[Part]) -> Model:
    """Return the model with that encoder, and with the statistics of one column that was open."""
    parts, places = {part.family: part for part in model.parts}, list(range(len(model.classes)))
    for new in new_parts:
        if (old := parts.get(new.family)) is None:
            parts[new.family] = new
        else:
            columns = np.union1d(old.columns, new.columns)
            both = statistics_among(old, columns).merge(statistics_among(new, columns), places)
            parts[new.family] = Part(new.family, columns, both.with_weight(model.weight))
    return with_encoder(replace(model, encoder=encoder, parts=tuple(parts.values())), encoder, recode=False)


def _has_joint_family_on(model: Model, j: int) -> bool:
    return any(family.vote_names and j in columns for family, columns, _ in model.parts)


def _without_joint_families(model: Model) -> Model:
    """Terms over several columns cannot be converted. They come back when the weights are next learned."""
    calibration = model.calibration
    if calibration is not None:
        calibration = calibration._replace(weights=calibration.weights[: model.encoder.schema.n_features])
    return replace(
        model, parts=tuple(part for part in model.parts if not part.family.vote_names), calibration=calibration
    )
